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

#define CHECK(cond) \
    do { \
        if (!(cond)) { \
            fprintf(stderr, "FAIL line %d: %s\n", __LINE__, #cond); \
            _exit(1); \
        } \
    } while (0)

static inline int64_t clock_us(clockid_t id) {
    struct timespec t;
    clock_gettime(id, &t);
    return (int64_t)t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

// Uses about cpu_us microseconds of this thread's CPU time and checks its own sums.
__attribute__((noinline)) void signal_loop_crunch(int64_t cpu_us) {
    const uint64_t n = 100000;
    int64_t end = clock_us(CLOCK_THREAD_CPUTIME_ID) + cpu_us;
    do {
        uint64_t sum = 0;
        for (uint64_t i = 0; i < n; i++) {
            sum += i;
            __asm__ volatile("" : "+r"(sum));
        }
        CHECK(sum == n * (n - 1) / 2);
    } while (clock_us(CLOCK_THREAD_CPUTIME_ID) < end);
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
