/* The input is a JSON array: an object, and optionally the one that it replaces. */
#include "common/base/names.h"
#include "manager/webhook/admission/admission.h"
#include "manager/webhook/conversion/conversion.h"

static void admit(const json_t *object, const json_t *old, bool is_status)
{
    json_auto_t *edited = json_deep_copy(object);
    json_auto_t *warnings = json_array();
    struct admission admission = {.object = edited, .old = old, .is_status = is_status, .warnings = warnings};
    struct error err = {0};
    admit_queue_object(&admission, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *input = jx_parse((const char *)data, size, NULL);
    const json_t *object = json_array_get(input, 0);
    if (!json_is_object(object)) {
        return 0;
    }
    admit(object, json_array_get(input, 1), false);
    admit(object, json_array_get(input, 1), true);

    json_auto_t *old = conversion_convert(object, KUEUE_GROUP "/v1beta1", NULL);
    json_decref(conversion_convert(old, KUEUE_API, NULL));
    return 0;
}
