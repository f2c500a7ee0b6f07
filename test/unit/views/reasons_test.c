#include "test/unit/check.h"

#include "manager/views/reasons.h"

#define TWO_FAILED                                                                                           \
    "attempts: [{attempt: 1, failedPods: [{pod: a, reason: OOMKilled}, {pod: b, node: x, exitCode: 1, "      \
    "reason: Error}]}]"

static const struct reasons_case {
    const char *name;
    const char *part;
    const char *headline;
    const char *reasons;
} cases[] = {
    {"the last retry ended a Job", "{state: Failed, message: BackoffLimitExceeded, " TWO_FAILED "}",
     "Error in pod b on node x, exit code 1", "[BackoffLimitExceeded]"},
    {"the first pod brought down the others", "{state: Failed, message: lost, " TWO_FAILED "}",
     "OOMKilled in pod a", "[lost]"},
    {"a deadline outranks failed pods", "{state: Failed, message: DeadlineExceeded, " TWO_FAILED "}",
     "DeadlineExceeded"},
    {"a check is named",
     "{state: Pending, message: checks, why: {checks: [{name: c, state: Pending, message: m}]}}",
     "AdmissionCheck c is Pending: m", "[checks]"},
    {"the scheduler's long message is not repeated", "{headline: short, message: long, why: {quota: [q]}}",
     "short", "[q]"},
    {"what a headline leaves out follows it", "{message: \"a\\nb\"}", "a ...", "[\"a\\nb\"]"},
    {"an eviction from before there were records",
     "{message: m, evictions: 2, lastEviction: e, attempts: [{attempt: 3}]}", "m",
     "['Its last eviction: e']"},
};

static void check_case(void **state)
{
    const struct reasons_case *c = *state;
    json_auto_t *part = from_yaml(c->part);
    reasons_of_part(part);
    assert_string_equal(jx_str(part, "headline"), c->headline);
    assert_json(jx_array(part, "reasons"), text_or(c->reasons, "[]"));
}

static void like_refusals_are_one_entry(UNUSED void **state)
{
    json_auto_t *timeline =
        reasons_timeline(from_yaml("[{attempt: 1, reason: R}, {attempt: 2, reason: R}, {attempt: 3, reason: "
                                   "R, ended: t}, {attempt: 7, reason: R}, {attempt: 8}]"),
                         "Starting");
    assert_json(timeline, "[{attempt: 1, through: 3, reason: R, outcome: R, ended: t}, {attempt: 7, reason: "
                          "R, outcome: R}, {attempt: 8, outcome: Starting}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(like_refusals_are_one_entry)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
