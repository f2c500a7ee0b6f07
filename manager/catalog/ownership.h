/* Whether a job is Davit's to queue. The webhooks and the controllers all ask here, so that no job is
 * suspended by one and ignored by the other. A NULL kind stands for HyperJob. */
#pragma once

#include "manager/catalog/catalog.h"

/* Whether it bears the labels of a copy on a worker. */
bool job_is_copy(const json_t *job);
/* By the object alone, whatever its namespace and owner. */
bool job_asks_for_queue(const struct settings *settings, const struct job_kind *kind, const json_t *job);
/* All that the object itself can tell. A cache need keep no other job. */
bool job_may_be_ours(const struct settings *settings, const struct job_kind *kind, const json_t *job);
/* Whether Davit queues jobs of this kind there. One that has started is seen through even if its namespace
 * has since been excluded; only the `stored` object, which may be NULL, is believed on that. */
bool job_is_in_scope(const struct catalog *catalog, const struct settings *settings,
                     const struct job_kind *kind, const char *namespace, const json_t *stored);
/* For a stored job: both of the above. */
bool job_is_ours(const struct catalog *catalog, const struct settings *settings, const struct job_kind *kind,
                 const json_t *job);
/* Whether a new job there is queued although it names no queue. */
bool namespace_takes_unlabelled(const struct catalog *catalog, const struct settings *settings,
                                const char *namespace);
