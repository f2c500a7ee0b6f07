#include "common/observer/devices.h"

#include <string.h>

#include "common/base/object.h"
#include "common/kinds/devices.h"
#include "common/observer/device_table.h"
#include "common/observer/report.h"

enum {
    MAX_NAMES_GONE = 32
};

enum device_kind {
    DEVICE_CLASSES,
    DEVICE_SLICES,
    DEVICE_CLAIMS,
    DEVICE_KINDS,
};

struct devices {
    struct kube_api *api;
    const struct clock *clock;
    struct room *room;
    struct rules *rules;
    void (*changed)(void *arg);
    void *arg;

    struct source *sources[DEVICE_KINDS]; /* NULL until they are served. */
    json_t *classes;
    json_t *selections;
    struct device_pools pools;
    struct device_table table;
    json_t *reported; /* The table as the rules have it; NULL while no device is counted. */
    json_t *names;    /* Of the amounts that nodes have had since the last snapshot that it asked for. */
    bool redefined;
    bool restocked;
    bool all_changed;
    uint64_t room_revision;
};

static void drop_class(void *arg, void *record)
{
    struct devices *devices = arg;
    json_object_del(devices->classes, record);
    devices->redefined = true;
    free(record);
}

static void *put_class(void *arg, void *old, const json_t *object, const struct error *unreadable)
{
    static const char *const read[] = {"metadata.name", "metadata.creationTimestamp", "spec.selectors",
                                       "spec.extendedResourceName"};
    struct devices *devices = arg;
    if (unreadable) {
        return old;
    }
    json_auto_t *class = json_object();
    for (size_t i = 0; i < COUNT_OF(read); i++) {
        jx_set(class, read[i], jx_ref(jx_get(object, read[i])));
    }
    devices->redefined |= !json_equal(class, json_object_get(devices->classes, object_name(object)));
    json_object_set(devices->classes, object_name(object), class);
    return old ? old : xstrdup(object_name(object));
}

static void classify(void *arg, struct device *device)
{
    device_table_classify(&((struct devices *)arg)->table, device);
}

static void on_pool(void *arg, const char *node, bool stock)
{
    struct devices *devices = arg;
    devices->restocked |= stock;
    if (node) {
        room_touch(devices->room, node, stock);
    } else {
        devices->all_changed = true;
    }
}

static json_t *amounts_on(void *arg, const char *node, const char *facts, bool less_claims)
{
    struct devices *devices = arg;
    bool pooled = device_pools_at(&devices->pools, "") != NULL;
    if (!devices->reported || (!pooled && !device_pools_at(&devices->pools, node))) {
        return NULL;
    }
    AUTO_FREE char *text = pooled ? xasprintf("{%s}", facts) : NULL;
    json_auto_t *parsed = text ? jx_parse(text, strlen(text), NULL) : NULL;
    struct device_counts counts;
    devices_count(
        &devices->pools,
        &(struct device_question){node, jx_get(parsed, "labels"), less_claims, devices->table.groups},
        &counts);
    return device_table_amounts(&devices->table, &counts);
}

struct devices *devices_new(struct kube_api *api, const struct clock *clock, struct room *room,
                            struct rules *rules, void (*changed)(void *arg), void *arg)
{
    struct devices *devices = NEW(struct devices);
    *devices = (struct devices){api,
                                clock,
                                room,
                                rules,
                                changed,
                                arg,
                                .classes = json_object(),
                                .pools = {.classify = classify, .changed = on_pool, .arg = devices},
                                .names = json_object()};
    room->devices = (struct room_devices){amounts_on, devices};
    return devices;
}

void devices_free(struct devices *devices)
{
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        source_free(devices->sources[kind]);
    }
    devices->room->devices = (struct room_devices){0};
    device_table_clear(&devices->table);
    json_decref(devices->classes);
    json_decref(devices->selections);
    json_decref(devices->reported);
    json_decref(devices->names);
    free(devices);
}

void devices_follow(struct devices *devices, const struct discovery *discovery)
{
    static const struct source_hooks class_hooks = {put_class, drop_class};
    const struct {
        const char *resource;
        const struct source_hooks *hooks;
        void *arg;
    } kinds[DEVICE_KINDS] = {{"deviceclasses", &class_hooks, devices},
                             {"resourceslices", &device_slice_hooks, &devices->pools},
                             {"resourceclaims", &device_claim_hooks, &devices->pools}};
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        if (!devices->sources[kind] && discovery_serves(discovery, DEVICE_API, kinds[kind].resource)) {
            AUTO_FREE char *path = kube_path(DEVICE_API, kinds[kind].resource, NULL, NULL);
            devices->sources[kind] =
                source_new(devices->api, devices->clock,
                           &(struct source_spec){
                               {path}, kinds[kind].hooks, kinds[kind].arg, devices->changed, devices->arg});
        }
    }
}

void devices_set_selections(struct devices *devices, const json_t *selections)
{
    if (selections != devices->selections && !json_equal(selections, devices->selections)) {
        json_decref(devices->selections);
        devices->selections = jx_ref(selections);
        devices->redefined = true;
    }
}

struct device_pools *devices_pools(struct devices *devices)
{
    return &devices->pools;
}

/* A failure that will not pass by itself. */
static const struct error *refusal_of(const struct source *source)
{
    const struct error *fault = source ? source_fault(source) : NULL;
    return fault && (fault->code == ERROR_FORBIDDEN || fault->code == ERROR_NOT_FOUND) ? fault : NULL;
}

bool devices_settled(const struct devices *devices)
{
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        const struct source *source = devices->sources[kind];
        /* A cluster that has no class loses nothing by going without the other two. */
        bool matters =
            kind == DEVICE_CLASSES ? source && !source_fault(source) : json_object_size(devices->classes) > 0;
        if (source && matters && !source_current(source) && !refusal_of(source)) {
            return false;
        }
    }
    return true;
}

void devices_note_blind(const struct devices *devices, json_t *blind)
{
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        const struct error *refusal = refusal_of(devices->sources[kind]);
        if (refusal && refusal->code == ERROR_FORBIDDEN) {
            json_object_set_new(blind, BLIND_DEVICES, jx_text(refusal->message));
        }
    }
}

static bool may_count(const struct devices *devices)
{
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        if (!devices->sources[kind] || refusal_of(devices->sources[kind])) {
            return false;
        }
    }
    return true;
}

static json_t *relate(struct devices *devices)
{
    json_auto_t *from_plugins = json_array();
    JX_EACH_KEY (devices->table.extended, resource, class) {
        if (room_lists(devices->room, resource)) {
            json_array_append_new(from_plugins, jx_text(resource));
        }
    }
    return device_table_relate(&devices->table, &devices->pools, from_plugins);
}

static void touch_all(struct devices *devices, bool stock)
{
    bool pooled = devices->all_changed || device_pools_at(&devices->pools, "");
    MAP_EACH (&devices->room->nodes, at) {
        if (pooled || device_pools_at(&devices->pools, at.key)) {
            room_touch(devices->room, at.key, stock);
        }
    }
}

void devices_update(struct devices *devices)
{
    bool counts = may_count(devices);
    bool recounted = devices->redefined;
    if (devices->redefined) {
        device_table_define(&devices->table, &devices->pools, devices->classes, devices->selections);
    }
    bool relisted =
        json_object_size(devices->table.extended) && devices->room_revision != devices->room->revision;
    if (devices->redefined || relisted || devices->restocked || counts != (devices->reported != NULL)) {
        json_auto_t *table = counts ? relate(devices) : NULL;
        if (table != devices->reported && !json_equal(table, devices->reported)) {
            json_decref(devices->reported);
            devices->reported = json_incref(table);
            recounted = true;
            rules_set_devices(devices->rules, table);
        }
        JX_EACH_KEY (jx_get(table, "takes"), name, takes) {
            json_object_update(devices->names, takes);
        }
    }
    if (recounted || devices->all_changed) {
        touch_all(devices, recounted || devices->restocked);
    }
    devices->redefined = devices->restocked = devices->all_changed = false;
    devices->room_revision = devices->room->revision;
}

bool devices_want_snapshot(struct devices *devices)
{
    size_t in_use = json_object_size(jx_get(devices->reported, "takes"));
    bool wants = json_object_size(devices->names) > in_use + MAX_NAMES_GONE;
    if (wants) {
        json_object_clear(devices->names);
    }
    return wants;
}
