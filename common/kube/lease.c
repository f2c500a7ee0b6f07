#include "common/kube/lease.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"

#define ANNOTATION_ADDRESS "davit.dev/leader-address"
#define ANNOTATION_GAPS "davit.dev/gaps" /* "v1 " and what lease_gaps() gives. */

enum {
    CALL_TIMEOUT_MS = 3000,
    RELEASE_TIMEOUT_MS = 1900,
    QUICK_RETRY_MS = 100,
    MAX_GAPS = 8,
};

struct lease {
    struct kube_api *api;
    const struct clock *clock;
    char *namespace;
    char *name;
    char *identity;
    char *address;
    void (*changed)(void *arg, bool leading);
    void *arg;

    struct kube_watch *watch; /* Only hurries things along: every write is guarded by the record's version. */
    struct kube_call *call;
    int64_t call_started_ms;
    struct timer *step_timer;
    struct timer *deadline; /* Of our lead; or of the release. */
    json_t *record;         /* NULL if there is none. */
    bool record_known;
    int64_t free_at_ms; /* When another holder's claim runs out. Deleting the record does not shorten it. */
    int64_t valid_until_ms;
    bool leading;
    bool failing;
    void (*released)(void *arg); /* Set from lease_release() on. */
    void *released_arg;
};

static bool is_ours(const struct lease *lease)
{
    return jx_is(lease->record, "spec.holderIdentity", lease->identity);
}

static void set_leading(struct lease *lease, bool leading)
{
    if (lease->leading != leading) {
        lease->leading = leading;
        lease->changed(lease->arg, leading);
    }
}

static void observe(struct lease *lease, json_t *record)
{
    bool moved = !json_equal(jx_get(record, "spec"), jx_get(lease->record, "spec"));
    json_decref(lease->record);
    lease->record = json_incref(record);
    lease->record_known = true;
    if (!record || !moved) {
        return;
    }
    bool taken = !is_ours(lease) && *text_or(jx_str(record, "spec.holderIdentity"), "");
    int64_t duration_ms = 1000 * jx_int(record, "spec.leaseDurationSeconds", LEASE_DURATION_MS / 1000);
    lease->free_at_ms = taken ? clock_now_ms(lease->clock) + duration_ms : 0;
    if (!is_ours(lease)) {
        set_leading(lease, false);
    }
}

static bool is_newer(const struct lease *lease, const json_t *record)
{
    return kube_version_compare(jx_str(record, "metadata.resourceVersion"),
                                jx_str(lease->record, "metadata.resourceVersion")) > 0;
}

static void on_event(void *arg, const struct kube_event *event)
{
    struct lease *lease = arg;
    if ((event->type == KUBE_PUT || event->type == KUBE_DELETE) && is_newer(lease, event->object)) {
        observe(lease, event->type == KUBE_PUT ? event->object : NULL);
        if (!is_ours(lease)) {
            timer_start(lease->step_timer, 0);
        }
    }
}

static void note_failure(struct lease *lease, const struct error *err)
{
    bool lost_race = err->code == ERROR_CONFLICT || err->code == ERROR_EXISTS;
    if (!lost_race && !lease->failing) {
        lease->failing = true;
        log_warn("cannot take or renew the Lease", "lease", lease->name, "error", err->message);
    }
    lease->record_known = false;
    timer_start(lease->step_timer, lost_race ? QUICK_RETRY_MS : LEASE_RETRY_MS / 2);
}

static void on_read(void *arg, const struct kube_reply *reply)
{
    struct lease *lease = arg;
    lease->call = NULL;
    if (reply->err && reply->err->code != ERROR_NOT_FOUND) {
        note_failure(lease, reply->err);
        return;
    }
    json_auto_t *record = kube_reply_object(reply);
    timer_start(lease->step_timer, 0);
    observe(lease, record);
}

static void on_written(void *arg, const struct kube_reply *reply)
{
    struct lease *lease = arg;
    lease->call = NULL;
    if (reply->err) {
        note_failure(lease, reply->err);
        return;
    }
    lease->failing = false;
    json_auto_t *record = kube_reply_object(reply);
    if (is_newer(lease, record)) {
        observe(lease, record);
    }
    bool holds = is_ours(lease) && !lease->released;
    timer_start(lease->step_timer, holds ? LEASE_RETRY_MS : 0);
    if (!holds) {
        return;
    }
    /* A lead that lapsed is over, even if nobody else took it: its writes were being refused. */
    set_leading(lease, lease_held(lease));
    lease->valid_until_ms = lease->call_started_ms + LEASE_VALID_MS;
    int64_t left_ms = lease->valid_until_ms - clock_now_ms(lease->clock);
    timer_start(lease->deadline, left_ms);
    set_leading(lease, left_ms > 0);
}

static void send_call(struct lease *lease, const char *method, const json_t *body)
{
    AUTO_FREE char *path = kube_path("coordination.k8s.io/v1", "leases", lease->namespace,
                                     text_is(method, "POST") ? NULL : lease->name);
    struct kube_request request = {method, path, body, .priority = KUBE_URGENT,
                                   .timeout_ms = CALL_TIMEOUT_MS};
    lease->call_started_ms = clock_now_ms(lease->clock);
    lease->call = kube_call(lease->api, &request, body ? on_written : on_read, lease);
}

json_t *lease_gaps(const struct lease *lease)
{
    const char *text = object_annotation(lease->record, ANNOTATION_GAPS);
    json_auto_t *gaps = text_starts(text, "v1 ") ? jx_parse(text + 3, strlen(text + 3), NULL) : NULL;
    return json_is_array(gaps) ? json_incref(gaps) : json_array();
}

static void note_gap(const struct lease *lease, json_t *record)
{
    int64_t renewed_ms = timestamp_parse(jx_str(record, "spec.renewTime"));
    /* Until then its holder may have gone on writing. */
    json_int_t from_ms = renewed_ms + LEASE_DURATION_MS;
    json_int_t to_ms = clock_wall_ms(lease->clock);
    if (!renewed_ms || to_ms - from_ms <= LEASE_DURATION_MS) {
        return;
    }
    json_auto_t *gaps = lease_gaps(lease);
    json_array_append_new(gaps, json_pack("[II]", from_ms, to_ms));
    while (json_array_size(gaps) > MAX_GAPS) {
        json_array_remove(gaps, 0);
    }
    AUTO_FREE char *text = jx_dump(gaps);
    AUTO_FREE char *value = xasprintf("v1 %s", text);
    object_set_annotation(record, ANNOTATION_GAPS, value);
}

/* Claims, renews or, once we are releasing, frees the record. */
static void write_record(struct lease *lease)
{
    json_auto_t *record = lease->record ? jx_clone(lease->record)
                                        : json_pack("{ss ss s{ss}}", "apiVersion", "coordination.k8s.io/v1",
                                                    "kind", "Lease", "metadata", "name", lease->name);
    struct time_text now = timestamp_micro(clock_wall_ms(lease->clock));
    if (!is_ours(lease)) {
        jx_set(record, "spec.acquireTime", json_string(now.text));
        jx_set(record, "spec.leaseTransitions",
               json_integer(jx_int(record, "spec.leaseTransitions", -1) + 1));
    }
    note_gap(lease, record);
    jx_set(record, "spec.renewTime", json_string(now.text));
    jx_set(record, "spec.holderIdentity", jx_text(lease->released ? "" : lease->identity));
    jx_set(record, "spec.leaseDurationSeconds", json_integer(lease->released ? 1 : LEASE_DURATION_MS / 1000));
    object_set_annotation(record, ANNOTATION_ADDRESS, lease->released ? NULL : lease->address);
    send_call(lease, lease->record ? "PUT" : "POST", record);
}

static void step(void *arg)
{
    struct lease *lease = arg;
    int64_t wait_ms = lease->free_at_ms - clock_now_ms(lease->clock);
    if (lease->call) {
        return;
    }
    if (!lease->record_known) {
        send_call(lease, "GET", NULL);
    } else if (lease->released && !is_ours(lease)) {
        timer_start(lease->deadline, 0);
    } else if (wait_ms > 0) {
        timer_start(lease->step_timer, wait_ms);
    } else {
        write_record(lease);
    }
}

static void on_deadline(void *arg)
{
    struct lease *lease = arg;
    if (!lease->released) {
        set_leading(lease, false);
        return;
    }
    kube_cancel(lease->call);
    lease->call = NULL;
    timer_stop(lease->step_timer);
    lease->released(lease->released_arg);
}

struct lease *lease_new(struct kube_api *api, const struct clock *clock, const struct lease_options *options)
{
    struct lease *lease = NEW(struct lease);
    *lease = (struct lease){.api = api,
                            .clock = clock,
                            .namespace = xstrdup(options->namespace),
                            .name = xstrdup(options->name),
                            .identity = xstrdup(options->identity),
                            .address = xstrdup(options->address),
                            .changed = options->changed,
                            .arg = options->arg,
                            .step_timer = timer_new(clock, step, lease),
                            .deadline = timer_new(clock, on_deadline, lease)};
    AUTO_FREE char *path = kube_path("coordination.k8s.io/v1", "leases", lease->namespace, NULL);
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", lease->name);
    lease->watch =
        kube_watch(api, &(struct kube_watch_spec){path, .field_selector = selector}, on_event, lease);
    timer_start(lease->step_timer, 0);
    return lease;
}

void lease_free(struct lease *lease)
{
    if (!lease) {
        return;
    }
    kube_watch_stop(lease->watch);
    kube_cancel(lease->call);
    timer_free(lease->step_timer);
    timer_free(lease->deadline);
    json_decref(lease->record);
    free(lease->namespace);
    free(lease->name);
    free(lease->identity);
    free(lease->address);
    free(lease);
}

bool lease_held(const struct lease *lease)
{
    return lease->leading && clock_now_ms(lease->clock) < lease->valid_until_ms;
}

const char *lease_leader_address(const struct lease *lease)
{
    return clock_now_ms(lease->clock) < lease->free_at_ms
               ? object_annotation(lease->record, ANNOTATION_ADDRESS)
               : NULL;
}

void lease_release(struct lease *lease, void (*done)(void *arg), void *arg)
{
    lease->released = done;
    lease->released_arg = arg;
    lease->leading = false;
    kube_watch_stop(lease->watch);
    lease->watch = NULL;
    timer_start(lease->deadline, lease->record || lease->call ? RELEASE_TIMEOUT_MS : 0);
    timer_start(lease->step_timer, 0);
}
