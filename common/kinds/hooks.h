/* What a kind's own file supplies. A new kind is one file, its declaration below and one entry in table.c. */
#pragma once

#include "common/kinds/gang.h"
#include "common/kinds/review.h"
#include "common/kinds/roles.h"

/* Only `roles` and `state` are required. */
struct kind_hooks {
    const void *data;              /* For hooks that several kinds share. */
    const char *own_controller;    /* The managedBy value of the kind's operator. */
    const char *ttl_path;          /* Seconds after its end at which the job is deleted. */
    const char *priority_path;     /* The kind's own field for a PriorityClass. */
    const char *const *edit_paths; /* What is carried to a running copy; ends with NULL. */

    /* Lists the roles, and refuses a spec that its operator would never run. */
    bool (*roles)(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                  struct roles *roles, struct error *err);
    /* Another object that holds its templates, or NULL. */
    const json_t *(*template_source)(const json_t *job, const struct kind_lookup *lookup, struct error *err);
    /* Makes each role's path exist, without changing what the job means. */
    void (*open_templates)(json_t *job, const struct kind_lookup *lookup);
    /* These replace the editing of an original's templates, for kinds that forbid it. */
    void (*apply_infos)(json_t *job, const struct roles *roles, const json_t *infos);
    void (*restore)(json_t *job);
    /* Whether edit_paths carry this job's counts. */
    bool (*elastic)(const json_t *job);
    /* Called once a role's count has been changed. */
    void (*resized)(json_t *job, const struct role *role);
    void (*review)(const struct job_kind *kind, json_t *job, const struct job_review *review);
    /* Why the job cannot be queued, with the field named; or NULL. */
    const char *(*unqueueable)(const json_t *job);
    void (*more_needs)(const json_t *job, struct needs *needs);
    /* Replaces ttl_path's meaning. */
    int64_t (*ttl_ms)(const json_t *job);

    /* Removes what only the manager's cluster should see. */
    void (*prepare_copy)(json_t *copy);
    /* The last step. It may append to `objects` what must exist before the copy. */
    void (*finish_copy)(json_t *copy, const struct copy_options *options, json_t *objects);
    /* Adjusts the merge patch made from edit_paths. */
    void (*editable)(const json_t *copy, json_t *patch);

    /* As copy_edit_step(). */
    bool (*edit_step)(const json_t *copy, json_t *edited);
    /* As job_growth_step(). */
    json_t *(*growth_step)(const json_t *job, int64_t granted, int64_t *pods);
    /* Whether a copy's final status is for other work than the job asks for now. It was given `completions`,
     * or INT64_MAX if that is not known. */
    bool (*other_work)(const json_t *job, const json_t *status, int64_t completions);

    /* As job_made_claims(). */
    json_t *(*made_claims)(const json_t *job);
    /* Adds those that a template mounts to `claims`, which it steals and which may be NULL. */
    json_t *(*add_made_mounts)(const json_t *job, const json_t *template, json_t *claims);
    /* For a kind whose next copy is built without its finished work: the fields of a status that show such
     * work, or NULL; putting those into the original's status; and editing the job so that it does not do
     * that work again. */
    json_t *(*progress)(const json_t *job, const json_t *status);
    void (*keep_progress)(json_t *status, const json_t *progress);
    void (*skip_progress)(json_t *job, const json_t *progress);

    /* Reads the framework's own way of asking for a gang. */
    void (*gang_wish)(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                      struct gang_wish *wish);
    /* Sets the job's own fields from which its operator would make the gang, if it is one that does. */
    void (*gang_inputs)(json_t *copy, const struct gang_wish *wish, const struct gang_choice *choice);

    void (*state)(const struct job_kind *kind, const json_t *job, const json_t *status,
                  struct job_state *state);
    json_t *(*reclaimable)(const json_t *job, const json_t *status, const json_t *pod_sets);
    bool (*pods_run_on)(const struct job_kind *kind, const json_t *job, const char *pod_set);
    /* The rest edit a status in place. `mirror` makes the copy's acceptable on top of the job's own. */
    void (*mirror)(const json_t *job, json_t *status, int64_t wall_ms);
    void (*stop)(const struct job_kind *kind, const json_t *job, json_t *status, int64_t wall_ms);
    void (*settle)(json_t *status);
    bool ignores_managed_by;             /* Its operator would run the original too. */
    bool stops_without_pods;             /* `stop` has work even where the status shows no pods. */
    bool shows_running_unless_suspended; /* To kubectl get, which goes by the condition. */
};

extern const struct job_kind batch_job_kind, jobset_kind, tf_job_kind, pytorch_job_kind, xgboost_job_kind,
    paddle_job_kind, jax_job_kind, mpi_job_kind, train_job_kind, ray_job_kind, ray_cluster_kind,
    ray_service_kind, app_wrapper_kind, volcano_job_kind;

/* Takes a kind that lives as long as the process. */
void kinds_register(const struct job_kind *kind);

/* The kind's roles; a job with none is refused. */
bool job_roles(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
               struct roles *roles, struct error *err);
/* Applies one pod set's infos to the job's template and count, and to the role's count. */
bool role_apply_info(const struct job_kind *kind, json_t *job, struct role *role, const json_t *info,
                     struct error *err);
/* Appends a need of a served API, unless it is there. */
void needs_add_api(struct needs *needs, const struct job_kind *kind);

/* Sets the outcome, its time and its message from two final conditions. Failure wins. */
void state_from_conditions(struct job_state *state, const json_t *status, const char *succeeded,
                           const char *failed);
/* Sets the outcome, with "reason: message" or whichever of them there is. `time` is RFC 3339, or NULL. */
void state_finish(struct job_state *state, enum job_outcome outcome, const char *time, const char *reason,
                  const char *message);
/* Turns a condition False if it is True. */
void status_withdraw(json_t *status, const char *type, int64_t wall_ms);
void status_set_suspended(json_t *status, int64_t wall_ms);

/* How many pods the batch Job spec at `base` runs at once. */
bool batch_job_count(const json_t *job, const char *base, int64_t *count, struct error *err);
/* Shared by JobSet and TrainJob, which count child Jobs alike. */
bool jobset_roles_at(const json_t *job, const char *base, struct roles *roles, struct error *err);
/* Ready once some have started, and every one that has pods is ready. */
void child_jobs_state(const json_t *children, struct job_state *state);
void child_jobs_stop(json_t *children);
