/* What the files of the ordinary jobs' controller share. */
#pragma once

#include "common/controller/reconciler.h"
#include "manager/jobs/step.h"

/* Remembered about one job. */
struct job_link {
    char *workload_key;
    uint64_t checked;            /* Hash of the job and Workload when they were last found to agree. */
    uint64_t mirrored;           /* Hash of the copy's version whose status was last written. */
    uint64_t writing;            /* What the call under way makes of one of those two. */
    const struct job_news *news; /* The Event that it is worth, or NULL. */
    int64_t unwritten_since_ms;
    /* Why the API server refused the last write for this attempt, to the job or its Workload; or NULL. */
    char *refusal;
    char *refused_attempt;
    char *unqueued; /* Why it can have no Workload, or NULL. */
};

/* All jobs of one kind. */
struct job_source {
    struct owner owner;
    const struct job_kind *kind;
    struct dispatch *dispatch;
    const struct dispatch_env *env;
    struct cache *cache; /* NULL while the kind is not served. */
    struct reconciler *reconciler;
    struct map links;
    struct map splits; /* Of split/entry.h. */
    bool listed;
    bool started;
};

/* owner.c */
extern const struct owner_ops job_owner_ops;
/* A new reference; NULL if the job is absent, being deleted or not Davit's to queue. */
json_t *job_source_get(const struct job_source *source, const char *key);
/* Asks for a reconcile over the job and over its Workload. */
void job_source_touch(struct job_source *source, const char *key, const struct job_link *link);
void job_source_touch_all(struct job_source *source, const char *key_prefix);
uint64_t job_agreement(const json_t *job, const json_t *workload);
/* How the Workload, which may be NULL, stands to its job. Clear it afterwards. */
struct job_fit job_source_fit(const struct job_source *source, const char *key, const json_t *job,
                              const json_t *workload);

/* reconcile.c */
void reconcile_job(void *arg, const char *key);
