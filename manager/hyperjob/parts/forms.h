/* A part as objects on a worker: one Volcano Job where Volcano is, else an Indexed batch Job per task.
 * Functions that return JSON give a new reference. */
#pragma once

#include "common/kinds/kind.h"
#include "common/observer/copy_report.h"
#include "manager/hyperjob/parts/layout.h"

#define VOLCANO_JOB_API "batch.volcano.sh/v1alpha1"

/* As job_needs(), into an empty list. */
bool form_needs(const struct layout *layout, const struct part *part, struct needs *needs, struct error *err);
/* What the pods of all parts name, as job_dependencies() gives it. */
json_t *form_dependencies(const struct hyperjob *hyperjob);
/* The objects to create, as copy_build() gives them. A copy that has begun keeps its form: `existing` is
 * what the worker shows of it, or is NULL. Their names never clash with the HyperJob's, so
 * options->name is not used. */
json_t *form_copy(const struct layout *layout, const struct part *part, const struct part_site *site,
                  const struct copy_report *existing, const struct copy_options *options, struct error *err);
/* A new string. */
char *form_batch_job_name(const struct part *part, const char *task);
