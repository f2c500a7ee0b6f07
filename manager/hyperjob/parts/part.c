/* One part's share of its replicatedJob: tasks, pods, minimums and workers. */
#include "manager/hyperjob/parts/layout.h"

#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/copy.h"
#include "common/kinds/topology_request.h"
#include "manager/hyperjob/parts/template.h"

static bool has_task(const struct part *part, const struct task *task)
{
    return !task->once || part->index == 0;
}

int32_t part_task_pods(const struct part *part, const struct task *task)
{
    if (task == part->job->stretched) {
        return part->stretched_pods;
    }
    return has_task(part, task) ? task->replicas : 0;
}

int32_t part_pods(const struct part *part)
{
    int32_t pods = 0;
    for (size_t i = 0; i < part->job->task_count; i++) {
        pods += part_task_pods(part, &part->job->tasks[i]);
    }
    return pods;
}

void part_label(const struct layout *layout, const struct part *part, json_t *object)
{
    object_set_label(object, LABEL_HYPERJOB, layout->hyperjob->name);
    object_set_label(object, LABEL_REPLICATED_JOB, part->job->name);
}

static int64_t scale_up(int64_t count, const struct part *part)
{
    int64_t written = part->job->stretched->replicas;
    return (count * part->stretched_pods + written - 1) / written;
}

/* A job-wide minimum covers the other tasks' minimums first. What is left is the stretched task's share. */
static void scale_job_minimum(json_t *template, const char *field, const struct part *part)
{
    int64_t given = jx_int(template, field, 0);
    if (!given) {
        return;
    }
    const struct replicated_job *job = part->job;
    int64_t others = 0;
    int64_t others_here = 0;
    for (size_t i = 0; i < job->task_count; i++) {
        if (&job->tasks[i] != job->stretched) {
            others += template_task_minimum(job->tasks[i].source);
            others_here += has_task(part, &job->tasks[i]) ? template_task_minimum(job->tasks[i].source) : 0;
        }
    }
    int64_t left = MAX(0, given - others);
    int64_t share = job->stretched ? MIN(left, job->stretched->replicas) : 0;
    int64_t scaled = MIN(given, others_here) + (share ? scale_up(share, part) : 0) + (left - share);
    jx_set(template, field, json_integer(MAX(1, MIN(scaled, template_pods(template)))));
}

/* A once-task runs on another cluster, where this part's Volcano cannot wait for it. */
static void drop_absent_dependencies(json_t *task, const json_t *tasks)
{
    json_t *names = jx_get(task, "dependsOn.name");
    for (size_t i = json_array_size(names); i-- > 0;) {
        if (!jx_find(tasks, "name", json_string_value(json_array_get(names, i)))) {
            json_array_remove(names, i);
        }
    }
    if (!json_array_size(names)) {
        json_object_del(task, "dependsOn");
    }
}

json_t *part_outline(const struct part *part)
{
    const struct replicated_job *job = part->job;
    json_t *template = json_copy((json_t *)job->template);
    json_t *tasks = json_array();
    jx_set(template, "tasks", tasks);
    for (size_t i = 0; i < job->task_count; i++) {
        json_t *task = json_copy((json_t *)job->tasks[i].source);
        jx_set(task, "dependsOn", jx_clone(jx_get(task, "dependsOn")));
        json_array_append_new(tasks, task);
    }
    for (size_t i = job->task_count; i-- > 0;) {
        json_t *task = json_array_get(tasks, i);
        if (!has_task(part, &job->tasks[i])) {
            json_array_remove(tasks, i);
        } else if (&job->tasks[i] == job->stretched) {
            jx_set(task, "replicas", json_integer(part->stretched_pods));
            if (jx_get(task, "minAvailable")) {
                jx_set(task, "minAvailable", json_integer(scale_up(template_task_minimum(task), part)));
            }
        }
    }
    JX_EACH (tasks, task) {
        drop_absent_dependencies(task, tasks);
    }
    scale_job_minimum(template, "minAvailable", part);
    scale_job_minimum(template, "minSuccess", part);
    /* A copy that deleted itself could do so before its result is stored. */
    json_object_del(template, "ttlSecondsAfterFinished");
    return template;
}

json_t *part_template(const struct part *part)
{
    json_auto_t *outline = part_outline(part);
    return jx_clone(outline);
}

json_t *part_pod_sets(const struct part *part)
{
    json_t *pod_sets = json_array();
    for (size_t i = 0; i < part->job->task_count; i++) {
        const struct task *task = &part->job->tasks[i];
        if (part_task_pods(part, task) > 0) {
            json_t *template = template_slim(jx_get(task->source, "template"));
            template_hand_down(part->job->template, template, "priorityClassName");
            /* Which label gives a pod's rank depends on the form, and so on the worker. */
            json_array_append_new(pod_sets,
                                  json_pack("{ss si so so*}", "name", task->name, "count",
                                            part_task_pods(part, task), "template", template,
                                            "topologyRequest", topology_request_of(template, NULL)));
        }
    }
    return pod_sets;
}

void part_roles(const struct part *part, struct roles *roles)
{
    for (size_t i = 0; i < part->job->task_count && roles->count < ROLES_MAX; i++) {
        const struct task *task = &part->job->tasks[i];
        if (part_task_pods(part, task) > 0) {
            roles->items[roles->count++] =
                (struct role){.name = xstrdup(task->name),
                              .path = xasprintf("templateSpec.tasks.%zu.template", i),
                              .template = jx_ref(jx_get(task->source, "template")),
                              .count = part_task_pods(part, task)};
        }
    }
}

json_t *part_clusters(const struct layout *layout, const struct part *part)
{
    json_auto_t *pinned = jx_split(object_annotation(layout->hyperjob->object, ANNOTATION_CLUSTERS));
    if (!json_array_size(pinned)) {
        return jx_ref(part->job->cluster_names);
    }
    json_auto_t *named = json_object();
    JX_EACH (part->job->cluster_names, name) {
        json_object_set(named, json_string_value(name), name);
    }
    json_t *allowed = json_array();
    JX_EACH (pinned, name) {
        if (!part->job->cluster_names || json_object_get(named, json_string_value(name))) {
            json_array_append(allowed, name);
        }
    }
    return allowed;
}
