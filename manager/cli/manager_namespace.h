/* Where davit-manager is installed, which is the only place in which it looks for Secrets. */
#pragma once

#include "manager/cli/command.h"

/* Both give a new string. This one gives NULL unless the API server reaches a manager. */
char *manager_namespace_serving(const struct cli *cli);
/* The best that the user's rights can tell, also while no manager runs; else the default. */
char *manager_namespace_find(const struct cli *cli);
