/* What dispatch asks about the Workload of a part. */
#include <stdio.h>

#include "common/base/timestamp.h"
#include "common/kinds/neighbours.h"
#include "manager/hyperjob/entry.h"
#include "manager/hyperjob/parts/finished.h"
#include "manager/hyperjob/parts/forms.h"
#include "manager/hyperjob/parts/record.h"
#include "manager/hyperjob/parts/status.h"
#include "manager/hyperjob/parts/torch.h"
#include "manager/workload/stand_in.h"
#include "manager/workload/transitions.h"

enum {
    LIST_PATIENCE_MS = 10000
};

static struct hyperjobs *controller(struct owner *owner)
{
    return CONTAINER_OF(owner, struct hyperjobs, owner);
}

/* NULL unless the Workload is that HyperJob's own. */
static struct hyperjob_entry *entry_of(struct owner *owner, const json_t *workload)
{
    AUTO_FREE char *key = xasprintf("%s/%s", object_namespace(workload),
                                    text_or(jx_str(object_controller(workload), "name"), ""));
    struct hyperjob_entry *entry = map_get(&controller(owner)->entries, key);
    if (!entry || !entry_part_of(entry, workload)) {
        return NULL;
    }
    entry_refresh(entry);
    return entry;
}

/* NULL unless the HyperJob is active and has such a part. */
static const struct part *part_of(const struct hyperjob_entry *entry, const json_t *workload)
{
    return entry ? layout_find(&entry->layout, entry_part_of(entry, workload)) : NULL;
}

static void describe_result(const char *part, const json_t *state, struct owner_view *view)
{
    view->outcome = jx_is(state, "phase", "Completed") ? JOB_SUCCEEDED : JOB_FAILED;
    const char *message = jx_str(state, "message");
    (void)snprintf(view->message, sizeof(view->message), "Part %s: %s%s%s", part,
                   text_or(jx_str(state, "phase"), "Terminated"), message ? ". " : "", text_or(message, ""));
}

static void describe_finished(const struct hyperjob_entry *entry, const char *part, struct owner_view *view)
{
    const json_t *status = jx_get(entry->object, "status");
    describe_result(part, status_state_of(status, part), view);
    view->cut_short = status_cut_short(status, part);
}

static void describe_split(const struct replicated_job *job, struct owner_view *view)
{
    view->split_resource = job->accelerator;
    view->split_total = job->shape.total;
    view->stretching_set = job->stretched->name;
    view->once_sets = json_array();
    for (size_t i = 0; i < job->task_count; i++) {
        if (job->tasks[i].once) {
            json_array_append_new(view->once_sets, jx_text(job->tasks[i].name));
        }
    }
}

static void describe_waiting(const struct hyperjob_entry *entry, const struct part *part,
                             const json_t *workload, struct owner_view *view)
{
    view->clusters = jx_ref(part->job->cluster_names);
    form_needs(&entry->layout, part, &view->needs, &view->obstacle);
    view->outdated = !entry_admits(entry, part, workload);
    if (!entry->shared_spec) {
        view->obstacle = entry->fault;
    } else if (*entry->gate.message) {
        error_set(&view->obstacle, ERROR_INVALID, "%s", entry->gate.message);
    }
    if (part->uncut) {
        describe_split(part->job, view);
    }
}

static void describe_placement(const struct hyperjob_entry *entry, const json_t *placement,
                               const json_t *workload, struct owner_view *view)
{
    view->started = jx_true(placement, "created");
    if (!workload_reserved(workload) && !jx_true(placement, "evicted") && jx_get(placement, "admission") &&
        !lifecycle_refusal(entry->refused_placements, entry_part_of(entry, workload), workload)) {
        view->placement =
            placement_from_admission(jx_get(placement, "admission"), jx_str(placement, "worker"));
    }
    if (jx_true(placement, "withdraw")) {
        view->withdraw_reason = text_or(jx_str(entry->record, "withdrawal.reason"), "PartEvicted");
        (void)snprintf(view->withdraw_message, sizeof(view->withdraw_message), "%s",
                       text_or(jx_str(entry->record, "withdrawal.message"), ""));
    }
}

static void describe_claims(const struct part *part, struct owner_view *view)
{
    json_auto_t *of_job = json_pack("{sO*}", "volumes", jx_get(part->job->template, "volumes"));
    json_auto_t *mounts = json_object();
    json_auto_t *mounting = json_array();
    for (const struct task *task = part->job->tasks; task < part->job->tasks + part->job->task_count;
         task++) {
        json_auto_t *both = json_pack("[OO]", of_job, task->source);
        bool has_volumes = json_object_size(of_job) || jx_get(task->source, "template.spec.volumes");
        if (has_volumes && part_task_pods(part, task) &&
            json_object_set_new(mounts, task->name, claims_in(both)) == 0) {
            json_array_append(mounting, both);
        }
    }
    view->claims = claims_in(mounting);
    view->mounts = json_incref(mounts);
}

static json_t *part_neighbours(const struct part *part, const char *namespace)
{
    json_auto_t *templates = json_object();
    for (const struct task *task = part->job->tasks; task < part->job->tasks + part->job->task_count;
         task++) {
        json_object_set(templates, task->name, jx_get(task->source, "template"));
    }
    return neighbours_of(templates, namespace);
}

static bool has_unplaced_parts(const struct hyperjob_entry *entry)
{
    JX_EACH_KEY (jx_get(entry->record, "placements"), part, placement) {
        const json_t *workload = json_object_get(entry->workloads, part);
        if (!json_object_get(jx_get(entry->record, "results"), part) && !jx_true(placement, "evicted") &&
            !workload_may_run(workload)) {
            return true;
        }
    }
    return false;
}

static void describe_part(const struct hyperjob_entry *entry, const struct part *part, const json_t *workload,
                          const struct copy_report *report, struct owner_view *view)
{
    const json_t *result = json_object_get(jx_get(entry->record, "results"), part->name);
    if (result) {
        describe_result(part->name, jx_get(result, "state"), view);
        return;
    }
    view->templates = jx_ref(part->job->template);
    describe_claims(part, view);
    view->neighbours = part_neighbours(part, object_namespace(workload));
    view->progress = finished_progress(part, finished_stored(entry->record, part));
    /* A group is admitted for all its pods. What the finished ones do not need is given back once it runs. */
    json_auto_t *finished =
        view->progress && workload_cluster(workload) ? finished_with(entry->record, part, report) : NULL;
    view->reclaimable = finished_reclaimable(finished);
    view->group = jx_text(entry->key);
    view->needs_siblings = part->tie == TIE_RIGID || layout_minimum(&entry->layout) >= entry->layout.count;
    view->siblings_unplaced = status_provisions(jx_get(workload, "status")) && has_unplaced_parts(entry);
    view->group_begun = record_started(entry->record);
    view->result_refused = entry->record_refused;
    view->created_wall_ms = timestamp_parse(jx_str(entry->object, "metadata.creationTimestamp"));
    if (!workload_cluster(workload)) {
        describe_waiting(entry, part, workload, view);
    }
    describe_placement(entry, lifecycle_placement(entry->record, part->name, workload), workload, view);
    if (report->record) {
        json_auto_t *progress = entry_progress(part, report);
        view->pods_ready =
            !jx_is(progress, "state.phase", "Pending") && !jx_is(progress, "state.phase", "Restarting");
    }
}

static void describe(struct owner *owner, const json_t *workload, const struct copy_report *report,
                     struct owner_view *view)
{
    if (!hyperjobs_synced(controller(owner))) {
        return;
    }
    const struct hyperjob_entry *entry = entry_of(owner, workload);
    /* What an unusable spec means for its parts is unknown, so they are left as they are. */
    if (entry && entry->state == ENTRY_INVALID) {
        return;
    }
    const struct part *part = part_of(entry, workload);
    if (!part && !(entry && entry->state == ENTRY_FINISHED)) {
        view->presence = OWNER_GONE;
        /* A part that was scaled away may be asked for again. */
        view->object = entry && entry->state == ENTRY_ACTIVE ? jx_ref(entry->object) : NULL;
        return;
    }
    view->presence = OWNER_PRESENT;
    view->object = jx_ref(entry->object);
    view->delegated = true;
    if (part) {
        view->committing = commit_holds(entry, part->name);
        describe_part(entry, part, workload, report, view);
    } else {
        describe_finished(entry, entry_part_of(entry, workload), view);
    }
}

static json_t *build(struct owner *owner, const json_t *workload, const struct copy_options *options,
                     UNUSED const char *name_suffix, struct error *err)
{
    const struct hyperjob_entry *entry = entry_of(owner, workload);
    const struct part *part = part_of(entry, workload);
    if (!part || part->uncut) {
        error_set(err, ERROR_NOT_FOUND, "the HyperJob no longer has this part");
        return NULL;
    }
    AUTO_REPORT *report = dispatch_report(entry->hyperjobs->dispatch, workload);
    const struct part *first = torch_first_part(&entry->layout);
    const json_t *placement =
        first ? json_object_get(jx_get(entry->record, "placements"), first->name) : NULL;
    struct part_site site = {.worker = workload_cluster(workload),
                             .first_worker = jx_str(placement, "worker")};
    return form_copy(&entry->layout, part, &site, report, options, err);
}

static bool has_result(struct owner *owner, const json_t *workload, const struct copy_report *report)
{
    const struct hyperjob_entry *entry = entry_of(owner, workload);
    if (entry && entry->state == ENTRY_FINISHED) {
        return !status_cut_short(jx_get(entry->object, "status"), entry_part_of(entry, workload));
    }
    const struct part *part = part_of(entry, workload);
    json_auto_t *progress = part ? entry_progress(part, report) : NULL;
    enum job_outcome outcome = progress_outcome(progress);
    return outcome == JOB_SUCCEEDED ||
           (outcome == JOB_FAILED && lifecycle_takes_failure(entry->record, part, workload));
}

static struct work_at_stake at_stake(struct owner *owner, const json_t *workload,
                                     const struct copy_report *report)
{
    const struct hyperjob_entry *entry = entry_of(owner, workload);
    const struct part *part = part_of(entry, workload);
    return part ? finished_at_stake(entry->record, part, report) : (struct work_at_stake){0};
}

static void wake(struct owner *owner, const char *key, UNUSED const char *workload_key)
{
    reconciler_touch(controller(owner)->reconciler, key);
}

/* Only a HyperJob shows the quota of a commit that its Workloads do not show yet. That is worth a few tries,
 * but a broken CRD must not hold up every other job. */
static bool loaded(struct owner *owner)
{
    const struct hyperjobs *hyperjobs = controller(owner);
    return hyperjobs_synced(hyperjobs) || map_size(&hyperjobs->by_workload) == 0 ||
           (hyperjobs->cache && cache_fault(hyperjobs->cache) &&
            clock_now_ms(hyperjobs->env.clock) - hyperjobs->started_ms >= LIST_PATIENCE_MS);
}

static void admit_group(struct owner *owner, const struct decision *decision)
{
    commit_begin(entry_ensure(controller(owner), decision->group), decision);
}

static void placement_refused(struct owner *owner, const json_t *workload, const char *message)
{
    struct hyperjob_entry *entry = entry_of(owner, workload);
    const struct part *part = part_of(entry, workload);
    if (!part || !lifecycle_placement(entry->record, part->name, workload)) {
        return;
    }
    entry->refused_placements = entry->refused_placements ? entry->refused_placements : json_object();
    json_object_set_new(entry->refused_placements, part->name,
                        json_pack("{ss so}", "attempt", workload_attempt(workload).text, "message",
                                  jx_textf("its admission cannot be stored: %s", message)));
    entry_touch(entry);
}

static bool absorb(struct owner *owner, json_t *object)
{
    if (controller(owner)->cache) {
        cache_absorb(controller(owner)->cache, object);
    }
    return controller(owner)->cache != NULL;
}

static void list_unqueued(struct owner *owner, json_t *stand_ins)
{
    MAP_EACH (&controller(owner)->entries, at) {
        const struct hyperjob_entry *entry = at.value;
        if (entry->object && entry->fault.code && !json_object_size(entry->owned)) {
            json_array_append_new(stand_ins, workload_stand_in(entry->object, entry->fault.message));
        }
    }
}

const struct owner_ops hyperjob_owner_ops = {
    .describe = describe,
    .build = build,
    .has_result = has_result,
    .at_stake = at_stake,
    .wake = wake,
    .list_unqueued = list_unqueued,
    .loaded = loaded,
    .admit_group = admit_group,
    .placement_refused = placement_refused,
    .absorb = absorb,
};
