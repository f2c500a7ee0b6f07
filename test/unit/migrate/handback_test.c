#include "test/unit/check.h"

#include "common/base/names.h"
#include "manager/cli/migrate/handback.h"

#define SPEC "spec: {podSets: [{name: main, count: 2, template: {spec: {containers: [{image: i}]}}}]}"
#define IS(type) "{type: " type ", status: 'True'}"
#define ADMITTED "status: {admission: {clusterQueue: q}, conditions: [" IS("Admitted") "]}"
#define ORIGIN "labels: {" LABEL_MULTIKUEUE_ORIGIN ": multikueue}"
#define TWIN "twin: {metadata: {name: w, uid: t, " ORIGIN "}, " SPEC ", " ADMITTED "}"
#define NAMED "copy: {metadata: {" ORIGIN ", annotations: {" KEY_PREBUILT_WORKLOAD ": w}}}"
#define RUNS(image) "{spec: {template: {spec: {containers: [{name: c, image: " image "}]}}}}"
#define ASKS(count) "{job: " RUNS("i") ", copy: " RUNS("i") "}", "{job: {spec: {parallelism: " #count "}}}"
#define HAS(fields) "{template: {spec: {containers: [{name: c, image: i, " fields "}]}}}"
#define SPELT(original, copy) "{job: {spec: " HAS(original) "}, copy: {spec: " HAS(copy) "}}"
#define DESCRIBES(fields)                                                                                    \
    "{spec: {podSets: [{name: main, count: 2, template: {spec: {containers: [{image: i, " fields "}]}}}]}}"
#define ADOPTED "{" TWIN ", " NAMED ", own: null}"
#define ELASTIC "spec: {podSets: [{name: main, count: 4, minCount: 1}]}"
#define PARTIAL                                                                                              \
    "{twin: {" ELASTIC "}, workload: {" ELASTIC                                                              \
    ", status: {admission: {podSetAssignments: [{name: main, count: 3}]}}}}"
#define FRESH "{twin: {status: null, metadata: {creationTimestamp: t, resourceVersion: '1'}}}"
#define GATED "{twin: {metadata: {annotations: {" ANNOTATION_GATED_BY ": g}}}}"
#define TAKEN "{twin: {metadata: {ownerReferences: [{uid: c, controller: true}]}}}"

/* A copy of Davit's that runs under a Workload of the worker's own. */
static const char base[] =
    "{workload: {metadata: {name: w, ownerReferences: [{uid: j, controller: true}]}, " SPEC ", " ADMITTED "},"
    "copy: {metadata: {uid: c, labels: {" LABEL_JOB_UID ": j}}}, own: {metadata: {uid: o}, " SPEC
    ", " ADMITTED "}}";

static const struct row {
    const char *name;
    enum handback_action want;
    const char *changes[5]; /* Merge patches to the base. */
    const char *shows;      /* In the reason or the body. */
} cases[] = {
    {"Davit's Workload first gets whole containers",
     HANDBACK_PATCH_WORKLOAD,
     {"{workload: {metadata: {labels: {" LABEL_FORMAT ": '1'}}, spec: {podSets: [{name: main, count: 2}]}}}"},
     "\"image\":\"i\""},
    {"as does one of Kueue's that Davit rewrote",
     HANDBACK_PATCH_WORKLOAD,
     {"{workload: {spec: {podSets: [{name: main, count: 2}]}}}"},
     "\"image\":\"i\""},
    {"a copy whose pods are ungated by its own Workload's name",
     HANDBACK_REFUSE,
     {"{own: {status: {admission: {podSetAssignments: [{topologyAssignment: {}}]}}}}"},
     "placed by topology"},
    {"a job that waits for nodes",
     HANDBACK_REFUSE,
     {"{workload: {status: {conditions: [{type: davit.dev/WaitingOnWorker, reason: Provisioning}]}}}"},
     "ProvisioningRequest"},
    {"a split Job",
     HANDBACK_REFUSE,
     {"{workload: {metadata: {annotations: {" ANNOTATION_SLOT ": v1 1}}}}"},
     "is split"},
    {"an original that was edited",
     HANDBACK_REFUSE,
     {"{job: " RUNS("new") ", copy: " RUNS("old") "}"},
     "were edited"},
    {"empty fields that Kueue dropped are no edit",
     HANDBACK_CREATE_TWIN,
     {ASKS(2), SPELT("args: [], tty: false, env: [{name: a, value: ''}], ports: [{name: p, hostPort: 0}], "
                     "resources: {limits: {}}",
                     "env: [{name: a}], ports: [{name: p}]")},
     "admission-gated-by"},
    {"nor are those that it added",
     HANDBACK_PATCH_COPY,
     {ADOPTED, ASKS(2),
      SPELT("env: [{valueFrom: {resourceFieldRef: {resource: r}}}]",
            "resources: {}, env: [{valueFrom: {resourceFieldRef: {resource: r, divisor: '0'}}}]")},
     "job-uid\":null"},
    {"nor is its spelling of quantities",
     HANDBACK_CREATE_TWIN,
     {ASKS(2), SPELT("resources: {limits: {cpu: '0.5', memory: 1024Mi, a/b: 1}}",
                     "resources: {limits: {cpu: 500m, memory: 1Gi, a/b: '1'}}")},
     "admission-gated-by"},
    {"another large quantity is an edit",
     HANDBACK_REFUSE,
     {ASKS(2), SPELT("resources: {limits: {memory: 64Gi}}", "resources: {limits: {memory: 32Gi}}")},
     "were edited"},
    {"as is another small one",
     HANDBACK_REFUSE,
     {ASKS(2), SPELT("resources: {limits: {cpu: 100m}}", "resources: {limits: {cpu: 200m}}")},
     "were edited"},
    {"an empty argument", HANDBACK_REFUSE, {ASKS(2), SPELT("args: [a, '']", "args: [a]")}, "were edited"},
    {"and a zero that means something",
     HANDBACK_REFUSE,
     {ASKS(2), SPELT("securityContext: {runAsUser: 0}", "securityContext: {}")},
     "were edited"},
    {"a twin in Kueue's spelling stands for its Workload",
     HANDBACK_PATCH_COPY,
     {ADOPTED,
      "{workload: " DESCRIBES("env: [{name: a, value: ''}]") ", twin: " DESCRIBES("env: [{name: a}]") "}"},
     "job-uid\":null"},
    {"an original that was resized", HANDBACK_REFUSE, {ASKS(3)}, "another number of pods"},
    {"an original as it was admitted", HANDBACK_CREATE_TWIN, {ASKS(2)}, "admission-gated-by"},
    {"an adopted job that was edited",
     HANDBACK_REFUSE,
     {ADOPTED, ASKS(2), "{job: " RUNS("new") "}"},
     "were edited"},
    {"an adopted job that was resized", HANDBACK_REFUSE, {ADOPTED, ASKS(1)}, "another number of pods"},
    {"an adopted job as it was admitted", HANDBACK_PATCH_COPY, {ADOPTED, ASKS(2)}, "job-uid\":null"},
    {"an adopted job whose completions cap its pods",
     HANDBACK_PATCH_COPY,
     {ADOPTED, ASKS(5), "{job: {spec: {completions: 2}}}"},
     "job-uid\":null"},
    {"an adopted job that Kueue shrank to its admission",
     HANDBACK_PATCH_COPY,
     {ADOPTED, PARTIAL, ASKS(3)},
     "job-uid\":null"},
    {"but not one that has grown back",
     HANDBACK_REFUSE,
     {ADOPTED, PARTIAL, ASKS(4)},
     "another number of pods"},
    {"a resized job that has not started is only withdrawn",
     HANDBACK_DELETE_COPY,
     {ASKS(3), "{own: {status: null}, copy: {spec: {suspend: true}}}"},
     "\"uid\":\"c\""},
    {"the twin starts gated", HANDBACK_CREATE_TWIN, {0}, "admission-gated-by"},
    {"a gated twin is not admitted, but backs off",
     HANDBACK_APPLY_TO_TWIN,
     {"{" TWIN "}", FRESH, GATED},
     "\"status\":{\"requeueState\":{\"requeueAt\":\"2200"},
    {"the gate opens only then",
     HANDBACK_PATCH_TWIN,
     {"{" TWIN "}", GATED, "{twin: {status: {requeueState: {requeueAt: '2200-01-01T00:00:00Z'}}}}"},
     "gated-by\":null"},
    {"it takes the admission", HANDBACK_APPLY_TO_TWIN, {"{" TWIN "}", FRESH}, "\"clusterQueue\":\"q\""},
    {"the copy waits until Kueue has seen that",
     HANDBACK_WAIT,
     {"{" TWIN "}", "{twin: {status: {admissionChecks: [{name: davit-migrate}]}}}"},
     "has not seen"},
    {"the copy names the twin", HANDBACK_PATCH_COPY, {"{" TWIN "}"}, "prebuilt-workload-name\":\"w\""},
    {"its own Workload stays until Kueue has moved it",
     HANDBACK_WAIT,
     {"{" TWIN ", " NAMED "}"},
     "not moved"},
    {"then it loses its finalizer",
     HANDBACK_PATCH_OWN,
     {"{" TWIN ", " NAMED ", own: {metadata: {finalizers: [f]}}}", TAKEN},
     "\"finalizers\":null"},
    {"and goes", HANDBACK_DELETE_OWN, {"{" TWIN ", " NAMED "}", TAKEN}, "\"uid\":\"o\""},
    {"Davit's marks go last", HANDBACK_PATCH_COPY, {"{" TWIN ", " NAMED ", own: null}"}, "job-uid\":null"},
    {"an unstamped adopted copy needs nothing",
     HANDBACK_DONE,
     {"{copy: {metadata: {labels: null}}}", "{" TWIN ", " NAMED ", own: null}"}},
    {"a job with no copy is queued again",
     HANDBACK_REQUEUE,
     {"{copy: null, own: null, workload: {status: {admissionChecks: [{state: Ready}]}}}"},
     "\"state\":\"Retry\""},
    {"unless MultiKueue will make one for its twin",
     HANDBACK_DONE,
     {"{copy: null, own: null, " TWIN ", workload: {status: {admissionChecks: [{state: Ready}]}}}"}},
    {"someone else's job is left alone", HANDBACK_DONE, {"{copy: {metadata: {labels: null}}}"}},
    {"a copy that waits for the worker's quota is withdrawn",
     HANDBACK_DELETE_COPY,
     {"{own: {status: null}, copy: {metadata: {resourceVersion: '7'}, spec: {suspend: true}}}"},
     "\"resourceVersion\":\"7\""},
    {"but not one that runs", HANDBACK_REFUSE, {"{own: {status: null}}"}, "no longer admitted"},
    {"a worker without Kueue", HANDBACK_REFUSE, {"{own: null}"}, "no Kueue"},
    {"a job that allows a partial admission",
     HANDBACK_REFUSE,
     {"{workload: {spec: {podSets: [{name: main, count: 2, minCount: 1}]}}}"},
     "allows a partial admission"},
    {"a copy with fewer pods",
     HANDBACK_REFUSE,
     {"{own: {spec: {podSets: [{name: main, count: 1}]}}}"},
     "other pods"},
    {"an eviction by the worker",
     HANDBACK_REFUSE,
     {"{own: {status: {conditions: [" IS("Admitted") ", " IS("Evicted") "]}}}"},
     "evicting"},
    {"an eviction by Davit",
     HANDBACK_REFUSE,
     {"{workload: {status: {conditions: [" IS("Admitted") ", " IS("Evicted") "]}}}"},
     "being stopped"},
    {"the manager as its own worker", HANDBACK_REFUSE, {"{copy: {metadata: {uid: j}}}"}, "manager cluster"},
    {"a twin that is gone", HANDBACK_REFUSE, {"{" NAMED "}"}, "is gone"},
    {"a twin that was resized",
     HANDBACK_REFUSE,
     {"{" TWIN ", " NAMED "}", "{twin: {spec: {podSets: [{name: main, count: 3}]}}}"},
     "differs"},
    {"another manager's twin",
     HANDBACK_REFUSE,
     {"{" TWIN "}", "{twin: {metadata: {labels: {" LABEL_MULTIKUEUE_ORIGIN ": other}}}}"},
     "another origin"},
};

static void decides(void **state)
{
    const struct row *row = *state;
    json_auto_t *all = from_yaml(base);
    for (size_t i = 0; row->changes[i]; i++) {
        json_auto_t *change = from_yaml(row->changes[i]);
        jx_merge(all, change);
    }
    struct handback_step step = handback_decide(&(struct handback_view){
        kinds_find("batch/v1", "Job"), "multikueue", jx_get(all, "workload"), jx_get(all, "job"),
        jx_get(all, "copy"), jx_get(all, "twin"), jx_get(all, "own")});
    json_auto_t *body = step.body;
    AUTO_FREE char *text = jx_dump(body);
    assert_int_equal(step.action, row->want);
    assert_contains(step.why ? step.why : text, row->shows ? row->shows : "null");
}

int main(void)
{
    return RUN_CASES(cases, decides);
}
