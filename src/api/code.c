#include "api/code.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <string.h>

#include "api/library.h"
#include "wire/code.h"

_Static_assert(sizeof(hwk_code_line) == sizeof(struct wire_code_line), "lines are copied whole");

// A record as it is sent.
struct live_code {
    struct wire_code head;
    size_t size;
    char rest[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // Guards these two.
static void *registry;                                   // A tsearch tree of struct live_code.
static bool readers_forgot;                              // As they do when a record is lost.

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    readers_forgot = true; // `hotwick record` may have copied the parent's code a little late.
    drop_lock();
}

static void watch_forks(void) {
    pthread_atfork(take_lock, drop_lock, after_fork_in_child);
}

// The runtime's fork handlers come first, so that a fork takes our lock before its lock, as we do.
static const struct runtime_control *lock_registry(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct runtime_control *control = api_control();
    if (control) {
        pthread_once(&once, watch_forks);
        take_lock();
    }
    return control;
}

static bool send_code(const struct runtime_control *control, const struct live_code *code) {
    struct blob_part parts[] = {{&code->head, sizeof code->head}, {code->rest, code->size}};
    return control->put_code(RECORD_CODE, parts, COUNT_OF(parts));
}

static bool send_retired(const struct runtime_control *control, struct wire_code_range range) {
    return control->put_code(RECORD_CODE_RETIRED, &(struct blob_part){&range, sizeof range}, 1);
}

static void send_node(const void *node, VISIT visit, void *control) {
    if ((visit == postorder || visit == leaf) && !readers_forgot)
        readers_forgot = !send_code(control, *(struct live_code *const *)node);
}

static void send_all(const struct runtime_control *control) {
    twalk_r(registry, send_node, (void *)control);
}

// While there is no room, this costs one attempt however much is registered.
static void start_over(const struct runtime_control *control) {
    readers_forgot = !send_retired(control, (struct wire_code_range){0, UINT64_MAX});
    if (!readers_forgot)
        send_all(control);
}

void code_replay(void) {
    const struct runtime_control *control = lock_registry();
    if (!control)
        return;
    if (readers_forgot)
        start_over(control);
    else
        send_all(control);
    drop_lock();
}

static struct live_code *find_overlap(struct wire_code_range range) {
    struct live_code **node = tfind(&range, &registry, wire_code_compare);
    return node ? *node : NULL;
}

static void forget(struct live_code *code) {
    tdelete(code, &registry, wire_code_compare);
    free(code);
}

static hwk_status check(const hwk_code *code) {
    if (!code->start || !code->length || code->length > UINTPTR_MAX - (uintptr_t)code->start)
        return api_fail(HWK_ERROR_ARGUMENT, "hwk_code: %zu bytes at %p are no range of code",
                        code->length, code->start);
    if (code->line_count > WIRE_CODE_MAX_LINES)
        return api_fail(HWK_ERROR_ARGUMENT, "hwk_code: line_count is %u, and the limit is %d",
                        code->line_count, WIRE_CODE_MAX_LINES);
    if (code->line_count && !code->lines)
        return api_fail(HWK_ERROR_ARGUMENT, "hwk_code: line_count is %u, but lines is null",
                        code->line_count);
    for (uint32_t i = 1; i < code->line_count; i++)
        if (code->lines[i].offset < code->lines[i - 1].offset)
            return api_fail(HWK_ERROR_ARGUMENT,
                            "hwk_code: lines[%u] has a lower offset than the entry before it", i);
    return HWK_OK;
}

// A text that is too long is cut between characters.
static size_t kept_length(const char *text) {
    size_t length = text ? strnlen(text, WIRE_CODE_MAX_TEXT) : 0;
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

static struct live_code *copy_code(const hwk_code *code) {
    const char *texts[] = {code->name, code->url, code->deopt_reason};
    size_t lines_size = code->line_count * sizeof *code->lines, size = lines_size;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        size += kept_length(texts[i]) + 1;
    struct live_code *copy = calloc(1, sizeof *copy + size);
    if (!copy)
        return NULL;
    uintptr_t start = (uintptr_t)code->start;
    copy->head = (struct wire_code){start,      start + code->length, code->script_id,
                                    code->line, code->column,         code->line_count};
    copy->size = size;
    char *at = lines_size ? mempcpy(copy->rest, code->lines, lines_size) : copy->rest;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        at = (char *)mempcpy(at, texts[i] ? texts[i] : "", kept_length(texts[i])) + 1;
    return copy;
}

// Whatever it overlaps is gone even if there is no memory for it.
static hwk_status register_code(const hwk_code *code) {
    const struct runtime_control *control = lock_registry();
    if (!control)
        return HWK_ERROR_STATE;
    struct wire_code_range range = {(uintptr_t)code->start, (uintptr_t)code->start + code->length};
    for (struct live_code *old; (old = find_overlap(range));)
        forget(old);
    struct live_code *copy = copy_code(code);
    bool kept = copy && tsearch(copy, &registry, wire_code_compare);
    if (readers_forgot)
        start_over(control);
    else
        readers_forgot = kept ? !send_code(control, copy) : !send_retired(control, range);
    drop_lock();
    if (kept)
        return HWK_OK;
    free(copy);
    return api_fail(HWK_ERROR_MEMORY, "hwk_code_register: out of memory");
}

hwk_status hwk_code_register(const hwk_code *code) {
    hwk_code ours;
    hwk_status status = api_read_struct(&ours, sizeof ours, code, "hwk_code");
    if (status != HWK_OK || (status = check(&ours)) != HWK_OK)
        return status;
    int saved_errno = errno;
    status = register_code(&ours);
    errno = saved_errno;
    return status;
}

static hwk_status retire_code(const void *start) {
    const struct runtime_control *control = lock_registry();
    if (!control)
        return HWK_ERROR_STATE;
    struct wire_code_range range = {(uintptr_t)start, (uintptr_t)start + 1};
    struct live_code *code = find_overlap(range);
    bool found = code && code->head.start == range.start;
    if (found)
        forget(code);
    if (readers_forgot)
        start_over(control);
    else if (found)
        readers_forgot = !send_retired(control, range);
    drop_lock();
    return found ? HWK_OK : api_fail(HWK_ERROR_ARGUMENT, "no registered code starts at %p", start);
}

hwk_status hwk_code_retire(const void *start) {
    int saved_errno = errno;
    hwk_status status = retire_code(start);
    errno = saved_errno;
    return status;
}
