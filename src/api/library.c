#include "api/library.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

// No struct will grow to this, so a larger size was never set.
enum { MOST_STRUCT_SIZE = 4096 };

struct messages {
    struct error error, warning;
};

// Stands in for those of a thread that had no memory for them. Never written.
static struct messages no_memory = {.error = {"out of memory"}};

// Not a thread-local variable: the marks' makes all of ours count against the little room that
// glibc keeps for libraries loaded by dlopen.
static pthread_key_t messages_key;
static bool has_messages_key;

static void free_messages(void *messages) {
    if (messages != &no_memory)
        free(messages);
}

static void create_messages_key(void) {
    has_messages_key = pthread_key_create(&messages_key, free_messages) == 0;
}

// Null if the thread has had none.
static struct messages *find_messages(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_messages_key);
    return has_messages_key ? pthread_getspecific(messages_key) : &no_memory;
}

// Null without memory.
static struct messages *writable_messages(void) {
    struct messages *messages = find_messages();
    if (messages && messages != &no_memory)
        return messages;
    if (!has_messages_key)
        return NULL;
    messages = calloc(1, sizeof *messages);
    if (messages && pthread_setspecific(messages_key, messages) == 0)
        return messages;
    free(messages);
    pthread_setspecific(messages_key, &no_memory);
    return NULL;
}

hwk_status api_fail(hwk_status status, const char *format, ...) {
    int saved_errno = errno;
    struct messages *messages = writable_messages();
    va_list arguments;
    va_start(arguments, format);
    if (messages)
        vsnprintf(messages->error.message, sizeof messages->error.message, format, arguments);
    va_end(arguments);
    errno = saved_errno;
    return status;
}

hwk_status api_warn(const char *text) {
    if (!*text && !*hwk_last_warning())
        return HWK_OK;
    int saved_errno = errno;
    struct messages *messages = writable_messages();
    if (messages)
        error_set(&messages->warning, "%s", text);
    errno = saved_errno;
    return messages ? HWK_OK : HWK_ERROR_MEMORY;
}

const char *hwk_last_error(void) {
    const struct messages *messages = find_messages();
    return messages ? messages->error.message : "";
}

const char *hwk_last_warning(void) {
    const struct messages *messages = find_messages();
    return messages ? messages->warning.message : "";
}

struct attempt {
    hwk_status (*work)(void *context);
    void *context;
    hwk_status status;
};

static void run_attempt(void *context) {
    struct attempt *attempt = context;
    attempt->status = attempt->work(attempt->context);
}

hwk_status api_try(hwk_status (*work)(void *context), void *context) {
    struct attempt attempt = {work, context, HWK_OK};
    return try_with_memory(run_attempt, &attempt) ? attempt.status
                                                  : api_fail(HWK_ERROR_MEMORY, "out of memory");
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
