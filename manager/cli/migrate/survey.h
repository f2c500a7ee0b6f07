/* What a Kueue installation uses that Davit does not implement. Pure. */
#pragma once

#include "common/base/jx.h"

/* `objects` holds the CRDs and objects of kueue.x-k8s.io, the workers' Secrets, and whatever else names a
 * queue. `config` is the text of Kueue's configuration file, or NULL.
 * Returns a new object from each finding's text to {"blocks": bool, "objects": ["Kind namespace/name"]}. */
json_t *survey_findings(const json_t *objects, const char *config);
