/* Devices of dynamic resource allocation as amounts. A pod *asks* for some of a DeviceClass, or of a
 * *selection*: a class that its request narrows or widens. A worker's observer counts each on every node, and
 * its table says which of those counts one device is taken from. docs/report-protocol.md has the table. */
#pragma once

#include "common/base/jx.h"

#define DEVICE_GROUP "resource.k8s.io"
#define DEVICE_API DEVICE_GROUP "/v1"
/* With a class's name, the resource that Kubernetes gives every class. */
#define DEVICE_CLASS_PREFIX "deviceclass.resource.kubernetes.io/"

/* A new array of what a ResourceClaim's request may be served by: its "exactly", or its "firstAvailable". */
json_t *device_choices(const json_t *request);
/* For one of those, a new {"class", "expression", "tolerations"?}; NULL if it takes its class as it is. */
json_t *device_selection(const json_t *choice);
/* The new name of its amount: its class's resource, then a digest in square brackets. */
char *device_selection_name(const json_t *selection);
/* Whether Kubernetes would serve an extended resource that both name from `class` rather than from `best`,
 * which may be NULL. */
bool device_class_is_preferred(const json_t *class, const json_t *best);

/* Whether a worker's table, which may be NULL, has the class of that selection but not the selection. */
bool devices_yet_to_count(const json_t *table, const char *name);
/* New amounts: what a pod with these requests and asks takes of a node, by a worker's table. Without a table
 * its asks take nothing. `refusal` is set if the worker lacks a class, or has yet to count a selection. */
json_t *devices_taken(const json_t *table, const json_t *requests, const json_t *asks, struct error *refusal);
