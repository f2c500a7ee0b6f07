/* What becomes of a group's Pods, from real Pod objects and with an empty catalog. */
#include "test/unit/check.h"

#include "manager/pods/group.h"
#include "manager/workload/job_reference.h"
#include "test/unit/observer/manual_clock.h"

#define NOW_MS INT64_C(1767225600000) /* 2026-01-01 */
#define SPEC "containers: [{name: main, resources: {requests: {cpu: '1'}}}]"
#define BASE                                                                                                 \
    "{apiVersion: v1, kind: Pod, metadata: {namespace: n, finalizers: [" KEY_MANAGED                         \
    "], labels: {" KEY_POD_GROUP ": g}, annotations: {" ANNOTATION_GROUP_SIZE ": '2', " ANNOTATION_ROLE      \
    ": r}}, spec: {schedulingGates: [{name: " GATE_ADMISSION "}], " SPEC "}}"
#define WORKLOAD                                                                                             \
    "{metadata: {name: g, namespace: n, uid: w}, spec: {podSets: [{name: r, count: 2, template: {spec: "     \
    "{" SPEC "}}}]}}"
#define HOLDS "admission: {clusterQueue: q, podSetAssignments: [{name: r, count: 2}]}, "
#define ADMITTED "status: {" HOLDS "conditions: [{type: Admitted, status: 'True'}]}"
#define EVICTING                                                                                             \
    "conditions: [{type: Admitted, status: 'True'}, {type: Evicted, status: 'True', reason: Preempted}]"
#define PLACED "status: {clusterName: east, " HOLDS "conditions: [{type: Admitted, status: 'True'}]}"
#define RELEASED                                                                                             \
    "status: {schedulingStats: {evictions: [{count: 1}]}, conditions: [{type: Evicted, status: 'True', "     \
    "reason: Preempted}]}"
#define MARKED "metadata: {annotations: {" ANNOTATION_STARTED ": v1 w-0 east}}"
#define SERVES                                                                                               \
    "metadata: {annotations: {" ANNOTATION_STARTED ": v1 w-0 east, " ANNOTATION_SERVING ": 'true'}}"
#define UNGATED "spec: {schedulingGates: null}"
#define IN(phase) "status: {phase: " phase "}"
#define DELETED_AT(time) "metadata: {deletionTimestamp: '" time "'}"
#define COPY(of, more)                                                                                       \
    "{apiVersion: v1, kind: Pod, name: " of ", uid: copy-" of ", limits: v1 uid-" of " m s, " more "}"

static const struct story {
    const char *name;
    const char *workload; /* Merged into WORKLOAD; NULL for none. */
    const char *pods;     /* By name, each merged into BASE. */
    const char *copies;
    const char *steps; /* For the originals, then for the worker, and then its outcome or obstacle. */
} stories[] = {
    {"half a group has no Workload", NULL, "{a: {}}", "[]", "has 1 Pods that can run, of the 2"},
    {"Pods that disagree on the count are named", NULL,
     "{a: {}, b: {metadata: {annotations: {" ANNOTATION_GROUP_SIZE ": '3'}}}}", "[]",
     "Pods a and b of one group differ"},
    {"a waiting group starts nothing", "{}", "{a: {}, b: {}}", "[]", ""},
    {"an admitted one is ungated", ADMITTED, "{a: {" UNGATED "}, b: {}}", "[]", "ungate b"},
    {"a placed one is copied instead", PLACED, "{a: {}, b: {}}", "[]", "create a, create b"},
    {"but not a Pod that has a gate of its own", PLACED,
     "{a: {}, b: {spec: {schedulingGates: [{name: " GATE_ADMISSION "}, {name: theirs}]}}}", "[]",
     "create a, Pod b waits until"},
    {"a replacement waits while its predecessor stops", ADMITTED,
     "{a: {" UNGATED "}, b: {" UNGATED
     ", metadata: {finalizers: null, deletionTimestamp: '2026-01-01T00:00:30Z'}}, c: {}}",
     "[]", ""},
    {"but not for one on a dead node", ADMITTED,
     "{a: {" UNGATED "}, b: {" UNGATED
     ", metadata: {finalizers: null, deletionTimestamp: '2025-12-31T23:00:00Z'}}, c: {}}",
     "[]", "ungate c"},
    {"a larger Pod takes no place", ADMITTED,
     "{a: {" UNGATED "}, b: {spec: {containers: [{name: main, resources: {requests: {cpu: '2'}}}]}}}", "[]",
     ""},
    {"the newest Pod is the one in excess", ADMITTED, "{a: {}, b: {" UNGATED "}, c: {" UNGATED "}}", "[]",
     "delete a"},
    {"an evicted Pod on the manager is told why first", "status: {" HOLDS EVICTING "}",
     "{a: {" UNGATED "}, b: {}}", "[]", "terminate a Preempted"},
    {"a Pod that only looks queued is left alone", NULL, "{a: {" UNGATED "}}", "[]", ""},
    {"a copy's status is shown", PLACED, "{a: {}, b: {}}", "[" COPY("a", IN("Running")) "]",
     "show a, edit a, create b"},
    {"not one that ended because it was deleted", PLACED, "{a: {" MARKED ", " IN("Running") "}}",
     "[" COPY("a", "deleting: true, " IN("Succeeded")) "]", "has 1 Pods"},
    {"a replica is replaced while its copy stops", PLACED, "{a: {" SERVES ", " IN("Running") "}}",
     "[" COPY("a", "deleting: true") "]", "terminate a CopyLost, has 1 Pods"},
    {"the copy of an earlier Pod of that name goes first", PLACED, "{a: {}, b: {}}",
     "[{apiVersion: v1, kind: Pod, name: a, uid: old, limits: v1 other m s}]", "remove a, create b"},
    {"an evicted Pod is not failed while its copy may run", "status: {clusterName: east, " HOLDS EVICTING "}",
     "{a: {" MARKED ", " IN("Running") "}, b: {}}", "[]", ""},
    {"it is once its quota is released", RELEASED, "{a: {" MARKED ", " IN("Running") "}, b: {}}", "[]",
     "fail a Preempted"},
    {"one that never ran waits again", RELEASED, "{a: {" MARKED ", " IN("Pending") "}, b: {}}", "[]",
     "reset a Preempted"},
    {"a success that was deleted still counts", ADMITTED,
     "{a: {" IN("Succeeded") ", " DELETED_AT("2025-12-31T23:00:00Z") "}, b: {" IN("Succeeded") "}}", "[]",
     "Succeeded"},
    {"an exit with 0 upon eviction does not", ADMITTED,
     "{a: {status: {phase: Succeeded, conditions: [{type: " CONDITION_TERMINATION
     ", status: 'True'}]}}, b: {" IN("Succeeded") "}}",
     "[]", "has 1 Pods"},
    {"a failure that cannot be retried ends the group", ADMITTED,
     "{a: {" IN("Failed") ", metadata: {annotations: {" ANNOTATION_RETRIABLE
                          ": 'false'}}}, b: {" IN("Succeeded") "}}",
     "[]", "Failed"},
    {"and fails the Pods that would wait for a replacement", RELEASED,
     "{a: {" IN("Failed") ", metadata: {annotations: {" ANNOTATION_RETRIABLE ": 'false'}}}, b: {}}", "[]",
     "fail b GroupFailed, has 1 Pods"},
    {"a last replacement may still start", RELEASED,
     "{a: {" IN("Failed") "}, b: {metadata: {annotations: {" ANNOTATION_RETRIABLE ": 'false'}}}}", "[]",
     "has 1 Pods"},
    {"a group that cannot be started fails, and gets no new Workload",
     "status: {conditions: [{type: Finished, status: 'True', reason: FailedToStart}]}", "{a: {}, b: {}}",
     "[]", "fail a FailedToStart, Failed"},
    {"a replacement with a smaller count does not end the group", ADMITTED,
     "{a: {" IN("Succeeded") "}, b: {metadata: {annotations: {" ANNOTATION_GROUP_SIZE ": '1'}}}}", "[]",
     "ungate b, Pods a and b of one group differ"},
    {"quota that a success gave back is not used again",
     "status: {reclaimablePods: [{name: r, count: 1}], " HOLDS
     "conditions: [{type: Admitted, status: 'True'}]}",
     "{a: {" UNGATED "}, b: {}}", "[]", ""},
    {"but a failure's is",
     "status: {reclaimablePods: [{name: r, count: 1}], " HOLDS
     "conditions: [{type: Admitted, status: 'True'}]}",
     "{a: {" IN("Succeeded") "}, b: {}}", "[]", "ungate b"},
    {"each Pod must meet the Pod Security level", PLACED, "{a: {spec: {hostPID: true}}, b: {}}", "[]",
     "create b, Pod a may not run"},
    {"Pods that differ in a label to be copied are named", NULL,
     "{a: {metadata: {labels: {team: x}}}, b: {metadata: {labels: {team: y}}}}", "[]",
     "Pod b differs from others of its group in the label team"},
    {"one may lack it", NULL, "{a: {}, b: {metadata: {labels: {team: y}}}}", "[]", "team y"},
    {"a success that has lost its finalizer gets it back",
     "metadata: {ownerReferences: [{uid: uid-a}]}\n" ADMITTED,
     "{a: {" IN("Succeeded") ", metadata: {finalizers: null}}, b: {" UNGATED "}}", "[]",
     "hold a, has 1 Pods"},
    {"an orphan of a StatefulSet runs on", ADMITTED,
     "{db-0: {" UNGATED ", metadata: {annotations: {" ANNOTATION_POD_PARENT ": statefulset}}}}", "[]",
     "Its StatefulSet is gone"},
    {"a failure is let go once it is replaced", ADMITTED,
     "{a: {" IN("Failed") "}, b: {" UNGATED "}, c: {" UNGATED "}}", "[]", "let go a"},
    {"deleting every Pod ends the group", ADMITTED,
     "{a: {" IN("Succeeded") ", " DELETED_AT("2025-12-31T23:00:00Z") "}, b: {" DELETED_AT(
         "2025-12-31T23:00:00Z") "}}",
     "[]", "let go a"},
};

static void cancel(UNUSED struct kube_call *call)
{
}

static struct kube_call *never_answer(UNUSED struct kube_api *api, UNUSED const struct kube_request *request,
                                      UNUSED kube_reply_fn *done, UNUSED void *arg)
{
    static struct kube_call call = {cancel};
    return &call;
}

static json_t *find_pod(void *pods, UNUSED const struct pod_group *group, const struct pod_member *member)
{
    return jx_ref(json_object_get(pods, member->name));
}

static json_t *merged(const char *base, const json_t *patch)
{
    json_t *object = from_yaml(base);
    jx_merge(object, patch);
    return object;
}

static void tell(const struct group_view *view, struct buffer *story)
{
    static const char *const actions[] = {"",       "show",   "reset",  "fail", "terminate",
                                          "delete", "ungate", "let go", "hold"};
    static const char *const verbs[] = {"remove", "edit", "create"};
    struct pod_step step = group_follow(view);
    step = step.action ? step : group_advance(view);
    if (step.action) {
        buffer_printf(story, "%s %s%s%s", actions[step.action], step.of->member->name, step.reason ? " " : "",
                      text_or(step.reason, ""));
    }
    struct member_tasks tasks = view->delegated ? group_tasks(view) : (struct member_tasks){0};
    for (size_t i = 0; i < tasks.count; i++) {
        buffer_join(story, ", ", "%s %s", verbs[tasks.at[i].verb], tasks.at[i].name);
    }
    member_tasks_clear(&tasks);
    if (object_label(view->job, "team")) {
        buffer_join(story, ", ", "team %s", object_label(view->job, "team"));
    }
    if (view->outcome != JOB_UNFINISHED) {
        buffer_join(story, ", ", "%s", view->outcome == JOB_SUCCEEDED ? "Succeeded" : "Failed");
    } else if (view->obstacle.code) {
        const char *message = view->obstacle.message;
        buffer_join(story, ", ", "%s",
                    text_starts(message, "Pod group g ") ? message + strlen("Pod group g ") : message);
    }
}

static void check_story(void **state)
{
    const struct story *c = *state;
    struct kube_api api = {.call = never_answer};
    struct manual_clock clock;
    manual_clock_init(&clock);
    struct settings settings;
    settings_init(&settings);
    settings.copied_labels = from_yaml("[team]");
    text_replace(&settings.default_pod_security, "baseline");
    struct discovery *discovery = discovery_new(&api, &clock.clock);
    struct catalog *catalog = catalog_new(&api, discovery, &settings);
    json_auto_t *patches = from_yaml(c->pods);
    json_auto_t *pods = json_object();
    struct pod_group *group = NULL;
    JX_EACH_KEY (patches, name, patch) {
        json_t *pod = merged(BASE, patch);
        jx_set(pod, "metadata.name", jx_text(name));
        jx_set(pod, "metadata.uid", jx_textf("uid-%s", name));
        json_object_set_new(pods, name, pod);
        group = group ? group : pod_group_of(pod);
        map_put(&group->members, name, pod_member_new(pod, NULL));
    }
    json_auto_t *status = c->workload ? from_yaml(c->workload) : NULL;
    json_auto_t *workload = status ? merged(WORKLOAD, status) : NULL;
    AUTO_REPORT *report = copy_report_read(json_pack("{so}", "objects", from_yaml(c->copies)));
    AUTO_BUFFER story = {0};
    struct group_view view = {.group = group,
                              .workload = workload,
                              .report = report,
                              .worker = &(struct worker){.fresh = true},
                              .catalog = catalog,
                              .pod = find_pod,
                              .pod_arg = pods,
                              .now_ms = 1,
                              .wall_ms = NOW_MS};
    group_assess(&view);
    tell(&view, &story);
    group_view_clear(&view);
    pod_group_free(group);
    catalog_free(catalog);
    discovery_free(discovery);
    settings_clear(&settings);
    /* An obstacle is compared by how it begins. */
    bool says_more = strstr(c->steps, "Pod") != NULL;
    if (says_more ? !text_starts(buffer_text(&story), c->steps) : !text_is(buffer_text(&story), c->steps)) {
        fail_msg("got \"%s\"", buffer_text(&story));
    }
}

static void a_copy_that_has_begun_is_shown_before_it_is_deleted(UNUSED void **state)
{
    json_auto_t *status = from_yaml("{phase: Pending, initContainerStatuses: [{state: {running: {}}}]}");
    struct pod_member member = {.outcome = JOB_UNFINISHED};
    struct member_view each = {&member, .copy = &(struct copy_object){.status = status},
                               .standing = MEMBER_STARTED};
    assert_true(member_owes_start(&each));
    member.begun = true;
    assert_false(member_owes_start(&each));
}

static void a_group_knows_the_names_of_its_copies(UNUSED void **state)
{
    struct pod_group set = {.form = GROUP_STATEFUL_SET, .name = "db"};
    struct pod_group second = {.form = GROUP_LEADER_WORKER, .name = "llm", .index = 1};
    assert_true(pod_group_expects(&set, "db-12") && pod_group_expects(&second, "llm-1-3"));
    assert_false(pod_group_expects(&set, "db-old-0") || pod_group_expects(&second, "llm-10-3"));
}

static void an_original_shows_neither_an_address_nor_a_need_of_nodes(UNUSED void **state)
{
    json_auto_t *pod = from_yaml(BASE);
    json_auto_t *copy = from_yaml(
        "{phase: Pending, podIP: 10.0.0.1, hostIP: 10.0.0.2, nominatedNodeName: node, "
        "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: full}], "
        "containerStatuses: [{name: main, ready: false}, {name: injected}]}");
    json_auto_t *status = shown_copy_status(pod, copy, "east", false, NOW_MS);
    assert_json(
        status,
        "{phase: Pending, containerStatuses: [{name: main, ready: false}], conditions: [{type: PodScheduled, "
        "status: 'False', reason: WaitsOnWorker, message: 'Its copy is on worker east: full', "
        "lastTransitionTime: '2026-01-01T00:00:00Z'}]}");
}

static void a_silent_workers_pod_is_not_ready(UNUSED void **state)
{
    json_auto_t *pod = from_yaml("status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}");
    json_auto_t *status = shown_copy_status(pod, NULL, "east", true, NOW_MS);
    assert_true(jx_is(status, "phase", "Running") && !condition_true(status, "Ready"));
}

/* The value is the one that Kueue v0.19.2 gives this Pod. */
static void a_role_has_kueues_name(UNUSED void **state)
{
    json_auto_t *pod = from_yaml(
        "spec: {containers: [{name: c, ports: [{containerPort: 80, protocol: TCP}], resources: {requests: "
        "{cpu: '1'}}}], priority: 0, tolerations: ["
        "{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}, "
        "{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: "
        "300}]}");
    AUTO_FREE char *role = pod_role_hash(pod);
    assert_string_equal(role, "f9f16cd4");
}

static void a_leader_worker_set_counts_as_all_that_it_makes(UNUSED void **state)
{
    json_auto_t *wrapper =
        from_yaml("{metadata: {name: w}, spec: {components: [{podSets: [{path: template.spec.x, replicas: "
                  "1}], template: "
                  "{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, spec: {replicas: 3, "
                  "leaderWorkerTemplate: "
                  "{size: 4, leaderTemplate: {spec: {" SPEC "}}, workerTemplate: {spec: {" SPEC "}}}}}}]}}");
    json_auto_t *sets =
        job_pod_sets(kinds_find("workload.codeflare.dev/v1beta2", "AppWrapper"), wrapper, NULL, NULL);
    assert_int_equal(jx_int(sets, "0.count", 0), 3);
    assert_int_equal(jx_int(sets, "1.count", 0), 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_original_shows_neither_an_address_nor_a_need_of_nodes),
        cmocka_unit_test(a_copy_that_has_begun_is_shown_before_it_is_deleted),
        cmocka_unit_test(a_group_knows_the_names_of_its_copies),
        cmocka_unit_test(a_silent_workers_pod_is_not_ready),
        cmocka_unit_test(a_role_has_kueues_name),
        cmocka_unit_test(a_leader_worker_set_counts_as_all_that_it_makes),
    };
    return RUN_CASES(stories, check_story) + cmocka_run_group_tests(tests, NULL, NULL);
}
