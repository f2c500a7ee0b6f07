/* Orders a worker's nodes into rows and buckets for searching. */
#include "manager/scheduler/state.h"

/* Plain nodes fill first, so that those with devices keep their CPU for pods that need the devices. */
static int by_filling_order(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left;
    const struct node *b = *(struct node *const *)right;
    if (a->kinds != b->kinds) {
        return COMPARE(a->kinds, b->kinds);
    }
    return a->pool == b->pool ? strcmp(a->name, b->name) : pool_compare(a->pool, b->pool);
}

static void fill_rows(struct worker_model *worker)
{
    MAP_EACH (&worker->nodes, at) {
        struct node *node = at.value;
        node->kinds = 0;
        for (uint32_t i = 0; i < worker->columns.count; i++) {
            node->kinds += node->levels[i].allocatable > 0;
        }
        if (node->schedulable || node->cordoned) {
            ARRAY_ADD(worker->rows, node);
        }
    }
    ARRAY_SORT(worker->rows, by_filling_order);
    struct bucket *bucket = NULL;
    for (uint32_t i = 0; i < worker->rows.count; i++) {
        struct node *node = worker->rows.at[i];
        if (!bucket || bucket->count == BUCKET_SIZE) {
            ARRAY_ADD(worker->buckets, (struct bucket){.first = i});
            bucket = &worker->buckets.at[worker->buckets.count - 1];
        }
        bucket->count++;
        node->bucket = worker->buckets.count - 1;
        node->position = i;
        node->laid_out = true;
    }
}

void worker_lay_out(struct scheduler *s, struct worker_model *worker)
{
    suitable_forget(worker);
    fill_rows(worker);
    suitable_group_by_taints(worker);
    size_t width = worker->columns.count;
    free(worker->bucket_amounts);
    worker->bucket_amounts = xcalloc(2 * width * worker->buckets.count, sizeof(int64_t));
    for (size_t i = 0; i < worker->buckets.count; i++) {
        worker->buckets.at[i].most_room = worker->bucket_amounts + width * i;
        worker->buckets.at[i].most_allocatable = worker->bucket_amounts + width * (worker->buckets.count + i);
    }
    for (size_t i = 0; i < width; i++) {
        worker->columns.at[i].room = worker->columns.at[i].spare = 0;
        ARRAY_EACH (worker->rows, row) {
            const struct level *level = &(*row)->levels[i];
            struct bucket *bucket = &worker->buckets.at[(*row)->bucket];
            bucket->most_room[i] = GREATER(bucket->most_room[i], level->room);
            bucket->most_allocatable[i] = GREATER(bucket->most_allocatable[i], level->allocatable);
            worker->columns.at[i].room += (*row)->schedulable ? level->room : 0;
            worker->columns.at[i].spare += GREATER(level->room, 0);
        }
    }
    worker->layout_stale = false;
    worker->layout_generation = next_serial(s);
    s->fleet_generation = s->room_generation = worker->room_generation = next_serial(s);
    s->work += 40 * (uint64_t)worker->rows.count;
}
