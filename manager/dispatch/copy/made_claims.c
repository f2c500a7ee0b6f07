/* Claims that an operator makes for a copy, and that Kubernetes would collect with it. They are to last as
 * long as the job does, whatever becomes of its copies, so they lose their owner as soon as they are seen.
 * Davit never deletes one. When the job has ended or gone, they are given its last copy as their owner, or
 * one that does not exist. */
#include <string.h>

#include "common/base/log.h"
#include "manager/dispatch/copy/calls.h"
#include "manager/dispatch/volumes.h"

enum {
    STARTUP_POLL_MS = 200
};

#define NO_SUCH_UID "00000000-0000-0000-0000-000000000000"

static const char *job_uid_of(const struct reconcile *reconcile)
{
    return text_or(reconcile->view.report->job_uid, object_label(reconcile->workload, LABEL_KUEUE_JOB_UID));
}

json_t *made_claims_kept(const struct reconcile *reconcile, const char *copy_name)
{
    json_t *kept = json_array();
    if (!reconcile->owner->made_claims) {
        return kept;
    }
    json_auto_t *named = json_pack("{s{ss} sO}", "metadata", "name", copy_name, "spec",
                                   jx_get(reconcile->owner->object, "spec"));
    json_auto_t *made = job_made_claims(reconcile->tracked->owner->copy_kinds[0], named);
    JX_EACH_KEY (made, name, goes) {
        const json_t *claim =
            worker_claim(reconcile->view.worker, object_namespace(reconcile->workload), name);
        /* One that still has its owner is about to go with that. One without marks was brought here by hand.
         */
        bool stays = jx_get(claim, "jobUID")
                         ? jx_is(claim, "jobUID", job_uid_of(reconcile)) && !jx_get(claim, "owner")
                         : json_is_false(goes) || volumes_are_shared(&reconcile->view);
        if (claim && stays) {
            json_array_append_new(kept, jx_text(name));
        }
    }
    return kept;
}

void made_claims_review(const struct reconcile *reconcile, struct owner_view *owner)
{
    const char *name =
        owner->made_claims && !reconcile->tracked->cluster ? volumes_written_on(reconcile->workload) : NULL;
    const struct worker *worker = name ? roster_find(reconcile->dispatch->env.roster, name) : NULL;
    JX_EACH_KEY (worker && worker->fresh && !worker->is_manager ? owner->made_claims : NULL, claim, goes) {
        if (worker_lacks_claim(worker, object_namespace(reconcile->workload), claim)) {
            json_object_del(owner->claims, claim);
        }
    }
}

/* A UID, "" for none, or NULL if they are to be left as they are. */
static const char *due_owner(const struct reconcile *reconcile, const struct worker *worker,
                             const struct copy_object *copy)
{
    const struct owner_view *owner = reconcile->owner;
    if (owner->presence == OWNER_PRESENT && owner->outcome != JOB_UNFINISHED) {
        bool is_kept =
            copy && !copy->deleting && !copy->gone && text_is(reconcile->tracked->cluster, worker->name);
        return is_kept ? copy->uid : NO_SUCH_UID;
    }
    if (owner->presence == OWNER_GONE) {
        return owner->job_remains ? NULL : NO_SUCH_UID;
    }
    return owner->presence == OWNER_PRESENT ? "" : NULL;
}

static bool on_given(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    bool settled = !reply->err || write_is_refused(reply) || reply->err->code == ERROR_NOT_FOUND ||
                   reply->err->code == ERROR_CONFLICT;
    if (write_is_refused(reply)) {
        log_warn("a job's claim goes with its copy; let the kubeconfig patch persistentvolumeclaims",
                 "workload", key, "error", reply->err->message);
    }
    if (tracked && !settled) {
        json_decrefp(&tracked->claims_given);
    }
    return settled;
}

static void give(const struct reconcile *reconcile, const struct worker *worker, const char *name,
                 const json_t *claim, const char *owner_name, const char *owner_uid)
{
    const struct owner *kind = reconcile->tracked->owner;
    json_auto_t *patch =
        json_pack("{s{sO* s[]}}", "metadata", "uid", jx_get(claim, "uid"), "ownerReferences");
    if (*owner_uid) {
        json_array_append_new(jx_get(patch, "metadata.ownerReferences"),
                              json_pack("{ss ss ss ss}", "apiVersion", kind->api_version, "kind", kind->kind,
                                        "name", owner_name, "uid", owner_uid));
    }
    AUTO_FREE char *path =
        kube_path("v1", "persistentvolumeclaims", object_namespace(reconcile->workload), name);
    reconcile_call(reconcile, worker->api,
                   &(struct kube_request){.method = "PATCH", .path = path, .body = patch}, on_given);
}

bool made_claims_tend(const struct reconcile *reconcile)
{
    struct tracked *tracked = reconcile->tracked;
    if (!tracked->owner || !kind_makes_claims(tracked->owner->copy_kinds[0]) ||
        !jx_has(jx_get(reconcile->workload, "metadata.finalizers"), FINALIZER_IN_USE)) {
        return false;
    }
    AUTO_REPORT *report = dispatch_report(reconcile->dispatch, reconcile->workload);
    const struct copy_object *copy =
        copy_report_find(report, tracked->owner->api_version, tracked->owner->kind);
    AUTO_FREE char *namespace = xasprintf("%s/", object_namespace(reconcile->workload));
    MAP_EACH (roster_workers(reconcile->dispatch->env.roster), at) {
        const struct worker *worker = at.value;
        const char *owner = worker->reachable && worker->fresh ? due_owner(reconcile, worker, copy) : NULL;
        if (!owner) {
            continue;
        }
        JX_EACH_KEY (worker_made_claims(worker, text_or(report->job_uid, job_uid_of(reconcile))), key,
                     claim) {
            /* Reports lag, and a refusal must not hold the job up. */
            AUTO_FREE char *order = xasprintf("%s %s", text_or(jx_str(claim, "uid"), ""), owner);
            if (text_starts(key, namespace) && !text_is(text_or(jx_str(claim, "owner"), ""), owner) &&
                !jx_has(tracked->claims_given, order)) {
                tracked->claims_given = tracked->claims_given ? tracked->claims_given : json_array();
                json_array_append_new(tracked->claims_given, jx_text(order));
                give(reconcile, worker, key + strlen(namespace), claim, copy ? copy->name : "gone", owner);
                return true;
            }
        }
    }
    /* A new leader has yet to hear of them. */
    if (!reconcile->dispatch->running && volumes_written_on(reconcile->workload) &&
        (reconcile->owner->presence == OWNER_GONE || tracked->finished)) {
        reconcile_again(reconcile, STARTUP_POLL_MS);
        return true;
    }
    return false;
}
