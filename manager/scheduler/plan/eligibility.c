/* Whether a lane may be tried at all. */
#include "common/base/object.h"
#include "manager/scheduler/trial.h"

static bool namespace_is_selected(const struct trial *trial)
{
    const json_t *selector = json_object_get(trial->queue->terms.spec, "namespaceSelector");
    if (!json_object_size(selector)) {
        return json_is_object(selector);
    }
    const json_t *labels = map_get(&trial->s->namespaces, trial->lane->local_queue->namespace);
    return labels && selector_matches(selector, labels);
}

bool decide_may_try(const struct trial *trial)
{
    const struct queue *queue = trial->queue;
    const struct lane *lane = trial->lane;
    const char *name = queue->branch.name;
    if (lane->group && (!lane->group->known || lane->group->members.count < lane->group->expected)) {
        return false;
    }
    if (!queue->known) {
        explanation_note(trial->why, 0, "ClusterQueue %s does not exist", name);
    } else if (queue->inactive) {
        explanation_note(trial->why, hash_of_text(queue->inactive), "ClusterQueue %s is inactive: %s", name,
                         queue->inactive);
    } else if (queue->branch.cyclic) {
        explanation_note(trial->why, 0, "ClusterQueue %s is inactive: its cohorts form a cycle", name);
    } else if (lane->placing && queue->dispatches == lane->head->reservation->wants_domains) {
        explanation_note(trial->why, 0, "ClusterQueue %s has %s", name,
                         queue->dispatches ? "workers now" : "no workers");
    } else if (!lane->placing && !namespace_is_selected(trial)) {
        explanation_note(trial->why, 0,
                         "namespace %s does not match the namespaceSelector of ClusterQueue %s",
                         lane->local_queue->namespace, name);
        trial->why->awaits |= EVENT_NAMESPACE;
    } else if (lane->group && members_lacking(lane, 0) > (int64_t)lane->count) {
        explanation_note(trial->why, 0, "waits for other parts that must start with it");
    } else {
        return true;
    }
    return false;
}
