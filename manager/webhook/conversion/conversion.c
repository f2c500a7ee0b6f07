/* The annotation is {"format": 1, "for": apiVersion, "kept": {first path of a group: {"if", "values"}}}.
 * "if" is a digest of what plain translation gives at those paths, so an edit of the field shows. */
#include "manager/webhook/conversion/conversion.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/webhook/conversion/translate.h"

enum {
    FORMAT = 1,
    DIGEST_DIGITS = 16,
    /* Half of what the API server allows all annotations. Beyond it, the translated spelling has to do. */
    MAX_KEPT_BYTES = 128 << 10,
};

static json_t *values_at(const json_t *object, const json_t *paths)
{
    json_t *values = json_object();
    JX_EACH (paths, path) {
        json_object_set(values, json_string_value(path), jx_get(object, json_string_value(path)));
    }
    return values;
}

static char *digest_at(const json_t *object, const json_t *paths)
{
    json_auto_t *values = values_at(object, paths);
    AUTO_FREE char *text = json_dumps(values, JSON_COMPACT | JSON_SORT_KEYS);
    return text_digest(text, DIGEST_DIGITS);
}

/* Anyone may write the annotation, so only the paths of our own table are taken from it. */
static void restore(json_t *object, const char *annotation)
{
    json_auto_t *note = annotation ? jx_parse(annotation, strlen(annotation), NULL) : NULL;
    if (jx_int(note, "format", 0) != FORMAT || !jx_is(note, "for", jx_str(object, "apiVersion"))) {
        return;
    }
    json_auto_t *groups = translate_lossy_paths(object);
    JX_EACH (groups, paths) {
        const json_t *kept = json_object_get(jx_get(note, "kept"), jx_str(paths, "0"));
        AUTO_FREE char *digest = kept ? digest_at(object, paths) : NULL;
        JX_EACH (jx_is(kept, "if", digest) ? paths : NULL, item) {
            const char *path = json_string_value(item);
            jx_set(object, path, jx_ref(json_object_get(jx_get(kept, "values"), path)));
        }
    }
}

static void keep_what_is_lost(json_t *converted, const json_t *source)
{
    json_auto_t *returned = jx_clone(converted);
    translate(returned, jx_is(source, "apiVersion", KUEUE_API));
    json_auto_t *kept = json_object();
    json_auto_t *groups = translate_lossy_paths(source);
    JX_EACH (groups, paths) {
        json_auto_t *values = values_at(source, paths);
        json_auto_t *plain = values_at(returned, paths);
        if (!json_equal(values, plain) &&
            json_dumpb(values, NULL, 0, JSON_COMPACT) + json_dumpb(kept, NULL, 0, JSON_COMPACT) <
                MAX_KEPT_BYTES) {
            AUTO_FREE char *digest = digest_at(returned, paths);
            json_object_set_new(kept, jx_str(paths, "0"),
                                json_pack("{ss sO}", "if", digest, "values", values));
        }
    }
    if (json_object_size(kept)) {
        json_auto_t *note =
            json_pack("{si sO sO}", "format", FORMAT, "for", jx_get(source, "apiVersion"), "kept", kept);
        AUTO_FREE char *text = json_dumps(note, JSON_COMPACT | JSON_SORT_KEYS);
        object_set_annotation(converted, ANNOTATION_CONVERSION, text);
    }
}

static bool is_known(const char *api_version)
{
    return text_is(api_version, KUEUE_API) || text_is(api_version, KUEUE_OLD_API);
}

json_t *conversion_convert(const json_t *object, const char *api_version, struct error *err)
{
    const char *from = jx_str(object, "apiVersion");
    if (!is_known(from) || !is_known(api_version)) {
        error_set(err, ERROR_INVALID,
                  "cannot convert %s to %s: Davit knows v1beta1 and v1beta2 of " KUEUE_GROUP,
                  text_or(from, "no apiVersion"), text_or(api_version, "no apiVersion"));
        return NULL;
    }
    json_t *converted = jx_clone(object);
    if (text_is(from, api_version)) {
        return converted;
    }
    const char *annotation = object_annotation(object, ANNOTATION_CONVERSION);
    object_set_annotation(converted, ANNOTATION_CONVERSION, NULL);
    if (annotation && json_object_size(jx_get(converted, "metadata.annotations")) == 0) {
        jx_set(converted, "metadata.annotations", NULL);
    }
    jx_set(converted, "apiVersion", json_string(api_version));
    translate(converted, text_is(api_version, KUEUE_API));
    restore(converted, annotation);
    keep_what_is_lost(converted, object);
    return converted;
}

json_t *conversion_review(const json_t *review)
{
    const json_t *request = jx_get(review, "request");
    if (!jx_is(review, "kind", "ConversionReview") || !jx_str(request, "uid")) {
        return NULL;
    }
    json_t *response = json_pack("{sO s{ss} s[]}", "uid", jx_get(request, "uid"), "result", "status",
                                 "Success", "convertedObjects");
    JX_EACH (jx_get(request, "objects"), object) {
        struct error err = {0};
        json_t *converted = conversion_convert(object, jx_str(request, "desiredAPIVersion"), &err);
        if (!converted) {
            jx_set(response, "result", json_pack("{ss ss}", "status", "Failure", "message", err.message));
            jx_set(response, "convertedObjects", NULL);
            break;
        }
        json_array_append_new(jx_get(response, "convertedObjects"), converted);
    }
    return json_pack("{ss ss so}", "apiVersion", "apiextensions.k8s.io/v1", "kind", "ConversionReview",
                     "response", response);
}
