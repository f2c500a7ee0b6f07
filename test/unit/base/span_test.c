#include "test/unit/check.h"

#include "common/base/span.h"

static const struct row {
    const char *name;
    const char *text;
    const char *want; /* The text of member b of member a. */
} cases[] = {
    {"a nested member", "{\"a\":{\"b\":[1,{\"c\":2}],\"d\":3}}", "[1,{\"c\":2}]"},
    {"with blanks", " {\n\"z\" : 1 , \"a\" : { \"b\" :7} }", "7"},
    {"not inside a string", "{\"z\":\"\\\",\\\"a\\\":{\\\"b\\\":1}\\\\\",\"a\":{\"b\":2}}", "2"},
    {"not at another depth", "{\"z\":{\"a\":{\"b\":1}},\"a\":{\"c\":{\"b\":2}}}", ""},
    {"not by the start of its name", "{\"a\":{\"bb\":1,\"b\":\"}\"}}", "\"}\""},
    {"not after an empty object", "{\"a\":{},\"b\":1}", ""},
    {"not after the object's end", "{\"a\":{\"c\":1},\"b\":2}", ""},
    {"not after what is no object", "{\"a\":null,\"c\":{\"b\":1}}", ""},
    {"not in an array", "[{\"a\":{\"b\":1}}]", ""},
};

static void check_case(void **state)
{
    const struct row *row = *state;
    for (size_t length = 0; length <= strlen(row->text); length++) {
        /* Without a NUL after it, so that ASan sees any read beyond. */
        AUTO_FREE char *text = memcpy(xmalloc(length), row->text, length);
        struct span found = span_member(span_from_member((struct span){text, length}, "a"), "b");
        AUTO_FREE char *got = xstrndup(found.text, found.length);
        if (*got || length == strlen(row->text)) {
            assert_string_equal(got, row->want);
        }
    }
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
