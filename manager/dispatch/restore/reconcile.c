/* Reclaiming's part in a reconcile: before a Workload may be scheduled, it looks among the unclaimed copies
 * for its own. */
#include <ctype.h>
#include <string.h>

#include "manager/dispatch/internal.h"
#include "manager/dispatch/restore/reclaim.h"
#include "manager/dispatch/restore/unclaimed.h"
#include "manager/workload/transitions.h"

enum {
    POLL_MS = 2000
};

static void block(struct workload_step *step, json_t *status)
{
    *step = (struct workload_step){.action = status ? WORKLOAD_WRITE_STATUS : WORKLOAD_NOTHING,
                                   .standing = STANDING_BLOCKED,
                                   .status = status,
                                   .wake_in_ms = POLL_MS};
}

PRINTF_LIKE(3)
static bool hold(const struct reconcile *reconcile, struct workload_step *step, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    const json_t *stored = jx_get(reconcile->workload, "status");
    json_auto_t *status = json_is_object(stored) ? jx_clone(stored) : json_object();
    status_wait(status, "Inadmissible", message, reconcile->view.wall_ms);
    block(step, json_equal(status, stored) ? NULL : json_incref(status));
    tracked_set_seeking(reconcile->dispatch, reconcile->tracked, false);
    return true;
}

static bool on_listed(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    json_auto_t *list = kube_reply_object(reply);
    json_t *inspected = tracked ? tracked->inspected : NULL;
    if (!list || !inspected) {
        return reconciler_back_off(dispatch->reconciler, key);
    }
    json_t *jobs = json_array();
    JX_EACH (jx_get(list, "items"), item) {
        /* A list's items may leave their kind out. */
        json_object_update(item, jx_get(inspected, "asking.type"));
        if (!object_controller(item)) {
            json_array_append(jobs, item);
        }
    }
    json_object_set_new(inspected, jx_str(inspected, "asking.attempt"), jobs);
    return true;
}

/* The copy's jobs as its worker has them; NULL, after asking if that is possible, while they are unknown. */
static const json_t *inspect(const struct reconcile *reconcile, const struct unclaimed_copy *copy,
                             const struct worker *worker)
{
    struct tracked *tracked = reconcile->tracked;
    tracked->inspected = tracked->inspected ? tracked->inspected : json_object();
    const json_t *found = json_object_get(tracked->inspected, copy->attempt);
    AUTO_REPORT *report = worker_report(found || !worker->reachable ? NULL : worker, copy->attempt);
    REPORT_EACH (report, object) {
        if (object->job_kind) {
            AUTO_FREE char *all = copy_kind_path(object->api_version, object->kind, copy->namespace, NULL);
            AUTO_FREE char *attempt = text_url_escape(copy->attempt);
            AUTO_FREE char *path = xasprintf("%s?labelSelector=" LABEL_ATTEMPT "%%3D%s", all, attempt);
            jx_set(tracked->inspected, "asking",
                   json_pack("{ss s{ss ss}}", "attempt", copy->attempt, "type", "apiVersion",
                             object->api_version, "kind", object->kind));
            reconcile_call(reconcile, worker->api, &(struct kube_request){.method = "GET", .path = path},
                           on_listed);
            break;
        }
    }
    return found;
}

static json_t *status_for(const struct reconcile *reconcile, const struct demand *demand,
                          const struct unclaimed_copy *copy, const json_t *found)
{
    return reclaim_status(&(struct reclaim){.workload = reconcile->workload,
                                            .pod_sets = demand->pod_sets,
                                            .pod_set_count = demand->count,
                                            .catalog = reconcile->dispatch->env.catalog,
                                            .route = &reconcile->view.route,
                                            .worker = copy->worker,
                                            .attempt = copy->attempt,
                                            .found = found,
                                            .wall_ms = reconcile->view.wall_ms});
}

/* The worker that shows the copy now, if it belongs in this Workload's namespace. */
static const struct worker *host_of(const struct reconcile *reconcile, const struct unclaimed_copy *copy)
{
    if (!text_is(copy->namespace, object_namespace(reconcile->workload))) {
        return NULL;
    }
    const struct worker *worker = roster_find(reconcile->dispatch->env.roster, copy->worker);
    return worker && !worker->removed && map_get(&worker->attempts, copy->attempt) ? worker : NULL;
}

/* The latest attempt that this very Workload made after the snapshot. Those that are over are let go. */
static const struct unclaimed_copy *own_attempt(const struct reconcile *reconcile)
{
    bool ended = reconcile->tracked->finished || reconcile->owner->presence == OWNER_GONE;
    const struct unclaimed_copy *latest = NULL;
    int64_t highest = -1;
    MAP_EACH (unclaimed_copies(reconcile->dispatch->unclaimed), at) {
        const struct unclaimed_copy *copy = at.value;
        int64_t number =
            copy->of_stored_workload ? attempt_number(copy->attempt, object_uid(reconcile->workload)) : -1;
        if (number >= 0 && (ended || number < workload_evictions(reconcile->workload))) {
            unclaimed_let_go(reconcile->dispatch->unclaimed, copy->worker, copy->attempt);
        } else if (number > highest && number <= RECLAIM_MAX_ATTEMPT && host_of(reconcile, copy)) {
            latest = copy;
            highest = number;
        }
    }
    return latest;
}

static bool take_own_attempt(const struct reconcile *reconcile, const struct demand *demand,
                             const struct unclaimed_copy *copy, struct workload_step *step)
{
    /* Reclaiming would only have it evicted. It runs on in case the job is resumed. */
    if (!copy->finished && (!workload_active(reconcile->workload) || reconcile->owner->held)) {
        return false;
    }
    const struct worker *worker = host_of(reconcile, copy);
    const json_t *found = inspect(reconcile, copy, worker);
    block(step, found || !worker->reachable ? status_for(reconcile, demand, copy, found) : NULL);
    return true;
}

/* A cheap test, before the copy is read. A part's jobs have its name, or that and their task's or piece's. */
static bool may_be_namesake(const struct reconcile *reconcile, const struct unclaimed_copy *copy)
{
    const char *part = object_annotation(reconcile->workload, ANNOTATION_PART);
    const char *name = reconcile->owner->group && part ? part : object_name(reconcile->owner->object);
    bool same_job = text_is(copy->job_uid, object_uid(reconcile->owner->object));
    /* Else a job that was deleted and submitted again would get the result of its last run. */
    if (copy->of_stored_workload ||
        (copy->finished && !same_job && !unclaimed_were_lost(reconcile->dispatch->unclaimed))) {
        return false;
    }
    if (reconcile->owner->has_members) {
        struct owner *owner = reconcile->tracked->owner;
        return same_job || owner->ops->has_member(owner, reconcile->workload, copy->name);
    }
    if (!reconcile->owner->group) {
        /* A split Job counts in such copies by itself. */
        return !reconcile->owner->is_slot && (same_job || text_is(copy->name, name));
    }
    const char *rest = text_starts(copy->name, name) ? copy->name + strlen(name) : "?";
    return reconcile->owner->split_resource ? *rest == '-' && isdigit((unsigned char)rest[1])
                                            : !*rest || *rest == '-';
}

static enum likeness_of_work compare(const struct reconcile *reconcile, const struct unclaimed_copy *copy,
                                     const struct worker *worker, json_t *status, const json_t *found)
{
    json_auto_t *placed = json_copy((json_t *)reconcile->workload);
    json_object_set(placed, "status", status);
    struct tracked tracked = {
        .key = reconcile->tracked->key, .owner = reconcile->tracked->owner, .attempt = copy->attempt};
    struct reconcile trial = *reconcile;
    trial.tracked = &tracked;
    trial.workload = placed;
    trial.view.worker = worker;
    json_auto_t *plan = launch_plan(&trial, NULL);
    return plan ? reclaim_compare(plan, found, object_uid(reconcile->owner->object)) : WORK_DIFFERS;
}

static bool take_namesake(const struct reconcile *reconcile, const struct demand *demand,
                          const struct unclaimed_copy *copy, const struct worker *worker,
                          struct workload_step *step)
{
    const json_t *found = inspect(reconcile, copy, worker);
    if (!found && worker->reachable) {
        block(step, NULL);
        return true;
    }
    if (!found) {
        return hold(reconcile, step,
                    "Worker %s has a job of this name from before a restore, and cannot be reached",
                    copy->worker);
    }
    json_auto_t *status = status_for(reconcile, demand, copy, found);
    enum likeness_of_work likeness = compare(reconcile, copy, worker, status, found);
    if (likeness == WORK_SAME) {
        block(step, json_incref(status));
        return true;
    }
    /* A part may differ only until the part that it names has been reclaimed. */
    return likeness == WORK_DIFFERS && (!copy->finished || reconcile->owner->group) &&
           hold(reconcile, step,
                "Worker %s has %s from before a restore, which %s. Delete it there to start this job afresh",
                copy->worker, copy->name,
                reconcile->owner->split_resource ? "is of a split that was lost"
                                                 : "does other work than this job asks for");
}

static bool await_workers(const struct reconcile *reconcile, struct workload_step *step)
{
    JX_EACH (unclaimed_caution_ms(reconcile->dispatch->unclaimed, reconcile->workload) > 0
                 ? reconcile->view.route.workers
                 : NULL,
             item) {
        const char *name = text_or(json_string_value(item), "");
        const struct worker *worker = roster_find(reconcile->dispatch->env.roster, name);
        if (worker && !worker->removed && !worker->declared_dead &&
            !unclaimed_surveyed(reconcile->dispatch->unclaimed, name)) {
            return hold(reconcile, step,
                        "The manager may have been restored, and worker %s, which may have this job, has not "
                        "reported "
                        "since. It "
                        "waits 15 minutes at most, or until: kubectl davit drain --force %s",
                        name, name);
        }
    }
    return false;
}

static bool seek(const struct reconcile *reconcile, const struct demand *demand, struct workload_step *step)
{
    const struct workload_view *view = &reconcile->view;
    const struct unclaimed_copy *own = own_attempt(reconcile);
    if (reconcile->owner->presence != OWNER_PRESENT || !reconcile->owner->delegated ||
        reconcile->owner->outcome != JOB_UNFINISHED || reconcile->tracked->finished ||
        object_deleting(reconcile->workload) || view->decision_in_doubt || view->copy_has_result ||
        !view->route.dispatch_check || !demand->count) {
        return false;
    }
    if (own) {
        return take_own_attempt(reconcile, demand, own, step);
    }
    if (workload_reserved(reconcile->workload) || reconcile->tracked->cluster ||
        !workload_active(reconcile->workload) || (reconcile->owner->outdated && !reconcile->owner->group)) {
        return false;
    }
    MAP_EACH (unclaimed_copies(reconcile->dispatch->unclaimed), at) {
        const struct worker *worker =
            workload_evictions(reconcile->workload) ? NULL : host_of(reconcile, at.value);
        if (worker && may_be_namesake(reconcile, at.value) &&
            take_namesake(reconcile, demand, at.value, worker, step)) {
            return true;
        }
    }
    return reconcile->dispatch->running && await_workers(reconcile, step);
}

bool reclaim_first(const struct reconcile *reconcile, const struct demand *demand, struct workload_step *step)
{
    const struct unclaimed *unclaimed = reconcile->dispatch->unclaimed;
    if ((map_size(unclaimed_copies(unclaimed)) || unclaimed_caution_ms(unclaimed, reconcile->workload) > 0) &&
        seek(reconcile, demand, step)) {
        return true;
    }
    /* Reading a copy again would block the reconcile that is to store the scheduler's decision. */
    if (reconcile->tracked->cluster || !map_size(unclaimed_copies(unclaimed))) {
        json_decrefp(&reconcile->tracked->inspected);
    }
    tracked_set_seeking(reconcile->dispatch, reconcile->tracked, false);
    return false;
}
