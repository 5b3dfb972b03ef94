// Nests the zones of two C libraries and a Rust one inside its own.
#include <hotwick/zones.h>

void current_header(void (*inner)(void));
void first_header(void (*inner)(void));
void rust_library(void (*inner)(void));

static void innermost(void) {
    HWK_FUNCTION();
    for (volatile int i = 0; i < 100000; i++) {
    }
}

static void through_rust(void) {
    rust_library(innermost);
}

static void through_first(void) {
    first_header(through_rust);
}

int main(void) {
    HWK_FUNCTION();
    for (int i = 0; i < 100; i++)
        current_header(through_first);
    return 0;
}
