/* Keeps a copy that is a set of Pods in step with their originals. */
#include <string.h>

#include "common/kinds/pod.h"
#include "manager/dispatch/internal.h"

enum {
    REPORT_LAG_MS = 10000
};

void member_tasks_clear(struct member_tasks *tasks)
{
    for (size_t i = 0; i < tasks->count; i++) {
        free(tasks->at[i].name);
        free(tasks->at[i].uid);
        json_decref(tasks->at[i].patch);
    }
    free(tasks->at);
}

/* A copy's stamp has its original's UID and all that an edit changes. */
static char *key_of(const struct member_task *task)
{
    return xasprintf("%d %s %s", task->verb, task->uid,
                     text_or(object_annotation(task->patch, ANNOTATION_LIMITS), ""));
}

static bool was_sent(const struct reconcile *reconcile, const char *key)
{
    const json_t *sent_ms = json_object_get(reconcile->tracked->run->members_sent, key);
    int64_t left_ms = json_integer_value(sent_ms) + REPORT_LAG_MS - reconcile->view.now_ms;
    if (sent_ms && left_ms > 0) {
        reconcile_again(reconcile, left_ms);
    }
    return sent_ms && left_ms > 0;
}

static void note_sent(const struct reconcile *reconcile, const char *key)
{
    struct run *run = reconcile->tracked->run;
    run->members_sent = run->members_sent ? run->members_sent : json_object();
    json_object_set_new(run->members_sent, key, json_integer(reconcile->view.now_ms));
}

bool members_take(const struct reconcile *reconcile, const json_t *object)
{
    if (!copy_is_job(object)) {
        /* A gang's group is made once, with the first of its members. */
        json_auto_t *of_gang = gang_group_editable(object);
        return !of_gang || (!reconcile->tracked->run->copy.adds_members &&
                            !copy_report_find(reconcile->view.report, NULL, jx_str(object, "kind")));
    }
    AUTO_FREE char *uid = pod_stamp_uid(object_annotation(object, ANNOTATION_LIMITS));
    AUTO_FREE char *key = key_of(&(struct member_task){MEMBER_CREATE, .uid = uid});
    if (was_sent(reconcile, key)) {
        return false;
    }
    note_sent(reconcile, key);
    return true;
}

static bool on_answered(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    json_auto_t *workload = write_is_refused(reply) && tracked ? cache_get(dispatch->workloads, key) : NULL;
    json_auto_t *job = workload ? dispatch_job(dispatch, workload) : NULL;
    if (job) {
        events_warning(dispatch->env.events, job, "EditRefused", "Worker %s refused a change to a Pod: %s",
                       text_or(tracked->cluster, ""), reply->err->message);
    }
    return true;
}

static void send_task(const struct reconcile *reconcile, const struct member_task *task)
{
    AUTO_FREE char *path = kube_path("v1", "pods", object_namespace(reconcile->workload), task->name);
    json_auto_t *options = task->patch ? NULL : kube_delete_options(task->uid);
    struct kube_request request = {.method = task->patch ? "PATCH" : "DELETE",
                                   .path = path,
                                   .body = task->patch ? task->patch : options,
                                   .content_type =
                                       task->patch ? "application/strategic-merge-patch+json" : NULL};
    reconcile_call(reconcile, reconcile->view.worker->api, &request, on_answered);
}

bool members_tend(const struct reconcile *reconcile)
{
    struct owner *owner = reconcile->tracked->owner;
    __attribute__((cleanup(member_tasks_clear))) struct member_tasks tasks =
        owner->ops->member_tasks(owner, reconcile->workload, reconcile->view.report);
    for (const struct member_task *task = tasks.at; task && task < tasks.at + tasks.count; task++) {
        AUTO_FREE char *key = key_of(task);
        if (was_sent(reconcile, key)) {
            continue;
        }
        if (task->verb == MEMBER_CREATE) {
            copy_add_members(reconcile);
        } else {
            note_sent(reconcile, key);
            send_task(reconcile, task);
        }
        return false;
    }
    if (!tasks.count) {
        json_decrefp(&reconcile->tracked->run->members_sent);
    }
    return true;
}
