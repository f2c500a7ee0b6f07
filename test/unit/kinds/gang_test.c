#include "test/unit/kinds/samples.h"

#include "common/kinds/abilities.h"
#include "common/kinds/copy.h"

#define ON(schedulers) "{abilities: [" schedulers "]}"
#define VOLCANO_WORKER ON("'gang:volcano'")
#define COSCHEDULING_WORKER ON("'gang:coscheduling'")
#define YUNIKORN_WORKER ON("'gang:yunikorn'")
#define SCHEDULED_BY(name) POD_WITH("{}", ", schedulerName: " name)
#define RAY_GANG(more) ", labels: {ray.io/gang-scheduling-enabled: 'true'" more "}"
#define FIRST_STAGE CHILD("a", "", "parallelism: 2, ")
#define LATER_STAGE CHILD("b", ", dependsOn: [{name: a}]", "parallelism: 4, ")
#define POD_GROUP OBJECT("scheduling.volcano.sh/v1beta1", "PodGroup", "", "")
#define TASK_GROUPS "yunikorn.apache.org/task-groups"

static const struct wish_case {
    const char *name;
    const char *job;
    const char *want; /* The need's words, a part of the error, or NULL for no gang. */
} wishes[] = {
    {"no gang", JOB("", "template: " SCHEDULED_BY("default-scheduler"))},
    {"a scheduler of the job's own", JOB("", "template: " SCHEDULED_BY("mine"))},
    {"any", JOB(GANG("any"), "template: " ONE_CPU), "a gang scheduler (volcano, coscheduling, yunikorn)"},
    {"by schedulerName", JOB("", "template: " SCHEDULED_BY("yunikorn")), "the gang scheduler yunikorn"},
    {"by Ray's labels", RAY_JOB(RAY_GANG(", ray.io/scheduler-name: scheduler-plugins"), "", "replicas: 1"),
     "the gang scheduler coscheduling"},
    {"by Ray's YuniKorn queue", RAY_JOB(RAY_GANG(", yunikorn.apache.org/queue: q"), "", "replicas: 1"),
     "the gang scheduler yunikorn"},
    {"by a scheduling policy",
     KUBEFLOW("JAXJob", "",
              "runPolicy: {schedulingPolicy: {minAvailable: 1}}, jaxReplicaSpecs: {" ONE_WORKER "}"),
     "a gang scheduler"},
    {"a priority class is no gang",
     KUBEFLOW("JAXJob", "",
              "runPolicy: {schedulingPolicy: {priorityClass: a}}, jaxReplicaSpecs: {" ONE_WORKER "}")},
    {"by a runtime", TRAIN("", "runtimeRef: {name: grouped}"), "the gang scheduler volcano"},
    {"an unknown name", JOB(GANG("vulcano"), "template: " ONE_CPU),
     "metadata.annotations[davit.dev/gang-scheduler]: \"vulcano\" is not a gang scheduler that Davit knows; "
     "davit.dev/gang-scheduler takes any, volcano, coscheduling, yunikorn"},
    {"an unknown name in Ray's label", RAY_JOB(RAY_GANG(", ray.io/scheduler-name: kai"), "", "replicas: 1"),
     "metadata.labels[ray.io/scheduler-name]: \"kai\" is not"},
    {"a scheduler that would be replaced", JOB(GANG("any"), "template: " SCHEDULED_BY("mine")),
     "spec.template.spec.schedulerName: \"mine\" is not"},
    {"waves under coscheduling", JOB(GANG("coscheduling"), "completions: 2, template: " ONE_CPU),
     "the gang scheduler coscheduling"},
    {"two schedulers", JOB(GANG("volcano"), "template: " SCHEDULED_BY("yunikorn")), "also asks for volcano"},
    {"an existing Ray cluster", RAY("RayJob", RAY_GANG(""), "clusterSelector: {a: b}"),
     "spec.clusterSelector: gang scheduling cannot be used with an existing Ray cluster"},
};

static void check_wish(void **state)
{
    const struct wish_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    struct error err = {0};
    AUTO_NEEDS needs = {0};
    job_needs(kind_of(job), job, &sample_lookup, &needs, &err);
    if (c->want) {
        assert_contains(needs.count > 1 ? needs.at[1].what : err.message, c->want);
    } else {
        assert_int_equal(needs.count, 1);
    }
}

static void collect_templates(json_t *value, json_t *found)
{
    if (object_label(value, LABEL_POD_SET)) {
        json_array_append(found, value);
    }
    JX_EACH (value, item) {
        collect_templates(item, found);
    }
    JX_EACH_KEY (value, key, child) {
        collect_templates(child, found);
    }
}

/* Each group's spec, with the pod sets that join it. */
static json_t *groups_of(json_t *objects)
{
    json_auto_t *templates = json_array();
    collect_templates(objects, templates);
    json_t *groups = json_array();
    JX_EACH (objects, object) {
        if (!jx_is(object, "kind", "PodGroup")) {
            continue;
        }
        assert_string_equal(object_label(object, LABEL_ATTEMPT), "a-0");
        assert_true(text_is_label_value(object_name(object)));
        bool volcano = text_starts(jx_str(object, "apiVersion"), "scheduling.volcano.sh/");
        json_t *group = json_deep_copy(jx_get(object, "spec"));
        JX_EACH (templates, template) {
            const char *joins = volcano ? object_annotation(template, "scheduling.k8s.io/group-name")
                                        : object_label(template, "scheduling.x-k8s.io/pod-group");
            if (text_is(object_name(object), joins)) {
                json_array_append_new(jx_array(group, "joined"),
                                      json_string(object_label(template, LABEL_POD_SET)));
            }
        }
        json_array_append_new(groups, group);
    }
    return groups;
}

static const struct group_case {
    const char *name;
    const char *job;
    const char *worker;
    const char *want;
} groups[] = {
    {"Volcano keeps room for Ray's submitter without counting it",
     RAY_JOB(", labels: {ray.io/scheduler-name: volcano, volcano.sh/queue-name: q}", "", "replicas: 2"),
     VOLCANO_WORKER,
     "[{minMember: 3, queue: q, minResources: {cpu: 3500m, memory: 4296Mi}, joined: [head, small, "
     "submitter]}]"},
    {"coscheduling leaves the submitter out", RAY_JOB(GANG("any"), "", "replicas: 2"), COSCHEDULING_WORKER,
     "[{minMember: 3, minResources: {cpu: '3', memory: 4Gi}, joined: [head, small]}]"},
    {"later Jobs are gangs of their own",
     JOBSET(GANG("any"), "replicatedJobs: [" FIRST_STAGE ", " LATER_STAGE "]"), COSCHEDULING_WORKER,
     "[{minMember: 2, minResources: {cpu: '2'}, joined: [a]}, {minMember: 4, minResources: {cpu: '4'}, "
     "joined: [b]}]"},
    {"a launcher that waits is not counted",
     MPI(GANG("any"),
         "launcherCreationPolicy: WaitForWorkersReady, mpiReplicaSpecs: {" LAUNCHER ", " TWO_WORKERS "}"),
     COSCHEDULING_WORKER, "[{minMember: 2, minResources: {cpu: '2'}, joined: [worker]}]"},
    {"a scheduling policy is honoured",
     KUBEFLOW("JAXJob", "",
              "runPolicy: {schedulingPolicy: {minAvailable: 2, queue: q, priorityClass: p}}, "
              "jaxReplicaSpecs: {" FOUR_WORKERS "}"),
     VOLCANO_WORKER, "[{minMember: 2, queue: q, priorityClassName: p, joined: [worker]}]"},
    {"a partial admission is a smaller gang", JOB(GANG("any"), "parallelism: 8, template: " ONE_CPU),
     "{abilities: ['gang:coscheduling'], infos: {main: {count: 3}}}",
     "[{minMember: 3, minResources: {cpu: '3'}, joined: [main]}]"},
    {"an autoscaled gang starts at its minimum",
     RAY("RayCluster", GANG("any"),
         "enableInTreeAutoscaling: true, " RAY_CLUSTER("minReplicas: 1, maxReplicas: 9")),
     COSCHEDULING_WORKER,
     "[{minMember: 2, minResources: {cpu: 2500m, memory: 3584Mi}, joined: [head, small]}]"},
    {"the worker's operator makes the group", RAY_JOB(GANG("volcano"), "", "replicas: 2"),
     "{abilities: ['gang:volcano'], settings: {davit.dev/operator-gangs: 'TFJob=yunikorn, "
     "RayJob=volcano'}}",
     "[]"},
    {"the Trainer makes the group", TRAIN("", "runtimeRef: {name: grouped}"), VOLCANO_WORKER, "[]"},
    {"Volcano makes its own Job's group",
     VOLCANO(GANG("any"), "tasks: [{replicas: 2, template: " ONE_CPU "}]"), VOLCANO_WORKER, "[]"},
    {"a wrapped PodGroup is the job's own",
     WRAPPER("", "components: [{template: " POD_GROUP "}, "
                 "{template: " PLAIN_JOB "}]"),
     VOLCANO_WORKER, "[]"},
};

static void check_groups(void **state)
{
    const struct group_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *objects = build_sample(job, c->worker, NULL);
    assert_non_null(objects);
    json_auto_t *found = groups_of(objects);
    assert_json(found, c->want);
}

#define HEAD "{name: headgroup, minMember: 1, minResource: {cpu: '1', memory: 2Gi}}"
#define SMALL "{name: small, minMember: 2, minResource: {cpu: '1', memory: 1Gi}}"
#define SUBMITTER "{name: submittergroup, minMember: 1, minResource: {cpu: 500m, memory: 200Mi}}"

static const struct yunikorn_case {
    const char *name;
    const char *job;
    const char *groups;
    const char *members; /* Each template's group, app id and queue. */
} yunikorn[] = {
    {"K8sJobMode",
     RAY_JOB(RAY_GANG(", yunikorn.apache.org/app-id: app, yunikorn.apache.org/queue: root.a"), "",
             "replicas: 2"),
     "[" HEAD ", " SMALL ", " SUBMITTER "]",
     "headgroup app root.a, small app root.a, submittergroup app root.a"},
    {"HTTPMode", RAY_JOB(RAY_GANG(""), "submissionMode: HTTPMode, ", "replicas: 2"), "[" HEAD ", " SMALL "]",
     "headgroup demo-18e325 -, small demo-18e325 -"},
    {"SidecarMode", RAY_JOB(RAY_GANG(""), "submissionMode: SidecarMode, ", "replicas: 2"),
     "[{name: headgroup, minMember: 1, minResource: {cpu: 1500m, memory: 2248Mi}}, " SMALL "]",
     "headgroup demo-18e325 -, small demo-18e325 -"},
    {"no empty group", RAY_JOB(RAY_GANG(""), "", "replicas: 0"), "[" HEAD ", " SUBMITTER "]",
     "headgroup demo-18e325 -, - demo-18e325 -, submittergroup demo-18e325 -"},
    {"the user's own groups win",
     RAY_JOB(RAY_GANG("") ", annotations: {" TASK_GROUPS ": '[{\"name\": \"small\", \"minMember\": 9}]'}", "",
             "replicas: 2"),
     "[{name: small, minMember: 9}]", "- demo-18e325 -, small demo-18e325 -, - demo-18e325 -"},
};

static void check_yunikorn(void **state)
{
    const struct yunikorn_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *objects = build_sample(job, YUNIKORN_WORKER, NULL);
    assert_int_equal(json_array_size(objects), 1);
    json_auto_t *templates = json_array();
    collect_templates(objects, templates);
    AUTO_BUFFER members = {0};
    JX_EACH (templates, template) {
        json_auto_t *stated = json_loads(object_annotation(template, TASK_GROUPS), 0, NULL);
        assert_json(stated, c->groups);
        assert_string_equal(jx_str(template, "spec.schedulerName"), "yunikorn");
        buffer_join(&members, ", ", "%s %s %s",
                    text_or(object_annotation(template, "yunikorn.apache.org/task-group-name"), "-"),
                    object_label(template, "yunikorn.apache.org/app-id"),
                    text_or(object_label(template, "yunikorn.apache.org/queue"), "-"));
    }
    assert_string_equal(buffer_text(&members), c->members);
}

static void placeholders_follow_the_flavor(UNUSED void **state)
{
    json_auto_t *job = from_yaml(JOB(GANG("yunikorn"), "template: " ONE_CPU));
    json_auto_t *objects =
        build_sample(job, "{abilities: ['gang:yunikorn'], infos: {main: {nodeSelector: {pool: a}}}}", NULL);
    json_auto_t *stated =
        json_loads(object_annotation(jx_get(objects, "0.spec.template"), TASK_GROUPS), 0, NULL);
    assert_json(stated, "[{name: main, minMember: 1, minResource: {cpu: '1'}, nodeSelector: {pool: a}}]");
}

static void there_is_no_fallback(UNUSED void **state)
{
    json_auto_t *job = from_yaml(JOB(GANG("yunikorn"), "template: " ONE_CPU));
    struct error err = {0};
    assert_null(build_sample(job, VOLCANO_WORKER, &err));
    assert_string_equal(err.message, "the worker lacks the gang scheduler yunikorn");
}

static void a_train_job_gets_a_runtime_that_names_the_scheduler(UNUSED void **state)
{
    json_auto_t *job = from_yaml(TRAIN(GANG("any"), "runtimeRef: {name: torch}"));
    json_auto_t *objects = build_sample(job, VOLCANO_WORKER, NULL);
    assert_string_equal(jx_str(objects, "1.kind"), "TrainingRuntime");
    assert_string_equal(jx_str(objects, "1.spec.template.spec.replicatedJobs.0.template.spec.template.spec."
                                        "schedulerName"),
                        "volcano");
    assert_string_equal(jx_str(objects, "2.spec.runtimeRef.name"), jx_str(objects, "1.metadata.name"));
    json_auto_t *plain = build_sample(job,
                                      "{abilities: ['gang:coscheduling'], settings: "
                                      "{davit.dev/gang-schedulers: coscheduling=default-scheduler}}",
                                      NULL);
    assert_string_equal(jx_str(plain, "1.spec.runtimeRef.name"), "torch");
}

static void several_jobs_share_one_gang(UNUSED void **state)
{
    json_auto_t *job = from_yaml(JOB(GANG("any"), "parallelism: 2, template: " ONE_CPU));
    json_auto_t *abilities = from_yaml("['gang:coscheduling']");
    const struct copy_member members[] = {{job, "master"}, {job, "worker"}};
    struct copy_options options = {.name = "part", .attempt = "a-0", .abilities = abilities};
    json_auto_t *objects = copy_build_group(kind_of(job), members, 2, 0, &options, NULL);
    json_auto_t *found = groups_of(objects);
    assert_json(found, "[{minMember: 4, minResources: {cpu: '4'}, joined: [master, worker]}]");
}

static void abilities_follow_apis_and_annotations(UNUSED void **state)
{
    json_auto_t *observed = from_yaml("[scheduling.volcano.sh/v1beta1/podgroups]");
    json_auto_t *settings = from_yaml("{davit.dev/gang-schedulers: 'yunikorn, coscheduling=x'}");
    json_auto_t *abilities = abilities_derive(observed, settings);
    assert_json(abilities, "[scheduling.volcano.sh/v1beta1/podgroups, 'gang:volcano', 'gang:yunikorn']");

    json_object_set_new(settings, ANNOTATION_OPERATOR_GANGS, json_string("RayJob=volcano"));
    json_auto_t *bound = abilities_derive(observed, settings);
    assert_true(jx_has(bound, "gang:volcano") && jx_has(bound, "gang:yunikorn/JobSet"));
    assert_false(jx_has(bound, "gang:yunikorn") || jx_has(bound, "gang:yunikorn/RayJob"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(placeholders_follow_the_flavor),
                                       cmocka_unit_test(there_is_no_fallback),
                                       cmocka_unit_test(a_train_job_gets_a_runtime_that_names_the_scheduler),
                                       cmocka_unit_test(several_jobs_share_one_gang),
                                       cmocka_unit_test(abilities_follow_apis_and_annotations)};
    int failures = RUN_CASES(wishes, check_wish);
    failures += RUN_CASES(groups, check_groups);
    failures += RUN_CASES(yunikorn, check_yunikorn);
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
