#include "common/kinds/size_limits.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/map.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/text.h"

/* In the order they are checked: those that name a field come first. */
enum measure {
    CONTAINERS_OF_POD,
    TOLERATIONS,
    COMPONENTS,
    NAMES,
    TERMS,
    LIST_ITEMS,
    EXPRESSIONS,
    SELECTOR_VALUES,
    LABEL_KEYS,
    RESOURCE_NAMES,
    AMOUNTS,
    CONTAINERS,
    PATCHES,
    VALUES,
    MEASURES,
};

static const struct size_limit {
    size_t most;
    const char *what;
    size_t leeway; /* For an object that is stored past the limit, so that it can still be annotated. */
} limits[MEASURES] = {
    [CONTAINERS_OF_POD] = {64, "containers"},
    [TOLERATIONS] = {64, "tolerations"},
    [COMPONENTS] = {64, "components"},
    [NAMES] = {LIMIT_NAMES_IN_LIST, "names"},
    [TERMS] = {1000, "node affinity terms in all"},
    [LIST_ITEMS] = {1000, "items"},
    [EXPRESSIONS] = {2000, "matchExpressions and matchFields of node affinity in all"},
    [SELECTOR_VALUES] = {5000, "values of node affinity in all"},
    [LABEL_KEYS] = {32, "different labels in node selectors and node affinity"},
    [RESOURCE_NAMES] = {32, "different resources"},
    [AMOUNTS] = {8192, "resource requests and limits in all"},
    [CONTAINERS] = {1024, "containers in all"},
    [PATCHES] = {32, "patches of a runtime's jobs in all"},
    [VALUES] = {12000, "JSON values in its spec and metadata", 64},
};

/* The way from the object to a value. */
struct path {
    const struct path *parent;
    const char *key; /* NULL in an array. */
    size_t index;
};

struct extent {
    size_t of[MEASURES];
    char *field[MEASURES]; /* Where it passed its limit, or for a largest where that is. */
    struct map label_keys;
    struct map resources;
};

static void extent_clear(struct extent *extent)
{
    for (size_t i = 0; i < MEASURES; i++) {
        free(extent->field[i]);
    }
    map_clear(&extent->label_keys, NULL);
    map_clear(&extent->resources, NULL);
}

static void write_path(struct buffer *text, const struct path *path)
{
    if (path->parent) {
        write_path(text, path->parent);
    }
    if (path->key) {
        buffer_join(text, ".", "%.63s", path->key);
    } else {
        buffer_printf(text, "[%zu]", path->index);
    }
}

static void name_field(struct extent *extent, enum measure measure, const struct path *path)
{
    AUTO_BUFFER text = {0};
    write_path(&text, path);
    text_replace(&extent->field[measure], text.data);
}

static void note_largest(struct extent *extent, enum measure measure, size_t size, const struct path *path)
{
    if (size > extent->of[measure] && size > limits[measure].most) {
        name_field(extent, measure, path);
    }
    extent->of[measure] = MAX(extent->of[measure], size);
}

static void note_more(struct extent *extent, enum measure measure, size_t more, const struct path *path)
{
    extent->of[measure] += more;
    if (extent->of[measure] > limits[measure].most && !extent->field[measure]) {
        name_field(extent, measure, path);
    }
}

static void note_name(struct extent *extent, enum measure measure, const char *name, const struct path *path)
{
    struct map *seen = measure == LABEL_KEYS ? &extent->label_keys : &extent->resources;
    if (name && !map_get(seen, name)) {
        map_put(seen, name, seen);
        note_more(extent, measure, 1, path);
    }
}

static void note_expressions(struct extent *extent, const json_t *expressions, const struct path *path)
{
    note_more(extent, EXPRESSIONS, json_array_size(expressions), path);
    JX_EACH (expressions, expression) {
        note_more(extent, SELECTOR_VALUES, json_array_size(jx_get(expression, "values")), path);
        note_name(extent, LABEL_KEYS, jx_str(expression, "key"), path);
    }
}

static void note_list(struct extent *extent, const json_t *list, const struct path *path)
{
    const char *key = path->key;
    size_t size = json_array_size(list);
    if (json_is_object(json_array_get(list, 0))) {
        note_largest(extent, LIST_ITEMS, size, path);
    }
    if (text_is(key, "containers") || text_is(key, "initContainers")) {
        note_largest(extent, CONTAINERS_OF_POD, size, path);
        note_more(extent, CONTAINERS, size, path);
    } else if (text_is(key, "tolerations")) {
        note_largest(extent, TOLERATIONS, size, path);
    } else if (text_is(key, "components")) {
        note_largest(extent, COMPONENTS, size, path);
    } else if (text_is(key, "clusterNames")) {
        note_largest(extent, NAMES, size, path);
    } else if (text_is(key, "runtimePatches") || text_is(key, "targetJobs")) {
        note_more(extent, PATCHES, size, path);
    } else if (text_is(key, "nodeSelectorTerms")) {
        note_more(extent, TERMS, size, path);
        JX_EACH (list, term) {
            note_expressions(extent, jx_get(term, "matchExpressions"), path);
            note_expressions(extent, jx_get(term, "matchFields"), path);
        }
    }
}

static void note_map(struct extent *extent, const json_t *map, const struct path *path)
{
    const char *key = path->key;
    bool amounts = text_is(key, "requests") || text_is(key, "limits") || text_is(key, "overhead");
    if (amounts || text_is(key, "nodeSelector")) {
        note_more(extent, AMOUNTS, amounts ? json_object_size(map) : 0, path);
        JX_EACH_KEY (map, name, value) {
            note_name(extent, amounts ? RESOURCE_NAMES : LABEL_KEYS, name, path);
        }
    }
}

static void walk(struct extent *extent, const json_t *value, const struct path *path)
{
    extent->of[VALUES]++;
    if (json_is_array(value)) {
        note_list(extent, value, path);
        JX_EACH (value, item) {
            walk(extent, item, &(struct path){path, NULL, JX_INDEX(item)});
        }
    } else if (json_is_object(value)) {
        note_map(extent, value, path);
        JX_EACH_KEY (value, key, member) {
            walk(extent, member, &(struct path){path, key});
        }
    }
}

static void measure_object(struct extent *extent, const json_t *object)
{
    static const char *const fields[] = {"metadata.labels", "metadata.annotations", "metadata.finalizers",
                                         "metadata.ownerReferences"};
    static const char *const lists[] = {ANNOTATION_CLUSTERS, ANNOTATION_GATED_BY, ANNOTATION_ONCE_TASKS};
    JX_EACH_KEY (object, key, value) {
        if (!text_is(key, "metadata") && !text_is(key, "status")) {
            walk(extent, value, &(struct path){.key = key});
        }
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        walk(extent, jx_get(object, fields[i]), &(struct path){.key = fields[i]});
    }
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t names = 0;
        for (const char *at = object_annotation(object, lists[i]); at; at = strchr(at + (*at == ','), ',')) {
            names++;
        }
        note_largest(extent, NAMES, names,
                     &(struct path){&(struct path){.key = "metadata.annotations"}, lists[i]});
    }
}

bool size_limits_check(const json_t *object, const json_t *old, struct error *err)
{
    __attribute__((cleanup(extent_clear))) struct extent now = {0};
    __attribute__((cleanup(extent_clear))) struct extent before = {0};
    measure_object(&now, object);
    for (size_t i = 0; i < MEASURES; i++) {
        const struct size_limit *limit = &limits[i];
        if (now.of[i] <= limit->most) {
            continue;
        }
        if (old && !before.of[VALUES]) {
            measure_object(&before, old);
        }
        if (before.of[i] <= limit->most || now.of[i] > before.of[i] + limit->leeway) {
            return error_set(err, ERROR_INVALID, "%.300s: has %zu %s; the limit is %zu",
                             text_or(now.field[i], "the object"), now.of[i], limit->what, limit->most);
        }
    }
    return true;
}

size_t size_in_values(const json_t *value)
{
    size_t values = 1;
    JX_EACH (value, item) {
        values += size_in_values(item);
    }
    JX_EACH_KEY (value, key, member) {
        values += size_in_values(member);
    }
    return values;
}

static size_t string_bytes(const char *text, size_t length)
{
    size_t bytes = length + 2;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte < ' ') {
            bytes += byte && strchr("\b\f\n\r\t", byte) ? 1 : 5;
        }
        bytes += byte == '"' || byte == '\\';
    }
    return bytes;
}

size_t size_in_bytes(const json_t *value)
{
    if (json_is_string(value)) {
        return string_bytes(json_string_value(value), json_string_length(value));
    }
    if (!json_object_size(value) && !json_array_size(value)) {
        AUTO_FREE char *text = value ? jx_dump(value) : NULL;
        return text ? strlen(text) : 0;
    }
    /* Each item is followed by a comma or by the closing bracket. */
    size_t bytes = 1;
    JX_EACH (value, item) {
        bytes += size_in_bytes(item) + 1;
    }
    JX_EACH_KEY (value, key, member) {
        bytes += string_bytes(key, strlen(key)) + 1 + size_in_bytes(member) + 1;
    }
    return bytes;
}
