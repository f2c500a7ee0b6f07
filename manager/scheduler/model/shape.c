#include "manager/scheduler/state.h"

#include "common/kinds/pod_admission.h"

static struct document *rules_from(struct scheduler *s, const struct sched_job *job)
{
    json_auto_t *rules = json_object();
    if (job->needs && job->needs->count) {
        AUTO_BUFFER needs = {0};
        needs_describe(job->needs, &needs);
        json_object_set_new(rules, "needs", jx_text(needs.data));
    }
    document_field(rules, "avoid", job->avoid);
    document_field(rules, "disfavour", job->disfavour);
    document_field(rules, "cannotGrow", job->cannot_grow);
    jx_set(rules, "prefer", jx_text(job->prefer));
    jx_set(rules, "maySplit", job->may_split ? json_true() : NULL);
    if (json_is_array(job->clusters)) {
        json_object_set_new(rules, "clusters", jx_ref(job->clusters));
    }
    return document_intern(&s->documents, rules);
}

static struct pod_set set_from(struct scheduler *s, const struct sched_pod_set *given)
{
    int32_t count = GREATER(given->count, 0);
    count -= LESSER(count, GREATER(given->reclaimable, 0));
    struct pod_set set = {
        .name = xstrdup(text_or(given->name, "main")),
        .count = count,
        .min_count = given->min_count > 0 ? LESSER(given->min_count, count) : count,
        .provisioned = given->provisioned,
        .stretches = given->stretches,
        .once = given->once && !given->stretches,
        .usual = admitted_from(
            s, given,
            affinity_intern(&s->affinities, &s->documents, jx_get(given->pod_spec, REQUIRED_NODE_TERMS))),
        .template = template_from(given),
        .topology = topology_request_from(given),
        .partner = NO_PARTNER,
        .mountable_on = given->mountable_on ? document_intern(&s->documents, given->mountable_on) : NULL,
        .of_quota = requests_from(s, given->quota_requests ? given->quota_requests : given->requests, true),
    };
    set.id = admitted_hash(&set.usual);
    set.one_per_node = jx_true(given->neighbours, "onePerNode");
    if (jx_get(given->neighbours, "apart") || jx_get(given->neighbours, "with")) {
        set.neighbours = document_intern(&s->documents, given->neighbours);
    }
    set.id += set.neighbours     ? hash_mix('b', set.neighbours->id << 8)
              : set.one_per_node ? hash_mix('o', 0)
                                 : 0;
    set.id = set.mountable_on ? hash_mix(set.id, set.mountable_on->id) : set.id;
    if (set.template) {
        set.id = hash_mix(set.id + set.template->manager_has_classes, hash_of_text(set.template->text));
    }
    ARRAY_EACH (set.usual.of_node, request) {
        const struct symbol *resource = request->resource;
        int rank = resource->extended ? 4 : text_is(resource->text, "cpu") ? 3 : resource != s->pods ? 2 : 1;
        if (rank > set.main_rank) {
            set.main = *request;
            set.main_rank = rank;
        }
    }
    return set;
}

int pod_size_compare(const struct pod_set *a, const struct pod_set *b)
{
    return a->main_rank != b->main_rank ? COMPARE(a->main_rank, b->main_rank)
                                        : COMPARE(a->main.amount, b->main.amount);
}

static wide main_amount_of(const struct shape *shape)
{
    wide size = 0;
    for (uint32_t set = 0; set < shape->set_count; set++) {
        size +=
            (wide)requests_of(&shape->sets[set].usual.of_node, shape->main_resource) * shape->sets[set].count;
    }
    return size;
}

static const struct symbol *main_resource_of(const struct scheduler *s, const struct shape *shape)
{
    const struct pod_set *largest = NULL;
    for (const struct pod_set *set = shape->sets; set < shape->sets + shape->set_count; set++) {
        largest = !largest || pod_size_compare(set, largest) > 0 ? set : largest;
    }
    return largest ? largest->main.resource : s->pods;
}

static uint64_t admission_id_of(const struct shape *shape)
{
    uint64_t id = 0;
    for (const struct pod_set *set = shape->sets; set < shape->sets + shape->set_count; set++) {
        id = set->count ? hash_mix(id, set->id) : id;
    }
    return id;
}

static void relate_topology_requests(struct shape *shape)
{
    for (uint32_t i = 0; i < shape->set_count; i++) {
        struct pod_set *set = &shape->sets[i];
        shape->asks_topology |= topology_is_asked(&set->topology);
        for (uint32_t other = 0; set->topology.group && other < shape->set_count; other++) {
            if (other != i && text_is(shape->sets[other].topology.group, set->topology.group)) {
                set->partner = set->partner == NO_PARTNER ? (int32_t)other : TOO_MANY_PARTNERS;
            }
        }
    }
}

static void describe_requests(struct buffer *key, const struct requests *requests)
{
    ARRAY_EACH (*requests, request) {
        buffer_printf(key, " %s=%lld", request->resource->text, (long long)request->amount);
    }
    buffer_add(key, "\n", 1);
}

static char *key_of(const struct shape *shape)
{
    struct buffer key = {0};
    buffer_printf(&key, "%s %llu %s=%lld\n", shape->tenant->name, (unsigned long long)shape->rules->id,
                  shape->split_resource ? shape->split_resource->text : "", (long long)shape->split_total);
    for (const struct pod_set *set = shape->sets; set < shape->sets + shape->set_count; set++) {
        buffer_printf(&key, "%s %d %d %d%d%d %llx %s", set->name, set->count, set->min_count,
                      set->provisioned, set->stretches, set->once, (unsigned long long)set->id,
                      set->template ? set->template->text : "");
        if (set->topology.id) {
            buffer_printf(&key, " %llx", (unsigned long long)set->topology.id);
        }
        describe_requests(&key, &set->usual.of_node);
        describe_requests(&key, &set->of_quota);
    }
    return buffer_take(&key);
}

static void shape_free(struct scheduler *s, struct shape *shape)
{
    for (struct pod_set *set = shape->sets; set < shape->sets + shape->set_count; set++) {
        free(set->name);
        requests_clear(s, &set->of_quota);
        admitted_clear(s, &set->usual);
        template_free(s, set->template);
        topology_request_clear(&set->topology);
        document_unref(&s->documents, set->mountable_on);
        document_unref(&s->documents, set->neighbours);
    }
    document_unref(&s->documents, shape->rules);
    symbol_unref(&s->symbols, shape->split_resource);
    needs_clear(&shape->needs);
    tenant_unref(s, shape->tenant);
    free(shape);
}

struct shape *shape_intern(struct scheduler *s, const struct sched_job *job)
{
    struct shape *shape = xcalloc(1, sizeof(*shape) + job->pod_set_count * sizeof(shape->sets[0]));
    shape->rules = rules_from(s, job);
    shape->tenant = tenant_ref_named(s, text_or(job->namespace, ""));
    if (job->split_resource && job->group && !job->placement) {
        shape->split_resource = symbol_ref(&s->symbols, job->split_resource);
        shape->split_total = job->split_total;
    }
    for (; shape->set_count < job->pod_set_count; shape->set_count++) {
        shape->sets[shape->set_count] = set_from(s, &job->pod_sets[shape->set_count]);
    }
    AUTO_FREE char *key = key_of(shape);
    struct shape *known = map_get(&s->shapes, key);
    if (known) {
        shape_free(s, shape);
        known->refs++;
        return known;
    }
    shape->key = map_put(&s->shapes, key, shape);
    shape->id = next_serial(s);
    shape->refs = 1;
    needs_extend(&shape->needs, job->needs);
    shape->main_resource = main_resource_of(s, shape);
    shape->main_amount = main_amount_of(shape);
    const json_t *pins = jx_get(shape->rules->json, "clusters");
    shape->preferred = jx_str(shape->rules->json, "prefer");
    shape->pin_count = pins ? json_array_size(pins) : SIZE_MAX;
    shape->admission_id = admission_id_of(shape);
    for (uint32_t set = 0; set < shape->set_count && shape->set_count <= MAX_NEIGHBOURING_SETS; set++) {
        shape->has_neighbours |= shape->sets[set].neighbours != NULL;
    }
    relate_topology_requests(shape);
    return shape;
}

void shape_unref(struct scheduler *s, struct shape *shape)
{
    if (shape && --shape->refs == 0) {
        map_remove(&s->shapes, shape->key);
        shape_free(s, shape);
    }
}

int32_t shape_set_named(const struct shape *shape, const char *name)
{
    for (uint32_t i = 0; i < shape->set_count; i++) {
        if (text_is(shape->sets[i].name, name)) {
            return (int32_t)i;
        }
    }
    return -1;
}
