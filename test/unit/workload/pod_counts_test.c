/* How many pods hold quota, as a job's pods end and as it is resized. */
#include "test/unit/check.h"

#include "manager/workload/pod_counts.h"

static const struct pod_counts_case {
    const char *name;
    struct {
        int asked;
        int granted;
        int reclaimable;
        int done; /* How many of those asked for it no longer needs. */
        int live;
        int min_count;
        int terminating;
    } given;
    int want_settled; /* Charged before its copy has taken the count. */
    struct resize want;
} cases[] = {
    {"finished pods give back their quota", {6, 6, 0, 4, 2}, 2, {0, 6, 2}},
    {"but not while as many still live", {6, 6, 0, 4, 3}, 3, {0, 6, 3}},
    {"a cut after successes keeps the rest charged", {3, 6, 4, 1, 2}, 2, {0, 3, 2}},
    {"growing back needs no further quota for them", {6, 3, 1, 4, 2}, 2, {0, 6, 2}},
    {"a cut frees only what is gone", {0, 4, 0, 0, 3}, 4, {0, 3, 3}},
    {"and all once all is", {0, 3, 0, 0, 0}, 3, {0, 0, 0}},
    {"a shed pod that still stops leaves quota for a failed one's replacement",
     {1, 2, 0, 0, 1, 0, 1},
     2,
     {0, 2, 2}},
    {"also near the end of the work", {2, 2, 0, 1, 1, 0, 1}, 2, {0, 2, 2}},
    {"but asks for none that it lacks", {3, 3, 0, 0, 3, 0, 1}, 3, {0, 3, 3}},
    {"growth after successes queues for the work that is added", {6, 4, 3, 3, 1}, 1, {2, 6, 3}},
    {"a set that was admitted in part is charged for what it runs", {4, 2, 0, 1, 2, 1}, 2, {0, 2, 2}},
    {"and for less at its end", {4, 2, 1, 3, 1, 1}, 1, {0, 2, 1}},
    {"a stored count that leaves live pods out is put right", {3, 3, 3, 1, 2}, 2, {2, 3, 2}},
    {"a pod and its replacement are both charged", {4, 4, 0, 0, 5}, 4, {0, 5, 5}},
    {"which is no way to be granted more", {8, 4, 0, 0, 5}, 4, {4, 8, 8}},
};

static void check_case(void **state)
{
    const struct pod_counts_case *c = *state;
    AUTO_FREE char *text = xasprintf(
        "{spec: {podSets: [{name: main, count: %d, minCount: %d}]}, done: [{name: main, count: %d}],"
        " pods: {terminating: %d, sets: {main: %d}},"
        " status: {clusterName: w, reclaimablePods: [{name: main, count: %d}],"
        " admission: {podSetAssignments: [{name: main, count: %d}]}}}",
        c->given.asked, c->given.min_count, c->given.done, c->given.terminating, c->given.live,
        c->given.reclaimable, c->given.granted);
    json_auto_t *workload = from_yaml(text);
    json_t *status = jx_get(workload, "status");
    const json_t *pod_set = jx_get(workload, "spec.podSets.0");
    AUTO_REPORT *report = copy_report_read(json_incref(workload));
    struct pod_counts pod_counts = pod_counts_of(workload, pod_set, jx_get(workload, "done"), &report->pods);
    struct resize resize = pod_counts_resize(&pod_counts);
    assert_memory_equal(&resize, &c->want, sizeof(resize));

    pod_counts_settle(&pod_counts, status);
    assert_int_equal(pod_counts_of(workload, pod_set, NULL, &report->pods).charged, c->want_settled);

    jx_set(jx_get(status, "admission.podSetAssignments.0"), "count", json_integer(resize.granted));
    pod_counts_store(&pod_counts, &resize, status);
    pod_counts = pod_counts_of(workload, pod_set, jx_get(workload, "done"), &report->pods);
    assert_int_equal(pod_counts.charged, c->want.charged);
    assert_false(pod_counts_settle(&pod_counts, status));
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
