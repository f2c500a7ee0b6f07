#include "test/unit/check.h"

#include "common/base/object.h"
#include "manager/cli/agent_manifests.h"
#include "manager/cli/format.h"
#include "manager/cli/print.h"
#include "manager/cli/yaml_writer.h"

static void a_table_aligns_characters_and_defuses_escapes(UNUSED void **state)
{
    struct table table = {0};
    table_head(&table, "NAME,STATE,MESSAGE");
    table_text(&table, "└─ é");
    table_state(&table, "Failed");
    table_text(&table, "a\033[2Jb\nc\xc2\x9b"
                       "d\xff");
    table_end_row(&table);
    table_cell(&table, "%s", "");
    table_text(&table, NULL);
    table_end_row(&table);
    AUTO_FREE char *text = table_take(&table, true);
    assert_string_equal(text, "NAME   STATE    MESSAGE\n"
                              "└─ é   \033[31mFailed\033[0m   a [2Jb c  d?\n"
                              "       -\n");
}

static void yaml_reads_back_as_the_same_value(UNUSED void **state)
{
    static const char source[] =
        "{\"texts\": [\"plain text\", \"\", \"true\", \"No\", \"null\", \"~\", \"1\", \"1e3\", \"a: b\", \"a "
        "#b\", \"- a\", "
        "\"end \", \"two\\nlines\\n\", \"\\u001b\\u007f\\u0085\\u2028\", \"é😀\", \"2026-01-01\"], "
        "\"y\": [1, 0.5, true, null], "
        "\"empty\": [{}, []], \"nested\": [[1, [2]], {\"a\": [{\"b\": {\"c\": 1}, \"d\": 2}], \"\": 3}]}";
    json_auto_t *value = jx_parse(source, strlen(source), NULL);
    AUTO_FREE char *text = yaml_write(value);
    assert_json(value, text);
    assert_contains(text, "texts:\n- plain text\n- \"\"\n");
}

static void amounts_and_ages_are_short(UNUSED void **state)
{
    json_auto_t *resources =
        from_yaml("{cpu: 1250m, nvidia.com/gpu: '2', amd.com/gpu: 3, example.com/fpga: 9}");
    assert_int_equal(resources_amount(resources, "gpu"), 5);
    assert_string_equal(format_amount("cpu", resources_amount(resources, "cpu")).text, "1.2");
    assert_string_equal(format_amount("gpu", 2048).text, "2048");
    assert_string_equal(format_amount("memory", INT64_C(1536) << 20).text, "1.5Gi");
    assert_string_equal(format_amount("memory", INT64_MAX).text, "8191.9Pi");
    assert_string_equal(format_age(-3).text, "0s");
    assert_string_equal(format_age(119).text, "119s");
    assert_string_equal(format_age(120).text, "2m");
    assert_string_equal(format_age(200000).text, "2d");
}

static void manifests_for_another_namespace_share_nothing_with_the_default(UNUSED void **state)
{
    struct error err = {0};
    json_auto_t *objects =
        agent_manifests(&(struct agent_setup){.namespace = "second", .extras = "all"}, &err);
    AUTO_FREE char *text = jx_dump(objects);
    assert_null(strstr(text, DEFAULT_NAMESPACE));
    assert_non_null(jx_find(objects, "roleRef.name", "davit-dispatcher-copy-dependencies-second"));
    JX_EACH (objects, object) {
        assert_true(text_is(object_namespace(object), "second") || text_ends(object_name(object), "second"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_aligns_characters_and_defuses_escapes),
        cmocka_unit_test(yaml_reads_back_as_the_same_value),
        cmocka_unit_test(amounts_and_ages_are_short),
        cmocka_unit_test(manifests_for_another_namespace_share_nothing_with_the_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
