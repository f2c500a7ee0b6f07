#include "manager/workers/namespaces/onboarding.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"

#define VERSION "v1 "

static const char *const pod_security_labels[] = {
    POD_SECURITY_PREFIX "enforce", POD_SECURITY_PREFIX "enforce-version",
    POD_SECURITY_PREFIX "audit",   POD_SECURITY_PREFIX "audit-version",
    POD_SECURITY_PREFIX "warn",    POD_SECURITY_PREFIX "warn-version",
};

json_t *onboarding_queues(const json_t *namespace)
{
    const char *mark = object_annotation(namespace, ANNOTATION_ONBOARDED);
    return jx_split(text_starts(mark, VERSION) ? mark + strlen(VERSION) : NULL);
}

void onboarding_add_queue(json_t *namespace, const char *cluster_queue)
{
    json_auto_t *queues = onboarding_queues(namespace);
    if (!jx_has(queues, cluster_queue)) {
        const char *earlier =
            json_array_size(queues) ? object_annotation(namespace, ANNOTATION_ONBOARDED) : NULL;
        AUTO_FREE char *mark =
            earlier ? xasprintf("%s,%s", earlier, cluster_queue) : xasprintf(VERSION "%s", cluster_queue);
        object_set_annotation(namespace, ANNOTATION_ONBOARDED, mark);
    }
}

/* What ANNOTATION_MADE_FOR says while the namespace has the labels that it has now. */
static char *mark_of(const json_t *namespace, const char *origin)
{
    AUTO_BUFFER labels = {0};
    for (size_t i = 0; i < COUNT_OF(pod_security_labels); i++) {
        buffer_printf(&labels, "%s,", text_or(object_label(namespace, pod_security_labels[i]), ""));
    }
    AUTO_FREE char *digest = text_digest(labels.data, 10);
    return xasprintf(VERSION "%s %s", origin, digest);
}

static void give_labels(json_t *on_worker, const json_t *own, const char *origin)
{
    for (size_t i = 0; i < COUNT_OF(pod_security_labels); i++) {
        object_set_label(on_worker, pod_security_labels[i], object_label(own, pod_security_labels[i]));
    }
    AUTO_FREE char *mark = mark_of(on_worker, origin);
    object_set_annotation(on_worker, ANNOTATION_MADE_FOR, mark);
}

json_t *onboarding_namespace(const json_t *own, const char *origin)
{
    json_t *made = json_pack("{ss ss s{ss}}", "apiVersion", "v1", "kind", "Namespace", "metadata", "name",
                             object_name(own));
    give_labels(made, own, origin);
    return made;
}

bool onboarding_made(const json_t *on_worker, const char *origin)
{
    AUTO_FREE char *start = xasprintf(VERSION "%s ", origin);
    return text_starts(object_annotation(on_worker, ANNOTATION_MADE_FOR), start);
}

json_t *onboarding_patch(const json_t *own, const json_t *on_worker, const char *origin)
{
    AUTO_FREE char *untouched = mark_of(on_worker, origin);
    if (!text_is(object_annotation(on_worker, ANNOTATION_MADE_FOR), untouched) ||
        object_deleting(on_worker)) {
        return NULL;
    }
    json_auto_t *wanted = jx_clone(on_worker);
    give_labels(wanted, own, origin);
    return object_guarded_patch(on_worker, wanted);
}
