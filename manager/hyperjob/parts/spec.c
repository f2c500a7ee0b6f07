#include "manager/hyperjob/parts/spec.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/requests.h"
#include "manager/hyperjob/parts/naming.h"
#include "manager/hyperjob/parts/template.h"
#include "manager/hyperjob/parts/torch.h"

bool spec_count(const json_t *parent, const char *field, int32_t least, int32_t most, int32_t *value,
                struct error *err)
{
    const json_t *given = jx_get(parent, field);
    if (!given || json_is_null(given)) {
        return true;
    }
    if (!json_is_integer(given) || json_integer_value(given) < least || json_integer_value(given) > most) {
        AUTO_FREE char *text = jx_dump(given);
        return error_set(err, ERROR_INVALID, "%s: must be a whole number from %d to %d, not %.40s", field,
                         least, most, text);
    }
    *value = (int32_t)json_integer_value(given);
    return true;
}

static json_t *task_requests(const struct task *task)
{
    return pod_requests(jx_get(task->source, "template.spec"), NULL);
}

/* With no acceleratorType, the template must leave no doubt. */
static const char *only_accelerator(const struct replicated_job *job, json_t *policy, struct error *err)
{
    json_auto_t *asked = json_object();
    for (size_t i = 0; i < job->task_count; i++) {
        json_auto_t *requests = task_requests(&job->tasks[i]);
        JX_EACH_KEY (requests, resource, amount) {
            if (resource_is_accelerator(resource) && json_integer_value(amount) > 0) {
                json_object_set(asked, resource, amount);
            }
        }
    }
    if (json_object_size(asked) != 1) {
        error_set(err, ERROR_INVALID,
                  "splitPolicy.acceleratorType: name the resource to split by, such as nvidia.com/gpu; the "
                  "template asks for %zu kinds of accelerator",
                  json_object_size(asked));
        return NULL;
    }
    jx_set(policy, "acceleratorType", jx_text(json_object_iter_key(json_object_iter(asked))));
    return jx_str(policy, "acceleratorType");
}

/* Finds the task that stretches, and what the others ask. The total is that of one template. */
static bool measure_template(struct replicated_job *job, struct error *err)
{
    struct split_shape *shape = &job->shape;
    int64_t most = 0;
    for (size_t i = 0; i < job->task_count; i++) {
        const struct task *task = &job->tasks[i];
        json_auto_t *requests = task_requests(task);
        int64_t per_pod = json_integer_value(json_object_get(requests, job->accelerator));
        int64_t asked = saturating_mul(per_pod, task->replicas);
        shape->total = saturating_add(shape->total, asked);
        shape->first_part = saturating_add(shape->first_part, task->once ? asked : 0);
        if (asked > most || (asked == most && asked > 0 && job->stretched->once && !task->once)) {
            most = asked;
            job->stretched = task;
            shape->per_pod = per_pod;
        }
    }
    if (!job->stretched) {
        return error_set(err, ERROR_INVALID, "splitPolicy.acceleratorType: no task asks for %s",
                         job->accelerator);
    }
    if (job->stretched->once) {
        return error_set(
            err, ERROR_INVALID,
            "task \"%s\" asks for the most %s, so it stretches over all parts; remove it from %s",
            job->stretched->name, job->accelerator, ANNOTATION_ONCE_TASKS);
    }
    if (shape->total > HYPERJOB_MAX_ACCELERATORS) {
        return error_set(err, ERROR_INVALID, "templateSpec asks for more than %d of %s",
                         HYPERJOB_MAX_ACCELERATORS, job->accelerator);
    }
    shape->every_part = shape->total - shape->first_part - most;
    return true;
}

static int32_t fewest_parts(const struct replicated_job *job)
{
    return job->mode == SPLIT_AUTO ? 1 : job->replicas;
}

static bool check_total(const struct replicated_job *job, struct error *err)
{
    int64_t pods = split_most_pods(&job->shape, fewest_parts(job), job->most_parts);
    if (pods > HYPERJOB_MAX_PODS) {
        return error_set(err, ERROR_INVALID,
                         "splitPolicy.accelerators: %" PRId64 " would take %" PRId64 " pods; the most is %d",
                         job->shape.total, pods, HYPERJOB_MAX_PODS);
    }
    if (pods > 0) {
        return true;
    }
    struct split_totals nearest = split_nearest(&job->shape, fewest_parts(job), job->most_parts);
    AUTO_BUFFER fix = {0};
    if (nearest.below) {
        buffer_printf(&fix, "totals that work are %" PRId64 " and %" PRId64, nearest.below, nearest.above);
    } else {
        buffer_printf(&fix, "total that works is %" PRId64, nearest.above);
    }
    return error_set(err, ERROR_INVALID,
                     "splitPolicy.accelerators: whole pods cannot make %" PRId64
                     " of %s, as each part needs a "
                     "pod of task \"%s\" and each such pod takes %" PRId64 "; the nearest %s",
                     job->shape.total, job->accelerator, job->stretched->name, job->shape.per_pod, fix.data);
}

static bool read_split(struct replicated_job *job, json_t *policy, struct error *err)
{
    const char *mode = text_or(jx_str(policy, "mode"), "static");
    if (!text_is(mode, "static") && !text_is(mode, "auto")) {
        return error_set(err, ERROR_INVALID, "splitPolicy.mode: must be static or auto, not \"%s\"", mode);
    }
    job->mode = text_is(mode, "auto") ? SPLIT_AUTO : SPLIT_STATIC;
    job->accelerator = text_or(jx_str(policy, "acceleratorType"), NULL);
    if (!job->accelerator && !(job->accelerator = only_accelerator(job, policy, err))) {
        return false;
    }
    if (!resource_is_accelerator(job->accelerator)) {
        return error_set(err, ERROR_INVALID,
                         "splitPolicy.acceleratorType: %s is no accelerator; name one such as nvidia.com/gpu",
                         job->accelerator);
    }
    int32_t total = 0;
    if (!spec_count(policy, "accelerators", 1, HYPERJOB_MAX_ACCELERATORS, &total, err)) {
        return error_wrap(err, "splitPolicy");
    }
    if (!measure_template(job, err)) {
        return false;
    }
    if (jx_get(job->stretched->source, "partitionPolicy")) {
        return error_set(
            err, ERROR_INVALID,
            "task \"%s\" stretches, so its partitionPolicy cannot hold; remove that or splitPolicy",
            job->stretched->name);
    }
    job->shape.total = total ? total : job->shape.total * job->replicas;
    if (job->mode == SPLIT_AUTO && job->replicas > 0) {
        job->most_parts = HYPERJOB_MAX_AUTO_PARTS;
    }
    return job->replicas == 0 || check_total(job, err);
}

static bool read_job(struct replicated_job *job, const json_t *source, const json_t *once_tasks,
                     struct error *err)
{
    job->name = jx_str(source, "name");
    job->template = jx_get(source, "templateSpec");
    job->replicas = 1;
    if (!text_is_dns_label(job->name)) {
        return error_set(err, ERROR_INVALID, "name: \"%s\" must be lower-case letters, digits and '-'",
                         text_or(job->name, ""));
    }
    if (!spec_count(source, "replicas", 0, HYPERJOB_MAX_PARTS, &job->replicas, err)) {
        return false;
    }
    job->most_parts = job->replicas;
    if (json_array_size(jx_get(source, "clusterNames"))) {
        job->cluster_names = jx_get(source, "clusterNames");
    }
    JX_EACH (job->cluster_names, cluster) {
        if (!text_is_dns_subdomain(json_string_value(cluster))) {
            return error_set(err, ERROR_INVALID, "clusterNames[%zu]: must name a MultiKueueCluster",
                             JX_INDEX(cluster));
        }
    }
    if (!template_check(job->template, err)) {
        return error_wrap(err, "templateSpec");
    }
    bool repeats = false;
    JX_EACH (jx_get(job->template, "tasks"), entry) {
        struct task *task = &job->tasks[job->task_count++];
        task->name = jx_str(entry, "name");
        task->source = entry;
        task->replicas = (int32_t)jx_int(entry, "replicas", 0);
        task->once = jx_has(once_tasks, task->name);
        repeats |= !task->once && task->replicas > 0;
    }
    if (!repeats && job->replicas > 1) {
        return error_set(err, ERROR_INVALID, "%s names every task, which leaves no pods for part 1",
                         ANNOTATION_ONCE_TASKS);
    }
    json_t *policy = jx_get(source, "splitPolicy");
    return !json_is_object(policy) || read_split(job, policy, err);
}

static bool has_task(const struct hyperjob *hyperjob, const char *name)
{
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        if (jx_find(jx_get(hyperjob->jobs[i].template, "tasks"), "name", name)) {
            return true;
        }
    }
    return false;
}

static bool check_task_names(const struct hyperjob *hyperjob, const json_t *names, const char *field,
                             struct error *err)
{
    JX_EACH (names, name) {
        if (!has_task(hyperjob, json_string_value(name))) {
            return error_set(err, ERROR_INVALID, "%s: no replicatedJob has a task \"%s\"", field,
                             json_string_value(name));
        }
    }
    return true;
}

static bool read_jobs(struct hyperjob *hyperjob, struct error *err)
{
    const json_t *sources = jx_get(hyperjob->object, "spec.replicatedJobs");
    if (!json_array_size(sources) || json_array_size(sources) > HYPERJOB_MAX_PARTS) {
        return error_set(err, ERROR_INVALID, "spec.replicatedJobs: must list 1 to %d jobs",
                         HYPERJOB_MAX_PARTS);
    }
    json_auto_t *once_tasks = jx_split(object_annotation(hyperjob->object, ANNOTATION_ONCE_TASKS));
    hyperjob->jobs = xcalloc(json_array_size(sources), sizeof(*hyperjob->jobs));
    JX_EACH (sources, source) {
        bool repeated = hyperjob_find(hyperjob, jx_str(source, "name"));
        if (repeated) {
            error_set(err, ERROR_INVALID, "name: \"%s\" is used twice", jx_str(source, "name"));
        }
        if (repeated || !read_job(&hyperjob->jobs[hyperjob->job_count++], source, once_tasks, err)) {
            return error_wrap(err, "spec.replicatedJobs[%zu]", JX_INDEX(source));
        }
    }
    return check_task_names(hyperjob, once_tasks, ANNOTATION_ONCE_TASKS, err);
}

static int64_t most_pods(const struct replicated_job *job)
{
    int64_t pods = 0;
    for (size_t i = 0; i < job->task_count && job->most_parts > 0; i++) {
        const struct task *task = &job->tasks[i];
        pods += task == job->stretched ? split_most_pods(&job->shape, fewest_parts(job), job->most_parts)
                                       : (int64_t)task->replicas * (task->once ? 1 : fewest_parts(job));
    }
    return pods;
}

static bool check_size(const struct hyperjob *hyperjob, struct error *err)
{
    int64_t parts = 0;
    int64_t pod_sets = 0;
    int64_t pods = 0;
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        const struct replicated_job *job = &hyperjob->jobs[i];
        parts += job->most_parts;
        pod_sets += job->most_parts * (int64_t)job->task_count;
        pods += most_pods(job);
    }
    if (parts > HYPERJOB_MAX_PARTS || pod_sets > HYPERJOB_MAX_POD_SETS || pods > HYPERJOB_MAX_PODS) {
        return error_set(err, ERROR_INVALID,
                         "spec.replicatedJobs: up to %" PRId64 " parts with %" PRId64 " tasks and %" PRId64
                         " pods in all; the most is %d parts, %d tasks and %d pods",
                         parts, pod_sets, pods, HYPERJOB_MAX_PARTS, HYPERJOB_MAX_POD_SETS, HYPERJOB_MAX_PODS);
    }
    if (hyperjob->min_available > parts) {
        return error_set(err, ERROR_INVALID,
                         "spec.minAvailable: counts parts, not pods; %d is more than the %" PRId64
                         " there are",
                         hyperjob->min_available, parts);
    }
    return true;
}

static bool read_plugins(struct hyperjob *hyperjob, struct error *err)
{
    if (!plugins_read(&hyperjob->plugins, jx_get(hyperjob->object, "spec.plugins"), err) ||
        !check_task_names(hyperjob, hyperjob->plugins.torch_tasks, "spec.plugins.pytorch: --tasks", err)) {
        return false;
    }
    bool alone = text_is(object_annotation(hyperjob->object, ANNOTATION_RESTART), "Alone");
    if (torch_endpoint_has(&hyperjob->plugins, TORCH_WORKER) && (alone || hyperjob->min_available)) {
        return error_set(err, ERROR_INVALID,
                         "spec.plugins.pytorch: " TORCH_WORKER
                         " holds only if all parts start and move together; remove %s",
                         alone ? "the annotation " ANNOTATION_RESTART : "spec.minAvailable");
    }
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        if (hyperjob->jobs[i].mode == SPLIT_AUTO && plugins_used(&hyperjob->plugins) &&
            hyperjob->min_available && hyperjob->job_count > 1) {
            return error_set(err, ERROR_INVALID,
                             "spec.minAvailable: would let parts start before \"%s\" is split, when "
                             "spec.plugins cannot know the world size; remove it, or split statically",
                             hyperjob->jobs[i].name);
        }
    }
    return true;
}

static bool read_all(struct hyperjob *hyperjob, struct error *err)
{
    const json_t *spec = jx_get(hyperjob->object, "spec");
    if (!spec_count(spec, "minAvailable", 1, HYPERJOB_MAX_PARTS, &hyperjob->min_available, err) ||
        !spec_count(spec, "maxDomains", 1, HYPERJOB_MAX_PARTS, &hyperjob->max_domains, err)) {
        return error_wrap(err, "spec");
    }
    return read_jobs(hyperjob, err) && check_size(hyperjob, err) && read_plugins(hyperjob, err) &&
           naming_check(hyperjob, err);
}

struct hyperjob *hyperjob_read(const json_t *object, struct error *err)
{
    struct hyperjob *hyperjob = NEW(struct hyperjob);
    hyperjob->object = jx_clone(object);
    /* The webhook sees an object before the API server adds five characters to its generateName. */
    if (!*object_name(object) && jx_str(object, "metadata.generateName")) {
        jx_set(hyperjob->object, "metadata.name",
               jx_textf("%sxxxxx", jx_str(object, "metadata.generateName")));
    }
    hyperjob->name = object_name(hyperjob->object);
    hyperjob_default(hyperjob->object);
    if (!read_all(hyperjob, err)) {
        hyperjob_free(hyperjob);
        return NULL;
    }
    return hyperjob;
}

void hyperjob_free(struct hyperjob *hyperjob)
{
    if (hyperjob) {
        plugins_clear(&hyperjob->plugins);
        json_decref(hyperjob->object);
        free(hyperjob->jobs);
        free(hyperjob);
    }
}

int64_t hyperjob_ttl_ms(const json_t *object)
{
    int64_t longest_s = -1;
    JX_EACH (jx_get(object, "spec.replicatedJobs"), job) {
        int64_t ttl_s = jx_int(job, "templateSpec.ttlSecondsAfterFinished", -1);
        if (ttl_s < 0) {
            return -1;
        }
        longest_s = MAX(longest_s, MIN(ttl_s, INT32_MAX));
    }
    return longest_s < 0 ? -1 : longest_s * 1000;
}

const struct replicated_job *hyperjob_find(const struct hyperjob *hyperjob, const char *name)
{
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        if (text_is(hyperjob->jobs[i].name, name)) {
            return &hyperjob->jobs[i];
        }
    }
    return NULL;
}
