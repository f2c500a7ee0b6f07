#include "manager/views/reach_path.h"

#include <string.h>

static json_t *discover(const char *path)
{
    if (text_is(path, "/api")) {
        return json_pack("{ss s[s]}", "kind", "APIVersions", "versions", "v1");
    }
    if (text_is(path, "/apis")) {
        return json_pack("{ss ss s[]}", "apiVersion", "v1", "kind", "APIGroupList", "groups");
    }
    if (text_is(path, "/api/v1")) {
        return json_pack("{ss ss s[{ss ss ss sb s[s]}]}", "kind", "APIResourceList", "groupVersion", "v1",
                         "resources", "name", "pods", "singularName", "pod", "kind", "Pod", "namespaced",
                         true, "verbs", "get");
    }
    return NULL;
}

struct reach_path reach_path_read(const char *rest, const char *verb, const char *namespace)
{
    rest = text_or(rest, "");
    struct reach_path path = {.worker = xstrndup(rest, strcspn(rest, "/"))};
    rest += strlen(path.worker);
    AUTO_FREE char *pods = xasprintf("/api/v1/namespaces/%s/pods/", namespace);
    if (!text_is_dns_subdomain(path.worker)) {
        return path;
    }
    if (!text_starts(rest, pods)) {
        path.discovery = discover(rest);
        path.step = path.discovery ? REACH_DISCOVERY : REACH_NOTHING;
        return path;
    }
    rest += strlen(pods);
    path.pod = xstrndup(rest, strcspn(rest, "/"));
    rest += strlen(path.pod);
    if (text_is_dns_subdomain(path.pod)) {
        path.step = !*rest ? REACH_POD : text_is(rest + 1, verb) ? REACH_STREAM : REACH_NOTHING;
    }
    return path;
}

void reach_path_clear(struct reach_path *path)
{
    free(path->worker);
    free(path->pod);
    json_decref(path->discovery);
}
