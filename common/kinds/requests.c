#include "common/kinds/requests.h"

#include <string.h>

#include "common/base/quantity.h"

/* The requests and limits of a container or a pod, as amounts. */
struct demand {
    json_t *requests;
    json_t *limits;
};

static void demand_clear(struct demand *demand)
{
    json_decref(demand->requests);
    json_decref(demand->limits);
}

#define AUTO_DEMAND __attribute__((cleanup(demand_clear))) struct demand

static json_t *amounts_at(const json_t *owner, const char *path, struct error *err)
{
    json_t *amounts = amounts_parse(jx_get(owner, path), err);
    if (!amounts) {
        error_wrap(err, "%s", path);
    }
    return amounts;
}

static bool demand_read(const json_t *owner, struct demand *demand, struct error *err)
{
    demand->requests = amounts_at(owner, "resources.requests", err);
    demand->limits = demand->requests ? amounts_at(owner, "resources.limits", err) : NULL;
    return demand->limits != NULL;
}

/* A new array of the LimitRange items of one type. */
static json_t *range_items(const json_t *limit_ranges, const char *type)
{
    json_t *items = json_array();
    JX_EACH (limit_ranges, range) {
        JX_EACH (jx_get(range, "spec.limits"), item) {
            if (jx_is(item, "type", type)) {
                json_array_append(items, item);
            }
        }
    }
    return items;
}

static void fill_missing(json_t *amounts, const json_t *resource_list)
{
    json_auto_t *defaults = amounts_parse(resource_list, NULL);
    json_object_update_missing(amounts, defaults);
}

static bool check_bounds(const json_t *amounts, const char *what, const json_t *item, struct error *err)
{
    json_auto_t *least = amounts_parse(jx_get(item, "min"), NULL);
    json_auto_t *most = amounts_parse(jx_get(item, "max"), NULL);
    JX_EACH_KEY (amounts, resource, value) {
        int64_t amount = json_integer_value(value);
        const json_t *min = json_object_get(least, resource);
        const json_t *max = json_object_get(most, resource);
        bool low = min && amount < json_integer_value(min);
        if (low || (max && amount > json_integer_value(max))) {
            return error_set(err, ERROR_INVALID, "the %s %s of %s is %s of %s in the namespace's LimitRange",
                             resource, what, resource_format(resource, amount).text,
                             low ? "below the minimum" : "above the maximum",
                             resource_format(resource, json_integer_value(low ? min : max)).text);
        }
    }
    return true;
}

static bool check_demand(const struct demand *demand, const json_t *items, struct error *err)
{
    JX_EACH_KEY (demand->limits, resource, limit) {
        int64_t request = json_integer_value(json_object_get(demand->requests, resource));
        if (request > json_integer_value(limit)) {
            return error_set(err, ERROR_INVALID, "the %s request of %s is above its limit of %s", resource,
                             resource_format(resource, request).text,
                             resource_format(resource, json_integer_value(limit)).text);
        }
    }
    JX_EACH (items, item) {
        if (!check_bounds(demand->requests, "request", item, err) ||
            !check_bounds(demand->limits, "limit", item, err)) {
            return false;
        }
    }
    return true;
}

/* `items` are the Container LimitRange items, or NULL to count without judging. */
static json_t *container_requests(const json_t *container, const json_t *items, struct error *err)
{
    AUTO_DEMAND demand = {0};
    if (!demand_read(container, &demand, err)) {
        return NULL;
    }
    /* The API server copies limits to requests before LimitRanges are applied. */
    json_object_update_missing(demand.requests, demand.limits);
    JX_EACH (items, item) {
        fill_missing(demand.limits, jx_get(item, "default"));
        fill_missing(demand.requests, jx_get(item, "defaultRequest"));
    }
    json_object_update_missing(demand.requests, demand.limits);
    return !items || check_demand(&demand, items, err) ? json_incref(demand.requests) : NULL;
}

static json_t *containers_requests(const json_t *pod_spec, const json_t *items, struct error *err)
{
    json_auto_t *running = json_object();
    json_auto_t *init_peak = json_object();
    static const char *const lists[] = {"initContainers", "containers"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(pod_spec, lists[i]), container) {
            json_auto_t *requests = container_requests(container, items, err);
            if (!requests) {
                error_wrap(err, "%s[%zu]", lists[i], JX_INDEX(container));
                return NULL;
            }
            if (i == 0 && !jx_is(container, "restartPolicy", "Always")) {
                amounts_add(requests, running, 1);
                amounts_max(init_peak, requests);
            } else {
                amounts_add(running, requests, 1);
            }
        }
    }
    amounts_max(running, init_peak);
    return json_incref(running);
}

static bool is_pod_level(const char *resource)
{
    return text_is(resource, "cpu") || text_is(resource, "memory") || text_starts(resource, "hugepages-");
}

static bool check_names(const json_t *amounts, struct error *err)
{
    JX_EACH_KEY (amounts, resource, amount) {
        if (!is_pod_level(resource) && !text_is(resource, "ephemeral-storage") && !strchr(resource, '/')) {
            return error_set(
                err, ERROR_INVALID,
                "Kubernetes refuses pods that ask for \"%s\"; a device's name needs its vendor's "
                "domain, as in nvidia.com/gpu",
                resource);
        }
    }
    return true;
}

static json_t *requests_of(const json_t *pod_spec, const json_t *container_items, const json_t *pod_items,
                           const json_t *default_overhead, struct error *err)
{
    json_auto_t *total = containers_requests(pod_spec, container_items, err);
    AUTO_DEMAND pod = {0};
    if (!total || !demand_read(pod_spec, &pod, err)) {
        return NULL;
    }
    /* A pod-level limit stands in for the request only where no container asks for the resource, or for huge
     * pages, which cannot be overcommitted. */
    JX_EACH_KEY (pod.limits, resource, limit) {
        if (is_pod_level(resource) &&
            (!json_object_get(total, resource) || text_starts(resource, "hugepages-"))) {
            json_object_set(total, resource, limit);
        }
    }
    JX_EACH_KEY (pod.requests, resource, request) {
        if (is_pod_level(resource)) {
            json_object_set(total, resource, request);
        }
    }
    if (pod_items && !check_demand(&(struct demand){total, pod.limits}, pod_items, err)) {
        error_wrap(err, "the pod as a whole");
        return NULL;
    }
    const json_t *own_overhead = jx_get(pod_spec, "overhead");
    json_auto_t *overhead =
        amounts_parse(json_object_size(own_overhead) ? own_overhead : default_overhead, err);
    if (!overhead) {
        error_wrap(err, "overhead");
        return NULL;
    }
    if (json_object_get(total, "pods")) {
        error_set(err, ERROR_INVALID, "\"pods\" is not a resource that a container can ask for");
        return NULL;
    }
    if (pod_items && !check_names(total, err)) {
        return NULL;
    }
    amounts_add(total, overhead, 1);
    return json_incref(total);
}

json_t *pod_requests(const json_t *pod_spec, struct error *err)
{
    return requests_of(pod_spec, NULL, NULL, NULL, err);
}

json_t *pod_requests_admitted(const json_t *pod_spec, const json_t *limit_ranges, const json_t *runtime_class,
                              struct error *err)
{
    json_auto_t *container_items = range_items(limit_ranges, "Container");
    json_auto_t *pod_items = range_items(limit_ranges, "Pod");
    return requests_of(pod_spec, container_items, pod_items, jx_get(runtime_class, "overhead.podFixed"), err);
}
