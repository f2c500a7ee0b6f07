/* Topology's part in a reconcile: while Pods wait, it has the scheduler review their domains, and then
 * ungates them, stores a replacement or has the job evicted. */
#include "common/kinds/topology_request.h"
#include "common/observer/report.h"
#include "manager/dispatch/copy/calls.h"
#include "manager/dispatch/topology/decide.h"
#include "manager/dispatch/topology/ungater.h"

#define REASON_GATED "SchedulingGated"

enum {
    REVIEW_MS = 1000, /* Nodes change without a word about the job. */
    /* For a report that is a moment behind, or a node that comes right back. */
    LOST_PATIENCE_MS = 5000,
    QUIET_MS = 45000, /* Longer than a predecessor takes to stop, by default. */
};

static struct ungater *ungater_of(const struct reconcile *reconcile)
{
    struct run *run = reconcile->tracked->run;
    if (!run->ungater) {
        run->ungater = NEW(struct ungater);
        run->ungater->dispatch = reconcile->dispatch;
        run->ungater->tracked = reconcile->tracked;
        /* An earlier leader's writes may still land. */
        run->ungater->paused_until_ms = run->placed_by_us ? 0 : run->watched_since_ms + KUBE_TIMEOUT_MS;
    }
    return run->ungater;
}

void ungater_end(struct run *run)
{
    struct ungater *ungater = run->ungater;
    if (ungater) {
        ungater_cancel(ungater);
        ungater_forget_pods(ungater);
        json_decref(ungater->replacement);
        free(ungater->replacement_cause);
        free(ungater->domains_sent_for);
        free(ungater->refusal);
        free(ungater->last_written);
        free(ungater);
        run->ungater = NULL;
    }
}

static bool cannot_see_pods(const struct reconcile *reconcile)
{
    return reconcile->view.worker && json_object_get(reconcile->view.worker->blind, BLIND_PODS) != NULL;
}

/* "worker east", as a new string. */
static char *site_of(const struct reconcile *reconcile)
{
    const char *worker = reconcile->tracked->cluster;
    return worker ? xasprintf("worker %s", worker) : xstrdup("the manager cluster");
}

/* What gets the Events. A Workload on the manager may be another controller's. */
static const json_t *subject_of(const struct reconcile *reconcile)
{
    return reconcile->owner->object ? reconcile->owner->object : reconcile->workload;
}

/* Where the Pods are unknown, none is taken to wait. They are announced once they are known. */
static bool own_pods_wait(const struct reconcile *reconcile)
{
    struct own_cluster *own = reconcile->dispatch->own_cluster;
    if (own_cluster_is_forbidden(own)) {
        events_warning(reconcile->dispatch->env.events, subject_of(reconcile), "UngatingRefused",
                       "Its further pods will wait: the cluster %s", own_cluster_obstacle(own));
    }
    return !own_cluster_obstacle(own) && own_cluster_feed_bindings(own, reconcile->tracked->key);
}

/* A Pod that its scheduler has only yet to look at has no problem. */
static bool pods_may_wait(const struct reconcile *reconcile)
{
    const struct pod_summary *pods = &reconcile->view.report->pods;
    if (!copy_traits(reconcile->workload)->has_marks ||
        !((pods->unbound && pods->problem_count) || cannot_see_pods(reconcile))) {
        return false;
    }
    AUTO_PLACEMENT *placement = workload_placement(reconcile->workload);
    for (size_t i = 0; placement && i < placement->set_count; i++) {
        if (placement->sets[i].topology.levels) {
            return true;
        }
    }
    return workload_is(reconcile->workload, CONDITION_RECLAIMED);
}

bool ungater_explains(const struct reconcile *reconcile, const struct pod_problem *problem)
{
    if (!text_is(problem->reason, REASON_GATED) || !pods_may_wait(reconcile)) {
        return false;
    }
    const struct ungater *ungater = reconcile->tracked->run->ungater;
    return !ungater || !ungater->waiting_since_ms ||
           reconcile->view.now_ms < ungater->waiting_since_ms + QUIET_MS;
}

static void evict(const struct reconcile *reconcile, const char *reason, const char *why)
{
    if (reconcile->tracked->cluster) {
        tracked_set_back(reconcile->dispatch, reconcile->tracked, 0, "lost one of its topology domains");
    }
    AUTO_FREE char *site = site_of(reconcile);
    run_find(reconcile->dispatch, reconcile->tracked, reason, "It cannot continue on %s: %s", site, why);
}

/* A job that runs in waves, as on a cordoned node, first finishes what it has begun. */
static bool running_pods_may_finish(const struct reconcile *reconcile)
{
    const struct pod_summary *pods = &reconcile->view.report->pods;
    return reconcile->owner->keeps_finished_pods && pods->succeeded > 0 && pods->ready > 0;
}

static void lose_domain(struct ungater *ungater, const struct reconcile *reconcile, const char *why)
{
    int64_t now_ms = reconcile->view.now_ms;
    ungater->lost_since_ms = ungater->lost_since_ms ? ungater->lost_since_ms : now_ms;
    if (now_ms < ungater->lost_since_ms + LOST_PATIENCE_MS) {
        return;
    }
    if (running_pods_may_finish(reconcile)) {
        events_waiting(reconcile->dispatch->env.events, reconcile->owner->object, REASON_NODE_FAILURES,
                       "It will move once its running pods have finished: %s", why);
    } else {
        evict(reconcile, REASON_NODE_FAILURES, why);
    }
}

/* Stores these topology assignments, and leaves counts and quota as they are. Returns the new admission. */
static json_t *store_domains(const struct reconcile *reconcile, const struct placement *changed)
{
    json_auto_t *status = jx_clone(jx_get(reconcile->workload, "status"));
    AUTO_PLACEMENT *stored = workload_placement(reconcile->workload);
    for (size_t i = 0; i < changed->set_count; i++) {
        const struct pod_set_placement *set = placement_set(stored, changed->sets[i].name);
        if (set) {
            struct pod_set_placement moved = *set;
            moved.topology = changed->sets[i].topology;
            placement_store_set(status, &moved);
        }
    }
    text_replace(&ungater_of(reconcile)->domains_sent_for,
                 jx_str(reconcile->workload, "metadata.resourceVersion"));
    write_status(reconcile, status, KUBE_NORMAL);
    return jx_ref(jx_get(status, "admission"));
}

/* A write of other domains got no answer, so those that the Workload shows may no longer be its own. */
static bool domains_in_doubt(const struct ungater *ungater, const struct reconcile *reconcile)
{
    return reconcile->view.now_ms < reconcile->tracked->run->write.in_doubt_until_ms &&
           jx_is(reconcile->workload, "metadata.resourceVersion", ungater->domains_sent_for);
}

static void announce_replacement(struct ungater *ungater, const struct reconcile *reconcile)
{
    if (json_equal(ungater->replacement, jx_get(reconcile->workload, "status.admission"))) {
        AUTO_FREE char *site = site_of(reconcile);
        events_warning(reconcile->dispatch->env.events, subject_of(reconcile), "NodeReplaced",
                       "Some of its pods were given other nodes on %s: %s", site, ungater->replacement_cause);
        json_decrefp(&ungater->replacement);
    }
}

static bool can_be_reviewed(const struct ungater *ungater, const struct reconcile *reconcile)
{
    /* YuniKorn's placeholders look like another tenant's Pods, so only a Pod's loss is taken for a sign. */
    bool room_is_kept = ungater->pods.has_placeholders && !reconcile->view.report->pods.failures;
    return !ungater->pods.left_to_kueue && !room_is_kept && !cannot_see_pods(reconcile);
}

/* DOMAINS_REPLACED means that it made the reconcile's call. */
static enum domains_verdict review(struct ungater *ungater, const struct reconcile *reconcile)
{
    AUTO_PLACEMENT *replaced = NULL;
    AUTO_BUFFER why = {0};
    enum domains_verdict verdict = scheduler_review_domains(reconcile->dispatch->env.scheduler,
                                                            reconcile->tracked->key, &replaced, &why);
    if (verdict == DOMAINS_LOST || (verdict == DOMAINS_REPLACED && ungater->pods.confined)) {
        lose_domain(ungater, reconcile, buffer_text(&why));
        return DOMAINS_LOST;
    }
    ungater->lost_since_ms = 0;
    if (verdict == DOMAINS_REPLACED) {
        json_decref(ungater->replacement);
        ungater->replacement = store_domains(reconcile, replaced);
        text_replace(&ungater->replacement_cause, buffer_text(&why));
    }
    return verdict;
}

static void heed_refusal(struct ungater *ungater, const struct reconcile *reconcile)
{
    AUTO_FREE char *cause = xasprintf(
        "to place pods by topology, Davit must be able to list, patch and delete Pods: %s", ungater->refusal);
    text_replace(&ungater->refusal, NULL);
    if (!reconcile->tracked->cluster || json_object_size(reconcile->view.report->pods.bound)) {
        AUTO_FREE char *site = site_of(reconcile);
        events_warning(reconcile->dispatch->env.events, subject_of(reconcile), "UngatingRefused",
                       "Its further pods wait on %s: %s", site, cause);
    } else {
        copy_refuse(reconcile->dispatch, reconcile->tracked, cause);
    }
}

/* As job_rank_labels(). A HyperJob's part has those of the form that it runs in. */
static json_t *rank_labels(const struct reconcile *reconcile)
{
    const struct owner *owner = reconcile->tracked->owner;
    if (!reconcile->owner->object) {
        return NULL;
    }
    const struct job_kind *kind = kinds_find(owner->api_version, owner->kind);
    if (kind) {
        return job_rank_labels(kind, reconcile->owner->object,
                               catalog_lookup(reconcile->dispatch->env.catalog));
    }
    const char *label = copy_report_find(reconcile->view.report, "batch/v1", NULL) ? LABEL_COMPLETION_INDEX
                                                                                   : "volcano.sh/task-index";
    json_t *by_set = json_object();
    JX_EACH (jx_get(reconcile->workload, "spec.podSets"), pod_set) {
        json_object_set_new(by_set, workload_set_name(pod_set), json_pack("{ss}", "podIndexLabel", label));
    }
    return by_set;
}

/* Returns whether it made the reconcile's call. */
static bool land_pods(struct ungater *ungater, const struct reconcile *reconcile)
{
    json_auto_t *ranks = rank_labels(reconcile);
    AUTO_LANDING landing = landing_decide(&(struct landing_view){
        .workload = reconcile->workload,
        .pods_by_set = ungater->pods.by_set,
        .ranks = ranks,
        .reclaimable = reconcile->owner->reclaimable,
        .summary = &reconcile->view.report->pods,
        .wall_ms = reconcile->view.wall_ms,
    });
    reconcile_again(reconcile, REVIEW_MS);
    if (landing.verdict == LANDING_TRIM) {
        json_decref(store_domains(reconcile, landing.placement));
        return true;
    }
    if (landing.verdict == LANDING_UNASSIGNED) {
        evict(reconcile, "TopologyLost", landing.why.message);
        return false;
    }
    if (landing.verdict == LANDING_STUCK) {
        lose_domain(ungater, reconcile, landing.why.message);
        return false;
    }
    const struct ungating *ungating = &landing.ungating;
    bool writes = json_array_size(ungating->patches) || json_array_size(ungating->stranded);
    /* A Pod that has its domain is given a moment, in which its scheduler may make room for it. */
    bool settled = reconcile->view.now_ms >= ungater->waiting_since_ms + STALL_SETTLE_MS;
    enum domains_verdict verdict =
        (writes || ungating->left_gated || settled) && can_be_reviewed(ungater, reconcile)
            ? review(ungater, reconcile)
            : DOMAINS_HOLD;
    if (verdict == DOMAINS_HOLD && writes && !domains_in_doubt(ungater, reconcile)) {
        ungater_send(ungater, ungating, object_namespace(reconcile->workload));
    }
    return verdict == DOMAINS_REPLACED;
}

bool ungater_tend(const struct reconcile *reconcile)
{
    struct run *run = reconcile->tracked->run;
    const struct worker *worker = reconcile->view.worker;
    bool may_wait = worker ? pods_may_wait(reconcile) : own_pods_wait(reconcile);
    if ((!may_wait && !run->ungater) || run->finding || (worker && !worker->reachable)) {
        return false;
    }
    struct ungater *ungater = ungater_of(reconcile);
    announce_replacement(ungater, reconcile);
    if (ungater->refusal) {
        heed_refusal(ungater, reconcile);
    }
    if (!may_wait) {
        ungater->waiting_since_ms = 0;
        ungater->lost_since_ms = 0;
        if (ungater->pods.used) {
            ungater_forget_pods(ungater);
        }
        return false;
    }
    ungater->waiting_since_ms =
        ungater->waiting_since_ms ? ungater->waiting_since_ms : reconcile->view.now_ms;
    /* Until then the scheduler may not know of every other job's room. */
    if (!reconcile->dispatch->running) {
        reconcile_again(reconcile, REVIEW_MS);
        return false;
    }
    bool called = false;
    return !run->finding &&
           (ungater_list(ungater, reconcile, &called) ? land_pods(ungater, reconcile) : called);
}

const json_t *ungater_pods_by_set(const struct reconcile *reconcile)
{
    struct ungater *ungater = ungater_of(reconcile);
    bool called = false;
    return ungater_list(ungater, reconcile, &called) ? ungater->pods.by_set : NULL;
}
