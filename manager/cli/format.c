#include "manager/cli/format.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/quantity.h"

struct time_text format_age(int64_t seconds)
{
    static const struct {
        int64_t seconds;
        char unit;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && seconds < 2 * units[i].seconds) {
        i++;
    }
    struct time_text age;
    (void)snprintf(age.text, sizeof(age.text), "%" PRId64 "%c", seconds > 0 ? seconds / units[i].seconds : 0,
                   units[i].unit);
    return age;
}

bool resource_counts_as(const char *name, const char *resource)
{
    return text_is(resource, "gpu") ? resource_is_gpu(name) || text_starts(name, "nvidia.com/mig-")
                                    : text_is(name, resource);
}

char *format_share(const json_t *part, const json_t *whole, const char *resource)
{
    size_t sorts = 0;
    JX_EACH_KEY (whole, name, quantity) {
        sorts += resource_counts_as(name, resource);
    }
    struct buffer out = {0};
    JX_EACH_KEY (whole, name, quantity) {
        if (resource_counts_as(name, resource)) {
            bool is_plain = sorts == 1 && !text_starts(name, "nvidia.com/mig-");
            buffer_join(&out, ",", "%s%s%s/%s", is_plain ? "" : name, is_plain ? "" : "=",
                        format_amount(name, resources_amount(part, name)).text,
                        format_amount(name, resources_amount(whole, name)).text);
        }
    }
    return buffer_take(&out);
}

int64_t resources_amount(const json_t *resources, const char *resource)
{
    int64_t total = 0;
    JX_EACH_KEY (resources, name, quantity) {
        int64_t amount = 0;
        if (resource_counts_as(name, resource) &&
            quantity_from_json(quantity, resource_scale(name), &amount)) {
            total = saturating_add(total, amount);
        }
    }
    return total;
}

struct quantity_text format_amount(const char *resource, int64_t amount)
{
    static const char *const suffixes[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi"};
    int64_t unit = text_is(resource, "cpu") ? 1000 : 1;
    size_t power = 0;
    bool is_bytes =
        text_is(resource, "memory") || text_starts(resource, "hugepages-") || text_ends(resource, "storage");
    while (is_bytes && power + 1 < COUNT_OF(suffixes) && amount / unit >= 1024) {
        unit *= 1024;
        power++;
    }
    char fraction[] = {'.', (char)('0' + amount % unit * 10 / unit), 0};
    struct quantity_text shown;
    (void)snprintf(shown.text, sizeof(shown.text), "%" PRId64 "%s%s", amount / unit,
                   fraction[1] == '0' ? "" : fraction, suffixes[power]);
    return shown;
}

char *format_resources(const json_t *resources)
{
    struct buffer out = {0};
    JX_EACH_KEY (resources, name, quantity) {
        buffer_join(&out, ",", "%s=%s", name, text_or(json_string_value(quantity), "?"));
    }
    return buffer_take(&out);
}
