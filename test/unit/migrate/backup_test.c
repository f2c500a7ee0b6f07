#include "test/unit/check.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/cli/migrate/backup.h"
#include "manager/cli/migrate/marks.h"

#define KUEUES_CRD                                                                                           \
    "{kind: CustomResourceDefinition, metadata: {name: c, annotations: {cert-manager.io/inject-ca-from: "    \
    "a/b}}, "                                                                                                \
    "spec: {versions: [{name: v1beta1, served: false}], conversion: {strategy: Webhook, webhook: "           \
    "{clientConfig: {service: {namespace: n, name: kueue}}}}}}"
#define OLD_SERVICE                                                                                          \
    "{kind: APIService, metadata: {name: v1beta1.visibility.kueue.x-k8s.io, uid: u}, status: {}, spec: "     \
    "{group: visibility.kueue.x-k8s.io, version: v1beta1, service: {name: kueue-visibility-server}}}"

/* Steals the patch. */
static void apply(json_t *object, json_t *patch)
{
    assert_non_null(patch);
    jx_merge(object, patch);
    json_decref(patch);
}

static void a_crd_comes_back_as_it_was_however_often_it_is_saved(UNUSED void **state)
{
    json_auto_t *live = from_yaml("[" KUEUES_CRD "]");
    json_t *crd = json_array_get(live, 0);
    json_auto_t *first = backup_update(NULL, live);
    assert_null(backup_restore_patch(first, crd));
    json_auto_t *converter = from_yaml("{url: 'https://d'}");
    apply(crd, backup_handover_patch(crd, converter));
    assert_json(jx_get(crd, "metadata.annotations"), "{davit.dev/converted-at: 'https://d'}");
    assert_json(jx_get(crd, "spec.conversion.webhook.clientConfig"), "{url: 'https://d'}");
    assert_null(backup_handover_patch(crd, converter));

    apply(crd, from_yaml("{spec: {versions: [{name: v1beta1, served: true}]}}"));
    json_auto_t *second = backup_update(first, live);
    assert_true(json_equal(first, second));
    apply(crd, backup_restore_patch(second, crd));
    assert_json(crd, KUEUES_CRD);
}

static void without_a_webhook_only_davits_own_crds_serve_v1beta1(UNUSED void **state)
{
    json_auto_t *converter = from_yaml("{url: 'https://d'}");
    for (int own = 0; own < 2; own++) {
        json_auto_t *crd = from_yaml(KUEUES_CRD);
        assert_null(crd_withdrawal_patch(crd));
        apply(crd, backup_handover_patch(crd, converter));
        apply(crd, from_yaml("{spec: {versions: [{name: v1beta1, served: true}]}}"));
        object_set_label(crd, LABEL_PART_OF, own ? "davit" : NULL);
        apply(crd, crd_withdrawal_patch(crd));
        assert_json(jx_get(crd, "spec.conversion"), "{strategy: None}");
        assert_int_equal(jx_true(crd, "spec.versions.0.served"), own);
    }
}

static void an_overwritten_api_service_is_inferred_from_its_sibling(UNUSED void **state)
{
    json_auto_t *live = from_yaml("[" OLD_SERVICE ", {kind: APIService, metadata: {name: "
                                  "v1beta2.visibility.kueue.x-k8s.io}, spec: {group: "
                                  "visibility.kueue.x-k8s.io, service: {name: davit-manager}}}]");
    json_auto_t *backup = backup_update(NULL, live);
    assert_json(jx_get(backup, "objects.1"),
                "{kind: APIService, metadata: {name: v1beta2.visibility.kueue.x-k8s.io}, spec: {group: "
                "visibility.kueue.x-k8s.io, version: v1beta2, service: {name: kueue-visibility-server}}}");
    json_auto_t *after_deletion = backup_update(backup, NULL);
    assert_true(json_equal(backup, after_deletion));
}

static void only_a_sound_backup_is_read(UNUSED void **state)
{
    static const char *const unsound[] = {"{format: 2}", "{crds: 1}",
                                          "{objects: [{kind: ClusterRoleBinding, metadata: {name: "
                                          "kueue-mutating-webhook-configuration}}]}"};
    json_auto_t *live = from_yaml("[" OLD_SERVICE "]");
    for (size_t i = 0; i <= COUNT_OF(unsound); i++) {
        json_auto_t *backup = backup_update(NULL, live);
        apply(backup, from_yaml(i < COUNT_OF(unsound) ? unsound[i] : "{}"));
        json_auto_t *stored = backup_to_config_map(backup, "n");
        struct error err = {0};
        json_auto_t *read = backup_from_config_map(stored, &err);
        assert_int_equal(json_equal(read, backup), i == COUNT_OF(unsound));
        assert_contains(err.message, read ? "" : "n/davit-migration is not a backup of format 1");
    }
}

static void an_exemption_leaves_no_trace(UNUSED void **state)
{
    static const char before[] = "{webhooks: [{name: a}, {name: b, matchConditions: [{name: theirs}]}]}";
    json_auto_t *configuration = from_yaml(before);
    apply(configuration, webhooks_exemption_patch(configuration, "o\"brien", "m"));
    assert_contains(jx_str(configuration, "webhooks.1.matchConditions.1.expression"), "!= \"o\\\"brien\" ||");
    assert_null(webhooks_exemption_patch(configuration, "o\"brien", "m"));
    apply(configuration, webhooks_exemption_patch(configuration, NULL, "m"));
    assert_json(configuration, before);
}

static void kueue_gets_the_status_fields_that_davit_held(UNUSED void **state)
{
    json_auto_t *workload =
        from_yaml("{kind: Workload, metadata: {labels: {davit.dev/format: '1'}, managedFields: ["
                  "{manager: kueue-admission, operation: Apply, subresource: status, fieldsV1: {'f:status': "
                  "{'f:a': {}}}},"
                  "{manager: davit, operation: Update, subresource: status, fieldsV1: {'f:status': {'.': {}, "
                  "'f:admission': {}, 'f:reclaimablePods': {}}}}, {manager: user, apiVersion: old}]}}");
    apply(workload, marks_patch(workload));
    assert_json(jx_get(workload, "metadata"),
                "{labels: {}, managedFields: [{manager: user, apiVersion: " KUEUE_API "}, {manager: "
                "kueue-admission, operation: Apply, subresource: status, apiVersion: " KUEUE_API
                ", fieldsType: FieldsV1, fieldsV1: {'f:status': {'f:a': {}, '.': {}, 'f:admission': {}}}}]}");
    assert_null(marks_patch(workload));
}

static void no_hold_is_left_that_kueue_would_never_lift(UNUSED void **state)
{
    static const char *const rows[][3] = {{"Suspended", "True", "Suspended"},
                                          {"StartDeadline", "True", "StartDeadline"},
                                          {"DeactivatedDueToCopyLost", "False", "Deactivated"},
                                          {"PodsReadyTimeout", "False", "PodsReadyTimeout"},
                                          {"LocalQueueStopped", "False", "LocalQueueStopped"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        AUTO_FREE char *text =
            xasprintf("{kind: Workload, status: {conditions: [{type: Requeued, status: 'False', reason: %s}, "
                      "{type: QuotaReserved, status: 'False', reason: OnHold}]}}",
                      rows[i][0]);
        json_auto_t *workload = from_yaml(text);
        apply(workload, marks_status_patch(workload));
        assert_string_equal(jx_str(workload, "status.conditions.0.status"), rows[i][1]);
        assert_string_equal(jx_str(workload, "status.conditions.0.reason"), rows[i][2]);
        assert_string_equal(jx_str(workload, "status.conditions.1.reason"), "Pending");
        assert_null(marks_status_patch(workload));
    }
}

static void only_a_job_on_the_manager_keeps_its_domains(UNUSED void **state)
{
    json_auto_t *workload =
        from_yaml("{kind: Workload, metadata: {resourceVersion: '1'}, status: {admission: "
                  "{podSetAssignments: [{name: main, topologyAssignment: {levels: [rack]}}]}}}");
    assert_null(marks_status_patch(workload));
    jx_set(workload, "status.clusterName", json_string("east"));
    apply(workload, marks_status_patch(workload));
    assert_json(jx_get(workload, "status.admission.podSetAssignments"),
                "[{name: main, delayedTopologyRequest: Ready}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crd_comes_back_as_it_was_however_often_it_is_saved),
        cmocka_unit_test(without_a_webhook_only_davits_own_crds_serve_v1beta1),
        cmocka_unit_test(an_overwritten_api_service_is_inferred_from_its_sibling),
        cmocka_unit_test(only_a_sound_backup_is_read),
        cmocka_unit_test(an_exemption_leaves_no_trace),
        cmocka_unit_test(kueue_gets_the_status_fields_that_davit_held),
        cmocka_unit_test(only_a_job_on_the_manager_keeps_its_domains),
        cmocka_unit_test(no_hold_is_left_that_kueue_would_never_lift)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
