#include "manager/cli/join_flags.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/cli/print.h"

#define FORMAT "v1 "

static json_t *parse(const char *stored, struct error *err)
{
    const char *text = text_starts(stored, FORMAT) ? stored + strlen(FORMAT) : "";
    json_auto_t *flags = jx_parse(text, strlen(text), NULL);
    if (!json_is_object(flags)) {
        error_set(err, ERROR_INVALID,
                  "the MultiKueueCluster's annotation " ANNOTATION_JOIN_FLAGS
                  " is not in this version's format: use a "
                  "newer kubectl-davit, or remove it and give the flags again");
        return NULL;
    }
    return json_incref(flags);
}

json_t *join_flags_recall(const json_t *cluster, const json_t *given, struct error *err)
{
    const char *stored = object_annotation(cluster, ANNOTATION_JOIN_FLAGS);
    json_t *flags = stored ? parse(stored, err) : json_object();
    if (!flags) {
        return NULL;
    }
    AUTO_BUFFER kept = {0};
    JX_EACH_KEY (flags, name, value) {
        if (!json_object_get(given, name)) {
            buffer_join(&kept, " ", "--%s=%s", name, text_or(json_string_value(value), "false"));
        }
    }
    if (kept.length) {
        print_note("As at the last join: %s", kept.data);
    }
    JX_EACH_KEY (given, name, value) {
        jx_set(flags, name, json_is_true(value) || jx_is(value, "", "") ? NULL : json_incref(value));
    }
    return flags;
}

void join_flags_store(json_t *cluster, const json_t *flags)
{
    AUTO_FREE char *json = jx_dump(flags);
    AUTO_FREE char *text = xasprintf(FORMAT "%s", json);
    object_set_annotation(cluster, ANNOTATION_JOIN_FLAGS, text);
}
