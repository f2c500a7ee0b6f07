#include "manager/settings/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct settings settings;
    settings_init(&settings);
    json_auto_t *warnings = json_array();
    struct error err = {0};
    if (settings_load(&settings, (const char *)data, size, warnings, &err)) {
        json_auto_t *requests = json_pack("{si sI}", "cpu", 1500, "memory", (json_int_t)INT64_MAX);
        json_decref(settings_quota_requests(&settings, requests));
    }
    settings_clear(&settings);
    return 0;
}
