#include "common/kinds/devices.h"
#include "common/kinds/pod_admission.h"
#include "common/kinds/requests.h"
#include "manager/scheduler/state.h"

struct tenant *tenant_ref_named(struct scheduler *s, const char *name)
{
    struct tenant *tenant = map_get(&s->tenants, name);
    if (!tenant) {
        tenant = NEW(struct tenant);
        tenant->name = map_put(&s->tenants, name, tenant);
        tenant->id = hash_mix('t', next_serial(s) << 8);
    }
    tenant->refs++;
    return tenant;
}

void tenant_unref(struct scheduler *s, struct tenant *tenant)
{
    if (--tenant->refs == 0) {
        map_remove(&s->tenants, tenant->name);
        free(tenant);
    }
}

static int by_resource_name(const void *a, const void *b)
{
    return strcmp(((const struct request *)a)->resource->text, ((const struct request *)b)->resource->text);
}

struct requests requests_from(struct scheduler *s, const json_t *amounts, bool keep_zeros)
{
    struct requests requests = {.capacity = (uint32_t)json_object_size(amounts) + 1};
    requests.at = xcalloc(requests.capacity, sizeof(*requests.at));
    requests.at[requests.count++] = (struct request){s->pods, 1};
    JX_EACH_KEY (amounts, name, value) {
        int64_t amount = GREATER(json_integer_value(value), 0);
        if (!text_is(name, s->pods->text) && (amount || keep_zeros)) {
            requests.at[requests.count++] = (struct request){symbol_ref(&s->symbols, name), amount};
        }
    }
    ARRAY_SORT(requests, by_resource_name);
    return requests;
}

void requests_clear(struct scheduler *s, struct requests *requests)
{
    ARRAY_EACH (*requests, request) {
        if (request->resource != s->pods) {
            symbol_unref(&s->symbols, request->resource);
        }
    }
    free(requests->at);
}

int64_t requests_of(const struct requests *requests, const struct symbol *resource)
{
    ARRAY_EACH (*requests, request) {
        if (request->resource == resource) {
            return request->amount;
        }
    }
    return 0;
}

/* A new object from each resource to the one flavor that it may get; or NULL. */
static json_t *tied_flavors(const struct sched_pod_set *given)
{
    size_t count = given->runs_in ? given->runs_in->usage_count : 0;
    json_t *flavors = count ? json_object() : NULL;
    for (size_t i = 0; i < count; i++) {
        const struct flavor_usage *usage = &given->runs_in->usage[i];
        json_object_set_new(flavors, usage->resource, jx_text(usage->flavor));
    }
    return flavors;
}

static struct document *filter_from(struct scheduler *s, const struct sched_pod_set *given,
                                    const struct admitted_pod *pod)
{
    const json_t *pod_spec = given->pod_spec;
    json_auto_t *filter = json_object();
    jx_set(filter, "node", jx_text(text_or(jx_str(pod_spec, "nodeName"), NULL)));
    jx_set(filter, "flavors", tied_flavors(given));
    document_field(filter, "selector", jx_get(pod_spec, "nodeSelector"));
    document_field(filter, "tolerations", jx_get(pod_spec, "tolerations"));
    jx_set(filter, "affinity", pod->affinity ? json_integer((json_int_t)pod->affinity->id) : NULL);
    ARRAY_EACH (pod->of_node, request) {
        if (resource_is_extended(request->resource->text) &&
            json_object_get(given->requests, request->resource->text)) {
            json_array_append_new(jx_array(filter, "devices"), jx_text(request->resource->text));
        }
    }
    return document_intern(&s->documents, filter);
}

static struct admitted_pod pod_taking(struct scheduler *s, const struct sched_pod_set *given,
                                      const json_t *taken, struct affinity *affinity)
{
    struct admitted_pod pod = {.affinity = affinity, .of_node = requests_from(s, taken, false)};
    pod.filter = filter_from(s, given, &pod);
    uint32_t kept = 0;
    ARRAY_EACH (pod.of_node, request) {
        const char *name = request->resource->text;
        request->optional = jx_has(given->optional, name);
        if (request->resource == s->pods || !jx_has(given->without_room, name)) {
            pod.of_node.at[kept++] = *request;
        } else {
            symbol_unref(&s->symbols, request->resource);
        }
    }
    pod.of_node.count = kept;
    /* A Pod that names its node never meets a scheduler. */
    bool prebound = json_object_get(pod.filter->json, "node") != NULL;
    bool preempts =
        !prebound && !given->cannot_preempt && !jx_is(given->pod_spec, "preemptionPolicy", "Never");
    pod.preempts_below = preempts ? LESSER(jx_int(given->pod_spec, "priority", 0), 0) : INT64_MIN;
    return pod;
}

struct admitted_pod admitted_from(struct scheduler *s, const struct sched_pod_set *given,
                                  struct affinity *affinity)
{
    return pod_taking(s, given, given->requests, affinity);
}

void admitted_clear(struct scheduler *s, struct admitted_pod *pod)
{
    document_unref(&s->documents, pod->filter);
    affinity_unref(&s->affinities, pod->affinity);
    requests_clear(s, &pod->of_node);
}

uint64_t admitted_hash(const struct admitted_pod *pod)
{
    uint64_t hash = hash_mix(hash_mix(0, pod->filter->id), (uint64_t)pod->preempts_below);
    ARRAY_EACH (pod->of_node, request) {
        hash =
            hash_mix(hash_mix(hash, request->resource->hash + request->optional), (uint64_t)request->amount);
    }
    return hash;
}

struct template *template_from(const struct sched_pod_set *given)
{
    if (!given->template_spec) {
        return NULL;
    }
    json_auto_t *fields = json_pack("{so}", "spec", pod_admission_fields(given->template_spec));
    jx_set(fields, "spec.affinity", NULL);
    document_field(fields, "devices", given->devices);
    document_field(fields, "optional", given->optional);
    document_field(fields, "withoutRoom", given->without_room);
    jx_set(fields, "cannotPreempt", given->cannot_preempt ? json_true() : NULL);
    jx_set(fields, "cannotPreemptWith", jx_text(given->cannot_preempt_with));
    struct template *template = NEW(struct template);
    *template = (struct template){jx_dump(fields), !given->class_missing, given->to_quota,
                                  xstrdup(given->cannot_preempt_with)};
    return template;
}

static void variant_free(struct scheduler *s, struct variant *variant)
{
    if (!variant) {
        return;
    }
    if (variant->pod) {
        admitted_clear(s, variant->pod);
    }
    free(variant->pod);
    requests_clear(s, &variant->of_quota);
    free(variant->refusal);
    free(variant);
}

void template_free(struct scheduler *s, struct template *template)
{
    if (!template) {
        return;
    }
    ARRAY_EACH (template->variants, known) {
        variant_free(s, known->variant);
    }
    free(template->variants.at);
    free(template->cannot_preempt_with);
    free(template->text);
    free(template);
}

/* Where their defaults disagree, the API server takes any. By name, the answer is at least always the same.
 */
static json_t *limit_ranges_in(const struct document *rules)
{
    json_auto_t *sorted = rules ? jx_parse(rules->text, strlen(rules->text), NULL) : NULL;
    json_t *ranges = json_array();
    JX_EACH_KEY (jx_get(sorted, "limitRanges"), name, range) {
        json_array_append(ranges, range);
    }
    return ranges;
}

/* The default PriorityClass goes by the empty name. */
static struct pod_rules rules_for(const json_t *spec, const json_t *limit_ranges,
                                  const struct document *classes, const struct document *of_namespace)
{
    const json_t *in_namespace = of_namespace ? of_namespace->json : NULL;
    return (struct pod_rules){
        .limit_ranges = limit_ranges,
        .annotations = jx_get(in_namespace, "annotations"),
        .runtime_class = json_object_get(jx_get(classes->json, "runtimeClasses"),
                                         text_or(jx_str(spec, "runtimeClassName"), "")),
        .priority_class = json_object_get(jx_get(classes->json, "priorityClasses"),
                                          text_or(jx_str(spec, "priorityClassName"), "")),
    };
}

static struct requests raised_quota(struct scheduler *s, const struct pod_set *set, const json_t *requests)
{
    struct quota_converter to_quota = set->template->to_quota;
    json_auto_t *theirs = to_quota.convert ? to_quota.convert(to_quota.arg, requests) : jx_ref(requests);
    json_auto_t *larger = json_object();
    bool raised = false;
    ARRAY_EACH (set->of_quota, own) {
        json_object_set_new(larger, own->resource->text, json_integer(own->amount));
    }
    JX_EACH_KEY (theirs, resource, amount) {
        if (json_integer_value(amount) > json_integer_value(json_object_get(larger, resource))) {
            json_object_set(larger, resource, amount);
            raised = true;
        }
    }
    return raised ? requests_from(s, larger, true) : (struct requests){0};
}

static struct variant admit(struct scheduler *s, const struct pod_set *set, const struct document *classes,
                            const struct document *of_namespace, bool cannot_preempt)
{
    json_auto_t *fields = jx_parse(set->template->text, strlen(set->template->text), NULL);
    const json_t *spec = jx_get(fields, "spec");
    json_auto_t *limit_ranges = limit_ranges_in(of_namespace);
    struct pod_rules rules = rules_for(spec, limit_ranges, classes, of_namespace);
    struct error refusal = {0};
    json_auto_t *constraints = pod_constraints(spec, &rules, &refusal);
    json_auto_t *requests = pod_requests_validated(spec, rules.limit_ranges, rules.runtime_class, &refusal);
    s->work += 2000 + 5 * strlen(set->template->text);
    if (refusal.code != ERROR_NONE) {
        return (struct variant){.refusal = xstrdup(refusal.message),
                                .lacks_class = refusal.code == ERROR_NOT_FOUND};
    }
    struct sched_pod_set admitted = {
        .pod_spec = constraints,
        .requests = requests,
        .optional = jx_get(fields, "optional"),
        .without_room = jx_get(fields, "withoutRoom"),
        .cannot_preempt = cannot_preempt || jx_true(fields, "cannotPreempt"),
    };
    json_auto_t *taken =
        devices_taken(jx_get(classes->json, "devices"), requests, jx_get(fields, "devices"), &refusal);
    struct admitted_pod pod = pod_taking(s, &admitted, taken, affinity_ref(set->usual.affinity));
    struct variant variant = {.of_quota = raised_quota(s, set, requests),
                              .refusal = refusal.code == ERROR_NONE ? NULL : xstrdup(refusal.message)};
    if (admitted_hash(&pod) == admitted_hash(&set->usual)) {
        admitted_clear(s, &pod);
    } else {
        variant.pod = NEW(struct admitted_pod);
        *variant.pod = pod;
    }
    return variant;
}

static const struct variant *variant_on(struct scheduler *s, const struct shape *shape, uint32_t set,
                                        const struct worker_model *worker)
{
    static const struct variant usual;
    struct template *template = shape->sets[set].template;
    if (!template || !worker->classes) {
        return &usual;
    }
    const struct document *of_namespace =
        shape->tenant->ruled_by ? map_get(&worker->namespace_rules, shape->tenant->name) : NULL;
    bool cannot_preempt =
        template->cannot_preempt_with && jx_has(worker->abilities, template->cannot_preempt_with);
    uint64_t rules_hash =
        hash_mix(worker->classes->hash + cannot_preempt, of_namespace ? of_namespace->hash : 0);
    ARRAY_EACH (template->variants, known) {
        if (known->rules_hash == rules_hash) {
            return known->variant ? known->variant : &usual;
        }
    }
    struct variant made = admit(s, &shape->sets[set], worker->classes, of_namespace, cannot_preempt);
    struct variant *kept = NULL;
    if (made.pod || made.of_quota.count || made.refusal) {
        kept = NEW(struct variant);
        *kept = made;
    }
    ARRAY_ADD(template->variants, (struct known_variant){rules_hash, kept});
    return kept ? kept : &usual;
}

const struct admitted_pod *admitted_on(struct scheduler *s, const struct shape *shape, uint32_t set,
                                       const struct worker_model *worker)
{
    const struct admitted_pod *own = variant_on(s, shape, set, worker)->pod;
    return own ? own : &shape->sets[set].usual;
}

const struct requests *admitted_quota(struct scheduler *s, const struct shape *shape, uint32_t set,
                                      const struct worker_model *worker)
{
    const struct variant *variant = worker ? variant_on(s, shape, set, worker) : NULL;
    return variant && variant->of_quota.count ? &variant->of_quota : &shape->sets[set].of_quota;
}

uint64_t admitted_price(struct scheduler *s, const struct shape *shape, const struct worker_model *worker)
{
    uint64_t price = 0;
    for (uint32_t set = 0; set < shape->set_count; set++) {
        const struct variant *variant = variant_on(s, shape, set, worker);
        ARRAY_EACH (variant->of_quota, request) {
            price = hash_mix(price + request->resource->hash + set, (uint64_t)request->amount);
        }
    }
    return price;
}

static bool all_lack_classes(struct scheduler *s, const struct shape *shape, uint32_t set)
{
    uint64_t question = hash_mix('c', pod_set_question(shape, set));
    union memo_answer all = {true};
    if (!memo_recall(&s->memo, question, 0, s->fleet_generation, &all)) {
        MAP_EACH (&s->workers, at) {
            const struct worker_model *worker = at.value;
            all.yes =
                all.yes && (!worker->known || worker->own || variant_on(s, shape, set, worker)->lacks_class);
        }
        memo_keep(&s->memo, question, 0, s->fleet_generation, all);
    }
    return all.yes;
}

const char *admitted_refusal(struct scheduler *s, const struct shape *shape, uint32_t set,
                             const struct worker_model *worker)
{
    const struct variant *variant = variant_on(s, shape, set, worker);
    /* A class that only the manager has may be one that the workers' webhooks replace. There is no better
     * worker to wait for, so one is tried, and has the last word. */
    bool worth_trying = variant->lacks_class && shape->sets[set].template->manager_has_classes &&
                        all_lack_classes(s, shape, set);
    return worth_trying ? NULL : variant->refusal;
}
