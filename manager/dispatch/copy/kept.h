/* The finished copies that each worker keeps for their logs, by age. Pure. */
#pragma once

#include "common/base/jx.h"

/* `kept` is an object that starts empty. */
void kept_put(json_t *kept, const char *worker, const char *attempt, const char *namespace,
              int64_t finished_ms);
void kept_remove(json_t *kept, const char *worker, const char *attempt);
size_t kept_count(const json_t *kept, const char *worker);
/* Its attempt as a new string, which outlasts its removal; or NULL. A NULL namespace stands for all. */
char *kept_oldest(const json_t *kept, const char *worker, const char *namespace);
