/* doctor: follows the way of a job from the API server to the workers, and names the fix for each fault. */
#include "manager/cli/doctor.h"

#include <string.h>

#include "common/kinds/trial_job.h"
#include "manager/cli/advice.h"
#include "manager/cli/manager_namespace.h"
#include "manager/cli/membership.h"

enum {
    OLDEST_MINOR_VERSION = 32
};

void doctor_find(struct doctor *doctor, const char *grade, const char *fix, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *finding = xvasprintf(format, args);
    va_end(args);
    doctor->failures += text_is(grade, "FAIL");
    table_state(&doctor->table, grade);
    table_text(&doctor->table, finding);
    table_end_row(&doctor->table);
    if (fix) {
        table_cell(&doctor->table, "%s", "");
        table_cell(&doctor->table, "Fix: %s", fix);
        table_end_row(&doctor->table);
    }
}

/* A user who may not look has found no fault. */
void doctor_find_error(struct doctor *doctor, const char *what, const struct error *err, const char *fix)
{
    if (err->code == ERROR_FORBIDDEN && strstr(err->message, " cannot ")) {
        doctor_find(doctor, "skip", NULL, "%s: you lack the right to check this", what);
    } else {
        doctor_find(doctor, "FAIL", fix, "%s: %s", what, err->message);
    }
}

json_t *doctor_get(const struct doctor *doctor, const char *path, struct error *err)
{
    return remote_call_whole(doctor->cli->manager, &(struct kube_request){.method = "GET", .path = path},
                             err);
}

static bool check_server(struct doctor *doctor)
{
    struct error err = {0};
    json_auto_t *version = doctor_get(doctor, "/version", &err);
    if (!version) {
        doctor_find(doctor, "FAIL", "check the server and the credentials of your kubeconfig's context",
                    "API server: %s", err.message);
        return false;
    }
    bool recent = strtol(text_or(jx_str(version, "minor"), "0"), NULL, 10) >= OLDEST_MINOR_VERSION;
    doctor_find(doctor, recent ? "ok" : "FAIL",
                recent ? NULL : "upgrade the manager cluster to Kubernetes 1.32, for a Job's managedBy",
                "API server: Kubernetes %s", text_or(jx_str(version, "gitVersion"), "of an unknown version"));
    return true;
}

static bool check_crds(struct doctor *doctor)
{
    json_auto_t *served = doctor_get(doctor, "/apis/" KUEUE_API, NULL);
    json_auto_t *needed = jx_split("workloads,clusterqueues,localqueues,resourceflavors,admissionchecks,"
                                   "multikueueconfigs,multikueueclusters");
    AUTO_BUFFER missing = {0};
    JX_EACH (needed, resource) {
        if (!jx_find(jx_get(served, "resources"), "name", json_string_value(resource))) {
            buffer_join(&missing, ", ", "%s", json_string_value(resource));
        }
    }
    if (missing.length) {
        doctor_find(
            doctor, "FAIL",
            "check that this is the manager cluster, then: kubectl apply --server-side -f deploy/crds",
            "CRDs: " KUEUE_API " lacks %s", missing.data);
    } else {
        doctor_find(doctor, "ok", NULL, "CRDs: installed");
    }
    return !missing.length;
}

static void check_rivals(struct doctor *doctor)
{
    json_auto_t *kueues = doctor_get(
        doctor, "/apis/apps/v1/deployments?fieldSelector=metadata.name%3Dkueue-controller-manager", NULL);
    JX_EACH (jx_get(kueues, "items"), kueue) {
        if (jx_int(kueue, "spec.replicas", 1) > 0) {
            doctor_find(doctor, "FAIL", "scale its Deployment to 0; kubectl davit migrate does the rest",
                        "Kueue's controller runs in namespace %s, and would admit the same jobs",
                        object_namespace(kueue));
        }
    }
}

/* A dry run passes through the webhooks and stores nothing. */
static void check_submission(struct doctor *doctor, const char *namespace, const char *queue)
{
    struct error err = {0};
    json_auto_t *job = trial_job_new();
    object_set_label(job, LABEL_QUEUE, queue);
    AUTO_FREE char *jobs = kube_path("batch/v1", "jobs", namespace, NULL);
    AUTO_FREE char *path = xasprintf("%s?dryRun=All", jobs);
    AUTO_FREE char *what = xasprintf("a trial Job in namespace %s", namespace);
    json_auto_t *stored = remote_call(doctor->cli->manager, &(struct kube_request){"POST", path, job}, &err);
    if (!stored && strstr(err.message, "failed calling webhook")) {
        AUTO_FREE char *fix = xasprintf("the API server cannot reach the manager: %s", doctor->see_manager);
        doctor_find_error(doctor, what, &err, fix);
    } else if (!stored) {
        doctor_find(doctor, "skip", NULL, "%s: %s", what, err.message);
    } else if (!jx_true(stored, "spec.suspend")) {
        doctor_find(
            doctor, "FAIL",
            "check the manager's managedJobsNamespaceSelector and frameworks, and that its webhooks are "
            "registered",
            "%s: it would run at once, past its queue", what);
    } else {
        doctor_find(doctor, "ok", NULL, "%s: it would be queued", what);
    }
}

static bool check_read_api(struct doctor *doctor)
{
    struct error err = {0};
    json_auto_t *queues = remote_view(doctor->cli->manager, "queueviews",
                                      text_or(doctor->cli->namespace, "default"), NULL, &err);
    if (queues) {
        doctor_find(doctor, "ok", NULL, "manager: a leader answers");
        return true;
    }
    json_auto_t *service =
        doctor_get(doctor, "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1." READ_GROUP, NULL);
    const json_t *available = condition_find(jx_get(service, "status"), "Available");
    if (jx_is(available, "status", "False")) {
        error_set(&err, ERROR_NOT_SENT, "the API server cannot reach it: %s",
                  text_or(jx_str(available, "message"), ""));
    }
    doctor_find_error(doctor, "manager", &err, doctor->see_manager);
    return false;
}

/* A new string. */
static char *fix_for_inactive(const struct doctor *doctor, const json_t *cluster)
{
    const json_t *source = jx_get(cluster, "spec.clusterSource.kubeConfig");
    json_auto_t *secret = jx_is(source, "locationType", "Secret")
                              ? remote_get(doctor->cli->manager, "v1", "secrets", doctor->namespace,
                                           jx_str(source, "location"), NULL)
                              : NULL;
    struct kube_config *config = registered_kubeconfig(secret, NULL);
    const char *reason = jx_str(condition_find(jx_get(cluster, "status"), CONDITION_ACTIVE), "reason");
    const char *advice = worker_advice(reason, config);
    kube_config_free(config);
    if (advice && !text_is(reason, "ClientConnectionFailed")) {
        return xstrdup(advice);
    }
    return xasprintf("if its address or credentials have changed, run kubectl davit join %s again%s%s",
                     object_name(cluster), advice ? "; " : "", text_or(advice, ""));
}

static void check_worker(struct doctor *doctor, const json_t *cluster)
{
    const char *name = object_name(cluster);
    const json_t *status = jx_get(cluster, "status");
    if (!condition_true(status, CONDITION_ACTIVE)) {
        AUTO_FREE char *fix = fix_for_inactive(doctor, cluster);
        doctor_find(doctor, "FAIL", fix, "worker %s: %s", name,
                    text_or(jx_str(condition_find(status, CONDITION_ACTIVE), "message"),
                            "the manager has not tried it yet"));
        return;
    }
    doctor_find(doctor, "ok", NULL, "worker %s: Active", name);
    /* Each of these messages names its own fix. */
    JX_EACH (jx_get(status, "conditions"), condition) {
        if ((jx_is(condition, "status", "False") && text_starts(jx_str(condition, "type"), "davit.dev/")) ||
            jx_is(condition, "reason", "RenewalFailing")) {
            const char *fix =
                jx_is(condition, "reason", "NotReporting")
                    ? "if the agent runs, read its log; an ingress must pass TLS through for that "
                      "host name, and a proxy must allow it or be skipped with NO_PROXY"
                    : NULL;
            doctor_find(doctor, "warn", fix, "worker %s: %s", name,
                        text_or(jx_str(condition, "message"), ""));
        }
    }
    if (object_annotation(cluster, ANNOTATION_STATE)) {
        AUTO_FREE char *fix = xasprintf("kubectl davit uncordon %s", name);
        doctor_find(doctor, "warn", fix, "worker %s: it is %s", name,
                    object_annotation(cluster, ANNOTATION_STATE));
    }
}

static void check_workers(struct doctor *doctor)
{
    struct error err = {0};
    json_auto_t *clusters = doctor_get(doctor, "/apis/" KUEUE_API "/multikueueclusters", &err);
    json_auto_t *fleets = doctor_get(doctor, "/apis/" KUEUE_API "/multikueueconfigs", NULL);
    if (!clusters) {
        doctor_find_error(doctor, "workers", &err, NULL);
    } else if (!jx_get(clusters, "items.0")) {
        doctor_find(doctor, "FAIL", "kubectl davit join NAME --worker-kubeconfig FILE --queue NAME",
                    "workers: there are none");
    }
    JX_EACH (jx_get(clusters, "items"), cluster) {
        check_worker(doctor, cluster);
        bool listed = !fleets;
        JX_EACH (jx_get(fleets, "items"), fleet) {
            listed |= jx_has(jx_get(fleet, "spec.clusters"), object_name(cluster));
        }
        if (!listed) {
            doctor_find(doctor, "warn", "add it to a MultiKueueConfig, or run join again with --queue NAME",
                        "worker %s: no queue uses it", object_name(cluster));
        }
    }
}

static void check_reach(struct doctor *doctor, const json_t *queue, const char *what)
{
    struct error err = {0};
    json_auto_t *trial = remote_view(doctor->cli->manager, "queueviews/trial", object_namespace(queue),
                                     object_name(queue), &err);
    if (!trial) {
        doctor_find_error(doctor, what, &err, doctor->see_manager);
    }
    JX_EACH (jx_get(trial, "workers"), worker) {
        const char *name = text_or(jx_str(worker, "name"), "");
        const char *message = text_or(jx_str(worker, "message"), "");
        AUTO_FREE char *create = xasprintf(
            "kubectl davit onboard %s --queue %s --local-queue %s; or on %s: kubectl create namespace %s",
            object_namespace(queue), text_or(jx_str(queue, "spec.clusterQueue"), ""), object_name(queue),
            name, object_namespace(queue));
        if (json_is_false(jx_get(worker, "exec"))) {
            json_object_set_new(doctor->without_exec, name, json_true());
        }
        JX_EACH (jx_get(worker, "lacks"), lack) {
            doctor_find(doctor, "warn", "run join again, or apply deploy/agent there", "%s: on %s, %s", what,
                        name, text_or(json_string_value(lack), ""));
        }
        if (jx_is(worker, "result", "Accepted")) {
            doctor_find(doctor, "ok", NULL, "%s: %s would take a Job", what, name);
        } else if (jx_is(worker, "result", "NoNamespace")) {
            doctor_find(doctor, "FAIL", create, "%s: %s lacks the namespace", what, name);
        } else if (jx_is(worker, "result", "Refused")) {
            doctor_find(
                doctor, "warn",
                "run join again to restore Davit's rights there; a policy of the worker may refuse only "
                "this trial",
                "%s: %s refused a trial Job: %s", what, name, message);
        } else {
            doctor_find(doctor, "FAIL",
                        "have it join, fix its connection, or take it out of the queue's MultiKueueConfig",
                        "%s: %s", what, message);
        }
    }
}

static void check_queues(struct doctor *doctor, bool manager_answers)
{
    struct error err = {0};
    const char *namespace = doctor->cli->namespace;
    json_auto_t *queues = remote_get(doctor->cli->manager, KUEUE_API, "localqueues", namespace, NULL, &err);
    if (!queues) {
        doctor_find_error(doctor, "queues", &err, NULL);
    } else if (!jx_get(queues, "items.0")) {
        doctor_find(doctor, "warn",
                    "run join with --queue NAME, create a LocalQueue, or look elsewhere with -n or -A",
                    "queues: there is no LocalQueue in %s%s", namespace ? "namespace " : "any namespace",
                    text_or(namespace, ""));
    }
    const char *tried = NULL;
    JX_EACH (jx_get(queues, "items"), queue) {
        AUTO_FREE char *what = xasprintf("queue %s/%s", object_namespace(queue), object_name(queue));
        json_auto_t *view = manager_answers ? remote_view(doctor->cli->manager, "queueviews",
                                                          object_namespace(queue), object_name(queue), &err)
                                            : NULL;
        if (view && !jx_is(view, "state", "Active")) {
            AUTO_FREE char *fix =
                xasprintf("create or change what it names; see kubectl describe clusterqueue %s",
                          text_or(jx_str(view, "clusterQueue"), ""));
            doctor_find(doctor, "FAIL", fix, "%s: %s", what,
                        text_or(jx_str(view, "reason"), "it is not Active"));
        } else if (view) {
            doctor_find(doctor, "ok", NULL, "%s: Active", what);
            check_reach(doctor, queue, what);
        }
        if (!text_is(tried, object_namespace(queue))) {
            tried = object_namespace(queue);
            check_submission(doctor, tried, object_name(queue));
        }
    }
}

/* It is an extra, so its absence is no fault. */
static void note_workers_without_exec(struct doctor *doctor)
{
    AUTO_BUFFER names = {0};
    JX_EACH_KEY (doctor->without_exec, name, unused) {
        buffer_join(&names, ", ", "%s", name);
    }
    if (names.length) {
        doctor_find(doctor, "note",
                    "if users need them, run join again with " EXTRA_EXEC " among its --extras",
                    "exec, cp and port-forward: not allowed on %s", names.data);
    }
}

static bool run_doctor(const struct cli *cli, struct error *err)
{
    json_auto_t *without_exec = json_object();
    struct doctor doctor = {.cli = cli, .without_exec = without_exec};
    if (check_server(&doctor) && check_crds(&doctor)) {
        doctor.namespace = manager_namespace_find(cli);
        doctor_check_deployment(&doctor);
        bool manager_answers = check_read_api(&doctor);
        check_rivals(&doctor);
        doctor_check_registrations(&doctor);
        doctor_check_topology(&doctor);
        doctor_check_provisioning(&doctor);
        check_workers(&doctor);
        check_queues(&doctor, manager_answers);
        note_workers_without_exec(&doctor);
    }
    table_print(&doctor.table);
    free(doctor.namespace);
    free(doctor.account);
    free(doctor.see_manager);
    return !doctor.failures || error_set(err, ERROR_INVALID, "%zu of the checks failed", doctor.failures);
}

const struct command doctor_command = {
    "doctor",
    NULL,
    "Check the set-up from end to end, and name the fix for each fault",
    "It changes nothing, and skips what you may not read.",
    run_doctor,
    TAKES_NAMESPACE | TAKES_ALL,
};
