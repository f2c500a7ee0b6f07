/* Topology-aware seating. A proposal's set whose flavor has a topology chooses its domains as it is seated.
 * Once the job is given the assignment the set is pinned: its domains are fixed, whatever becomes of the
 * flavor and the Topology. */
#pragma once

#include "manager/scheduler/fit/domain_tree.h"
#include "manager/scheduler/fit/room.h"

static inline bool set_chooses_domains(const struct assignment *assignment, uint32_t set)
{
    return assignment->sets[set].topology && !assignment->reservation;
}

static inline bool set_is_pinned(const struct assignment *assignment, uint32_t set)
{
    return assignment->sets[set].domains.count && assignment->reservation;
}

static inline bool set_has_domains(const struct assignment *assignment, uint32_t set)
{
    return set_chooses_domains(assignment, set) || set_is_pinned(assignment, set);
}

/* Lower is better, field by field. */
struct tightness {
    int32_t widened; /* By how many levels preferred domains were too small. */
    int64_t spare;   /* How many more such pods the domains could hold. */
};

/* Whether a proposal has a set for which it matters which domains it gets. */
bool domains_matter(const struct assignment *assignment);
/* Whether it is the single pod of a group, whose domain is chosen with the other set's. */
bool domains_set_leads(const struct assignment *assignment, uint32_t set);
/* Whether a set that chooses domains fits when taken alone, or with the other set of its group. */
bool domains_set_fits(struct scheduler *s, struct assignment *assignment, uint32_t set,
                      struct worker_model *worker, enum room_view view);
/* Over the required and preferred sets, each taken alone. False if one does not fit. */
bool domains_tightness(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                       struct tightness *tightness);
/* Seats all the pods of a set that chooses domains, and of its group, or none. */
bool domains_choose(struct scheduler *s, struct assignment *assignment, uint32_t set);
/* Turns a proposal's seats into topology assignments. Returns false if a set that is placed on trust gets
 * none, and is now to be seated like any other. */
bool domains_pin(struct scheduler *s, struct assignment *assignment);

/* Seats as many of a pinned set's pods as fit in their domains. Returns whether all have seats. */
bool domains_seat_pinned(struct scheduler *s, struct assignment *assignment, uint32_t set);
/* The rows in a pinned set's domains, as a new set. */
bucket_bits *domains_pinned_rows(struct scheduler *s, struct assignment *assignment, uint32_t set);

/* Says what the best domain lacks, for a set that domains_set_fits() refuses. */
void domains_describe_lack(struct buffer *text, struct scheduler *s, struct assignment *assignment,
                           uint32_t set, struct worker_model *worker, enum room_view view);
