// Compilation: hipRTC, and the compiler commands that MIOpen runs. Both go to compiler.py, through $VGPU_CC.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime.h"

#define INJECTED_FAILURE "vgpu: error: injected compilation failure"

enum result { OK = 0, INVALID_INPUT = 3, INVALID_PROGRAM = 4, COMPILATION_FAILED = 6, INTERNAL_ERROR = 11 };

struct file {
  char *name, *text;
};

struct bytes {
  char *data;
  size_t size;
};

struct program {
  struct bytes code, log;
  int file_count;
  struct file files[]; // the source, then its headers
};

static bool may_compile(void) {
  LOCK_RUNTIME();
  vgpu_counters.compilations++;
  return !inject(&vgpu_settings.failing_compilations);
}

// ---- a folder for one compilation

static bool write_file(int folder, const struct file *file) {
  for (char *slash = strchr(file->name, '/'); slash; slash = strchr(slash + 1, '/')) {
    char *parent = strndup(file->name, slash - file->name);
    mkdirat(folder, parent, 0700);
    free(parent);
  }
  int output = openat(folder, file->name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (output < 0) return false;
  ssize_t size = strlen(file->text);
  bool written = write(output, file->text, size) == size;
  close(output);
  return written;
}

static struct bytes read_file(int folder, const char *name) {
  struct stat status;
  if (fstatat(folder, name, &status, 0)) return (struct bytes){0};
  int input = openat(folder, name, O_RDONLY | O_CLOEXEC);
  char *data = calloc(status.st_size + 1, 1);
  ssize_t size = read(input, data, status.st_size);
  close(input);
  return (struct bytes){data, size > 0 ? size : 0};
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
  return remove(path);
}

static bool run_compiler(const char *folder, const char *source, int count, const char **options) {
  const char *command[count + 6];
  const char *start[] = {getenv("VGPU_CC"), "--hiprtc", source, "-o", "vgpu.code"};
  if (!start[0]) return false;
  memcpy(command, start, sizeof start);
  for (int i = 0; i < count; i++) command[5 + i] = options[i];
  command[5 + count] = NULL;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "vgpu.log", O_WRONLY | O_CREAT, 0600);
  pid_t child;
  int error = posix_spawn(&child, command[0], &actions, NULL, (char **)command, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error) return false;
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

// ---- hipRTC

static bool stays_in_folder(const char *name) { return name && *name && *name != '/' && !strstr(name, "../"); }

enum result hiprtcCreateProgram(struct program **result, const char *source, const char *name, int count,
                                const char **headers, const char **header_names) {
  if (!source || count < 0) return INVALID_INPUT;
  for (int i = 0; i < count; i++)
    if (!headers[i] || !stays_in_folder(header_names[i])) return INVALID_INPUT;
  struct program *program = calloc(1, sizeof *program + (1 + count) * sizeof(struct file));
  program->file_count = 1 + count;
  program->files[0] = (struct file){strdup(stays_in_folder(name) ? name : "default_program"), strdup(source)};
  for (int i = 0; i < count; i++) program->files[1 + i] = (struct file){strdup(header_names[i]), strdup(headers[i])};
  *result = program;
  return OK;
}

static void clear_results(struct program *program) {
  free(program->code.data);
  free(program->log.data);
  program->code = program->log = (struct bytes){0};
}

enum result hiprtcCompileProgram(struct program *program, int count, const char **options) {
  if (!program) return INVALID_PROGRAM;
  if (count < 0) return INVALID_INPUT;
  clear_results(program);
  if (!may_compile()) {
    program->log = (struct bytes){strdup(INJECTED_FAILURE "\n"), strlen(INJECTED_FAILURE "\n")};
    return COMPILATION_FAILED;
  }
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/vgpu-rtc-XXXXXX", temporary_folder());
  if (!mkdtemp(path)) return INTERNAL_ERROR;
  int folder = open(path, O_DIRECTORY | O_CLOEXEC);
  enum result result = OK;
  for (int i = 0; i < program->file_count; i++)
    if (!write_file(folder, &program->files[i])) result = INTERNAL_ERROR;
  if (result == OK && !run_compiler(path, program->files[0].name, count, options)) result = COMPILATION_FAILED;
  program->code = read_file(folder, "vgpu.code");
  program->log = read_file(folder, "vgpu.log");
  close(folder);
  nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  return result;
}

enum result hiprtcGetCodeSize(struct program *program, size_t *size) {
  if (!program) return INVALID_PROGRAM;
  *size = program->code.size;
  return OK;
}

enum result hiprtcGetCode(struct program *program, char *code) {
  if (!program || !program->code.size) return INVALID_PROGRAM;
  memcpy(code, program->code.data, program->code.size);
  return OK;
}

// As in hipRTC, the log has no terminating zero.
enum result hiprtcGetProgramLogSize(struct program *program, size_t *size) {
  if (!program) return INVALID_PROGRAM;
  *size = program->log.size;
  return OK;
}

enum result hiprtcGetProgramLog(struct program *program, char *log) {
  if (!program) return INVALID_PROGRAM;
  if (program->log.size) memcpy(log, program->log.data, program->log.size);
  return OK;
}

enum result hiprtcDestroyProgram(struct program **handle) {
  if (!handle || !*handle) return INVALID_PROGRAM;
  struct program *program = *handle;
  clear_results(program);
  for (int i = 0; i < program->file_count; i++) {
    free(program->files[i].name);
    free(program->files[i].text);
  }
  free(program);
  return OK;
}

// What hipRTC reports, whatever ROCm's own version.
enum result hiprtcVersion(int *major, int *minor) {
  *major = 9;
  *minor = 0;
  return OK;
}

const char *hiprtcGetErrorString(enum result result) {
  switch (result) {
  case OK: return "HIPRTC_SUCCESS";
  case INVALID_INPUT: return "HIPRTC_ERROR_INVALID_INPUT";
  case INVALID_PROGRAM: return "HIPRTC_ERROR_INVALID_PROGRAM";
  case COMPILATION_FAILED: return "HIPRTC_ERROR_COMPILATION";
  case INTERNAL_ERROR: return "HIPRTC_ERROR_INTERNAL_ERROR";
  }
  return "Invalid HIPRTC error code";
}

// ---- MIOpen starts its compiler with popen()

FILE *popen(const char *command, const char *mode) {
  FILE *(*real_popen)(const char *, const char *) = dlsym(RTLD_NEXT, "popen");
  const char *clang = strstr(command, "/clang");
  if (!clang || !strstr(clang, "gfx")) return real_popen(command, mode);
  if (!may_compile()) return real_popen("echo '" INJECTED_FAILURE "' >&2; exit 1", mode);
  const char *start = clang, *end = strchrnul(clang, ' ');
  while (start > command && start[-1] != ' ') start--;
  char *rewritten;
  if (asprintf(&rewritten, "%.*s\"$VGPU_CC\"%s", (int)(start - command), command, end) < 0) return NULL;
  FILE *pipe = real_popen(rewritten, mode);
  free(rewritten);
  return pipe;
}
