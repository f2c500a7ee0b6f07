#include "common/kube/watch.h"

#include "common/base/containers.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/timestamp.h"
#include "common/kube/framing.h"

enum {
    PAGE_SIZE = 500,
    PAGE_TIMEOUT_MS = 60000,
    SLOW_PAGE_MS = 10000, /* It counts as a fault from then on, so that others need not wait for it. */
    /* A quiet watch and a dead one differ only in that the server ends the first on time. Balancers commonly
     * cut a connection that is idle for a minute. */
    WATCH_SECONDS = 40,
    WATCH_SPREAD_SECONDS = 15,
    WATCH_GRACE_MS = 15000,
    TRIAL_SECONDS = 1, /* For the watch that follows a silent one. */
    /* A watch is answered at once, even if it has nothing to say. A busy server gets longer each time. */
    OPEN_BASE_MS = 5000,
    OPEN_MAX_MS = 30000,
    SILENT_POLL_MS = 30000, /* While watches stay silent, lists stand in for them. */
    BACKOFF_BASE_MS = 100,
    BACKOFF_MAX_MS = 4000,
    /* A server answers 200 first, and only then sends what was missed, or says that it is too late. */
    CATCH_UP_MS = 250,
    LASTED_AFTER_MS = 500,
    HEALTHY_AFTER_MS = 5000, /* Longer than the 3 s a server takes to refuse a version. */
    QUIET_FAILURES = 3,      /* How often a watch may end early or expire before that counts as a fault. */
};

#define METADATA_FORM(kind) "application/json;as=" kind ";g=meta.k8s.io;v=v1"

static const struct metric silences = {"davit_silent_watches_total", METRIC_COUNTER,
                                       "Watches that neither said anything nor ended on time."};
static const struct error silent = {ERROR_NO_ANSWER,
                                    "the watch has gone silent; a proxy may be holding it back"};

struct watch {
    struct kube_watch handle;
    struct watches *watches;
    char *path;
    char *selectors; /* As the end of a query. */
    char *check_query;
    bool metadata_only;
    bool (*has_version)(void *arg, const char *version);
    kube_event_fn *on_event;
    void *arg;

    char *version; /* NULL until a list is complete, and when another is needed. */
    char *page;    /* The token of the list's next page. */
    struct wire_transfer *transfer;
    struct framer framer;
    struct timer *timer; /* Starts a transfer, or ends the wait for its answer, or its catching up. */
    struct timer *silence;
    struct wire_transfer *check; /* Asks whether the store has fallen behind `version`. */
    char *checked_version;
    int64_t listed_ms;
    int64_t opened_ms;
    int64_t ends_ms; /* When the server was told to end the watch. */
    int64_t held_until_ms;
    bool progressed;
    bool on_trial;  /* The last watch went silent, so an answer's headers prove nothing. */
    bool must_list; /* The server was away, and may be back with a restored store. */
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
    timer_stop(watch->silence);
    framer_clear(&watch->framer);
}

static void watch_free(struct watch *watch)
{
    free(watch->path);
    free(watch->selectors);
    free(watch->check_query);
    free(watch->checked_version);
    free(watch->version);
    free(watch->page);
    free(watch->unreported);
    free(watch);
}

static void stop(struct kube_watch *handle)
{
    struct watch *watch = CONTAINER_OF(handle, struct watch, handle);
    disconnect(watch);
    wire_cancel(watch->check);
    timer_free(watch->timer);
    timer_free(watch->silence);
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

static int64_t now_ms(const struct watch *watch)
{
    return clock_now_ms(watch->watches->clock);
}

static void report_fault(struct watch *watch, const struct error *cause)
{
    log_write(watch->failed ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN, "watch failed", "server",
              wire_config(watch->watches->wire)->server, "path", watch->path, "error", cause->message, NULL);
    watch->failed = true;
    emit(watch, (struct kube_event){.type = KUBE_FAILED, .err = cause});
}

static void connect_after(struct watch *watch, int64_t delay_ms)
{
    int64_t held_ms = watch->held_until_ms - now_ms(watch);
    timer_start(watch->timer, delay_ms + (held_ms > 0 ? held_ms : 0));
}

static void list_now(struct watch *watch)
{
    disconnect(watch);
    text_replace(&watch->version, NULL);
    text_replace(&watch->page, NULL);
    watch->opened_ms = 0;
    watch->failures = 0;
    timer_start(watch->timer, 0);
}

/* Ends this try and arranges the next. `err` is NULL if the watch was ended without a fault. */
static void retry(struct watch *watch, const struct error *err)
{
    if (watch->opened_ms && (watch->progressed || now_ms(watch) - watch->opened_ms >= HEALTHY_AFTER_MS)) {
        watch->failures = 0;
    }
    watch->opened_ms = 0;
    disconnect(watch);
    text_replace(&watch->page, NULL);
    bool routine = (!err || err->code == ERROR_EXPIRED) && watch->failures < QUIET_FAILURES;
    connect_after(watch, routine && !watch->failures
                             ? 0
                             : backoff_ms(watch->failures, BACKOFF_BASE_MS, BACKOFF_MAX_MS,
                                          clock_random(watch->watches->clock)));
    watch->failures++;
    if (err && err->code == ERROR_EXPIRED) {
        text_replace(&watch->version, NULL);
    }
    if (!routine) {
        struct error cause = {ERROR_NO_ANSWER, "the server ends each watch at once"};
        cause = err ? *err : cause;
        report_fault(watch, &cause);
    }
}

/* The watch is known to work again. */
static void recover(struct watch *watch)
{
    watch->on_trial = false;
    if (watch->must_list) {
        list_now(watch);
    } else if (watch->failed) {
        watch->failed = false;
        emit(watch, (struct kube_event){.type = KUBE_RESUMED, .version = watch->version});
    }
}

static void on_silence(void *arg)
{
    struct watch *watch = arg;
    metric_add(&silences, NULL, 1);
    watch->on_trial = true;
    if (now_ms(watch) - watch->listed_ms >= SILENT_POLL_MS) {
        text_replace(&watch->version, NULL);
    }
    retry(watch, &silent);
}

static void on_checked(void *arg, const struct http_response *response)
{
    struct watch *watch = arg;
    watch->check = NULL;
    json_auto_t *list = response->err ? NULL : jx_parse(response->body, response->length, NULL);
    const char *latest = text_or(jx_str(list, "metadata.resourceVersion"), NULL);
    if (latest && kube_version_compare(latest, watch->checked_version) < 0) {
        watches_relist(watch->watches);
    }
}

/* A server whose store was restored accepts a watch from a version that it has yet to reach, and says nothing
 * until it has. */
static void check_version(struct watch *watch)
{
    if (!watch->check && watch->version) {
        AUTO_FREE char *path = xasprintf("%s?limit=1%s", watch->path, watch->check_query);
        struct wire_request request = {
            .path = path, .accept = METADATA_FORM("PartialObjectMetadataList"), .timeout_ms = SLOW_PAGE_MS};
        text_replace(&watch->checked_version, watch->version);
        watch->check = wire_send(watch->watches->wire, &request, &(struct http_handler){on_checked}, watch);
    }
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
    if (watch->opened_ms && now_ms(watch) > watch->ends_ms) {
        timer_start(watch->silence, WATCH_GRACE_MS);
    }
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
    timer_stop(watch->timer);
    if (watch->framer.is_list) {
        return;
    }
    watch->opened_ms = now_ms(watch);
    watch->progressed = false;
    timer_start(watch->silence,
                watch->ends_ms - watch->opened_ms + (watch->on_trial ? OPEN_BASE_MS : WATCH_GRACE_MS));
    if (watch->failed && !watch->on_trial) {
        timer_start(watch->timer, CATCH_UP_MS);
    }
}

/* It is opened again whether the server ended it or a balancer cut it. If the server is gone, that fails. */
static void end_lasting_watch(struct watch *watch, bool whole)
{
    watch->failures = 0;
    check_version(watch);
    retry(watch, NULL);
    if (watch->on_trial && whole) {
        recover(watch);
    }
}

static void on_done(void *arg, const struct http_response *response)
{
    struct watch *watch = arg;
    watch->transfer = NULL;
    if (watch->opened_ms && now_ms(watch) - watch->opened_ms >= LASTED_AFTER_MS) {
        end_lasting_watch(watch, !response->err);
        return;
    }
    watch->held_until_ms = now_ms(watch) + retry_after_ms(response);
    watch->must_list |= response->err && response->status != 429;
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
        watch->failed = watch->on_trial;
        watch->must_list = false;
        watch->listed_ms = now_ms(watch);
        emit(watch, (struct kube_event){.type = KUBE_LIST_END,
                                        .version = jx_str(metadata, "resourceVersion"),
                                        .err = watch->on_trial ? &silent : NULL});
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
        timer_start(watch->timer, SLOW_PAGE_MS);
    } else {
        unsigned seconds = watch->on_trial
                               ? TRIAL_SECONDS
                               : WATCH_SECONDS + clock_random(watch->watches->clock) % WATCH_SPREAD_SECONDS;
        buffer_printf(&path, "%s?watch=true&allowWatchBookmarks=true&timeoutSeconds=%u%s", watch->path,
                      seconds, watch->selectors);
        add_parameter(&path, "resourceVersion", watch->version);
        request.accept = watch->metadata_only ? METADATA_FORM("PartialObjectMetadata") : NULL;
        request.timeout_ms = 0;
        watch->ends_ms = now_ms(watch) + (int64_t)seconds * 1000;
        timer_start(watch->timer, backoff_ms(watch->failures, OPEN_BASE_MS, OPEN_MAX_MS, 0));
    }
    request.path = path.data;
    watch->transfer = wire_send(watch->watches->wire, &request, &handler, watch);
    if (watch->framer.is_list && !watch->page) {
        wire_cancel(watch->check);
        watch->check = NULL;
        emit(watch, (struct kube_event){.type = KUBE_LIST_BEGIN});
    }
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
    } else if (watch->framer.is_list) {
        report_fault(watch, &(struct error){ERROR_NO_ANSWER, "the server is slow to answer the list"});
    } else if (!watch->opened_ms) {
        watch->must_list = true;
        retry(watch, &(struct error){ERROR_NO_ANSWER, "the server does not answer the watch"});
    } else {
        recover(watch);
    }
}

struct kube_watch *watches_add(struct watches *watches, const struct kube_watch_spec *spec,
                               kube_event_fn *on_event, void *arg)
{
    struct buffer selectors = {0};
    add_parameter(&selectors, "labelSelector", spec->label_selector);
    add_parameter(&selectors, "fieldSelector", spec->field_selector);
    /* Any other selector could make the server read every object, but a role may allow only this name. */
    struct buffer check_query = {0};
    if (text_starts(spec->field_selector, "metadata.name=")) {
        add_parameter(&check_query, "fieldSelector", spec->field_selector);
    }
    struct watch *watch = NEW(struct watch);
    *watch = (struct watch){.handle = {stop},
                            .watches = watches,
                            .path = xstrdup(spec->path),
                            .selectors = buffer_take(&selectors),
                            .check_query = buffer_take(&check_query),
                            .metadata_only = spec->metadata_only,
                            .has_version = spec->has_version,
                            .on_event = on_event,
                            .arg = arg,
                            .timer = timer_new(watches->clock, on_timer, watch),
                            .silence = timer_new(watches->clock, on_silence, watch)};
    metric_add(&silences, NULL, 0);
    DL_APPEND(watches->all, watch);
    timer_start(watch->timer, 0);
    return &watch->handle;
}

void watches_relist(struct watches *watches)
{
    struct watch *watch = NULL;
    DL_FOREACH (watches->all, watch) {
        list_now(watch);
    }
}

void watches_fail(struct watches *watches, const struct error *why)
{
    struct watch *watch = NULL;
    DL_FOREACH (watches->all, watch) {
        disconnect(watch);
        watch->must_list = true;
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
            connect_after(watch, 0);
        }
    }
}
