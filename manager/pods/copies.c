/* What a worker is to have of a group, and what it must be told to get there. */
#include <string.h>

#include "common/kinds/copy.h"
#include "manager/pods/group.h"

static void add_task(struct member_tasks *tasks, enum member_verb verb, const char *name, const char *uid,
                     json_t *patch)
{
    tasks->at = xreallocarray(tasks->at, tasks->count + 1, sizeof(*tasks->at));
    tasks->at[tasks->count++] =
        (struct member_task){verb, xstrdup(text_or(name, "")), xstrdup(text_or(uid, "")), patch};
}

static json_t *edit_for(const struct group_view *view, const struct member_view *each)
{
    json_auto_t *pod = view->pod(view->pod_arg, view->group, each->member);
    json_t *patch = pod_editable(pod);
    /* A worker's webhook may have changed the images, and setting them back would restart the containers. */
    if (pod_stamps_share_spec(each->member->stamp, each->copy->limits)) {
        json_object_del(patch, "spec");
    }
    object_set_annotation(patch, ANNOTATION_LIMITS, each->member->stamp);
    jx_set(patch, "metadata.uid", jx_text(each->copy->uid));
    return patch;
}

/* A copy that has ended stays for its log, for as long as its original does. */
static bool is_wanted(const struct member_view *each)
{
    return each->standing == MEMBER_STARTED || (!each->member->gone_by_ms && copy_object_ended(each->copy));
}

struct member_tasks group_tasks(const struct group_view *view)
{
    struct member_tasks tasks = {0};
    struct map wanted = {0};
    struct map names = {0};
    MEMBERS_EACH (view, each) {
        if (each->copy && is_wanted(each)) {
            map_put(&wanted, text_or(each->copy->uid, ""), each);
        }
    }
    REPORT_EACH (view->report, object) {
        if (object->job_kind != &pod_kind || object->gone) {
            continue;
        }
        map_put(&names, text_or(object->name, ""), (void *)object);
        const struct member_view *each = map_get(&wanted, object->uid);
        if (!each && !object->deleting) {
            add_task(&tasks, MEMBER_DELETE, object->name, object->uid, NULL);
        } else if (each && !object->deleting && !copy_object_ended(object) &&
                   !text_is(object->limits, each->member->stamp)) {
            add_task(&tasks, MEMBER_EDIT, object->name, object->uid, edit_for(view, each));
        }
    }
    MEMBERS_EACH (view, each) {
        if (each->standing == MEMBER_DUE && !map_get(&names, each->member->name)) {
            add_task(&tasks, MEMBER_CREATE, each->member->name, each->member->uid, NULL);
        }
    }
    map_clear(&wanted, NULL);
    map_clear(&names, NULL);
    return tasks;
}

/* For a worker's own Kueue, each attempt is a group of the Pods that have yet to succeed. Kueue would keep
 * the deleted Pods of one that can be retried, and so its quota, for ever. */
static void set_group_marks(const struct group_view *view, json_t *pod, const struct pod_member *member)
{
    struct attempt attempt = workload_attempt(view->workload);
    int64_t size = member->group_size;
    MEMBERS_EACH (view, each) {
        size -= each->standing == MEMBER_STARTED && each->member->outcome == JOB_SUCCEEDED &&
                !text_is(each->member->attempt, attempt.text);
    }
    AUTO_FREE char *name = copy_derived_name(view->group->name, attempt.text, 63);
    AUTO_FREE char *count = xasprintf("%lld", (long long)size);
    object_set_label(pod, KEY_POD_GROUP, name);
    object_set_annotation(pod, KEY_POD_GROUP, NULL);
    object_set_annotation(pod, ANNOTATION_GROUP_SIZE, count);
    object_set_annotation(pod, ANNOTATION_RETRIABLE, "false");
}

/* Serving Pods go to a worker's Kueue one by one, since it could not follow their scaling. */
static void set_queue_marks(const struct group_view *view, json_t *pod)
{
    static const char *const of_manager[] = {KEY_MANAGED, ANNOTATION_POD_PARENT, ANNOTATION_ROLE,
                                             ANNOTATION_KUEUE_WORKLOAD};
    static const char *const of_group[] = {KEY_POD_GROUP, ANNOTATION_GROUP_SIZE, ANNOTATION_FAST_ADMISSION,
                                           ANNOTATION_SERVING};
    for (size_t i = 0; i < COUNT_OF(of_manager); i++) {
        object_set_label(pod, of_manager[i], NULL);
        object_set_annotation(pod, of_manager[i], NULL);
    }
    for (size_t i = 0; view->serves && i < COUNT_OF(of_group); i++) {
        object_set_label(pod, of_group[i], NULL);
        object_set_annotation(pod, of_group[i], NULL);
    }
    if (!view->parent) {
        return;
    }
    object_set_label(pod, LABEL_QUEUE, object_label(view->parent, LABEL_QUEUE));
    object_set_label(pod, LABEL_PRIORITY_CLASS, object_label(view->parent, LABEL_PRIORITY_CLASS));
    object_set_annotation(pod, ANNOTATION_GANG_SCHEDULER,
                          object_annotation(view->parent, ANNOTATION_GANG_SCHEDULER));
}

static json_t *to_be_copied(const struct group_view *view, const struct member_view *each,
                            const char *name_suffix)
{
    json_auto_t *original = view->pod(view->pod_arg, view->group, each->member);
    json_t *pod = pod_as_submitted(original);
    set_queue_marks(view, pod);
    object_set_annotation(pod, ANNOTATION_LIMITS, each->member->stamp);
    /* The manager cluster's admission named its default class, and the worker has its own. */
    if (text_is(object_name(catalog_pod_priority_class(view->catalog, NULL)),
                jx_str(pod, "spec.priorityClassName"))) {
        jx_set(pod, "spec.priorityClassName", NULL);
    }
    if (*name_suffix) {
        /* Beside its original, it must not look like a further replica to their controller. */
        AUTO_FREE char *name = copy_derived_name(each->member->name, each->member->uid, 63);
        jx_set(pod, "metadata.name", jx_textf("%s-copy", name));
        object_set_label(pod, LABEL_TEMPLATE_HASH, NULL);
    }
    return pod;
}

/* As the StatefulSet controller makes them, and likewise never deleted. */
static void add_claims(const struct group_view *view, const struct member_view *each, json_t *objects)
{
    JX_EACH_KEY (each->member->claims, name, writable) {
        const json_t *template = group_claim_template(view, name);
        if (template && !worker_claim(view->worker, view->group->namespace, name)) {
            json_t *claim =
                json_pack("{ss ss s{ss ss so* sO*} sO*}", "apiVersion", "v1", "kind", "PersistentVolumeClaim",
                          "metadata", "name", name, "namespace", view->group->namespace, "labels",
                          jx_clone(jx_get(template, "metadata.labels")), "annotations",
                          jx_get(template, "metadata.annotations"), "spec", jx_get(template, "spec"));
            json_object_update(jx_object(claim, "metadata.labels"),
                               jx_get(view->parent, "spec.selector.matchLabels"));
            json_array_append_new(objects, claim);
        }
    }
}

json_t *group_build(const struct group_view *view, const struct copy_options *options,
                    const char *name_suffix, struct error *err)
{
    if (*name_suffix && view->group->form == GROUP_LEADER_WORKER) {
        error_set(
            err, ERROR_INVALID,
            "it is the manager cluster, whose LeaderWorkerSet controller would take the copies for its own");
        return NULL;
    }
    json_auto_t *objects = json_array();
    json_auto_t *pods = json_array();
    AUTO_FREE struct copy_member *members = xcalloc(view->count + 1, sizeof(*members));
    struct map names = {0};
    REPORT_EACH (view->report, object) {
        if (object->job_kind && !object->gone) {
            map_put(&names, text_or(object->name, ""), (void *)object);
        }
    }
    /* Before it is placed, as when a copy is compared after a restore, it is asked for all. */
    bool is_trial = !view->worker;
    MEMBERS_EACH (view, each) {
        if (is_trial ? each->standing != MEMBER_OUT
                     : each->standing == MEMBER_DUE && !map_get(&names, each->member->name)) {
            json_t *pod = to_be_copied(view, each, name_suffix);
            if (options->keep_queue_label && view->group->form == GROUP_PLAIN && !view->serves) {
                set_group_marks(view, pod, each->member);
            }
            members[json_array_size(pods)] = (struct copy_member){pod, each->set};
            json_array_append_new(pods, pod);
            add_claims(view, each, objects);
        }
    }
    map_clear(&names, NULL);
    struct copy_options own = *options;
    own.name = strchr(view->group->workload_key, '/') + 1;
    json_auto_t *copies = copy_build_group(&pod_kind, members, json_array_size(pods), 0, &own, err);
    json_array_extend(objects, copies);
    return copies ? json_incref(objects) : NULL;
}
