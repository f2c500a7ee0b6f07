/* The steps of copy_build(), for callers that make several objects of one job. */
#pragma once

#include "common/kinds/kind.h"

struct copy_member {
    const json_t *job;   /* Its copy keeps its name. */
    const char *pod_set; /* What its only pod set is called in infos and marks. */
};

/* As copy_build(), for several jobs whose pods form one gang, named after options->name. The first job says
 * whether a gang is wanted, or the pods' schedulerName does. min_members is 0 for all pods. */
json_t *copy_build_group(const struct job_kind *kind, const struct copy_member *members, size_t count,
                         int64_t min_members, const struct copy_options *options, struct error *err);
/* Labels any further object as belonging to this attempt. */
void copy_mark(json_t *object, const struct copy_options *options);
/* For a copy with the job's whole spec, as MultiKueue makes: whether its worker may delete it when it ends,
 * and the addition to a merge patch that prevents this where it can. */
bool copy_may_expire(const struct job_kind *kind, const json_t *job);
void copy_cancel_ttl(const struct job_kind *kind, const json_t *job, json_t *patch);
/* The first of Davit's own labels that the job carries, on itself or on anything inside its spec; or NULL. */
const char *copy_find_mark(const json_t *job);
/* All of them, as a new array of [key, value]. */
json_t *copy_marks(const json_t *job);
/* `name`, cut as needed, then a dash and a digest of `seed`: at most `max_length` characters. A new string.
 */
char *copy_derived_name(const char *name, const char *seed, size_t max_length);
/* Removes the labels that the API server adds to a batch Job's pod template. */
void template_drop_generated_labels(json_t *template);
/* A new template for a Workload: only what decides quota, placement and how long a pod takes to stop, and
 * what a worker may lack the feature gate for. */
json_t *template_slim(const json_t *template);
/* Adds or removes one scheduling gate, and leaves the others. */
void template_set_gate(json_t *template, const char *name, bool gated);
