#include "test/unit/check.h"

#include "common/base/names.h"
#include "manager/webhook/conversion/strays.h"

static const struct stray_case {
    const char *name;
    const char *kind;
    const char *stored;
    const char *want; /* NULL if it is left alone. */
} cases[] = {
    {"a cohort and checks", "ClusterQueue", "{cohort: c, admissionChecks: [a]}",
     "{cohortName: c, admissionChecksStrategy: {admissionChecks: [{name: a}]}}"},
    {"an old word", "ClusterQueue", "{flavorFungibility: {whenCanBorrow: Borrow}}",
     "{flavorFungibility: {whenCanBorrow: MayStopSearch}}"},
    {"an edit of a converted queue", "ClusterQueue", "{cohort: new, cohortName: old}", "{cohortName: new}"},
    {"a worker", "MultiKueueCluster", "{kubeConfig: {location: s}}",
     "{clusterSource: {kubeConfig: {location: s}}}"},
    {"a queue of v1beta2", "ClusterQueue", "{cohortName: c, admissionChecksStrategy: {admissionChecks: []}}"},
};

static void check_case(void **state)
{
    const struct stray_case *c = *state;
    json_auto_t *object = json_pack("{ss ss s{ss} so}", "apiVersion", KUEUE_API, "kind", c->kind, "metadata",
                                    "resourceVersion", "7", "spec", from_yaml(c->stored));
    json_auto_t *patch = stray_patch(object);
    if (!c->want) {
        assert_null(patch);
        return;
    }
    assert_string_equal(jx_str(patch, "metadata.resourceVersion"), "7");
    jx_merge(object, patch);
    assert_json(jx_get(object, "spec"), c->want);
    assert_null(stray_patch(object));
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
