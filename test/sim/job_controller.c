/* A worker's Job controller, after Kubernetes' pkg/controller/job. It takes any deadline to have passed, and
 * leaves out success policies, the rules of a podFailurePolicy, and any backoffLimitPerIndex but 0. */
#include "common/base/timestamp.h"
#include "common/kinds/index_set.h"
#include "test/sim/sim.h"

#define TRACKING "batch.kubernetes.io/job-tracking"
#define INDEX "batch.kubernetes.io/job-completion-index"

enum {
    BACKOFF_MS = 10000,
    MOST_DOUBLINGS = 6,
    DEFAULT_BACKOFF_LIMIT = 6,
};

/* What the controller remembers of a Job. Sets of indexes are bit masks. */
struct memory {
    bool sync_due;
    int pods_made;
    int failures_in_a_row;
    int64_t last_failure_ms;
    uint32_t completed;
    uint32_t failed;
};

struct sync {
    struct server *server;
    const json_t *job;
    struct memory *memory;
    json_t *status;
    bool indexed;
    int64_t completions; /* -1 for a work queue. */
    int64_t succeeded;
    int64_t failed;
    json_t *active;
    json_t *counted; /* The Pods that this pass accounts for. */
    int64_t terminating;
};

static void sync_job(void *arg, json_t *owner);

bool job_has_ended(const json_t *job)
{
    const json_t *status = jx_get(job, "status");
    return condition_true(status, "Complete") || condition_true(status, "Completed") ||
           condition_true(status, "Failed");
}

void pod_untrack(struct server *server, const json_t *pod)
{
    server_patch(server, PODS, object_name(pod), json_pack("{s{sn}}", "metadata", "finalizers"));
}

static struct memory *memory_of(struct server *server, const char *uid)
{
    struct map *memories = &worker_named(server->name)->job_memories;
    if (!map_get(memories, uid)) {
        map_put(memories, uid, NEW(struct memory));
    }
    return map_get(memories, uid);
}

static json_t *reference_to(const json_t *job)
{
    return json_pack("{ss ss ss ss sb}", "apiVersion", "batch/v1", "kind", "Job", "name", object_name(job),
                     "uid", object_uid(job), "controller", true);
}

uint32_t index_bit(const json_t *pod)
{
    int64_t index = 0;
    return text_to_int(text_or(object_annotation(pod, INDEX), ""), &index) ? UINT32_C(1) << index : 0;
}

static uint32_t all_indexes(const struct sync *sync)
{
    return sync->indexed && sync->completions > 0 ? (UINT32_C(1) << sync->completions) - 1 : 0;
}

static bool out_of_range(const struct sync *sync, const json_t *pod)
{
    return (index_bit(pod) & ~all_indexes(sync)) != 0;
}

/* Such as "0,1,3-5". */
static json_t *index_text(uint32_t set)
{
    AUTO_BUFFER text = {0};
    for (int first = 0, last = 0; set >> first; first = ++last) {
        if (!(set >> first & 1)) {
            continue;
        }
        while (set >> (last + 1) & 1) {
            last++;
        }
        buffer_join(&text, ",", "%d", first);
        if (last > first) {
            buffer_printf(&text, "%c%d", last > first + 1 ? '-' : ',', last);
        }
    }
    return json_string(buffer_text(&text));
}

uint32_t index_bits(const char *text)
{
    uint32_t set = 0;
    for (int index = 0; index < 31; index++) {
        set |= (uint32_t)(index_set_size(text, index + 1) - index_set_size(text, index)) << index;
    }
    return set;
}

static bool replaces_only_failed(const json_t *job)
{
    return jx_is(job, "spec.podReplacementPolicy", "Failed") || jx_get(job, "spec.podFailurePolicy");
}

static bool limits_per_index(const json_t *job)
{
    return jx_get(job, "spec.backoffLimitPerIndex") != NULL;
}

static void count_pod(struct sync *sync, const json_t *pod, bool succeeded)
{
    struct memory *memory = sync->memory;
    json_array_append_new(sync->counted, jx_ref(pod));
    if (out_of_range(sync, pod)) {
        return;
    }

    if (succeeded) {
        memory->completed |= index_bit(pod);
        memory->failures_in_a_row = 0;
        sync->succeeded++;
    } else {
        memory->failed |= limits_per_index(sync->job) ? index_bit(pod) : 0;
        memory->failures_in_a_row += !limits_per_index(sync->job);
        memory->last_failure_ms = now();
        sync->failed++;
        count("failed pods");
    }
    if (!succeeded || !sync->indexed) {
        json_array_append_new(jx_array(sync->status, succeeded ? "uncountedTerminatedPods.succeeded"
                                                               : "uncountedTerminatedPods.failed"),
                              json_string(object_uid(pod)));
    }
}

static void sort_pods(struct sync *sync)
{
    json_auto_t *pods = pods_of(sync->server, sync->job);
    bool fails = condition_true(sync->status, "FailureTarget");
    JX_EACH (pods, pod) {
        bool leaving = pod_lives(pod) && object_deleting(pod);
        sync->terminating += leaving;
        if (pod_lives(pod) && !leaving) {
            json_array_append(sync->active, pod);
        } else if (jx_has(jx_get(pod, "metadata.finalizers"), TRACKING) &&
                   (!leaving || fails || !replaces_only_failed(sync->job))) {
            count_pod(sync, pod, jx_is(pod, "status.phase", "Succeeded"));
        }
    }
    if (sync->indexed) {
        sync->succeeded = __builtin_popcount(sync->memory->completed &= all_indexes(sync));
        sync->memory->failed &= all_indexes(sync);
    }
}

static void delete_pod(struct sync *sync, size_t position)
{
    server_delete(sync->server, PODS, object_name(json_array_get(sync->active, position)));
    json_array_remove(sync->active, position);
    sync->terminating++;
}

static int use_of(const struct sync *sync, const json_t *pod)
{
    return out_of_range(sync, pod) ? 0 : !jx_get(pod, "spec.nodeName") ? 1 : !pod_runs(pod) ? 2 : 3;
}

/* Those that have come least far go first, and do not count as failed. Returns whether any went. */
static bool shed_pods(struct sync *sync, int64_t wanted)
{
    int64_t before = sync->terminating;
    for (int use = 0; use <= 3; use++) {
        for (size_t i = json_array_size(sync->active); i-- > 0;) {
            const json_t *pod = json_array_get(sync->active, i);
            if (use_of(sync, pod) == use && (!use || (int64_t)json_array_size(sync->active) > wanted)) {
                check_pod_shed(sync->job, pod);
                pod_untrack(sync->server, pod);
                delete_pod(sync, i);
            }
        }
    }
    return sync->terminating > before;
}

static uint32_t open_indexes(const struct sync *sync)
{
    uint32_t taken = sync->memory->completed | sync->memory->failed;
    json_auto_t *pods = pods_of(sync->server, sync->job);
    JX_EACH (pods, pod) {
        taken |=
            pod_lives(pod) && (!object_deleting(pod) || replaces_only_failed(sync->job)) ? index_bit(pod) : 0;
    }
    return all_indexes(sync) & ~taken;
}

static void create_pod(struct sync *sync)
{
    uint32_t open = open_indexes(sync);
    if (sync->indexed && !open) {
        return;
    }
    json_t *pod = jx_clone(jx_get(sync->job, "spec.template"));
    json_auto_t *fields = json_pack(
        "{ss ss s{so ss s[s] s[o]} s{ss}}", "apiVersion", "v1", "kind", "Pod", "metadata", "name",
        jx_textf("%s-%s-%d", object_name(sync->job), object_uid(sync->job), sync->memory->pods_made++),
        "namespace", NAMESPACE, "finalizers", TRACKING, "ownerReferences", reference_to(sync->job), "status",
        "phase", "Pending");
    jx_merge(pod, fields);
    AUTO_FREE char *index = open ? xasprintf("%d", __builtin_ctz(open)) : NULL;
    object_set_annotation(pod, INDEX, index);
    object_set_label(pod, INDEX, index);
    if (pod_is_gated(pod)) {
        condition_set(jx_get(pod, "status"), "PodScheduled", false, "SchedulingGated", "",
                      clock_wall_ms(&sim_clock));
    }
    json_array_append_new(sync->active, jx_ref(server_store(sync->server, PODS, pod)));
}

static int64_t backoff_left_ms(const struct memory *memory)
{
    int doublings = memory->failures_in_a_row - 1;
    return doublings < 0 ? 0
                         : memory->last_failure_ms + (BACKOFF_MS << MIN(doublings, MOST_DOUBLINGS)) - now();
}

static void manage_pods(struct sync *sync)
{
    int64_t active = (int64_t)json_array_size(sync->active);
    int64_t wanted = jx_int(sync->job, "spec.parallelism", 1);
    if (sync->completions >= 0) {
        wanted = MIN(wanted, sync->completions - sync->succeeded);
    } else if (sync->succeeded) {
        wanted = active;
    }
    if (jx_true(sync->job, "spec.suspend")) {
        wanted = 0;
    }
    if (shed_pods(sync, wanted)) {
        return;
    }
    int64_t missing = wanted - active - (replaces_only_failed(sync->job) ? sync->terminating : 0);
    if (missing > 0 && backoff_left_ms(sync->memory) > 0) {
        later(backoff_left_ms(sync->memory), sync_job, sync->server, reference_to(sync->job));
        return;
    }
    while (missing-- > 0) {
        create_pod(sync);
    }
}

static const char *why_failed(const struct sync *sync)
{
    const struct memory *memory = sync->memory;
    int64_t limit = jx_int(sync->job, "spec.backoffLimit",
                           limits_per_index(sync->job) ? INT32_MAX : DEFAULT_BACKOFF_LIMIT);
    if (jx_get(sync->job, "spec.activeDeadlineSeconds")) {
        return "DeadlineExceeded";
    }
    return sync->failed > limit ? "BackoffLimitExceeded"
           : memory->failed && (memory->completed | memory->failed) == all_indexes(sync) ? "FailedIndexes"
                                                                                         : NULL;
}

/* An outcome, once decided, stands whatever is edited afterwards. */
static void decide(struct sync *sync)
{
    int64_t wall_ms = clock_wall_ms(&sim_clock);
    if (condition_true(sync->status, "SuccessCriteriaMet") || condition_true(sync->status, "FailureTarget")) {
        return;
    }
    if (why_failed(sync)) {
        condition_set(sync->status, "FailureTarget", true, why_failed(sync), "", wall_ms);
        while (json_array_size(sync->active)) {
            delete_pod(sync, 0);
        }
        return;
    }
    manage_pods(sync);
    if (sync->succeeded >= (sync->completions < 0 ? 1 : sync->completions) &&
        !json_array_size(sync->active)) {
        condition_set(sync->status, "SuccessCriteriaMet", true, "CompletionsReached", "", wall_ms);
    }
}

static void set_counter(const struct sync *sync, const char *name, int64_t value)
{
    jx_set(sync->status, name, value ? json_integer(value) : NULL);
}

static void store_status(const struct sync *sync)
{
    json_t *job = jx_clone(server_get(sync->server, JOBS, object_name(sync->job)));
    jx_set(job, "status", jx_clone(sync->status));
    server_store(sync->server, JOBS, job);
}

/* The final condition waits until no Pod is left to stop. */
static void conclude(const struct sync *sync)
{
    int64_t wall_ms = clock_wall_ms(&sim_clock);
    const json_t *failure = condition_find(sync->status, "FailureTarget");
    /* The API server refuses a finished Job that has no startTime. */
    if (!jx_get(sync->status, "startTime")) {
        return;
    }
    if (failure && !sync->terminating) {
        condition_set(sync->status, "Failed", true, jx_str(failure, "reason"), "", wall_ms);
    } else if (condition_true(sync->status, "SuccessCriteriaMet") && !sync->terminating) {
        condition_set(sync->status, "Complete", true, "CompletionsReached", "", wall_ms);
        jx_set(sync->status, "completionTime", json_string(timestamp(wall_ms).text));
    }
}

/* A Pod that has ended is first listed as uncounted, then loses its finalizer, and is then counted. */
static void write_status(const struct sync *sync)
{
    json_t *status = sync->status;
    int64_t ready = 0;
    JX_EACH (sync->active, pod) {
        ready += pod_runs(pod);
    }
    bool suspended = jx_true(sync->job, "spec.suspend");
    if (suspended || condition_find(status, "Suspended")) {
        condition_set(status, "Suspended", suspended, suspended ? "JobSuspended" : "JobResumed", "",
                      clock_wall_ms(&sim_clock));
    }
    if (!suspended && !jx_get(status, "startTime")) {
        jx_set(status, "startTime", json_string(timestamp(clock_wall_ms(&sim_clock)).text));
    }
    set_counter(sync, "active", (int64_t)json_array_size(sync->active));
    jx_set(status, "ready", json_integer(ready));
    jx_set(status, "terminating", json_integer(sync->terminating));
    if (sync->indexed) {
        set_counter(sync, "succeeded", sync->succeeded);
        jx_set(status, "completedIndexes",
               sync->memory->completed ? index_text(sync->memory->completed) : NULL);
        jx_set(status, "failedIndexes",
               limits_per_index(sync->job) ? index_text(sync->memory->failed) : NULL);
    }
    if (json_array_size(sync->counted)) {
        store_status(sync);
    }
    JX_EACH (sync->counted, pod) {
        pod_untrack(sync->server, pod);
    }
    jx_set(status, "uncountedTerminatedPods", json_object());
    set_counter(sync, "succeeded", sync->succeeded);
    set_counter(sync, "failed", sync->failed);
    conclude(sync);
    store_status(sync);
}

static void sync_job(void *arg, json_t *owner)
{
    struct memory *memory = memory_of(arg, jx_str(owner, "uid"));
    json_auto_t *job = jx_ref(server_get(arg, JOBS, jx_str(owner, "name")));
    if (!jx_is(job, "metadata.uid", jx_str(owner, "uid")) || job_has_ended(job)) {
        return;
    }
    json_auto_t *status = jx_get(job, "status") ? jx_clone(jx_get(job, "status")) : json_object();
    json_auto_t *active = json_array();
    json_auto_t *counted = json_array();
    struct sync sync = {.server = arg,
                        .job = job,
                        .memory = memory,
                        .status = status,
                        .indexed = jx_is(job, "spec.completionMode", "Indexed"),
                        .completions = jx_int(job, "spec.completions", -1),
                        .succeeded = jx_int(status, "succeeded", 0),
                        .failed = jx_int(status, "failed", 0),
                        .active = active,
                        .counted = counted};
    memory->sync_due = false;
    memory->completed = index_bits(jx_str(status, "completedIndexes"));
    memory->failed = index_bits(jx_str(status, "failedIndexes"));
    sort_pods(&sync);
    decide(&sync);
    write_status(&sync);
}

void job_controller_notice(const struct change *change)
{
    json_auto_t *owner = NULL;
    if (text_is(change->resource, PODS)) {
        owner = jx_ref(object_controller(change->after ? change->after : change->before));
    } else if (text_is(change->resource, JOBS) && change->after &&
               !jx_same_at(change->before, change->after, "metadata.generation")) {
        owner = reference_to(change->after);
    }
    struct memory *memory = owner ? memory_of(change->server, jx_str(owner, "uid")) : NULL;
    if (memory && !memory->sync_due) {
        memory->sync_due = true;
        /* Upstream gathers events for a second. */
        later(between(1, 1000), sync_job, change->server, json_incref(owner));
    }
}
