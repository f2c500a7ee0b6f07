/* One reconcile over a Workload: gathers the view, asks workload_decide(), tells the scheduler, and takes the
 * step. */
#include "manager/dispatch/internal.h"
#include "manager/dispatch/volumes.h"
#include "manager/workload/history.h"
#include "manager/workload/transitions.h"

enum {
    SOON_MS = 100,
    SOON_UNDER_LOAD_MS = 2000,
    LOADED_BACKLOG = 4,
};

int64_t dispatch_patience_left_ms(const struct dispatch *dispatch, int64_t *since_ms)
{
    int64_t now_ms = clock_now_ms(dispatch->env.clock);
    *since_ms = *since_ms ? *since_ms : now_ms;
    bool loaded = kube_backlog(dispatch->env.api) >= LOADED_BACKLOG;
    return *since_ms + (loaded ? SOON_UNDER_LOAD_MS : SOON_MS) - now_ms;
}

void reconcile_call(const struct reconcile *reconcile, struct kube_api *api,
                    const struct kube_request *request, reconcile_reply_fn *on_reply)
{
    reconciler_call(reconcile->dispatch->reconciler, reconcile->tracked->key, api, request, on_reply);
}

void reconcile_again(const struct reconcile *reconcile, int64_t delay_ms)
{
    reconciler_touch_after(reconcile->dispatch->reconciler, reconcile->tracked->key, delay_ms);
}

void owner_view_clear(struct owner_view *view)
{
    json_decref(view->object);
    json_decref(view->templates);
    needs_clear(&view->needs);
    json_decref(view->clusters);
    json_decref(view->reclaimable);
    json_decref(view->progress);
    json_decref(view->claims);
    json_decref(view->made_claims);
    json_decref(view->mounts);
    json_decref(view->neighbours);
    json_decref(view->group);
    json_decref(view->once_sets);
    placement_free(view->placement);
}

static void describe_owner(const struct tracked *tracked, const json_t *workload,
                           const struct copy_report *report, struct owner_view *view)
{
    if (!object_controller(workload) && !workload_is_group(workload)) {
        view->presence = object_label(workload, LABEL_KUEUE_JOB_UID) &&
                                 (tracked->owner || object_label(workload, LABEL_FORMAT))
                             ? OWNER_GONE
                             : OWNER_NONE;
    } else if (tracked->owner) {
        tracked->owner->ops->describe(tracked->owner, workload, report, view);
    } else {
        view->presence = OWNER_NONE;
    }
}

/* Settles which decision, if any, is still to be stored. */
static void review_decision(struct reconcile *reconcile)
{
    const json_t *workload = reconcile->workload;
    bool stored =
        workload_reserved(workload) && (workload_cluster(workload) || workload_is(workload, "Admitted"));
    if (reconcile->owner->placement && !workload_reserved(workload)) {
        struct run *run = run_for(reconcile->dispatch, reconcile->tracked, workload);
        placement_replace(&run->write.decision, placement_copy(reconcile->owner->placement));
        run->write.decided_generation = jx_int(workload, "metadata.generation", 0);
    }
    struct run *run = reconcile->tracked->run;
    if (!run || !run->write.decision) {
        return;
    }
    reconcile->view.decision_in_doubt = jx_is(workload, "metadata.resourceVersion", run->write.sent_for);
    bool gives_domains = placement_awaits_domains_in(jx_get(workload, "status")) &&
                         !reconcile->view.route.dispatch_check &&
                         !placement_awaits_domains(run->write.decision);
    stored |= workload_reserved(workload) && !run->write.decision->worker && !gives_domains;
    if (!reconcile->view.decision_in_doubt &&
        (stored || run->write.decided_generation != jx_int(workload, "metadata.generation", 0))) {
        placement_replace(&run->write.decision, NULL);
    }
    reconcile->view.decision = run->write.decision;
}

static const char *result_worker(const struct reconcile *reconcile)
{
    if (reconcile->tracked->last_attempt && !reconcile->owner->placement) {
        MAP_EACH (roster_workers(reconcile->dispatch->env.roster), at) {
            if (tracked_has_late_result(reconcile->tracked, reconcile->workload, at.value)) {
                return at.key;
            }
        }
    }
    return NULL;
}

static void gather(struct reconcile *reconcile, const struct copy_report *report)
{
    struct dispatch *dispatch = reconcile->dispatch;
    struct tracked *tracked = reconcile->tracked;
    const struct dispatch_env *env = &dispatch->env;
    const json_t *workload = reconcile->workload;
    struct workload_view *view = &reconcile->view;
    *view = (struct workload_view){
        .workload = workload,
        .owner = reconcile->owner,
        .settings = env->settings,
        .route = catalog_route(env->catalog, object_namespace(workload),
                               text_or(jx_str(workload, "spec.queueName"), "")),
        .now_ms = clock_now_ms(env->clock),
        .wall_ms = clock_wall_ms(env->clock),
        .wait_message = tracked->wait_message,
        .wait_reason = tracked->wait_reason,
        .admissions_blocked = decisions_blocked(dispatch),
        .worker = tracked->cluster ? roster_find(env->roster, tracked->cluster) : NULL,
        .report = report,
        .result_worker = result_worker(reconcile),
    };
    if (is_foreign(view) && jx_is(workload, "spec.priorityClassRef.group", KUEUE_GROUP)) {
        view->priority_class = catalog_get(env->catalog, CATALOG_WORKLOAD_PRIORITY, NULL,
                                           jx_str(workload, "spec.priorityClassRef.name"));
    }
    if (workload_reserved(workload)) {
        const json_t *local_queue = view->route.local_queue;
        view->route = catalog_route_from(env->catalog, workload_cluster_queue(workload));
        view->route.local_queue = local_queue;
    }
    if (tracked->run || ((workload_reserved(workload) || tracked->cluster) && !tracked->finished)) {
        run_for(dispatch, tracked, workload);
    }
    review_decision(reconcile);
    struct run *run = tracked->run;
    if (run) {
        view->finding = run->finding;
        if (view->worker || !run->worker_absent_since_ms) {
            run->worker_absent_since_ms = view->worker || !tracked->cluster ? 0 : view->now_ms;
        }
        view->absent_since_ms = run->worker_absent_since_ms;
        view->copy = run->copy.phase;
        view->create_in_doubt_until_ms = run->copy.in_doubt_until_ms;
        view->copy_impossible = tracked->cluster && run->placed_by_us && copy_never_landed(&run->copy);
        view->copy_has_result = report->record && reconcile->owner->presence == OWNER_PRESENT &&
                                tracked->owner->ops->has_result(tracked->owner, workload, report);
        view->pods_linger = linger_observe(reconcile);
    }
}

/* Forgets the job's finished work where its next copy will have to do that again. */
static void review_progress(const struct reconcile *reconcile, struct owner_view *owner)
{
    const struct tracked *tracked = reconcile->tracked;
    if (owner->is_slot) {
        return;
    }
    bool is_lost =
        volumes_are_untraced(&reconcile->view) || jx_has(tracked->cannot_resume_on, tracked->cluster);
    bool may_be_lost = is_lost || (tracked->cannot_resume_on && !tracked->cluster);
    if (owner->progress && may_be_lost && !copy_report_jobs(reconcile->view.report)) {
        json_decrefp(&owner->reclaimable);
    }
    if (is_lost) {
        json_decrefp(&owner->progress);
    }
}

/* Lets go of what the step shows to be over. */
static void tidy(const struct reconcile *reconcile, const struct workload_step *step)
{
    struct tracked *tracked = reconcile->tracked;
    struct run *run = tracked->run;
    bool holds = (workload_reserved(reconcile->workload) || tracked->cluster) && !tracked->finished;
    if (run && step->standing != STANDING_DECIDED) {
        placement_replace(&run->write.decision, NULL);
        if (!holds) {
            run_end(reconcile->dispatch, tracked);
        } else if (!workload_may_run(reconcile->workload) || step->standing == STANDING_OUT) {
            resize_end(reconcile->dispatch, tracked);
            ungater_end(run);
        }
    }
    if (tracked->run) {
        tracked->run->awaits_worker = step->awaits_worker;
        text_replace(&tracked->run->silence, text_or(step->delay, NULL));
    }
    tracked->kept_out = !holds && !tracked->finished &&
                        (step->standing == STANDING_BLOCKED || step->standing == STANDING_OUT);
    bool waits = step->standing == STANDING_WANTS_WORKER || step->standing == STANDING_WANTS_DOMAINS ||
                 (step->standing == STANDING_AS_STORED && !holds);
    if (!waits || (step->action != WORKLOAD_WRITE_STATUS && !reconcile->view.admissions_blocked)) {
        text_replace(&tracked->wait_message, NULL);
    }
    bool starting = workload_may_run(reconcile->workload) && step->standing != STANDING_OUT &&
                    reconcile->owner->presence == OWNER_PRESENT &&
                    reconcile->owner->outcome == JOB_UNFINISHED &&
                    !(reconcile->view.stall && reconcile->view.stall->ready) &&
                    !workload_is(reconcile->workload, "PodsReady") &&
                    !status_provisions(jx_get(reconcile->workload, "status"));
    starting |= step->standing != STANDING_OUT && foreign_awaits_pods(&reconcile->view);
    tracked_set_unready(reconcile->dispatch, tracked, starting || step->standing == STANDING_DECIDED);
}

/* Whether a write that can wait has waited long enough. */
static bool write_is_due(const struct reconcile *reconcile, const struct workload_step *step)
{
    struct tracked *tracked = reconcile->tracked;
    if (step->action != WORKLOAD_WRITE_STATUS || step->haste != HASTE_SOON) {
        tracked->unwritten_since_ms = 0;
        return true;
    }
    int64_t left_ms = dispatch_patience_left_ms(reconcile->dispatch, &tracked->unwritten_since_ms);
    if (left_ms > 0) {
        reconcile_again(reconcile, left_ms);
    }
    return left_ms <= 0;
}

/* Each of these may make the reconcile's one call. */
static void tend_copy(const struct reconcile *reconcile, const struct demand *demand)
{
    const struct copy_traits *traits = copy_traits(reconcile->workload);
    resize_drop_stale_wish(reconcile, demand);
    if (stand_aside(reconcile) || waiting_move(reconcile, demand) || ungater_tend(reconcile)) {
        return;
    }
    if (!traits->has_marks) {
        adopt_stamp(reconcile);
    }
    if (traits->follows_edits && !reconcile->tracked->run->finding && !reconcile->owner->outdated &&
        reconcile->view.worker->reachable && !resize_repay(reconcile, demand) &&
        (reconcile->owner->has_members ? members_tend(reconcile) : edits_carry(reconcile))) {
        resize_admission(reconcile, demand);
    }
}

static void tend_local(const struct reconcile *reconcile, const struct demand *demand)
{
    bool called =
        own_cluster_has(reconcile->dispatch->own_cluster, reconcile->tracked->key) && ungater_tend(reconcile);
    if (!called && reconcile->owner->resizes_locally && !reconcile->owner->outdated &&
        !reconcile->tracked->run->finding) {
        resize_admission(reconcile, demand);
    }
}

static void take_step(const struct reconcile *reconcile, const struct workload_step *step,
                      const struct demand *demand)
{
    if (step->wake_in_ms) {
        reconcile_again(reconcile, step->wake_in_ms);
    }
    if (*step->delay && reconcile->owner->object && step->action != WORKLOAD_WRITE_STATUS) {
        events_warning(reconcile->dispatch->env.events, reconcile->owner->object, "WorkerSilent", "%s",
                       step->delay);
    }
    bool due = write_is_due(reconcile, step);
    if (step->action != WORKLOAD_WRITE_STATUS && made_claims_tend(reconcile)) {
        return;
    }
    if ((step->action == WORKLOAD_NOTHING || step->action == WORKLOAD_RUN_COPY) &&
        provisioning_send(reconcile)) {
        return;
    }
    if (step->action == WORKLOAD_STOP_COPY) {
        stop_copy(reconcile);
    } else if (step->action == WORKLOAD_STOP_PODS) {
        linger_stop(reconcile);
    } else if (step->action == WORKLOAD_RUN_COPY ||
               (!due && reconcile->tracked->cluster && workload_may_run(reconcile->workload))) {
        if (run_copy(reconcile)) {
            tend_copy(reconcile, demand);
        }
    } else if (step->action == WORKLOAD_NOTHING && reconcile->tracked->run &&
               workload_may_run(reconcile->workload)) {
        tend_local(reconcile, demand);
    } else if (due) {
        write_step(reconcile, step);
    }
}

void reconcile_workload(void *arg, const char *key)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    json_auto_t *workload = cache_get(dispatch->workloads, key);
    if (!tracked || !workload) {
        return;
    }
    dispatch->unfed -= !tracked->fed;
    tracked->fed = true;
    tracked_set_may_enter(dispatch, tracked, false);
    AUTO_REPORT *report = dispatch_report(dispatch, tracked->finished ? NULL : workload);
    __attribute__((cleanup(owner_view_clear))) struct owner_view owner = {0};
    describe_owner(tracked, workload, report, &owner);
    if (owner.committing && !workload_reserved(workload)) {
        return;
    }
    if (owner.changes_in_ms) {
        reconciler_touch_after(dispatch->reconciler, key, owner.changes_in_ms);
    }
    /* After a restore, the job's loss may show before the Workload's. */
    if (owner.presence == OWNER_GONE && !cache_current(dispatch->workloads)) {
        owner.presence = OWNER_UNKNOWN;
        reconciler_touch_after(dispatch->reconciler, key, SOON_UNDER_LOAD_MS);
    }
    owner.about_to_leave |= owner.presence == OWNER_GONE;
    tracked->owner_gone &= owner.presence == OWNER_GONE;
    bool unconfirmed = owner.presence == OWNER_GONE && object_controller(workload) && !tracked->owner_gone;
    owner.presence = unconfirmed ? OWNER_UNKNOWN : owner.presence;

    struct reconcile reconcile = {
        .dispatch = dispatch, .tracked = tracked, .workload = workload, .owner = &owner};
    if (owner.delegated && owner.outcome == JOB_UNFINISHED && !tracked->cluster && !owner.obstacle.code &&
        !launch_allowed(&reconcile, NULL, &owner.obstacle)) {
        error_wrap(&owner.obstacle, "It may not run");
    }
    tracked_set_seeks_claims(dispatch, tracked, owner.made_claims || (owner.claims && !tracked->cluster));
    gather(&reconcile, report);
    made_claims_review(&reconcile, &owner);
    review_progress(&reconcile, &owner);
    waiting_observe(&reconcile);
    supervise_observe(&reconcile);
    provisioning_observe(&reconcile);
    dependencies_follow(dispatch->dependency_users, &reconcile);
    __attribute__((cleanup(demand_clear))) struct demand demand = {0};
    if (!tracked->finished &&
        (owner.outcome == JOB_UNFINISHED || owner.cut_short || reconcile.view.pods_linger)) {
        demand_count(&reconcile, &demand);
    }
    if (reconcile.view.now_ms < tracked->refused_until_ms) {
        error_set(&demand.fault, ERROR_INVALID,
                  "The API server refused to store its admission; the job's Events say why");
        reconcile_again(&reconcile, tracked->refused_until_ms - reconcile.view.now_ms);
    }
    reconcile.view.bad_demand = demand.fault.code == ERROR_NONE ? NULL : &demand.fault;
    reconcile.view.awaits_device_counts = reconcile.view.route.dispatch_check &&
                                          device_selections_awaited(dispatch->device_selections, &demand);
    struct workload_step step = {0};
    if (!adopt_first(&reconcile, &step) && !reclaim_first(&reconcile, &demand, &step)) {
        step = workload_decide(&reconcile.view);
        adopt_last(&reconcile, &step);
    }
    /* These go with a write that is made anyway. */
    if (step.status && owner.presence == OWNER_PRESENT) {
        history_note(step.status, workload, owner.object, &report->pods, reconcile.view.wall_ms);
    }
    if (step.status && !placement_queue_in(step.status) && demand.count && !demand.fault.code &&
        step.standing != STANDING_OUT) {
        jx_set(step.status, "resourceRequests", demand_requests(&demand));
    }
    __attribute__((cleanup(demand_clear))) struct demand held = resize_held(&reconcile, &demand);
    demand_feed(&reconcile, &held, step.standing);
    tidy(&reconcile, &step);
    if (unconfirmed) {
        write_confirm_owner(&reconcile);
    } else if (tracked->lacks_finalizer && owner.presence == OWNER_PRESENT && !reconcile.view.decision &&
               !tracked->seeking && !tracked->inspected) {
        write_finalizer(&reconcile);
    } else {
        take_step(&reconcile, &step, &demand);
    }
    /* Else a lesser job would get what its victims have freed for it. */
    if (!dispatch->running && resize_will_ask(&reconcile, &demand)) {
        tracked_set_seeking(dispatch, tracked, true);
    }
    json_decref(step.status);
    provisioning_view_clear(&reconcile.view);
}
