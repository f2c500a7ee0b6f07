/* The part of CEL that device selectors are usually written in: the driver, attributes and capacities
 * compared with constants, under "&&", "||" and "!". A term beyond that may be true of any device.
 *
 * A device is a list of facts, each a text that holds a key, "=", a letter for the type, and the value:
 * "driver=sgpu.nvidia.com", "attributes/gpu.nvidia.com/index=i0", "capacity/gpu.nvidia.com/memory=q80Gi".
 * Texts, because thousands of devices share most of them. */
#pragma once

#include "common/base/jx.h"

struct device_selector;

/* Never NULL. An empty expression selects every device. */
struct device_selector *device_selector_new(const char *expression);
/* Accepts NULL. */
void device_selector_free(struct device_selector *selector);
/* Whether every term is understood, so that the answer below is exact. */
bool device_selector_is_exact(const struct device_selector *selector);
/* False only if Kubernetes would not select the device. */
bool device_selector_may_match(const struct device_selector *selector, const char *const *facts,
                               size_t count);

/* A new array with the facts of one of a ResourceSlice's devices. */
json_t *device_facts(const char *driver, const json_t *device);
/* One new expression for a DeviceClass's or a request's list of selectors. */
char *device_selectors_join(const json_t *selectors);
