#include "manager/usage/store.h"

#include "common/base/log.h"
#include "common/base/object.h"
#include "manager/usage/reader.h"

#define ONLY_METADATA "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

enum {
    RETRY_MS = 2000,
    REFUSED_RETRY_MS = 30000,
};

struct flush {
    void (*done)(void *arg);
    void *arg;
    bool begun; /* The round under way began after it was asked for. */
};

struct usage_store {
    struct usage_store_spec with;
    struct usage_ledger loading;
    struct usage_reader *reader;
    struct kube_call *call;
    struct timer *retry;
    struct error fault;
    bool opened;
    bool loaded;
    bool rereading;
    struct usage_day *day; /* These two say what is being written. */
    size_t shard;
    json_t *due; /* [day, shard] of what this round has yet to write. Others may change again meanwhile. */
    int64_t pruned_day; /* On which old days were last deleted. */
    struct flush flush;
};

static int64_t today(const struct usage_store *store)
{
    return clock_wall_ms(store->with.clock) / DAY_MS;
}

static void note_fault(struct usage_store *store, const struct error *err)
{
    bool is_repeated = err->code == store->fault.code;
    if (!is_repeated) {
        log_warn(err->code == ERROR_FORBIDDEN ? "usage is not stored; apply this release's roles"
                                              : "usage cannot be stored for now",
                 "error", err->message);
    }
    store->fault = *err;
    /* An API server that has just started refuses everyone, so the first refusal proves nothing. */
    bool is_refused = is_repeated && (err->code == ERROR_FORBIDDEN || err->code == ERROR_INVALID);
    timer_start(store->retry, is_refused ? REFUSED_RETRY_MS : RETRY_MS);
}

static bool on_loaded_shard(void *arg, const json_t *config_map)
{
    ledger_absorb(&((struct usage_store *)arg)->loading, config_map);
    return true;
}

static void on_loaded(void *arg, const struct error *err)
{
    struct usage_store *store = arg;
    struct usage_ledger *ledger = store->with.ledger;
    store->reader = NULL;
    if (err) {
        ledger_clear(&store->loading);
        note_fault(store, err);
    } else {
        /* What was counted without the right to read must not replace stored totals. */
        ledger_clear(ledger);
        ledger->days = store->loading.days;
        store->loading.days = (struct map){0};
        store->fault = (struct error){0};
        store->loaded = true;
    }
    if (!err || (!store->opened && err->code == ERROR_FORBIDDEN)) {
        store->opened = true;
        ledger->began_ms = clock_wall_ms(store->with.clock);
        store->with.opened(store->with.arg, ledger_open(ledger));
    }
}

static void load(struct usage_store *store)
{
    static const struct usage_reader_ops ops = {on_loaded_shard, on_loaded};
    store->reader = usage_reader_new(store->with.api, store->with.namespace, today(store) - LEDGER_DAYS,
                                     today(store) + 1, &ops, store);
}

static void prune(struct usage_store *store)
{
    store->pruned_day = today(store);
    AUTO_FREE char *collection = kube_path("v1", "configmaps", store->with.namespace, NULL);
    AUTO_FREE char *path = xasprintf("%s?labelSelector=" LABEL_USAGE_DAY "%%3C%s", collection,
                                     day_label(store->pruned_day - DAYS_KEPT).text);
    kube_call(store->with.api, &(struct kube_request){"DELETE", path, .priority = KUBE_LAZY}, NULL, NULL);
}

static void on_written(void *arg, const struct kube_reply *reply);

static void send_shard(struct usage_store *store)
{
    struct usage_day *day = store->day;
    size_t index = store->shard;
    enum kube_priority priority = store->flush.done ? KUBE_URGENT : KUBE_NORMAL;
    bool exists = day->shards[index].version;
    json_auto_t *body = usage_day_encode(day, index, clock_wall_ms(store->with.clock));
    AUTO_FREE char *path =
        kube_path("v1", "configmaps", store->with.namespace, exists ? object_name(body) : NULL);
    day->shards[index].dirty = false;
    store->call = kube_call(store->with.api,
                            &(struct kube_request){exists ? "PUT" : "POST", path, body,
                                                   .accept = ONLY_METADATA, .priority = priority},
                            on_written, store);
}

static void write_next(struct usage_store *store);

static bool on_reread_shard(void *arg, const json_t *config_map)
{
    ledger_absorb(((struct usage_store *)arg)->with.ledger, config_map);
    return true;
}

static void on_reread(void *arg, const struct error *err)
{
    struct usage_store *store = arg;
    store->reader = NULL;
    if (err) {
        note_fault(store, err);
    } else {
        usage_store_save(store);
    }
}

static void on_written(void *arg, const struct kube_reply *reply)
{
    static const struct usage_reader_ops reread = {on_reread_shard, on_reread};
    struct usage_store *store = arg;
    struct usage_shard *shard = &store->day->shards[store->shard];
    store->call = NULL;
    if (!reply->err) {
        json_auto_t *written = kube_reply_object(reply);
        text_replace(&shard->version, jx_str(written, "metadata.resourceVersion"));
        store->fault = (struct error){0};
        store->rereading = false;
        if (store->pruned_day != today(store)) {
            prune(store);
        }
        write_next(store);
        return;
    }
    enum error_code code = reply->err->code;
    shard->dirty = true;
    if (code == ERROR_NOT_FOUND) {
        text_replace(&shard->version, NULL);
    }
    /* Twice in a row, it is more than a late write or a lost reply. */
    store->rereading =
        !store->rereading && (code == ERROR_CONFLICT || code == ERROR_EXISTS || code == ERROR_NOT_FOUND);
    if (store->rereading) {
        store->reader = usage_reader_new(store->with.api, store->with.namespace, store->day->number,
                                         store->day->number, &reread, store);
    } else {
        note_fault(store, reply->err);
    }
}

static void write_next(struct usage_store *store)
{
    const json_t *next = jx_get(store->due, "0");
    if (next) {
        store->day = ledger_find(store->with.ledger, jx_int(next, "0", 0));
        store->shard = (size_t)jx_int(next, "1", 0);
        json_array_remove(store->due, 0);
        send_shard(store);
    } else if (store->flush.begun) {
        store->flush.done(store->flush.arg);
    } else if (store->flush.done) {
        usage_store_save(store);
    }
}

static void list_dirty(struct usage_store *store)
{
    json_array_clear(store->due);
    MAP_EACH (&store->with.ledger->days, at) {
        const struct usage_day *day = at.value;
        for (size_t i = 0; i < day->shard_count; i++) {
            if (day->shards[i].dirty) {
                json_array_append_new(store->due, json_pack("[II]", (json_int_t)day->number, (json_int_t)i));
            }
        }
    }
}

void usage_store_save(struct usage_store *store)
{
    if (store->loaded && usage_store_idle(store)) {
        store->flush.begun = store->flush.done != NULL;
        list_dirty(store);
        write_next(store);
    }
}

void usage_store_flush(struct usage_store *store, void (*done)(void *arg), void *arg)
{
    store->flush = (struct flush){done, arg};
    if (store->loaded) {
        usage_store_save(store);
    } else {
        done(arg);
    }
}

static void on_retry(void *arg)
{
    struct usage_store *store = arg;
    if (store->loaded) {
        usage_store_save(store);
    } else {
        load(store);
    }
}

struct usage_store *usage_store_new(const struct usage_store_spec *spec)
{
    struct usage_store *store = NEW(struct usage_store);
    *store = (struct usage_store){.with = *spec, .due = json_array()};
    store->retry = timer_new(spec->clock, on_retry, store);
    load(store);
    return store;
}

void usage_store_free(struct usage_store *store)
{
    usage_reader_cancel(store->reader);
    kube_cancel(store->call);
    timer_free(store->retry);
    ledger_clear(&store->loading);
    json_decref(store->due);
    free(store);
}

bool usage_store_loaded(const struct usage_store *store)
{
    return store->loaded;
}

bool usage_store_idle(const struct usage_store *store)
{
    return !store->call && !store->reader;
}

const struct error *usage_store_fault(const struct usage_store *store)
{
    return store->fault.code ? &store->fault : NULL;
}
