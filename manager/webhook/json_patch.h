/* RFC 6902 patches, the only form in which a webhook can change an object. */
#pragma once

#include "common/base/jx.h"

/* A new array of the operations that turn one value into another; empty if they are equal. */
json_t *json_patch_between(const json_t *from, const json_t *to);
