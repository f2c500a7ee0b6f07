/* What the files of `migrate` share. */
#pragma once

#include "manager/cli/command.h"
#include "manager/cli/migrate/backup.h"

#define MIGRATE_FIELD_MANAGER "kubectl-davit-migrate"
#define KUEUE_CONFIG_MAP "kueue-manager-config"
#define CRD_API "apiextensions.k8s.io/v1"
#define API_SERVICE_API "apiregistration.k8s.io/v1"

struct migration {
    const struct cli *cli;
    struct remote *manager;
    const char *namespace; /* Of both Kueue and Davit. */
    const char *config;    /* The text of Kueue's configuration; NULL if unknown. */
    int64_t timeout_ms;
    const json_t *worker_kubeconfigs; /* Strings: "NAME=FILE". */
    const json_t *worker_contexts;    /* Strings: "NAME=CONTEXT". */
};

bool migrate_apply(struct migration *migration, struct error *err);
bool migrate_revert(struct migration *migration, bool dry_run, struct error *err);
/* Refuses, with the jobs named, unless MultiKueue can keep them all. With `act`, gives them to it. Needs
 * `config`. */
bool migrate_copies(const struct migration *migration, bool act, struct error *err);

/* Looking. JSON results are new references. */
/* For remote_wait(), with the migration: WAIT_MORE, and how that shows, while the program runs. */
enum wait_verdict look_for_kueue_to_stop(void *arg, struct error *err);
enum wait_verdict look_for_davit_to_stop(void *arg, struct error *err);
/* Appends what remote_list() gives. */
bool list_into(json_t *all, struct remote *remote, const char *api_version, const char *resource,
               const char *selector, struct error *err);
/* The CRDs of kueue.x-k8s.io. */
json_t *kueue_crds(struct remote *remote, struct error *err);
/* Their objects. */
json_t *kueue_objects(struct remote *remote, struct error *err);
/* All APIServices and webhook configurations. */
json_t *registrations_list(struct remote *remote, struct error *err);
/* Those, after the CRDs. */
json_t *wiring_list(struct remote *remote, struct error *err);
/* *backup is NULL if there is none. */
bool backup_read(const struct migration *migration, json_t **backup, struct error *err);
bool backup_write(const struct migration *migration, const json_t *backup, struct error *err);

/* Writing, as MIGRATE_FIELD_MANAGER. */
/* Sends the merge patch that `make` gives for the object, read anew after a conflict. A NULL patch and
 * an absent object are no errors. The subresource may be NULL. */
bool update_object(struct remote *remote, const json_t *object, const char *subresource,
                   json_t *(*make)(const void *arg, const json_t *object), const void *arg,
                   struct error *err);
/* Has Kueue's and Davit's webhooks skip those writes, or see them again. */
bool exempt_from_webhooks(struct remote *remote, bool exempt, struct error *err);
/* Whether a webhook failed or refused the call, as it does until the API server has noticed an exemption. */
bool stopped_by_webhook(const struct error *err);
