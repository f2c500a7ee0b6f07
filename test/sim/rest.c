#include <stdio.h>
#include <string.h>

#include "test/sim/sim.h"

static void read_query(const char *path, const char *key, char *value, size_t size)
{
    const char *at = strstr(path, key);
    size_t length = 0;
    for (at = at ? at + strlen(key) : ""; *at && *at != '&' && length + 1 < size; at += *at == '%' ? 3 : 1) {
        value[length++] = (char)(*at == '%' ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
    }
}

struct rest_target rest_parse(const char *path)
{
    struct rest_target target = {0};
    read_query(path, "labelSelector=", target.labels, sizeof(target.labels));
    read_query(path, "fieldSelector=", target.fields, sizeof(target.fields));
    AUTO_FREE char *bare = xstrndup(path, strcspn(path, "?"));
    const char *parts[9] = {0};
    char *rest = bare + 1;
    for (size_t i = 0; i + 1 < COUNT_OF(parts) && rest; i++) {
        parts[i] = strsep(&rest, "/");
    }
    bool grouped = text_is(parts[0], "apis");
    const char **tail = parts + 2 + grouped;
    tail += text_is(tail[0], "namespaces") && tail[2] ? 2 : 0;
    if (tail[0]) {
        (void)snprintf(target.resource, sizeof(target.resource), "%s%s%s/%s", parts[1], grouped ? "/" : "",
                       grouped ? parts[2] : "", tail[0]);
        (void)snprintf(target.name, sizeof(target.name), "%s", text_or(tail[1], ""));
        target.status = tail[1] && tail[2];
    }
    return target;
}

static bool terms_hold(const char *selector, const json_t *object,
                       const char *(*read)(const json_t *, const char *))
{
    json_auto_t *terms = *selector ? jx_split(selector) : NULL;
    JX_EACH (terms, term) {
        const char *text = json_string_value(term);
        AUTO_FREE char *key = xstrndup(text, strcspn(text, "!="));
        const char *equals = strchr(text, '=');
        bool matches = equals ? text_is(read(object, key), equals + 1) : read(object, key) != NULL;
        if (matches == (text[strlen(key)] == '!')) {
            return false;
        }
    }
    return true;
}

bool rest_selects(const struct rest_target *target, const json_t *object)
{
    return object && terms_hold(target->labels, object, object_label) &&
           terms_hold(target->fields, object, jx_str);
}

static json_t *group(const char *name, const char *version, const char *resources)
{
    json_auto_t *names = jx_split(resources);
    json_t *list = json_array();
    JX_EACH (names, resource) {
        json_array_append_new(list, json_pack("{sO}", "resource", resource));
    }
    return json_pack("{s{ss} s[{ss so}]}", "metadata", "name", name, "versions", "version", version,
                     "resources", list);
}

static json_t *discovery(const struct server *server, const char *path)
{
    if (has_autoscaler(server) && text_is(path, "/apis/autoscaling.x-k8s.io/v1")) {
        return yaml("resources: [{name: provisioningrequests}]");
    }
    json_t *groups = json_pack("[o]", text_is(path, "/api") ? group("", "v1", "events,namespaces,nodes,pods")
                                                            : group("batch", "v1", "jobs"));
    if (server == &world.manager && text_is(path, "/apis")) {
        json_array_append_new(groups, group("training.volcano.sh", "v1alpha1", "hyperjobs"));
        json_array_append_new(
            groups, group(KUEUE_GROUP, "v1beta2",
                          "workloads,resourceflavors,cohorts,clusterqueues,localqueues,admissionchecks,"
                          "multikueueconfigs,multikueueclusters,provisioningrequestconfigs,topologies,"
                          "workloadpriorityclasses"));
    }
    return json_pack("{ss so}", "kind", "APIGroupDiscoveryList", "items", groups);
}

static bool contradicts(const json_t *stored, const json_t *guards)
{
    const char *uid = jx_str(guards, "uid");
    const char *version = jx_str(guards, "resourceVersion");
    return (uid && !jx_is(stored, "metadata.uid", uid)) ||
           (version && !jx_is(stored, "metadata.resourceVersion", version));
}

static json_t *updated(const json_t *stored, const struct rest_target *target, const char *method,
                       const json_t *body)
{
    json_t *object = jx_clone(text_is(method, "PUT") ? body : stored);
    if (text_is(method, "PATCH")) {
        jx_merge(object, body);
    }
    json_t *status = jx_clone(jx_get(target->status ? object : stored, "status"));
    if (target->status) {
        json_auto_t *sent = object;
        object = jx_clone(stored);
        /* Unlike a custom resource's, a Job's status takes annotations along. */
        if (text_is(target->resource, JOBS)) {
            jx_set(object, "metadata.annotations", jx_ref(jx_get(sent, "metadata.annotations")));
        }
    }
    jx_set(object, "status", status);
    return object;
}

int rest_serve(struct server *server, const char *method, const char *path, const json_t *body,
               json_t **answer)
{
    struct rest_target target = rest_parse(path);
    const json_t *stored =
        server_get(server, target.resource, body && !*target.name ? object_name(body) : target.name);
    if (text_is(method, "POST") && stored) {
        return 409;
    }
    if (!*target.resource) {
        *answer = discovery(server, path);
    } else if (text_is(method, "POST")) {
        json_t *object = jx_clone(body);
        jx_set(object, "status", NULL);
        *answer = jx_ref(server_store(server, target.resource, object));
    } else if (!*target.name) {
        *answer = json_pack("{s[]}", "items");
        JX_EACH_KEY (server_objects(server, target.resource), name, object) {
            if (rest_selects(&target, object)) {
                json_array_append(jx_get(*answer, "items"), object);
            }
        }
    } else if (!stored) {
        return 404;
    } else if (text_is(method, "GET")) {
        *answer = jx_ref(stored);
    } else if (contradicts(stored, jx_get(body, text_is(method, "DELETE") ? "preconditions" : "metadata"))) {
        return 409;
    } else if (text_is(method, "DELETE")) {
        server_delete(server, target.resource, target.name);
        *answer = jx_ref(server_get(server, target.resource, target.name));
    } else {
        json_auto_t *last = jx_ref(stored);
        json_auto_t *wanted = updated(stored, &target, method, body);
        const char *refusal = text_is(target.resource, JOBS) ? job_refusal(stored, wanted) : NULL;
        if (refusal) {
            trace("%s refuses an update of Job %s: %s", server->name, target.name, refusal);
            count("refused updates");
            return 422;
        }
        const json_t *result = server_store(server, target.resource, json_incref(wanted));
        *answer = jx_ref(result ? result : last);
    }
    return 200;
}
