#include "common/observer/device_count.h"

#include "common/base/object.h"

/* How often a device that allows several allocations counts. Its capacities are not followed. */
enum {
    SHAREABLE_USES = 1000
};

static const json_t *consumed_by(const struct device *device)
{
    return json_object_get(device->traits, "consumes");
}

/* New, and NULL if the pool has none. */
static json_t *counters_of(const struct device_pool *pool)
{
    json_t *sets = NULL;
    for (const struct device_slice *slice = pool->slices; slice; slice = slice->next) {
        JX_EACH_KEY (slice->generation == pool->generation ? slice->counters : NULL, name, set) {
            sets = sets ? sets : json_object();
            json_object_set_new(sets, name, json_deep_copy(set));
        }
    }
    return sets;
}

/* The mean over the set's counters, so that the parts of a set add up to no more than the whole. */
static long double share_of(const json_t *part, const json_t *set)
{
    long double sum = 0;
    JX_EACH_KEY (set, name, whole) {
        json_int_t amount = json_integer_value(json_object_get(part, name));
        if (amount > 0) {
            sum += amount >= json_integer_value(whole) ? 1 : (long double)amount / json_integer_value(whole);
        }
    }
    return sum > 0 ? sum * WHOLE_SHARE / json_object_size(set) : 0;
}

void device_pool_weigh(struct device_pool *pool)
{
    if (pool->weighed) {
        return;
    }
    pool->weighed = true;
    json_auto_t *counters = counters_of(pool);
    POOL_EACH_DEVICE (pool, device) {
        bool shareable = json_object_get(device->traits, "shareable") != NULL;
        device->share = consumed_by(device) || shareable ? 0 : WHOLE_SHARE;
        JX_EACH_KEY (shareable ? NULL : consumed_by(device), name, part) {
            device->share += (int64_t)share_of(part, json_object_get(counters, name));
        }
    }
}

static bool counters_hold(const json_t *left, const struct device *device)
{
    JX_EACH_KEY (consumed_by(device), set, part) {
        JX_EACH_KEY (part, name, amount) {
            const json_t *counter = json_object_get(json_object_get(left, set), name);
            if (!counter || json_integer_value(counter) < json_integer_value(amount)) {
                return false;
            }
        }
    }
    return true;
}

static void counters_take(json_t *left, const struct device *device)
{
    JX_EACH_KEY (consumed_by(device), set, part) {
        JX_EACH_KEY (part, name, amount) {
            json_t *counter = json_object_get(json_object_get(left, set), name);
            json_int_t rest = json_integer_value(counter) - json_integer_value(amount);
            json_integer_set(counter, rest > 0 ? rest : 0);
        }
    }
}

static bool term_holds(const json_t *term, const struct device_question *question)
{
    bool holds =
        json_array_size(jx_get(term, "matchExpressions")) || json_array_size(jx_get(term, "matchFields"));
    JX_EACH (jx_get(term, "matchExpressions"), requirement) {
        const json_t *label = json_object_get(question->labels, text_or(jx_str(requirement, "key"), ""));
        holds = holds && selector_term_matches(requirement, json_string_value(label));
    }
    JX_EACH (jx_get(term, "matchFields"), requirement) {
        holds = holds && selector_term_matches(requirement, question->node);
    }
    return holds;
}

static bool is_in_reach(const json_t *terms, const struct device_question *question)
{
    JX_EACH (terms, term) {
        if (term_holds(term, question)) {
            return true;
        }
    }
    return !terms;
}

static int by_share(const void *a, const void *b)
{
    const struct device *left = *(const struct device *const *)a;
    const struct device *right = *(const struct device *const *)b;
    return left->share != right->share ? (left->share > right->share) - (left->share < right->share)
                                       : (left > right) - (left < right);
}

static int64_t uses_of(const struct device *device)
{
    return json_object_get(device->traits, "shareable") ? SHAREABLE_USES : 1;
}

struct partitions {
    const struct device **at;
    size_t count;
    json_t *left; /* Of the pool's counters. */
};

/* Partitions overlap, so each selection is given as many as fit, smallest first. */
static void count_partitions(const struct partitions *partitions, struct device_counts *counts)
{
    uint64_t selections = 0;
    for (size_t i = 0; i < partitions->count; i++) {
        selections |= partitions->at[i]->selections;
    }
    qsort(partitions->at, partitions->count, sizeof(const struct device *), by_share);
    EACH_BIT (selections, bit) {
        json_auto_t *left = json_deep_copy(partitions->left);
        for (size_t i = 0; i < partitions->count; i++) {
            const struct device *device = partitions->at[i];
            if (device->selections & BIT(bit) && counters_hold(left, device)) {
                counters_take(left, device);
                counts->devices[bit] += uses_of(device);
            }
        }
    }
}

static int group_of(const struct device *device, const struct device_question *question)
{
    uint64_t group = question->groups[__builtin_ctzll(device->selections)];
    return __builtin_ctzll(group ? group : device->selections);
}

static void count_shares_left(const struct device_pool *pool, const struct partitions *partitions,
                              int64_t *shares)
{
    json_auto_t *whole = counters_of(pool);
    json_auto_t *used = json_object();
    for (size_t i = 0; i < partitions->count; i++) {
        json_object_update(used, (json_t *)consumed_by(partitions->at[i]));
    }
    JX_EACH_KEY (used, name, part) {
        /* Rounded to the nearest, and a device's share down, so that rounding never keeps one out. */
        *shares +=
            (int64_t)(share_of(json_object_get(partitions->left, name), json_object_get(whole, name)) + 0.5L);
    }
}

/* With `own`, the devices that only this node can reach; without, those that several can. */
static void count_pool(const struct device_site *site, bool own, const struct device_question *question,
                       struct device_counts *counts)
{
    device_pool_weigh(site->pool);
    json_auto_t *left = counters_of(site->pool);
    AUTO_FREE const struct device **found = xcalloc(site->devices, sizeof(const struct device *));
    struct partitions partitions = {found, 0, left};
    const json_t *reach = NULL;
    bool reached = true;
    POOL_EACH_DEVICE (site->pool, device) {
        if (device->reach != reach) {
            reach = device->reach;
            reached = is_in_reach(reach, question);
        }
        bool here = own ? text_is(device->node, question->node) : !device->node && reached;
        if (question->less_claims && uses_of(device) == 1 && device_is_taken(site->pool, device)) {
            counters_take(left, device);
        } else if (here && device->selections && consumed_by(device)) {
            found[partitions.count++] = device;
        } else if (here && device->selections) {
            EACH_BIT (device->selections, bit) {
                counts->devices[bit] += uses_of(device);
            }
            counts->shares[group_of(device, question)] += device->share;
        }
    }
    if (partitions.count) {
        count_partitions(&partitions, counts);
        count_shares_left(site->pool, &partitions, &counts->shares[group_of(found[0], question)]);
    }
}

void devices_count(const struct device_pools *pools, const struct device_question *question,
                   struct device_counts *counts)
{
    *counts = (struct device_counts){0};
    if (question->less_claims && device_pools_await(pools, question->node)) {
        return;
    }
    for (const struct device_site *site = device_pools_at(pools, question->node); site; site = site->next) {
        count_pool(site, true, question, counts);
    }
    for (const struct device_site *site = device_pools_at(pools, ""); site; site = site->next) {
        count_pool(site, false, question, counts);
    }
}
