/* Applies the operator's exclusions and transformations to a pod's requests. */
#include "manager/settings/settings.h"

#include "common/base/quantity.h"

bool settings_excludes(const struct settings *settings, const char *resource)
{
    JX_EACH (settings->excluded_resource_prefixes, prefix) {
        if (text_starts(resource, json_string_value(prefix))) {
            return true;
        }
    }
    return false;
}

static long double in_units(const char *resource, const json_t *amount)
{
    return (long double)json_integer_value(amount) / (resource_scale(resource) == QUANTITY_MILLI ? 1000 : 1);
}

static int64_t as_amount(const char *resource, long double units)
{
    long double exact = units * (resource_scale(resource) == QUANTITY_MILLI ? 1000 : 1);
    if (exact >= (long double)INT64_MAX) {
        return INT64_MAX;
    }
    /* Rounds up, but not for the error of a binary fraction: quantities end at nine decimals. */
    int64_t whole = (int64_t)exact;
    return whole + (exact - (long double)whole > 1e-10L);
}

static void add_amount(json_t *total, const char *resource, int64_t amount)
{
    int64_t before = json_integer_value(json_object_get(total, resource));
    json_object_set_new(total, resource, json_integer(saturating_add(before, amount)));
}

static void transform(const json_t *rule, const json_t *requests, json_t *counted)
{
    const char *input = jx_str(rule, "input");
    long double units = in_units(input, json_object_get(requests, input));
    const char *multiplier = jx_str(rule, "multiplyBy");
    if (json_object_get(requests, multiplier)) {
        units *= in_units(multiplier, json_object_get(requests, multiplier));
    }
    JX_EACH_KEY (jx_get(rule, "outputs"), output, factor) {
        /* A factor too large for nine decimals has no use for them. */
        int64_t nano = 0;
        int64_t whole = 0;
        quantity_from_json(factor, QUANTITY_NANO, &nano);
        quantity_from_json(factor, QUANTITY_WHOLE, &whole);
        long double product = nano == INT64_MAX ? units * whole : units * nano / 1e9L;
        add_amount(counted, output, as_amount(output, product));
    }
    if (!jx_is(rule, "strategy", "Replace")) {
        add_amount(counted, input, as_amount(input, units));
    }
}

json_t *settings_quota_requests(const struct settings *settings, const json_t *requests)
{
    json_t *counted = json_object();
    JX_EACH_KEY (requests, resource, amount) {
        if (settings_excludes(settings, resource)) {
            continue;
        }
        const json_t *rule = jx_find(settings->resource_transformations, "input", resource);
        if (rule) {
            transform(rule, requests, counted);
        } else {
            add_amount(counted, resource, json_integer_value(amount));
        }
    }
    return counted;
}

json_t *settings_optional_resources(const struct settings *settings, const json_t *requests)
{
    json_t *names = json_array();
    JX_EACH_KEY (requests, resource, amount) {
        const json_t *rule = jx_find(settings->resource_transformations, "input", resource);
        if (settings_excludes(settings, resource) || jx_is(rule, "strategy", "Replace")) {
            json_array_append_new(names, jx_text(resource));
        }
    }
    return names;
}
