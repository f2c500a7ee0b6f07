/* Which gated Pod goes to which domain, and which places a job that shrinks gives up. */
#include "test/unit/check.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "manager/workload/ungating.h"

#define NOW_MS INT64_C(1700000000000)
#define INDEXED "{count: 4, topologyRequest: {podIndexLabel: index}}"
#define UNRANKED "{count: 4}"
#define TWO_JOBS                                                                                             \
    "{count: 4, topologyRequest: {podIndexLabel: index, subGroupIndexLabel: job, subGroupCount: 2}}"

/* From [[rack, pods], ...]. */
static struct topology_assignment racks(const char *yaml)
{
    struct topology_assignment assignment = {.levels = json_pack("[s]", "rack")};
    json_auto_t *domains = from_yaml(yaml);
    JX_EACH (domains, domain) {
        topology_assignment_add(&assignment, json_pack("[O]", jx_get(domain, "0")),
                                (int32_t)jx_int(domain, "1", 0));
    }
    return assignment;
}

/* From {name: {labels..., in: its rack if it is ungated, bound, phase, goneInS, offset}}. */
static json_t *pods_of(const char *yaml)
{
    json_auto_t *described = from_yaml(yaml);
    json_t *pods = json_array();
    JX_EACH_KEY (described, name, about) {
        json_auto_t *pod = json_pack("{s{ss}}", "metadata", "name", name);
        object_set_label(pod, "index", jx_str(about, "index"));
        object_set_label(pod, "job", jx_str(about, "job"));
        object_set_annotation(pod, ANNOTATION_POD_INDEX_OFFSET, jx_str(about, "offset"));
        jx_set(pod, "spec.nodeSelector.rack", jx_ref(jx_get(about, "in")));
        jx_set(pod, "spec.nodeName", jx_true(about, "bound") ? json_string("node") : NULL);
        jx_set(pod, "status.phase", jx_ref(jx_get(about, "phase")));
        if (!jx_get(about, "in") && !jx_true(about, "neverGated")) {
            jx_set(pod, "spec.schedulingGates", json_pack("[{ss}]", "name", GATE_TOPOLOGY));
        }
        if (jx_get(about, "goneInS")) {
            jx_set(pod, "metadata.deletionTimestamp",
                   json_string(timestamp(NOW_MS + jx_int(about, "goneInS", 0) * 1000).text));
        }
        json_array_append_new(pods, ungating_slim_pod(pod));
    }
    return pods;
}

static const struct ungating_case {
    const char *name;
    const char *pod_set;
    const char *domains;
    const char *pods;
    const char *want; /* By Pod: its rack, or "stranded". */
    size_t left_gated;
    int64_t wake_in_ms;
} cases[] = {
    {"neighbouring ranks share a domain", INDEXED, "[[a, 2], [b, 2]]",
     "{p: {index: '3'}, q: {index: '0'}, r: {index: '2'}, s: {index: '1'}}", "{q: a, s: a, r: b, p: b}"},
    {"a rank that comes early leaves the places before it free", INDEXED, "[[a, 2], [b, 2]]",
     "{p: {index: '2'}}", "{p: b}"},
    {"ranks are numbers, not text", "{count: 11, topologyRequest: {podIndexLabel: index}}",
     "[[a, 10], [b, 1]]", "{p: {index: '10'}, q: {index: '9'}}", "{p: b, q: a}"},
    {"the Jobs of a JobSet follow one another", TWO_JOBS, "[[a, 3], [b, 1]]",
     "{p: {job: '1', index: '1'}, q: {job: '1', index: '0'}, r: {job: '0', index: '1'}}",
     "{p: b, q: a, r: a}"},
    {"an index beyond its Job's size does not take the next Job's place", TWO_JOBS,
     "[[a, 2], [b, 1], [c, 1]]", "{p: {job: '0', index: '2'}, q: {job: '1', index: '0'}}", "{p: a, q: b}"},
    {"a count of no subgroups gives no ranks",
     "{count: 2, topologyRequest: {podIndexLabel: index, subGroupIndexLabel: job, subGroupCount: 0}}",
     "[[a, 1], [b, 1]]", "{p: {job: '0', index: '1'}}", "{p: a}"},
    {"a Pod's offset is taken from its index", INDEXED, "[[a, 1], [b, 1]]",
     "{p: {index: '2', offset: '1'}, q: {index: '1', offset: '1'}}", "{p: b, q: a}"},
    {"and so is its template's",
     "{topologyRequest: {podIndexLabel: index}, template: {metadata: {annotations: "
     "{kueue.x-k8s.io/pod-index-offset: '1'}}}}",
     "[[a, 1], [b, 1]]", "{q: {index: '1'}}", "{q: a}"},
    {"or its kind's", "{topologyRequest: {podIndexLabel: index, podIndexOffset: 1}}", "[[a, 1], [b, 1]]",
     "{q: {index: '1'}}", "{q: a}"},
    {"Pods without ranks fill the domains in order", UNRANKED, "[[a, 2], [b, 2]]",
     "{r: {}, q: {}, p: {in: a}}", "{q: a, r: b}"},
    {"an index that is no number is no rank", INDEXED, "[[a, 1], [b, 1], [c, 1]]",
     "{p: {index: '-1'}, q: {index: '0'}, r: {index: x}}", "{q: a, p: b, r: c}"},
    {"a later index takes the place of one that has ended", INDEXED, "[[a, 1], [b, 1]]",
     "{p: {index: '0', in: a, bound: true}, q: {index: '1', in: b, bound: true, phase: Succeeded},"
     " r: {index: '2'}}",
     "{r: b}"},
    {"a rank whose domain is full goes where there is room", INDEXED, "[[a, 1], [b, 1]]",
     "{p: {index: '7', in: a, bound: true}, q: {index: '0'}}", "{q: b}"},
    {"no domain gets more than it was given", UNRANKED, "[[a, 1], [b, 1]]", "{p: {in: b}, q: {}, r: {}}",
     "{q: a}", 1},
    {"a domain that occurs twice has both its counts", INDEXED, "[[a, 1], [b, 1], [a, 1]]",
     "{p: {index: '0', in: a}, q: {index: '2'}, r: {index: '1'}, s: {index: '3'}}", "{q: a, r: b}", 1},
    {"a successor waits for its own rank's place", INDEXED, "[[a, 1], [b, 1]]",
     "{p: {index: '0', in: a, bound: true, goneInS: 30}, q: {index: '0'}}", "{}", 1, 40000},
    {"but not for a Pod that its node never stops", INDEXED, "[[a, 1], [b, 1]]",
     "{p: {index: '0', in: a, bound: true, goneInS: -10}, q: {index: '0'}}", "{q: a}"},
    {"a deleted Pod without a node takes no place", UNRANKED, "[[a, 1]]",
     "{p: {goneInS: 0}, q: {in: a, goneInS: 0}, r: {}}", "{r: a}"},
    {"a Pod that waits for a replaced domain is stranded, and one that runs there is not", INDEXED,
     "[[c, 2]]", "{p: {in: a}, q: {in: a, bound: true}}", "{p: stranded}"},
    {"so is one for which its domain has no place left", INDEXED, "[[a, 1], [c, 1]]",
     "{p: {in: a}, q: {in: a, bound: true}}", "{p: stranded}"},
    {"a Pod that never had the gate is left alone", INDEXED, "[[a, 1]]", "{p: {neverGated: true}}", "{}"},
};

static void check_case(void **state)
{
    const struct ungating_case *c = *state;
    json_auto_t *pod_set = from_yaml(c->pod_set);
    json_auto_t *pods = pods_of(c->pods);
    struct topology_assignment assignment = racks(c->domains);
    AUTO_UNGATING ungating = {0};
    ungating_add_set(&ungating, pod_set, &assignment, pods, NOW_MS);
    topology_assignment_clear(&assignment);

    json_auto_t *got = json_object();
    JX_EACH (ungating.patches, patch) {
        json_object_set(got, jx_str(patch, "name"), jx_get(patch, "patch.spec.nodeSelector.rack"));
    }
    JX_EACH (ungating.stranded, pod) {
        json_object_set_new(got, object_name(pod), json_string("stranded"));
    }
    assert_json(got, c->want);
    assert_int_equal(ungating.left_gated, c->left_gated);
    assert_int_equal(ungating.wake_wall_ms, c->wake_in_ms ? NOW_MS + c->wake_in_ms : 0);
}

static const struct trim_case {
    const char *name;
    const char *domains;
    const char *pods;
    int64_t most;
    const char *want;
} trims[] = {
    {"the last places go first", "[[a, 2], [b, 2]]", "{}", 1, "[[a, 1]]"},
    {"a place that has a Pod stays", "[[a, 2], [b, 2]]", "{p: {in: b}, q: {in: a, phase: Failed}}", 1,
     "[[b, 1]]"},
    {"even if that leaves too many", "[[a, 2]]", "{p: {in: a}, q: {in: a, goneInS: 5}}", 1, "[[a, 2]]"},
    {"a domain that occurs twice keeps one place for one Pod", "[[a, 1], [b, 1], [a, 1]]", "{p: {in: a}}", 0,
     "[[a, 1]]"},
    {"what is left may be one domain twice", "[[a, 1], [b, 1], [a, 1]]", "{p: {in: a}, q: {in: a}}", 2,
     "[[a, 1], [a, 1]]"},
    {"too few are left as they are", "[[a, 1]]", "{}", 3, "[[a, 1]]"},
};

static void check_trim(void **state)
{
    const struct trim_case *c = *state;
    json_auto_t *pods = pods_of(c->pods);
    struct topology_assignment assignment = racks(c->domains);
    struct topology_assignment want = racks(c->want);
    ungating_trim(&assignment, pods, c->most);
    json_auto_t *stored = topology_assignment_write(&assignment);
    topology_assignment_clear(&assignment);
    assignment = topology_assignment_read(stored);
    assert_true(topology_assignment_equals(&assignment, &want));
    topology_assignment_clear(&assignment);
    topology_assignment_clear(&want);
}

static void a_patch_names_the_whole_path_and_keeps_other_gates(UNUSED void **state)
{
    json_auto_t *pods =
        from_yaml("[{metadata: {name: p, uid: u, resourceVersion: '7'}, spec: {schedulingGates:"
                  " [{name: theirs}, {name: kueue.x-k8s.io/topology}]}},"
                  " {metadata: {name: q}, spec: {nodeSelector: {block: a, rack: one}}}]");
    struct topology_assignment assignment = {.levels = from_yaml("[block, rack]")};
    topology_assignment_add(&assignment, from_yaml("[a, one]"), 1);
    topology_assignment_add(&assignment, from_yaml("[b, one]"), 1);
    AUTO_UNGATING ungating = {0};
    ungating_add_set(&ungating, NULL, &assignment, pods, NOW_MS);
    topology_assignment_clear(&assignment);
    assert_json(ungating.patches,
                "[{name: p, patch: {metadata: {uid: u, resourceVersion: '7'}, spec:"
                " {nodeSelector: {block: b, rack: one}, schedulingGates: [{name: theirs}]}}}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_patch_names_the_whole_path_and_keeps_other_gates)};
    return RUN_CASES(cases, check_case) + RUN_CASES(trims, check_trim) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
