/* What dispatch knows that those who show jobs to users need. */
#include "manager/dispatch/counters.h"
#include "manager/dispatch/internal.h"
#include "manager/dispatch/restore/unclaimed.h"

const char *dispatch_job_key(const struct dispatch *dispatch, const char *key)
{
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    return tracked && tracked->owner_key ? tracked->owner_key : key;
}

json_t *dispatch_job(const struct dispatch *dispatch, const json_t *workload)
{
    AUTO_FREE char *key = object_key(workload);
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    __attribute__((cleanup(owner_view_clear))) struct owner_view view = {0};
    if (tracked && tracked->owner) {
        tracked->owner->ops->describe(tracked->owner, workload, copy_report_read(NULL), &view);
    }
    return json_incref(view.object);
}

const char *dispatch_adoption_waits(const struct dispatch *dispatch, const json_t *workload)
{
    AUTO_FREE char *key = object_key(workload);
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    return tracked ? tracked->adoption_waits : NULL;
}

static json_t *count_placed(const struct dispatch *dispatch, bool only_stranded)
{
    json_t *counts = json_object();
    MAP_EACH (&dispatch->by_attempt, at) {
        const struct tracked *tracked = at.value;
        if (!tracked->finished && (!only_stranded || (tracked->run && tracked->run->awaits_worker))) {
            json_int_t count = json_integer_value(json_object_get(counts, tracked->cluster));
            json_object_set_new(counts, tracked->cluster, json_integer(count + 1));
        }
    }
    return counts;
}

json_t *dispatch_placements(const struct dispatch *dispatch)
{
    return count_placed(dispatch, false);
}

json_t *dispatch_stranded(const struct dispatch *dispatch)
{
    return count_placed(dispatch, true);
}

const char *dispatch_silence(const struct dispatch *dispatch, const json_t *workload)
{
    const struct tracked *tracked = map_get(&dispatch->by_attempt, workload_attempt(workload).text);
    return tracked && tracked->run ? tracked->run->silence : NULL;
}

size_t dispatch_finished(const struct dispatch *dispatch, const char *namespace, const char *local_queue)
{
    return tally_of(&dispatch->tallies, namespace, local_queue);
}

json_t *dispatch_unclaimed(const struct dispatch *dispatch)
{
    json_t *counts = json_object();
    MAP_EACH (unclaimed_copies(dispatch->unclaimed), at) {
        const struct unclaimed_copy *copy = at.value;
        json_int_t count = json_integer_value(json_object_get(counts, copy->worker));
        json_object_set_new(counts, copy->worker, json_integer(count + !copy->finished));
    }
    return counts;
}

bool dispatch_may_reclaim(const struct dispatch *dispatch, const char *namespace, const char *name_prefix)
{
    MAP_EACH (unclaimed_copies(dispatch->unclaimed), at) {
        const struct unclaimed_copy *copy = at.value;
        if (text_is(copy->namespace, namespace) && text_starts(copy->name, name_prefix)) {
            return true;
        }
    }
    return false;
}

bool dispatch_keeps_unclaimed(const struct dispatch *dispatch, const char *worker, const char *attempt)
{
    return unclaimed_keep_ms(dispatch->unclaimed, worker, attempt) > 0;
}

json_t *dispatch_unclaimed_of(const struct dispatch *dispatch, const char *job_uid)
{
    json_t *records = json_array();
    MAP_EACH (unclaimed_copies(dispatch->unclaimed), at) {
        const struct unclaimed_copy *copy = at.value;
        if (text_is(copy->job_uid, job_uid)) {
            AUTO_REPORT *report =
                worker_report(roster_find(dispatch->env.roster, copy->worker), copy->attempt);
            json_array_append(records, report->record);
        }
    }
    return records;
}

json_t *dispatch_slots_by_worker(const struct dispatch *dispatch, const char *key)
{
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    struct owner *owner = tracked ? tracked->owner : NULL;
    return owner && owner->ops->slots_by_worker ? owner->ops->slots_by_worker(owner, tracked->owner_key)
                                                : NULL;
}

json_t *dispatch_unqueued(const struct dispatch *dispatch)
{
    json_t *stand_ins = json_array();
    MAP_EACH (&dispatch->owners, at) {
        struct owner *owner = at.value;
        if (owner->ops->list_unqueued) {
            owner->ops->list_unqueued(owner, stand_ins);
        }
    }
    return stand_ins;
}

bool dispatch_attempt_is_present(const struct dispatch *dispatch, const char *attempt, const char *worker)
{
    const struct tracked *tracked = map_get(&dispatch->by_attempt, attempt);
    return tracked && text_is(tracked->cluster, worker);
}

bool dispatch_is_slot(const struct dispatch *dispatch, const char *key)
{
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    return tracked && tracked->is_slot;
}
