/* What a JobSet keeps while it is suspended, and so must keep from copy to copy: its finished stages, and the
 * claims of its volumeClaimPolicies. These are hooks; see hooks.h. */
#pragma once

#include "common/kinds/kind.h"

json_t *jobset_made_claims(const json_t *job);
json_t *jobset_add_made_mounts(const json_t *job, const json_t *template, json_t *claims);
json_t *jobset_progress(const json_t *job, const json_t *status);
void jobset_keep_progress(json_t *status, const json_t *progress);
void jobset_skip_progress(json_t *job, const json_t *progress);
void jobset_finish_copy(json_t *copy, const struct copy_options *options, json_t *objects);
