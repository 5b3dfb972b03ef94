// in_steps: prints its pid, then for each input byte uses 0.4 s of CPU time and prints the total.
#include "common.h"

#ifndef STEP_FUNCTION
#define STEP_FUNCTION step_crunch
#endif

__attribute__((noinline)) static void STEP_FUNCTION(void) {
    crunch(400000);
}

int main(void) {
    printf("pid %d\n", getpid());
    fflush(stdout);
    char byte;
    for (int step = 1; read(STDIN_FILENO, &byte, 1) == 1; step++) {
        STEP_FUNCTION();
        printf("step %d\n", step);
        fflush(stdout);
    }
    return 0;
}
