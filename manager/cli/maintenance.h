/* A worker's maintenance state, for the commands that change it. */
#pragma once

#include "manager/cli/command.h"

/* "Cordoned", "Draining", or NULL for none. */
bool maintenance_set(const struct cli *cli, const char *worker, const char *state, struct error *err);
/* Waits until the manager has taken that state in, and then, if `emptied`, until no job is left there. */
bool maintenance_await(const struct cli *cli, const char *worker, const char *state, bool emptied,
                       int64_t timeout_ms, struct error *err);
