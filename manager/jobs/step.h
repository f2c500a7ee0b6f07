/* What to do next about one ordinary job: pure functions of the job, its Workload and its copy. */
#pragma once

#include "manager/dispatch/copy/identity.h"
#include "manager/dispatch/owner.h"
#include "manager/workload/workload.h"

/* A new "namespace/name". */
char *job_workload_key(const struct job_kind *kind, const json_t *job);

/* Whether a delegated job must be rid of what Kueue added to its pods before this Workload lets go. */
bool job_owes_restoring(const json_t *workload);

/* What ANNOTATION_STARTED says. Davit removes it when it suspends a job, so a suspended job that still has it
 * was suspended by its user. */
struct start_mark {
    bool present;
    char attempt[64];
    char cluster[256];
};
struct start_mark job_start_mark(const json_t *job);
/* The copy among a report's objects; NULL if there is none, or while it is held back. */
const struct copy_object *job_copy_in(const struct job_kind *kind, const struct copy_report *report);
/* Whether it has a result that stands for the job as it is now. */
bool job_copy_ended(const struct job_kind *kind, const json_t *job, const struct copy_object *copy);
/* Why the job must run again although its copy has ended, or NULL. */
const char *job_copy_outdated(const struct job_kind *kind, const json_t *job, const struct copy_object *copy);

/* New infos for a job that starts on the manager. The pods of a set with a topology assignment wait until
 * manager/own_cluster gives each its domain. It finds them as Kueue does, by the Workload's name and the
 * set's. */
json_t *local_infos(const json_t *workload, const struct catalog *catalog);

enum fit_verdict {
    FIT_AGREES,
    FIT_CREATE,  /* `change` is the Workload. */
    FIT_UPDATE,  /* `change` is a merge patch. */
    FIT_REPLACE, /* It holds quota for pods that the job no longer asks for. */
    FIT_FAULT,
};

struct job_fit {
    enum fit_verdict verdict;
    json_t *change;
    struct error fault;
    bool set_aside; /* It is past a limit, which `fault` names. Its Workload asks for no pods. */
};
struct job_fit job_fit(const struct job_kind *kind, const json_t *job, const json_t *workload,
                       const struct catalog *catalog);
void job_fit_clear(struct job_fit *fit);

struct job_view {
    const struct job_kind *kind;
    const json_t *job;
    const json_t *workload;         /* NULL if it has none. */
    const struct copy_object *copy; /* As reported; NULL if it is not. */
    enum copy_phase progress;
    bool outdated;
    bool copy_shown; /* The copy's present status has been written once. */
    const struct catalog *catalog;
    int64_t wall_ms;
};

enum job_action {
    JOB_NOTHING,
    JOB_PATCH,        /* `value` is a merge patch. */
    JOB_WRITE_STATUS, /* `value` is the status. */
    JOB_DELETE,
};

struct job_step {
    enum job_action action;
    json_t *value; /* A new reference. */
    bool mirrors;
    bool can_wait; /* A later status may make this one needless. */
    int64_t wake_in_ms;
    struct error fault;
};
struct job_step job_decide(const struct job_view *view);
