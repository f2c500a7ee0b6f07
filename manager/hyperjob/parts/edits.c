#include "manager/hyperjob/parts/edits.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/hyperjob/parts/record.h"
#include "manager/hyperjob/parts/status.h"

#define ADVICE "; submit a new HyperJob instead"

static bool check_settings(const json_t *old, const json_t *new, struct error *err)
{
    static const char *const labels[] = {LABEL_QUEUE, LABEL_MAX_EXEC_TIME};
    static const char *const annotations[] = {ANNOTATION_GANG_SCHEDULER, ANNOTATION_ON_WORKER_LOST};
    const char *changed = jx_same_at(old, new, "spec.plugins") ? NULL : "spec.plugins";
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        changed = text_is(object_label(old, labels[i]), object_label(new, labels[i])) ? changed : labels[i];
    }
    for (size_t i = 0; i < COUNT_OF(annotations); i++) {
        const char *key = annotations[i];
        changed = text_is(object_annotation(old, key), object_annotation(new, key)) ? changed : key;
    }
    return !changed ||
           error_set(err, ERROR_INVALID, "%s: cannot change once a part has started" ADVICE, changed);
}

static bool check_part(const struct part *old, const struct layout *layout, struct error *err)
{
    const struct replicated_job *job = hyperjob_find(layout->hyperjob, old->job->name);
    if (!job || job->replicas == 0 || old->uncut) {
        return true;
    }
    const struct part *new = layout_find(layout, old->name);
    if ((job->mode == SPLIT_AUTO) != (old->job->mode == SPLIT_AUTO) || (job->mode == SPLIT_AUTO && !new)) {
        return error_set(err, ERROR_INVALID,
                         "\"%s\" is split already, so its mode and total cannot change" ADVICE, job->name);
    }
    if (!new) {
        return true;
    }
    if (new->stretched_pods != old->stretched_pods && job->stretched && old->job->stretched) {
        return error_set(
            err, ERROR_INVALID,
            "part %s would go from %d to %d pods of task \"%s\", but parts cannot be resized once "
            "one has started; change splitPolicy.accelerators in step with replicas",
            old->name, old->stretched_pods, new->stretched_pods, job->stretched->name);
    }
    return text_is(old->hash, new->hash) ||
           error_set(err, ERROR_INVALID,
                     "the tasks and templateSpec of \"%s\" cannot change once a part has started" ADVICE,
                     job->name);
}

static bool same_parts(const struct layout *a, const struct layout *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++) {
        same = text_is(a->parts[i].name, b->parts[i].name);
    }
    return same;
}

static bool check_workers(const struct layout *old, const struct layout *new, const json_t *record,
                          struct error *err)
{
    json_auto_t *workers = json_object();
    for (size_t i = 0; i < new->count; i++) {
        const struct part *part = &new->parts[i];
        const char *worker = jx_str(json_object_get(jx_get(record, "placements"), part->name), "worker");
        if (!worker) {
            continue;
        }
        json_object_set_new(workers, worker, json_true());
        json_auto_t *allowed = part_clusters(new, part);
        if (allowed && !jx_has(allowed, worker) && !json_object_get(jx_get(record, "results"), part->name)) {
            return error_set(err, ERROR_INVALID,
                             "part %s is placed on %s, so its clusters must include that one", part->name,
                             worker);
        }
    }
    size_t most = (size_t)new->hyperjob->max_domains;
    if (most && most != (size_t)old->hyperjob->max_domains && json_object_size(workers) > most) {
        return error_set(err, ERROR_INVALID, "spec.maxDomains: the parts are on %zu workers already",
                         json_object_size(workers));
    }
    return true;
}

bool edits_check(const struct hyperjob *old, const struct hyperjob *new, const json_t *record,
                 struct error *err)
{
    if (status_outcome(jx_get(old->object, "status")) != JOB_UNFINISHED) {
        return jx_same_at(old->object, new->object, "spec") ||
               error_set(err, ERROR_INVALID, "spec: cannot change once the HyperJob has finished" ADVICE);
    }
    if (!record_started(record)) {
        return true;
    }
    if (!check_settings(old->object, new->object, err)) {
        return false;
    }
    AUTO_LAYOUT before = layout_make(old, jx_get(record, "splits"));
    AUTO_LAYOUT after = layout_make(new, jx_get(record, "splits"));
    for (size_t i = 0; i < before.count; i++) {
        if (!check_part(&before.parts[i], &after, err)) {
            return error_wrap(err, "spec.replicatedJobs");
        }
    }
    if (plugins_used(&new->plugins) && !same_parts(&before, &after)) {
        return error_set(err, ERROR_INVALID,
                         "spec.replicatedJobs: spec.plugins has told running pods their ranks and the world "
                         "size, so parts cannot be added, removed or reordered" ADVICE);
    }
    return check_workers(&before, &after, record, err);
}
