// Writing a finished profile to a file or a callback.
#include <locale.h>
#include <pthread.h>
#include <signal.h>

#include "api/session.h"
#include "base/output_file.h"
#include "formats/export.h"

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
    for (size_t i = 0; status == HWK_ERROR_OUTPUT && i < COUNT_OF(write_signals); i++) {
        sigset_t raised;
        sigemptyset(&raised);
        sigaddset(&raised, write_signals[i]);
        if (!sigismember(&caller->pending, write_signals[i]))
            sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &caller->mask, NULL);
    pthread_setcancelstate(caller->cancel_state, NULL);
}

static hwk_status write_stream(const struct self_profile *self, const hwk_write_options *options,
                               FILE *stream, const char *name) {
    struct self_export what = self_profile_for_export(self);
    struct error error;
    bool written = export_profile(what.profile, what.isolate_site, options->format, options->metric,
                                  stream, name, &error);
    profile_destroy(what.stand_in);
    if (written)
        return HWK_OK;
    return api_fail(ferror(stream) ? HWK_ERROR_OUTPUT : HWK_ERROR_ARGUMENT, "%s", error.message);
}

static const struct self_profile *prepare(hwk_profile *profile, const hwk_write_options *theirs,
                                          hwk_write_options *options) {
    return api_read_struct(options, sizeof *options, theirs, "hwk_write_options") == HWK_OK
               ? api_look(profile)
               : NULL;
}

hwk_status hwk_profile_save(hwk_profile *profile, const hwk_write_options *options,
                            const char *path) {
    if (!path)
        return api_fail(HWK_ERROR_ARGUMENT, "the path is null");
    hwk_write_options ours;
    const struct self_profile *self = prepare(profile, options, &ours);
    if (!self)
        return HWK_ERROR_ARGUMENT;
    struct caller caller;
    struct output_file output;
    struct error error;
    set_caller_aside(&caller);
    hwk_status status = output_file_init(&output, path, &error)
                            ? write_stream(self, &ours, output.stream, output.name)
                            : api_fail(HWK_ERROR_OUTPUT, "%s", error.message);
    if (status == HWK_OK && !output_file_commit(&output, &error))
        status = api_fail(HWK_ERROR_OUTPUT, "%s", error.message);
    output_file_deinit(&output);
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
    hwk_write_options ours;
    const struct self_profile *self = prepare(profile, options, &ours);
    if (!self)
        return HWK_ERROR_ARGUMENT;
    if (!ours.format)
        ours.format = "hwk";
    struct receiver receiver = {callback, context, 0};
    FILE *stream = fopencookie(&receiver, "w", (cookie_io_functions_t){.write = pass_on});
    if (!stream)
        return api_fail(HWK_ERROR_SYSTEM, "there is no memory for a stream");
    struct caller caller;
    set_caller_aside(&caller);
    hwk_status status = write_stream(self, &ours, stream, "the callback");
    fclose(stream);
    if (receiver.refusal)
        status = api_fail(HWK_ERROR_OUTPUT, "the callback returned %d", receiver.refusal);
    restore_caller(&caller, status);
    return status;
}
