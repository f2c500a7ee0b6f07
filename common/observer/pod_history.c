#include "common/observer/pod_history.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kinds/pod.h"

enum {
    EXACT_STEPS = 8,
    HALF_SECOND_MS = 500, /* Timestamps are cut to seconds, so the middle is nearest on average. */
};

struct pod_change {
    const char *set;
    int64_t at_ms;
    int64_t pods; /* First the change, then the number from then on. */
};

static int64_t ended_ms_of(const json_t *status)
{
    struct containers_end end = pod_containers_end(status);
    int64_t ended_ms = end.latest_ms;
    if (ended_ms && !end.any_runs) {
        return ended_ms;
    }
    /* No kubelet saw it end, as when its node was lost. */
    JX_EACH (jx_get(status, "conditions"), condition) {
        ended_ms = MAX(ended_ms, timestamp_parse(jx_str(condition, "lastTransitionTime")));
    }
    return ended_ms;
}

struct pod_stay pod_stay_of(const json_t *pod, bool live)
{
    const json_t *status = jx_get(pod, "status");
    int64_t from_ms = timestamp_parse(jx_str(pod, "metadata.creationTimestamp"));
    if (condition_true(status, "PodScheduled")) {
        from_ms = MAX(from_ms, condition_since_ms(status, "PodScheduled"));
    }
    if (from_ms <= 0 || !text_or(jx_str(pod, "spec.nodeName"), NULL)) {
        return (struct pod_stay){0};
    }
    if (live) {
        return (struct pod_stay){from_ms};
    }
    int64_t ended_ms = ended_ms_of(status);
    return (struct pod_stay){from_ms, MAX(from_ms, ended_ms)};
}

static void add_change(struct pod_history *history, struct pod_change change)
{
    if (history->count == history->capacity) {
        history->capacity = 2 * history->capacity + 2;
        history->changes = xreallocarray(history->changes, history->capacity, sizeof(change));
    }
    history->changes[history->count++] = change;
}

void pod_history_add(struct pod_history *history, const char *set, struct pod_stay stay)
{
    if (stay.from_ms) {
        add_change(history, (struct pod_change){set, stay.from_ms, 1});
    }
    if (stay.until_ms) {
        add_change(history, (struct pod_change){set, stay.until_ms, -1});
    }
}

static int compare_changes(const void *left, const void *right)
{
    const struct pod_change *a = left;
    const struct pod_change *b = right;
    int by_set = strcmp(a->set, b->set);
    return by_set ? by_set : (a->at_ms > b->at_ms) - (a->at_ms < b->at_ms);
}

/* Leaves one running total for each moment, and returns how many those are. */
static size_t accumulate(struct pod_change *changes, size_t count)
{
    size_t last = 0;
    for (size_t i = 1; i < count; i++) {
        int64_t pods = changes[last].pods + changes[i].pods;
        last += changes[i].at_ms != changes[last].at_ms;
        changes[last] = (struct pod_change){.at_ms = changes[i].at_ms, .pods = pods};
    }
    return last + 1;
}

/* Of the steps from `first` up to `end`, weighted by how long each lasted. */
static json_t *mean_pods(const struct pod_change *first, const struct pod_change *end)
{
    if (first + 1 == end) {
        return json_integer(first->pods);
    }
    double pod_ms = 0;
    for (const struct pod_change *step = first; step < end; step++) {
        pod_ms += (double)step->pods * (double)(step[1].at_ms - step->at_ms);
    }
    return json_real(pod_ms / (double)(end->at_ms - first->at_ms));
}

/* Older steps are merged, keeping their pod-time. None is made wider than its age, so that little of it can
 * lie before an outage that it ends in. */
static json_t *steps_of(const struct pod_change *totals, size_t count)
{
    json_t *steps = json_array();
    for (size_t end = count, first = 0; end > 0; end = first) {
        first = end - 1;
        while (count - end >= EXACT_STEPS && first > 0 &&
               totals[end].at_ms - totals[first - 1].at_ms <= totals[count - 1].at_ms - totals[end].at_ms) {
            first--;
        }
        json_array_insert_new(steps, 0,
                              json_pack("[Io]", (json_int_t)totals[first].at_ms + HALF_SECOND_MS,
                                        mean_pods(totals + first, totals + end)));
    }
    return steps;
}

json_t *pod_history_finish(struct pod_history *history)
{
    if (!history->count) {
        return NULL;
    }
    json_t *by_set = json_object();
    struct pod_change *changes = history->changes;
    qsort(changes, history->count, sizeof(*changes), compare_changes);
    for (size_t first = 0, end = 0; first < history->count; first = end) {
        const char *set = changes[first].set;
        while (end < history->count && text_is(changes[end].set, set)) {
            end++;
        }
        json_object_set_new(by_set, set, steps_of(changes + first, accumulate(changes + first, end - first)));
    }
    free(changes);
    *history = (struct pod_history){0};
    return by_set;
}
