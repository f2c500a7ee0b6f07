#include "manager/hyperjob/parts/forms.h"

#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/abilities.h"
#include "common/kinds/copy.h"
#include "common/kinds/dependencies.h"
#include "manager/hyperjob/parts/template.h"
#include "manager/hyperjob/parts/torch.h"
#include "manager/hyperjob/parts/volcano.h"

enum {
    DEFAULT_MAX_RETRY = 3
};

static json_t *template_for(const struct layout *layout, const struct part *part,
                            const struct part_site *site, const char *index_annotation)
{
    json_t *template = part_template(part);
    plugins_apply(layout, part, site, index_annotation, template);
    JX_EACH (jx_get(template, "tasks"), task) {
        part_label(layout, part, jx_get(task, "template"));
    }
    return template;
}

static json_t *job_for(const struct layout *layout, const struct part *part, const char *api_version,
                       const char *name, json_t *spec)
{
    json_t *job =
        json_pack("{ss ss s{ss ss} so}", "apiVersion", api_version, "kind", "Job", "metadata", "name", name,
                  "namespace", object_namespace(layout->hyperjob->object), "spec", spec);
    part_label(layout, part, job);
    object_set_label(job, LABEL_TEMPLATE_HASH, part->hash);
    const json_t *hyperjob = layout->hyperjob->object;
    object_set_label(job, LABEL_QUEUE, object_label(hyperjob, LABEL_QUEUE));
    object_set_annotation(job, ANNOTATION_GANG_SCHEDULER,
                          object_annotation(hyperjob, ANNOTATION_GANG_SCHEDULER));
    return job;
}

static json_t *volcano_job(const struct layout *layout, const struct part *part, const struct part_site *site)
{
    return job_for(layout, part, VOLCANO_JOB_API, part->name,
                   template_for(layout, part, site, "volcano.sh/task-index"));
}

char *form_batch_job_name(const struct part *part, const char *task)
{
    return xasprintf("%s-%s", part->name, task);
}

/* Without policies Volcano replaces an evicted pod, leaves a failed one be, and lets the others run on. */
static void set_retries(json_t *spec, const json_t *template, const json_t *task)
{
    if (jx_is(task, "template.spec.restartPolicy", "Never")) {
        jx_set(spec, "backoffLimitPerIndex", json_integer(0));
        jx_set(spec, "podFailurePolicy",
               json_pack("{s[{ss s[{ss ss}]}]}", "rules", "action", "Ignore", "onPodConditions", "type",
                         "DisruptionTarget", "status", "True"));
        return;
    }
    int64_t retries = jx_int(task, "maxRetry", jx_int(template, "maxRetry", 0));
    int64_t limit = (retries ? retries : DEFAULT_MAX_RETRY) * jx_int(task, "replicas", 0);
    jx_set(spec, "backoffLimit", json_integer(MIN(limit, INT32_MAX)));
}

static json_t *batch_copy(const struct layout *layout, const struct part *part, const struct part_site *site,
                          const struct copy_options *options, struct error *err)
{
    json_auto_t *template = template_for(layout, part, site, "batch.kubernetes.io/job-completion-index");
    json_auto_t *jobs = json_array();
    struct copy_member members[HYPERJOB_MAX_TASKS];
    JX_EACH (jx_get(template, "tasks"), task) {
        json_int_t pods = jx_int(task, "replicas", 0);
        if (!pods) {
            continue;
        }
        json_t *spec = json_pack("{ss sI sI sO}", "completionMode", "Indexed", "completions", pods,
                                 "parallelism", pods, "template", jx_get(task, "template"));
        set_retries(spec, template, task);
        template_hand_down(template, jx_get(spec, "template"), "priorityClassName");
        template_hand_down(template, jx_get(spec, "template"), "schedulerName");
        AUTO_FREE char *name = form_batch_job_name(part, jx_str(task, "name"));
        json_t *job = job_for(layout, part, "batch/v1", name, spec);
        members[json_array_size(jobs)] = (struct copy_member){.job = job, .pod_set = jx_str(task, "name")};
        json_array_append_new(jobs, job);
    }
    return copy_build_group(kinds_find("batch/v1", "Job"), members, json_array_size(jobs),
                            template_minimum(template), options, err);
}

bool form_needs(const struct layout *layout, const struct part *part, struct needs *needs, struct error *err)
{
    json_auto_t *job = job_for(layout, part, VOLCANO_JOB_API, part->name, part_outline(part));
    if (!job_needs(kinds_find(VOLCANO_JOB_API, "Job"), job, NULL, needs, err)) {
        return false;
    }
    AUTO_FREE char *fields = template_volcano_fields(jx_get(job, "spec"));
    if (fields) {
        free(needs->at[0].what);
        needs->at[0].what = xasprintf("Volcano, which it needs for %s", fields);
    } else {
        needs_drop_first(needs);
    }
    return true;
}

json_t *form_dependencies(const struct hyperjob *hyperjob)
{
    json_auto_t *templates = json_array();
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        JX_EACH (jx_get(hyperjob->jobs[i].template, "tasks"), task) {
            json_array_append(templates, jx_get(task, "template"));
        }
    }
    return dependencies_of_templates(templates);
}

/* DNS knows a pod only by spec.hostname, which the Job controller sets but Volcano leaves to a plugin. That
 * plugin's NetworkPolicy would shut out the other parts, and its lists of hosts can outgrow a variable. */
static void publish_host_names(const struct layout *layout, const struct part *part, json_t *job)
{
    if (torch_endpoint_has(&layout->hyperjob->plugins, TORCH_POD) && part == torch_first_part(layout) &&
        !jx_get(job, "spec.plugins.svc")) {
        jx_set(job, "spec.plugins.svc",
               json_pack("[ss]", "--disable-network-policy=true", "--inject-hosts-env=false"));
    }
}

json_t *form_copy(const struct layout *layout, const struct part *part, const struct part_site *site,
                  const struct copy_report *existing, const struct copy_options *options, struct error *err)
{
    struct copy_options named = *options;
    named.name = part->name;
    /* Only a batch Job can be told which of its pods have finished. */
    bool has_volcano = (jx_has(options->abilities, ABILITY_VOLCANO_JOBS) && !options->resumes) ||
                       (existing && copy_report_find(existing, VOLCANO_JOB_API, NULL));
    if (has_volcano && !(existing && copy_report_find(existing, "batch/v1", NULL))) {
        json_auto_t *job = volcano_job(layout, part, site);
        volcano_adapt(jx_get(job, "spec"));
        publish_host_names(layout, part, job);
        return copy_build(kinds_find(VOLCANO_JOB_API, "Job"), job, &named, err);
    }
    json_auto_t *outline = part_outline(part);
    AUTO_FREE char *fields = template_volcano_fields(outline);
    if (fields) {
        error_set(err, ERROR_NOT_FOUND, "the worker lacks Volcano, which the part needs for %s", fields);
        return NULL;
    }
    return batch_copy(layout, part, site, &named, err);
}
