// What a server may do for as long as it runs. Its argument names one of the cases. Those that do
// not end by themselves wait for a signal.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../../include/hotwick/zones.h"
#include "common.h"

static void in_child(void (*work)(void)) {
    pid_t pid = fork();
    if (pid == 0) {
        work();
        _exit(0);
    }
    CHECK(waitpid(pid, NULL, 0) == pid);
}

static void leave_block(void) {
    static void *volatile block;
    block = malloc(50000000);
    CHECK(block);
}

static void make_up_names(void) {
    pid_t pid = getpid();
    for (int i = 0; i < 66000; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d/%d", pid, i);
        HWK_ZONE_NAMED(name);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (strcmp(argv[1], "names") == 0) {
        in_child(make_up_names);
        in_child(make_up_names);
    } else if (strcmp(argv[1], "child") == 0) {
        static void *volatile kept;
        kept = malloc(1000);
        CHECK(kept);
        in_child(leave_block);
        pause();
    } else { // Past libc, so that no wrapper keeps the sampling signal open.
        uint64_t all_but_one = ~(UINT64_C(1) << (SIGTERM - 1));
        long result = SYS_rt_sigprocmask;
        register long size __asm__("r10") = sizeof all_but_one;
        __asm__ volatile("syscall"
                         : "+a"(result)
                         : "D"(SIG_BLOCK), "S"(&all_but_one), "d"(0L), "r"(size)
                         : "rcx", "r11", "memory");
        CHECK(result == 0);
        crunch(10000000);
    }
    return 0;
}
