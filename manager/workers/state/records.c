#include <string.h>

#include "common/base/timestamp.h"
#include "common/observer/failing_nodes.h"
#include "common/observer/report.h"
#include "manager/workers/state/entry.h"

enum {
    MAX_RECENT = 64,
    CATCH_UP_MS = 15000, /* An observer that stays behind for longer shows a restored store. */
    CLAIM_OVERHEAD_BYTES = 96,
    RULES_OVERHEAD_BYTES = 1024, /* Bounds the number of namespaces, however little is said of each. */
};

struct packed_record {
    unsigned snapshot; /* The last one that named it. */
    size_t length;
    char text[];
};

bool records_fit(const struct roster_entry *entry, const json_t *report, size_t length, struct error *err)
{
    if (map_size(&entry->nodes) + json_object_size(jx_get(report, "nodes")) > ROSTER_MAX_NODES ||
        map_size(&entry->worker.attempts) + json_object_size(jx_get(report, "attempts")) >
            ROSTER_MAX_ATTEMPTS ||
        entry->bytes + length > ROSTER_MAX_WORKER_BYTES) {
        return error_set(err, ERROR_INVALID, "a worker may report at most %d nodes, %d attempts and %d MiB",
                         ROSTER_MAX_NODES, ROSTER_MAX_ATTEMPTS, ROSTER_MAX_WORKER_BYTES >> 20);
    }
    return true;
}

struct node_size {
    size_t facts;
    size_t free;
};

static void forget_node(struct roster_entry *entry, const char *name)
{
    struct node_size *size = map_remove(&entry->nodes, name);
    if (size) {
        entry->bytes -= size->facts + size->free;
        free(size);
    }
}

/* About the length of its text, without the cost of writing that. */
static size_t weight_of(const json_t *value)
{
    size_t weight = json_is_string(value) ? json_string_length(value) + 3 : sizeof(json_int_t);
    JX_EACH (value, item) {
        weight += weight_of(item);
    }
    JX_EACH_KEY (value, key, member) {
        weight += strlen(key) + 3 + weight_of(member);
    }
    return weight;
}

static void apply_node(struct roster_entry *entry, const char *name, const json_t *node)
{
    if (json_is_null(node)) {
        forget_node(entry, name);
        scheduler_set_node(entry->roster->scheduler, entry->worker.name, name, NULL);
        return;
    }
    struct node_size *size = map_get(&entry->nodes, name);
    if (!size) {
        size = NEW(struct node_size);
        map_put(&entry->nodes, name, size);
    }
    /* Keys that a report leaves out keep their values, so the largest description is the one to count. */
    size_t *part = !jx_get(node, "labels") && !jx_get(node, "taints") && !jx_get(node, "allocatable")
                       ? &size->free
                       : &size->facts;
    size_t length = weight_of(node);
    if (length > *part) {
        entry->bytes += length - *part;
        *part = length;
    }
    scheduler_set_node(entry->roster->scheduler, entry->worker.name, name, node);
}

static void apply_rules(struct roster_entry *entry, const char *scope, const json_t *rules)
{
    bool removed = json_is_null(rules);
    size_t weight = removed ? 0 : weight_of(rules) + strlen(scope) + RULES_OVERHEAD_BYTES;
    entry->rules = entry->rules ? entry->rules : json_object();
    entry->bytes += weight - (size_t)json_integer_value(json_object_get(entry->rules, scope));
    if (removed) {
        json_object_del(entry->rules, scope);
    } else {
        json_object_set_new(entry->rules, scope, json_integer((json_int_t)weight));
    }
    scheduler_set_rules(entry->roster->scheduler, entry->worker.name,
                        text_is(scope, RULES_OF_CLUSTER) ? NULL : scope, removed ? NULL : rules);
}

static void apply_claim(struct roster_entry *entry, const char *key, const json_t *claim)
{
    json_t *known = map_get(&entry->claims, key);
    claim = json_is_null(claim) ? NULL : claim;
    if (known == claim || json_equal(known, claim)) {
        return;
    }
    entry->claims_changed = true;
    entry->bytes -= known ? strlen(key) + CLAIM_OVERHEAD_BYTES + weight_of(known) : 0;
    json_t *made = json_object_get(entry->made_claims, jx_str(known, "jobUID"));
    if (json_object_del(made, key) == 0 && !json_object_size(made)) {
        json_object_del(entry->made_claims, jx_str(known, "jobUID"));
    }
    json_decref(known);
    const char *job_uid = jx_str(claim, "jobUID");
    if (job_uid && !json_object_get(entry->made_claims, job_uid)) {
        json_object_set_new(entry->made_claims, job_uid, json_object());
    }
    json_object_set(json_object_get(entry->made_claims, job_uid), key, (json_t *)claim);
    if (claim) {
        entry->bytes += strlen(key) + CLAIM_OVERHEAD_BYTES + weight_of(claim);
        map_put(&entry->claims, key, jx_ref(claim));
    } else {
        map_remove(&entry->claims, key);
    }
}

static void forget_rules(struct roster_entry *entry)
{
    JX_EACH_KEY (entry->rules, scope, weight) {
        entry->bytes -= (size_t)json_integer_value(weight);
    }
    json_decref(entry->rules);
    entry->rules = NULL;
    scheduler_clear_rules(entry->roster->scheduler, entry->worker.name);
}

/* One observer may lag the other that it replaces. Returns whether any object was older than known. */
static bool keep_newer_objects(json_t *objects, const json_t *known)
{
    bool behind = false;
    json_auto_t *by_uid = json_object();
    JX_EACH (jx_get(known, "objects"), object) {
        json_object_set(by_uid, jx_str(object, "uid"), object);
    }
    for (size_t i = 0; i < json_array_size(objects); i++) {
        const json_t *object = json_array_get(objects, i);
        json_t *before = json_object_get(by_uid, jx_str(object, "uid"));
        if (before &&
            kube_version_compare(jx_str(before, "resourceVersion"), jx_str(object, "resourceVersion")) > 0) {
            json_array_set(objects, i, before);
            behind = true;
        }
    }
    return behind;
}

static bool has_stayed_behind(const struct roster_entry *entry, const char *name)
{
    int64_t now_ms = clock_now_ms(entry->roster->clock);
    return now_ms - jx_int(json_object_get(entry->behind, name), "sinceMs", now_ms) >= CATCH_UP_MS;
}

/* Keeps what was reported aside, for as long as newer objects stand in for it. */
static void hold_back_older(struct roster_entry *entry, const char *name, json_t *attempt,
                            const json_t *known)
{
    json_auto_t *objects = json_copy(jx_get(attempt, "objects"));
    if (has_stayed_behind(entry, name) || !keep_newer_objects(objects, known)) {
        json_object_del(entry->behind, name);
        return;
    }
    json_int_t since_ms =
        jx_int(json_object_get(entry->behind, name), "sinceMs", clock_now_ms(entry->roster->clock));
    json_object_set_new(entry->behind, name,
                        json_pack("{sI so}", "sinceMs", since_ms, "reported", json_copy(attempt)));
    json_object_set(attempt, "objects", objects);
}

static void drop_attempt(struct roster_entry *entry, const char *name, json_t *changed)
{
    struct packed_record *record = map_get(&entry->worker.attempts, name);
    if (record) {
        json_array_append_new(changed, jx_text(name));
        entry->bytes -= record->length;
        json_object_del(entry->released, name);
        json_object_del(entry->behind, name);
        entry->roster->inherited -= attempt_is_inherited(name);
        map_remove(&entry->worker.attempts, name);
        free(record);
    }
}

static void put_attempt(struct roster_entry *entry, const char *name, json_t *attempt, json_t *changed)
{
    struct packed_record *old = map_get(&entry->worker.attempts, name);
    if (old) {
        json_auto_t *known = jx_parse(old->text, old->length, NULL);
        hold_back_older(entry, name, attempt, known);
        old->snapshot = entry->snapshot;
        if (json_equal(attempt, known)) {
            return;
        }
        entry->bytes -= old->length;
    }
    AUTO_FREE char *text = jx_dump(attempt);
    size_t length = strlen(text);
    struct packed_record *record = xmalloc(sizeof(*record) + length + 1);
    *record = (struct packed_record){.snapshot = entry->snapshot, .length = length};
    memcpy(record->text, text, length + 1);
    map_put(&entry->worker.attempts, name, record);
    entry->roster->inherited += !old && attempt_is_inherited(name);
    free(old);
    entry->bytes += length;
    json_array_append_new(changed, jx_text(name));
    if (json_object_size(entry->recent) < MAX_RECENT) {
        json_object_set(entry->recent, name, attempt);
    }
}

void records_apply(struct roster_entry *entry, const json_t *report, json_t *changed)
{
    json_object_clear(entry->recent);
    JX_EACH_KEY (jx_get(report, "rules"), scope, rules) {
        apply_rules(entry, scope, rules);
    }
    JX_EACH_KEY (jx_get(report, "claims"), key, claim) {
        apply_claim(entry, key, claim);
    }
    JX_EACH_KEY (jx_get(report, "nodes"), name, node) {
        apply_node(entry, name, node);
    }
    JX_EACH_KEY (jx_get(report, "attempts"), name, attempt) {
        if (json_is_null(attempt)) {
            drop_attempt(entry, name, changed);
        } else {
            put_attempt(entry, name, attempt, changed);
        }
    }
    json_auto_t *behind = entry->in_snapshot ? NULL : json_copy(entry->behind);
    JX_EACH_KEY (behind, name, held) {
        if (has_stayed_behind(entry, name)) {
            put_attempt(entry, name, jx_get(held, "reported"), changed);
        }
    }
}

void records_begin_snapshot(struct roster_entry *entry)
{
    entry->snapshot++;
    forget_rules(entry);
    MAP_EACH (&entry->claims, at) {
        apply_claim(entry, at.key, NULL);
    }
    if (map_size(&entry->nodes) > 0) {
        scheduler_clear_nodes(entry->roster->scheduler, entry->worker.name);
    }
    MAP_EACH (&entry->nodes, at) {
        forget_node(entry, at.key);
    }
}

void records_end_snapshot(struct roster_entry *entry, json_t *changed)
{
    MAP_EACH (&entry->worker.attempts, at) {
        if (((struct packed_record *)at.value)->snapshot != entry->snapshot) {
            drop_attempt(entry, at.key, changed);
        }
    }
}

void roster_release(struct roster *roster, const char *worker, const char *attempt)
{
    struct roster_entry *entry = entry_of(roster_find(roster, worker));
    if (entry && map_get(&entry->worker.attempts, attempt)) {
        json_object_set_new(entry->released, attempt, json_true());
    }
}

bool roster_has_inherited(const struct roster *roster)
{
    return roster->inherited > 0;
}

const json_t *worker_claim(const struct worker *worker, const char *namespace, const char *name)
{
    AUTO_FREE char *key = xasprintf("%s/%s", namespace, name);
    return map_get(&entry_of(worker)->claims, key);
}

const json_t *worker_made_claims(const struct worker *worker, const char *job_uid)
{
    return json_object_get(entry_of(worker)->made_claims, job_uid);
}

bool worker_lacks_claim(const struct worker *worker, const char *namespace, const char *name)
{
    return map_get(&entry_of(worker)->claims, CLAIMS_LISTED) && !worker_claim(worker, namespace, name);
}

json_t *worker_avoided_nodes(const struct worker *worker)
{
    json_t *names = json_array();
    JX_EACH_KEY (worker->failing_nodes, name, node) {
        if (jx_get(node, "avoidedUntilMs")) {
            json_array_append_new(names, jx_text(name));
        }
    }
    return names;
}

json_t *worker_failing_nodes(const struct worker *worker)
{
    json_t *sentences = json_array();
    JX_EACH_KEY (worker->failing_nodes, name, node) {
        int64_t until_ms = jx_int(node, "avoidedUntilMs", 0);
        const char *fate = until_ms ? "New jobs keep off it until "
                           : jx_int(node, "namespaces", 0) < FAILING_NAMESPACES
                               ? "It stays in use, since they are all of one namespace"
                               : "It stays in use, since the worker cannot spare it";
        json_array_append_new(sentences,
                              jx_textf("The pods of %d jobs failed on node %.253s and on no other. %s%s",
                                       (int)jx_int(node, "jobs", 0), name, fate,
                                       until_ms ? timestamp(until_ms).text : ""));
    }
    return sentences;
}

size_t worker_node_count(const struct worker *worker)
{
    return map_size(&entry_of(worker)->nodes);
}

const struct copy_report *worker_report(const struct worker *worker, const char *attempt)
{
    const struct packed_record *record = worker ? map_get(&worker->attempts, attempt) : NULL;
    if (!record) {
        return copy_report_read(NULL);
    }
    const json_t *recent = json_object_get(entry_of(worker)->recent, attempt);
    return copy_report_read(recent ? jx_ref(recent) : jx_parse(record->text, record->length, NULL));
}
