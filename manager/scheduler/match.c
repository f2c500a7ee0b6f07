/* Selectors, affinity, taints, pins and needs. */
#include "manager/scheduler/state.h"

static bool tolerates(const json_t *tolerations, const json_t *taint)
{
    JX_EACH (tolerations, toleration) {
        const char *key = text_or(jx_str(toleration, "key"), NULL);
        const char *effect = text_or(jx_str(toleration, "effect"), NULL);
        const char *op = text_or(jx_str(toleration, "operator"), "Equal");
        bool same_value =
            text_is(text_or(jx_str(toleration, "value"), ""), text_or(jx_str(taint, "value"), ""));
        if ((!key || jx_is(taint, "key", key)) && (!effect || jx_is(taint, "effect", effect)) &&
            (text_is(op, "Exists") || (text_is(op, "Equal") && same_value))) {
            return true;
        }
    }
    return false;
}

/* A Pod that names its node meets only the kubelet, which heeds NoExecute alone. */
static bool repels(const json_t *taint, const json_t *filter, bool as_copy)
{
    if (jx_is(taint, "effect", "NoSchedule")) {
        return !as_copy ||
               (!jx_get(filter, "node") && !jx_has(jx_get(filter, "devices"), jx_str(taint, "key")));
    }
    return jx_is(taint, "effect", "NoExecute");
}

static size_t first_untolerated(const json_t *taints, const json_t *filter, bool as_copy,
                                const struct flavor *const *flavors, size_t flavor_count)
{
    JX_EACH (taints, taint) {
        bool tolerated = !repels(taint, filter, as_copy) || tolerates(jx_get(filter, "tolerations"), taint);
        for (size_t i = 0; i < flavor_count && !tolerated; i++) {
            tolerated = tolerates(jx_get(flavors[i]->spec, "tolerations"), taint);
        }
        if (!tolerated) {
            return JX_INDEX(taint);
        }
    }
    return json_array_size(taints);
}

size_t match_taints(const json_t *taints, const struct admitted_pod *pod, const struct flavor *const *flavors,
                    size_t flavor_count)
{
    return first_untolerated(taints, pod->filter->json, true, flavors, flavor_count);
}

/* A flavor is judged only by the labels that it has. */
static bool labels_allow(const json_t *labels, const struct admitted_pod *pod)
{
    JX_EACH_KEY (jx_get(pod->filter->json, "selector"), key, wanted) {
        const char *value = json_string_value(json_object_get(labels, key));
        if (value && !text_is(value, json_string_value(wanted))) {
            return false;
        }
    }
    bool holds = !pod->affinity;
    for (const char *code = holds ? "" : pod->affinity->code; *code && !holds;) {
        holds = true;
        for (struct requirement requirement; affinity_read(&code, &requirement);) {
            const char *value =
                requirement.key ? json_string_value(json_object_get(labels, requirement.key)) : NULL;
            holds = holds && (!value || requirement_accepts(&requirement, value));
        }
    }
    return holds;
}

enum flavor_match match_flavor(struct scheduler *s, const struct pod_set *set, const struct flavor *flavor,
                               bool as_copy)
{
    const struct document *filter = set->usual.filter;
    uint64_t question = hash_mix('f' + as_copy, filter->id << 8);
    struct memo_answer answer = {FLAVOR_SUITS};
    if (!memo_recall(&s->memo, question, flavor->id, flavor->id, &answer)) {
        const json_t *taints = jx_get(flavor->spec, "nodeTaints");
        if (first_untolerated(taints, filter->json, as_copy, &flavor, 1) < json_array_size(taints)) {
            answer.a = FLAVOR_TAINTED;
        } else if (!labels_allow(jx_get(flavor->spec, "nodeLabels"), &set->usual)) {
            answer.a = FLAVOR_MISLABELLED;
        }
        memo_keep(&s->memo, question, flavor->id, flavor->id, answer);
    }
    return (enum flavor_match)answer.a;
}

bool match_refusal(struct scheduler *s, const struct shape *shape, const struct worker *worker,
                   struct buffer *why)
{
    for (uint32_t set = 0; set < shape->set_count; set++) {
        if (!shape->sets[set].count) {
            continue;
        }
        const char *refusal = admitted_refusal(s, shape, set, worker);
        if (refusal) {
            buffer_printf(why, "would refuse the pods of pod set %s: %s", shape->sets[set].name, refusal);
            return true;
        }
        const struct requests *requests = &admitted_on(s, shape, set, worker)->of_node;
        ARRAY_EACH (*requests, request) {
            if (request->optional && !worker_may_have(worker, request->resource) &&
                workers_may_have(s, request->resource)) {
                buffer_printf(why, "has no node with %s, and another worker may" WITHOUT_ROOM_HINT,
                              request->resource->text);
                return true;
            }
        }
    }
    return false;
}

static enum worker_match judge_worker(struct scheduler *s, const struct shape *shape,
                                      const struct worker *worker)
{
    const json_t *rules = shape->rules->json;
    const json_t *pins = jx_get(rules, "clusters");
    if (pins && !jx_has(pins, worker->name)) {
        return WORKER_UNPINNED;
    }
    if (!worker->known) {
        return WORKER_UNKNOWN;
    }
    if (worker->unavailable) {
        return WORKER_UNAVAILABLE;
    }
    if (json_object_get(jx_get(rules, "avoid"), worker->name)) {
        return WORKER_AVOIDED;
    }
    if (needs_unmet(&shape->needs, worker->abilities)) {
        return WORKER_UNABLE;
    }
    AUTO_BUFFER why = {0};
    if (match_refusal(s, shape, worker, &why)) {
        return WORKER_REFUSING;
    }
    return jx_has(jx_get(rules, "disfavour"), worker->name) ? WORKER_DISFAVOURED : WORKER_SUITS;
}

enum worker_match match_worker(struct scheduler *s, const struct shape *shape, const struct worker *worker)
{
    uint64_t question =
        hash_mix('w', shape->rules->id << 8) + shape->admission_id + tenant_question(shape->tenant);
    struct memo_answer answer;
    s->work++;
    if (!memo_recall(&s->memo, question, worker->number, worker->edition, &answer)) {
        answer = (struct memo_answer){judge_worker(s, shape, worker)};
        memo_keep(&s->memo, question, worker->number, worker->edition, answer);
        s->work += 20;
    }
    return (enum worker_match)answer.a;
}
