#include "manager/scheduler/state.h"

struct grant *grant_new(struct shape *shape, struct queue *queue)
{
    struct grant *grant = xcalloc(1, sizeof(*grant) + shape->set_count * sizeof(grant->sets[0]));
    grant->shape = shape;
    grant->queue = queue;
    for (uint32_t i = 0; i < shape->set_count; i++) {
        grant->sets[i].count = -1;
        grant->sets[i].scope = document_ref(shape->sets[i].scope);
    }
    return grant;
}

static void read_set(struct scheduler *s, struct grant *grant, const struct pod_set_placement *given)
{
    int32_t set = shape_set_named(grant->shape, given->name);
    if (set >= 0) {
        grant->sets[set].count =
            given->count == COUNT_AS_ASKED ? grant->shape->sets[set].count : given->count;
        document_unref(&s->documents, grant->sets[set].scope);
        grant->sets[set].scope = scope_intern(s, &given->scope);
    }
    for (size_t i = 0; i < given->usage_count; i++) {
        const struct flavor_usage *usage = &given->usage[i];
        ARRAY_ADD(grant->charges,
                  (struct charge){symbol_of(&s->symbols, usage->flavor),
                                  symbol_of(&s->symbols, usage->resource), usage->amount, set});
    }
}

struct grant *grant_read(struct scheduler *s, struct shape *shape, struct queue *queue,
                         const struct placement *placement)
{
    struct grant *grant = grant_new(shape, queue);
    for (size_t i = 0; i < placement->set_count; i++) {
        read_set(s, grant, &placement->sets[i]);
    }
    grant_identify_filters(grant);
    return grant;
}

struct placement *grant_placement(const struct grant *grant)
{
    struct placement *placement =
        placement_new(grant->queue->branch.name, grant->placed ? grant->worker->name : NULL);
    for (uint32_t i = 0; i < grant->shape->set_count; i++) {
        const struct granted_set *granted = &grant->sets[i];
        if (granted->count < 0) {
            continue;
        }
        struct pod_set_placement *set =
            placement_add_set(placement, grant->shape->sets[i].name, granted->count);
        set->scope.labels = granted->scope ? jx_ref(granted->scope->json) : NULL;
        ARRAY_EACH (grant->charges, charge) {
            if (charge->set == (int32_t)i) {
                placement_add_usage(set, charge->resource->text, charge->flavor->text, charge->amount);
            }
        }
    }
    return placement;
}

static bool has_charge(const struct grant *grant, const struct charge *wanted)
{
    ARRAY_EACH (grant->charges, charge) {
        if (charge->set == wanted->set && charge->resource == wanted->resource &&
            charge->flavor == wanted->flavor && charge->amount == wanted->amount) {
            return true;
        }
    }
    return false;
}

bool grant_same_admission(const struct grant *a, const struct grant *b)
{
    if (a->shape != b->shape || a->queue != b->queue || a->charges.count != b->charges.count) {
        return false;
    }
    for (uint32_t i = 0; i < a->shape->set_count; i++) {
        if (a->sets[i].count != b->sets[i].count || a->sets[i].scope != b->sets[i].scope) {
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

static wide amount_in_force(const struct grant *grant, const struct charge *charge)
{
    int32_t admitted = charge->set < 0 ? 0 : grant->sets[charge->set].count;
    int32_t pods = charge->set < 0 ? 0 : grant_pods(grant, (uint32_t)charge->set);
    return pods < admitted ? (wide)charge->amount * pods / admitted : charge->amount;
}

void grant_tally(const struct grant *grant, struct tally *tally, int sign)
{
    ARRAY_EACH (grant->charges, charge) {
        tally_add(tally, charge->flavor, charge->resource, amount_in_force(grant, charge) * sign);
    }
}

void grant_tally_unbound(struct scheduler *s, const struct grant *grant, const struct worker *worker,
                         struct tally *tally, int sign)
{
    for (uint32_t set = 0; set < grant->shape->set_count; set++) {
        if (!grant_unbound(grant, set)) {
            continue;
        }
        const struct requests *requests = &admitted_on(s, grant->shape, set, worker)->of_node;
        ARRAY_EACH (*requests, request) {
            tally_add(tally, NULL, request->resource,
                      (wide)request->amount * grant_unbound(grant, set) * sign);
        }
    }
}

void grant_set_charged(struct scheduler *s, struct grant *grant, bool charged)
{
    if (grant->charged == charged) {
        return;
    }
    grant->charged = charged;
    ARRAY_EACH (grant->charges, charge) {
        queue_charge(s, grant->queue, charge->flavor, charge->resource,
                     amount_in_force(grant, charge) * (charged ? 1 : -1));
        s->work += 3;
    }
}

size_t grant_flavors(const struct grant *grant, uint32_t set, const struct flavor *flavors[MAX_SET_FLAVORS])
{
    size_t count = 0;
    ARRAY_EACH (grant->charges, charge) {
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

void grant_identify_filters(struct grant *grant)
{
    for (uint32_t i = 0; i < grant->shape->set_count; i++) {
        struct granted_set *set = &grant->sets[i];
        const struct flavor *flavors[MAX_SET_FLAVORS];
        set->filter_id = hash_mix('n', grant->shape->sets[i].usual.filter->id << 8);
        set->filter_id += set->scope ? hash_mix('s', set->scope->id << 8) : 0;
        for (size_t n = grant_flavors(grant, i, flavors); n-- > 0;) {
            set->filter_id += hash_mix('l', flavors[n]->id << 8);
        }
    }
}
