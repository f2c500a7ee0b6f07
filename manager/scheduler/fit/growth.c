#include "manager/scheduler/fit/growth.h"

#include "common/base/names.h"
#include "common/base/quantity.h"
#include "manager/scheduler/fit/domains.h"
#include "manager/scheduler/fit/node_pools.h"
#include "manager/scheduler/state.h"

static bool is_optional(const struct shape *shape, const struct symbol *resource)
{
    for (const struct pod_set *set = shape->sets; set < shape->sets + shape->set_count; set++) {
        ARRAY_EACH (set->usual.of_node, request) {
            if (request->resource == resource) {
                return request->optional;
            }
        }
    }
    return false;
}

/* New nodes bring CPU, memory and the like without bound unless one is given, but only the devices named. */
static const struct symbol *beyond_bounds(struct scheduler *s, const struct assignment *assignment,
                                          const struct worker_model *worker, enum room_view view)
{
    struct tally needs = {0};
    const struct symbol *beyond = NULL;
    assignment_tally_unbound(s, assignment, worker, &needs, 1);
    ARRAY_EACH (needs, need) {
        const json_t *limit = json_object_get(worker->elastic, need->resource->text);
        int column = worker_column(worker, need->resource);
        wide taken = tally_get(&worker->promised, NULL, need->resource) +
                     (column < 0 ? 0 : worker->columns.at[column].in_use);
        if (limit ? need->amount + (view == ROOM_NOW ? taken : 0) > json_integer_value(limit)
                  : need->resource->extended && !worker->node_pools &&
                        (column >= 0 || !is_optional(assignment->shape, need->resource))) {
            beyond = need->resource;
            break;
        }
    }
    tally_clear(&needs);
    return beyond;
}

bool growth_is_within_bounds(struct scheduler *s, const struct assignment *assignment,
                             const struct worker_model *worker)
{
    return worker->elastic && !beyond_bounds(s, assignment, worker, ROOM_NOW);
}

const char *growth_set_back(const struct assignment *assignment, const struct worker_model *worker)
{
    const json_t *reasons =
        json_object_get(jx_get(assignment->shape->rules->json, "cannotGrow"), worker->name);
    for (uint32_t i = 0; reasons && i < assignment->charges.count; i++) {
        const json_t *reason = json_object_get(reasons, assignment->charges.at[i].flavor->text);
        if (reason) {
            return text_or(json_string_value(reason), "cannot grow that flavor for now");
        }
    }
    return NULL;
}

static bool has_node_of(struct scheduler *s, struct worker_model *worker, const struct flavor *flavor)
{
    uint64_t question = hash_mix('g', flavor->id << 8);
    union memo_answer any = {false};
    if (!memo_recall(&s->memo, question, worker->number, worker->layout_generation, &any)) {
        AUTO_FREE bucket_bits *rows = xcalloc(worker->buckets.count, sizeof(*rows));
        memset(rows, 0xff, worker->buckets.count * sizeof(*rows));
        JX_EACH_KEY (jx_get(flavor->spec, "nodeLabels"), key, value) {
            rows_require_value(s, worker, key, json_string_value(value), rows);
        }
        for (uint32_t i = 0; i < worker->buckets.count; i++) {
            any.yes |= rows[i] != 0;
        }
        memo_keep(&s->memo, question, worker->number, worker->layout_generation, any);
    }
    return any.yes;
}

static bool some_worker_has_node_of(struct scheduler *s, const struct flavor *flavor)
{
    uint64_t question = hash_mix('G', flavor->id << 8);
    union memo_answer any = {false};
    if (!memo_recall(&s->memo, question, 0, s->fleet_generation, &any)) {
        MAP_EACH (&s->workers, at) {
            struct worker_model *worker = at.value;
            any.yes = any.yes || (!worker->own && has_node_of(s, worker, flavor));
        }
        memo_keep(&s->memo, question, 0, s->fleet_generation, any);
    }
    return any.yes;
}

/* A worker that names no pools may have shrunk to nothing, but a flavor whose nodes are all elsewhere is
 * likelier to be another's. */
static const struct symbol *flavor_of_others(struct scheduler *s, const struct assignment *assignment,
                                             struct worker_model *worker)
{
    ARRAY_EACH (assignment->charges, charge) {
        const struct flavor *flavor = charge->flavor->flavor;
        if (flavor && charge->set >= 0 && assignment_unbound(assignment, (uint32_t)charge->set) &&
            json_object_size(jx_get(flavor->spec, "nodeLabels")) && !has_node_of(s, worker, flavor) &&
            some_worker_has_node_of(s, flavor)) {
            return charge->flavor;
        }
    }
    return NULL;
}

static bool names_a_node(const struct assignment *assignment)
{
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        if (assignment_unbound(assignment, set) &&
            json_object_get(assignment->shape->sets[set].usual.filter->json, "node")) {
            return true;
        }
    }
    return false;
}

bool growth_suffices(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                     enum room_view view, struct buffer *why)
{
    if (!worker->elastic) {
        return false;
    }
    const char *setback = growth_set_back(assignment, worker);
    if (setback) {
        return growth_refusal(why, "it %s", setback);
    }
    if (names_a_node(assignment)) {
        return growth_refusal(why, "no autoscaler makes a node for a pod that names one");
    }
    if (domains_matter(assignment)) {
        return growth_refusal(why, "nodes that it may grow do not count for a topology request");
    }
    if (worker->node_pools && !node_pools_suffice(s, assignment, worker, view, why)) {
        return false;
    }
    const struct symbol *beyond = beyond_bounds(s, assignment, worker, view);
    if (beyond) {
        int64_t limit = json_integer_value(json_object_get(worker->elastic, beyond->text));
        return growth_refusal(why, "it cannot grow beyond %s %s", resource_format(beyond->text, limit).text,
                              beyond->text);
    }
    const struct symbol *foreign = worker->node_pools ? NULL : flavor_of_others(s, assignment, worker);
    return !foreign || growth_refusal(why,
                                      "only other workers have nodes of flavor %s (if it can grow some, say "
                                      "so in " ANNOTATION_NODE_POOLS ")",
                                      foreign->text);
}
