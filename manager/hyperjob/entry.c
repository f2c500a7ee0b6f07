/* What follows from one HyperJob and its Workloads. */
#include "manager/hyperjob/entry.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/containers.h"
#include "common/kinds/size_limits.h"
#include "manager/catalog/ownership.h"
#include "manager/hyperjob/parts/bulk.h"
#include "manager/hyperjob/parts/record.h"
#include "manager/hyperjob/parts/status.h"

/* A parsed spec takes up to twenty times its size, so only those used last are kept: about 4 MB. */
enum {
    MAX_PARSED_VALUES = 26000
};

struct hyperjob_entry *entry_ensure(struct hyperjobs *hyperjobs, const char *key)
{
    struct hyperjob_entry *entry = map_get(&hyperjobs->entries, key);
    if (!entry) {
        entry = NEW(struct hyperjob_entry);
        entry->hyperjobs = hyperjobs;
        entry->key = map_put(&hyperjobs->entries, key, entry);
        entry->owned = json_object();
    }
    return entry;
}

static void replace(json_t **slot, json_t *value)
{
    json_decref(*slot);
    *slot = value;
}

/* Steals the value, and returns whether it differs. */
static bool changes(json_t **slot, json_t *value)
{
    bool same = *slot == value || json_equal(*slot, value);
    replace(slot, value);
    return !same;
}

static void drop_spec(struct hyperjob_entry *entry)
{
    if (entry->hyperjob) {
        DL_DELETE(entry->hyperjobs->parsed, entry);
        entry->hyperjobs->parsed_values -= entry->values;
    }
    layout_clear(&entry->layout);
    hyperjob_free(entry->hyperjob);
    entry->hyperjob = NULL;
}

static bool parse_spec(struct hyperjob_entry *entry, const json_t *object, struct error *err)
{
    struct hyperjobs *hyperjobs = entry->hyperjobs;
    entry->hyperjob = hyperjob_read(object, err);
    if (!entry->hyperjob) {
        return false;
    }
    entry->layout = layout_make(entry->hyperjob, jx_get(entry->record, "splits"));
    entry->values = size_in_values(object);
    while (hyperjobs->parsed && hyperjobs->parsed_values + entry->values > MAX_PARSED_VALUES) {
        drop_spec(hyperjobs->parsed);
    }
    DL_APPEND(hyperjobs->parsed, entry);
    hyperjobs->parsed_values += entry->values;
    return true;
}

static void recall_spec(struct hyperjob_entry *entry)
{
    if (entry->hyperjob) {
        DL_DELETE(entry->hyperjobs->parsed, entry);
        DL_APPEND(entry->hyperjobs->parsed, entry);
    } else if (entry->state == ENTRY_ACTIVE) {
        json_auto_t *object = cache_get(entry->hyperjobs->cache, entry->key);
        parse_spec(entry, object, NULL);
    }
}

static void unload(struct hyperjob_entry *entry)
{
    drop_spec(entry);
    replace(&entry->object, NULL);
    replace(&entry->record, NULL);
    replace(&entry->workloads, NULL);
    replace(&entry->shared_spec, NULL);
    entry->fault = (struct error){0};
}

void entry_free(void *pointer)
{
    struct hyperjob_entry *entry = pointer;
    unload(entry);
    commit_clear(&entry->commit);
    json_decref(entry->owned);
    json_decref(entry->last_seen);
    json_decref(entry->refused_placements);
    json_decref(entry->last_told);
    json_decref(entry->last_grouped);
    free(entry);
}

static bool is_queued(const struct hyperjob_entry *entry)
{
    const struct dispatch_env *env = &entry->hyperjobs->env;
    return job_is_ours(env->catalog, env->settings, NULL, entry->object);
}

static enum entry_state read_object(struct hyperjob_entry *entry)
{
    if (!entry->object || object_deleting(entry->object)) {
        return ENTRY_ABSENT;
    }
    if (status_outcome(jx_get(entry->object, "status")) != JOB_UNFINISHED) {
        entry->ttl_ms = is_queued(entry) ? hyperjob_ttl_ms(entry->object) : -1;
        replace(&entry->last_seen, NULL);
        return ENTRY_FINISHED;
    }
    if (!is_queued(entry)) {
        return ENTRY_UNQUEUED;
    }
    entry->record = record_read(entry->object, &entry->fault);
    /* One that has begun runs on, whatever its size. */
    if (entry->record && !record_started(entry->record) &&
        !hyperjob_check_bulk(entry->object, NULL, &entry->fault)) {
        error_wrap(&entry->fault, SET_ASIDE);
        return ENTRY_SET_ASIDE;
    }
    return entry->record && parse_spec(entry, entry->object, &entry->fault) ? ENTRY_ACTIVE : ENTRY_INVALID;
}

static void forget_refused_placements(struct hyperjob_entry *entry)
{
    json_auto_t *before = json_copy(entry->refused_placements);
    JX_EACH_KEY (before, part, refusal) {
        const json_t *placement = json_object_get(jx_get(entry->record, "placements"), part);
        if (!jx_same_at(placement, refusal, "attempt")) {
            json_object_del(entry->refused_placements, part);
        }
    }
}

void entry_load(struct hyperjob_entry *entry, const json_t *object)
{
    json_t *own = json_copy((json_t *)object);
    if (!text_is(object_uid(own), object_uid(entry->object))) {
        commit_abandon(entry);
        entry->refused_until_ms = 0;
        entry->record_refused = false;
    }
    unload(entry);
    entry->must_reload = false;
    entry->object = own;
    entry->state = read_object(entry);
    json_object_del(entry->object, "spec");
    forget_refused_placements(entry);
    entry_touch(entry);
    entry_refresh(entry);
}

void entry_touch(struct hyperjob_entry *entry)
{
    entry->dirty = true;
    reconciler_touch(entry->hyperjobs->reconciler, entry->key);
}

void entry_touch_workloads(const struct hyperjob_entry *entry)
{
    JX_EACH_KEY (entry->owned, key, workload) {
        dispatch_touch(entry->hyperjobs->dispatch, key);
    }
}

char *entry_workload_name(const struct hyperjob_entry *entry, const char *part)
{
    return workload_name(HYPERJOB_KIND, HYPERJOB_API, part, object_uid(entry->object));
}

char *entry_workload_key(const struct hyperjob_entry *entry, const char *part)
{
    AUTO_FREE char *name = entry_workload_name(entry, part);
    return xasprintf("%s/%s", object_namespace(entry->object), name);
}

const char *entry_part_of(const struct hyperjob_entry *entry, const json_t *workload)
{
    const char *part = object_annotation(workload, ANNOTATION_PART);
    if (!part || !jx_is(object_controller(workload), "uid", object_uid(entry->object))) {
        return NULL;
    }
    AUTO_FREE char *name = entry_workload_name(entry, part);
    return text_is(name, object_name(workload)) ? part : NULL;
}

static bool may_reclaim(const struct hyperjob_entry *entry)
{
    bool may = false;
    for (size_t i = 0; entry->hyperjob && i < entry->hyperjob->job_count; i++) {
        AUTO_FREE char *prefix =
            xasprintf("%s-%s-", object_name(entry->object), entry->hyperjob->jobs[i].name);
        may |= dispatch_may_reclaim(entry->hyperjobs->dispatch, object_namespace(entry->object), prefix);
    }
    return may;
}

struct lifecycle_view entry_lifecycle(const struct hyperjob_entry *entry)
{
    return (struct lifecycle_view){.layout = &entry->layout,
                                   .settings = entry->hyperjobs->env.settings,
                                   .record = entry->record,
                                   .workloads = entry->workloads,
                                   .refused = entry->refused_placements,
                                   .reclaiming = may_reclaim(entry),
                                   .wall_ms = clock_wall_ms(entry->hyperjobs->env.clock)};
}

/* The parts queue as one job, so they share the first priority class that any of them names. */
static const char *pod_priority_class(const struct hyperjob *hyperjob)
{
    const char *name = NULL;
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        name = text_or(name, jx_str(hyperjob->jobs[i].template, "priorityClassName"));
        JX_EACH (jx_get(hyperjob->jobs[i].template, "tasks"), task) {
            name = text_or(name, jx_str(task, "template.spec.priorityClassName"));
        }
    }
    return text_or(name, NULL);
}

int64_t entry_refused_ms(const struct hyperjob_entry *entry)
{
    return MAX(0, entry->refused_until_ms - clock_now_ms(entry->hyperjobs->env.clock));
}

static void derive(struct hyperjob_entry *entry)
{
    replace(&entry->workloads, json_object());
    entry->has_surplus = false;
    JX_EACH_KEY (entry->owned, key, workload) {
        const char *part = entry_part_of(entry, workload);
        if (part) {
            json_object_set(entry->workloads, part, workload);
            entry->has_surplus |= !layout_find(&entry->layout, part);
        }
    }
    json_auto_t *no_pod_sets = json_array();
    replace(&entry->shared_spec, workload_spec(entry->hyperjobs->env.catalog, entry->object, no_pod_sets,
                                               pod_priority_class(entry->hyperjob), &entry->fault));
    json_object_del(entry->shared_spec, "podSets");
    struct lifecycle_view view = entry_lifecycle(entry);
    json_auto_t *next = lifecycle_advance(&view);
    entry->gate = lifecycle_gate(&view, next);
    if (entry_refused_ms(entry)) {
        entry->gate.closed = true;
        (void)snprintf(entry->gate.message, sizeof(entry->gate.message), "%.500s", entry->refusal.message);
    }
}

static void tell_scheduler(struct hyperjob_entry *entry)
{
    struct scheduler *scheduler = entry->hyperjobs->env.scheduler;
    if (entry->state != ENTRY_ACTIVE) {
        if (changes(&entry->last_grouped, NULL)) {
            scheduler_set_group(scheduler, entry->key, NULL);
        }
        return;
    }
    const struct layout *layout = &entry->layout;
    const json_t *results = jx_get(entry->record, "results");
    json_auto_t *used = json_array();
    for (size_t i = 0; i < layout->count; i++) {
        const char *part = layout->parts[i].name;
        json_t *worker = jx_get(json_object_get(jx_get(entry->record, "placements"), part), "worker");
        if (worker && json_object_get(results, part) && !jx_has(used, json_string_value(worker))) {
            json_array_append(used, worker);
        }
    }
    struct part_counts tally = status_tally(layout, results);
    int32_t asked = entry->hyperjob->min_available;
    struct sched_group group = {.members = layout->count - tally.completed - tally.failed,
                                .min_members = asked ? MAX(1, asked - (int32_t)tally.completed) : 0,
                                .max_workers = entry->hyperjob->max_domains,
                                .used_workers = used};
    if (changes(&entry->last_grouped,
                json_pack("[iiiO]", (int)group.members, group.min_members, group.max_workers, used))) {
        scheduler_set_group(scheduler, entry->key, &group);
    }
}

void entry_refresh(struct hyperjob_entry *entry)
{
    if (entry->must_reload) {
        json_auto_t *object = cache_get(entry->hyperjobs->cache, entry->key);
        entry_load(entry, object);
    }
    recall_spec(entry);
    if (!entry->dirty) {
        return;
    }
    entry->dirty = false;
    if (entry->state == ENTRY_ACTIVE) {
        derive(entry);
    }
    tell_scheduler(entry);
    json_t *told = json_pack(
        "[i s I O? O? O? b s b b]", (int)entry->state, object_uid(entry->object),
        (json_int_t)jx_int(entry->object, "metadata.generation", 0), jx_get(entry->object, "metadata.labels"),
        jx_get(entry->object, "metadata.annotations"), entry->shared_spec, entry->gate.closed,
        entry->gate.message, entry->has_surplus, entry->record_refused);
    if (changes(&entry->last_told, told) || !told) {
        entry_touch_workloads(entry);
    }
}

json_t *entry_workload_patch(const struct hyperjob_entry *entry, const struct part *part,
                             const json_t *workload)
{
    static const char *const fields[] = {"priority", "priorityClassRef", "queueName",
                                         "maximumExecutionTimeSeconds"};
    size_t editable = entry->shared_spec ? COUNT_OF(fields) : 0;
    if (workload_reserved(workload)) {
        /* The API lets a reserved Workload change only from one WorkloadPriorityClass to another. */
        bool by_class = jx_is(workload, "spec.priorityClassRef.group", KUEUE_GROUP) &&
                        jx_is(entry->shared_spec, "priorityClassRef.group", KUEUE_GROUP);
        editable = by_class ? 2 : 0;
    }
    json_auto_t *wanted = jx_clone(workload);
    for (size_t i = 0; i < editable; i++) {
        jx_set(jx_get(wanted, "spec"), fields[i], jx_ref(jx_get(entry->shared_spec, fields[i])));
    }
    if (!workload_reserved(workload)) {
        object_set_annotation(wanted, ANNOTATION_GATED_BY,
                              object_annotation(entry->object, ANNOTATION_GATED_BY));
        if (!text_is(object_label(workload, LABEL_TEMPLATE_HASH), part->hash)) {
            object_set_label(wanted, LABEL_TEMPLATE_HASH, part->hash);
            jx_set(wanted, "spec.podSets", part_pod_sets(part));
        }
    }
    return jx_merge_diff(workload, wanted);
}

bool entry_admits(const struct hyperjob_entry *entry, const struct part *part, const json_t *workload)
{
    bool placed_before = json_object_get(jx_get(entry->record, "placements"), part->name) &&
                         !lifecycle_placement(entry->record, part->name, workload);
    /* Surplus Workloads may have the names that a new split needs. */
    if (entry->gate.closed || !entry->shared_spec || placed_before ||
        lifecycle_refusal(entry->refused_placements, part->name, workload) ||
        (part->uncut && entry->has_surplus)) {
        return false;
    }
    json_auto_t *patch = entry_workload_patch(entry, part, workload);
    return json_object_size(patch) == 0;
}

json_t *entry_progress(const struct part *part, const struct copy_report *report)
{
    json_auto_t *progress = progress_observed(part, report);
    REPORT_EACH (report, object) {
        if (object->deleting && object->job_kind && progress_outcome(progress) == JOB_FAILED) {
            return progress_new("Restarting", "CopyLost", "Its copy is being deleted");
        }
    }
    return json_incref(progress);
}
