/* The workers' part of migrate --revert: reads what manager/cli/migrate/handback.h decides on, and acts. */
#include <string.h>

#include "common/kinds/pod.h"
#include "common/kinds/serving.h"
#include "manager/cli/membership.h"
#include "manager/cli/migrate/containers.h"
#include "manager/cli/migrate/handback.h"
#include "manager/cli/migrate/marks.h"
#include "manager/cli/migrate/migrate.h"
#include "manager/cli/migrate/summary.h"
#include "manager/cli/print.h"
#include "manager/webhook/webhook_config.h"
#include "manager/workload/job_reference.h"
#include "manager/workload/workload.h"

struct handing {
    const struct migration *migration;
    struct settings kueue;
    char *origin; /* Davit's default, which no other manager can have. */
    json_t *workloads;
    size_t refused;
    size_t unfit; /* Workers. */

    /* The worker at hand. */
    const char *name;
    struct remote *worker;
    json_t *rights; /* The answers so far, by question. */
    bool exempted;
    const json_t *workload;
};

struct found_copy {
    json_t *workload;
    json_t *job;
    json_t *copy;
    json_t *twin;
    json_t *own;
    struct handback_step step;
};

static void observation_clear(struct found_copy *seen)
{
    json_decref(seen->workload);
    json_decref(seen->job);
    json_decref(seen->copy);
    json_decref(seen->twin);
    json_decref(seen->own);
    json_decref(seen->step.body);
}
#define AUTO_OBSERVATION __attribute__((cleanup(observation_clear))) struct found_copy

static const char *given_for(const json_t *pairs, const char *name)
{
    AUTO_FREE char *prefix = xasprintf("%s=", name);
    JX_EACH (pairs, pair) {
        if (text_starts(json_string_value(pair), prefix)) {
            return json_string_value(pair) + strlen(prefix);
        }
    }
    return NULL;
}

static bool check_given(const json_t *pairs, const json_t *clusters, struct error *err)
{
    JX_EACH (pairs, pair) {
        const char *text = json_string_value(pair);
        AUTO_FREE char *name = xstrndup(text, strcspn(text, "="));
        if (!strchr(text, '=') || !jx_find(clusters, "metadata.name", name)) {
            return error_set(err, ERROR_INVALID,
                             "\"%s\" must start with a MultiKueueCluster's name and =", text);
        }
    }
    return true;
}

/* On another cluster no copy would be found, and all would seem well. */
static bool open_worker(struct handing *handing, const json_t *cluster, struct error *err)
{
    const struct migration *migration = handing->migration;
    struct worker_access access = {given_for(migration->worker_kubeconfigs, handing->name),
                                   given_for(migration->worker_contexts, handing->name)};
    if (!worker_access_given(&access)) {
        handing->worker = account_open(migration, cluster, err);
        return handing->worker || error_wrap(err, "give --worker-kubeconfigs %s=FILE", handing->name);
    }
    handing->worker = worker_open(migration->cli, &access, err);
    if (!handing->worker || !registered_identity(cluster)) {
        return handing->worker != NULL;
    }
    AUTO_FREE char *identity = worker_identity(handing->worker, err);
    return identity &&
           (text_is(identity, registered_identity(cluster)) ||
            error_set(err, ERROR_INVALID, "the kubeconfig given for it leads to another cluster"));
}

static const struct job_kind *kueues_kind(const struct handing *handing, const json_t *workload)
{
    const json_t *owner = object_controller(workload);
    const struct job_kind *kind = kinds_find(jx_str(owner, "apiVersion"), jx_str(owner, "kind"));
    AUTO_FREE char *framework = kind == &pod_kind ? xstrdup(POD_FRAMEWORK)
                                : kind            ? xasprintf("%s/%s", kind->api_version, kind->resource)
                                                  : NULL;
    /* Where the configuration lists none, Davit manages every kind but Kueue only Jobs. */
    bool managed = handing->kueue.frameworks ? jx_has(handing->kueue.frameworks, framework)
                                             : text_is(framework, "batch/v1/jobs");
    return managed ? kind : NULL;
}

static bool fetch(const struct handing *handing, const char *api_version, const char *resource,
                  const char *name, json_t **object, struct error *err)
{
    *object =
        remote_get(handing->worker, api_version, resource, object_namespace(handing->workload), name, err);
    return *object || err->code == ERROR_NOT_FOUND;
}

static bool fetch_original(const struct handing *handing, const struct job_kind *kind, json_t **job,
                           struct error *err)
{
    *job = remote_get(handing->migration->manager, kind->api_version, kind->resource,
                      object_namespace(handing->workload),
                      jx_str(object_controller(handing->workload), "name"), err);
    return *job || err->code == ERROR_NOT_FOUND;
}

static bool look(const struct handing *handing, struct found_copy *seen, struct error *err)
{
    const json_t *workload = seen->workload =
        remote_refresh(handing->migration->manager, handing->workload, err);
    if (!workload || !handback_concerns(workload)) {
        return workload || err->code == ERROR_NOT_FOUND; /* It has ended meanwhile: the step stays DONE. */
    }
    const struct job_kind *kind = kueues_kind(handing, workload);
    const char *name = jx_str(object_controller(workload), "name");
    if (kind && (!fetch_original(handing, kind, &seen->job, err) ||
                 !fetch(handing, kind->api_version, kind->resource, name, &seen->copy, err) ||
                 !fetch(handing, KUEUE_API, "workloads", object_name(workload), &seen->twin, err))) {
        return false;
    }
    AUTO_FREE char *own =
        seen->copy ? workload_name(kind->name, kind->api_version, name, object_uid(seen->copy)) : NULL;
    if (own && !fetch(handing, KUEUE_API, "workloads", own, &seen->own, err)) {
        return false;
    }
    seen->step =
        handback_decide(&(struct handback_view){kind, text_or(handing->kueue.origin, "multikueue"), workload,
                                                seen->job, seen->copy, seen->twin, seen->own});
    return true;
}

static bool may(struct handing *handing, const char *verb, const char *api_version, const char *resource,
                const char *namespace, struct error *err)
{
    AUTO_FREE char *question = xasprintf("%s %s in %s", verb, resource, text_or(namespace, "the cluster"));
    if (!json_object_get(handing->rights, question)) {
        json_auto_t *answer = account_ask(handing->worker, verb, api_version, resource, namespace, err);
        if (!answer) {
            return false;
        }
        json_object_set_new(handing->rights, question, json_boolean(jx_true(answer, "status.allowed")));
    }
    return json_is_true(json_object_get(handing->rights, question)) ||
           error_set(err, ERROR_FORBIDDEN, "the account may not %s; give --worker-kubeconfigs %s=FILE",
                     question, handing->name);
}

static bool check_rights(struct handing *handing, const struct found_copy *seen, struct error *err)
{
    const struct job_kind *kind = kueues_kind(handing, handing->workload);
    const char *namespace = object_namespace(handing->workload);
    if (seen->step.action == HANDBACK_DONE || seen->step.action == HANDBACK_REQUEUE) {
        return true;
    }
    if (seen->step.action == HANDBACK_DELETE_COPY) {
        return may(handing, "delete", kind->api_version, kind->resource, namespace, err);
    }
    bool patches_copy = object_label(seen->copy, LABEL_ATTEMPT);
    if ((patches_copy && !may(handing, "patch", kind->api_version, kind->resource, namespace, err)) ||
        (seen->step.action != HANDBACK_PATCH_COPY &&
         !may(handing, "patch", KUEUE_API, "workloads", namespace, err))) {
        return false;
    }
    return !seen->step.moves ||
           (may(handing, "create", KUEUE_API, "workloads", namespace, err) &&
            may(handing, "delete", KUEUE_API, "workloads", namespace, err) &&
            may(handing, "patch", KUEUE_API, "workloads/status", namespace, err) &&
            may(handing, "patch", WEBHOOK_API, "validatingwebhookconfigurations", NULL, err));
}

static void refuse(struct handing *handing, const json_t *workload, const char *why)
{
    struct job_reference job = workload_job(workload);
    print_line("FAIL  %s %s/%s on %s: %s", job.kind, object_namespace(workload), job.name,
               text_or(workload_cluster(workload), "the manager"), why);
    handing->refused++;
}

static void check_job(struct handing *handing)
{
    AUTO_OBSERVATION seen = {0};
    struct error err = {0};
    bool sound =
        look(handing, &seen, &err) &&
        (seen.step.action != HANDBACK_REFUSE || error_set(&err, ERROR_CONFLICT, "%s", seen.step.why)) &&
        check_rights(handing, &seen, &err);
    if (!sound) {
        refuse(handing, handing->workload, err.message);
    }
}

static bool perform(struct handing *handing, const struct found_copy *seen, struct error *err)
{
    static const char patch[] = "?fieldManager=" MIGRATE_FIELD_MANAGER;
    const struct {
        const char *method;
        const json_t *object;
        const char *suffix;
        const char *content_type;
    } writes[] = {
        [HANDBACK_PATCH_WORKLOAD] = {"PATCH", seen->workload, patch},
        [HANDBACK_REQUEUE] = {"PATCH", seen->workload, "/status?fieldManager=" MIGRATE_FIELD_MANAGER},
        [HANDBACK_APPLY_TO_TWIN] = {"PATCH", seen->twin,
                                    "/status?force=true&fieldManager=" KUEUE_STATUS_MANAGER,
                                    "application/apply-patch+yaml"},
        [HANDBACK_PATCH_TWIN] = {"PATCH", seen->twin, patch},
        [HANDBACK_PATCH_COPY] = {"PATCH", seen->copy, patch},
        [HANDBACK_PATCH_OWN] = {"PATCH", seen->own, patch},
        [HANDBACK_DELETE_OWN] = {"DELETE", seen->own, ""},
        [HANDBACK_DELETE_COPY] = {"DELETE", seen->copy, ""},
    };
    enum handback_action action = seen->step.action;
    if (seen->step.moves && !handing->exempted) {
        handing->exempted = true;
        if (!exempt_from_webhooks(handing->worker, true, err)) {
            return false;
        }
    }
    if (action == HANDBACK_CREATE_TWIN) {
        return remote_create(handing->worker, seen->step.body, err);
    }
    AUTO_FREE char *base = object_path(writes[action].object);
    AUTO_FREE char *path = xasprintf("%s%s", base, writes[action].suffix);
    struct kube_request request = {writes[action].method, path, seen->step.body, writes[action].content_type};
    struct remote *cluster =
        writes[action].object == seen->workload ? handing->migration->manager : handing->worker;
    json_auto_t *answer = remote_call(cluster, &request, err);
    return answer != NULL;
}

static enum wait_verdict advance(void *arg, struct error *err)
{
    enum {
        MAX_STEPS = 16
    };
    struct handing *handing = arg;
    for (int steps = 0; steps < MAX_STEPS; steps++) {
        AUTO_OBSERVATION seen = {0};
        if (!look(handing, &seen, err)) {
            return WAIT_FAILED;
        }
        if (seen.step.action == HANDBACK_DONE) {
            return WAIT_DONE;
        }
        if (seen.step.why) {
            error_set(err, ERROR_CONFLICT, "%s", seen.step.why);
            return seen.step.action == HANDBACK_WAIT ? WAIT_MORE : WAIT_FAILED;
        }
        if (!perform(handing, &seen, err) && err->code != ERROR_CONFLICT) {
            return stopped_by_webhook(err) ? WAIT_MORE : WAIT_FAILED;
        }
    }
    error_set(err, ERROR_CONFLICT, "its objects on the worker keep changing");
    return WAIT_MORE;
}

static bool hand_back_job(struct handing *handing, struct error *err)
{
    AUTO_FREE char *key = object_key(handing->workload);
    if (!remote_wait(handing->worker, handing->migration->timeout_ms, advance, handing, err)) {
        return error_wrap(err, "Workload %s on %s", key, handing->name);
    }
    print_line("%s: workload/%s is MultiKueue's", handing->name, key);
    return true;
}

/* Kept for its logs, superseded while its worker was away, or of a job that is gone. */
static bool is_leftover(const struct handing *handing, const json_t *copy)
{
    const char *attempt = object_label(copy, LABEL_ATTEMPT);
    JX_EACH (handing->workloads, workload) {
        if (text_starts(attempt, object_uid(workload))) {
            return workload_is(workload, "Finished") || !text_is(attempt, workload_attempt(workload).text);
        }
    }
    const char *origin = object_label(copy, LABEL_ORIGIN);
    if (origin && text_is(origin, handing->kueue.origin)) {
        print_line(
            "note  %s keeps %s/%s, whose job is gone; delete it unless another manager has the origin %s",
            handing->name, object_namespace(copy), object_name(copy), origin);
    }
    return text_is(origin, handing->origin);
}

/* Nobody would remove them later. */
static bool delete_leftovers(const struct handing *handing, struct error *err)
{
    json_auto_t *copies = json_array();
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        if (!list_into(copies, handing->worker, kind->api_version, kind->resource, LABEL_ATTEMPT, err) &&
            err->code != ERROR_FORBIDDEN) {
            return false;
        }
    }
    JX_EACH (copies, copy) {
        if (!object_controller(copy) && is_leftover(handing, copy) &&
            !remote_delete(handing->worker, copy, err)) {
            return false;
        }
    }
    return true;
}

/* Also after an interrupted run, whose exemption only an administrator can have made or can see. */
static bool tidy_worker(struct handing *handing, struct error *err)
{
    struct error lack = {0};
    bool administers = handing->exempted ||
                       may(handing, "patch", WEBHOOK_API, "validatingwebhookconfigurations", NULL, &lack);
    return (!administers || exempt_from_webhooks(handing->worker, false, err)) &&
           delete_leftovers(handing, err);
}

static bool visit(struct handing *handing, const json_t *cluster, bool act, struct error *err)
{
    handing->name = object_name(cluster);
    handing->rights = json_object();
    handing->exempted = false;
    struct error closed = {0};
    bool open = open_worker(handing, cluster, &closed);
    bool sound = true;
    handing->unfit += !act && !account_serves_multikueue(handing->migration, cluster, handing->workloads);
    JX_EACH (handing->workloads, workload) {
        handing->workload = workload;
        if (!sound || !handback_concerns(workload) || !text_is(workload_cluster(workload), handing->name)) {
            continue;
        }
        if (!open) {
            refuse(handing, workload, closed.message);
        } else if (act) {
            sound = hand_back_job(handing, err);
        } else {
            check_job(handing);
        }
    }
    /* No job depends on it, so a worker that is away need not hold up the rest. */
    if (act && (!open || !tidy_worker(handing, &closed))) {
        print_line("note  %s was not tidied. It may keep copies that nothing owns, running ones too (find "
                   "them by the label " LABEL_ORIGIN ")%s: %s",
                   handing->name, handing->exempted ? ", and an exemption in Kueue's webhooks" : "",
                   closed.message);
    }
    remote_close(handing->worker);
    handing->worker = NULL;
    json_decref(handing->rights);
    return sound;
}

static json_t *with_whole_containers(const void *job, const json_t *workload)
{
    const struct job_kind *kind = kinds_find(jx_str(job, "apiVersion"), jx_str(job, "kind"));
    json_auto_t *whole = containers_are_partial(workload) ? containers_from_job(workload, kind, job) : NULL;
    return whole ? object_guarded_patch(workload, whole) : NULL;
}

/* For the Workloads that no worker's Kueue has described: those that wait, and those that run on the manager.
 */
static bool complete_workload(struct handing *handing, const json_t *workload, bool act, struct error *err)
{
    const struct job_kind *kind = kueues_kind(handing, workload);
    bool runs_here = workload_may_run(workload) && !workload_cluster(workload);
    if (runs_here && workload_is_group(workload) && workload_job(workload).serving &&
        object_label(workload, LABEL_FORMAT)) {
        refuse(handing, workload, "Kueue marks its Pods otherwise than Davit, and might restart them");
    }
    if (!kind || !containers_are_partial(workload) || workload_is(workload, "Finished") ||
        (!act && !runs_here)) {
        return true;
    }
    handing->workload = workload;
    json_auto_t *job = NULL;
    if (!fetch_original(handing, kind, &job, err)) {
        return false;
    }
    json_auto_t *whole = containers_from_job(workload, kind, job);
    if (job && !whole && runs_here) {
        refuse(handing, workload,
               "Kueue may describe its pods otherwise than Davit, and would then restart it");
    }
    return !act || !whole ||
           update_object(handing->migration->manager, workload, NULL, with_whole_containers, job, err);
}

static bool visit_all(struct handing *handing, bool act, struct error *err)
{
    const struct migration *migration = handing->migration;
    json_auto_t *clusters = remote_list(migration->manager, KUEUE_API, "multikueueclusters", NULL, err);
    handing->workloads = clusters ? remote_list(migration->manager, KUEUE_API, "workloads", NULL, err) : NULL;
    if (!handing->workloads || !check_given(migration->worker_kubeconfigs, clusters, err) ||
        !check_given(migration->worker_contexts, clusters, err)) {
        return false;
    }
    handing->origin = worker_identity(migration->manager, err);
    if (!handing->origin) {
        return false;
    }
    JX_EACH (clusters, cluster) {
        if (!visit(handing, cluster, act, err)) {
            return false;
        }
    }
    JX_EACH (handing->workloads, workload) {
        if (!complete_workload(handing, workload, act, err)) {
            return false;
        }
        if (handback_concerns(workload) && !jx_find(clusters, "metadata.name", workload_cluster(workload))) {
            refuse(handing, workload,
                   workload_cluster(workload) ? "that worker is not registered" : "Kueue would never run it");
        }
    }
    if (handing->unfit && !handing->refused) {
        return error_set(err, ERROR_FORBIDDEN,
                         "MultiKueue could start no job on the workers marked FAIL (%zu)", handing->unfit);
    }
    return !handing->refused ||
           error_set(
               err, ERROR_CONFLICT,
               "MultiKueue could not keep the jobs marked FAIL (%zu): fix that, or let Davit finish them, "
               "or suspend them",
               handing->refused);
}

bool migrate_copies(const struct migration *migration, bool act, struct error *err)
{
    struct handing handing = {.migration = migration};
    settings_init(&handing.kueue);
    const char *config = migration->config;
    json_auto_t *warnings = json_array();
    bool done = (settings_load(&handing.kueue, config, strlen(config), warnings, err) ||
                 error_wrap(err, "Kueue's configuration")) &&
                visit_all(&handing, act, err);
    json_decref(handing.workloads);
    free(handing.origin);
    settings_clear(&handing.kueue);
    return done;
}
