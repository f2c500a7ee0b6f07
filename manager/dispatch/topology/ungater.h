/* Sends a copy's Pods to the domains of its topology assignment. Reports tell when some wait; the Pods
 * themselves are read from the worker, because only that is sure to show every earlier write.
 *
 * A job that runs on the manager is tended alike, with the Pods that manager/own_cluster watches.
 *
 * pods.c lists them, decide.c decides, reconcile.c acts, and batch.c writes. Listing and writing never
 * overlap. */
#pragma once

#include "manager/dispatch/internal.h"

enum {
    /* One after another, a thousand Pods on a distant worker would take a minute. */
    UNGATER_LANES = 8
};

struct ungater_pods {
    json_t *by_set;  /* Arrays of slim Pods; NULL until a listing begins. */
    char *next_page; /* The token that continues it; NULL once it is complete. */
    size_t count;
    uint64_t basis; /* A hash of what the report said of them as it began. */
    int64_t began_ms;
    bool used;
    bool left_to_kueue;    /* The worker's Kueue has a topology of its own for some. */
    bool confined;         /* They can run only in the domains that they began with. */
    bool has_placeholders; /* YuniKorn keeps room for them with Pods of its own. */
};

struct ungater_lane {
    struct ungater *ungater;
    struct kube_call *call;
    json_t *write;
};

struct ungater {
    struct dispatch *dispatch;
    struct tracked *tracked;
    struct ungater_pods pods;

    json_t *writes; /* Yet to be sent, the next last: {"method", "path", "body", "then"?: another}. */
    struct ungater_lane lanes[UNGATER_LANES];
    int64_t paused_until_ms; /* No listing begins before this. */
    char *last_written;      /* The newest resourceVersion that a patch has given a Pod, or NULL. */
    int64_t last_written_ms;
    char *refusal; /* The worker's words, if it refused the last listing or write. */

    int64_t waiting_since_ms; /* Since when Pods have waited with none written to; 0 if none waits. */
    int64_t lost_since_ms;    /* Since when a domain has been past replacing; 0 if none is. */
    json_t *replacement;      /* An admission that is being stored, */
    char *replacement_cause;  /* and what to say once it is. */
    char *domains_sent_for;   /* The Workload's resourceVersion in the last write of domains, or NULL. */
};

/* pods.c */
/* Whether ungater->pods is complete and current. If not, that is under way, and `called` says whether with
 * this reconcile's call. */
bool ungater_list(struct ungater *ungater, const struct reconcile *reconcile, bool *called);
void ungater_forget_pods(struct ungater *ungater);

/* batch.c */
struct ungating;
void ungater_send(struct ungater *ungater, const struct ungating *ungating, const char *namespace);
bool ungater_is_sending(const struct ungater *ungater);
void ungater_cancel(struct ungater *ungater);
void ungater_pause(struct ungater *ungater, int64_t delay_ms);
/* Notes a refusal, or pauses for as long as a failure calls for. */
void ungater_note_failure(struct ungater *ungater, const struct error *err);
