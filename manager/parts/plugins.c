#include "manager/parts/plugins.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "manager/parts/layout.h"

static bool take_option(const char *argument, const char *prefix, const char **value)
{
    if (!text_starts(argument, prefix) || !argument[strlen(prefix)]) {
        return false;
    }
    *value = argument + strlen(prefix);
    return true;
}

static bool is_endpoint(const char *text)
{
    const char *colon = text ? strrchr(text, ':') : NULL;
    int64_t port = 0;
    return colon && colon != text && !strpbrk(text, "/ \t\n") && text_to_int(colon + 1, &port) && port > 0 &&
           port <= UINT16_MAX;
}

static bool read_pytorch(struct plugins *plugins, const json_t *arguments, struct error *err)
{
    const char *tasks = NULL;
    plugins->torch_backend = "c10d";
    JX_EACH (arguments, item) {
        const char *argument = text_or(json_string_value(item), "");
        if (!take_option(argument, "--rdzv-endpoint=", &plugins->torch_endpoint) &&
            !take_option(argument, "--rdzv-backend=", &plugins->torch_backend) &&
            !take_option(argument, "--nproc-per-node=", &plugins->torch_processes) &&
            !take_option(argument, "--tasks=", &tasks)) {
            return error_set(err, ERROR_INVALID,
                             "spec.plugins.pytorch: \"%s\" is unknown; it takes --rdzv-endpoint=HOST:PORT, "
                             "--rdzv-backend=NAME, --nproc-per-node=N and --tasks=A,B",
                             argument);
        }
    }
    plugins->torch_tasks = tasks ? jx_split(tasks) : NULL;
    return is_endpoint(plugins->torch_endpoint) ||
           error_set(
               err, ERROR_INVALID,
               "spec.plugins.pytorch: needs --rdzv-endpoint=HOST:PORT, an address that the pods of every "
               "part can reach");
}

bool plugins_read(struct plugins *plugins, const json_t *spec, struct error *err)
{
    JX_EACH_KEY (spec, name, arguments) {
        if (text_is(name, "pytorch")) {
            if (!read_pytorch(plugins, arguments, err)) {
                return false;
            }
        } else if (!text_is(name, "env")) {
            return error_set(err, ERROR_INVALID,
                             "spec.plugins: \"%s\" is unknown; the known plugins are env and pytorch", name);
        } else if (json_array_size(arguments)) {
            return error_set(err, ERROR_INVALID, "spec.plugins.env: takes no arguments; write env: []");
        } else {
            plugins->env = true;
        }
    }
    return true;
}

void plugins_clear(struct plugins *plugins)
{
    json_decref(plugins->torch_tasks);
    *plugins = (struct plugins){0};
}

bool plugins_used(const struct plugins *plugins)
{
    return plugins->env || plugins->torch_endpoint;
}

static bool is_listed(const json_t *tasks, const char *name)
{
    return !tasks || jx_has(tasks, name);
}

static int64_t listed_pods(const struct part *part, const json_t *tasks)
{
    int64_t pods = 0;
    for (size_t i = 0; i < part->job->task_count; i++) {
        const struct task *task = &part->job->tasks[i];
        pods += is_listed(tasks, task->name) ? part_task_pods(part, task) : 0;
    }
    return pods;
}

static int64_t pods_before(const struct layout *layout, size_t position)
{
    int64_t pods = 0;
    for (size_t i = 0; i < position; i++) {
        pods += part_pods(&layout->parts[i]);
    }
    return pods;
}

static void add_value(json_t *variables, const char *name, json_t *value)
{
    json_array_append_new(variables, json_pack("{ss so}", "name", name, "value", value));
}

static void add_number(json_t *variables, const char *name, int64_t number)
{
    add_value(variables, name, jx_textf("%" PRId64, number));
}

/* Kubernetes cannot add to a pod's index, so tasks of several pods are numbered first, where the first of
 * them needs no sum. Tasks of one pod follow, and get their index as a constant. */
static int64_t first_index(const json_t *tasks, const json_t *task)
{
    bool single = jx_int(task, "replicas", 0) == 1;
    bool earlier = true;
    int64_t index = 0;
    JX_EACH (tasks, other) {
        int64_t pods = jx_int(other, "replicas", 0);
        earlier &= other != task;
        index += (pods == 1 ? single && earlier : single || earlier) ? pods : 0;
    }
    return index;
}

static void add_pod_index(json_t *variables, const json_t *tasks, const json_t *task, const char *annotation)
{
    bool single = jx_int(task, "replicas", 0) == 1;
    if (single) {
        add_number(variables, "DAVIT_POD_INDEX", first_index(tasks, task));
    } else {
        json_array_append_new(variables,
                              json_pack("{ss s{s{so}}}", "name", "DAVIT_POD_INDEX", "valueFrom", "fieldRef",
                                        "fieldPath", jx_textf("metadata.annotations['%s']", annotation)));
    }
    add_number(variables, "DAVIT_POD_INDEX_BASE", single ? 0 : first_index(tasks, task));
}

static int compare_counts(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* With minAvailable the group is elastic: it must form even if only the smallest parts have started. */
static json_t *torch_nodes(const struct layout *layout)
{
    AUTO_FREE int64_t *sizes = xcalloc(layout->count, sizeof(*sizes));
    for (size_t i = 0; i < layout->count; i++) {
        sizes[i] = listed_pods(&layout->parts[i], layout->hyperjob->plugins.torch_tasks);
    }
    qsort(sizes, layout->count, sizeof(*sizes), compare_counts);
    int64_t least = 0;
    int64_t all = 0;
    for (size_t i = 0; i < layout->count; i++) {
        least += i < layout_minimum(layout) || !least ? sizes[i] : 0;
        all += sizes[i];
    }
    return least == all ? jx_textf("%" PRId64, all) : jx_textf("%" PRId64 ":%" PRId64, least, all);
}

static int64_t container_accelerators(const json_t *container, const char *accelerator)
{
    json_auto_t *limits = amounts_parse(jx_get(container, "resources.limits"), NULL);
    JX_EACH_KEY (limits, resource, amount) {
        /* Network devices are extended resources too, but get no process. */
        bool counts = accelerator ? text_is(resource, accelerator) : text_ends(resource, "/gpu");
        if (counts && json_integer_value(amount) > 0) {
            return json_integer_value(amount);
        }
    }
    return 1;
}

static void add_pytorch(json_t *variables, const struct layout *layout, const struct part *part,
                        const json_t *container)
{
    const struct plugins *plugins = &layout->hyperjob->plugins;
    add_value(variables, "PET_NNODES", torch_nodes(layout));
    if (plugins->torch_processes) {
        add_value(variables, "PET_NPROC_PER_NODE", jx_text(plugins->torch_processes));
    } else {
        add_number(variables, "PET_NPROC_PER_NODE",
                   container_accelerators(container, part->job->accelerator));
    }
    add_value(variables, "PET_RDZV_BACKEND", jx_text(plugins->torch_backend));
    add_value(variables, "PET_RDZV_ENDPOINT", jx_text(plugins->torch_endpoint));
    add_value(variables, "PET_RDZV_ID", jx_text(object_uid(layout->hyperjob->object)));
}

/* Ours go first, so that the container's own can refer to them as $(NAME). */
static void prepend_variables(json_t *container, const json_t *variables)
{
    json_t *env = json_array();
    JX_EACH (variables, variable) {
        if (!jx_find(jx_get(container, "env"), "name", jx_str(variable, "name"))) {
            json_array_append_new(env, jx_clone(variable));
        }
    }
    json_array_extend(env, jx_get(container, "env"));
    jx_set(container, "env", env);
}

void plugins_apply(const struct layout *layout, const struct part *part, const char *cluster,
                   const char *index_annotation, json_t *template)
{
    const struct plugins *plugins = &layout->hyperjob->plugins;
    const json_t *tasks = jx_get(template, "tasks");
    size_t position = (size_t)(part - layout->parts);
    JX_EACH (tasks, task) {
        const json_t *containers = jx_get(task, "template.spec.containers");
        if (plugins->torch_endpoint && is_listed(plugins->torch_tasks, jx_str(task, "name"))) {
            JX_EACH (containers, container) {
                json_auto_t *variables = json_array();
                add_pytorch(variables, layout, part, container);
                prepend_variables(container, variables);
            }
        }
        if (!plugins->env) {
            continue;
        }
        json_auto_t *variables = json_array();
        add_number(variables, "DAVIT_PART_INDEX", (int64_t)position);
        add_number(variables, "DAVIT_PART_COUNT", (int64_t)layout->count);
        add_value(variables, "DAVIT_CLUSTER", jx_text(cluster));
        add_pod_index(variables, tasks, task, index_annotation);
        add_number(variables, "DAVIT_RANK_OFFSET", pods_before(layout, position));
        add_number(variables, "DAVIT_WORLD_SIZE", pods_before(layout, layout->count));
        JX_EACH (containers, container) {
            prepend_variables(container, variables);
        }
        JX_EACH (jx_get(task, "template.spec.initContainers"), container) {
            prepend_variables(container, variables);
        }
    }
}
