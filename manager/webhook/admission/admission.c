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
