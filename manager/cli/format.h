/* Values as people read them. Pure; functions that return a string give a new one. */
#pragma once

#include "common/base/jx.h"
#include "common/base/quantity.h"
#include "common/base/timestamp.h"

/* As kubectl shows ages: "45s", "7m", "3h", "12d". */
struct time_text format_age(int64_t seconds);
/* Whether `name` is that resource, where "gpu" stands for a GPU of any vendor, or a slice of one. */
bool resource_counts_as(const char *name, const char *resource);
/* "14/16" out of two ResourceLists; "" if the second lacks the resource. GPUs of several sorts are named. */
char *format_share(const json_t *part, const json_t *whole, const char *resource);
/* The amount of one resource in a ResourceList; "gpu" adds up all GPUs. */
int64_t resources_amount(const json_t *resources, const char *resource);
/* Rounded down to a tenth: cores for cpu, and binary units for memory. */
struct quantity_text format_amount(const char *resource, int64_t amount);
/* "cpu=2,memory=4Gi" */
char *format_resources(const json_t *resources);
