/* A copy on a worker that runs Kueue: it waits for that worker's quota, and moves if it may start sooner
 * elsewhere. */
#include "manager/dispatch/copy/waiting.h"

#include "manager/dispatch/internal.h"

enum {
    FIRST_TRY_MS = 10000,
    SECOND_TRY_MS = 5 * 60 * 1000,
    MAX_DOUBLINGS = 20,
    SLOWEST_POLL_MS = 30000,
    LEFT_WORKER_MS = 2000,
    /* Lets one job take the room that it saw before the next counts on the same. */
    MOVE_SPACING_MS = 200,
};

int64_t waiting_patience_ms(struct waiting_target target)
{
    /* Only a try tells what another Kueue will do, and each costs the copy its place in line. The waits
     * double, so that in a full fleet it stays somewhere for long enough to reach the front. */
    if (target.setbacks > 0) {
        int64_t first_ms = target.has_opening ? FIRST_TRY_MS : SECOND_TRY_MS;
        return first_ms << (target.setbacks <= MAX_DOUBLINGS ? target.setbacks - 1 : MAX_DOUBLINGS);
    }
    return target.runs_kueue ? FIRST_TRY_MS : WAITING_AFTER_MS;
}

static const struct copy_object *waiting_copy(const struct reconcile *reconcile)
{
    const struct copy_object *found = NULL;
    /* The parts of a group start together or not at all, which the start deadline sees to. */
    if (!reconcile->tracked->owner || reconcile->tracked->owner->ops->admit_group) {
        return NULL;
    }
    REPORT_EACH (reconcile->view.report, object) {
        found = object->suspended && !object->deleting && object->job_kind ? object : found;
    }
    return found;
}

static enum worker_quota quota_use(const struct reconcile *reconcile)
{
    if (reconcile->view.copy_suspended || !reconcile->view.report->record) {
        return WORKER_QUOTA_ASKED;
    }
    bool over = reconcile->view.copy_has_result || reconcile->owner->presence == OWNER_GONE;
    return over ? WORKER_QUOTA_RETURNED : WORKER_QUOTA_HELD;
}

/* A copy that ends leaves an opening in its worker's quota, until another comes there or is admitted. */
static void follow_opening(const struct reconcile *reconcile)
{
    struct run *run = reconcile->tracked->run;
    enum worker_quota use = quota_use(reconcile);
    if (use == run->worker_wait.quota || run->worker_wait.quota == WORKER_QUOTA_RETURNED) {
        return;
    }
    run->worker_wait.quota = use;
    json_object_set_new(reconcile->dispatch->openings, reconcile->view.worker->name,
                        json_integer(use == WORKER_QUOTA_RETURNED ? reconcile->view.now_ms : 0));
}

void waiting_observe(struct reconcile *reconcile)
{
    struct run *run = reconcile->tracked->run;
    reconcile->view.copy_suspended = run && waiting_copy(reconcile);
    if (run && reconcile->view.worker && worker_runs_kueue(reconcile->view.worker)) {
        follow_opening(reconcile);
    }
    if (!reconcile->view.copy_suspended) {
        return;
    }
    run->worker_wait.since_ms =
        run->worker_wait.since_ms ? run->worker_wait.since_ms : reconcile->view.now_ms;
    reconcile->view.copy_waits = reconcile->view.now_ms >= run->worker_wait.since_ms + WAITING_AFTER_MS;
}

static struct waiting_target target_of(const struct reconcile *reconcile, const struct worker *worker)
{
    const json_t *setback = json_object_get(reconcile->tracked->setbacks, worker->name);
    int64_t opened_ms = json_integer_value(json_object_get(reconcile->dispatch->openings, worker->name));
    /* Copies that already wait there get their chance first. */
    return (struct waiting_target){.runs_kueue = worker_runs_kueue(worker),
                                   .setbacks = jx_int(setback, "count", 0),
                                   .has_opening = opened_ms > jx_int(setback, "atMs", 0) &&
                                                  reconcile->view.now_ms >= opened_ms + WAITING_AFTER_MS};
}

static const char *better_worker(const struct reconcile *reconcile, const struct demand *demand,
                                 int64_t waited_ms)
{
    json_auto_t *names = demand_other_workers(reconcile, demand);
    JX_EACH (names, name) {
        const struct worker *worker = roster_find(reconcile->dispatch->env.roster, json_string_value(name));
        if (worker && waited_ms >= waiting_patience_ms(target_of(reconcile, worker))) {
            return worker->name;
        }
    }
    return NULL;
}

static bool on_withdrawn(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    /* Without an answer it may be gone all the same, which is then noticed like any other removal. */
    if (!reply->err && tracked && tracked->cluster && tracked->run) {
        tracked_set_back(dispatch, tracked, LEFT_WORKER_MS, "kept its copy waiting for quota");
        run_find(dispatch, tracked, "WorkerBusy",
                 "Its copy was waiting for the quota of worker %s while another worker had room",
                 tracked->cluster);
    }
    return false;
}

bool waiting_move(const struct reconcile *reconcile, const struct demand *demand)
{
    struct dispatch *dispatch = reconcile->dispatch;
    const struct run *run = reconcile->tracked->run;
    const struct copy_object *copy = waiting_copy(reconcile);
    int64_t now_ms = reconcile->view.now_ms;
    if (!copy || run->finding) {
        return false;
    }
    int64_t waited_ms = now_ms - run->worker_wait.since_ms;
    int64_t poll_ms = WAITING_AFTER_MS / 3 + waited_ms / 10;
    reconcile_again(reconcile, poll_ms < SLOWEST_POLL_MS ? poll_ms : SLOWEST_POLL_MS);
    /* While the copy is there, an unanswered create cannot start another. */
    if (!reconcile->view.copy_waits || !dispatch->running || !reconcile->view.worker->reachable ||
        reconcile->owner->outdated || now_ms < run->copy.in_doubt_until_ms ||
        now_ms < dispatch->next_move_ms) {
        return false;
    }
    text_replace(&reconcile->tracked->moves_to, better_worker(reconcile, demand, waited_ms));
    if (!reconcile->tracked->moves_to) {
        return false;
    }
    dispatch->next_move_ms = now_ms + MOVE_SPACING_MS;
    /* The delete comes before the eviction, and fails if the worker has admitted the copy meanwhile. */
    json_auto_t *options = kube_delete_options(copy->uid);
    jx_set(options, "preconditions.resourceVersion", jx_text(copy->resource_version));
    AUTO_FREE char *path = copy_object_path(copy, object_namespace(reconcile->workload));
    reconcile_call(reconcile, reconcile->view.worker->api,
                   &(struct kube_request){.method = "DELETE", .path = path, .body = options}, on_withdrawn);
    return true;
}
