#include "manager/hyperjob/parts/volcano.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/quantity.h"
#include "manager/hyperjob/parts/template.h"

/* Plugins that point a job's pods at one of its tasks. */
static const struct led_plugin {
    const char *name;
    const char *flag; /* Names that task, and is also its default name. */
    bool needs_task;  /* Without it, Volcano refuses the job or makes no pod. */
    const char *implies[2];
} led_plugins[] = {
    {"mpi", "master", true, {"svc", "ssh"}},
    {"ray", "head", true, {"svc"}},
    {"pytorch", "master"},
    {"hcclrank", "master"},
    {"tensorflow", "chief"},
    {"tensorflow", "ps"},
};

/* NULL if the template lacks the plugin. Arguments are Go's flags: -name=value, --name value, and so on. */
static const char *leading_task(const json_t *template, const struct led_plugin *plugin)
{
    const json_t *arguments = json_object_get(jx_get(template, "plugins"), plugin->name);
    const char *task = arguments ? plugin->flag : NULL;
    JX_EACH (arguments, item) {
        const char *argument = text_or(json_string_value(item), "");
        const char *flag = argument + strspn(argument, "-");
        if (flag == argument || !text_starts(flag, plugin->flag)) {
            continue;
        }
        const char *rest = flag + strlen(plugin->flag);
        if (*rest == '=') {
            task = rest + 1;
        } else if (!*rest) {
            task = text_or(json_string_value(json_array_get(arguments, JX_INDEX(item) + 1)), task);
        }
    }
    return task;
}

static bool lacks_its_task(const json_t *template, const struct led_plugin *plugin)
{
    const char *task = leading_task(template, plugin);
    return task && plugin->needs_task && !jx_find(jx_get(template, "tasks"), "name", task);
}

const char *volcano_plugin_led_by(const json_t *template, const char *task)
{
    for (size_t i = 0; i < COUNT_OF(led_plugins); i++) {
        if (text_is(leading_task(template, &led_plugins[i]), task)) {
            return led_plugins[i].name;
        }
    }
    return NULL;
}

static void drop_leaderless_plugins(json_t *template)
{
    for (size_t i = 0; i < COUNT_OF(led_plugins); i++) {
        const struct led_plugin *plugin = &led_plugins[i];
        if (lacks_its_task(template, plugin)) {
            json_t *plugins = jx_get(template, "plugins");
            json_object_del(plugins, plugin->name);
            for (size_t j = 0; j < COUNT_OF(plugin->implies) && plugin->implies[j]; j++) {
                jx_array(plugins, plugin->implies[j]);
            }
        }
    }
}

static int64_t gang_minimum(const json_t *task)
{
    int64_t partitioned = saturating_mul(jx_int(task, "partitionPolicy.minPartitions", 0),
                                         jx_int(task, "partitionPolicy.partitionSize", 0));
    return partitioned > 0 && !jx_get(task, "minAvailable") ? MIN(partitioned, jx_int(task, "replicas", 0))
                                                            : template_task_minimum(task);
}

/* Whether its pods are made only once others are ready. A task with a minimum of 0 holds up nobody. */
static bool starts_late(const json_t *tasks, const json_t *task)
{
    const json_t *names = jx_get(task, "dependsOn.name");
    size_t awaited = 0;
    JX_EACH (names, name) {
        awaited += gang_minimum(jx_find(tasks, "name", json_string_value(name))) > 0;
    }
    return awaited > 0 && (awaited == json_array_size(names) || !jx_is(task, "dependsOn.iteration", "any"));
}

/* The gang waits for minAvailable pods, and late pods wait for the gang, so it must do without them. Each
 * task's own minimum counts too, unless the job's is below their sum. */
static void leave_late_tasks_out_of_the_gang(json_t *template)
{
    const json_t *tasks = jx_get(template, "tasks");
    int64_t early_pods = 0;
    int64_t minimums = 0;
    bool awaits_late_task = false;
    JX_EACH (tasks, task) {
        int64_t minimum = gang_minimum(task);
        minimums += minimum;
        if (!starts_late(tasks, task)) {
            early_pods += jx_int(task, "replicas", 0);
            continue;
        }
        awaits_late_task |= minimum > 0;
        if (jx_get(task, "partitionPolicy.minPartitions")) {
            jx_set(task, "minAvailable", json_integer(minimum));
            jx_set(task, "partitionPolicy.minPartitions", NULL);
        }
    }
    int64_t asked = jx_int(template, "minAvailable", 0) ? jx_int(template, "minAvailable", 0) : minimums;
    int64_t possible = awaits_late_task ? MIN(early_pods, minimums - 1) : early_pods;
    if (asked <= possible) {
        return;
    }
    jx_set(template, "minAvailable", json_integer(possible));
    /* minAvailable also says how many must succeed. A lower minSuccess would end the job early. */
    if (asked == template_pods(template) && !jx_get(template, "minSuccess")) {
        jx_set(template, "minSuccess", json_integer(asked));
    }
}

void volcano_adapt(json_t *template)
{
    drop_leaderless_plugins(template);
    leave_late_tasks_out_of_the_gang(template);
}

static bool has_policy(const json_t *holder, const char *action)
{
    const json_t *policies = jx_get(holder, "policies");
    return action ? jx_find(policies, "action", action) != NULL : json_array_size(policies) > 0;
}

bool volcano_has_policy(const json_t *template, const char *action)
{
    bool found = has_policy(template, action);
    JX_EACH (jx_get(template, "tasks"), task) {
        found |= has_policy(task, action);
    }
    return found;
}

static bool check_triggers(const json_t *holder, struct error *err)
{
    json_auto_t *seen = json_object();
    size_t events = 0;
    JX_EACH (jx_get(holder, "policies"), policy) {
        json_auto_t *listed = jx_split(jx_str(policy, "event"));
        json_array_extend(listed, jx_get(policy, "events"));
        json_auto_t *triggers = json_object();
        JX_EACH (listed, event) {
            json_object_set(triggers, json_string_value(event), event);
        }
        events += json_object_size(triggers);
        if (jx_get(policy, "exitCode")) {
            AUTO_FREE char *code = xasprintf("exitCode %" PRId64, jx_int(policy, "exitCode", 0));
            json_object_set_new(triggers, code, json_true());
        }
        JX_EACH_KEY (triggers, trigger, value) {
            if (json_object_get(seen, trigger)) {
                return error_set(err, ERROR_INVALID, "policies: two of them are for %s; keep one", trigger);
            }
            json_object_set(seen, trigger, value);
        }
    }
    return events < 2 || !json_object_get(seen, "*") ||
           error_set(err, ERROR_INVALID, "policies: one is for the event *, so no other may name an event");
}

static bool check_tier(const json_t *holder, struct error *err)
{
    return !jx_get(holder, "networkTopology.highestTierAllowed") ||
           !text_or(jx_str(holder, "networkTopology.highestTierName"), NULL) ||
           error_set(err, ERROR_INVALID,
                     "networkTopology: takes highestTierAllowed or highestTierName, not both");
}

static bool check_partitions(const json_t *task, struct error *err)
{
    const json_t *policy = jx_get(task, "partitionPolicy");
    int64_t size = jx_int(policy, "partitionSize", 0);
    int64_t pods = saturating_mul(jx_int(policy, "totalPartitions", 0), size);
    if (json_is_object(policy) && (size <= 0 || pods <= 0 || pods != jx_int(task, "replicas", 0))) {
        return error_set(err, ERROR_INVALID,
                         "partitionPolicy: totalPartitions times partitionSize must be replicas");
    }
    int64_t least = saturating_mul(jx_int(policy, "minPartitions", 0), size);
    if (least > 0 && jx_int(task, "minAvailable", least) != least) {
        return error_set(err, ERROR_INVALID,
                         "minAvailable: must be minPartitions times partitionSize, or be left out");
    }
    return check_tier(policy, err) || error_wrap(err, "partitionPolicy");
}

bool volcano_check(const json_t *template, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(led_plugins); i++) {
        const struct led_plugin *plugin = &led_plugins[i];
        if (lacks_its_task(template, plugin)) {
            return error_set(err, ERROR_INVALID,
                             "plugins.%s: there is no task \"%s\"; name one with --%s=TASK", plugin->name,
                             leading_task(template, plugin), plugin->flag);
        }
    }
    JX_EACH (jx_get(template, "tasks"), task) {
        if (!check_triggers(task, err) || !check_partitions(task, err)) {
            return error_wrap(err, "tasks[%zu]", JX_INDEX(task));
        }
    }
    return check_triggers(template, err) && check_tier(template, err);
}
