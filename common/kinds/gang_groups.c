/* Chooses a worker's gang scheduler, and writes PodGroups and their like. */
#include <sys/param.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/copy.h"
#include "common/kinds/hooks.h"
#include "common/kinds/requests.h"

enum {
    LABEL_VALUE_MAX = 63
};

struct gang_group {
    char *name;
    int64_t size;
    json_t *resources;
    const char *priority_class;
};

static void group_clear(struct gang_group *group)
{
    free(group->name);
    json_decref(group->resources);
}

#define AUTO_GROUP __attribute__((cleanup(group_clear))) struct gang_group

/* The name is the attempt's own, so it cannot meet a group of the worker's or of an earlier run. */
static struct gang_group group_start(const struct gang *gang, const char *stage)
{
    AUTO_FREE char *seed = xasprintf("%s/%s", text_or(gang->options->attempt, ""), stage);
    return (struct gang_group){.name = copy_derived_name(gang->name, seed, LABEL_VALUE_MAX),
                               .resources = json_object(),
                               .priority_class = gang->wish.priority_class};
}

/* Coscheduling does not count pods that have finished, so the rest would wait for them for ever. */
static int64_t members_of(const struct gang *gang, const struct gang_scheduler *scheduler,
                          const struct role *role)
{
    const json_t *needed = json_object_get(gang->options->needed, role->name);
    return needed && scheduler->style == GANG_COSCHEDULING ? MIN(json_integer_value(needed), role->gang_count)
                                                           : role->gang_count;
}

static void group_join(struct gang_group *group, const struct gang_scheduler *scheduler,
                       const struct role *role, int64_t members, json_t *template)
{
    if (scheduler->join_label) {
        object_set_label(template, scheduler->join_label, group->name);
    }
    if (scheduler->join_annotation) {
        object_set_annotation(template, scheduler->join_annotation, group->name);
    }
    if (scheduler->join_path) {
        jx_set(template, scheduler->join_path, jx_text(group->name));
    }
    json_auto_t *requests = pod_requests(jx_get(role->template, "spec"), NULL);
    amounts_add(group->resources, requests, members);
    group->priority_class = text_or(group->priority_class, jx_str(role->template, "spec.priorityClassName"));
}

static void group_write(const struct gang *gang, const struct gang_scheduler *scheduler,
                        const struct gang_group *group, const json_t *own_resources, json_t *objects)
{
    if (!scheduler->kind) {
        return;
    }
    json_t *object = json_pack("{ss ss s{so ss}}", "apiVersion", scheduler->api_version, "kind",
                               scheduler->kind, "metadata", "name", jx_text(group->name), "namespace",
                               object_namespace(gang->parts[0].copy));
    jx_set(object, scheduler->size_path, json_integer(group->size > 0 ? group->size : 1));
    if (scheduler->resources_path && json_object_size(own_resources ? own_resources : group->resources)) {
        jx_set(object, scheduler->resources_path,
               own_resources ? jx_clone(own_resources) : amounts_format(group->resources));
    }
    if (scheduler->style == GANG_VOLCANO) {
        jx_set(object, "spec.queue", jx_text(text_or(gang->wish.queue, "default")));
        jx_set(object, "spec.networkTopology", jx_clone(gang->wish.network_topology));
        jx_set(object, "spec.priorityClassName", jx_text(text_or(group->priority_class, NULL)));
    }
    if (scheduler->style == GANG_COSCHEDULING && gang->wish.timeout_seconds > 0) {
        jx_set(object, "spec.scheduleTimeoutSeconds", json_integer(gang->wish.timeout_seconds));
    }
    json_array_append_new(objects, object);
}

/* A group that counted pods which are created later would wait for ever. So several late pods are a gang of
 * their own, and a single one needs none; Volcano can keep room for it without counting it. */
static void write_groups(const struct gang *gang, const struct gang_choice *choice, json_t *objects)
{
    const struct gang_scheduler *scheduler = choice->scheduler;
    AUTO_GROUP first = group_start(gang, "");
    json_auto_t *later = json_array();
    for (size_t i = 0; i < gang->part_count; i++) {
        ROLES_EACH (&gang->parts[i].roles, role) {
            json_t *template = jx_get(gang->parts[i].copy, role->path);
            jx_set(template, "spec.schedulerName", jx_text(choice->scheduler_name));
            int64_t members = members_of(gang, scheduler, role);
            if (!role->late) {
                group_join(&first, scheduler, role, members, template);
                first.size += members;
            } else if (role->gang_count > 1) {
                AUTO_GROUP own = group_start(gang, role->name);
                group_join(&own, scheduler, role, members, template);
                own.size = members;
                group_write(gang, scheduler, &own, NULL, later);
            } else if (scheduler->style == GANG_VOLCANO) {
                group_join(&first, scheduler, role, members, template);
            }
        }
    }
    if (gang->wish.min_members > 0 && gang->wish.min_members < first.size) {
        first.size = gang->wish.min_members;
        json_object_clear(first.resources); /* The total would hold back a gang that may start smaller. */
    }
    group_write(gang, scheduler, &first, gang->wish.min_resources, objects);
    json_array_extend(objects, later);
}

static const struct gang_scheduler *choose(const struct job_kind *kind, const struct gang *gang)
{
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        const struct gang_scheduler *scheduler = gang_schedulers_at(i);
        if (gang_suits(&gang->wish, scheduler) && gang_offered(scheduler, kind, gang->options->abilities)) {
            return scheduler;
        }
    }
    return NULL;
}

/* A group that the job brings does nothing for pods that go to another scheduler. */
static void name_scheduler(const struct gang *gang, const struct gang_choice *choice)
{
    for (size_t i = 0; i < gang->part_count; i++) {
        ROLES_EACH (&gang->parts[i].roles, role) {
            if (!text_or(jx_str(role->template, "spec.schedulerName"), NULL)) {
                jx_set(jx_get(gang->parts[i].copy, role->path), "spec.schedulerName",
                       jx_text(choice->scheduler_name));
            }
        }
    }
}

bool gang_apply(const struct job_kind *kind, const struct gang *gang, json_t *objects, struct error *err)
{
    const json_t *settings = gang->options->worker_settings;
    const struct gang_scheduler *scheduler = choose(kind, gang);
    if (!scheduler) {
        AUTO_NEEDS needs = {0};
        needs_add_gang(&needs, kind, &gang->wish);
        return error_set(err, ERROR_NOT_FOUND, "the worker lacks %s", needs.at[0].what);
    }
    struct gang_choice choice = gang_choice_on(scheduler, settings);
    choice.by_operator = gang_of_operator(kind, settings) == scheduler;
    if (scheduler->style == GANG_YUNIKORN) {
        yunikorn_apply(gang, &choice);
    } else if (text_is(gang->wish.own_group, scheduler->name)) {
        name_scheduler(gang, &choice);
    } else if (!choice.by_operator) {
        write_groups(gang, &choice, objects);
    }
    for (size_t i = 0; kind->hooks->gang_inputs && i < gang->part_count; i++) {
        kind->hooks->gang_inputs(gang->parts[i].copy, &gang->wish, &choice);
    }
    return true;
}

json_t *gang_group_editable(const json_t *object)
{
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        const struct gang_scheduler *scheduler = gang_schedulers_at(i);
        if (scheduler->kind && jx_is(object, "kind", scheduler->kind) &&
            jx_is(object, "apiVersion", scheduler->api_version)) {
            const char *const paths[] = {scheduler->size_path, scheduler->resources_path};
            json_t *patch = json_object();
            for (size_t j = 0; j < COUNT_OF(paths) && paths[j]; j++) {
                jx_set(patch, paths[j],
                       jx_get(object, paths[j]) ? jx_clone(jx_get(object, paths[j])) : json_null());
            }
            return patch;
        }
    }
    return NULL;
}

void gang_keep_membership(json_t *template, const json_t *running)
{
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        const struct gang_scheduler *scheduler = gang_schedulers_at(i);
        if (scheduler->join_label) {
            object_set_label(template, scheduler->join_label, object_label(running, scheduler->join_label));
        }
        if (scheduler->join_annotation) {
            object_set_annotation(template, scheduler->join_annotation,
                                  object_annotation(running, scheduler->join_annotation));
        }
    }
    jx_set(template, "spec.schedulerName", jx_ref(jx_get(running, "spec.schedulerName")));
    object_set_label(template, YUNIKORN_APP_ID, object_label(running, YUNIKORN_APP_ID));
    object_set_label(template, YUNIKORN_QUEUE, object_label(running, YUNIKORN_QUEUE));
    object_set_annotation(template, YUNIKORN_TASK_GROUPS, object_annotation(running, YUNIKORN_TASK_GROUPS));
    object_set_annotation(template, YUNIKORN_TASK_GROUP_NAME,
                          object_annotation(running, YUNIKORN_TASK_GROUP_NAME));
}
