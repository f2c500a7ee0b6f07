#include "common/base/flags.h"

#include "test/unit/check.h"

static const struct flags_case {
    const char *name;
    const char *words;
    enum flags_result result;
    const char *want; /* The values, or part of the error. */
} cases[] = {
    {"defaults", "p", FLAGS_PARSED, "[d, true, 0, 60000, [], []]"},
    {"both long forms", "p,--name=a=b,--wait,1.5s,--count,-1", FLAGS_PARSED, "[a=b, true, -1, 1500, [], []]"},
    {"a joined letter", "p,-nx", FLAGS_PARSED, "[x, true, 0, 60000, [], []]"},
    {"a switch takes no word", "p,--on=false,--on,false", FLAGS_PARSED, "[d, true, 0, 60000, [], ['false']]"},
    {"letters stand together", "p,--on=false,-oon,x", FLAGS_PARSED, "[x, true, 0, 60000, [], []]"},
    {"a letter's switch takes a value", "p,-o=false", FLAGS_PARSED, "[d, false, 0, 60000, [], []]"},
    {"a list grows", "p,--item=a,--item,b,--on=false", FLAGS_PARSED, "[d, false, 0, 60000, [a, b], []]"},
    {"two dashes end the flags", "p,x,--,--help", FLAGS_PARSED, "[d, true, 0, 60000, [], [x, --help]]"},
    {"help", "p,-h", FLAGS_HELP, ""},
    {"version", "p,--version", FLAGS_VERSION, ""},
    {"an unknown flag", "p,--nam=x", FLAGS_REFUSED, "unknown flag --nam"},
    {"a missing value", "p,-n", FLAGS_REFUSED, "-n needs a value"},
    {"a duration without a unit", "p,--wait=15", FLAGS_REFUSED, "such as 30s"},
    {"a switch in other words", "p,--on=maybe", FLAGS_REFUSED, "true or false"},
};

static void check_case(void **state)
{
    const struct flags_case *row = *state;
    json_auto_t *words = jx_split(row->words);
    char *argv[10];
    JX_EACH (words, word) {
        argv[JX_INDEX(word)] = (char *)json_string_value(word);
    }
    const char *name = "d";
    bool on = true;
    int64_t count = 0;
    int64_t wait_ms = 60000;
    json_auto_t *items = json_array();
    json_auto_t *arguments = json_array();
    const struct flag flags[] = {{"name", "TEXT", "A name", 'n', .text = &name},
                                 {"on", NULL, "A switch", 'o', .on = &on},
                                 {"count", "N", "A count", .number = &count},
                                 {"wait", "DURATION", "A wait", .duration_ms = &wait_ms},
                                 {"item", "TEXT", "Items", .list = items}};
    struct command_line line = {"p", .flags = flags, .count = COUNT_OF(flags), .arguments = arguments};
    AUTO_FREE char *help = flags_help(&line);
    assert_contains(help, "  -n, --name TEXT\n        A name (default d)\n");
    struct error err = {0};
    assert_int_equal(flags_parse(&line, (int)json_array_size(words), argv, &err), row->result);
    if (row->result == FLAGS_PARSED) {
        json_auto_t *got =
            json_pack("[s b I I O O]", name, on, (json_int_t)count, (json_int_t)wait_ms, items, arguments);
        assert_json(got, row->want);
    } else {
        assert_contains(err.message, row->want);
    }
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
