/* One reconcile over a split Job, which makes at most one write: the Job's status and record first, then a
 * slot. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/catalog/topologies.h"
#include "manager/jobs/split/entry.h"
#include "manager/jobs/split/split.h"
#include "manager/workload/workload.h"

enum {
    COUNTS_INTERVAL_MS = 500, /* Pods come and go one by one; a write for each would swamp the API server. */
    POLL_MS = 2000,
    SLOTS_PER_MS = 20, /* A reconcile visits every slot, so those of a wide Job are spaced. */
    CHECKS_PER_TURN = 32,
};

struct split_reconcile {
    struct job_source *source;
    const char *key;
    const struct job_link *link;
    const json_t *job;
    struct split_entry *entry;
};

bool split_wake(struct job_source *source, const char *key, const char *workload_key)
{
    if (slot_number(workload_key) < 0) {
        return false;
    }
    struct split_entry *entry = split_entry_ensure(source, key);
    split_entry_touch(entry, workload_key);
    if (source->started) {
        reconciler_touch_after(source->reconciler, key, (int64_t)map_size(&entry->slots) / SLOTS_PER_MS);
    }
    return true;
}

void split_recheck(struct job_source *source, const char *key)
{
    const struct split_entry *entry = map_get(&source->splits, key);
    if (entry) {
        MAP_EACH (&entry->slots, at) {
            ((struct slot_entry *)at.value)->agreement = 0;
            dispatch_touch(source->dispatch, at.key);
        }
    }
}

void split_forget(struct job_source *source, const char *key)
{
    struct split_entry *entry = map_remove(&source->splits, key);
    if (entry) {
        MAP_EACH (&entry->slots, at) {
            dispatch_touch(source->dispatch, at.key);
        }
        split_entry_free(entry);
    }
}

static void warn_if_refused(const struct job_source *source, const char *key, const struct kube_reply *reply,
                            const char *what)
{
    json_auto_t *job = write_is_refused(reply) ? job_source_get(source, key) : NULL;
    if (job) {
        events_warning(source->env->events, job, "WriteRefused", "%s: %s", what, reply->err->message);
    }
}

static bool on_job_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct job_source *source = arg;
    json_auto_t *job = kube_reply_object(reply);
    if (job && source->cache) {
        cache_absorb(source->cache, job);
    }
    warn_if_refused(source, key, reply, "The job cannot be updated");
    return false;
}

static bool on_status_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct split_entry *entry = split_entry_ensure(arg, key);
    AUTO_FREE char *refusal =
        write_is_refused(reply) ? xasprintf("The job cannot be updated: %s", reply->err->message) : NULL;
    if ((refusal || !reply->err) && text_replace(&entry->refusal, refusal)) {
        split_recheck(arg, key);
    }
    return on_job_written(arg, key, reply);
}

static bool on_workload_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct job_source *source = arg;
    json_auto_t *workload = kube_reply_object(reply);
    if (jx_is(workload, "kind", "Workload")) {
        cache_absorb(dispatch_workloads(source->dispatch), workload);
    }
    split_entry_ensure(source, key)->workload_unwritten = reply->err != NULL;
    warn_if_refused(source, key, reply, "Its Workload cannot be written");
    /* A deleted one stays in the cache until the watch has told of it. */
    return !reply->err && !jx_is(workload, "kind", "Workload") &&
           reconciler_back_off(source->reconciler, key);
}

static bool on_shortened(void *arg, const char *key, const struct kube_reply *reply)
{
    struct split_entry *entry = split_entry_ensure(arg, key);
    struct slot_entry *known = map_get(&entry->slots, entry->asked);
    json_auto_t *copy = kube_reply_object(reply);
    struct index_range batch = {0};
    if (known && split_batch_in(jx_get(copy, "status"), &batch) &&
        batch.first == known->slot.copy.batch.first &&
        text_ends(object_label(copy, LABEL_ATTEMPT), known->slot.attempt.text)) {
        known->slot.copy.batch.end = MIN(known->slot.copy.batch.end, batch.end);
    }
    if (known && reply->err && !write_is_refused(reply) && reply->err->code != ERROR_CONFLICT) {
        known->shortened = 0;
    }
    if (known && write_is_refused(reply)) {
        known->refuses_to_shorten = known->stale = true;
    }
    return reply->err && reply->err->code == ERROR_CONFLICT;
}

static void patch_job(const struct split_reconcile *reconcile, const char *resource, json_t *patch,
                      reconcile_reply_fn *on_reply)
{
    const json_t *job = reconcile->job;
    AUTO_FREE char *path = kube_path("batch/v1", resource, object_namespace(job), object_name(job));
    jx_set(patch, "metadata.resourceVersion", jx_ref(jx_get(job, "metadata.resourceVersion")));
    reconciler_call(reconcile->source->reconciler, reconcile->key, reconcile->source->env->api,
                    &(struct kube_request){.method = "PATCH", .path = path, .body = patch}, on_reply);
}

/* A Job's status takes annotations along, which makes the two one write. */
static void store(const struct split_reconcile *reconcile, const struct split_write *write)
{
    json_auto_t *patch =
        json_pack("{so}", "status", jx_merge_diff(jx_get(reconcile->job, "status"), write->status));
    if (write->record) {
        object_set_annotation(patch, ANNOTATION_BATCHES, write->record);
    }
    reconcile->entry->written_ms = clock_now_ms(reconcile->source->env->clock);
    patch_job(reconcile, "jobs/status", patch, on_status_written);
}

static void set_started(const struct split_reconcile *reconcile, bool started)
{
    json_auto_t *patch = json_pack("{s{s{ss?}} s{sb}}", "metadata", "annotations", ANNOTATION_STARTED,
                                   started ? "v1 " SPLIT_ATTEMPT : NULL, "spec", "suspend", !started);
    patch_job(reconcile, "jobs", patch, on_job_written);
}

static void call_workloads(const struct split_reconcile *reconcile, const char *method, const char *name,
                           const json_t *body)
{
    AUTO_FREE char *path = kube_path(KUEUE_API, "workloads", object_namespace(reconcile->job), name);
    reconciler_call(reconcile->source->reconciler, reconcile->key, reconcile->source->env->api,
                    &(struct kube_request){.method = method, .path = path, .body = body},
                    on_workload_written);
}

static void wake_after(const struct split_reconcile *reconcile, int64_t delay_ms)
{
    reconciler_touch_after(reconcile->source->reconciler, reconcile->key, MAX(delay_ms, 0));
}

/* A new Workload like the newest slot's, or NULL. */
static json_t *like_last_slot(const struct split_reconcile *reconcile)
{
    const char *key = NULL;
    MAP_EACH (&reconcile->entry->slots, at) {
        key = ((const struct slot_entry *)at.value)->slot.phase > SLOT_ORPHANED ? at.key : key;
    }
    json_auto_t *last = key ? cache_get(dispatch_workloads(reconcile->source->dispatch), key) : NULL;
    json_auto_t *spec = jx_clone(jx_get(last, "spec"));
    json_object_del(spec, "active");
    return spec ? workload_new(reconcile->source->env->catalog, reconcile->job, "", spec) : NULL;
}

static bool add_slot(const struct split_reconcile *reconcile)
{
    const struct job_source *source = reconcile->source;
    json_auto_t *one = split_one_pod(reconcile->job);
    __attribute__((cleanup(job_fit_clear))) struct job_fit fit =
        job_fit(source->kind, one, NULL, source->env->catalog);
    /* Its priority class may have been deleted. */
    fit.change = fit.verdict == FIT_FAULT && !fit.change ? like_last_slot(reconcile) : fit.change;
    if (!fit.change) {
        events_warning(source->env->events, reconcile->job, "CannotQueue", "%s", fit.fault.message);
        wake_after(reconcile, POLL_MS);
        return false;
    }
    AUTO_FREE char *key = slot_key(reconcile->link, reconcile->entry->last_number + 1);
    AUTO_FREE char *mark = xasprintf("v1 %" PRId64, reconcile->entry->last_number + 1);
    jx_set(fit.change, "metadata.name", json_string(strchr(key, '/') + 1));
    object_set_annotation(fit.change, ANNOTATION_SLOT, mark);
    queue_excuse_requests(source->env->catalog, fit.change);
    /* Its number is taken even if someone else's Workload has that name. */
    split_entry_touch(reconcile->entry, key);
    call_workloads(reconcile, "POST", NULL, fit.change);
    return true;
}

/* Only in the state that it was judged in: it may have been admitted since. */
static void remove_slot(const struct split_reconcile *reconcile, const json_t *workload)
{
    json_auto_t *options = kube_delete_options(object_uid(workload));
    jx_set(options, "preconditions.resourceVersion", jx_ref(jx_get(workload, "metadata.resourceVersion")));
    call_workloads(reconcile, "DELETE", object_name(workload), options);
}

/* With the version that was judged, since the copy may have moved on to the indexes that it is to give up. */
static bool shorten(const struct split_reconcile *reconcile, struct slot_entry *known, const json_t *workload,
                    int64_t end)
{
    const struct job_source *source = reconcile->source;
    AUTO_REPORT *report = dispatch_report(source->dispatch, workload);
    const struct copy_object *copy = job_copy_in(source->kind, report);
    const struct worker *worker = roster_find(source->env->roster, known->slot.worker);
    if (!copy || !worker || !worker->api || known->shortened == known->version) {
        return false;
    }
    known->shortened = known->version;
    text_replace(&reconcile->entry->asked, known->key);
    json_auto_t *patch = json_pack("{s{ss ss} so}", "metadata", "uid", copy->uid, "resourceVersion",
                                   copy->resource_version, "status", split_shorten(copy->status, end));
    AUTO_FREE char *path = kube_path("batch/v1", "jobs/status", object_namespace(workload), copy->name);
    reconciler_call(
        source->reconciler, reconcile->key, worker->api,
        &(struct kube_request){.method = "PATCH", .path = path, .body = patch, .timeout_ms = POLL_MS},
        on_shortened);
    return true;
}

/* Returns whether it made a call. */
static bool take_step(const struct split_reconcile *reconcile, const struct split_step *step)
{
    struct slot_entry *known = step->slot ? CONTAINER_OF(step->slot, struct slot_entry, slot) : NULL;
    json_auto_t *workload =
        known ? cache_get(dispatch_workloads(reconcile->source->dispatch), known->key) : NULL;
    if (step->action == SPLIT_START || step->action == SPLIT_SUSPEND) {
        set_started(reconcile, step->action == SPLIT_START);
        return true;
    }
    if (step->action == SPLIT_ADD) {
        return add_slot(reconcile);
    }
    if (step->action == SPLIT_NOTHING || !known) {
        return false;
    }
    if (step->action == SPLIT_SHORTEN) {
        return shorten(reconcile, known, workload, step->end);
    }
    if (step->action == SPLIT_SHED) {
        known->slot.shed = true;
        dispatch_touch(reconcile->source->dispatch, known->key);
        wake_after(reconcile, 0);
        return false;
    }
    remove_slot(reconcile, workload);
    return true;
}

/* Carries the Job's edits to its Workloads. Returns whether it made a call. */
static bool fix_workloads(const struct split_reconcile *reconcile)
{
    const struct job_source *source = reconcile->source;
    json_auto_t *one = split_one_pod(reconcile->job);
    int checks = 0;
    MAP_EACH (&reconcile->entry->slots, at) {
        struct slot_entry *known = at.value;
        if (known->agreement || (known->slot.phase != SLOT_WAITING && known->slot.phase != SLOT_PLACED)) {
            continue;
        }
        if (++checks > CHECKS_PER_TURN) {
            wake_after(reconcile, 0);
            break;
        }
        json_auto_t *workload = cache_get(dispatch_workloads(source->dispatch), at.key);
        __attribute__((cleanup(job_fit_clear))) struct job_fit fit =
            job_fit(source->kind, one, workload, source->env->catalog);
        if (fit.verdict == FIT_UPDATE) {
            jx_set(fit.change, "metadata.resourceVersion",
                   jx_ref(jx_get(workload, "metadata.resourceVersion")));
            call_workloads(reconcile, "PATCH", object_name(workload), fit.change);
            return true;
        }
        if (fit.verdict == FIT_REPLACE) {
            remove_slot(reconcile, workload);
            return true;
        }
        /* What is wrong with the Job is said on the Workload, each time that is described. */
        known->agreement = fit.fault.code == ERROR_NONE ? job_agreement(reconcile->job, workload) : 1;
    }
    return false;
}

static void follow_clock(const struct split_reconcile *reconcile, const struct split_view *view)
{
    int64_t since_ms = 0;
    bool ends = split_outcome(view->job, &since_ms) != JOB_UNFINISHED;
    int64_t due_ms = ends ? since_ms + SPLIT_WIND_UP_MS : split_deadline_wall_ms(view->job);
    if (due_ms > view->wall_ms) {
        wake_after(reconcile, due_ms - view->wall_ms);
    }
    MAP_EACH (&reconcile->entry->slots, at) {
        struct slot_entry *known = at.value;
        /* No Workload tells of this one's end. */
        if (known->slot.phase == SLOT_ORPHANED) {
            known->stale = true;
            wake_after(reconcile, POLL_MS);
        } else if (ends && due_ms <= view->wall_ms && known->slot.phase == SLOT_PLACED) {
            dispatch_touch(reconcile->source->dispatch, at.key);
        }
    }
    if (view->stray_count) {
        wake_after(reconcile, POLL_MS);
    }
}

static void relieve_ended(const struct split_reconcile *reconcile)
{
    MAP_EACH (&reconcile->entry->slots, at) {
        struct slot *slot = &((struct slot_entry *)at.value)->slot;
        if (slot->copy.ended && !slot->relieved) {
            slot->relieved = true;
            dispatch_touch(reconcile->source->dispatch, at.key);
        }
    }
}

static void advance(const struct split_reconcile *reconcile, const struct split_view *view)
{
    follow_clock(reconcile, view);
    __attribute__((cleanup(split_write_clear))) struct split_write write = split_advance(view);
    bool differs = write.record || !json_equal(write.status, jx_get(view->job, "status"));
    int64_t wait_ms = reconcile->entry->written_ms + COUNTS_INTERVAL_MS - view->now_ms;
    if (differs && (write.urgent || wait_ms <= 0)) {
        store(reconcile, &write);
        return;
    }
    struct split_step step = split_decide(view);
    bool called = take_step(reconcile, &step);
    if (step.action != SPLIT_ADD || !called || reconcile->entry->workload_unwritten) {
        relieve_ended(reconcile);
    }
    if (called || fix_workloads(reconcile)) {
        return;
    }
    if (step.wake_in_ms) {
        wake_after(reconcile, step.wake_in_ms);
    }
    if (differs) {
        wake_after(reconcile, wait_ms);
    }
}

void split_reconcile(struct job_source *source, const char *key, const struct job_link *link,
                     const json_t *job)
{
    struct split_entry *entry = split_entry_ensure(source, key);
    struct split_reconcile reconcile = {source, key, link, job, entry};
    split_entry_load(source, entry, link, job);
    if (!entry->record) {
        events_warning(source->env->events, job, "CannotQueue", "%s", entry->fault.message);
        return;
    }
    if (!split_entry_refresh(source, entry, link, job)) {
        reconciler_touch(source->reconciler, key);
        return;
    }
    if (job_state(source->kind, job, jx_get(job, "status")).outcome != JOB_UNFINISHED) {
        return;
    }
    /* Before the workers have reported, the stored status knows more than this leader does. */
    if (!dispatch_running(source->dispatch) ||
        map_get(cache_keys(dispatch_workloads(source->dispatch)), link->workload_key)) {
        wake_after(&reconcile, COUNTS_INTERVAL_MS);
        dispatch_touch(source->dispatch, link->workload_key);
        return;
    }
    json_auto_t *unclaimed = dispatch_unclaimed_of(source->dispatch, object_uid(job));
    AUTO_FREE struct slot_copy *strays = xcalloc(json_array_size(unclaimed) + 1, sizeof(*strays));
    JX_EACH (unclaimed, record) {
        AUTO_REPORT *report = copy_report_read(json_incref(record));
        strays[JX_INDEX(record)] = slot_copy_read(job, report);
    }
    AUTO_FREE struct slot **slots = split_entry_slots(entry);
    advance(&reconcile, &(struct split_view){.job = job,
                                             .stored = &entry->stored,
                                             .workers = jx_get(entry->record, "workers"),
                                             .slots = slots,
                                             .slot_count = map_size(&entry->slots),
                                             .strays = strays,
                                             .stray_count = json_array_size(unclaimed),
                                             .now_ms = clock_now_ms(source->env->clock),
                                             .wall_ms = clock_wall_ms(source->env->clock)});
    for (size_t i = 0; i < json_array_size(unclaimed); i++) {
        slot_copy_clear(&strays[i]);
    }
}
