#include "manager/jobs/split/entry.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/jobs/split/record.h"
#include "manager/workload/workload.h"

#define SLOT_INFIX "-slot-"

enum {
    SLOTS_PER_TURN = 64
};

char *slot_key(const struct job_link *link, int64_t number)
{
    return xasprintf("%s" SLOT_INFIX "%" PRId64, link->workload_key, number);
}

int64_t slot_number(const char *workload_key)
{
    const char *dash = strrchr(workload_key, '-');
    size_t before = strlen(SLOT_INFIX) - 1;
    int64_t number = -1;
    bool is_slot = dash && (size_t)(dash - workload_key) > before && text_starts(dash - before, SLOT_INFIX) &&
                   text_to_int(dash + 1, &number) && number <= INT32_MAX;
    return is_slot ? number : -1;
}

struct split_entry *split_entry_ensure(struct job_source *source, const char *key)
{
    struct split_entry *entry = map_get(&source->splits, key);
    if (!entry) {
        entry = NEW(struct split_entry);
        map_put(&source->splits, key, entry);
    }
    return entry;
}

static void slot_entry_free(void *pointer)
{
    struct slot_entry *known = pointer;
    slot_copy_clear(&known->slot.copy);
    free(known->slot.worker);
    free(known);
}

void split_entry_free(void *pointer)
{
    struct split_entry *entry = pointer;
    map_clear(&entry->slots, slot_entry_free);
    split_tally_clear(&entry->stored);
    json_decref(entry->record);
    free(entry->version);
    free(entry->asked);
    free(entry->refusal);
    free(entry);
}

struct slot_entry *split_entry_touch(struct split_entry *entry, const char *workload_key)
{
    struct slot_entry *known = map_get(&entry->slots, workload_key);
    if (!known) {
        known = NEW(struct slot_entry);
        known->key = map_put(&entry->slots, workload_key, known);
        known->slot.number = slot_number(workload_key);
    }
    known->stale = true;
    return known;
}

/* Each slot's own reconcile is asked for only when the Job has news for it. */
static void take_batches(struct job_source *source, struct split_entry *entry, const struct job_link *link,
                         bool news_for_all)
{
    const json_t *batches = jx_get(entry->record, "slots");
    JX_EACH_KEY (batches, number, batch) {
        AUTO_FREE char *key = xasprintf("%s" SLOT_INFIX "%s", link->workload_key, number);
        if (!map_get(&entry->slots, key)) {
            split_entry_touch(entry, key);
        }
    }
    MAP_EACH (&entry->slots, at) {
        struct slot_entry *known = at.value;
        struct slot *slot = &known->slot;
        struct batch batch = split_record_batch(json_object_get(batches, strrchr(at.key, '-') + 1));
        bool awaits_write = slot->phase == SLOT_LEAVING || (slot->phase == SLOT_PLACED && slot->copy.ended);
        if (news_for_all || awaits_write || !text_is(batch.attempt.text, slot->batch.attempt.text)) {
            dispatch_touch(source->dispatch, at.key);
        }
        known->stale |= news_for_all || slot->phase <= SLOT_ORPHANED;
        slot->batch = batch;
    }
}

void split_entry_load(struct job_source *source, struct split_entry *entry, const struct job_link *link,
                      const json_t *job)
{
    if (!text_replace(&entry->version, jx_str(job, "metadata.resourceVersion")) && entry->said) {
        return;
    }
    json_decref(entry->record);
    entry->record = split_record_read(job, &entry->fault);
    split_tally_clear(&entry->stored);
    entry->stored = split_tally_read(job);

    json_auto_t *annotations = json_copy(jx_get(job, "metadata.annotations"));
    json_object_del(annotations, ANNOTATION_BATCHES);
    json_auto_t *basis = json_pack(
        "[s O? O? O? i b b]", object_uid(job), jx_get(job, "metadata.generation"),
        jx_get(job, "metadata.labels"), annotations, (int)split_outcome(job, NULL),
        job_state(source->kind, job, jx_get(job, "status")).outcome != JOB_UNFINISHED, entry->record != NULL);
    AUTO_FREE char *text = jx_dump(basis);
    uint64_t said = text_hash(text) | 1;
    take_batches(source, entry, link, said != entry->said);
    entry->said = said;
}

/* A Workload that was deleted by force leaves its copy running until dispatch has found and stopped that. */
static bool may_still_run(const struct job_source *source, const struct split_entry *entry,
                          const struct batch *batch)
{
    const json_t *named =
        *batch->attempt.text ? json_array_get(jx_get(entry->record, "workers"), batch->worker) : NULL;
    const struct worker *worker = named ? roster_find(source->env->roster, jx_str(named, "0")) : NULL;
    if (!worker || !worker->fresh) {
        return worker && !worker->declared_dead;
    }
    MAP_EACH (&worker->attempts, at) {
        AUTO_REPORT *report = worker_report(text_ends(at.key, batch->attempt.text) ? worker : NULL, at.key);
        const struct copy_object *copy = job_copy_in(source->kind, report);
        if (report->pods.live || (copy && !copy_object_ended(copy))) {
            return true;
        }
    }
    return false;
}

static enum slot_phase phase_of(const json_t *workload)
{
    if (workload_is(workload, "Finished")) {
        return SLOT_FINISHED;
    }
    if (workload_cluster(workload) || object_deleting(workload)) {
        return workload_may_run(workload) ? SLOT_PLACED : SLOT_LEAVING;
    }
    return workload_active(workload) ? SLOT_WAITING : SLOT_DEACTIVATED;
}

static void read_copy(const struct job_source *source, struct slot_entry *known, const json_t *job,
                      const json_t *workload)
{
    struct slot *slot = &known->slot;
    AUTO_REPORT *report = dispatch_report(source->dispatch, slot->phase == SLOT_FINISHED ? NULL : workload);
    const struct copy_object *copy = job_copy_in(source->kind, report);
    AUTO_FREE char *basis = xasprintf("%s %s %" PRId64 " %" PRId64 " %" PRId64, slot->attempt.text,
                                      copy ? copy->resource_version : "", report->pods.live,
                                      report->pods.progress, report->pods.failures);
    if (text_hash(basis) != known->version) {
        known->version = text_hash(basis);
        slot->changed_ms = clock_now_ms(source->env->clock);
    }
    /* The report may be from before its batch was shortened. */
    struct slot_copy before = slot->copy;
    slot->copy = slot_copy_read(job, report);
    if (before.has_batch && slot->copy.has_batch && before.batch.first == slot->copy.batch.first) {
        slot->copy.batch.end = MIN(slot->copy.batch.end, before.batch.end);
    }
    slot_copy_clear(&before);
    slot->live = report->pods.live;
    slot->unbound = report->pods.unbound;
    slot->restarts = report->pods.restarts;
    slot->has_problem = report->pods.problem_count > 0;
    const struct worker *worker = slot->worker ? roster_find(source->env->roster, slot->worker) : NULL;
    slot->unseen = !worker || !worker->fresh;
    slot->may_shorten = worker && worker->fresh && worker->reachable && !known->refuses_to_shorten;
}

static void read_slot(const struct job_source *source, const struct split_entry *entry,
                      struct slot_entry *known, const json_t *job, const json_t *workload)
{
    struct slot *slot = &known->slot;
    struct attempt_tag attempt = attempt_tag(workload ? workload_attempt(workload).text : "");
    if (!text_is(attempt.text, slot->attempt.text)) {
        slot->shed = slot->relieved = known->refuses_to_shorten = false;
        slot_copy_clear(&slot->copy);
    }
    slot->attempt = attempt;
    slot->phase = workload                                     ? phase_of(workload)
                  : may_still_run(source, entry, &slot->batch) ? SLOT_ORPHANED
                                                               : SLOT_ABSENT;
    text_replace(&slot->worker, workload_cluster(workload));
    const json_t *reserved = condition_find(jx_get(workload, "status"), "QuotaReserved");
    slot->told_to_wait = jx_is(reserved, "status", "False") && !jx_is(reserved, "reason", "OnHold");
    read_copy(source, known, job, workload);
    if (!workload || known->agreement != job_agreement(job, workload)) {
        known->agreement = 0;
    }
}

bool split_entry_refresh(struct job_source *source, struct split_entry *entry, const struct job_link *link,
                         const json_t *job)
{
    int turns = 0;
    MAP_EACH (&entry->slots, at) {
        struct slot_entry *known = at.value;
        if (!known->stale) {
            continue;
        }
        if (++turns > SLOTS_PER_TURN) {
            return false;
        }
        known->stale = false;
        AUTO_FREE char *key = slot_key(link, known->slot.number);
        bool is_own = text_is(key, at.key);
        json_auto_t *workload = is_own ? cache_get(dispatch_workloads(source->dispatch), key) : NULL;
        entry->last_number = MAX(entry->last_number, is_own ? known->slot.number : 0);
        read_slot(source, entry, known, job,
                  jx_is(object_controller(workload), "uid", object_uid(job)) ? workload : NULL);
        if (!is_own || (known->slot.phase == SLOT_ABSENT && !*known->slot.batch.attempt.text)) {
            slot_entry_free(map_remove(&entry->slots, at.key));
        }
    }
    return true;
}

static int by_number(const void *left, const void *right)
{
    const struct slot *a = *(struct slot *const *)left;
    const struct slot *b = *(struct slot *const *)right;
    return (a->number > b->number) - (a->number < b->number);
}

struct slot **split_entry_slots(const struct split_entry *entry)
{
    struct slot **slots = xcalloc(map_size(&entry->slots) + 1, sizeof(struct slot *));
    size_t count = 0;
    MAP_EACH (&entry->slots, at) {
        slots[count++] = &((struct slot_entry *)at.value)->slot;
    }
    qsort(slots, count, sizeof(struct slot *), by_number);
    return slots;
}
