/* Updates of jobs and HyperJobs, with an empty catalog. */
#include "test/unit/check.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/admission/admission.h"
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

static void check_update(void **state)
{
    const struct update *c = *state;
    struct kube_api api = {.call = never_answer};
    struct manual_clock clock;
    manual_clock_init(&clock);
    struct settings settings;
    settings_init(&settings);
    settings.manage_jobs_without_queue = c->without_queue;
    struct discovery *discovery = discovery_new(&api, &clock.clock);
    struct catalog *catalog = catalog_new(&api, discovery, &settings);

    json_auto_t *old = from_yaml(c->stored);
    json_auto_t *edit = from_yaml(c->edit);
    json_auto_t *object = jx_clone(old);
    jx_merge(object, edit);
    struct admission admission = {.catalog = catalog, .settings = &settings, .object = object, .old = old};
    const struct job_kind *kind = kinds_find(jx_str(old, "apiVersion"), jx_str(old, "kind"));
    struct error err = {0};
    bool accepted = kind ? admit_job(&admission, kind, &err) : admit_hyperjob(&admission, &err);
    catalog_free(catalog);
    discovery_free(discovery);
    settings_clear(&settings);

    assert_int_equal(accepted, !c->error);
    assert_contains(err.message, text_or(c->error, ""));
    assert_null(object_annotation(object, ANNOTATION_DEPENDENCIES));
}

int main(void)
{
    return RUN_CASES(updates, check_update);
}
