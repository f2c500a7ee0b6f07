/* JSON as block YAML that reads back as the same value. Pure. */
#pragma once

#include "common/base/jx.h"

/* A new string. */
char *yaml_write(const json_t *value);
