#include "test/unit/check.h"

#include "manager/workload/time_limit.h"

#define GRACE(seconds) "{template: {spec: {terminationGracePeriodSeconds: " #seconds "}}}"

static const struct limit_case {
    const char *name;
    const char *workload;
    int64_t deadline_s;
    int64_t want_s;
} cases[] = {
    {"no limit", "spec: {podSets: [{}]}", 0, 0},
    {"pods have 30 seconds to stop", "spec: {podSets: [{}]}", 60, 90},
    {"or the longest that one asks for", "spec: {podSets: [" GRACE(0) ", " GRACE(5) "]}", 60, 65},
    {"the shorter limit counts", "spec: {maximumExecutionTimeSeconds: 50}", 60, 50},
    {"earlier attempts have used some of it",
     "{spec: {maximumExecutionTimeSeconds: 100}, status: {accumulatedPastExecutionTimeSeconds: 70}}", 60, 30},
    {"a limit that is used up is still one",
     "{spec: {maximumExecutionTimeSeconds: 100}, status: {accumulatedPastExecutionTimeSeconds: 170}}", 0, 1},
    {"a deadline of centuries is none", "spec: {podSets: [{}]}", INT64_MAX - 1, 0},
};

static void check_case(void **state)
{
    const struct limit_case *c = *state;
    json_auto_t *workload = from_yaml(c->workload);
    assert_int_equal(workload_time_limit_ms(workload, c->deadline_s), c->want_s * 1000);
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
