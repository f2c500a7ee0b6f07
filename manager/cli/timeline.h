/* A JobView's attempts, and the pods that failed in them. */
#pragma once

#include "manager/cli/command.h"

/* Whether some part was evicted, or had a pod fail. */
bool timeline_is_eventful(const json_t *job);
/* Each table comes after a blank line. */
void timeline_print(const struct cli *cli, const json_t *job);
