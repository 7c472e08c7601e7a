// rocBLAS reads its GEMM kernels from Tensile's files at the first GEMM, and aborts if this GPU has none.
// Here the files are empty: only their names count.
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime.h"

static void find_folder(char folder[PATH_MAX]) {
  const char *chosen = getenv("ROCBLAS_TENSILE_LIBPATH");
  if (chosen) {
    snprintf(folder, PATH_MAX, "%s", chosen);
    return;
  }
  Dl_info library;
  dladdr(find_folder, &library);
  int length = strrchr(library.dli_fname, '/') - library.dli_fname;
  snprintf(folder, PATH_MAX, "%.*s/rocblas/library", length, library.dli_fname);
}

void require_tensile_files(void) {
  static const char *const names[] = {"%s/TensileLibrary_lazy_%s.dat", "%s/TensileLibrary_%s.dat",
                                      "%s/TensileLibrary.dat"};
  static bool found;
  if (found) return;
  char folder[PATH_MAX], path[2 * PATH_MAX];
  char *arch = strndupa(architecture(), strcspn(architecture(), ":"));
  find_folder(folder);
  for (size_t i = 0; i < sizeof names / sizeof *names && !found; i++) {
    snprintf(path, sizeof path, names[i], folder, arch);
    found = access(path, R_OK) == 0;
  }
  if (found) return;
  fprintf(stderr, "\nrocBLAS error: Cannot read %s: %m for GPU arch : %s\n", path, arch);
  abort();
}
