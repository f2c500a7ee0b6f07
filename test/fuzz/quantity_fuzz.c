#include "common/base/quantity.h"

#include <assert.h>

#include "common/base/alloc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    static const char *const resources[] = {"cpu", "memory", "nvidia.com/gpu"};
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        int64_t amount = 0;
        int64_t again = 0;
        if (quantity_parse(text, resource_scale(resources[i]), &amount)) {
            bool parsed = quantity_parse(resource_format(resources[i], amount).text,
                                         resource_scale(resources[i]), &again);
            assert(parsed && again == amount);
        }
    }
    return 0;
}
