/* resources.deviceClassMappings. */
#pragma once

#include "common/base/jx.h"

/* As Kueue validates them. The error names the field. */
bool device_mappings_check(const json_t *mappings, struct error *err);
/* The mapping that lists a DeviceClass, or NULL. */
const json_t *device_mapping_of(const json_t *mappings, const char *class);
