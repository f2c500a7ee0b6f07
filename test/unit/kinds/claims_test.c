#include "test/unit/check.h"

#include "common/kinds/kind.h"

#define POD(claim, containers)                                                                               \
    "{volumes: [{name: v, persistentVolumeClaim: {claimName: c" claim "}}], " containers "}"
#define MOUNT(more) "[{volumeMounts: [{name: v" more "}]}]"

static const struct claims_case {
    const char *name;
    const char *job;
    const char *want; /* NULL for none. */
} cases[] = {
    {"other volumes are no claims", "spec: {volumes: [{name: v, emptyDir: {}}, {name: e, ephemeral: {}}]}"},
    {"a mounted claim may be written", "spec: " POD("", "containers: " MOUNT("")), "{c: true}"},
    {"not if it is read-only", "spec: " POD(", readOnly: true", "containers: " MOUNT("")), "{c: false}"},
    {"or all its mounts are", "spec: " POD("", "containers: " MOUNT(", readOnly: true")), "{c: false}"},
    {"an init container may write",
     "spec: " POD("", "containers: " MOUNT(", readOnly: true") ", initContainers: " MOUNT("")), "{c: true}"},
    {"as may one template of two",
     "spec: {a: " POD("", "containers: " MOUNT("")) ", b: " POD(", readOnly: true", "containers: []") "}",
     "{c: true}"},
    {"a claim that the job creates is left out",
     "spec: {a: " POD("", "containers: []") ", b: [{kind: PersistentVolumeClaim, metadata: {name: c}}]}"},
};

static void check_case(void **state)
{
    const struct claims_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *claims = job_claims(kinds_find("batch/v1", "Job"), job, NULL);
    if (c->want) {
        assert_json(claims, c->want);
    } else {
        assert_null(claims);
    }
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
