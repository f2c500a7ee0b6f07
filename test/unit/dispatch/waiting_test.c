#include "test/unit/check.h"

#include "manager/dispatch/copy/waiting.h"

static const struct patience_case {
    const char *name;
    struct waiting_target target;
    int64_t want_ms;
} cases[] = {
    {"a worker without Kueue is sure to start it", {false, 0}, WAITING_AFTER_MS},
    {"another Kueue is tried soon", {true, 0}, 10000},
    {"but again only much later", {true, 1}, 300000},
    {"and later still each time", {true, 3}, 1200000},
    {"as is a worker that has refused it", {false, 1}, 300000},
    {"unless quota has come free there", {true, 1, true}, 10000},
    {"which may go to others, so that wait doubles too", {true, 4, true}, 80000},
    {"the wait never wraps round", {true, 1000}, INT64_C(300000) << 20},
};

static void check_case(void **state)
{
    const struct patience_case *c = *state;
    assert_int_equal(waiting_patience_ms(c->target), c->want_ms);
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
