/* What the manager has decided and learned about a HyperJob, kept in one annotation so that one write
 * commits it:
 *
 * {"version": 1, "uid": the HyperJob's,
 *  "splits":     {replicatedJob: [pods of the stretched task, ...]},
 *  "placements": {part: as manager/hyperjob/lifecycle.h describes},
 *  "results":    {part: as progress_result() gives it},
 *  "finished"?:  {part: {"hash": of its template, "tasks": as finished.h describes}}}
 *
 * While it holds admissions it is stored as version 2, which spells each resource and flavor once:
 *
 *  "charges":   [[resource, flavor], ...]
 *  "admission": [ClusterQueue, [pod set, count, position in "charges", usage, position, usage, ...], ...]
 *
 * If one has a topology assignment it is version 3, where a placement may also have:
 *
 *  "topology": {pod set: its topologyAssignment}
 */
#pragma once

#include "manager/hyperjob/parts/layout.h"

/* A new record, which is empty if the annotation is absent or came with a copy of another HyperJob. NULL if
 * it is unreadable: starting afresh could run a part twice. */
json_t *record_read(const json_t *object, struct error *err);
/* A new string, for the annotation. */
char *record_text(const json_t *record);
/* Whether any part has a worker, has finished some of its work, or has ended. */
bool record_started(const json_t *record);

/* The lengths of the longest names that a placement may hold. */
struct record_names {
    size_t cluster_queue;
    size_t flavor;
    size_t flavors; /* How many there are. */
    size_t worker;
    bool has_topology; /* Whether it may hold topology assignments, and so the names of nodes. */
};
/* About the most bytes that the record takes: while every part is admitted, or once all have ended. */
size_t record_bytes(const struct layout *layout, struct record_names names);
