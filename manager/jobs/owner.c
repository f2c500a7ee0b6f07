/* Answers dispatch's questions about ordinary jobs. */
#include <stdio.h>

#include "common/kinds/neighbours.h"
#include "common/kinds/result.h"
#include "common/kinds/split.h"
#include "manager/catalog/ownership.h"
#include "manager/jobs/source.h"
#include "manager/jobs/split/split.h"
#include "manager/workload/stand_in.h"

static struct job_source *source_of(struct owner *owner)
{
    return CONTAINER_OF(owner, struct job_source, owner);
}

json_t *job_source_get(const struct job_source *source, const char *key)
{
    json_auto_t *job = source->cache ? cache_get(source->cache, key) : NULL;
    bool ours = job && !object_deleting(job) &&
                job_is_ours(source->env->catalog, source->env->settings, source->kind, job);
    return ours ? json_incref(job) : NULL;
}

static char *owner_key_of(const json_t *workload)
{
    return xasprintf("%s/%s", object_namespace(workload),
                     text_or(jx_str(object_controller(workload), "name"), ""));
}

static json_t *job_of(const struct job_source *source, const json_t *workload)
{
    AUTO_FREE char *key = owner_key_of(workload);
    json_auto_t *job = job_source_get(source, key);
    return jx_is(object_controller(workload), "uid", object_uid(job)) ? json_incref(job) : NULL;
}

uint64_t job_agreement(const json_t *job, const json_t *workload)
{
    AUTO_FREE char *basis = xasprintf(
        "%lld %s %lld %d %s %s %s %s", (long long)jx_int(job, "metadata.generation", 0), object_uid(workload),
        (long long)jx_int(workload, "metadata.generation", 0), workload_reserved(workload),
        text_or(object_label(job, LABEL_QUEUE), ""), text_or(object_label(job, LABEL_PRIORITY_CLASS), ""),
        text_or(object_label(job, LABEL_MAX_EXEC_TIME), ""),
        text_or(object_annotation(job, ANNOTATION_GATED_BY), ""));
    return text_hash(basis) ^ text_hash(object_annotation(job, ANNOTATION_MIN_PARALLELISM));
}

/* A new reference to the job that the Workload must ask for: the job itself, or a step on its copy's way
 * there. It asks for the step once it has the pods that the job wants in the end. */
static json_t *as_due(const struct job_source *source, const json_t *job, const json_t *workload)
{
    const json_t *pod_set = jx_get(workload, "spec.podSets.0");
    int64_t due = 0;
    json_auto_t *step =
        workload_cluster(workload) && workload_may_run(workload) && job_start_mark(job).present
            ? job_growth_step(source->kind, job, workload_granted(workload, pod_set), &due)
            : NULL;
    AUTO_REPORT *report = dispatch_report(source->dispatch, step ? workload : NULL);
    const struct copy_object *copy = job_copy_in(source->kind, report);
    /* Until its worker has reported, what is stored stands. */
    int64_t given = copy ? result_completions(copy->limits) : INT64_MAX;
    bool behind = copy ? given != INT64_MAX && given != due : jx_int(pod_set, "count", 1) == due;
    return jx_ref(step && behind ? step : job);
}

struct job_fit job_source_fit(const struct job_source *source, const char *key, const json_t *job,
                              const json_t *workload)
{
    struct job_link *link = map_get(&source->links, key);
    json_auto_t *due = as_due(source, job, workload);
    uint64_t agreement = workload ? job_agreement(job, workload) + (due != job) : 0;
    if (workload && link && link->checked == agreement) {
        return (struct job_fit){.verdict = FIT_AGREES};
    }
    struct job_fit fit = job_fit(source->kind, due, workload, source->env->catalog);
    if (link && fit.verdict == FIT_AGREES) {
        link->checked = agreement;
    }
    return fit;
}

/* A new reference to the job with no more pods than it has been granted, as its copy has. */
static json_t *as_granted(const struct job_source *source, const json_t *job, const json_t *workload)
{
    json_auto_t *infos = json_object();
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        json_int_t granted = workload_granted(workload, pod_set);
        if (granted < jx_int(pod_set, "count", 1)) {
            json_object_set_new(infos, workload_set_name(pod_set), json_pack("{sI}", "count", granted));
        }
    }
    if (!json_object_size(infos)) {
        return jx_ref(job);
    }
    json_t *smaller = jx_clone(job);
    job_apply_infos(source->kind, smaller, infos, catalog_lookup(source->env->catalog), NULL);
    return smaller;
}

static void describe_progress(const struct job_source *source, const json_t *workload,
                              const struct copy_report *report, struct owner_view *view)
{
    const struct job_kind *kind = source->kind;
    const json_t *job = view->object;
    const struct copy_object *copy = job_copy_in(kind, report);
    const json_t *status = jx_get(job, "status");
    if (view->delegated) {
        status = copy ? copy->status : NULL;
    }
    json_auto_t *running = view->delegated && status ? as_granted(source, job, workload) : jx_ref(job);
    struct job_state state = job_state(kind, running, status);
    const char *outdated = job_copy_outdated(kind, job, copy);
    if (outdated) {
        view->withdraw_reason = "CopyOutdated";
        (void)snprintf(view->withdraw_message, sizeof(view->withdraw_message), "%s, so the job runs again",
                       outdated);
    }
    bool suspended = job_suspended(kind, job);
    json_auto_t *due = as_due(source, job, workload);
    bool runs = status && (view->delegated || !suspended);
    const json_t *work = runs ? status : resume_is_by_status(kind) ? view->progress : NULL;
    view->pods_ready = runs && state.pods_ready;
    /* Until a shrink has reached its copy, even one that is held back, that has more work left than the job.
     */
    const struct copy_object *made = copy_report_find(report, kind->api_version, kind->name);
    int64_t given = made ? result_completions(made->limits) : INT64_MAX;
    if (work && (given == INT64_MAX || given <= jx_int(job, "spec.completions", INT64_MAX))) {
        view->reclaimable = job_reclaimable(kind, due, work, jx_get(workload, "spec.podSets"));
    }
    if (suspended && (view->delegated ? job_owes_restoring(workload) : !state.has_pods)) {
        struct job_step step = job_decide(&(struct job_view){.kind = kind,
                                                             .job = job,
                                                             .workload = workload,
                                                             .outdated = true,
                                                             .catalog = source->env->catalog});
        view->stopped = step.action == JOB_NOTHING;
        json_decref(step.value);
    }
}

/* A job whose pods run keeps its quota and runs on. Any other must not wait for this write with quota. */
static void describe_refusal(const struct job_source *source, const json_t *workload, const char *refusal,
                             bool has_pods, struct owner_view *view)
{
    bool suspended = job_suspended(source->kind, view->object);
    view->result_refused = true;
    view->stopped |= suspended && (view->delegated || !has_pods);
    if (!view->started && suspended && (!view->delegated || view->outdated) && workload_may_run(workload)) {
        view->withdraw_reason = "WriteRefused";
        view->withdraw_backoff = true;
        (void)snprintf(view->withdraw_message, sizeof(view->withdraw_message), "%.255s", refusal);
    }
}

static void describe(struct owner *owner, const json_t *workload, const struct copy_report *report,
                     struct owner_view *view)
{
    struct job_source *source = source_of(owner);
    const struct job_kind *kind = source->kind;
    if (source->cache && !cache_synced(source->cache)) {
        return;
    }
    json_auto_t *job = job_of(source, workload);
    AUTO_FREE char *job_key = owner_key_of(workload);
    const struct job_link *link = job ? map_get(&source->links, job_key) : NULL;
    AUTO_FREE char *key = object_key(workload);
    if (link && workload_is_slot(workload)) {
        view->object = json_incref(job);
        split_describe(source, link, workload, report, view);
        return;
    }
    if (!link || !text_is(link->workload_key, key) ||
        (!workload_is(workload, "Finished") && split_takes(source, link, job))) {
        view->presence = OWNER_GONE;
        view->job_remains = link != NULL;
        return;
    }
    struct job_state state = job_state(kind, job, jx_get(job, "status"));
    struct start_mark mark = job_start_mark(job);
    view->presence = OWNER_PRESENT;
    view->object = json_incref(job);
    view->delegated = job_is_delegated(kind, job);
    view->outcome = state.outcome;
    if (state.outcome != JOB_UNFINISHED) {
        (void)snprintf(view->message, sizeof(view->message), "%s", state.message);
        return;
    }
    view->may_split = job_may_split(kind, job);
    view->deadline_s = job_deadline_s(kind, job);
    view->neighbours = job_neighbours(kind, job, catalog_lookup(source->env->catalog));
    view->held = mark.present && job_suspended(kind, job);
    view->started = copy_traits(workload)->comes_with_placement ||
                    (mark.present && text_is(mark.attempt, workload_attempt(workload).text));
    __attribute__((cleanup(job_fit_clear))) struct job_fit fit =
        job_source_fit(source, job_key, job, workload);
    /* A job that its user has resumed must be suspended again before it queues, or it would pass for started.
     */
    view->outdated = fit.verdict != FIT_AGREES || (!workload_reserved(workload) && !job_suspended(kind, job));
    const struct copy_object *copy = job_copy_in(kind, report);
    if (fit.verdict == FIT_FAULT || fit.set_aside) {
        view->obstacle = fit.fault;
        view->withdraw_reason = view->delegated && view->started ? NULL : "OutOfSync";
        (void)snprintf(view->withdraw_message, sizeof(view->withdraw_message), "%.255s", fit.fault.message);
    } else if (view->delegated && (!workload_cluster(workload) || (copy && copy->suspended))) {
        job_needs(kind, job, catalog_lookup(source->env->catalog), &view->needs, &view->obstacle);
    }
    view->claims = view->delegated ? job_claims(kind, job, catalog_lookup(source->env->catalog)) : NULL;
    if (view->claims) {
        view->made_claims = job_made_claims(kind, job);
        view->mounts = job_mounts(kind, job, catalog_lookup(source->env->catalog));
    }
    view->progress = view->delegated ? resume_progress(kind, job, jx_get(job, "status")) : NULL;
    view->keeps_finished_pods = view->progress && resume_is_by_status(kind);
    if (view->delegated && !workload_reserved(workload)) {
        view->reclaimable = resume_reclaimable(kind, job, jx_get(workload, "spec.podSets"));
    } else if (workload_reserved(workload)) {
        describe_progress(source, workload, report, view);
        if (link->refusal && text_is(link->refused_attempt, workload_attempt(workload).text)) {
            describe_refusal(source, workload, link->refusal, state.has_pods, view);
        }
    }
}

static json_t *build(struct owner *owner, const json_t *workload, const struct copy_options *options,
                     UNUSED const char *name_suffix, struct error *err)
{
    json_auto_t *job = job_of(source_of(owner), workload);
    if (workload_is_slot(workload)) {
        return split_build(source_of(owner), job, workload, options, err);
    }
    json_auto_t *due = as_due(source_of(owner), job, workload);
    const json_t *pod_set = jx_get(workload, "spec.podSets.0");
    bool granted = workload_granted(workload, pod_set) >= jx_int(due, "spec.parallelism", 0);
    const struct job_kind *kind = source_of(owner)->kind;
    json_auto_t *rest = options->resumes && options->repeated
                            ? resume_skip(kind, granted ? due : job, options)
                            : jx_ref(granted ? due : job);
    return copy_build(kind, rest, options, err);
}

static bool has_result(struct owner *owner, const json_t *workload, const struct copy_report *report)
{
    const struct job_kind *kind = source_of(owner)->kind;
    const struct copy_object *copy = job_copy_in(kind, report);
    json_auto_t *job = copy && json_object_size(copy->status) ? job_of(source_of(owner), workload) : NULL;
    return job && (workload_is_slot(workload) ? split_has_result(job, workload, report)
                                              : job_copy_ended(kind, job, copy));
}

static struct work_at_stake at_stake(struct owner *owner, const json_t *workload,
                                     const struct copy_report *report)
{
    const struct job_kind *kind = source_of(owner)->kind;
    const struct copy_object *copy = job_copy_in(kind, report);
    json_auto_t *job = copy ? job_of(source_of(owner), workload) : NULL;
    if (job && workload_is_slot(workload)) {
        return split_at_stake(source_of(owner), job, workload, report);
    }
    return job ? resume_at_stake(kind, job, copy->status, copy->suspended) : (struct work_at_stake){0};
}

static void wake(struct owner *owner, const char *key, const char *workload_key)
{
    struct job_source *source = source_of(owner);
    const struct job_link *link = map_get(&source->links, key);
    bool is_whole = link && text_is(link->workload_key, workload_key);
    if ((is_whole || !split_wake(source, key, workload_key)) && source->started && link) {
        reconciler_touch(source->reconciler, key);
    }
}

static json_t *slots_by_worker(struct owner *owner, const char *key)
{
    return split_by_worker(source_of(owner), key);
}

/* A kind that cannot be listed holds up only its own jobs. */
static bool loaded(struct owner *owner)
{
    const struct cache *cache = source_of(owner)->cache;
    return !cache || cache_synced(cache) || cache_fault(cache);
}

static bool absorb(struct owner *owner, json_t *object)
{
    struct cache *cache = source_of(owner)->cache;
    if (cache) {
        cache_absorb(cache, object);
    }
    return cache != NULL;
}

void job_source_touch(struct job_source *source, const char *key, const struct job_link *link)
{
    wake(&source->owner, key, link->workload_key);
    dispatch_touch(source->dispatch, link->workload_key);
}

void job_source_touch_all(struct job_source *source, const char *key_prefix)
{
    MAP_EACH (&source->links, at) {
        if (text_starts(at.key, key_prefix)) {
            ((struct job_link *)at.value)->checked = 0;
            split_recheck(source, at.key);
            job_source_touch(source, at.key, at.value);
        }
    }
}

static void start(struct owner *owner)
{
    struct job_source *source = source_of(owner);
    source->started = true;
    job_source_touch_all(source, "");
}

static void list_unqueued(struct owner *owner, json_t *stand_ins)
{
    struct job_source *source = source_of(owner);
    MAP_EACH (&source->links, at) {
        const struct job_link *link = at.value;
        json_auto_t *job = link->unqueued ? job_source_get(source, at.key) : NULL;
        if (job) {
            json_array_append_new(stand_ins, workload_stand_in(job, link->unqueued));
        }
    }
}

const struct owner_ops job_owner_ops = {
    .describe = describe,
    .build = build,
    .has_result = has_result,
    .at_stake = at_stake,
    .wake = wake,
    .list_unqueued = list_unqueued,
    .slots_by_worker = slots_by_worker,
    .start = start,
    .loaded = loaded,
    .absorb = absorb,
};
