#include "test/unit/check.h"

#include "common/kinds/kind.h"
#include "manager/settings/settings.h"

#define HEAD "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
#define OLD_HEAD "apiVersion: config.kueue.x-k8s.io/v1beta1\nkind: Configuration\n"
#define AUTO_SETTINGS __attribute__((cleanup(settings_clear))) struct settings

static struct settings load(const char *text, const char *want_warnings)
{
    struct settings settings;
    settings_init(&settings);
    json_auto_t *warnings = json_array();
    struct error err = {0};
    if (!settings_load(&settings, text, strlen(text), warnings, &err)) {
        fail_msg("%s", err.message);
    }
    assert_json(warnings, want_warnings);
    return settings;
}

static void an_empty_file_gives_the_defaults(UNUSED void **state)
{
    AUTO_SETTINGS s = load("# nothing\n", "[]");
    assert_string_equal(s.namespace, "davit-system");
    assert_int_equal(s.worker_lost_timeout_ms, 900000);
    assert_int_equal(s.start_deadline_ms, 600000);
    assert_int_equal(s.starvation_ms, 300000);
    assert_int_equal(s.fence_lease_ms, 120000);
    assert_int_equal(s.keep_failed_ms, 86400000);
    assert_int_equal(s.keep_succeeded_ms, 86400000);
    assert_false(s.moves_lost_jobs || s.pods_ready.timeout_set);
    assert_int_equal(s.pods_ready.timeout_ms, 1800000);
    assert_int_equal(s.retain_finished_ms, -1);
    assert_false(s.fair_sharing || s.copy_dependencies || s.external_dispatcher);
}

static void kueues_options_apply(UNUSED void **state)
{
    AUTO_SETTINGS s =
        load(HEAD "namespace: kueue-system\n"
                  "manageJobsWithoutQueueName: true\n"
                  "managedJobsNamespaceSelector: {matchLabels: {batch: 'yes'}}\n"
                  "integrations: {frameworks: [batch/job, ray.io/rayjob]}\n"
                  "multiKueue: {origin: east, workerLostTimeout: 90s, dispatcherName: example.com/mine}\n"
                  "waitForPodsReady:\n"
                  "  timeout: 2m\n"
                  "  blockAdmission: true\n"
                  "  requeuingStrategy: {timestamp: Creation, backoffLimitCount: 0, backoffBaseSeconds: 5, "
                  "backoffMaxSeconds: 9}\n"
                  "fairSharing: {preemptionStrategies: [LessThanInitialShare]}\n"
                  "objectRetentionPolicies: {workloads: {afterFinished: 0, afterDeactivatedByKueue: 1h}}\n",
             "[]");
    assert_string_equal(s.namespace, "kueue-system");
    assert_string_equal(s.origin, "east");
    assert_string_equal(s.multikueue_origin, "east");
    assert_true(s.manage_jobs_without_queue && s.external_dispatcher && s.fair_sharing);
    assert_json(s.managed_namespaces, "matchLabels: {batch: 'yes'}");
    assert_json(s.frameworks, "[batch/v1/jobs, ray.io/v1/rayjobs]");
    assert_true(settings_manages_kind(&s, kinds_find("ray.io/v1", "RayJob")));
    assert_false(settings_manages_kind(&s, kinds_find("ray.io/v1", "RayCluster")));
    assert_json(s.preemption_strategies, "[LessThanInitialShare]");
    assert_int_equal(s.worker_lost_timeout_ms, 90000);
    assert_true(s.moves_lost_jobs);
    assert_int_equal(s.pods_ready.recovery_timeout_ms, 120000);
    assert_true(s.pods_ready.block_admission && s.pods_ready.requeue_by_creation);
    assert_int_equal(s.pods_ready.backoff_limit, 0);
    assert_int_equal(s.pods_ready.backoff_base_ms, 5000);
    assert_int_equal(s.pods_ready.backoff_max_ms, 9000);
    assert_int_equal(s.retain_finished_ms, 0);
    assert_int_equal(s.retain_deactivated_ms, 3600000);
}

static void davits_options_apply(UNUSED void **state)
{
    AUTO_SETTINGS s = load(
        HEAD
        "davit: {startDeadline: 1s, starvationTimeout: 2s, fenceLease: 3s, keepSucceededCopies: 4s, "
        "keepFailedCopies: 0s, copyDependencies: true, execPlugins: [/bin/token], kubeconfigFolder: /etc/w}",
        "[]");
    assert_int_equal(s.start_deadline_ms, 1000);
    assert_int_equal(s.starvation_ms, 2000);
    assert_int_equal(s.fence_lease_ms, 3000);
    assert_int_equal(s.keep_succeeded_ms, 4000);
    assert_int_equal(s.keep_failed_ms, 0);
    assert_true(s.copy_dependencies);
    assert_json(s.exec_plugins, "[/bin/token]");
    assert_string_equal(s.kubeconfig_folder, "/etc/w");
}

static void v1beta1_needs_its_switches(UNUSED void **state)
{
    AUTO_SETTINGS off =
        load(OLD_HEAD "fairSharing: {}\nwaitForPodsReady: {timeout: 1m, blockAdmission: true}", "[]");
    assert_false(off.fair_sharing || off.pods_ready.block_admission);
    assert_int_equal(off.pods_ready.timeout_ms, 0);
    AUTO_SETTINGS on =
        load(OLD_HEAD "fairSharing: {enable: true}\nwaitForPodsReady: {enable: true, timeout: 1m}", "[]");
    assert_true(on.fair_sharing);
    assert_int_equal(on.pods_ready.timeout_ms, 60000);
}

static void the_rest_draws_warnings(UNUSED void **state)
{
    AUTO_SETTINGS s = load(
        HEAD "webhook: {port: 9443}\nintegrations: {frameworks: [a.io/b]}\n"
             "multiKueue: {gcInterval: 1m, dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental}",
        "['integrations.frameworks: Davit does not manage a.io/b', "
        "'multiKueue.dispatcherName: has no effect, since Davit chooses one worker itself', "
        "'multiKueue.gcInterval: has no effect in Davit', 'webhook: has no effect in Davit']");
    assert_false(s.external_dispatcher);
}

static void tls_options_only_narrow(UNUSED void **state)
{
    AUTO_SETTINGS s = load(HEAD "tls: {curvePreferences: [29, 23], cipherSuites: [TLS_RSA_WITH_RC4_128_SHA, "
                                "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]}",
                           "[]");
    assert_json(s.tls.ciphers, "[ECDHE-ECDSA-AES256-GCM-SHA384]");
    assert_json(s.tls.groups, "[X25519, P-256]");
    assert_false(s.tls.needs_1_3);
    AUTO_SETTINGS rsa =
        load(HEAD "tls: {cipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]}",
             "['tls.cipherSuites: has none with ECDSA and GCM or ChaCha20, so only TLS 1.3 is offered']");
    assert_true(rsa.tls.needs_1_3);
}

static void an_external_kinds_jobs_are_its_children(UNUSED void **state)
{
    json_auto_t *job = from_yaml(
        "metadata: {ownerReferences: [{apiVersion: x.example.com/v1, kind: Study, controller: true}]}");
    assert_false(job_is_child(job));
    AUTO_SETTINGS s = load(HEAD "integrations: {externalFrameworks: [Study.v1.x.example.com]}\n"
                                "multiKueue: {externalFrameworks: [{name: Study.v1.x.example.com}]}",
                           "['multiKueue.externalFrameworks[0].name: no Study is sent to a worker until "
                           "davit.kinds describes that kind']");
    assert_true(job_is_child(job));
    assert_string_equal(job_quota_holder_kind(job)->resource, "studies");
    assert_null(job_parent_kind(job));
}

static void quota_counts_transformed_requests(UNUSED void **state)
{
    AUTO_SETTINGS s = load(
        HEAD
        "resources:\n"
        "  excludeResourcePrefixes: [net.example.com/]\n"
        "  transformations:\n"
        "  - {input: cpu, outputs: {credits: 3}}\n"
        "  - {input: x.io/slice, strategy: Replace, outputs: {credits: 0.1, cpu: 100m}}\n"
        "  - {input: x.io/mem, strategy: Replace, multiplyBy: x.io/slice, outputs: {x.io/total: 100Gi}}\n",
        "[]");
    json_auto_t *requests =
        from_yaml("{cpu: 1500, memory: 7, net.example.com/nic: 1, x.io/slice: 30, x.io/mem: 2}");
    json_auto_t *counted = settings_quota_requests(&s, requests);
    assert_json(counted, "{cpu: 4500, memory: 7, credits: 8, x.io/total: 6442450944000}");
}

static const struct refusal {
    const char *name;
    const char *text;
} refusals[] = {
    {"kind: must be Configuration", "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: ConfigMap"},
    {"apiVersion: must be", "kind: Configuration"},
    {"deviceClassMappings[0].name",
     HEAD "resources: {deviceClassMappings: [{name: 'a b', deviceClassNames: [c]}]}"},
    {"deviceClassMappings[0].deviceClassNames: must list",
     HEAD "resources: {deviceClassMappings: [{name: a}]}"},
    {"deviceClassMappings[0].deviceClassNames[1]",
     HEAD "resources: {deviceClassMappings: [{name: a, deviceClassNames: [c, c]}]}"},
    {"deviceClassMappings[1].deviceClassNames[0]: c is already mapped to a",
     HEAD "resources: {deviceClassMappings: [{name: a, deviceClassNames: [c]}, {name: b, deviceClassNames: "
          "[c]}]}"},
    {"resourceWeights: must give", HEAD "admissionFairSharing: {resourceWeights: {cpu: -1}}"},
    {"quotaCheckStrategy: must be", HEAD "resources: {quotaCheckStrategy: Ignore}"},
    {"quotaCheckStrategy: IgnoreUndeclared leaves",
     HEAD "resources: {quotaCheckStrategy: IgnoreUndeclared, excludeResourcePrefixes: [a]}"},
    {"labelKeysToCopy: each must", HEAD "integrations: {labelKeysToCopy: [davit.dev/origin]}"},
    {"externalFrameworks[0]: must have the form", HEAD "integrations: {externalFrameworks: [Run.v1]}"},
    {"externalFrameworks[1].name: is listed twice",
     HEAD "multiKueue: {externalFrameworks: [{name: A.v1.b}, {name: A.v1.b}]}"},
    {"tls.minVersion: must be", HEAD "tls: {minVersion: VersionTLS11}"},
    {"tls.cipherSuites: AES is no", HEAD "tls: {cipherSuites: [AES]}"},
    {"tls.cipherSuites: cannot be chosen",
     HEAD "tls: {minVersion: VersionTLS13, cipherSuites: [TLS_AES_128_GCM_SHA256]}"},
    {"tls.curvePreferences: must be", HEAD "tls: {curvePreferences: [23, 7]}"},
    {"one object", HEAD "---\n" HEAD},
    {"line 3", HEAD "\tdavit: {}"},
    {"davit: must be a section", HEAD "davit: on"},
    {"davit.startDeadlin: is not an option", HEAD "davit: {startDeadlin: 1m}"},
    {"davit.startDeadline: must be a duration", HEAD "davit: {startDeadline: 60}"},
    {"davit.fenceLease: must be longer than 0", HEAD "davit: {fenceLease: 0s}"},
    {"davit.copyDependencies: must be true or false", HEAD "davit: {copyDependencies: 'true'}"},
    {"davit.execPlugins: must be a list", HEAD "davit: {execPlugins: aws}"},
    {"davit.kubeconfigFolder: must be an absolute path", HEAD "davit: {kubeconfigFolder: w}"},
    {"davit.kinds[0]: ", HEAD "davit: {kinds: [{kind: Half}]}"},
    {"davit.gangSchedulers[0]: ", HEAD "davit: {gangSchedulers: [{}]}"},
    {"multiKueue.origin: must be a label value", HEAD "multiKueue: {origin: a b}"},
    {"multiKueue.clusterProfile: each provider",
     HEAD "multiKueue: {clusterProfile: {accessProviders: [{name: a}]}}"},
    {"backoffLimitCount: must be a whole number",
     HEAD "waitForPodsReady: {requeuingStrategy: {backoffLimitCount: -1}}"},
    {"fairSharing.preemptionStrategies: ", HEAD "fairSharing: {preemptionStrategies: [Fair]}"},
    {"managedJobsNamespaceSelector: may have only", HEAD "managedJobsNamespaceSelector: {team: a}"},
    {"transformations[1]: input is transformed",
     HEAD "resources: {transformations: [{input: cpu}, {input: cpu}]}"},
    {"transformations[0]: outputs", HEAD "resources: {transformations: [{input: cpu, outputs: {a: -1}}]}"},
};

static void check_refusal(void **state)
{
    const struct refusal *c = *state;
    AUTO_SETTINGS settings;
    settings_init(&settings);
    json_auto_t *warnings = json_array();
    struct error err = {0};
    assert_false(settings_load(&settings, c->text, strlen(c->text), warnings, &err));
    assert_contains(err.message, c->name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_file_gives_the_defaults),
        cmocka_unit_test(kueues_options_apply),
        cmocka_unit_test(davits_options_apply),
        cmocka_unit_test(v1beta1_needs_its_switches),
        cmocka_unit_test(the_rest_draws_warnings),
        cmocka_unit_test(tls_options_only_narrow),
        cmocka_unit_test(an_external_kinds_jobs_are_its_children),
        cmocka_unit_test(quota_counts_transformed_requests),
    };
    return RUN_CASES(refusals, check_refusal) + cmocka_run_group_tests(tests, NULL, NULL);
}
