/* Tells the submitter when no worker of the queue can run the job. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/webhook/admission/job.h"

static bool worker_meets(const struct admission *admission, const char *worker, const struct need *need)
{
    const json_t *cluster = catalog_get(admission->catalog, CATALOG_CLUSTER, NULL, worker);
    json_auto_t *abilities =
        jx_split(jx_str(condition_find(jx_get(cluster, "status"), CONDITION_ABILITIES), "message"));
    return need_is_met(need, abilities);
}

void admit_needs(struct admission *admission, const struct route *route, const struct needs *needs)
{
    json_auto_t *pinned = jx_split(object_annotation(admission->object, ANNOTATION_CLUSTERS));
    for (const struct need *need = needs->at; need && need < needs->at + needs->count; need++) {
        AUTO_BUFFER lacking = {0};
        bool met = need->count && text_is(need->any_of[0], "batch/v1/jobs");
        JX_EACH (route->workers, entry) {
            const char *worker = json_string_value(entry);
            if (!met && worker && (!json_array_size(pinned) || jx_has(pinned, worker))) {
                met = worker_meets(admission, worker, need);
                buffer_join(&lacking, ", ", "%s", worker);
            }
        }
        if (!met && lacking.length) {
            admission_warn(admission,
                           "no worker has %s (%s); the job waits, and starts by itself once one does",
                           need->what, buffer_text(&lacking));
        }
    }
}
