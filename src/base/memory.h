// Allocation that does not return on failure, and release at scope exit.
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

// Says that memory ran out and ends the process with status 125.
_Noreturn void out_of_memory(void);

// libiberty exports functions of these names that behave differently, so ours link under others.
#define xmalloc hotwick_xmalloc
#define xcalloc hotwick_xcalloc
#define xmemdup hotwick_xmemdup
#define xstrdup hotwick_xstrdup
#define xasprintf hotwick_xasprintf

__attribute__((returns_nonnull)) void *xmalloc(size_t size);
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) void *xmemdup(const void *bytes, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xasprintf(const char *format, ...) PRINTF_LIKE(1);

void free_indirect(void *pointer_to_pointer);
void close_indirect(const int *descriptor);
#define AUTO_FREE __attribute__((cleanup(free_indirect)))
#define AUTO_CLOSE __attribute__((cleanup(close_indirect)))
