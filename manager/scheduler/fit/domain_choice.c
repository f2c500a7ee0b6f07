/* Chooses domains from the top down. Required and preferred pods take as few as they can: the roomiest, and
 * for the rest the tightest. Unconstrained pods fill the fullest first, which leaves whole domains to those.
 */
#include <assert.h>

#include "manager/scheduler/fit/domain_room.h"

/* A domain, and what it is given. */
struct allotment {
    uint32_t domain;
    int32_t usable;
    int32_t room; /* In pods, whether or not they make slices. */
    int32_t pods;
    bool leads;
};

struct allotments {
    struct allotment *at;
    uint32_t count;
    uint32_t capacity;
};

struct choice {
    struct scheduler *s;
    const struct domain_need *need;
    const struct domain_room *room;
};

static bool is_tighter(const struct domain_counts *counts, uint32_t a, uint32_t b)
{
    return b == NO_DOMAIN || (counts->usable[a] != counts->usable[b] ? counts->usable[a] < counts->usable[b]
                                                                     : counts->pods[a] < counts->pods[b]);
}

static uint32_t tightest_at(const struct choice *choice, uint32_t depth)
{
    const struct domain_counts *counts = &choice->room->led;
    struct domain_range range = domains_below(choice->need->tree, choice->need->within, depth);
    uint32_t best = NO_DOMAIN;
    for (uint32_t at = range.first; at < range.end; at++) {
        if (counts->usable[at] >= choice->need->padded && is_tighter(counts, at, best)) {
            best = at;
        }
    }
    choice->s->work += 1 + (range.end - range.first) / 8;
    return best;
}

uint32_t domain_tightest(struct scheduler *s, const struct domain_need *need, const struct domain_room *room)
{
    struct choice choice = {s, need, room};
    if (room->led.usable[need->within] < need->padded) {
        return NO_DOMAIN;
    }
    uint32_t best = tightest_at(&choice, need->depth);
    for (uint32_t depth = need->depth;
         best == NO_DOMAIN && need->mode == TOPOLOGY_PREFERRED && depth-- > 0;) {
        best = tightest_at(&choice, depth);
    }
    return best == NO_DOMAIN && need->mode == TOPOLOGY_UNCONSTRAINED ? need->within : best;
}

static int by_domain(const void *left, const void *right)
{
    return COMPARE(((const struct allotment *)left)->domain, ((const struct allotment *)right)->domain);
}

static int fullest_first(const void *left, const void *right)
{
    const struct allotment *a = left;
    const struct allotment *b = right;
    int order = a->usable != b->usable ? COMPARE(a->usable, b->usable) : COMPARE(a->room, b->room);
    return order ? order : by_domain(a, b);
}

static int roomiest_first(const void *left, const void *right)
{
    const struct allotment *a = left;
    const struct allotment *b = right;
    return a->usable != b->usable ? COMPARE(b->usable, a->usable) : fullest_first(a, b);
}

static void add_candidates(const struct choice *choice, struct domain_range range, bool leads,
                           struct allotments *candidates)
{
    const struct domain_room *room = choice->room;
    for (uint32_t at = range.first; at < range.end; at++) {
        if (room->alone.usable[at] || (leads && room->led.usable[at] >= 0)) {
            ARRAY_ADD(*candidates, (struct allotment){at, room->alone.usable[at], room->alone.pods[at]});
        }
    }
    choice->s->work += 1 + (range.end - range.first) / 4;
}

/* Of the candidates from `first` on that hold this many pods, the first with least to spare. */
static uint32_t best_fit(const struct allotments *candidates, uint32_t first, const int32_t *usable,
                         int32_t pods)
{
    uint32_t best = first;
    for (uint32_t i = first + 1; i < candidates->count; i++) {
        int32_t holds = usable[candidates->at[i].domain];
        best = holds >= pods && holds < usable[candidates->at[best].domain] ? i : best;
    }
    return best;
}

/* The first candidate that leaves enough for the other pods when it takes the leader. */
static uint32_t first_to_lead(const struct choice *choice, const struct allotments *candidates, int32_t pods)
{
    int64_t spare = -(int64_t)pods;
    ARRAY_EACH (*candidates, candidate) {
        spare += candidate->usable;
    }
    for (uint32_t i = 0;; i++) {
        assert(i < candidates->count);
        int32_t led = choice->room->led.usable[candidates->at[i].domain];
        if (led >= 0 && candidates->at[i].usable - led <= spare) {
            return i;
        }
    }
}

/* Shares out pods that the candidates are known to hold. Empties the candidates. */
static void share_out(const struct choice *choice, struct allotments *candidates, struct allotment whole,
                      struct allotments *chosen)
{
    bool compact = choice->need->mode != TOPOLOGY_UNCONSTRAINED;
    int32_t left = whole.pods;
    uint32_t leading = UINT32_MAX;
    ARRAY_SORT(*candidates, compact ? roomiest_first : fullest_first);
    choice->s->work += 8 * (uint64_t)candidates->count;
    if (whole.leads) {
        const int32_t *usable = choice->room->led.usable;
        leading = first_to_lead(choice, candidates, left);
        if (compact && usable[candidates->at[leading].domain] >= left) {
            leading = best_fit(candidates, leading, usable, left);
        }
        uint32_t domain = candidates->at[leading].domain;
        ARRAY_ADD(*chosen, (struct allotment){domain, .pods = LESSER(usable[domain], left), .leads = true});
        left -= LESSER(usable[domain], left);
        memmove(candidates->at + leading, candidates->at + leading + 1,
                (--candidates->count - leading) * sizeof(*candidates->at));
    }
    for (uint32_t i = 0; left; i++) {
        assert(i < candidates->count);
        if (compact && candidates->at[i].usable >= left) {
            i = best_fit(candidates, i, choice->room->alone.usable, left);
        }
        int32_t pods = LESSER(candidates->at[i].usable, left);
        if (pods) {
            ARRAY_ADD(*chosen, (struct allotment){candidates->at[i].domain, .pods = pods});
        }
        left -= pods;
    }
    candidates->count = 0;
}

/* Down to the slices' level, the children of all chosen domains compete, which may leave some of those
 * unused. Below it, each domain must keep its share. */
static struct allotments descend(const struct choice *choice, const struct allotments *parents,
                                 struct allotment whole, uint32_t depth)
{
    struct allotments candidates = {0};
    struct allotments chosen = {0};
    bool pooled = depth <= choice->need->slice_depth;
    ARRAY_EACH (*parents, parent) {
        add_candidates(choice, domains_below(choice->need->tree, parent->domain, depth),
                       pooled ? whole.leads : parent->leads, &candidates);
        if (!pooled) {
            share_out(choice, &candidates, *parent, &chosen);
        }
    }
    if (pooled) {
        share_out(choice, &candidates, whole, &chosen);
    }
    free(candidates.at);
    return chosen;
}

static struct allotments choose_leaves(const struct choice *choice, uint32_t top)
{
    const struct domain_need *need = choice->need;
    struct allotment whole = {top, .pods = need->padded, .leads = need->leader != NO_LEADER};
    struct allotments chosen = {0};
    ARRAY_ADD(chosen, whole);
    uint32_t depth = need->tree->domains[top].depth + 1;
    depth = need->mode == TOPOLOGY_UNCONSTRAINED ? GREATER(depth, need->depth) : depth;
    for (; depth <= need->tree->depth; depth++) {
        AUTO_FREE struct allotment *parents = chosen.at;
        chosen = descend(choice, &(struct allotments){parents, chosen.count}, whole, depth);
    }
    ARRAY_SORT(chosen, by_domain);
    return chosen;
}

static int by_pods(const void *left, const void *right)
{
    const struct seat *a = left;
    const struct seat *b = right;
    return a->pods != b->pods ? COMPARE(a->pods, b->pods) : COMPARE(a->node->position, b->node->position);
}

int32_t domain_seat_in_leaf(struct scheduler *s, const struct domain_need *need, uint32_t leaf, int32_t pods)
{
    const struct domain *domain = &need->tree->domains[leaf];
    struct seats vacancies = {0};
    struct pod_fit fit;
    pod_fit_of(s, need, need->set, &fit);
    for (uint32_t i = domain->first; i < domain->end && pods > 0; i++, s->work += 10) {
        struct seat vacancy = {need->tree->nodes[i], need->set, pod_fit_on(&fit, need->tree->nodes[i])};
        if (vacancy.pods && vacancy.node != need->barred) {
            ARRAY_ADD(vacancies, vacancy);
        }
    }
    ARRAY_SORT(vacancies, by_pods);
    int32_t seated = 0;
    for (uint32_t i = 0; i < vacancies.count && seated < pods; i++) {
        struct seat seat = vacancies.at[i];
        seat.pods = LESSER(seat.pods, pods - seated);
        seating_take(s, need->assignment, &fit.need, seat);
        seated += seat.pods;
    }
    free(vacancies.at);
    return seated;
}

static const struct node *seat_leader(struct scheduler *s, const struct domain_need *need, uint32_t leaf)
{
    struct seat seat = {domain_leader_node(s, need, leaf), (uint32_t)need->leader, 1};
    struct pod_fit fit;
    pod_fit_of(s, need, seat.set, &fit);
    seating_take(s, need->assignment, &fit.need, seat);
    return seat.node;
}

bool domain_need_seat_anywhere(struct scheduler *s, const struct domain_need *need)
{
    struct choice choice = {s, need, domain_room_for(s, need)};
    uint32_t top = domain_tightest(s, need, choice.room);
    if (top == NO_DOMAIN) {
        return false;
    }
    AUTO_FREE struct domain_room *below = domain_room_below(s, need, top);
    choice.room = below ? below : choice.room;
    struct allotments leaves = choose_leaves(&choice, top);
    struct domain_need rest = *need;
    ARRAY_EACH (leaves, leaf) {
        const struct node *node = leaf->leads ? seat_leader(s, need, leaf->domain) : NULL;
        rest.barred = node && need->leads_alone ? node : rest.barred;
    }
    /* What pads the last slice is left out. */
    int32_t left = need->pods;
    ARRAY_EACH (leaves, leaf) {
        left -= domain_seat_in_leaf(s, &rest, leaf->domain, LESSER(leaf->pods, left));
    }
    free(leaves.at);
    return !left;
}
