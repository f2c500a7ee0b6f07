/* A role is a group of like pods in a job. Each kind lists its roles; pod sets, marks, gangs and dependencies
 * all follow from that list. */
#pragma once

#include "common/base/jx.h"

enum {
    ROLES_MAX = 18,           /* What a Workload holds. */
    ROLE_COUNT_MAX = 1000000, /* Far above any cluster, and far below overflow. */
};

/* How a role's Pods show their ranks. The strings are static, or borrowed from the job. */
struct pod_ranks {
    const char *index_label; /* NULL if they are not numbered. */
    int64_t first_index;
    const char *sub_group_label; /* NULL, or the label that numbers equal groups, each indexed anew. */
    int64_t sub_group_count;
};

struct role {
    char *name;         /* Of its pod set. */
    char *path;         /* Where in the job its pod template is edited. */
    char *count_path;   /* Where a smaller count is written; NULL if it cannot be. */
    char *task_group;   /* Its name under YuniKorn. */
    json_t *template;   /* Its pods as the operator creates them. Shared with the job: do not edit. */
    int64_t count;      /* The most pods it has at once. */
    int64_t count_unit; /* How many pods each one at count_path stands for. */
    int64_t min_count;  /* 0 unless it may be admitted in part. */
    int64_t gang_count; /* How many pods it starts with. */
    struct pod_ranks ranks;
    bool late; /* Its pods are created only once others run. */
};

/* A zeroed list is empty. */
struct roles {
    struct role items[ROLES_MAX];
    size_t count;
};

void roles_clear(struct roles *roles);
#define AUTO_ROLES __attribute__((cleanup(roles_clear))) struct roles
#define ROLES_EACH(roles, role)                                                                              \
    for (__typeof__(&(roles)->items[0]) role = (roles)->items; role < (roles)->items + (roles)->count; role++)

/* Checks the template, which `path` names in errors, and adds a role with the name made fit for a pod set. */
struct role *roles_add(struct roles *roles, const char *name, const char *path, const json_t *template,
                       int64_t count, struct error *err);
/* The same for the template and the count found under `base` in the job. */
struct role *roles_add_at(struct roles *roles, const char *name, const json_t *job, const char *base,
                          const char *template_key, const char *count_key, int64_t default_count,
                          struct error *err);

/* Reads the count under `base`, refusing all but whole numbers from 0 to ROLE_COUNT_MAX. */
bool count_read(const json_t *job, const char *base, const char *key, int64_t fallback, int64_t *count,
                struct error *err);
/* Joins two paths, of which either may be empty. A new string. */
char *path_join(const char *base, const char *key);
/* "a.b[0].c", with or without a leading dot, as the path "a.b.0.c". A new string. */
char *path_from_field(const char *field);
/* Sets an ERROR_INVALID that names the field as users write it, "a.b[0].c: ...", and returns false. */
bool field_error(struct error *err, const char *base, const char *key, const char *format, ...)
    PRINTF_LIKE(4);
