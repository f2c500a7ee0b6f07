#include "manager/workload/ungating.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/map.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"

enum {
    /* A Pod that is still there so long after its grace period is on a node that does not answer. It would
     * keep its successor gated for ever. */
    OVERDUE_MS = 10000,
    NO_RANK = INT32_MAX,
};

/* One domain, however often the assignment has it. */
struct domain_places {
    const json_t *values;
    int64_t free;
    int64_t leaving; /* Taken by terminating Pods, and not yet awaited by a successor. */
};

struct places {
    const struct topology_assignment *assignment;
    struct map by_values;
    struct domain_places **in_order; /* One for each of the assignment's domains. */
};

struct gated_pod {
    const json_t *pod;
    int64_t rank;
    bool settled;
};

void ungating_clear(struct ungating *ungating)
{
    json_decref(ungating->patches);
    json_decref(ungating->stranded);
    *ungating = (struct ungating){0};
}

bool pod_awaits_domain(const json_t *pod)
{
    return jx_find(jx_get(pod, "spec.schedulingGates"), "name", GATE_TOPOLOGY) != NULL;
}

json_t *ungating_slim_pod(const json_t *pod)
{
    static const char *const kept[] = {
        "metadata.name",       "metadata.uid",      "metadata.resourceVersion", "metadata.labels",
        "metadata.finalizers", "spec.nodeSelector", "metadata.ownerReferences", "metadata.deletionTimestamp",
        "spec.nodeName",       "status.phase",      "spec.schedulingGates",
    };
    json_t *slim = json_object();
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        jx_set(slim, kept[i], jx_ref(jx_get(pod, kept[i])));
    }
    object_set_annotation(slim, ANNOTATION_POD_INDEX_OFFSET,
                          object_annotation(pod, ANNOTATION_POD_INDEX_OFFSET));
    return slim;
}

static bool has_ended(const json_t *pod)
{
    return jx_is(pod, "status.phase", "Succeeded") || jx_is(pod, "status.phase", "Failed");
}

static bool is_bound(const json_t *pod)
{
    return text_or(jx_str(pod, "spec.nodeName"), NULL) != NULL;
}

static struct places places_of(const struct topology_assignment *assignment)
{
    struct places places = {assignment, .in_order = xcalloc(assignment->count, sizeof(void *))};
    for (size_t i = 0; i < assignment->count; i++) {
        AUTO_FREE char *key = jx_dump(assignment->domains[i].values);
        struct domain_places *domain = map_get(&places.by_values, key);
        if (!domain) {
            domain = NEW(struct domain_places);
            domain->values = assignment->domains[i].values;
            map_put(&places.by_values, key, domain);
        }
        domain->free += assignment->domains[i].pods;
        places.in_order[i] = domain;
    }
    return places;
}

static void places_clear(struct places *places)
{
    map_clear(&places->by_values, free);
    free(places->in_order);
}

#define AUTO_PLACES __attribute__((cleanup(places_clear))) struct places

/* NULL unless its node selector names one of the assignment's. */
static struct domain_places *domain_given_to(const struct places *places, const json_t *pod)
{
    json_auto_t *values = json_array();
    JX_EACH (places->assignment->levels, level) {
        json_array_append(values,
                          json_object_get(jx_get(pod, "spec.nodeSelector"), json_string_value(level)));
    }
    AUTO_FREE char *key = jx_dump(values);
    return map_get(&places->by_values, key);
}

static void count_bound(struct ungating *ungating, const struct places *places, const json_t *pod,
                        int64_t wall_ms)
{
    struct domain_places *domain = domain_given_to(places, pod);
    int64_t overdue_ms = timestamp_parse(jx_str(pod, "metadata.deletionTimestamp")) + OVERDUE_MS;
    if (!domain || (object_deleting(pod) && wall_ms >= overdue_ms)) {
        return;
    }
    domain->free--;
    if (object_deleting(pod)) {
        domain->leaving++;
        ungating->wake_wall_ms =
            ungating->wake_wall_ms ? MIN(ungating->wake_wall_ms, overdue_ms) : overdue_ms;
    }
}

/* If not, it never had the gate, and a new Pod would not have it either. */
static bool was_given_a_domain(const struct places *places, const json_t *pod)
{
    JX_EACH (places->assignment->levels, level) {
        if (!json_object_get(jx_get(pod, "spec.nodeSelector"), json_string_value(level))) {
            return false;
        }
    }
    return places->assignment->levels != NULL;
}

static void count_unbound(struct ungating *ungating, const struct places *places, json_t *pod)
{
    struct domain_places *domain = domain_given_to(places, pod);
    if (domain && domain->free + domain->leaving > 0) {
        domain->free--;
    } else if (was_given_a_domain(places, pod)) {
        json_array_append(ungating->stranded, pod);
    }
}

/* NO_RANK unless it is a number from 0 up. */
static int64_t index_in(const char *text)
{
    int64_t index = 0;
    return text && text_to_int(text, &index) && index >= 0 && index < NO_RANK ? index : NO_RANK;
}

static int64_t index_by(const json_t *pod, const char *label)
{
    return index_in(label ? object_label(pod, label) : NULL);
}

static int64_t rank_of(const json_t *pod_set, const json_t *pod)
{
    const json_t *request = jx_get(pod_set, "topologyRequest");
    const char *offset = text_or(object_annotation(pod, ANNOTATION_POD_INDEX_OFFSET),
                                 object_annotation(jx_get(pod_set, "template"), ANNOTATION_POD_INDEX_OFFSET));
    int64_t rank = index_by(pod, jx_str(request, "podIndexLabel"));
    const char *group_label = jx_str(request, "subGroupIndexLabel");
    if (group_label) {
        int64_t groups = jx_int(request, "subGroupCount", 0);
        int64_t size = groups > 0 ? (int32_t)jx_int(pod_set, "count", 1) / groups : 0;
        int64_t group = index_by(pod, group_label);
        /* A further index would be taken for one of the next group's. */
        rank = rank < size && group < groups ? group * size + rank : NO_RANK;
    }
    int64_t first = offset ? index_in(offset) : jx_int(request, "podIndexOffset", 0);
    return rank < NO_RANK && first >= 0 && rank >= first ? rank - first : NO_RANK;
}

static int by_rank(const void *a, const void *b)
{
    const struct gated_pod *left = a;
    const struct gated_pod *right = b;
    return left->rank != right->rank ? (left->rank < right->rank ? -1 : 1)
                                     : strcmp(object_name(left->pod), object_name(right->pod));
}

static void send_to(struct ungating *ungating, const struct places *places, struct gated_pod *gated,
                    struct domain_places *domain)
{
    json_t *selector = json_object();
    JX_EACH (places->assignment->levels, level) {
        json_object_set(selector, json_string_value(level), json_array_get(domain->values, JX_INDEX(level)));
    }
    json_t *gates = json_array();
    JX_EACH (jx_get(gated->pod, "spec.schedulingGates"), gate) {
        if (!jx_is(gate, "name", GATE_TOPOLOGY)) {
            json_array_append(gates, gate);
        }
    }
    json_array_append_new(ungating->patches,
                          json_pack("{ss s{s{ss ss?} s{so so}}}", "name", object_name(gated->pod), "patch",
                                    "metadata", "uid", object_uid(gated->pod), "resourceVersion",
                                    jx_str(gated->pod, "metadata.resourceVersion"), "spec", "nodeSelector",
                                    selector, "schedulingGates", gates));
    domain->free--;
    gated->settled = true;
}

static void send_by_rank(struct ungating *ungating, const struct places *places, struct gated_pod *gated,
                         size_t count)
{
    size_t next = 0;
    int64_t end = 0;
    for (size_t i = 0; i < places->assignment->count; i++) {
        struct domain_places *domain = places->in_order[i];
        end = MIN(end + places->assignment->domains[i].pods, NO_RANK);
        for (; next < count && gated[next].rank < end; next++) {
            if (domain->free > 0) {
                send_to(ungating, places, &gated[next], domain);
            } else if (domain->free + domain->leaving > 0) {
                /* Anywhere else it would take another rank's place. */
                domain->leaving--;
                gated[next].settled = true;
                ungating->left_gated++;
            }
        }
    }
}

static void send_greedily(struct ungating *ungating, const struct places *places, struct gated_pod *gated,
                          size_t count)
{
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        while (at < places->assignment->count && places->in_order[at]->free <= 0) {
            at++;
        }
        if (!gated[i].settled && at < places->assignment->count) {
            send_to(ungating, places, &gated[i], places->in_order[at]);
        }
        ungating->left_gated += !gated[i].settled;
    }
}

void ungating_add_set(struct ungating *ungating, const json_t *pod_set,
                      const struct topology_assignment *assignment, const json_t *pods, int64_t wall_ms)
{
    ungating->patches = ungating->patches ? ungating->patches : json_array();
    ungating->stranded = ungating->stranded ? ungating->stranded : json_array();
    AUTO_PLACES places = places_of(assignment);
    JX_EACH (pods, pod) {
        if (!has_ended(pod) && is_bound(pod)) {
            count_bound(ungating, &places, pod, wall_ms);
        }
    }
    AUTO_FREE struct gated_pod *gated = xcalloc(json_array_size(pods), sizeof(*gated));
    size_t count = 0;
    JX_EACH (pods, pod) {
        /* One that is deleted before it has a node never gets one. */
        if (has_ended(pod) || is_bound(pod) || object_deleting(pod)) {
            continue;
        }
        if (pod_awaits_domain(pod)) {
            gated[count++] = (struct gated_pod){pod, rank_of(pod_set, pod)};
        } else {
            count_unbound(ungating, &places, pod);
        }
    }
    qsort(gated, count, sizeof(*gated), by_rank);
    send_by_rank(ungating, &places, gated, count);
    send_greedily(ungating, &places, gated, count);
}

int64_t ungating_places(const struct topology_assignment *assignment)
{
    int64_t places = 0;
    for (size_t i = 0; i < assignment->count; i++) {
        places += assignment->domains[i].pods;
    }
    return places;
}

void ungating_trim(struct topology_assignment *assignment, const json_t *pods, int64_t most)
{
    AUTO_PLACES places = places_of(assignment);
    JX_EACH (pods, pod) {
        struct domain_places *domain =
            has_ended(pod) || pod_awaits_domain(pod) ? NULL : domain_given_to(&places, pod);
        if (domain) {
            domain->free--;
        }
    }
    int64_t surplus = ungating_places(assignment) - most;
    for (size_t i = assignment->count; i-- > 0 && surplus > 0;) {
        int64_t taken = MAX(0, MIN(MIN(surplus, places.in_order[i]->free), assignment->domains[i].pods));
        assignment->domains[i].pods -= (int32_t)taken;
        places.in_order[i]->free -= taken;
        surplus -= taken;
    }
    struct topology_assignment trimmed = {.levels = json_incref(assignment->levels)};
    for (size_t i = 0; i < assignment->count; i++) {
        if (assignment->domains[i].pods > 0) {
            topology_assignment_add(&trimmed, json_incref(assignment->domains[i].values),
                                    assignment->domains[i].pods);
        }
    }
    topology_assignment_clear(assignment);
    *assignment = trimmed;
}
