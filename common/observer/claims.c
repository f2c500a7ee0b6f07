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
    struct map present;    /* Keys of a report's "claims". */
    struct changes changes;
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

static const struct error *refusal_of(const struct claims *claims)
{
    const struct error *fault = claims->source ? source_fault(claims->source) : NULL;
    return fault && fault->code == ERROR_FORBIDDEN ? fault : NULL;
}

static void on_source(void *arg)
{
    struct claims *claims = arg;
    if (source_current(claims->source) || refusal_of(claims)) {
        set_present(claims, CLAIMS_LISTED, !refusal_of(claims));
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
}

bool claims_settled(const struct claims *claims)
{
    return !claims->source || map_get(&claims->present, CLAIMS_LISTED) || source_fault(claims->source);
}

void claims_note_blind(const struct claims *claims, json_t *blind)
{
    if (refusal_of(claims)) {
        json_object_set_new(blind, BLIND_CLAIMS, jx_text(refusal_of(claims)->message));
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
    buffer_printf(report, "%s", map_get(&claims->present, key) ? "true" : "null");
}

bool claims_write(struct claims *claims, struct buffer *report)
{
    return changes_write(&claims->changes, "claims", write_claim, claims, report);
}
