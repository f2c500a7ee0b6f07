/* Davit reads a job's dependencies with its own rights, so the submitter's are checked here. What
 * passed is recorded on the job, and nothing else is ever copied, whatever a runtime is changed to later. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/dependencies.h"
#include "manager/webhook/admission/job.h"

static bool is_listed(const json_t *list, const json_t *dependency)
{
    JX_EACH (list, item) {
        if (jx_is(item, "resource", jx_str(dependency, "resource")) &&
            jx_is(item, "name", jx_str(dependency, "name"))) {
            return true;
        }
    }
    return false;
}

bool admit_dependencies(struct admission *admission, const json_t *old, const json_t *named, bool dispatched,
                        struct error *err)
{
    bool asks = text_is(object_annotation(admission->object, ANNOTATION_COPY_DEPENDENCIES), "true");
    json_auto_t *dependencies = json_array();
    JX_EACH (named, dependency) {
        if (dependency_kind_of(dependency) == DEPENDS_ON_TEMPLATE ? dispatched : asks) {
            json_array_append(dependencies, dependency);
        }
    }
    if (asks && !admission->settings->copy_dependencies &&
        !text_is(object_annotation(old, ANNOTATION_COPY_DEPENDENCIES), "true")) {
        return error_set(
            err, ERROR_INVALID,
            "metadata.annotations[" ANNOTATION_COPY_DEPENDENCIES "]: copying is turned off; remove "
            "the annotation, or ask the operator to start davit-manager with --copy-dependencies");
    }
    if (json_array_size(dependencies) > DEPENDENCIES_MAX) {
        return error_set(
            err, ERROR_INVALID, "%s: the pods name %zu %sResourceClaimTemplates; at most %d can be copied",
            asks ? "metadata.annotations[" ANNOTATION_COPY_DEPENDENCIES "]" : "resourceClaims",
            json_array_size(dependencies), asks ? "ConfigMaps, Secrets and " : "", DEPENDENCIES_MAX);
    }
    json_auto_t *approved = dependencies_recorded(old);
    JX_EACH (dependencies, dependency) {
        if (!is_listed(approved, dependency)) {
            admission_demand(admission, "get", dependency_apis[dependency_kind_of(dependency)].group,
                             jx_str(dependency, "resource"), jx_str(dependency, "name"));
        }
    }
    dependencies_record(admission->object, dependencies);
    return true;
}
