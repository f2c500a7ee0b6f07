#include "test/unit/check.h"

#include "common/base/names.h"
#include "manager/cli/migrate/survey.h"

#define OBJECT(kind, rest) "{apiVersion: " KUEUE_API ", kind: " kind ", metadata: {name: x}, " rest "}"
#define OWNED(owner, rest)                                                                                   \
    "{apiVersion: " KUEUE_API ", kind: Workload, metadata: {name: x, ownerReferences: [" owner "]}, " rest "}"
#define CLUSTER OBJECT("MultiKueueCluster", "spec: {clusterSource: {kubeConfig: {location: s}}}")
#define CRD "{kind: CustomResourceDefinition, metadata: {name: c}, "
#define CONFIG "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, "

static const struct row {
    const char *name;
    const char *objects;
    const char *finding; /* NULL for none. */
    bool blocks;
    const char *config;
} cases[] = {
    {"a plain job passes", OWNED("{apiVersion: batch/v1, kind: Job, controller: true}",
                                 "spec: {podSets: [{topologyRequest: {podIndexLabel: i}}]}")},
    {"a finished Workload does not count",
     OWNED("{apiVersion: v1, kind: Pod}", "status: {conditions: [{type: Finished, status: 'True'}]}")},
    {"a Pod passes", OWNED("{apiVersion: v1, kind: Pod, controller: true}", "")},
    {"so does a group of Pods", OWNED("{apiVersion: v1, kind: Pod}", "")},
    {"a kind that Davit lacks", OWNED("{apiVersion: a.io/v1, kind: Spark, controller: true}", ""),
     "the Spark integration", true},
    {"a Deployment that Kueue queues passes",
     "{apiVersion: apps/v1, kind: Deployment, spec: {template: {metadata: {annotations: "
     "{kueue.x-k8s.io/pod-suspending-parent: deployment}}}}}"},
    {"one that it never marked", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}}",
     "has not marked", true},
    {"a StatefulSet that MultiKueue copied",
     "{apiVersion: " KUEUE_API ", kind: Workload, status: {clusterName: a}, metadata: {annotations: "
     "{kueue.x-k8s.io/is-group-workload: 'true'}, ownerReferences: [{kind: StatefulSet, name: s}]}}",
     "copies a StatefulSet's Pods", true},
    {"a Topology that only workers have", OBJECT("ResourceFlavor", "spec: {topologyName: t}"),
     "Topology t is not on the manager", true},
    {"a flavor with its Topology",
     OBJECT("ResourceFlavor", "spec: {topologyName: t}") ", {apiVersion: " KUEUE_API
                                                         ", kind: Topology, metadata: {name: t}}"},
    {"a topology that the worker has assigned",
     OBJECT("Workload",
            "status: {clusterName: a, admission: {podSetAssignments: [{delayedTopologyRequest: Ready}]}}")},
    {"a topology on the manager's own nodes",
     OBJECT("Workload", "status: {admission: {podSetAssignments: [{topologyAssignment: {}}]}}"),
     "local-topology.yaml", false},
    {"a topology whose nodes are being provisioned",
     OBJECT("Workload", "status: {admission: {podSetAssignments: [{delayedTopologyRequest: Pending}]}}"),
     "local-topology.yaml", false},
    {"an elastic job",
     "{apiVersion: " KUEUE_API
     ", kind: Workload, metadata: {annotations: {kueue.x-k8s.io/elastic-job: 'true'}}}",
     "elastic jobs", true},
    {"claimed devices pass",
     OBJECT("Workload", "spec: {podSets: [{template: {spec: {resourceClaims: [{}]}}}]}")},
    {"a provisioning check passes",
     OBJECT("AdmissionCheck", "spec: {controllerName: kueue.x-k8s.io/provisioning-request}")},
    {"another controller's check passes", OBJECT("AdmissionCheck", "spec: {controllerName: example.com/c}")},
    {"admission fair sharing passes",
     OBJECT("ClusterQueue", "spec: {admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}}"),
     .config = CONFIG "admissionFairSharing: {usageHalfLifeTime: 1h}}"},
    {"any other ignored field", OBJECT("MultiKueueConfig", "spec: {quotaManagement: Automated}"),
     "spec.quotaManagement", true},
    {"a missing Secret", CLUSTER, "Secret s is not", true},
    {"an unusable kubeconfig", CLUSTER ", {kind: Secret, metadata: {name: s}, data: {kubeconfig: e30=}}",
     "refuse the kubeconfig", true},
    {"a kubeconfig by Path",
     OBJECT("MultiKueueCluster", "spec: {clusterSource: {kubeConfig: {locationType: Path}}}"),
     "davit.kubeconfigFolder"},
    {"a ClusterProfile", OBJECT("MultiKueueCluster", "spec: {clusterSource: {clusterProfileRef: {}}}"),
     "multiKueue.clusterProfile"},
    {"an old Kueue", CRD "spec: {versions: [{name: v1beta1, storage: true}]}}", "upgrade Kueue", true},
    {"objects from an old Kueue",
     CRD "spec: {conversion: {strategy: Webhook}, versions: [{name: v1beta2, storage: true}]}, "
         "status: {storedVersions: [v1beta1, v1beta2]}}",
     "stored as v1beta1"},
    {"options of Kueue's process pass", "",
     .config = CONFIG "webhook: {port: 1}, metrics: {bindAddress: a}, leaderElection: {}}"},
    {"an option without effect", "", "featureGates: has no effect", .config = CONFIG "featureGates: {}}"},
    {"an integration that is only turned on", "", "does not manage a.io/b",
     .config = CONFIG "integrations: {frameworks: [a.io/b]}}"},
    {"a configuration that Davit refuses", "", "would refuse", true, CONFIG "namespace: 1}"},
};

static void finds_only_that(void **state)
{
    const struct row *row = *state;
    AUTO_FREE char *list = xasprintf("[%s]", row->objects);
    json_auto_t *objects = from_yaml(list);
    json_auto_t *findings = survey_findings(objects, row->config ? row->config : "");
    assert_int_equal(json_object_size(findings), row->finding != NULL);
    JX_EACH_KEY (findings, text, finding) {
        assert_contains(text, text_or(row->finding, "no finding"));
        assert_int_equal(jx_true(finding, "blocks"), row->blocks);
        assert_int_equal(json_array_size(jx_get(finding, "objects")), !row->config);
    }
}

int main(void)
{
    return RUN_CASES(cases, finds_only_that);
}
