#include "common/controller/events.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/map.h"
#include "common/base/object.h"
#include "common/base/packed.h"
#include "common/base/timestamp.h"

enum {
    MAX_QUEUED = 20000,
    MAX_REMEMBERED = 4096,
    MAX_MESSAGE = 1000,
    MAX_TRIES = 3,
    REPEAT_AFTER_MS = 10 * 60 * 1000,
    /* Normal Events draw on an allowance that holds this many and regains one at this interval. */
    NORMAL_BURST = 60,
    NORMAL_INTERVAL_MS = 200,
    /* Spare ones draw on the same, but leave the rest of it to those. */
    SPARE_BURST = 30,
};

struct pending {
    bool warning;
    int tries;
    char packed[]; /* [involvedObject, reason, message] */
};

struct events {
    struct kube_api *api;
    const struct clock *clock;
    struct map queued; /* By object and reason, so that a newer message replaces an unsent one. */
    struct map sent;   /* Digest of a recent Event, to when it was recorded. */
    int64_t allowance_spent_until_ms;
    struct pending *sending;
    struct kube_call *call;
    struct timer *timer;
};

static void send_next(void *arg);

static void on_sent(void *arg, const struct kube_reply *reply)
{
    struct events *events = arg;
    events->call = NULL;
    bool retry = reply->err && reply->err->code == ERROR_NOT_SENT && ++events->sending->tries < MAX_TRIES;
    if (!retry) {
        free(events->sending);
        events->sending = NULL;
    }
    if (reply->err) {
        log_debug("could not record an Event", "error", reply->err->message);
    }
    timer_start(events->timer, retry ? 2000 : 0);
}

static void send_next(void *arg)
{
    struct events *events = arg;
    struct map_cursor oldest = map_begin(&events->queued);
    if (!events->sending && map_next(&oldest)) {
        events->sending = map_remove(&events->queued, oldest.key);
    }
    if (!events->sending || events->call) {
        return;
    }
    json_auto_t *fields = packed_read(events->sending->packed);
    struct time_text now = timestamp(clock_wall_ms(events->clock));
    const char *namespace = text_or(jx_str(fields, "0.namespace"), "default");
    json_auto_t *event = json_pack(
        "{ss ss s{so ss} sO sO sO ss ss ss si s{ss} ss}", "apiVersion", "v1", "kind", "Event", "metadata",
        "name",
        jx_textf("%s.%llx%08x", jx_str(fields, "0.uid"), (long long)clock_wall_ms(events->clock),
                 clock_random(events->clock)),
        "namespace", namespace, "involvedObject", jx_get(fields, "0"), "reason", jx_get(fields, "1"),
        "message", jx_get(fields, "2"), "type", events->sending->warning ? "Warning" : "Normal",
        "firstTimestamp", now.text, "lastTimestamp", now.text, "count", 1, "source", "component", "davit",
        "reportingComponent", "davit");
    AUTO_FREE char *path = kube_path("v1", "events", namespace, NULL);
    struct kube_request request = {.method = "POST", .path = path, .body = event, .priority = KUBE_LAZY};
    events->call = kube_call(events->api, &request, on_sent, events);
}

static bool is_repeat(struct events *events, const char *text)
{
    AUTO_FREE char *digest = text_digest(text, 16);
    int64_t now_ms = clock_now_ms(events->clock);
    MAP_EACH (&events->sent, at) {
        if (map_size(&events->sent) < MAX_REMEMBERED && now_ms - *(int64_t *)at.value < REPEAT_AFTER_MS) {
            break;
        }
        free(map_remove(&events->sent, at.key));
    }
    if (map_get(&events->sent, digest)) {
        return true;
    }
    int64_t *recorded_ms = NEW(int64_t);
    *recorded_ms = now_ms;
    map_put(&events->sent, digest, recorded_ms);
    return false;
}

/* An unsent Event is replaced by a later one for the same object and reason, unless `is_distinct`. */
static bool record(struct events *events, const json_t *object, bool warning, bool is_distinct,
                   const char *reason, const char *message)
{
    json_auto_t *fields =
        json_pack("[{ss? ss? ss ss ss} s o]", "apiVersion", jx_str(object, "apiVersion"), "kind",
                  jx_str(object, "kind"), "namespace", object_namespace(object), "name", object_name(object),
                  "uid", object_uid(object), reason, jx_textf("%.*s", MAX_MESSAGE, message));
    AUTO_FREE char *text = jx_dump(fields);
    if (map_size(&events->queued) >= MAX_QUEUED || is_repeat(events, text)) {
        return false;
    }
    AUTO_BUFFER bytes = {0};
    packed_write(&bytes, fields);
    struct pending *pending = xcalloc(1, sizeof(*pending) + bytes.length);
    pending->warning = warning;
    memcpy(pending->packed, bytes.data, bytes.length);
    AUTO_FREE char *subject = xasprintf("%s %s %s", object_uid(object), reason, is_distinct ? message : "");
    AUTO_FREE char *key = text_digest(subject, 16);
    free(map_get(&events->queued, key));
    map_put(&events->queued, key, pending);
    timer_ensure(events->timer, 0);
    return true;
}

struct events *events_new(struct kube_api *api, const struct clock *clock)
{
    struct events *events = NEW(struct events);
    *events = (struct events){.api = api, .clock = clock, .timer = timer_new(clock, send_next, events)};
    return events;
}

void events_free(struct events *events)
{
    if (events) {
        kube_cancel(events->call);
        timer_free(events->timer);
        map_clear(&events->queued, free);
        map_clear(&events->sent, free);
        free(events->sending);
        free(events);
    }
}

/* Records it only while fewer than `burst` of the allowance are spent. */
static void record_within(struct events *events, int64_t burst, const json_t *object, bool warning,
                          const char *reason, const char *message)
{
    int64_t now_ms = clock_now_ms(events->clock);
    int64_t spent_until_ms =
        events->allowance_spent_until_ms > now_ms ? events->allowance_spent_until_ms : now_ms;
    if (spent_until_ms - now_ms <= burst * NORMAL_INTERVAL_MS &&
        record(events, object, warning, false, reason, message)) {
        events->allowance_spent_until_ms = spent_until_ms + NORMAL_INTERVAL_MS;
    }
}

void events_normal(struct events *events, const json_t *object, const char *reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    record_within(events, NORMAL_BURST, object, false, reason, message);
}

void events_warning(struct events *events, const json_t *object, const char *reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    record(events, object, true, true, reason, message);
}

void events_waiting(struct events *events, const json_t *object, const char *reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    events_add(events, object, 0, reason, message);
}

void events_add(struct events *events, const json_t *object, unsigned flags, const char *reason,
                const char *message)
{
    if (flags & EVENT_SPARE) {
        record_within(events, SPARE_BURST, object, flags & EVENT_WARNING, reason, message);
    } else {
        record(events, object, flags & EVENT_WARNING, false, reason, message);
    }
}
