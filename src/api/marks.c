// Isolates, tags, and the marks of <hotwick/zones.h> as functions.
#include <errno.h>
#include <hotwick/zones.h>
#include <stdatomic.h>
#include <string.h>

#include "api/library.h"

uint32_t api_define(enum name_kind kind, const char *noun, const char *name) {
    if (!name || !*name) {
        api_fail(HWK_ERROR_ARGUMENT, "%s needs a name", noun);
        return 0;
    }
    const struct runtime_control *control = api_control();
    if (!control)
        return 0;
    uint32_t id = control->define(kind, name);
    if (id && id != NAME_OVERFLOW)
        return id;
    api_fail(HWK_ERROR_SYSTEM, "there is no room for the name '%.200s'", name);
    return 0;
}

static uint32_t set_context(unsigned which, uint32_t name) {
    const struct runtime_control *control = api_control();
    return control ? control->set_context(which, name) : 0;
}

static void put_isolate(enum record_kind kind, hwk_isolate isolate) {
    const struct runtime_control *control = isolate ? api_control() : NULL;
    if (control)
        control->put_isolate(kind, isolate);
}

static _Atomic uint64_t made_isolates[MARKS_MAX_NAMES / 64 + 1]; // A bit for each name.

bool api_made_isolate(hwk_isolate isolate) {
    return isolate / 64 < COUNT_OF(made_isolates) &&
           made_isolates[isolate / 64] >> isolate % 64 & 1;
}

hwk_isolate hwk_isolate_create(const char *name) {
    hwk_isolate isolate = api_define(NAME_ISOLATE, "an isolate", name);
    made_isolates[isolate / 64] |= (uint64_t)(isolate != 0) << isolate % 64;
    put_isolate(RECORD_ISOLATE_CREATED, isolate);
    return isolate;
}

void hwk_isolate_destroy(hwk_isolate isolate) {
    put_isolate(RECORD_ISOLATE_DESTROYED, isolate);
}

hwk_isolate hwk_isolate_enter(hwk_isolate isolate) {
    return set_context(CONTEXT_ISOLATE, isolate);
}

void hwk_isolate_exit(hwk_isolate previous) {
    set_context(CONTEXT_ISOLATE, previous);
}

hwk_tag hwk_tag_create(const char *name) {
    return api_define(NAME_TAG, "a tag", name);
}

hwk_tag hwk_set_vm_tag(hwk_tag tag) {
    return set_context(CONTEXT_VM_TAG, tag);
}

hwk_tag hwk_set_user_tag(hwk_tag tag) {
    return set_context(CONTEXT_USER_TAG, tag);
}

struct hwk_site {
    struct hwk_site_ site;
    hwk_site *older;
    char texts[]; // Its name, stream and file.
};

// Sites are never freed. This keeps leak checkers from blaming the program for that.
static __attribute__((used)) hwk_site *_Atomic newest_site;

hwk_site *hwk_site_create(uint32_t kind, const char *name, const char *stream, const char *file,
                          uint32_t line) {
    if (kind < HWK_SITE_SECTION || kind > HWK_SITE_DUMP || !name) {
        api_fail(HWK_ERROR_ARGUMENT, "a site needs a name, and an HWK_SITE_ value as its kind");
        return NULL;
    }
    const char *texts[] = {name, stream ? stream : "", file ? file : ""};
    const char *prefix = kind == HWK_SITE_DUMP ? MARKS_DUMP_PREFIX : "";
    int saved_errno = errno;
    hwk_site *site = malloc(sizeof *site + strlen(prefix) + strlen(texts[0]) + strlen(texts[1]) +
                            strlen(texts[2]) + 3);
    errno = saved_errno;
    if (!site) {
        api_fail(HWK_ERROR_MEMORY, "there is no memory for the site '%.200s'", name);
        return NULL;
    }
    char *at = site->texts;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = texts[i];
        texts[i] = at;
        at = stpcpy(stpcpy(at, i ? "" : prefix), text) + 1;
    }
    site->site = (struct hwk_site_){
        0, *prefix ? HWK_SITE_MARK : kind, line, 0, texts[0], "", texts[1], texts[2]};
    site->older = atomic_exchange(&newest_site, site);
    return site;
}

// A site of the wrong kind makes no mark.
static bool is_kind(const hwk_site *site, uint32_t kind) {
    return site && site->site.kind == kind;
}

uint64_t hwk_zone_begin(hwk_site *site) {
    return hwk_on_() && site && site->site.kind <= HWK_SITE_METHOD
               ? hwk_get_core_()->begin(&site->site, NULL)
               : 0;
}

void hwk_zone_end(uint64_t zone) {
    HWK_ZONE_END(zone);
}

void hwk_zone_number(double number) {
    HWK_ZONE_NUMBER(number);
}

void hwk_zone_text(const char *text, size_t size) {
    HWK_WHEN_ON_(put_text(text, size));
}

void hwk_pause(void) {
    HWK_PAUSE();
}

void hwk_resume(void) {
    HWK_RESUME();
}

void hwk_mark(hwk_site *frame_or_mark) {
    if (is_kind(frame_or_mark, HWK_SITE_FRAME) || is_kind(frame_or_mark, HWK_SITE_MARK))
        HWK_WHEN_ON_(put(&frame_or_mark->site, HWK_PUT_, 0));
}

void hwk_counter(hwk_site *site, double number) {
    if (is_kind(site, HWK_SITE_COUNTER))
        HWK_WHEN_ON_(put(&site->site, HWK_PUT_, hwk_bits_(number)));
}

void hwk_span_begin(hwk_site *site, uint64_t id) {
    if (is_kind(site, HWK_SITE_SPAN))
        HWK_WHEN_ON_(put(&site->site, HWK_PUT_, id));
}

void hwk_span_end(hwk_site *site, uint64_t id) {
    if (is_kind(site, HWK_SITE_SPAN))
        HWK_WHEN_ON_(put(&site->site, HWK_PUT_SPAN_END_, id));
}

void hwk_stream_enable(const char *name, int on) {
    api_control(); // The switch must be kept for a later hwk_init, which takes a core.
    HWK_STREAM_ENABLE(name, on);
}
