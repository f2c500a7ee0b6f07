/* Puts each change on an API server into the trace. */
#include "manager/workload/workload.h"
#include "test/sim/sim.h"

static void add_sizes(struct buffer *state, const json_t *object)
{
    static const struct {
        const char *word;
        const char *path;
    } sizes[] = {
        {"parallelism", "spec.parallelism"},
        {"completions", "spec.completions"},
        {"backoffLimit", "spec.backoffLimit"},
        {"active", "status.active"},
        {"succeeded", "status.succeeded"},
        {"failed", "status.failed"},
        {"priority", "spec.priority"},
        {"asks", "spec.podSets.0.count"},
        {"granted", "status.admission.podSetAssignments.0.count"},
        {"reclaimable", "status.reclaimablePods.0.count"},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (jx_get(object, sizes[i].path)) {
            buffer_printf(state, " %s=%lld", sizes[i].word, (long long)jx_int(object, sizes[i].path, 0));
        }
    }
}

void narrate(const struct change *change)
{
    static const char *const actors[] = {"", " by the manager", " by the agent"};
    const json_t *object = change->after ? change->after : change->before;
    AUTO_BUFFER state = {0};
    JX_EACH (jx_get(object, "status.conditions"), condition) {
        if (jx_is(condition, "status", "True") || jx_is(condition, "type", "QuotaReserved")) {
            bool explains = jx_is(condition, "type", "Evicted") || !jx_is(condition, "status", "True");
            buffer_printf(&state, " [%s%s%s]", jx_str(condition, "type"), explains ? ": " : "",
                          explains ? text_or(jx_str(condition, "message"), "") : "");
        }
    }
    add_sizes(&state, object);
    trace("%s %s %s %s%s: %s%s%s%s%s", change->server->name, jx_str(object, "kind"), object_name(object),
          !change->before ? "created"
          : change->after ? "written"
                          : "deleted",
          actors[change->actor],
          text_or(workload_cluster(object),
                  text_or(jx_str(object, "status.phase"), text_or(object_label(object, LABEL_ATTEMPT), ""))),
          jx_true(object, "spec.suspend") ? " suspended" : "", object_deleting(object) ? " deleting" : "",
          buffer_text(&state), jx_is(object, "kind", "Event") ? jx_str(object, "message") : "");
}
