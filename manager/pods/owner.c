/* Answers dispatch's questions about groups of Pods. */
#include <stdio.h>

#include "common/kinds/neighbours.h"
#include "manager/pods/controller.h"
#include "manager/workload/job_reference.h"

/* A Workload's group, assessed. */
struct looked_up {
    struct pod_group *empty; /* Stands in for a group that has no Pods. */
    json_t *parent;
    struct group_view view; /* Zeroed if the Workload is not that group's. */
    bool known;
};

static void looked_up_clear(struct looked_up *found)
{
    group_view_clear(&found->view);
    json_decref(found->parent);
    pod_group_free(found->empty);
}
#define AUTO_LOOKED_UP __attribute__((cleanup(looked_up_clear))) struct looked_up

static struct pods *pods_of(struct owner *owner)
{
    return CONTAINER_OF(owner, struct pods, owner);
}

static struct looked_up look_up(struct pods *pods, const json_t *workload, const struct copy_report *report)
{
    struct looked_up found = {.empty = pod_group_for(workload)};
    AUTO_FREE char *group_key = pod_group_key(found.empty);
    AUTO_FREE char *key = object_key(workload);
    struct pod_group *group = map_get(&pods->groups, group_key);
    group = group ? group : found.empty;
    /* Its Pods may have been listed before the Workload that they inherit. */
    if (!text_is(group->workload_key, key) &&
        !map_get(cache_keys(dispatch_workloads(pods->dispatch)), group->workload_key)) {
        pods_name_workload(pods, group);
    }
    found.known = pods_know(pods, group);
    found.parent = pods_parent(pods, group);
    const struct pod_member *only =
        group->form == GROUP_OF_ONE ? map_get(&group->members, group->name) : NULL;
    if (found.known && text_is(group->workload_key, key) &&
        (!only || jx_is(object_controller(workload), "uid", only->uid))) {
        found.view = pods_view(pods, group, found.parent, workload, report);
        group_assess(&found.view);
    }
    return found;
}

/* For a queue without workers, and a worker whose Pods cannot be seen. */
static void describe_members(const struct pods *pods, const struct group_view *group, struct owner_view *view)
{
    int64_t places = 0;
    int64_t fine = 0;
    bool runs_here = false;
    json_auto_t *done = json_array();
    JX_EACH (jx_get(group->workload, "spec.podSets"), pod_set) {
        places += workload_granted(group->workload, pod_set);
    }
    MEMBERS_EACH (group, each) {
        const struct pod_member *member = each->member;
        bool succeeded = each->standing == MEMBER_STARTED && member->outcome == JOB_SUCCEEDED;
        fine +=
            succeeded || (each->standing == MEMBER_STARTED &&
                          (member->ready || (member->runs && !pods->env.settings->pods_ready.timeout_set)));
        runs_here |= member_runs_here(member, group->wall_ms);
        if (member->gone_by_ms && member_runs_here(member, group->wall_ms)) {
            view->changes_in_ms = member->gone_by_ms - group->wall_ms;
        }
        view->outdated |= each->standing == MEMBER_STALE;
        json_t *entry = succeeded ? jx_find(done, "name", each->set) : NULL;
        if (entry) {
            jx_set(entry, "count", json_integer(jx_int(entry, "count", 0) + 1));
        } else if (succeeded) {
            json_array_append_new(done, json_pack("{ss si}", "name", each->set, "count", 1));
        }
    }
    view->pods_ready = fine >= places || (view->serves && fine);
    view->stopped = !runs_here;
    view->reclaimable = json_array_size(done) ? json_incref(done) : NULL;
}

static void describe_fit(const struct group_view *group, struct owner_view *view)
{
    __attribute__((cleanup(job_fit_clear))) struct job_fit fit = group_fit(group);
    view->outdated |= fit.verdict != FIT_AGREES || group->outgrown;
    view->obstacle = fit.verdict == FIT_FAULT || fit.set_aside ? fit.fault : group->obstacle;
    if (group->outgrown || (fit.verdict == FIT_FAULT && !group->started)) {
        view->withdraw_reason = "OutOfSync";
        (void)snprintf(view->withdraw_message, sizeof(view->withdraw_message), "%.255s",
                       group->outgrown ? "Its Pods now ask for other things than it was admitted with"
                                       : fit.fault.message);
    }
}

static void describe(struct owner *owner, const json_t *workload, const struct copy_report *report,
                     struct owner_view *view)
{
    struct pods *pods = pods_of(owner);
    if (!pods->cache || pods_leave_alone(pods, workload)) {
        view->presence = OWNER_NONE;
        return;
    }
    AUTO_LOOKED_UP found = look_up(pods, workload, report);
    const struct group_view *group = &found.view;
    if (!group->wanted) {
        /* Another controller may own a Workload by a Pod that is in no queue. */
        bool is_ours = group->group || workload_is_group(workload) || object_label(workload, LABEL_FORMAT);
        view->presence = !found.known && !object_deleting(workload) ? OWNER_UNKNOWN
                         : is_ours                                  ? OWNER_GONE
                                                                    : OWNER_NONE;
        return;
    }
    view->presence = OWNER_PRESENT;
    view->object = json_incref(group->job);
    view->delegated = group->delegated;
    view->has_members = true;
    view->outcome = group->outcome;
    if (group->outcome != JOB_UNFINISHED) {
        (void)snprintf(view->message, sizeof(view->message), "%s", group->message);
        return;
    }
    view->serves = group->group->form == GROUP_STATEFUL_SET;
    view->resizes_locally = (view->serves || group->group->form == GROUP_PLAIN) && !group->delegated;
    view->held = view->serves && jx_int(group->parent, "spec.replicas", 1) == 0;
    view->held_because = "Its StatefulSet is scaled to 0";
    view->started = group->started || copy_traits(workload)->comes_with_placement;
    view->deadline_s = group->group->form == GROUP_OF_ONE
                           ? jx_int(group->job, "spec.podSets.0.template.spec.activeDeadlineSeconds", 0)
                           : 0;
    view->neighbours = job_neighbours(&pod_group_kind, group->job, NULL);
    describe_members(pods, group, view);
    describe_fit(group, view);
    if (view->delegated) {
        group_claims(group, view);
    }
    if (view->delegated && !view->obstacle.code &&
        (!workload_cluster(workload) || copy_report_suspended(report))) {
        job_needs(&pod_group_kind, group->job, NULL, &view->needs, &view->obstacle);
    }
}

static json_t *build(struct owner *owner, const json_t *workload, const struct copy_options *options,
                     const char *name_suffix, struct error *err)
{
    struct pods *pods = pods_of(owner);
    AUTO_FREE char *key = object_key(workload);
    json_auto_t *stored = cache_get(dispatch_workloads(pods->dispatch), key);
    AUTO_REPORT *report = dispatch_report(pods->dispatch, stored);
    AUTO_LOOKED_UP found = look_up(pods, stored, report);
    return found.view.wanted ? group_build(&found.view, options, name_suffix, err) : NULL;
}

static bool has_result(struct owner *owner, const json_t *workload, const struct copy_report *report)
{
    AUTO_LOOKED_UP found = look_up(pods_of(owner), workload, report);
    /* Once a Pod has been failed for its eviction, what an earlier attempt shows comes too late. */
    bool comes_late = !workload_cluster(workload) && found.view.outcome != JOB_UNFINISHED;
    return found.view.wanted && !comes_late && group_has_result(&found.view);
}

static struct work_at_stake at_stake(struct owner *owner, const json_t *workload,
                                     const struct copy_report *report)
{
    AUTO_LOOKED_UP found = look_up(pods_of(owner), workload, report);
    struct work_at_stake work = {0};
    for (size_t i = 0; i < found.view.count; i++) {
        work.unstored |=
            member_owes_result(&found.view.members[i]) || member_owes_start(&found.view.members[i]);
    }
    return work;
}

static struct member_tasks member_tasks(struct owner *owner, const json_t *workload,
                                        const struct copy_report *report)
{
    struct pods *pods = pods_of(owner);
    AUTO_LOOKED_UP found = look_up(pods, workload, report);
    /* Such a group never ends, and its worker would keep the result of every Pod that it has had. */
    REPORT_EACH (report, object) {
        if (object->gone && found.view.serves) {
            roster_release(pods->env.roster, workload_cluster(workload), workload_attempt(workload).text);
        }
    }
    return found.view.wanted ? group_tasks(&found.view) : (struct member_tasks){0};
}

static bool has_member(struct owner *owner, const json_t *workload, const char *name)
{
    struct pod_group *empty = pod_group_for(workload);
    AUTO_FREE char *key = pod_group_key(empty);
    const struct pod_group *group = map_get(&pods_of(owner)->groups, key);
    bool has = pod_group_expects(group ? group : empty, name);
    pod_group_free(empty);
    return has;
}

static void wake(struct owner *owner, UNUSED const char *key, const char *workload_key)
{
    struct pods *pods = pods_of(owner);
    const char *group_key = map_get(&pods->group_by_workload, workload_key);
    if (pods->started && group_key) {
        reconciler_touch(pods->reconciler, group_key);
    }
}

static bool is_loaded(const struct cache *cache)
{
    return !cache || cache_synced(cache) || cache_fault(cache);
}

static bool loaded(struct owner *owner)
{
    const struct pods *pods = pods_of(owner);
    return (pods->cache || rights_denied(pods->rights)) && is_loaded(pods->cache) &&
           is_loaded(pods->parents[0].cache) && is_loaded(pods->parents[1].cache);
}

static void start(struct owner *owner)
{
    pods_of(owner)->started = true;
    pods_touch_all(pods_of(owner), "");
}

static bool absorb(struct owner *owner, json_t *pod)
{
    struct cache *cache = pods_of(owner)->cache;
    if (cache && text_is(object_label(pod, KEY_MANAGED), "true")) {
        cache_absorb(cache, pod);
    }
    return cache != NULL;
}

const struct owner_ops pod_owner_ops = {
    .describe = describe,
    .build = build,
    .has_result = has_result,
    .at_stake = at_stake,
    .member_tasks = member_tasks,
    .has_member = has_member,
    .wake = wake,
    .start = start,
    .loaded = loaded,
    .absorb = absorb,
};
