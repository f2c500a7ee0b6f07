#include "manager/workload/placement.h"

#include <sys/param.h>

#include "common/base/quantity.h"

#define DELAYED "delayedTopologyRequest"

struct placement *placement_new(const char *cluster_queue, const char *worker)
{
    struct placement *placement = NEW(struct placement);
    placement->cluster_queue = xstrdup(text_or(cluster_queue, ""));
    placement->worker = xstrdup(text_or(worker, NULL));
    return placement;
}

struct pod_set_placement *placement_add_set(struct placement *placement, const char *name, int32_t count)
{
    placement->sets = xreallocarray(placement->sets, placement->set_count + 1, sizeof(*placement->sets));
    placement->sets[placement->set_count] = (struct pod_set_placement){.name = xstrdup(name), .count = count};
    return &placement->sets[placement->set_count++];
}

void placement_add_usage(struct pod_set_placement *set, const char *resource, const char *flavor,
                         int64_t amount)
{
    set->usage = xreallocarray(set->usage, set->usage_count + 1, sizeof(*set->usage));
    set->usage[set->usage_count++] = (struct flavor_usage){xstrdup(resource), xstrdup(flavor), amount};
}

struct placement *placement_copy(const struct placement *placement)
{
    if (!placement) {
        return NULL;
    }
    struct placement *copy = placement_new(placement->cluster_queue, placement->worker);
    for (size_t i = 0; i < placement->set_count; i++) {
        const struct pod_set_placement *from = &placement->sets[i];
        struct pod_set_placement *to = placement_add_set(copy, from->name, from->count);
        to->topology = topology_assignment_copy(&from->topology);
        to->awaits_domains = from->awaits_domains;
        for (size_t n = 0; n < from->usage_count; n++) {
            placement_add_usage(to, from->usage[n].resource, from->usage[n].flavor, from->usage[n].amount);
        }
    }
    return copy;
}

void placement_free(struct placement *placement)
{
    if (!placement) {
        return;
    }
    for (size_t i = 0; i < placement->set_count; i++) {
        struct pod_set_placement *set = &placement->sets[i];
        for (size_t n = 0; n < set->usage_count; n++) {
            free(set->usage[n].resource);
            free(set->usage[n].flavor);
        }
        topology_assignment_clear(&set->topology);
        free(set->usage);
        free(set->name);
    }
    free(placement->sets);
    free(placement->cluster_queue);
    free(placement->worker);
    free(placement);
}

void placement_replace(struct placement **slot, struct placement *placement)
{
    placement_free(*slot);
    *slot = placement;
}

struct pod_set_placement *placement_set(const struct placement *placement, const char *name)
{
    for (size_t i = 0; placement && i < placement->set_count; i++) {
        if (text_is(placement->sets[i].name, name)) {
            return &placement->sets[i];
        }
    }
    return NULL;
}

struct flavor_usage *placement_usage(const struct pod_set_placement *set, const char *resource)
{
    for (size_t i = 0; set && i < set->usage_count; i++) {
        if (text_is(set->usage[i].resource, resource)) {
            return &set->usage[i];
        }
    }
    return NULL;
}

bool placement_uses_any(const struct placement *placement, const json_t *flavors)
{
    for (size_t i = 0; placement && i < placement->set_count; i++) {
        for (size_t n = 0; n < placement->sets[i].usage_count; n++) {
            if (jx_has(flavors, placement->sets[i].usage[n].flavor)) {
                return true;
            }
        }
    }
    return false;
}

bool placement_awaits_domains(const struct placement *placement)
{
    for (size_t i = 0; placement && i < placement->set_count; i++) {
        if (placement->sets[i].awaits_domains) {
            return true;
        }
    }
    return false;
}

static void read_assignment(struct placement *placement, const json_t *assignment)
{
    const json_t *given = jx_get(assignment, "count");
    int32_t count =
        json_is_integer(given) ? (int32_t)MIN(MAX(json_integer_value(given), 0), INT32_MAX) : COUNT_AS_ASKED;
    struct pod_set_placement *set =
        placement_add_set(placement, text_or(jx_str(assignment, "name"), "main"), count);
    set->topology = topology_assignment_read(jx_get(assignment, "topologyAssignment"));
    set->awaits_domains = jx_is(assignment, DELAYED, "Pending");
    JX_EACH_KEY (jx_get(assignment, "flavors"), resource, flavor) {
        int64_t amount = 0;
        (void)quantity_from_json(json_object_get(jx_get(assignment, "resourceUsage"), resource),
                                 resource_scale(resource), &amount);
        placement_add_usage(set, resource, text_or(json_string_value(flavor), ""), MAX(amount, 0));
    }
}

struct placement *placement_from_admission(const json_t *admission, const char *worker)
{
    if (!json_is_object(admission)) {
        return NULL;
    }
    struct placement *placement = placement_new(jx_str(admission, "clusterQueue"), worker);
    JX_EACH (jx_get(admission, "podSetAssignments"), assignment) {
        read_assignment(placement, assignment);
    }
    return placement;
}

struct placement *placement_from_status(const json_t *status)
{
    return placement_from_admission(jx_get(status, "admission"), jx_str(status, "clusterName"));
}

static void write_assignment(json_t *assignment, const struct pod_set_placement *set)
{
    json_t *flavors = json_object();
    json_t *usage = json_object();
    for (size_t i = 0; i < set->usage_count; i++) {
        const struct flavor_usage *each = &set->usage[i];
        json_object_set_new(flavors, each->resource, json_string(each->flavor));
        json_object_set_new(usage, each->resource,
                            json_string(resource_format(each->resource, each->amount).text));
    }
    jx_set(assignment, "name", jx_text(set->name));
    jx_set(assignment, "count", set->count == COUNT_AS_ASKED ? NULL : json_integer(set->count));
    jx_set(assignment, "flavors", flavors);
    jx_set(assignment, "resourceUsage", usage);
    jx_set(assignment, "topologyAssignment", topology_assignment_write(&set->topology));
    if (set->awaits_domains) {
        jx_set(assignment, DELAYED, json_string("Pending"));
    }
}

json_t *placement_to_admission(const struct placement *placement)
{
    json_t *assignments = json_array();
    for (size_t i = 0; i < placement->set_count; i++) {
        json_t *assignment = json_object();
        write_assignment(assignment, &placement->sets[i]);
        json_array_append_new(assignments, assignment);
    }
    return json_pack("{so so}", "clusterQueue", jx_text(placement->cluster_queue), "podSetAssignments",
                     assignments);
}

static json_t *assignment_in(const json_t *status, const char *set_name)
{
    return jx_find(jx_get(status, "admission.podSetAssignments"), "name", set_name);
}

void placement_store_set(json_t *status, const struct pod_set_placement *set)
{
    json_t *assignment = assignment_in(status, set->name);
    if (assignment) {
        write_assignment(assignment, set);
    }
}

void placement_store_domains(json_t *status, const struct placement *placement)
{
    for (const struct pod_set_placement *set = placement->sets; set < placement->sets + placement->set_count;
         set++) {
        json_t *assignment = assignment_in(status, set->name);
        if (assignment) {
            jx_set(assignment, "topologyAssignment", topology_assignment_write(&set->topology));
        }
    }
}

const char *placement_queue_in(const json_t *status)
{
    return jx_str(status, "admission.clusterQueue");
}

bool placement_awaits_domains_in(const json_t *status)
{
    return jx_find(jx_get(status, "admission.podSetAssignments"), DELAYED, "Pending") != NULL;
}

int64_t placement_count_in(const json_t *status, const char *set_name, int64_t asked)
{
    return jx_int(assignment_in(status, set_name), "count", asked);
}
