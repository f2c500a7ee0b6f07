#include "manager/scheduler/fit/domain_room.h"

/* Of the counts kept for one tree. */
#define MAX_KEPT_BYTES (1 << 20)

struct domain_need domain_need_of(struct scheduler *s, struct assignment *assignment, uint32_t set,
                                  struct worker_model *worker, const struct topology *topology)
{
    const struct topology_request *request = &assignment->shape->sets[set].topology;
    struct domain_need need = {
        .assignment = assignment,
        .worker = worker,
        .tree = domain_tree_of(s, worker, topology),
        .set = set,
        .leader = NO_LEADER,
        .mode = GREATER(request->mode, TOPOLOGY_UNCONSTRAINED),
    };
    need.depth = request->level          ? topology_depth_of(topology, request->level)
                 : request->slices.count ? 1
                                         : need.tree->depth;
    domain_need_resize(&need, assignment_unbound(assignment, set), 0);
    s->work += 10;
    return need;
}

static int32_t round_up(int32_t pods, int32_t size)
{
    return (int32_t)LESSER(((int64_t)pods + size - 1) / size * size, INT32_MAX);
}

void domain_need_resize(struct domain_need *need, int32_t pods, uint32_t first_layer)
{
    const struct topology_request *request = &need->assignment->shape->sets[need->set].topology;
    memset(need->slice_sizes, 0, sizeof(need->slice_sizes));
    need->slice_depth = need->tree->depth;
    need->pods = need->padded = pods;
    for (uint32_t i = request->slices.count; pods && i-- > first_layer;) {
        /* Pods too few for one slice need no more room than they take. */
        int32_t size = LESSER(request->slices.at[i].size, need->padded);
        need->slice_depth = topology_depth_of(&need->tree->topology, request->slices.at[i].level);
        need->slice_sizes[need->slice_depth] = size;
        need->padded = round_up(need->padded, GREATER(size, 1));
    }
}

void pod_fit_of(struct scheduler *s, const struct domain_need *need, uint32_t set, struct pod_fit *fit)
{
    bool possible = pod_need_of(s, need->assignment->shape, set, need->worker, &fit->need);
    fit->suitable = possible ? suitable_rows(s, need->assignment, set, fit->need.pod, need->worker) : NULL;
    fit->allowed = need->allowed;
    fit->view = need->view;
    fit->need.most_per_node = need->one_per_node ? 1 : fit->need.most_per_node;
    s->work += 10;
}

int32_t pod_fit_on(const struct pod_fit *fit, const struct node *node)
{
    if (!fit->suitable || !rows_have(fit->suitable, node->position) ||
        (fit->allowed && !rows_have(fit->allowed, node->position))) {
        return 0;
    }
    return fit->view == ROOM_NOW
               ? pod_need_room(&fit->need, node, INT32_MAX)
               : pod_need_pods(&fit->need, node->levels, offsetof(struct level, allocatable), INT32_MAX);
}

struct party_fit {
    struct pod_fit pod;
    struct pod_fit leader;
    bucket_bits *leader_rows; /* A copy, since only one set's rows can be borrowed at a time; or NULL. */
};

struct counting {
    struct scheduler *s;
    const struct domain_need *need;
    const struct party_fit *pods;
    const struct domain_room *room;
    const struct domain_room *scratch; /* NULL if the room keeps leaves. */
};

static void party_fit_of(struct scheduler *s, const struct domain_need *need, struct party_fit *fit)
{
    fit->leader_rows = NULL;
    if (need->leader != NO_LEADER) {
        pod_fit_of(s, need, (uint32_t)need->leader, &fit->leader);
        fit->leader_rows = xcalloc(need->worker->buckets.count, sizeof(bucket_bits));
        if (fit->leader.suitable) {
            memcpy(fit->leader_rows, fit->leader.suitable, need->worker->buckets.count * sizeof(bucket_bits));
        }
        fit->leader.suitable = fit->leader_rows;
    }
    pod_fit_of(s, need, need->set, &fit->pod);
}

/* How many fewer pods the node holds with the leader on it; -1 if that does not fit. */
static int32_t leader_cost(const struct counting *counting, const struct node *node)
{
    const struct pod_need *leader = &counting->pods->leader.need;
    if (!pod_fit_on(&counting->pods->leader, node)) {
        return -1;
    }
    if (counting->need->leads_alone) {
        return pod_fit_on(&counting->pods->pod, node);
    }
    struct level levels[MAX_COLUMNS];
    struct node with_leader = *node;
    with_leader.levels = memcpy(levels, node->levels, leader->worker->columns.count * sizeof(*levels));
    for (uint32_t i = 0; i < leader->count; i++) {
        levels[leader->columns[i]].room -= leader->amounts[i];
        levels[leader->columns[i]].allocatable -= counting->need->view == ROOM_EMPTY ? leader->amounts[i] : 0;
    }
    counting->s->work += 6;
    return pod_fit_on(&counting->pods->pod, node) - pod_fit_on(&counting->pods->pod, &with_leader);
}

static struct node *cheapest_for_leader(const struct counting *counting, uint32_t leaf, int32_t *least)
{
    const struct domain_tree *tree = counting->need->tree;
    struct node *cheapest = NULL;
    for (uint32_t i = tree->domains[leaf].first; i < tree->domains[leaf].end && (!cheapest || *least); i++) {
        int32_t cost = leader_cost(counting, tree->nodes[i]);
        if (cost >= 0 && (!cheapest || cost < *least)) {
            cheapest = tree->nodes[i];
            *least = cost;
        }
    }
    return cheapest;
}

struct node *domain_leader_node(struct scheduler *s, const struct domain_need *need, uint32_t leaf)
{
    struct party_fit pods;
    int32_t cost = 0;
    party_fit_of(s, need, &pods);
    struct node *node = cheapest_for_leader(&(struct counting){s, need, &pods}, leaf, &cost);
    free(pods.leader_rows);
    return node;
}

struct domain_sum {
    int64_t pods;
    int64_t usable;
};

static void store(const struct counting *counting, const struct domain_counts *counts, uint32_t domain,
                  struct domain_sum sum)
{
    const struct domain_need *need = counting->need;
    int32_t size = need->slice_sizes[need->tree->domains[domain].depth];
    int32_t usable = (int32_t)LESSER(sum.usable, INT32_MAX);
    counts->pods[domain] = (int32_t)LESSER(sum.pods, INT32_MAX);
    counts->usable[domain] = size > 1 && usable > 0 ? usable - usable % size : usable;
}

static int64_t pods_in_leaves(const struct counting *counting, uint32_t first, uint32_t last)
{
    const struct domain_tree *tree = counting->need->tree;
    const struct pod_fit *fit = &counting->pods->pod;
    int64_t pods = 0;
    for (uint32_t i = tree->domains[first].first; fit->suitable && i < tree->domains[last].end; i++) {
        pods += rows_have(fit->suitable, tree->rows[i]) ? pod_fit_on(fit, tree->nodes[i]) : 0;
    }
    counting->s->work += 3 * (uint64_t)(tree->domains[last].end - tree->domains[first].first);
    return pods;
}

static void count_leaf(const struct counting *counting, uint32_t leaf)
{
    int64_t pods = pods_in_leaves(counting, leaf, leaf);
    store(counting, &counting->room->alone, leaf, (struct domain_sum){pods, pods});
    if (counting->pods->leader_rows) {
        int32_t cost = 0;
        pods = cheapest_for_leader(counting, leaf, &cost) ? pods - cost : -1;
        store(counting, &counting->room->led, leaf, (struct domain_sum){pods, pods});
    }
}

/* The leader goes to the child where it costs least. */
static void count_led(const struct counting *counting, uint32_t at, struct domain_sum alone)
{
    const struct domain_room *room = counting->room;
    const struct domain *domain = &counting->need->tree->domains[at];
    struct domain_sum most = {-1, -1};
    for (uint32_t child = domain->first; child < domain->end; child++) {
        if (room->led.pods[child] >= 0) {
            most.pods = GREATER(most.pods, alone.pods - room->alone.pods[child] + room->led.pods[child]);
            most.usable =
                GREATER(most.usable, alone.usable - room->alone.usable[child] + room->led.usable[child]);
        }
    }
    store(counting, &room->led, at, most);
}

static void count_domain(const struct counting *counting, uint32_t at);

/* For a room that keeps no leaves. */
static void count_from_scratch(const struct counting *counting, uint32_t at)
{
    const struct domain_room *room = counting->room;
    const struct domain_room *scratch = counting->scratch;
    const struct domain_tree *tree = counting->need->tree;
    const struct domain *domain = &tree->domains[at];
    if (!counting->pods->leader_rows && counting->need->slice_sizes[tree->depth] <= 1 &&
        domain->first < domain->end) {
        int64_t pods = pods_in_leaves(counting, domain->first, domain->end - 1);
        store(counting, &room->alone, at, (struct domain_sum){pods, pods});
        return;
    }
    count_domain(&(struct counting){counting->s, counting->need, counting->pods, scratch}, at);
    room->alone.pods[at] = scratch->alone.pods[at];
    room->alone.usable[at] = scratch->alone.usable[at];
    room->led.pods[at] = scratch->led.pods[at];
    room->led.usable[at] = scratch->led.usable[at];
}

static void count_domain(const struct counting *counting, uint32_t at)
{
    const struct domain_tree *tree = counting->need->tree;
    const struct domain *domain = &tree->domains[at];
    const struct domain_room *room = counting->room;
    if (domain->depth == tree->depth) {
        count_leaf(counting, at);
        return;
    }
    if (counting->scratch && domain->depth + 1 == tree->depth) {
        count_from_scratch(counting, at);
        return;
    }
    struct domain_sum sum = {0};
    for (uint32_t child = domain->first; child < domain->end; child++) {
        if (tree->changed[child] >= room->as_of) {
            count_domain(counting, child);
        }
        sum.pods += room->alone.pods[child];
        sum.usable += room->alone.usable[child];
    }
    counting->s->work += 1 + (domain->end - domain->first) / 4;
    store(counting, &room->alone, at, sum);
    if (counting->pods->leader_rows) {
        count_led(counting, at, sum);
    }
}

static uint64_t slices_question(const struct domain_need *need)
{
    uint64_t question = 0;
    for (uint32_t depth = 1; depth <= need->tree->depth; depth++) {
        int32_t size = need->slice_sizes[depth];
        question = size > 1 ? hash_mix(question + depth, (uint64_t)size << 8) : question;
    }
    return question;
}

/* Most domains are leaves, and most searches look at those of one domain only. */
static bool keeps_leaves(const struct domain_need *need)
{
    return GREATER(need->depth, need->tree->domains[need->within].depth) == need->tree->depth;
}

static uint64_t room_question(const struct domain_need *need)
{
    uint64_t question = hash_mix(slices_question(need), (uint64_t)keeps_leaves(need) << 1 | need->view);
    question = hash_mix(question + 2 * (uint64_t)need->leads_alone + need->one_per_node,
                        seat_question(need->assignment, need->set));
    for (uint32_t i = 0; need->allowed && i < need->worker->buckets.count; i++) {
        question = hash_mix(question, need->allowed[i]);
    }
    return need->leader == NO_LEADER
               ? question
               : hash_mix(question, seat_question(need->assignment, (uint32_t)need->leader));
}

/* Its cells hold nothing until they are counted. Counts that cannot differ share theirs. */
static struct domain_room *room_new(const struct domain_need *need, bool with_leaves)
{
    size_t domains = need->tree->starts[need->tree->depth + with_leaves];
    size_t to_usable = slices_question(need) ? domains : 0;
    size_t to_led = need->leader == NO_LEADER ? 0 : domains + to_usable;
    size_t bytes = sizeof(struct domain_room) + (to_led + to_usable + domains) * sizeof(int32_t);
    struct domain_room *room = xmalloc(bytes);
    *room = (struct domain_room){.bytes = bytes,
                                 .alone = {room->cells, room->cells + to_usable},
                                 .led = {room->cells + to_led, room->cells + to_led + to_usable}};
    return room;
}

static struct domain_room *kept_room(const struct domain_need *need)
{
    struct domain_tree *tree = need->tree;
    uint64_t question = room_question(need);
    struct domain_room *room = NULL;
    HASH_FIND(hh, tree->rooms, &question, sizeof(question), room);
    if (room) {
        return room;
    }
    while (tree->rooms && tree->room_bytes > MAX_KEPT_BYTES) {
        domain_tree_forget_room(tree);
    }
    room = room_new(need, keeps_leaves(need));
    room->question = question;
    tree->room_bytes += room->bytes;
    HASH_ADD(hh, tree->rooms, question, sizeof(question), room);
    return room;
}

static void count_room(struct scheduler *s, const struct domain_need *need, const struct domain_room *room,
                       bool with_leaves, uint32_t top)
{
    struct party_fit pods;
    party_fit_of(s, need, &pods);
    AUTO_FREE struct domain_room *scratch = with_leaves ? NULL : room_new(need, true);
    count_domain(&(struct counting){s, need, &pods, room, scratch}, top);
    free(pods.leader_rows);
}

const struct domain_room *domain_room_for(struct scheduler *s, const struct domain_need *need)
{
    struct domain_room *room = kept_room(need);
    s->work += 10;
    if (!room->as_of || (need->view == ROOM_NOW && need->tree->changed[ROOT_DOMAIN] >= room->as_of)) {
        count_room(s, need, room, keeps_leaves(need), ROOT_DOMAIN);
        room->as_of = next_serial(s);
    }
    return room;
}

struct domain_room *domain_room_below(struct scheduler *s, const struct domain_need *need, uint32_t top)
{
    if (keeps_leaves(need)) {
        return NULL;
    }
    struct domain_room *room = room_new(need, true);
    count_room(s, need, room, true, top);
    return room;
}
