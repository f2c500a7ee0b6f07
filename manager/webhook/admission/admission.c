/* What a verdict says besides yes or no. */
#include "manager/webhook/admission/admission.h"

#include <string.h>

#include "common/base/object.h"

void admission_warn(struct admission *admission, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    json_array_append_new(admission->warnings, jx_text(text));
}

void admission_demand(struct admission *admission, const char *verb, const char *group, const char *resource,
                      const char *name)
{
    size_t length = strcspn(resource, "/");
    json_array_append_new(admission->must_access,
                          json_pack("{ss ss ss% ss* ss* ss}", "verb", verb, "group", group, "resource",
                                    resource, length, "subresource",
                                    resource[length] ? resource + length + 1 : NULL, "name", name,
                                    "namespace", object_namespace(admission->object)));
}

/* Steals the question. */
static const json_t *ask(struct admission *admission, const char *key, json_t *question)
{
    json_auto_t *owned = question;
    const json_t *answer = json_object_get(admission->answers, key);
    if (!answer) {
        json_object_set(admission->questions, key, owned);
    }
    return answer;
}

const json_t *admission_may_get(struct admission *admission, const char *resource, const char *name)
{
    AUTO_FREE char *key = xasprintf("get %s/%s", resource, name);
    return ask(admission, key,
               json_pack("{s{ss ss ss ss ss}}", "attributes", "verb", "get", "group", "", "resource",
                         resource, "name", name, "namespace", object_namespace(admission->object)));
}

const json_t *admission_read(struct admission *admission, const char *resource, const char *name)
{
    AUTO_FREE char *path = kube_path("v1", resource, object_namespace(admission->object), name);
    return ask(admission, path, json_pack("{ss}", "path", path));
}
