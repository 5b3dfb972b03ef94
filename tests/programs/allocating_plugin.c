// build: -shared -fPIC -fno-builtin -fno-optimize-sibling-calls
#include <stdlib.h>

#ifndef SITE
#define SITE first_site
#endif

__attribute__((noinline)) void *SITE(void) {
    return malloc(10);
}

void run(void) {
    static void *volatile block;
    block = SITE();
    (void)block;
}
