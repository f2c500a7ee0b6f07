/* What a cluster's API server applies to new Pods: its LimitRanges, RuntimeClasses and PriorityClasses, and
 * its namespaces' annotations. */
#pragma once

#include "common/controller/discovery.h"
#include "common/observer/changes.h"

struct rules;

/* `changed` is called whenever a report may have something new to say. */
struct rules *rules_new(struct kube_api *api, const struct clock *clock, void (*changed)(void *arg),
                        void *arg);
void rules_free(struct rules *rules);
/* Starts to watch what is served and not yet watched. */
void rules_follow(struct rules *rules, const struct discovery *discovery);

/* False until each has been listed or has failed. A failure holds up no report: the last known rules stay. */
bool rules_settled(const struct rules *rules);
/* Adds those that may not be read to a report's "blind". */
void rules_note_blind(const struct rules *rules, json_t *blind);

/* Sets the cluster's "devices"; NULL leaves them out. */
void rules_set_devices(struct rules *rules, json_t *table);

struct changes *rules_changes(struct rules *rules);
void rules_start_snapshot(struct rules *rules);
/* As changes_write(). */
bool rules_write(struct rules *rules, struct buffer *report);
