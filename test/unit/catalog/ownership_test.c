#include "test/unit/check.h"

#include "common/base/names.h"
#include "manager/catalog/ownership.h"

#define LABELS(labels) "metadata: {labels: {" labels "}}"
#define COPY LABEL_ORIGIN ": o, " LABEL_ATTEMPT ": a"
#define STARTED_WITH(mark) "metadata: {labels: {" LABEL_QUEUE ": ''}, annotations: {" mark ": v1}}"

static const struct ownership_case {
    const char *name;
    const char *job;
    bool want;
    bool takes_all;
    bool hyperjob;
} cases[] = {
    {"a job that names a queue", LABELS(LABEL_QUEUE ": q"), true},
    {"not one that names none", "spec: {}", false},
    {"unless all are taken", "spec: {}", true, .takes_all = true},
    {"or nobody else would run it", "spec: {managedBy: " MANAGED_BY "}", true},
    {"never a copy", LABELS(COPY), false, .takes_all = true},
    {"unless it is to wait in its worker's queue", LABELS(COPY ", " LABEL_QUEUE ": q"), true},
    {"an empty label names no queue", LABELS(LABEL_QUEUE ": ''"), false},
    {"nor on a HyperJob", LABELS(LABEL_QUEUE ": ''"), false, .hyperjob = true},
    {"but a job that runs stays", STARTED_WITH(ANNOTATION_STARTED), true},
    {"as does a HyperJob", STARTED_WITH(ANNOTATION_PARTS), true, .hyperjob = true},
    {"not the child of another job",
     "metadata: {labels: {" LABEL_QUEUE
     ": q}, ownerReferences: [{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, controller: true}]}",
     false},
};

static void check_case(void **state)
{
    const struct ownership_case *c = *state;
    AUTO_FREE char *text = xasprintf("{%s}", c->job);
    json_auto_t *job = from_yaml(text);
    struct settings settings = {.manage_jobs_without_queue = c->takes_all};
    assert_int_equal(job_may_be_ours(&settings, c->hyperjob ? NULL : kinds_find("batch/v1", "Job"), job),
                     c->want);
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
