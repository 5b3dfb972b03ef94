// build: -pthread
// hot: background_job_crunch
// The main thread waits in calls that SA_RESTART does not restart while a worker
// burns CPU. The program installs no handler, so it expects no EINTR. In phase 0
// the worker has the default signal mask; in phase 1 it blocks every signal, as
// library threads often do. Disturbed: any EINTR, or a wait that ends early.
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

__attribute__((noinline)) void background_job_crunch(int64_t cpu_us) {
    crunch(cpu_us);
}

enum { WAIT_MS = 5, KINDS = 4 };
static atomic_int done;

static void *job(void *block_all) {
    if (block_all) {
        sigset_t all;
        sigfillset(&all);
        CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
    }
    background_job_crunch(450000);
    done = 1;
    return NULL;
}

static int wait_once(int kind, int epoll_fd) {
    struct timespec ts = {0, WAIT_MS * 1000000L};
    struct timeval tv = {0, WAIT_MS * 1000L};
    struct epoll_event event;
    switch (kind) {
    case 0:
        return poll(NULL, 0, WAIT_MS);
    case 1:
        return nanosleep(&ts, NULL);
    case 2:
        return epoll_wait(epoll_fd, &event, 1, WAIT_MS);
    default:
        return select(0, NULL, NULL, NULL, &tv);
    }
}

int main(void) {
    int epoll_fd = epoll_create1(EPOLL_CLOEXEC), bad = 0;
    CHECK(epoll_fd >= 0);
    for (intptr_t phase = 0; phase < 2; phase++) {
        int waits = 0, interrupted = 0, early = 0;
        pthread_t t;
        done = 0;
        CHECK(pthread_create(&t, NULL, job, (void *)phase) == 0);
        while (!done) {
            background_job_crunch(200); // a little work between waits, like an event loop
            int64_t start = clock_us(CLOCK_MONOTONIC);
            int rc = wait_once(waits++ % KINDS, epoll_fd);
            CHECK(rc == 0 || errno == EINTR);
            interrupted += rc < 0;
            early += clock_us(CLOCK_MONOTONIC) - start < WAIT_MS * 1000 - 100;
        }
        CHECK(pthread_join(t, NULL) == 0);
        if (interrupted || early) {
            fprintf(stderr, "FAIL phase %d: %d EINTR and %d early in %d waits\n", (int)phase,
                    interrupted, early, waits);
            bad = 1;
        }
    }
    if (!bad)
        puts("ok");
    return bad;
}
