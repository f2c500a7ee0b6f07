#include "manager/views/views.h"

#include "common/base/object.h"

json_t *view_new(const char *kind, const json_t *object)
{
    return json_pack("{ss ss s{ss ss* ss* ss*}}", "apiVersion", READ_API, "kind", kind, "metadata", "name",
                     object_name(object), "namespace", jx_str(object, "metadata.namespace"), "uid",
                     jx_str(object, "metadata.uid"), "creationTimestamp",
                     jx_str(object, "metadata.creationTimestamp"));
}

void views_reply(struct view_request *request, const char *kind, const char *shown_kind, json_t *views)
{
    json_auto_t *items = views;
    json_t *named = request->name ? jx_find(items, "metadata.name", request->name) : NULL;
    if (!request->name) {
        json_t *list = json_pack("{ss ss+ s{} sO}", "apiVersion", READ_API, "kind", kind, "List", "metadata",
                                 "items", items);
        json_object_update_missing(list, jx_get(request->state, "list"));
        request_reply(request, list);
    } else if (named) {
        request_reply(request, json_incref(named));
    } else {
        request_fail(request, 404, "%s \"%s\" not found", shown_kind, request->name);
    }
}

const struct worker *worker_usable(const struct view_request *request, const char *name, struct error *err)
{
    const struct worker *worker = roster_find(request->readapi->env.roster, name);
    if (worker && worker->api && worker->reachable) {
        return worker;
    }
    error_set(err, ERROR_NOT_SENT, "worker %s %s", name,
              worker ? text_or(worker->unavailable, "cannot be reached") : "is not registered");
    return NULL;
}
