/* Kubernetes Events, written lazily. Repeats are dropped, and under load so are Normal Events: they would
 * cost as many writes as the work they describe. Warnings wait their turn in a bounded queue. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct events;

struct events *events_new(struct kube_api *api, const struct clock *clock);
void events_free(struct events *events);

/* `object` needs only apiVersion, kind, and its name, namespace and UID. */
void events_normal(struct events *events, const json_t *object, const char *reason, const char *format, ...)
    PRINTF_LIKE(4);
void events_warning(struct events *events, const json_t *object, const char *reason, const char *format, ...)
    PRINTF_LIKE(4);
/* A Normal Event that says why something waits. It is queued like a warning, and replaces an unsent one. */
void events_waiting(struct events *events, const json_t *object, const char *reason, const char *format, ...)
    PRINTF_LIKE(4);

enum event_flags {
    EVENT_WARNING = 1 << 0,
    EVENT_SPARE = 1 << 1, /* It repeats what shows elsewhere, so under load it is the first to be dropped. */
};
/* As events_waiting(), but for what the flags say. */
void events_add(struct events *events, const json_t *object, unsigned flags, const char *reason,
                const char *message);
