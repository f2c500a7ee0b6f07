/* Kinds that an operator describes in the configuration file. The hooks' `data` is that description. */
#include "common/base/object.h"
#include "common/kinds/description.h"
#include "common/kinds/hooks.h"

static bool add_role(const json_t *job, const json_t *set, const char *name, const char *base,
                     struct roles *roles, struct error *err)
{
    struct role *role = roles_add_at(roles, name, job, base, jx_str(set, "templatePath"),
                                     jx_str(set, "countPath"), jx_int(set, "defaultCount", 1), err);
    if (role) {
        role->late = jx_true(set, "late");
        role->ranks.index_label = jx_str(set, "podIndexLabel");
    }
    return role != NULL;
}

static bool add_roles(const json_t *job, const json_t *set, struct roles *roles, struct error *err)
{
    const char *each = jx_str(set, "eachPath");
    if (!each) {
        return (jx_true(set, "optional") && !jx_get(job, jx_str(set, "templatePath"))) ||
               add_role(job, set, text_or(jx_str(set, "name"), "main"), "", roles, err);
    }
    JX_EACH (jx_get(job, each), item) {
        AUTO_FREE char *base = xasprintf("%s.%zu", each, JX_INDEX(item));
        if (!add_role(job, set, jx_str(item, text_or(jx_str(set, "namePath"), "name")), base, roles, err)) {
            return false;
        }
    }
    JX_EACH_KEY (jx_get(job, each), key, item) {
        AUTO_FREE char *base = path_join(each, key);
        if (!add_role(job, set, key, base, roles, err)) {
            return false;
        }
    }
    return true;
}

static bool list_roles(const struct job_kind *kind, const json_t *job,
                       UNUSED const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    JX_EACH (jx_get(kind->hooks->data, "podSets"), set) {
        if (!add_roles(job, set, roles, err)) {
            return false;
        }
    }
    return true;
}

/* A sign is {condition: TYPE}, or {path: status.x, values: [...]}. */
static const char *path_in_status(const json_t *sign)
{
    return jx_str(sign, "path") + sizeof("status");
}

static bool shows(const json_t *status, const json_t *sign)
{
    if (jx_get(sign, "path")) {
        return jx_has(jx_get(sign, "values"), jx_str(status, path_in_status(sign)));
    }
    return condition_true(status, jx_str(sign, "condition"));
}

static void read_state(const struct job_kind *kind, UNUSED const json_t *job, const json_t *status,
                       struct job_state *state)
{
    const json_t *description = kind->hooks->data;
    const json_t *failed = jx_get(description, "failed");
    const json_t *sign = shows(status, failed) ? failed : jx_get(description, "succeeded");
    if (shows(status, sign)) {
        const json_t *condition = condition_find(status, jx_str(sign, "condition"));
        state_finish(state, sign == failed ? JOB_FAILED : JOB_SUCCEEDED,
                     jx_str(condition, "lastTransitionTime"),
                     condition ? jx_str(condition, "reason") : jx_str(status, path_in_status(sign)),
                     jx_str(condition, "message"));
    }
    /* Without a sign of readiness, waiting for one would evict every job. */
    const json_t *ready = jx_get(description, "ready");
    state->pods_ready = !ready || shows(status, ready);
    state->has_pods = shows(status, ready) && state->outcome == JOB_UNFINISHED;
}

static void stop(const struct job_kind *kind, UNUSED const json_t *job, json_t *status, int64_t wall_ms)
{
    const json_t *ready = jx_get(kind->hooks->data, "ready");
    if (jx_get(ready, "path") && shows(status, ready)) {
        jx_set(status, path_in_status(ready), NULL);
    }
    status_withdraw(status, jx_str(ready, "condition"), wall_ms);
}

static bool check_sign(const json_t *description, const char *key, struct error *err)
{
    static const struct description_field fields[] = {
        {"condition", JSON_STRING}, {"path", JSON_STRING}, {"values", JSON_ARRAY}, {0}};
    const json_t *sign = jx_get(description, key);
    if (!sign) {
        return true;
    }
    if (!description_check(sign, fields, err)) {
        return error_wrap(err, "%s", key);
    }
    AUTO_FREE char *path = path_from_field(text_or(jx_str(sign, "path"), ""));
    bool by_path = text_starts(path, "status.") && jx_str(sign, "values.0") && !jx_get(sign, "condition");
    return by_path || (jx_get(sign, "condition") && json_object_size(sign) == 1) ||
           field_error(err, key, "", "give either a condition, or a path under status and its values");
}

static bool check(const json_t *description, struct error *err)
{
    static const struct description_field fields[] = {
        {"group", JSON_STRING, true},
        {"version", JSON_STRING, true},
        {"kind", JSON_STRING, true},
        {"resource", JSON_STRING},
        {"managedByPath", JSON_STRING, true},
        {"ownController", JSON_STRING},
        {"suspendPath", JSON_STRING, true},
        {"ttlPath", JSON_STRING},
        {"editablePaths", JSON_ARRAY},
        {"podSets", JSON_ARRAY, true},
        {"succeeded", JSON_OBJECT, true},
        {"failed", JSON_OBJECT, true},
        {"ready", JSON_OBJECT},
        {0},
    };
    static const struct description_field set_fields[] = {
        {"name", JSON_STRING},          {"eachPath", JSON_STRING},
        {"namePath", JSON_STRING},      {"templatePath", JSON_STRING, true},
        {"countPath", JSON_STRING},     {"defaultCount", JSON_INTEGER},
        {"optional", JSON_TRUE},        {"late", JSON_TRUE},
        {"podIndexLabel", JSON_STRING}, {0},
    };
    if (!description_check(description, fields, err)) {
        return false;
    }
    if (!text_is_dns_subdomain(jx_str(description, "group"))) {
        return field_error(err, "group", "", "must be a DNS name");
    }
    if (!text_is_dns_label(jx_str(description, "version"))) {
        return field_error(err, "version", "", "must be a version such as v1");
    }
    JX_EACH (jx_get(description, "podSets"), set) {
        int64_t count = 0;
        if (!description_check(set, set_fields, err) ||
            !count_read(set, "", "defaultCount", 1, &count, err)) {
            return error_wrap(err, "podSets[%zu]", JX_INDEX(set));
        }
        if (jx_get(set, "podIndexLabel") && !text_is_qualified_name(jx_str(set, "podIndexLabel"))) {
            return error_set(err, ERROR_INVALID, "podSets[%zu]: podIndexLabel: must be a label's key",
                             JX_INDEX(set));
        }
    }
    JX_EACH (jx_get(description, "editablePaths"), path) {
        if (!text_or(json_string_value(path), NULL)) {
            return field_error(err, "editablePaths", "", "must be a list of paths");
        }
    }
    if (!jx_get(description, "podSets.0")) {
        return field_error(err, "podSets", "", "at least one is required");
    }
    return check_sign(description, "succeeded", err) && check_sign(description, "failed", err) &&
           check_sign(description, "ready", err);
}

bool kinds_add(const json_t *description, struct error *err)
{
    if (!check(description, err)) {
        return false;
    }
    const char *name = jx_str(description, "kind");
    AUTO_FREE char *api_version =
        xasprintf("%s/%s", jx_str(description, "group"), jx_str(description, "version"));
    if (kinds_find(api_version, name)) {
        return field_error(err, "kind", "", "%s of %s is already known", name, api_version);
    }
    const json_t *kept = description_keep(description);
    const json_t *editable = jx_get(kept, "editablePaths");
    const char **edit_paths = xcalloc(json_array_size(editable) + 1, sizeof(*edit_paths));
    JX_EACH (editable, path) {
        edit_paths[JX_INDEX(path)] = json_string_value(path);
    }
    struct kind_hooks *hooks = NEW(struct kind_hooks);
    *hooks = (struct kind_hooks){.data = kept,
                                 .own_controller = jx_str(kept, "ownController"),
                                 .ttl_path = jx_str(kept, "ttlPath"),
                                 .edit_paths = edit_paths,
                                 .roles = list_roles,
                                 .state = read_state,
                                 .stop = stop};
    AUTO_FREE char *lower = text_lower(name);
    const char *resource = jx_str(kept, "resource");
    struct job_kind *kind = NEW(struct job_kind);
    *kind = (struct job_kind){.api_version = xstrdup(api_version),
                              .name = jx_str(kept, "kind"),
                              .resource = resource ? resource : xasprintf("%ss", lower),
                              .managed_by_path = jx_str(kept, "managedByPath"),
                              .suspend_path = jx_str(kept, "suspendPath"),
                              .hooks = hooks};
    kinds_register(kind);
    return true;
}
