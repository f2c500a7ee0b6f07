#include "manager/hyperjob/parts/plugins.h"

#include "manager/hyperjob/parts/torch.h"
#include "manager/hyperjob/parts/variables.h"

bool plugins_read(struct plugins *plugins, const json_t *spec, struct error *err)
{
    JX_EACH_KEY (spec, name, arguments) {
        if (text_is(name, "pytorch")) {
            if (!torch_read(plugins, arguments, err)) {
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

static int64_t pods_before(const struct layout *layout, size_t position)
{
    int64_t pods = 0;
    for (size_t i = 0; i < position; i++) {
        pods += part_pods(&layout->parts[i]);
    }
    return pods;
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

static void add_pod_index(json_t *variables, const json_t *tasks, const json_t *task, const char *index_field)
{
    bool single = jx_int(task, "replicas", 0) == 1;
    if (single) {
        variables_add_number(variables, "DAVIT_POD_INDEX", first_index(tasks, task));
    } else {
        variables_add_field(variables, "DAVIT_POD_INDEX", index_field);
    }
    variables_add_number(variables, "DAVIT_POD_INDEX_BASE", single ? 0 : first_index(tasks, task));
}

void plugins_apply(const struct layout *layout, const struct part *part, const struct part_site *site,
                   const char *index_annotation, json_t *template)
{
    AUTO_FREE char *index_field = xasprintf("metadata.annotations['%s']", index_annotation);
    torch_apply(layout, part, site, index_field, template);
    if (!layout->hyperjob->plugins.env) {
        return;
    }
    const json_t *tasks = jx_get(template, "tasks");
    size_t position = (size_t)(part - layout->parts);
    JX_EACH (tasks, task) {
        json_auto_t *variables = json_array();
        variables_add_number(variables, "DAVIT_PART_INDEX", (int64_t)position);
        variables_add_number(variables, "DAVIT_PART_COUNT", (int64_t)layout->count);
        variables_add(variables, "DAVIT_CLUSTER", jx_text(site->worker));
        add_pod_index(variables, tasks, task, index_field);
        variables_add_number(variables, "DAVIT_RANK_OFFSET", pods_before(layout, position));
        variables_add_number(variables, "DAVIT_WORLD_SIZE", pods_before(layout, layout->count));
        JX_EACH (jx_get(task, "template.spec.containers"), container) {
            variables_give(variables, container);
        }
        JX_EACH (jx_get(task, "template.spec.initContainers"), container) {
            variables_give(variables, container);
        }
    }
}
