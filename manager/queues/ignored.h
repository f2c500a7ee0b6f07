/* The fields that Davit stores and does not implement. */
#pragma once

#include "manager/catalog/catalog.h"

/* A new array of the fields that are set and that Davit does not implement. Workloads too. */
json_t *queue_object_unimplemented(const json_t *object);
/* A new message naming what has no effect, on the object and on those it uses that have no status of their
 * own; NULL if there is nothing. Without a catalog, only the object itself is looked at. */
char *ignored_fields_message(const struct catalog *catalog, const json_t *object);
/* A new string that says why what a queue sets for admission fair sharing has no effect; or NULL. */
char *ignored_sharing_message(const struct catalog *catalog, const json_t *object);
