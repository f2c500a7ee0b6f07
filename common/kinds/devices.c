#include "common/kinds/devices.h"

#include <string.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/device_selector.h"

json_t *device_choices(const json_t *request)
{
    const json_t *choices = jx_get(request, "firstAvailable");
    return json_array_size(choices) ? jx_ref(choices) : json_pack("[O*]", jx_get(request, "exactly"));
}

json_t *device_selection(const json_t *choice)
{
    AUTO_FREE char *expression = device_selectors_join(jx_get(choice, "selectors"));
    json_t *tolerations = jx_get(choice, "tolerations");
    if (!*expression && !json_array_size(tolerations)) {
        return NULL;
    }
    return json_pack("{ss so sO*}", "class", text_or(jx_str(choice, "deviceClassName"), ""), "expression",
                     jx_text(expression), "tolerations", tolerations);
}

char *device_selection_name(const json_t *selection)
{
    AUTO_FREE char *text = jx_dump(selection);
    AUTO_FREE char *digest = text_digest(text, 12);
    return xasprintf(DEVICE_CLASS_PREFIX "%s[%s]", jx_str(selection, "class"), digest);
}

bool device_class_is_preferred(const json_t *class, const json_t *best)
{
    int newer = strcmp(text_or(jx_str(class, "metadata.creationTimestamp"), ""),
                       text_or(jx_str(best, "metadata.creationTimestamp"), ""));
    return !best || newer > 0 || (newer == 0 && strcmp(object_name(class), object_name(best)) < 0);
}

bool devices_yet_to_count(const json_t *table, const char *name)
{
    AUTO_FREE char *class = xstrndup(name, strcspn(name, "["));
    return json_object_get(jx_get(table, "takes"), class) && !json_object_get(jx_get(table, "takes"), name);
}

static void add_asked(json_t *taken, const json_t *table, const char *name, int64_t count,
                      struct error *refusal)
{
    AUTO_FREE char *class = xstrndup(name, strcspn(name, "["));
    const json_t *takes = jx_get(table, "takes");
    const json_t *each = json_object_get(takes, name);
    if (!json_object_get(takes, class)) {
        error_set(refusal, ERROR_INVALID, "it has no DeviceClass %s", class + strlen(DEVICE_CLASS_PREFIX));
    } else if (devices_yet_to_count(table, name)) {
        error_set(refusal, ERROR_INVALID, "it has yet to count the devices that their selectors match");
    }
    amounts_add(taken, each ? each : json_object_get(takes, class), count);
}

json_t *devices_taken(const json_t *table, const json_t *requests, const json_t *asks, struct error *refusal)
{
    const json_t *takes = jx_get(table, "takes");
    if (!json_object_size(takes) && !(takes && json_object_size(asks))) {
        return jx_ref(requests);
    }
    json_t *taken = json_object();
    JX_EACH_KEY (requests, resource, amount) {
        json_auto_t *itself = json_pack("{si}", resource, 1);
        const json_t *each = json_object_get(takes, resource);
        amounts_add(taken, each ? each : itself, json_integer_value(amount));
    }
    JX_EACH_KEY (asks, name, count) {
        add_asked(taken, table, name, json_integer_value(count), refusal);
    }
    return taken;
}
