#include "manager/dispatch/stall.h"

#include <sys/param.h>

#include "common/base/timestamp.h"

/* The Job controller's. The kubelet's is no longer. */
enum {
    RETRY_BASE_MS = 10000,
    RETRY_MAX_MS = 10 * 60 * 1000,
};

/* How long a refusal is believed without being repeated. Controllers wait at most 17 minutes. */
enum {
    REFUSAL_LEAST_MS = 15000,
    REFUSAL_MOST_MS = 20 * 60 * 1000,
};

static const struct pod_problem *refusal_in(const struct pod_summary *pods)
{
    const struct pod_problem *found = NULL;
    for (size_t i = 0; i < pods->problem_count; i++) {
        const struct pod_problem *problem = &pods->problems[i];
        if (problem->refuses && (!found || (found->waits && !problem->waits))) {
            found = problem;
        }
    }
    return found;
}

static const struct pod_problem *cause_in(const struct pod_summary *pods)
{
    return refusal_in(pods) ? refusal_in(pods) : pods->problems;
}

static bool shows_any(const struct pod_summary *pods)
{
    return pods->sets && (pods->live || pods->ended || pods->progress || pods->failures);
}

static int64_t running_unready(const struct pod_summary *pods)
{
    return pods->live - pods->terminating - pods->blocked - pods->ready;
}

/* Controllers try again at doubling intervals. One that has stopped no longer wants that pod, as after an
 * autoscaler has changed its mind. */
static void follow_refusal(struct stall *stall, const struct stall_view *view)
{
    const struct pod_problem *refusal = refusal_in(view->pods);
    if (!refusal) {
        stall->refused_since_ms = 0;
    } else if (!stall->refused_since_ms || refusal->at_ms != stall->refusal_at_ms) {
        stall->refused_since_ms = stall->refused_since_ms ? stall->refused_since_ms : view->wall_ms;
        stall->refusal_at_ms = refusal->at_ms;
        stall->refusal_lapses_ms =
            view->wall_ms +
            MIN(REFUSAL_LEAST_MS + 2 * (view->wall_ms - stall->refused_since_ms), REFUSAL_MOST_MS);
    }
}

static bool is_refused(const struct stall *stall, const struct stall_view *view)
{
    const struct pod_summary *pods = view->pods;
    const struct pod_problem *refusal = refusal_in(pods);
    int64_t live = pods->live;
    /* Under the worker's quota, the pods that it did get are given their time to start. */
    bool some_start = refusal && refusal->waits && pods->blocked > pods->unbound;
    return refusal && live < view->needed &&
           (!live || (view->wall_ms < stall->refusal_lapses_ms && !some_start));
}

static enum trouble trouble_in(const struct stall *stall, const struct stall_view *view)
{
    bool by_status = stall->by_status;
    const struct pod_summary *pods = view->pods;
    int64_t live = pods->live;
    if (by_status ? view->ready_by_status || !view->needed : !live && !view->needed) {
        return TROUBLE_NONE;
    }
    if (view->serves && pods->ready) {
        return TROUBLE_NONE;
    }
    if (is_refused(stall, view)) {
        return TROUBLE_REFUSED;
    }
    if (by_status) {
        return view->pods_show && (!live || pods->unbound) ? TROUBLE_UNSCHEDULED : TROUBLE_STUCK;
    }
    if (pods->blocked) {
        return pods->unbound ? TROUBLE_UNSCHEDULED : TROUBLE_STUCK;
    }
    return !live ? TROUBLE_UNSCHEDULED : running_unready(pods) > 0 ? TROUBLE_UNREADY : TROUBLE_NONE;
}

static void judge_readiness(struct stall *stall, const struct stall_view *view)
{
    bool calm = stall->trouble == TROUBLE_NONE;
    int64_t settled_in_ms =
        stall->since_ms[calm ? TROUBLE_NONE : TROUBLE_UNREADY] + STALL_SETTLE_MS - view->wall_ms;
    stall->ready_in_ms = 0;
    if (stall->by_status || !stall->progress) {
        stall->ready = calm && (stall->by_status || !view->needed);
    } else if (view->pods->ready + view->pods->ended >= view->granted) {
        /* Pods that take the place of others are given a moment. */
        stall->ready = calm || (settled_in_ms > 0 && view->pods->ready);
    } else {
        /* The rest are not due yet, unless they are only late in being made. */
        stall->ready = calm && settled_in_ms <= 0;
        stall->ready_in_ms = calm ? settled_in_ms : 0;
    }
}

void stall_observe(struct stall *stall, const struct stall_view *view)
{
    const struct pod_summary *pods = view->pods;
    int64_t progress = pods->progress;
    int64_t failures = pods->failures;
    stall->by_status = !shows_any(pods);
    follow_refusal(stall, view);
    enum trouble trouble = trouble_in(stall, view);
    /* A new leader cannot tell how long ago something happened, only that nothing has. Gated pods may have
     * waited for it. */
    bool from_the_start = !stall->observed && !view->started && !progress && !failures && !view->gated;
    /* But no trouble is older than all of its pods, or than its copy. */
    int64_t begun_ms = MIN(pods->oldest_created_ms, view->wall_ms);
    bool anew = !stall->observed || progress != stall->progress;
    for (enum trouble level = TROUBLE_NONE; level < TROUBLES; level++) {
        bool held = level == TROUBLE_NONE ? stall->trouble == TROUBLE_NONE : stall->trouble >= level;
        if (anew || !held) {
            stall->since_ms[level] = from_the_start && level != TROUBLE_REFUSED ? begun_ms : view->wall_ms;
        }
        stall->since_ms[level] = MAX(stall->since_ms[level], MIN(view->copy_created_ms, view->wall_ms));
    }
    stall->in_sight_since_ms = stall->blinded ? view->wall_ms : stall->in_sight_since_ms;
    stall->blinded = false;
    stall->observed = true;
    stall->lost_node = view->lost_node;
    stall->trouble = trouble;
    stall->progress = progress;
    stall->backoff_ms =
        failures ? backoff_ms(failures < 32 ? (unsigned)failures : 32, RETRY_BASE_MS, RETRY_MAX_MS, 0) : 0;
    stall->has_run = progress || running_unready(pods) > 0;
    stall->waits_for_quota = cause_in(pods) && cause_in(pods)->waits;
    judge_readiness(stall, view);
    if (trouble == TROUBLE_REFUSED && stall->refusal_lapses_ms > view->wall_ms) {
        stall->ready_in_ms = stall->refusal_lapses_ms - view->wall_ms;
    }
}

void stall_restart(struct stall *stall, int64_t wall_ms)
{
    for (enum trouble level = TROUBLE_NONE; level < TROUBLES; level++) {
        stall->since_ms[level] = wall_ms;
    }
}

char *stall_cause(const struct pod_summary *pods)
{
    const struct pod_problem *problem = cause_in(pods);
    const char *words = problem ? text_or(problem->message, text_or(problem->reason, NULL)) : NULL;
    return words ? xasprintf(": %s", words) : xstrdup("");
}
