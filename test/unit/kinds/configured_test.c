#include "test/unit/kinds/samples.h"

#include "common/kinds/abilities.h"

static const char description[] = "{group: example.com, version: v1, kind: Sweep, managedByPath: "
                                  ".spec.managedBy, suspendPath: spec.paused, "
                                  "ttlPath: spec.ttl, editablePaths: [spec.budget], ready: {condition: "
                                  "Ready}, succeeded: {condition: Done}, "
                                  "failed: {path: status.phase, values: [Broken, Lost]}, "
                                  "podSets: [{name: driver, templatePath: 'spec.drivers[0]'}, {name: extra, "
                                  "templatePath: spec.extra, optional: true}, "
                                  "{eachPath: spec.pools, templatePath: pod, countPath: size}]}";

static void a_described_kind_works_like_any_other(UNUSED void **state)
{
    json_auto_t *entry = from_yaml(description);
    struct error err = {0};
    assert_true(kinds_add(entry, &err));
    assert_false(kinds_add(entry, &err));
    assert_contains(err.message, "already known");

    json_auto_t *job =
        from_yaml(OBJECT("example.com/v1", "Sweep", "",
                         "managedBy: m, paused: true, ttl: 3, budget: 5, drivers: [" ONE_CPU "], "
                         "pools: [{name: a, size: 4, pod: " TWO_CPUS "}]"));
    const struct job_kind *kind = kind_of(job);
    assert_string_equal(kind->resource, "sweeps");
    json_auto_t *sets = job_pod_sets(kind, job, NULL, NULL);
    AUTO_FREE char *summary = pod_sets_summary(sets);
    assert_string_equal(summary, "driver 1x1, a 4x2");
    assert_int_equal(job_ttl_ms(kind, job), 3000);

    json_auto_t *objects = build_sample(job, "{}", NULL);
    const json_t *copy = json_array_get(objects, 0);
    assert_false(jx_get(copy, "spec.managedBy") || jx_get(copy, "spec.ttl") || job_suspended(kind, copy));
    json_auto_t *patch = copy_editable(kind, copy);
    assert_json(patch, "{spec: {budget: 5}}");

    json_auto_t *done = from_yaml("{conditions: [{type: Done, status: 'True'}]}");
    assert_int_equal(job_state(kind, job, done).outcome, JOB_SUCCEEDED);
    json_auto_t *failed = from_yaml("{phase: Lost}");
    assert_int_equal(job_state(kind, job, failed).outcome, JOB_FAILED);
    json_auto_t *apis = abilities_of_interest();
    assert_json(jx_find(apis, "kind", "Sweep"),
                "{apiVersion: example.com/v1, kind: Sweep, resource: sweeps, watch: true}");
}

static const struct fault_case {
    const char *name;
    const char *change;
    const char *want;
} faults[] = {
    {"a missing path", "{suspendPath: null}", "suspendPath: is required"},
    {"a misspelt field", "{podSets: [{templatePath: a, countpath: b}]}",
     "podSets[0]: countpath: unknown field"},
    {"a wrong type", "{podSets: a}", "podSets: must be a list"},
    {"no pod sets", "{podSets: []}", "podSets: at least one"},
    {"a path outside the status", "{failed: {path: spec.phase}}", "failed: give either a condition"},
};

static void check_fault(void **state)
{
    const struct fault_case *c = *state;
    json_auto_t *entry = from_yaml(description);
    json_auto_t *change = from_yaml(c->change);
    jx_merge(entry, change);
    struct error err = {0};
    assert_false(kinds_add(entry, &err));
    assert_contains(err.message, c->want);
}

static void a_declared_scheduler_is_proven_by_its_api(UNUSED void **state)
{
    json_auto_t *entry =
        from_yaml("{name: native, schedulerName: default-scheduler, apiVersion: example.com/v1, "
                  "resource: gangs, kind: Gang, podPath: spec.group.name, sizePath: spec.gang.min}");
    struct error err = {0};
    assert_true(gang_schedulers_add(entry, &err));
    assert_false(gang_schedulers_add(entry, &err));
    assert_string_equal(kinds_resource_of("example.com/v1", "Gang"), "gangs");
    json_auto_t *observed = from_yaml("[example.com/v1/gangs]");
    json_auto_t *abilities = abilities_derive(observed, NULL);
    assert_true(jx_has(abilities, "gang:native"));

    json_auto_t *job = from_yaml(JOB(GANG("native"), "parallelism: 3, template: " ONE_CPU));
    json_auto_t *objects = build_sample(job, "{abilities: ['gang:native']}", NULL);
    assert_json(jx_get(objects, "0.spec"), "{gang: {min: 3}}");
    assert_string_equal(jx_str(objects, "1.spec.template.spec.group.name"),
                        jx_str(objects, "0.metadata.name"));

    json_auto_t *plain =
        from_yaml(JOB("", "template: " POD_WITH("{}", ", schedulerName: default-scheduler")));
    AUTO_NEEDS needs = {0};
    assert_true(job_needs(kind_of(plain), plain, NULL, &needs, NULL));
    assert_int_equal(needs.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_described_kind_works_like_any_other),
                                       cmocka_unit_test(a_declared_scheduler_is_proven_by_its_api)};
    return RUN_CASES(faults, check_fault) + cmocka_run_group_tests(tests, NULL, NULL);
}
