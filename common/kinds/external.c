#include "common/kinds/external.h"

#include <string.h>

#include "common/base/object.h"

static struct job_kind *external;
static size_t external_count;

/* As Kubernetes' own clients guess it. */
static char *plural_of(const char *name)
{
    AUTO_FREE char *lower = text_lower(name);
    if (text_ends(lower, "y")) {
        return xasprintf("%.*sies", (int)strlen(lower) - 1, lower);
    }
    return xasprintf("%s%s", lower, text_ends(lower, "s") ? "es" : "s");
}

void kinds_add_external(const char *api_version, const char *name)
{
    external = xreallocarray(external, external_count + 1, sizeof(*external));
    external[external_count++] = (struct job_kind){
        .api_version = xstrdup(api_version), .name = xstrdup(name), .resource = plural_of(name)};
}

const struct job_kind *job_quota_holder_kind(const json_t *job)
{
    const struct job_kind *known = job_parent_kind(job);
    const json_t *owner = known || !external_count ? NULL : object_controller(job);
    for (size_t i = 0; owner && i < external_count; i++) {
        if (jx_is(owner, "apiVersion", external[i].api_version) && jx_is(owner, "kind", external[i].name)) {
            return &external[i];
        }
    }
    return known;
}
