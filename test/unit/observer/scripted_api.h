/* A kube_api whose watches say what the test tells them to. A new watch lists nothing. */
#pragma once

#include "common/controller/kube_api.h"
#include "test/unit/observer/manual_clock.h"

#define NODES "/api/v1/nodes"
#define PODS "/api/v1/pods"
#define JOBS "/apis/batch/v1/jobs"
#define JOBSETS "/apis/jobset.x-k8s.io/v1alpha2/jobsets"

struct scripted_api {
    struct kube_api api;
    struct manual_clock clock;
    bool serves_jobsets;
    bool serves_rules; /* LimitRanges, namespaces, RuntimeClasses and PriorityClasses. */
    bool serves_devices;
    const char *forbidden;     /* New watches of this path fail with 403. */
    const char *forbidden_get; /* So does a GET of this one. */
    struct error failure;      /* If set, every call but discovery fails with it. */
    json_t *requests;          /* {"method", "path", "body"?} of those calls. */
    struct scripted_watch *watches;
};

void scripted_init(struct scripted_api *api);
void scripted_clear(struct scripted_api *api);

/* The label selector of the watch of this path: "" if it has none, NULL if there is no such watch. */
const char *scripted_selector(const struct scripted_api *api, const char *path);
/* No time passes in these. */
void scripted_deliver(struct scripted_api *api, const char *path, const struct kube_event *event);
/* With an object written in YAML. */
void scripted_event(struct scripted_api *api, const char *path, enum kube_event_type type, const char *format,
                    ...) PRINTF_LIKE(4);
void scripted_fail(struct scripted_api *api, const char *path, enum error_code code);
