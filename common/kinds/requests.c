#include "common/kinds/requests.h"

#include <string.h>

#include "common/base/quantity.h"

/* The requests and limits of a container or a pod, as amounts. */
struct resources {
    json_t *requests;
    json_t *limits;
};

static void resources_clear(struct resources *resources)
{
    json_decref(resources->requests);
    json_decref(resources->limits);
}

#define AUTO_RESOURCES __attribute__((cleanup(resources_clear))) struct resources

enum scrutiny {
    COUNT_ONLY,
    CHECK_BOUNDS, /* What is given lies within its limit and the LimitRanges. */
    CHECK_ALL,    /* Also what the API server asks beyond that. */
};

struct request_rules {
    const json_t *limit_ranges;
    enum scrutiny scrutiny;
};

static json_t *amounts_at(const json_t *owner, const char *path, struct error *err)
{
    json_t *amounts = amounts_parse(jx_get(owner, path), err);
    if (!amounts) {
        error_wrap(err, "%s", path);
    }
    return amounts;
}

static bool resources_read(const json_t *owner, struct resources *resources, struct error *err)
{
    resources->requests = amounts_at(owner, "resources.requests", err);
    resources->limits = resources->requests ? amounts_at(owner, "resources.limits", err) : NULL;
    return resources->limits != NULL;
}

static int64_t amount_of(const json_t *amounts, const char *resource)
{
    return json_integer_value(json_object_get(amounts, resource));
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

static bool check_given(const json_t *amounts, const char *what, const json_t *bounds, struct error *err)
{
    JX_EACH_KEY (bounds, resource, bound) {
        if (!json_object_get(amounts, resource)) {
            return error_set(err, ERROR_INVALID, "the namespace's LimitRange demands a %s %s", resource,
                             what);
        }
    }
    return true;
}

static bool check_ratios(const struct resources *resources, const json_t *item, struct error *err)
{
    JX_EACH_KEY (jx_get(item, "maxLimitRequestRatio"), resource, quantity) {
        int64_t ratio_milli = 0;
        int64_t request = amount_of(resources->requests, resource);
        int64_t limit = amount_of(resources->limits, resource);
        if (quantity_from_json(quantity, QUANTITY_MILLI, &ratio_milli) &&
            (!request || !limit || (double)limit / (double)request * 1000 > (double)ratio_milli)) {
            return error_set(err, ERROR_INVALID,
                             "the namespace's LimitRange demands a %s request, and a limit of at most %g "
                             "times as much",
                             resource, (double)ratio_milli / 1000);
        }
    }
    return true;
}

static bool check_within_limits(const struct resources *resources, struct error *err)
{
    JX_EACH_KEY (resources->limits, resource, limit) {
        int64_t request = amount_of(resources->requests, resource);
        if (request > json_integer_value(limit)) {
            return error_set(err, ERROR_INVALID, "the %s request of %s is above its limit of %s", resource,
                             resource_format(resource, request).text,
                             resource_format(resource, json_integer_value(limit)).text);
        }
    }
    return true;
}

static bool check_items(const struct resources *resources, const json_t *items, enum scrutiny scrutiny,
                        struct error *err)
{
    JX_EACH (items, item) {
        if (!check_bounds(resources->requests, "request", item, err) ||
            !check_bounds(resources->limits, "limit", item, err)) {
            return false;
        }
        if (scrutiny == CHECK_ALL &&
            (!check_given(resources->requests, "request", jx_get(item, "min"), err) ||
             !check_given(resources->limits, "limit", jx_get(item, "max"), err) ||
             !check_ratios(resources, item, err))) {
            return false;
        }
    }
    return true;
}

static bool is_huge_pages(const char *resource)
{
    return text_starts(resource, "hugepages-");
}

bool resource_is_extended(const char *resource)
{
    return strchr(resource, '/') && !strstr(resource, "kubernetes.io/");
}

static bool check_not_overcommitted(const struct resources *resources, struct error *err)
{
    JX_EACH_KEY (resources->requests, resource, request) {
        if ((is_huge_pages(resource) || resource_is_extended(resource)) &&
            !json_equal(request, json_object_get(resources->limits, resource))) {
            return error_set(err, ERROR_INVALID, "the %s request needs a limit of the same amount", resource);
        }
    }
    return true;
}

/* `items` are the LimitRange items for containers. */
static bool container_resources(const json_t *container, const json_t *items, enum scrutiny scrutiny,
                                struct resources *resources, struct error *err)
{
    if (!resources_read(container, resources, err)) {
        return false;
    }
    /* The API server copies limits to requests before LimitRanges are applied. */
    json_object_update_missing(resources->requests, resources->limits);
    JX_EACH (items, item) {
        fill_missing(resources->limits, jx_get(item, "default"));
        fill_missing(resources->requests, jx_get(item, "defaultRequest"));
    }
    json_object_update_missing(resources->requests, resources->limits);
    return scrutiny == COUNT_ONLY ||
           (check_within_limits(resources, err) && check_items(resources, items, scrutiny, err) &&
            (scrutiny != CHECK_ALL || check_not_overcommitted(resources, err)));
}

static bool check_below_pod_limits(const json_t *limits, const json_t *pod_spec, struct error *err)
{
    json_auto_t *most = amounts_parse(jx_get(pod_spec, "resources.limits"), NULL);
    JX_EACH_KEY (most, resource, limit) {
        if (amount_of(limits, resource) > json_integer_value(limit)) {
            return error_set(err, ERROR_INVALID, "the %s limit of %s is above the pod's of %s", resource,
                             resource_format(resource, amount_of(limits, resource)).text,
                             resource_format(resource, json_integer_value(limit)).text);
        }
    }
    return true;
}

/* An init container runs beside the sidecars that precede it, and ends before the next container starts. */
static void add_container(json_t *running, json_t *init_peak, json_t *amounts, bool ends)
{
    if (ends) {
        amounts_add(amounts, running, 1);
        amounts_max(init_peak, amounts);
    } else {
        amounts_add(running, amounts, 1);
    }
}

static bool sum_containers(const json_t *pod_spec, const struct request_rules *rules, struct resources *sum,
                           struct error *err)
{
    json_auto_t *items = range_items(rules->limit_ranges, "Container");
    AUTO_RESOURCES init_peak = {json_object(), json_object()};
    *sum = (struct resources){json_object(), json_object()};
    static const char *const lists[] = {"initContainers", "containers"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        bool is_init = i == 0;
        JX_EACH (jx_get(pod_spec, lists[i]), container) {
            AUTO_RESOURCES own = {0};
            if (!container_resources(container, items, rules->scrutiny, &own, err) ||
                (rules->scrutiny == CHECK_ALL && !is_init &&
                 !check_below_pod_limits(own.limits, pod_spec, err))) {
                return error_wrap(err, "%s[%zu]", lists[i], JX_INDEX(container));
            }
            bool ends = is_init && !jx_is(container, "restartPolicy", "Always");
            add_container(sum->requests, init_peak.requests, own.requests, ends);
            add_container(sum->limits, init_peak.limits, own.limits, ends);
        }
    }
    amounts_max(sum->requests, init_peak.requests);
    amounts_max(sum->limits, init_peak.limits);
    return true;
}

static bool is_pod_level(const char *resource)
{
    return text_is(resource, "cpu") || text_is(resource, "memory") || is_huge_pages(resource);
}

/* The API server gives a pod that has limits its missing requests before any LimitRange applies: what its
 * containers ask themselves, else the limit. Huge pages cannot be overcommitted, so they get the limit. */
static bool pod_level_resources(const json_t *pod_spec, struct resources *pod, struct error *err)
{
    AUTO_RESOURCES written = {0};
    if (!resources_read(pod_spec, pod, err) ||
        (json_object_size(pod->limits) &&
         !sum_containers(pod_spec, &(struct request_rules){0}, &written, err))) {
        return false;
    }
    JX_EACH_KEY (written.requests, resource, request) {
        if (!is_huge_pages(resource) && !json_object_get(pod->requests, resource)) {
            json_object_set(pod->requests, resource, request);
        }
    }
    json_object_update_missing(pod->requests, pod->limits);
    return true;
}

static void override_pod_level(json_t *total, const json_t *pod_amounts)
{
    JX_EACH_KEY (pod_amounts, resource, amount) {
        if (is_pod_level(resource)) {
            json_object_set(total, resource, amount);
        }
    }
}

static bool check_covers(const json_t *pod_requests, const json_t *containers_requests, struct error *err)
{
    JX_EACH_KEY (pod_requests, resource, request) {
        int64_t sum = amount_of(containers_requests, resource);
        if (is_pod_level(resource) && sum > json_integer_value(request)) {
            return error_set(err, ERROR_INVALID, "the %s request of %s is below its containers' of %s",
                             resource, resource_format(resource, json_integer_value(request)).text,
                             resource_format(resource, sum).text);
        }
    }
    return true;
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

/* Turns the containers' sum into the whole pod's. */
static bool apply_pod_level(const struct resources *pod, const struct request_rules *rules,
                            struct resources *total, struct error *err)
{
    bool all = rules->scrutiny == CHECK_ALL;
    if (all && !check_covers(pod->requests, total->requests, err)) {
        return false;
    }
    override_pod_level(total->requests, pod->requests);
    override_pod_level(total->limits, pod->limits);
    json_auto_t *items = range_items(rules->limit_ranges, "Pod");
    struct resources stated = {total->requests, pod->limits};
    return rules->scrutiny == COUNT_ONLY || (check_within_limits(&stated, err) &&
                                             check_items(all ? total : &stated, items, rules->scrutiny, err));
}

static json_t *requests_of(const json_t *pod_spec, const struct request_rules *rules,
                           const json_t *runtime_class, struct error *err)
{
    AUTO_RESOURCES total = {0};
    AUTO_RESOURCES pod = {0};
    if (!sum_containers(pod_spec, rules, &total, err) || !pod_level_resources(pod_spec, &pod, err)) {
        return NULL;
    }
    if (!apply_pod_level(&pod, rules, &total, err)) {
        error_wrap(err, "the pod as a whole");
        return NULL;
    }
    const json_t *own_overhead = jx_get(pod_spec, "overhead");
    json_auto_t *overhead = amounts_parse(
        json_object_size(own_overhead) ? own_overhead : jx_get(runtime_class, "overhead.podFixed"), err);
    if (!overhead) {
        error_wrap(err, "overhead");
        return NULL;
    }
    if (json_object_get(total.requests, "pods")) {
        error_set(err, ERROR_INVALID, "\"pods\" is not a resource that a container can ask for");
        return NULL;
    }
    if (rules->scrutiny != COUNT_ONLY && !check_names(total.requests, err)) {
        return NULL;
    }
    amounts_add(total.requests, overhead, 1);
    return json_incref(total.requests);
}

json_t *pod_requests(const json_t *pod_spec, struct error *err)
{
    return requests_of(pod_spec, &(struct request_rules){0}, NULL, err);
}

static void raise_to(json_t *holder, const json_t *given)
{
    json_auto_t *amounts = amounts_parse(jx_get(holder, "resources.requests"), NULL);
    json_auto_t *others = amounts_parse(given, NULL);
    if (amounts && json_object_size(others)) {
        amounts_max(amounts, others);
        jx_set(holder, "resources.requests", amounts_format(amounts));
    }
}

/* For a container, or for the pod as a whole. */
static void follow_status(json_t *holder, const json_t *status, bool infeasible)
{
    if (infeasible && json_object_size(jx_get(status, "resources.requests"))) {
        jx_set(holder, "resources.requests", NULL);
    }
    raise_to(holder, jx_get(status, "resources.requests"));
    raise_to(holder, jx_get(status, "allocatedResources"));
}

static json_t *with_own_resources(const json_t *holder)
{
    json_t *copy = json_copy((json_t *)holder);
    jx_set(copy, "resources", jx_clone(jx_get(holder, "resources")));
    return copy;
}

json_t *pod_requests_held(const json_t *pod)
{
    static const char *const lists[][2] = {{"containers", "containerStatuses"},
                                           {"initContainers", "initContainerStatuses"}};
    const json_t *status = jx_get(pod, "status");
    bool infeasible =
        jx_is(jx_find(jx_get(status, "conditions"), "type", "PodResizePending"), "reason", "Infeasible");
    if (!json_is_object(jx_get(pod, "spec"))) {
        return NULL;
    }
    json_auto_t *spec = with_own_resources(jx_get(pod, "spec"));
    if (jx_get(spec, "resources.requests")) {
        follow_status(spec, status, infeasible);
    }
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_t *containers = json_array();
        JX_EACH (jx_get(spec, lists[i][0]), container) {
            const json_t *state =
                jx_find(jx_get(status, lists[i][1]), "name", text_or(jx_str(container, "name"), ""));
            json_t *held = state ? with_own_resources(container) : json_incref(container);
            if (state) {
                follow_status(held, state, infeasible);
            }
            json_array_append_new(containers, held);
        }
        jx_set(spec, lists[i][0], containers);
    }
    return pod_requests(spec, NULL);
}

json_t *pod_requests_admitted(const json_t *pod_spec, const json_t *limit_ranges, const json_t *runtime_class,
                              struct error *err)
{
    return requests_of(pod_spec, &(struct request_rules){limit_ranges, CHECK_BOUNDS}, runtime_class, err);
}

json_t *pod_requests_validated(const json_t *pod_spec, const json_t *limit_ranges,
                               const json_t *runtime_class, struct error *err)
{
    return requests_of(pod_spec, &(struct request_rules){limit_ranges, CHECK_ALL}, runtime_class, err);
}
