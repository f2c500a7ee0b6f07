/* What the webhook asks about a job beyond kind.h. */
#pragma once

#include "common/kinds/kind.h"

struct job_review {
    bool dispatched;     /* It will run on a worker. */
    json_t *warnings;    /* Strings are appended. */
    json_t *must_access; /* ResourceAttributes that the submitter must be allowed are appended. */
};

/* Applies the kind's own defaults to a valid job that is being submitted. */
void job_review(const struct job_kind *kind, json_t *job, const struct job_review *review);
/* Why a job of this shape cannot be queued at all, with the field named; or NULL. */
const char *job_unqueueable(const struct job_kind *kind, const json_t *job);
/* Whether its labels or annotations ask for a gang. */
bool job_asks_for_gang(const struct job_kind *kind, const json_t *job);
/* Whether managedBy is unset, or names the kind's own operator. */
bool job_managed_by_operator(const struct job_kind *kind, const json_t *job);
/* The first field in which two versions of a job differ that does not reach a running copy, as a new string;
 * NULL if there is none. */
char *job_uncarried_edit(const struct job_kind *kind, const json_t *old, const json_t *job);
/* A new array of its pod templates, as its operator will use them; empty if the job is invalid. */
json_t *job_templates(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup);
/* Gives a manifest what job_apply_infos() did to the running job that it is about to replace, unless it asks
 * for other nodes, labels or annotations than that has. */
void job_keep_infos(const struct job_kind *kind, const json_t *running, json_t *manifest,
                    const struct kind_lookup *lookup);
