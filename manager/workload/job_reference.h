/* Whose a Workload is. That of a group of Pods has no controller, as under Kueue. Pure. */
#pragma once

#include "common/base/names.h"
#include "common/base/object.h"

#define ANNOTATION_GROUP_WORKLOAD KUEUE_GROUP "/is-group-workload"
/* The Deployment, StatefulSet or LeaderWorkerSet whose Pods it is for, and which group of the last. */
#define ANNOTATION_OWNER_KIND KUEUE_GROUP "/job-owner-gvk"
#define ANNOTATION_OWNER_NAME KUEUE_GROUP "/job-owner-name"
#define ANNOTATION_GROUP_INDEX KUEUE_GROUP "/component-workload-index"
/* What a plain group of Pods is called, where a job's kind would be. */
#define POD_GROUP_KIND "PodGroup"

struct serving_kind;

bool workload_is_group(const json_t *workload);
/* The ownerReference of its controller, or of a group's first owner; or NULL. */
const json_t *workload_owner(const json_t *workload);

/* The job as its user knows it. The strings are borrowed from the Workload, and never NULL. */
struct job_reference {
    const char *api_version;
    const char *kind;
    const char *name;
    const char *uid;                    /* "" for a Deployment, whose Pods do not tell it. */
    const struct serving_kind *serving; /* NULL for other kinds. */
};
struct job_reference workload_job(const json_t *workload);
/* Has workload_job() name this object. */
void workload_set_job(json_t *workload, const struct serving_kind *kind, const char *name);
