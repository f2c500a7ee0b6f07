#include "manager/jobs/split/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/observer/failed_pods.h"

enum {
    RECORD_VERSION = 1,
    MAX_WORKERS_WITH_FAILURES = 8,
};

static bool is_count(const json_t *entry, const char *position, int64_t fallback)
{
    int64_t value = jx_int(entry, position, fallback);
    return value >= 0 && value <= INT32_MAX;
}

static bool is_whole(const json_t *record)
{
    JX_EACH (jx_get(record, "workers"), worker) {
        if (!jx_str(worker, "0") || !is_count(worker, "1", -1)) {
            return false;
        }
    }
    JX_EACH_KEY (jx_get(record, "slots"), number, entry) {
        if (!jx_str(entry, "0") ||
            !json_array_get(jx_get(record, "workers"), (size_t)jx_int(entry, "1", -1)) ||
            !is_count(entry, "2", -1) || !is_count(entry, "3", -1) || !is_count(entry, "4", 0)) {
            return false;
        }
    }
    return jx_int(record, "version", 0) == RECORD_VERSION && json_is_array(jx_get(record, "workers"));
}

json_t *split_record_read(const json_t *job, struct error *err)
{
    const char *text = object_annotation(job, ANNOTATION_BATCHES);
    json_auto_t *record = text ? jx_parse(text, strlen(text), NULL) : NULL;
    if (text && !is_whole(record)) {
        error_set(err, ERROR_INVALID,
                  "The annotation " ANNOTATION_BATCHES
                  " is damaged or was written by a newer Davit; upgrade, or "
                  "submit the Job again");
        return NULL;
    }
    return jx_is(record, "uid", object_uid(job)) ? json_incref(record) : json_pack("{s[]}", "workers");
}

struct batch split_record_batch(const json_t *entry)
{
    int64_t first = jx_int(entry, "2", 0);
    return (struct batch){.attempt = attempt_tag(text_or(jx_str(entry, "0"), "")),
                          .worker = (size_t)jx_int(entry, "1", 0),
                          .indexes = {first, first + jx_int(entry, "3", 0)},
                          .failed = jx_int(entry, "4", 0)};
}

void split_record_note_failures(json_t *workers, size_t position, const json_t *failed_pods)
{
    json_t *worker = json_array_get(workers, position);
    json_auto_t *kept = json_copy(jx_get(worker, "2"));
    size_t with_failures = 0;
    JX_EACH (workers, other) {
        with_failures += jx_get(other, "2") != NULL;
    }
    JX_EACH (kept || with_failures < MAX_WORKERS_WITH_FAILURES ? failed_pods : NULL, pod) {
        failed_pods_keep(&kept, pod);
    }
    json_array_remove(worker, 2);
    json_array_append(worker, kept);
}

char *split_record_text(const json_t *job, const json_t *workers, struct slot *const *slots,
                        const struct batch *batches, size_t count)
{
    json_auto_t *record = json_pack("{si ss sO s{}}", "version", RECORD_VERSION, "uid", object_uid(job),
                                    "workers", workers, "slots");
    json_t *entries = jx_get(record, "slots");
    for (size_t i = 0; i < count; i++) {
        const struct batch *batch = &batches[i];
        if (*batch->attempt.text) {
            char number[24];
            (void)snprintf(number, sizeof(number), "%" PRId64, slots[i]->number);
            json_object_set_new(entries, number,
                                json_pack("[s I I I o*]", batch->attempt.text, (json_int_t)batch->worker,
                                          (json_int_t)batch->indexes.first,
                                          (json_int_t)(batch->indexes.end - batch->indexes.first),
                                          batch->failed ? json_integer(batch->failed) : NULL));
        }
    }
    char *text = jx_dump(record);
    if (strlen(text) <= SPLIT_RECORD_BYTES) {
        return text;
    }
    /* No more room was set aside on the Job. */
    free(text);
    jx_set(record, "workers", jx_clone(workers));
    JX_EACH (jx_get(record, "workers"), worker) {
        json_array_remove(worker, 2);
    }
    return jx_dump(record);
}
