// The start of every bridge DLL. LIBRARY names the Linux library behind it.
#include "linux_side.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef LISTENER
#define LISTENER NULL
#endif

#define FORWARD(result, name, parameters, linux_parameters, arguments) \
  __declspec(dllexport) result name parameters {                       \
    static result LINUX(*function) linux_parameters;                   \
    if (!function) function = LINUX_SIDE->function(LIBRARY, #name);    \
    LINUX_SIDE->listen(LISTENER);                                      \
    result answer = function arguments;                                \
    LINUX_SIDE->listen(NULL);                                          \
    return answer;                                                     \
  }
