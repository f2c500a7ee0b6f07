#include "common/controller/kube_api.h"

#include <string.h>

#include "common/base/span.h"

json_t *kube_parse(const char *text, size_t length, struct error *err)
{
    /* managedFields are half of an object's text and most of its parsing time, so they are cut out first. */
    struct span cut = span_member(span_from_member((struct span){text, length}, "metadata"), "managedFields");
    AUTO_BUFFER rest = {0};
    if (cut.length) {
        size_t before = (size_t)(cut.text - text);
        buffer_add(&rest, text, before);
        buffer_add(&rest, "0", 1);
        buffer_add(&rest, cut.text + cut.length, length - before - cut.length);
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
