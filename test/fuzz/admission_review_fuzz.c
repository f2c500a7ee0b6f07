/* The webhooks' port is open to anyone, so a review need not hold what an API server would send. */
#include <assert.h>

#include "manager/webhook/review.h"
#include "test/unit/observer/scripted_api.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct scripted_api api;
    static struct settings settings;
    static struct catalog *catalog;
    if (!catalog) {
        scripted_init(&api);
        settings_init(&settings);
        settings.copy_dependencies = true;
        catalog = catalog_new(&api.api, discovery_new(&api.api, &api.clock.clock), &settings);
    }
    for (enum review_route route = 0; route < REVIEW_ROUTES; route++) {
        struct review review = {0};
        if (review_decide(catalog, &settings, route, (const char *)data, size, &review)) {
            const json_t *response = jx_get(review.answer, "response");
            assert(jx_true(response, "allowed") ||
                   (jx_str(response, "status.message") && !jx_get(response, "patch")));
            assert(route != REVIEW_VALIDATION || !jx_get(response, "patch"));
            assert(route != REVIEW_ADVICE || (jx_true(response, "allowed") && !jx_get(response, "patch")));
        }
        review_clear(&review);
    }
    return 0;
}
