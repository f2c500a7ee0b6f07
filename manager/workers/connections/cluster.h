/* One registered cluster, as the files of this folder share it. Events only ask for a review; the review
 * brings the connection, the roster and the agent's Secret in line with what is known. */
#pragma once

#include "common/controller/reconciler.h"
#include "common/observer/observer.h"
#include "manager/workers/connections/clusters.h"
#include "manager/workers/connections/delivery.h"
#include "manager/workers/connections/intake.h"
#include "manager/workers/connections/link.h"
#include "manager/workers/connections/turnstile.h"
#include "manager/workers/state/feed.h"

enum agent_record {
    AGENT_UNKNOWN,
    AGENT_HEARD,
    AGENT_MISSED, /* The manager stepped in, and has heard none since. */
};

struct clusters {
    struct clusters_options options;
    const struct clock *clock;
    struct credentials *credentials;
    struct reconciler *status;
    struct map by_name;
    struct probe *own_probe; /* Until the manager's own identity is known. */
    char *own_identity;
    char *own_address;
    struct intake *intake;
    struct turnstile connecting;
    struct turnstile observing;
    int64_t agent_arrived_ms; /* When a worker last gained an agent. */
    struct timer *start;
};

struct cluster {
    struct clusters *all;
    const char *name;
    json_t *object; /* Its MultiKueueCluster, as last seen. */
    bool removed;
    struct timer *review;
    struct link link;
    struct turnstile_turn *connecting; /* Until the first probe is decided. */
    char *edition;             /* Of the Secret that the link was last given; NULL for other sources. */
    json_t *spare_credentials; /* The last good ones, for a while after they vanished. */
    int64_t spare_until_ms;

    char *identity;  /* Which cluster this name stands for; NULL if not known, or if another name does. */
    char *agent_uid; /* What its agent's certificate must say; NULL without an identity. */
    struct fault duplicate; /* Why the cluster that answers may not have this name. */
    struct delivery *delivery;
    char *agent_namespace;
    struct observer *observer;        /* While no agent reports. */
    struct turnstile_turn *observing; /* Until the observer has listed everything. */

    /* Monotonic times, or 0. */
    int64_t usable_since_ms;
    int64_t unobserved_since_ms; /* It has been usable but not fresh since. */

    enum agent_record agent;
};

/* A usable cluster that is not fresh for this long is inactive. Shorter gaps are relists and handovers. */
enum {
    UNOBSERVED_PATIENCE_MS = 7000
};

/* cluster.c */
struct cluster *cluster_new(struct clusters *all, const json_t *object);
void cluster_free(struct cluster *cluster);
/* NULL means that it was deleted. */
void cluster_set_object(struct cluster *cluster, const json_t *object);
void cluster_touch(struct cluster *cluster);
/* Why it cannot be used; the reason is NULL if it can, or if that is not known yet. */
const struct fault *cluster_fault(const struct cluster *cluster);
/* NULL if the annotation is malformed. */
const char *cluster_agent_namespace(const struct cluster *cluster);
/* As roster_report(), and counted. */
json_t *cluster_report(struct cluster *cluster, enum report_source source, const char *text, size_t length,
                       struct error *err);

/* status.c. A reconcile_fn whose argument is the clusters. */
void cluster_write_status(void *arg, const char *name);
