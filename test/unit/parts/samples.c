#include "test/unit/parts/samples.h"

#include "common/base/names.h"
#include "common/base/object.h"

json_t *sample_object(const char *spec, const char *once_tasks)
{
    AUTO_FREE char *text =
        xasprintf("{apiVersion: " HYPERJOB_API ", kind: HyperJob, "
                  "metadata: {name: h, namespace: ns, uid: u1, generation: 1}, spec: {%s}}",
                  spec);
    json_t *object = from_yaml(text);
    object_set_annotation(object, ANNOTATION_ONCE_TASKS, once_tasks);
    return object;
}

struct hyperjob *sample_read(const char *spec, const char *once_tasks)
{
    json_auto_t *object = sample_object(spec, once_tasks);
    struct error err = {0};
    struct hyperjob *hyperjob = hyperjob_read(object, &err);
    if (!hyperjob) {
        fail_msg("refused: %s", err.message);
    }
    return hyperjob;
}
