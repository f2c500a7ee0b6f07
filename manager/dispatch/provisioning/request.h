/* ProvisioningRequests: what one is made of, and what its conditions mean. Pure. */
#pragma once

#include "manager/catalog/provisioning.h"
#include "manager/workload/workload.h"

#define REQUEST_RESOURCE "provisioningrequests"
#define TEMPLATE_RESOURCE "podtemplates"
/* On a request: the check that it answers, and the pods of each set that the job has with it, as "v1 <JSON>".
 */
#define ANNOTATION_PROVISIONS "davit.dev/provisions"
/* On a request and its PodTemplates: its id. */
#define ANNOTATION_REQUEST "davit.dev/request"

/* All borrowed. */
struct request_order {
    const json_t *workload;
    const json_t *job; /* May be NULL. Its annotations override the Workload's. */
    const char *check;
    const json_t *config;
    const json_t *size; /* By pod set: how many pods the job has. */
};

/* Whether the config asks for the nodes of this pod set. */
bool request_covers(const json_t *config, const json_t *pod_set);
/* A new string. It differs for each attempt, check, class, parameters and size, so that a request which has
 * the id is the one wanted. */
char *request_id(const struct request_order *order);
/* Of a request or a PodTemplate. For what Kueue made, that is its name. */
const char *request_id_of(const json_t *object);

struct request_pods {
    const json_t *counts;    /* By pod set: how many to ask for. */
    const json_t *templates; /* By pod set: the whole template, where the Workload's is a summary. */
    const json_t *infos;     /* As workload_infos(). */
    const char *origin;
    const json_t *made_claims; /* As job_made_claims(). */
};
/* A new array of the objects to create, in order: the PodTemplates, then the request. */
json_t *request_build(const struct request_order *order, const struct request_pods *pods);

/* Whether it was made for this check of the Workload's present attempt, by Davit or by Kueue. */
bool request_answers(const json_t *request, const json_t *workload, const char *check);
/* Whether Kueue made it, or a PodTemplate, for the quota that the Workload holds now. */
bool request_is_inherited(const json_t *request, const json_t *workload);
/* The size that it was ordered with, as a new reference; NULL if Kueue made it. */
json_t *request_size(const json_t *request);
/* The name of the request that a Ready entry of status.admissionChecks has the pods consume; or NULL. */
const char *request_consumed(const json_t *check_state);
/* New podSetUpdates for a request that is provisioned. */
json_t *request_updates(const struct request_order *order, const json_t *request);

enum request_state {
    REQUEST_UNHEARD, /* No autoscaler has taken it up. One ignores a class that it does not know. */
    REQUEST_ACCEPTED,
    REQUEST_OUT_OF_STOCK, /* cluster-autoscaler goes on trying, and calls it Failed only after a week. */
    REQUEST_PROVISIONED,
    REQUEST_EXPIRED, /* Its nodes are no longer kept for it, which does not harm pods that have them. */
    REQUEST_REVOKED,
    REQUEST_FAILED,
};

struct request_status {
    enum request_state state;
    const char *message; /* The autoscaler's; borrowed, and never NULL. */
};
struct request_status request_status(const json_t *request);
