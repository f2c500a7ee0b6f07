/* Says of each worker why a job is not going there. */
#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "manager/scheduler/fit/growth.h"
#include "manager/scheduler/fit/neighbours.h"
#include "manager/scheduler/trial.h"

#define TAINTS_NAMED 3

/* Returns whether the worker is barred. */
static bool note_if_barred(const struct trial *trial, const struct shape *shape,
                           const struct worker_model *worker)
{
    struct explanation *why = trial->why;
    const char *name = worker->name;
    enum worker_match match = match_worker(trial->s, shape, worker);
    uint64_t kind = worker->name_hash + match;
    if (match == WORKER_UNKNOWN) {
        explanation_note_worker(why, name, kind,
                                worker->own ? "has nodes that are not known yet" : "is not registered");
    } else if (match == WORKER_UNAVAILABLE) {
        explanation_note_worker(why, name, kind + hash_of_text(worker->unavailable), "%s",
                                worker->unavailable);
    } else if (match == WORKER_AVOIDED) {
        const char *reason = json_string_value(json_object_get(jx_get(shape->rules->json, "avoid"), name));
        explanation_note_worker(why, name, kind, "%s", text_or(reason, "is avoided for now"));
    } else if (match == WORKER_UNABLE) {
        explanation_note_worker(why, name, kind, "lacks %s",
                                needs_unmet(&shape->needs, worker->abilities)->what);
    } else if (match == WORKER_REFUSING) {
        AUTO_BUFFER text = {0};
        match_refusal(trial->s, shape, worker, &text);
        explanation_note_worker(why, name, kind + hash_of_text(text.data), "%s", buffer_text(&text));
    } else if (match != WORKER_UNPINNED && trial_is_early_for(trial, worker)) {
        /* The stored message serves all the jobs of a lane. */
        int64_t from_ms = why->of_job ? job_may_overflow_ms(why->of_job, worker) : 0;
        explanation_note_worker(why, name, kind - 2, "takes only jobs that have waited %s%s%s",
                                duration_format(worker->overflow_after_ms).text,
                                from_ms ? ", so not this one until " : "",
                                from_ms ? timestamp(from_ms + 999).text : "");
        return true;
    } else if (match != WORKER_UNPINNED && !trial_span_allows(trial, worker)) {
        explanation_note_worker(why, name, kind - 1, "would be one worker more than maxDomains (%d) allows",
                                trial->lane->group->max_workers);
        return true;
    }
    return match > WORKER_DISFAVOURED;
}

static void note_list_faults(const struct trial *trial, const struct shape *shape)
{
    const json_t *pins = trial->queue->dispatches ? jx_get(shape->rules->json, "clusters") : NULL;
    const char *queue = trial->queue->branch.name;
    JX_EACH (pins, pin) {
        const char *name = text_or(json_string_value(pin), "");
        bool listed = false;
        ARRAY_EACH (trial->queue->workers, worker) {
            listed = listed || text_is((*worker)->name, name);
        }
        if (!listed) {
            explanation_note_worker(trial->why, name, hash_of_text(name),
                                    "is not among the workers of ClusterQueue %s", queue);
        }
    }
    if (!trial->queue->workers.count) {
        explanation_note(trial->why, 0, "ClusterQueue %s has no workers", queue);
    } else if (pins && !json_array_size(pins)) {
        explanation_note(trial->why, 0, "no worker is named or nominated for the job");
    }
    trial->why->awaits |= EVENT_FLEET;
    trial->why->lacks_worker = true;
}

void place_explain_barred(const struct trial *trial, const struct shape *shape)
{
    note_list_faults(trial, shape);
    ARRAY_EACH (trial->queue->workers, worker) {
        note_if_barred(trial, shape, *worker);
    }
}

static void describe_set(struct buffer *text, const struct assignment *assignment, uint32_t set)
{
    const struct symbol *last = NULL;
    buffer_printf(text, "pod set %s", assignment->shape->sets[set].name);
    ARRAY_EACH (assignment->charges, charge) {
        if (charge->set == (int32_t)set && charge->flavor != last) {
            buffer_printf(text, last ? " and %s" : " in flavor %s", charge->flavor->text);
            last = charge->flavor;
        }
    }
}

static int64_t most_on_one_node(struct scheduler *s, const struct assignment *assignment, uint32_t set,
                                struct worker_model *worker, const struct symbol *resource,
                                enum room_view view)
{
    int column = worker_column(worker, resource);
    const struct admitted_pod *pod = admitted_on(s, assignment->shape, set, worker);
    const bucket_bits *suitable = suitable_rows(s, assignment, set, pod, worker);
    int64_t most = -1;
    ARRAY_EACH (worker->buckets, bucket) {
        int64_t bound =
            column < 0 ? 0 : (view == ROOM_NOW ? bucket->most_room : bucket->most_allocatable)[column];
        for (uint32_t row = bucket->first; row < bucket->first + bucket->count && bound > most;
             row++, s->work++) {
            if (!rows_have(suitable, row)) {
                continue;
            }
            const struct node *node = worker->rows.at[row];
            int64_t amount = column < 0 ? 0
                             : view == ROOM_NOW
                                 ? node->levels[column].room - node_withheld(worker, node, column, pod)
                                 : node->levels[column].allocatable;
            most = GREATER(most, GREATER(amount, 0));
        }
    }
    return most;
}

static bool any_node_lists(const struct scheduler *s, const struct symbol *resource)
{
    MAP_EACH (&s->workers, at) {
        if (worker_column(at.value, resource) >= 0) {
            return true;
        }
    }
    return false;
}

static void describe_amounts(struct buffer *text, struct scheduler *s, const struct assignment *assignment,
                             uint32_t set, struct worker_model *worker, enum room_view view)
{
    AUTO_BUFFER needs = {0};
    AUTO_BUFFER has = {0};
    const struct requests *requests = &admitted_on(s, assignment->shape, set, worker)->of_node;
    const char *unlisted = NULL;
    ARRAY_EACH (*requests, request) {
        const char *name = request->resource->text;
        if (request->optional && !workers_may_have(s, request->resource)) {
            continue;
        }
        if (request->resource->extended && !any_node_lists(s, request->resource)) {
            unlisted = name;
        }
        int64_t most = most_on_one_node(s, assignment, set, worker, request->resource, view);
        if (request->resource != s->pods || most < 1 || requests->count == 1) {
            buffer_join(&needs, ", ", "%s %s", resource_format(name, request->amount).text, name);
            buffer_join(&has, ", ", "%s %s", resource_format(name, most).text, name);
        }
    }
    buffer_printf(text, " (each needs %s; the most %s on one node is %s)", buffer_text(&needs),
                  view == ROOM_NOW ? "free" : "there is", buffer_text(&has));
    if (unlisted) {
        buffer_printf(text, ", and no worker's nodes list %s" WITHOUT_ROOM_HINT, unlisted);
    }
}

static void add_taint(json_t *taints, const json_t *taint)
{
    const char *value = text_or(jx_str(taint, "value"), "");
    json_auto_t *text = jx_textf("%s%s%s:%s", text_or(jx_str(taint, "key"), ""), *value ? "=" : "", value,
                                 jx_str(taint, "effect"));
    if (!jx_has(taints, json_string_value(text))) {
        json_array_append(taints, text);
    }
}

/* Whether some node is in both sets and, unless `pod_need` is NULL, holds such a pod. */
static bool any_in_both(const struct worker_model *worker, const bucket_bits *a, const bucket_bits *b,
                        const struct pod_need *pod_need, enum room_view view)
{
    for (uint32_t bucket = 0; bucket < worker->buckets.count; bucket++) {
        for (bucket_bits left = a[bucket] & b[bucket]; left; left &= left - 1) {
            const struct node *node = worker->rows.at[bucket * BUCKET_SIZE + (uint32_t)__builtin_ctz(left)];
            if (!pod_need || (view == ROOM_NOW ? pod_need_room(pod_need, node, 1)
                                               : pod_need_pods(pod_need, node->levels,
                                                               offsetof(struct level, allocatable), 1))) {
                return true;
            }
        }
    }
    return false;
}

/* Names the taints that alone keep a pod off a node, or with `any_size` off one that may be too small as
 * well. */
static void describe_taints(struct buffer *text, struct scheduler *s, const struct assignment *assignment,
                            uint32_t set, struct worker_model *worker, enum room_view view, bool any_size)
{
    struct pod_need pod_need;
    bool sizable = pod_need_of(s, assignment->shape, set, worker, &pod_need);
    AUTO_FREE bucket_bits *selected = selected_rows(s, assignment, set, pod_need.pod, worker);
    json_auto_t *taints = json_array();
    for (uint32_t i = 0;
         (any_size || sizable) && i < worker->tainted.count && json_array_size(taints) < TAINTS_NAMED; i++) {
        const struct tainted_rows *group = &worker->tainted.at[i];
        const json_t *taint = untolerated_taint(s, assignment, set, pod_need.pod, group->taints);
        if (taint && any_in_both(worker, selected, group->rows, any_size ? NULL : &pod_need, view)) {
            add_taint(taints, taint);
        }
        s->work += worker->buckets.count;
    }
    JX_EACH (taints, taint) {
        buffer_printf(text, JX_INDEX(taint) ? " or %s" : ", and its pods do not tolerate the taint %s",
                      json_string_value(taint));
    }
}

/* The first pod set of which too few pods fit, and how many do; set_count if there is none. */
static uint32_t first_short_set(struct scheduler *s, struct assignment *assignment,
                                struct worker_model *worker, enum room_view view, int32_t *fit)
{
    uint32_t set = 0;
    for (; set < assignment->shape->set_count; set++) {
        *fit = seating_count(s, assignment, set, worker, view);
        if (*fit < assignment_unbound(assignment, set) ||
            (set_chooses_domains(assignment, set) && !domains_set_leads(assignment, set) &&
             !domains_set_fits(s, assignment, set, worker, view))) {
            break;
        }
    }
    return set;
}

static bool matches_no_node(struct scheduler *s, const struct assignment *assignment, uint32_t set,
                            struct worker_model *worker)
{
    return most_on_one_node(s, assignment, set, worker, s->pods, ROOM_EMPTY) < 0;
}

/* A part of the cause, so that a job is told when another taint stands in its way. */
static uint64_t hash_of_taints(struct scheduler *s, struct assignment *assignment,
                               struct worker_model *worker)
{
    AUTO_BUFFER text = {0};
    int32_t fit = 0;
    uint32_t set = first_short_set(s, assignment, worker, ROOM_EMPTY, &fit);
    if (set < assignment->shape->set_count) {
        describe_taints(&text, s, assignment, set, worker, ROOM_EMPTY,
                        matches_no_node(s, assignment, set, worker));
    }
    return hash_of_text(text.data);
}

static void describe_lack(struct buffer *text, struct scheduler *s, struct assignment *assignment,
                          struct worker_model *worker, enum room_view view)
{
    int32_t fit = 0;
    uint32_t set = first_short_set(s, assignment, worker, view, &fit);
    if (set < assignment->shape->set_count) {
        bool no_node = matches_no_node(s, assignment, set, worker);
        buffer_printf(text, no_node            ? "has no schedulable node that matches "
                            : view == ROOM_NOW ? "has no room for "
                                               : "is too small for ");
        describe_set(text, assignment, set);
        if (!no_node) {
            buffer_printf(text, ": ");
            if (set_chooses_domains(assignment, set)) {
                domains_describe_lack(text, s, assignment, set, worker, view);
            } else {
                buffer_printf(text, "%d of %d pods fit", fit, assignment_unbound(assignment, set));
            }
            describe_amounts(text, s, assignment, set, worker, view);
        }
        const char *node = jx_str(assignment->shape->sets[set].usual.filter->json, "node");
        if (node) {
            buffer_printf(text, ", whose nodeName is %s", node);
        }
        const struct document *mountable_on = assignment->shape->sets[set].mountable_on;
        if (mountable_on && json_object_get(mountable_on->json, worker->name)) {
            buffer_printf(text, ", counting only the nodes that can mount its volumes");
        }
        if (!no_node && (assignment->shape->sets[set].one_per_node || neighbours_bind(assignment, set))) {
            buffer_printf(text, ", counting its pods' own affinity, anti-affinity and host ports");
        }
        describe_taints(text, s, assignment, set, worker, view, no_node);
        return;
    }
    buffer_printf(text, seating_spoken_for(s, assignment, worker)
                            ? "has promised its free room to pods that are not yet scheduled"
                            : "has room for each pod set, but not for all of them together");
}

static void describe_worker(struct buffer *text, struct scheduler *s, struct assignment *assignment,
                            struct worker_model *worker, enum room_view view)
{
    if (seating_test(s, assignment, worker) != FITS_NOT) {
        buffer_printf(text, "has room");
        return;
    }
    if (worker->nodes_unknown) {
        buffer_printf(text, "%s",
                      text_or(growth_set_back(assignment, worker),
                              "has nodes that may not be read, so no topology domain can be chosen"));
        return;
    }
    describe_lack(text, s, assignment, worker, view);
    (void)growth_suffices(s, assignment, worker, view, text);
    bool held = false;
    for (const struct assignment *other = worker->assignments; s->holders.count && other && !held;
         other = other->next) {
        held = other->held;
    }
    if (held && view == ROOM_NOW) {
        buffer_printf(text, ", with some room held for a waiting job");
    }
}

static void note_each_worker(const struct trial *trial, struct assignment *assignment)
{
    struct explanation *why = trial->why;
    ARRAY_EACH (trial->queue->workers, each) {
        struct worker_model *worker = *each;
        if (note_if_barred(trial, assignment->shape, worker)) {
            continue;
        }
        bool busy = seating_conceivable(trial->s, assignment, worker);
        AUTO_BUFFER text = {0};
        if (explanation_describes(why, worker->name)) {
            describe_worker(&text, trial->s, assignment, worker, busy ? ROOM_NOW : ROOM_EMPTY);
        }
        explanation_note_worker(why, worker->name,
                                worker->name_hash + 16 +
                                    (busy ? 1 : hash_of_taints(trial->s, assignment, worker)),
                                "%s", text.data ? text.data : "");
        why->lacks_room |= busy;
        if (!busy && explanation_in_words(why) && jx_true(assignment->shape->rules->json, "maySplit")) {
            why->fits_in_part |= seating_count(trial->s, assignment, 0, worker, ROOM_EMPTY) > 0;
        }
    }
}

/* Without amounts, what is said of the workers stays the same for as long as they do. */
static void recall_each_worker(const struct trial *trial, struct assignment *assignment)
{
    struct scheduler *s = trial->s;
    uint64_t question = place_question(trial->queue, assignment);
    union memo_answer known;
    if (!memo_recall(&s->memo, question, 1, s->fleet_generation, &known)) {
        struct explanation fresh = {0};
        struct trial asking = trial_of(s, trial->lane, &fresh);
        note_each_worker(&asking, assignment);
        known = (union memo_answer){.lacks_room = fresh.lacks_room, .cause = fresh.cause};
        memo_keep(&s->memo, question, 1, s->fleet_generation, known);
    }
    trial->why->lacks_room |= known.lacks_room;
    trial->why->cause += trial->why->closed ? 0 : known.cause;
}

void place_explain(const struct trial *trial, struct assignment *assignment)
{
    struct explanation *why = trial->why;
    note_list_faults(trial, assignment->shape);
    if (explanation_in_words(why) || trial->span || trial->s->overflow_count) {
        note_each_worker(trial, assignment);
    } else {
        recall_each_worker(trial, assignment);
    }
    why->awaits |= why->lacks_room ? EVENT_ROOM : 0;
    /* How many more combinations of flavors get this far depends on amounts. */
    why->closed = true;
}
