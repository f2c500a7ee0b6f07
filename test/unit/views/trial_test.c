#include "test/unit/check.h"

#include "manager/views/views.h"

static const char *result_of(int status, enum error_code code)
{
    struct error err = {.code = code};
    return trial_result(&(struct kube_reply){.err = code ? &err : NULL, .status = status});
}

static void an_answer_is_the_workers_verdict(UNUSED void **state)
{
    assert_string_equal(result_of(201, ERROR_NONE), "Accepted");
    assert_string_equal(result_of(404, ERROR_NOT_FOUND), "NoNamespace");
    assert_string_equal(result_of(403, ERROR_FORBIDDEN), "Refused");
    assert_string_equal(result_of(500, ERROR_NO_ANSWER), "Refused"); /* One of its webhooks is down. */
}

static void silence_is_no_refusal(UNUSED void **state)
{
    assert_string_equal(result_of(0, ERROR_NO_ANSWER), "Unreachable");
    assert_string_equal(result_of(0, ERROR_NOT_SENT), "Unreachable");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_answer_is_the_workers_verdict),
                                       cmocka_unit_test(silence_is_no_refusal)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
