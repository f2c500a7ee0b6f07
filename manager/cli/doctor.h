/* What the files of `doctor` share. */
#pragma once

#include "manager/cli/command.h"
#include "manager/cli/print.h"

#define APPLY_ROLES "upgrade the chart, or apply deploy/manager/rbac.yaml"

struct doctor {
    const struct cli *cli;
    struct table table;
    size_t failures;
    json_t *without_exec; /* The names of workers that lack that extra. */
    char *namespace;      /* The manager's. */
    char *account;        /* Its ServiceAccount. */
    char *see_manager;    /* The fix for a manager that does not answer. */
};

/* `grade` is "ok", "note", "warn", "FAIL" or "skip". The fix may be NULL. */
void doctor_find(struct doctor *doctor, const char *grade, const char *fix, const char *format, ...)
    PRINTF_LIKE(4);
/* A failure, or a skip if the user may not look. */
void doctor_find_error(struct doctor *doctor, const char *what, const struct error *err, const char *fix);
/* A new reference, with its managedFields; or NULL. */
json_t *doctor_get(const struct doctor *doctor, const char *path, struct error *err);

/* The manager's Deployment and account. Sets `account` and `see_manager`. */
void doctor_check_deployment(struct doctor *doctor);
/* Whether the manager's account is known to lack this right in the whole cluster. */
bool doctor_manager_may_not(const struct doctor *doctor, const char *verb, const char *group,
                            const char *resource);
/* The Topology CRD, and the rights that topology needs. */
void doctor_check_topology(struct doctor *doctor);
/* A new array of all objects of one of Kueue's resources; or NULL. */
json_t *doctor_list(const struct doctor *doctor, const char *resource);
/* True as well while one of its checks is missing. */
bool doctor_queue_has_workers(const json_t *queue, const json_t *checks);
/* The CRD, APIs and rights that provisioning checks need. */
void doctor_check_provisioning(struct doctor *doctor);
/* The webhooks, the APIService and the CRDs' conversion, and whoever else writes them. */
void doctor_check_registrations(struct doctor *doctor);
