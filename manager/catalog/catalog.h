/* The small, slow-changing objects that every replica mirrors, and what follows from them. */
#pragma once

#include "common/controller/cache.h"
#include "common/controller/discovery.h"
#include "common/kinds/kind.h"
#include "manager/settings/settings.h"

enum catalog_kind {
    CATALOG_TOPOLOGY,
    CATALOG_FLAVOR,
    CATALOG_COHORT,
    CATALOG_CLUSTER_QUEUE,
    CATALOG_LOCAL_QUEUE,
    CATALOG_CHECK,
    CATALOG_PROVISIONING, /* ProvisioningRequestConfig */
    CATALOG_FLEET,        /* MultiKueueConfig */
    CATALOG_CLUSTER,      /* MultiKueueCluster */
    CATALOG_WORKLOAD_PRIORITY,
    CATALOG_POD_PRIORITY,
    CATALOG_NAMESPACE,
    CATALOG_LIMIT_RANGE,
    CATALOG_RUNTIME_CLASS,
    CATALOG_DEVICE_CLASS,
    CATALOG_CLAIM_TEMPLATE,
    CATALOG_TRAINING_RUNTIME,
    CATALOG_CLUSTER_TRAINING_RUNTIME,
    CATALOG_HYPERJOB, /* Only the names it will use; its changes are not announced. */
    CATALOG_KINDS,
};

struct catalog_resource {
    const char *api_version;
    const char *kind;
    const char *plural;
};
const struct catalog_resource *catalog_resource(enum catalog_kind kind);

struct catalog;
/* The key is NULL when the kind has just been listed, or is no longer served. */
typedef void catalog_changed_fn(void *arg, enum catalog_kind kind, const char *key);

/* A kind that the cluster does not serve is empty until it does. */
struct catalog *catalog_new(struct kube_api *api, struct discovery *discovery,
                            const struct settings *settings);
void catalog_free(struct catalog *catalog);
void catalog_listen(struct catalog *catalog, catalog_changed_fn *changed, void *arg);
void catalog_unlisten(struct catalog *catalog, void *arg);
bool catalog_synced(const struct catalog *catalog);
/* Whether the kind is served and has been listed. An older installation may lack Topologies or
 * ProvisioningRequestConfigs, or the right to them. */
bool catalog_reads(const struct catalog *catalog, enum catalog_kind kind);

/* Borrowed until control returns to the loop; NULL if absent. The namespace may be NULL, and the name
 * may then be a key. A NULL catalog is empty. */
const json_t *catalog_get(const struct catalog *catalog, enum catalog_kind kind, const char *namespace,
                          const char *name);
/* A new array of shared objects, sorted by name: those of one namespace, or all if it is NULL. */
json_t *catalog_list(const struct catalog *catalog, enum catalog_kind kind, const char *namespace);
/* Takes in the object that a write returned. */
void catalog_absorb(struct catalog *catalog, enum catalog_kind kind, json_t *object);
const struct settings *catalog_settings(const struct catalog *catalog);
const struct kind_lookup *catalog_lookup(const struct catalog *catalog);

/* Where a queue name leads. The pointers are borrowed as by catalog_get(). */
struct route {
    const struct catalog *catalog;
    const json_t *local_queue;   /* NULL if missing. */
    const json_t *cluster_queue; /* NULL if missing. */
    const char *dispatch_check;  /* The name of its MultiKueue AdmissionCheck; NULL if it has none. */
    bool checks_known;     /* Every check it names exists, so a NULL dispatch_check means "runs here". */
    const json_t *workers; /* That check's cluster names, or NULL. */
};
struct route catalog_route(const struct catalog *catalog, const char *namespace, const char *local_queue);
/* The same from the ClusterQueue on. */
struct route catalog_route_from(const struct catalog *catalog, const char *cluster_queue);
/* The API path of the first object on that way which the catalog lacks, as a new string; NULL if it has all.
 */
char *catalog_missing_link(const struct catalog *catalog, const char *namespace, const char *local_queue,
                           enum catalog_kind *kind);
/* Whether a queue of either kind has a stopPolicy in force. */
bool queue_is_stopped(const json_t *queue);
/* The MultiKueueConfig that an AdmissionCheck points at, or NULL. */
const json_t *catalog_fleet_of(const struct catalog *catalog, const json_t *check);

bool catalog_manages_namespace(const struct catalog *catalog, const char *namespace);
/* The PriorityClass of this name, or without one the default; borrowed as by catalog_get(). */
const json_t *catalog_pod_priority_class(const struct catalog *catalog, const char *name);
/* Sets a Workload spec's priority and priorityClassRef from a WorkloadPriorityClass, else a pod
 * PriorityClass, else the default one. Either name may be NULL. ERROR_NOT_FOUND if a named class is missing.
 */
bool catalog_set_priority(const struct catalog *catalog, json_t *spec, const char *workload_class,
                          const char *pod_class, struct error *err);
