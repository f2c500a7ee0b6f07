/* Adoption's part in a reconcile: gathers what workers show of MultiKueue's objects, and stamps an adopted
 * copy. All of it comes from reports, so a job of Davit's own costs no request. */
#include "common/base/log.h"
#include "common/kinds/copy.h"
#include "manager/dispatch/adopt/adopt.h"
#include "manager/dispatch/copy/sweep.h"
#include "manager/dispatch/internal.h"

enum {
    STARTUP_POLL_MS = 100,
    POLL_MS = 1000,
};

/* A derived name has the job's UID in it. One that a user chose may mean another manager's job as well. */
static bool has_derived_name(const json_t *workload)
{
    const json_t *job = object_controller(workload);
    AUTO_FREE char *name =
        workload_name(text_or(jx_str(job, "kind"), ""), text_or(jx_str(job, "apiVersion"), ""),
                      text_or(jx_str(job, "name"), ""), text_or(jx_str(job, "uid"), ""));
    return text_is(name, object_name(workload));
}

static struct leftovers find_leftovers(const struct reconcile *reconcile)
{
    struct leftovers found = {0};
    if (roster_has_inherited(reconcile->dispatch->env.roster)) {
        MAP_EACH (roster_workers(reconcile->dispatch->env.roster), at) {
            leftovers_add(&found, at.key, worker_report(at.value, reconcile->tracked->key));
        }
    }
    return found;
}

static bool shows_all(const struct worker *worker, const struct owner *owner)
{
    AUTO_FREE char *ability = xasprintf("%s/%s", owner->api_version, owner->resource);

    /* MultiKueue had the same kubeconfig, and cannot have run a kind that it was forbidden. */
    return worker->fresh && (!json_object_get(worker->blind, ability) ||
                             (!worker->has_agent && jx_has(worker->forbidden, ability)));
}

static const struct worker *find_unseen(const struct reconcile *reconcile)
{
    if (!adopt_must_search(&reconcile->view)) {
        return NULL;
    }
    const json_t *nominees = jx_get(reconcile->workload, "status.nominatedClusterNames");
    const json_t *candidates = json_array_size(nominees) ? nominees : reconcile->view.route.workers;
    const struct worker *unseen = NULL;
    MAP_EACH (roster_workers(reconcile->dispatch->env.roster), at) {
        const struct worker *worker = at.value;
        if (worker->removed || (candidates && !jx_has(candidates, worker->name)) ||
            shows_all(worker, reconcile->tracked->owner)) {
            continue;
        }
        if (!unseen || !worker->silent_since_ms ||
            (unseen->silent_since_ms && worker->silent_since_ms > unseen->silent_since_ms)) {
            unseen = worker;
        }
    }
    return unseen;
}

static bool has_own_copy(const struct reconcile *reconcile, const struct leftovers *found)
{
    const struct copy_object *inherited = inherited_job(leftovers_on(found, reconcile->tracked->cluster));
    return copy_report_jobs(reconcile->view.report) &&
           !(inherited && copy_report_has_uid(reconcile->view.report, inherited->uid));
}

static struct adopt_step decide(const struct reconcile *reconcile, const struct adopt_view *view)
{
    struct adopt_step adoption = adopt_decide(view);
    text_replace(&reconcile->tracked->adoption_waits, text_or(adoption.why, NULL));
    return adoption;
}

static struct workload_step blocked_step(json_t *status)
{
    return (struct workload_step){.action = status ? WORKLOAD_WRITE_STATUS : WORKLOAD_NOTHING,
                                  .standing = STANDING_BLOCKED,
                                  .status = status};
}

bool adopt_first(const struct reconcile *reconcile, struct workload_step *step)
{
    struct tracked *tracked = reconcile->tracked;
    tracked->leftovers_may_go = false;
    if (reconcile->owner->presence == OWNER_UNKNOWN) {
        return false;
    }
    if (!tracked->owner) {
        if (!adopt_leaves_alone(&reconcile->view)) {
            return false;
        }
        *step = blocked_step(
            decide(reconcile, &(struct adopt_view){.base = &reconcile->view, .workers_had_time = true})
                .status);
        return true;
    }
    __attribute__((cleanup(leftovers_clear))) struct leftovers found = find_leftovers(reconcile);
    bool placed_by_us = tracked->run && tracked->run->placed_by_us;
    tracked->inherited =
        tracked->inherited || adopt_is_evident(&reconcile->view) ||
        (found.count && (has_derived_name(reconcile->workload) ||
                         (tracked->cluster && !placed_by_us && !reconcile->owner->started &&
                          !tracked->finished && leftovers_on(&found, tracked->cluster)->record)));
    if (!tracked->inherited) {
        return false;
    }
    struct adopt_step adoption =
        decide(reconcile, &(struct adopt_view){
                              .base = &reconcile->view,
                              .found = found,
                              .unseen = find_unseen(reconcile),
                              .placed_by_davit = placed_by_us || has_own_copy(reconcile, &found),
                              .workers_had_time = reconcile->dispatch->running,
                          });
    if (adoption.action == ADOPT_SETTLED) {
        tracked->leftovers_may_go = true;
        for (size_t i = 0; i < found.count; i++) {
            sweep_touch(reconcile->dispatch->sweep, found.at[i].worker, tracked->key);
        }
        return false;
    }
    *step = blocked_step(adoption.status);
    if (adoption.action == ADOPT_WRITE_STATUS) {
        return true;
    }
    step->wake_in_ms = reconcile->dispatch->running ? POLL_MS : STARTUP_POLL_MS;
    if (*adoption.why && reconcile->owner->object && reconcile->dispatch->running) {
        events_waiting(reconcile->dispatch->env.events, reconcile->owner->object, "Adopting", "%s",
                       adoption.why);
    }
    return true;
}

const char *inherited_elsewhere(const struct reconcile *reconcile, bool workloads_too)
{
    __attribute__((cleanup(leftovers_clear))) struct leftovers found =
        reconcile->tracked->inherited ? find_leftovers(reconcile) : (struct leftovers){0};
    for (size_t i = 0; i < found.count; i++) {
        const char *name = found.at[i].worker;
        const struct copy_report *report = found.at[i].report;
        const struct worker *worker = roster_find(reconcile->dispatch->env.roster, name);
        bool remains =
            workloads_too ? sweep_has_work(report) : inherited_job(report) || report->pods.live > 0;
        bool kept = reconcile->tracked->finished && workload_adopted(reconcile->workload) &&
                    text_is(name, reconcile->tracked->cluster) && inherited_job(report) &&
                    sweep_keep_ms(reconcile->dispatch, reconcile->tracked, report) > 0;
        bool foreign = copy_foreign_origin(report, reconcile->view.settings) != NULL;
        if (remains && !kept && !(foreign && workloads_too) && worker->fresh && worker->reachable) {
            return worker->name;
        }
    }
    return NULL;
}

void adopt_last(const struct reconcile *reconcile, struct workload_step *step)
{
    if (step->action != WORKLOAD_DROP_FINALIZER && step->action != WORKLOAD_DELETE) {
        return;
    }
    /* Only the Workload proves that MultiKueue's objects are this manager's, so they go first. */
    bool may_have_any = reconcile->tracked->inherited || !object_label(reconcile->workload, LABEL_FORMAT);
    if (!may_have_any || !reconcile->tracked->owner) {
        return;
    }
    struct adopt_view view = {.base = &reconcile->view, .unseen = find_unseen(reconcile)};
    if (!reconcile->dispatch->running || adopt_must_remember(&view) || inherited_elsewhere(reconcile, true)) {
        step->action = WORKLOAD_NOTHING;
        step_is_due(step, reconcile->dispatch->running ? POLL_MS : STARTUP_POLL_MS);
    }
}

static bool on_stamped(void *arg, const char *key, const struct kube_reply *reply)
{
    struct tracked *tracked = map_get(&((struct dispatch *)arg)->tracked, key);
    enum error_code code = reply->err ? reply->err->code : ERROR_NONE;
    bool refused = code == ERROR_FORBIDDEN || code == ERROR_INVALID;
    if (refused) {
        log_debug("an adopted copy stays without Davit's labels", "workload", key, "cause",
                  reply->err->message);
    }
    if (tracked && tracked->run) {
        tracked->run->stamped = refused || code == ERROR_NONE;
    }
    return refused;
}

void adopt_stamp(const struct reconcile *reconcile)
{
    const struct worker *worker = reconcile->view.worker;
    struct tracked *tracked = reconcile->tracked;
    const struct copy_object *job = inherited_job(reconcile->view.report);
    if (tracked->run->stamped || !job || !worker->reachable) {
        return;
    }
    AUTO_REPORT *own = worker_report(worker, tracked->attempt);
    if (copy_report_has_uid(own, job->uid)) {
        tracked->run->stamped = true;
        return;
    }
    json_auto_t *patch = json_pack("{s{ss}}", "metadata", "uid", job->uid);
    copy_mark(patch, &(struct copy_options){.origin = reconcile->view.settings->origin,
                                            .job_uid = object_uid(reconcile->owner->object),
                                            .attempt = tracked->attempt});
    copy_cancel_ttl(tracked->owner->copy_kinds[0], reconcile->owner->object, patch);
    AUTO_FREE char *path = copy_object_path(job, object_namespace(reconcile->workload));
    reconcile_call(reconcile, worker->api,
                   &(struct kube_request){.method = "PATCH", .path = path, .body = patch}, on_stamped);
}

/* Whether what MultiKueue made on this worker may be, or belong to, the Workload's present copy. */
static bool is_in_use(const struct dispatch *dispatch, const struct tracked *tracked, const json_t *workload,
                      const struct worker *worker)
{
    if (tracked->finished || !text_is(tracked->cluster, worker->name)) {
        return false;
    }
    const struct run *run = tracked->run;
    AUTO_REPORT *report = dispatch_report(dispatch, workload);
    return !run || (run->copy.phase != COPY_GONE && !run->placed_by_us &&
                    (workload_adopted(workload) || !copy_report_jobs(report)));
}

int64_t adopt_leftovers_wait_ms(const struct dispatch *dispatch, const struct tracked *tracked,
                                const struct worker *worker, const struct copy_report *report)
{
    json_auto_t *workload = cache_get(dispatch->workloads, tracked->key);
    if (!tracked->leftovers_may_go || is_in_use(dispatch, tracked, workload, worker)) {
        return INT64_MAX;
    }
    bool is_result =
        tracked->finished && workload_adopted(workload) && text_is(tracked->cluster, worker->name);
    return is_result ? sweep_keep_ms(dispatch, tracked, report) : 0;
}
