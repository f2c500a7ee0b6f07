/* Why a part waits, as the scheduler sees it now. */
#include <inttypes.h>
#include <string.h>

#include "manager/dispatch/volumes.h"
#include "manager/views/summary.h"
#include "manager/views/views.h"
#include "manager/workload/transitions.h"

/* An explanation tries the job on every node. A job's parts, and a list's jobs, mostly wait for a few
 * reasons. */
enum {
    MAX_EXPLAINED_PARTS = 16,
    MAX_EXPLAINED_IN_LIST = 64,
};

struct route route_of(const struct dispatch_env *env, const json_t *workload)
{
    return workload_reserved(workload) ? catalog_route_from(env->catalog, workload_cluster_queue(workload))
                                       : catalog_route(env->catalog, object_namespace(workload),
                                                       text_or(jx_str(workload, "spec.queueName"), ""));
}

/* Any other stored reason is not the scheduler's, and says more. */
static bool is_in_line(const json_t *workload, const struct route *route)
{
    const json_t *status = jx_get(workload, "status");
    const char *reason = jx_str(condition_find(status, "QuotaReserved"), "reason");
    return workload_reserved(workload)
               ? status_checks_ready(status, route)
               : (text_is(reason, "Pending") || text_is(reason, REASON_AWAITS_VICTIMS)) &&
                     !jx_get(status, "requeueState.requeueAt");
}

/* Another tenant's names are its own business. */
static json_t *holder_in_words(const struct readapi *readapi, const json_t *held_for, const char *namespace)
{
    json_auto_t *holder = cache_get(dispatch_workloads(readapi->dispatch), jx_str(held_for, "key"));
    if (!text_is(object_namespace(holder), namespace)) {
        return jx_textf("what is free is held for a waiting job of ClusterQueue %s",
                        jx_str(held_for, "queue"));
    }
    json_auto_t *job = summary_job_of(holder);
    AUTO_FREE char *kind = text_lower(jx_str(job, "kind"));
    return jx_textf("what is free is held for %s/%s", kind, jx_str(job, "name"));
}

static json_t *workers_in_words(const json_t *obstacles)
{
    const char *first = json_object_iter_key(json_object_iter((json_t *)obstacles));
    const json_t *obstacle = json_object_get(obstacles, first);
    bool alike = true;
    JX_EACH_KEY (obstacles, name, other) {
        alike &= json_equal(obstacle, other);
    }
    return !obstacle ? NULL
           : alike && json_object_size(obstacles) > 1
               ? jx_textf("every worker %s", json_string_value(obstacle))
               : jx_textf("%sworker %s %s", alike ? "" : "no worker can take it; ", first,
                          json_string_value(obstacle));
}

static json_t *headline_of(const struct readapi *readapi, const json_t *explanation, const char *namespace)
{
    if (jx_get(explanation, "heldFor")) {
        return holder_in_words(readapi, jx_get(explanation, "heldFor"), namespace);
    }
    const char *words = text_or(jx_str(explanation, "headline"), jx_str(explanation, "quota.0"));
    return words ? jx_text(words) : workers_in_words(jx_get(explanation, "workers"));
}

static void take_words(const struct readapi *readapi, const json_t *workload, const json_t *explanation,
                       json_t *part)
{
    const char *stored = jx_str(part, "message");
    const char *tie = stored ? strstr(stored, VOLUMES_TIE) : NULL;
    if (tie && jx_get(part, "why")) {
        json_array_append_new(jx_array(part, "why.notes"), jx_text(tie + strspn(tie, ". ")));
    }
    jx_set(part, "message", jx_textf("%s%s", text_or(jx_str(explanation, "message"), ""), text_or(tie, "")));
    jx_set(part, "headline", headline_of(readapi, explanation, object_namespace(workload)));
}

static void add_obstacles(const struct dispatch_env *env, const struct route *route,
                          const json_t *explanation, json_t *part)
{
    jx_set(part, "why.quota",
           jx_get(explanation, "quota") ? jx_ref(jx_get(explanation, "quota")) : json_array());
    json_t *workers = jx_array(part, "why.workers");
    JX_EACH (route->workers, name) {
        json_t *brief = worker_brief(env, text_or(json_string_value(name), ""));
        json_t *obstacle = json_object_get(jx_get(explanation, "workers"), jx_str(brief, "name"));
        if (obstacle) {
            jx_set(brief, "reason", json_incref(obstacle));
        }
        json_array_append_new(workers, brief);
    }
    JX_EACH_KEY (jx_get(explanation, "workers"), name, obstacle) {
        if (!jx_has(route->workers, name)) {
            json_array_append_new(jx_array(part, "why.notes"),
                                  jx_textf("worker %s %s", name, json_string_value(obstacle)));
        }
    }
    if (jx_get(explanation, "hint")) {
        json_array_append(jx_array(part, "why.notes"), jx_get(explanation, "hint"));
    }
}

/* Borrowed from the memo, or NULL. */
static const json_t *explain_alike(const struct dispatch_env *env, const char *key, json_t *memo)
{
    json_t *known = jx_object(memo, "alike");
    uint64_t id = scheduler_wait_id(env->scheduler, key);
    AUTO_FREE char *name = xasprintf("%" PRIu64, id);
    if (id && !json_object_get(known, name) && json_object_size(known) < MAX_EXPLAINED_IN_LIST) {
        json_object_set_new(known, name,
                            scheduler_explain_alike(env->scheduler, key, clock_wall_ms(env->clock)));
    }
    return json_object_get(known, name);
}

void waiting_explain(const struct view_request *request, const json_t *workload, json_t *part)
{
    const struct dispatch_env *env = &request->readapi->env;
    struct route route = route_of(env, workload);
    AUTO_FREE char *key = object_key(workload);
    bool in_line = is_in_line(workload, &route) && scheduler_wait_id(env->scheduler, key) &&
                   !dispatch_adoption_waits(request->readapi->dispatch, workload);
    int64_t explained = jx_int(request->state, "explained", 0);
    bool in_full = request->name && explained < MAX_EXPLAINED_PARTS;
    json_auto_t *explanation = !in_line  ? NULL
                               : in_full ? scheduler_explain(env->scheduler, key, clock_wall_ms(env->clock))
                                         : jx_ref(explain_alike(env, key, request->state));
    if (in_full) {
        jx_set(request->state, "explained", json_integer(explained + 1));
        add_obstacles(env, &route, explanation, part);
    }
    if (explanation) {
        take_words(request->readapi, workload, explanation, part);
    }
    JX_EACH (workload_reserved(workload) && !in_line ? jx_get(workload, "status.admissionChecks") : NULL,
             check) {
        /* The choice of a worker waits for the others. */
        if (!jx_is(check, "state", "Ready") && !jx_is(check, "name", route.dispatch_check)) {
            json_array_append(jx_array(part, "why.checks"), check);
        }
    }
}
