/* One reconcile over a HyperJob, which makes at most one write: its record first, then a Workload, then its
 * status. */
#include "common/kinds/size_limits.h"
#include "manager/catalog/topologies.h"
#include "manager/hyperjob/entry.h"
#include "manager/hyperjob/parts/finished.h"
#include "manager/hyperjob/parts/record.h"
#include "manager/hyperjob/parts/status.h"

enum {
    COUNTS_INTERVAL_MS = 200, /* Pods start one by one; a write for each would swamp the API server. */
    RESPLIT_AFTER_MS = 30000,
    REFUSED_MS = 10000,
    MAX_ANNOTATION_BYTES = 250 << 10,
};

/* Says so on the HyperJob when the API server refuses a write for a reason that a retry will not fix. */
static json_t *written(const struct hyperjob_entry *entry, const struct kube_reply *reply, const char *what)
{
    if (write_is_refused(reply) && entry->object) {
        events_warning(entry->hyperjobs->env.events, entry->object, "WriteRefused", "Cannot write %s: %s",
                       what, reply->err->message);
    }
    return kube_reply_object(reply);
}

static bool on_hyperjob_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct hyperjobs *hyperjobs = arg;
    const struct hyperjob_entry *entry = entry_ensure(hyperjobs, key);
    json_auto_t *object = written(entry, reply, "the HyperJob");
    if (object && hyperjobs->cache) {
        cache_absorb(hyperjobs->cache, object);
    }
    return false;
}

/* Returns whether it was refused. An admission that cannot be stored gives its quota back, and the parts stay
 * out of their queue for a while. */
static bool note_refusal(struct hyperjob_entry *entry, const struct kube_reply *reply, const char *what)
{
    int64_t now_ms = clock_now_ms(entry->hyperjobs->env.clock);
    if (!write_is_refused(reply)) {
        if (reply->err && reply->err->code == ERROR_NO_ANSWER && entry->commit.sent_version) {
            entry->commit.in_doubt_until_ms = now_ms + KUBE_TIMEOUT_MS;
        }
        return false;
    }
    error_set(&entry->refusal, ERROR_INVALID, "Cannot write %s: %s", what, reply->err->message);
    entry->refused_until_ms = now_ms + REFUSED_MS;
    if (now_ms >= entry->commit.in_doubt_until_ms) {
        commit_abandon(entry);
    }
    entry_touch(entry);
    return true;
}

static bool on_record_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct hyperjob_entry *entry = entry_ensure(arg, key);
    bool refused = note_refusal(entry, reply, "the HyperJob");
    entry->record_refused = refused || (entry->record_refused && reply->err);
    on_hyperjob_written(arg, key, reply);
    return refused;
}

static bool on_workload_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct hyperjobs *hyperjobs = arg;
    struct hyperjob_entry *entry = entry_ensure(hyperjobs, key);
    json_auto_t *workload = written(entry, reply, "the Workload of a part");
    if (workload) {
        cache_absorb(dispatch_workloads(hyperjobs->dispatch), workload);
    }
    return note_refusal(entry, reply, "the Workload of a part");
}

static void send(const struct hyperjob_entry *entry, const char *method, const char *path, const json_t *body,
                 reconcile_reply_fn *on_reply)
{
    struct kube_request request = {.method = method, .path = path, .body = body};
    reconciler_call(entry->hyperjobs->reconciler, entry->key, entry->hyperjobs->env.api, &request, on_reply);
}

static void patch_hyperjob(const struct hyperjob_entry *entry, const char *resource, json_t *patch,
                           reconcile_reply_fn *on_reply)
{
    AUTO_FREE char *path =
        kube_path(HYPERJOB_API, resource, object_namespace(entry->object), object_name(entry->object));
    jx_set(patch, "metadata.resourceVersion", jx_ref(jx_get(entry->object, "metadata.resourceVersion")));
    send(entry, "PATCH", path, patch, on_reply);
}

static void write_status(struct hyperjob_entry *entry, const json_t *status)
{
    json_auto_t *patch = json_pack("{so}", "status", jx_merge_diff(jx_get(entry->object, "status"), status));
    entry->status_sent_ms = clock_now_ms(entry->hyperjobs->env.clock);
    patch_hyperjob(entry, HYPERJOB_RESOURCE "/status", patch, on_hyperjob_written);
}

static void wake_after(const struct hyperjob_entry *entry, int64_t delay_ms)
{
    reconciler_touch_after(entry->hyperjobs->reconciler, entry->key, delay_ms);
}

/* A split was made for the room of its day. If none of its parts is placed or done, and they cannot get back
 * in, it is dropped so that a new one can be made. */
static void reconsider_splits(struct hyperjob_entry *entry, json_t *record)
{
    int64_t now_ms = clock_now_ms(entry->hyperjobs->env.clock);
    bool has_data = false;
    JX_EACH_KEY (entry->workloads, part, workload) {
        has_data |= workload_is(workload, CONDITION_WROTE_CLAIMS);
    }
    /* New Workloads would forget where the data is, and the execution time that is used up. */
    if (!json_object_size(jx_get(record, "splits")) || record_started(record) || has_data ||
        entry->gate.closed || entry->commit.members || object_label(entry->object, LABEL_MAX_EXEC_TIME)) {
        entry->idle_since_ms = 0;
        return;
    }
    entry->idle_since_ms = entry->idle_since_ms ? entry->idle_since_ms : now_ms;
    if (now_ms - entry->idle_since_ms >= RESPLIT_AFTER_MS) {
        json_object_del(record, "splits");
    } else {
        wake_after(entry, entry->idle_since_ms + RESPLIT_AFTER_MS - now_ms);
    }
}

static bool has_domains(const struct hyperjob_entry *entry)
{
    JX_EACH_KEY (entry->workloads, part, workload) {
        if (workload_has_topology(workload)) {
            return true;
        }
    }
    return false;
}

/* How much the record may take for finished pods, and still have room for every placement and result. */
static size_t room_for_finished(const struct hyperjob_entry *entry)
{
    json_auto_t *others = json_copy(jx_get(entry->object, "metadata.annotations"));
    json_object_del(others, ANNOTATION_PARTS);
    size_t taken = size_in_bytes(others) +
                   record_bytes(&entry->layout, (struct record_names){253, 253, 16, 63, has_domains(entry)});
    return taken < MAX_ANNOTATION_BYTES ? MAX_ANNOTATION_BYTES - taken : 0;
}

/* Only for an evicted part, so that no other costs a write. */
static void keep_finished_pods(const struct hyperjob_entry *entry, json_t *record)
{
    size_t room = SIZE_MAX;
    for (const struct part *part = entry->layout.parts; part < entry->layout.parts + entry->layout.count;
         part++) {
        const json_t *workload = json_object_get(entry->workloads, part->name);
        if (!workload_cluster(workload) || workload_may_run(workload) ||
            json_object_get(jx_get(record, "results"), part->name)) {
            continue;
        }
        AUTO_REPORT *report = dispatch_report(entry->hyperjobs->dispatch, workload);
        json_auto_t *finished = finished_with(record, part, report);
        if (finished_differs(record, part, finished)) {
            room = room == SIZE_MAX ? room_for_finished(entry) : room;
            finished_store(record, part, finished, room);
        }
    }
}

static bool keep_record(struct hyperjob_entry *entry, const struct observation *observation)
{
    json_auto_t *committed = jx_clone(entry->record);
    commit_apply(entry, committed);
    struct lifecycle_view view = entry_lifecycle(entry);
    view.record = committed;
    view.observed = observation->observed;
    view.created = observation->created;
    view.silent = observation->silent;
    view.failures_wait = observation->failures_wait_ms > 0;
    json_auto_t *next = lifecycle_advance(&view);
    keep_finished_pods(entry, next);
    reconsider_splits(entry, next);
    if (json_equal(next, entry->record)) {
        return false;
    }
    AUTO_FREE char *text = record_text(next);
    json_auto_t *patch = json_object();
    object_set_annotation(patch, ANNOTATION_PARTS, text);
    patch_hyperjob(entry, HYPERJOB_RESOURCE, patch, on_record_written);
    return true;
}

static void create_workload(const struct hyperjob_entry *entry, const struct part *part)
{
    json_auto_t *spec = json_copy(entry->shared_spec);
    jx_set(spec, "podSets", part_pod_sets(part));
    AUTO_FREE char *name = entry_workload_name(entry, part->name);
    json_auto_t *workload = workload_new(entry->hyperjobs->env.catalog, entry->object, name, spec);
    object_set_annotation(workload, ANNOTATION_PART, part->name);
    if (record_started(entry->record)) {
        queue_excuse_requests(entry->hyperjobs->env.catalog, workload);
    }
    part_label(&entry->layout, part, workload);
    object_set_label(workload, LABEL_TEMPLATE_HASH, part->hash);
    AUTO_FREE char *path = kube_path(KUEUE_API, "workloads", object_namespace(entry->object), NULL);
    send(entry, "POST", path, workload, on_workload_written);
}

static bool keep_workloads(const struct hyperjob_entry *entry)
{
    for (size_t i = 0; i < entry->layout.count && entry->shared_spec; i++) {
        const struct part *part = &entry->layout.parts[i];
        const json_t *workload = json_object_get(entry->workloads, part->name);
        if (json_object_get(jx_get(entry->record, "results"), part->name) || object_deleting(workload)) {
            continue;
        }
        if (!workload) {
            create_workload(entry, part);
            return true;
        }
        /* A stored admission is for the Workload as it is. */
        if (lifecycle_placement(entry->record, part->name, workload) && !workload_reserved(workload)) {
            continue;
        }
        json_auto_t *patch = entry_workload_patch(entry, part, workload);
        if (json_object_size(patch)) {
            AUTO_FREE char *path =
                kube_path(KUEUE_API, "workloads", object_namespace(workload), object_name(workload));
            jx_set(patch, "metadata.resourceVersion", jx_ref(jx_get(workload, "metadata.resourceVersion")));
            send(entry, "PATCH", path, patch, on_workload_written);
            return true;
        }
    }
    return false;
}

static void keep_status(struct hyperjob_entry *entry, const json_t *observed)
{
    const struct dispatch_env *env = &entry->hyperjobs->env;
    bool under_way = lifecycle_under_way(entry->record) || entry->commit.members;
    enum job_outcome outcome = status_judge(&entry->layout, jx_get(entry->record, "results"), under_way);
    json_auto_t *progress = report_progress(entry, observed);
    json_auto_t *status = status_make(&entry->layout, progress, outcome, clock_wall_ms(env->clock));
    if (!status_differs(jx_get(entry->object, "status"), status)) {
        return;
    }
    int64_t wait_ms = entry->status_sent_ms + COUNTS_INTERVAL_MS - clock_now_ms(env->clock);
    if (outcome == JOB_UNFINISHED && entry->status_sent_ms && wait_ms > 0) {
        wake_after(entry, wait_ms);
    } else {
        write_status(entry, status);
    }
}

static void run_active(struct hyperjob_entry *entry)
{
    const struct dispatch_env *env = &entry->hyperjobs->env;
    if (entry->gate.opens_wall_ms) {
        wake_after(entry, entry->gate.opens_wall_ms - clock_wall_ms(env->clock));
    }
    if (!entry->shared_spec) {
        events_warning(env->events, entry->object, "Inadmissible", "%s", entry->fault.message);
    }
    __attribute__((cleanup(observation_clear))) struct observation observation = observation_take(entry);
    if (observation.failures_wait_ms) {
        wake_after(entry, observation.failures_wait_ms);
    }
    int64_t refused_ms = entry_refused_ms(entry);
    if (refused_ms) {
        wake_after(entry, refused_ms);
    } else if (keep_record(entry, &observation) || keep_workloads(entry)) {
        return;
    }
    /* Before the workers have reported, the stored status knows more than this leader does. */
    if (roster_settled(env->roster)) {
        keep_status(entry, observation.observed);
    }
}

static void run_invalid(struct hyperjob_entry *entry)
{
    const struct dispatch_env *env = &entry->hyperjobs->env;
    json_auto_t *status = status_refused(entry->object, entry->fault.message, clock_wall_ms(env->clock));
    if (status_differs(jx_get(entry->object, "status"), status)) {
        events_warning(env->events, entry->object,
                       entry->state == ENTRY_SET_ASIDE ? "SetAside" : "InvalidSpec", "%s",
                       entry->fault.message);
        write_status(entry, status);
    }
}

static bool on_deleted(UNUSED void *arg, UNUSED const char *key, UNUSED const struct kube_reply *reply)
{
    return false;
}

/* Its Workloads finish first: that is when their pods have stopped and their quota is free. */
static void expire(const struct hyperjob_entry *entry)
{
    JX_EACH_KEY (entry->owned, key, workload) {
        if (entry_part_of(entry, workload) && !workload_is(workload, "Finished")) {
            return;
        }
    }
    const json_t *status = jx_get(entry->object, "status");
    int64_t ended_ms =
        condition_since_ms(status, status_outcome(status) == JOB_SUCCEEDED ? "Completed" : "Failed");
    int64_t left_ms = ended_ms + entry->ttl_ms - clock_wall_ms(entry->hyperjobs->env.clock);
    if (left_ms > 0) {
        wake_after(entry, left_ms);
        return;
    }
    AUTO_FREE char *path = kube_path(HYPERJOB_API, HYPERJOB_RESOURCE, object_namespace(entry->object),
                                     object_name(entry->object));
    json_auto_t *options = kube_delete_options(object_uid(entry->object));
    send(entry, "DELETE", path, options, on_deleted);
}

void reconcile_hyperjob(void *arg, const char *key)
{
    struct hyperjobs *hyperjobs = arg;
    struct hyperjob_entry *entry = map_get(&hyperjobs->entries, key);
    if (!entry || !hyperjobs_synced(hyperjobs) || !cache_synced(dispatch_workloads(hyperjobs->dispatch))) {
        return;
    }
    entry->dirty = true;
    entry_refresh(entry);
    commit_review(entry);
    if (entry->state == ENTRY_ACTIVE) {
        run_active(entry);
    } else if (entry->state == ENTRY_INVALID || entry->state == ENTRY_SET_ASIDE) {
        run_invalid(entry);
    } else if (entry->state == ENTRY_FINISHED && entry->ttl_ms >= 0) {
        expire(entry);
    } else if (entry->state == ENTRY_UNQUEUED) {
        if (catalog_manages_namespace(hyperjobs->env.catalog, object_namespace(entry->object))) {
            events_warning(hyperjobs->env.events, entry->object, "NoQueue",
                           "Davit does not run this HyperJob until its label " LABEL_QUEUE
                           " names a LocalQueue");
        }
    } else if (!entry->object && !json_object_size(entry->owned)) {
        entry_free(map_remove(&hyperjobs->entries, key));
    }
}
