#include "manager/webhook/json_patch.h"

#include "test/unit/check.h"

static const struct patch_case {
    const char *name;
    const char *from;
    const char *to;
    const char *want;
} cases[] = {
    {"equal objects", "{a: [1]}", "{a: [1]}", "[]"},
    {"a key is escaped", "{l: {}}", "{l: {x/y~: v}}", "[{op: add, path: /l/x~1y~0, value: v}]"},
    {"a removal", "{a: 1, b: null}", "{a: 1}", "[{op: remove, path: /b}]"},
    {"inside an array", "{a: [{}, {b: 1}]}", "{a: [{}, {b: 2}]}", "[{op: replace, path: /a/1/b, value: 2}]"},
    {"an array that grew", "{a: [1]}", "{a: [1, 2]}", "[{op: replace, path: /a, value: [1, 2]}]"},
    {"another type", "{a: null}", "{a: {b: 1}}", "[{op: replace, path: /a, value: {b: 1}}]"},
};

static void check_case(void **state)
{
    const struct patch_case *row = *state;
    json_auto_t *from = from_yaml(row->from);
    json_auto_t *to = from_yaml(row->to);
    json_auto_t *patch = json_patch_between(from, to);
    assert_json(patch, row->want);
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
