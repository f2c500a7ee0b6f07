/* Builds the forest of cohorts and queues from their terms. */
#include "manager/scheduler/state.h"

static void cohort_free(void *branch)
{
    free(((struct branch *)branch)->cells.at);
    free(((struct branch *)branch)->ranks.at);
    free(branch);
}

void forest_free_cohorts(struct scheduler *s)
{
    map_clear(&s->cohorts, cohort_free);
}

/* Whether the line of cohorts from this one up never ends. */
static bool has_cycle(const struct scheduler *s, const char *cohort)
{
    for (size_t steps = 0; steps <= map_size(&s->cohort_terms); steps++) {
        const struct terms *terms = map_get(&s->cohort_terms, cohort);
        if (!terms) {
            return false;
        }
        cohort = terms->parent;
    }
    return true;
}

static struct branch *cohort_named(struct scheduler *s, const char *name);

static void attach(struct scheduler *s, struct branch *branch)
{
    const char *parent = branch->terms ? branch->terms->parent : NULL;
    branch->cyclic = has_cycle(s, parent);
    if (parent && !branch->cyclic) {
        branch->parent = cohort_named(s, parent);
        branch->sibling = branch->parent->child;
        branch->parent->child = branch;
    }
}

static struct branch *cohort_named(struct scheduler *s, const char *name)
{
    struct branch *cohort = map_get(&s->cohorts, name);
    if (!cohort) {
        cohort = NEW(struct branch);
        cohort->name = map_put(&s->cohorts, name, cohort);
        cohort->terms = map_get(&s->cohort_terms, name);
        attach(s, cohort);
    }
    return cohort;
}

static struct cell *cell_ensure(struct branch *branch, const struct symbol *flavor,
                                const struct symbol *resource)
{
    struct cell *cell = branch_cell(branch, flavor, resource);
    if (cell) {
        return cell;
    }
    ARRAY_ADD(branch->cells, (struct cell){flavor, resource, 0, NO_LIMIT, NO_LIMIT});
    return &branch->cells.at[branch->cells.count - 1];
}

static void add_own_cells(struct branch *branch)
{
    if (branch->terms) {
        ARRAY_EACH (branch->terms->listed, listed) {
            ARRAY_ADD(branch->cells, *listed);
        }
    }
    if (branch->queue) {
        ARRAY_EACH (branch->queue->charged, entry) {
            cell_ensure(branch, entry->flavor, entry->resource)->used = entry->amount;
        }
    }
}

static void sum_up(struct branch *branch, struct branch *root)
{
    branch->root = root;
    add_own_cells(branch);
    for (struct branch *child = branch->child; child; child = child->sibling) {
        sum_up(child, root);
        branch->height = GREATER(branch->height, child->height + 1);
        ARRAY_EACH (child->cells, below) {
            struct cell *cell = cell_ensure(branch, below->flavor, below->resource);
            cell->quota += below->quota - below->kept;
            cell->used += GREATER(below->used - below->kept, 0);
        }
    }
    /* The cells no longer move, so they can be pointed to. */
    for (struct branch *child = branch->child; child; child = child->sibling) {
        ARRAY_EACH (child->cells, below) {
            below->parent = branch_cell(branch, below->flavor, below->resource);
        }
    }
    ARRAY_EACH (branch->cells, cell) {
        cell->branch = branch;
        cell->quota += cell->nominal;
        cell->kept = cell->lending_limit == NO_LIMIT ? 0 : GREATER(cell->quota - cell->lending_limit, 0);
    }
}

void forest_rebuild(struct scheduler *s)
{
    s->forest_stale = false;
    forest_free_cohorts(s);
    MAP_EACH (&s->cohort_terms, at) {
        cohort_named(s, at.key);
    }
    MAP_EACH (&s->queues, at) {
        struct queue *queue = at.value;
        struct branch *branch = &queue->branch;
        *branch = (struct branch){.name = branch->name,
                                  .terms = &queue->terms,
                                  .queue = queue,
                                  .cells = {branch->cells.at, 0, branch->cells.capacity}};
        attach(s, branch);
        if (!branch->parent) {
            sum_up(branch, branch);
        }
        s->work += 100;
    }
    MAP_EACH (&s->cohorts, at) {
        struct branch *cohort = at.value;
        if (!cohort->parent) {
            sum_up(cohort, cohort);
        }
    }
}
