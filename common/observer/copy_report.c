#include "common/observer/copy_report.h"

static const struct copy_report nothing;

static struct copy_object read_object(const json_t *given)
{
    struct copy_object object = {
        .api_version = jx_str(given, "apiVersion"),
        .kind = jx_str(given, "kind"),
        .name = jx_str(given, "name"),
        .uid = jx_str(given, "uid"),
        .resource_version = jx_str(given, "resourceVersion"),
        .created = jx_str(given, "created"),
        .status = jx_get(given, "status"),
        .limits = jx_str(given, "limits"),
        .suspended = jx_true(given, "suspended"),
        .resuming = jx_true(given, "resuming"),
        .deleting = jx_true(given, "deleting"),
        .gone = jx_true(given, "gone"),
        .origin = jx_str(given, "origin"),
        .finalizers = jx_get(given, "finalizers"),
    };
    object.job_kind = kinds_find(text_or(object.api_version, ""), text_or(object.kind, ""));
    return object;
}

static struct pod_problem read_problem(const json_t *given)
{
    return (struct pod_problem){
        .reason = jx_str(given, "reason"),
        .message = jx_str(given, "message"),
        .name = jx_str(given, "pod"),
        .kind = jx_str(given, "kind"),
        .at_ms = jx_int(given, "atMs", 0),
        .refuses = jx_true(given, "refuses"),
        .waits = jx_true(given, "waits"),
    };
}

static struct pod_summary read_pods(const json_t *given)
{
    const json_t *problems = jx_get(given, "problems");
    struct pod_summary pods = {
        .live = jx_int(given, "live", 0),
        .unbound = jx_int(given, "unbound", 0),
        .bound = jx_get(given, "bound"),
        .nodes = jx_get(given, "nodes"),
        .history = jx_get(given, "history"),
        .problem_count = json_array_size(problems),
        .sets = jx_get(given, "sets"),
        .terminating = jx_int(given, "terminating", 0),
        .ready = jx_int(given, "ready", 0),
        .blocked = jx_int(given, "blocked", 0),
        .ended = jx_int(given, "ended", 0),
        .succeeded = jx_int(given, "succeeded", 0),
        .failed = jx_int(given, "failed", 0),
        .failed_pods = jx_get(given, "failedPods"),
        .progress = jx_int(given, "progress", 0),
        .failures = jx_int(given, "failures", 0),
        .restarts = jx_int(given, "restarts", 0),
        .oldest_created_ms = jx_int(given, "oldestCreatedMs", 0),
        .mean_created_ms = jx_int(given, "meanCreatedMs", 0),
    };
    pods.problems = pods.problem_count ? xcalloc(pods.problem_count, sizeof(*pods.problems)) : NULL;
    for (size_t i = 0; i < pods.problem_count; i++) {
        pods.problems[i] = read_problem(json_array_get(problems, i));
    }
    return pods;
}

const struct copy_report *copy_report_read(json_t *record)
{
    if (!record) {
        return &nothing;
    }
    const json_t *objects = jx_get(record, "objects");
    struct copy_report *report = NEW(struct copy_report);
    *report = (struct copy_report){
        .record = record,
        .job_uid = jx_str(record, "jobUID"),
        .namespace = jx_str(record, "namespace"),
        .operator_group = jx_str(record, "operatorGroup"),
        .objects = xcalloc(json_array_size(objects), sizeof(*report->objects)),
        .object_count = json_array_size(objects),
        .pods = read_pods(jx_get(record, "pods")),
    };
    JX_EACH (objects, object) {
        report->objects[JX_INDEX(object)] = read_object(object);
    }
    return report;
}

void copy_report_free(const struct copy_report *report)
{
    if (report && report->record) {
        json_decref(report->record);
        free(report->objects);
        free(report->pods.problems);
        free((struct copy_report *)report);
    }
}

size_t copy_report_jobs(const struct copy_report *report)
{
    size_t count = 0;
    REPORT_EACH (report, object) {
        count += object->job_kind && !object->deleting;
    }
    return count;
}

const struct copy_object *copy_report_find(const struct copy_report *report, const char *api_version,
                                           const char *kind)
{
    REPORT_EACH (report, object) {
        if ((!api_version || text_is(object->api_version, api_version)) &&
            (!kind || text_is(object->kind, kind))) {
            return object;
        }
    }
    return NULL;
}

bool copy_report_has_uid(const struct copy_report *report, const char *uid)
{
    REPORT_EACH (report, object) {
        if (uid && text_is(object->uid, uid)) {
            return true;
        }
    }
    return false;
}

bool copy_report_suspended(const struct copy_report *report)
{
    REPORT_EACH (report, object) {
        if (object->suspended) {
            return true;
        }
    }
    return false;
}

bool copy_report_resuming(const struct copy_report *report)
{
    REPORT_EACH (report, object) {
        if (object->resuming) {
            return true;
        }
    }
    return false;
}

bool copy_object_ended(const struct copy_object *object)
{
    return object->job_kind && job_state(object->job_kind, NULL, object->status).outcome != JOB_UNFINISHED;
}
