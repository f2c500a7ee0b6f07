/* The little that is remembered about each Workload between reconciles. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "common/base/timestamp.h"
#include "manager/dispatch/copy/sweep.h"
#include "manager/dispatch/counters.h"
#include "manager/dispatch/internal.h"
#include "manager/dispatch/restore/unclaimed.h"
#include "manager/workload/transitions.h"

enum {
    SETBACK_MAX_MS = 5 * 60 * 1000,
    ENTERING_MAX_MS = 5000,
};

struct run *run_for(struct dispatch *dispatch, struct tracked *tracked, const json_t *workload)
{
    struct attempt attempt = workload_attempt(workload);
    if (tracked->run && !text_is(tracked->run->attempt.text, attempt.text)) {
        run_end(dispatch, tracked);
    }
    if (!tracked->run) {
        tracked->run = NEW(struct run);
        tracked->run->attempt = attempt;
        tracked->run->watched_since_ms = clock_now_ms(dispatch->env.clock);
    }
    return tracked->run;
}

void run_end(struct dispatch *dispatch, struct tracked *tracked)
{
    struct run *run = tracked->run;
    if (!run) {
        return;
    }
    resize_end(dispatch, tracked);
    ungater_end(run);
    provisioning_end(dispatch, &run->provisioning);
    copy_listing_clear(&run->listing);
    placement_free(run->write.decision);
    json_decref(run->objects);
    json_decref(run->held_copies);
    json_decref(run->edits.queue);
    json_decref(run->edits.due);
    json_decref(run->edits.grows_from);
    json_decref(run->linger.pods);
    json_decref(run->members_sent);
    json_decref(run->used_nodes);
    json_decref(run->overdrawn);
    json_decref(run->groups_deleted);
    free(run->write.sent_for);
    free(run->finding);
    free(run->edits.refusal);
    free(run->refusal);
    free(run->silence);
    free(run);
    tracked->run = NULL;
}

void run_find(struct dispatch *dispatch, struct tracked *tracked, const char *reason, const char *format, ...)
{
    assert(tracked->run);
    if (tracked->run->finding) {
        return;
    }
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    struct finding *finding = NEW(struct finding);
    (void)snprintf(finding->reason, sizeof(finding->reason), "%s", reason);
    (void)snprintf(finding->message, sizeof(finding->message), "%s", message);
    tracked->run->finding = finding;
    reconciler_touch(dispatch->reconciler, tracked->key);
}

void tracked_set_back(struct dispatch *dispatch, struct tracked *tracked, int64_t first_ms, const char *why)
{
    assert(tracked->cluster);
    if (!tracked->setbacks) {
        tracked->setbacks = json_object();
    }
    int64_t count = jx_int(json_object_get(tracked->setbacks, tracked->cluster), "count", 0) + 1;
    int64_t wait_ms = first_ms || count > 1 ? backoff_ms((unsigned)count, first_ms ? first_ms : 1000,
                                                         SETBACK_MAX_MS, clock_random(dispatch->env.clock))
                                            : 0;
    json_int_t now_ms = clock_now_ms(dispatch->env.clock);
    if (count == 1) {
        json_object_set_new(tracked->setbacks, tracked->cluster, json_object());
    }
    json_object_update_new(json_object_get(tracked->setbacks, tracked->cluster),
                           json_pack("{sI sI sI so}", "count", (json_int_t)count, "atMs", now_ms, "untilMs",
                                     now_ms + wait_ms, "why", jx_text(why)));
}

void tracked_set_seeks_claims(struct dispatch *dispatch, struct tracked *tracked, bool seeks)
{
    if (seeks) {
        map_put(&dispatch->seeking_claims, tracked->key, tracked);
    } else {
        map_remove(&dispatch->seeking_claims, tracked->key);
    }
}

void tracked_set_unready(struct dispatch *dispatch, struct tracked *tracked, bool unready)
{
    if (tracked->unready == unready) {
        return;
    }
    bool was_blocked = decisions_blocked(dispatch);
    tracked->unready = unready;
    dispatch->unready = unready ? dispatch->unready + 1 : dispatch->unready - 1;
    if (was_blocked != decisions_blocked(dispatch)) {
        timer_start(dispatch->pump, 0);
        dispatch_touch_all(dispatch, "");
    }
}

void tracked_set_may_enter(struct dispatch *dispatch, struct tracked *tracked, bool may_enter)
{
    if (tracked->may_enter == may_enter) {
        return;
    }
    tracked->may_enter = may_enter;
    if (may_enter && !dispatch->entering++) {
        dispatch->entering_until_ms = clock_now_ms(dispatch->env.clock) + ENTERING_MAX_MS;
    } else if (!may_enter && !--dispatch->entering) {
        timer_start(dispatch->pump, 0);
    }
}

void tracked_set_seeking(struct dispatch *dispatch, struct tracked *tracked, bool seeking)
{
    dispatch->seeking = dispatch->seeking - tracked->seeking + seeking;
    tracked->seeking = seeking;
}

static void set_placement(struct dispatch *dispatch, struct tracked *tracked, const char *cluster,
                          const char *attempt, bool finished)
{
    if (text_is(tracked->cluster, cluster) && text_is(tracked->attempt, attempt) &&
        tracked->finished == finished) {
        return;
    }
    if (cluster && !finished) {
        roster_hold(dispatch->env.roster, cluster, 1);
        text_replace(&tracked->moves_to, NULL);
    }
    if (cluster) {
        unclaimed_forget(dispatch->unclaimed, cluster, attempt);
    }
    if (tracked->cluster && !(text_is(tracked->cluster, cluster) && text_is(tracked->attempt, attempt))) {
        unclaimed_let_go(dispatch->unclaimed, tracked->cluster, tracked->attempt);
        /* Reclaiming can move it without an eviction. */
        if (cluster && text_is(tracked->attempt, attempt)) {
            run_end(dispatch, tracked);
        }
    }
    if (tracked->cluster) {
        map_remove(&dispatch->by_attempt, tracked->attempt);
        sweep_touch(dispatch->sweep, tracked->cluster, tracked->attempt);
        if (!tracked->finished) {
            roster_hold(dispatch->env.roster, tracked->cluster, -1);
        }
    }
    text_replace(&tracked->cluster, cluster);
    text_replace(&tracked->attempt, attempt);
    tracked->finished = finished;
    if (cluster) {
        map_put(&dispatch->by_attempt, attempt, tracked);
    }
}

static void set_last_attempt(struct dispatch *dispatch, struct tracked *tracked, const json_t *workload)
{
    int64_t evictions = tracked->cluster || tracked->finished ? 0 : workload_evictions(workload);
    if (tracked->last_attempt) {
        map_remove(&dispatch->by_last_attempt, tracked->last_attempt);
    }
    text_replace(&tracked->last_attempt,
                 evictions > 0 ? workload_attempt_at(workload, evictions - 1).text : NULL);
    if (tracked->last_attempt) {
        map_put(&dispatch->by_last_attempt, tracked->last_attempt, tracked);
    }
}

bool tracked_has_late_result(const struct tracked *tracked, const json_t *workload,
                             const struct worker *worker)
{
    AUTO_REPORT *report =
        worker_report(worker->fresh && !worker->removed ? worker : NULL, tracked->last_attempt);
    return report->record && tracked->owner &&
           tracked->owner->ops->has_result(tracked->owner, workload, report);
}

static void set_owner(struct dispatch *dispatch, struct tracked *tracked, const json_t *workload)
{
    const json_t *reference = object_controller(workload);
    if (!reference && !workload_is_group(workload)) {
        /* An orphaning delete strips the reference; the kind is still needed to find the copy. */
        return;
    }
    AUTO_FREE char *kind = reference ? xasprintf("%s %s", text_or(jx_str(reference, "apiVersion"), ""),
                                                 text_or(jx_str(reference, "kind"), ""))
                                     : xstrdup("v1 Pod");
    AUTO_FREE char *key = xasprintf("%s/%s", object_namespace(workload), workload_job(workload).name);
    tracked->owner = map_get(&dispatch->owners, kind);
    text_replace(&tracked->owner_key, key);
}

void tracked_free(struct dispatch *dispatch, struct tracked *tracked)
{
    dependencies_release(dispatch->dependency_users, tracked->key);
    run_end(dispatch, tracked);
    tracked_set_seeking(dispatch, tracked, false);
    tracked_set_may_enter(dispatch, tracked, false);
    tracked_set_seeks_claims(dispatch, tracked, false);
    json_decref(tracked->setbacks);
    json_decref(tracked->cannot_resume_on);
    json_decref(tracked->inspected);
    free(tracked->owner_key);
    free(tracked->cluster);
    free(tracked->attempt);
    free(tracked->last_attempt);
    free(tracked->moves_to);
    free(tracked->last_worker);
    json_decref(tracked->claims_given);
    free(tracked->wait_message);
    free(tracked->adoption_waits);
    map_remove(&dispatch->tracked, tracked->key);
    free(tracked);
}

void tracked_update(struct dispatch *dispatch, const char *key, const json_t *workload)
{
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    if (!tracked) {
        tracked = NEW(struct tracked);
        tracked->key = map_put(&dispatch->tracked, key, tracked);
        tracked->lacks_finalizer = !dispatch->synced && object_label(workload, LABEL_FORMAT);
        dispatch->unfed++;
    }
    tracked->lacks_finalizer &= !jx_has(jx_get(workload, "metadata.finalizers"), FINALIZER_IN_USE) &&
                                !object_deleting(workload) && !workload_is(workload, "Finished");
    const char *cluster = workload_cluster(workload);
    struct attempt attempt = workload_attempt(workload);
    tracked->holds = workload_reserved(workload);
    const json_t *status = jx_get(workload, "status");
    tracked->lacks_nodes = status_provisions(status) && status_check_in(status, "Pending");
    tracked->is_slot = workload_is_slot(workload);
    tracked->leftovers_may_go = false;
    tally_finished(&dispatch->tallies, &tracked->tally, workload);
    set_owner(dispatch, tracked, workload);
    set_placement(dispatch, tracked, cluster, cluster ? attempt.text : NULL,
                  workload_is(workload, "Finished"));
    set_last_attempt(dispatch, tracked, workload);
    if (tracked->owner) {
        tracked->owner->ops->wake(tracked->owner, tracked->owner_key, tracked->key);
    }
    if (workload) {
        dispatch_touch(dispatch, key);
        return;
    }
    if (tracked->inherited) {
        sweep_disown(dispatch->sweep, key);
    }
    scheduler_remove(dispatch->env.scheduler, key);
    tracked_set_unready(dispatch, tracked, false);
    dispatch->unfed -= !tracked->fed;
    tracked_free(dispatch, tracked);
}
