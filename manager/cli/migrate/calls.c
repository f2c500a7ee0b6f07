/* The reads and writes that both directions of a migration need. */
#include "manager/cli/migrate/migrate.h"

#include <string.h>

#include "common/base/timestamp.h"
#include "manager/cli/membership.h"
#include "manager/webhook/webhook_config.h"

enum {
    MAX_TRIES = 20,
    RETRY_MS = 250,
};

static const char *const kueue_resources[] = {"admissionchecks",
                                              "clusterqueues",
                                              "cohorts",
                                              "localqueues",
                                              "multikueueclusters",
                                              "multikueueconfigs",
                                              "provisioningrequestconfigs",
                                              "resourceflavors",
                                              "topologies",
                                              "workloads",
                                              "workloadpriorityclasses"};

bool list_into(json_t *all, struct remote *remote, const char *api_version, const char *resource,
               const char *selector, struct error *err)
{
    json_auto_t *items = remote_list(remote, api_version, resource, selector, err);
    json_array_extend(all, items);
    return items != NULL;
}

json_t *kueue_crds(struct remote *remote, struct error *err)
{
    json_auto_t *crds = json_array();
    for (size_t i = 0; i < COUNT_OF(kueue_resources); i++) {
        AUTO_FREE char *name = xasprintf("%s." KUEUE_GROUP, kueue_resources[i]);
        json_t *crd = remote_get(remote, CRD_API, "customresourcedefinitions", NULL, name, err);
        if (!crd && err->code != ERROR_NOT_FOUND) {
            return NULL;
        }
        json_array_append_new(crds, crd);
    }
    if (!json_array_size(crds)) {
        error_set(err, ERROR_INVALID, "this cluster has none of Kueue's CRDs: is it the manager cluster?");
        return NULL;
    }
    return json_incref(crds);
}

json_t *kueue_objects(struct remote *remote, struct error *err)
{
    json_auto_t *objects = json_array();
    for (size_t i = 0; i < COUNT_OF(kueue_resources); i++) {
        if (!list_into(objects, remote, KUEUE_API, kueue_resources[i], NULL, err)) {
            if (strstr(err->message, "conversion webhook")) {
                error_wrap(err,
                           "objects stored as v1beta1 cannot be read while no webhook converts them; start "
                           "Kueue's manager, and run --apply before stopping it again");
            }
            return NULL;
        }
    }
    return json_incref(objects);
}

static bool list_webhooks(json_t *all, struct remote *remote, struct error *err)
{
    return list_into(all, remote, WEBHOOK_API, "validatingwebhookconfigurations", NULL, err) &&
           list_into(all, remote, WEBHOOK_API, "mutatingwebhookconfigurations", NULL, err);
}

json_t *registrations_list(struct remote *remote, struct error *err)
{
    json_auto_t *all = remote_list(remote, API_SERVICE_API, "apiservices", NULL, err);
    return all && list_webhooks(all, remote, err) ? json_incref(all) : NULL;
}

json_t *wiring_list(struct remote *remote, struct error *err)
{
    json_auto_t *all = kueue_crds(remote, err);
    json_auto_t *registrations = all ? registrations_list(remote, err) : NULL;
    json_array_extend(all, registrations);
    return registrations ? json_incref(all) : NULL;
}

bool backup_read(const struct migration *migration, json_t **backup, struct error *err)
{
    json_auto_t *stored =
        remote_get(migration->manager, "v1", "configmaps", migration->namespace, BACKUP_NAME, err);
    *backup = stored ? backup_from_config_map(stored, err) : NULL;
    return stored ? *backup != NULL : err->code == ERROR_NOT_FOUND;
}

bool backup_write(const struct migration *migration, const json_t *backup, struct error *err)
{
    json_auto_t *config_map = backup_to_config_map(backup, migration->namespace);
    if (!remote_apply(migration->manager, config_map, true, err)) {
        return error_wrap(err, "saving Kueue's settings");
    }
    report_object("manager", config_map, "saved");
    return true;
}

static enum wait_verdict look_at_deployments(const struct migration *migration, const char *program,
                                             const char *selector, struct error *err)
{
    json_auto_t *deployments = remote_list(migration->manager, "apps/v1", "deployments", selector, err);
    JX_EACH (deployments, deployment) {
        if (jx_int(deployment, "spec.replicas", 1) || jx_int(deployment, "status.replicas", 0)) {
            error_set(err, ERROR_EXISTS,
                      "%s still runs; stop it: kubectl -n %s scale deployment/%s --replicas=0", program,
                      object_namespace(deployment), object_name(deployment));
            return WAIT_MORE;
        }
    }
    return deployments ? WAIT_DONE : WAIT_FAILED;
}

static enum wait_verdict look_at_lease(const struct migration *migration, const char *program,
                                       const char *name, struct error *err)
{
    json_auto_t *lease =
        remote_get(migration->manager, "coordination.k8s.io/v1", "leases", migration->namespace, name, err);
    const char *holder = text_or(jx_str(lease, "spec.holderIdentity"), KUEUE_LEASE_HOLDER);
    int64_t ends_ms = timestamp_parse(jx_str(lease, "spec.renewTime")) +
                      1000 * jx_int(lease, "spec.leaseDurationSeconds", 0);
    if (!text_is(holder, KUEUE_LEASE_HOLDER) && clock_wall_ms(loop_clock(migration->cli->loop)) < ends_ms) {
        error_set(err, ERROR_EXISTS, "%s still holds Lease %s, as %s; stop it", program, name, holder);
        return WAIT_MORE;
    }
    return lease || err->code == ERROR_NOT_FOUND ? WAIT_DONE : WAIT_FAILED;
}

static enum wait_verdict look_for_stop(const struct migration *migration, const char *program,
                                       const char *selector, const char *lease, struct error *err)
{
    enum wait_verdict verdict = look_at_deployments(migration, program, selector, err);
    return verdict == WAIT_DONE ? look_at_lease(migration, program, lease, err) : verdict;
}

enum wait_verdict look_for_kueue_to_stop(void *arg, struct error *err)
{
    const struct migration *migration = arg;
    enum wait_verdict verdict =
        look_for_stop(migration, "Kueue's manager",
                      "app.kubernetes.io/name=kueue,control-plane=controller-manager", KUEUE_LEASE, err);
    if (verdict != WAIT_DONE) {
        return verdict;
    }
    /* One outside the cluster may have no Lease. Only its webhook gives this flavor a finalizer. */
    json_auto_t *flavor = object_stub(KUEUE_API, "ResourceFlavor", NULL, TRIAL_FLAVOR);
    struct kube_request trial = {"POST", "/apis/" KUEUE_API "/resourceflavors?dryRun=All", flavor};
    json_auto_t *answer = remote_call(migration->manager, &trial, NULL);
    if (jx_has(jx_get(answer, "metadata.finalizers"), FINALIZER_IN_USE)) {
        error_set(err, ERROR_EXISTS, "Kueue's manager still answers its webhooks; stop it");
        return WAIT_MORE;
    }
    return WAIT_DONE;
}

enum wait_verdict look_for_davit_to_stop(void *arg, struct error *err)
{
    const struct migration *migration = arg;
    enum wait_verdict verdict = look_for_stop(
        migration, "Davit's manager", "app.kubernetes.io/name=davit-manager", MANAGER_SERVER_NAME, err);
    if (verdict != WAIT_DONE) {
        return verdict;
    }
    json_auto_t *answer = remote_get(migration->manager, READ_API, "workerviews", NULL, NULL, NULL);
    if (answer) {
        error_set(err, ERROR_EXISTS, "Davit's manager still answers; stop it");
        return WAIT_MORE;
    }
    return WAIT_DONE;
}

bool stopped_by_webhook(const struct error *err)
{
    return strstr(err->message, "failed calling webhook") || strstr(err->message, "admission webhook");
}

static json_t *read_again(struct remote *remote, const json_t *object, struct error *err)
{
    AUTO_FREE char *path = object_path(object);
    return remote_call_whole(remote, &(struct kube_request){"GET", path}, err);
}

bool update_object(struct remote *remote, const json_t *object, const char *subresource,
                   json_t *(*make)(const void *arg, const json_t *object), const void *arg, struct error *err)
{
    AUTO_FREE char *base = object_path(object);
    AUTO_FREE char *path = xasprintf("%s%s%s?fieldManager=" MIGRATE_FIELD_MANAGER, base,
                                     subresource ? "/" : "", text_or(subresource, ""));
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        json_auto_t *current = tries ? read_again(remote, object, err) : jx_ref(object);
        json_auto_t *patch = current ? make(arg, current) : NULL;
        json_auto_t *answer =
            patch ? remote_call(remote, &(struct kube_request){"PATCH", path, patch}, err) : NULL;
        if (answer || (current && !patch) || err->code == ERROR_NOT_FOUND) {
            return true;
        }
        if (stopped_by_webhook(err)) {
            remote_pause(remote, RETRY_MS);
        } else if (err->code != ERROR_CONFLICT) {
            break;
        }
    }
    return error_wrap(err, "%s %s", jx_str(object, "kind"), object_name(object));
}

static json_t *exemption(const void *username, const json_t *configuration)
{
    return webhooks_exemption_patch(configuration, username, MIGRATE_FIELD_MANAGER);
}

bool exempt_from_webhooks(struct remote *remote, bool exempt, struct error *err)
{
    json_auto_t *question =
        json_pack("{ss ss}", "apiVersion", "authentication.k8s.io/v1", "kind", "SelfSubjectReview");
    json_auto_t *self = remote_call(
        remote, &(struct kube_request){"POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", question},
        err);
    json_auto_t *configurations = json_array();
    if (!self || !list_webhooks(configurations, remote, err)) {
        return false;
    }
    const char *username = exempt ? jx_str(self, "status.userInfo.username") : NULL;
    JX_EACH (configurations, each) {
        if ((is_kueue_wiring(each) || text_is(object_name(each), WEBHOOK_CONFIGURATION)) &&
            !update_object(remote, each, NULL, exemption, username, err)) {
            return false;
        }
    }
    return true;
}
