/* What the operator configures, from a file in Kueue's Configuration format and from flags. */
#pragma once

#include "common/base/jx.h"

struct job_kind;
struct serving_kind;

struct settings {
    char *namespace;
    char *origin;            /* NULL until it is read from the cluster, unless the file gives one. */
    char *multikueue_origin; /* Of the copies that Davit takes over. */
    int64_t worker_lost_timeout_ms;
    bool moves_lost_jobs; /* That timeout was set, which asks for Move where a job names no policy. */
    int64_t start_deadline_ms;
    int64_t starvation_ms;
    int64_t fence_lease_ms;
    int64_t keep_succeeded_ms; /* How long a finished copy stays on its worker, for its logs. */
    int64_t keep_failed_ms;
    int64_t keep_unclaimed_ms;  /* For a copy whose job was lost in a restore. */
    int64_t max_kept_copies;    /* For each worker. */
    char *default_pod_security; /* The level of a namespace without the label; NULL for privileged. */
    bool copy_dependencies;
    bool external_dispatcher;
    json_t *exec_plugins;         /* The commands that a worker's kubeconfig may run. */
    char *kubeconfig_folder;      /* Where kubeconfigs by Path may be; NULL allows none. */
    json_t *credential_providers; /* For ClusterProfiles: [{"name", "execConfig"}, ...], or NULL. */

    bool manage_jobs_without_queue;
    bool manage_unlabelled_pods; /* That, and a default LocalQueue, take Pods and the serving kinds too. */
    json_t *managed_namespaces;  /* A LabelSelector; NULL for all but kube-system and our own. */
    json_t *frameworks; /* "<apiVersion>/<resource>" of the kinds to manage, or Kueue's name for Pods and the
                           serving kinds; NULL for all. */
    bool fair_sharing;
    json_t *preemption_strategies;
    bool ignores_undeclared; /* A resource that a ClusterQueue does not cover takes no quota there. */
    json_t *excluded_resource_prefixes;
    json_t *resource_transformations;
    json_t *resources_without_room;
    json_t *device_class_mappings;

    json_t *copied_labels;         /* The keys that a Workload gets from its job. */
    bool hides_local_queues;       /* From the metrics. */
    json_t *measured_local_queues; /* A LabelSelector; NULL for all. */

    struct {
        int64_t sampling_ms; /* 0 without admission fair sharing. */
        int64_t half_life_ms;
        json_t *resource_weights;
    } usage;

    /* Of the manager's port. The lists have OpenSSL's names, and are NULL for its defaults. */
    struct {
        bool needs_1_3;
        json_t *ciphers;
        json_t *groups;
    } tls;

    struct {
        int64_t timeout_ms;          /* 0 disables. */
        int64_t recovery_timeout_ms; /* 0 disables. */
        bool timeout_set;            /* So a pod that runs but is not ready counts as stuck too. */
        bool block_admission;
        bool requeue_by_creation;
        int64_t backoff_limit;
        int64_t backoff_base_ms;
        int64_t backoff_max_ms;
    } pods_ready;

    int64_t retain_finished_ms; /* -1 for ever. */
    int64_t retain_deactivated_ms;
};

void settings_init(struct settings *settings);
void settings_clear(struct settings *settings);
/* Applies a configuration file's text, and registers the kinds and gang schedulers it declares.
 * Appends a string to `warnings` for each option that has no effect. */
bool settings_load(struct settings *settings, const char *text, size_t length, json_t *warnings,
                   struct error *err);
/* Whether Davit queues jobs of this kind. Never so for a kind that exists only as a copy. */
bool settings_manages_kind(const struct settings *settings, const struct job_kind *kind);
/* Whether it queues the Pods of a serving kind or, with NULL, plain Pods; and whether any at all. */
bool settings_manages_pods_of(const struct settings *settings, const struct serving_kind *kind);
bool settings_manages_any_pods(const struct settings *settings);
/* Whether a LocalQueue, which may be NULL, gets series of its own. */
bool settings_measures(const struct settings *settings, const json_t *local_queue);
/* Whether resources.excludeResourcePrefixes leaves a resource out of quota. */
bool settings_excludes(const struct settings *settings, const char *resource);
/* New amounts: what a pod's requests count as in quota, after exclusions and transformations. */
json_t *settings_quota_requests(const struct settings *settings, const json_t *requests);
/* A new array: those of the requests that are excluded or replaced, and so may be no resource of any node. */
json_t *settings_optional_resources(const struct settings *settings, const json_t *requests);
