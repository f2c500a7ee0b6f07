/* cleanup: undoes what the manager did to objects that outlast it. Every step can be repeated. */
#include "common/kinds/pod.h"
#include "manager/cli/manager_namespace.h"
#include "manager/cli/membership.h"
#include "manager/cli/migrate/migrate.h"
#include "manager/cli/print.h"
#include "manager/workload/workload.h"

static struct {
    const char *manager_namespace;
    int64_t timeout_ms;
} options = {.timeout_ms = 120000};

/* Kueue's finalizer has the same name. */
static bool check_kueue_is_absent(struct remote *manager, struct error *err)
{
    json_auto_t *registrations = registrations_list(manager, err);
    JX_EACH (registrations, object) {
        if (is_kueue_wiring(object)) {
            return error_set(
                err, ERROR_CONFLICT,
                "Kueue is installed here (%s %s), and needs its finalizers; to give it back what "
                "Davit took, run kubectl davit migrate --revert",
                jx_str(object, "kind"), object_name(object));
        }
    }
    return registrations != NULL;
}

/* The garbage collector has done this already, unless they had no owner. */
static bool delete_registrations(struct remote *manager, struct error *err)
{
    json_auto_t *registrations = registrations_list(manager, err);
    JX_EACH (registrations, object) {
        if (is_davit_wiring(object)) {
            if (!remote_delete(manager, object, err)) {
                return false;
            }
            report_object("manager", object, "deleted");
        }
    }
    return registrations != NULL;
}

static json_t *without_webhook(UNUSED const void *arg, const json_t *crd)
{
    return crd_withdrawal_patch(crd);
}

static bool withdraw_conversion(struct remote *manager, struct error *err)
{
    json_auto_t *crds = kueue_crds(manager, err);
    JX_EACH (crds, crd) {
        json_auto_t *due = crd_withdrawal_patch(crd);
        if (due) {
            if (!update_object(manager, crd, NULL, without_webhook, NULL, err)) {
                return false;
            }
            report_object("manager", crd, "no longer calls the manager");
        }
    }
    return crds || err->code == ERROR_INVALID; /* They are deleted already. */
}

static json_t *without_finalizer(UNUSED const void *arg, const json_t *object)
{
    json_auto_t *wanted = jx_clone(object);
    const json_t *finalizers = jx_get(object, "metadata.finalizers");
    if (jx_has(finalizers, FINALIZER_IN_USE)) {
        jx_set(wanted, "metadata.finalizers", finalizers_without_ours(finalizers));
    }
    return object_guarded_patch(object, wanted);
}

static bool release_finalizers(struct remote *manager, struct error *err)
{
    json_auto_t *objects = kueue_objects(manager, err);
    JX_EACH (objects, object) {
        const char *worker = jx_str(object, "status.clusterName");
        if (worker && !condition_true(jx_get(object, "status"), "Finished")) {
            print_note("Workload %s/%s may still run on worker %s, and nothing will stop it there.",
                       object_namespace(object), object_name(object), worker);
        }
        if (!update_object(manager, object, NULL, without_finalizer, NULL, err)) {
            return false;
        }
    }
    return objects != NULL;
}

static json_t *released_pod(UNUSED const void *arg, const json_t *pod)
{
    json_auto_t *wanted = jx_clone(pod);
    pod_drop_finalizer(wanted);
    return object_guarded_patch(pod, wanted);
}

/* Their gates stay, or they would run on the manager cluster beside their copies. */
static bool release_pods(struct remote *manager, struct error *err)
{
    json_auto_t *pods = json_array();
    bool sound = list_into(pods, manager, "v1", "pods", KEY_MANAGED, err);
    JX_EACH (pods, pod) {
        sound = sound && update_object(manager, pod, NULL, released_pod, NULL, err);
    }
    return sound;
}

static bool run_cleanup(const struct cli *cli, struct error *err)
{
    struct remote *manager = cli->manager;
    AUTO_FREE char *found = manager_namespace_find(cli);
    struct migration removal = {cli, manager, text_or(options.manager_namespace, found)};
    if (!check_kueue_is_absent(manager, err) ||
        !remote_wait(manager, options.timeout_ms, look_for_davit_to_stop, &removal, err) ||
        !delete_registrations(manager, err) || !withdraw_conversion(manager, err) ||
        !release_finalizers(manager, err) || !release_pods(manager, err)) {
        return false;
    }
    print_line("Nothing waits for Davit any more. The jobs, queues and CRDs are still there.");
    return true;
}

static const struct flag flags[] = {
    MANAGER_NAMESPACE_FLAG(options.manager_namespace),
    {"timeout", "DURATION", "How long to wait for the manager to stop", .duration_ms = &options.timeout_ms},
    {0},
};

const struct command cleanup_command = {
    "cleanup",
    NULL,
    "After uninstalling the manager, release what still waits for it",
    "It takes off Davit's finalizers and conversion webhook, and deletes its webhook configurations and\n"
    "APIServices if any are left. It deletes no job, queue or CRD, and a new manager carries on with them.",
    run_cleanup,
    .flags = flags,
};
