#include "manager/dispatch/topology/decide.h"

#include <sys/param.h>

#include "manager/workload/pod_counts.h"

void landing_clear(struct landing *landing)
{
    ungating_clear(&landing->ungating);
    placement_free(landing->placement);
}

/* Others may take a deleted Pod for a failure of the job, or not make another. */
static bool is_made_again(const json_t *pod)
{
    const char *owner = jx_str(object_controller(pod), "apiVersion");
    return text_is(owner, "batch/v1") || text_starts(owner, "kubeflow.org/") || text_starts(owner, "ray.io/");
}

static json_t *with_ranks(const json_t *pod_set, const json_t *ranks)
{
    json_t *ranked = json_copy((json_t *)pod_set);
    const json_t *labels = json_object_get(ranks, workload_set_name(pod_set));
    if (labels) {
        jx_set(ranked, "topologyRequest", jx_ref(labels));
    }
    return ranked;
}

/* Returns whether any place went. */
static bool trim(struct topology_assignment *assignment, const json_t *pods, const json_t *patches,
                 int64_t most)
{
    int64_t before = ungating_places(assignment);
    json_auto_t *placed = json_copy((json_t *)pods);
    /* A patch has all that tells where its Pod will be. */
    JX_EACH (patches, each) {
        json_array_append(placed, jx_get(each, "patch"));
    }
    ungating_trim(assignment, placed, most);
    return ungating_places(assignment) < before;
}

static void decide_set(struct landing *landing, const struct landing_view *view, const json_t *pod_set,
                       struct pod_set_placement *set)
{
    const json_t *pods = json_object_get(view->pods_by_set, set->name);
    json_auto_t *ranked = with_ranks(pod_set, view->ranks);
    AUTO_UNGATING own = {0};
    ungating_add_set(&own, ranked, &set->topology, pods, view->wall_ms);
    json_array_extend(landing->ungating.patches, own.patches);
    json_array_extend(landing->ungating.stranded, own.stranded);
    landing->ungating.left_gated += own.left_gated;

    struct pod_counts counts = pod_counts_of(view->workload, pod_set, view->reclaimable, view->summary);
    int64_t places = ungating_places(&set->topology);
    if (!set->topology.levels) {
        if (own.left_gated && workload_is(view->workload, CONDITION_RECLAIMED)) {
            landing->verdict = LANDING_UNASSIGNED;
            error_set(&landing->why, ERROR_INVALID,
                      "a new pod needs its topology assignment, which a restore lost");
        }
    } else if (own.left_gated && places < MIN(counts.needed, counts.charged)) {
        landing->verdict = LANDING_STUCK;
        error_set(&landing->why, ERROR_INVALID, "pod set %s needs places again that it had given up",
                  set->name);
    } else if (json_array_size(own.patches) && landing->verdict <= LANDING_TRIM && places > counts.charged &&
               trim(&set->topology, pods, own.patches, counts.charged)) {
        landing->verdict = LANDING_TRIM;
    }
}

struct landing landing_decide(const struct landing_view *view)
{
    struct landing landing = {.ungating = {.patches = json_array(), .stranded = json_array()},
                              .placement = workload_placement(view->workload)};
    JX_EACH (jx_get(view->workload, "spec.podSets"), pod_set) {
        struct pod_set_placement *set = placement_set(landing.placement, workload_set_name(pod_set));
        if (set) {
            decide_set(&landing, view, pod_set, set);
        }
    }
    JX_EACH (landing.ungating.stranded, pod) {
        if (!is_made_again(pod)) {
            landing.verdict = LANDING_STUCK;
            error_set(&landing.why, ERROR_INVALID, "Pod %s was sent to a domain that has failed",
                      object_name(pod));
        }
    }
    return landing;
}
