#include "manager/settings/devices.h"

#include <string.h>

enum {
    MAX_MAPPINGS = 16,
    MAX_CLASSES = 8,
    MAX_NAME_BYTES = 253,
};

const json_t *device_mapping_of(const json_t *mappings, const char *class)
{
    JX_EACH (mappings, mapping) {
        if (jx_has(jx_get(mapping, "deviceClassNames"), class)) {
            return mapping;
        }
    }
    return NULL;
}

static bool is_name(const char *text)
{
    return text_is_qualified_name(text) && strlen(text) <= MAX_NAME_BYTES;
}

static const char *counter_of(const json_t *mapping)
{
    return jx_str(mapping, "sources.0.counter.name");
}

/* Only mappings that count different counters may share a class. */
static const json_t *earlier_rival(const json_t *mappings, const json_t *mapping, const char *class)
{
    JX_EACH (mappings, other) {
        if (other == mapping) {
            break;
        }
        bool apart =
            counter_of(mapping) && counter_of(other) && !text_is(counter_of(mapping), counter_of(other));
        if (!apart && jx_has(jx_get(other, "deviceClassNames"), class)) {
            return other;
        }
    }
    return NULL;
}

static bool check_classes(const json_t *mappings, const json_t *mapping, struct error *err)
{
    const json_t *classes = jx_get(mapping, "deviceClassNames");
    if (!json_array_size(classes) || json_array_size(classes) > MAX_CLASSES) {
        return error_set(err, ERROR_INVALID, "deviceClassNames: must list 1 to %d DeviceClasses",
                         MAX_CLASSES);
    }
    JX_EACH (classes, item) {
        const char *class = json_string_value(item);
        const json_t *rival = earlier_rival(mappings, mapping, class);
        if (!is_name(class) || jx_find(classes, "", class) != item) {
            return error_set(err, ERROR_INVALID,
                             "deviceClassNames[%zu]: must name a DeviceClass, and each once", JX_INDEX(item));
        }
        if (rival) {
            return error_set(err, ERROR_INVALID, "deviceClassNames[%zu]: %s is already mapped to %s",
                             JX_INDEX(item), class, jx_str(rival, "name"));
        }
    }
    return true;
}

static bool check_mapping(const json_t *mappings, const json_t *mapping, struct error *err)
{
    const char *name = jx_str(mapping, "name");
    if (!is_name(name) || jx_find(mappings, "name", name) != mapping) {
        return error_set(err, ERROR_INVALID, "name: must name a resource that no other mapping has");
    }
    JX_EACH_KEY (mapping, key, value) {
        if (!text_is(key, "name") && !text_is(key, "deviceClassNames") && !text_is(key, "sources")) {
            return error_set(err, ERROR_INVALID, "%s: a mapping has only name, deviceClassNames and sources",
                             key);
        }
    }
    const json_t *sources = jx_get(mapping, "sources");
    if (sources && !json_is_null(sources) && !json_is_array(sources)) {
        return error_set(err, ERROR_INVALID, "sources: must be a list");
    }
    JX_EACH (sources, source) {
        if (!jx_get(source, "counter") == !jx_get(source, "capacity")) {
            return error_set(err, ERROR_INVALID, "sources[%zu]: must have either counter or capacity",
                             JX_INDEX(source));
        }
    }
    return check_classes(mappings, mapping, err);
}

bool device_mappings_check(const json_t *mappings, struct error *err)
{
    if (json_array_size(mappings) > MAX_MAPPINGS) {
        return error_set(err, ERROR_INVALID, "resources.deviceClassMappings: may have at most %d mappings",
                         MAX_MAPPINGS);
    }
    JX_EACH (mappings, mapping) {
        struct error fault = {0};
        if (!check_mapping(mappings, mapping, &fault)) {
            return error_set(err, ERROR_INVALID, "resources.deviceClassMappings[%zu].%s", JX_INDEX(mapping),
                             fault.message);
        }
    }
    return true;
}
