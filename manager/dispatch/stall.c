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

static const json_t *refusal_in(const json_t *pods)
{
    const json_t *found = NULL;
    JX_EACH (jx_get(pods, "problems"), problem) {
        if (jx_true(problem, "refuses") && (!found || jx_true(found, "waits") > jx_true(problem, "waits"))) {
            found = problem;
        }
    }
    return found;
}

static const json_t *cause_in(const json_t *pods)
{
    return refusal_in(pods) ? refusal_in(pods) : jx_get(pods, "problems.0");
}

static bool shows_any(const json_t *pods)
{
    return jx_get(pods, "sets") && (jx_int(pods, "live", 0) || jx_int(pods, "ended", 0) ||
                                    jx_int(pods, "progress", 0) || jx_int(pods, "failures", 0));
}

static int64_t running_unready(const json_t *pods)
{
    return jx_int(pods, "live", 0) - jx_int(pods, "terminating", 0) - jx_int(pods, "blocked", 0) -
           jx_int(pods, "ready", 0);
}

/* Controllers try again at doubling intervals. One that has stopped no longer wants that pod, as after an
 * autoscaler has changed its mind. */
static void follow_refusal(struct stall *stall, const struct stall_view *view)
{
    const json_t *refusal = refusal_in(view->pods);
    if (!refusal) {
        stall->refused_since_ms = 0;
    } else if (!stall->refused_since_ms || jx_int(refusal, "atMs", 0) != stall->refusal_at_ms) {
        stall->refused_since_ms = stall->refused_since_ms ? stall->refused_since_ms : view->wall_ms;
        stall->refusal_at_ms = jx_int(refusal, "atMs", 0);
        stall->refusal_lapses_ms =
            view->wall_ms +
            MIN(REFUSAL_LEAST_MS + 2 * (view->wall_ms - stall->refused_since_ms), REFUSAL_MOST_MS);
    }
}

static bool is_refused(const struct stall *stall, const struct stall_view *view)
{
    const json_t *pods = view->pods;
    const json_t *refusal = refusal_in(pods);
    int64_t live = jx_int(pods, "live", 0);
    /* Under the worker's quota, the pods that it did get are given their time to start. */
    bool some_start = jx_true(refusal, "waits") && jx_int(pods, "blocked", 0) > jx_int(pods, "unbound", 0);
    return refusal && live < view->needed &&
           (!live || (view->wall_ms < stall->refusal_lapses_ms && !some_start));
}

static enum trouble trouble_in(const struct stall *stall, const struct stall_view *view)
{
    bool by_status = stall->by_status;
    const json_t *pods = view->pods;
    int64_t live = jx_int(pods, "live", 0);
    if (by_status ? view->ready_by_status || !view->needed : !live && !view->needed) {
        return TROUBLE_NONE;
    }
    if (is_refused(stall, view)) {
        return TROUBLE_REFUSED;
    }
    if (by_status) {
        return view->pods_show && (!live || jx_int(pods, "unbound", 0)) ? TROUBLE_UNSCHEDULED : TROUBLE_STUCK;
    }
    if (jx_int(pods, "blocked", 0)) {
        return jx_int(pods, "unbound", 0) ? TROUBLE_UNSCHEDULED : TROUBLE_STUCK;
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
    } else if (jx_int(view->pods, "ready", 0) + jx_int(view->pods, "ended", 0) >= view->granted) {
        /* Pods that take the place of others are given a moment. */
        stall->ready = calm || (settled_in_ms > 0 && jx_int(view->pods, "ready", 0));
    } else {
        /* The rest are not due yet, unless they are only late in being made. */
        stall->ready = calm && settled_in_ms <= 0;
        stall->ready_in_ms = calm ? settled_in_ms : 0;
    }
}

void stall_observe(struct stall *stall, const struct stall_view *view)
{
    const json_t *pods = view->pods;
    int64_t progress = jx_int(pods, "progress", 0);
    int64_t failures = jx_int(pods, "failures", 0);
    stall->by_status = !shows_any(pods);
    follow_refusal(stall, view);
    enum trouble trouble = trouble_in(stall, view);
    /* A new leader cannot tell how long ago something happened, only that nothing has. */
    bool from_the_start = !stall->observed && !view->started && !progress && !failures;
    bool anew = !stall->observed || progress != stall->progress;
    for (enum trouble level = TROUBLE_NONE; level < TROUBLES; level++) {
        bool held = level == TROUBLE_NONE ? stall->trouble == TROUBLE_NONE : stall->trouble >= level;
        if (anew || !held) {
            stall->since_ms[level] = from_the_start && level != TROUBLE_REFUSED ? 0 : view->wall_ms;
        }
    }
    stall->observed = true;
    stall->trouble = trouble;
    stall->progress = progress;
    stall->backoff_ms =
        failures ? backoff_ms(failures < 32 ? (unsigned)failures : 32, RETRY_BASE_MS, RETRY_MAX_MS, 0) : 0;
    stall->has_run = progress || running_unready(pods) > 0;
    stall->waits_for_quota = jx_true(cause_in(pods), "waits");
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

char *stall_cause(const json_t *pods)
{
    const json_t *problem = cause_in(pods);
    const char *words = text_or(jx_str(problem, "message"), text_or(jx_str(problem, "reason"), NULL));
    return words ? xasprintf(": %s", words) : xstrdup("");
}
