// build: -pthread
// hot: hot_work
// Makes processes in every way. Disturbed: a call never ends, or a child dies or inherits too much.
#define _GNU_SOURCE
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>

#include "modes.h"

static void work_in_child(pid_t child, int cpu_us) {
    if (child == 0) {
        hot_work(cpu_us);
        _exit(0);
    }
    reap(child);
}

// Copying the page tables takes longer than a sampling period.
MODE(big_fork) {
    size_t size = (size_t)1 << 30;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += 64 * (size_t)PAGE)
        memory[at] = 1;
    work_in_child(fork(), HOT_US);
}

static void *fork_here(void *unused) {
    work_in_child(fork(), HOT_US / 4);
    return unused;
}

static void fork_in_handler(int number) {
    work_in_child(fork(), number == SIGUSR1 ? HOT_US / 2 : 0);
}

MODE(fork_anywhere) {
    pthread_t first = start_thread(fork_here, 0), second = start_thread(fork_here, 0);
    handle(SIGUSR1, fork_in_handler, SA_ONSTACK);
    CHECK(raise(SIGUSR1) == 0);
    join(first);
    join(second);
}

MODE(daemon) {
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(daemon(0, 0) == 0);
        hot_work(HOT_US);
        _exit(write(ends[1], "", 1) != 1);
    }
    close(ends[1]);
    reap(child);
    CHECK(read(ends[0], &byte, 1) == 1);
}

static int cloned(void *cpu_us) {
    return hot_thread(cpu_us) != NULL;
}

MODE(raw_forks) {
    static char stack[64 << 10];
    work_in_child(_Fork(), HOT_US / 4);
    work_in_child((pid_t)syscall(SYS_fork), HOT_US / 4);
    work_in_child((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), HOT_US / 4);
    reap(clone(cloned, stack + sizeof stack, SIGCHLD, (void *)(HOT_US / 4)));
}

MODE(inline_fork) {
    work_in_child((pid_t)inline_call(SYS_fork, 0, 0, 0, 0), HOT_US);
}

STEP(quarter) {
    hot_work(HOT_US / 4);
    exit(0);
}

MODE(spawning) {
    char *arguments[] = {own_path, "quarter", NULL};
    pid_t child = vfork();
    if (child == 0) {
        execv(own_path, arguments);
        _exit(1);
    }
    reap(child);
    CHECK(posix_spawn(&child, own_path, NULL, NULL, arguments, environ) == 0);
    reap(child);
    CHECK(setenv("SELF", own_path, true) == 0 && system("\"$SELF\" quarter") == 0);
    FILE *output = popen("\"$SELF\" quarter", "r");
    CHECK(output && fgetc(output) == EOF && pclose(output) == 0);
}

STEP(exec_inline) {
    hot_work(HOT_US / 4);
    char *arguments[] = {own_path, "half", NULL};
    CHECK(inline_call(SYS_execve, (long)own_path, (long)arguments, (long)environ, 0) == 0);
}

STEP(half) {
    hot_work(HOT_US / 2);
}

static void *exec_from_thread(void *unused) {
    hot_work(HOT_US / 4);
    CHECK(syscall(SYS_execve, own_path, (char *[]){own_path, "exec_inline", NULL}, environ) == 0);
    return unused;
}

MODE(raw_exec) {
    join(start_thread(exec_from_thread, 0));
}

MODE(failed_exec) {
    char *arguments[] = {"absent", NULL};
    pid_t child;
    CHECK(execv("/absent", arguments) == -1 && errno == ENOENT);
    CHECK(execvp("hotwick-absent", arguments) == -1);
    CHECK(execl("/dev/null", "null", NULL) == -1 && errno == EACCES);
    CHECK(posix_spawn(&child, "/absent", NULL, NULL, arguments, environ) == ENOENT);
    hot_work(HOT_US);
}

MODE(prefork) {
    pid_t workers[3];
    hot_work(HOT_US / 4);
    for (int i = 0; i < 3; i++)
        if ((workers[i] = fork()) == 0) {
            hot_work(HOT_US / 4);
            exit(0);
        }
    for (int i = 0; i < 3; i++)
        reap(workers[i]);
}
