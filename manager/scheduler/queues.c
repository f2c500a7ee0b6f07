/* Reads Kueue's flavors, cohorts and queues. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "manager/scheduler/state.h"

/* The API's validation refuses what is unparsable or negative; here it grants nothing. */
static int64_t amount_at(const json_t *object, const char *path, enum quantity_scale scale, int64_t absent)
{
    const json_t *value = jx_get(object, path);
    int64_t amount = 0;
    if (!value || json_is_null(value)) {
        return absent;
    }
    return quantity_from_json(value, scale, &amount) ? GREATER(amount, 0) : 0;
}

static const struct symbol *name_of(struct scheduler *s, const json_t *object, const char *path)
{
    return symbol_of(&s->symbols, text_or(jx_str(object, path), ""));
}

static void list_cell(struct terms *terms, struct cell cell)
{
    ARRAY_EACH (terms->listed, earlier) {
        if (earlier->flavor == cell.flavor && earlier->resource == cell.resource) {
            return;
        }
    }
    ARRAY_ADD(terms->listed, cell);
}

static void terms_read(struct scheduler *s, struct terms *terms, const json_t *spec, const char *parent_field)
{
    terms->spec = jx_clone(spec);
    terms->parent = text_or(jx_str(terms->spec, parent_field), NULL);
    terms->weight = (double)amount_at(spec, "fairSharing.weight", QUANTITY_NANO, 1000000000) / 1e9;
    JX_EACH (jx_get(spec, "resourceGroups"), group) {
        JX_EACH (jx_get(group, "flavors"), flavor) {
            JX_EACH (jx_get(flavor, "resources"), quota) {
                struct cell cell = {name_of(s, flavor, "name"), name_of(s, quota, "name")};
                enum quantity_scale scale = resource_scale(cell.resource->text);
                cell.nominal = amount_at(quota, "nominalQuota", scale, 0);
                cell.borrowing_limit = amount_at(quota, "borrowingLimit", scale, NO_LIMIT);
                cell.lending_limit =
                    terms->parent ? amount_at(quota, "lendingLimit", scale, NO_LIMIT) : NO_LIMIT;
                list_cell(terms, cell);
            }
        }
    }
}

static void terms_clear(struct terms *terms)
{
    json_decref(terms->spec);
    free(terms->listed.at);
    *terms = (struct terms){0};
}

static void terms_free(void *terms)
{
    if (terms) {
        terms_clear(terms);
        free(terms);
    }
}

static void flavor_free(void *flavor)
{
    if (flavor) {
        json_decref(((struct flavor *)flavor)->spec);
        free(flavor);
    }
}

static bool same_json(const json_t *a, const json_t *b)
{
    return a == b || json_equal(a, b);
}

static void terms_changed(struct scheduler *s)
{
    s->forest_stale = true;
    s->forest_revision = next_serial(s);
    wakeups_post(s, EVENT_ANYTHING);
}

void scheduler_set_flavor(struct scheduler *s, const char *name, const json_t *flavor)
{
    const struct flavor *known = map_get(&s->flavors, name);
    const json_t *spec = jx_get(flavor, "spec");
    if (known ? flavor && same_json(known->spec, spec) : !flavor) {
        return;
    }
    struct symbol *symbol = symbol_of(&s->symbols, name);
    symbol->flavor = NULL;
    flavor_free(map_remove(&s->flavors, name));
    if (flavor) {
        struct flavor *made = NEW(struct flavor);
        *made = (struct flavor){jx_clone(spec), next_serial(s)};
        made->topology_name = text_or(jx_str(made->spec, "topologyName"), NULL);
        made->topology = map_get(&s->topologies, made->topology_name);
        map_put(&s->flavors, name, made);
        symbol->flavor = made;
    }
    promises_flavor_changed(s, symbol);
    wakeups_post(s, EVENT_ANYTHING);
}

static void topology_free(void *topology)
{
    if (topology) {
        json_decref(((struct topology *)topology)->levels);
        free(topology);
    }
}

/* The API's validation refuses one without levels, or with too many; here it counts as absent. */
static struct topology *topology_read(const json_t *object)
{
    json_auto_t *levels = json_array();
    JX_EACH (jx_get(object, "spec.levels"), level) {
        json_array_append_new(levels, jx_text(text_or(jx_str(level, "nodeLabel"), "")));
    }
    if (!json_array_size(levels) || json_array_size(levels) > MAX_TOPOLOGY_LEVELS) {
        return NULL;
    }
    struct topology *topology = NEW(struct topology);
    *topology = topology_of(jx_ref(levels));
    return topology;
}

void scheduler_set_topology(struct scheduler *s, const char *name, const json_t *topology)
{
    struct topology *known = map_get(&s->topologies, name);
    struct topology *made = topology_read(topology);
    if (known ? made && made->id == known->id : !made) {
        topology_free(made);
        return;
    }
    map_remove(&s->topologies, name);
    if (made) {
        map_put(&s->topologies, name, made);
    }
    MAP_EACH (&s->flavors, at) {
        struct flavor *flavor = at.value;
        if (text_is(flavor->topology_name, name)) {
            flavor->topology = made;
            promises_flavor_changed(s, symbol_of(&s->symbols, at.key));
        }
    }
    topology_free(known);
    wakeups_post(s, EVENT_ANYTHING);
}

void scheduler_set_cohort(struct scheduler *s, const char *name, const json_t *cohort)
{
    const struct terms *known = map_get(&s->cohort_terms, name);
    const json_t *spec = jx_get(cohort, "spec");
    if (known ? cohort && same_json(known->spec, spec) : !cohort) {
        return;
    }
    terms_free(map_remove(&s->cohort_terms, name));
    if (cohort) {
        struct terms *terms = NEW(struct terms);
        terms_read(s, terms, spec, "parentName");
        map_put(&s->cohort_terms, name, terms);
    }
    terms_changed(s);
}

void scheduler_set_namespace(struct scheduler *s, const char *name, const json_t *labels)
{
    json_t *known = map_get(&s->namespaces, name);
    if (same_json(known, labels)) {
        return;
    }
    enum wake_event event = known ? EVENT_ANYTHING : EVENT_NAMESPACE;
    json_decref(map_remove(&s->namespaces, name));
    if (labels) {
        map_put(&s->namespaces, name, jx_clone(labels));
    }
    wakeups_post(s, event);
}

static enum preemption_policy policy_at(const json_t *spec, const char *path)
{
    static const char *const names[] = {"Never", "LowerPriority", "LowerOrNewerEqualPriority", "Any"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (jx_is(spec, path, names[i])) {
            return (enum preemption_policy)i;
        }
    }
    return PREEMPT_NEVER;
}

static struct queue_rules rules_read(const json_t *spec)
{
    const char *when_preempting = jx_str(spec, "flavorFungibility.whenCanPreempt");
    return (struct queue_rules){
        .strict = jx_is(spec, "queueingStrategy", "StrictFIFO"),
        .borrowing_tries_next = jx_is(spec, "flavorFungibility.whenCanBorrow", "TryNextFlavor"),
        .preempting_tries_next = !when_preempting || text_is(when_preempting, "TryNextFlavor"),
        .prefers_preempting = jx_is(spec, "flavorFungibility.preference", "PreemptionOverBorrowing"),
        .within = policy_at(spec, "preemption.withinClusterQueue"),
        .reclaim = policy_at(spec, "preemption.reclaimWithinCohort"),
        .preempts_while_borrowing = policy_at(spec, "preemption.borrowWithinCohort.policy") != PREEMPT_NEVER,
        .victim_priority_limit =
            jx_int(spec, "preemption.borrowWithinCohort.maxPriorityThreshold", INT64_MAX),
    };
}

/* A resource belongs to the first group that covers it, and each flavor has a cell for each resource. */
static void groups_read(struct scheduler *s, struct queue *queue)
{
    JX_EACH (jx_get(queue->terms.spec, "resourceGroups"), given) {
        struct resource_group group = {0};
        JX_EACH (jx_get(given, "coveredResources"), name) {
            const struct symbol *resource = name_of(s, name, "");
            bool taken = false;
            ARRAY_EACH (queue->groups, earlier) {
                taken |= resource_group_covers(earlier, resource);
            }
            if (!taken) {
                ARRAY_ADD(group.resources, resource);
            }
        }
        JX_EACH (jx_get(given, "flavors"), listed) {
            const struct symbol *flavor = name_of(s, listed, "name");
            ARRAY_ADD(group.flavors, flavor);
            ARRAY_EACH (group.resources, resource) {
                list_cell(&queue->terms, (struct cell){flavor, *resource, 0, 0, NO_LIMIT});
            }
        }
        ARRAY_ADD(queue->groups, group);
    }
}

static void clear_spec(struct queue *queue)
{
    ARRAY_EACH (queue->groups, group) {
        free(group->resources.at);
        free(group->flavors.at);
    }
    queue->groups.count = 0;
    terms_clear(&queue->terms);
}

static bool set_workers(struct scheduler *s, struct queue *queue, const json_t *names)
{
    __typeof__(queue->workers) old = queue->workers;
    queue->workers = (__typeof__(old)){0};
    queue->workers_id = 0;
    uint64_t mark = next_serial(s);
    JX_EACH (names, name) {
        struct worker_model *worker = worker_ref_named(s, text_or(json_string_value(name), ""));
        if (worker->mark == mark) {
            worker_unref(s, worker);
        } else {
            worker->mark = mark;
            ARRAY_ADD(queue->workers, worker);
            queue->workers_id = hash_mix(queue->workers_id, worker->name_hash);
        }
    }
    bool changed = old.count != queue->workers.count;
    for (uint32_t i = 0; i < old.count; i++) {
        changed = changed || old.at[i] != queue->workers.at[i];
        worker_unref(s, old.at[i]);
    }
    free(old.at);
    return changed;
}

static bool set_wiring(struct scheduler *s, struct queue *queue, const struct queue_wiring *wiring,
                       bool known)
{
    json_auto_t *own = json_pack("[s]", OWN_CLUSTER);
    bool places_later = wiring->places_later && wiring->dispatches;
    bool changed = queue->dispatches != wiring->dispatches || queue->places_later != places_later ||
                   queue->policy != wiring->policy ||
                   !same_json(queue->provisioned_flavors, wiring->provisioned_flavors);
    json_decref(queue->provisioned_flavors);
    queue->provisioned_flavors = jx_clone(wiring->provisioned_flavors);
    changed |= text_replace(&queue->inactive, wiring->inactive);
    changed |= set_workers(s, queue, known && !wiring->dispatches ? own : wiring->workers);
    queue->dispatches = wiring->dispatches;
    queue->places_later = places_later;
    queue->policy = wiring->policy;
    return changed;
}

void scheduler_set_queue(struct scheduler *s, const char *name, const json_t *cluster_queue,
                         const struct queue_wiring *wiring)
{
    static const struct queue_wiring unwired;
    struct queue *queue = queue_ref_named(s, name);
    const json_t *spec = jx_get(cluster_queue, "spec");
    bool known = cluster_queue != NULL;
    if (set_wiring(s, queue, known && wiring ? wiring : &unwired, known)) {
        wakeups_post_to(s, queue, EVENT_ANYTHING);
    }
    if (known != queue->known || !same_json(queue->terms.spec, spec)) {
        clear_spec(queue);
        terms_read(s, &queue->terms, spec, "cohortName");
        groups_read(s, queue);
        bool was_by_usage = queue->rules.by_usage;
        queue->rules = rules_read(spec);
        queue->rules.by_usage =
            s->usage.sampling_ms && jx_is(spec, "admissionScope.admissionMode", ADMISSION_BY_USAGE);
        if (queue->rules.by_usage != was_by_usage) {
            lanes_refile_all(s, queue);
        }
        /* Being known is one reference. */
        queue->refs += (size_t)known - (size_t)queue->known;
        queue->known = known;
        terms_changed(s);
    }
    int64_t min_run_ms = 0;
    duration_parse(text_or(object_annotation(cluster_queue, ANNOTATION_MIN_RUN_TIME), "0s"), &min_run_ms);
    if (min_run_ms != queue->rules.min_run_ms) {
        queue->rules.min_run_ms = min_run_ms;
        wakeups_victims_changed(s, queue);
        announce(s);
    }
    queue_unref(s, queue);
}

static void labels_free(void *labels)
{
    json_decref(labels);
}

void quota_forget_all(struct scheduler *s)
{
    MAP_EACH (&s->queues, at) {
        scheduler_set_queue(s, at.key, NULL, NULL);
    }
    forest_free_cohorts(s);
    map_clear(&s->cohort_terms, terms_free);
    map_clear(&s->flavors, flavor_free);
    map_clear(&s->topologies, topology_free);
    map_clear(&s->namespaces, labels_free);
}
