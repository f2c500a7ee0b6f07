#include "manager/cli/job_pods.h"
#include "test/unit/check.h"

#define RUNS(name) "{name: " name ", phase: Running, containers: [{name: main, running: true}]}"
#define ENDED(name) "{name: " name ", phase: Failed, containers: [{name: main}]}"
#define LEAVES(name)                                                                                         \
    "{name: " name ", phase: Running, terminating: true, containers: [{name: main, running: true}]}"
#define PREPARES                                                                                             \
    "{name: a, phase: Pending, containers: [{name: fetch, running: true}, {name: main, waiting: "            \
    "PodInitializing}]}"

static const struct choice_case {
    const char *name;
    const char *parts;
    struct pod_choice choice;
    enum error_code code;
    const char *want; /* The Pod, or part of the error. */
} cases[] = {
    {"numbers in their order", "[{pods: [" RUNS("a-10") "," RUNS("a-9") "]}]", {0}, ERROR_NONE, "a-9"},
    {"parts before names",
     "[{name: q, pods: [" RUNS("a") "]}, {name: p, pods: [" RUNS("b") "]}]",
     {0},
     ERROR_NONE,
     "b"},
    {"one that runs and stays",
     "[{pods: [" ENDED("a") "," LEAVES("b") "," RUNS("c") "]}]",
     {0},
     ERROR_NONE,
     "c"},
    {"a leaving one by name", "[{pods: [" LEAVES("b") "," RUNS("c") "]}]", {.pod = "b"}, ERROR_NONE, "b"},
    {"an init container by name", "[{pods: [" PREPARES "]}]", {.container = "fetch"}, ERROR_NONE, "a"},
    {"a worker that answers", "[{error: lost}, {pods: [" RUNS("b") "]}]", {0}, ERROR_NONE, "b"},
    {"waits for init containers", "[{pods: [" PREPARES "]}]", {0}, ERROR_NOT_SENT, "a is PodInitializing"},
    {"waits for a replacement", "[{pods: [" ENDED("0") "," PREPARES "]}]", {0}, ERROR_NOT_SENT, "pod a is"},
    {"waits for a first pod", "[{state: Starting, note: none yet}]", {0}, ERROR_NOT_SENT, "none yet"},
    {"not for the queue", "[{state: Pending, note: not started}]", {0}, ERROR_NOT_FOUND, "not started"},
    {"nor for an ended pod", "[{pods: [" ENDED("a") "]}]", {0}, ERROR_INVALID, "pod a has Failed"},
    {"nor for a lost worker", "[{state: Running, error: lost}]", {0}, ERROR_INVALID, "lost"},
    {"nor for a wrong name",
     "[{state: Running, pods: [" RUNS("a") "]}]",
     {.pod = "b"},
     ERROR_NOT_FOUND,
     "no pod \"b\""},
};

static void check_case(void **state)
{
    const struct choice_case *row = *state;
    struct error err = {0};
    json_auto_t *listed = json_pack("{so}", "parts", from_yaml(row->parts));
    json_auto_t *pods = job_pods_choose(listed, &row->choice, &err);
    const json_t *pod = job_pods_pick(listed, pods, &row->choice, &err);
    assert_int_equal(err.code, row->code);
    if (pod) {
        assert_string_equal(jx_str(pod, "name"), row->want);
    } else {
        assert_contains(err.message, row->want);
    }
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
