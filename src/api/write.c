// Writing a finished profile to a file or a callback.
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>

#include "api/session.h"
#include "base/output_file.h"
#include "report/export_table.h"

// What a failed write raises, to the program's death.
static const int write_signals[] = {SIGPIPE, SIGXFSZ};

// The calling thread as it was. The formats need the C locale for their numbers.
struct caller {
    sigset_t mask, pending;
    locale_t locale, c_locale;
    int cancel_state;
};

static void set_caller_aside(struct caller *caller) {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(write_signals); i++)
        sigaddset(&blocked, write_signals[i]);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller->cancel_state);
    pthread_sigmask(SIG_BLOCK, &blocked, &caller->mask);
    sigpending(&caller->pending);
    caller->c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    caller->locale = uselocale(caller->c_locale);
}

static void restore_caller(const struct caller *caller, hwk_status status) {
    uselocale(caller->locale);
    if (caller->c_locale)
        freelocale(caller->c_locale);
    for (size_t i = 0; status != HWK_OK && i < COUNT_OF(write_signals); i++) {
        sigset_t raised;
        sigemptyset(&raised);
        sigaddset(&raised, write_signals[i]);
        if (!sigismember(&caller->pending, write_signals[i]))
            sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &caller->mask, NULL);
    pthread_setcancelstate(caller->cancel_state, NULL);
}

struct writing {
    const struct self_profile *self;
    hwk_write_options options;
    const char *path; // Of a file.
    struct output_file output;
};

static hwk_status prepare(struct writing *writing, hwk_profile *profile,
                          const hwk_write_options *options) {
    *writing = (struct writing){.self = profile_inside(profile)};
    api_warn("");
    hwk_status status =
        api_read_struct(&writing->options, sizeof writing->options, options, "hwk_write_options");
    return status == HWK_OK ? api_look(profile) : status;
}

static hwk_status write_stream(void *context) {
    const struct writing *writing = context;
    struct self_export what;
    self_export_init(&what, writing->self);
    struct export_request request = {.format = writing->options.format,
                                     .metric = writing->options.metric,
                                     .thread = writing->options.thread,
                                     .isolate_site = what.isolate_site};
    struct export_job job = {.stream = writing->output.stream,
                             .name = writing->output.name,
                             .thread_option = "hwk_write_options.thread"};
    struct error error;
    bool written = export_profile(&what.profile, &request, &job, &error);
    self_export_deinit(&what);
    if (written)
        return api_warn(job.remark);
    return api_fail(ferror(job.stream) ? HWK_ERROR_OUTPUT : HWK_ERROR_ARGUMENT, "%s",
                    error.message);
}

static hwk_status write_file(void *context) {
    struct writing *writing = context;
    struct error error;
    if (output_file_init(&writing->output, writing->path, &error)) {
        hwk_status status = write_stream(writing);
        if (status != HWK_OK || output_file_commit(&writing->output, &error))
            return status;
    }
    return api_fail(errno == ENOMEM ? HWK_ERROR_MEMORY : HWK_ERROR_OUTPUT, "%s", error.message);
}

hwk_status hwk_profile_save(hwk_profile *profile, const hwk_write_options *options,
                            const char *path) {
    if (!path)
        return api_fail(HWK_ERROR_ARGUMENT, "the path is null");
    struct writing writing;
    hwk_status status = prepare(&writing, profile, options);
    if (status != HWK_OK)
        return status;
    writing.path = path;
    struct caller caller;
    set_caller_aside(&caller);
    status = api_try(write_file, &writing);
    output_file_deinit(&writing.output);
    restore_caller(&caller, status);
    return status;
}

struct receiver {
    hwk_write_callback callback;
    void *context;
    int refusal; // Once it is nonzero, the callback is left alone.
};

static ssize_t pass_on(void *cookie, const char *bytes, size_t size) {
    struct receiver *receiver = cookie;
    if (!receiver->refusal)
        receiver->refusal = receiver->callback(receiver->context, bytes, size);
    return receiver->refusal ? 0 : (ssize_t)size;
}

hwk_status hwk_profile_write(hwk_profile *profile, const hwk_write_options *options,
                             hwk_write_callback callback, void *context) {
    if (!callback)
        return api_fail(HWK_ERROR_ARGUMENT, "the callback is null");
    struct writing writing;
    hwk_status status = prepare(&writing, profile, options);
    if (status != HWK_OK)
        return status;
    if (!writing.options.format)
        writing.options.format = "hwk";
    struct receiver receiver = {callback, context, 0};
    FILE *stream = fopencookie(&receiver, "w", (cookie_io_functions_t){.write = pass_on});
    if (!stream)
        return api_fail(HWK_ERROR_MEMORY, "there is no memory for a stream");
    writing.output = (struct output_file){.stream = stream, .name = "the callback"};
    struct caller caller;
    set_caller_aside(&caller);
    status = api_try(write_stream, &writing);
    fclose(stream);
    if (receiver.refusal)
        status = api_fail(HWK_ERROR_OUTPUT, "the callback returned %d", receiver.refusal);
    restore_caller(&caller, status);
    return status;
}
