/* Warnings about what an object asks for and Davit does not do. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/pod.h"
#include "common/kinds/serving.h"
#include "common/kinds/topology_request.h"
#include "manager/catalog/devices.h"
#include "manager/webhook/admission/job.h"

void admission_warn_of_templates(struct admission *admission, const json_t *templates)
{
    const char *misplaced = topology_annotation_in(admission->object);
    if (misplaced) {
        admission_warn(admission, "%s has no effect here: it belongs in a pod template's metadata",
                       misplaced);
    }
    JX_EACH (templates, template) {
        AUTO_POD_DEVICES devices = {0};
        struct error fault = {0};
        if (!catalog_pod_devices(admission->catalog, object_namespace(admission->object),
                                 jx_get(template, "spec"), NULL, &devices, &fault)) {
            admission_warn(admission, "the job waits: %s", fault.message);
        }
        JX_EACH (devices.doubts, doubt) {
            admission_warn(admission, "room for its devices is taken on trust: %s", json_string_value(doubt));
        }
    }
}

static bool has_queue_label_within(const json_t *value)
{
    bool found = object_label(value, LABEL_QUEUE) != NULL;
    JX_EACH (value, item) {
        found = found || has_queue_label_within(item);
    }
    JX_EACH_KEY (value, key, child) {
        found = found || has_queue_label_within(child);
    }
    return found;
}

void admission_warn_of_misplaced_label(struct admission *admission)
{
    const json_t *job = admission->object;
    if (!object_label(job, LABEL_QUEUE) && has_queue_label_within(jx_get(job, "spec"))) {
        admission_warn(admission, LABEL_QUEUE " has no effect on a template, so this job is in no queue: it "
                                              "belongs in the job's own metadata.labels");
    }
}

static void advise_cron_job(struct admission *admission)
{
    const json_t *job = jx_get(admission->object, "spec.jobTemplate");
    /* A Job with no labels gets those of its pod template. */
    bool has_labels = json_object_size(jx_get(job, "metadata.labels"));
    if (!object_label(has_labels ? job : jx_get(job, "spec.template"), LABEL_QUEUE)) {
        admission_warn(admission, LABEL_QUEUE " has no effect here, so this CronJob's Jobs do not get that "
                                              "queue: it belongs in spec.jobTemplate.metadata.labels");
    }
}

/* False if the usual advice will do. */
static bool advise_pods(struct admission *admission)
{
    const json_t *object = admission->object;
    const struct serving_kind *kind = serving_kind_of(object);
    if (!kind && !(jx_is(object, "apiVersion", "v1") && jx_is(object, "kind", "Pod"))) {
        return false;
    }
    if (kind ? serving_parent_of(jx_get(object, kind->template_paths[0])) != NULL
             : object_label(object, KEY_MANAGED) != NULL) {
        return true;
    }
    const char *cause = !settings_manages_pods_of(admission->settings, kind)
                            ? "Davit's integrations.frameworks leaves out this kind"
                        : !catalog_manages_namespace(admission->catalog, object_namespace(object))
                            ? "Davit does not manage this namespace"
                        : admission->old && !kind ? "a Pod joins a queue only when it is created"
                        : !object_label(object, LABEL_QUEUE)
                            ? "it belongs in the object's own metadata.labels"
                            : "Davit did not take it; kubectl davit doctor says whether it lacks a right";
    admission_warn(admission, LABEL_QUEUE " has no effect, so this %s is in no queue and takes no quota: %s",
                   jx_str(object, "kind"), cause);
    return true;
}

void admit_unqueued(struct admission *admission)
{
    const json_t *object = admission->object;
    const char *api_version = text_or(jx_str(object, "apiVersion"), "");
    const char *name = text_or(jx_str(object, "kind"), "");
    if (advise_pods(admission)) {
        return;
    }
    const struct job_kind *kind = kinds_find(api_version, name);
    bool runs_kind = kind ? kind->managed_by_path && settings_manages_kind(admission->settings, kind)
                          : text_is(api_version, HYPERJOB_API) && text_is(name, "HyperJob");
    bool managed = catalog_manages_namespace(admission->catalog, object_namespace(object));
    if (runs_kind && !object_label(object, LABEL_QUEUE)) {
        if (managed && !admission->settings->manage_jobs_without_queue) {
            admission_warn(admission,
                           "Davit will not run this %s: it names no queue. Set the label " LABEL_QUEUE
                           ", or create the LocalQueue \"default\" first",
                           name);
        }
    } else if (text_is(api_version, "batch/v1") && text_is(name, "CronJob")) {
        advise_cron_job(admission);
    } else if (!runs_kind) {
        admission_warn(admission,
                       LABEL_QUEUE " has no effect: Davit does not run the kind %.63s of %.100s, so this "
                                   "object is in no queue and takes no quota",
                       name, api_version);
    } else if (!managed) {
        admission_warn(admission,
                       LABEL_QUEUE " has no effect: Davit does not manage namespace %s, so this job is in no "
                                   "queue and takes no quota",
                       object_namespace(object));
    }
}
