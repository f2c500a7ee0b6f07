#include "manager/hyperjob/parts/bulk.h"

#include <sys/param.h>

#include "common/kinds/size_limits.h"
#include "manager/hyperjob/parts/naming.h"

enum {
    MAX_BYTES = 8 << 20,
    MAX_VALUES = 250000,
    MAX_PLUGIN_BYTES = 4096, /* Each container of each part gets variables from them. */
};

static size_t over_all_parts(const json_t *object, size_t (*size_of)(const json_t *))
{
    size_t size = 0;
    JX_EACH (jx_get(object, "spec.replicatedJobs"), job) {
        size += (size_t)MAX(naming_most_parts(job), 0) * size_of(jx_get(job, "templateSpec"));
    }
    return size;
}

static bool check_sum(const json_t *object, const json_t *old, size_t (*size_of)(const json_t *), size_t most,
                      const char *unit, struct error *err)
{
    size_t size = over_all_parts(object, size_of);
    return size <= most || size <= over_all_parts(old, size_of) ||
           error_set(err, ERROR_INVALID,
                     "spec.replicatedJobs: each templateSpec times its parts comes to %zu %s; the limit is "
                     "%zu. Use fewer parts, or move data to a ConfigMap",
                     size, unit, most);
}

bool hyperjob_check_bulk(const json_t *object, const json_t *old, struct error *err)
{
    size_t plugins = size_in_bytes(jx_get(object, "spec.plugins"));
    if (plugins > MAX_PLUGIN_BYTES && plugins > size_in_bytes(jx_get(old, "spec.plugins"))) {
        return error_set(err, ERROR_INVALID, "spec.plugins: has %zu bytes; the limit is %d", plugins,
                         MAX_PLUGIN_BYTES);
    }
    return size_limits_check(object, old, err) &&
           check_sum(object, old, size_in_values, MAX_VALUES, "JSON values", err) &&
           check_sum(object, old, size_in_bytes, MAX_BYTES, "bytes", err);
}
