#include "manager/pods/member.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/timestamp.h"
#include "manager/jobs/step.h"
#include "manager/workload/job_reference.h"

static const char *const status_lists[] = {"initContainerStatuses", "containerStatuses"};

bool pod_has_begun(const json_t *status)
{
    bool begun = jx_is(status, "phase", "Running");
    for (size_t i = 0; i < COUNT_OF(status_lists); i++) {
        JX_EACH (jx_get(status, status_lists[i]), container) {
            begun |= jx_get(container, "state.running") || jx_get(container, "state.terminated") ||
                     jx_get(container, "lastState.terminated");
        }
    }
    return begun;
}

static void read_containers(struct pod_member *member, const json_t *status)
{
    bool stuck = false;
    member->runs = jx_is(status, "phase", "Running");
    member->begun = pod_has_begun(status);
    for (size_t i = 0; i < COUNT_OF(status_lists); i++) {
        JX_EACH (jx_get(status, status_lists[i]), container) {
            const char *waits = jx_str(container, "state.waiting.reason");
            stuck |= waits && !text_is(waits, "PodInitializing");
            member->runs |= jx_get(container, "state.running") != NULL;
        }
    }
    member->runs &= !stuck;
}

static char *optional_copy(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

struct pod_member *pod_member_new(const json_t *pod, const struct pod_member *before)
{
    const json_t *status = jx_get(pod, "status");
    json_auto_t *submitted = pod_as_submitted(pod);
    json_auto_t *editable = pod_editable(pod);
    struct start_mark mark = job_start_mark(pod);
    struct pod_member *member = NEW(struct pod_member);
    *member = (struct pod_member){
        .name = xstrdup(object_name(pod)),
        .uid = xstrdup(object_uid(pod)),
        .role = optional_copy(object_annotation(pod, ANNOTATION_ROLE)),
        .queue = optional_copy(object_label(pod, LABEL_QUEUE)),
        .attempt = optional_copy(mark.present ? mark.attempt : NULL),
        .stamp = pod_stamp(object_uid(pod), editable),
        .dependencies = optional_copy(object_annotation(pod, ANNOTATION_DEPENDENCIES)),
        .claims = claims_in(submitted),
        .shape = pod_shape_of(submitted),
        .created_ms = timestamp_parse(jx_str(pod, "metadata.creationTimestamp")),
        .gone_by_ms = timestamp_parse(jx_str(pod, "metadata.deletionTimestamp")),
        .outcome = job_state(&pod_kind, pod, status).outcome,
        .gated = pod_has_gate(pod, GATE_ADMISSION),
        .has_other_gates = jx_get(submitted, "spec.schedulingGates") != NULL,
        .has_finalizer = jx_has(jx_get(pod, "metadata.finalizers"), KEY_MANAGED),
        .ready = condition_true(status, "Ready"),
        .leads = text_is(object_label(pod, LABEL_LWS_WORKER), "0"),
        .serves = serving_parent_of(pod) || text_is(object_annotation(pod, ANNOTATION_SERVING), "true") ||
                  jx_is(object_controller(pod), "kind", "ReplicaSet"),
        .retriable = !text_is(object_annotation(pod, ANNOTATION_RETRIABLE), "false"),
        .terminated = condition_true(status, CONDITION_TERMINATION),
    };
    member->role = member->role ? member->role : pod_role_hash(pod);
    read_containers(member, status);
    /* One that was told to stop may well exit with 0. */
    if (member->terminated && member->outcome == JOB_SUCCEEDED) {
        member->outcome = JOB_FAILED;
    }
    const char *size = object_annotation(
        pod, serving_parent_of(pod) == &leader_worker_set_kind ? LWS_PREFIX "size" : ANNOTATION_GROUP_SIZE);
    if (!text_to_int(size, &member->group_size) || member->group_size < 1 ||
        member->group_size > ROLE_COUNT_MAX) {
        member->group_size = 1;
    }
    if (before && text_is(before->uid, member->uid) && member->attempt) {
        member->shown = before->shown;
        member->missing_since_ms = before->missing_since_ms;
        member->copy_was_deleted = before->copy_was_deleted;
        member->copy_has_begun = before->copy_has_begun;
    }
    return member;
}

void pod_member_free(void *pointer)
{
    struct pod_member *member = pointer;
    if (member) {
        free(member->name);
        free(member->uid);
        free(member->role);
        free(member->queue);
        free(member->attempt);
        free(member->stamp);
        free(member->dependencies);
        free(member->violation);
        json_decref(member->claims);
        free(member);
    }
}

static struct pod_group *group_new(enum group_form form, const json_t *object, const char *name,
                                   const char *index)
{
    struct pod_group *group = NEW(struct pod_group);
    *group = (struct pod_group){
        .form = form, .namespace = xstrdup(object_namespace(object)), .name = xstrdup(text_or(name, ""))};
    if (!text_to_int(index, &group->index)) {
        group->index = 0;
    }
    return group;
}

struct pod_group *pod_group_of(const json_t *pod)
{
    const struct serving_kind *parent = serving_parent_of(pod);
    const char *name = object_name(pod);
    if (parent == &leader_worker_set_kind) {
        return group_new(GROUP_LEADER_WORKER, pod, object_label(pod, LABEL_LWS_NAME),
                         object_label(pod, LABEL_LWS_GROUP));
    }
    if (parent == &stateful_set_kind && strrchr(name, '-')) {
        /* As the StatefulSet controller tells its own, which it may have yet to adopt. */
        AUTO_FREE char *set = xstrndup(name, (size_t)(strrchr(name, '-') - name));
        return group_new(GROUP_STATEFUL_SET, pod, set, NULL);
    }
    return pod_group_name(pod) ? group_new(GROUP_PLAIN, pod, pod_group_name(pod), NULL)
                               : group_new(GROUP_OF_ONE, pod, name, NULL);
}

struct pod_group *pod_group_for(const json_t *workload)
{
    struct job_reference job = workload_job(workload);
    if (object_controller(workload)) {
        return group_new(GROUP_OF_ONE, workload, jx_str(object_controller(workload), "name"), NULL);
    }
    enum group_form form = job.serving == &leader_worker_set_kind ? GROUP_LEADER_WORKER
                           : job.serving == &stateful_set_kind    ? GROUP_STATEFUL_SET
                                                                  : GROUP_PLAIN;
    return group_new(form, workload, form == GROUP_PLAIN ? object_name(workload) : job.name,
                     form == GROUP_LEADER_WORKER ? object_annotation(workload, ANNOTATION_GROUP_INDEX)
                                                 : NULL);
}

void pod_group_free(void *pointer)
{
    struct pod_group *group = pointer;
    if (group) {
        map_clear(&group->members, pod_member_free);
        free(group->namespace);
        free(group->name);
        free(group->workload_key);
        free(group);
    }
}

char *pod_group_key(const struct pod_group *group)
{
    return xasprintf("%s/%s %d %" PRId64, group->namespace, group->name, group->form, group->index);
}

const struct serving_kind *pod_group_parent_kind(const struct pod_group *group)
{
    return group->form == GROUP_STATEFUL_SET    ? &stateful_set_kind
           : group->form == GROUP_LEADER_WORKER ? &leader_worker_set_kind
                                                : NULL;
}

static char *stem_of(const struct pod_group *group)
{
    return group->form == GROUP_LEADER_WORKER ? xasprintf("%s-%" PRId64, group->name, group->index)
                                              : xstrdup(group->name);
}

bool pod_group_inherits(const struct pod_group *group, const json_t *parent, const json_t *workload)
{
    struct pod_group *own = pod_group_for(workload);
    bool is_alike = own->form == group->form && own->index == group->index;
    pod_group_free(own);
    const char *owner = workload_job(workload).uid;
    if (!is_alike || !parent || text_is(owner, object_uid(parent))) {
        return is_alike;
    }
    MAP_EACH (&group->members, at) {
        const struct pod_member *member = at.value;
        if (!member->gone_by_ms && text_is(member->attempt, workload_attempt(workload).text)) {
            return true;
        }
    }
    return !*owner && workload_may_run(workload);
}

bool pod_group_expects(const struct pod_group *group, const char *name)
{
    AUTO_FREE char *stem = stem_of(group);
    const char *rest = text_starts(name, stem) ? name + strlen(stem) : "?";
    int64_t ordinal = 0;
    return map_get(&group->members, name) ||
           (pod_group_parent_kind(group) && *rest == '-' && text_to_int(rest + 1, &ordinal));
}

char *pod_group_workload_key(const struct pod_group *group, const json_t *speaker)
{
    const struct serving_kind *kind = pod_group_parent_kind(group);
    if (group->form == GROUP_PLAIN) {
        return xasprintf("%s/%s", group->namespace, group->name);
    }
    if (!speaker || !kind) {
        return speaker ? job_workload_key(&pod_kind, speaker) : NULL;
    }
    AUTO_FREE char *stem = stem_of(group);
    AUTO_FREE char *name = workload_name(kind->name, kind->api_version, stem, object_uid(speaker));
    return xasprintf("%s/%s", group->namespace, name);
}
