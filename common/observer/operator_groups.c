#include "common/observer/operator_groups.h"

#include "common/base/object.h"
#include "common/observer/attempt.h"
#include "common/observer/tracer.h"

struct operator_groups {
    struct kube_api *api;
    struct attempts *attempts;
    void (*changed)(void *arg);
    void *arg;
    struct tracer *tracer;
    struct map watches; /* By apiVersion. */
};

struct group_watch {
    struct operator_groups *groups;
    json_t *api_version;
    struct kube_watch *watch;
};

static void on_changed(void *arg)
{
    const struct operator_groups *groups = arg;
    groups->changed(groups->arg);
}

static void on_traced(void *arg, struct observed_attempt *attempt, const json_t *api_version)
{
    const struct operator_groups *groups = arg;
    if (text_replace(&attempt->operator_group, json_string_value(api_version))) {
        attempt_changed(groups->attempts, attempt);
        on_changed(arg);
    }
}

static void on_group(void *arg, const struct kube_event *event)
{
    const struct group_watch *watch = arg;
    if (event->type != KUBE_PUT) {
        return;
    }
    const json_t *owner = jx_get(event->object, "metadata.ownerReferences.0");
    /* Volcano gives a stray pod a group named after its owner. The other pods still need theirs. */
    if (owner && !text_ends(object_name(event->object), text_or(jx_str(owner, "uid"), ""))) {
        tracer_find(watch->groups->tracer, object_namespace(event->object), owner, watch->api_version);
    }
}

static void watch_free(void *pointer)
{
    struct group_watch *watch = pointer;
    kube_watch_stop(watch->watch);
    json_decref(watch->api_version);
    free(watch);
}

void operator_groups_follow(struct operator_groups *groups, const json_t *interest, bool wanted)
{
    const char *api_version = jx_str(interest, "apiVersion");
    struct group_watch *watch = map_get(&groups->watches, api_version);
    if (watch && !wanted) {
        watch_free(map_remove(&groups->watches, api_version));
    } else if (!watch && wanted) {
        AUTO_FREE char *path = kube_path(api_version, jx_str(interest, "resource"), NULL, NULL);
        watch = NEW(struct group_watch);
        *watch = (struct group_watch){groups, json_string(api_version)};
        watch->watch =
            kube_watch(groups->api, &(struct kube_watch_spec){path, .metadata_only = true}, on_group, watch);
        map_put(&groups->watches, api_version, watch);
    }
}

struct operator_groups *operator_groups_new(struct kube_api *api, struct attempts *attempts,
                                            const char *origin, void (*changed)(void *arg), void *arg)
{
    struct operator_groups *groups = NEW(struct operator_groups);
    *groups = (struct operator_groups){.api = api, .attempts = attempts, .changed = changed, .arg = arg};
    groups->tracer = tracer_new(api, attempts, origin, on_traced, on_changed, groups);
    return groups;
}

void operator_groups_free(struct operator_groups *groups)
{
    map_clear(&groups->watches, watch_free);
    tracer_free(groups->tracer);
    free(groups);
}
