/* Kubernetes quantities as saturating integers, and lists of resources built from them. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/base/error.h"

enum quantity_scale {
    QUANTITY_WHOLE = 0,
    QUANTITY_MILLI = 3,
    QUANTITY_NANO = 9,
};

/* Rounds away from zero and saturates at ±INT64_MAX. */
bool quantity_parse(const char *text, enum quantity_scale scale, int64_t *amount);
/* The same for a JSON string or number. */
bool quantity_from_json(const json_t *value, enum quantity_scale scale, int64_t *amount);

int64_t saturating_add(int64_t a, int64_t b);
int64_t saturating_mul(int64_t a, int64_t b);

/* An "amount" is millicores for cpu and whole units for every other resource. */
enum quantity_scale resource_scale(const char *resource);
bool resource_is_gpu(const char *resource);
struct quantity_text {
    char text[32];
};
/* In the shortest usual spelling: "500m", "2", "4Gi". */
struct quantity_text resource_format(const char *resource, int64_t amount);

/* "Amounts" are a JSON object from resource name to integer amount: {"cpu": 500, "memory": 1048576}.
 * From a ResourceList, or NULL for none. Refuses a negative or unparsable quantity, naming it. */
json_t *amounts_parse(const json_t *resource_list, struct error *err);
/* From "nvidia.com/gpu=64,cpu=512", or NULL for none. Refuses a malformed pair, naming it. */
json_t *amounts_from_pairs(const char *list, struct error *err);
/* Back to a ResourceList. */
json_t *amounts_format(const json_t *amounts);
/* total += times × amounts */
void amounts_add(json_t *total, const json_t *amounts, int64_t times);
/* total = max(total, amounts), resource by resource */
void amounts_max(json_t *total, const json_t *amounts);
