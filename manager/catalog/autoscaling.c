#include "manager/catalog/autoscaling.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "common/base/yaml.h"

enum {
    MAX_POOLS = 32,
    MAX_NODES = 100000,
    MAX_TEXT_BYTES = 32768,
};
#define MAX_OVERFLOW_MS (INT64_C(365) * 24 * 3600 * 1000)
#define REFUSE(...) error_set(err, ERROR_INVALID, __VA_ARGS__)

static bool check_taints(const json_t *taints, struct error *err)
{
    if (taints && !json_is_array(taints)) {
        return REFUSE("taints: must be a list of key, value and effect");
    }
    JX_EACH (taints, taint) {
        JX_EACH_KEY (taint, field, given) {
            if (!text_is(field, "key") && !text_is(field, "value") && !text_is(field, "effect")) {
                return REFUSE("taints[%zu].%.80s: is not one of key, value and effect", JX_INDEX(taint),
                              field);
            }
        }
        const json_t *value = jx_get(taint, "value");
        if (!text_is_qualified_name(text_or(jx_str(taint, "key"), "")) ||
            (value && (!json_is_string(value) || !text_is_label_value(json_string_value(value))))) {
            return REFUSE("taints[%zu]: needs a key and a value as on a Node; quote one such as \"true\"",
                          JX_INDEX(taint));
        }
        if (!jx_is(taint, "effect", "NoSchedule") && !jx_is(taint, "effect", "NoExecute") &&
            !jx_is(taint, "effect", "PreferNoSchedule")) {
            return REFUSE("taints[%zu].effect: must be NoSchedule, PreferNoSchedule or NoExecute",
                          JX_INDEX(taint));
        }
    }
    return true;
}

static bool check_labels(const json_t *labels, struct error *err)
{
    if (labels && !json_is_object(labels)) {
        return REFUSE("labels: must be a map");
    }
    JX_EACH_KEY (labels, key, value) {
        if (!json_is_string(value)) {
            return REFUSE("labels[%.80s]: must be text; quote it", key);
        }
    }
    return labels_check(labels, err) || error_wrap(err, "labels");
}

static bool check_pool(const json_t *pool, struct error *err)
{
    json_auto_t *fields = jx_split("flavor,allocatable,maxNodes,labels,taints");
    JX_EACH_KEY (pool, key, value) {
        if (!jx_has(fields, key)) {
            return REFUSE("%.80s: is not one of flavor, allocatable, maxNodes, labels and taints", key);
        }
    }
    int64_t most = jx_int(pool, "maxNodes", -1);
    if (most < 0 || most > MAX_NODES) {
        return REFUSE("maxNodes: must be a number from 0 to %d", MAX_NODES);
    }
    if (jx_get(pool, "flavor") && !text_is_dns_subdomain(text_or(jx_str(pool, "flavor"), ""))) {
        return REFUSE("flavor: must name a ResourceFlavor");
    }
    if (!json_object_size(jx_get(pool, "allocatable"))) {
        return REFUSE("allocatable: must say what one node has, such as {cpu: 94, nvidia.com/gpu: 8}");
    }
    JX_EACH_KEY (jx_get(pool, "allocatable"), resource, amount) {
        if (!text_is_qualified_name(resource)) {
            return REFUSE("allocatable: \"%.80s\" is not a resource; write each as in {cpu: 94}", resource);
        }
    }
    return check_labels(jx_get(pool, "labels"), err) && check_taints(jx_get(pool, "taints"), err);
}

static bool read_pools(const char *text, json_t *pools, struct error *err)
{
    if (strlen(text) > MAX_TEXT_BYTES) {
        return REFUSE("is longer than %d bytes", MAX_TEXT_BYTES);
    }
    json_auto_t *given = yaml_to_json(text, strlen(text), err);
    if (!given) {
        return false;
    }
    if ((!json_is_array(given) && !json_is_null(given)) || json_array_size(given) > MAX_POOLS) {
        return REFUSE("must be a list of at most %d pools, such as [{flavor: spot, allocatable: {cpu: 94}, "
                      "maxNodes: 4}]",
                      MAX_POOLS);
    }
    JX_EACH (given, pool) {
        if (!check_pool(pool, err)) {
            return error_wrap(err, "pool %zu", JX_INDEX(pool));
        }
        json_t *amounts = amounts_parse(jx_get(pool, "allocatable"), err);
        if (!amounts) {
            return error_wrap(err, "pool %zu: allocatable", JX_INDEX(pool));
        }
        json_t *read = json_copy(pool);
        jx_set(read, "allocatable", amounts);
        json_array_append_new(pools, read);
    }
    return true;
}

json_t *node_pools_read(const char *text, struct error *err)
{
    json_auto_t *pools = json_array();
    bool read = !text || read_pools(text, pools, err) || error_wrap(err, "annotation " ANNOTATION_NODE_POOLS);
    return read ? json_incref(pools) : NULL;
}

bool overflow_after_read(const char *text, int64_t *ms, struct error *err)
{
    *ms = 0;
    if (!text_or(text, NULL) || (duration_parse(text, ms) && *ms <= MAX_OVERFLOW_MS)) {
        return true;
    }
    *ms = 0;
    return REFUSE("annotation " ANNOTATION_OVERFLOW_AFTER
                  ": \"%.80s\" is not a duration such as 30m, of a year at most",
                  text);
}
