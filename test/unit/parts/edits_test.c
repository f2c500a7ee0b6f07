#include "test/unit/parts/samples.h"

#include "manager/hyperjob/parts/edits.h"
#include "manager/hyperjob/parts/record.h"

#include "common/base/names.h"
#include "common/base/object.h"

#define W TASK("w", 4, 8)
#define REPLICAS(count) ONE_JOB("replicas: " #count, W)
#define STATIC(count, total) ONE_JOB("replicas: " #count ", splitPolicy: {accelerators: " #total "}", W)
#define AUTO(total) ONE_JOB("splitPolicy: {mode: auto, accelerators: " #total "}", W)
#define PLACED "{placements: {h-r-0: {worker: a}, h-r-1: {worker: b}}, splits: {r: [4, 4]}}"

static const struct edit {
    const char *name;
    const char *before;
    const char *after;
    const char *record;
    const char *refusal;
} edits[] = {
    {"anything goes before a start", REPLICAS(2), AUTO(8), "{}"},
    {"a part is added", REPLICAS(2), REPLICAS(3), PLACED},
    {"a part is removed", REPLICAS(2), REPLICAS(1), PLACED},
    {"replicas and total grow in step", STATIC(2, 64), STATIC(3, 96), PLACED},
    {"parts would be resized", STATIC(2, 64), STATIC(4, 64), PLACED, "would go from 4 to 2 pods"},
    {"the template changes", REPLICAS(2), ONE_JOB("replicas: 2", TASK("w", 4, 4)), PLACED, "cannot change"},
    {"an automatic total changes", AUTO(64), AUTO(72), PLACED, "is split already"},
    {"the mode changes", AUTO(64), STATIC(2, 64), PLACED, "is split already"},
    {"a plugin is added", REPLICAS(2), "plugins: {env: []}, " REPLICAS(2), PLACED, "spec.plugins: cannot"},
    {"the world size would change", "plugins: {env: []}, " REPLICAS(2), "plugins: {env: []}, " REPLICAS(3),
     PLACED, "world size"},
    {"maxDomains is raised", "maxDomains: 2, " REPLICAS(3), "maxDomains: 3, " REPLICAS(3), PLACED},
    {"maxDomains falls below use", REPLICAS(2), "maxDomains: 1, " REPLICAS(2), PLACED,
     "on 2 workers already"},
    {"a used cluster is excluded", REPLICAS(2), ONE_JOB("replicas: 2, clusterNames: [a]", W), PLACED,
     "h-r-1 is placed on b"},
};

static void check_edit(void **state)
{
    const struct edit *c = *state;
    AUTO_HYPERJOB *before = sample_read(c->before, NULL);
    AUTO_HYPERJOB *after = sample_read(c->after, NULL);
    json_auto_t *record = from_yaml(c->record);
    struct error err = {0};
    assert_int_equal(edits_check(before, after, record, &err), !c->refusal);
    assert_contains(err.message, text_or(c->refusal, ""));
}

static void a_finished_hyperjob_takes_no_edit(UNUSED void **state)
{
    AUTO_HYPERJOB *before = sample_read(REPLICAS(2), NULL);
    AUTO_HYPERJOB *after = sample_read(REPLICAS(3), NULL);
    jx_set(before->object, "status", from_yaml("{conditions: [{type: Completed, status: 'True'}]}"));
    struct error err = {0};
    assert_true(edits_check(before, before, NULL, &err));
    assert_false(edits_check(before, after, NULL, &err));
    assert_contains(err.message, "has finished");
}

static void a_record_is_believed_only_for_its_own_hyperjob(UNUSED void **state)
{
    json_auto_t *object = sample_object(REPLICAS(1), NULL);
    object_set_annotation(object, ANNOTATION_PARTS,
                          "{\"version\":1,\"uid\":\"u1\",\"results\":{\"h-r-0\":{}}}");
    json_auto_t *own = record_read(object, NULL);
    assert_true(record_started(own));
    jx_set(object, "metadata.uid", jx_text("u2"));
    json_auto_t *copied = record_read(object, NULL);
    assert_json(copied, "{version: 1, uid: u2}");
    object_set_annotation(object, ANNOTATION_PARTS, "{\"version\":4}");
    struct error err = {0};
    assert_null(record_read(object, &err));
    assert_contains(err.message, "newer Davit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_finished_hyperjob_takes_no_edit),
                                       cmocka_unit_test(a_record_is_believed_only_for_its_own_hyperjob)};
    return RUN_CASES(edits, check_edit) + cmocka_run_group_tests(tests, NULL, NULL);
}
