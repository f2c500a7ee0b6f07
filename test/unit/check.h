/* What every unit test includes: cmocka with its prerequisites, and JSON written as YAML. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/base/alloc.h"
#include "common/base/jx.h"
#include "common/base/yaml.h"

/* A new reference to what the YAML text says. */
static inline json_t *from_yaml(const char *text)
{
    struct error err = {0};
    json_t *value = yaml_to_json(text, strlen(text), &err);
    if (!value) {
        fail_msg("bad YAML in the test: %s", err.message);
    }
    return value;
}

static inline void assert_json(const json_t *got, const char *want_yaml)
{
    json_auto_t *want = from_yaml(want_yaml);
    if (!json_equal(got, want)) {
        fail_msg("\n got %s\nwant %s", jx_dump(got), jx_dump(want));
    }
}

static inline void assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part)) {
        fail_msg("\"%s\" lacks \"%s\"", text ? text : "(null)", part);
    }
}

/* Runs each row of a table as a test of its own. A row's `name` is the test's; *state is the row. */
#define RUN_CASES(cases, check)                                                                              \
    ({                                                                                                       \
        struct CMUnitTest rows[COUNT_OF(cases)];                                                             \
        for (size_t row = 0; row < COUNT_OF(cases); row++) {                                                 \
            rows[row] = (struct CMUnitTest){                                                                 \
                .name = (cases)[row].name, .test_func = (check), .initial_state = (void *)&(cases)[row]};    \
        }                                                                                                    \
        cmocka_run_group_tests_name(#cases, rows, NULL, NULL);                                               \
    })
