/* The names of the read API, which docs/read-api.md describes. */
#pragma once

#define READ_GROUP "davit.dev"
#define READ_API READ_GROUP "/v1alpha1"
#define VISIBILITY_GROUP "visibility.kueue.x-k8s.io"
#define VISIBILITY_API VISIBILITY_GROUP "/v1beta2"

/* For a manager outside its cluster: the Service that leads to it. Its certificate must cover that name. */
#define EXTERNAL_SERVICE "davit-manager-external"

/* Objects in one request for queueviews/needs. */
enum {
    READ_NEEDS_MAX = 32
};

/* The file of deploy/agent/extras that lets the manager use exec and port-forward on a worker. */
#define EXTRA_EXEC "exec"

/* How many logs one user may follow at once, how many sessions they may have, and how many other requests. */
enum {
    READ_REQUESTS_PER_USER = 96
};
