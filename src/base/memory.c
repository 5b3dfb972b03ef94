#include "base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void out_of_memory(void) {
    fputs("hotwick: out of memory\n", stderr);
    _exit(125);
}

static void *checked(void *block) {
    if (!block)
        out_of_memory();
    return block;
}

void *xmalloc(size_t size) {
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size));
}

void *xreallocarray(void *block, size_t count, size_t size) {
    return checked(reallocarray(block, count ? count : 1, size));
}

void *xmemdup(const void *bytes, size_t size) {
    void *copy = xmalloc(size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *xstrdup(const char *text) {
    return checked(strdup(text));
}

char *xasprintf(const char *format, ...) {
    va_list arguments;
    char *text;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void free_indirect(void *pointer_to_pointer) {
    free(*(void **)pointer_to_pointer);
}

void close_indirect(const int *descriptor) {
    int saved_errno = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    errno = saved_errno;
}
