#include "capture/program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/text.h"
#include "capture/exit_status.h"
#include "collect/procfs.h"

bool program_init(struct program *program, struct error *error) {
    *program = (struct program){.signals = -1, .handle = -1};
    // Blocking, unlike a default action, works for PID 1 as well.
    static const int taken[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        sigaddset(&set, taken[i]);
    program->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (program->signals < 0)
        return error_set_errno(error, "cannot watch for signals");
    sigaddset(&set, SIGPIPE); // With these two blocked, a write just fails.
    sigaddset(&set, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &set, &program->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &program->child_action);
    getrlimit(RLIMIT_NOFILE, &program->open_files);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){program->open_files.rlim_max, program->open_files.rlim_max});
    return true;
}

void program_deinit(struct program *program) {
    close_indirect(&program->signals);
    close_indirect(&program->handle);
}

void program_restore(const struct program *program) {
    setrlimit(RLIMIT_NOFILE, &program->open_files);
    sigaction(SIGCHLD, &program->child_action, NULL);
    sigprocmask(SIG_SETMASK, &program->mask, NULL);
}

void program_become(const struct program *program, char *const *arguments, int failure_pipe) {
    program_restore(program);
    execvp(arguments[0], arguments);
    int cause = errno;
    _exit(write(failure_pipe, &cause, sizeof cause) < 0 ? STATUS_OWN_FAILURE : STATUS_NOT_FOUND);
}

int program_explain_start(const char *name, int cause, struct error *error) {
    bool has_folder = strchr(name, '/'), is_here = access(name, F_OK) == 0;
    errno = cause;
    if (cause == ENOENT && !has_folder)
        error_set(error, "%s: command not found%s", name,
                  is_here ? "; for the one in this folder, put ./ before it" : "");
    else if (cause == ENOENT && is_here)
        error_set(error, "cannot run %s: its interpreter or loader is missing", name);
    else
        error_set_errno(error, "cannot run %s", name);
    return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

int program_start(struct program *program, char *const *arguments, const struct preload *preload,
                  struct program_gate *gate, struct error *error) {
    int ends[2]; // A gate needs them to work both ways.
    if ((gate ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
              : pipe2(ends, O_CLOEXEC)) != 0) {
        error_set_errno(error, "cannot start %s", arguments[0]);
        return STATUS_OWN_FAILURE;
    }
    AUTO_CLOSE int failures = ends[0];
    program->pid = fork();
    if (program->pid == 0) {
        close_indirect(&failures);
        if (gate && read(ends[1], &(char){0}, 1) != 1)
            _exit(STATUS_OWN_FAILURE);
        preload_apply(preload);
        program_become(program, arguments, ends[1]);
    }
    close_indirect(&ends[1]);
    if (program->pid < 0) {
        error_set_errno(error, "cannot start %s", arguments[0]);
        return STATUS_OWN_FAILURE;
    }
    if (gate && !(gate->open(gate, program->pid, error) &&
                  (write(failures, "", 1) == 1 ||
                   error_set_errno(error, "cannot start %s", arguments[0])))) {
        kill(program->pid, SIGKILL);
        waitpid(program->pid, NULL, 0);
        return STATUS_OWN_FAILURE;
    }
    int cause = 0;
    program->is_child = read(failures, &cause, sizeof cause) != sizeof cause;
    if (program->is_child)
        return 0;
    waitpid(program->pid, NULL, 0);
    return program_explain_start(arguments[0], cause, error);
}

bool program_attach(struct program *program, pid_t pid, struct error *error) {
    if (pid == getpid() || (kill(pid, 0) != 0 && errno == ESRCH))
        return error_set(error, "there is no process %d", pid);
    if (!procfs_usable())
        return error_set(error, "attaching needs /proc, mounted for this pid namespace");
    pid_t leader = procfs_process_of(pid);
    if (leader != pid)
        return error_set(error, "%d is a thread; give its process, %d", pid, leader);
    program->pid = pid;
    program->handle = (int)syscall(SYS_pidfd_open, pid, 0);
    return true;
}

char *describe_command(char *const *arguments) {
    ARRAY(char) line = {0};
    for (char *const *argument = arguments; *argument; argument++) {
        AUTO_FREE char *word = shell_quote(*argument);
        if (line.count)
            array_push(&line, ' ');
        for (const char *at = word; *at; at++)
            array_push(&line, *at);
    }
    array_push(&line, '\0');
    return line.items;
}

char *describe_process(pid_t pid) {
    char text[4096] = "";
    read_small_file(text, sizeof text - 1, "/proc/%d/cmdline", procfs_living_thread(pid));
    ARRAY(char *) arguments = {0};
    for (char *at = text; *at; at += strlen(at) + 1)
        array_push(&arguments, at);
    array_push(&arguments, NULL);
    char *line = describe_command(arguments.items);
    array_deinit(&arguments);
    return line;
}

// A terminal signals its whole foreground group, and a second copy could mean "stop at once". It
// tells only a session's leader about a hang-up, though.
static bool program_has_it_too(const struct program *program, const struct signalfd_siginfo *info) {
    if (info->ssi_code != SI_KERNEL)
        return (pid_t)info->ssi_pid == program->pid;
    return getpgid(program->pid) == getpgrp() &&
           !(info->ssi_signo == SIGHUP && getsid(0) == getpid());
}

// As a container's PID 1 we also inherit every orphan.
static bool child_has_ended(const struct program *program) {
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
            info.si_pid == program->pid)
            return true;
        if (!info.si_pid)
            return false;
        waitpid(info.si_pid, NULL, 0);
    }
}

static bool is_ignored(int number) {
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

enum program_state program_check(struct program *program) {
    bool interrupted = false;
    for (struct signalfd_siginfo info; read(program->signals, &info, sizeof info) == sizeof info;) {
        int number = (int)info.ssi_signo;
        interrupted |= number == SIGINT || number == SIGTERM || number == SIGQUIT ||
                       (number == SIGHUP && !is_ignored(number));
        if (program->is_child && number != SIGCHLD && !program_has_it_too(program, &info))
            kill(program->pid, number);
    }
    program->was_interrupted |= interrupted;
    if (program->is_child)
        return child_has_ended(program) ? PROGRAM_ENDED : PROGRAM_RUNNING;
    if (interrupted)
        return PROGRAM_INTERRUPTED;
    bool ended = program->handle >= 0 ? poll(&(struct pollfd){program->handle, POLLIN, 0}, 1, 0) > 0
                                      : process_cpu_ns(program->pid) < 0;
    return ended ? PROGRAM_ENDED : PROGRAM_RUNNING;
}

int program_reap(struct program *program) {
    while (program_check(program) == PROGRAM_RUNNING)
        poll(&(struct pollfd){program->signals, POLLIN, 0}, 1, -1);
    int status = 0;
    program->is_child = false;
    if (waitpid(program->pid, &status, 0) < 0)
        return STATUS_OWN_FAILURE;
    program->fatal_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}
