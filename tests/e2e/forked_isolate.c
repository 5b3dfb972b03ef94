// Forks twice inside an isolate. The grandchild works without ever making a mark.
#include <hotwick/hotwick.h>
#include <sys/wait.h>

#include "../programs/common.h"

static __attribute__((noinline)) void child_crunch(void) {
    crunch(150000);
}

int main(void) {
    hwk_isolate_enter(hwk_isolate_create("script"));
    for (int generation = 0; generation < 2; generation++) {
        pid_t child = fork();
        if (child)
            return child < 0 || waitpid(child, NULL, 0) != child;
    }
    child_crunch();
    return 0;
}
