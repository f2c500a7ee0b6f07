/* WorkerViews. */
#include <string.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/pod.h"
#include "manager/views/node_map.h"
#include "manager/views/views.h"

/* NULL while it serves. */
static const char *maintenance_of(const struct worker *worker)
{
    if (!worker || worker->maintenance == WORKER_SERVING) {
        return NULL;
    }
    return worker->maintenance == WORKER_DRAINING ? "Draining" : "Cordoned";
}

static const char *worker_state(const struct worker *worker)
{
    if (!worker) {
        return "Unregistered";
    }
    if (worker->removed) {
        return "Leaving";
    }
    if (!worker->reachable) {
        return "Unreachable";
    }
    return text_or(maintenance_of(worker), worker->fresh ? "Active" : "Stale");
}

/* What is free and not yet promised to a job whose pods are on their way. */
static json_t *room_unpromised(const json_t *room)
{
    json_t *left = json_object();
    JX_EACH_KEY (jx_get(room, "allocatable"), resource, total) {
        json_int_t amount = json_integer_value(json_object_get(jx_get(room, "free"), resource)) -
                            json_integer_value(json_object_get(jx_get(room, "promised"), resource));
        json_object_set_new(left, resource, json_integer(amount > 0 ? amount : 0));
    }
    return left;
}

json_t *worker_brief(const struct dispatch_env *env, const char *name)
{
    const struct worker *worker = roster_find(env->roster, name);
    json_t *brief = json_pack("{ss ss}", "name", name, "state", worker_state(worker));
    if (!worker) {
        return brief;
    }
    jx_set(brief, "reason", jx_text(worker->unavailable));
    jx_set(brief, "failingNodes", worker->failing_nodes ? worker_failing_nodes(worker) : NULL);
    json_auto_t *room = scheduler_worker_room(env->scheduler, name);
    if (worker->reported_ms && room) {
        jx_set(brief, "nodes", json_integer(jx_int(room, "nodes", 0)));
        jx_set(brief, "total", amounts_format(jx_get(room, "allocatable")));
        json_auto_t *left = room_unpromised(room);
        jx_set(brief, "free", amounts_format(left));
        jx_set(brief, "reportAgeSeconds",
               json_integer((clock_now_ms(env->clock) - worker->reported_ms) / 1000));
    }
    return brief;
}

static void add_abilities(json_t *view, const json_t *abilities)
{
    json_t *kinds = jx_array(view, "kinds");
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        AUTO_FREE char *ability = xasprintf("%s/%s", kind->api_version, kind->resource);
        /* Every cluster serves Pods. */
        if (kind != &pod_kind && jx_has(abilities, ability)) {
            bool is_volcano = text_starts(kind->api_version, "batch.volcano.sh/");
            json_array_append_new(kinds, jx_text(is_volcano ? "VolcanoJob" : kind->name));
        }
    }
    json_t *gangs = jx_array(view, "gangSchedulers");
    JX_EACH (abilities, ability) {
        if (text_starts(json_string_value(ability), "gang:")) {
            json_array_append_new(gangs, jx_text(json_string_value(ability) + strlen("gang:")));
        }
    }
}

static json_t *worker_view(const struct dispatch_env *env, const json_t *cluster, const json_t *placements)
{
    const char *name = object_name(cluster);
    const struct worker *worker = roster_find(env->roster, name);
    json_t *view = view_new("WorkerView", cluster);
    json_object_update_new(view, worker_brief(env, name));
    json_object_del(view, "name");
    jx_set(view, "origin", jx_text(env->settings->origin));
    jx_set(view, "acceptedSecret",
           jx_text(text_or(worker && worker->fresh ? worker->accepted_secret : NULL, "")));
    jx_set(view, "agent", json_boolean(worker && worker->has_agent));
    jx_set(view, "jobs", json_integer(json_integer_value(json_object_get(placements, name))));
    jx_set(view, "maintenance", jx_text(maintenance_of(worker)));
    add_abilities(view, worker ? worker->abilities : NULL);
    jx_set(view, "conditions", jx_ref(jx_get(cluster, "status.conditions")));
    return view;
}

void serve_workers(struct view_request *request)
{
    const struct dispatch_env *env = &request->readapi->env;
    json_auto_t *clusters = catalog_list(env->catalog, CATALOG_CLUSTER, NULL);
    MAP_EACH (roster_workers(env->roster), at) {
        if (!catalog_get(env->catalog, CATALOG_CLUSTER, NULL, at.key)) {
            json_array_append_new(clusters, json_pack("{s{ss}}", "metadata", "name", at.key));
        }
    }
    json_auto_t *placements = dispatch_placements(request->readapi->dispatch);
    json_t *views = json_array();
    JX_EACH (clusters, cluster) {
        if (!request->name || text_is(request->name, object_name(cluster))) {
            json_array_append_new(views, worker_view(env, cluster, placements));
        }
    }
    /* join and leave need it also while no worker is registered. */
    jx_set(request->state, "list.origin", jx_text(env->settings->origin));
    views_reply(request, "WorkerView", "worker", views);
}

void serve_nodes(struct view_request *request)
{
    const struct dispatch_env *env = &request->readapi->env;
    if (!roster_find(env->roster, request->name)) {
        request_fail(request, 404, "worker \"%s\" not found", request->name);
        return;
    }
    json_auto_t *nodes = json_object();
    scheduler_visit_gpu_nodes(env->scheduler, request->name, node_map_add, nodes);
    request_reply(request, json_pack("{ss ss so}", "apiVersion", READ_API, "kind", "WorkerNodes", "racks",
                                     node_map_racks(nodes)));
}
