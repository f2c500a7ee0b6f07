#include "common/kinds/device_selector.h"

#include "common/kinds/pattern.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    AUTO_FREE char *own = xasprintf("attributes/d/own=%s", text);
    const char *const facts[] = {"driver=sd",
                                 "attributes/d/s=sNVIDIA H100",
                                 "attributes/d/i=i3",
                                 "attributes/d/b=btrue",
                                 "attributes/d/v=v1.2.3",
                                 "capacity/d/q=q80Gi",
                                 own};
    struct device_selector *selector = device_selector_new(text);
    device_selector_may_match(selector, facts, COUNT_OF(facts));
    device_selector_free(selector);
    pattern_matches(text, "NVIDIA H100 80GB HBM3");
    return 0;
}
