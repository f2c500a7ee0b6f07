/* What the three Ray kinds share. Their hooks' `data` is the path of the cluster's spec. */
#pragma once

#include "common/kinds/hooks.h"

#define RAY_API "ray.io/v1"
#define RAY_OPERATOR "ray.io/kuberay-operator"

/* Adds the head and the worker groups. `head_extra`, if not NULL, is a further container for the head. */
bool ray_cluster_roles(const struct job_kind *kind, const json_t *job, const json_t *head_extra,
                       struct roles *roles, struct error *err);
void ray_review(const struct job_kind *kind, json_t *job, const struct job_review *review);
void ray_gang_wish(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                   struct gang_wish *wish);
void ray_gang_inputs(json_t *copy, const struct gang_wish *wish, const struct gang_choice *choice);
