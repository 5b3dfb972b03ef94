// hot: daemon_ledger_crunch
// A daemon closes every descriptor above 2, then opens its own files, which get
// the freed numbers. It does so first in a child, whose files are checked after
// the child has exited, and then in the main process. Disturbed: a file gains,
// loses or changes bytes, or a descriptor is moved or closed by someone else.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

__attribute__((noinline)) void daemon_ledger_crunch(int64_t cpu_us) {
    crunch(cpu_us);
}

enum { FILES = 16, RECORDS = 20, RECORD = 32 };

static void make_record(char *out, int file, int record) {
    memset(out, 'a' + (file + record) % 26, RECORD);
}

static int open_ledger(const char *dir, int file, int flags, int remove_name) {
    char path[4200];
    snprintf(path, sizeof path, "%s/%d", dir, file);
    int fd = open(path, flags, 0600);
    CHECK(fd >= 0);
    if (remove_name)
        unlink(path);
    return fd;
}

static void run_daemon(const char *dir) {
    int fd[FILES];
    char record[RECORD];
#ifdef SYS_close_range
    if (syscall(SYS_close_range, 3u, ~0u, 0u) != 0)
#endif
        for (int i = 3; i < 65536; i++)
            close(i);
    for (int f = 0; f < FILES; f++)
        fd[f] = open_ledger(dir, f, O_RDWR | O_CREAT | O_TRUNC, 0);
    for (int r = 0; r < RECORDS; r++) {
        daemon_ledger_crunch(22000);
        for (int f = 0; f < FILES; f++) {
            make_record(record, f, r);
            if (write(fd[f], record, RECORD) != RECORD)
                fprintf(stderr, "FAIL: write to descriptor %d refused\n", fd[f]);
        }
    }
    // The files stay open until the process ends.
}

static int damaged_files(const char *dir, const char *when) {
    static char want[RECORDS * RECORD], got[1 << 16];
    int damaged = 0;
    for (int f = 0; f < FILES; f++) {
        for (int r = 0; r < RECORDS; r++)
            make_record(want + r * RECORD, f, r);
        int fd = open_ledger(dir, f, O_RDONLY, 1);
        ssize_t n = read(fd, got, sizeof got);
        close(fd);
        if (n == (ssize_t)sizeof want && memcmp(got, want, sizeof want) == 0)
            continue;
        fprintf(stderr, "FAIL %s: file %d differs (%zd bytes, wrote %zu)\n", when, f, n,
                sizeof want);
        damaged++;
    }
    return damaged;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        run_daemon(argv[1]);
        return 0;
    }
    char dir[4096], self[4096] = {0};
    snprintf(dir, sizeof dir, "%s/ledger-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    CHECK(mkdtemp(dir) && readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    pid_t pid = fork();
    if (pid == 0) {
        execl(self, self, dir, (char *)NULL);
        _exit(127);
    }
    int status;
    CHECK(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
    int damaged = damaged_files(dir, "after exit");
    run_daemon(dir);
    damaged += damaged_files(dir, "while running");
    rmdir(dir);
    if (!damaged)
        puts("ok");
    return damaged != 0;
}
