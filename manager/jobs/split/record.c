#include "manager/jobs/split/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"

enum {
    RECORD_VERSION = 1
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
    return jx_dump(record);
}
