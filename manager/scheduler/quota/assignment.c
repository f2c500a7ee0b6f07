#include "manager/scheduler/state.h"

struct assignment *assignment_new(struct shape *shape, struct queue *queue)
{
    struct assignment *assignment =
        xcalloc(1, sizeof(*assignment) + shape->set_count * sizeof(assignment->sets[0]));
    assignment->shape = shape;
    assignment->queue = queue;
    for (uint32_t i = 0; i < shape->set_count; i++) {
        assignment->sets[i].count = -1;
    }
    return assignment;
}

static void read_set(struct scheduler *s, struct assignment *assignment,
                     const struct pod_set_placement *given)
{
    int32_t set = shape_set_named(assignment->shape, given->name);
    if (set >= 0) {
        assignment->sets[set].count =
            given->count == COUNT_AS_ASKED ? assignment->shape->sets[set].count : given->count;
        topology_assignment_clear(&assignment->sets[set].domains);
        assignment->sets[set].domains = topology_assignment_copy(&given->topology);
    }
    for (size_t i = 0; i < given->usage_count; i++) {
        const struct flavor_usage *usage = &given->usage[i];
        ARRAY_ADD(assignment->charges,
                  (struct charge){symbol_of(&s->symbols, usage->flavor),
                                  symbol_of(&s->symbols, usage->resource), usage->amount, set});
    }
}

struct assignment *assignment_read(struct scheduler *s, struct shape *shape, struct queue *queue,
                                   const struct placement *placement)
{
    struct assignment *assignment = assignment_new(shape, queue);
    for (size_t i = 0; i < placement->set_count; i++) {
        read_set(s, assignment, &placement->sets[i]);
    }
    assignment_identify_filters(assignment);
    return assignment;
}

struct placement *assignment_placement(const struct assignment *assignment)
{
    const char *worker = assignment->placed && !assignment->worker->own ? assignment->worker->name : NULL;
    struct placement *placement = placement_new(assignment->queue->branch.name, worker);
    for (uint32_t i = 0; i < assignment->shape->set_count; i++) {
        const struct assigned_set *assigned = &assignment->sets[i];
        if (assigned->count < 0) {
            continue;
        }
        struct pod_set_placement *set =
            placement_add_set(placement, assignment->shape->sets[i].name, assigned->count);
        set->topology = topology_assignment_copy(&assigned->domains);
        set->awaits_domains = assignment->domains_later && (assigned->topology || assigned->lacks_nodes_yet);
        ARRAY_EACH (assignment->charges, charge) {
            if (charge->set == (int32_t)i) {
                placement_add_usage(set, charge->resource->text, charge->flavor->text, charge->amount);
            }
        }
    }
    return placement;
}

static bool has_charge(const struct assignment *assignment, const struct charge *wanted)
{
    ARRAY_EACH (assignment->charges, charge) {
        if (charge->set == wanted->set && charge->resource == wanted->resource &&
            charge->flavor == wanted->flavor && charge->amount == wanted->amount) {
            return true;
        }
    }
    return false;
}

bool assignment_same_admission(const struct assignment *a, const struct assignment *b)
{
    if (a->shape != b->shape || a->queue != b->queue || a->charges.count != b->charges.count) {
        return false;
    }
    for (uint32_t i = 0; i < a->shape->set_count; i++) {
        if (a->sets[i].count != b->sets[i].count ||
            !topology_assignment_equals(&a->sets[i].domains, &b->sets[i].domains)) {
            return false;
        }
    }
    ARRAY_EACH (a->charges, charge) {
        if (!has_charge(b, charge)) {
            return false;
        }
    }
    return true;
}

bool assignment_has_domains(const struct assignment *assignment)
{
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        if (assignment->sets[set].domains.count) {
            return true;
        }
    }
    return false;
}

void assignment_need_only_domains(struct assignment *assignment)
{
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        assignment->sets[set].needs_no_room = !assignment->sets[set].domains.count;
    }
}

static wide amount_in_force(const struct assignment *assignment, const struct charge *charge)
{
    int32_t admitted = charge->set < 0 ? 0 : assignment->sets[charge->set].count;
    int32_t pods = charge->set < 0 ? 0 : assignment_pods(assignment, (uint32_t)charge->set);
    return pods < admitted ? (wide)charge->amount * pods / admitted : charge->amount;
}

void assignment_tally(const struct assignment *assignment, struct tally *tally, int sign)
{
    ARRAY_EACH (assignment->charges, charge) {
        tally_add(tally, charge->flavor, charge->resource, amount_in_force(assignment, charge) * sign);
    }
}

void assignment_tally_unbound(struct scheduler *s, const struct assignment *assignment,
                              const struct worker_model *worker, struct tally *tally, int sign)
{
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        if (!assignment_unbound(assignment, set)) {
            continue;
        }
        const struct requests *requests = &admitted_on(s, assignment->shape, set, worker)->of_node;
        ARRAY_EACH (*requests, request) {
            tally_add(tally, NULL, request->resource,
                      (wide)request->amount * assignment_unbound(assignment, set) * sign);
        }
    }
}

void assignment_set_charged(struct scheduler *s, struct assignment *assignment, bool charged)
{
    if (assignment->charged == charged) {
        return;
    }
    assignment->charged = charged;
    ARRAY_EACH (assignment->charges, charge) {
        queue_charge(s, assignment->queue, charge->flavor, charge->resource,
                     amount_in_force(assignment, charge) * (charged ? 1 : -1));
        s->work += 3;
    }
}

size_t assignment_flavors(const struct assignment *assignment, uint32_t set,
                          const struct flavor *flavors[MAX_SET_FLAVORS])
{
    size_t count = 0;
    ARRAY_EACH (assignment->charges, charge) {
        const struct flavor *flavor = charge->flavor->flavor;
        bool wanted = flavor && charge->set == (int32_t)set && count < MAX_SET_FLAVORS;
        for (size_t i = 0; i < count && wanted; i++) {
            wanted = flavors[i] != flavor;
        }
        if (wanted) {
            flavors[count++] = flavor;
        }
    }
    return count;
}

/* A set without a flavor of its own, such as a leader that requests nothing, has that of its group. */
static void identify_topologies(struct assignment *assignment)
{
    assignment->has_topology = false;
    for (uint32_t i = 0; i < assignment->shape->set_count; i++) {
        const struct pod_set *asked = &assignment->shape->sets[i];
        struct assigned_set *set = &assignment->sets[i];
        if (!set->topology && asked->partner >= 0) {
            set->topology = assignment->sets[asked->partner].topology;
        }
        set->idle_topology = assignment_pods(assignment, i) ? NULL : set->topology;
        if (!assignment_pods(assignment, i) || asked->topology.mode == TOPOLOGY_EXEMPT) {
            set->topology = NULL;
        }
        set->topology_id = set->topology ? hash_mix(set->topology->id, asked->topology.id) : 0;
        assignment->has_topology |= set->topology != NULL;
    }
}

void assignment_identify_filters(struct assignment *assignment)
{
    for (uint32_t i = 0; i < assignment->shape->set_count; i++) {
        struct assigned_set *set = &assignment->sets[i];
        const struct flavor *flavors[MAX_SET_FLAVORS];
        set->filter_id = hash_mix('n', assignment->shape->sets[i].usual.filter->id << 8);
        set->topology = NULL;
        const struct document *mountable_on = assignment->shape->sets[i].mountable_on;
        set->filter_id += mountable_on ? hash_mix('m', mountable_on->id << 8) : 0;
        for (size_t n = assignment_flavors(assignment, i, flavors); n-- > 0;) {
            set->filter_id += hash_mix('l', flavors[n]->id << 8);
            set->topology = flavors[n]->topology ? flavors[n]->topology : set->topology;
        }
    }
    identify_topologies(assignment);
}
