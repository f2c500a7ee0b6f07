#include "test/unit/observer/scripted_api.h"

#include "common/base/containers.h"
#include "test/unit/check.h"

struct scripted_watch {
    struct kube_watch watch;
    struct scripted_api *api;
    char *path;
    char *selector;
    char *with_fields; /* "path?field selector", which tells it from another watch of that path. */
    kube_event_fn *on_event;
    void *arg;
    struct timer *start;
    struct scripted_watch *next;
};

struct scripted_call {
    struct kube_call call;
    struct timer *timer;
    struct error err;
    char *body;
    kube_reply_fn *done;
    void *arg;
};

static void end_call(struct kube_call *handle)
{
    struct scripted_call *call = (struct scripted_call *)handle;
    timer_free(call->timer);
    free(call->body);
    free(call);
}

static void answer(void *arg)
{
    struct scripted_call *call = arg;
    bool failed = call->err.code != ERROR_NONE;
    call->done(call->arg, &(struct kube_reply){failed ? &call->err : NULL, failed ? 0 : 200, call->body,
                                               strlen(call->body)});
    end_call(&call->call);
}

static json_t *discovered(const struct scripted_api *api)
{
    json_t *list =
        from_yaml("{kind: APIGroupDiscoveryList, items: ["
                  "{metadata: {name: jobset.x-k8s.io},"
                  " versions: [{version: v1alpha2, resources: [{resource: jobsets}]}]},"
                  "{metadata: {name: batch}, versions: [{version: v1, resources: [{resource: jobs}]}]}]}");
    if (!api->serves_jobsets) {
        json_array_remove(jx_get(list, "items"), 0);
    }
    json_auto_t *classes = from_yaml("[{metadata: {name: node.k8s.io}, versions: [{version: v1, resources: "
                                     "[{resource: runtimeclasses}]}]},"
                                     " {metadata: {name: scheduling.k8s.io}, versions: [{version: v1, "
                                     "resources: [{resource: priorityclasses}]}]},"
                                     " {metadata: {}, versions: [{version: v1, resources: [{resource: "
                                     "limitranges}, {resource: namespaces}]}]}]");
    if (api->serves_rules) {
        json_array_extend(jx_get(list, "items"), classes);
    }
    if (api->serves_devices) {
        json_array_append_new(
            jx_get(list, "items"),
            from_yaml(
                "{metadata: {name: resource.k8s.io}, versions: [{version: v1, resources: ["
                "{resource: deviceclasses}, {resource: resourceslices}, {resource: resourceclaims}]}]}"));
    }
    return list;
}

static struct kube_call *start_call(struct kube_api *handle, const struct kube_request *request,
                                    kube_reply_fn *done, void *arg)
{
    struct scripted_api *api = (struct scripted_api *)handle;
    struct scripted_call *call = NEW(struct scripted_call);
    *call = (struct scripted_call){.call.cancel = end_call, .done = done, .arg = arg};
    json_auto_t *body = NULL;
    if (request->accept) {
        body = text_is(request->path, "/api") ? from_yaml("kind: APIGroupDiscoveryList") : discovered(api);
    } else {
        body = from_yaml(text_is(request->path, "/api") ? "kind: APIVersions"
                                                        : "{kind: Namespace, metadata: {uid: cluster-uid}}");
        call->err = api->failure;
        if (text_is(request->path, api->forbidden_get)) {
            error_set(&call->err, ERROR_FORBIDDEN, "forbidden");
        }
        json_array_append_new(api->requests, json_pack("{ssssso*}", "method", request->method, "path",
                                                       request->path, "body", json_deep_copy(request->body)));
    }
    call->body = jx_dump(body);
    call->timer = timer_new(&api->clock.clock, answer, call);
    timer_start(call->timer, 0);
    return &call->call;
}

static void stop_watch(struct kube_watch *handle)
{
    struct scripted_watch *watch = (struct scripted_watch *)handle;
    LL_DELETE(watch->api->watches, watch);
    timer_free(watch->start);
    free(watch->path);
    free(watch->selector);
    free(watch->with_fields);
    free(watch);
}

static void list_nothing(void *arg)
{
    struct scripted_watch *watch = arg;
    if (text_is(watch->path, watch->api->forbidden)) {
        scripted_fail(watch->api, watch->path, ERROR_FORBIDDEN);
        return;
    }
    watch->on_event(watch->arg, &(struct kube_event){KUBE_LIST_BEGIN});
    watch->on_event(watch->arg, &(struct kube_event){KUBE_LIST_END, .version = "1"});
}

static struct kube_watch *start_watch(struct kube_api *handle, const struct kube_watch_spec *spec,
                                      kube_event_fn *on_event, void *arg)
{
    struct scripted_api *api = (struct scripted_api *)handle;
    struct scripted_watch *watch = NEW(struct scripted_watch);
    *watch = (struct scripted_watch){.watch.stop = stop_watch,
                                     .api = api,
                                     .path = xstrdup(spec->path),
                                     .selector = xstrdup(text_or(spec->label_selector, "")),
                                     .with_fields =
                                         xasprintf("%s?%s", spec->path, text_or(spec->field_selector, "")),
                                     .on_event = on_event,
                                     .arg = arg,
                                     .start = timer_new(&api->clock.clock, list_nothing, watch)};
    LL_APPEND(api->watches, watch);
    timer_start(watch->start, 0);
    return &watch->watch;
}

void scripted_init(struct scripted_api *api)
{
    *api = (struct scripted_api){.api = {start_call, start_watch}, .requests = json_array()};
    manual_clock_init(&api->clock);
}

void scripted_clear(struct scripted_api *api)
{
    assert_null(api->watches);
    assert_null(api->clock.timers);
    json_decref(api->requests);
}

static struct scripted_watch *find_watch(const struct scripted_api *api, const char *path)
{
    struct scripted_watch *watch = api->watches;
    while (watch && !text_is(watch->path, path) && !text_is(watch->with_fields, path)) {
        watch = watch->next;
    }
    return watch;
}

const char *scripted_selector(const struct scripted_api *api, const char *path)
{
    const struct scripted_watch *watch = find_watch(api, path);
    return watch ? watch->selector : NULL;
}

void scripted_deliver(struct scripted_api *api, const char *path, const struct kube_event *event)
{
    struct scripted_watch *watch = find_watch(api, path);
    if (!watch) {
        fail_msg("%s is not watched", path);
        return;
    }
    watch->on_event(watch->arg, event);
}

void scripted_event(struct scripted_api *api, const char *path, enum kube_event_type type, const char *format,
                    ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    json_auto_t *object = from_yaml(text);
    struct error unreadable = {ERROR_INVALID, "a key holds a NUL"};
    scripted_deliver(api, path,
                     &(struct kube_event){type, object, .err = type == KUBE_UNREADABLE ? &unreadable : NULL});
}

void scripted_fail(struct scripted_api *api, const char *path, enum error_code code)
{
    struct error err = {code, "refused"};
    scripted_deliver(api, path, &(struct kube_event){KUBE_FAILED, .err = &err});
}
