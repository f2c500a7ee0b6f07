/* Reads metadata.managedFields. In a webhook's request they already show the write under review, and none of
 * what webhooks have added to it. */
#pragma once

#include "common/base/jx.h"

/* A field manager's entry for the object itself; the operation is "Apply" or "Update". NULL if it has none.
 */
const json_t *managed_entry(const json_t *object, const char *manager, const char *operation);
bool managed_owns(const json_t *entry, const char *path);
bool managed_owns_annotation(const json_t *entry, const char *key);
/* Whether it owns nothing in the spec besides the field at this path. */
bool managed_owns_only(const json_t *entry, const char *path);
/* Whether a new object's field is there although no client sent it. */
bool managed_by_webhook(const json_t *object, const char *path);
/* Whether the write took all fields from some field manager. */
bool managed_entry_dropped(const json_t *old, const json_t *object);
