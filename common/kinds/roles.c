#include "common/kinds/roles.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "common/kinds/requests.h"

void roles_clear(struct roles *roles)
{
    ROLES_EACH (roles, role) {
        free(role->name);
        free(role->path);
        free(role->count_path);
        free(role->task_group);
        json_decref(role->template);
    }
    roles->count = 0;
}

char *path_join(const char *base, const char *key)
{
    return xasprintf("%s%s%s", base, *base && *key ? "." : "", key);
}

char *path_from_field(const char *field)
{
    struct buffer path = {0};
    for (field += *field == '.'; *field; field++) {
        if (*field != ']') {
            buffer_add(&path, *field == '[' ? "." : field, 1);
        }
    }
    return buffer_take(&path);
}

bool field_error(struct error *err, const char *base, const char *key, const char *format, ...)
{
    AUTO_FREE char *path = path_join(base, key);
    AUTO_BUFFER field = {0};
    for (const char *step = path; *step;) {
        size_t length = strcspn(step, ".");
        if (strspn(step, "0123456789") == length) {
            buffer_printf(&field, "[%.*s]", (int)length, step);
        } else {
            buffer_join(&field, ".", "%.*s", (int)length, step);
        }
        step += length + (step[length] == '.');
    }
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    return error_set(err, ERROR_INVALID, "%s: %s", buffer_text(&field), message);
}

bool count_read(const json_t *job, const char *base, const char *key, int64_t fallback, int64_t *count,
                struct error *err)
{
    const json_t *value = key ? jx_get(jx_get(job, base), key) : NULL;
    if (!value || json_is_null(value)) {
        *count = fallback;
        return true;
    }
    *count = json_integer_value(value);
    if (!json_is_integer(value) || *count < 0 || *count > ROLE_COUNT_MAX) {
        AUTO_FREE char *shown = jx_dump(value);
        return field_error(err, base, key, "must be a whole number from 0 to %d, not %.40s", ROLE_COUNT_MAX,
                           shown);
    }
    return true;
}

/* Operators allow names, such as "Master" or "gpu_group", that a pod set cannot have. */
static char *pod_set_name(const char *name)
{
    char *fit = text_lower(text_or(name, ""));
    for (char *at = fit; *at; at++) {
        if (!isalnum((unsigned char)*at)) {
            *at = '-';
        }
    }
    return fit;
}

static bool check_template(const char *path, const json_t *template, struct error *err)
{
    if (!json_is_object(template)) {
        return field_error(err, path, "", "a pod template is required");
    }
    const json_t *containers = jx_get(template, "spec.containers");
    if (!json_array_size(containers)) {
        return field_error(err, path, "spec.containers", "at least one container is required");
    }
    static const char *const maps[] = {"metadata", "metadata.labels", "metadata.annotations",
                                       "spec.nodeSelector"};
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        const json_t *map = jx_get(template, maps[i]);
        if (map && !json_is_null(map) && !json_is_object(map)) {
            return field_error(err, path, maps[i], "must be a map");
        }
    }
    struct error cause = {0};
    json_auto_t *requests = pod_requests(jx_get(template, "spec"), &cause);
    return requests || field_error(err, path, "spec", "%s", cause.message);
}

struct role *roles_add(struct roles *roles, const char *name, const char *path, const json_t *template,
                       int64_t count, struct error *err)
{
    AUTO_FREE char *fit = pod_set_name(name);
    if (!check_template(path, template, err)) {
        return NULL;
    }
    if (roles->count == ROLES_MAX) {
        field_error(err, path, "", "a job can have at most %d pod templates", ROLES_MAX);
        return NULL;
    }
    if (count > ROLE_COUNT_MAX) {
        field_error(err, path, "", "%" PRId64 " pods are asked for; the most is %d", count, ROLE_COUNT_MAX);
        return NULL;
    }
    if (!text_is_dns_label(fit)) {
        field_error(err, path, "",
                    "its name \"%s\" must have 1 to 63 characters, and start and end with a letter or digit",
                    text_or(name, ""));
        return NULL;
    }
    ROLES_EACH (roles, other) {
        if (text_is(other->name, fit)) {
            field_error(err, path, "", "its name \"%s\" is already used in this job; rename it", fit);
            return NULL;
        }
    }
    struct role *role = &roles->items[roles->count++];
    *role = (struct role){.name = xstrdup(fit),
                          .path = xstrdup(path),
                          .task_group = xstrdup(fit),
                          .template = jx_ref(template),
                          .count = count,
                          .count_unit = 1,
                          .gang_count = count};
    return role;
}

struct role *roles_add_at(struct roles *roles, const char *name, const json_t *job, const char *base,
                          const char *template_key, const char *count_key, int64_t default_count,
                          struct error *err)
{
    int64_t count = 0;
    if (!count_read(job, base, count_key, default_count, &count, err)) {
        return NULL;
    }
    AUTO_FREE char *path = path_join(base, template_key);
    struct role *role = roles_add(roles, name, path, jx_get(job, path), count, err);
    if (role && count_key) {
        role->count_path = path_join(base, count_key);
    }
    return role;
}
