/* Brings one queue object's finalizer and status up to date. */
#include "manager/queues/record.h"

#include "common/base/log.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/queues/ignored.h"
#include "manager/queues/quota_check.h"

static bool named_by_a_queue(const struct followed_kind *followed, const char *name)
{
    MAP_EACH (&followed->queues->followed_kinds[CATALOG_CLUSTER_QUEUE].records, at) {
        const json_t *queue = ((const struct queue_record *)at.value)->object;
        json_auto_t *flavors = quota_flavors(queue);
        const json_t *checks = jx_get(queue, "spec.admissionChecksStrategy.admissionChecks");
        if (followed->kind == CATALOG_FLAVOR ? jx_has(flavors, name)
                                             : jx_find(checks, "name", name) != NULL) {
            return true;
        }
    }
    return false;
}

static bool named_by_a_flavor(const struct queues *queues, const char *topology)
{
    MAP_EACH (&queues->followed_kinds[CATALOG_FLAVOR].records, at) {
        if (jx_is(((const struct queue_record *)at.value)->object, "spec.topologyName", topology)) {
            return true;
        }
    }
    return false;
}

static bool in_use(const struct followed_kind *followed, const json_t *object)
{
    const struct queues *queues = followed->queues;
    if (followed->kind == CATALOG_TOPOLOGY) {
        return named_by_a_flavor(queues, object_name(object));
    }
    if (followed->kind != CATALOG_CLUSTER_QUEUE) {
        return named_by_a_queue(followed, object_name(object));
    }
    json_auto_t *status = scheduler_queue_status(queues->with.scheduler, object_name(object));
    return !queues->workloads_loaded || jx_int(status, "reservingWorkloads", 0) > 0;
}

/* The finalizers it should have; NULL if it has them. */
static json_t *next_finalizers(const struct followed_kind *followed, const json_t *object)
{
    if (followed->kind != CATALOG_TOPOLOGY && followed->kind != CATALOG_FLAVOR &&
        followed->kind != CATALOG_CHECK && followed->kind != CATALOG_CLUSTER_QUEUE) {
        return NULL;
    }
    const json_t *stored = jx_get(object, "metadata.finalizers");
    bool held = jx_has(stored, FINALIZER_IN_USE);
    if (object_deleting(object) ? !held || in_use(followed, object) : held) {
        return NULL;
    }
    json_t *next = held ? json_array() : json_pack("[s]", FINALIZER_IN_USE);
    JX_EACH (stored, finalizer) {
        if (!jx_is(finalizer, "", FINALIZER_IN_USE)) {
            json_array_append(next, finalizer);
        }
    }
    return next;
}

static void set_condition(json_t *status, const char *type, const struct verdict *verdict,
                          const json_t *object, int64_t wall_ms)
{
    condition_set(status, type, verdict->active, verdict->reason, verdict->message, wall_ms);
    jx_set(condition_find(status, type), "observedGeneration", jx_ref(jx_get(object, "metadata.generation")));
}

static void set_conditions(const struct queues *queues, const struct queue_record *record, json_t *status)
{
    int64_t wall_ms = clock_wall_ms(queues->with.clock);
    set_condition(status, "Active", &record->verdict, record->object, wall_ms);
    AUTO_VERDICT ignored = {true, "NotImplemented",
                            ignored_fields_message(queues->with.catalog, record->object)};
    if (ignored.message) {
        set_condition(status, CONDITION_IGNORED, &ignored, record->object, wall_ms);
    } else {
        condition_remove(status, CONDITION_IGNORED);
    }
}

static json_t *count(const struct followed_kind *followed, const json_t *object)
{
    const struct scheduler *scheduler = followed->queues->with.scheduler;
    switch (followed->kind) {
    case CATALOG_CLUSTER_QUEUE:
        return scheduler_queue_status(scheduler, object_name(object));
    case CATALOG_LOCAL_QUEUE:
        return scheduler_local_queue_status(scheduler, object_namespace(object), object_name(object),
                                            text_or(jx_str(object, "spec.clusterQueue"), ""));
    case CATALOG_COHORT:
        return scheduler_cohort_status(scheduler, object_name(object));
    default:
        return NULL;
    }
}

static void set_counters(const struct followed_kind *followed, const json_t *object, json_t *status)
{
    static const char *const totals[] = {"pendingWorkloads", "reservingWorkloads", "admittedWorkloads"};
    static const char *const details[] = {"flavorsReservation", "flavorsUsage", "fairSharing"};
    json_auto_t *counters = count(followed, object);
    bool is_queue = followed->kind == CATALOG_CLUSTER_QUEUE || followed->kind == CATALOG_LOCAL_QUEUE;
    for (size_t i = 0; is_queue && i < COUNT_OF(totals); i++) {
        jx_set(status, totals[i], json_integer(jx_int(counters, totals[i], 0)));
    }
    for (size_t i = 0; i < COUNT_OF(details); i++) {
        const json_t *detail = jx_get(counters, details[i]);
        jx_set(status, details[i], json_array_size(detail) || json_is_object(detail) ? jx_ref(detail) : NULL);
    }
}

static bool on_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct followed_kind *followed = arg;
    struct queue_record *record = map_get(&followed->records, key);
    json_auto_t *written = kube_reply_object(reply);
    if (reply->err && reply->err->code != ERROR_CONFLICT && reply->err->code != ERROR_NOT_FOUND) {
        log_warn("cannot update a queue object", "kind", catalog_resource(followed->kind)->kind, "name", key,
                 "error", reply->err->message);
    }
    if (!record) {
        return true;
    }
    record->recount |= !written;
    if (written && record->sent && !json_equal(record->sent, jx_get(written, "status"))) {
        text_replace(&record->pruned_version, jx_str(written, "metadata.resourceVersion"));
    } else {
        json_decrefp(&record->sent);
    }
    catalog_absorb(followed->queues->with.catalog, followed->kind, written);
    return false;
}

/* Takes over `patch` and `sent`, the whole status that a status patch should give. */
static void send_patch(struct followed_kind *followed, const char *key, json_t *patch, json_t *sent,
                       enum kube_priority priority)
{
    struct queue_record *record = map_get(&followed->records, key);
    json_auto_t *body = patch;
    jx_set(body, "metadata.resourceVersion", jx_ref(jx_get(record->object, "metadata.resourceVersion")));
    json_decref(record->sent);
    record->sent = sent;
    text_replace(&record->pruned_version, NULL);

    const struct catalog_resource *resource = catalog_resource(followed->kind);
    AUTO_FREE char *plural = xasprintf("%s%s", resource->plural, sent ? "/status" : "");
    AUTO_FREE char *path = kube_path(resource->api_version, plural, object_namespace(record->object),
                                     object_name(record->object));
    struct kube_request request = {.method = "PATCH", .path = path, .body = body, .priority = priority};
    reconciler_call(followed->writing, key, followed->queues->with.api, &request, on_written);
}

static void write_status(struct followed_kind *followed, const char *key, struct queue_record *record)
{
    const json_t *stored = jx_get(record->object, "status");
    const json_t *known =
        jx_is(record->object, "metadata.resourceVersion", record->pruned_version) ? record->sent : stored;
    json_auto_t *status = json_is_object(known) ? jx_clone(known) : json_object();
    set_conditions(followed->queues, record, status);
    bool news = !json_equal(status, known);
    if (followed->queues->workloads_loaded && (news || record->recount)) {
        set_counters(followed, record->object, status);
        record->recount = false;
    }
    if (!json_equal(status, known)) {
        send_patch(followed, key, json_pack("{so}", "status", jx_merge_diff(stored, status)),
                   json_incref(status), news ? KUBE_NORMAL : KUBE_LAZY);
    }
}

void record_write(void *arg, const char *key)
{
    struct followed_kind *followed = arg;
    struct queue_record *record = map_get(&followed->records, key);
    if (!record) {
        return;
    }
    json_t *finalizers = next_finalizers(followed, record->object);
    if (finalizers) {
        send_patch(followed, key, json_pack("{s{so}}", "metadata", "finalizers", finalizers), NULL,
                   KUBE_NORMAL);
    } else if (record->verdict.reason) {
        write_status(followed, key, record);
    }
}
