#include "manager/scheduler/fit/best_fit.h"

#include <math.h>

#include "manager/scheduler/fit/domains.h"
#include "manager/scheduler/fit/neighbours.h"
#include "manager/scheduler/fit/stays.h"
#include "manager/scheduler/state.h"

/* A node's cost is the share of it that is unused, from 0 to 1, plus these. */
#define COST_OF_WHOLE_NODE 100.0
#define COST_OF_HELD_NODE 1000.0
/* For each doubling of the time until the node is empty; and for each halving, if the job ends sooner. */
#define COST_OF_OUTLASTING (1.0 / 8)
#define COST_OF_ENDING_EARLY (1.0 / 32)
/* Times that differ by less count as alike. */
#define TIME_GRAIN_MS 60000.0
#define FEW_NODES 8

struct fitting {
    struct scheduler *s;
    struct assignment *assignment;
    struct worker_model *worker;
    double (*cost_of)(const struct fitting *fitting, struct node *node);
    struct pod_need pod_need;
    int column; /* Of the set's main resource. */
    int64_t ends_by_ms;
    uint64_t held_mark;
    double held_cost;
};

struct vacancy {
    struct node *node;
    uint32_t kinds;
    double cost;
};

static int by_cost(const void *left, const void *right)
{
    const struct vacancy *a = left;
    const struct vacancy *b = right;
    int order = COMPARE(a->kinds, b->kinds);
    order = order ? order : COMPARE(a->cost, b->cost);
    return order ? order : COMPARE(a->node->position, b->node->position);
}

static bool is_whole(const struct level *level)
{
    return level->room >= GREATER(level->allocatable, 1);
}

static double cost_of_timing(const struct fitting *fitting, struct node *node)
{
    int64_t now_ms = fitting->s->wall_ms;
    int64_t empty_by_ms = stays_end_ms(node);
    if (!empty_by_ms) {
        return 0;
    }
    /* A job without a limit would keep a node from coming free on time. */
    if (!fitting->ends_by_ms) {
        return 1;
    }
    double doublings = log2(((double)(fitting->ends_by_ms - now_ms) + TIME_GRAIN_MS) /
                            ((double)GREATER(empty_by_ms - now_ms, 0) + TIME_GRAIN_MS));
    return doublings > 0 ? doublings * COST_OF_OUTLASTING : -doublings * COST_OF_ENDING_EARLY;
}

static double cost_of_packing(const struct fitting *fitting, struct node *node)
{
    const struct level *level = &node->levels[fitting->column];
    double cost = node->mark == fitting->held_mark ? fitting->held_cost : 0;
    if (is_whole(level)) {
        /* The smaller ones first. */
        return cost + COST_OF_WHOLE_NODE - 1 / (double)level->allocatable;
    }
    return cost + (double)level->room / (double)GREATER(level->allocatable, 1) +
           cost_of_timing(fitting, node);
}

/* Less, the more of one pod would fit today. */
static double cost_of_waiting(const struct fitting *fitting, struct node *node)
{
    const struct pod_need *pod_need = &fitting->pod_need;
    double pods = INT32_MAX;
    for (uint32_t i = 0; i < pod_need->count; i++) {
        const struct level *level = &node->levels[pod_need->columns[i]];
        pods = LESSER(pods, (double)(level->free - level->promised) / (double)pod_need->amounts[i]);
    }
    return -pods;
}

/* Few pods need only the best few nodes, which spares a sort. */
static void add_vacancy(struct vacancy *best, uint32_t *count, uint32_t most, struct vacancy vacancy)
{
    uint32_t place = *count;
    for (; place > 0 && by_cost(&vacancy, &best[place - 1]) < 0; place--) {
        if (place < most) {
            best[place] = best[place - 1];
        }
    }
    if (place < most) {
        best[place] = vacancy;
        *count = LESSER(*count + 1, most);
    }
}

/* The nodes that hold a pod, best first; at least as many as `pods`, if there are. Returns their number. */
static uint32_t list_vacancies(const struct fitting *fitting, uint32_t set, int32_t pods,
                               struct vacancy *found)
{
    struct worker_model *worker = fitting->worker;
    const bucket_bits *suitable =
        suitable_rows(fitting->s, fitting->assignment, set, fitting->pod_need.pod, worker);
    uint32_t count = 0;
    for (uint32_t i = 0; i < worker->buckets.count; i++) {
        bucket_bits left =
            bucket_may_hold(&fitting->pod_need, worker->buckets.at[i].most_room) ? suitable[i] : 0;
        for (; left; left &= left - 1, fitting->s->work += 2) {
            struct node *node = worker->rows.at[i * BUCKET_SIZE + (uint32_t)__builtin_ctz(left)];
            if (!pod_need_room(&fitting->pod_need, node, 1)) {
                continue;
            }
            /* Plain nodes still fill first. */
            struct vacancy vacancy = {node, node->kinds, fitting->cost_of(fitting, node)};
            if (pods <= FEW_NODES) {
                add_vacancy(found, &count, (uint32_t)pods, vacancy);
            } else {
                found[count++] = vacancy;
            }
        }
    }
    if (pods > FEW_NODES) {
        qsort(found, count, sizeof(*found), by_cost);
        fitting->s->work += 20 * (uint64_t)count;
    }
    return count;
}

/* The set's own seats are among the vacancies, so all its pods find one again. */
static void reseat_set(struct fitting *fitting, uint32_t set)
{
    struct scheduler *s = fitting->s;
    struct assignment *assignment = fitting->assignment;
    struct worker_model *worker = assignment->worker;
    int32_t pods = assignment->sets[set].seated;
    fitting->column = worker_column(worker, assignment->shape->sets[set].main.resource);
    if (!pods || fitting->column < 0 || set_has_domains(assignment, set) ||
        neighbours_bind(assignment, set) ||
        !pod_need_of(s, assignment->shape, set, worker, &fitting->pod_need)) {
        return;
    }
    seating_vacate_set(s, assignment, set);
    AUTO_FREE struct vacancy *vacancies =
        xcalloc(pods <= FEW_NODES ? FEW_NODES : worker->rows.count, sizeof(*vacancies));
    uint32_t count = list_vacancies(fitting, set, pods, vacancies);
    for (uint32_t i = 0; i < count && pods; i++) {
        int32_t here = pod_need_room(&fitting->pod_need, vacancies[i].node, pods);
        seating_take(s, assignment, &fitting->pod_need, (struct seat){vacancies[i].node, set, here});
        pods -= here;
    }
}

static void reseat(struct fitting *fitting)
{
    for (uint32_t set = 0; set < fitting->assignment->shape->set_count; set++) {
        reseat_set(fitting, set);
    }
}

void best_fit_tighten(struct scheduler *s, struct assignment *assignment, int64_t ends_by_ms,
                      const struct lane *lane)
{
    const struct lane *holder = assignment->worker->holder;
    struct fitting fitting = {s,
                              assignment,
                              assignment->worker,
                              cost_of_packing,
                              .ends_by_ms = ends_by_ms,
                              .held_mark = next_serial(s)};
    if (holder && holder != lane) {
        fitting.held_cost =
            forecast_is_in_time(&holder->hold.forecast, ends_by_ms) ? -COST_OF_HELD_NODE : COST_OF_HELD_NODE;
        ARRAY_EACH (holder->hold.assignments, held) {
            ARRAY_EACH ((*held)->seats, seat) {
                seat->node->mark = fitting.held_mark;
            }
        }
    }
    reseat(&fitting);
}

void best_fit_nearest(struct scheduler *s, struct assignment *assignment)
{
    reseat(&(struct fitting){s, assignment, assignment->worker, cost_of_waiting});
}

double best_fit_cost(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                     int64_t ends_by_ms)
{
    const struct shape *shape = assignment->shape;
    struct fitting fitting = {s,
                              assignment,
                              worker,
                              cost_of_packing,
                              .column = worker_column(worker, shape->main_resource),
                              .ends_by_ms = ends_by_ms,
                              .held_mark = next_serial(s)};
    struct vacancy best;
    uint32_t set = 0;
    for (uint32_t other = 1; other < shape->set_count; other++) {
        set = pod_size_compare(&shape->sets[other], &shape->sets[set]) > 0 ? other : set;
    }
    if (fitting.column < 0 || !pod_need_of(s, shape, set, worker, &fitting.pod_need) ||
        !list_vacancies(&fitting, set, 1, &best)) {
        return 0;
    }
    if (!is_whole(&best.node->levels[fitting.column])) {
        return best.cost;
    }
    uint32_t whole = 0;
    ARRAY_EACH (worker->rows, row) {
        whole += is_whole(&(*row)->levels[fitting.column]);
    }
    s->work += worker->rows.count;
    return COST_OF_WHOLE_NODE + whole;
}
