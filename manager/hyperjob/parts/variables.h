/* Lists of environment variables, as a container's `env` has them. */
#pragma once

#include "common/base/jx.h"

/* Steals the value. */
void variables_add(json_t *variables, const char *name, json_t *value);
void variables_add_number(json_t *variables, const char *name, int64_t number);
/* One that the kubelet reads from a field of the Pod. */
void variables_add_field(json_t *variables, const char *name, const char *field_path);
/* Puts them before the container's own, which can then refer to them as $(NAME). A variable that the
 * container sets itself is left alone. */
void variables_give(const json_t *variables, json_t *container);
