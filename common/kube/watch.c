#include "common/kube/watch.h"

#include "common/base/containers.h"
#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "common/kube/framing.h"

enum {
    PAGE_SIZE = 500,
    PAGE_TIMEOUT_MS = 60000,
    WATCH_SECONDS = 300, /* Up to twice this, so that watches do not all reconnect at once. */
    WATCH_GRACE_MS = 15000,
    /* A watch is answered at once, even if it has nothing to say. A busy server gets longer each time. */
    OPEN_BASE_MS = 5000,
    OPEN_MAX_MS = 30000,
    BACKOFF_BASE_MS = 100,
    BACKOFF_MAX_MS = 4000,
    /* A server answers 200 first, and only then sends what was missed, or says that it is too late. */
    CATCH_UP_MS = 250,
    HEALTHY_AFTER_MS = 5000, /* Longer than the 3 s a server takes to refuse a version. */
    QUIET_FAILURES = 3,      /* How often a watch may end early or expire before that counts as a fault. */
};

#define METADATA_FORM(kind) "application/json;as=" kind ";g=meta.k8s.io;v=v1"

struct watch {
    struct kube_watch handle;
    struct watches *watches;
    char *path;
    char *selectors; /* As the end of a query. */
    bool metadata_only;
    bool (*has_version)(void *arg, const char *version);
    kube_event_fn *on_event;
    void *arg;

    char *version; /* NULL until a list is complete, and when another is needed. */
    char *page;    /* The token of the list's next page. */
    struct wire_transfer *transfer;
    struct framer framer;
    struct timer *timer; /* Starts a transfer, or ends the wait for its answer, or its catching up. */
    int64_t opened_ms;
    bool progressed;
    unsigned failures;
    bool failed;
    struct error *unreported;
    bool emitting;
    bool stopped;
    struct watch *prev, *next;
};

static void disconnect(struct watch *watch)
{
    wire_cancel(watch->transfer);
    watch->transfer = NULL;
    framer_clear(&watch->framer);
}

static void watch_free(struct watch *watch)
{
    free(watch->path);
    free(watch->selectors);
    free(watch->version);
    free(watch->page);
    free(watch->unreported);
    free(watch);
}

static void stop(struct kube_watch *handle)
{
    struct watch *watch = CONTAINER_OF(handle, struct watch, handle);
    disconnect(watch);
    timer_free(watch->timer);
    DL_DELETE(watch->watches->all, watch);
    watch->stopped = true;
    if (!watch->emitting) {
        watch_free(watch);
    }
}

/* False if the receiver stopped the watch, which is then gone. */
static bool emit(struct watch *watch, struct kube_event event)
{
    watch->emitting = true;
    watch->on_event(watch->arg, &event);
    watch->emitting = false;
    if (watch->stopped) {
        watch_free(watch);
        return false;
    }
    return true;
}

/* Ends this try and arranges the next. `err` is NULL if the server ended a watch cleanly. */
static void retry(struct watch *watch, const struct error *err)
{
    const struct clock *clock = watch->watches->clock;
    if (watch->opened_ms &&
        (watch->progressed || clock_now_ms(clock) - watch->opened_ms >= HEALTHY_AFTER_MS)) {
        watch->failures = 0;
    }
    watch->opened_ms = 0;
    disconnect(watch);
    text_replace(&watch->page, NULL);
    bool routine = (!err || err->code == ERROR_EXPIRED) && watch->failures < QUIET_FAILURES;
    int64_t delay_ms = routine && !watch->failures ? 0
                                                   : backoff_ms(watch->failures, BACKOFF_BASE_MS,
                                                                BACKOFF_MAX_MS, clock_random(clock));
    watch->failures++;
    if (err && err->code == ERROR_EXPIRED) {
        text_replace(&watch->version, NULL);
    }
    timer_start(watch->timer, delay_ms + wire_held_ms(watch->watches->wire));
    if (routine) {
        return;
    }
    struct error cause = {ERROR_NO_ANSWER, "the server ends each watch at once"};
    cause = err ? *err : cause;
    log_write(watch->failed ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN, "watch failed", "server",
              wire_config(watch->watches->wire)->server, "path", watch->path, "error", cause.message, NULL);
    watch->failed = true;
    emit(watch, (struct kube_event){.type = KUBE_FAILED, .err = &cause});
}

/* False if no more of this response should be read. */
static bool take_frame(struct watch *watch, const struct frame *frame)
{
    if (frame->type == FRAME_ERROR) {
        /* A version that the server calls too large will stay so. */
        if (jx_int(frame->object, "code", 0) == 504) {
            text_replace(&watch->version, NULL);
        }
        retry(watch, &frame->err);
        return false;
    }
    AUTO_FREE char *version = xstrdup(jx_str(frame->object, "metadata.resourceVersion"));
    if (!watch->framer.is_list && version) {
        watch->progressed |= text_replace(&watch->version, version);
    }
    if (frame->type == FRAME_BOOKMARK) {
        return true;
    }
    struct kube_event event = {frame->type == FRAME_DELETE ? KUBE_DELETE : KUBE_PUT, frame->object, version};
    if (frame->type == FRAME_UNREADABLE) {
        event.type = KUBE_UNREADABLE;
        event.err = &frame->err;
    }
    return emit(watch, event) && watch->transfer;
}

static void on_data(void *arg, const char *data, size_t length)
{
    struct watch *watch = arg;
    for (bool reading = true; reading;) {
        struct frame frame;
        framer_next(&watch->framer, &data, &length, &frame);
        reading = frame.type != FRAME_NONE && take_frame(watch, &frame);
        json_decref(frame.object);
    }
}

static void on_opened(void *arg, UNUSED const struct http_response *response)
{
    struct watch *watch = arg;
    if (!watch->framer.is_list) {
        watch->opened_ms = clock_now_ms(watch->watches->clock);
        watch->progressed = false;
        timer_stop(watch->timer);
        if (watch->failed) {
            timer_start(watch->timer, CATCH_UP_MS);
        }
    } else if (!watch->page) {
        emit(watch, (struct kube_event){.type = KUBE_LIST_BEGIN});
    }
}

static void on_done(void *arg, const struct http_response *response)
{
    struct watch *watch = arg;
    watch->transfer = NULL;
    struct error err = {0};
    json_auto_t *metadata =
        watch->framer.is_list && !response->err ? framer_list_metadata(&watch->framer, &err) : NULL;
    if (!metadata) {
        retry(watch, err.code ? &err : response->err);
        return;
    }
    disconnect(watch);
    timer_start(watch->timer, 0);
    text_replace(&watch->page, text_or(jx_str(metadata, "continue"), NULL));
    if (!watch->page) {
        text_replace(&watch->version, jx_str(metadata, "resourceVersion"));
        watch->failed = false;
        emit(watch,
             (struct kube_event){.type = KUBE_LIST_END, .version = jx_str(metadata, "resourceVersion")});
    }
}

static void add_parameter(struct buffer *query, const char *name, const char *value)
{
    if (value && *value) {
        AUTO_FREE char *escaped = text_url_escape(value);
        buffer_printf(query, "&%s=%s", name, escaped);
    }
}

static void connect_watch(struct watch *watch)
{
    static const struct http_handler handler = {on_done, on_data, on_opened};
    AUTO_BUFFER path = {0};
    struct wire_request request = {.timeout_ms = PAGE_TIMEOUT_MS};
    watch->framer =
        (struct framer){.is_list = !watch->version, .has_version = watch->has_version, .arg = watch->arg};
    if (watch->framer.is_list) {
        buffer_printf(&path, "%s?limit=%d%s", watch->path, PAGE_SIZE, watch->selectors);
        add_parameter(&path, "continue", watch->page);
        request.accept = watch->metadata_only ? METADATA_FORM("PartialObjectMetadataList") : NULL;
    } else {
        unsigned seconds = WATCH_SECONDS + clock_random(watch->watches->clock) % WATCH_SECONDS;
        buffer_printf(&path, "%s?watch=true&allowWatchBookmarks=true&timeoutSeconds=%u%s", watch->path,
                      seconds, watch->selectors);
        add_parameter(&path, "resourceVersion", watch->version);
        request.accept = watch->metadata_only ? METADATA_FORM("PartialObjectMetadata") : NULL;
        request.timeout_ms = (int64_t)seconds * 1000 + WATCH_GRACE_MS;
        timer_start(watch->timer, backoff_ms(watch->failures, OPEN_BASE_MS, OPEN_MAX_MS, 0));
    }
    request.path = path.data;
    watch->transfer = wire_send(watch->watches->wire, &request, &handler, watch);
}

static void on_timer(void *arg)
{
    struct watch *watch = arg;
    AUTO_FREE struct error *unreported = watch->unreported;
    watch->unreported = NULL;
    if (unreported) {
        retry(watch, unreported);
    } else if (!watch->transfer) {
        connect_watch(watch);
    } else if (!watch->opened_ms) {
        retry(watch, &(struct error){ERROR_NO_ANSWER, "the server does not answer the watch"});
    } else {
        watch->failed = false;
        emit(watch, (struct kube_event){.type = KUBE_RESUMED, .version = watch->version});
    }
}

struct kube_watch *watches_add(struct watches *watches, const struct kube_watch_spec *spec,
                               kube_event_fn *on_event, void *arg)
{
    struct buffer selectors = {0};
    add_parameter(&selectors, "labelSelector", spec->label_selector);
    add_parameter(&selectors, "fieldSelector", spec->field_selector);
    struct watch *watch = NEW(struct watch);
    *watch = (struct watch){.handle = {stop},
                            .watches = watches,
                            .path = xstrdup(spec->path),
                            .selectors = buffer_take(&selectors),
                            .metadata_only = spec->metadata_only,
                            .has_version = spec->has_version,
                            .on_event = on_event,
                            .arg = arg,
                            .timer = timer_new(watches->clock, on_timer, watch)};
    DL_APPEND(watches->all, watch);
    timer_start(watch->timer, 0);
    return &watch->handle;
}

void watches_relist(struct watches *watches)
{
    struct watch *watch = NULL;
    DL_FOREACH (watches->all, watch) {
        disconnect(watch);
        text_replace(&watch->version, NULL);
        text_replace(&watch->page, NULL);
        watch->opened_ms = 0;
        watch->failures = 0;
        timer_start(watch->timer, 0);
    }
}

void watches_fail(struct watches *watches, const struct error *why)
{
    struct watch *watch = NULL;
    DL_FOREACH (watches->all, watch) {
        disconnect(watch);
        free(watch->unreported);
        watch->unreported = NEW(struct error);
        *watch->unreported = *why;
        timer_start(watch->timer, 0);
    }
}

void watches_retry(struct watches *watches)
{
    struct watch *watch = NULL;
    DL_FOREACH (watches->all, watch) {
        if (!watch->transfer) {
            timer_start(watch->timer, wire_held_ms(watches->wire));
        }
    }
}
