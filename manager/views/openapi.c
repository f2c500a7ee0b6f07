#include "manager/views/openapi.h"

#include <string.h>

#define V3_ROOT "/openapi/v3"
#define GVK "x-kubernetes-group-version-kind"

struct openapi_document {
    bool v3;
    json_t *paths;
    json_t *schemas;
};

static json_t *gvk_of(const char *api_version, const char *kind)
{
    size_t slash = strcspn(api_version, "/");
    return json_pack("{ss% ss ss}", "group", api_version, slash, "version", api_version + slash + 1, "kind",
                     kind);
}

/* Steals the schema, and returns a new schema that refers to it. */
static json_t *define_kind(struct openapi_document *document, const char *api_version, const char *kind,
                           json_t *schema)
{
    AUTO_FREE char *name = xasprintf("%s.%s", api_version, kind);
    *strchr(name, '/') = '.';
    json_object_update_new(schema,
                           json_pack("{ss sb s[o]}", "type", "object", "x-kubernetes-preserve-unknown-fields",
                                     true, GVK, gvk_of(api_version, kind)));
    json_object_set_new(document->schemas, name, schema);
    return json_pack("{ss+}", "$ref", document->v3 ? "#/components/schemas/" : "#/definitions/", name);
}

static json_t *parameters_of(const struct openapi_document *document, const char *path)
{
    json_t *parameters = json_array();
    for (const char *at = path; (at = strchr(at, '{')); at++) {
        json_t *parameter =
            json_pack("{ss% ss sb}", "name", at + 1, strcspn(at + 1, "}"), "in", "path", "required", true);
        jx_set(parameter, document->v3 ? "schema.type" : "type", json_string("string"));
        json_array_append_new(parameters, parameter);
    }
    return parameters;
}

static void add_path(struct openapi_document *document, const struct resource *resource, bool in_namespace,
                     const char *action, json_t *schema)
{
    int plural = (int)strcspn(resource->name, "/");
    AUTO_FREE char *path =
        xasprintf("/apis/%s%s/%.*s%s%s", resource->api_version, in_namespace ? "/namespaces/{namespace}" : "",
                  plural, resource->name, text_is(action, "get") ? "/{name}" : "", resource->name + plural);
    const char *type = resource->is_text ? "text/plain" : "application/json";
    json_t *answer = document->v3
                         ? json_pack("{ss s{s{sO}}}", "description", "OK", "content", type, "schema", schema)
                         : json_pack("{ss sO}", "description", "OK", "schema", schema);
    json_t *operation =
        json_pack("{ss s{so} so* ss so}", "description", resource->about, "responses", "200", answer,
                  "produces", document->v3 ? NULL : json_pack("[s]", type), "x-kubernetes-action", action,
                  GVK, gvk_of(resource->api_version, resource->kind));
    json_object_set_new(document->paths, path,
                        json_pack("{so so}", "get", operation, "parameters", parameters_of(document, path)));
}

static void add_resource(struct openapi_document *document, const struct resource *resource)
{
    json_auto_t *one = resource->is_text ? json_pack("{ss}", "type", "string")
                                         : define_kind(document, resource->api_version, resource->kind,
                                                       json_pack("{ss}", "description", resource->about));
    if (resource->get) {
        add_path(document, resource, resource->namespaced, "get", one);
    }
    if (!resource->list) {
        return;
    }
    AUTO_FREE char *list_kind = xasprintf("%sList", resource->kind);
    json_auto_t *list =
        define_kind(document, resource->api_version, list_kind,
                    json_pack("{s{s{ss sO}}}", "properties", "items", "type", "array", "items", one));
    add_path(document, resource, false, "list", list);
    if (resource->namespaced) {
        add_path(document, resource, true, "list", list);
    }
}

/* Version 3 for one API, or with NULL version 2 for all. NULL if there is no such API. */
static json_t *describe(const struct resource *resources, size_t count, const char *api_version)
{
    json_auto_t *root =
        json_pack("{ss s{ss ss}}", api_version ? "openapi" : "swagger", api_version ? "3.0.0" : "2.0", "info",
                  "title", "Davit", "version", DAVIT_VERSION);
    struct openapi_document document = {api_version != NULL, jx_object(root, "paths"),
                                        jx_object(root, api_version ? "components.schemas" : "definitions")};
    for (const struct resource *each = resources; each < resources + count; each++) {
        if ((each->get || each->list) && (!api_version || text_is(each->api_version, api_version))) {
            add_resource(&document, each);
        }
    }
    return json_object_size(document.paths) ? json_incref(root) : NULL;
}

static json_t *list_apis(const struct resource *resources, size_t count)
{
    json_t *paths = json_object();
    for (const struct resource *each = resources; each < resources + count; each++) {
        AUTO_FREE char *path = xasprintf("apis/%s", each->api_version);
        json_object_set_new(paths, path, json_pack("{ss+}", "serverRelativeURL", V3_ROOT "/", path));
    }
    return json_pack("{so}", "paths", paths);
}

json_t *openapi_document(const struct resource *resources, size_t count, const char *path)
{
    if (text_is(path, "/openapi/v2")) {
        return describe(resources, count, NULL);
    }
    if (text_is(path, V3_ROOT)) {
        return list_apis(resources, count);
    }
    return text_starts(path, V3_ROOT "/apis/") ? describe(resources, count, path + strlen(V3_ROOT "/apis/"))
                                               : NULL;
}
