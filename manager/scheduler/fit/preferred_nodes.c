/* The nodes that a job's pods have seats on, for the worker's own scheduler to prefer. */
#include "manager/scheduler/state.h"

/* Pods that ask for nothing but a place would all crowd on one node, to nobody's gain. */
static bool takes_room(const struct pod_set *set)
{
    return set->usual.of_node.count > 1;
}

json_t *scheduler_preferred_nodes(struct scheduler *s, const char *key)
{
    json_t *by_set = json_object();
    const struct job *job = map_get(&s->jobs, key);
    const struct assignment *assignment = job && job->reservation ? job->reservation->assignment : NULL;
    if (!assignment || !assignment->placed) {
        return by_set;
    }
    step_begin(s);
    promises_settle(s, UINT64_MAX);
    AUTO_PLACEMENT *placement = assignment_placement(assignment);
    ARRAY_EACH (assignment->seats, seat) {
        const struct pod_set *set = &assignment->shape->sets[seat->set];
        if (!takes_room(set) || placement_set(placement, set->name)->topology.levels) {
            continue;
        }
        if (!json_object_get(by_set, set->name)) {
            json_object_set_new(by_set, set->name, json_array());
        }
        json_array_append_new(
            json_object_get(by_set, set->name),
            json_pack("{ss ss*}", "name", seat->node->name, "hostname", seat->node->hostname));
    }
    return by_set;
}

bool scheduler_needs_new_nodes(struct scheduler *s, const char *key)
{
    const struct job *job = map_get(&s->jobs, key);
    const struct assignment *assignment = job && job->reservation ? job->reservation->assignment : NULL;
    bool lacks_seats = false;
    step_begin(s);
    promises_settle(s, UINT64_MAX);
    for (uint32_t set = 0; assignment && assignment->placed && set < assignment->shape->set_count; set++) {
        lacks_seats |= assignment->sets[set].seated < assignment_unbound(assignment, set);
    }
    return lacks_seats;
}
