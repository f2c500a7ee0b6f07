#include "manager/dispatch/copy/identity.h"

const struct copy_traits *copy_traits(const json_t *workload)
{
    static const struct copy_traits made_by_davit = {
        .has_marks = true, .follows_edits = true, .can_be_fenced = true};
    static const struct copy_traits made_by_multikueue = {
        .comes_with_placement = true, .may_expire = true, .original_was_changed = true};
    return workload_adopted(workload) ? &made_by_multikueue : &made_by_davit;
}

static char *marks_query(const json_t *workload, const struct settings *settings)
{
    AUTO_FREE char *selector =
        xasprintf(LABEL_ORIGIN "=%s," LABEL_ATTEMPT "=%s", settings->origin, workload_attempt(workload).text);
    AUTO_FREE char *escaped = text_url_escape(selector);
    return xasprintf("labelSelector=%s", escaped);
}

char *copy_jobs_query(const json_t *workload, const struct settings *settings)
{
    if (!workload_adopted(workload)) {
        return marks_query(workload, settings);
    }
    const char *job_name = jx_str(object_controller(workload), "name");
    AUTO_FREE char *escaped = text_url_escape(text_or(job_name, ""));
    return xasprintf("labelSelector=" LABEL_MULTIKUEUE_ORIGIN "%%3D%s%s%s", settings->multikueue_origin,
                     job_name ? "&fieldSelector=metadata.name%3D" : "", escaped);
}

char *copy_pods_query(const json_t *workload, const struct settings *settings)
{
    return workload_adopted(workload) ? xstrdup("labelSelector=" LABEL_KUEUE_POD_SET)
                                      : marks_query(workload, settings);
}

bool copy_is_multikueues(const json_t *job, const char *workload_name)
{
    return object_label(job, LABEL_MULTIKUEUE_ORIGIN) && text_is(job_prebuilt(job), workload_name);
}

bool copy_has_listed_job(const json_t *workload, const json_t *job)
{
    /* An operator may hand a copy's labels down to its children. */
    return !object_controller(job) &&
           (!workload_adopted(workload) || copy_is_multikueues(job, object_name(workload)));
}

bool copy_is_marked(const json_t *object, const struct settings *settings, const char *attempt)
{
    return text_is(object_label(object, LABEL_ORIGIN), settings->origin) &&
           text_is(object_label(object, LABEL_ATTEMPT), attempt);
}

/* For a Kueue that does not name the Workload on its pods. */
static bool names_the_job(const json_t *pod, const json_t *workload)
{
    static const char *const labels[] = {"batch.kubernetes.io/job-name", "jobset.sigs.k8s.io/jobset-name",
                                         "training.kubeflow.org/job-name", "ray.io/cluster",
                                         "workload.codeflare.dev/appwrapper"};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        if (jx_is(object_controller(workload), "name", object_label(pod, labels[i]))) {
            return true;
        }
    }
    return false;
}

bool copy_has_pod(const json_t *workload, const struct settings *settings, const json_t *pod)
{
    if (!workload_adopted(workload) || object_label(pod, LABEL_ATTEMPT)) {
        return copy_is_marked(pod, settings, workload_attempt(workload).text);
    }
    const char *named = object_annotation(pod, ANNOTATION_KUEUE_WORKLOAD);
    return object_label(pod, LABEL_KUEUE_POD_SET) &&
           (named ? text_is(named, object_name(workload)) : names_the_job(pod, workload));
}

const char *copy_foreign_origin(const struct copy_report *report, const struct settings *settings)
{
    REPORT_EACH (report, object) {
        if (!text_is(object->origin, settings->multikueue_origin)) {
            return text_or(object->origin, "");
        }
    }
    return NULL;
}

const struct copy_report *copy_report_on(const struct worker *worker, const json_t *workload,
                                         const struct settings *settings)
{
    if (!worker || !workload_adopted(workload)) {
        return worker_report(worker, workload_attempt(workload).text);
    }
    AUTO_FREE char *key = object_key(workload);
    AUTO_REPORT *inherited = worker_report(worker, key);
    AUTO_REPORT *own = worker_report(worker, workload_attempt(workload).text);
    if (!inherited->record || copy_foreign_origin(inherited, settings)) {
        return copy_report_read(json_incref(own->record));
    }
    json_t *both = json_copy(inherited->record);
    /* A copy that Davit made before a way back to MultiKueue has Davit's labels on its pods. */
    if (own->pods.live > 0 || json_object_size(own->pods.bound)) {
        json_object_set(both, "pods", jx_get(own->record, "pods"));
    }
    return copy_report_read(both);
}

char *shown_pods_query(const json_t *workload, const struct settings *settings)
{
    if (!workload_is_slot(workload)) {
        return copy_pods_query(workload, settings);
    }
    AUTO_FREE char *selector = xasprintf(LABEL_ORIGIN "=%s," LABEL_JOB_UID "=%s", settings->origin,
                                         text_or(jx_str(object_controller(workload), "uid"), "none"));
    AUTO_FREE char *escaped = text_url_escape(selector);
    return xasprintf("labelSelector=%s", escaped);
}

bool shown_pods_have(const json_t *workload, const struct settings *settings, const json_t *pod)
{
    if (!workload_is_slot(workload)) {
        return copy_has_pod(workload, settings, pod);
    }
    return text_is(object_label(pod, LABEL_ORIGIN), settings->origin) && object_label(pod, LABEL_JOB_UID) &&
           jx_is(object_controller(workload), "uid", object_label(pod, LABEL_JOB_UID));
}
