#include "common/base/timestamp.h"
#include "test/sim/sim.h"

static void drop_reference(void *value)
{
    json_decref(value);
}

void server_clear(struct server *server)
{
    map_clear(&server->resources, drop_reference);
}

json_t *server_objects(struct server *server, const char *resource)
{
    if (!map_get(&server->resources, resource)) {
        map_put(&server->resources, resource, json_object());
    }
    return map_get(&server->resources, resource);
}

/* There is one namespace, so names are keys. */
const json_t *server_get(struct server *server, const char *resource, const char *name)
{
    return json_object_get(server_objects(server, resource), name);
}

static void commit(struct server *server, const char *resource, const json_t *before, const json_t *after)
{
    struct change change = {server, resource, before, after, server->actor};
    link_broadcast(&change);
    server->changed(&change);
}

static json_t *next_version(struct server *server)
{
    return jx_textf("%lld", (long long)++server->version);
}

const json_t *server_store(struct server *server, const char *resource, json_t *object)
{
    json_auto_t *stored = object;
    json_auto_t *before = jx_ref(server_get(server, resource, object_name(object)));
    if (json_equal(before, object)) {
        return before;
    }
    if (!before) {
        jx_set(object, "metadata.uid", jx_textf("%s-%lld", server->name, (long long)server->version));
        jx_set(object, "metadata.creationTimestamp", json_string(timestamp(clock_wall_ms(&sim_clock)).text));
    }
    bool respecified =
        !before || (jx_get(object, "spec") && !json_equal(jx_get(before, "spec"), jx_get(object, "spec")));
    jx_set(object, "metadata.generation",
           json_integer(jx_int(before, "metadata.generation", 0) + respecified));
    jx_set(object, "metadata.resourceVersion", next_version(server));
    json_object_set(server_objects(server, resource), object_name(object), object);
    if (object_deleting(object) && !json_array_size(jx_get(object, "metadata.finalizers")) &&
        !jx_int(object, "metadata.deletionGracePeriodSeconds", 0)) {
        json_object_del(server_objects(server, resource), object_name(object));
        commit(server, resource, before, NULL);
        return NULL;
    }
    commit(server, resource, before, object);
    return stored;
}

void server_put(struct server *server, const char *api_version, const char *kind, const char *plural,
                const char *name, json_t *object)
{
    AUTO_FREE char *resource = xasprintf("%s/%s", api_version, plural);
    jx_set(object, "apiVersion", json_string(api_version));
    jx_set(object, "kind", json_string(kind));
    jx_set(object, "metadata.name", json_string(name));
    server_store(server, resource, object);
}

void server_patch(struct server *server, const char *resource, const char *name, json_t *patch)
{
    json_t *object = jx_clone(server_get(server, resource, name));
    if (object) {
        jx_merge(object, patch);
        server_store(server, resource, object);
    }
    json_decref(patch);
}

void server_delete(struct server *server, const char *resource, const char *name)
{
    const json_t *object = server_get(server, resource, name);
    bool has_kubelet = jx_get(object, "spec.nodeName") && pod_lives(object);
    json_int_t grace_s = has_kubelet ? jx_int(object, "spec.terminationGracePeriodSeconds", 30) : 0;
    if (!object_deleting(object)) {
        server_patch(server, resource, name,
                     json_pack("{s{ss sI}}", "metadata", "deletionTimestamp",
                               timestamp(clock_wall_ms(&sim_clock) + grace_s * 1000).text,
                               "deletionGracePeriodSeconds", grace_s));
    }
}
