/* Orders a worker's nodes into rows and racks for searching. */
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

static void fill_rows(struct worker *worker)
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
    struct rack *rack = NULL;
    for (uint32_t i = 0; i < worker->rows.count; i++) {
        struct node *node = worker->rows.at[i];
        if (!rack || rack->count == RACK_SIZE) {
            ARRAY_ADD(worker->racks, (struct rack){.first = i});
            rack = &worker->racks.at[worker->racks.count - 1];
        }
        rack->count++;
        node->rack = worker->racks.count - 1;
        node->position = i;
        node->laid_out = true;
    }
}

void worker_lay_out(struct scheduler *s, struct worker *worker)
{
    suitable_forget(worker);
    fill_rows(worker);
    suitable_group_by_taints(worker);
    size_t width = worker->columns.count;
    free(worker->rack_amounts);
    worker->rack_amounts = xcalloc(2 * width * worker->racks.count, sizeof(int64_t));
    for (size_t i = 0; i < worker->racks.count; i++) {
        worker->racks.at[i].most_room = worker->rack_amounts + width * i;
        worker->racks.at[i].most_allocatable = worker->rack_amounts + width * (worker->racks.count + i);
    }
    for (size_t i = 0; i < width; i++) {
        worker->columns.at[i].room = worker->columns.at[i].spare = 0;
        ARRAY_EACH (worker->rows, row) {
            const struct level *level = &(*row)->levels[i];
            struct rack *rack = &worker->racks.at[(*row)->rack];
            rack->most_room[i] = GREATER(rack->most_room[i], level->room);
            rack->most_allocatable[i] = GREATER(rack->most_allocatable[i], level->allocatable);
            worker->columns.at[i].room += (*row)->schedulable ? level->room : 0;
            worker->columns.at[i].spare += GREATER(level->room, 0);
        }
    }
    worker->layout_stale = false;
    worker->layout_edition = next_serial(s);
    s->fleet_edition = s->room_edition = worker->room_edition = next_serial(s);
    s->work += 40 * (uint64_t)worker->rows.count;
}
