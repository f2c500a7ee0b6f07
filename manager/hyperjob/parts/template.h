/* A replicatedJob's templateSpec, which is a Volcano Job's spec. */
#pragma once

#include "common/base/jx.h"

/* Refuses what a worker would: better at submission than after a wait in the queue. */
bool template_check(const json_t *template, struct error *err);
/* The fields that batch Jobs cannot stand in for, as a new string such as "policies, dependsOn"; or NULL. */
char *template_volcano_fields(const json_t *template);

/* minAvailable as Volcano defaults it. */
int64_t template_task_minimum(const json_t *task);
int64_t template_task_minimums(const json_t *template);
int64_t template_minimum(const json_t *template);
int64_t template_pods(const json_t *template);
/* Gives a task's pod template the job's value of a field of the pod's spec, unless it has its own. */
void template_hand_down(const json_t *template, json_t *pod_template, const char *field);
