#include "common/base/quantity.h"
#include "manager/scheduler/state.h"

struct grant *grant_new(struct shape *shape, struct queue *queue)
{
    struct grant *grant = xcalloc(1, sizeof(*grant) + shape->set_count * sizeof(grant->sets[0]));
    grant->shape = shape;
    grant->queue = queue;
    for (uint32_t i = 0; i < shape->set_count; i++) {
        grant->sets[i].count = -1;
    }
    return grant;
}

static void read_assignment(struct scheduler *s, struct grant *grant, const json_t *assignment)
{
    int32_t set = shape_set_named(grant->shape, text_or(jx_str(assignment, "name"), "main"));
    if (set >= 0) {
        int64_t count = jx_int(assignment, "count", grant->shape->sets[set].count);
        grant->sets[set].count = (int32_t)LESSER(GREATER(count, 0), INT32_MAX);
    }
    JX_EACH_KEY (jx_get(assignment, "flavors"), resource, flavor) {
        int64_t amount = 0;
        (void)quantity_from_json(json_object_get(jx_get(assignment, "resourceUsage"), resource),
                                 resource_scale(resource), &amount);
        ARRAY_ADD(grant->charges,
                  (struct charge){symbol_of(&s->symbols, text_or(json_string_value(flavor), "")),
                                  symbol_of(&s->symbols, resource), GREATER(amount, 0), set});
    }
}

struct grant *grant_read(struct scheduler *s, struct shape *shape, struct queue *queue,
                         const json_t *admission)
{
    struct grant *grant = grant_new(shape, queue);
    JX_EACH (jx_get(admission, "podSetAssignments"), assignment) {
        read_assignment(s, grant, assignment);
    }
    grant_identify_filters(grant);
    return grant;
}

void grant_free(struct scheduler *s, struct grant *grant)
{
    if (grant) {
        grant_set_charged(s, grant, false);
        seating_leave(s, grant);
        free(grant->charges.at);
        free(grant->seats.at);
        free(grant);
    }
}

static json_t *assignment_of(const struct grant *grant, uint32_t set)
{
    json_t *flavors = json_object();
    json_t *usage = json_object();
    ARRAY_EACH(grant->charges, charge)
    {
        if (charge->set == (int32_t)set) {
            const char *resource = charge->resource->text;
            json_object_set_new(flavors, resource, json_string(charge->flavor->text));
            json_object_set_new(usage, resource, json_string(resource_format(resource, charge->amount).text));
        }
    }
    json_t *assignment = json_object();
    json_object_set_new(assignment, "name", jx_text(grant->shape->sets[set].name));
    json_object_set_new(assignment, "count", json_integer(grant->sets[set].count));
    json_object_set_new(assignment, "flavors", flavors);
    json_object_set_new(assignment, "resourceUsage", usage);
    return assignment;
}

json_t *grant_admission(const struct grant *grant)
{
    json_t *assignments = json_array();
    for (uint32_t i = 0; i < grant->shape->set_count; i++) {
        if (grant->sets[i].count >= 0) {
            json_array_append_new(assignments, assignment_of(grant, i));
        }
    }
    json_t *admission = json_object();
    json_object_set_new(admission, "clusterQueue", jx_text(grant->queue->branch.name));
    json_object_set_new(admission, "podSetAssignments", assignments);
    return admission;
}

static bool has_charge(const struct grant *grant, const struct charge *wanted)
{
    ARRAY_EACH(grant->charges, charge)
    {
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
        if (a->sets[i].count != b->sets[i].count) {
            return false;
        }
    }
    ARRAY_EACH(a->charges, charge)
    {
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
    ARRAY_EACH(grant->charges, charge)
    {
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
        ARRAY_EACH(*requests, request)
        {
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
    ARRAY_EACH(grant->charges, charge)
    {
        queue_charge(s, grant->queue, charge->flavor, charge->resource,
                     amount_in_force(grant, charge) * (charged ? 1 : -1));
        s->work += 3;
    }
}

size_t grant_flavors(const struct grant *grant, uint32_t set, const struct flavor *flavors[MAX_SET_FLAVORS])
{
    size_t count = 0;
    ARRAY_EACH(grant->charges, charge)
    {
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
        for (size_t n = grant_flavors(grant, i, flavors); n-- > 0;) {
            set->filter_id += hash_mix('l', flavors[n]->id << 8);
        }
    }
}
