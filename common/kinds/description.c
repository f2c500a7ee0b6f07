#include "common/kinds/description.h"

#include "common/kinds/roles.h"

static bool has_type(const json_t *value, json_type type)
{
    if (type == JSON_STRING) {
        return text_or(json_string_value(value), NULL) != NULL;
    }
    return type == JSON_TRUE ? json_is_boolean(value) : json_typeof(value) == type;
}

bool description_check(const json_t *description, const struct description_field *fields, struct error *err)
{
    static const char *const type_names[] = {[JSON_OBJECT] = "a map",
                                             [JSON_ARRAY] = "a list",
                                             [JSON_STRING] = "text, and not empty",
                                             [JSON_INTEGER] = "a whole number",
                                             [JSON_TRUE] = "true or false"};
    if (!json_is_object(description)) {
        return error_set(err, ERROR_INVALID, "must be a map");
    }
    AUTO_BUFFER names = {0};
    json_auto_t *unknown = json_copy((json_t *)description);
    for (const struct description_field *field = fields; field->name; field++) {
        buffer_join(&names, ", ", "%s", field->name);
        json_object_del(unknown, field->name);
    }
    if (json_object_size(unknown)) {
        return error_set(err, ERROR_INVALID, "%s: unknown field; the fields are %s",
                         json_object_iter_key(json_object_iter(unknown)), buffer_text(&names));
    }
    for (const struct description_field *field = fields; field->name; field++) {
        const json_t *value = json_object_get(description, field->name);
        if (!value && field->required) {
            return error_set(err, ERROR_INVALID, "%s: is required", field->name);
        }
        if (value && !has_type(value, field->type)) {
            return error_set(err, ERROR_INVALID, "%s: must be %s", field->name, type_names[field->type]);
        }
    }
    return true;
}

static void convert_paths(json_t *value, bool is_path)
{
    if (is_path && json_is_string(value)) {
        AUTO_FREE char *path = path_from_field(json_string_value(value));
        json_string_set(value, path);
    }
    JX_EACH (value, item) {
        convert_paths(item, is_path);
    }
    JX_EACH_KEY (value, key, child) {
        convert_paths(child, text_is(key, "path") || text_ends(key, "Path") || text_ends(key, "Paths"));
    }
}

const json_t *description_keep(const json_t *description)
{
    static json_t *kept;
    if (!kept) {
        kept = json_array();
    }
    json_t *copy = json_deep_copy(description); /* Its strings are edited in place. */
    convert_paths(copy, false);
    json_array_append_new(kept, copy);
    return copy;
}
