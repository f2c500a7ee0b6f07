#include "manager/catalog/devices.h"

#include <string.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/device_selector.h"
#include "common/kinds/devices.h"
#include "common/kinds/requests.h"
#include "manager/settings/devices.h"

enum {
    /* Each is an amount of every node that has such devices. */
    MAX_COUNTED_SELECTIONS = 32,
    MAX_SELECTION_BYTES = 4096,
};

void pod_devices_clear(struct pod_devices *devices)
{
    json_decref(devices->quota);
    json_decref(devices->asks);
    json_decref(devices->doubts);
}

static void add_amount(json_t *amounts, const char *name, int64_t count)
{
    json_auto_t *one = json_pack("{sI}", name, (json_int_t)count);
    amounts_add(amounts, one, 1);
}

static bool charge_class(const struct settings *settings, const char *class, int64_t count, json_t *quota,
                         struct error *err)
{
    AUTO_FREE char *resource = xasprintf(DEVICE_CLASS_PREFIX "%s", class);
    const json_t *mapping = device_mapping_of(settings->device_class_mappings, class);
    if (!mapping) {
        return settings_excludes(settings, resource) ||
               error_set(err, ERROR_INVALID,
                         "DeviceClass %s counts for no quota; ask the operator to list it in the manager's "
                         "resources.deviceClassMappings",
                         class);
    }
    if (json_array_size(jx_get(mapping, "sources"))) {
        return error_set(
            err, ERROR_INVALID,
            "the mapping of DeviceClass %s has sources, which Davit does not implement; ask the "
            "operator to remove them from resources.deviceClassMappings, and to give quota in devices",
            class);
    }
    add_amount(quota, jx_str(mapping, "name"), count);
    return true;
}

/* The name of the class that serves a resource, or NULL. */
static const char *class_serving(const struct catalog *catalog, const char *resource)
{
    if (text_starts(resource, DEVICE_CLASS_PREFIX)) {
        return resource + strlen(DEVICE_CLASS_PREFIX);
    }
    json_auto_t *classes =
        resource_is_extended(resource) ? catalog_list(catalog, CATALOG_DEVICE_CLASS, NULL) : NULL;
    const json_t *best = NULL;
    JX_EACH (classes, class) {
        if (jx_is(class, "spec.extendedResourceName", resource) && device_class_is_preferred(class, best)) {
            best = class;
        }
    }
    bool mapped =
        best && device_mapping_of(catalog_settings(catalog)->device_class_mappings, object_name(best));
    return mapped ? object_name(best) : NULL;
}

json_t *catalog_quota_requests(const struct catalog *catalog, const json_t *requests, struct error *err)
{
    const struct settings *settings = catalog_settings(catalog);
    json_auto_t *others = NULL;
    json_auto_t *devices = NULL;
    JX_EACH_KEY (requests, resource, amount) {
        bool may_be_mapped = settings->device_class_mappings || text_starts(resource, DEVICE_CLASS_PREFIX);
        const char *class =
            may_be_mapped && json_integer_value(amount) ? class_serving(catalog, resource) : NULL;
        if (class) {
            others = others ? others : json_copy((json_t *)requests);
            devices = devices ? devices : json_object();
            json_object_del(others, resource);
            charge_class(settings, class, json_integer_value(amount), devices, err);
        }
    }
    json_t *quota = settings_quota_requests(settings, others ? others : requests);
    amounts_add(quota, devices, 1);
    return quota;
}

static int64_t count_of(const json_t *choice)
{
    int64_t count = jx_int(choice, "count", 1);
    return count > 0 ? count : 1;
}

/* Any of its choices may be the one that it gets, so each resource is charged the most that one would take.
 */
static bool charge_request(const struct settings *settings, const json_t *choices, json_t *quota,
                           struct error *err)
{
    json_auto_t *most = json_object();
    if (!json_array_size(choices)) {
        return error_set(err, ERROR_INVALID, "it is of a form that Davit does not know; use exactly");
    }
    JX_EACH (choices, choice) {
        const char *class = text_or(jx_str(choice, "deviceClassName"), "");
        const char *mode = text_or(jx_str(choice, "allocationMode"), "ExactCount");
        json_auto_t *one = json_object();
        if (!charge_class(settings, class, count_of(choice), one, err)) {
            return false;
        }
        if (json_object_size(one) && !text_is(mode, "ExactCount")) {
            return error_set(
                err, ERROR_INVALID,
                "allocationMode %s takes a number of devices that is not known beforehand; create "
                "the template anew with ExactCount and a count",
                mode);
        }
        amounts_max(most, one);
    }
    amounts_add(quota, most, 1);
    return true;
}

static void doubt(struct pod_devices *devices, const json_t *template, const char *what)
{
    json_auto_t *sentence = jx_textf("ResourceClaimTemplate %s %s", object_name(template), what);
    if (!jx_has(devices->doubts, json_string_value(sentence))) {
        json_array_append(devices->doubts, sentence);
    }
}

/* Only the fewest devices of a class that all choices share are sure to be needed. */
static void ask_for_choices(const json_t *template, const json_t *choices, struct pod_devices *devices)
{
    const char *class = text_or(jx_str(choices, "0.deviceClassName"), "");
    int64_t fewest = INT64_MAX;
    JX_EACH (choices, choice) {
        bool alike =
            jx_is(choice, "deviceClassName", class) && !json_array_size(jx_get(choice, "tolerations"));
        fewest = !alike ? 0 : count_of(choice) < fewest ? count_of(choice) : fewest;
    }
    AUTO_FREE char *name = xasprintf(DEVICE_CLASS_PREFIX "%s", class);
    if (fewest) {
        add_amount(devices->asks, name, fewest);
    }
    doubt(devices, template, "has firstAvailable, so only what all its choices need is looked for");
}

static void ask_for_choice(const json_t *template, const json_t *choice, const json_t *counted,
                           struct pod_devices *devices)
{
    json_auto_t *selection = device_selection(choice);
    AUTO_FREE char *name = selection ? device_selection_name(selection) : NULL;
    AUTO_FREE char *class =
        xasprintf(DEVICE_CLASS_PREFIX "%s", text_or(jx_str(choice, "deviceClassName"), ""));
    bool is_counted = name && (!counted || json_object_get(counted, name));
    if (jx_true(choice, "adminAccess")) {
        add_amount(devices->asks, class, 0);
        doubt(devices, template, "has adminAccess, which needs no free device");
        return;
    }
    add_amount(devices->asks, is_counted ? name : class, count_of(choice));
    struct device_selector *selector = device_selector_new(jx_str(selection, "expression"));
    if (!device_selector_is_exact(selector)) {
        doubt(devices, template, "has a selector beyond what Davit understands");
    } else if (name && !is_counted) {
        doubt(devices, template, "has selectors that are too long, or one too many to be counted");
    }
    device_selector_free(selector);
    if (jx_get(choice, "capacity") || jx_is(choice, "allocationMode", "All")) {
        doubt(devices, template, "asks for capacity or for all devices, which is not looked for");
    }
}

static bool add_template(const struct catalog *catalog, const json_t *template, const json_t *counted,
                         struct pod_devices *devices, struct error *err)
{
    bool whole = true;
    JX_EACH (jx_get(template, "spec.spec.devices.requests"), request) {
        json_auto_t *choices = device_choices(request);
        if (whole && !charge_request(catalog_settings(catalog), choices, devices->quota, err)) {
            whole = error_wrap(err, "ResourceClaimTemplate %s, request %s", object_name(template),
                               text_or(jx_str(request, "name"), ""));
        }
        if (json_array_size(choices) == 1) {
            ask_for_choice(template, json_array_get(choices, 0), counted, devices);
        } else if (json_array_size(choices)) {
            ask_for_choices(template, choices, devices);
        }
    }
    if (json_array_size(jx_get(template, "spec.spec.devices.constraints"))) {
        doubt(devices, template, "has constraints, which are not checked");
    }
    return whole;
}

static bool add_claim(const struct catalog *catalog, const char *namespace, const json_t *claim,
                      const json_t *counted, struct pod_devices *devices, struct error *err)
{
    const char *name = text_or(jx_str(claim, "resourceClaimTemplateName"), NULL);
    const json_t *template = catalog_get(catalog, CATALOG_CLAIM_TEMPLATE, namespace, name);
    if (!name) {
        return error_set(
            err, ERROR_INVALID,
            "ResourceClaim %s can be shared with other jobs, so no queue can be charged for it; submit "
            "the job with a resourceClaimTemplateName instead",
            text_or(jx_str(claim, "resourceClaimName"), "\"\""));
    }
    if (!catalog_reads(catalog, CATALOG_CLAIM_TEMPLATE)) {
        return error_set(err, ERROR_INVALID,
                         "ResourceClaimTemplate %s cannot be read; the manager cluster must serve " DEVICE_API
                         ", and Davit's account needs the rights in deploy/manager/rbac.yaml",
                         name);
    }
    if (!template) {
        return error_set(
            err, ERROR_INVALID,
            "ResourceClaimTemplate %s does not exist in namespace %s of the manager cluster; create it", name,
            namespace);
    }
    return add_template(catalog, template, counted, devices, err);
}

bool catalog_pod_devices(const struct catalog *catalog, const char *namespace, const json_t *pod_spec,
                         const json_t *counted, struct pod_devices *devices, struct error *err)
{
    const json_t *claims = jx_get(pod_spec, "resourceClaims");
    bool whole = true;
    if (json_array_size(claims)) {
        *devices = (struct pod_devices){json_object(), json_object(), json_array()};
    }
    JX_EACH (claims, claim) {
        whole &= add_claim(catalog, namespace, claim, counted, devices, whole ? err : NULL);
    }
    return whole;
}

static void add_selections(json_t *list, const json_t *template)
{
    JX_EACH (jx_get(template, "spec.spec.devices.requests"), request) {
        json_auto_t *choices = device_choices(request);
        json_auto_t *selection =
            json_array_size(choices) == 1 ? device_selection(json_array_get(choices, 0)) : NULL;
        AUTO_FREE char *text = selection ? jx_dump(selection) : NULL;
        bool known = false;
        JX_EACH (list, earlier) {
            known = known || json_equal(earlier, selection);
        }
        if (text && !known && strlen(text) <= MAX_SELECTION_BYTES) {
            json_array_append(list, selection);
        }
    }
}

json_t *catalog_device_selections(const struct catalog *catalog)
{
    json_auto_t *templates = catalog_list(catalog, CATALOG_CLAIM_TEMPLATE, NULL);
    json_auto_t *by_namespace = json_object();
    JX_EACH (templates, template) {
        /* A namespace's name has no dot, so it is a path. */
        json_t *list = jx_array(by_namespace, object_namespace(template));
        if (json_array_size(list) < MAX_COUNTED_SELECTIONS) {
            add_selections(list, template);
        }
    }
    json_t *selections = json_object();
    for (size_t round = 0; round < MAX_COUNTED_SELECTIONS; round++) {
        JX_EACH_KEY (by_namespace, namespace, list) {
            json_t *selection = json_array_get(list, round);
            if (selection && json_object_size(selections) < MAX_COUNTED_SELECTIONS) {
                AUTO_FREE char *name = device_selection_name(selection);
                json_object_set(selections, name, selection);
            }
        }
    }
    return selections;
}
