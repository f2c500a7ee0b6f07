/* Fits and seats the sets of a proposal that choose domains. */
#include "common/base/quantity.h"
#include "manager/scheduler/fit/domain_room.h"

bool domains_matter(const struct assignment *assignment)
{
    for (uint32_t set = 0; assignment->has_topology && set < assignment->shape->set_count; set++) {
        if (set_chooses_domains(assignment, set) &&
            topology_constrains(&assignment->shape->sets[set].topology)) {
            return true;
        }
    }
    return false;
}

/* A set, or the two sets of a group. */
struct party_sets {
    uint32_t main;
    int32_t leader;
};

static struct party_sets party_of(const struct assignment *assignment, uint32_t set)
{
    int32_t other = assignment->shape->sets[set].partner;
    if (other < 0 || !assignment->sets[other].topology) {
        return (struct party_sets){set, NO_LEADER};
    }
    uint32_t first = LESSER(set, (uint32_t)other);
    uint32_t second = GREATER(set, (uint32_t)other);
    return assignment_pods(assignment, second) > assignment_pods(assignment, first)
               ? (struct party_sets){second, (int32_t)first}
               : (struct party_sets){first, (int32_t)second};
}

bool domains_set_leads(const struct assignment *assignment, uint32_t set)
{
    return set_chooses_domains(assignment, set) && party_of(assignment, set).main != set;
}

static struct domain_need need_of(struct scheduler *s, struct assignment *assignment, struct party_sets party,
                                  struct worker_model *worker, enum room_view view)
{
    struct domain_need need =
        domain_need_of(s, assignment, party.main, worker, assignment->sets[party.main].topology);
    need.leader = party.leader;
    need.view = view;
    return need;
}

static const struct topology_request *request_of(const struct domain_need *need)
{
    return &need->assignment->shape->sets[need->set].topology;
}

static void give_back(struct scheduler *s, struct assignment *assignment, uint32_t kept)
{
    struct seats taken = {assignment->seats.at + kept, assignment->seats.count - kept};
    seats_weigh(s, assignment, &taken, -1, assignment->held ? SEATS_HELD : SEATS_PROMISED);
    ARRAY_EACH (taken, seat) {
        assignment->sets[seat->set].seated -= seat->pods;
    }
    assignment->seats.count = kept;
}

/* Confines growth to the required domain of the pods that run. False if that is not known. */
static bool confine_growth(struct scheduler *s, struct domain_need *need)
{
    if (!request_of(need)->beside.count || need->mode != TOPOLOGY_REQUIRED) {
        return true;
    }
    struct rank_runs runs = rank_runs_of(s, need, &request_of(need)->beside);
    uint32_t anchor = rank_runs_anchor(&runs);
    free(runs.at);
    need->within = anchor == NO_DOMAIN ? ROOT_DOMAIN : domain_above(need->tree, anchor, need->depth);
    return anchor != NO_DOMAIN;
}

static bool seat_growth(struct scheduler *s, struct domain_need *need)
{
    struct rank_runs runs = rank_runs_of(s, need, &request_of(need)->beside);
    ARRAY_ADD(runs, (struct rank_run){NO_DOMAIN, need->pods, true});
    bool seated = confine_growth(s, need) && rank_runs_fill(s, need, rank_runs_anchor(&runs), &runs);
    free(runs.at);
    return seated;
}

static bool seat_need(struct scheduler *s, struct domain_need *need)
{
    return request_of(need)->beside.count ? seat_growth(s, need) : domain_need_seat(s, need);
}

/* Counts cannot tell for growth, whose ranks may go in several parts, nor for pods with rules of their own.
 */
static bool fits_when_seated(struct scheduler *s, struct domain_need *need)
{
    if (need->view == ROOM_EMPTY) {
        return confine_growth(s, need) && domain_room_for(s, need)->alone.pods[need->within] >= need->pods;
    }
    struct assignment *assignment = need->assignment;
    struct worker_model *proposed = assignment->worker;
    bool probing = need->worker->probing;
    uint32_t kept = assignment->seats.count;
    assignment->worker = need->worker;
    need->worker->probing = true;
    bool fits = seat_need(s, need);
    give_back(s, assignment, kept);
    need->worker->probing = probing;
    assignment->worker = proposed;
    return fits;
}

#define DOES_NOT_FIT (-1)

static union memo_answer measure_anew(struct scheduler *s, struct domain_need *need)
{
    bool grows = request_of(need)->beside.count > 0;
    if ((grows || need->assignment->shape->has_neighbours) && !fits_when_seated(s, need)) {
        return (union memo_answer){.spare = DOES_NOT_FIT};
    }
    if (grows) {
        return (union memo_answer){.spare = 0};
    }
    const struct domain_room *room = domain_room_for(s, need);
    if (need->mode == TOPOLOGY_UNCONSTRAINED) {
        return (union memo_answer){.spare = room->led.usable[ROOT_DOMAIN] >= need->padded ? 0 : DOES_NOT_FIT};
    }
    uint32_t best = domain_tightest(s, need, room);
    if (best == NO_DOMAIN) {
        return (union memo_answer){.spare = DOES_NOT_FIT};
    }
    return (union memo_answer){.widened = (int32_t)(need->depth - need->tree->domains[best].depth),
                               .spare = room->led.usable[best] - need->padded};
}

static union memo_answer measure(struct scheduler *s, struct assignment *assignment, struct party_sets party,
                                 struct worker_model *worker, enum room_view view)
{
    uint64_t question =
        hash_mix(seat_question(assignment, party.main) + assignment->sets[party.main].topology_id,
                 (uint64_t)assignment_unbound(assignment, party.main) << 1 | view);
    if (party.leader != NO_LEADER) {
        question = hash_mix(question, seat_question(assignment, (uint32_t)party.leader));
    }
    question += assignment->shape->has_neighbours ? hash_mix(assignment->shape->id << 8, party.main) : 0;
    const uint64_t *generation = view == ROOM_NOW ? &worker->domains_generation : &worker->layout_generation;
    union memo_answer answer;
    s->work += 2;
    if (!worker->trees || !memo_recall(&s->memo, question, worker->number, *generation, &answer)) {
        struct domain_need need = need_of(s, assignment, party, worker, view);
        answer = measure_anew(s, &need);
        memo_keep(&s->memo, question, worker->number, *generation, answer);
    }
    return answer;
}

bool domains_set_fits(struct scheduler *s, struct assignment *assignment, uint32_t set,
                      struct worker_model *worker, enum room_view view)
{
    return measure(s, assignment, party_of(assignment, set), worker, view).spare != DOES_NOT_FIT;
}

bool domains_tightness(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                       struct tightness *tightness)
{
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        struct party_sets party = party_of(assignment, set);
        if (!set_chooses_domains(assignment, set) || party.main != set ||
            assignment->shape->sets[set].topology.mode < TOPOLOGY_PREFERRED) {
            continue;
        }
        union memo_answer fit = measure(s, assignment, party, worker, ROOM_NOW);
        if (fit.spare == DOES_NOT_FIT) {
            return false;
        }
        tightness->widened += fit.widened;
        tightness->spare += fit.spare;
    }
    return true;
}

bool domains_choose(struct scheduler *s, struct assignment *assignment, uint32_t set)
{
    if (assignment->sets[set].seated) {
        return assignment->sets[set].seated == assignment_unbound(assignment, set);
    }
    struct domain_need need = need_of(s, assignment, party_of(assignment, set), assignment->worker, ROOM_NOW);
    uint32_t kept = assignment->seats.count;
    if (seat_need(s, &need)) {
        return true;
    }
    give_back(s, assignment, kept);
    return false;
}

static json_t *stored_levels(const struct topology *topology)
{
    return topology_ends_in_host(topology) ? json_pack("[s]", HOSTNAME_LABEL) : jx_ref(topology->levels);
}

static void pin_set(struct scheduler *s, struct assignment *assignment, uint32_t set)
{
    const struct domain_tree *tree = domain_tree_of(s, assignment->worker, assignment->sets[set].topology);
    struct topology_assignment *domains = &assignment->sets[set].domains;
    uint32_t last = NO_DOMAIN;
    domains->levels = stored_levels(&tree->topology);
    ARRAY_EACH (assignment->seats, seat) {
        if (seat->set != set) {
            continue;
        }
        uint32_t leaf = tree->leaf_of[seat->node->position];
        if (leaf == last) {
            domains->domains[domains->count - 1].pods += seat->pods;
        } else {
            topology_assignment_add(domains, domain_values(tree, leaf, domains->levels), seat->pods);
        }
        last = leaf;
        s->work += 20;
    }
}

/* Levels without domains have its template gated, so that it can grow into some. */
static void pin_idle_sets(struct assignment *assignment)
{
    for (uint32_t set = 0; assignment->placed && set < assignment->shape->set_count; set++) {
        struct assigned_set *assigned = &assignment->sets[set];
        if (assigned->idle_topology && !assigned->domains.levels && !assignment->worker->nodes_unknown) {
            assigned->domains.levels = stored_levels(assigned->idle_topology);
        }
    }
}

bool domains_pin(struct scheduler *s, struct assignment *assignment)
{
    bool all = true;
    pin_idle_sets(assignment);
    for (uint32_t set = 0; assignment->has_topology && set < assignment->shape->set_count; set++) {
        if (!assignment->placed || !set_chooses_domains(assignment, set)) {
            continue;
        }
        if (assignment->sets[set].seated) {
            pin_set(s, assignment, set);
        } else {
            assignment->sets[set].topology = NULL;
            all = false;
        }
    }
    return all;
}

static int32_t most_in_one(const struct domain_need *need, const struct domain_room *room, uint32_t depth)
{
    struct domain_range range = domains_below(need->tree, need->within, depth);
    int32_t most = -1;
    for (uint32_t at = range.first; at < range.end; at++) {
        most = GREATER(most, room->led.usable[at]);
    }
    return most;
}

static void describe_best(struct buffer *text, const struct domain_need *need, int32_t pods)
{
    const struct topology_request *request = request_of(need);
    const struct request *main = &need->assignment->shape->sets[need->set].main;
    const char *resource = main->resource->text;
    int32_t wanted = request->beside.count ? need->pods : need->padded;
    if (need->mode != TOPOLOGY_REQUIRED) {
        buffer_printf(text, "%d of %d pods fit", pods, wanted);
        return;
    }
    buffer_printf(text, "%s %s has %s of %s %s", request->beside.count ? "its" : "the best",
                  level_noun(request->level),
                  resource_format(resource, saturating_mul(main->amount, pods)).text,
                  resource_format(resource, saturating_mul(main->amount, wanted)).text,
                  resource_is_gpu(resource) ? "GPUs" : resource);
}

void domains_describe_lack(struct buffer *text, struct scheduler *s, struct assignment *assignment,
                           uint32_t set, struct worker_model *worker, enum room_view view)
{
    struct domain_need need = need_of(s, assignment, party_of(assignment, set), worker, view);
    const struct domain_tree *tree = need.tree;
    if (tree->starts[tree->depth + 1] == 1) {
        buffer_printf(text, "no node has all the labels of its Topology");
        JX_EACH (tree->topology.levels, level) {
            buffer_printf(text, "%s%s", JX_INDEX(level) ? ", " : ", which are ", json_string_value(level));
        }
        return;
    }
    if (!confine_growth(s, &need)) {
        buffer_printf(text, "none of the nodes that its pods run on is ready");
        return;
    }
    int32_t most =
        most_in_one(&need, domain_room_for(s, &need), need.mode == TOPOLOGY_REQUIRED ? need.depth : 0);
    const char *leader = need.leader == NO_LEADER ? NULL : assignment->shape->sets[need.leader].name;
    if (most < 0) {
        buffer_printf(text, "no domain has room for pod set %s, which goes with it", leader);
        return;
    }
    if (most >= need.padded && assignment->shape->has_neighbours) {
        buffer_printf(text, "no domain with room suits its pods' own affinity and anti-affinity");
        return;
    }
    describe_best(text, &need, most);
    ARRAY_EACH (request_of(&need)->slices, layer) {
        buffer_printf(text, " %s %d pods to a %s",
                      layer == request_of(&need)->slices.at ? "in slices of" : "and", layer->size,
                      level_noun(layer->level));
    }
    if (leader) {
        buffer_printf(text, " beside pod set %s", leader);
    }
}
