/* Updates of jobs and HyperJobs, with an empty catalog. */
#include "test/unit/check.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/webhook/admission/admission.h"
#include "test/unit/observer/manual_clock.h"

#define OBJECT(api, kind, metadata, spec)                                                                    \
    "{apiVersion: " api ", kind: " kind ", metadata: {name: a, " metadata "}, spec: {" spec "}}"
/* Both are invalid: they have no pods. */
#define JOB(metadata) OBJECT("batch/v1", "Job", metadata, "suspend: true")
#define HYPERJOB(metadata) OBJECT(HYPERJOB_API, "HyperJob", metadata, "replicatedJobs: []")
#define QUEUED "labels: {" LABEL_QUEUE ": q}, "
#define HELD "namespace: team, finalizers: [example.com/hold]"
#define RELEASE "metadata: {finalizers: null}"
#define LIST_A_SECRET "metadata: {annotations: {" ANNOTATION_DEPENDENCIES ": v1 secrets/s}}"

static const struct update {
    const char *name;
    const char *stored;
    const char *edit;
    bool without_queue; /* manageJobsWithoutQueueName */
    const char *error;  /* NULL if it is accepted. */
} updates[] = {
    {"an invalid job loses its finalizer", JOB(QUEUED HELD), RELEASE},
    {"so does one without labels", JOB(HELD), RELEASE, true},
    {"an invalid job is judged when edited", JOB(HELD), "spec: {parallelism: 2}", true, "spec.template"},
    {"a job with an empty queue label can be edited", JOB("labels: {" LABEL_QUEUE ": ''}, " HELD),
     "spec: {parallelism: 2}"},
    {"but none is given one", JOB(HELD), "metadata: {labels: {" LABEL_QUEUE ": ''}}", false,
     "name of a LocalQueue"},
    {"an invalid HyperJob loses its finalizer", HYPERJOB(QUEUED HELD), RELEASE},
    {"so does a HyperJob without labels", HYPERJOB(HELD), RELEASE, true},
    {"an invalid HyperJob is judged when edited", HYPERJOB(HELD), "spec: {maxDomains: 2}", true,
     "spec.replicatedJobs"},
    {"a job outside a queue keeps no list of dependencies", JOB(HELD), LIST_A_SECRET},
    {"nor does a HyperJob", HYPERJOB(HELD), LIST_A_SECRET},
    {"nor a HyperJob in an unmanaged namespace", HYPERJOB(QUEUED "namespace: kube-system"), LIST_A_SECRET},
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

/* Takes an update through the webhooks in their order, and the last one twice. */
static bool admit(json_t *object, const json_t *old, const char *field_manager, bool without_queue,
                  struct error *err)
{
    struct kube_api api = {.call = never_answer};
    struct manual_clock clock;
    manual_clock_init(&clock);
    struct settings settings;
    settings_init(&settings);
    settings.manage_jobs_without_queue = without_queue;
    struct discovery *discovery = discovery_new(&api, &clock.clock);
    struct catalog *catalog = catalog_new(&api, discovery, &settings);

    struct admission admission = {.catalog = catalog,
                                  .settings = &settings,
                                  .object = object,
                                  .old = old,
                                  .field_manager = field_manager};
    const struct job_kind *kind = kinds_find(jx_str(old, "apiVersion"), jx_str(old, "kind"));
    if (kind) {
        admit_job_manifest(&admission, kind);
    }
    bool accepted = true;
    for (int call = 0; accepted && call < 2; call++) {
        accepted = kind ? admit_job(&admission, kind, err) : admit_hyperjob(&admission, err);
    }
    catalog_free(catalog);
    discovery_free(discovery);
    settings_clear(&settings);
    return accepted;
}

static json_t *edited(const json_t *object, const char *edit_yaml)
{
    json_auto_t *edit = from_yaml(edit_yaml);
    json_t *result = jx_clone(object);
    jx_merge(result, edit);
    return result;
}

static void check_update(void **state)
{
    const struct update *c = *state;
    json_auto_t *old = from_yaml(c->stored);
    json_auto_t *object = edited(old, c->edit);
    struct error err = {0};
    assert_int_equal(admit(object, old, NULL, c->without_queue, &err), !c->error);
    assert_contains(err.message, text_or(c->error, ""));
    assert_null(object_annotation(object, ANNOTATION_DEPENDENCIES));
}

#define RUNNING                                                                                              \
    OBJECT("batch/v1", "Job", QUEUED "namespace: team, annotations: {" ANNOTATION_STARTED ": v1 a-0}",       \
           "suspend: false, parallelism: 2, template: {spec: {nodeSelector: {pool: a}, containers: "         \
           "[{name: c, resources: {requests: {cpu: 1000m}}}]}}")
#define NOTED(suspend) "annotations: {" ANNOTATION_MANIFEST ": v1 suspend=" suspend "}"
#define LAST_APPLIED(suspend)                                                                                \
    "annotations: {kubectl.kubernetes.io/last-applied-configuration: '{\"spec\": {\"suspend\": " suspend     \
    "}}'}"
#define APPLIER "{manager: flux, operation: Apply, fieldsV1: {'f:spec': {'f:suspend': {}, 'f:template': {}}}}"
#define OTHER "{manager: kubectl-label, operation: Update, fieldsV1: {'f:metadata': {}}}"
#define ASKS(cpu) "spec: {template: {spec: {containers: [{name: c, resources: {requests: {cpu: " cpu "}}}]}}}"
#define SUSPEND "spec: {suspend: true}"
#define CLIENT_SIDE "kubectl-client-side-apply"

/* Each starts from a job that runs on the manager. */
static const struct rewrite {
    const char *name;
    const char *stored;
    const char *field_manager;
    const char *edit;
    const char *want; /* How the result differs from what was stored; NULL if it is refused. */
} rewrites[] = {
    {"a job with no note is judged by its last applied manifest", "metadata: {" LAST_APPLIED("true") "}",
     CLIENT_SIDE, SUSPEND, "metadata: {" NOTED("true") "}"},
    {"with neither, a manifest that says true stops it", "metadata: {managedFields: [" APPLIER "]}", "flux",
     SUSPEND, "{metadata: {" NOTED("true") "}, " SUSPEND "}"},
    {"an applier that takes over other managers' fields sends no manifest",
     "metadata: {" NOTED("true") ", managedFields: [" APPLIER ", " OTHER "]}", "flux",
     "metadata: {managedFields: [" APPLIER "]}", "metadata: {managedFields: [" APPLIER "]}"},
    {"a change to true is not used up while the job waits",
     "{metadata: {annotations: {" ANNOTATION_STARTED ": null, " ANNOTATION_MANIFEST
     ": v1 suspend=false}, managedFields: [" APPLIER "]}, " SUSPEND "}",
     "flux", SUSPEND, "{}"},
    {"Helm's change to false is noted", "metadata: {" NOTED("true") "}", "helm", "{}",
     "metadata: {" NOTED("false") "}"},
    {"the start mark cannot be removed", "metadata: {" NOTED("false") "}", "kubectl-annotate",
     "metadata: {annotations: {" ANNOTATION_STARTED ": null}}", "{}"},
    {"a manifest that names the kind's own controller leaves the job delegated",
     "spec: {managedBy: " MANAGED_BY "}", "any", "spec: {managedBy: kubernetes.io/job-controller}", "{}"},
    {"a respelt quantity stops nothing", "{}", "operator", ASKS("'1'"), ASKS("'1'")},
    {"larger pods send the job back to its queue", "{}", "any", ASKS("'2'"),
     "{metadata: {annotations: {" ANNOTATION_STARTED ": null}}, spec: {suspend: true, template: {spec: "
     "{containers: [{name: c, resources: {requests: {cpu: '2'}}}]}}}}"},
    {"fewer pods are stored at once", "{}", "any", "spec: {parallelism: 1}", "spec: {parallelism: 1}"},
    {"an edit cannot leave the flavor's nodes", "{}", "any",
     "spec: {template: {spec: {nodeSelector: null}}}"},
    {"nor can a manifest choose others", "metadata: {" LAST_APPLIED("false") "}", CLIENT_SIDE,
     "spec: {template: {spec: {nodeSelector: {pool: b}}}}"},
};

static void check_rewrite(void **state)
{
    const struct rewrite *c = *state;
    json_auto_t *running = from_yaml(RUNNING);
    json_auto_t *old = edited(running, c->stored);
    json_auto_t *object = edited(old, c->edit);
    struct error err = {0};
    bool accepted = admit(object, old, c->field_manager, false, &err);
    assert_int_equal(accepted, c->want != NULL);
    if (c->want) {
        json_auto_t *difference = jx_merge_diff(old, object);
        assert_json(difference, c->want);
    } else {
        assert_contains(err.message, "placement of a running job's pods cannot change");
    }
}

static void add_tolerations(json_t *job, int count)
{
    while (count--) {
        json_array_append_new(jx_array(job, "spec.template.spec.tolerations"),
                              json_pack("{so}", "key", jx_textf("k%d", count)));
    }
}

static void a_job_that_is_stored_past_a_limit_takes_edits_but_cannot_grow(UNUSED void **state)
{
    json_auto_t *running = from_yaml(RUNNING);
    add_tolerations(running, 100);
    struct error err = {0};
    json_auto_t *stopped =
        edited(running, "{metadata: {labels: {team: a}}, spec: {suspend: true, parallelism: 1}}");
    assert_true(admit(stopped, running, NULL, false, &err));
    json_auto_t *grown = jx_clone(stopped);
    add_tolerations(grown, 1);
    assert_false(admit(grown, stopped, NULL, false, &err));
    assert_contains(err.message, "spec.template.spec.tolerations: has 101 tolerations; the limit is 64");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_is_stored_past_a_limit_takes_edits_but_cannot_grow)};
    return RUN_CASES(updates, check_update) + RUN_CASES(rewrites, check_rewrite) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
