// build: -pthread -ldl
// hot: plugin_host_crunch
// A plugin host. Four threads load a library, call into it, list the loaded
// objects and unload it again. Nothing keeps the libraries loaded, so their
// addresses are reused. Disturbed: a hang, a crash or a wrong answer.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

__attribute__((noinline)) void plugin_host_crunch(int64_t cpu_us) {
    crunch(cpu_us);
}

static int count_object(struct dl_phdr_info *info, size_t size, void *count) {
    (void)info;
    (void)size;
    ++*(int *)count;
    return 0;
}

static void use_libm(void) {
    void *lib = dlopen("libm.so.6", RTLD_NOW | RTLD_LOCAL);
    CHECK(lib);
    double (*cube_root)(double) = (double (*)(double))dlsym(lib, "cbrt");
    CHECK(cube_root);
    for (int i = 0; i < 500; i++) {
        double r = cube_root(27.0);
        CHECK(r > 2.999 && r < 3.001);
    }
    CHECK(dlclose(lib) == 0);
}

static void use_libresolv(void) {
    static const unsigned char bytes[2] = {0x12, 0x34};
    void *lib = dlopen("libresolv.so.2", RTLD_NOW | RTLD_LOCAL);
    CHECK(lib);
    unsigned (*get16)(const unsigned char *) =
        (unsigned (*)(const unsigned char *))dlsym(lib, "ns_get16");
    CHECK(get16);
    for (int i = 0; i < 500; i++)
        CHECK(get16(bytes) == 0x1234);
    CHECK(dlclose(lib) == 0);
}

static void *host(void *arg) {
    for (intptr_t round = (intptr_t)arg; clock_us(CLOCK_THREAD_CPUTIME_ID) < 250000; round++) {
        if (round & 1)
            use_libm();
        else
            use_libresolv();
        for (int i = 0; i < 100; i++) {
            int objects = 0;
            dl_iterate_phdr(count_object, &objects);
            CHECK(objects >= 2);
        }
        plugin_host_crunch(100);
    }
    return NULL;
}

int main(void) {
    pthread_t t[4];
    for (intptr_t i = 0; i < 4; i++)
        CHECK(pthread_create(&t[i], NULL, host, (void *)i) == 0);
    for (int i = 0; i < 4; i++)
        CHECK(pthread_join(t[i], NULL) == 0);
    puts("ok");
    return 0;
}
