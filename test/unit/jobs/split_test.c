#include "test/unit/check.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/jobs/split/plan.h"
#include "manager/jobs/split/record.h"

static const struct cut_case {
    const char *name;
    const char *completed;
    int64_t keep;
    int64_t end;
} cuts[] = {
    {"an untouched batch keeps its first indexes", "", 2, 12},
    {"finished ones do not count", "10-13", 1, 15},
    {"a gap counts first", "10,12-14", 2, 16},
    {"finished indexes are never given up", "19", 1, 20},
    {"no more is kept than there is", "10-17", 5, 20},
};

static void check_cut(void **state)
{
    const struct cut_case *c = *state;
    AUTO_SLOT_COPY copy = {.batch = {10, 20}};
    indexes_add_text(&copy.completed, c->completed, copy.batch);
    indexes_sort(&copy.completed);
    assert_int_equal(slot_copy_end_after(&copy, c->keep), c->end);
}

static void a_copy_is_told_that_all_other_indexes_are_completed(UNUSED void **state)
{
    json_auto_t *job = from_yaml("spec: {completions: 30}");
    AUTO_INDEXES done = {0};
    indexes_add_text(&done, "11", ALL_INDEXES);
    json_auto_t *seed = split_seed(job, (struct index_range){10, 20}, &done, 0, 0);
    assert_string_equal(jx_str(seed, "completedIndexes"), "0-9,11,20-29");
    json_auto_t *patch = split_shorten(seed, 15);
    assert_string_equal(jx_str(patch, "completedIndexes"), "0-9,11,15-29");
    assert_int_equal(jx_int(patch, "succeeded", 0), 26);
    struct index_range batch = {0};
    assert_true(split_batch_in(patch, &batch) && batch.first == 10 && batch.end == 15);
}

static void the_widest_record_fits_its_annotation_and_reads_back(UNUSED void **state)
{
    json_auto_t *job = from_yaml("metadata: {uid: 3f2b8c1e-5d4a-4b6f-9e7d-0a1b2c3d4e5f}");
    json_auto_t *workers = json_array();
    for (int i = 0; i < 100; i++) {
        json_array_append_new(workers, json_pack("[oi]", jx_textf("%063d", i), 100000));
    }
    AUTO_FREE struct slot *slots = xcalloc(SPLIT_MAX_PODS, sizeof(*slots));
    AUTO_FREE struct slot **all = xcalloc(SPLIT_MAX_PODS, sizeof(struct slot *));
    AUTO_FREE struct batch *batches = xcalloc(SPLIT_MAX_PODS, sizeof(*batches));
    for (int i = 0; i < SPLIT_MAX_PODS; i++) {
        all[i] = &slots[i];
        slots[i].number = 1000000 + i;
        batches[i] = (struct batch){
            attempt_tag("3f2b8c1e-5d4a-4b6f-9e7d-0a1b2c3d4e5f-10"), 99, {100000000, 100100000}, 100000};
    }
    AUTO_FREE char *text = split_record_text(job, workers, all, batches, SPLIT_MAX_PODS);
    assert_true(strlen(text) < SPLIT_RECORD_BYTES);
    object_set_annotation(job, ANNOTATION_BATCHES, text);
    json_auto_t *record = split_record_read(job, NULL);
    struct batch read = split_record_batch(jx_get(record, "slots.1000007"));
    assert_memory_equal(&read, &batches[7], sizeof(read));

    object_set_annotation(job, ANNOTATION_BATCHES, "{\"version\":2,\"workers\":[]}");
    assert_null(split_record_read(job, NULL));
}

static void a_hundred_thousand_indexes_that_end_by_turns_fit_in_the_status(UNUSED void **state)
{
    json_auto_t *job =
        from_yaml("spec: {completionMode: Indexed, completions: 100000, backoffLimitPerIndex: 0}");
    struct split_tally tally = {0};
    for (int64_t index = 0; index < 100000; index++) {
        indexes_add(index % 2 ? &tally.failed_indexes : &tally.completed,
                    (struct index_range){index, index + 1});
    }
    split_tally_settle(&tally, &(struct split_tally){0});
    json_auto_t *status = split_status(job, &tally, 1000);
    split_tally_clear(&tally);
    AUTO_FREE char *text = jx_dump(status);
    assert_true(jx_is(condition_find(status, "Failed"), "reason", "FailedIndexes"));
    assert_int_equal(jx_int(status, "succeeded", 0), 50000);
    assert_true(strlen(text) + SPLIT_RECORD_BYTES < 1 << 20);
}

static const struct policy_case {
    const char *name;
    const char *rule;
    bool met;
} policies[] = {
    {"a count alone", "{succeededCount: 4}", true},
    {"too high a count", "{succeededCount: 5}", false},
    {"all of some indexes", "{succeededIndexes: '1,2,7'}", true},
    {"one of which is missing", "{succeededIndexes: '1-3'}", false},
    {"a count of some", "{succeededIndexes: '2-8', succeededCount: 2}", true},
    {"others do not count", "{succeededIndexes: '2-8', succeededCount: 3}", false},
};

static void check_policy(void **state)
{
    const struct policy_case *c = *state;
    AUTO_FREE char *text =
        xasprintf("{spec: {completionMode: Indexed, completions: 9, successPolicy: {rules: [%s]}},"
                  " status: {completedIndexes: '0-2,7'}}",
                  c->rule);
    json_auto_t *job = from_yaml(text);
    struct split_tally tally = split_tally_read(job);
    tally.has_copies = true;
    json_auto_t *status = split_status(job, &tally, 1000);
    split_tally_clear(&tally);
    assert_int_equal(condition_true(status, "SuccessCriteriaMet"), c->met);
    assert_false(condition_true(status, "Complete"));
}

static void a_pod_that_is_stopped_as_the_job_ends_completes_no_index(UNUSED void **state)
{
    json_auto_t *job =
        from_yaml("{spec: {completions: 6}, status: {conditions: [{type: FailureTarget, status: 'True'}]}}");
    AUTO_INDEXES done = {0};
    indexes_add_text(&done, "3", ALL_INDEXES);
    json_auto_t *status = split_seed(job, (struct index_range){3, 5}, &done, 0, 0);
    struct copy_object object = {.api_version = "batch/v1", .kind = "Job", .status = status};
    struct copy_report report = {.objects = &object, .object_count = 1};
    AUTO_SLOT_COPY running = slot_copy_read(job, &report);
    assert_int_equal(indexes_count(&running.completed, ALL_INDEXES), 1);

    json_array_append_new(jx_get(status, "conditions"),
                          from_yaml("{type: FailureTarget, status: 'True', reason: DeadlineExceeded}"));
    AUTO_SLOT_COPY stopped = slot_copy_read(job, &report);
    assert_int_equal(indexes_count(&stopped.completed, ALL_INDEXES), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_is_told_that_all_other_indexes_are_completed),
        cmocka_unit_test(the_widest_record_fits_its_annotation_and_reads_back),
        cmocka_unit_test(a_pod_that_is_stopped_as_the_job_ends_completes_no_index),
        cmocka_unit_test(a_hundred_thousand_indexes_that_end_by_turns_fit_in_the_status),
    };
    return RUN_CASES(cuts, check_cut) + RUN_CASES(policies, check_policy) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
