/* Which edits a HyperJob can take. Until a part is placed, any. Afterwards, those that leave its parts as
 * they are, though whole parts may come and go. */
#pragma once

#include "manager/hyperjob/parts/spec.h"

/* `record` is the stored one (manager/hyperjob/parts/record.h). */
bool edits_check(const struct hyperjob *old, const struct hyperjob *new, const json_t *record,
                 struct error *err);
