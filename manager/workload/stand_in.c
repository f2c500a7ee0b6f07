#include "manager/workload/stand_in.h"

#include "manager/workload/transitions.h"

json_t *workload_stand_in(const json_t *job, const char *cause)
{
    json_auto_t *spec = json_pack("{ss}", "queueName", text_or(object_label(job, LABEL_QUEUE), "default"));
    json_t *workload = workload_new(NULL, job, "", spec);
    jx_set(workload, "metadata.creationTimestamp", jx_ref(jx_get(job, "metadata.creationTimestamp")));
    status_wait(jx_object(workload, "status"), "Inadmissible", cause, 0);
    return workload;
}
