/* Defaults and validates HyperJobs. */
#include <string.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/requests.h"
#include "manager/catalog/ownership.h"
#include "manager/catalog/topologies.h"
#include "manager/hyperjob/parts/bulk.h"
#include "manager/hyperjob/parts/edits.h"
#include "manager/hyperjob/parts/forms.h"
#include "manager/hyperjob/parts/naming.h"
#include "manager/hyperjob/parts/record.h"
#include "manager/hyperjob/parts/torch.h"
#include "manager/hyperjob/parts/volcano.h"
#include "manager/webhook/admission/job.h"
#include "manager/webhook/admission/size.h"

static void warn_of_once_task(struct admission *admission, const struct replicated_job *job,
                              const struct task *task)
{
    const char *plugin = volcano_plugin_led_by(job->template, task->name);
    if (plugin) {
        admission_warn(admission,
                       "only part 0 of \"%s\" has task \"%s\", so Volcano's %s plugin does not join the "
                       "other parts' pods to it",
                       job->name, task->name, plugin);
    }
    if (json_array_size(jx_get(task->source, "policies"))) {
        admission_warn(admission,
                       "only part 0 of \"%s\" has task \"%s\", so its policies end or restart no other part",
                       job->name, task->name);
    }
}

static void warn_of_static_rendezvous(struct admission *admission, const struct layout *layout)
{
    const struct task *task = torch_unranked_task(layout);
    if (task) {
        admission_warn(admission,
                       "task \"%s\" gets no PET_NODE_RANK, as no command of it shows torchrun or a shell; "
                       "set one, or pass "
                       "--node-rank as DAVIT_NODE_OFFSET plus DAVIT_NODE_INDEX",
                       task->name);
    }
    if (torch_is_static(&layout->hyperjob->plugins) && layout->hyperjob->min_available) {
        admission_warn(admission,
                       "a static rendezvous waits for every part, whatever spec.minAvailable says");
    }
}

static void warn_of_tasks(struct admission *admission, const struct hyperjob *hyperjob,
                          const struct replicated_job *job)
{
    int indexed_tasks = 0;
    for (size_t i = 0; i < job->task_count; i++) {
        const struct task *task = &job->tasks[i];
        struct error err = {0};
        json_auto_t *requests =
            pod_requests_admitted(jx_get(task->source, "template.spec"), NULL, NULL, &err);
        if (!requests) {
            admission_warn(admission, "task \"%s\" of \"%s\" cannot run: %s", task->name, job->name,
                           err.message);
        }
        json_auto_t *templates = json_pack("[O*]", jx_get(task->source, "template"));
        admission_warn_of_templates(admission, templates);
        if (task->once && job->most_parts > 1) {
            warn_of_once_task(admission, job, task);
        }
        indexed_tasks += task->replicas > 1 || task == job->stretched;
    }
    if (hyperjob->plugins.env && indexed_tasks > 1) {
        admission_warn(admission,
                       "\"%s\" has several tasks of several pods, so a pod's index in its part is "
                       "DAVIT_POD_INDEX_BASE plus DAVIT_POD_INDEX",
                       job->name);
    }
}

static void warn(struct admission *admission, const struct hyperjob *hyperjob, const struct route *route)
{
    const char *queue = text_or(object_label(admission->object, LABEL_QUEUE), "default");
    if (!route->local_queue) {
        admission_warn(admission, "LocalQueue \"%s\" does not exist; the HyperJob waits for it", queue);
    }
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        const struct replicated_job *job = &hyperjob->jobs[i];
        warn_of_tasks(admission, hyperjob, job);
        JX_EACH (job->cluster_names, cluster) {
            if (route->workers && !jx_has(route->workers, json_string_value(cluster))) {
                admission_warn(admission, "clusterNames of \"%s\": %s is not a worker of queue %s", job->name,
                               json_string_value(cluster), queue);
            }
        }
        if (jx_get(job->template, "ttlSecondsAfterFinished") && hyperjob_ttl_ms(hyperjob->object) < 0) {
            admission_warn(admission,
                           "ttlSecondsAfterFinished of \"%s\" has no effect unless every replicatedJob has "
                           "one of 0 or more",
                           job->name);
        }
    }
}

/* Only the webhook asks this: a HyperJob that is stored already must stay readable. */
static bool check_for_volcano(const struct hyperjob *hyperjob, const struct hyperjob *before,
                              struct error *err)
{
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        const struct replicated_job *job = &hyperjob->jobs[i];
        const struct replicated_job *old = before ? hyperjob_find(before, job->name) : NULL;
        if (!(old && json_equal(old->template, job->template)) && !volcano_check(job->template, err)) {
            return error_wrap(err, "spec.replicatedJobs[%zu]: templateSpec", i);
        }
    }
    return true;
}

static bool check_names(const struct admission *admission, const struct hyperjob *hyperjob, struct error *err)
{
    json_auto_t *others =
        catalog_list(admission->catalog, CATALOG_HYPERJOB, object_namespace(admission->object));
    JX_EACH (others, other) {
        if (!naming_check_against(hyperjob, other, err)) {
            return false;
        }
    }
    return true;
}

static bool check_needs(struct admission *admission, const struct layout *layout, const struct route *route,
                        struct error *err)
{
    for (size_t i = 0; i < layout->count; i++) {
        const struct part *part = &layout->parts[i];
        AUTO_NEEDS needs = {0};
        if (part->index == 0 && !form_needs(layout, part, &needs, err)) {
            return error_wrap(err, "replicatedJob \"%s\"", part->job->name);
        }
        admit_needs(admission, route, &needs);
    }
    return true;
}

/* The first part has every task. The second, which stands for the rest, lacks those that run once. */
static bool check_topology(struct admission *admission, const struct layout *layout,
                           const struct hyperjob *before, const struct route *route, struct error *err)
{
    AUTO_LAYOUT old_layout = before ? layout_without_hashes(before, NULL) : (struct layout){0};
    for (const struct part *part = layout->parts; part < layout->parts + layout->count; part++) {
        if (part->index > 1) {
            continue;
        }
        const struct part *old = layout_find(&old_layout, part->name);
        AUTO_ROLES roles = {0};
        AUTO_ROLES old_roles = {0};
        part_roles(part, &roles);
        if (old) {
            part_roles(old, &old_roles);
        }
        if (!admit_topology(admission, &roles, &old_roles, route, err)) {
            return error_wrap(err, "spec.replicatedJobs[%td]", part->job - layout->hyperjob->jobs);
        }
    }
    return true;
}

static struct size_reserve reserve_for(const struct catalog *catalog, const struct hyperjob *hyperjob,
                                       const struct route *route)
{
    struct size_reserve reserve = {.key = ANNOTATION_PARTS};
    if (!hyperjob) {
        return reserve;
    }
    struct record_names names = {.cluster_queue = strlen(object_name(route->cluster_queue)),
                                 .has_topology =
                                     queue_topology_use(catalog, route->cluster_queue) == TOPOLOGY_USED};
    JX_EACH (jx_get(route->cluster_queue, "spec.resourceGroups"), group) {
        JX_EACH (jx_get(group, "flavors"), flavor) {
            names.flavor = MAX(names.flavor, json_string_length(jx_get(flavor, "name")));
            names.flavors++;
        }
    }
    JX_EACH (route->workers, worker) {
        names.worker = MAX(names.worker, json_string_length(worker));
    }
    AUTO_LAYOUT layout = layout_without_hashes(hyperjob, NULL);
    reserve.annotation_bytes = record_bytes(&layout, names);
    reserve.status_bytes = reserve.annotation_bytes; /* It shows each part's result too. */
    reserve.purpose =
        names.has_topology ? "in a queue with a topology, a HyperJob records each pod's node" : NULL;
    return reserve;
}

static json_t *trial_copies(const void *arg, const struct copy_options *options)
{
    const struct layout *layout = arg;
    json_t *objects = json_array();
    for (size_t i = 0; i < layout->count; i++) {
        const struct part *part = &layout->parts[i];
        json_auto_t *copy =
            part->index == 0 ? form_copy(layout, part, &(struct part_site){.worker = ""}, NULL, options, NULL)
                             : NULL;
        if (part->index == 0 && !copy) {
            json_array_append_new(objects, json_null());
        }
        json_array_extend(objects, copy);
    }
    return objects;
}

/* The record grants quota, so only those who could grant it on a Workload may write it. One that comes with a
 * new object, or is missing from a replaced one, is an accident of copying. */
static void guard_record(struct admission *admission, bool was_queued)
{
    const char *stored = was_queued ? object_annotation(admission->old, ANNOTATION_PARTS) : NULL;
    const char *sent = object_annotation(admission->object, ANNOTATION_PARTS);
    if (text_is(sent, stored)) {
        return;
    }
    if (!was_queued || !sent) {
        object_set_annotation(admission->object, ANNOTATION_PARTS, stored);
        return;
    }
    admission_demand(admission, "patch", KUEUE_GROUP, "workloads/status", NULL);
}

static bool same_request(const json_t *old, const json_t *object)
{
    json_auto_t *changed =
        jx_merge_diff(jx_get(old, "metadata.annotations"), jx_get(object, "metadata.annotations"));
    json_object_del(changed, ANNOTATION_PARTS);
    return old && !json_object_size(changed) && jx_same_at(old, object, "spec") &&
           jx_same_at(old, object, "metadata.labels");
}

static bool check_request(struct admission *admission, const json_t *old, struct error *err)
{
    json_t *object = admission->object;
    struct route route = catalog_route(admission->catalog, object_namespace(object),
                                       text_or(object_label(object, LABEL_QUEUE), "default"));
    AUTO_HYPERJOB *hyperjob = hyperjob_check_bulk(object, old, err) ? hyperjob_read(object, err) : NULL;
    if (!hyperjob || !admit_job_marks(admission, old, &route, err)) {
        return false;
    }
    AUTO_HYPERJOB *before = old ? hyperjob_read(old, NULL) : NULL;
    json_auto_t *record = before ? record_read(old, NULL) : NULL;
    if ((before && !edits_check(before, hyperjob, record, err)) ||
        !check_for_volcano(hyperjob, before, err)) {
        return false;
    }
    AUTO_LAYOUT layout = layout_without_hashes(hyperjob, NULL);
    json_auto_t *dependencies = form_dependencies(hyperjob);
    if (!check_needs(admission, &layout, &route, err) ||
        !check_topology(admission, &layout, before, &route, err) ||
        !admit_dependencies(admission, old, dependencies, true, err)) {
        return false;
    }
    hyperjob_default(object);
    if (!size_check(object, reserve_for(admission->catalog, hyperjob, &route), old,
                    reserve_for(admission->catalog, before, &route), err)) {
        return false;
    }
    if (before && json_equal(jx_get(before->object, "spec"), jx_get(hyperjob->object, "spec"))) {
        return true;
    }
    warn(admission, hyperjob, &route);
    warn_of_static_rendezvous(admission, &layout);
    return size_check_copies(admission, true, trial_copies, &layout, err) &&
           check_names(admission, hyperjob, err);
}

bool admit_hyperjob(struct admission *admission, struct error *err)
{
    json_t *object = admission->object;
    if (admission->is_status) {
        return true;
    }
    bool managed = admission_manages(admission, NULL);
    bool was_queued = job_asks_for_queue(admission->settings, NULL, admission->old);
    /* A replaced object may lack the label that defaulting, or another webhook, gave it. */
    if (object_annotation(admission->old, ANNOTATION_PARTS) && !object_annotation(object, ANNOTATION_PARTS) &&
        !object_label(object, LABEL_QUEUE)) {
        object_set_label(object, LABEL_QUEUE, object_label(admission->old, LABEL_QUEUE));
    }
    bool defaults = !admission->old || text_is(object_label(admission->old, LABEL_QUEUE), "default");
    if (managed && defaults && !object_label(object, LABEL_QUEUE) && admission_has_default_queue(admission)) {
        object_set_label(object, LABEL_QUEUE, "default");
    }
    if (!was_queued && !object_label(object, LABEL_QUEUE) &&
        !job_asks_for_queue(admission->settings, NULL, object)) {
        admission_drop_unchecked(admission);
        return true;
    }
    guard_record(admission, was_queued);
    const json_t *old = was_queued ? admission->old : NULL;
    if (!managed && !object_annotation(object, ANNOTATION_PARTS)) {
        admission_drop_unchecked(admission);
        return true;
    }
    admission_record_submitter(admission, old);
    /* One that was stored invalid can still lose its finalizers. */
    return same_request(old, object) || check_request(admission, old, err);
}
