/* The Events that follow from a change of a Workload's status. A job gets Davit's own, which say most. It and
 * its Workload also get those that Kueue would record, as far as the load allows. */
#pragma once

#include "common/controller/events.h"

/* What there will be to announce once `after` is stored. */
unsigned news_between(const json_t *before, const json_t *after);
void announce(struct events *events, const json_t *workload, unsigned news);
/* For the Workload itself. One that has no owner has nowhere else to show it, so there it is not dropped. */
void announce_on_workload(struct events *events, const json_t *workload, unsigned flags, const char *reason,
                          const char *message);
/* A new reference to enough of the Workload's owner, or else of the Workload, to address an Event. */
json_t *event_subject(const json_t *workload);
