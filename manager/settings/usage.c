/* The options of admission fair sharing. */
#include "manager/settings/reader.h"

enum {
    DEFAULT_SAMPLING_MS = 5 * 60 * 1000
};

void read_usage(struct settings_reader *reader, struct settings *settings)
{
    if (!has_section(reader, "admissionFairSharing")) {
        return;
    }
    int64_t sampling_ms = 0;
    take_duration(reader, "admissionFairSharing.usageSamplingInterval", true, &sampling_ms);
    settings->usage.sampling_ms = sampling_ms ? sampling_ms : DEFAULT_SAMPLING_MS;
    const char *path = "admissionFairSharing.usageHalfLifeTime";
    if (!take_duration(reader, path, true, &settings->usage.half_life_ms)) {
        warn_of_option(reader, path, "is not set, so no usage is remembered; try 168h");
    }

    path = "admissionFairSharing.resourceWeights";
    json_auto_t *weights = take_option(reader, path);
    bool valid = !weights || json_is_object(weights);
    JX_EACH_KEY (weights, resource, weight) {
        valid &= json_is_number(weight) && json_number_value(weight) >= 0;
    }
    if (!valid) {
        refuse_option(reader, path, "must give each resource a number of 0 or more");
    }
    json_decref(settings->usage.resource_weights);
    settings->usage.resource_weights = json_incref(weights);
}
