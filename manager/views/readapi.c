/* The table of resources, and the routing and discovery that follow from it. */
#include <string.h>

#include "manager/views/openapi.h"
#include "manager/views/request.h"

static const struct resource resources[] = {
    {READ_API, "workerviews", "WorkerView", false, serve_workers, serve_workers,
     "A worker cluster: its state, its room and what it can run."},
    {READ_API, "workerviews/nodes", "WorkerNodes", false, serve_nodes,
     .about = "A worker's used, free, held and set-aside GPUs, by rack and node."},
    {READ_API, "quotaviews", "QuotaView", false, serve_quotas, serve_quotas,
     "A cohort or ClusterQueue, named KIND.NAME in lower case: its parent, its quota and what it uses."},
    {READ_API, "queueviews", "QueueView", true, serve_queues, serve_queues,
     "A LocalQueue: its state, its quota and its workers."},
    {READ_API, "queueviews/trial", "QueueTrial", true, serve_trial,
     .about = "Whether each worker of a queue would take a Job in its namespace."},
    {READ_API, "queueviews/needs", "QueueNeeds", true, serve_needs,
     .about = "Which of some objects are on none of a queue's workers. The manager's webhook asks this."},
    {READ_API, "usageviews", "UsageView", true, .list = serve_usage,
     .about = "The resource-hours that jobs have used. The list takes since, until and by."},
    {READ_API, "jobviews", "JobView", true, serve_job, serve_jobs,
     "A job of any kind, named KIND.NAME in lower case: where it runs, or why it waits."},
    {READ_API, "jobviews/pods", "JobPods", true, serve_pods,
     .about = "A job's Pods, as its workers have them."},
    /* The API server sets no deadline for subresources of these three names. */
    {READ_API, "jobviews/exec", "JobView", true, serve_reach,
     .about = "Runs a command in one of a job's containers.", .is_text = true, .reaches = true},
    {READ_API, "jobviews/portforward", "JobView", true, serve_reach,
     .about = "Connects to ports of one of a job's Pods.", .is_text = true, .reaches = true},
    {READ_API, "jobviews/log", "JobView", true, serve_log, .about = "The log of one of a job's containers.",
     .is_text = true},
    {VISIBILITY_API, "clusterqueues", "ClusterQueue", false},
    {VISIBILITY_API, "clusterqueues/pendingworkloads", "PendingWorkloadsSummary", false, serve_pending,
     .about = "The Workloads that wait in a queue, in order."},
    {VISIBILITY_API, "localqueues", "LocalQueue", true},
    {VISIBILITY_API, "localqueues/pendingworkloads", "PendingWorkloadsSummary", true, serve_pending,
     .about = "The Workloads that wait in a queue, in order."},
};

static json_t *describe_group(const char *api_version)
{
    const char *slash = strchr(api_version, '/');
    json_auto_t *version = json_pack("{ss ss}", "groupVersion", api_version, "version", slash + 1);
    return json_pack("{ss ss ss% s[O] sO}", "apiVersion", "v1", "kind", "APIGroup", "name", api_version,
                     (size_t)(slash - api_version), "versions", version, "preferredVersion", version);
}

static json_t *describe_version(const char *api_version)
{
    json_t *list =
        json_pack("{ss ss ss}", "apiVersion", "v1", "kind", "APIResourceList", "groupVersion", api_version);
    for (const struct resource *each = resources; each < resources + COUNT_OF(resources); each++) {
        if (!text_is(each->api_version, api_version)) {
            continue;
        }
        AUTO_FREE char *singular = text_lower(strchr(each->name, '/') ? "" : each->kind);
        json_t *verbs = jx_split(each->reaches ? "create,get"
                                 : each->list  ? (each->get ? "get,list" : "list")
                                 : each->get   ? "get"
                                               : "");
        json_array_append_new(jx_array(list, "resources"),
                              json_pack("{ss ss ss sb so}", "name", each->name, "singularName", singular,
                                        "kind", each->kind, "namespaced", each->namespaced, "verbs", verbs));
    }
    return list;
}

/* NULL unless the path is one of discovery or OpenAPI. */
static json_t *discover(const char *path)
{
    if (text_is(path, "/apis")) {
        return json_pack("{ss ss s[oo]}", "apiVersion", "v1", "kind", "APIGroupList", "groups",
                         describe_group(READ_API), describe_group(VISIBILITY_API));
    }
    if (text_is(path, "/apis/" READ_GROUP) || text_is(path, "/apis/" VISIBILITY_GROUP)) {
        return describe_group(text_ends(path, READ_GROUP) ? READ_API : VISIBILITY_API);
    }
    if (text_is(path, "/apis/" READ_API) || text_is(path, "/apis/" VISIBILITY_API)) {
        return describe_version(path + strlen("/apis/"));
    }
    return openapi_document(resources, COUNT_OF(resources), path);
}

/* RBAC was applied to the API server's reading of the path, so anything but its plainest form is refused:
 * /apis/GROUP/VERSION[/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]]. Only a subresource that reaches
 * has more, which RBAC takes for the same. The words point into `path`. */
static const struct resource *resolve(char *path, const char **namespace, const char **name, char **rest)
{
    const char *words[9] = {0};
    size_t count = 0;
    for (*rest = path + 1; *rest && count < COUNT_OF(words) - 1; count++) {
        if (!*(words[count] = strsep(rest, "/"))) {
            return NULL;
        }
    }
    size_t at = text_is(words[3], "namespaces") ? 5 : 3;
    if (!text_is(words[0], "apis") || count <= at || count > at + 3) {
        return NULL;
    }
    *namespace = at == 5 ? words[4] : NULL;
    *name = words[at + 1];
    AUTO_FREE char *api_version = xasprintf("%s/%s", words[1], words[2]);
    AUTO_FREE char *wanted =
        xasprintf("%s%s%s", words[at], words[at + 2] ? "/" : "", text_or(words[at + 2], ""));
    for (const struct resource *each = resources; each < resources + COUNT_OF(resources); each++) {
        bool in_scope = *namespace ? each->namespaced : !each->namespaced || !*name;
        if (text_is(each->api_version, api_version) && text_is(each->name, wanted) && in_scope &&
            (*name ? each->get : each->list) && (!*rest || each->reaches)) {
            return each;
        }
    }
    return NULL;
}

static const char *unsupported_option(const struct http_exchange *exchange)
{
    static const char *const options[] = {"labelSelector", "fieldSelector", "continue"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (text_or(http_query(exchange, options[i]), NULL)) {
            return options[i];
        }
    }
    return NULL;
}

void readapi_serve(void *arg, const json_t *user, struct http_exchange *exchange)
{
    struct readapi *readapi = arg;
    AUTO_FREE char *path = xstrdup(http_path(exchange));
    json_auto_t *discovered = discover(path);
    const char *namespace = NULL;
    const char *name = NULL;
    char *rest = NULL;
    const struct resource *resource = *path ? resolve(path, &namespace, &name, &rest) : NULL;
    bool reaches = resource && resource->reaches;
    bool allowed =
        text_is(http_method(exchange), "GET") || (reaches && text_is(http_method(exchange), "POST"));
    const char *watch = http_query(exchange, "watch");
    if (!allowed || (watch && !text_is(watch, "false"))) {
        reply_status(exchange, 405, "Davit's views can only be got and listed");
    } else if (discovered) {
        http_reply_json(exchange, 200, discovered);
    } else if (!resource) {
        reply_status(exchange, 404, "the server could not find the requested resource");
    } else if (unsupported_option(exchange)) {
        reply_status(exchange, 400, "Davit's views take no %s", unsupported_option(exchange));
    } else if (!dispatch_running(readapi->dispatch)) {
        reply_status(exchange, 503, "the manager is starting");
    } else {
        struct view_request *request = request_new(readapi, user, exchange);
        if (request) {
            request->namespace = xstrdup(namespace);
            request->name = xstrdup(name);
            request->verb = reaches ? strchr(resource->name, '/') + 1 : NULL;
            request->rest = xstrdup(rest);
            (name ? resource->get : resource->list)(request);
        }
    }
}

struct readapi *readapi_new(const struct dispatch_env *env, struct dispatch *dispatch,
                            struct accounting *accounting)
{
    static const struct roster_listener listener = {.worker_changed = requests_review_worker};
    struct readapi *readapi = NEW(struct readapi);
    *readapi = (struct readapi){.env = *env, .dispatch = dispatch, .accounting = accounting};
    roster_listen(env->roster, &listener, readapi);
    gauges_start(readapi);
    return readapi;
}

void readapi_free(struct readapi *readapi)
{
    if (!readapi) {
        return;
    }
    while (readapi->requests) {
        request_fail(readapi->requests, 503, "the manager is stopping");
    }
    gauges_stop(readapi);
    roster_unlisten(readapi->env.roster, readapi);
    free(readapi);
}
