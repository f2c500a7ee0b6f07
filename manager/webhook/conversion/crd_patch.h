/* What to change in one of the CRDs of kueue.x-k8s.io so that it serves v1beta1 through us. Pure. */
#pragma once

#include "common/base/jx.h"

#define CONVERSION_PATH "/convert"
#define CONVERSION_FIELD_MANAGER "davit-conversion"

/* A new clientConfig for conversion, from that of one of our admission webhooks; NULL if it is not complete.
 */
json_t *conversion_client_config(const json_t *admission_client_config);
/* A new spec.conversion for a CRD. */
json_t *conversion_settings(const json_t *client_config);
/* A new text that tells one webhook from another: its URL, or its Service as "NAMESPACE/NAME". */
char *conversion_address(const json_t *client_config);
/* The next JSON patch, guarded by resourceVersion, as a new reference; NULL if there is nothing to do.
 * The CRD comes with its managedFields. Serving and conversion are turned on by one patch, since serving
 * alone would lose fields. Another's conversion webhook stays, unless ANNOTATION_CONVERTED_AT holds its
 * address. */
json_t *conversion_crd_patch(const json_t *crd, const json_t *client_config);
