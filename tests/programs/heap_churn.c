// Spends its time inside the C library, on two threads.
// build: -pthread
#include <pthread.h>
#include <stdlib.h>

#include "common.h"

__attribute__((noinline)) void churn(void) {
    while (clock_us(CLOCK_THREAD_CPUTIME_ID) < 200000) {
        for (int i = 0; i < 1000; i++) {
            char *text = malloc(100 + i);
            snprintf(text, 100, "%d %g %s", i, i / 3.0, "text");
            CHECK(strtod(text, NULL) == i);
            free(text);
        }
    }
}

void *worker(void *unused) {
    churn();
    return unused;
}

int main(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, worker, NULL) == 0);
    churn();
    return pthread_join(thread, NULL);
}
