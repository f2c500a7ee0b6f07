/* A round lists a worker's namespaces, and then makes one write for each that needs it. */
#include "manager/workers/namespaces/namespaces.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/controller/reconciler.h"
#include "manager/workers/namespaces/onboarding.h"

enum {
    PLAN_DELAY_MS = 100,    /* ClusterQueues change with every admission. */
    ROUND_EVERY_MS = 20000, /* To notice a deletion on a worker, or a right that it has granted since. */
};

struct namespaces {
    const struct clock *clock;
    struct catalog *catalog;
    struct roster *roster;
    struct events *events;
    struct reconciler *reconciler; /* By worker. */
    struct timer *planner;
    json_t *onboarded; /* The names of such namespaces, as keys. */
    json_t *plan;      /* By worker and name: the Namespace that it is to have. */
    json_t *rounds;    /* By worker: {"nextMs", "writes": [{"name", "method", "body"}]}. */
};

static const char *origin_of(const struct namespaces *namespaces)
{
    return catalog_settings(namespaces->catalog)->origin;
}

static void add_to_plan(const struct namespaces *namespaces, json_t *plan, const json_t *own)
{
    json_auto_t *queues = onboarding_queues(own);
    json_auto_t *wanted = onboarding_namespace(own, origin_of(namespaces));
    JX_EACH (queues, queue) {
        JX_EACH (catalog_route_from(namespaces->catalog, json_string_value(queue)).workers, entry) {
            const char *worker = text_or(json_string_value(entry), "");
            if (!json_object_get(plan, worker)) {
                json_object_set_new(plan, worker, json_object());
            }
            json_object_set(json_object_get(plan, worker), object_name(own), wanted);
        }
    }
}

static void make_plan(void *arg)
{
    struct namespaces *namespaces = arg;
    json_auto_t *before = namespaces->plan;
    namespaces->plan = json_object();
    JX_EACH_KEY (namespaces->onboarded, name, unused) {
        const json_t *own = catalog_get(namespaces->catalog, CATALOG_NAMESPACE, NULL, name);
        if (own && !object_deleting(own)) {
            add_to_plan(namespaces, namespaces->plan, own);
        }
    }
    JX_EACH_KEY (namespaces->plan, worker, wanted) {
        if (!json_equal(wanted, json_object_get(before, worker))) {
            json_object_del(namespaces->rounds, worker);
            reconciler_touch(namespaces->reconciler, worker);
        }
    }
}

static bool on_listed(void *arg, const char *worker, const struct kube_reply *reply)
{
    struct namespaces *namespaces = arg;
    json_auto_t *list = kube_reply_object(reply);
    /* An account that may not list them learns from its creates which exist. */
    if (!list && !(reply->err && reply->err->code == ERROR_FORBIDDEN)) {
        return reconciler_back_off(namespaces->reconciler, worker);
    }
    json_auto_t *present = json_object();
    JX_EACH (jx_get(list, "items"), item) {
        json_object_set(present, object_name(item), item);
    }
    json_t *writes = json_array();
    JX_EACH_KEY (json_object_get(namespaces->plan, worker), name, wanted) {
        const json_t *found = json_object_get(present, name);
        json_t *body = found ? onboarding_patch(wanted, found, origin_of(namespaces)) : json_incref(wanted);
        if (body) {
            json_array_append_new(writes, json_pack("{ss ss so}", "name", name, "method",
                                                    found ? "PATCH" : "POST", "body", body));
        }
    }
    json_int_t next_ms = clock_now_ms(namespaces->clock) + ROUND_EVERY_MS;
    json_object_set_new(namespaces->rounds, worker,
                        json_pack("{sI so}", "nextMs", next_ms, "writes", writes));
    return true;
}

static bool on_written(void *arg, const char *worker, const struct kube_reply *reply)
{
    struct namespaces *namespaces = arg;
    json_t *writes = jx_get(json_object_get(namespaces->rounds, worker), "writes");
    enum error_code code = reply->err ? reply->err->code : ERROR_NONE;
    bool refused = code == ERROR_FORBIDDEN || code == ERROR_INVALID;
    const json_t *own = catalog_get(namespaces->catalog, CATALOG_NAMESPACE, NULL, jx_str(writes, "0.name"));
    if (refused && own) {
        events_warning(namespaces->events, own, "NamespaceRefused",
                       "Worker %s refused it; if Davit lacks a right there, run kubectl davit join again: %s",
                       worker, reply->err->message);
    }
    if (reply->err && !refused && code != ERROR_EXISTS) {
        json_object_del(namespaces->rounds, worker);
        return false;
    }
    json_array_remove(writes, 0);
    return true;
}

static void reconcile(void *arg, const char *name)
{
    struct namespaces *namespaces = arg;
    const struct worker *worker = roster_find(namespaces->roster, name);
    if (!json_object_get(namespaces->plan, name) || !worker || !worker->reachable || worker->removed ||
        worker->is_manager) {
        json_object_del(namespaces->rounds, name);
        return;
    }
    const json_t *round = json_object_get(namespaces->rounds, name);
    const json_t *write = jx_get(round, "writes.0");
    int64_t wait_ms = jx_int(round, "nextMs", 0) - clock_now_ms(namespaces->clock);
    if (write) {
        AUTO_FREE char *path = kube_path("v1", "namespaces", NULL,
                                         jx_is(write, "method", "POST") ? NULL : jx_str(write, "name"));
        struct kube_request request = {jx_str(write, "method"), path, jx_get(write, "body")};
        reconciler_call(namespaces->reconciler, name, worker->api, &request, on_written);
    } else if (round && wait_ms > 0) {
        reconciler_touch_after(namespaces->reconciler, name, wait_ms);
    } else {
        struct kube_request request = {
            "GET", "/api/v1/namespaces",
            .accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"};
        reconciler_call(namespaces->reconciler, name, worker->api, &request, on_listed);
    }
}

static void note_namespace(struct namespaces *namespaces, const char *name)
{
    if (object_annotation(catalog_get(namespaces->catalog, CATALOG_NAMESPACE, NULL, name),
                          ANNOTATION_ONBOARDED)) {
        json_object_set_new(namespaces->onboarded, name, json_true());
    } else {
        json_object_del(namespaces->onboarded, name);
    }
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    struct namespaces *namespaces = arg;
    if (kind == CATALOG_NAMESPACE && key) {
        note_namespace(namespaces, key);
    }
    bool matters = kind == CATALOG_NAMESPACE || kind == CATALOG_CLUSTER_QUEUE || kind == CATALOG_CHECK ||
                   kind == CATALOG_FLEET;
    if (matters && (json_object_size(namespaces->onboarded) || json_object_size(namespaces->plan))) {
        timer_ensure(namespaces->planner, PLAN_DELAY_MS);
    }
}

static void on_worker(void *arg, const char *worker)
{
    struct namespaces *namespaces = arg;
    if (json_object_get(namespaces->plan, worker)) {
        reconciler_touch(namespaces->reconciler, worker);
    }
}

struct namespaces *namespaces_new(const struct clock *clock, struct catalog *catalog, struct roster *roster,
                                  struct events *events)
{
    static const struct roster_listener listener = {.worker_changed = on_worker};
    struct namespaces *namespaces = NEW(struct namespaces);
    *namespaces = (struct namespaces){.clock = clock,
                                      .catalog = catalog,
                                      .roster = roster,
                                      .events = events,
                                      .reconciler = reconciler_new(clock, reconcile, namespaces),
                                      .planner = timer_new(clock, make_plan, namespaces),
                                      .onboarded = json_object(),
                                      .plan = json_object(),
                                      .rounds = json_object()};
    catalog_listen(catalog, on_catalog, namespaces);
    roster_listen(roster, &listener, namespaces);
    json_auto_t *all = catalog_list(catalog, CATALOG_NAMESPACE, NULL);
    JX_EACH (all, namespace) {
        on_catalog(namespaces, CATALOG_NAMESPACE, object_name(namespace));
    }
    return namespaces;
}

void namespaces_free(struct namespaces *namespaces)
{
    catalog_unlisten(namespaces->catalog, namespaces);
    roster_unlisten(namespaces->roster, namespaces);
    reconciler_free(namespaces->reconciler);
    timer_free(namespaces->planner);
    json_decref(namespaces->onboarded);
    json_decref(namespaces->plan);
    json_decref(namespaces->rounds);
    free(namespaces);
}
