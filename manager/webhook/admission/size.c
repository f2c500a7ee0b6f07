#include "manager/webhook/admission/size.h"

#include <string.h>

#include "common/base/object.h"
#include "common/kinds/abilities.h"
#include "common/kinds/gang.h"
#include "common/kinds/size_limits.h"

enum {
    ANNOTATIONS_MAX = 256 * 1024, /* The API server's limit on the keys and values of one map. */
    OBJECT_MAX = 1536 * 1024,     /* etcd's default limit. */
    MARKS_BYTES = 512,            /* A start mark with the longest worker name takes 340. */
    FLAVORS_BYTES = 8 * 1024,     /* Task groups repeat each flavor's labels and tolerations. */
    STATUS_BYTES = 64 * 1024,
    SMALL_BYTES = 32 * 1024, /* No copy of an object this small comes near a limit. */
};

static size_t annotation_bytes(const json_t *annotations, const char *except)
{
    size_t bytes = 0;
    JX_EACH_KEY (annotations, key, value) {
        bytes += text_is(key, except) ? 0 : strlen(key) + json_string_length(value);
    }
    return bytes;
}

/* The API server drops managedFields rather than fail a write. */
static size_t object_bytes(const json_t *object, const char *except)
{
    return size_in_bytes(jx_get(object, "spec")) + size_in_bytes(jx_get(object, "metadata.labels")) +
           annotation_bytes(jx_get(object, "metadata.annotations"), except);
}

static bool check_limit(const char *what, size_t bytes, size_t added, size_t limit, struct error *err)
{
    return bytes + added <= limit ||
           error_set(err, ERROR_INVALID,
                     "%s: too large at %zu bytes: Davit needs room for %zu more, and the limit is %zu", what,
                     bytes, added, limit);
}

bool size_check(const json_t *object, struct size_reserve reserve, const json_t *old,
                struct size_reserve old_reserve, struct error *err)
{
    size_t annotations = annotation_bytes(jx_get(object, "metadata.annotations"), reserve.key);
    size_t old_annotations = annotation_bytes(jx_get(old, "metadata.annotations"), reserve.key);
    size_t marks = MARKS_BYTES + reserve.annotation_bytes;
    bool grows =
        !old || annotations + reserve.annotation_bytes > old_annotations + old_reserve.annotation_bytes;
    if (grows && !check_limit("metadata.annotations", annotations, marks, ANNOTATIONS_MAX, err)) {
        return reserve.purpose && error_wrap(err, "%s", reserve.purpose);
    }
    size_t bytes = object_bytes(object, reserve.key);
    return (!grows && bytes <= object_bytes(old, reserve.key)) ||
           check_limit("the object", bytes, marks + STATUS_BYTES + reserve.status_bytes, OBJECT_MAX, err);
}

static bool check_templates(const json_t *value, struct error *err)
{
    if (!json_is_object(value) && !json_is_array(value)) {
        return true;
    }
    const json_t *annotations = json_object_get(json_object_get(value, "metadata"), "annotations");
    size_t added = json_object_get(annotations, "yunikorn.apache.org/task-groups") ? FLAVORS_BYTES : 0;
    bool fits = check_limit("a template's annotations in the job's copy", annotation_bytes(annotations, NULL),
                            MARKS_BYTES + added, ANNOTATIONS_MAX, err);
    JX_EACH (value, item) {
        fits = fits && check_templates(item, err);
    }
    JX_EACH_KEY (value, key, child) {
        fits = fits && check_templates(child, err);
    }
    return fits;
}

bool size_check_copies(const struct admission *admission, bool vary, size_copy_fn *build, const void *arg,
                       struct error *err)
{
    if (size_in_bytes(jx_get(admission->object, "spec")) < SMALL_BYTES) {
        return true;
    }
    /* A worker with YuniKorn alone gets the largest copy. One with everything takes the jobs that it cannot.
     */
    json_auto_t *workers = json_pack("[[s] [s]]", "gang:yunikorn", ABILITY_VOLCANO_JOBS);
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        json_array_append_new(json_array_get(workers, 1), jx_textf("gang:%s", gang_schedulers_at(i)->name));
    }
    if (!vary) {
        json_array_remove(workers, 0);
    }
    JX_EACH (workers, abilities) {
        json_auto_t *objects =
            build(arg, &(struct copy_options){.origin = "",
                                              .job_uid = "",
                                              .attempt = "",
                                              .abilities = abilities,
                                              .lookup = catalog_lookup(admission->catalog)});
        size_t all_bytes = 0;
        bool whole = objects != NULL;
        JX_EACH (objects, copy) {
            if (json_is_null(copy)) {
                whole = false;
                continue;
            }
            size_t bytes = object_bytes(copy, NULL);
            if (!check_templates(jx_get(copy, "spec"), err) ||
                !check_limit("the job's copy", bytes, STATUS_BYTES, OBJECT_MAX, err)) {
                return false;
            }
            all_bytes += bytes;
        }
        /* Another form would fit even if it were all of these in one object. */
        if (whole && all_bytes + STATUS_BYTES <= OBJECT_MAX) {
            break;
        }
    }
    return true;
}
