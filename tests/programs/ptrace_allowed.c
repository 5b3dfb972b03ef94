// Succeeds where a process may be traced by its parent.
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) != 0);
    int status;
    if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
        return 0;
    fputs("ptrace is refused\n", stderr);
    return 1;
}
