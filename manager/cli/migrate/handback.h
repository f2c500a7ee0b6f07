/* Giving one placed job to MultiKueue without stopping it. Pure.
 *
 * MultiKueue keeps a copy whose worker has a *twin*: an admitted Workload with the name and spec of the
 * manager's, which the copy names as prebuilt. Both must carry MultiKueue's origin. An adopted copy has all
 * that. Any other runs under a Workload that the worker's Kueue made for it, its *own*, and is moved to a
 * twin. Each step follows from what is stored, so the work can be interrupted anywhere. */
#pragma once

#include "common/kinds/kind.h"

/* What is absent is NULL. */
struct handback_view {
    const struct job_kind *kind; /* NULL if Kueue does not manage the Workload's owner. */
    const char *origin;          /* MultiKueue's. */
    const json_t *workload;
    const json_t *job;
    const json_t *copy; /* This and the rest are on the worker. */
    const json_t *twin;
    const json_t *own;
};

enum handback_action {
    HANDBACK_DONE,
    HANDBACK_REFUSE,         /* The job would restart, or be stranded. */
    HANDBACK_WAIT,           /* For the worker's Kueue. */
    HANDBACK_PATCH_WORKLOAD, /* On the manager. */
    HANDBACK_REQUEUE,        /* A patch of that Workload's status. */
    HANDBACK_CREATE_TWIN,
    HANDBACK_APPLY_TO_TWIN, /* Apply the body to its status, as Kueue's own field manager. */
    HANDBACK_PATCH_TWIN,
    HANDBACK_PATCH_COPY,
    HANDBACK_PATCH_OWN,
    HANDBACK_DELETE_OWN,
    HANDBACK_DELETE_COPY, /* It has not started. The body holds DeleteOptions. */
};

struct handback_step {
    enum handback_action action;
    json_t *body;    /* A new reference, or NULL. */
    const char *why; /* Static; with REFUSE and WAIT. */
    /* The copy is yet to be moved to its twin, which the worker's Kueue forbids while it runs. */
    bool moves;
};

/* Whether the Workload has a copy to give back, or may have. */
bool handback_concerns(const json_t *workload);
struct handback_step handback_decide(const struct handback_view *view);
