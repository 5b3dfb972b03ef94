// reused_pid COMMAND...: runs the command four times in turn, each time with the same pid.
#define _GNU_SOURCE
#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"

int main(int argc, char **argv) {
    CHECK(argc > 1);
    pid_t pid = 0;
    for (int run = 0; run < 4; run++) {
        struct clone_args same_pid = {
            .exit_signal = SIGCHLD, .set_tid = pid ? (uintptr_t)&pid : 0, .set_tid_size = pid != 0};
        pid = (pid_t)syscall(SYS_clone3, &same_pid, sizeof same_pid);
        if (pid == 0) {
            execv(argv[1], argv + 1);
            _exit(127);
        }
        CHECK(pid > 0 && waitpid(pid, NULL, 0) == pid);
    }
    return 0;
}
