#include "manager/queues/quota_check.h"

#include "common/base/quantity.h"
#include "manager/queues/refuse.h"

enum {
    MAX_FLAVORS = 256,
    MAX_RESOURCES = 256,
    MAX_PAIRS_PER_GROUP = 512,
};

struct quota_walk {
    bool is_cohort;
    bool has_parent;
    json_t *resources; /* Those seen so far, as keys. */
    json_t *flavors;
};

/* Puts the enclosing list item before a message that starts with a field. */
static bool inside(struct error *err, const char *list, size_t index)
{
    if (err) {
        struct error inner = *err;
        REFUSE("%s[%zu].%s", list, index, inner.message);
    }
    return false;
}

static bool first_sight(json_t *seen, const char *name)
{
    return !json_object_get(seen, name) && json_object_set_new(seen, name, json_true()) == 0;
}

static bool read_amount(const json_t *quota, const char *field, int64_t *amount, struct error *err)
{
    const json_t *value = jx_get(quota, field);
    if (!quantity_from_json(value, resource_scale(jx_str(quota, "name")), amount) || *amount < 0) {
        AUTO_FREE char *shown = jx_dump(value);
        return REFUSE("%s: %s is not a quantity of 0 or more, such as 8, 500m or 64Gi", field, shown);
    }
    return true;
}

static bool read_limit(const struct quota_walk *walk, const json_t *quota, const char *field, int64_t *amount,
                       struct error *err)
{
    if (!jx_get(quota, field)) {
        return true;
    }
    if (!walk->has_parent) {
        return REFUSE("%s: needs %s", field, walk->is_cohort ? "spec.parentName" : "spec.cohortName");
    }
    return read_amount(quota, field, amount, err);
}

static bool check_quota(const struct quota_walk *walk, const json_t *quota, const char *resource,
                        struct error *err)
{
    if (!jx_is(quota, "name", resource)) {
        return REFUSE("name: must be %s, in the order of coveredResources", resource);
    }
    int64_t nominal = 0;
    int64_t borrowing = 0;
    int64_t lending = 0;
    if (!read_amount(quota, "nominalQuota", &nominal, err) ||
        !read_limit(walk, quota, "borrowingLimit", &borrowing, err) ||
        !read_limit(walk, quota, "lendingLimit", &lending, err)) {
        return false;
    }
    /* A cohort also lends what its children own. */
    return walk->is_cohort || lending <= nominal || REFUSE("lendingLimit: must not exceed nominalQuota");
}

static bool check_flavor(const struct quota_walk *walk, const json_t *flavor, const json_t *covered,
                         struct error *err)
{
    const char *name = text_or(jx_str(flavor, "name"), "");
    if (!text_is_dns_subdomain(name)) {
        return REFUSE("name: \"%s\" is not a valid object name", name);
    }
    if (!first_sight(walk->flavors, name)) {
        return REFUSE("name: flavor %s is listed twice", name);
    }
    const json_t *quotas = jx_get(flavor, "resources");
    if (json_array_size(quotas) != json_array_size(covered)) {
        return REFUSE("resources: needs one entry for each of the %zu coveredResources",
                      json_array_size(covered));
    }
    JX_EACH (quotas, quota) {
        if (!check_quota(walk, quota, json_string_value(json_array_get(covered, JX_INDEX(quota))), err)) {
            return inside(err, "resources", JX_INDEX(quota));
        }
    }
    return true;
}

static bool check_group(const struct quota_walk *walk, const json_t *group, struct error *err)
{
    const json_t *covered = jx_get(group, "coveredResources");
    const json_t *flavors = jx_get(group, "flavors");
    JX_EACH (covered, resource) {
        const char *name = text_or(json_string_value(resource), "");
        if (!text_is_qualified_name(name)) {
            return REFUSE("coveredResources[%zu]: \"%s\" is not a valid resource name", JX_INDEX(resource),
                          name);
        }
        if (!first_sight(walk->resources, name)) {
            return REFUSE("coveredResources[%zu]: %s is listed twice", JX_INDEX(resource), name);
        }
    }
    if (json_array_size(covered) * json_array_size(flavors) > MAX_PAIRS_PER_GROUP) {
        return REFUSE("flavors: flavors times resources must not exceed %d in a group", MAX_PAIRS_PER_GROUP);
    }
    JX_EACH (flavors, flavor) {
        if (!check_flavor(walk, flavor, covered, err)) {
            return inside(err, "flavors", JX_INDEX(flavor));
        }
    }
    return true;
}

bool quota_check(const json_t *object, struct error *err)
{
    json_auto_t *resources = json_object();
    json_auto_t *flavors = json_object();
    bool is_cohort = jx_is(object, "kind", "Cohort");
    const char *parent = jx_str(object, is_cohort ? "spec.parentName" : "spec.cohortName");
    struct quota_walk walk = {is_cohort, text_or(parent, NULL) != NULL, resources, flavors};
    JX_EACH (jx_get(object, "spec.resourceGroups"), group) {
        if (!check_group(&walk, group, err)) {
            return inside(err, "spec.resourceGroups", JX_INDEX(group));
        }
    }
    if (json_object_size(flavors) > MAX_FLAVORS || json_object_size(resources) > MAX_RESOURCES) {
        return REFUSE("spec.resourceGroups: at most %d flavors and %d resources in all", MAX_FLAVORS,
                      MAX_RESOURCES);
    }
    return true;
}

json_t *quota_flavors(const json_t *object)
{
    json_t *names = json_array();
    JX_EACH (jx_get(object, "spec.resourceGroups"), group) {
        JX_EACH (jx_get(group, "flavors"), flavor) {
            json_array_append(names, jx_get(flavor, "name"));
        }
    }
    return names;
}
