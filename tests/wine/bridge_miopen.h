// As on Windows, MIOpen.dll imports HIP, hipRTC and rocBLAS, and what MIOpen prints goes through Microsoft's std::cerr.
#define LISTENER write_to_cerr
#include "bridge.h"

__declspec(dllimport) void hipGetDevice(void), hiprtcVersion(void), rocblas_create_handle(void);
void (*imports[])(void) = {hipGetDevice, hiprtcVersion, rocblas_create_handle};

extern void *cerr __asm__("__imp_?cerr@std@@3V?$basic_ostream@DU?$char_traits@D@std@@@1@A");
extern void *(*ostream_write)(void *, const char *, long long)
    __asm__("__imp_?write@?$basic_ostream@DU?$char_traits@D@std@@@std@@QEAAAEAV12@PEBD_J@Z");

static void LINUX write_to_cerr(const char *text, long long length) { ostream_write(cerr, text, length); }
