#include "manager/hyperjob/parts/spec.h"

bool resource_is_accelerator(const char *resource)
{
    return !text_is(resource, "cpu") && !text_is(resource, "memory") &&
           !text_is(resource, "ephemeral-storage") && !text_starts(resource, "hugepages-");
}

static void default_limits(const json_t *containers)
{
    JX_EACH (containers, container) {
        JX_EACH_KEY (jx_get(container, "resources.requests"), resource, amount) {
            bool needs_limit = resource_is_accelerator(resource) || text_starts(resource, "hugepages-");
            if (needs_limit && !json_object_get(jx_get(container, "resources.limits"), resource)) {
                json_object_set(jx_object(container, "resources.limits"), resource, amount);
            }
        }
    }
}

void hyperjob_default(json_t *object)
{
    JX_EACH (jx_get(object, "spec.replicatedJobs"), job) {
        JX_EACH (jx_get(job, "templateSpec.tasks"), task) {
            if (!text_or(jx_str(task, "name"), NULL)) {
                json_object_set_new(task, "name", jx_textf("default%zu", JX_INDEX(task)));
            }
            json_t *pod = jx_get(task, "template.spec");
            /* A Pod's own default, Always, would never let the task end. */
            if (!text_or(jx_str(pod, "restartPolicy"), NULL)) {
                json_object_set_new(pod, "restartPolicy", json_string("Never"));
            }
            default_limits(jx_get(pod, "initContainers"));
            default_limits(jx_get(pod, "containers"));
        }
    }
}
