/* What the files of the Pods' controller share. */
#pragma once

#include "common/controller/reconciler.h"
#include "manager/pods/group.h"
#include "manager/pods/pods.h"

/* The labelled objects of one kind. */
struct parent_source {
    struct pods *pods;
    const struct serving_kind *kind;
    struct cache *cache; /* NULL until the kind is served. */
};

struct pods {
    struct owner owner;
    struct dispatch_env env;
    struct dispatch *dispatch;
    const struct rights *rights;
    struct cache *cache; /* NULL until the rights are granted. */
    struct parent_source parents[2];
    struct reconciler *reconciler;
    struct map groups;            /* By pod_group_key(): those with members. */
    struct map group_of;          /* By a Pod's key: its group's, as a string of its own. */
    struct map group_by_workload; /* The same by a Workload's key. */
    bool started;
};

/* pods.c */
/* NULL for a group without a parent. */
const struct parent_source *pods_parents_of(const struct pods *pods, const struct pod_group *group);
/* Whether all that is known of the group is current. Absence means nothing otherwise. */
bool pods_know(const struct pods *pods, const struct pod_group *group);
/* A new reference, or NULL. */
json_t *pods_parent(const struct pods *pods, const struct pod_group *group);
json_t *pods_pod(void *pods, const struct pod_group *group, const struct pod_member *member);
/* Brings its `workload_key` up to date. */
void pods_name_workload(struct pods *pods, struct pod_group *group);
/* To be assessed. It borrows its arguments. */
struct group_view pods_view(struct pods *pods, const struct pod_group *group, const json_t *parent,
                            const json_t *workload, const struct copy_report *report);
void pods_touch_all(struct pods *pods, const char *key_prefix);
/* Whether the Workload is that of a StatefulSet or LeaderWorkerSet that MultiKueue copied whole. */
bool pods_leave_alone(const struct pods *pods, const json_t *workload);

/* owner.c */
extern const struct owner_ops pod_owner_ops;

/* reconcile.c */
void reconcile_pod_group(void *arg, const char *key);
