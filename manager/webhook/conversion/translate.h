/* The field-by-field mapping between the two versions, which by itself loses things. */
#pragma once

#include "common/base/jx.h"

/* Edits the object in place, except for its apiVersion. */
void translate(json_t *object, bool to_v1beta2);
/* Where translating there and back may not give the same: a new array of groups of paths. The paths of a
 * group say one thing between them, and are kept or restored together. */
json_t *translate_lossy_paths(const json_t *object);
