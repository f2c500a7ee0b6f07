/* A Topology, and what a pod set asks of one. */
#pragma once

#include "manager/scheduler/model/values.h"
#include "manager/scheduler/scheduler.h"

/* Depths count from 1, the widest level. Depth 0 is the whole worker. */
struct topology {
    json_t *levels; /* Node labels, the widest first. */
    uint64_t id;    /* Equal for equal levels. */
};

/* Borrows the levels. */
struct topology topology_of(const json_t *levels);
/* 0 if it has no such level. */
uint32_t topology_depth_of(const struct topology *topology, const char *level);
bool topology_ends_in_host(const struct topology *topology);
/* Whether its domains can be added to those of a topology assignment. */
bool topology_continues(const struct topology *topology, const struct topology_assignment *domains);
/* What messages call a level: "rack" for example.com/rack, and "node" for the host name. */
const char *level_noun(const char *level);

enum topology_mode {
    TOPOLOGY_UNASKED, /* Unconstrained if all of its queue's flavors have a topology. */
    TOPOLOGY_EXEMPT,  /* It adds to pods that run without a topology assignment. */
    TOPOLOGY_UNCONSTRAINED,
    TOPOLOGY_PREFERRED,
    TOPOLOGY_REQUIRED,
};

/* Each run of `size` ranks shares a domain of this level. */
struct slice_layer {
    const char *level;
    int32_t size;
};

/* A zeroed one asks nothing. */
struct topology_request {
    enum topology_mode mode;
    const char *level;                 /* The required or preferred one. */
    const char *group;                 /* May be NULL. */
    ARRAY(struct slice_layer) slices;  /* The widest first. */
    struct topology_assignment beside; /* For growth: the domains of the pods that run. */
    json_t *fields;                    /* Owns the strings above. */
    uint64_t id;                       /* Equal for equal requests. */
};

struct topology_request topology_request_from(const struct sched_pod_set *given);
void topology_request_clear(struct topology_request *request);
/* Whether the topology has the request's levels, in an order that can be met. If not, says why. */
bool topology_request_suits(const struct topology_request *request, const struct topology *topology,
                            struct buffer *why);

static inline bool topology_is_asked(const struct topology_request *request)
{
    return request->mode >= TOPOLOGY_UNCONSTRAINED;
}

/* Whether it matters which domains the pods get, so that their nodes must be known beforehand. */
static inline bool topology_constrains(const struct topology_request *request)
{
    return request->mode >= TOPOLOGY_PREFERRED || request->slices.count || request->beside.count;
}
