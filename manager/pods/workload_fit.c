/* Whether a group's Workload still describes it, and what would fix that. */
#include <string.h>
#include <sys/param.h>

#include "manager/pods/group.h"
#include "manager/workload/job_reference.h"

static json_t *plain_reference(const char *api_version, const char *kind, const char *name, const char *uid)
{
    return json_pack("{ss ss ss ss}", "apiVersion", api_version, "kind", kind, "name", name, "uid", uid);
}

/* The garbage collector deletes the Workload once they are all gone. */
static void add_owners(const struct group_view *view, json_t *workload)
{
    const struct serving_kind *kind = pod_group_parent_kind(view->group);
    json_t *owners = jx_array(workload, "metadata.ownerReferences");
    json_auto_t *known = json_object();
    JX_EACH (owners, owner) {
        json_object_set(known, text_or(jx_str(owner, "uid"), ""), owner);
    }
    /* One that an earlier parent of this name still owns is to go with that. */
    if (view->parent && !jx_find(owners, "kind", kind->name)) {
        object_set_label(workload, LABEL_KUEUE_JOB_UID, object_uid(view->parent));
        json_array_append_new(owners, plain_reference(kind->api_version, kind->name, view->group->name,
                                                      object_uid(view->parent)));
    }
    MEMBERS_EACH (view, each) {
        if (!kind && each->standing != MEMBER_OUT && each->standing != MEMBER_EXCESS &&
            !json_object_get(known, each->member->uid)) {
            json_array_append_new(owners,
                                  plain_reference("v1", "Pod", each->member->name, each->member->uid));
        }
    }
    object_set_annotation(workload, ANNOTATION_GROUP_WORKLOAD, "true");
}

/* job_fit() has made it for one controlling owner. */
static void make_groups(const struct group_view *view, json_t *workload)
{
    jx_set(workload, "metadata.name", jx_text(strchr(view->group->workload_key, '/') + 1));
    jx_set(workload, "metadata.ownerReferences", NULL);
    add_owners(view, workload);
    if (view->parent) {
        workload_set_job(workload, pod_group_parent_kind(view->group), view->group->name);
    } else {
        object_set_label(workload, LABEL_KUEUE_JOB_UID, NULL);
    }
    AUTO_FREE char *index = xasprintf("%lld", (long long)view->group->index);
    object_set_annotation(workload, ANNOTATION_GROUP_INDEX,
                          view->group->form == GROUP_LEADER_WORKER ? index : NULL);
}

/* A ReplicaSet is named after its Deployment and the hash of its template. */
static void name_deployment(const json_t *pod, json_t *workload)
{
    const char *set = jx_str(object_controller(pod), "name");
    AUTO_FREE char *suffix = xasprintf("-%s", text_or(object_label(pod, LABEL_TEMPLATE_HASH), ""));
    if (serving_parent_of(pod) == &deployment_kind && text_ends(set, suffix)) {
        AUTO_FREE char *name = xstrndup(set, strlen(set) - strlen(suffix));
        workload_set_job(workload, &deployment_kind, name);
    }
}

/* On the manager cluster only the members tell which pods still hold quota. */
static void follow_replicas(const struct group_view *view, json_t *workload)
{
    int64_t replicas = jx_int(view->parent, "spec.replicas", 1);
    int64_t running = 0;
    MEMBERS_EACH (view, each) {
        running += member_runs_here(each->member, view->wall_ms);
    }
    /* The scale subresource passes no webhook. */
    replicas = view->delegated ? MIN(replicas, POD_GROUP_MAX) : replicas;
    if (replicas > 0 && copy_traits(workload)->follows_edits) {
        jx_set(jx_get(workload, "spec.podSets.0"), "count", json_integer(MAX(replicas, running)));
    }
}

struct job_fit group_fit(const struct group_view *view)
{
    if (!view->job) {
        return (struct job_fit){.verdict = FIT_FAULT, .fault = view->obstacle};
    }
    /* Its priority and all else were its parent's to say. */
    if (pod_group_parent_kind(view->group) && !view->parent) {
        return (struct job_fit){.verdict = FIT_AGREES};
    }
    bool is_group = view->group->form != GROUP_OF_ONE;
    json_auto_t *judged = json_copy((json_t *)view->workload);
    if (is_group && judged) {
        /* Or it would be given a controller, as a prebuilt one. */
        jx_set(judged, "metadata", json_copy(jx_get(judged, "metadata")));
        jx_set(judged, "metadata.ownerReferences", json_pack("[o]", workload_owner_reference(view->job)));
    }
    struct job_fit fit = job_fit(&pod_group_kind, view->job, judged, view->catalog);
    if (fit.verdict == FIT_CREATE && is_group) {
        make_groups(view, fit.change);
    } else if (fit.verdict == FIT_CREATE) {
        name_deployment(view->job, fit.change);
    }
    if (!is_group || (fit.verdict != FIT_AGREES && fit.verdict != FIT_UPDATE)) {
        return fit;
    }
    json_auto_t *wanted = jx_clone(view->workload);
    jx_merge(wanted, fit.change);
    add_owners(view, wanted);
    if (view->group->form == GROUP_STATEFUL_SET && view->parent && workload_may_run(view->workload)) {
        follow_replicas(view, wanted);
    }
    json_decref(fit.change);
    fit.change = jx_merge_diff(view->workload, wanted);
    fit.verdict = json_object_size(fit.change) ? FIT_UPDATE : FIT_AGREES;
    return fit;
}
