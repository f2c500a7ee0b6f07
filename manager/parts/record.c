#include "manager/parts/record.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"

enum {
    RECORD_VERSION = 1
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
