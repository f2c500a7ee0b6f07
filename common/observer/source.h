/* One watched resource, held as small records of its owner's making instead of whole objects. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct source;

struct source_hooks {
    /* Returns the object's record, or NULL to keep none. It takes over `old`, the record so far or NULL.
     * With `unreadable`, the object has only some metadata. */
    void *(*put)(void *arg, void *old, const json_t *object, const struct error *unreadable);
    void (*drop)(void *arg, void *record);
};

struct source_spec {
    struct kube_watch_spec watch;
    const struct source_hooks *hooks;
    void *hooks_arg;
    /* After every event. Must not free the source. */
    void (*changed)(void *arg);
    void *arg;
};

struct source *source_new(struct kube_api *api, const struct clock *clock, const struct source_spec *spec);
/* Drops its records. Accepts NULL. */
void source_free(struct source *source);
size_t source_size(const struct source *source);

/* Whether it has been listed and is being followed. */
bool source_current(const struct source *source);
/* The last failure since it was current, or NULL. */
const struct error *source_fault(const struct source *source);
/* Monotonic time of the first such failure. */
int64_t source_failing_since_ms(const struct source *source);
