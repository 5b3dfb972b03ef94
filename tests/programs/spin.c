// spin MILLISECONDS: uses that much CPU time in spin_crunch, then prints "done".
#include <stdlib.h>

#include "common.h"

__attribute__((noinline)) void spin_crunch(int64_t cpu_us) {
    crunch(cpu_us);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    spin_crunch(atol(argv[1]) * 1000);
    puts("done");
    return 0;
}
