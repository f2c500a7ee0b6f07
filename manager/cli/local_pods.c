#include "manager/cli/local_pods.h"

#include "common/kinds/pod.h"
#include "common/kinds/pod_view.h"
#include "manager/cli/pod_parent.h"
#include "manager/workload/job_reference.h"

enum {
    MAX_GENERATIONS = 6 /* An AppWrapper's TrainJob's JobSet's Job has Pods. The limit ends a circle. */
};

struct pod_search {
    const struct cli *cli;
    const char *job_uid;
    json_t *verdicts; /* By an owner's UID: whether the job made it. */
};

/* The owner that a reference names, or NULL. That of a Deployment has no UID. */
static json_t *fetch_owner(const struct cli *cli, const json_t *reference)
{
    json_auto_t *stub =
        object_stub(text_or(jx_str(reference, "apiVersion"), "v1"), text_or(jx_str(reference, "kind"), "Pod"),
                    cli->namespace, text_or(jx_str(reference, "name"), "-"));
    json_auto_t *owner = remote_refresh(cli->manager, stub, NULL);
    return text_is(text_or(jx_str(reference, "uid"), object_uid(owner)), object_uid(owner))
               ? json_incref(owner)
               : NULL;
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
static char *selector_of(const json_t *object)
{
    struct buffer selector = {0};
    JX_EACH_KEY (jx_get(object, "spec.selector.matchLabels"), key, value) {
        buffer_join(&selector, ",", "%s=%s", key, text_or(json_string_value(value), ""));
    }
    return buffer_take(&selector);
}

static json_t *list_pods(const struct cli *cli, const json_t *job, const json_t *object, struct error *err)
{
    if (jx_is(job, "kind", "Pod")) {
        return json_pack("[O*]", object);
    }
    AUTO_FREE char *selector = selector_of(object);
    return remote_list_in(cli->manager, "v1", "pods", cli->namespace, selector, err);
}

void local_pods_add(const struct cli *cli, const json_t *job, json_t *parts)
{
    struct error err = {0};
    bool is_group = jx_is(job, "kind", POD_GROUP_KIND);
    json_auto_t *object = is_group ? NULL : fetch_owner(cli, job);
    json_auto_t *pods = list_pods(cli, job, object, &err);
    json_auto_t *verdicts = json_object();
    struct pod_search search = {cli, text_or(jx_str(job, "uid"), text_or(object_uid(object), "none")),
                                verdicts};
    JX_EACH (pods ? NULL : parts, part) {
        jx_set(part, "error", jx_get(part, "place") ? jx_text(err.message) : jx_ref(jx_get(part, "error")));
    }
    JX_EACH (pods, pod) {
        AUTO_FREE char *part_name = jx_str(parts, "0.name") ? pod_part_name(pod) : NULL;
        json_t *part = part_name ? jx_find(parts, "name", part_name) : jx_find(parts, "place", "Manager");
        if (jx_get(part, "place") &&
            (is_group ? jx_is(job, "name", pod_group_name(pod)) : descends_from_job(&search, pod, 0))) {
            json_array_append_new(jx_array(part, "pods"), pod_view(pod));
            jx_set(part, "note", NULL);
        }
    }
}
