#include "common/base/yaml.h"

#include <math.h>
#include <string.h>
#include <yaml.h>

enum {
    MAX_DEPTH = 100,
    /* Aliases can make a small text stand for a huge value. */
    MAX_VALUES = 500000,
    MAX_TEXT_BYTES = 64 << 20,
};

struct yaml_reader {
    yaml_document_t document;
    size_t values;
    size_t text_bytes;
    struct error *err;
};

static bool is_one_of(const char *text, const char *const *words)
{
    while (*words && !text_is(text, *words)) {
        words++;
    }
    return *words != NULL;
}

static json_t *read_scalar(const yaml_node_t *node)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    static const char *const trues[] = {"true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON", NULL};
    static const char *const falses[] = {"false", "False", "FALSE", "no",  "No",
                                         "NO",    "off",   "Off",   "OFF", NULL};
    const char *text = (const char *)node->data.scalar.value;
    if (node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE) {
        return jx_text(text);
    }
    if (is_one_of(text, nulls)) {
        return json_null();
    }
    if (is_one_of(text, trues) || is_one_of(text, falses)) {
        return json_boolean(is_one_of(text, trues));
    }
    /* Digits that no number would give back, as in a token with leading zeros, stay text. */
    int64_t integer = 0;
    if (text_to_int(text, &integer) && (text[0] != '0' || !text[1])) {
        return json_integer(integer);
    }
    char *end = NULL;
    double real = strtod(text, &end);
    bool is_real = !*end && strchr(text, '.') && !text[strspn(text, "+-.0123456789eE")] && isfinite(real);
    return is_real ? json_real(real) : jx_text(text);
}

static json_t *refuse(struct yaml_reader *reader, const yaml_node_t *node, const char *problem)
{
    error_set(reader->err, ERROR_INVALID, "YAML line %zu: %s", node->start_mark.line + 1, problem);
    return NULL;
}

static json_t *read_node(struct yaml_reader *reader, int index, int depth);

static json_t *read_mapping(struct yaml_reader *reader, const yaml_node_t *node, int depth)
{
    json_auto_t *object = json_object();
    json_auto_t *merged = json_array();
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key = yaml_document_get_node(&reader->document, pair->key);
        if (key->type != YAML_SCALAR_NODE) {
            return refuse(reader, key, "a key must be plain text");
        }
        reader->text_bytes += key->data.scalar.length;
        json_auto_t *value = read_node(reader, pair->value, depth + 1);
        const char *name = (const char *)key->data.scalar.value;
        if (!value) {
            return NULL;
        }
        if (text_is(name, "<<") && key->data.scalar.style == YAML_PLAIN_SCALAR_STYLE) {
            (void)(json_is_array(value) ? json_array_extend(merged, value)
                                        : json_array_append(merged, value));
        } else if (json_object_get(object, name)) {
            return refuse(reader, key, "this key is given twice; keep one");
        } else {
            json_object_set(object, name, value);
        }
    }
    JX_EACH (merged, source) {
        if (json_object_update_missing(object, source) != 0) {
            return refuse(reader, node, "<< must name a mapping");
        }
    }
    return json_incref(object);
}

static json_t *read_node(struct yaml_reader *reader, int index, int depth)
{
    const yaml_node_t *node = yaml_document_get_node(&reader->document, index);
    if (depth > MAX_DEPTH || ++reader->values > MAX_VALUES || reader->text_bytes > MAX_TEXT_BYTES) {
        return refuse(reader, node, "nested too deeply or too large, perhaps through an alias");
    }
    if (node->type == YAML_SCALAR_NODE) {
        reader->text_bytes += node->data.scalar.length;
        return read_scalar(node);
    }
    if (node->type == YAML_MAPPING_NODE) {
        return read_mapping(reader, node, depth);
    }
    json_auto_t *array = json_array();
    for (const yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top;
         item++) {
        if (json_array_append_new(array, read_node(reader, *item, depth + 1)) != 0) {
            return NULL;
        }
    }
    return json_incref(array);
}

static void open_parser(yaml_parser_t *parser, const char *text, size_t length)
{
    if (!yaml_parser_initialize(parser)) {
        out_of_memory();
    }
    yaml_parser_set_input_string(parser, (const unsigned char *)(length ? text : ""), length);
}

/* libyaml loads deep nesting in quadratic time, so it is refused before loading. */
static bool is_shallow(const char *text, size_t length)
{
    __attribute__((cleanup(yaml_parser_delete))) yaml_parser_t parser;
    open_parser(&parser, text, length);
    int depth = 0;
    for (yaml_event_t event;
         depth <= MAX_DEPTH && yaml_parser_parse(&parser, &event) && event.type != YAML_NO_EVENT;) {
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        yaml_event_delete(&event);
    }
    return depth <= MAX_DEPTH;
}

/* What editors and chat programs leave in a file, which libyaml's own words do not name. */
static const char *likely_cause(const char *text, size_t length)
{
    static const char *const causes[][2] = {
        {"```", "; remove the Markdown fence"},
        {"\n\t", "; indent with spaces, not tabs"},
        {"\xc2\xa0", "; replace the non-breaking space with a plain one"},
    };
    for (size_t i = 0; length && i < COUNT_OF(causes); i++) {
        if (memmem(text, length, causes[i][0], strlen(causes[i][0]))) {
            return causes[i][1];
        }
    }
    return "";
}

json_t *yaml_to_json_all(const char *text, size_t length, struct error *err)
{
    if (!is_shallow(text, length)) {
        error_set(err, ERROR_INVALID, "YAML is nested more than %d levels deep", MAX_DEPTH);
        return NULL;
    }
    __attribute__((cleanup(yaml_parser_delete))) yaml_parser_t parser;
    open_parser(&parser, text, length);
    json_auto_t *documents = json_array();
    struct yaml_reader reader = {.err = err};
    while (yaml_parser_load(&parser, &reader.document)) {
        bool ended = !yaml_document_get_root_node(&reader.document);
        json_auto_t *value = ended ? NULL : read_node(&reader, 1, 0);
        yaml_document_delete(&reader.document);
        if (!value) {
            return ended ? json_incref(documents) : NULL;
        }
        if (!json_is_null(value)) {
            json_array_append(documents, value);
        }
    }
    error_set(err, ERROR_INVALID, "YAML line %zu, column %zu: %s%s", parser.problem_mark.line + 1,
              parser.problem_mark.column + 1, text_or(parser.problem, "unreadable"),
              likely_cause(text, length));
    return NULL;
}

json_t *yaml_to_json(const char *text, size_t length, struct error *err)
{
    json_auto_t *documents = yaml_to_json_all(text, length, err);
    if (!documents) {
        return NULL;
    }
    return json_array_size(documents) ? json_incref(json_array_get(documents, 0)) : json_null();
}
