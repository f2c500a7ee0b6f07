#include "manager/webhook/admission/shape.h"

#include <inttypes.h>

#include "common/base/timestamp.h"
#include "manager/queues/refuse.h"

enum {
    MAX_WARNINGS = 16
};

static bool check_object(const struct field_shape *rule, const json_t *value, const char *path,
                         json_t *warnings, struct error *err)
{
    if (!json_is_object(value)) {
        return REFUSE("%s: must be an object", path);
    }
    return !rule->fields || shape_check(rule->fields, value, NULL, path, warnings, err);
}

static bool check_list(const struct field_shape *rule, const json_t *list, const char *path, json_t *warnings,
                       struct error *err)
{
    if (!json_is_array(list) || (int64_t)json_array_size(list) < rule->min ||
        json_array_size(list) > rule->max) {
        return REFUSE("%s: must be a list of %" PRId64 " to %zu items", path, rule->min, rule->max);
    }
    JX_EACH (list, item) {
        AUTO_FREE char *at = xasprintf("%s[%zu]", path, JX_INDEX(item));
        if (rule->type == SHAPE_NAMES && !text_is_dns_subdomain(json_string_value(item))) {
            return REFUSE("%s: must be a valid object name", at);
        }
        if (rule->type == SHAPE_LIST && !check_object(rule, item, at, warnings, err)) {
            return false;
        }
        if (rule->unique && jx_find(list, rule->unique, jx_str(item, rule->unique)) != item) {
            return REFUSE("%s.%s: is the same as an earlier one", at, rule->unique);
        }
    }
    return true;
}

static bool check_text(const struct field_shape *rule, const json_t *value, const char *path,
                       struct error *err)
{
    if (!json_is_string(value)) {
        return REFUSE("%s: must be a string", path);
    }
    json_auto_t *choices = jx_split(rule->choices);
    return !rule->choices || jx_has(choices, json_string_value(value)) ||
           REFUSE("%s: must be one of %s", path, rule->choices);
}

static bool check_value(const struct field_shape *rule, const json_t *value, const char *path,
                        json_t *warnings, struct error *err)
{
    int64_t number = jx_int(value, "", INT64_MIN);
    switch (rule->type) {
    case SHAPE_TEXT:
        return check_text(rule, value, path, err);
    case SHAPE_TIME:
        return timestamp_parse(json_string_value(value)) || REFUSE("%s: must be a time in RFC 3339", path);
    case SHAPE_FLAG:
        return json_is_boolean(value) || REFUSE("%s: must be true or false", path);
    case SHAPE_NUMBER:
        return (number >= rule->min && number <= INT32_MAX) ||
               REFUSE("%s: must be a whole number from %" PRId64 " to %d", path, rule->min, INT32_MAX);
    case SHAPE_OBJECT:
        return check_object(rule, value, path, warnings, err);
    default:
        return check_list(rule, value, path, warnings, err);
    }
}

static bool is_known(const struct field_shape *shape, const char *field)
{
    while (shape->field && !text_is(shape->field, field)) {
        shape++;
    }
    return shape->field != NULL;
}

bool shape_check(const struct field_shape *shape, const json_t *object, const json_t *old, const char *path,
                 json_t *warnings, struct error *err)
{
    for (const struct field_shape *rule = shape; rule->field; rule++) {
        const json_t *value = jx_get(object, rule->field);
        bool absent = !value || json_is_null(value);
        if ((absent && !rule->required) || (old && jx_same_at(old, object, rule->field))) {
            continue;
        }
        AUTO_FREE char *at = xasprintf("%s.%s", path, rule->field);
        if (absent) {
            return REFUSE("%s: must be set", at);
        }
        if (!check_value(rule, value, at, warnings, err)) {
            return false;
        }
    }
    JX_EACH_KEY (object, field, value) {
        if (!is_known(shape, field) && !json_object_get(old, field) &&
            json_array_size(warnings) < MAX_WARNINGS) {
            json_array_append_new(warnings, jx_textf("%s.%s: unknown field", path, field));
        }
    }
    return true;
}
