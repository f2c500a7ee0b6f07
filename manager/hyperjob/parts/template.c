#include "manager/hyperjob/parts/template.h"

#include "common/base/quantity.h"
#include "common/kinds/requests.h"
#include "manager/hyperjob/parts/spec.h"

#define VOLCANO_PLUGINS "env, hcclrank, mpi, pytorch, ray, ssh, svc, tensorflow"

int64_t template_task_minimum(const json_t *task)
{
    return jx_int(task, "minAvailable", jx_int(task, "replicas", 0));
}

int64_t template_task_minimums(const json_t *template)
{
    int64_t sum = 0;
    JX_EACH (jx_get(template, "tasks"), task) {
        sum += template_task_minimum(task);
    }
    return sum;
}

int64_t template_minimum(const json_t *template)
{
    int64_t given = jx_int(template, "minAvailable", 0);
    return given ? given : template_task_minimums(template);
}

int64_t template_pods(const json_t *template)
{
    int64_t sum = 0;
    JX_EACH (jx_get(template, "tasks"), task) {
        sum += jx_int(task, "replicas", 0);
    }
    return sum;
}

static bool check_policies(const json_t *holder, struct error *err)
{
    JX_EACH (jx_get(holder, "policies"), policy) {
        bool by_event = text_or(jx_str(policy, "event"), NULL) || json_array_size(jx_get(policy, "events"));
        if (by_event == (jx_get(policy, "exitCode") != NULL) || jx_int(policy, "exitCode", 1) == 0) {
            return error_set(err, ERROR_INVALID, "policies[%zu]: needs an event or an exitCode other than 0",
                             JX_INDEX(policy));
        }
    }
    return true;
}

static bool check_pod(const json_t *pod, struct error *err)
{
    if (!json_array_size(jx_get(pod, "containers"))) {
        return error_set(err, ERROR_INVALID, "needs a container");
    }
    JX_EACH (jx_get(pod, "containers"), container) {
        if (!text_is_dns_label(jx_str(container, "name")) || !text_or(jx_str(container, "image"), NULL)) {
            return error_set(
                err, ERROR_INVALID,
                "containers[%zu]: needs an image, and a name of lower-case letters, digits and '-'",
                JX_INDEX(container));
        }
    }
    if (!jx_is(pod, "restartPolicy", "Never") && !jx_is(pod, "restartPolicy", "OnFailure") &&
        !jx_is(pod, "restartPolicy", "Always")) {
        return error_set(err, ERROR_INVALID, "restartPolicy: must be Never, OnFailure or Always");
    }
    json_auto_t *requests = pod_requests(pod, err);
    return requests != NULL;
}

static bool check_task(const json_t *tasks, const json_t *task, struct error *err)
{
    const char *name = jx_str(task, "name");
    if (!text_is_dns_label(name) || jx_find(tasks, "name", name) != task) {
        return error_set(err, ERROR_INVALID,
                         "name: \"%s\" must be unique, of lower-case letters, digits and '-'",
                         text_or(name, ""));
    }
    int32_t replicas = 0;
    int32_t ignored = 0;
    if (!spec_count(task, "replicas", 0, HYPERJOB_MAX_PODS, &replicas, err) ||
        !spec_count(task, "minAvailable", 0, replicas, &ignored, err) ||
        !spec_count(task, "maxRetry", 0, INT32_MAX, &ignored, err) || !check_policies(task, err)) {
        return false;
    }
    return check_pod(jx_get(task, "template.spec"), err) || error_wrap(err, "template.spec");
}

/* Starts, round by round, every task whose dependencies have started; what is left waits for ever. */
static bool check_dependencies(const json_t *tasks, struct error *err)
{
    json_auto_t *started = json_object();
    const char *stuck = NULL;
    for (size_t round = 0; round < json_array_size(tasks); round++) {
        stuck = NULL;
        JX_EACH (tasks, task) {
            bool ready = true;
            JX_EACH (jx_get(task, "dependsOn.name"), name) {
                ready &= json_object_get(started, json_string_value(name)) != NULL;
            }
            if (ready) {
                json_object_set(started, jx_str(task, "name"), task);
            } else {
                stuck = jx_str(task, "name");
            }
        }
    }
    return !stuck ||
           error_set(err, ERROR_INVALID,
                     "task \"%s\" can never start: dependsOn names a missing task or forms a cycle", stuck);
}

static bool check_plugins_and_volumes(const json_t *template, struct error *err)
{
    json_auto_t *known = jx_split(VOLCANO_PLUGINS);
    JX_EACH_KEY (jx_get(template, "plugins"), name, arguments) {
        if (!jx_has(known, name)) {
            return error_set(err, ERROR_INVALID, "plugins: \"%s\" is unknown; Volcano has " VOLCANO_PLUGINS,
                             name);
        }
    }
    const json_t *volumes = jx_get(template, "volumes");
    json_auto_t *paths = json_object();
    JX_EACH (volumes, volume) {
        json_object_set(paths, jx_str(volume, "mountPath"), volume);
        if (json_object_size(paths) != JX_INDEX(volume) + 1 ||
            !jx_get(volume, "volumeClaim") == !text_or(jx_str(volume, "volumeClaimName"), NULL)) {
            return error_set(err, ERROR_INVALID,
                             "volumes[%zu]: needs a mountPath of its own, and either volumeClaim or "
                             "volumeClaimName",
                             JX_INDEX(volume));
        }
    }
    return true;
}

bool template_check(const json_t *template, struct error *err)
{
    const json_t *tasks = jx_get(template, "tasks");
    if (!json_array_size(tasks) || json_array_size(tasks) > HYPERJOB_MAX_TASKS) {
        return error_set(err, ERROR_INVALID, "tasks: must list 1 to %d tasks", HYPERJOB_MAX_TASKS);
    }
    JX_EACH (tasks, task) {
        if (!check_task(tasks, task, err)) {
            return error_wrap(err, "tasks[%zu]", JX_INDEX(task));
        }
    }
    int32_t pods = (int32_t)template_pods(template);
    if (!pods) {
        return error_set(err, ERROR_INVALID, "tasks: no task has pods; set replicas on one");
    }
    int32_t ignored = 0;
    return spec_count(template, "minAvailable", 0, pods, &ignored, err) &&
           spec_count(template, "minSuccess", 1, pods, &ignored, err) &&
           spec_count(template, "maxRetry", 0, INT32_MAX, &ignored, err) && check_policies(template, err) &&
           check_dependencies(tasks, err) && check_plugins_and_volumes(template, err);
}

static bool is_set(const json_t *value)
{
    return json_array_size(value) || json_object_size(value) || json_integer_value(value);
}

char *template_volcano_fields(const json_t *template)
{
    static const char *const fields[] = {"policies",   "dependsOn",       "plugins",        "volumes",
                                         "minSuccess", "networkTopology", "partitionPolicy"};
    const json_t *tasks = jx_get(template, "tasks");
    AUTO_BUFFER used = {0};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        bool set = is_set(jx_get(template, fields[i]));
        JX_EACH (tasks, task) {
            set |= is_set(jx_get(task, fields[i]));
        }
        if (set) {
            buffer_join(&used, ", ", "%s", fields[i]);
        }
    }
    JX_EACH (tasks, task) {
        if (!text_is(text_or(jx_str(task, "topologyPolicy"), "none"), "none")) {
            buffer_join(&used, ", ", "topologyPolicy");
            break;
        }
    }
    if (jx_find(tasks, "template.spec.restartPolicy", "Always")) {
        buffer_join(&used, ", ", "restartPolicy Always");
    }
    if (!text_is(text_or(jx_str(template, "queue"), "default"), "default")) {
        buffer_join(&used, ", ", "queue");
    }
    if (jx_is(template, "schedulerName", "volcano")) {
        buffer_join(&used, ", ", "schedulerName volcano");
    }
    return used.length ? buffer_take(&used) : NULL;
}

void template_hand_down(const json_t *template, json_t *pod_template, const char *field)
{
    json_t *pod_spec = jx_get(pod_template, "spec");
    if (!text_or(jx_str(pod_spec, field), NULL) && text_or(jx_str(template, field), NULL)) {
        jx_set(pod_spec, field, jx_ref(jx_get(template, field)));
    }
}
