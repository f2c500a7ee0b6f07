/* The PersistentVolumeClaims that a job's pods name. */
#include "common/base/object.h"
#include "common/kinds/hooks.h"

static void note(json_t *uses, const char *name, bool writable)
{
    if (text_or(name, NULL) && !json_is_true(json_object_get(uses, name))) {
        json_object_set_new(uses, name, json_boolean(writable));
    }
}

/* A new object: for each volume that a container mounts, whether one may write to it. */
static json_t *mounts_of(const json_t *pod_spec)
{
    static const char *const lists[] = {"containers", "initContainers"};
    json_t *mounts = json_object();
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(pod_spec, lists[i]), container) {
            JX_EACH (jx_get(container, "volumeMounts"), mount) {
                note(mounts, jx_str(mount, "name"), !jx_true(mount, "readOnly"));
            }
            JX_EACH (jx_get(container, "volumeDevices"), device) {
                note(mounts, jx_str(device, "name"), true);
            }
        }
    }
    return mounts;
}

static void gather_volumes(const json_t *pod_spec, json_t *named)
{
    json_auto_t *mounts = mounts_of(pod_spec);
    JX_EACH (jx_get(pod_spec, "volumes"), volume) {
        /* One without mounts may have them in another template, as a TrainJob's are in its runtime. */
        bool read_only = jx_true(volume, "persistentVolumeClaim.readOnly") ||
                         json_is_false(json_object_get(mounts, jx_str(volume, "name")));
        note(named, jx_str(volume, "persistentVolumeClaim.claimName"), !read_only);
        /* A Volcano Job's. */
        note(named, jx_str(volume, "volumeClaimName"), true);
    }
}

static void gather(const json_t *value, json_t *named, json_t *made)
{
    if (!json_is_object(value) && !json_is_array(value)) {
        return;
    }
    if (json_object_get(value, "volumes")) {
        gather_volumes(value, named);
    }
    /* An AppWrapper may bring its own. */
    if (text_is(json_string_value(json_object_get(value, "kind")), "PersistentVolumeClaim")) {
        json_array_append_new(made, jx_text(object_name(value)));
    }
    JX_EACH (value, item) {
        gather(item, named, made);
    }
    JX_EACH_KEY (value, key, member) {
        gather(member, named, made);
    }
}

json_t *job_claims(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup)
{
    json_auto_t *named = json_object();
    json_auto_t *made = json_array();
    gather(jx_get(job, "spec"), named, made);
    if (kind->hooks->template_source) {
        gather(jx_get(kind->hooks->template_source(job, lookup, NULL), "spec"), named, made);
    }
    JX_EACH (made, name) {
        json_object_del(named, json_string_value(name));
    }
    json_auto_t *by_operator = job_made_claims(kind, job);
    JX_EACH_KEY (by_operator, name, goes) {
        note(named, name, true);
    }
    return json_object_size(named) ? json_incref(named) : NULL;
}

json_t *claims_in(const json_t *value)
{
    json_auto_t *named = json_object();
    gather(value, named, NULL);
    return json_object_size(named) ? json_incref(named) : NULL;
}

json_t *job_made_claims(const struct job_kind *kind, const json_t *job)
{
    return kind->hooks->made_claims ? kind->hooks->made_claims(job) : NULL;
}

json_t *job_mounts(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup)
{
    AUTO_ROLES roles = {0};
    json_auto_t *mounts = json_object();
    job_roles(kind, job, lookup, &roles, NULL);
    ROLES_EACH (&roles, role) {
        json_t *claims = claims_in(role->template);
        claims =
            kind->hooks->add_made_mounts ? kind->hooks->add_made_mounts(job, role->template, claims) : claims;
        if (claims) {
            json_object_set_new(mounts, role->name, claims);
        }
    }
    return json_object_size(mounts) ? json_incref(mounts) : NULL;
}

bool kind_makes_claims(const struct job_kind *kind)
{
    return kind->hooks->made_claims != NULL;
}
