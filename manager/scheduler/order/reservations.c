/* Jobs that hold quota. */
#include <assert.h>

#include "manager/scheduler/state.h"

static bool lower_before(const struct link *left, const struct link *right)
{
    return job_goes_before(CONTAINER_OF(right, struct holding, in_queue)->job,
                           CONTAINER_OF(left, struct holding, in_queue)->job);
}

static bool leaves_before(const struct link *left, const struct link *right)
{
    return job_goes_before(CONTAINER_OF(left, struct holding, in_leaving)->job,
                           CONTAINER_OF(right, struct holding, in_leaving)->job);
}

static void enter_in_ledger(struct ledger *ledger, const struct holding *holding, int sign)
{
    if (!holding) {
        ledger->pending += sign;
        return;
    }
    ledger->reserving += sign;
    grant_tally(holding->grant, &ledger->reserved, sign);
    if (holding->admitted) {
        ledger->admitted += sign;
        grant_tally(holding->grant, &ledger->in_use, sign);
    }
}

void job_enrol(struct scheduler *s, struct job *job, int sign)
{
    struct holding *holding = job->holding;
    struct queue *queue = job->source->queue;
    enter_in_ledger(&queue->ledger, holding, sign);
    enter_in_ledger(&job->source->ledger, holding, sign);
    queue->revision = next_serial(s);
    if (holding && sign < 0) {
        ordered_remove(&queue->holdings, &holding->in_queue);
        ordered_remove(&s->leaving, &holding->in_leaving);
    } else if (holding && holding->evicted) {
        ordered_add(&s->leaving, &holding->in_leaving, leaves_before);
    } else if (holding) {
        ordered_add(&queue->holdings, &holding->in_queue, lower_before);
    }
}

void holding_begin(struct scheduler *s, struct job *job, struct grant *grant)
{
    assert(!job->holding && !grant->holding);
    job->holding = NEW(struct holding);
    *job->holding = (struct holding){.job = job, .grant = grant, .reserved_ms = s->wall_ms};
    grant->holding = job->holding;
    job->told = 0;
}

void holding_end(struct scheduler *s, struct holding *holding)
{
    struct grant *grant = holding->grant;
    /* A trial puts back within its step all that it lifts. */
    assert(!holding->quota_lifted && !holding->room_lifted);
    wakeups_quota_freed(s, grant->queue);
    if (grant->placed) {
        grant->worker->located = false;
        worker_unsettle(s, grant->worker, true);
    }
    grant_free(s, grant);
    holding->job->holding = NULL;
    free(holding->bindings);
    free(holding->stands.at);
    free(holding);
}

static struct holding *placed_holding(const struct scheduler *s, const char *key)
{
    const struct job *job = map_get(&s->jobs, key);
    return job && job->holding && job->holding->grant->placed ? job->holding : NULL;
}

static void keep_for_later(struct scheduler *s, const char *key, const char *field, const json_t *value)
{
    json_t *kept = json_object_get(s->early_pods, key);
    if (!kept && value) {
        json_object_set_new(s->early_pods, key, json_object());
        kept = json_object_get(s->early_pods, key);
    }
    jx_set(kept, field, jx_clone(value));
}

static int32_t bound_in(const json_t *bound, const struct pod_set *set)
{
    int64_t pods = json_integer_value(json_object_get(bound, set->name));
    return (int32_t)LESSER(GREATER(pods, 0), INT32_MAX);
}

void scheduler_set_bound(struct scheduler *s, const char *key, const json_t *bound)
{
    struct holding *holding = placed_holding(s, key);
    if (!holding) {
        keep_for_later(s, key, "bound", json_object_size(bound) ? bound : NULL);
        return;
    }
    struct grant *grant = holding->grant;
    bool changed = false;
    for (uint32_t set = 0; set < grant->shape->set_count; set++) {
        changed |= grant->sets[set].bound != bound_in(bound, &grant->shape->sets[set]);
    }
    if (!changed) {
        return;
    }
    seating_vacate(s, grant);
    seating_weigh(s, grant, -1);
    for (uint32_t set = 0; set < grant->shape->set_count; set++) {
        grant->sets[set].bound = bound_in(bound, &grant->shape->sets[set]);
        grant->worker->crowded |= grant_unbound(grant, set) > 0;
    }
    seating_weigh(s, grant, 1);
    grant->worker->located = false;
    worker_unsettle(s, grant->worker, true);
}

void scheduler_set_bindings(struct scheduler *s, const char *key, const json_t *bindings)
{
    struct holding *holding = placed_holding(s, key);
    if (!holding) {
        keep_for_later(s, key, "bindings", bindings);
        return;
    }
    AUTO_FREE char *text = json_is_object(bindings) ? jx_dump(bindings) : NULL;
    if (text_replace(&holding->bindings, text)) {
        holding->grant->worker->located = false;
        worker_unsettle(s, holding->grant->worker, true);
    }
}

void holding_adopt_pods(struct scheduler *s, struct holding *holding)
{
    const char *key = holding->job->key;
    const json_t *kept = json_object_get(s->early_pods, key);
    if (kept && holding->grant->placed) {
        scheduler_set_bound(s, key, jx_get(kept, "bound"));
        scheduler_set_bindings(s, key, jx_get(kept, "bindings"));
        json_object_del(s->early_pods, key);
    }
}

void holding_bequeath_pods(struct scheduler *s, const struct holding *holding)
{
    const struct grant *grant = holding->grant;
    json_auto_t *bound = json_object();
    json_auto_t *bindings =
        holding->bindings ? jx_parse(holding->bindings, strlen(holding->bindings), NULL) : NULL;
    for (uint32_t set = 0; set < grant->shape->set_count; set++) {
        json_object_set_new(bound, grant->shape->sets[set].name, json_integer(grant->sets[set].bound));
    }
    keep_for_later(s, holding->job->key, "bound", bound);
    keep_for_later(s, holding->job->key, "bindings", bindings);
}

void holding_lift_quota(struct scheduler *s, struct holding *holding, bool lifted)
{
    holding->quota_lifted = lifted;
    grant_set_charged(s, holding->grant, !lifted);
}

void holding_lift_room(struct scheduler *s, struct holding *holding, bool lifted)
{
    struct grant *grant = holding->grant;
    if (!grant->placed || holding->room_lifted == lifted) {
        return;
    }
    int sign = lifted ? -1 : 1;
    promises_locate(s, grant->worker);
    holding->room_lifted = lifted;
    seating_weigh(s, grant, sign);
    seats_weigh(s, grant, &holding->stands, sign, SEATS_BOUND);
}
