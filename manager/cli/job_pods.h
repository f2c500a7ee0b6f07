/* A job's Pods, wherever it runs. */
#pragma once

#include "manager/cli/command.h"

/* The view's subresource pods, for one attempt or with -1 the present one. The manager does not read the Pods
 * of a part that runs in its own cluster, so those are added with the user's own rights. */
json_t *job_pods_fetch(const struct cli *cli, const json_t *job, int64_t attempt, struct error *err);

/* Each is optional. */
struct pod_choice {
    const char *part;
    const char *pod;
    const char *container;
};

#define PART_FLAG(target) {"part", "NAME", "Only this part, as status names it", .text = &(target)}
#define ATTEMPT_FLAG(target)                                                                                 \
    {"attempt", "NUMBER", "This attempt, counted from 1, while its pods last. Default: the present one",     \
     .number = &(target)}

/* The functions below are pure. */
/* A new array of the chosen Pods in order, each with its part's `part` and `worker`. NULL if there is no such
 * part. */
json_t *job_pods_choose(const json_t *listed, const struct pod_choice *choice, struct error *err);
/* The Pod of those that a session goes to, borrowed. ERROR_NOT_SENT if none can take one yet, and another
 * error if waiting is no use. */
const json_t *job_pods_pick(const json_t *listed, const json_t *pods, const struct pod_choice *choice,
                            struct error *err);
/* As kubectl shows it: the phase, or what stands in its way. */
const char *job_pod_status(const json_t *pod);
