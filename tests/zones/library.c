// A library with marks. Each build gives it another NAME.
#include <hotwick/zones.h>

#ifndef NAME
#define NAME library
#endif

__attribute__((visibility("default"))) void NAME(void (*inner)(void));

void NAME(void (*inner)(void)) {
    HWK_FUNCTION();
    inner();
}
