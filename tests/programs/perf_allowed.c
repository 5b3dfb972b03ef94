// Exits with 0 where this user may sample its own threads with perf events, and says why if not.
// The tests ask this program, so that a fault in Hotwick's own probe cannot make them skip.
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = 1000000,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0)
        return 0;
    perror("perf_event_open");
    return 1;
}
