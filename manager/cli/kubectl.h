/* Has kubectl do a command's work, under the same credentials. */
#pragma once

#include "manager/cli/command.h"

/* Starts `cli->successor` with kubectl and what leads it to the manager cluster. With a `prefix`, kubectl
 * takes that path there for its whole API. */
bool kubectl_prepare(const struct cli *cli, const char *prefix, struct error *err);
/* Adds a word, whatever its encoding. */
void kubectl_add(const struct cli *cli, const char *format, ...) PRINTF_LIKE(2);
/* Replaces this process, so that the terminal, signals and exit status are kubectl's own. Returns only with
 * an error. */
void kubectl_become(const json_t *words, struct error *err);
