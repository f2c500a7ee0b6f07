/* What Volcano needs of a Volcano Job's spec before it starts one. */
#pragma once

#include "common/base/jx.h"

/* Edits a part's template so that Volcano can start it. */
void volcano_adapt(json_t *template);
/* Refuses a templateSpec that Volcano would refuse or never start, whatever volcano_adapt() does. */
bool volcano_check(const json_t *template, struct error *err);
/* The first plugin that ties other tasks to this one; or NULL. */
const char *volcano_plugin_led_by(const json_t *template, const char *task);
/* Whether a policy of the job or of a task has this action; with NULL, any. */
bool volcano_has_policy(const json_t *template, const char *action);
