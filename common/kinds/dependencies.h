/* The objects of their namespace that pods name, and the list of those that may be copied
 * for a job, as it is recorded on the job. Entries are those of job_dependencies(). */
#pragma once

#include "common/base/jx.h"

enum {
    DEPENDENCIES_MAX = 64
};

enum dependency_kind {
    DEPENDS_ON_CONFIG_MAP,
    DEPENDS_ON_SECRET,
    DEPENDS_ON_TEMPLATE, /* These are copied without being asked for. */
    DEPENDS_ON_ACCOUNT,
    DEPENDS_ON_SERVICE, /* The one that a pod's subdomain names. */
    DEPENDENCY_KINDS,
};

struct dependency_api {
    const char *api_version;
    const char *group;
    const char *kind;
    const char *resource;
};
extern const struct dependency_api dependency_apis[DEPENDENCY_KINDS];

json_t *dependency_new(enum dependency_kind kind, const char *name, bool optional);
enum dependency_kind dependency_kind_of(const json_t *dependency);
/* ServiceAccounts and Services. Workers often have their own, so one that cannot be copied stops no job. */
bool dependency_is_best_effort(enum dependency_kind kind);
/* Whether the job's operator makes it on the worker. */
bool dependency_is_made_by(const json_t *dependency, const json_t *job);
/* From "secrets/a,configmaps/b?" to a new array, without what is not understood. */
json_t *dependencies_parse(const char *list);
/* The reverse, as a new string. */
char *dependencies_format(const json_t *dependencies);
/* A new array of what these pod templates name, each once. */
json_t *dependencies_of_templates(const json_t *templates);
/* NULL or an empty list removes the record. */
void dependencies_record(json_t *job, const json_t *dependencies);
/* A new array; empty if nothing readable is recorded. */
json_t *dependencies_recorded(const json_t *job);
