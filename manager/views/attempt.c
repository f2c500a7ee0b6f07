/* Which Pods are a part's: those of its present attempt, or of the one that the parameter `attempt` names. */
#include <inttypes.h>

#include "manager/dispatch/copy/identity.h"
#include "manager/views/views.h"

static struct attempt chosen_attempt(const json_t *part)
{
    return workload_attempt_at(jx_get(part, "object"), jx_int(part, "attempt", 1) - 1);
}

/* Nothing stores where an earlier attempt ran, but a worker reports it for as long as it has any of its Pods.
 */
static void add_earlier(json_t *chosen, const struct roster *roster, json_t *part)
{
    jx_set(part, "earlier", json_true());
    jx_set(part, "state", jx_text("Evicted"));
    jx_set(part, "worker", NULL);
    MAP_EACH (roster_workers(roster), at) {
        const struct worker *worker = at.value;
        if (map_get(&worker->attempts, chosen_attempt(part).text)) {
            jx_set(part, "worker", jx_text(worker->name));
        }
    }
    json_array_append(chosen, part);
}

bool parts_choose_attempt(struct view_request *request)
{
    const char *text = http_query(request->exchange, "attempt");
    int64_t number = 0;
    if (!text) {
        return true;
    }
    if (!text_to_int(text, &number) || number < 1) {
        request_fail(request, 400, "attempts are numbered from 1");
        return false;
    }
    json_auto_t *chosen = json_array();
    int64_t latest = 1;
    JX_EACH (jx_get(request->state, "parts"), part) {
        const json_t *workload = jx_get(part, "object");
        int64_t present = workload_evictions(workload) + 1;
        latest = present > latest ? present : latest;
        if (workload_is_slot(workload) || number != present) {
            jx_set(part, "attempt", json_integer(number));
        }
        if (workload_is_slot(workload) || number == present) {
            json_array_append(chosen, part);
        } else if (number < present) {
            add_earlier(chosen, request->readapi->env.roster, part);
        }
    }
    if (!json_array_size(chosen)) {
        request_fail(request, 400, "there is no attempt %" PRId64 ": the latest is %" PRId64, number, latest);
        return false;
    }
    jx_set(request->state, "parts", json_incref(chosen));
    return true;
}

char *part_pods_query(const struct view_request *request, const json_t *part)
{
    const struct settings *settings = request->readapi->env.settings;
    if (!jx_true(part, "earlier")) {
        return shown_pods_query(jx_get(part, "object"), settings);
    }
    return xasprintf("labelSelector=" LABEL_ATTEMPT "%%3D%s", chosen_attempt(part).text);
}

bool part_has_pod(const struct view_request *request, const json_t *part, const json_t *pod)
{
    const struct settings *settings = request->readapi->env.settings;
    if (jx_true(part, "earlier")) {
        return copy_is_marked(pod, settings, chosen_attempt(part).text);
    }
    AUTO_FREE char *suffix = xasprintf("-%" PRId64, jx_int(part, "attempt", 1) - 1);
    return shown_pods_have(jx_get(part, "object"), settings, pod) &&
           (!jx_get(part, "attempt") || text_ends(object_label(pod, LABEL_ATTEMPT), suffix));
}
