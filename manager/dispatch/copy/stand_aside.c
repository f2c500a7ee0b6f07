/* Deletes a copy's PodGroups once its operator has made one of its own. The pods join the operator's, and the
 * room that the scheduler keeps for Davit's could starve them. */
#include "manager/dispatch/internal.h"

static bool on_deleted(void *arg, const char *key, const struct kube_reply *reply)
{
    const struct tracked *tracked = map_get(&((struct dispatch *)arg)->tracked, key);
    if (!reply->err || reply->err->code == ERROR_NOT_FOUND || !tracked || !tracked->run) {
        return true;
    }
    json_decrefp(&tracked->run->groups_deleted);
    return false;
}

bool stand_aside(const struct reconcile *reconcile)
{
    struct run *run = reconcile->tracked->run;
    const char *api_version = reconcile->view.report->operator_group;
    if (!api_version || !reconcile->view.worker->reachable) {
        return false;
    }
    REPORT_EACH (reconcile->view.report, object) {
        const char *uid = object->uid;
        AUTO_FREE char *path = copy_object_path(object, object_namespace(reconcile->workload));
        if (path && text_is(object->api_version, api_version) && !object->job_kind &&
            !jx_has(run->groups_deleted, uid)) {
            run->groups_deleted = run->groups_deleted ? run->groups_deleted : json_array();
            json_array_append_new(run->groups_deleted, json_string(uid));
            json_auto_t *options = kube_delete_options(uid);
            reconcile_call(reconcile, reconcile->view.worker->api,
                           &(struct kube_request){.method = "DELETE", .path = path, .body = options},
                           on_deleted);
            return true;
        }
    }
    return false;
}
