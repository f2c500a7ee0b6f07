/* Seats the pods of a job that holds a topology assignment. */
#include "manager/scheduler/fit/domain_room.h"

struct domain_need domain_need_pinned(struct scheduler *s, struct assignment *assignment, uint32_t set)
{
    struct topology stored = topology_of(assignment->sets[set].domains.levels);
    return (struct domain_need){
        assignment, assignment->worker, domain_tree_of(s, assignment->worker, &stored), ROOM_NOW,
        set,        NO_LEADER};
}

struct rank_runs rank_runs_of(struct scheduler *s, const struct domain_need *need,
                              const struct topology_assignment *domains)
{
    struct topology stored = topology_of(domains->levels);
    const struct domain_tree *named = domain_tree_of(s, need->worker, &stored);
    struct rank_runs runs = {0};
    for (size_t i = 0; i < domains->count; i++, s->work += 20) {
        const struct assigned_domain *domain = &domains->domains[i];
        uint32_t leaf = domain_named(named, domain->values);
        if (leaf != NO_DOMAIN) {
            leaf = need->tree->leaf_of[named->nodes[named->domains[leaf].first]->position];
        }
        ARRAY_ADD(runs, (struct rank_run){leaf, GREATER(domain->pods, 0), false, domain->values});
    }
    return runs;
}

static int32_t *by_domain(const struct domain_tree *tree)
{
    return xcalloc(tree->starts[tree->depth + 1], sizeof(int32_t));
}

int32_t *domains_bound(struct scheduler *s, const struct domain_need *need)
{
    const char *text = need->assignment->reservation->bindings;
    json_auto_t *bindings = text ? jx_parse(text, strlen(text), NULL) : NULL;
    int32_t *bound = by_domain(need->tree);
    JX_EACH_KEY (json_object_get(bindings, need->assignment->shape->sets[need->set].name), name, count) {
        const struct node *node = map_get(&need->worker->nodes, name);
        uint32_t leaf = node && node->laid_out ? need->tree->leaf_of[node->position] : NO_DOMAIN;
        if (leaf != NO_DOMAIN) {
            bound[leaf] += (int32_t)LESSER(GREATER(json_integer_value(count), 0), INT32_MAX - bound[leaf]);
        }
        s->work += 50;
    }
    return bound;
}

void domains_count_strays(struct scheduler *s, const struct domain_need *need, const struct rank_runs *runs,
                          const int32_t *bound)
{
    struct assignment *assignment = need->assignment;
    struct assigned_set *set = &assignment->sets[need->set];
    AUTO_FREE int32_t *counted = by_domain(need->tree);
    int64_t inside = assignment->reservation->bindings ? 0 : INT32_MAX;
    ARRAY_EACH (*runs, run) {
        if (run->leaf != NO_DOMAIN) {
            int32_t pods = LESSER(run->pods, bound[run->leaf] - counted[run->leaf]);
            counted[run->leaf] += pods;
            inside += pods;
        }
    }
    assignment_tally_unbound(s, assignment, need->worker, &need->worker->promised, -1);
    set->bound_inside = (int32_t)LESSER(inside, INT32_MAX);
    set->strays_counted = true;
    assignment_tally_unbound(s, assignment, need->worker, &need->worker->promised, 1);
}

/* The manager's own nodes do not report these pods, which may be running: they count even where they would
 * not fit now. */
static int32_t seat_regardless(struct scheduler *s, const struct domain_need *need, uint32_t leaf,
                               int32_t pods)
{
    struct pod_fit fit;
    pod_fit_of(s, need, need->set, &fit);
    struct node *node = need->tree->nodes[need->tree->domains[leaf].first];
    pods = pod_need_pods(&fit.need, node->levels, offsetof(struct level, allocatable), pods);
    if (pods) {
        seating_take(s, need->assignment, &fit.need, (struct seat){node, need->set, pods});
    }
    return pods;
}

bool domains_seat_pinned(struct scheduler *s, struct assignment *assignment, uint32_t set)
{
    struct domain_need need = domain_need_pinned(s, assignment, set);
    struct rank_runs runs = rank_runs_of(s, &need, &assignment->sets[set].domains);
    AUTO_FREE int32_t *present = need.worker->own ? by_domain(need.tree) : domains_bound(s, &need);
    domains_count_strays(s, &need, &runs, present);
    int32_t wanted = GREATER(assignment_unbound(assignment, set) - assignment->sets[set].seated, 0);
    ARRAY_EACH (assignment->seats, seat) {
        uint32_t leaf = need.tree->leaf_of[seat->node->position];
        if (seat->set == set && leaf != NO_DOMAIN) {
            present[leaf] += LESSER(seat->pods, INT32_MAX - present[leaf]);
        }
    }
    ARRAY_EACH (runs, run) {
        if (run->leaf == NO_DOMAIN) {
            continue;
        }
        int32_t there = LESSER(present[run->leaf], run->pods);
        int32_t lacking = LESSER(run->pods - there, wanted);
        int32_t seated = lacking ? domain_seat_in_leaf(s, &need, run->leaf, lacking) : 0;
        if (need.worker->own && seated < lacking) {
            seated += seat_regardless(s, &need, run->leaf, lacking - seated);
        }
        present[run->leaf] -= there;
        wanted -= seated;
    }
    free(runs.at);
    return !wanted;
}

bucket_bits *domains_pinned_rows(struct scheduler *s, struct assignment *assignment, uint32_t set)
{
    struct domain_need need = domain_need_pinned(s, assignment, set);
    struct rank_runs runs = rank_runs_of(s, &need, &assignment->sets[set].domains);
    bucket_bits *rows = xcalloc(need.worker->buckets.count, sizeof(*rows));
    ARRAY_EACH (runs, run) {
        const struct domain *leaf =
            run->leaf == NO_DOMAIN ? &(struct domain){0} : &need.tree->domains[run->leaf];
        for (uint32_t i = leaf->first; i < leaf->end; i++, s->work++) {
            rows_add(rows, need.tree->nodes[i]->position);
        }
    }
    free(runs.at);
    return rows;
}
