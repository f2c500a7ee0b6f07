/* The one thing to know first about why a job waits. */
#include "common/base/quantity.h"
#include "manager/scheduler/trial.h"

/* Of one resource: what the job needs, and the most that any of its workers has. */
struct comparison {
    wide job_needs;
    wide worker_has;
    int64_t pod_needs;
    int64_t node_has;
    bool some_worker_would_do;
    bool some_node_would_do;
};

static void compare_needs(struct scheduler *s, const struct shape *shape, const struct worker_model *worker,
                          const struct symbol *resource, struct comparison *here)
{
    for (uint32_t set = 0; set < shape->set_count; set++) {
        const struct pod_set *pods = &shape->sets[set];
        int32_t fewest = pods->min_count ? pods->min_count : pods->count;
        int64_t each = fewest ? requests_of(&admitted_on(s, shape, set, worker)->of_node, resource) : 0;
        here->job_needs += (wide)each * fewest;
        here->pod_needs = GREATER(here->pod_needs, each);
    }
}

/* A node that takes no pods for now counts for ROOM_EMPTY, since it may again. */
static void compare_nodes(const struct worker_model *worker, const struct symbol *resource,
                          enum room_view view, struct comparison *here)
{
    int column = worker_column(worker, resource);
    MAP_EACH (&worker->nodes, at) {
        const struct node *node = at.value;
        int64_t has = column < 0           ? 0
                      : view == ROOM_EMPTY ? node->levels[column].allocatable
                      : node->schedulable  ? GREATER(node->levels[column].room, 0)
                                           : 0;
        here->worker_has += has;
        here->node_has = GREATER(here->node_has, has);
    }
}

/* New words if the job lacks this resource on every worker that it may use; else NULL. */
static json_t *lack_of(const struct trial *trial, const struct shape *shape, const struct symbol *resource,
                       enum room_view view)
{
    struct comparison best = {0};
    ARRAY_EACH (trial->queue->workers, each) {
        const struct worker_model *worker = *each;
        if (view == ROOM_NOW ? !place_allowed(trial, shape, worker)
                             : match_worker(trial->s, shape, worker) == WORKER_UNPINNED) {
            continue;
        }
        if (worker->nodes_unknown || worker->elastic || worker->node_pools || !map_size(&worker->nodes)) {
            return NULL;
        }
        struct comparison here = {0};
        compare_needs(trial->s, shape, worker, resource, &here);
        compare_nodes(worker, resource, view, &here);
        best = (struct comparison){here.job_needs,
                                   GREATER(best.worker_has, here.worker_has),
                                   here.pod_needs,
                                   GREATER(best.node_has, here.node_has),
                                   best.some_worker_would_do || here.job_needs <= here.worker_has,
                                   best.some_node_would_do || here.pod_needs <= here.node_has};
        if (best.some_worker_would_do && best.some_node_would_do) {
            return NULL;
        }
    }
    const char *name = resource->text;
    if (!best.job_needs) {
        return NULL;
    }
    if (!best.some_worker_would_do) {
        return jx_textf("needs %s %s, the %s %s", resource_format(name, wide_clamp(best.job_needs)).text,
                        name, view == ROOM_NOW ? "most free on one worker is" : "largest worker has",
                        resource_format(name, wide_clamp(best.worker_has)).text);
    }
    return jx_textf("a pod needs %s %s, the %s %s", resource_format(name, best.pod_needs).text, name,
                    view == ROOM_NOW ? "most free on one node is" : "largest node has",
                    resource_format(name, best.node_has).text);
}

static json_t *first_lack(const struct trial *trial, const struct shape *shape, enum room_view view)
{
    if (!trial->queue->dispatches || shape->split_resource) {
        return NULL;
    }
    /* Devices first. One that no worker has is left to the words about each, which name a setting. */
    for (int devices = 1; devices >= 0; devices--) {
        for (uint32_t set = 0; set < shape->set_count; set++) {
            ARRAY_EACH (shape->sets[set].usual.of_node, request) {
                bool counts =
                    request->resource->extended == devices && workers_may_have(trial->s, request->resource);
                json_t *lack = counts ? lack_of(trial, shape, request->resource, view) : NULL;
                if (lack) {
                    return lack;
                }
            }
        }
    }
    return NULL;
}

json_t *headline_of_size(const struct trial *trial, const struct job *job)
{
    json_auto_t *lack = first_lack(trial, job->shape, ROOM_EMPTY);
    return lack ? jx_textf("can never fit: %s", json_string_value(lack)) : NULL;
}

json_t *headline_of_amounts(const struct trial *trial, const struct job *job)
{
    const struct explanation *why = trial->why;
    const struct shortage *shortage = &why->shortage;
    if (why->lacks_room) {
        json_auto_t *lack = first_lack(trial, job->shape, ROOM_NOW);
        return jx_textf("waits for room: %s",
                        text_or(json_string_value(lack), "too little is free on the nodes that it may use"));
    }
    if (!shortage->cell || (shortage->for_ever && why->lacks_worker)) {
        return NULL;
    }
    const char *name = shortage->cell->resource->text;
    struct quantity_text needs = resource_format(name, wide_clamp(shortage->needs));
    struct quantity_text has = resource_format(name, wide_clamp(shortage->has));
    return shortage->for_ever
               ? jx_textf("can never fit: needs %s %s, its queue can have at most %s", needs.text, name,
                          has.text)
               : jx_textf("waits for quota: needs %s %s, %s available", needs.text, name, has.text);
}

static bool holds_its_room(const struct trial *trial, const struct hold *hold)
{
    ARRAY_EACH (hold->assignments, held) {
        ARRAY_EACH (trial->queue->workers, worker) {
            if ((*held)->seats.count && (*held)->worker == *worker &&
                place_allowed(trial, trial->lane->head->shape, *worker)) {
                return true;
            }
        }
    }
    return false;
}

const struct lane *headline_holder(const struct trial *trial)
{
    const struct explanation *why = trial->why;
    ARRAY_EACH (trial->s->holders, holder) {
        const struct hold *hold = &(*holder)->hold;
        if (*holder != trial->lane &&
            ((why->shortage.withheld && hold->withholds) ||
             (why->lacks_room && !hold->room_set_aside && holds_its_room(trial, hold)))) {
            return *holder;
        }
    }
    return NULL;
}
