#include "manager/dispatch/announce.h"

#include "common/base/log.h"
#include "manager/workload/job_reference.h"
#include "manager/workload/transitions.h"

enum news {
    NEWS_WAITS = 1 << 0,
    NEWS_UNSATISFIED = 1 << 1,
    NEWS_UNGATED = 1 << 2,
    NEWS_RESERVED = 1 << 3,
    NEWS_ADMITTED = 1 << 4,
    NEWS_EVICTED = 1 << 5,
    NEWS_FINISHED = 1 << 6,
};

json_t *event_subject(const json_t *workload)
{
    const json_t *owner = workload_owner(workload);
    if (!owner) {
        return jx_ref(workload);
    }
    return json_pack("{ss? ss? s{ss ss? ss?}}", "apiVersion", jx_str(owner, "apiVersion"), "kind",
                     jx_str(owner, "kind"), "metadata", "namespace", object_namespace(workload), "name",
                     jx_str(owner, "name"), "uid", jx_str(owner, "uid"));
}

static const char *said(const json_t *status, const char *type, const char *field)
{
    return text_or(jx_str(condition_find(status, type), field), "");
}

static bool is_gated(const json_t *status)
{
    return text_is(said(status, "QuotaReserved", "reason"), "AdmissionGated");
}

unsigned news_between(const json_t *before, const json_t *after)
{
    static const struct {
        const char *condition;
        enum news news;
    } turns[] = {{"QuotaReserved", NEWS_RESERVED},
                 {"Admitted", NEWS_ADMITTED},
                 {"Evicted", NEWS_EVICTED},
                 {"Finished", NEWS_FINISHED}};
    unsigned news = is_gated(before) && !is_gated(after) ? NEWS_UNGATED : 0;
    for (size_t i = 0; i < COUNT_OF(turns); i++) {
        if (!condition_true(before, turns[i].condition) && condition_true(after, turns[i].condition)) {
            news |= turns[i].news;
        }
    }
    if (!placement_queue_in(before) && !placement_queue_in(after) &&
        !text_is(said(before, "QuotaReserved", "message"), said(after, "QuotaReserved", "message"))) {
        news |= NEWS_WAITS;
    }
    if (text_is(said(after, "Admitted", "reason"), "UnsatisfiedChecks") &&
        !text_is(said(before, "Admitted", "message"), said(after, "Admitted", "message"))) {
        news |= NEWS_UNSATISFIED;
    }
    return news;
}

static char *admission_message(const json_t *workload)
{
    /* The many slots of a split Job share one Event for each worker. */
    bool is_slot = workload_is_slot(workload);
    const char *cluster = workload_cluster(workload);
    return xasprintf("%s%s was admitted by ClusterQueue %s%s%s", is_slot ? "A slot" : "Workload ",
                     is_slot ? "" : object_name(workload), text_or(workload_cluster_queue(workload), ""),
                     cluster ? " and placed on " : "", text_or(cluster, ""));
}

static void tell_owner(struct events *events, const json_t *workload, unsigned news)
{
    const json_t *status = jx_get(workload, "status");
    json_auto_t *owner = event_subject(workload);
    bool is_whole_job = object_label(workload, LABEL_FORMAT) && !workload_is_slot(workload);
    if (news & NEWS_EVICTED) {
        events_warning(events, owner, said(status, "Evicted", "reason"), "%s",
                       said(status, "Evicted", "message"));
    }
    if (news & NEWS_ADMITTED) {
        AUTO_FREE char *message = admission_message(workload);
        events_normal(events, owner, "Admitted", "%s", message);
    }
    if (news & (NEWS_WAITS | NEWS_UNSATISFIED)) {
        events_waiting(events, owner, "Pending", "%s",
                       said(status, news & NEWS_WAITS ? "QuotaReserved" : "Admitted", "message"));
    }
    if (news & NEWS_UNSATISFIED && is_whole_job) {
        events_add(events, owner, EVENT_SPARE, "UpdatedAdmissionCheck", said(status, "Admitted", "message"));
    }
    if (news & NEWS_FINISHED && text_is(said(status, "Finished", "reason"), REASON_FAILED_TO_START)) {
        events_warning(events, owner, REASON_FAILED_TO_START, "%s", said(status, "Finished", "message"));
    } else if (news & NEWS_FINISHED && is_whole_job) {
        AUTO_FREE char *message = xasprintf("Workload %s has finished", object_name(workload));
        events_add(events, owner, EVENT_SPARE, "FinishedWorkload", message);
    }
}

void announce_on_workload(struct events *events, const json_t *workload, unsigned flags, const char *reason,
                          const char *message)
{
    if (!workload_is_slot(workload)) {
        events_add(events, workload, flags | (workload_owner(workload) ? EVENT_SPARE : 0), reason, message);
    }
}

static void tell_of_eviction(struct events *events, const json_t *workload)
{
    const char *reason = said(jx_get(workload, "status"), "Evicted", "reason");
    const char *message = said(jx_get(workload, "status"), "Evicted", "message");
    if (text_is(reason, DEACTIVATED_DUE_TO "AdmissionCheck")) {
        announce_on_workload(events, workload, EVENT_WARNING, "AdmissionCheckRejected", message);
    } else if (text_is(reason, DEACTIVATED_DUE_TO "MaximumExecutionTimeExceeded")) {
        announce_on_workload(events, workload, EVENT_WARNING, "MaximumExecutionTimeExceeded", message);
    } else if (text_is(reason, "Preempted")) {
        announce_on_workload(events, workload, 0, reason, message);
    }
    AUTO_FREE char *due_to = xasprintf("EvictedDueTo%s", reason);
    announce_on_workload(events, workload, 0, due_to, message);
}

static void tell_workload(struct events *events, const json_t *workload, unsigned news)
{
    const json_t *status = jx_get(workload, "status");
    const char *quota = said(status, "QuotaReserved", "message");
    if (news & NEWS_UNGATED) {
        announce_on_workload(events, workload, 0, "AdmissionGateCleared", "Its last admission gate is gone");
    }
    if (news & NEWS_WAITS) {
        announce_on_workload(events, workload, is_gated(status) ? 0 : EVENT_WARNING,
                             is_gated(status) ? "AdmissionGated" : "Pending", quota);
    }
    if (news & NEWS_RESERVED) {
        events_add(events, workload, EVENT_SPARE, "QuotaReserved", quota);
    }
    if (news & NEWS_ADMITTED) {
        AUTO_FREE char *message = admission_message(workload);
        events_add(events, workload, EVENT_SPARE, "Admitted", message);
    }
    if (news & NEWS_EVICTED) {
        tell_of_eviction(events, workload);
    }
}

void announce(struct events *events, const json_t *workload, unsigned news)
{
    const json_t *status = jx_get(workload, "status");
    AUTO_FREE char *key = object_key(workload);
    if (news & NEWS_EVICTED) {
        log_info("evicted", "workload", key, "reason", said(status, "Evicted", "reason"), "cause",
                 said(status, "Evicted", "message"));
    }
    if (news & NEWS_ADMITTED) {
        log_debug("admitted", "workload", key, "cluster", workload_cluster(workload));
    }
    if (workload_owner(workload)) {
        tell_owner(events, workload, news);
    }
    if (!workload_is_slot(workload)) {
        tell_workload(events, workload, news);
    }
}
