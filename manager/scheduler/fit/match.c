/* Whether a flavor's labels and a node's taints suit a pod. */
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
    bool times_held = !pod->affinity;
    for (const char *code = times_held ? "" : pod->affinity->code; *code && !times_held;) {
        times_held = true;
        for (struct requirement requirement; affinity_read(&code, &requirement);) {
            const char *value =
                requirement.key ? json_string_value(json_object_get(labels, requirement.key)) : NULL;
            times_held = times_held && (!value || requirement_accepts(&requirement, value));
        }
    }
    return times_held;
}

enum flavor_match match_flavor(struct scheduler *s, const struct pod_set *set, const struct flavor *flavor,
                               bool as_copy)
{
    const struct document *filter = set->usual.filter;
    uint64_t question = hash_mix('f' + as_copy, filter->id << 8);
    union memo_answer answer = {.match = FLAVOR_SUITS};
    if (!memo_recall(&s->memo, question, flavor->id, flavor->id, &answer)) {
        const json_t *taints = jx_get(flavor->spec, "nodeTaints");
        if (first_untolerated(taints, filter->json, as_copy, &flavor, 1) < json_array_size(taints)) {
            answer.match = FLAVOR_TAINTED;
        } else if (!labels_allow(jx_get(flavor->spec, "nodeLabels"), &set->usual)) {
            answer.match = FLAVOR_MISLABELLED;
        }
        memo_keep(&s->memo, question, flavor->id, flavor->id, answer);
    }
    return (enum flavor_match)answer.match;
}
