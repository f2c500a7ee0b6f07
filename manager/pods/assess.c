/* Where a group and each of its members stand. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/kinds/pod_security.h"
#include "manager/pods/group.h"
#include "manager/workload/pod_counts.h"
#include "manager/workload/transitions.h"

bool member_is_active(const struct pod_member *member)
{
    /* The finalizer is what keeps a success counted, until the group has ended. */
    if (member->outcome == JOB_SUCCEEDED) {
        return member->has_finalizer && !member->serves;
    }
    return member->outcome == JOB_UNFINISHED && !member->gone_by_ms;
}

bool member_runs_here(const struct pod_member *member, int64_t wall_ms)
{
    /* One that outlasts its grace period is on a dead node. */
    return !member->gated && member->outcome == JOB_UNFINISHED &&
           (!member->gone_by_ms || wall_ms < member->gone_by_ms);
}

static enum job_outcome outcome_of_copy(const struct member_view *each)
{
    /* A Pod that is deleted ends too, and may well exit with 0. */
    return each->copy && !each->copy->deleting ? job_state(&pod_kind, NULL, each->copy->status).outcome
                                               : JOB_UNFINISHED;
}

bool member_owes_result(const struct member_view *each)
{
    return each->member->outcome == JOB_UNFINISHED && !each->member->gone_by_ms &&
           outcome_of_copy(each) != JOB_UNFINISHED;
}

bool member_owes_start(const struct member_view *each)
{
    return each->standing == MEMBER_STARTED && each->member->outcome == JOB_UNFINISHED &&
           !each->member->begun && each->copy && !each->copy->deleting && pod_has_begun(each->copy->status);
}

static int compare_members(const void *left, const void *right)
{
    const struct pod_member *a = ((const struct member_view *)left)->member;
    const struct pod_member *b = ((const struct member_view *)right)->member;
    int earlier = (b->attempt || !b->gated) - (a->attempt || !a->gated);
    return earlier                          ? earlier
           : a->created_ms != b->created_ms ? (a->created_ms < b->created_ms ? -1 : 1)
                                            : strverscmp(a->name, b->name);
}

/* Names come again, so the stamp tells whose a copy is. MultiKueue's have none, and after a rebuild of the
 * manager cluster the originals have other UIDs. */
static void match_copies(struct group_view *view)
{
    bool by_name = !view->serves && workload_is(view->workload, CONDITION_RECLAIMED);
    struct map copies = {0};
    REPORT_EACH (view->report, object) {
        AUTO_FREE char *uid = pod_stamp_uid(object->limits);
        if (object->job_kind == &pod_kind) {
            map_put(&copies,
                    view->group->form == GROUP_OF_ONE ? ""
                    : uid && !by_name                 ? uid
                                                      : text_or(object->name, ""),
                    (void *)object);
        }
    }
    MEMBERS_EACH (view, each) {
        const char *const keys[] = {"", each->member->uid, each->member->name};
        for (size_t i = 0; i < COUNT_OF(keys) && !each->copy; i++) {
            each->copy = map_get(&copies, keys[i]);
        }
    }
    map_clear(&copies, NULL);
}

/* `ahead` takes the copies' results as shown already. */
static enum job_outcome outcome_of(const struct group_view *view, bool ahead, int64_t *succeeded,
                                   int64_t *size)
{
    bool lives = false;
    bool retriable = true;
    /* A replacement that names a smaller count must not end the group while others run. */
    int64_t asked = 0;
    JX_EACH (jx_get(view->workload, "spec.podSets"), pod_set) {
        asked += jx_int(pod_set, "count", 1);
    }
    MEMBERS_EACH (view, each) {
        const struct pod_member *member = each->member;
        enum job_outcome outcome =
            ahead && member_owes_result(each) ? outcome_of_copy(each) : member->outcome;
        if (view->group->form == GROUP_OF_ONE) {
            return outcome;
        }
        if (member->has_finalizer || member->outcome == JOB_UNFINISHED) {
            *size = *size ? *size : MAX(member->group_size, asked);
            *succeeded += outcome == JOB_SUCCEEDED;
            lives |= outcome == JOB_UNFINISHED;
            retriable &= member->retriable;
        }
    }
    if (view->serves || !*size) {
        return JOB_UNFINISHED;
    }
    return *succeeded >= *size ? JOB_SUCCEEDED : !lives && !retriable ? JOB_FAILED : JOB_UNFINISHED;
}

bool group_has_result(const struct group_view *view)
{
    int64_t succeeded = 0;
    int64_t size = 0;
    return view->report->object_count &&
           (view->outcome != JOB_UNFINISHED || outcome_of(view, true, &succeeded, &size) != JOB_UNFINISHED);
}

static void judge_outcome(struct group_view *view)
{
    const json_t *finished = condition_find(jx_get(view->workload, "status"), "Finished");
    int64_t succeeded = 0;
    int64_t size = 0;
    view->outcome = outcome_of(view, false, &succeeded, &size);
    if (view->outcome == JOB_UNFINISHED && workload_is(view->workload, "Finished")) {
        view->outcome = jx_is(finished, "reason", "Succeeded") ? JOB_SUCCEEDED : JOB_FAILED;
    } else if (view->outcome != JOB_UNFINISHED && view->group->form == GROUP_OF_ONE) {
        json_auto_t *pod = view->pod(view->pod_arg, view->group, view->members->member);
        struct job_state state = job_state(&pod_kind, pod, jx_get(pod, "status"));
        (void)snprintf(view->message, sizeof(view->message), "%s", state.message);
    } else if (view->outcome != JOB_UNFINISHED) {
        (void)snprintf(view->message, sizeof(view->message), "Pods succeeded: %" PRId64 "/%" PRId64 ".",
                       succeeded, size);
    }
}

static bool is_wanted(const struct group_view *view)
{
    bool stays = false;
    bool waits = false;
    MEMBERS_EACH (view, each) {
        const struct pod_member *member = each->member;
        stays |= !member->gone_by_ms || member_runs_here(member, view->wall_ms);
        waits |=
            member->gated && !member->attempt && member->outcome == JOB_UNFINISHED && !member->gone_by_ms;
    }
    /* Then those that wait are a new group of an old name, unless this one never got to start. */
    if (waits && workload_is(view->workload, "Finished") &&
        !jx_is(condition_find(jx_get(view->workload, "status"), "Finished"), "reason",
               REASON_FAILED_TO_START)) {
        return false;
    }
    if (pod_group_parent_kind(view->group)) {
        /* It keeps its quota, and the worker that has its data, while its Pods are being replaced. */
        bool is_due = view->group->form == GROUP_STATEFUL_SET ||
                      view->group->index < jx_int(view->parent, "spec.replicas", 1);
        /* Without a parent its Pods were orphaned and run on, or else the garbage collector is about to come.
         */
        stays = view->parent ? stays || is_due : stays && view->workload;
    }
    return stays && (view->workload || waits);
}

static bool is_delegated(const struct group_view *view)
{
    bool runs_here = false;
    const char *queue = object_label(view->parent, LABEL_QUEUE);
    MEMBERS_EACH (view, each) {
        runs_here |= member_runs_here(each->member, view->wall_ms);
        queue = text_or(queue, member_is_active(each->member) ? each->member->queue : NULL);
    }
    if (workload_cluster(view->workload) || runs_here) {
        return workload_cluster(view->workload) != NULL;
    }
    const char *holder = workload_cluster_queue(view->workload);
    struct route route = holder ? catalog_route_from(view->catalog, holder)
                                : catalog_route(view->catalog, view->group->namespace,
                                                text_or(queue, jx_str(view->workload, "spec.queueName")));
    return route.dispatch_check != NULL;
}

/* Of one that is active. MEMBER_WAITS if it has not been started. */
static enum member_standing standing_so_far(const struct group_view *view, const struct member_view *each)
{
    const struct pod_member *member = each->member;
    if (member->outcome == JOB_SUCCEEDED) {
        return MEMBER_STARTED;
    }
    if (!member->gated) {
        /* Without a Workload or Davit's mark it only looks like a queued Pod, and is none of Davit's
         * business. */
        bool is_ours = (view->workload || member->attempt) && !workload_is(view->workload, "Finished");
        bool may_run = view->wanted && workload_may_run(view->workload);
        return !is_ours ? MEMBER_OUT : may_run ? MEMBER_STARTED : MEMBER_STALE;
    }
    if (member->attempt) {
        return view->wanted && text_is(member->attempt, workload_attempt(view->workload).text)
                   ? MEMBER_STARTED
                   : MEMBER_STALE;
    }
    return each->copy ? MEMBER_STARTED : MEMBER_WAITS;
}

static void share_places(struct group_view *view, const json_t *pod_set)
{
    const char *name = workload_set_name(pod_set);
    int64_t places = jx_int(pod_set, "count", 1);
    int64_t taken = 0;
    int64_t done = 0;
    int64_t live = pod_counts_live(&view->report->pods, name);
    MEMBERS_EACH (view, each) {
        bool is_of_set = text_is(each->set, name);
        taken += is_of_set && (each->standing == MEMBER_STARTED || each->standing == MEMBER_STALE);
        done += is_of_set && each->standing == MEMBER_STARTED && each->member->outcome == JOB_SUCCEEDED;
        live += is_of_set && member_runs_here(each->member, view->wall_ms);
    }
    /* A predecessor that is still stopping has its quota. */
    int64_t granted = workload_may_run(view->workload) && !view->outgrown
                          ? MIN(places, workload_granted(view->workload, pod_set))
                          : 0;
    /* The quota of a success has been given back, even if that Pod is no longer there to say so. */
    int64_t given_back =
        jx_int(jx_find(jx_get(view->workload, "status.reclaimablePods"), "name", name), "count", 0);
    int64_t free_places = granted - MAX(done, given_back) - MAX(taken - done, live);
    MEMBERS_EACH (view, each) {
        if (each->standing != MEMBER_WAITS || !text_is(each->set, name)) {
            continue;
        }
        if (taken++ >= places) {
            each->standing = view->group->form == GROUP_PLAIN ? MEMBER_EXCESS : MEMBER_WAITS;
        } else if (free_places > 0 &&
                   !(view->delegated && (each->member->has_other_gates || each->member->violation))) {
            each->standing = MEMBER_DUE;
            free_places--;
        }
    }
}

static void judge_misfits(struct group_view *view)
{
    bool has_misfit = false;
    bool can_go_on = false;
    group_find_misfits(view);
    MEMBERS_EACH (view, each) {
        has_misfit |= each->standing == MEMBER_MISFIT;
        can_go_on |= each->standing == MEMBER_WAITS ||
                     (each->standing == MEMBER_STARTED && each->member->outcome == JOB_UNFINISHED);
    }
    /* A leader and its workers are of use only together, and are replaced together anyway. */
    view->outgrown |= has_misfit && workload_reserved(view->workload) &&
                      (!can_go_on || view->group->form == GROUP_LEADER_WORKER);
}

/* Dispatch judges only one Pod of each set, and only before the first is copied. */
static void judge_security(const struct group_view *view)
{
    const json_t *namespace = catalog_get(view->catalog, CATALOG_NAMESPACE, NULL, view->group->namespace);
    struct pod_security policy =
        pod_security_of(namespace, catalog_settings(view->catalog)->default_pod_security);
    uint64_t under = text_hash(policy.level) + (uint64_t)policy.minor;
    policy.namespace = view->group->namespace;
    MEMBERS_EACH (view, each) {
        struct pod_member *member = each->member;
        if (each->standing == MEMBER_WAITS && member->judged_under != under) {
            json_auto_t *pod = view->pod(view->pod_arg, view->group, member);
            struct error err = {0};
            bool passes = pod_security_check_job(&policy, &pod_kind, pod, NULL, &err);
            text_replace(&member->violation, passes ? NULL : err.message);
            member->judged_under = under;
        }
    }
}

void group_assess(struct group_view *view)
{
    view->members = xcalloc(map_size(&view->group->members) + 1, sizeof(*view->members));
    view->serves = pod_group_parent_kind(view->group) != NULL;
    MAP_EACH (&view->group->members, at) {
        struct pod_member *member = at.value;
        view->members[view->count++].member = member;
        view->serves |= member->serves;
    }
    qsort(view->members, view->count, sizeof(*view->members), compare_members);
    match_copies(view);
    judge_outcome(view);
    view->wanted = is_wanted(view);
    view->delegated = is_delegated(view);
    MEMBERS_EACH (view, each) {
        each->standing = member_is_active(each->member) ? standing_so_far(view, each) : MEMBER_OUT;
        view->started |= each->standing == MEMBER_STARTED && each->member->outcome == JOB_UNFINISHED &&
                         (each->member->attempt || !each->member->gated);
    }
    if (!view->wanted) {
        return;
    }
    if (view->delegated && view->group->form != GROUP_OF_ONE) {
        judge_security(view);
    }
    group_describe(view);
    if (view->workload && view->outcome == JOB_UNFINISHED) {
        judge_misfits(view);
        JX_EACH (jx_get(view->workload, "spec.podSets"), pod_set) {
            share_places(view, pod_set);
        }
    }
}

void group_view_clear(struct group_view *view)
{
    free(view->members);
    json_decref(view->job);
}
