#include "manager/hyperjob/parts/torch.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "manager/hyperjob/parts/variables.h"

#define NODE_RANK "PET_NODE_RANK"
#define NODE_OFFSET "DAVIT_NODE_OFFSET"
#define NODE_INDEX "DAVIT_NODE_INDEX"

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

/* A new string. */
static char *fill_in(const char *endpoint, const char *pod, const char *worker)
{
    AUTO_BUFFER filled = {0};
    for (const char *at = endpoint; *at;) {
        if (text_starts(at, TORCH_POD)) {
            buffer_printf(&filled, "%s", pod);
            at += strlen(TORCH_POD);
        } else if (text_starts(at, TORCH_WORKER)) {
            buffer_printf(&filled, "%s", worker);
            at += strlen(TORCH_WORKER);
        } else {
            buffer_add(&filled, at++, 1);
        }
    }
    return buffer_take(&filled);
}

bool torch_read(struct plugins *plugins, const json_t *arguments, struct error *err)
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
    if (!is_endpoint(plugins->torch_endpoint)) {
        return error_set(
            err, ERROR_INVALID,
            "spec.plugins.pytorch: needs --rdzv-endpoint=HOST:PORT, an address that the pods of every "
            "part can reach");
    }
    AUTO_FREE char *filled = fill_in(plugins->torch_endpoint, "", "");
    return !strpbrk(filled, "{}") ||
           error_set(err, ERROR_INVALID,
                     "spec.plugins.pytorch: the placeholders of --rdzv-endpoint are " TORCH_POD
                     " and " TORCH_WORKER);
}

bool torch_is_static(const struct plugins *plugins)
{
    return text_is(plugins->torch_backend, "static");
}

bool torch_endpoint_has(const struct plugins *plugins, const char *placeholder)
{
    return plugins->torch_endpoint && strstr(plugins->torch_endpoint, placeholder);
}

static int64_t joining_pods(const struct part *part, const struct task *task, const struct plugins *plugins)
{
    bool listed = !plugins->torch_tasks || jx_has(plugins->torch_tasks, task->name);
    return plugins->torch_endpoint && listed ? part_task_pods(part, task) : 0;
}

int64_t torch_pods(const struct part *part, const struct plugins *plugins)
{
    int64_t pods = 0;
    for (size_t i = 0; i < part->job->task_count; i++) {
        pods += joining_pods(part, &part->job->tasks[i], plugins);
    }
    return pods;
}

const struct part *torch_first_part(const struct layout *layout)
{
    for (size_t i = 0; i < layout->count; i++) {
        if (torch_pods(&layout->parts[i], &layout->hyperjob->plugins)) {
            return &layout->parts[i];
        }
    }
    return NULL;
}

/* A new string. Both forms give that pod this host name. */
static char *first_host_name(const struct layout *layout)
{
    const struct part *part = torch_first_part(layout);
    const struct task *task = part->job->tasks;
    while (!joining_pods(part, task, &layout->hyperjob->plugins)) {
        task++;
    }
    return xasprintf("%s-%s-0", part->name, task->name);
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
        sizes[i] = torch_pods(&layout->parts[i], &layout->hyperjob->plugins);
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

static bool mentions(const json_t *container, const char *word)
{
    static const char *const lists[] = {"command", "args"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(container, lists[i]), item) {
            if (strstr(text_or(json_string_value(item), ""), word)) {
                return true;
            }
        }
    }
    return false;
}

static bool has_own_rank(const json_t *container)
{
    bool passes_one = mentions(container, "--node-rank") || mentions(container, "--node_rank");
    return jx_find(jx_get(container, "env"), "name", NODE_RANK) ||
           (passes_one && !mentions(container, NODE_RANK));
}

/* An image's entrypoint is unknown here, and a sidecar's image may have no shell. */
static bool can_start_through_shell(const json_t *container)
{
    const char *program = jx_str(container, "command.0");
    if (!program) {
        return false;
    }
    const char *name = strrchr(program, '/') ? strrchr(program, '/') + 1 : program;
    return text_is(name, "sh") || text_is(name, "bash") || text_ends(name, ".sh") ||
           mentions(container, "torchrun") || mentions(container, "torch.distributed");
}

/* The pods of a task share one template, and Kubernetes cannot add to their index. */
static void add_static_rank(json_t *variables, json_t *container, int64_t offset, int64_t pods,
                            const char *index_field)
{
    variables_add_number(variables, NODE_OFFSET, offset);
    variables_add_field(variables, NODE_INDEX, index_field);
    if (pods == 1) {
        variables_add_number(variables, NODE_RANK, offset);
    } else if (offset == 0) {
        variables_add_field(variables, NODE_RANK, index_field);
    } else if (!has_own_rank(container) && can_start_through_shell(container)) {
        json_t *command =
            json_pack("[ssss]", "/bin/sh", "-c",
                      "export " NODE_RANK "=$((" NODE_OFFSET " + " NODE_INDEX ")); exec \"$@\"", "sh");
        json_array_extend(command, jx_get(container, "command"));
        jx_set(container, "command", command);
    }
}

static json_t *group_variables(const struct layout *layout, const struct part *part,
                               const struct part_site *site, const json_t *container)
{
    const struct plugins *plugins = &layout->hyperjob->plugins;
    json_t *variables = json_array();
    variables_add(variables, "PET_NNODES", torch_nodes(layout));
    if (plugins->torch_processes) {
        variables_add(variables, "PET_NPROC_PER_NODE", jx_text(plugins->torch_processes));
    } else {
        variables_add_number(variables, "PET_NPROC_PER_NODE",
                             container_accelerators(container, part->job->accelerator));
    }
    AUTO_FREE char *pod = first_host_name(layout);
    AUTO_FREE char *endpoint =
        fill_in(plugins->torch_endpoint, pod, text_or(site->first_worker, site->worker));
    variables_add(variables, "PET_RDZV_BACKEND", jx_text(plugins->torch_backend));
    variables_add(variables, "PET_RDZV_ENDPOINT", jx_text(endpoint));
    variables_add(variables, "PET_RDZV_ID", jx_text(object_uid(layout->hyperjob->object)));
    /* Or torchrun tells the others its host name, which they cannot resolve. */
    variables_add_field(variables, "PET_LOCAL_ADDR", "status.podIP");
    return variables;
}

void torch_apply(const struct layout *layout, const struct part *part, const struct part_site *site,
                 const char *index_field, json_t *template)
{
    const struct plugins *plugins = &layout->hyperjob->plugins;
    int64_t offset = 0;
    for (const struct part *earlier = layout->parts; earlier < part; earlier++) {
        offset += torch_pods(earlier, plugins);
    }
    for (size_t i = 0; i < part->job->task_count; i++) {
        int64_t pods = joining_pods(part, &part->job->tasks[i], plugins);
        const json_t *task =
            pods ? jx_find(jx_get(template, "tasks"), "name", part->job->tasks[i].name) : NULL;
        JX_EACH (jx_get(task, "template.spec.containers"), container) {
            json_auto_t *variables = group_variables(layout, part, site, container);
            if (torch_is_static(plugins)) {
                add_static_rank(variables, container, offset, pods, index_field);
            }
            variables_give(variables, container);
        }
        offset += pods;
    }
}

static bool can_be_ranked(const struct task *task)
{
    JX_EACH (jx_get(task->source, "template.spec.containers"), container) {
        if (has_own_rank(container) || can_start_through_shell(container)) {
            return true;
        }
    }
    return false;
}

const struct task *torch_unranked_task(const struct layout *layout)
{
    const struct plugins *plugins = &layout->hyperjob->plugins;
    int64_t offset = 0;
    for (size_t i = 0; i < layout->count && torch_is_static(plugins); i++) {
        const struct part *part = &layout->parts[i];
        for (const struct task *task = part->job->tasks; task < part->job->tasks + part->job->task_count;
             task++) {
            int64_t pods = joining_pods(part, task, plugins);
            if (pods > 1 && (offset > 0 || part->uncut) && !can_be_ranked(task)) {
                return task;
            }
            offset += pods;
        }
    }
    return NULL;
}
