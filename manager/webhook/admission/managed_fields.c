#include "manager/webhook/admission/managed_fields.h"

#include <string.h>

static const json_t *entries_of(const json_t *object)
{
    return jx_get(object, "metadata.managedFields");
}

const json_t *managed_entry(const json_t *object, const char *manager, const char *operation)
{
    JX_EACH (entries_of(object), entry) {
        if (jx_is(entry, "manager", manager) && jx_is(entry, "operation", operation) &&
            !jx_get(entry, "subresource")) {
            return entry;
        }
    }
    return NULL;
}

/* *others is set if the entry owns more in the maps on the way, below the top one. */
static bool follow(const json_t *entry, const char *path, bool *others)
{
    const json_t *fields = jx_get(entry, "fieldsV1");
    for (const char *key = path; fields && *key; key += strcspn(key, "."), key += *key == '.') {
        AUTO_FREE char *field = xasprintf("f:%.*s", (int)strcspn(key, "."), key);
        JX_EACH_KEY (key == path ? NULL : fields, name, ignored) {
            *others |= !text_is(name, field) && !text_is(name, ".");
        }
        fields = json_object_get(fields, field);
    }
    return fields != NULL;
}

bool managed_owns(const json_t *entry, const char *path)
{
    bool others = false;
    return follow(entry, path, &others);
}

bool managed_owns_only(const json_t *entry, const char *path)
{
    bool others = false;
    follow(entry, path, &others);
    return !others;
}

bool managed_owns_annotation(const json_t *entry, const char *key)
{
    AUTO_FREE char *field = xasprintf("f:%s", key);
    return json_object_get(jx_get(entry, "fieldsV1.f:metadata.f:annotations"), field) != NULL;
}

bool managed_by_webhook(const json_t *object, const char *path)
{
    JX_EACH (entries_of(object), entry) {
        if (managed_owns(entry, path)) {
            return false;
        }
    }
    return json_array_size(entries_of(object)) && jx_get(object, path);
}

static json_t *entry_names(const json_t *object)
{
    json_t *names = json_object();
    JX_EACH (entries_of(object), entry) {
        AUTO_FREE char *name = xasprintf("%s %s", text_or(jx_str(entry, "operation"), ""),
                                         text_or(jx_str(entry, "manager"), ""));
        if (!jx_get(entry, "subresource")) {
            json_object_set_new(names, name, json_true());
        }
    }
    return names;
}

bool managed_entry_dropped(const json_t *old, const json_t *object)
{
    json_auto_t *before = entry_names(old);
    json_auto_t *after = entry_names(object);
    JX_EACH_KEY (before, name, ignored) {
        if (!json_object_get(after, name)) {
            return true;
        }
    }
    return false;
}
