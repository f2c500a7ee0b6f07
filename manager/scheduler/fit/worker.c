/* A worker's record, and the count of its room. */
#include "manager/scheduler/state.h"

#define MEMO_ENTRIES_PER_WORKER 1024

struct worker_model *worker_ref_named(struct scheduler *s, const char *name)
{
    struct worker_model *worker = map_get(&s->workers, name);
    if (!worker) {
        worker = NEW(struct worker_model);
        worker->name = map_put(&s->workers, name, worker);
        worker->name_hash = hash_of_text(name);
        worker->own = text_is(name, OWN_CLUSTER);
        worker->number = map_size(&s->workers);
        worker->generation = next_serial(s);
        worker->layout_generation = next_serial(s);
        s->fleet_generation = s->room_generation = worker->room_generation = next_serial(s);
        memo_reserve(&s->memo, map_size(&s->workers) * MEMO_ENTRIES_PER_WORKER);
    }
    worker->refs++;
    return worker;
}

void worker_unref(struct scheduler *s, struct worker_model *worker)
{
    if (--worker->refs || worker->known || map_size(&worker->nodes) || worker->classes ||
        map_size(&worker->namespace_rules)) {
        return;
    }
    map_remove(&s->workers, worker->name);
    tally_clear(&worker->promised);
    suitable_forget(worker);
    free(worker->columns.at);
    free(worker->rows.at);
    free(worker->buckets.at);
    free(worker->bucket_amounts);
    free(worker);
}

void worker_unsettle(struct scheduler *s, struct worker_model *worker, bool grew)
{
    worker->grew |= grew;
    worker->jobs_revision = next_serial(s);
    if (!worker->unsettled) {
        worker->unsettled = true;
        worker->refs++;
        ARRAY_ADD(s->unsettled, worker);
    }
    announce(s);
}

int worker_column(const struct worker_model *worker, const struct symbol *resource)
{
    for (uint32_t i = 0; i < worker->columns.count; i++) {
        if (worker->columns.at[i].resource == resource) {
            return (int)i;
        }
    }
    return -1;
}

bool worker_may_have(const struct worker_model *worker, const struct symbol *resource)
{
    return worker_column(worker, resource) >= 0 || json_object_get(worker->elastic, resource->text) ||
           worker->nodes_unknown || (worker->unavailable && !worker->columns.count);
}

bool workers_may_have(struct scheduler *s, const struct symbol *resource)
{
    uint64_t question = hash_mix('r', resource->hash);
    union memo_answer any = {false};
    if (!memo_recall(&s->memo, question, 0, s->fleet_generation, &any)) {
        MAP_EACH (&s->workers, at) {
            const struct worker_model *worker = at.value;
            any.yes = any.yes || (!worker->own && worker_may_have(worker, resource));
        }
        memo_keep(&s->memo, question, 0, s->fleet_generation, any);
    }
    return any.yes;
}

void workers_outdate_all(struct scheduler *s)
{
    MAP_EACH (&s->workers, at) {
        s->fleet_generation = s->room_generation = ((struct worker_model *)at.value)->generation =
            next_serial(s);
    }
    wakeups_post(s, EVENT_FLEET);
}

void worker_spoil_layout(struct scheduler *s, struct worker_model *worker)
{
    ARRAY_EACH (worker->rows, row) {
        (*row)->laid_out = false;
    }
    suitable_forget(worker);
    worker->rows.count = 0;
    worker->buckets.count = 0;
    worker->layout_stale = true;
    worker->located = false;
    worker_unsettle(s, worker, true);
}

void worker_note_growth(struct scheduler *s, struct worker_model *worker, struct node *node)
{
    struct bucket *bucket = &worker->buckets.at[node->bucket];
    s->room_generation = worker->room_generation = bucket->room_generation = node->room_generation =
        next_serial(s);
    if (worker->trees) {
        domain_trees_note_change(s, worker, node);
    }
}

void worker_add_room(struct scheduler *s, struct worker_model *worker, struct node *node, int column,
                     int64_t amount)
{
    struct level *level = &node->levels[column];
    level->room += amount;
    if (!node->laid_out) {
        return;
    }
    if (worker->trees) {
        domain_trees_note_change(s, worker, node);
    }
    worker->columns.at[column].room += node->schedulable ? amount : 0;
    worker->columns.at[column].spare += GREATER(level->room, 0) - GREATER(level->room - amount, 0);
    if (amount > 0) {
        struct bucket *bucket = &worker->buckets.at[node->bucket];
        bucket->most_room[column] = GREATER(bucket->most_room[column], level->room);
        if (!worker->probing) {
            worker_note_growth(s, worker, node);
        }
    }
}
