/* Jobs that hold quota. */
#include <assert.h>

#include "manager/scheduler/fit/stays.h"
#include "manager/scheduler/state.h"

void reservation_begin(struct scheduler *s, struct job *job, struct assignment *assignment)
{
    assert(!job->reservation && !assignment->reservation);
    job->reservation = NEW(struct reservation);
    *job->reservation = (struct reservation){.job = job,
                                             .assignment = assignment,
                                             .reserved_ms = s->wall_ms,
                                             .ends_by_ms = job_ends_by_ms(job, s->wall_ms)};
    assignment->reservation = job->reservation;
    job->told = 0;
}

void reservation_note_stay(struct scheduler *s, struct reservation *reservation)
{
    const struct assignment *assignment = reservation->assignment;
    stay_end(reservation->stay);
    reservation->stay = NULL;
    if (!assignment->placed) {
        return;
    }
    assignment->worker->jobs_revision = next_serial(s);
    if (!reservation->ends_by_ms) {
        return;
    }
    reservation->stay = stay_begin(reservation->ends_by_ms);
    ARRAY_EACH (assignment->seats, seat) {
        stay_add_node(reservation->stay, seat->node);
    }
    json_auto_t *bindings =
        reservation->bindings ? jx_parse(reservation->bindings, strlen(reservation->bindings), NULL) : NULL;
    JX_EACH_KEY (bindings, set, nodes) {
        JX_EACH_KEY (nodes, name, pods) {
            struct node *node = map_get(&assignment->worker->nodes, name);
            if (node) {
                stay_add_node(reservation->stay, node);
            }
        }
    }
}

void reservation_end(struct scheduler *s, struct reservation *reservation)
{
    struct assignment *assignment = reservation->assignment;
    /* A trial puts back within its step all that it lifts. */
    assert(!reservation->quota_lifted && !reservation->room_lifted);
    wakeups_quota_freed(s, assignment->queue);
    if (assignment->placed) {
        assignment->worker->located = false;
        worker_unsettle(s, assignment->worker, true);
    }
    assignment_free(s, assignment);
    reservation->job->reservation = NULL;
    stay_end(reservation->stay);
    free(reservation->bindings);
    free(reservation->bound_pods.at);
    free(reservation);
}

static struct reservation *placed_reservation(const struct scheduler *s, const char *key)
{
    const struct job *job = map_get(&s->jobs, key);
    return job && job->reservation && job->reservation->assignment->placed ? job->reservation : NULL;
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
    struct reservation *reservation = placed_reservation(s, key);
    if (!reservation) {
        keep_for_later(s, key, "bound", json_object_size(bound) ? bound : NULL);
        return;
    }
    struct assignment *assignment = reservation->assignment;
    bool changed = false;
    for (uint32_t set = 0; !assignment->worker->own && set < assignment->shape->set_count; set++) {
        changed |= assignment->sets[set].bound != bound_in(bound, &assignment->shape->sets[set]);
    }
    if (!changed) {
        return;
    }
    seating_vacate(s, assignment);
    seating_weigh(s, assignment, -1);
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        assignment->sets[set].bound = bound_in(bound, &assignment->shape->sets[set]);
        assignment->worker->crowded |= assignment_unbound(assignment, set) > 0;
    }
    seating_weigh(s, assignment, 1);
    assignment->worker->located = false;
    worker_unsettle(s, assignment->worker, true);
}

void scheduler_set_bindings(struct scheduler *s, const char *key, const json_t *bindings)
{
    struct reservation *reservation = placed_reservation(s, key);
    if (!reservation) {
        keep_for_later(s, key, "bindings", bindings);
        return;
    }
    AUTO_FREE char *text = json_is_object(bindings) ? jx_dump(bindings) : NULL;
    if (text_replace(&reservation->bindings, text)) {
        reservation->located_generation = 0;
        reservation_note_stay(s, reservation);
        /* Other domains may lack pods now. */
        if (reservation->assignment->seats.count && assignment_has_domains(reservation->assignment)) {
            seating_vacate(s, reservation->assignment);
            reservation->assignment->worker->crowded = true;
        }
        reservation->assignment->worker->located = false;
        worker_unsettle(s, reservation->assignment->worker, true);
    }
}

void reservation_adopt_pods(struct scheduler *s, struct reservation *reservation)
{
    const char *key = reservation->job->key;
    const json_t *kept = json_object_get(s->early_pods, key);
    if (kept && reservation->assignment->placed) {
        scheduler_set_bound(s, key, jx_get(kept, "bound"));
        scheduler_set_bindings(s, key, jx_get(kept, "bindings"));
        json_object_del(s->early_pods, key);
    }
}

void reservation_bequeath_pods(struct scheduler *s, const struct reservation *reservation)
{
    const struct assignment *assignment = reservation->assignment;
    json_auto_t *bound = json_object();
    json_auto_t *bindings =
        reservation->bindings ? jx_parse(reservation->bindings, strlen(reservation->bindings), NULL) : NULL;
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        json_object_set_new(bound, assignment->shape->sets[set].name,
                            json_integer(assignment->sets[set].bound));
    }
    keep_for_later(s, reservation->job->key, "bound", bound);
    keep_for_later(s, reservation->job->key, "bindings", bindings);
}

void reservation_lift_quota(struct scheduler *s, struct reservation *reservation, bool lifted)
{
    reservation->quota_lifted = lifted;
    assignment_set_charged(s, reservation->assignment, !lifted);
}

void reservation_lift_room(struct scheduler *s, struct reservation *reservation, bool lifted)
{
    struct assignment *assignment = reservation->assignment;
    if (!assignment->placed || reservation->room_lifted == lifted) {
        return;
    }
    int sign = lifted ? -1 : 1;
    promises_locate(s, assignment->worker);
    reservation->room_lifted = lifted;
    seating_weigh(s, assignment, sign);
    seats_weigh(s, assignment, &reservation->bound_pods, sign, SEATS_BOUND);
}
