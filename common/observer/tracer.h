/* Finds the attempt behind an object that an operator made for a copy, reading the object if it must. */
#pragma once

#include "common/observer/attempts.h"

struct tracer;
typedef void traced_fn(void *arg, struct observed_attempt *attempt, const json_t *news);

/* `changed` is called after each read. */
struct tracer *tracer_new(struct kube_api *api, struct attempts *attempts, const char *origin,
                          traced_fn *on_traced, void (*changed)(void *arg), void *arg);
void tracer_free(struct tracer *tracer);
/* `subject` has apiVersion, kind, name and uid. If it belongs to an attempt in this namespace, on_traced gets
 * that and `news`, now or later. What comes in a flood is dropped. */
void tracer_find(struct tracer *tracer, const char *namespace, const json_t *subject, const json_t *news);
