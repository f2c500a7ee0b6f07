/* The pieces that webhook configurations are made of. Pure. */
#pragma once

#include "manager/webhook/review.h"
#include "manager/webhook/webhook_config.h"

void add_condition(json_t *webhook, const char *name, json_t *expression);
/* Borrowed from `webhooks`, to which it is added. */
json_t *add_webhook(json_t *webhooks, const struct settings *settings, const struct webhook_target *target,
                    const char *name, enum review_route route, json_t *rules);
void add_rule(json_t *rules, const char *api_version, const char *resources);
/* A job on its way out must be able to lose its finalizers while no manager is up. */
void spare_deleted(json_t *webhook);
void narrow_to_operation(json_t *webhook, const char *operation);
/* An update matches if the job does before or after it. */
void narrow_by_queue_label(json_t *webhook, const char *relation);
json_t *namespaces_by_name(const char *relation, const json_t *names);
void fail_open(json_t *webhook);
/* Where a job that names no queue is Davit's all the same; NULL if nowhere. A new namespaceSelector. */
json_t *claiming_namespaces(const struct settings *settings, const json_t *defaulted_namespaces);

/* pod_webhooks.c. Each adds to the webhooks of one configuration. */
void add_pod_defaulting(json_t *webhooks, const struct settings *settings,
                        const struct webhook_target *target, const json_t *defaulted_namespaces);
void add_pod_validation(json_t *webhooks, const struct settings *settings,
                        const struct webhook_target *target);
