/* Answers dispatch's questions about the slots of split Jobs. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "manager/jobs/split/entry.h"
#include "manager/jobs/split/split.h"
#include "manager/workload/transitions.h"
#include "manager/workload/workload.h"

bool split_takes(const struct job_source *source, const struct job_link *link, const json_t *job)
{
    if (!job_is_split(source->kind, job)) {
        return false;
    }
    json_auto_t *whole = cache_get(dispatch_workloads(source->dispatch), link->workload_key);
    struct start_mark mark = job_start_mark(job);
    return !workload_reserved(whole) && !workload_cluster(whole) &&
           (!mark.present || text_is(mark.attempt, SPLIT_ATTEMPT));
}

static struct split_entry *entry_of(struct job_source *source, const json_t *job)
{
    AUTO_FREE char *key = object_key(job);
    struct split_entry *entry = split_entry_ensure(source, key);
    split_entry_load(source, entry, map_get(&source->links, key), job);
    return entry;
}

static const struct slot_entry *slot_of(const struct split_entry *entry, const json_t *workload)
{
    AUTO_FREE char *key = object_key(workload);
    return map_get(&entry->slots, key);
}

/* NULL unless the Workload's present placement has one. */
static const struct batch *batch_of(const struct slot_entry *known, const json_t *workload)
{
    bool holds = known && workload_cluster(workload) &&
                 text_is(known->slot.batch.attempt.text, attempt_tag(workload_attempt(workload).text).text);
    return holds ? &known->slot.batch : NULL;
}

static void withdraw(struct owner_view *view, const char *reason, const char *message)
{
    view->withdraw_reason = reason;
    (void)snprintf(view->withdraw_message, sizeof(view->withdraw_message), "%.255s", message);
}

/* A copy that runs is given time to stop by itself, which keeps the logs of its finished pods. */
static void describe_ending(const struct job_source *source, const struct slot_copy *copy,
                            const json_t *workload, struct owner_view *view)
{
    int64_t since_ms = 0;
    enum job_outcome outcome = split_outcome(view->object, &since_ms);
    struct job_state state = job_state(source->kind, view->object, jx_get(view->object, "status"));
    view->winding_up = state.outcome == JOB_UNFINISHED && copy->has_batch && !copy->ended &&
                       workload_may_run(workload) &&
                       clock_wall_ms(source->env->clock) < since_ms + SPLIT_WIND_UP_MS;
    if (!view->winding_up) {
        view->outcome = state.outcome == JOB_UNFINISHED ? outcome : state.outcome;
        view->cut_short = !copy->ended;
        (void)snprintf(view->message, sizeof(view->message), "The Job has ended");
    }
}

static void describe_placed(const struct job_source *source, const struct split_entry *entry,
                            const json_t *workload, const struct copy_report *report, struct owner_view *view)
{
    const json_t *job = view->object;
    const struct slot_entry *known = slot_of(entry, workload);
    const struct batch *batch = batch_of(known, workload);
    AUTO_SLOT_COPY copy = slot_copy_read(job, report);
    view->outdated = !batch;
    view->started = batch && !status_awaits_start(jx_get(workload, "status"));
    view->pods_ready = copy.ready > 0;
    view->result_refused = entry->refusal != NULL;
    if (batch) {
        view->progress = split_seed(job, batch->indexes, &entry->stored.done, batch->failed,
                                    clock_wall_ms(source->env->clock));
    }
    if (split_outcome(job, NULL) != JOB_UNFINISHED) {
        describe_ending(source, &copy, workload, view);
    } else if (copy.ended && !(known && known->slot.relieved)) {
        /* Or a lesser job would take its place before the next slot has queued. */
        view->about_to_leave = true;
    } else if (copy.ended && !copy.failure && split_has_stored(&entry->stored, &copy, batch)) {
        view->outcome = copy.failed_indexes.count ? JOB_FAILED : JOB_SUCCEEDED;
        (void)snprintf(view->message, sizeof(view->message), "Indexes %" PRId64 " to %" PRId64 " have ended",
                       copy.batch.first, copy.batch.end - 1);
    } else if (copy.present && !(batch && slot_copy_runs(&copy, batch))) {
        withdraw(view, "CopyOutdated", "Its copy has other indexes than it was given");
    } else if (job_copy_outdated(source->kind, job, job_copy_in(source->kind, report))) {
        withdraw(view, "CopyOutdated",
                 job_copy_outdated(source->kind, job, job_copy_in(source->kind, report)));
    } else if (batch && known->slot.shed) {
        withdraw(view, "ScaledDown", "The Job's parallelism was lowered");
    } else if (!batch && entry->refusal) {
        withdraw(view, "WriteRefused", entry->refusal);
        view->withdraw_backoff = true;
    }
}

void split_describe(struct job_source *source, const struct job_link *link, const json_t *workload,
                    const struct copy_report *report, struct owner_view *view)
{
    const json_t *job = view->object;
    const struct split_entry *entry = entry_of(source, job);
    /* What an unreadable record means for the slots is unknown, so they are left as they are. */
    if (!entry->record || !split_takes(source, link, job)) {
        view->presence = entry->record ? OWNER_GONE : OWNER_UNKNOWN;
        return;
    }
    view->presence = OWNER_PRESENT;
    view->delegated = view->is_slot = true;
    view->held = job_start_mark(job).present && job_suspended(source->kind, job);
    view->created_wall_ms = timestamp_parse(jx_str(job, "metadata.creationTimestamp"));
    view->keeps_finished_pods = true;
    view->deadline_s = job_deadline_s(source->kind, job);
    view->claims = job_claims(source->kind, job, NULL);
    view->mounts = view->claims ? job_mounts(source->kind, job, NULL) : NULL;
    if (workload_cluster(workload)) {
        describe_placed(source, entry, workload, report, view);
    } else if (split_outcome(job, NULL) != JOB_UNFINISHED) {
        describe_ending(source, &(struct slot_copy){0}, workload, view);
    } else {
        json_auto_t *one = split_one_pod(job);
        __attribute__((cleanup(job_fit_clear))) struct job_fit fit = {0};
        const struct slot_entry *known = slot_of(entry, workload);
        if (!known || known->agreement != job_agreement(job, workload)) {
            fit = job_fit(source->kind, one, workload, source->env->catalog);
        }
        /* As a running job does, one that has started keeps its priority when the class is deleted. */
        if (fit.fault.code == ERROR_NOT_FOUND && job_start_mark(job).present) {
            fit = (struct job_fit){FIT_AGREES};
        }
        if (!jx_int(job, "spec.parallelism", 1)) {
            error_set(&fit.fault, ERROR_INVALID, "Its parallelism is 0");
        }
        view->outdated = fit.verdict != FIT_AGREES;
        view->obstacle = fit.fault;
        if (fit.fault.code == ERROR_NONE) {
            job_needs(source->kind, one, NULL, &view->needs, &view->obstacle);
        }
    }
}

json_t *split_build(const struct job_source *source, const json_t *job, const json_t *workload,
                    const struct copy_options *options, struct error *err)
{
    json_auto_t *one = split_one_pod(job);
    if (split_outcome(job, NULL) != JOB_UNFINISHED) {
        jx_set(one, "spec.activeDeadlineSeconds", json_integer(1));
    }
    /* A pod's host name is its Job's name and its index, in 63 characters. */
    AUTO_FREE char *digest = text_digest(object_uid(workload), 4);
    AUTO_FREE char *name =
        xasprintf("%.36s-%" PRId64 "-%s", object_name(job), slot_number(object_name(workload)), digest);
    struct copy_options named = *options;
    named.name = name;
    return copy_build(source->kind, one, &named, err);
}

bool split_has_result(const json_t *job, const json_t *workload, const struct copy_report *report)
{
    /* The indexes of an attempt that was given up have gone to other slots. */
    AUTO_SLOT_COPY copy = slot_copy_read(job, report);
    return copy.ended && workload_cluster(workload);
}

struct work_at_stake split_at_stake(struct job_source *source, const json_t *job, const json_t *workload,
                                    const struct copy_report *report)
{
    const struct copy_object *object = job_copy_in(source->kind, report);
    AUTO_SLOT_COPY copy = slot_copy_read(job, report);
    if (!copy.has_batch) {
        return (struct work_at_stake){0};
    }
    const struct split_entry *entry = entry_of(source, job);
    struct work_at_stake work = resume_at_stake(source->kind, job, object->status, object->suspended);
    work.unstored = !split_has_stored(&entry->stored, &copy, batch_of(slot_of(entry, workload), workload));
    return work;
}

static void add_to(json_t *part, const char *key, int64_t amount)
{
    jx_set(part, key, json_integer(jx_int(part, key, 0) + amount));
}

/* The slot that has most to tell stands for the others. */
static int64_t rank_of(const struct slot *slot)
{
    if (slot->phase == SLOT_PLACED) {
        return slot->copy.ended ? 2 : slot->has_problem ? 6 : slot->copy.ready ? 5 : 4;
    }
    return slot->phase == SLOT_FINISHED      ? 1
           : slot->phase == SLOT_DEACTIVATED ? 2
           : slot->told_to_wait              ? 4
                                             : 3;
}

json_t *split_by_worker(const struct job_source *source, const char *key)
{
    const struct split_entry *entry = map_get(&source->splits, key);
    if (!entry || !entry->record) {
        return NULL;
    }
    json_auto_t *parts = json_object();
    MAP_EACH (&entry->slots, at) {
        const struct slot *slot = &((const struct slot_entry *)at.value)->slot;
        const char *worker = text_or(slot->worker, "");
        if (slot->phase <= SLOT_ORPHANED) {
            continue;
        }
        if (!json_object_get(parts, worker)) {
            json_object_set_new(parts, worker, json_object());
        }
        json_t *part = json_object_get(parts, worker);
        if (rank_of(slot) > jx_int(part, "rank", 0)) {
            jx_set(part, "rank", json_integer(rank_of(slot)));
            jx_set(part, "workload", json_string(at.key));
        }
        add_to(part, "slots", slot->phase != SLOT_FINISHED);
        add_to(part, "live", slot->live);
        add_to(part, "unscheduled", slot->unbound);
    }
    if (!json_object_size(parts)) {
        return NULL;
    }
    JX_EACH (jx_get(entry->record, "workers"), worker) {
        if (!json_object_get(parts, jx_str(worker, "0")) && (jx_int(worker, "1", 0) || jx_get(worker, "2"))) {
            json_object_set_new(parts, jx_str(worker, "0"), json_object());
        }
        json_object_set(json_object_get(parts, jx_str(worker, "0")), "ended", jx_get(worker, "1"));
        json_object_set(json_object_get(parts, jx_str(worker, "0")), "failedPods", jx_get(worker, "2"));
    }
    return json_incref(parts);
}
