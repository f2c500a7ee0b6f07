#include "common/observer/claims.h"

#include "common/base/object.h"
#include "common/observer/report.h"
#include "common/observer/source.h"

struct claims {
    struct kube_api *api;
    const struct clock *clock;
    void (*changed)(void *arg);
    void *arg;
    struct source *source; /* NULL until they are served. */
    struct source *volumes;
    struct map bound;   /* A claim's key to its struct volume, if only some nodes can mount that. */
    struct map present; /* Keys of a report's "claims". */
    struct changes changes;
    bool volumes_tried;
};

static void set_present(struct claims *claims, const char *key, bool present)
{
    if (present == (map_get(&claims->present, key) != NULL)) {
        return;
    }
    changes_note(&claims->changes, key);
    if (present) {
        map_put(&claims->present, key, claims);
    } else {
        map_remove(&claims->present, key);
    }
}

static void drop_claim(void *arg, void *key)
{
    set_present(arg, key, false);
    free(key);
}

static void *put_claim(void *arg, void *old, const json_t *claim, UNUSED const struct error *unreadable)
{
    char *key = old ? old : object_key(claim);
    /* kube-scheduler binds no Pod to one that is being deleted. */
    set_present(arg, key, !object_deleting(claim));
    return key;
}

struct volume {
    char *claim;
    char *entry; /* The claim's JSON in a report. */
};

static void drop_volume(void *arg, void *record)
{
    struct claims *claims = arg;
    struct volume *volume = record;
    if (map_get(&claims->bound, volume->claim) == volume) {
        map_remove(&claims->bound, volume->claim);
        changes_note(&claims->changes, volume->claim);
    }
    free(volume->claim);
    free(volume->entry);
    free(volume);
}

static void *put_volume(void *arg, void *old, const json_t *object, const struct error *unreadable)
{
    struct claims *claims = arg;
    if (old && unreadable) {
        return old;
    }
    if (old) {
        drop_volume(claims, old);
    }
    json_auto_t *entry =
        json_pack("{sO}", "nodes", jx_get(object, "spec.nodeAffinity.required.nodeSelectorTerms"));
    if (!jx_get(entry, "nodes.0") || !jx_is(object, "status.phase", "Bound") ||
        !jx_str(object, "spec.claimRef.name")) {
        return NULL;
    }
    struct volume *volume = NEW(struct volume);
    volume->claim = xasprintf("%s/%s", text_or(jx_str(object, "spec.claimRef.namespace"), ""),
                              jx_str(object, "spec.claimRef.name"));
    volume->entry = jx_dump(entry);
    map_put(&claims->bound, volume->claim, volume);
    changes_note(&claims->changes, volume->claim);
    return volume;
}

static const struct error *refusal_of(const struct source *source)
{
    const struct error *fault = source ? source_fault(source) : NULL;
    return fault && fault->code == ERROR_FORBIDDEN ? fault : NULL;
}

static void on_source(void *arg)
{
    struct claims *claims = arg;
    claims->volumes_tried |=
        claims->volumes && (source_current(claims->volumes) || source_fault(claims->volumes));
    if (source_current(claims->source) || refusal_of(claims->source)) {
        set_present(claims, CLAIMS_LISTED, !refusal_of(claims->source));
    }
    claims->changed(claims->arg);
}

struct claims *claims_new(struct kube_api *api, const struct clock *clock, void (*changed)(void *arg),
                          void *arg)
{
    struct claims *claims = NEW(struct claims);
    *claims = (struct claims){.api = api, .clock = clock, .changed = changed, .arg = arg};
    return claims;
}

void claims_free(struct claims *claims)
{
    source_free(claims->volumes);
    source_free(claims->source);
    map_clear(&claims->present, NULL);
    changes_clear(&claims->changes);
    free(claims);
}

void claims_follow(struct claims *claims, const struct discovery *discovery)
{
    static const struct source_hooks hooks = {put_claim, drop_claim};
    if (!claims->source && discovery_serves(discovery, "v1", "persistentvolumeclaims")) {
        struct kube_watch_spec watch = {.path = "/api/v1/persistentvolumeclaims", .metadata_only = true};
        claims->source = source_new(claims->api, claims->clock,
                                    &(struct source_spec){watch, &hooks, claims, on_source, claims});
    }
    static const struct source_hooks volume_hooks = {put_volume, drop_volume};
    if (claims->source && !claims->volumes && discovery_serves(discovery, "v1", "persistentvolumes")) {
        claims->volumes = source_new(
            claims->api, claims->clock,
            &(struct source_spec){{"/api/v1/persistentvolumes"}, &volume_hooks, claims, on_source, claims});
    }
}

bool claims_settled(const struct claims *claims)
{
    return (!claims->source || map_get(&claims->present, CLAIMS_LISTED) || source_fault(claims->source)) &&
           (!claims->volumes || claims->volumes_tried);
}

void claims_note_blind(const struct claims *claims, json_t *blind)
{
    if (refusal_of(claims->source)) {
        json_object_set_new(blind, BLIND_CLAIMS, jx_text(refusal_of(claims->source)->message));
    }
    if (refusal_of(claims->volumes)) {
        json_object_set_new(blind, BLIND_VOLUMES, jx_text(refusal_of(claims->volumes)->message));
    }
}

struct changes *claims_changes(struct claims *claims)
{
    return &claims->changes;
}

void claims_start_snapshot(struct claims *claims)
{
    changes_clear(&claims->changes);
    changes_note_all(&claims->changes, &claims->present);
}

static void write_claim(void *arg, const char *key, struct buffer *report)
{
    const struct claims *claims = arg;
    const struct volume *volume = map_get(&claims->bound, key);
    buffer_printf(report, "%s", !map_get(&claims->present, key) ? "null" : volume ? volume->entry : "true");
}

bool claims_write(struct claims *claims, struct buffer *report)
{
    return changes_write(&claims->changes, "claims", write_claim, claims, report);
}
