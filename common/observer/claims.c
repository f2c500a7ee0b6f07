#include "common/observer/claims.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/observer/report.h"
#include "common/observer/source.h"
#include <string.h>

struct claims {
    struct kube_api *api;
    const struct clock *clock;
    const char *origin;
    void (*changed)(void *arg);
    void *arg;
    struct source *source; /* NULL until they are served. */
    struct source *volumes;
    struct map bound;   /* A claim's key to its struct volume, if only some nodes can mount that. */
    struct map present; /* A report's "claims", but for their nodes. */
    struct changes changes;
    bool volumes_tried;
};

/* Steals `claim`, which is NULL if it is absent. */
static void set_claim(struct claims *claims, const char *key, json_t *claim)
{
    json_auto_t *known = map_remove(&claims->present, key);
    if (claim) {
        map_put(&claims->present, key, claim);
    }
    if (known != claim && !json_equal(known, claim)) {
        changes_note(&claims->changes, key);
    }
}

static void drop_claim(void *arg, void *key)
{
    set_claim(arg, key, NULL);
    free(key);
}

static json_t *entry_of(const struct claims *claims, const json_t *claim)
{
    if (!text_is(object_label(claim, LABEL_ORIGIN), claims->origin) || !object_label(claim, LABEL_JOB_UID)) {
        return json_true();
    }
    return json_pack("{ss ss ss*}", "jobUID", object_label(claim, LABEL_JOB_UID), "uid", object_uid(claim),
                     "owner", jx_str(claim, "metadata.ownerReferences.0.uid"));
}

static void *put_claim(void *arg, void *old, const json_t *claim, UNUSED const struct error *unreadable)
{
    char *key = old ? old : object_key(claim);
    /* kube-scheduler binds no Pod to one that is being deleted. */
    set_claim(arg, key, object_deleting(claim) ? NULL : entry_of(arg, claim));
    return key;
}

struct volume {
    char *claim;
    char *terms; /* As JSON. */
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
    free(volume->terms);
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
    const json_t *terms = jx_get(object, "spec.nodeAffinity.required.nodeSelectorTerms");
    if (!json_array_size(terms) || !jx_is(object, "status.phase", "Bound") ||
        !jx_str(object, "spec.claimRef.name")) {
        return NULL;
    }
    struct volume *volume = NEW(struct volume);
    volume->claim = xasprintf("%s/%s", text_or(jx_str(object, "spec.claimRef.namespace"), ""),
                              jx_str(object, "spec.claimRef.name"));
    volume->terms = jx_dump(terms);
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
        set_claim(claims, CLAIMS_LISTED, refusal_of(claims->source) ? NULL : json_true());
    }
    claims->changed(claims->arg);
}

struct claims *claims_new(struct kube_api *api, const struct clock *clock, const char *origin,
                          void (*changed)(void *arg), void *arg)
{
    struct claims *claims = NEW(struct claims);
    *claims = (struct claims){.api = api, .clock = clock, .origin = origin, .changed = changed, .arg = arg};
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
    json_auto_t *entry = jx_ref(map_get(&claims->present, key));
    if (entry && volume) {
        json_t *more = json_pack("{so}", "nodes", jx_parse(volume->terms, strlen(volume->terms), NULL));
        json_object_update_new(more, json_is_object(entry) ? json_incref(entry) : json_object());
        json_decref(entry);
        entry = more;
    }
    AUTO_FREE char *text = jx_dump(entry);
    buffer_printf(report, "%s", text);
}

bool claims_write(struct claims *claims, struct buffer *report)
{
    return changes_write(&claims->changes, "claims", write_claim, claims, report);
}
