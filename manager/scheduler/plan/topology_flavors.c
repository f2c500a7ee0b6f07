/* Which flavors suit what a pod set asks of topology, by Kueue's rules. */
#include "manager/scheduler/plan/topology_flavors.h"

static bool has_only_topologies(const struct queue *queue)
{
    ARRAY_EACH (queue->groups, group) {
        ARRAY_EACH (group->flavors, name) {
            if ((*name)->flavor && !(*name)->flavor->topology_name) {
                return false;
            }
        }
    }
    return true;
}

/* A flavor of resources that only quota knows says nothing about nodes. */
static bool covers_room(const struct scheduler *s, const struct resource_group *group,
                        const struct pod_set *set)
{
    ARRAY_EACH (set->usual.of_node, request) {
        if (request->resource != s->pods && resource_group_covers(group, request->resource)) {
            return true;
        }
    }
    return false;
}

static bool topology_suits(const struct trial *trial, const struct pod_set *set, const struct symbol *name)
{
    const struct flavor *flavor = name->flavor;
    AUTO_BUFFER fault = {0};
    if (!flavor->topology) {
        explanation_note(trial->why, name->hash, "flavor %s names Topology %s, which does not exist",
                         name->text, flavor->topology_name);
        return false;
    }
    if (!topology_request_suits(&set->topology, flavor->topology, &fault)) {
        explanation_note(trial->why, name->hash + hash_of_text(fault.data),
                         "Topology %s of flavor %s does not suit the topologyRequest of pod set %s: %s",
                         flavor->topology_name, name->text, set->name, fault.data);
        return false;
    }
    if (set->topology.beside.count && !topology_continues(flavor->topology, &set->topology.beside)) {
        explanation_note(trial->why, name->hash,
                         "the levels of Topology %s have changed since pod set %s was placed",
                         flavor->topology_name, set->name);
        return false;
    }
    return true;
}

bool topology_flavor_suits(const struct trial *trial, const struct pod_set *set,
                           const struct resource_group *group, const struct symbol *name)
{
    bool asked = topology_is_asked(&set->topology);
    if (set->topology.mode == TOPOLOGY_EXEMPT) {
        return true;
    }
    if (!name->flavor->topology_name) {
        if (asked && covers_room(trial->s, group, set)) {
            explanation_note(trial->why, name->hash,
                             "flavor %s has no topologyName, and pod set %s asks for a topology", name->text,
                             set->name);
            return false;
        }
        return true;
    }
    if (!asked && !has_only_topologies(trial->queue)) {
        explanation_note(trial->why, name->hash,
                         "flavor %s is only for pod sets that ask for a topology, which %s does not",
                         name->text, set->name);
        return false;
    }
    return topology_suits(trial, set, name);
}

static bool set_flavors_agree(const struct trial *trial, const struct assignment *assignment, uint32_t set)
{
    const struct pod_set *asked = &assignment->shape->sets[set];
    const struct topology *topology = assignment->sets[set].topology;
    const struct symbol *last = NULL;
    ARRAY_EACH (assignment->charges, charge) {
        const struct flavor *flavor = charge->flavor->flavor;
        if (charge->set != (int32_t)set || charge->flavor == last || !flavor || !flavor->topology_name) {
            continue;
        }
        last = charge->flavor;
        /* A job that only wants a worker got its flavors earlier. */
        if (trial->lane->placing && topology_is_asked(&asked->topology) &&
            !topology_suits(trial, asked, last)) {
            return false;
        }
        if (topology && flavor->topology && flavor->topology->id != topology->id) {
            explanation_note(trial->why, set, "the flavors of pod set %s have different topologies",
                             asked->name);
            return false;
        }
    }
    return true;
}

static bool group_agrees(const struct trial *trial, const struct assignment *assignment, uint32_t set)
{
    const struct pod_set *sets = assignment->shape->sets;
    int32_t other = sets[set].partner;
    const char *fault = NULL;
    if (other == TOO_MANY_PARTNERS) {
        fault = "has more than two pod sets";
    } else if (other < 0 || !assignment->sets[other].topology) {
        return true;
    } else if (assignment_pods(assignment, set) > 1 && assignment_pods(assignment, (uint32_t)other) > 1) {
        fault = "has no pod set of one pod";
    } else if (sets[set].topology.mode != sets[other].topology.mode ||
               !text_is(text_or(sets[set].topology.level, ""), text_or(sets[other].topology.level, ""))) {
        fault = "has pod sets that ask for different levels";
    } else if (assignment->sets[set].topology->id != assignment->sets[other].topology->id) {
        fault = "has pod sets whose flavors have different topologies";
    }
    if (fault) {
        explanation_note(trial->why, hash_of_text(fault), "podSetGroupName %s %s", sets[set].topology.group,
                         fault);
    }
    return !fault;
}

bool topology_flavors_agree(const struct trial *trial, const struct assignment *assignment)
{
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        const struct pod_set *asked = &assignment->shape->sets[set];
        bool has_topology = assignment->sets[set].topology != NULL;
        if (!assignment_pods(assignment, set) || (!has_topology && !topology_is_asked(&asked->topology))) {
            continue;
        }
        if (!set_flavors_agree(trial, assignment, set) ||
            (has_topology && !group_agrees(trial, assignment, set))) {
            return false;
        }
        bool awaits_partner = asked->partner > (int32_t)set && assignment->sets[asked->partner].count < 0 &&
                              !assignment->shape->split_resource;
        if (!has_topology && !awaits_partner) {
            explanation_note(trial->why, set,
                             "pod set %s asks for a topology, but requests nothing of a flavor that has one",
                             asked->name);
            return false;
        }
    }
    return true;
}

static bool is_in_provisioned_flavor(const struct trial *trial, const struct assignment *assignment,
                                     int32_t set)
{
    ARRAY_EACH (assignment->charges, charge) {
        if (set >= 0 && charge->set == set &&
            jx_has(trial->queue->provisioned_flavors, charge->flavor->text)) {
            return true;
        }
    }
    return false;
}

static bool will_ask_for_nodes(const struct trial *trial, const struct assignment *assignment)
{
    /* No nodes are bought in a cluster where Davit could not find them. */
    if (trial->lane->placing || trial->lane->head->share != JOB_WHOLE ||
        trial->queue->workers.at[0]->unavailable) {
        return false;
    }
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        if (assignment->shape->sets[set].provisioned && assignment_pods(assignment, set) &&
            is_in_provisioned_flavor(trial, assignment, (int32_t)set)) {
            return true;
        }
    }
    return false;
}

void topology_flavors_await_nodes(const struct trial *trial, struct assignment *assignment)
{
    if (!trial->queue->provisioned_flavors) {
        return;
    }
    bool asks = will_ask_for_nodes(trial, assignment);
    assignment->has_topology = assignment->domains_later = false;
    for (uint32_t i = 0; i < assignment->shape->set_count; i++) {
        struct assigned_set *set = &assignment->sets[i];
        /* A set that no node is asked for, such as a leader, may still run on those of the others. */
        set->lacks_nodes_yet =
            asks && set->topology &&
            (is_in_provisioned_flavor(trial, assignment, (int32_t)i) ||
             is_in_provisioned_flavor(trial, assignment, assignment->shape->sets[i].partner));
        if (set->lacks_nodes_yet) {
            set->topology = NULL;
            set->topology_id = 0;
        }
        assignment->domains_later |= set->lacks_nodes_yet;
        assignment->has_topology |= set->topology != NULL;
    }
}
