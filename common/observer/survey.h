/* All that is watched on one cluster for one origin: Nodes, Pods, rules of admission, the kinds that copies
 * can have, and the signs of gang schedulers that have no API. */
#pragma once

#include "common/observer/attempts.h"
#include "common/observer/claims.h"
#include "common/observer/devices.h"
#include "common/observer/room.h"
#include "common/observer/rules.h"

struct survey;

/* `changed` is called whenever a report may have something new to say. It must not call the survey. */
struct survey *survey_new(struct kube_api *api, const struct clock *clock, const char *origin,
                          void (*changed)(void *arg), void *arg);
void survey_free(struct survey *survey);
/* As abilities_of_interest() gives them. Until it is called, nothing is current. */
void survey_set_interests(struct survey *survey, const json_t *interests);
/* Whether to follow what MultiKueue made, too. */
void survey_set_inherits(struct survey *survey, bool inherits);
/* Why the API server cannot be reached, or NULL. */
void survey_set_outage(struct survey *survey, const struct error *outage);

struct room *survey_room(struct survey *survey);
/* Call whenever the survey has changed and is current: a group is traced only to a copy that is known. */
void survey_follow_operator_groups(struct survey *survey);
struct rules *survey_rules(struct survey *survey);
struct claims *survey_claims(struct survey *survey);
struct devices *survey_devices(struct survey *survey);
struct attempts *survey_attempts(struct survey *survey);
/* False, with the reason, unless everything that may be read is known and being followed. */
bool survey_current(const struct survey *survey, struct error *why);
/* A new reference to a report's {"abilities", "blind", "forbidden"?, "inherits"?, "failingNodes"?}. */
json_t *survey_outlook(const struct survey *survey);
