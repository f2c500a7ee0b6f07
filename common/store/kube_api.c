#include "common/store/kube_api.h"

#include <string.h>

/* Walks JSON text from `at` to `end`, tracking nesting. Stops early, just past the bracket, on returning to
 * depth 0. */
static const char *walk(const char *at, const char *end, int *depth)
{
    for (; at < end; at++) {
        if (*at == '"') {
            for (at++; at < end && *at != '"'; at++) {
                at += *at == '\\' && at + 1 < end;
            }
            if (at == end) {
                break;
            }
        } else if (*at == '{' || *at == '[') {
            ++*depth;
        } else if ((*at == '}' || *at == ']') && --*depth == 0) {
            return at + 1;
        }
    }
    return end;
}

json_t *kube_parse(const char *text, size_t length, struct error *err)
{
    /* managedFields are half of an object's text and most of its parsing time, so they are cut out first. */
    static const char key[] = ",\"managedFields\":[";
    const char *start = length ? memmem(text, length, key, sizeof(key) - 1) : NULL;
    int depth = 0;
    AUTO_BUFFER rest = {0};
    if (start && walk(text, start, &depth) == start && depth == 2) {
        depth = 0;
        const char *end = walk(start, text + length, &depth);
        buffer_add(&rest, text, (size_t)(start - text));
        buffer_add(&rest, end, (size_t)(text + length - end));
    }
    json_t *object = rest.data ? jx_parse(rest.data, rest.length, err) : jx_parse(text, length, err);
    jx_set(object, "metadata.managedFields", NULL);
    return object;
}

json_t *kube_reply_object(const struct kube_reply *reply)
{
    return reply->err ? NULL : kube_parse(reply->body, reply->length, NULL);
}

char *kube_path(const char *api_version, const char *resource, const char *namespace, const char *name)
{
    struct buffer path = {0};
    buffer_printf(&path, "/%s/%s", strchr(api_version, '/') ? "apis" : "api", api_version);
    if (namespace && *namespace) {
        AUTO_FREE char *escaped = text_url_escape(namespace);
        buffer_printf(&path, "/namespaces/%s", escaped);
    }
    size_t plural = strcspn(resource, "/");
    buffer_printf(&path, "/%.*s", (int)plural, resource);
    if (name && *name) {
        AUTO_FREE char *escaped = text_url_escape(name);
        buffer_printf(&path, "/%s%s", escaped, resource + plural);
    }
    return buffer_take(&path);
}

json_t *kube_delete_options(const char *uid)
{
    json_t *options = json_pack("{ss ss ss}", "apiVersion", "v1", "kind", "DeleteOptions",
                                "propagationPolicy", "Background");
    jx_set(options, "preconditions.uid", jx_text(uid));
    return options;
}

int kube_version_compare(const char *a, const char *b)
{
    /* Within one resource they are decimal integers that only grow, on every server backed by etcd. */
    a = text_or(a, "");
    b = text_or(b, "");
    size_t a_length = strlen(a);
    size_t b_length = strlen(b);
    return a_length == b_length ? strcmp(a, b) : a_length < b_length ? -1 : 1;
}
