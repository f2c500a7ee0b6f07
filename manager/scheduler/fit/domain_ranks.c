/* Places ranks among others that have their domains already, for growth and for replacements. */
#include "manager/scheduler/fit/domain_room.h"

uint32_t rank_runs_anchor(const struct rank_runs *runs)
{
    ARRAY_EACH (*runs, run) {
        if (run->leaf != NO_DOMAIN) {
            return run->leaf;
        }
    }
    return NO_DOMAIN;
}

struct filling {
    struct scheduler *s;
    const struct domain_need *need;
    const struct topology_request *request;
    uint32_t anchor;
    struct rank_runs done; /* The ranks below `rank`. */
    int64_t rank;
    int64_t end;                 /* Of the vacancy that is being filled. */
    const struct rank_run *next; /* The runs from there on. */
    const struct rank_run *last;
};

/* A leaf of the slice of this size that the next rank is in, or NO_DOMAIN if it has none yet. */
static uint32_t leaf_of_slice(const struct filling *filling, int32_t size)
{
    int64_t start = filling->rank - filling->rank % size;
    int64_t rank = filling->rank;
    for (uint32_t i = filling->done.count; rank > start && i-- > 0; rank -= filling->done.at[i].pods) {
        if (filling->done.at[i].leaf != NO_DOMAIN) {
            return filling->done.at[i].leaf;
        }
    }
    rank = filling->end;
    for (const struct rank_run *run = filling->next; rank < start + size && run <= filling->last;
         rank += run++->pods) {
        if (run->leaf != NO_DOMAIN) {
            return run->leaf;
        }
    }
    return NO_DOMAIN;
}

static void keep_within(struct domain_need *part, uint32_t leaf, uint32_t depth)
{
    if (leaf != NO_DOMAIN && depth > part->tree->domains[part->within].depth) {
        part->within = domain_above(part->tree, leaf, depth);
    }
}

/* The next ranks that have the same constraints: up to the end of each slice that has been begun, and then
 * whole slices. */
static struct domain_need next_part(const struct filling *filling)
{
    struct domain_need part = *filling->need;
    int64_t pods = filling->end - filling->rank;
    uint32_t layer = 0;
    if (part.mode == TOPOLOGY_REQUIRED) {
        keep_within(&part, filling->anchor, part.depth);
    }
    for (; layer < filling->request->slices.count; layer++) {
        const struct slice_layer *slice = &filling->request->slices.at[layer];
        uint32_t leaf = leaf_of_slice(filling, slice->size);
        if (leaf == NO_DOMAIN && filling->rank % slice->size == 0) {
            pods -= pods > slice->size ? pods % slice->size : 0;
            break;
        }
        keep_within(&part, leaf, topology_depth_of(&part.tree->topology, slice->level));
        pods = LESSER(pods, slice->size - filling->rank % slice->size);
    }
    domain_need_resize(&part, (int32_t)LESSER(pods, INT32_MAX), layer);
    return part;
}

/* Preferred pods stay as near to the others as there is room. */
static bool seat_part(const struct filling *filling, const struct domain_need *part)
{
    bool is_free = part->mode == TOPOLOGY_PREFERRED && part->within == ROOT_DOMAIN;
    for (uint32_t depth = is_free && filling->anchor != NO_DOMAIN ? part->depth : 0; depth > 0; depth--) {
        struct domain_need near = *part;
        keep_within(&near, filling->anchor, depth);
        if (domain_need_seat(filling->s, &near)) {
            return true;
        }
    }
    return domain_need_seat(filling->s, part);
}

static bool fill_vacancy(struct filling *filling)
{
    const struct seats *seats = &filling->need->assignment->seats;
    while (filling->rank < filling->end) {
        struct domain_need part = next_part(filling);
        uint32_t first = seats->count;
        if (!seat_part(filling, &part)) {
            return false;
        }
        for (const struct seat *seat = seats->at + first; seat < seats->at + seats->count; seat++) {
            ARRAY_ADD(filling->done, (struct rank_run){part.tree->leaf_of[seat->node->position], seat->pods});
        }
        filling->rank += part.pods;
        filling->anchor = filling->anchor == NO_DOMAIN ? rank_runs_anchor(&filling->done) : filling->anchor;
    }
    return true;
}

bool rank_runs_fill(struct scheduler *s, const struct domain_need *need, uint32_t anchor,
                    struct rank_runs *runs)
{
    struct filling filling = {s,
                              need,
                              &need->assignment->shape->sets[need->set].topology,
                              anchor,
                              .next = runs->at,
                              .last = runs->at + runs->count - 1};
    bool filled = true;
    while (filled && filling.next <= filling.last) {
        if (!filling.next->vacant) {
            ARRAY_ADD(filling.done, *filling.next);
            filling.rank += filling.next++->pods;
            continue;
        }
        for (filling.end = filling.rank; filling.next <= filling.last && filling.next->vacant;
             filling.next++) {
            filling.end += filling.next->pods;
        }
        filled = fill_vacancy(&filling);
    }
    free(runs->at);
    *runs = filling.done;
    return filled;
}
