// Modules and launches. A code object is a host shared library made by compiler.py.
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "grid.h"
#include "runtime.h"

// Neither of these is ever freed, so that use after unloading can be reported.
struct module {
  void *library; // null once unloaded
  int device;
  struct function *functions;
};

struct function {
  const struct module *module;
  const struct kernel *kernel;
  struct function *next;
  char name[];
};

// Kernels call this library's intrinsics, which they can see only if it is preloaded or global.
static void make_intrinsics_visible(void) {
  Dl_info library;
  dladdr(make_intrinsics_visible, &library);
  dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

hipError_t hipModuleLoad(hipModule_t *handle, const char *path) {
  make_intrinsics_visible();
  void *library = dlopen(path, RTLD_LAZY);
  if (!library) return violation(hipErrorInvalidImage, "%s", dlerror());
  const char *target = dlsym(library, "vgpu.arch");
  size_t length = strcspn(architecture(), ":"); // features such as ":xnack-" do not matter
  if (!target || strlen(target) != length || strncmp(target, architecture(), length)) {
    violation(hipErrorNoBinaryForGpu, "code for %s cannot run on %s", target ? target : "the host", architecture());
    dlclose(library);
    return hipErrorNoBinaryForGpu;
  }
  struct module *module = malloc(sizeof *module);
  *module = (struct module){.library = library, .device = current_device};
  *handle = (hipModule_t)module;
  return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t *handle, const void *image) {
  const Elf64_Ehdr *elf = image;
  if (!image || strncmp(image, ELFMAG, SELFMAG) || elf->e_machine != EM_X86_64)
    return violation(hipErrorInvalidImage, "this code object was not compiled for the virtual GPU");
  // dlopen() knows libraries by name, so no name may come twice.
  static _Atomic unsigned serial;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/vgpu-%u-XXXXXX", temporary_folder(), serial++);
  int file = mkostemp(path, O_CLOEXEC);
  if (file < 0) return violation(hipErrorOutOfMemory, "%s: %m", path);
  ssize_t size = elf->e_shoff + elf->e_shnum * elf->e_shentsize;
  bool written = write(file, image, size) == size;
  close(file);
  hipError_t status = written ? hipModuleLoad(handle, path) : violation(hipErrorInvalidImage, "cannot write %s", path);
  unlink(path);
  return status;
}

static hipError_t check_loaded(const struct module *module) {
  return module && module->library ? hipSuccess : violation(hipErrorInvalidHandle, "module %p is not loaded", module);
}

hipError_t hipModuleUnload(hipModule_t handle) {
  LOCK_RUNTIME();
  struct module *module = (struct module *)handle;
  TRY(check_loaded(module));
  run_device(module->device);
  dlclose(module->library);
  module->library = NULL;
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *handle, hipModule_t module_handle, const char *name) {
  LOCK_RUNTIME();
  struct module *module = (struct module *)module_handle;
  TRY(check_loaded(module));
  struct function *function = module->functions;
  while (function && strcmp(function->name, name)) function = function->next;
  if (!function) {
    char symbol[strlen(name) + sizeof ".kernel"];
    sprintf(symbol, "%s.kernel", name);
    const struct kernel *kernel = dlsym(module->library, symbol);
    if (!kernel) return fail(hipErrorNotFound);
    function = malloc(sizeof *function + strlen(name) + 1);
    *function = (struct function){module, kernel, module->functions};
    strcpy(function->name, name);
    module->functions = function;
  }
  *handle = (hipFunction_t)function;
  return hipSuccess;
}

// ---- launches

struct launch {
  struct work work;
  const struct function *function;
  enum launcher launcher;
  struct shape shape;
  char arguments[MAX_ARGUMENT_BYTES]; // `work.size` covers only those in use
};

static hipError_t check_launch(const struct work *work) {
  const struct launch *launch = (const struct launch *)work;
  const struct function *function = launch->function;
  TRY(check_loaded(function->module));
  if (function->module->device != current_device)
    return violation(hipErrorInvalidHandle, "%s was loaded on device %d, not on device %d", function->name,
                     function->module->device, current_device);
  for (uint32_t i = 0; i < function->kernel->parameter_count; i++) {
    const struct parameter *parameter = &function->kernel->parameters[i];
    if (!parameter->is_pointer) continue;
    void *pointer;
    memcpy(&pointer, launch->arguments + parameter->offset, sizeof pointer);
    TRY(check_memory(function->name, pointer, 0));
  }
  return hipSuccess;
}

static void run_launch(const struct work *work) {
  const struct launch *launch = (const struct launch *)work;
  static char aligned[MAX_ARGUMENT_BYTES] __attribute__((aligned(256)));
  count_time_of_launch(launch->launcher);
  if (vgpu_settings.skip_kernels) return;
  memcpy(aligned, launch->arguments, work->size - offsetof(struct launch, arguments));
  run_grid(launch->function->kernel, aligned, &launch->shape);
}

static hipError_t set_shape(struct launch *launch, const uint64_t items[3], const uint32_t block[3]) {
  const char *name = launch->function->name;
  uint32_t limit = launch->function->kernel->max_block;
  for (int d = 0; d < 3; d++) {
    if (!block[d] || !items[d] || items[d] > UINT32_MAX)
      return violation(hipErrorInvalidConfiguration, "%s: %lu work-items in blocks of %u on axis %c", name, items[d],
                       block[d], "xyz"[d]);
    launch->shape.items[d] = items[d];
    launch->shape.block[d] = block[d];
  }
  if ((double)block[0] * block[1] * block[2] > limit)
    return violation(hipErrorInvalidConfiguration, "%s: a block of %u x %u x %u is over its limit of %u", name,
                     block[0], block[1], block[2], limit);
  return hipSuccess;
}

// Takes a pointer to each argument or, as MIOpen gives it, one packed buffer and its size.
static hipError_t set_arguments(struct launch *launch, void **pointers, void **extra) {
  const struct kernel *kernel = launch->function->kernel;
  const char *name = launch->function->name;
  launch->work = (struct work){check_launch, run_launch, offsetof(struct launch, arguments)};
  if (!kernel->parameter_count) return hipSuccess;
  const struct parameter *last = &kernel->parameters[kernel->parameter_count - 1];
  size_t size = last->offset + last->size;
  if (size > MAX_ARGUMENT_BYTES) return violation(hipErrorInvalidValue, "%s: %zu bytes of arguments", name, size);
  launch->work.size += size;
  if (pointers) {
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
      memcpy(launch->arguments + kernel->parameters[i].offset, pointers[i], kernel->parameters[i].size);
  } else if (extra && extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE) {
    size_t given = *(size_t *)extra[3];
    memset(launch->arguments, 0, size);
    memcpy(launch->arguments, extra[1], given < size ? given : size);
  } else {
    return violation(hipErrorInvalidValue, "%s: no arguments were given", name);
  }
  return hipSuccess;
}

static hipError_t launch_kernel(enum launcher launcher, hipFunction_t function, const uint64_t items[3],
                                const uint32_t block[3], size_t shared_bytes, hipStream_t handle, void **pointers,
                                void **extra) {
  LOCK_RUNTIME();
  struct stream *stream;
  struct launch launch;
  if (!function) return violation(hipErrorInvalidHandle, "the function to launch is null");
  launch.function = (struct function *)function;
  launch.launcher = launcher;
  TRY(check_loaded(launch.function->module));
  TRY(find_local_stream(handle, &stream));
  TRY(set_shape(&launch, items, block));
  TRY(set_arguments(&launch, pointers, extra));
  if (shared_bytes > MAX_SHARED_BYTES)
    return violation(hipErrorInvalidValue, "%s: %zu bytes of shared memory", launch.function->name, shared_bytes);
  return submit_launch(stream, &launch.work);
}

hipError_t submit_launch(struct stream *stream, const struct work *work) {
  if (inject(&vgpu_settings.failing_launches)) return fail(hipErrorLaunchFailure);
  TRY(submit(stream, work));
  vgpu_counters.launches++;
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned shared_bytes, hipStream_t stream, void **pointers,
                                 void **extra) {
  uint64_t items[] = {(uint64_t)gx * bx, (uint64_t)gy * by, (uint64_t)gz * bz};
  return launch_kernel(OURS, function, items, (uint32_t[]){bx, by, bz}, shared_bytes, stream, pointers, extra);
}

// Here the grid is counted in work-items.
hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t x, uint32_t y, uint32_t z, uint32_t bx,
                                    uint32_t by, uint32_t bz, size_t shared_bytes, hipStream_t stream, void **pointers,
                                    void **extra, hipEvent_t start, hipEvent_t stop, uint32_t flags) {
  if (start) TRY(hipEventRecord(start, stream));
  uint64_t items[] = {x, y, z};
  TRY(launch_kernel(MIOPEN, function, items, (uint32_t[]){bx, by, bz}, shared_bytes, stream, pointers, extra));
  return stop ? hipEventRecord(stop, stream) : hipSuccess;
}

hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                            unsigned by, unsigned bz, unsigned shared_bytes, hipStream_t stream,
                                            void **pointers) {
  return violation(hipErrorNotSupported, "cooperative launches are not modelled");
}
