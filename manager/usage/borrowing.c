#include "manager/usage/borrowing.h"

#include <sys/param.h>

#include "common/base/quantity.h"

static int64_t nominal_in(const json_t *queue, const struct quota_gauge *gauge)
{
    JX_EACH (jx_get(queue, "spec.resourceGroups"), group) {
        const json_t *flavor = jx_find(jx_get(group, "flavors"), "name", gauge->flavor);
        const json_t *quota = jx_find(jx_get(flavor, "resources"), "name", gauge->resource);
        int64_t amount = 0;
        if (quota &&
            quantity_from_json(jx_get(quota, "nominalQuota"), resource_scale(gauge->resource), &amount)) {
            return amount;
        }
    }
    return -1;
}

double gauge_share(const struct quota_gauge *gauge)
{
    return gauge->nominal >= 0 && gauge->held > gauge->nominal
               ? (double)(gauge->held - gauge->nominal) / (double)gauge->held
               : 0;
}

double gauge_reading(const struct quota_gauge *gauge, int64_t wall_ms)
{
    return gauge->borrowed_ms + gauge_share(gauge) * (double)MAX(wall_ms - gauge->at_ms, 0);
}

void gauge_hold(struct quota_gauge *gauge, int64_t change, int64_t wall_ms)
{
    gauge->borrowed_ms = gauge_reading(gauge, wall_ms);
    gauge->at_ms = MAX(gauge->at_ms, wall_ms);
    gauge->held = saturating_add(gauge->held, change);
}

struct quota_gauge *gauge_acquire(struct map *gauges, const char *name, const json_t *queue,
                                  const char *flavor, const char *resource, int64_t wall_ms)
{
    AUTO_FREE char *key = xasprintf("%s %s %s", name, flavor, resource);
    struct quota_gauge *gauge = map_get(gauges, key);
    if (!gauge) {
        gauge = NEW(struct quota_gauge);
        *gauge = (struct quota_gauge){map_put(gauges, key, gauge), xstrdup(name), xstrdup(flavor),
                                      xstrdup(resource), .at_ms = wall_ms};
        gauge->nominal = nominal_in(queue, gauge);
    }
    gauge->users++;
    return gauge;
}

void gauge_release(struct map *gauges, struct quota_gauge *gauge)
{
    if (--gauge->users == 0) {
        map_remove(gauges, gauge->key);
        free(gauge->cluster_queue);
        free(gauge->flavor);
        free(gauge->resource);
        free(gauge);
    }
}

void gauges_set_queue(struct map *gauges, const char *name, const json_t *queue, int64_t wall_ms)
{
    MAP_EACH (gauges, at) {
        struct quota_gauge *gauge = at.value;
        if (text_is(gauge->cluster_queue, name)) {
            gauge_hold(gauge, 0, wall_ms);
            gauge->nominal = nominal_in(queue, gauge);
        }
    }
}
