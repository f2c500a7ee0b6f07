/* Converts the kinds of kueue.x-k8s.io between v1beta1 and v1beta2. Pure.
 *
 * Nothing is lost either way: what the other version cannot say travels in an annotation, and comes back on
 * the return trip unless that field was edited meanwhile. */
#pragma once

#include "common/base/jx.h"

#define KUEUE_OLD_API KUEUE_GROUP "/v1beta1"

/* A new object. */
json_t *conversion_convert(const json_t *object, const char *api_version, struct error *err);
/* The answer to a ConversionReview, as a new reference; NULL if it is not one. */
json_t *conversion_review(const json_t *review);
