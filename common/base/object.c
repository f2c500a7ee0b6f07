#include "common/base/object.h"

#include "common/base/timestamp.h"

const char *object_name(const json_t *object)
{
    return text_or(jx_str(object, "metadata.name"), "");
}

const char *object_namespace(const json_t *object)
{
    return text_or(jx_str(object, "metadata.namespace"), "");
}

const char *object_uid(const json_t *object)
{
    return text_or(jx_str(object, "metadata.uid"), "");
}

bool object_deleting(const json_t *object)
{
    return jx_str(object, "metadata.deletionTimestamp") != NULL;
}

char *object_key(const json_t *object)
{
    const char *space = object_namespace(object);
    return xasprintf("%s%s%s", space, *space ? "/" : "", object_name(object));
}

json_t *object_controller(const json_t *object)
{
    JX_EACH (jx_get(object, "metadata.ownerReferences"), owner) {
        if (jx_true(owner, "controller")) {
            return owner;
        }
    }
    return NULL;
}

const char *object_label(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(jx_get(object, "metadata.labels"), key));
}

const char *object_annotation(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(jx_get(object, "metadata.annotations"), key));
}

json_t *object_guarded_patch(const json_t *stored, const json_t *wanted)
{
    if (json_equal(stored, wanted)) {
        return NULL;
    }
    json_t *patch = jx_merge_diff(stored, wanted);
    jx_set(patch, "metadata.resourceVersion", jx_ref(jx_get(stored, "metadata.resourceVersion")));
    return patch;
}

static void set_entry(json_t *object, const char *path, const char *key, const char *value)
{
    if (value) {
        json_object_set_new(jx_object(object, path), key, jx_text(value));
    } else {
        json_object_del(jx_get(object, path), key);
    }
}

void object_set_label(json_t *object, const char *key, const char *value)
{
    set_entry(object, "metadata.labels", key, value);
}

void object_set_annotation(json_t *object, const char *key, const char *value)
{
    set_entry(object, "metadata.annotations", key, value);
}

bool selector_term_matches(const json_t *term, const char *value)
{
    const char *op = jx_str(term, "operator");
    if (text_is(op, "In") || text_is(op, "NotIn")) {
        return jx_has(jx_get(term, "values"), value) == text_is(op, "In");
    }
    if (text_is(op, "Exists") || text_is(op, "DoesNotExist")) {
        return (value != NULL) == text_is(op, "Exists");
    }
    int64_t have = 0;
    int64_t bound = 0;
    if (!text_to_int(value, &have) || !text_to_int(jx_str(term, "values.0"), &bound)) {
        return false;
    }
    return (text_is(op, "Gt") && have > bound) || (text_is(op, "Lt") && have < bound);
}

bool selector_matches(const json_t *selector, const json_t *labels)
{
    JX_EACH_KEY (jx_get(selector, "matchLabels"), key, value) {
        if (!json_equal(value, json_object_get(labels, key))) {
            return false;
        }
    }
    JX_EACH (jx_get(selector, "matchExpressions"), term) {
        if (!selector_term_matches(term, json_string_value(json_object_get(labels, jx_str(term, "key"))))) {
            return false;
        }
    }
    return json_is_object(selector);
}

char *secret_value(const json_t *secret, const char *key)
{
    return base64_decode(text_or(json_string_value(json_object_get(jx_get(secret, "data"), key)), ""), NULL);
}

bool labels_check(const json_t *labels, struct error *err)
{
    JX_EACH_KEY (labels, key, value) {
        if (!text_is_qualified_name(key)) {
            return error_set(err, ERROR_INVALID, "\"%s\" is not a valid label key", key);
        }
        if (!json_is_string(value) || !text_is_label_value(json_string_value(value))) {
            return error_set(err, ERROR_INVALID,
                             "%s needs a string of at most 63 letters, digits, '-', '_' and '.'", key);
        }
    }
    return !labels || json_is_null(labels) || json_is_object(labels) ||
           error_set(err, ERROR_INVALID, "must be a map of labels");
}

static bool selector_term_check(const json_t *term, struct error *err)
{
    const char *op = jx_str(term, "operator");
    bool takes_values = text_is(op, "In") || text_is(op, "NotIn");
    if (!text_is_qualified_name(jx_str(term, "key"))) {
        return error_set(err, ERROR_INVALID, "key is not a valid label key");
    }
    if (!takes_values && !text_is(op, "Exists") && !text_is(op, "DoesNotExist")) {
        return error_set(err, ERROR_INVALID, "operator must be In, NotIn, Exists or DoesNotExist");
    }
    if (takes_values != (json_array_size(jx_get(term, "values")) > 0)) {
        return error_set(err, ERROR_INVALID, "operator %s %s", op,
                         takes_values ? "needs values" : "takes no values");
    }
    JX_EACH (jx_get(term, "values"), value) {
        if (!json_is_string(value) || !text_is_label_value(json_string_value(value))) {
            return error_set(err, ERROR_INVALID, "values[%zu] is not a valid label value", JX_INDEX(value));
        }
    }
    return true;
}

bool selector_check(const json_t *selector, struct error *err)
{
    const json_t *labels = jx_get(selector, "matchLabels");
    const json_t *terms = jx_get(selector, "matchExpressions");
    if (!json_is_object(selector) ||
        json_object_size(selector) != (size_t)(labels != NULL) + (terms != NULL)) {
        return error_set(err, ERROR_INVALID, "may have only matchLabels and matchExpressions");
    }
    if (!labels_check(labels, err)) {
        return error_wrap(err, "matchLabels");
    }
    JX_EACH (terms, term) {
        if (!selector_term_check(term, err)) {
            return error_wrap(err, "matchExpressions[%zu]", JX_INDEX(term));
        }
    }
    return !terms || json_is_null(terms) || json_is_array(terms) ||
           error_set(err, ERROR_INVALID, "matchExpressions: must be a list");
}

json_t *condition_find(const json_t *status, const char *type)
{
    return jx_find(jx_get(status, "conditions"), "type", type);
}

bool condition_true(const json_t *status, const char *type)
{
    return jx_is(condition_find(status, type), "status", "True");
}

int64_t condition_since_ms(const json_t *status, const char *type)
{
    return timestamp_parse(jx_str(condition_find(status, type), "lastTransitionTime"));
}

bool condition_set(json_t *status, const char *type, bool holds, const char *reason, const char *message,
                   int64_t wall_ms)
{
    const char *word = holds ? "True" : "False";
    json_t *condition = condition_find(status, type);
    if (!condition) {
        condition = json_pack("{ss}", "type", type);
        json_array_append_new(jx_array(status, "conditions"), condition);
    }
    json_auto_t *fields =
        json_pack("{ss ss so}", "status", word, "reason", reason, "message", jx_text(text_or(message, "")));
    bool changed = false;
    JX_EACH_KEY (fields, key, value) {
        changed |= !json_equal(value, json_object_get(condition, key));
    }
    if (!jx_is(condition, "status", word)) {
        jx_set(condition, "lastTransitionTime", json_string(timestamp(wall_ms).text));
    }
    json_object_update(condition, fields);
    return changed;
}

bool condition_remove(json_t *status, const char *type)
{
    json_t *conditions = jx_get(status, "conditions");
    JX_EACH (conditions, condition) {
        if (jx_is(condition, "type", type)) {
            json_array_remove(conditions, JX_INDEX(condition));
            return true;
        }
    }
    return false;
}
