/* Stores a group's admission on the HyperJob before any Workload shows it, so that a restart finds all of it
 * or none. Until then the scheduler holds the quota and the room. */
#include "manager/hyperjob/entry.h"

void commit_clear(struct commit *commit)
{
    json_decref(commit->members);
    json_decref(commit->splits);
    free(commit->sent_version);
    *commit = (struct commit){0};
}

/* Dispatch puts a Workload back into the scheduler as it is stored; a piece without one is removed here. */
static void give_back(const struct hyperjob_entry *entry, const char *key)
{
    if (!json_object_get(entry->owned, key)) {
        scheduler_remove(entry->hyperjobs->env.scheduler, key);
    }
}

void commit_abandon(struct hyperjob_entry *entry)
{
    JX_EACH_KEY (entry->commit.members, part, member) {
        give_back(entry, jx_str(member, "key"));
    }
    commit_clear(&entry->commit);
    entry_touch_workloads(entry);
}

bool commit_holds(const struct hyperjob_entry *entry, const char *part)
{
    return json_object_get(entry->commit.members, part) || json_object_get(entry->commit.splits, part);
}

/* The part that a decided job is, or is a piece of; NULL if the decision rests on something that has changed.
 */
static const struct part *decided_part(const struct hyperjob_entry *entry, const struct admitted_job *job)
{
    const json_t *workload = json_object_get(entry->owned, job->id.key);
    const struct part *part = layout_find(&entry->layout, entry_part_of(entry, workload));
    if (!part || part->uncut != (job->id.share == JOB_PIECE) || !entry_admits(entry, part, workload)) {
        return NULL;
    }
    json_auto_t *allowed = part_clusters(&entry->layout, part);
    return !allowed || !job->placement->worker || jx_has(allowed, job->placement->worker) ? part : NULL;
}

static void add_piece(struct hyperjob_entry *entry, const struct part *whole, const struct admitted_job *job,
                      json_t *member)
{
    size_t piece = (size_t)job->id.piece;
    AUTO_FREE char *part = xasprintf("%s-%zu", whole->name, piece);
    AUTO_FREE char *key = entry_workload_key(entry, part);
    scheduler_name_piece(entry->hyperjobs->env.scheduler, &job->id, key);
    jx_set(member, "key", jx_text(key));
    json_object_set(entry->commit.members, part, member);

    json_t *split = jx_array(entry->commit.splits, whole->name);
    while (json_array_size(split) <= piece) {
        json_array_append_new(split, json_integer(0));
    }
    const struct pod_set_placement *set = placement_set(job->placement, whole->job->stretched->name);
    json_array_set_new(split, piece, json_integer(set ? set->count : 0));
}

void commit_begin(struct hyperjob_entry *entry, const struct decision *decision)
{
    struct commit *commit = &entry->commit;
    entry_refresh(entry);
    bool sound = entry->state == ENTRY_ACTIVE;
    for (const struct admitted_job *job = decision->jobs; job < decision->jobs + decision->job_count; job++) {
        sound = sound && decided_part(entry, job);
    }
    if (!sound) {
        for (const struct admitted_job *job = decision->jobs; job < decision->jobs + decision->job_count;
             job++) {
            if (job->id.share == JOB_PIECE) {
                scheduler_name_piece(entry->hyperjobs->env.scheduler, &job->id, NULL);
            } else {
                give_back(entry, job->id.key);
            }
        }
        entry_touch_workloads(entry);
        return;
    }
    if (!commit->members) {
        *commit = (struct commit){.members = json_object(),
                                  .splits = json_object(),
                                  .generation = jx_int(entry->object, "metadata.generation", 0)};
    }
    for (const struct admitted_job *job = decision->jobs; job < decision->jobs + decision->job_count; job++) {
        const struct part *part = decided_part(entry, job);
        json_auto_t *member =
            json_pack("{ss so ss*}", "key", job->id.key, "admission", placement_to_admission(job->placement),
                      "worker", job->placement->worker);
        if (part->uncut) {
            add_piece(entry, part, job, member);
        } else {
            const json_t *workload = json_object_get(entry->workloads, part->name);
            jx_set(member, "attempt", jx_text(workload_attempt(workload).text));
            json_object_set(commit->members, part->name, member);
        }
    }
    entry_touch(entry);
}

/* Adds the decided splits to {replicatedJob: split}. Returns whether any was new. */
static bool add_splits(const struct hyperjob_entry *entry, json_t *record)
{
    bool added = false;
    JX_EACH_KEY (entry->commit.splits, whole, split) {
        const struct part *part = layout_find(&entry->layout, whole);
        if (part && part->uncut) {
            json_object_set(jx_object(record, "splits"), part->job->name, split);
            added = true;
        }
    }
    return added;
}

static bool is_stored(const struct hyperjob_entry *entry, const char *part, const json_t *member)
{
    const json_t *placement = json_object_get(jx_get(entry->record, "placements"), part);
    return jx_is(placement, "attempt", jx_str(member, "attempt")) &&
           text_is(jx_str(placement, "worker"), jx_str(member, "worker"));
}

static bool still_holds(const struct hyperjob_entry *entry)
{
    if (entry->state != ENTRY_ACTIVE || entry->gate.closed || !entry->shared_spec ||
        entry->commit.generation != jx_int(entry->object, "metadata.generation", 0)) {
        return false;
    }
    json_auto_t *record = jx_clone(entry->record);
    add_splits(entry, record);
    AUTO_LAYOUT layout = layout_make(entry->hyperjob, jx_get(record, "splits"));
    JX_EACH_KEY (entry->commit.members, name, member) {
        const struct part *part = layout_find(&layout, name);
        const json_t *workload = json_object_get(entry->workloads, name);
        const char *attempt = jx_str(member, "attempt");
        if (!part || (workload && (object_deleting(workload) || !entry_admits(entry, part, workload))) ||
            (attempt && !text_is(attempt, workload_attempt(workload).text))) {
            return false;
        }
    }
    return true;
}

void commit_review(struct hyperjob_entry *entry)
{
    struct commit *commit = &entry->commit;
    if (!commit->members || jx_is(entry->object, "metadata.resourceVersion", commit->sent_version)) {
        return;
    }
    json_auto_t *members = json_copy(commit->members);
    JX_EACH_KEY (members, part, member) {
        if (is_stored(entry, part, member)) {
            dispatch_touch(entry->hyperjobs->dispatch, jx_str(member, "key"));
            json_object_del(commit->members, part);
        }
    }
    if (!json_object_size(commit->members) || !still_holds(entry)) {
        commit_abandon(entry);
    }
}

static bool joins_others(const struct commit *commit, const json_t *record)
{
    JX_EACH_KEY (jx_get(record, "placements"), part, placement) {
        if (jx_get(placement, "attempt") && !json_object_get(commit->members, part)) {
            return true;
        }
    }
    return false;
}

void commit_apply(struct hyperjob_entry *entry, json_t *record)
{
    struct commit *commit = &entry->commit;
    if (!commit->members || add_splits(entry, record)) {
        return;
    }
    /* A placement names its attempt, so that it cannot be spent again on a later Workload of the same name.
     */
    JX_EACH_KEY (commit->members, part, member) {
        const json_t *workload = json_object_get(entry->workloads, part);
        if (!jx_str(member, "attempt")) {
            if (!workload) {
                return;
            }
            jx_set(member, "attempt", jx_text(workload_attempt(workload).text));
        }
    }
    bool late = joins_others(commit, record);
    JX_EACH_KEY (commit->members, part, member) {
        json_t *placement = jx_clone(member);
        jx_set(placement, "late", late ? json_true() : NULL);
        json_object_del(placement, "key");
        json_object_set_new(jx_object(record, "placements"), part, placement);
    }
    text_replace(&commit->sent_version, jx_str(entry->object, "metadata.resourceVersion"));
}
