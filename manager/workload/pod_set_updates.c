#include "manager/workload/pod_set_updates.h"

#include "manager/workload/workload.h"

static bool agree_on(const json_t *pod_set, const json_t *checks, const char *field, const char *path,
                     struct error *err)
{
    json_auto_t *given = json_object();
    json_object_update(given, jx_get(pod_set, path));
    JX_EACH (checks, check) {
        const json_t *update = jx_find(jx_get(check, "podSetUpdates"), "name", workload_set_name(pod_set));
        JX_EACH_KEY (jx_get(update, field), key, value) {
            const json_t *earlier = json_object_get(given, key);
            if (earlier && !json_equal(earlier, value)) {
                return error_set(
                    err, ERROR_INVALID,
                    "Admission check %s sets %s to \"%.100s\" in the %s of pod set %s, where it is "
                    "\"%.100s\"; remove one of the two, and submit the job again",
                    text_or(jx_str(check, "name"), ""), key, text_or(json_string_value(value), ""), field,
                    workload_set_name(pod_set), text_or(json_string_value(earlier), ""));
            }
            json_object_set(given, key, value);
        }
    }
    return true;
}

bool pod_set_updates_agree(const json_t *pod_sets, const json_t *checks, struct error *err)
{
    JX_EACH (pod_sets, pod_set) {
        if (!agree_on(pod_set, checks, "labels", "template.metadata.labels", err) ||
            !agree_on(pod_set, checks, "annotations", "template.metadata.annotations", err) ||
            !agree_on(pod_set, checks, "nodeSelector", "template.spec.nodeSelector", err)) {
            return false;
        }
    }
    return true;
}

json_t *pod_set_updated_spec(const json_t *pod_set, const json_t *checks)
{
    json_t *spec = jx_ref(jx_get(pod_set, "template.spec"));
    JX_EACH (checks, check) {
        const json_t *update = jx_find(jx_get(check, "podSetUpdates"), "name", workload_set_name(pod_set));
        if (spec && (jx_get(update, "nodeSelector") || jx_get(update, "tolerations"))) {
            json_auto_t *before = spec;
            spec = jx_clone(before);
            json_object_update(jx_object(spec, "nodeSelector"), jx_get(update, "nodeSelector"));
            json_array_extend(jx_array(spec, "tolerations"), jx_get(update, "tolerations"));
        }
    }
    return spec;
}
