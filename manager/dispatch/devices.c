#include "manager/dispatch/devices.h"

#include <string.h>

#include "common/kinds/devices.h"
#include "common/kinds/requests.h"
#include "manager/catalog/devices.h"
#include "manager/dispatch/internal.h"

/* Templates may come in bursts, and each look is at all of them. */
enum {
    REVIEW_DELAY_MS = 100
};

struct device_selections {
    struct dispatch *dispatch;
    struct timer *review;
    json_t *counted;
    bool outdated;
    bool changed; /* Since the Workloads were last told. */
};

const json_t *device_selections_counted(struct device_selections *selections)
{
    if (selections->outdated) {
        json_auto_t *now = catalog_device_selections(selections->dispatch->env.catalog);
        selections->outdated = false;
        if (!json_equal(now, selections->counted)) {
            json_decref(selections->counted);
            selections->counted = json_incref(now);
            selections->changed = true;
            roster_set_device_selections(selections->dispatch->env.roster, now);
        }
    }
    return selections->counted;
}

static void review(void *arg)
{
    struct device_selections *selections = arg;
    device_selections_counted(selections);
    if (selections->changed) {
        selections->changed = false;
        dispatch_touch_all(selections->dispatch, "");
    }
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    struct device_selections *selections = arg;
    if (kind == CATALOG_CLAIM_TEMPLATE) {
        selections->outdated = true;
        timer_ensure(selections->review, REVIEW_DELAY_MS);
    }
    if ((kind == CATALOG_CLAIM_TEMPLATE || kind == CATALOG_DEVICE_CLASS) && selections->dispatch->synced) {
        AUTO_FREE char *namespace =
            xstrndup(text_or(key, ""), key && strchr(key, '/') ? strcspn(key, "/") + 1 : 0);
        dispatch_touch_all(selections->dispatch, namespace);
    }
}

struct device_selections *device_selections_new(struct dispatch *dispatch)
{
    struct device_selections *selections = NEW(struct device_selections);
    *selections = (struct device_selections){dispatch, timer_new(dispatch->env.clock, review, selections),
                                             json_object(), .outdated = true};
    catalog_listen(dispatch->env.catalog, on_catalog, selections);
    device_selections_counted(selections);
    selections->changed = false;
    return selections;
}

void device_selections_free(struct device_selections *selections)
{
    catalog_unlisten(selections->dispatch->env.catalog, selections);
    timer_free(selections->review);
    json_decref(selections->counted);
    free(selections);
}

static void add_worker_doubts(json_t *doubts, const json_t *table, const json_t *amounts)
{
    JX_EACH_KEY (amounts, name, amount) {
        const char *why = json_string_value(json_object_get(jx_get(table, "trusted"), name));
        const char *short_name =
            text_starts(name, DEVICE_CLASS_PREFIX) ? name + strlen(DEVICE_CLASS_PREFIX) : name;
        if (why) {
            AUTO_FREE char *text = xasprintf("for %.*s, %s", (int)strcspn(short_name, "["), short_name, why);
            json_object_set_new(doubts, text, json_true());
        }
    }
}

void devices_tell_of_trust(const struct reconcile *reconcile)
{
    const struct dispatch_env *env = &reconcile->dispatch->env;
    const char *worker = reconcile->view.worker->name;
    const json_t *table = scheduler_worker_devices(env->scheduler, worker);
    json_auto_t *doubts = json_object();
    JX_EACH (jx_get(reconcile->workload, "spec.podSets"), pod_set) {
        const json_t *spec = jx_get(pod_set, "template.spec");
        AUTO_POD_DEVICES devices = {0};
        catalog_pod_devices(env->catalog, object_namespace(reconcile->workload), spec,
                            device_selections_counted(reconcile->dispatch->device_selections), &devices,
                            NULL);
        JX_EACH (devices.doubts, sentence) {
            json_object_set_new(doubts, json_string_value(sentence), json_true());
        }
        if (devices.asks && !table) {
            json_object_set_new(doubts, "the worker's devices cannot be read", json_true());
        }
        json_auto_t *requests = jx_get(table, "trusted") ? pod_requests(spec, NULL) : NULL;
        add_worker_doubts(doubts, table, devices.asks);
        add_worker_doubts(doubts, table, requests);
    }
    AUTO_BUFFER all = {0};
    JX_EACH_KEY (doubts, text, yes) {
        buffer_join(&all, "; ", "%s", text);
    }
    if (all.length) {
        events_warning(env->events, reconcile->owner->object, "DevicesOnTrust",
                       "It goes to worker %s on trust that its devices are free there: %s", worker, all.data);
    }
}
