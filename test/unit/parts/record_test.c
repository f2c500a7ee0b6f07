/* How large a HyperJob may be, and that its record has room for that. */
#include "test/unit/parts/samples.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/hyperjob/parts/bulk.h"
#include "manager/hyperjob/parts/record.h"

#define RESOURCES                                                                                            \
    "cpu: 96, memory: 900Gi, ephemeral-storage: 500Gi, hugepages-2Mi: 5Gi, " GPU                             \
    ": 8, vpc.amazonaws.com/efa: 32"
#define WIDE_TASKS(name, replicas)                                                                           \
    "{name: " name ", replicas: " replicas                                                                   \
    ", template: {spec: {containers: [{name: c, image: i, resources: {limits: {" RESOURCES "}}}]}}}"
#define WIDE_TASK(name) WIDE_TASKS(name, "1")
#define FLAVOR "h100-reserved-us-east-1a"

static json_t *read_back(const char *text, struct error *err)
{
    json_auto_t *object = sample_object("", NULL);
    object_set_annotation(object, ANNOTATION_PARTS, text);
    return record_read(object, err);
}

/* No two parts use the same amounts. */
static json_t *assignment(const char *name, size_t part)
{
    json_auto_t *resources = from_yaml("{" RESOURCES "}");
    json_t *made = json_pack("{ss si s{} s{}}", "name", name, "count", 1, "flavors", "resourceUsage");
    JX_EACH_KEY (resources, resource, ignored) {
        json_object_set_new(jx_get(made, "flavors"), resource, jx_text(FLAVOR));
        json_object_set_new(jx_get(made, "resourceUsage"), resource, jx_textf("%zu000Gi", part + 1));
    }
    return made;
}

static void the_most_parts_with_two_tasks_and_six_resources_fit_in_an_annotation(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob =
        sample_read(ONE_JOB("replicas: 256", WIDE_TASK("leader") ", " WIDE_TASK("worker")), NULL);
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *record = record_read(hyperjob->object, NULL);
    for (size_t i = 0; i < layout.count; i++) {
        json_object_set_new(jx_object(record, "placements"), layout.parts[i].name,
                            json_pack("{ss ss s{ss s[oo]}}", "attempt",
                                      "11111111-2222-3333-4444-555555555555-0", "worker", "us-east",
                                      "admission", "clusterQueue", "research", "podSetAssignments",
                                      assignment("leader", i), assignment("worker", i)));
    }
    AUTO_FREE char *text = record_text(record);
    size_t reserved = record_bytes(
        &layout,
        (struct record_names){.cluster_queue = 8, .flavor = strlen(FLAVOR), .flavors = 1, .worker = 7});
    assert_in_range(strlen(text), 1, reserved);
    assert_in_range(reserved, 1, 200 << 10);
    json_auto_t *back = read_back(text, NULL);
    assert_true(json_equal(back, record));
}

/* Each of its pods has a node of its own, with a name such as GKE gives. */
static json_t *spread_assignment(size_t part, int pods)
{
    json_t *made = assignment("worker", part);
    json_t *nodes = json_array();
    for (int i = 0; i < pods; i++) {
        json_array_append_new(nodes, jx_textf("gke-research-us-east-h100-pool-%08zx-%04d", part, i));
    }
    jx_set(made, "topologyAssignment",
           json_pack("{s[s] s[{si s[{s{so}}] s{si}}]}", "levels", "kubernetes.io/hostname", "slices",
                     "domainCount", pods, "valuesPerLevel", "individual", "roots", nodes, "podCounts",
                     "universal", 1));
    return made;
}

static void room_is_kept_for_the_nodes_of_topology_assignments(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(ONE_JOB("replicas: 32", WIDE_TASKS("worker", "64")), NULL);
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *record = record_read(hyperjob->object, NULL);
    for (size_t i = 0; i < layout.count; i++) {
        json_object_set_new(jx_object(record, "placements"), layout.parts[i].name,
                            json_pack("{s{ss s[o]}}", "admission", "clusterQueue", "research",
                                      "podSetAssignments", spread_assignment(i, 64)));
    }
    AUTO_FREE char *text = record_text(record);
    size_t reserved =
        record_bytes(&layout, (struct record_names){8, strlen(FLAVOR), 1, 7, .has_topology = true});
    assert_in_range(reserved, strlen(text), strlen(text) * 3 / 2);
}

#define SPELLED_OUT                                                                                          \
    "{\"version\":1,\"uid\":\"u1\",\"placements\":{\"h-r-0\":{\"attempt\":\"a-0\",\"admission\":{"           \
    "\"clusterQueue\":\"q\","                                                                                \
    "\"podSetAssignments\":[{\"name\":\"w\",\"count\":2,\"flavors\":{\"cpu\":\"f\"},\"resourceUsage\":{"     \
    "\"cpu\":\"4\"}}]}}}}"
#define PACKED(admission)                                                                                    \
    "{\"version\":2,\"uid\":\"u1\",\"placements\":{\"h-r-0\":{\"attempt\":\"a-0\",\"admission\":" admission  \
    "}},"                                                                                                    \
    "\"charges\":[[\"cpu\",\"f\"]]}"

static void both_versions_say_the_same(UNUSED void **state)
{
    json_auto_t *first = read_back(SPELLED_OUT, NULL);
    json_auto_t *second = read_back(PACKED("[\"q\",[\"w\",2,0,\"4\"]]"), NULL);
    assert_json(first, SPELLED_OUT);
    assert_json(second, SPELLED_OUT);
    AUTO_FREE char *text = record_text(first);
    assert_string_equal(text, PACKED("[\"q\",[\"w\",2,0,\"4\"]]"));
}

static void a_topology_assignment_survives_as_version_3(UNUSED void **state)
{
    json_auto_t *record = read_back(SPELLED_OUT, NULL);
    jx_set(record, "placements.h-r-0.admission.podSetAssignments.0.topologyAssignment",
           from_yaml("{levels: [rack], slices: [{domainCount: 1}]}"));
    AUTO_FREE char *text = record_text(record);
    assert_contains(text, "\"version\":3");
    json_auto_t *back = read_back(text, NULL);
    assert_true(json_equal(back, record));
}

static void a_damaged_admission_makes_the_record_unreadable(UNUSED void **state)
{
    static const char *const damaged[] = {PACKED("{}"), PACKED("[\"q\",7]"),
                                          PACKED("[\"q\",[\"w\",2,1,\"4\"]]"), PACKED("[\"q\",[\"w\",2,0]]")};
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        struct error err = {0};
        assert_null(read_back(damaged[i], &err));
        assert_contains(err.message, "damaged");
    }
}

static json_t *container_of(const json_t *object)
{
    return jx_get(object, "spec.replicatedJobs.0.templateSpec.tasks.0.template.spec.containers.0");
}

static void a_template_counts_once_for_each_part(UNUSED void **state)
{
    json_auto_t *few = sample_object(ONE_JOB("replicas: 8", TASK("w", 1, 8)), NULL);
    jx_set(container_of(few), "args", json_pack("[o]", jx_textf("%*s", 40 << 10, "")));
    json_auto_t *many = jx_clone(few);
    jx_set(many, "spec.replicatedJobs.0.replicas", json_integer(256));
    struct error err = {0};
    assert_true(hyperjob_check_bulk(few, NULL, &err));
    assert_false(hyperjob_check_bulk(many, few, &err));
    assert_contains(err.message, "bytes; the limit is 8388608");
    assert_true(hyperjob_check_bulk(many, many, NULL));

    jx_set(container_of(many), "args", NULL);
    for (int i = 0; i < 1000; i++) {
        json_array_append_new(jx_array(container_of(many), "args"), jx_text("x"));
    }
    assert_false(hyperjob_check_bulk(many, NULL, &err));
    assert_contains(err.message, "JSON values; the limit is 250000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_most_parts_with_two_tasks_and_six_resources_fit_in_an_annotation),
        cmocka_unit_test(room_is_kept_for_the_nodes_of_topology_assignments),
        cmocka_unit_test(both_versions_say_the_same),
        cmocka_unit_test(a_topology_assignment_survives_as_version_3),
        cmocka_unit_test(a_damaged_admission_makes_the_record_unreadable),
        cmocka_unit_test(a_template_counts_once_for_each_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
