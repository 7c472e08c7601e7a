// What a bridge DLL, which is Windows code, finds at a fixed address in the loader, which is Linux code.
#define LINUX __attribute__((sysv_abi))

typedef void LINUX listener(const char *text, long long length);

struct linux_side {
  void *LINUX (*function)(const char *library, const char *name);
  void LINUX (*listen)(listener *); // gives it what this thread writes to stderr; null ends that
};

#define LINUX_SIDE ((const struct linux_side *)LINUX_SIDE_ADDRESS)
