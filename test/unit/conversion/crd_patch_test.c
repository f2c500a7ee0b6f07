#include "test/unit/check.h"

#include "manager/webhook/conversion/crd_patch.h"

#define CRD(kind, served, metadata, spec)                                                                    \
    "{metadata: {resourceVersion: '7', " metadata "}, spec: {names: {kind: " kind "}, "                      \
    "versions: [{name: v1beta2, served: true}, {name: v1beta1, served: " served "}], " spec "}}"
#define WEBHOOK(config)                                                                                      \
    "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: " config "}}"
#define OURS "{url: 'https://m:1/convert', caBundle: new}"
#define THEIRS "{service: {namespace: k, name: hook}}"
#define CONVERTS "/spec/conversion /metadata/annotations "
#define SERVES "/spec/versions/1/served "
#define GUARD "/metadata/resourceVersion"

static const struct patch_case {
    const char *name;
    const char *crd;
    const char *paths;
} cases[] = {
    {"serves and converts in one write", CRD("ClusterQueue", "false", "", ""), CONVERTS SERVES GUARD},
    {"converts what is served bare", CRD("ClusterQueue", "true", "", "conversion: {strategy: None}"),
     CONVERTS GUARD},
    {"needs no webhook where the versions are alike", CRD("ResourceFlavor", "false", "", ""), SERVES GUARD},
    {"does not start serving Workloads", CRD("Workload", "false", "", ""), ""},
    {"converts Workloads that are served", CRD("Workload", "true", "", ""), CONVERTS GUARD},
    {"is content", CRD("Cohort", "true", "", WEBHOOK(OURS)), ""},
    {"follows a new bundle",
     CRD("Cohort", "true", "", WEBHOOK("{url: 'https://m:1/convert', caBundle: old}")), CONVERTS GUARD},
    {"leaves another's webhook", CRD("Cohort", "true", "", WEBHOOK(THEIRS)), ""},
    {"replaces a webhook that was handed over",
     CRD("Cohort", "true", "annotations: {davit.dev/converted-at: k/hook}", WEBHOOK(THEIRS)), CONVERTS GUARD},
    {"then gives up its ownership",
     CRD("Cohort", "true", "managedFields: [{manager: kubectl}, {manager: davit-conversion}]", WEBHOOK(OURS)),
     "/metadata/managedFields/1 " GUARD},
    {"leaves a CRD of one version", "{spec: {names: {kind: Cohort}, versions: [{name: v1beta1}]}}", ""},
};

static void check_case(void **state)
{
    const struct patch_case *c = *state;
    json_auto_t *crd = from_yaml(c->crd);
    json_auto_t *config = from_yaml(OURS);
    json_auto_t *patch = conversion_crd_patch(crd, config);
    AUTO_BUFFER paths = {0};
    JX_EACH (patch, step) {
        buffer_join(&paths, " ", "%s", jx_str(step, "path"));
    }
    assert_string_equal(buffer_text(&paths), c->paths);
}

static void the_address_is_that_of_the_admission_webhook(UNUSED void **state)
{
    json_auto_t *given =
        from_yaml("[{url: 'https://m:1/mutate/jobs', caBundle: new}, "
                  "{service: {name: s, path: /mutate, port: 443}, caBundle: b}, {service: {name: s}}]");
    json_auto_t *by_url = conversion_client_config(jx_get(given, "0"));
    json_auto_t *by_service = conversion_client_config(jx_get(given, "1"));
    assert_json(by_url, OURS);
    assert_json(by_service, "{service: {name: s, path: /convert, port: 443}, caBundle: b}");
    assert_null(conversion_client_config(jx_get(given, "2")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_address_is_that_of_the_admission_webhook)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
