// build: -pthread
// hot: signal_loop_crunch
// A server blocks every signal before it starts threads and takes signals
// synchronously, first with sigwait and then with signalfd. Its worker sends it
// SIGUSR1 after each job. Disturbed: it receives a signal that it did not send.
// A profile should still show the worker, or say why it cannot.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

__attribute__((noinline)) void signal_loop_crunch(int64_t cpu_us) {
    crunch(cpu_us);
}

enum { JOBS = 20 };
static sem_t seen;

static void *worker(void *arg) {
    for (int i = 0; i < JOBS; i++) {
        signal_loop_crunch(40000);
        CHECK(kill(getpid(), SIGUSR1) == 0);
        CHECK(sem_wait(&seen) == 0);
    }
    return arg;
}

int main(void) {
    sigset_t all;
    pthread_t t;
    sigfillset(&all);
    CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
    int fd = signalfd(-1, &all, SFD_CLOEXEC);
    CHECK(fd >= 0 && sem_init(&seen, 0, 0) == 0);
    CHECK(pthread_create(&t, NULL, worker, NULL) == 0);

    int strays = 0, last_stray = 0;
    for (int jobs = 0; jobs < JOBS;) {
        int sig;
        if (jobs < JOBS / 2) {
            CHECK(sigwait(&all, &sig) == 0);
        } else {
            struct signalfd_siginfo info;
            CHECK(read(fd, &info, sizeof info) == sizeof info);
            sig = (int)info.ssi_signo;
        }
        if (sig == SIGTERM || sig == SIGINT)
            return 1;
        if (sig == SIGUSR1) {
            jobs++;
            sem_post(&seen);
        } else if (sig != SIGWINCH) {
            strays++;
            last_stray = sig;
        }
    }
    CHECK(pthread_join(t, NULL) == 0);
    if (strays) {
        fprintf(stderr, "FAIL: %d unexpected signals (last was %d)\n", strays, last_stray);
        return 1;
    }
    puts("ok");
    return 0;
}
