/* Whether an admitted job's pods are ready, and whether it is stalled: one judgement for all kinds, from the
 * Pods that its worker reports. Where none can be seen it goes by the job's status. Pure. */
#pragma once

#include "common/base/jx.h"
#include "common/observer/copy_report.h"

/* Each includes those before it. */
enum trouble {
    TROUBLE_NONE,
    TROUBLE_UNREADY,     /* A pod runs, but is not ready. */
    TROUBLE_STUCK,       /* A pod cannot run. */
    TROUBLE_UNSCHEDULED, /* A pod has no node, or there is none though the job asks for some. */
    TROUBLE_REFUSED,     /* The worker does not let its pods be made. */
    TROUBLES,
};

enum {
    /* Controllers make a job's pods one by one, so what they show for less than this says little. */
    STALL_SETTLE_MS = 3000
};

/* What has been seen of one attempt. It starts zeroed. Times are wall-clock. */
struct stall {
    enum trouble trouble;
    /* Since when the trouble has been at least this bad, with no progress; for TROUBLE_NONE, since when there
     * has been none. 0 stands for ever since the job was free to start. */
    int64_t since_ms[TROUBLES];
    int64_t progress;
    int64_t backoff_ms; /* How long its controller may wait before it tries a failed pod again. */
    /* The present refusal: when it was first seen, its last Event's time, and until when that is believed. */
    int64_t refused_since_ms;
    int64_t refusal_at_ms;
    int64_t refusal_lapses_ms;
    int64_t in_sight_since_ms; /* When its worker last came back. The first that is heard may be old. */
    bool observed;
    bool blinded; /* Its worker has been out of sight since. */
    bool by_status;
    bool ready;
    bool lost_node;       /* As in the view. */
    bool has_run;         /* Moving it would throw work away. */
    bool waits_for_quota; /* It is refused only because the worker's own quota is used up. */
    int64_t ready_in_ms;  /* Above 0: it counts as ready then, if nothing changes. */
};

struct stall_view {
    const struct pod_summary *pods;
    bool pods_show; /* Any that it has would be in the report. */
    bool ready_by_status;
    bool serves;             /* One ready pod is enough. */
    bool lost_node;          /* One that it had pods on is gone or not ready, and it has lacked pods since. */
    bool gated;              /* Its pods wait for the manager to ungate them. */
    bool started;            /* It is stored that it has been ready. */
    int64_t granted;         /* Pods, over all its sets. */
    int64_t needed;          /* How many of those its remaining work can use. */
    int64_t copy_created_ms; /* By the worker's clock; 0 if it shows none. */
    int64_t wall_ms;
};

void stall_observe(struct stall *stall, const struct stall_view *view);
/* For a copy that is only now asked for pods: it was not to blame for having none. */
void stall_restart(struct stall *stall, int64_t wall_ms);
/* The worker's words for what is in the way, as ": words"; or "". A new string. */
char *stall_cause(const struct pod_summary *pods);
