/* The job kinds Davit knows, and all that the rest of the program asks about a job. Nothing here does I/O.
 * Functions that return JSON give a new reference. */
#pragma once

#include "common/base/jx.h"
#include "common/kinds/needs.h"

struct kind_hooks;

struct job_kind {
    const char *api_version;
    const char *name;
    const char *resource;
    const char *managed_by_path; /* NULL for a kind that exists only as a copy, such as a Volcano Job. */
    const char *suspend_path;
    const struct kind_hooks *hooks;
};

/* The table holds the built-in kinds, then those added by kinds_add(). */
size_t kinds_count(void);
const struct job_kind *kinds_at(size_t index);
const struct job_kind *kinds_find(const char *api_version, const char *name);
/* Adds a kind from the operator's description (docs/kinds.md), for the life of the process. */
bool kinds_add(const json_t *description, struct error *err);
/* The resource of anything that copy_build() makes, PodGroups included; NULL if unknown. */
const char *kinds_resource_of(const char *api_version, const char *name);

/* Other objects on the manager that a job refers to, such as a TrainJob's runtime. */
struct kind_lookup {
    const json_t *(*find)(void *arg, const char *kind, const char *namespace, const char *name);
    void *arg;
};

/* As size_limits_check(), for the job and what its pods are made from. */
bool job_check_size(const struct job_kind *kind, const json_t *job, const json_t *old,
                    const struct kind_lookup *lookup, struct error *err);
/* A Workload's spec.podSets: the pods that the operator really creates. Errors name the field;
 * ERROR_NOT_FOUND means that something the job refers to is missing for now. */
json_t *job_pod_sets(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                     struct error *err);
/* Adds what a worker must offer, the kind's own API first. Errors are as above. */
bool job_needs(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
               struct needs *needs, struct error *err);
/* The pod PriorityClass that the kind's own field or its first pod set names, borrowed; or NULL. */
const char *job_priority_class(const struct job_kind *kind, const json_t *job, const json_t *pod_sets);
/* The ConfigMaps, Secrets and ResourceClaimTemplates that its pods name, each once:
 * [{"kind": "Secret", "resource": "secrets", "name", "optional": bool}, ...]. */
json_t *job_dependencies(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                         struct error *err);
/* The PersistentVolumeClaims that its pods name and that outlast a suspension, as {name: whether a pod may
 * write to it}; NULL if none. */
json_t *job_claims(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup);
/* The same for any value that holds pod templates. */
json_t *claims_in(const json_t *value);
/* Those that its operator makes and keeps while it is suspended, as {name: whether it goes with the job};
 * NULL if none. job_claims() has them too. */
json_t *job_made_claims(const struct job_kind *kind, const json_t *job);
bool kind_makes_claims(const struct job_kind *kind);
/* For each pod set that names claims, claims_in() its template; NULL if none does. */
json_t *job_mounts(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup);

/* The kind of the job that made this one, as a JobSet makes Jobs; else NULL. Such a child is never queued. */
const struct job_kind *job_parent_kind(const json_t *job);
/* The same, or an external kind (external.h), of which only the names are set. */
const struct job_kind *job_quota_holder_kind(const json_t *job);
static inline bool job_is_child(const json_t *job)
{
    return job_quota_holder_kind(job) != NULL;
}

/* Whether its managedBy hands it to Davit, to be run on a worker. */
bool job_is_delegated(const struct job_kind *kind, const json_t *job);
/* Whether Davit may queue it although it names no queue: no other controller runs it, and it has pods of its
 * own. */
bool job_is_claimable(const struct job_kind *kind, const json_t *job);
/* The Workload that the job names as its own, or NULL. */
const char *job_prebuilt(const json_t *job);
/* Whether its running copy follows a change in the number of its pods. */
bool job_is_elastic(const struct job_kind *kind, const json_t *job);

enum job_outcome {
    JOB_UNFINISHED,
    JOB_SUCCEEDED,
    JOB_FAILED,
};

struct job_state {
    enum job_outcome outcome;
    bool has_pods;
    bool pods_ready;          /* Those that are due. Only for where the Pods themselves cannot be seen. */
    int64_t finished_wall_ms; /* 0 if the status does not say. */
    char message[256];        /* Why it ended. */
};

/* What `status`, the job's own or its copy's, says of this job. */
struct job_state job_state(const struct job_kind *kind, const json_t *job, const json_t *status);
/* A Workload's status.reclaimablePods; NULL if none. Pass the copy's status where there is one: the
 * original's counters may include work that a copy which could not resume does again. */
json_t *job_reclaimable(const struct job_kind *kind, const json_t *job, const json_t *status,
                        const json_t *pod_sets);
/* How long after it ends Davit must delete the original; -1 if never, or if another controller does. */
int64_t job_ttl_ms(const struct job_kind *kind, const json_t *job);
/* Its activeDeadlineSeconds, wherever the kind has that; 0 if it has none. */
int64_t job_deadline_s(const struct job_kind *kind, const json_t *job);
/* Whether the pods of this set may have work left although the job has ended. */
bool job_pods_run_on(const struct job_kind *kind, const json_t *job, const char *pod_set);
bool job_suspended(const struct job_kind *kind, const json_t *job);
void job_set_suspended(const struct job_kind *kind, json_t *job, bool suspended);
/* Keeps an original's pods from running where an operator makes them despite its managedBy, or undoes that.
 */
void job_set_gated(const struct job_kind *kind, json_t *job, bool gated);

/* "Infos" are what an admission adds to each pod set, by its name:
 * {"main": {"count": 3, "nodeSelector": {}, "tolerations": [], "labels": {}, "annotations": {}}}.
 * The count is present only when fewer pods were admitted than asked for. */
bool job_apply_infos(const struct job_kind *kind, json_t *job, const json_t *infos,
                     const struct kind_lookup *lookup, struct error *err);
/* Undoes job_apply_infos() from the Workload's pod sets. */
void job_restore(const struct job_kind *kind, json_t *job, const json_t *pod_sets);

/* These give a whole status that the manager's API server accepts on top of the job's stored one. */
/* Shows the copy's status. */
json_t *job_status_mirrored(const struct job_kind *kind, const json_t *job, const json_t *copy_status,
                            int64_t wall_ms);
/* For a suspended job whose copy is gone: no pods, and ready for another start. The stored status if that
 * holds. */
json_t *job_status_stopped(const struct job_kind *kind, const json_t *job, int64_t wall_ms);
/* The same for one that has to wait in its queue, which it then says. */
json_t *job_status_waiting(const struct job_kind *kind, const json_t *job, int64_t wall_ms);
/* For a job that has ended, once none of its pods lives. */
json_t *job_status_settled(const struct job_kind *kind, const json_t *job);

struct copy_options {
    const char *name; /* The original's, except on the manager's own cluster. */
    const char *origin;
    const char *job_uid;
    const char *attempt;
    bool repeated; /* The job has had an earlier attempt. */
    bool resumes;  /* It starts from earlier attempts' work, so no gang may count on more than `needed`. */
    int64_t attempt_number;        /* From 1. With 0, containers are not told. */
    const json_t *avoided_nodes;   /* Names that its pods are to keep off; may be NULL. */
    const json_t *preferred_nodes; /* By pod set, [{"name", "hostname"?}, ...]; may be NULL. */
    /* For each pod set with a topology assignment, {level: [the values that it uses]}; may be NULL. */
    const json_t *domains;
    const json_t *kept_claims; /* The names of those of job_made_claims() that an earlier copy left there. */
    bool fence;
    bool keep_queue_label; /* For a worker that runs Kueue. Otherwise the copy names no queue. */
    const json_t *infos;
    const json_t *needed;    /* For a copy that runs or resumes: by pod set, the most pods that its remaining
                                work can use. */
    const json_t *abilities; /* The worker's: an array of strings. */
    const json_t *worker_settings; /* The annotations of its MultiKueueCluster. */
    const struct kind_lookup *lookup;
};

/* The objects to create on the worker, in order: any PodGroup, then the copy, unsuspended and marked as
 * common/base/names.h says. The same inputs give the same objects. */
json_t *copy_build(const struct job_kind *kind, const json_t *job, const struct copy_options *options,
                   struct error *err);
/* The fields of a built copy that may change while it runs, as a merge patch; {} if the kind has none.
 * The original's edits are carried by sending it whenever it changes. */
json_t *copy_editable(const struct job_kind *kind, const json_t *copy);
/* The same for a built PodGroup; NULL for any other object. */
json_t *gang_group_editable(const json_t *object);
