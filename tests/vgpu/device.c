// The devices, their properties, and the settings that the environment gives.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "grid.h"
#include "runtime.h"

struct settings vgpu_settings = {.devices = 1, .capacity = 16l << 30};
struct counters vgpu_counters;
__thread int current_device;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static char arch[64];
static int64_t compute_units = 8;

int lock_runtime(void) { return pthread_mutex_lock(&mutex); }
void unlock_runtime(int *unused) { pthread_mutex_unlock(&mutex); }
const char *architecture(void) { return arch; }

const char *temporary_folder(void) {
  const char *folder = getenv("TMPDIR");
  return folder && *folder ? folder : P_tmpdir;
}

bool inject(int64_t *remaining) {
  if (*remaining <= 0) return false;
  --*remaining;
  return true;
}

static void read_setting(const char *name, int64_t *setting, int64_t least, int64_t most) {
  const char *text = getenv(name);
  if (!text || !*text) return;
  char *end;
  *setting = strtoll(text, &end, 10);
  if (*end || *setting < least || *setting > most) {
    fprintf(stderr, "vgpu: %s must be a number from %ld to %ld, not '%s'\n", name, least, most, text);
    exit(2);
  }
}

__attribute__((constructor)) static void read_environment(void) {
  const char *name = getenv("VGPU_ARCH");
  snprintf(arch, sizeof arch, "%s", name ? name : "gfx942");
  wave_size = strncmp(arch, "gfx9", 4) == 0 ? 64 : 32;
  max_groups_yz = strncmp(arch, "gfx12", 5) == 0 ? 65535 : UINT32_MAX;
  read_setting("VGPU_COMPUTE_UNITS", &compute_units, 1, 1024);
  read_setting("VGPU_DEFER", &vgpu_settings.defer, 0, 1);
  read_setting("VGPU_SKIP_KERNELS", &vgpu_settings.skip_kernels, 0, 1);
  read_setting("VGPU_DEVICES", &vgpu_settings.devices, 0, MAX_DEVICES);
  read_setting("VGPU_CAPACITY", &vgpu_settings.capacity, 0, INT64_MAX);
  const char *clock = getenv("VGPU_CLOCK");
  vgpu_settings.wall_clock = clock && !strcmp(clock, "wall");
  if (clock && *clock && !vgpu_settings.wall_clock) {
    fprintf(stderr, "vgpu: VGPU_CLOCK must be wall, or unset, not '%s'\n", clock);
    exit(2);
  }
}

static hipError_t check_device(int device) {
  if (vgpu_settings.devices == 0) return fail(hipErrorNoDevice);
  return device >= 0 && device < vgpu_settings.devices ? hipSuccess : fail(hipErrorInvalidDevice);
}

hipError_t hipInit(unsigned flags) { return check_device(0); }

hipError_t hipRuntimeGetVersion(int *version) {
  *version = HIP_VERSION;
  return hipSuccess;
}

hipError_t hipDriverGetVersion(int *version) { return hipRuntimeGetVersion(version); }

hipError_t hipGetDeviceCount(int *count) {
  *count = vgpu_settings.devices;
  return check_device(0);
}

hipError_t hipGetDevice(int *device) {
  *device = current_device;
  return check_device(0);
}

hipError_t hipSetDevice(int device) {
  TRY(check_device(device));
  current_device = device;
  return hipSuccess;
}

hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device) {
  *bytes = vgpu_settings.capacity;
  return check_device(device);
}

// The header renames this to hipGetDevicePropertiesR0600, which is what MIOpen and hip-python look up.
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  TRY(check_device(device));
  *properties = (hipDeviceProp_t){
      .name = "Virtual GPU",
      .totalGlobalMem = vgpu_settings.capacity,
      .warpSize = wave_size,
      .multiProcessorCount = compute_units,
      .sharedMemPerBlock = MAX_SHARED_BYTES,
      .maxSharedMemoryPerMultiProcessor = MAX_SHARED_BYTES,
      .maxThreadsPerBlock = MAX_BLOCK,
      .maxThreadsPerMultiProcessor = 2 * MAX_BLOCK,
      .maxThreadsDim = {MAX_BLOCK, MAX_BLOCK, MAX_BLOCK},
      .maxGridSize = {INT32_MAX, 65536, 65536},
      .pciBusID = device,
  };
  strcpy(properties->gcnArchName, arch);
  // "gfx90a" is major 9, minor 0, stepping a.
  int number = strtol(arch + strlen("gfx"), NULL, 16);
  properties->major = (number >> 12) * 10 + ((number >> 8) & 15);
  properties->minor = (number >> 4) & 15;
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
  hipDeviceProp_t p;
  TRY(hipGetDeviceProperties(&p, device));
  switch (attribute) {
  case hipDeviceAttributeComputeCapabilityMajor: *value = p.major; break;
  case hipDeviceAttributeComputeCapabilityMinor: *value = p.minor; break;
  case hipDeviceAttributeCooperativeLaunch: *value = p.cooperativeLaunch; break;
  case hipDeviceAttributeMaxBlockDimX: *value = p.maxThreadsDim[0]; break;
  case hipDeviceAttributeMaxBlockDimY: *value = p.maxThreadsDim[1]; break;
  case hipDeviceAttributeMaxBlockDimZ: *value = p.maxThreadsDim[2]; break;
  case hipDeviceAttributeMaxGridDimX: *value = p.maxGridSize[0]; break;
  case hipDeviceAttributeMaxGridDimY: *value = p.maxGridSize[1]; break;
  case hipDeviceAttributeMaxGridDimZ: *value = p.maxGridSize[2]; break;
  case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = p.sharedMemPerBlock; break;
  case hipDeviceAttributeMaxSharedMemoryPerMultiprocessor: *value = p.maxSharedMemoryPerMultiProcessor; break;
  case hipDeviceAttributeMaxThreadsPerBlock: *value = p.maxThreadsPerBlock; break;
  case hipDeviceAttributeMaxThreadsPerMultiProcessor: *value = p.maxThreadsPerMultiProcessor; break;
  case hipDeviceAttributeMultiprocessorCount: *value = p.multiProcessorCount; break;
  case hipDeviceAttributePciBusId: *value = p.pciBusID; break;
  case hipDeviceAttributeWarpSize: *value = p.warpSize; break;
  default: return violation(hipErrorInvalidValue, "device attribute %d is not modelled", attribute);
  }
  return hipSuccess;
}
