// host PLUGIN...: has no marks itself. It calls each plugin's `plugin`, then unloads it.
#include <dlfcn.h>
#include <stdio.h>

static void nothing(void) {}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        if (!library) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        ((void (*)(void (*)(void)))dlsym(library, "plugin"))(nothing);
        dlclose(library);
    }
    return 0;
}
