#include "manager/dispatch/devices.h"

#include <string.h>

#include "common/kinds/devices.h"
#include "common/kinds/requests.h"
#include "common/observer/report.h"
#include "manager/catalog/devices.h"
#include "manager/dispatch/internal.h"

enum {
    /* Templates may come in bursts, and each look is at all of them. */
    REVIEW_DELAY_MS = 100,
    /* An observer hears of a selection in the reply to its next report, and counts it for the one after. */
    COUNT_PATIENCE_MS = 3 * REPORT_HEARTBEAT_MS,
};

struct device_selections {
    struct dispatch *dispatch;
    struct timer *review;
    json_t *counted;
    json_t *awaited; /* New ones, each with the time until which workers that lack it are waited for. */
    bool outdated;
    bool changed; /* Since the Workloads were last told. */
};

static void await_new(struct device_selections *selections, const json_t *wanted)
{
    int64_t until_ms = clock_now_ms(selections->dispatch->env.clock) + COUNT_PATIENCE_MS;
    JX_EACH_KEY (wanted, name, selection) {
        if (!json_object_get(selections->counted, name)) {
            json_object_set_new(selections->awaited, name, json_integer(until_ms));
            timer_ensure(selections->review, REVIEW_DELAY_MS);
        }
    }
}

static bool is_counted_everywhere(const struct dispatch_env *env, const char *name)
{
    MAP_EACH (roster_workers(env->roster), at) {
        const struct worker *worker = at.value;
        if (worker->fresh && devices_yet_to_count(scheduler_worker_devices(env->scheduler, at.key), name)) {
            return false;
        }
    }
    return true;
}

static void review_awaited(struct device_selections *selections)
{
    const struct dispatch_env *env = &selections->dispatch->env;
    json_auto_t *awaited = json_copy(selections->awaited);
    JX_EACH_KEY (awaited, name, until_ms) {
        if (clock_now_ms(env->clock) >= json_integer_value(until_ms) || is_counted_everywhere(env, name)) {
            json_object_del(selections->awaited, name);
            selections->changed = true;
        } else {
            timer_ensure(selections->review, REVIEW_DELAY_MS);
        }
    }
}

bool device_selections_awaited(const struct device_selections *selections, const struct demand *demand)
{
    for (size_t i = 0; i < demand->count; i++) {
        JX_EACH_KEY (demand->pod_sets[i].devices, name, count) {
            if (json_object_get(selections->awaited, name)) {
                return true;
            }
        }
    }
    return false;
}

const json_t *device_selections_counted(struct device_selections *selections)
{
    if (selections->outdated) {
        json_auto_t *now = catalog_device_selections(selections->dispatch->env.catalog);
        selections->outdated = false;
        if (!json_equal(now, selections->counted)) {
            await_new(selections, now);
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
    review_awaited(selections);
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
                                             json_object(), json_object(), .outdated = true};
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
    json_decref(selections->awaited);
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
