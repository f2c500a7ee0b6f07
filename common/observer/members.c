/* An attempt's Pods: which run, which cannot and why, and whether they get anywhere. */
#include <string.h>
#include <sys/param.h>

#include "common/base/containers.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kinds/gang.h"
#include "common/observer/attempt.h"
#include "common/observer/failed_pods.h"
#include "common/observer/pod_history.h"

enum pod_state {
    POD_BLOCKED,
    POD_RUNNING, /* But not ready. */
    POD_READY,
    POD_TERMINATING,
    POD_SUCCEEDED,
    POD_FAILED,
    POD_STATES,
};

struct member {
    struct observed_attempt *attempt;
    char *namespace;
    char *set;
    char *node;   /* NULL until it is bound. */
    char *uid;    /* Only while it is blocked. */
    char *name;   /* The same, or while it has a problem. */
    char *reason; /* These two are NULL unless it has a problem. */
    char *message;
    int64_t created_ms;
    struct pod_stay stay;
    int64_t restarts;         /* With a first back-off counted as one. */
    int64_t counted_restarts; /* As the Job controller counts them. */
    enum pod_state state;
    bool was_ready;
    bool stopped; /* It ended only as it was deleted. */
    bool told_by_event;
    struct member *prev;
    struct member *next;
};

static const char *const container_lists[] = {"status.initContainerStatuses", "status.containerStatuses"};

bool pod_is_live(const json_t *pod)
{
    return !jx_is(pod, "status.phase", "Succeeded") && !jx_is(pod, "status.phase", "Failed");
}

static bool is_stuck(const json_t *container)
{
    const char *reason = jx_str(container, "state.waiting.reason");
    return reason && !text_is(reason, "ContainerCreating") && !text_is(reason, "PodInitializing");
}

static json_t *container_problem(const json_t *container, bool live)
{
    const json_t *waiting = live ? jx_get(container, "state.waiting") : NULL;
    /* While it backs off, the reason for the crash says more than CrashLoopBackOff. */
    if (jx_is(container, waiting ? "lastState.terminated.reason" : "state.terminated.reason", "OOMKilled")) {
        return json_pack("{ssso}", "reason", "OOMKilled", "message",
                         jx_textf("container %s ran out of memory", text_or(jx_str(container, "name"), "")));
    }
    return live && is_stuck(container) ? jx_ref(waiting) : NULL;
}

#define GANG_HELD "GangHeld"

/* YuniKorn says nothing of a pod while it gathers room for its gang. */
static json_t *held_by_yunikorn(const json_t *pod)
{
    if (!object_annotation(pod, YUNIKORN_TASK_GROUP_NAME) || text_or(jx_str(pod, "spec.nodeName"), NULL)) {
        return NULL;
    }
    const char *queue = object_label(pod, YUNIKORN_QUEUE);
    return json_pack("{ss so}", "reason", GANG_HELD, "message",
                     jx_textf("YuniKorn holds it until %s%s has room for its whole gang",
                              queue ? "queue " : "its queue", text_or(queue, "")));
}

/* A new {reason, message}: what keeps a live Pod from running, that it ran out of memory, or why its kubelet
 * turned it away. Else NULL. */
static json_t *problem_of(const json_t *pod, bool live)
{
    const json_t *status = jx_get(pod, "status");
    const json_t *scheduled = condition_find(status, "PodScheduled");
    if (live && jx_is(scheduled, "status", "False") && jx_str(scheduled, "reason")) {
        return jx_ref(scheduled);
    }
    for (size_t i = 0; i < COUNT_OF(container_lists); i++) {
        JX_EACH (jx_get(pod, container_lists[i]), container) {
            json_t *problem = container_problem(container, live);
            if (problem) {
                return problem;
            }
        }
    }
    bool rejected = jx_is(status, "phase", "Failed") && text_or(jx_str(status, "reason"), NULL) &&
                    !jx_is(status, "reason", "DeadlineExceeded");
    return rejected ? jx_ref(status) : live ? held_by_yunikorn(pod) : NULL;
}

static enum pod_state state_of_containers(const json_t *status)
{
    const json_t *containers = jx_get(status, "containerStatuses");
    bool runs = !json_array_size(containers) && jx_is(status, "phase", "Running");
    bool stuck = false;
    bool some_done = false;
    bool rest_ready = true;
    JX_EACH (jx_get(status, "initContainerStatuses"), container) {
        runs |= jx_get(container, "state.running") && !condition_true(status, "Initialized");
        stuck |= is_stuck(container);
    }
    JX_EACH (containers, container) {
        bool done = jx_int(container, "state.terminated.exitCode", -1) == 0;
        runs |= jx_get(container, "state.running") != NULL;
        stuck |= is_stuck(container);
        some_done |= done;
        rest_ready &= done || jx_true(container, "ready");
    }
    if (stuck || !runs) {
        return POD_BLOCKED;
    }
    /* A container that has done its work keeps the Pod from ever being Ready again. */
    return some_done && rest_ready ? POD_READY : POD_RUNNING;
}

static enum pod_state state_of(const json_t *pod)
{
    const json_t *status = jx_get(pod, "status");
    if (!pod_is_live(pod)) {
        return jx_is(status, "phase", "Succeeded") ? POD_SUCCEEDED : POD_FAILED;
    }
    if (object_deleting(pod)) {
        return POD_TERMINATING;
    }
    return condition_true(status, "Ready") ? POD_READY : state_of_containers(status);
}

static int64_t restarts_of(const json_t *pod, bool with_back_off)
{
    int64_t restarts = 0;
    for (size_t i = 0; i < COUNT_OF(container_lists); i++) {
        JX_EACH (jx_get(pod, container_lists[i]), container) {
            /* A container waits out its first back-off with a count of 0. */
            restarts += (uint16_t)jx_int(container, "restartCount", 0) +
                        (with_back_off && jx_is(container, "state.waiting.reason", "CrashLoopBackOff"));
        }
    }
    return restarts;
}

int64_t pod_restarts(const json_t *pod)
{
    return restarts_of(pod, true);
}

static bool replace_cut(char **owned, const char *text, size_t max_bytes)
{
    AUTO_FREE char *cut = text ? xstrndup(text, strnlen(text, max_bytes)) : NULL;
    if (cut) {
        text_repair_utf8(cut);
    }
    return text_replace(owned, cut);
}

static bool set_problem(struct member *member, const char *reason, const char *message)
{
    bool changed = replace_cut(&member->reason, reason, MAX_REASON_BYTES);
    return replace_cut(&member->message, message, MAX_MESSAGE_BYTES) || changed;
}

/* Only a blocked Pod is looked for by the Events about it. */
static void index_as(struct attempts *attempts, struct member *member, const char *uid)
{
    if (member->uid && map_get(&attempts->blocked, member->uid) == member) {
        map_remove(&attempts->blocked, member->uid);
    }
    text_replace(&member->uid, uid);
    if (uid) {
        map_put(&attempts->blocked, uid, member);
    }
}

static bool take_state(struct member *member, const json_t *pod)
{
    struct observed_attempt *attempt = member->attempt;
    enum pod_state state = state_of(pod);
    int64_t restarts = pod_restarts(pod);
    int64_t counted = restarts_of(pod, false);
    bool changed =
        state != member->state || restarts > member->restarts || counted != member->counted_restarts;
    member->counted_restarts = counted;
    if (restarts > member->restarts) {
        attempt->failures += restarts - member->restarts;
        member->restarts = restarts;
    }
    if (state != member->state) {
        member->stopped = state >= POD_SUCCEEDED && object_deleting(pod);
        attempt->progress += state == POD_SUCCEEDED || (state == POD_READY && !member->was_ready);
        attempt->failures += state == POD_FAILED;
    }
    member->was_ready |= state == POD_READY;
    member->state = state;
    return changed;
}

static struct member *member_new(struct observed_attempt *attempt, const json_t *pod)
{
    struct member *member = NEW(struct member);
    member->attempt = attempt;
    member->namespace = xstrdup(object_namespace(pod));
    attempt->hidden &= !object_label(pod, LABEL_MULTIKUEUE_POD);
    member->created_ms = MAX(0, timestamp_parse(jx_str(pod, "metadata.creationTimestamp")));
    attempt->newest_pod_ms = MAX(member->created_ms, attempt->newest_pod_ms);
    DL_APPEND(attempt->members, member);
    return member;
}

struct member *attempts_put_pod(struct attempts *attempts, struct member *old, const json_t *pod,
                                bool inherited)
{
    AUTO_FREE char *workload = inherited ? attempt_inherited_name(pod) : NULL;
    const char *name = inherited ? workload : object_label(pod, LABEL_ATTEMPT);
    if (old && !text_is(old->attempt->name, name)) {
        attempts_drop_pod(attempts, old);
        old = NULL;
    }
    struct observed_attempt *attempt = attempt_ensure(attempts, name, pod);
    if (!attempt) {
        return NULL;
    }
    struct member *member = old ? old : member_new(attempt, pod);
    json_auto_t *problem = problem_of(pod, pod_is_live(pod));
    bool changed = take_state(member, pod) || !old;
    changed |= failed_pods_note(&attempt->failed_pods, pod);
    bool blocked = member->state == POD_BLOCKED;
    bool moved = text_replace(&member->node, text_or(jx_str(pod, "spec.nodeName"), NULL));
    changed |= moved;
    member->stay = pod_stay_of(pod, pod_is_live(pod));
    changed |= text_replace(
        &member->set, text_or(object_label(pod, inherited ? LABEL_KUEUE_POD_SET : LABEL_POD_SET), "main"));
    member->told_by_event &= blocked && !problem && !moved;
    if (!member->told_by_event) {
        changed |= set_problem(member, jx_str(problem, "reason"), jx_str(problem, "message"));
    }
    text_replace(&member->name, problem || blocked ? object_name(pod) : NULL);
    index_as(attempts, member, blocked ? object_uid(pod) : NULL);
    if (changed) {
        attempt_changed(attempts, attempt);
    }
    return member;
}

void attempts_drop_pod(struct attempts *attempts, struct member *member)
{
    if (member) {
        member->attempt->failures += member->state < POD_SUCCEEDED;
        index_as(attempts, member, NULL);
        DL_DELETE(member->attempt->members, member);
        attempt_changed(attempts, member->attempt);
        free(member->namespace);
        free(member->set);
        free(member->node);
        free(member->reason);
        free(member->message);
        free(member->name);
        free(member);
    }
}

void members_warn(struct attempts *attempts, const char *pod_uid, const char *reason, const char *message)
{
    struct member *member = map_get(&attempts->blocked, pod_uid);
    /* The Pod's own status is more current than an Event. */
    if (!member || (member->reason && !member->told_by_event && !text_is(member->reason, GANG_HELD)) ||
        (member->node && text_is(reason, "FailedScheduling"))) {
        return;
    }
    member->told_by_event = true;
    if (set_problem(member, reason, message)) {
        attempt_changed(attempts, member->attempt);
    }
}

const char *members_namespace(const struct observed_attempt *attempt)
{
    return attempt->members->namespace;
}

static void count(json_t *counts, const char *key)
{
    json_object_set_new(counts, key, json_integer(json_integer_value(json_object_get(counts, key)) + 1));
}

static void add_problem(json_t *problems, const struct member *member)
{
    json_t *problem = jx_find(problems, "reason", member->reason);
    if (problem) {
        count(problem, "count");
    } else if (json_array_size(problems) < MAX_PROBLEMS) {
        json_array_append_new(problems,
                              json_pack("{ss ss ss si so*}", "reason", member->reason, "message",
                                        text_or(member->message, ""), "pod", member->name, "count", 1,
                                        "waits", text_is(member->reason, GANG_HELD) ? json_true() : NULL));
    }
}

/* A Pod that was made since shows that the trouble has passed. While some live, only a refusal matters, or
 * the queue that holds back their gang. */
static void add_warnings(json_t *problems, const struct observed_attempt *attempt, int live, int unbound)
{
    JX_EACH_KEY (attempt->warnings, key, warning) {
        bool refuses = jx_true(warning, "refuses");
        bool of_gang = live && jx_is(warning, "kind", "PodGroup");
        bool matters = of_gang ? live == unbound && jx_true(warning, "ofQueue") : !live || refuses;
        if (matters && jx_int(warning, "atMs", 0) > attempt->newest_pod_ms) {
            json_t *problem = json_copy(warning);
            json_object_del(problem, "ofQueue");
            jx_set(problem, "refuses", refuses && !of_gang ? json_true() : NULL);
            json_array_insert_new(problems, refuses ? 0 : json_array_size(problems), problem);
        }
    }
}

static json_t *unless_zero(int64_t number)
{
    return number ? json_integer(number) : NULL;
}

json_t *members_summary(const struct observed_attempt *attempt, const char *namespace)
{
    json_t *bound = json_object();
    json_t *nodes = json_object();
    json_t *sets = json_object();
    json_t *problems = json_array();
    struct pod_history history = {0};
    int in[POD_STATES] = {0};
    int unstopped[POD_STATES] = {0};
    int live = 0;
    int unbound = 0;
    int64_t created_s = 0;
    int64_t oldest_ms = 0;
    int64_t restarts = 0;
    for (const struct member *member = attempt->members; member; member = member->next) {
        if (!text_is(member->namespace, namespace)) {
            continue;
        }
        in[member->state]++;
        pod_history_add(&history, member->set, member->stay);
        unstopped[member->state] += !member->stopped;
        if (member->node) {
            count(bound, member->set);
        }
        if (member->reason) {
            add_problem(problems, member);
        }
        if (member->state >= POD_SUCCEEDED) {
            continue;
        }
        live++;
        restarts += member->state == POD_TERMINATING ? 0 : member->counted_restarts;
        created_s += member->created_ms / 1000;
        oldest_ms = live == 1 ? member->created_ms : MIN(oldest_ms, member->created_ms);
        count(sets, member->set);
        if (!member->node) {
            unbound++;
            continue;
        }
        if (!json_object_get(nodes, member->set)) {
            json_object_set_new(nodes, member->set, json_object());
        }
        count(json_object_get(nodes, member->set), member->node);
    }
    add_warnings(problems, attempt, live, unbound);
    return json_pack(
        "{si so so si so so so* so* so* so* so* so* so* so* so* so* so* so* so*}", "live", live, "bound",
        bound, "nodes", nodes, "unbound", unbound, "problems", problems, "sets", sets, "ready",
        unless_zero(in[POD_READY]), "blocked", unless_zero(in[POD_BLOCKED]), "terminating",
        unless_zero(in[POD_TERMINATING]), "ended", unless_zero(in[POD_SUCCEEDED] + in[POD_FAILED]),
        "succeeded", unless_zero(unstopped[POD_SUCCEEDED]), "failed", unless_zero(unstopped[POD_FAILED]),
        "progress", unless_zero(attempt->progress), "failures", unless_zero(attempt->failures), "restarts",
        unless_zero(MIN(restarts, INT32_MAX)), "meanCreatedMs",
        unless_zero(live && in[POD_SUCCEEDED] ? created_s / live * 1000 : 0), "oldestCreatedMs",
        unless_zero(attempt->progress ? 0 : oldest_ms), "failedPods",
        failed_pods_summary(attempt->failed_pods, namespace), "history", pod_history_finish(&history));
}
