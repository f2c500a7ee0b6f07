/* Chooses a worker's gang scheduler, and writes PodGroups and their like. */
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/copy.h"
#include "common/kinds/hooks.h"
#include "common/kinds/requests.h"

enum {
    LABEL_VALUE_MAX = 63
};

struct group {
    char *name;
    int64_t size;
    json_t *resources;
    const char *priority_class;
};

static void group_clear(struct group *group)
{
    free(group->name);
    json_decref(group->resources);
}

#define AUTO_GROUP __attribute__((cleanup(group_clear))) struct group

/* The name is the attempt's own, so it cannot meet a group of the worker's or of an earlier run. */
static struct group group_start(const struct gang *gang, const char *stage)
{
    AUTO_FREE char *seed = xasprintf("%s/%s", text_or(gang->options->attempt, ""), stage);
    return (struct group){.name = copy_derived_name(gang->name, seed, LABEL_VALUE_MAX),
                          .resources = json_object(),
                          .priority_class = gang->wish.priority_class};
}

static void group_join(struct group *group, const struct gang_scheduler *scheduler, const struct role *role,
                       json_t *template)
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
    amounts_add(group->resources, requests, role->gang_count);
    group->priority_class = text_or(group->priority_class, jx_str(role->template, "spec.priorityClassName"));
}

static void group_write(const struct gang *gang, const struct gang_scheduler *scheduler,
                        const struct group *group, const json_t *own_resources, json_t *objects)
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
            if (!role->late) {
                group_join(&first, scheduler, role, template);
                first.size += role->gang_count;
            } else if (role->gang_count > 1) {
                AUTO_GROUP own = group_start(gang, role->name);
                group_join(&own, scheduler, role, template);
                own.size = role->gang_count;
                group_write(gang, scheduler, &own, NULL, later);
            } else if (scheduler->style == GANG_VOLCANO) {
                group_join(&first, scheduler, role, template);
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

bool gang_apply(const struct job_kind *kind, const struct gang *gang, json_t *objects, struct error *err)
{
    const json_t *settings = gang->options->worker_settings;
    const struct gang_scheduler *scheduler = choose(kind, gang);
    if (!scheduler) {
        json_auto_t *need = gang_need(kind, &gang->wish);
        return error_set(err, ERROR_NOT_FOUND, "the worker lacks %s", jx_str(need, "what"));
    }
    struct gang_choice choice = gang_choice_on(scheduler, settings);
    bool by_operator =
        text_is(gang->wish.own_group, scheduler->name) || gang_of_operator(kind, settings) == scheduler;
    for (size_t i = 0; i < gang->part_count; i++) {
        if (kind->hooks->gang_inputs) {
            kind->hooks->gang_inputs(gang->parts[i].copy, &choice, by_operator);
        }
    }
    if (by_operator) {
        return true;
    }
    if (scheduler->style == GANG_YUNIKORN) {
        yunikorn_apply(gang, &choice);
    } else {
        write_groups(gang, &choice, objects);
    }
    return true;
}
