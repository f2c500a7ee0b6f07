#include "manager/cli/migrate/survey.h"

#include <string.h>

#include "common/kinds/kind.h"
#include "common/kinds/pod.h"
#include "common/kinds/serving.h"
#include "common/kube/kubeconfig.h"
#include "manager/cli/migrate/backup.h"
#include "manager/queues/ignored.h"
#include "manager/workload/job_reference.h"
#include "manager/workload/workload.h"

struct kueue_survey {
    const json_t *objects;
    struct settings settings;
    json_t *findings;
};

static void find(struct kueue_survey *survey, bool blocks, const json_t *object, const char *format, ...)
    PRINTF_LIKE(4);
static void find(struct kueue_survey *survey, bool blocks, const json_t *object, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    text_repair_utf8(text);
    if (!json_object_get(survey->findings, text)) {
        json_object_set_new(survey->findings, text, json_pack("{sb s[]}", "blocks", blocks, "objects"));
    }
    json_t *names = jx_get(json_object_get(survey->findings, text), "objects");
    AUTO_FREE char *key = object_key(object);
    json_auto_t *name = object ? jx_textf("%s %s", jx_str(object, "kind"), key) : NULL;
    if (name && !json_equal(name, json_array_get(names, json_array_size(names) - 1))) {
        json_array_append(names, name);
    }
}

static void survey_config(struct kueue_survey *survey, const char *config)
{
    /* These tune Kueue's process, not what becomes of jobs. */
    json_auto_t *plumbing = jx_split("health,metrics,webhook,leaderElection,controller,clientConnection,"
                                     "internalCertManagement,pprofBindAddress,visibilityServer");
    json_auto_t *warnings = json_array();
    struct error err = {0};
    if (!settings_load(&survey->settings, config, strlen(config), warnings, &err)) {
        find(survey, true, NULL, "Davit would refuse Kueue's configuration: %s", err.message);
    }
    JX_EACH (warnings, warning) {
        const char *text = json_string_value(warning);
        AUTO_FREE char *option = xstrndup(text, strcspn(text, ":."));
        if (!jx_has(plumbing, option)) {
            find(survey, false, NULL, "Kueue's configuration: %s", text);
        }
    }
}

static void survey_fields(struct kueue_survey *survey, const json_t *object)
{
    json_auto_t *paths = queue_object_unimplemented(object);
    JX_EACH (paths, item) {
        find(survey, true, object, "%s would have no effect", json_string_value(item));
    }
}

static void survey_workload(struct kueue_survey *survey, const json_t *workload)
{
    const json_t *owner = object_controller(workload);
    const struct job_kind *kind = kinds_find(jx_str(owner, "apiVersion"), jx_str(owner, "kind"));
    if (owner && !(kind && (kind->managed_by_path || kind == &pod_kind)) &&
        !jx_is(owner, "apiVersion", HYPERJOB_API)) {
        find(survey, true, workload, "the %s integration is absent: nothing would start or stop these",
             text_or(jx_str(owner, "kind"), "unnamed"));
    }
    struct job_reference job = workload_job(workload);
    if (job.serving && workload_is_group(workload) &&
        (workload_cluster(workload) || jx_get(workload, "status.nominatedClusterNames.0"))) {
        find(survey, true, workload,
             "MultiKueue copied these whole, and Davit copies a %s's Pods; scale them to 0 until Davit runs",
             job.kind);
    }
    if (text_is(object_annotation(workload, KUEUE_GROUP "/elastic-job"), "true")) {
        find(survey, true, workload,
             "elastic jobs by workload slices are absent: these could not be resized");
    }
    JX_EACH (jx_get(workload, "status.admission.podSetAssignments"), assignment) {
        /* Under MultiKueue too it is Pending, until a worker is chosen. */
        bool awaits_nodes = jx_is(assignment, "delayedTopologyRequest", "Pending") &&
                            !jx_get(workload, "status.nominatedClusterNames");
        if ((jx_get(assignment, "topologyAssignment") || awaits_nodes) && !workload_cluster(workload)) {
            find(survey, false, workload,
                 "topology on the manager cluster's own nodes needs the rights in "
                 "deploy/manager/extras/local-topology.yaml");
        }
    }
}

static void survey_secret(struct kueue_survey *survey, const json_t *cluster, const char *name)
{
    JX_EACH (survey->objects, secret) {
        if (!jx_is(secret, "kind", "Secret") || !text_is(object_name(secret), name)) {
            continue;
        }
        size_t length = 0;
        AUTO_FREE char *text = base64_decode(text_or(jx_str(secret, "data.kubeconfig"), ""), &length);
        struct kubeconfig_options options = {.untrusted = true,
                                             .exec_plugins = survey->settings.exec_plugins};
        struct error err = {0};
        struct kube_config *config = kubeconfig_parse(text_or(text, ""), text ? length : 0, &options, &err);
        if (!config) {
            find(survey, true, cluster, "Davit would refuse the kubeconfig in Secret %s: %s", name,
                 err.message);
        }
        kube_config_free(config);
        return;
    }
    find(survey, true, cluster, "Secret %s is not in this namespace; is --manager-namespace Kueue's?", name);
}

static void survey_cluster(struct kueue_survey *survey, const json_t *cluster)
{
    const json_t *source = jx_get(cluster, "spec.clusterSource.kubeConfig");
    if (jx_is(source, "locationType", "Path")) {
        find(survey, false, cluster,
             "kubeconfigs by Path must be mounted in Davit's Pods, inside davit.kubeconfigFolder");
    } else if (source) {
        survey_secret(survey, cluster, text_or(jx_str(source, "location"), ""));
    } else {
        find(survey, false, cluster,
             "ClusterProfiles need multiKueue.clusterProfile in Davit's configuration, and its plugins in "
             "Davit's image");
    }
}

/* MultiKueue lets a flavor name a Topology that only the workers have. Davit chooses domains itself. */
static void survey_flavor(struct kueue_survey *survey, const json_t *flavor)
{
    const char *name = jx_str(flavor, "spec.topologyName");
    bool found = !name;
    JX_EACH (name ? survey->objects : NULL, object) {
        found |= jx_is(object, "kind", "Topology") && text_is(object_name(object), name);
    }
    if (!found) {
        find(survey, true, flavor,
             "Topology %s is not on the manager cluster, so these flavors' queues would be inactive: copy it "
             "from a worker",
             name);
    }
}

static void survey_crd(struct kueue_survey *survey, const json_t *crd)
{
    if (!jx_true(jx_find(jx_get(crd, "spec.versions"), "name", "v1beta2"), "storage")) {
        find(survey, true, crd, "v1beta2 is not the stored version: upgrade Kueue first");
    } else if (crd_has_old_objects(crd)) {
        find(survey, false, crd,
             "objects may still be stored as v1beta1: --apply stores them anew, for which Kueue must run");
    }
}

static void survey_object(struct kueue_survey *survey, const json_t *object)
{
    const char *kind = jx_str(object, "kind");
    if (text_is(kind, "CustomResourceDefinition")) {
        survey_crd(survey, object);
    } else if (!jx_is(object, "apiVersion", KUEUE_API)) {
        const struct serving_kind *serving = serving_kind_of(object);
        if (serving && !serving_parent_of(jx_get(object, serving->template_paths[0])) &&
            !job_is_child(object) && !object_label(jx_get(object, "spec.template"), LABEL_LWS_NAME)) {
            find(survey, true, object,
                 "Kueue has not marked their templates, so their next Pods would run outside the queue; set "
                 "or change the queue label once Davit runs");
        }
    } else if (!workload_is(object, "Finished")) {
        survey_fields(survey, object);
        if (text_is(kind, "Workload")) {
            survey_workload(survey, object);
        } else if (text_is(kind, "ResourceFlavor")) {
            survey_flavor(survey, object);
        } else if (text_is(kind, "MultiKueueCluster")) {
            survey_cluster(survey, object);
        }
    }
}

json_t *survey_findings(const json_t *objects, const char *config)
{
    struct kueue_survey survey = {.objects = objects, .findings = json_object()};
    settings_init(&survey.settings);
    if (config) {
        survey_config(&survey, config);
    } else {
        find(&survey, false, NULL,
             "Kueue's configuration was not found, so not checked: give --kueue-config");
    }
    JX_EACH (objects, object) {
        survey_object(&survey, object);
    }
    settings_clear(&survey.settings);
    return survey.findings;
}
