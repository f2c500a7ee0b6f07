/* Defaults and validates objects for the webhooks. Pure: the verdict depends on the object and the catalog.
 */
#pragma once

#include "manager/catalog/catalog.h"

struct admission {
    const struct catalog *catalog;
    const struct settings *settings;
    json_t *object;            /* Edited in place to default it. */
    const json_t *old;         /* NULL on a create. */
    bool is_status;            /* The write is to the status subresource. */
    bool is_resize;            /* To a Pod's resize subresource. */
    const char *field_manager; /* The writer's, or NULL. */
    const json_t *user;        /* The writer's userInfo, or NULL. */
    json_t *warnings;          /* Strings for kubectl to print. */
    /* ResourceAttributes, as in a SubjectAccessReview, that the submitter must be allowed. The caller checks
     * them. */
    json_t *must_access;
    /* What the verdict depends on and the catalog lacks, by key: {"path"} of an object to read, or
     * {"attributes"} of a right. The caller finds out, and has the object admitted again. May be NULL. */
    json_t *questions;
    const json_t *answers; /* By the same keys: the object or null; true or false. */
    /* Paths in the read API whose "warnings" the caller passes on, if they come soon. May be NULL. */
    json_t *advice;
};

void admission_warn(struct admission *admission, const char *format, ...) PRINTF_LIKE(2);
/* Demands a right in the object's namespace. The resource may be "jobs/status"; the name may be NULL. */
void admission_demand(struct admission *admission, const char *verb, const char *group, const char *resource,
                      const char *name);

/* Each gives the answer, or NULL after it has asked. They are about the object's namespace. */
const json_t *admission_may_get(struct admission *admission, const char *resource, const char *name);
const json_t *admission_read(struct admission *admission, const char *resource, const char *name);

/* Each returns false, with the field named in err, to refuse the object. */
bool admit_job(struct admission *admission, const struct job_kind *kind, struct error *err);
bool admit_hyperjob(struct admission *admission, struct error *err);
/* Records its submitter in the template of its Jobs. It is never refused. */
void admit_cron_job(struct admission *admission);
/* Before admit_job() on an update, and only once: it could not tell its own changes from the writer's. */
void admit_job_manifest(struct admission *admission, const struct job_kind *kind);
/* A write to the stored job's scale subresource, which can neither suspend the job nor be changed. */
bool admit_scale(const struct catalog *catalog, const json_t *job, int64_t replicas, struct error *err);
/* Warns of a queue label that has no effect, and of a HyperJob without one. */
void admit_unqueued(struct admission *admission);
/* A Workload, or a new object of a kind that has Davit's finalizer. It refuses nothing, so that the schema
 * speaks first. */
void default_queue_object(struct admission *admission);
/* Any kind of kueue.x-k8s.io, Workloads included. */
bool admit_queue_object(struct admission *admission, struct error *err);
