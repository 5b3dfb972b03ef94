#include "capture/self_profiler.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "profile/history.h"

struct running_profile {
    char *title;
    struct clip *clip;
};

struct self_profiler {
    struct collector_output output;
    struct self_recording *recording;
    ARRAY(struct running_profile) running; // Oldest first.

    pthread_mutex_t lock; // Guards the rest against the recording's thread.
    struct history *history;
    struct module_set *modules;
};

static void take(struct sink *sink, const struct event *event) {
    struct sink *next =
        history_sink(container_of(sink, struct self_profiler, output.sink)->history);
    next->take(next, event);
}

static void share_module(struct collector_output *output, uint32_t id, struct module *module) {
    struct module_set *set = container_of(output, struct self_profiler, output)->modules;
    array_extend(&set->modules, (size_t)id + 1);
    set->modules.items[id] = module;
}

static bool is_congested(struct collector_output *output) {
    (void)output;
    return false;
}

static bool thread_is_alive(int32_t tid) {
    return !tid || tgkill(getpid(), tid, 0) == 0 || errno != ESRCH;
}

struct self_profiler *self_profiler_create(const struct self_profiler_options *options,
                                           struct error *error) {
    struct self_profiler *profiler = xcalloc(1, sizeof *profiler);
    profiler->output = (struct collector_output){
        .sink = {take}, .share_module = share_module, .is_congested = is_congested};
    pthread_mutex_init(&profiler->lock, NULL);
    profiler->modules = module_set_create();
    profiler->history = history_create(
        &(struct history_options){options->history_samples, options->per_isolate, thread_is_alive});
    struct self_recording_options recording = options->recording;
    recording.output = &profiler->output;
    recording.lock = &profiler->lock;
    profiler->recording = self_recording_create(&recording, error);
    if (profiler->recording)
        return profiler;
    self_profiler_destroy(profiler);
    return NULL;
}

void self_profiler_destroy(struct self_profiler *profiler) {
    if (!profiler)
        return;
    if (profiler->recording)
        self_recording_destroy(profiler->recording);
    array_each (&profiler->running, running)
        free(running->title);
    array_deinit(&profiler->running);
    history_destroy(profiler->history);
    module_set_release(profiler->modules);
    pthread_mutex_destroy(&profiler->lock);
    free(profiler);
}

bool self_profiler_set_period(struct self_profiler *profiler, int64_t period_ns,
                              struct error *error) {
    if (!self_recording_set_period(profiler->recording, period_ns, error))
        return false;
    pthread_mutex_lock(&profiler->lock);
    history_set_period(profiler->history, period_ns);
    pthread_mutex_unlock(&profiler->lock);
    return true;
}

size_t self_profiler_running_count(const struct self_profiler *profiler) {
    return profiler->running.count;
}

static struct running_profile *find_running(struct self_profiler *profiler, const char *title) {
    array_each (&profiler->running, running)
        if (strcmp(running->title, title) == 0)
            return running;
    return NULL;
}

// Returns an instant after all that the history holds.
static int64_t sync_and_lock(struct self_profiler *profiler) {
    self_recording_sync(profiler->recording);
    pthread_mutex_lock(&profiler->lock);
    return now_ns();
}

bool self_profiler_start(struct self_profiler *profiler, const char *title, bool tree_only) {
    if (find_running(profiler, title))
        return false;
    int64_t time_ns = sync_and_lock(profiler);
    struct clip *clip = history_start_clip(profiler->history, time_ns, tree_only);
    pthread_mutex_unlock(&profiler->lock);
    array_push(&profiler->running, (struct running_profile){xstrdup(title), clip});
    return true;
}

struct self_profile *self_profiler_stop(struct self_profiler *profiler, const char *title) {
    struct running_profile *running = *title || !profiler->running.count
                                          ? find_running(profiler, title)
                                          : &array_last(&profiler->running);
    if (!running)
        return NULL;
    history_stop_clip(profiler->history, running->clip, sync_and_lock(profiler));
    struct self_profile *finished =
        self_profile_create(running->clip, running->title, profiler->modules);
    pthread_mutex_unlock(&profiler->lock);
    free(running->title);
    memmove(running, running + 1,
            (size_t)(&array_last(&profiler->running) - running) * sizeof *running);
    profiler->running.count--;
    return finished;
}

struct self_profile *self_profiler_history(struct self_profiler *profiler, int64_t from_ns,
                                           int64_t to_ns) {
    int64_t time_ns = sync_and_lock(profiler);
    struct clip *clip = history_cut(profiler->history, from_ns, to_ns < time_ns ? to_ns : time_ns);
    struct self_profile *past = self_profile_create(clip, "", profiler->modules);
    pthread_mutex_unlock(&profiler->lock);
    return past;
}

void self_profiler_suspend(struct self_profiler *profiler) {
    pthread_mutex_lock(&profiler->lock);
}

void self_profiler_resume(struct self_profiler *profiler) {
    pthread_mutex_unlock(&profiler->lock);
}

void self_profiler_abandon(struct self_profiler *profiler) {
    pthread_mutex_unlock(&profiler->lock);
    self_recording_abandon(profiler->recording);
}
