/* YuniKorn has no group object: every pod carries the whole description of its gang. */
#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/additions.h"
#include "common/kinds/copy.h"
#include "common/kinds/hooks.h"
#include "common/kinds/requests.h"

#define POLICY_PARAMETERS "yunikorn.apache.org/schedulingPolicyParameters"

/* Every pod carries the groups in an annotation, and those may take 256 KiB together. */
enum {
    MAX_DOMAINS_BYTES = 8192
};

/* The first value that the user gave, on a job or on a pod template, as a new string. */
static char *users_own(const struct gang *gang, const char *(*read)(const json_t *, const char *),
                       const char *key)
{
    const char *value = NULL;
    for (size_t i = 0; i < gang->part_count; i++) {
        value = text_or(value, read(gang->parts[i].copy, key));
        ROLES_EACH (&gang->parts[i].roles, role) {
            value = text_or(value, read(role->template, key));
        }
    }
    return xstrdup(text_or(value, NULL));
}

static void drop_if_empty(json_t *group, const char *path)
{
    if (!json_object_size(jx_get(group, path))) {
        jx_set(group, path, NULL);
    }
}

/* NULL for a group without pods or resources, which would make YuniKorn disregard all the others. */
static json_t *task_group(const struct role *role, const json_t *edited, const json_t *domains)
{
    json_auto_t *requests = pod_requests(jx_get(role->template, "spec"), NULL);
    if (!role->gang_count || !json_object_size(requests)) {
        return NULL;
    }
    json_t *group = json_pack("{ss sI so}", "name", role->task_group, "minMember",
                              (json_int_t)role->gang_count, "minResource", amounts_format(requests));
    /* Placeholders must land where the pods can, so they take on what the admission added too. */

    static const char *const placement[] = {"nodeSelector", "tolerations", "affinity",
                                            "topologySpreadConstraints"};
    for (size_t i = 0; i < COUNT_OF(placement); i++) {
        const char *field = placement[i];
        json_auto_t *added = json_pack("{sO*}", field, jx_get(jx_get(edited, "spec"), field));
        jx_set(group, field, jx_clone(jx_get(jx_get(role->template, "spec"), field)));
        jx_merge(group, added);
    }
    /* YuniKorn does not score nodes by affinity, so Davit's preference would only take up space. */
    if (!json_array_size(jx_get(role->template, "spec." PREFERRED_NODE_TERMS))) {
        jx_set(group, PREFERRED_NODE_TERMS, NULL);
        drop_if_empty(group, "affinity.nodeAffinity");
        drop_if_empty(group, "affinity");
    }
    AUTO_FREE char *spelled = jx_dump(domains);
    if (domains && !object_annotation(edited, ANNOTATION_CONFINED) && strlen(spelled) <= MAX_DOMAINS_BYTES) {
        additions_confine(group, domains);
    }
    return group;
}

static json_t *derived_groups(const struct gang *gang)
{
    json_t *groups = json_array();
    for (size_t i = 0; i < gang->part_count; i++) {
        ROLES_EACH (&gang->parts[i].roles, role) {
            json_array_append_new(groups, task_group(role, jx_get(gang->parts[i].copy, role->path),
                                                     json_object_get(gang->options->domains, role->name)));
        }
    }
    return groups;
}

/* YuniKorn gathers an application's gang only once, remembers it for a while, and knows no namespaces. So an
 * id serves one attempt; the user's own serves the first. */
static char *app_id(const struct gang *gang)
{
    AUTO_FREE char *own = users_own(gang, object_label, YUNIKORN_APP_ID);
    own = own ? own : users_own(gang, object_label, "applicationId");
    return own && !gang->options->repeated
               ? xstrdup(own)
               : copy_derived_name(text_or(own, gang->name), gang->options->attempt, 63);
}

void yunikorn_apply(const struct gang *gang, const struct gang_choice *choice)
{
    AUTO_FREE char *id = app_id(gang);
    AUTO_FREE char *queue = users_own(gang, object_label, YUNIKORN_QUEUE);
    AUTO_FREE char *parameters = users_own(gang, object_annotation, POLICY_PARAMETERS);
    AUTO_FREE char *text = users_own(gang, object_annotation, YUNIKORN_TASK_GROUPS);
    json_auto_t *groups = text ? json_loads(text, 0, NULL) : derived_groups(gang);
    if (!text && json_array_size(groups)) {
        text = jx_dump(groups);
    }
    for (size_t i = 0; i < gang->part_count; i++) {
        ROLES_EACH (&gang->parts[i].roles, role) {
            json_t *template = jx_get(gang->parts[i].copy, role->path);
            jx_set(template, "spec.schedulerName", jx_text(choice->scheduler_name));
            object_set_label(template, YUNIKORN_APP_ID, id);
            /* YuniKorn refuses a pod that names two applications. */
            if (object_label(template, "applicationId")) {
                object_set_label(template, "applicationId", id);
            }
            object_set_label(template, YUNIKORN_QUEUE, queue);
            object_set_annotation(template, YUNIKORN_TASK_GROUPS, text);
            object_set_annotation(template, POLICY_PARAMETERS, parameters);
            const char *own = object_annotation(role->template, YUNIKORN_TASK_GROUP_NAME);
            const json_t *group = jx_find(groups, "name", own);
            group = group ? group : jx_find(groups, "name", role->task_group);
            object_set_annotation(template, YUNIKORN_TASK_GROUP_NAME, jx_str(group, "name"));
        }
    }
}
