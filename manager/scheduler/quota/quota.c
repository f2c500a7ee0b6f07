/* Kueue's arithmetic: what is available, who borrows, and fair shares. */
#include <math.h>

#include "manager/scheduler/state.h"

struct cell *branch_cell(const struct branch *branch, const struct symbol *flavor,
                         const struct symbol *resource)
{
    ARRAY_EACH (branch->cells, cell) {
        if (cell->flavor == flavor && cell->resource == resource) {
            return cell;
        }
    }
    return NULL;
}

bool branch_is_under(const struct branch *branch, const struct branch *cohort)
{
    while (branch && branch != cohort) {
        branch = branch->parent;
    }
    return branch != NULL;
}

const struct branch *branch_side(const struct branch *branch, const struct branch *other)
{
    while (!branch_is_under(other, branch->parent)) {
        branch = branch->parent;
    }
    return branch;
}

static wide kept_unused(const struct cell *cell)
{
    return GREATER(cell->kept - cell->used, 0);
}

static wide used_of_parent(const struct cell *cell)
{
    return GREATER(cell->used - cell->kept, 0);
}

void queue_charge(struct scheduler *s, struct queue *queue, const struct symbol *flavor,
                  const struct symbol *resource, wide amount)
{
    tally_add(&queue->charged, flavor, resource, amount);
    if (s->forest_stale || !queue->known || !amount) {
        return;
    }
    struct cell *cell = branch_cell(&queue->branch, flavor, resource);
    /* An admission may name a pair that the queue no longer lists. */
    s->forest_stale = !cell;
    for (; cell && amount; cell = cell->parent) {
        wide before = used_of_parent(cell);
        cell->used += amount;
        amount = used_of_parent(cell) - before;
    }
}

void queue_charge_all(struct scheduler *s, struct queue *queue, const struct tally *amounts, int sign)
{
    ARRAY_EACH (*amounts, entry) {
        queue_charge(s, queue, entry->flavor, entry->resource, entry->amount * sign);
    }
}

void queue_charge_listed(struct scheduler *s, struct queue *queue, const struct tally *amounts, int sign)
{
    ARRAY_EACH (*amounts, entry) {
        if (branch_cell(&queue->branch, entry->flavor, entry->resource)) {
            queue_charge(s, queue, entry->flavor, entry->resource, entry->amount * sign);
        }
    }
}

wide cell_headroom(const struct cell *cell)
{
    if (!cell->parent) {
        return cell->quota - cell->used;
    }
    wide above = cell_headroom(cell->parent);
    if (cell->borrowing_limit != NO_LIMIT) {
        above = LESSER(above, cell->quota - cell->kept - used_of_parent(cell) + cell->borrowing_limit);
    }
    return kept_unused(cell) + above;
}

wide cell_available(const struct cell *cell)
{
    wide available = cell_headroom(cell) - cell->withheld;
    return GREATER(available, 0);
}

wide cell_most(const struct cell *cell)
{
    if (!cell->parent) {
        return cell->quota;
    }
    wide most = cell->kept + cell_most(cell->parent);
    return cell->borrowing_limit == NO_LIMIT ? most : LESSER(most, cell->quota + cell->borrowing_limit);
}

/* The root if none does. */
static const struct cell *lowest_that_holds(const struct cell *cell, wide amount)
{
    for (; cell->parent && amount > 0 && cell->used + amount > cell->quota; cell = cell->parent) {
        amount -= kept_unused(cell);
    }
    return cell;
}

int cell_borrow_level(const struct cell *cell, wide amount)
{
    return lowest_that_holds(cell, amount)->branch->height;
}

bool cell_may_preempt_for(const struct scheduler *s, const struct cell *cell, wide amount)
{
    const struct queue_rules *rules = &cell->branch->queue->rules;
    return amount <= cell->nominal || lowest_that_holds(cell, amount)->parent ||
           rules->preempts_while_borrowing || (s->fair_sharing && rules->reclaim != PREEMPT_NEVER);
}

bool branch_borrows(const struct branch *branch, const struct tally *pairs)
{
    ARRAY_EACH (branch->cells, cell) {
        if (cell->used > cell->quota && (!pairs || tally_get(pairs, cell->flavor, cell->resource))) {
            return true;
        }
    }
    return false;
}

static wide borrowed_by(const struct branch *branch, const struct symbol *resource)
{
    wide borrowed = 0;
    ARRAY_EACH (branch->cells, cell) {
        borrowed += cell->resource == resource ? GREATER(cell->used - cell->quota, 0) : 0;
    }
    return borrowed;
}

static wide lendable_to(const struct branch *branch, const struct symbol *resource)
{
    wide lendable = 0;
    ARRAY_EACH (branch->root->cells, pair) {
        const struct cell *cell = NULL;
        for (const struct branch *above = branch->parent; pair->resource == resource && above && !cell;
             above = above->parent) {
            cell = branch_cell(above, pair->flavor, resource);
        }
        lendable += cell ? cell_most(cell) : 0;
    }
    return lendable;
}

double branch_share(const struct branch *branch)
{
    if (!branch->parent || !branch_borrows(branch, NULL)) {
        return 0;
    }
    double weight = branch->terms ? branch->terms->weight : 1;
    double share = 0;
    ARRAY_EACH (branch->cells, cell) {
        wide lendable = cell->used > cell->quota ? lendable_to(branch, cell->resource) : 0;
        if (lendable > 0) {
            double part = 1000 * (double)borrowed_by(branch, cell->resource) / (double)lendable;
            share = GREATER(share, part);
        }
    }
    return weight > 0 ? share / weight : INFINITY;
}

int demand_level(const struct queue *queue, const struct tally *demand)
{
    int level = 0;
    ARRAY_EACH (*demand, entry) {
        const struct cell *cell = branch_cell(&queue->branch, entry->flavor, entry->resource);
        int own = cell ? cell_borrow_level(cell, entry->amount) : 0;
        level = GREATER(level, own);
    }
    return level;
}
