/* Records who submitted a job. Whatever a writer puts in that annotation is replaced, unless the writer is
 * one of Kubernetes' own controllers and has it from a template that the webhooks guard. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/catalog/ownership.h"
#include "manager/webhook/admission/job.h"
#include "manager/workload/submitter.h"

#define SYSTEM_ACCOUNT "system:serviceaccount:kube-system:"
#define STARTED_BY_HAND "cronjob.kubernetes.io/instantiate"

static bool is_handed_down(const struct admission *admission)
{
    static const struct {
        const char *api_version;
        const char *kind;
        const char *account;
    } parents[] = {
        {"batch/v1", "CronJob", SYSTEM_ACCOUNT "cronjob-controller"},
        {"apps/v1", "ReplicaSet", SYSTEM_ACCOUNT "replicaset-controller"},
    };
    const json_t *user = admission->user;
    const json_t *parent = object_controller(admission->object);
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        if (jx_is(parent, "apiVersion", parents[i].api_version) && jx_is(parent, "kind", parents[i].kind)) {
            /* Controllers may share one name. Some clusters run them as masters, who can pose as anyone
             * anyway. */
            return jx_is(user, "username", parents[i].account) ||
                   jx_is(user, "username", "system:kube-controller-manager") ||
                   (jx_has(jx_get(user, "groups"), "system:masters") &&
                    !object_annotation(admission->object, STARTED_BY_HAND));
        }
    }
    return false;
}

void admission_keep_submitter(json_t *object, const json_t *old)
{
    object_set_annotation(object, ANNOTATION_SUBMITTER, object_annotation(old, ANNOTATION_SUBMITTER));
}

void admission_record_submitter(struct admission *admission, const json_t *old)
{
    if (old) {
        admission_keep_submitter(admission->object, old);
    } else if (admission->old || !submitter_of(admission->object) || !is_handed_down(admission)) {
        submitter_set(admission->object, jx_str(admission->user, "username"));
    }
}

void admit_cron_job(struct admission *admission)
{
    json_t *template = jx_get(admission->object, "spec.jobTemplate");
    const json_t *old = jx_get(admission->old, "spec.jobTemplate");
    const char *namespace = object_namespace(admission->object);
    if (!json_is_object(template)) {
        return;
    }
    bool is_queued = object_label(template, LABEL_QUEUE)
                         ? catalog_manages_namespace(admission->catalog, namespace)
                         : namespace_takes_unlabelled(admission->catalog, admission->settings, namespace);
    bool enters_queue =
        is_queued && (!old || (object_label(template, LABEL_QUEUE) && !object_label(old, LABEL_QUEUE)));
    /* Whoever only edits one that is older than this record did not submit it, but may own up to it. */
    if (!submitter_of(old) && (enters_queue || object_annotation(template, ANNOTATION_SUBMITTER))) {
        submitter_set(template, jx_str(admission->user, "username"));
    } else {
        admission_keep_submitter(template, old);
    }
}
