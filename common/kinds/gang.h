/* Gangs: the schedulers Davit knows, which one a job asks for, and what is written for it on a worker. */
#pragma once

#include "common/kinds/kind.h"
#include "common/kinds/roles.h"

enum gang_style {
    GANG_VOLCANO,
    GANG_COSCHEDULING,
    GANG_YUNIKORN,
    GANG_DECLARED,
};

struct gang_scheduler {
    const char *name;
    enum gang_style style;
    const char *scheduler_name; /* What pods call it, unless a worker says otherwise. */
    /* The API that proves it; NULL if there is none. With `kind`, Davit creates its groups there. */
    const char *api_version;
    const char *resource;
    const char *kind;
    /* How a pod names its group. */
    const char *join_label;
    const char *join_annotation;
    const char *join_path;
    /* Where a group states its size and its total of resources; the latter may be NULL. */
    const char *size_path;
    const char *resources_path;
};

size_t gang_schedulers_count(void);
const struct gang_scheduler *gang_schedulers_at(size_t index);
const struct gang_scheduler *gang_schedulers_find(const char *name);

/* What a job asks for. Strings and JSON are borrowed from it. */
struct gang_wish {
    bool wanted;
    const struct gang_scheduler *scheduler; /* NULL for any. */
    const char *name;                       /* A hook's way to name the scheduler; checked afterwards. */
    const char *name_field;
    const char *own_group; /* The scheduler for which the job or its operator always makes the group. */
    int64_t min_members;   /* 0 for all. */
    const json_t *min_resources;
    const char *queue;
    const char *priority_class;
    int64_t timeout_seconds;
    const json_t *network_topology; /* Volcano's. */
};

bool gang_suits(const struct gang_wish *wish, const struct gang_scheduler *scheduler);

/* Adds what this job asks for to `wish`. Refuses unknown schedulers, and two different ones. */
bool gang_wish_read(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                    const struct roles *roles, struct gang_wish *wish, struct error *err);
void needs_add_gang(struct needs *needs, const struct job_kind *kind, const struct gang_wish *wish);

/* The scheduler that serves a wish on one worker. */
struct gang_choice {
    const struct gang_scheduler *scheduler;
    char scheduler_name[254];
    bool by_operator; /* The kind's operator is known to make the group there. */
};

/* Whether a worker's abilities let it run gangs of this kind under this scheduler. */
bool gang_offered(const struct gang_scheduler *scheduler, const struct job_kind *kind,
                  const json_t *abilities);
/* What a worker's annotations say: the scheduler's name in pods, and the scheduler, or NULL, for which a
 * kind's operator makes groups. */
struct gang_choice gang_choice_on(const struct gang_scheduler *scheduler, const json_t *worker_settings);
const struct gang_scheduler *gang_of_operator(const struct job_kind *kind, const json_t *worker_settings);

struct gang_part {
    json_t *copy;
    struct roles roles;
};

struct gang {
    const char *name;
    const struct copy_options *options;
    struct gang_wish wish;
    struct gang_part *parts;
    size_t part_count;
};

/* Joins the copies' pods to the gang, and appends any group objects. */
bool gang_apply(const struct job_kind *kind, const struct gang *gang, json_t *objects, struct error *err);

/* Leaves an edited pod template in the gang that the running one is in. */
void gang_keep_membership(json_t *template, const json_t *running);

#define YUNIKORN_APP_ID "yunikorn.apache.org/app-id"
#define YUNIKORN_QUEUE "yunikorn.apache.org/queue"
#define YUNIKORN_TASK_GROUPS "yunikorn.apache.org/task-groups"
#define YUNIKORN_TASK_GROUP_NAME "yunikorn.apache.org/task-group-name"
#define VOLCANO_QUEUE_ANNOTATION "scheduling.volcano.sh/queue-name"
#define VOLCANO_QUEUE "volcano.sh/queue-name"
/* The part of gang_apply() for YuniKorn, which has no group objects. */
void yunikorn_apply(const struct gang *gang, const struct gang_choice *choice);
