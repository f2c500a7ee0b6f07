#include "manager/cli/local_pods.h"

#include "common/kinds/pod_view.h"

enum {
    MAX_GENERATIONS = 6 /* An AppWrapper's TrainJob's JobSet's Job has Pods. The limit ends a circle. */
};

struct pod_search {
    const struct cli *cli;
    const char *job_uid;
    json_t *verdicts; /* By an owner's UID: whether the job made it. */
};

/* The owner that a reference names, or NULL. */
static json_t *fetch_owner(const struct cli *cli, const json_t *reference)
{
    json_auto_t *stub =
        object_stub(text_or(jx_str(reference, "apiVersion"), "v1"), text_or(jx_str(reference, "kind"), "Pod"),
                    cli->namespace, text_or(jx_str(reference, "name"), "-"));
    json_auto_t *owner = remote_refresh(cli->manager, stub, NULL);
    return jx_is(reference, "uid", object_uid(owner)) ? json_incref(owner) : NULL;
}

/* Anyone can copy a label, so this goes by owners. */
static bool descends_from_job(struct pod_search *search, const json_t *object, int generation)
{
    const json_t *reference = object_controller(object);
    const char *uid = jx_str(reference, "uid");
    if (text_is(object_uid(object), search->job_uid) || text_is(uid, search->job_uid)) {
        return true;
    }
    if (uid && generation < MAX_GENERATIONS && !json_object_get(search->verdicts, uid)) {
        json_auto_t *owner = fetch_owner(search->cli, reference);
        bool verdict = descends_from_job(search, owner, generation + 1);
        json_object_set_new(search->verdicts, uid, json_boolean(verdict));
    }
    return uid && json_is_true(json_object_get(search->verdicts, uid));
}

/* It only saves reading the namespace's other Pods. */
static char *selector_of(const struct cli *cli, const json_t *job)
{
    json_auto_t *object = fetch_owner(cli, job);
    struct buffer selector = {0};
    JX_EACH_KEY (jx_get(object, "spec.selector.matchLabels"), key, value) {
        buffer_join(&selector, ",", "%s=%s", key, text_or(json_string_value(value), ""));
    }
    return buffer_take(&selector);
}

void local_pods_add(const struct cli *cli, const json_t *job, json_t *parts)
{
    struct error err = {0};
    AUTO_FREE char *selector = selector_of(cli, job);
    json_auto_t *pods = remote_list_in(cli->manager, "v1", "pods", cli->namespace, selector, &err);
    json_auto_t *verdicts = json_object();
    struct pod_search search = {cli, text_or(jx_str(job, "uid"), "none"), verdicts};
    json_t *part = jx_find(parts, "place", "Manager");
    jx_set(part, "error", pods ? NULL : jx_text(err.message));
    JX_EACH (pods, pod) {
        if (descends_from_job(&search, pod, 0)) {
            json_array_append_new(jx_array(part, "pods"), pod_view(pod));
            jx_set(part, "note", NULL);
        }
    }
}
