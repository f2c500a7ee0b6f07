#include "manager/parts/record.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/requests.h"

enum {
    RECORD_VERSION = 1,
    /* What each piece takes besides the names in it. */
    FRAME_BYTES = 1024, /* With a withdrawal's and a backoff's message. */
    PLACEMENT_BYTES = 160,
    ASSIGNMENT_BYTES = 64,
    RESOURCE_BYTES = 20,
    RESULT_BYTES = 450, /* With the longest reason and message, and what stays of the placement. */
};

json_t *record_read(const json_t *object, struct error *err)
{
    const char *text = object_annotation(object, ANNOTATION_PARTS);
    json_auto_t *record = text ? jx_parse(text, strlen(text), NULL) : NULL;
    if (text && jx_int(record, "version", 0) != RECORD_VERSION) {
        error_set(err, ERROR_INVALID,
                  "the annotation " ANNOTATION_PARTS
                  " is damaged or was written by a newer Davit; restore it, "
                  "upgrade, or submit the HyperJob again");
        return NULL;
    }
    if (jx_is(record, "uid", object_uid(object))) {
        return json_incref(record);
    }
    return json_pack("{si ss}", "version", RECORD_VERSION, "uid", object_uid(object));
}

bool record_started(const json_t *record)
{
    return json_object_size(jx_get(record, "placements")) || json_object_size(jx_get(record, "results"));
}

static size_t assignment_bytes(const struct task *task, size_t flavor)
{
    json_auto_t *requests = pod_requests(jx_get(task->source, "template.spec"), NULL);
    /* A LimitRange or the queue may add these. */
    json_auto_t *resources = json_pack("{sn sn sn}", "cpu", "memory", "pods");
    json_object_update(resources, requests);
    size_t bytes = ASSIGNMENT_BYTES + strlen(task->name);
    JX_EACH_KEY (resources, resource, ignored) {
        bytes += RESOURCE_BYTES + 2 * strlen(resource) + flavor;
    }
    return bytes;
}

size_t record_bytes(const struct layout *layout, struct record_names names)
{
    size_t bytes = FRAME_BYTES;
    for (size_t i = 0; i < layout->count; i++) {
        const struct part *part = &layout->parts[i];
        size_t admitted = PLACEMENT_BYTES + names.cluster_queue;
        for (size_t task = 0; task < part->job->task_count; task++) {
            if (part_task_pods(part, &part->job->tasks[task])) {
                admitted += assignment_bytes(&part->job->tasks[task], names.flavor);
            }
        }
        size_t each = strlen(part->name) + names.worker + MAX(admitted, RESULT_BYTES + strlen(part->name));
        bytes += each * (part->uncut ? (size_t)part->job->most_parts : 1);
    }
    return bytes;
}
