#include "manager/jobs/split/plan.h"

#include <sys/param.h>

#include "common/base/object.h"
#include "manager/jobs/split/record.h"
#include "manager/jobs/step.h"

/* How many slots to reckon with beyond twice those that run, as long as more may be admitted. */
enum {
    EXPECTED_SLOTS = 16
};

static int64_t width_of(const json_t *job)
{
    return MIN(jx_int(job, "spec.parallelism", 1), SPLIT_MAX_PODS);
}

static bool is_held(const json_t *job)
{
    return job_start_mark(job).present && jx_true(job, "spec.suspend");
}

static bool has_placement(const struct slot *slot)
{
    return slot->phase == SLOT_ORPHANED || (slot->worker && slot->phase != SLOT_FINISHED);
}

/* Whether it counts against the parallelism, for the pod that it has or may yet start. */
static bool is_busy(const struct slot *slot, const struct batch *batch)
{
    return has_placement(slot) && (slot->live || (slot_holds(slot, batch) && !slot->copy.ended));
}

static bool is_idle(const struct slot *slot, const struct batch *batch)
{
    return slot->phase == SLOT_PLACED && !slot_holds(slot, batch) && !slot->copy.present && !slot->live;
}

static int64_t unstored_in(const struct indexes *done, const struct indexes *ended)
{
    int64_t count = 0;
    for (size_t i = 0; i < ended->count; i++) {
        count += ended->at[i].end - ended->at[i].first - indexes_count(done, ended->at[i]);
    }
    return count;
}

static int64_t unstored_indexes(const struct split_tally *stored, const struct slot_copy *copy)
{
    return unstored_in(&stored->done, &copy->completed) + unstored_in(&stored->done, &copy->failed_indexes);
}

bool split_has_stored(const struct split_tally *stored, const struct slot_copy *copy,
                      const struct batch *batch)
{
    return !unstored_indexes(stored, copy) &&
           !(batch && slot_copy_runs(copy, batch) && copy->failed > batch->failed);
}

/* The indexes that have not ended and are in no batch. `batches` is NULL for those that are stored. */
static struct indexes free_indexes(const struct split_view *view, const struct indexes *done,
                                   const struct batch *batches)
{
    AUTO_INDEXES taken = {0};
    indexes_add_all(&taken, done);
    for (size_t i = 0; i < view->slot_count; i++) {
        const struct slot *slot = view->slots[i];
        const struct batch *batch = batches ? &batches[i] : &slot->batch;
        if (slot_holds(slot, batch)) {
            indexes_add(&taken, batch->indexes);
        }
        if (slot->copy.has_batch) {
            indexes_add(&taken, slot->copy.batch);
        }
    }
    for (size_t i = 0; i < view->stray_count; i++) {
        if (!view->strays[i].ended) {
            indexes_add(&taken, view->strays[i].batch);
        }
    }
    indexes_sort(&taken);
    return indexes_gaps(&taken, (struct index_range){0, jx_int(view->job, "spec.completions", 0)});
}

/* The Job as it is being worked out. */
struct split_draft {
    const struct split_view *view;
    struct split_tally tally;
    struct batch *batches;
    json_t *workers;
    bool record_changed;
    bool urgent;
};

static size_t worker_position(json_t *workers, const char *name)
{
    JX_EACH (workers, worker) {
        if (jx_is(worker, "0", name)) {
            return JX_INDEX(worker);
        }
    }
    json_array_append_new(workers, json_pack("[si]", name, 0));
    return json_array_size(workers) - 1;
}

static void count_copy(struct split_tally *tally, const struct slot_copy *copy)
{
    indexes_add_all(&tally->completed, &copy->completed);
    indexes_add_all(&tally->failed_indexes, &copy->failed_indexes);
    tally->active += copy->active;
    tally->ready += copy->ready;
    tally->terminating += copy->terminating;
    tally->failure = tally->failure ? tally->failure : copy->failure;
}

static void take_in_slot(struct split_draft *draft, const struct slot *slot, struct batch *batch)
{
    const struct slot_copy *copy = &slot->copy;
    count_copy(&draft->tally, copy);
    draft->tally.restarts += slot->phase == SLOT_PLACED ? slot->restarts : 0;
    bool is_moot = slot->phase == SLOT_ORPHANED && split_outcome(draft->view->job, NULL) != JOB_UNFINISHED;
    draft->tally.has_copies |= is_busy(slot, &slot->batch) && !is_moot;
    if (!slot_holds(slot, &slot->batch)) {
        /* Were its Workload to go first, a new leader could not tell that the batch is over. */
        draft->record_changed |= *slot->batch.attempt.text != '\0';
        draft->urgent |= *slot->batch.attempt.text && slot->phase != SLOT_FINISHED;
        return;
    }
    *batch = slot->batch;
    if (!slot_copy_runs(copy, batch)) {
        return;
    }
    if (!split_has_stored(draft->view->stored, copy, batch)) {
        json_t *worker = json_array_get(draft->workers, batch->worker);
        int64_t ended = jx_int(worker, "1", 0) + unstored_indexes(draft->view->stored, copy);
        json_array_set_new(worker, 1, json_integer(MIN(ended, INT32_MAX)));
        split_record_note_failures(draft->workers, batch->worker, copy->failed_pods);
        draft->tally.failed += MAX(0, copy->failed - batch->failed);
        batch->failed = MAX(batch->failed, copy->failed);
        draft->record_changed = true;
        draft->urgent |= copy->ended || slot->phase == SLOT_LEAVING;
    }
    if (copy->batch.end < batch->indexes.end) {
        batch->indexes.end = copy->batch.end;
        draft->record_changed = draft->urgent = true;
    }
}

/* Batches get smaller as the work runs out, so that slots end together and few batches need to be shortened.
 */
static void give_batches(struct split_draft *draft)
{
    const struct split_view *view = draft->view;
    int64_t width = width_of(view->job);
    int64_t busy = 0;
    int64_t idle = 0;
    for (size_t i = 0; i < view->slot_count; i++) {
        busy += is_busy(view->slots[i], &draft->batches[i]);
        idle += is_idle(view->slots[i], &draft->batches[i]);
    }
    if (!idle) {
        return;
    }
    AUTO_INDEXES pool = free_indexes(view, &draft->tally.done, draft->batches);
    int64_t left = indexes_count(&pool, ALL_INDEXES);
    int64_t ways = MAX(1, MIN(width, 2 * (busy + idle) + EXPECTED_SLOTS));
    for (size_t i = 0, next = 0; i < view->slot_count && next < pool.count && busy < width; i++) {
        const struct slot *slot = view->slots[i];
        if (!is_idle(slot, &draft->batches[i])) {
            continue;
        }
        struct index_range *range = &pool.at[next];
        int64_t size = MIN((left + ways - 1) / ways, range->end - range->first);
        draft->batches[i] = (struct batch){.attempt = slot->attempt,
                                           .worker = worker_position(draft->workers, slot->worker),
                                           .indexes = {range->first, range->first + size}};
        range->first += size;
        next += range->first == range->end;
        left -= size;
        busy++;
        draft->record_changed = draft->urgent = draft->tally.has_copies = true;
    }
}

struct split_write split_advance(const struct split_view *view)
{
    AUTO_FREE struct batch *batches = xcalloc(view->slot_count + 1, sizeof(*batches));
    json_auto_t *workers = jx_clone(view->workers);
    struct split_draft draft = {view, {.failed = view->stored->failed}, batches, workers};
    indexes_add_all(&draft.tally.completed, &view->stored->completed);
    indexes_add_all(&draft.tally.failed_indexes, &view->stored->failed_indexes);
    for (size_t i = 0; i < view->slot_count; i++) {
        take_in_slot(&draft, view->slots[i], &batches[i]);
    }
    for (size_t i = 0; i < view->stray_count; i++) {
        count_copy(&draft.tally, &view->strays[i]);
    }
    split_tally_settle(&draft.tally, view->stored);

    struct split_write write = {split_status(view->job, &draft.tally, view->wall_ms)};
    json_auto_t *next = json_pack("{sO}", "status", write.status);
    bool ends = split_outcome(next, NULL) != JOB_UNFINISHED;
    if (!ends && !is_held(view->job)) {
        give_batches(&draft);
    }
    split_tally_clear(&draft.tally);
    write.record = draft.record_changed
                       ? split_record_text(view->job, workers, view->slots, batches, view->slot_count)
                       : NULL;
    write.urgent = draft.urgent || (ends && !jx_same_at(view->job, next, "status.conditions"));
    return write;
}

void split_write_clear(struct split_write *write)
{
    json_decref(write->status);
    free(write->record);
}

/* How the slots stand. Of each sort, the one that is noted is the first to go. */
struct census {
    int64_t busy;
    int64_t running; /* Busy, and not about to be evicted. */
    int64_t unseen;  /* Of those. */
    int64_t idle;
    int64_t waiting;
    int64_t deactivated;
    int64_t finished;
    int64_t backlog;      /* Indexes in batches that have not started, and can be taken away. */
    int64_t out_of_reach; /* Those that cannot, for now. */
    bool told_to_wait;
    bool some_placed;
    int64_t changed_ms;
    struct slot *last_running;
    struct slot *last_idle;
    struct slot *last_waiting;
    struct slot *first_finished;
};

static int64_t backlog_of(const struct slot *slot)
{
    if (slot->phase != SLOT_PLACED || !slot_holds(slot, &slot->batch) || slot->copy.ended) {
        return 0;
    }
    struct index_range indexes = slot->batch.indexes;
    return MAX(0, (slot->copy.has_batch ? slot_copy_left(&slot->copy) : indexes.end - indexes.first) - 1);
}

static struct census take_census(const struct split_view *view)
{
    struct census census = {0};
    for (size_t i = 0; i < view->slot_count; i++) {
        struct slot *slot = view->slots[i];
        *(slot->may_shorten ? &census.backlog : &census.out_of_reach) += backlog_of(slot);
        census.some_placed |= has_placement(slot);
        census.changed_ms = MAX(census.changed_ms, slot->changed_ms);
        if (slot->phase == SLOT_DEACTIVATED) {
            census.deactivated++;
            census.told_to_wait = true;
        } else if (is_busy(slot, &slot->batch)) {
            census.busy++;
            census.running += slot->phase == SLOT_PLACED && !slot->shed;
            census.unseen += slot->phase == SLOT_PLACED && !slot->shed && slot->unseen;
            census.last_running =
                slot->phase == SLOT_PLACED && !slot->shed && !slot->unseen ? slot : census.last_running;
        } else if (is_idle(slot, &slot->batch)) {
            census.idle++;
            census.last_idle = slot;
        } else if (slot->phase == SLOT_WAITING) {
            census.waiting++;
            census.last_waiting = slot;
            census.told_to_wait |= slot->told_to_wait;
        } else if (slot->phase == SLOT_FINISHED && !census.finished++) {
            census.first_finished = slot;
        }
    }
    return census;
}

/* Halves the longest backlog. A copy keeps the index that it runs, and the next unless it has been quiet: its
 * controller may be starting that one now. */
static struct split_step shorten(const struct split_view *view)
{
    struct split_step step = {0};
    int64_t most = 0;
    for (size_t i = 0; i < view->slot_count; i++) {
        struct slot *slot = view->slots[i];
        int64_t backlog = backlog_of(slot);
        if (backlog <= most || !slot->may_shorten || !slot_copy_runs(&slot->copy, &slot->batch)) {
            continue;
        }
        int64_t quiet_in_ms = slot->changed_ms + SPLIT_QUIET_MS - view->now_ms;
        int64_t end = slot_copy_end_after(&slot->copy, MAX((backlog + 2) / 2, quiet_in_ms > 0 ? 2 : 1));
        if (end < slot->copy.batch.end) {
            most = backlog;
            step = (struct split_step){SPLIT_SHORTEN, slot, end};
        } else if (!most && quiet_in_ms > 0) {
            step.wake_in_ms = step.wake_in_ms ? MIN(step.wake_in_ms, quiet_in_ms) : quiet_in_ms;
        }
    }
    return step;
}

/* Keeps as many slots in the queue as could be given work. */
static struct split_step fill_queue(const struct split_view *view, const struct census *census,
                                    int64_t unstarted)
{
    /* A deactivated slot keeps its share of the parallelism, so that a Job of one pod is held by it. */
    int64_t spare = width_of(view->job) - census->busy - census->idle - census->deactivated;
    int64_t wanted = MIN(MIN(spare, unstarted - census->idle), SPLIT_MAX_WAITING);
    /* A worker that is out of reach for a moment costs no slot its place. */
    int64_t most = MAX(0, MIN(spare, wanted + census->out_of_reach));
    if (is_held(view->job) || !width_of(view->job)) {
        /* One is enough to say so. */
        wanted = most = MIN(unstarted, !census->deactivated && (spare > 0 || !census->some_placed));
    }
    if (census->waiting < wanted && census->deactivated < SPLIT_MAX_DEACTIVATED) {
        return (struct split_step){SPLIT_ADD};
    }
    if (census->waiting > most || census->finished > SPLIT_MAX_FINISHED) {
        return (struct split_step){SPLIT_REMOVE,
                                   census->waiting > most ? census->last_waiting : census->first_finished};
    }
    return (struct split_step){0};
}

struct split_step split_decide(const struct split_view *view)
{
    struct census census = take_census(view);
    bool suspended = jx_true(view->job, "spec.suspend");
    int64_t width = width_of(view->job);
    if (split_outcome(view->job, NULL) != JOB_UNFINISHED) {
        return (struct split_step){0};
    }
    if (census.running && suspended && !is_held(view->job)) {
        return (struct split_step){SPLIT_START};
    }
    if (census.running - census.unseen > width) {
        return (struct split_step){SPLIT_SHED, census.last_running};
    }
    AUTO_INDEXES pool = free_indexes(view, &view->stored->done, NULL);
    int64_t unstarted = indexes_count(&pool, ALL_INDEXES) + census.backlog;
    if (census.idle > MAX(0, MIN(width - census.busy, unstarted))) {
        return (struct split_step){SPLIT_REMOVE, census.last_idle};
    }
    struct split_step step = fill_queue(view, &census, unstarted);
    if (step.action == SPLIT_NOTHING && census.idle && !pool.count) {
        return shorten(view);
    }
    /* As for any job that waits: its deadline stops, and it can be edited. */
    if (step.action == SPLIT_NOTHING && !census.some_placed && census.told_to_wait && !suspended) {
        step.wake_in_ms = MAX(0, census.changed_ms + SPLIT_PAUSE_MS - view->now_ms);
        step.action = step.wake_in_ms ? SPLIT_NOTHING : SPLIT_SUSPEND;
    }
    return step;
}
