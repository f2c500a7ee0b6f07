/* The requests on each cluster, read through its kubeconfig so that no agent need know of them. Deletes those
 * that no placement claims, and their PodTemplates. A site is a worker, or OWN_CLUSTER. */
#pragma once

#include "manager/dispatch/dispatch.h"

enum site_access {
    SITE_UNKNOWN,
    SITE_UNSERVED,
    SITE_FORBIDDEN,
    SITE_SERVED,
};

struct sites;

struct sites *sites_new(struct dispatch *dispatch);
void sites_free(struct sites *sites);

/* Has the site looked at soon, unless that is under way at its own pace. */
void sites_notice(struct sites *sites, const char *name);
/* Doubts what is known of it, and has it looked at now. */
void sites_doubt(struct sites *sites, const char *name);
/* That a site cannot be used is believed only if it was seen after `since_ms`. With SITE_UNKNOWN, the
 * Workload of this key is touched once there is an answer. */
enum site_access sites_access(struct sites *sites, const char *name, int64_t since_ms, const char *key);
/* A new array of the requests that were made for this Workload's attempt. It is touched when they change. */
json_t *sites_requests(const struct sites *sites, const char *name, const json_t *workload);
/* Takes in a request or PodTemplate that was just created. */
void sites_absorb(struct sites *sites, const char *name, json_t *object);
/* Says whether another request has taken the place of the one with this id, which is then deleted. */
void sites_supersede(struct sites *sites, const char *name, const char *id, bool superseded);
/* A new path for a request or a PodTemplate; with a NULL name, for its collection. */
char *site_object_path(const json_t *object, const char *name);
