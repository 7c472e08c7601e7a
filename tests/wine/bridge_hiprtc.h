// On Windows, hipRTC adds options to every compilation. They give `long` 32 bits, and structs Microsoft's layout.
#include "bridge.h"

static const char *added[] = {
    "--target=x86_64-pc-windows-msvc", "-fms-extensions", "-fms-compatibility",
    "-Xclang", "-fwchar-type=int", // only here, since AMD's device libraries were built on Linux
};
enum { ADDED = sizeof added / sizeof *added, MAX_OPTIONS = 64 };

__declspec(dllexport) int hiprtcCompileProgram(void *program, int count, const char **options) {
  int LINUX (*compile)(void *, int, const char **) = LINUX_SIDE->function(LIBRARY, "hiprtcCompileProgram");
  const char *all[MAX_OPTIONS];
  for (int i = 0; i < ADDED + count; i++) all[i] = i < ADDED ? added[i] : options[i - ADDED];
  return compile(program, ADDED + count, all);
}
