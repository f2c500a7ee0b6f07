#include "manager/settings/reader.h"

#include "common/base/timestamp.h"

void refuse_option(struct settings_reader *reader, const char *path, const char *complaint)
{
    if (!reader->fault.code) {
        error_set(&reader->fault, ERROR_INVALID, "%s: %s", path, complaint);
    }
}

void warn_of_option(struct settings_reader *reader, const char *path, const char *what)
{
    json_array_append_new(reader->warnings, jx_textf("%s: %s", path, what));
}

json_t *take_option(struct settings_reader *reader, const char *path)
{
    json_t *value = json_incref(jx_get(reader->file, path));
    jx_set(reader->file, path, NULL);
    return json_is_null(value) ? NULL : value;
}

void take_flag(struct settings_reader *reader, const char *path, bool *flag)
{
    json_auto_t *value = take_option(reader, path);
    if (json_is_boolean(value)) {
        *flag = json_is_true(value);
    } else if (value) {
        refuse_option(reader, path, "must be true or false");
    }
}

void take_text(struct settings_reader *reader, const char *path, bool (*valid)(const char *),
               const char *complaint, char **text)
{
    json_auto_t *value = take_option(reader, path);
    if (json_is_string(value) && valid(json_string_value(value))) {
        text_replace(text, json_string_value(value));
    } else if (value) {
        refuse_option(reader, path, complaint);
    }
}

bool take_duration(struct settings_reader *reader, const char *path, bool may_be_zero, int64_t *ms)
{
    json_auto_t *value = take_option(reader, path);
    if (!value) {
        return false;
    }
    int64_t parsed = 0;
    bool bare_zero = jx_int(value, "", -1) == 0;
    if (!bare_zero && (!json_is_string(value) || !duration_parse(json_string_value(value), &parsed))) {
        refuse_option(reader, path, "must be a duration such as 90s or 1h30m");
    } else if (parsed == 0 && !may_be_zero) {
        refuse_option(reader, path, "must be longer than 0");
    } else {
        *ms = parsed;
    }
    return true;
}

void take_number(struct settings_reader *reader, const char *path, int64_t unit, int64_t *number)
{
    json_auto_t *value = take_option(reader, path);
    int64_t given = jx_int(value, "", -1);
    if (given >= 0 && given <= INT32_MAX) {
        *number = given * unit;
    } else if (value) {
        refuse_option(reader, path, "must be a whole number from 0 to 2147483647");
    }
}

void take_list(struct settings_reader *reader, const char *path, json_type item_type, json_t **list)
{
    json_auto_t *value = take_option(reader, path);
    bool valid = json_is_array(value);
    JX_EACH (value, item) {
        valid &= json_typeof(item) == item_type && (item_type != JSON_STRING || *json_string_value(item));
    }
    if (valid) {
        json_decref(*list);
        *list = json_incref(value);
    } else if (value) {
        refuse_option(reader, path,
                      item_type == JSON_STRING ? "must be a list of names" : "must be a list of objects");
    }
}

bool has_section(struct settings_reader *reader, const char *path)
{
    const json_t *section = jx_get(reader->file, path);
    if (section && !json_is_null(section) && !json_is_object(section)) {
        refuse_option(reader, path, "must be a section of options");
    }
    return json_is_object(section);
}
