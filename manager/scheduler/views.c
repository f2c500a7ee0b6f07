/* What the scheduler shows of queues and workers. */
#include "common/base/quantity.h"
#include "manager/scheduler/state.h"

static json_t *quantity_of(const struct symbol *resource, wide amount)
{
    return json_string(resource_format(resource->text, wide_clamp(amount)).text);
}

/* By flavor, in the order that the queue lists them. */
static json_t *flavor_list(const struct queue *queue, const struct tally *tally, bool with_borrowed)
{
    json_t *flavors = json_array();
    for (uint32_t i = 0; queue && i < queue->terms.listed.count; i++) {
        const struct cell *cell = &queue->terms.listed.at[i];
        wide total = tally_get(tally, cell->flavor, cell->resource);
        json_t *flavor = jx_find(flavors, "name", cell->flavor->text);
        if (!flavor) {
            flavor = json_pack("{sss[]}", "name", cell->flavor->text, "resources");
            json_array_append_new(flavors, flavor);
        }
        json_t *usage =
            json_pack("{ssso}", "name", cell->resource->text, "total", quantity_of(cell->resource, total));
        if (with_borrowed) {
            json_object_set_new(usage, "borrowed",
                                quantity_of(cell->resource, queue->terms.parent ? total - cell->nominal : 0));
        }
        json_array_append_new(json_object_get(flavor, "resources"), usage);
    }
    return flavors;
}

static json_t *status_of(const struct queue *queue, const struct ledger *ledger, bool with_borrowed)
{
    return json_pack("{sIsIsIsoso}", "pendingWorkloads", (json_int_t)ledger->pending, "reservingWorkloads",
                     (json_int_t)ledger->quota_holders, "admittedWorkloads", (json_int_t)ledger->admitted,
                     "flavorsReservation", flavor_list(queue, &ledger->reserved, with_borrowed),
                     "flavorsUsage", flavor_list(queue, &ledger->in_use, with_borrowed));
}

/* The forest only follows from what was said, so bringing it up to date changes nothing that can be seen. */
static void refresh_forest(const struct scheduler *s)
{
    cycle_refresh_forest((struct scheduler *)s);
}

static void add_share(json_t *status, const struct branch *branch)
{
    double share = branch_share(branch);
    int64_t whole = share < (double)INT64_MAX ? (int64_t)share : INT64_MAX;
    jx_set(status, "fairSharing.weightedShare",
           json_integer(whole + (whole < INT64_MAX && (double)whole < share)));
}

json_t *scheduler_queue_status(const struct scheduler *s, const char *name)
{
    const struct queue *queue = map_get(&s->queues, name);
    if (!queue || !queue->known) {
        return NULL;
    }
    json_t *status = status_of(queue, &queue->ledger, true);
    if (s->fair_sharing) {
        refresh_forest(s);
        add_share(status, &queue->branch);
    }
    return status;
}

json_t *scheduler_local_queue_status(const struct scheduler *s, const char *namespace, const char *name,
                                     const char *cluster_queue)
{
    static const struct ledger empty;
    AUTO_FREE char *key = local_queue_key(namespace, name, cluster_queue);
    const struct local_queue *local_queue = map_get(&s->local_queues, key);
    json_t *status =
        status_of(map_get(&s->queues, cluster_queue), local_queue ? &local_queue->ledger : &empty, false);
    jx_set(status, "fairSharing", usage_status(local_queue));
    return status;
}

json_t *scheduler_cohort_status(const struct scheduler *s, const char *name)
{
    refresh_forest(s);
    const struct branch *cohort = map_get(&s->cohorts, name);
    json_t *status = cohort ? json_object() : NULL;
    if (cohort && s->fair_sharing) {
        add_share(status, cohort);
    }
    return status;
}

/* Returns how many of its jobs are admitted. */
static int64_t tally_below(const struct branch *branch, struct tally *reserved)
{
    int64_t admitted = branch->queue ? branch->queue->ledger.admitted : 0;
    for (uint32_t i = 0; branch->queue && i < branch->queue->ledger.reserved.count; i++) {
        const struct tally_entry *entry = &branch->queue->ledger.reserved.at[i];
        tally_add(reserved, entry->flavor, entry->resource, entry->amount);
    }
    for (const struct branch *child = branch->child; child; child = child->sibling) {
        admitted += tally_below(child, reserved);
    }
    return admitted;
}

static void visit_branch(const struct branch *branch, void (*visit)(void *, const struct branch_view *),
                         void *arg)
{
    struct tally reserved = {0};
    json_auto_t *cells = branch->queue ? NULL : json_array();
    bool has_root = !branch->cyclic && !branch->root->queue;
    struct branch_view view = {.name = branch->name,
                               .is_cohort = !branch->queue,
                               .parent = branch->parent ? branch->parent->name : NULL,
                               .root = has_root ? branch->root->name : NULL,
                               .share = branch_share(branch),
                               .admitted = tally_below(branch, &reserved),
                               .cells = cells};
    for (uint32_t i = 0; cells && i < branch->cells.count; i++) {
        const struct cell *cell = &branch->cells.at[i];
        json_int_t held = wide_clamp(tally_get(&reserved, cell->flavor, cell->resource));
        json_array_append_new(cells, json_pack("{ss ss sI sI}", "flavor", cell->flavor->text, "resource",
                                               cell->resource->text, "quota",
                                               (json_int_t)wide_clamp(cell->quota), "reserved", held));
    }
    visit(arg, &view);
    tally_clear(&reserved);
}

void scheduler_visit_branches(const struct scheduler *s,
                              void (*visit)(void *arg, const struct branch_view *branch), void *arg)
{
    refresh_forest(s);
    MAP_EACH (&s->cohorts, at) {
        visit_branch(at.value, visit, arg);
    }
    MAP_EACH (&s->queues, at) {
        const struct queue *queue = at.value;
        if (queue->known) {
            visit_branch(&queue->branch, visit, arg);
        }
    }
}

uint64_t scheduler_queue_revision(const struct scheduler *s, const char *name)
{
    const struct queue *queue = map_get(&s->queues, name);
    return queue ? GREATER(queue->revision, s->forest_revision) : s->serial;
}

static int by_order(const void *left, const void *right)
{
    const struct job *a = *(struct job *const *)left;
    const struct job *b = *(struct job *const *)right;
    return job_waits_ahead(b, a) - job_waits_ahead(a, b);
}

static bool is_set_aside(const struct lane *lane)
{
    return lane->blocked || (lane->parked && !lane->blocks);
}

json_t *scheduler_admissible(const struct scheduler *s, const char *cluster_queue)
{
    const struct queue *queue = map_get(&s->queues, cluster_queue);
    json_t *counts = json_object();
    for (const struct lane *lane = queue && queue->known ? queue->lanes : NULL; lane; lane = lane->next) {
        if (!lane->placing && !is_set_aside(lane)) {
            AUTO_FREE char *key = xasprintf("%s/%s", lane->local_queue->namespace, lane->local_queue->name);
            json_int_t count = json_integer_value(json_object_get(counts, key)) + (json_int_t)lane->count;
            json_object_set_new(counts, key, json_integer(count));
        }
    }
    return counts;
}

json_t *scheduler_pending(const struct scheduler *s, const char *cluster_queue)
{
    const struct queue *queue = map_get(&s->queues, cluster_queue);
    if (!queue || !queue->known) {
        return NULL;
    }
    ARRAY(struct job *) jobs = {0};
    for (const struct lane *lane = queue->lanes; lane; lane = lane->next) {
        ORDERED_EACH (&lane->jobs, struct job, in_lane, job) {
            if (!lane->placing && job->share == JOB_WHOLE) {
                ARRAY_ADD(jobs, job);
            }
        }
    }
    ARRAY_SORT(jobs, by_order);
    json_t *pending = json_array();
    ARRAY_EACH (jobs, each) {
        const struct job *job = *each;
        json_array_append_new(pending, json_pack("{sososisb}", "key", jx_text(job->key), "localQueue",
                                                 jx_text(job->local_queue->name), "priority", job->priority,
                                                 "inadmissible", is_set_aside(job->lane)));
    }
    free(jobs.at);
    return pending;
}

static json_t *amounts_of(struct tally *tally)
{
    json_t *amounts = json_object();
    ARRAY_EACH (*tally, entry) {
        json_object_set_new(amounts, entry->resource->text, json_integer(wide_clamp(entry->amount)));
    }
    tally_clear(tally);
    return amounts;
}

static json_t *promised_on(struct scheduler *s, const struct worker_model *worker)
{
    struct tally promised = {0};
    for (const struct assignment *assignment = worker->assignments; assignment;
         assignment = assignment->next) {
        if (assignment->reservation) {
            assignment_tally_unbound(s, assignment, worker, &promised, 1);
        }
    }
    return amounts_of(&promised);
}

const json_t *scheduler_worker_devices(const struct scheduler *s, const char *worker_name)
{
    const struct worker_model *worker = map_get(&s->workers, worker_name);
    return worker && worker->classes ? jx_get(worker->classes->json, "devices") : NULL;
}

json_t *scheduler_worker_room(struct scheduler *s, const char *worker_name)
{
    const struct worker_model *worker = map_get(&s->workers, worker_name);
    if (!worker || !worker->known) {
        return NULL;
    }
    const json_t *repeated = jx_get(scheduler_worker_devices(s, worker_name), "repeated");
    json_t *allocatable = json_object();
    json_t *available = json_object();
    for (uint32_t i = 0; i < worker->columns.count; i++) {
        const char *resource = worker->columns.at[i].resource->text;
        if ((worker->totals[i].allocatable || worker->totals[i].free) && !jx_has(repeated, resource)) {
            json_object_set_new(allocatable, resource,
                                json_integer(wide_clamp(worker->totals[i].allocatable)));
            json_object_set_new(available, resource, json_integer(wide_clamp(worker->totals[i].free)));
        }
    }
    return json_pack("{sIsososo}", "nodes", (json_int_t)worker->schedulable_count, "allocatable", allocatable,
                     "free", available, "promised", promised_on(s, worker));
}
