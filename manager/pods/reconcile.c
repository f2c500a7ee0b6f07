/* One reconcile over a group of Pods: takes the step that is due for one of them, or puts its Workload right.
 */
#include <string.h>

#include "common/kinds/copy.h"
#include "manager/pods/controller.h"
#include "manager/workload/job_reference.h"

enum {
    RECHECK_MS = 2000
};

static void tell_of_refusal(struct pods *pods, const char *key, const struct kube_reply *reply)
{
    const struct pod_group *group = write_is_refused(reply) ? map_get(&pods->groups, key) : NULL;
    struct map_cursor first = group ? map_begin(&group->members) : (struct map_cursor){0};
    json_auto_t *pod = group && map_next(&first) ? pods_pod(pods, group, first.value) : NULL;
    if (pod) {
        events_warning(pods->env.events, pod, "WriteRefused", "%s", reply->err->message);
    }
}

static bool on_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct pods *pods = arg;
    json_auto_t *object = kube_reply_object(reply);
    if (jx_is(object, "kind", "Workload")) {
        cache_absorb(dispatch_workloads(pods->dispatch), object);
    } else if (jx_is(object, "kind", "Pod") && text_is(object_label(object, KEY_MANAGED), "true")) {
        cache_absorb(pods->cache, object);
    }
    tell_of_refusal(pods, key, reply);
    return false;
}

static bool on_shown(void *arg, const char *key, const struct kube_reply *reply)
{
    struct pod_group *group = map_get(&((struct pods *)arg)->groups, key);
    if (group && reply->err) {
        MAP_EACH (&group->members, at) {
            ((struct pod_member *)at.value)->shown = 0;
        }
    }
    return on_written(arg, key, reply);
}

static void set_mark(const struct group_view *view, json_t *pod)
{
    const char *cluster = workload_cluster(view->workload);
    AUTO_FREE char *mark = xasprintf("v1 %s%s%s", workload_attempt(view->workload).text, cluster ? " " : "",
                                     text_or(cluster, ""));
    object_set_annotation(pod, ANNOTATION_STARTED, mark);
}

static bool ungate(const struct group_view *view, const struct member_view *each, json_t *pod,
                   struct error *err)
{
    json_auto_t *infos = local_infos(view->workload, view->catalog);
    json_auto_t *own = json_pack("{sO*}", "main", json_object_get(infos, each->set));
    json_object_del(jx_get(own, "main"), "count");
    template_set_gate(pod, GATE_ADMISSION, false);
    set_mark(view, pod);
    return job_apply_infos(&pod_kind, pod, own, NULL, err);
}

/* Turns the Pod into what the step wants. A write of its status may change its annotations too. */
static bool edit(const struct group_view *view, const struct pod_step *step, json_t *pod, struct error *err)
{
    switch (step->action) {
    case POD_SHOW_COPY:
        set_mark(view, pod);
        jx_set(pod, "status",
               shown_copy_status(pod, step->of->copy ? step->of->copy->status : NULL,
                                 workload_cluster(view->workload), step->silent, view->wall_ms));
        break;
    case POD_RESET:
        object_set_annotation(pod, ANNOTATION_STARTED, NULL);
        jx_set(pod, "status", shown_reset_status(pod, view->wall_ms));
        break;
    case POD_FAIL:
        jx_set(pod, "status", shown_failed_status(pod, step->reason, step->message, view->wall_ms));
        break;
    case POD_TERMINATE:
        condition_set(jx_object(pod, "status"), CONDITION_TERMINATION, true, step->reason, step->message,
                      view->wall_ms);
        break;
    case POD_UNGATE:
        return ungate(view, step->of, pod, err);
    case POD_LET_GO:
        pod_drop_finalizer(pod);
        break;
    case POD_HOLD:
        json_array_append_new(jx_array(pod, "metadata.finalizers"), json_string(KEY_MANAGED));
        break;
    case POD_DELETE:
    case POD_NOTHING:
        break;
    }
    return true;
}

static void announce(const struct pods *pods, const struct pod_step *step, const json_t *pod)
{
    if (step->action == POD_FAIL || step->action == POD_TERMINATE) {
        events_warning(pods->env.events, pod, "Stopped", "%s: %s", step->reason, step->message);
    } else if (step->of->standing == MEMBER_EXCESS) {
        events_warning(pods->env.events, pod, "ExcessPodDeleted",
                       "Its group already has all the Pods that " ANNOTATION_GROUP_SIZE " asks for");
    }
}

/* Returns whether it made a call. */
static bool take_step(struct pods *pods, const char *key, const struct group_view *view,
                      const struct pod_step *step)
{
    json_auto_t *pod = pods_pod(pods, view->group, step->of->member);
    json_auto_t *wanted = jx_clone(pod);
    struct error err = {0};
    if (!edit(view, step, wanted, &err)) {
        events_warning(pods->env.events, pod, "CannotStart", "%s", err.message);
        reconciler_touch_after(pods->reconciler, key, RECHECK_MS);
        return true;
    }
    bool deletes = step->action == POD_DELETE;
    json_auto_t *body = deletes ? kube_delete_options(object_uid(pod)) : object_guarded_patch(pod, wanted);
    if (step->action == POD_SHOW_COPY) {
        step->of->member->shown = step->shows;
    }
    if (!body) {
        return step->action != POD_SHOW_COPY;
    }
    announce(pods, step, pod);
    AUTO_FREE char *path =
        kube_path("v1", jx_get(body, "status") || step->action == POD_SHOW_COPY ? "pods/status" : "pods",
                  object_namespace(pod), object_name(pod));
    reconciler_call(
        pods->reconciler, key, pods->env.api,
        &(struct kube_request){.method = deletes ? "DELETE" : "PATCH", .path = path, .body = body},
        step->action == POD_SHOW_COPY ? on_shown : on_written);
    return true;
}

static void fix_workload(struct pods *pods, const char *key, const struct group_view *view,
                         struct job_fit *fit)
{
    const json_t *workload = view->workload;
    AUTO_FREE char *path =
        kube_path(KUEUE_API, "workloads", view->group->namespace, workload ? object_name(workload) : NULL);
    json_auto_t *options = fit->verdict == FIT_REPLACE ? kube_delete_options(object_uid(workload)) : NULL;
    if (fit->verdict == FIT_UPDATE) {
        jx_set(fit->change, "metadata.resourceVersion", jx_ref(jx_get(workload, "metadata.resourceVersion")));
    }
    struct kube_request request = {.method = options    ? "DELETE"
                                             : workload ? "PATCH"
                                                        : "POST",
                                   .path = path,
                                   .body = options ? options : fit->change};
    reconciler_call(pods->reconciler, key, pods->env.api, &request, on_written);
}

static void tell_waiting_members(struct pods *pods, const struct group_view *view, const char *reason,
                                 const char *message)
{
    MEMBERS_EACH (view, each) {
        if (each->standing == MEMBER_WAITS) {
            json_auto_t *pod = pods_pod(pods, view->group, each->member);
            events_waiting(pods->env.events, pod, reason, "%s", message);
            return;
        }
    }
}

static void tell_of_misfits(struct pods *pods, const struct group_view *view)
{
    MEMBERS_EACH (view, each) {
        if (each->standing == MEMBER_MISFIT && !view->outgrown && workload_reserved(view->workload)) {
            json_auto_t *pod = pods_pod(pods, view->group, each->member);
            events_warning(pods->env.events, pod, "OutOfSync",
                           "It asks for other things than its group was admitted with, and waits until the "
                           "rest have stopped");
            return;
        }
    }
}

/* A prebuilt Workload has no owner until it is taken. */
static bool is_taken(const struct pods *pods, const struct pod_group *group, const json_t *workload)
{
    struct map_cursor first = map_begin(&group->members);
    json_auto_t *pod = workload && map_next(&first) ? pods_pod((void *)pods, group, first.value) : NULL;
    const json_t *controller = object_controller(workload);
    if (controller) {
        return group->form != GROUP_OF_ONE || !jx_is(controller, "uid", object_uid(pod));
    }
    return workload && (workload_is_group(workload) ? group->form == GROUP_OF_ONE : !job_prebuilt(pod));
}

/* False if that takes the reconcile's call. While nothing can put it right, no member is started or deleted.
 */
static bool keep_workload(struct pods *pods, const char *key, const struct group_view *view)
{
    if (!view->wanted || view->outcome != JOB_UNFINISHED || object_deleting(view->workload)) {
        return true;
    }
    __attribute__((cleanup(job_fit_clear))) struct job_fit fit = group_fit(view);
    if (fit.verdict == FIT_FAULT) {
        tell_waiting_members(pods, view, view->job ? "CannotQueue" : "ErrWorkloadCompose", fit.fault.message);
        MEMBERS_EACH (view, each) {
            each->standing = each->standing == MEMBER_DUE || each->standing == MEMBER_EXCESS ? MEMBER_WAITS
                                                                                             : each->standing;
        }
        /* A prebuilt Workload may yet be created, and nothing would say so. */
        if (view->job) {
            reconciler_touch_after(pods->reconciler, key, RECHECK_MS);
        }
    } else if (fit.verdict != FIT_AGREES) {
        fix_workload(pods, key, view, &fit);
    }
    /* Until it has quota, its Workload says why. */
    if (workload_may_run(view->workload) && view->obstacle.code && view->obstacle.code != ERROR_NOT_FOUND) {
        tell_waiting_members(pods, view, "CannotStart", view->obstacle.message);
    }
    tell_of_misfits(pods, view);
    return fit.verdict == FIT_AGREES || fit.verdict == FIT_FAULT;
}

void reconcile_pod_group(void *arg, const char *key)
{
    struct pods *pods = arg;
    struct pod_group *group = map_get(&pods->groups, key);
    if (!group || !pods_know(pods, group)) {
        return;
    }
    struct cache *workloads = dispatch_workloads(pods->dispatch);
    json_auto_t *stored = group->workload_key ? cache_get(workloads, group->workload_key) : NULL;
    if (pods_leave_alone(pods, stored)) {
        return;
    }
    bool taken = is_taken(pods, group, stored);
    json_auto_t *parent = pods_parent(pods, group);
    AUTO_REPORT *report = dispatch_report(pods->dispatch, taken ? NULL : stored);
    AUTO_GROUP_VIEW view = pods_view(pods, group, parent, taken ? NULL : stored, report);
    group_assess(&view);
    struct pod_step step = group_follow(&view);
    /* After a restore the Workload may only seem to be missing, and a Pod that is ended stays so. */
    if (step.action && !view.workload && !cache_current(workloads)) {
        reconciler_touch_after(pods->reconciler, key, RECHECK_MS);
        return;
    }
    while (step.action && !take_step(pods, key, &view, &step)) {
        step = group_follow(&view);
    }
    if (step.action) {
        return;
    }
    if (step.wake_in_ms) {
        reconciler_touch_after(pods->reconciler, key, step.wake_in_ms);
    }
    if (taken) {
        tell_waiting_members(pods, &view, "WorkloadTaken",
                             "The Workload that it needs belongs to another job; delete that Workload");
        reconciler_touch_after(pods->reconciler, key, RECHECK_MS);
    } else if (!keep_workload(pods, key, &view)) {
        return;
    }
    step = group_advance(&view);
    if (step.action) {
        take_step(pods, key, &view, &step);
    }
}
