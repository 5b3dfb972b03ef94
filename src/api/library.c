#include "api/library.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

// No struct will grow to this, so a larger size was never set.
enum { MOST_STRUCT_SIZE = 4096 };

// Not a thread-local variable: the marks' makes all of ours count against the little room that
// glibc keeps for libraries loaded by dlopen.
static pthread_key_t error_key;
static bool has_error_key;

static void create_error_key(void) {
    has_error_key = pthread_key_create(&error_key, free) == 0;
}

// Null without memory.
static struct error *thread_error(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_error_key);
    if (!has_error_key)
        return NULL;
    struct error *error = pthread_getspecific(error_key);
    if (error)
        return error;
    error = calloc(1, sizeof *error);
    if (pthread_setspecific(error_key, error) == 0)
        return error;
    free(error);
    return NULL;
}

hwk_status api_fail(hwk_status status, const char *format, ...) {
    int saved_errno = errno;
    struct error *error = thread_error();
    va_list arguments;
    va_start(arguments, format);
    if (error)
        vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    errno = saved_errno;
    return status;
}

const char *hwk_last_error(void) {
    int saved_errno = errno;
    const struct error *error = thread_error();
    errno = saved_errno;
    return error ? error->message : "there was no memory for the message";
}

const char *hwk_version(void) {
    return HOTWICK_VERSION;
}

// Threads that race here get the same answer.
const struct runtime_control *api_control(void) {
    static const struct runtime_control *_Atomic known;
    const struct runtime_control *control = known;
    if (control)
        return control;
    int saved_errno = errno;
    known = control = runtime_control();
    errno = saved_errno;
    if (!control)
        api_fail(HWK_ERROR_STATE, "another version of Hotwick than " HOTWICK_VERSION
                                  " already takes this process's marks");
    return control;
}

// 0 if it cannot be right.
static size_t stated_size(const void *theirs, const char *type) {
    size_t size = *(const size_t *)theirs;
    if (size >= sizeof size && size <= MOST_STRUCT_SIZE && size % sizeof(uint32_t) == 0)
        return size;
    api_fail(HWK_ERROR_ARGUMENT, "%s.size is %zu; set it to sizeof(%s)", type, size, type);
    return 0;
}

hwk_status api_read_struct(void *ours, size_t size, const void *theirs, const char *type) {
    memset(ours, 0, size);
    if (!theirs)
        return HWK_OK;
    size_t their_size = stated_size(theirs, type);
    if (!their_size)
        return HWK_ERROR_ARGUMENT;
    for (size_t at = size; at < their_size; at++)
        if (((const char *)theirs)[at])
            return api_fail(HWK_ERROR_ARGUMENT,
                            "%s sets a field at byte %zu, which Hotwick %s does not know", type, at,
                            HOTWICK_VERSION);
    memcpy(ours, theirs, their_size < size ? their_size : size);
    return HWK_OK;
}

hwk_status api_write_struct(void *theirs, const void *ours, size_t size, const char *type) {
    if (!theirs)
        return api_fail(HWK_ERROR_ARGUMENT, "the %s to fill is null", type);
    size_t their_size = stated_size(theirs, type);
    if (!their_size)
        return HWK_ERROR_ARGUMENT;
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, their_size < size ? their_size : size);
    *(size_t *)theirs = their_size;
    return HWK_OK;
}
