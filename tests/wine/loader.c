// Starts a Windows process, as Wine's own loader does, and lets the bridge DLLs call the Linux libraries in it.
#include "linux_side.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static __thread listener *thread_listener;

static void *function(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_NOW), *address = handle ? dlsym(handle, name) : NULL;
  if (address) return address;
  dprintf(STDERR_FILENO, "wine loader: %s\n", dlerror());
  exit(2);
}

static void listen(listener *next) { thread_listener = next; }

__attribute__((section(".linux_side"), used)) static const struct linux_side linux_side = {function, listen};

static ssize_t write_stderr(void *cookie, const char *text, size_t length) {
  if (!thread_listener) return write(STDERR_FILENO, text, length);
  thread_listener(text, length);
  return length;
}

int main(int count, char **arguments, char **environment) {
  unsetenv("LD_LIBRARY_PATH"); // it has been read, and would break the programs that the compiler starts
  // libstdc++ is loaded later, with MIOpen, and its std::cerr then writes to this stream.
  stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_stderr});
  setvbuf(stderr, NULL, _IONBF, 0);
  void (*wine_main)(int, char **, char **) = function("ntdll.so", "__wine_main");
  wine_main(count, arguments, environment);
}
