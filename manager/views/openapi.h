/* The OpenAPI documents that the API server asks every aggregated API for, and that kubectl explain reads.
 * They describe paths and kinds, and leave the kinds' fields open. */
#pragma once

#include "common/base/jx.h"
#include "manager/views/resource.h"

/* A new reference to what is served at /openapi/v2, /openapi/v3 or /openapi/v3/apis/GROUP/VERSION; NULL for
 * any other path. */
json_t *openapi_document(const struct resource *resources, size_t count, const char *path);
