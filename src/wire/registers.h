#pragma once

#if defined(__x86_64__)
#include "wire/registers_x86_64.h"
#else
#error "Hotwick supports x86-64 only"
#endif
