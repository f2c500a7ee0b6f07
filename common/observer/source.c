#include "common/observer/source.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/object.h"

struct source_slot {
    UT_hash_handle hh;
    void *record;
    unsigned listing; /* The last list that showed it. */
    char key[];
};

struct source {
    struct source_spec spec;
    const struct clock *clock;
    struct kube_watch *watch;
    struct source_slot *slots;
    unsigned listing;
    bool listed;
    struct error fault;
    int64_t failing_since_ms;
};

static void forget(struct source *source, struct source_slot *slot)
{
    HASH_DEL(source->slots, slot);
    free(slot);
}

static void drop(struct source *source, struct source_slot *slot)
{
    source->spec.hooks->drop(source->spec.hooks_arg, slot->record);
    forget(source, slot);
}

static void apply(struct source *source, const struct kube_event *event)
{
    AUTO_FREE char *key = object_key(event->object);
    size_t length = strlen(key);
    struct source_slot *slot = NULL;
    HASH_FIND(hh, source->slots, key, length, slot);
    if (event->type == KUBE_DELETE) {
        if (slot) {
            drop(source, slot);
        }
        return;
    }
    void *record = source->spec.hooks->put(source->spec.hooks_arg, slot ? slot->record : NULL, event->object,
                                           event->type == KUBE_UNREADABLE ? event->err : NULL);
    if (!record) {
        if (slot) {
            forget(source, slot);
        }
        return;
    }
    if (!slot) {
        slot = xcalloc(1, sizeof(*slot) + length + 1);
        memcpy(slot->key, key, length + 1);
        HASH_ADD_KEYPTR(hh, source->slots, slot->key, length, slot);
    }
    slot->record = record;
    slot->listing = source->listing;
}

static void drop_unlisted(struct source *source)
{
    struct source_slot *slot = NULL;
    struct source_slot *next = NULL;
    HASH_ITER (hh, source->slots, slot, next) {
        if (slot->listing != source->listing) {
            drop(source, slot);
        }
    }
}

static void on_event(void *arg, const struct kube_event *event)
{
    struct source *source = arg;
    switch (event->type) {
    case KUBE_LIST_BEGIN:
        source->listing++;
        source->listed = false;
        break;
    case KUBE_PUT:
    case KUBE_UNREADABLE:
    case KUBE_DELETE:
        apply(source, event);
        break;
    case KUBE_LIST_END:
        drop_unlisted(source);
        source->listed = true;
        source->fault = event->err ? *event->err : (struct error){0};
        break;
    case KUBE_RESUMED:
        source->fault.code = ERROR_NONE;
        break;
    case KUBE_FAILED:
        if (!source_fault(source)) {
            source->failing_since_ms = clock_now_ms(source->clock);
        }
        source->fault = *event->err;
        break;
    }
    source->spec.changed(source->spec.arg);
}

struct source *source_new(struct kube_api *api, const struct clock *clock, const struct source_spec *spec)
{
    struct source *source = NEW(struct source);
    source->spec = *spec;
    source->clock = clock;
    source->watch = kube_watch(api, &spec->watch, on_event, source);
    return source;
}

void source_free(struct source *source)
{
    if (source) {
        kube_watch_stop(source->watch);
        source->listing++;
        drop_unlisted(source);
        free(source);
    }
}

size_t source_size(const struct source *source)
{
    return HASH_COUNT(source->slots);
}

bool source_current(const struct source *source)
{
    return source->listed && !source_fault(source);
}

const struct error *source_fault(const struct source *source)
{
    return source->fault.code == ERROR_NONE ? NULL : &source->fault;
}

int64_t source_failing_since_ms(const struct source *source)
{
    return source->failing_since_ms;
}
