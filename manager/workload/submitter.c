#include "manager/workload/submitter.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"

const char *submitter_of(const json_t *object)
{
    const char *stored = object_annotation(object, ANNOTATION_SUBMITTER);
    return text_starts(stored, SUBMITTER_PREFIX) ? text_or(stored + strlen(SUBMITTER_PREFIX), NULL) : NULL;
}

void submitter_set(json_t *object, const char *username)
{
    /* The longest name of a ServiceAccount's user has 339 bytes. */
    AUTO_FREE char *stored = username ? xasprintf(SUBMITTER_PREFIX "%.340s", username) : NULL;
    if (stored) {
        text_repair_utf8(stored);
    }
    object_set_annotation(object, ANNOTATION_SUBMITTER, stored);
}
