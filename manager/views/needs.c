/* Finds which of the objects that a new job's pods name are on none of its queue's workers. The webhook asks,
 * and passes the answer on to the submitter. A worker that cannot tell counts as having the object. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/dependencies.h"
#include "manager/views/views.h"

#define ACCEPT_METADATA "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

static void look_next(struct view_request *request);

static void next_object(struct view_request *request)
{
    json_array_remove(jx_get(request->state, "objects"), 0);
    jx_set(request->state, "lacking", NULL);
}

static void warn(struct view_request *request)
{
    const json_t *object = jx_get(request->state, "objects.0");
    AUTO_BUFFER workers = {0};
    JX_EACH (jx_get(request->state, "workers"), worker) {
        buffer_join(&workers, ", ", "%s", json_string_value(worker));
    }
    bool is_service = dependency_kind_of(object) == DEPENDS_ON_SERVICE;
    bool can_copy = request->readapi->env.settings->copy_dependencies;
    json_array_append_new(
        jx_get(request->state, "warnings"),
        jx_textf("no worker has %s %s (%.100s), so %s; create it there%s", jx_str(object, "kind"),
                 jx_str(object, "name"), buffer_text(&workers),
                 is_service ? "the pods' names in that subdomain will not resolve" : "the pods cannot start",
                 can_copy ? ", or have it copied with " ANNOTATION_COPY_DEPENDENCIES : ""));
}

static void on_answer(void *arg, const struct kube_reply *reply)
{
    struct view_request *request = arg;
    request->call = NULL;
    int64_t lacking = jx_int(request->state, "lacking", 0) + 1;
    if (!reply->err || reply->err->code != ERROR_NOT_FOUND) {
        next_object(request);
    } else if ((size_t)lacking < json_array_size(jx_get(request->state, "workers"))) {
        jx_set(request->state, "lacking", json_integer(lacking));
    } else {
        warn(request);
        next_object(request);
    }
    look_next(request);
}

static void look_next(struct view_request *request)
{
    const json_t *object = jx_get(request->state, "objects.0");
    const json_t *name =
        json_array_get(jx_get(request->state, "workers"), (size_t)jx_int(request->state, "lacking", 0));
    const struct worker *worker = name ? worker_usable(request, json_string_value(name), NULL) : NULL;
    if (!object || !worker) {
        request_reply(request, json_pack("{ss ss sO}", "apiVersion", READ_API, "kind", "QueueNeeds",
                                         "warnings", jx_get(request->state, "warnings")));
        return;
    }
    const struct dependency_api *api = &dependency_apis[dependency_kind_of(object)];
    AUTO_FREE char *path =
        kube_path(api->api_version, api->resource, request->namespace, jx_str(object, "name"));
    request->call = kube_call(
        worker->api, &(struct kube_request){.method = "GET", .path = path, .accept = ACCEPT_METADATA},
        on_answer, request);
}

void serve_needs(struct view_request *request)
{
    struct route route = catalog_route(request->readapi->env.catalog, request->namespace, request->name);
    json_auto_t *objects = dependencies_parse(http_query(request->exchange, "objects"));
    json_auto_t *pinned = jx_split(http_query(request->exchange, "workers"));
    if (!route.local_queue) {
        request_fail(request, 404, "LocalQueue \"%s\" not found", request->name);
        return;
    }
    if (json_array_size(objects) > READ_NEEDS_MAX) {
        request_fail(request, 400, "objects: at most %d can be looked for", READ_NEEDS_MAX);
        return;
    }
    /* One that is down takes no job now, and must not silence the warning. */
    json_t *workers = jx_array(request->state, "workers");
    JX_EACH (route.workers, entry) {
        const char *name = json_string_value(entry);
        if (name && (!json_array_size(pinned) || jx_has(pinned, name)) &&
            worker_usable(request, name, NULL)) {
            json_array_append(workers, entry);
        }
    }
    jx_set(request->state, "objects", json_incref(objects));
    jx_set(request->state, "warnings", json_array());
    look_next(request);
}
