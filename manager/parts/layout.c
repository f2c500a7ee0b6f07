#include "manager/parts/layout.h"

#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/parts/template.h"

static bool adds_up(const struct replicated_job *job, const json_t *split)
{
    int64_t pods = 0;
    JX_EACH (split, share) {
        if (json_integer_value(share) < 1 || json_integer_value(share) > HYPERJOB_MAX_PODS) {
            return false;
        }
        pods += json_integer_value(share);
    }
    size_t parts = json_array_size(split);
    return parts > 0 && parts <= (size_t)job->most_parts && pods == split_pods(&job->shape, (int32_t)parts);
}

static char *part_hash(const struct part *part)
{
    json_auto_t *template = part_template(part);
    AUTO_FREE char *text = json_dumps(template, JSON_COMPACT | JSON_SORT_KEYS);
    return text_digest(text, 10);
}

static void add_part(struct layout *layout, struct part part)
{
    const char *name = layout->hyperjob->name;
    part.name = part.uncut ? xasprintf("%s-%s", name, part.job->name)
                           : xasprintf("%s-%s-%d", name, part.job->name, part.index);
    const struct part *last = part.index > 1 ? &layout->parts[layout->count - 1] : NULL;
    part.hash = last && last->stretched_pods == part.stretched_pods ? xstrdup(last->hash) : part_hash(&part);
    layout->parts[layout->count++] = part;
}

static void add_parts(struct layout *layout, const struct replicated_job *job, const json_t *split)
{
    if (job->mode != SPLIT_AUTO || job->replicas == 0) {
        for (int32_t index = 0; index < job->replicas; index++) {
            int32_t pods = job->stretched ? split_share(&job->shape, job->replicas, index) : 0;
            add_part(layout, (struct part){.job = job, .index = index, .stretched_pods = pods});
        }
    } else if (adds_up(job, split)) {
        JX_EACH (split, share) {
            add_part(layout, (struct part){.job = job,
                                           .index = (int32_t)JX_INDEX(share),
                                           .stretched_pods = (int32_t)json_integer_value(share)});
        }
    } else {
        int32_t pods = (int32_t)split_most_pods(&job->shape, 1, job->most_parts);
        add_part(layout, (struct part){.job = job, .uncut = true, .stretched_pods = pods});
    }
}

struct layout layout_make(const struct hyperjob *hyperjob, const json_t *splits)
{
    size_t most = 1;
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        most += (size_t)hyperjob->jobs[i].most_parts;
    }
    struct layout layout = {.hyperjob = hyperjob, .parts = xcalloc(most, sizeof(struct part))};
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        add_parts(&layout, &hyperjob->jobs[i], json_object_get(splits, hyperjob->jobs[i].name));
    }
    return layout;
}

void layout_clear(struct layout *layout)
{
    for (size_t i = 0; i < layout->count; i++) {
        free(layout->parts[i].name);
        free(layout->parts[i].hash);
    }
    free(layout->parts);
    *layout = (struct layout){0};
}

const struct part *layout_find(const struct layout *layout, const char *name)
{
    for (size_t i = 0; i < layout->count; i++) {
        if (text_is(layout->parts[i].name, name)) {
            return &layout->parts[i];
        }
    }
    return NULL;
}

size_t layout_minimum(const struct layout *layout)
{
    size_t asked = (size_t)layout->hyperjob->min_available;
    /* An automatic split may give fewer parts than its author expected. */
    return asked ? MIN(asked, layout->count) : layout->count;
}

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

json_t *part_template(const struct part *part)
{
    const struct replicated_job *job = part->job;
    json_t *template = jx_clone(job->template);
    json_t *tasks = jx_get(template, "tasks");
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

json_t *part_pod_sets(const struct part *part)
{
    json_t *pod_sets = json_array();
    for (size_t i = 0; i < part->job->task_count; i++) {
        const struct task *task = &part->job->tasks[i];
        if (part_task_pods(part, task) > 0) {
            json_array_append_new(pod_sets, json_pack("{ss si so}", "name", task->name, "count",
                                                      part_task_pods(part, task), "template",
                                                      jx_clone(jx_get(task->source, "template"))));
        }
    }
    return pod_sets;
}

json_t *part_clusters(const struct layout *layout, const struct part *part)
{
    json_auto_t *pinned = jx_split(object_annotation(layout->hyperjob->object, ANNOTATION_CLUSTERS));
    if (!json_array_size(pinned)) {
        return jx_ref(part->job->cluster_names);
    }
    json_t *allowed = json_array();
    JX_EACH (pinned, name) {
        if (!part->job->cluster_names || jx_has(part->job->cluster_names, json_string_value(name))) {
            json_array_append(allowed, name);
        }
    }
    return allowed;
}
