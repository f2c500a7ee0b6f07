/* What reports say about devices, and what pods would take of them. */
#include "common/kinds/devices.h"
#include "common/observer/report.h"
#include "test/unit/observer/stage.h"

#define CLASSES "/apis/" DEVICE_API "/deviceclasses"
#define SLICES "/apis/" DEVICE_API "/resourceslices"
#define CLAIMS "/apis/" DEVICE_API "/resourceclaims"
#define GPU(name, more) "{name: " name ", attributes: {type: {string: gpu}}" more "}"
#define TWO_GPUS "devices: [" GPU("a", "") ", " GPU("b", "") "]"
#define TAKES(a, b)                                                                                          \
    ", consumesCounters: [{counterSet: set, counters: {left: {value: " a "}, right: {value: " b "}}}]"
#define HALF(name, a, b) "{name: " name ", attributes: {type: {string: mig}}" TAKES(a, b) "}"

static json_t *known; /* What the reports so far come to. */

/* Classes' amounts go by the class's name, so that the cases are short. */
static void absorb(const json_t *report)
{
    AUTO_FREE char *text = jx_dump(report);
    for (char *at = text; (at = strstr(at, DEVICE_CLASS_PREFIX));) {
        memmove(at, at + strlen(DEVICE_CLASS_PREFIX), strlen(at + strlen(DEVICE_CLASS_PREFIX)) + 1);
    }
    json_auto_t *plain = jx_parse(text, strlen(text), NULL);
    JX_EACH_KEY (jx_get(plain, "nodes"), name, node) {
        json_object_update(jx_object(known, name), node);
    }
    if (jx_get(plain, "rules.*")) {
        jx_set(known, "table", jx_ref(jx_get(plain, "rules.*.devices")));
    }
}

static void expect(struct stage *stage, const char *path, const char *want)
{
    stage_run(stage, 2000);
    JX_EACH (stage->reports, report) {
        absorb(report);
    }
    json_auto_t *got = jx_get(known, path) ? jx_clone(jx_get(known, path)) : json_null();
    json_object_del(got, "cpu");
    json_object_del(got, "pods");
    assert_json(got, want);
}

static void put_class(struct stage *stage, const char *name, const char *test, const char *more)
{
    scripted_event(
        &stage->api, CLASSES, KUBE_PUT,
        "{metadata: {name: %s}, spec: {%s selectors: [{cel: {expression: \"device.attributes['d'].%s\"}}]}}",
        name, more, test);
}

static void put_slice(struct stage *stage, const char *name, int generation, const char *spec)
{
    scripted_event(&stage->api, SLICES, KUBE_PUT,
                   "{metadata: {name: %s}, spec: {driver: d, pool: {name: p, generation: %d}, %s}}", name,
                   generation, spec);
}

static void put_claim(struct stage *stage, enum kube_event_type type, const char *name, const char *result)
{
    scripted_event(&stage->api, CLAIMS, type,
                   "{metadata: {namespace: ns, name: %s}, status: {allocation: {devices: {results:"
                   " [{driver: d, pool: p, %s}]}}}}",
                   name, result);
}

static struct stage *started(void **state)
{
    struct stage *stage = *state;
    json_decref(known);
    known = json_object();
    stage->api.serves_rules = stage->api.serves_devices = true;
    expect(stage, "table", "takes: {}");
    put_node(stage, "n", "4");
    put_class(stage, "gpu", "type == 'gpu'", "");
    return stage;
}

static void only_a_pools_newest_untainted_devices_count(void **state)
{
    struct stage *stage = started(state);
    put_slice(stage, "one", 1, "nodeName: n, " TWO_GPUS);
    put_slice(stage, "two", 1,
              "nodeName: n, devices: [" GPU("c", ", taints: [{key: k, effect: None}]") ", " GPU(
                  "d", ", taints: [{key: k, effect: NoSchedule}]") "]");
    expect(stage, "n.allocatable", "gpu: 3");
    put_slice(stage, "three", 2, "nodeName: n, devices: [" GPU("a", "") "]");
    expect(stage, "n.allocatable", "gpu: 1");
    scripted_event(&stage->api, SLICES, KUBE_DELETE, "metadata: {name: three}");
    expect(stage, "n.free", "gpu: 3");
    scripted_event(&stage->api, CLASSES, KUBE_DELETE, "metadata: {name: gpu}");
    expect(stage, "n.allocatable", "{}");
}

static void a_device_is_taken_once_and_not_by_admin_access(void **state)
{
    struct stage *stage = started(state);
    put_claim(stage, KUBE_PUT, "shared", "device: a");
    put_claim(stage, KUBE_PUT, "shared", "device: a");
    put_claim(stage, KUBE_PUT, "monitor", "device: b, adminAccess: true");
    put_slice(stage, "one", 1, "nodeName: n, " TWO_GPUS);
    expect(stage, "n.free", "gpu: 1");
    put_claim(stage, KUBE_DELETE, "shared", "device: a");
    expect(stage, "n.free", "gpu: 2");
}

static void classes_with_the_same_devices_take_from_each_other(void **state)
{
    struct stage *stage = started(state);
    put_class(stage, "same", "type != 'mig'", "extendedResourceName: x.io/gpu,");
    put_slice(stage, "one", 1, "nodeName: n, " TWO_GPUS);
    expect(stage, "table",
           "{takes: {gpu: {gpu: 1, same: 1, x.io/gpu: 1}, same: {gpu: 1, same: 1, x.io/gpu: 1},"
           " x.io/gpu: {x.io/gpu: 1}}, repeated: [same]}");
    scripted_event(&stage->api, PODS, KUBE_PUT,
                   "{metadata: {namespace: ns, name: p}, spec: {nodeName: n,"
                   " containers: [{resources: {requests: {x.io/gpu: 1}}}]}}");
    put_claim(stage, KUBE_PUT, "p-extended-resources", "device: a");
    expect(stage, "n.free", "{gpu: 1, same: 1, x.io/gpu: 1}");
}

static void a_gpu_and_its_partitions_share_their_hardware(void **state)
{
    struct stage *stage = started(state);
    put_class(stage, "mig", "type == 'mig'", "");
    put_slice(stage, "counters", 1,
              "nodeName: n, sharedCounters: [{name: set, counters: {left: {value: 1}, right: {value: 1}}}]");
    put_slice(stage, "devices", 1,
              "nodeName: n, devices: [" GPU("a", TAKES("1", "1")) ", " HALF("all", "1", "1") ", " HALF(
                  "l", "1", "0") ", " HALF("r", "0", "1") "]");
    expect(stage, "n.free", "{gpu: 1, mig: 2, 'gpu[shares]': 1000}");
    expect(stage, "table.takes", "{gpu: {gpu: 1, 'gpu[shares]': 1000}, mig: {mig: 1, 'gpu[shares]': 500}}");
    put_claim(stage, KUBE_PUT, "half", "device: r");
    expect(stage, "n.free", "{mig: 1, 'gpu[shares]': 500}");
    put_claim(stage, KUBE_PUT, "half", "device: a");
    expect(stage, "n.free", "{}");
}

static void the_managers_selections_are_counted_within_their_class(void **state)
{
    struct stage *stage = started(state);
    put_slice(stage, "one", 1,
              "nodeName: n, devices: [" GPU("a", ", capacity: {memory: {value: 80Gi}}") ", " GPU(
                  "b", "") ", " GPU("c", ", taints: [{key: k, effect: NoExecute}]") "]");
    jx_set(stage->reply, "interests",
           from_yaml("{name: i, apis: [], devices: {"
                     "'" DEVICE_CLASS_PREFIX "gpu[big]': {expression: \"has(device.capacity['d'].memory)\"},"
                     "'" DEVICE_CLASS_PREFIX "gpu[none]': {expression: 'false'},"
                     "'" DEVICE_CLASS_PREFIX
                     "gpu[any]': {expression: odd, tolerations: [{operator: Exists}]}}}"));
    expect(stage, "n.allocatable", "{gpu: 2, 'gpu[big]': 1, 'gpu[any]': 3}");
    expect(stage, "table.takes",
           "{gpu: {gpu: 1, 'gpu[any]': 1}, 'gpu[big]': {gpu: 1, 'gpu[big]': 1, 'gpu[any]': 1},"
           " 'gpu[none]': {gpu: 1, 'gpu[none]': 1}, 'gpu[any]': {'gpu[any]': 1}}");
    expect(stage, "table.trusted", "'gpu[any]': a selector is beyond what Davit understands");
}

static void a_pool_without_a_node_counts_where_it_can_be_reached(void **state)
{
    struct stage *stage = started(state);
    put_node(stage, "other", "4");
    put_slice(
        stage, "one", 1,
        "nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}],"
        " matchFields: [{key: metadata.name, operator: In, values: [n]}]}]}, " TWO_GPUS);
    expect(stage, "n.allocatable", "gpu: 2");
    expect(stage, "other.allocatable", "{}");
    expect(stage, "table.repeated", "[gpu]");
    put_claim(stage, KUBE_PUT, "one", "device: a");
    expect(stage, "n.free", "gpu: 1");
    scripted_event(&stage->api, SLICES, KUBE_DELETE, "metadata: {name: one}");
    expect(stage, "n.allocatable", "{}");
}

static void a_copys_claim_comes_and_goes_with_its_pod(void **state)
{
    struct stage *stage = started(state);
    put_slice(stage, "one", 1, "nodeName: n, " TWO_GPUS);
    put_pod(stage, "p", MARKS, "n", "resourceClaimStatuses: [{name: gpu, resourceClaimName: p-gpu}]");
    expect(stage, "n.free", "{}");
    put_claim(stage, KUBE_PUT, "p-gpu", "device: a");
    expect(stage, "n.free", "gpu: 1");
    put_pod(stage, "p", MARKS, "n", "phase: Succeeded");
    expect(stage, "n.free", "gpu: 2");
    put_claim(stage, KUBE_PUT, "q-extended", "device: b");
    put_pod(stage, "q", MARKS, "n", "extendedResourceClaimStatus: {resourceClaimName: q-extended}");
    put_pod(stage, "q", MARKS, "n", "phase: Succeeded");
    expect(stage, "n.free", "gpu: 1");
}

static void without_the_right_to_claims_no_device_is_counted(void **state)
{
    struct stage *stage = started(state);
    put_slice(stage, "one", 1, "nodeName: n, " TWO_GPUS);
    expect(stage, "n.allocatable", "gpu: 2");
    scripted_fail(&stage->api, CLAIMS, ERROR_FORBIDDEN);
    expect(stage, "table", "null");
    assert_non_null(json_object_get(jx_get(stage->reports, "0.blind"), BLIND_DEVICES));
    expect(stage, "n.allocatable", "{}");
}

static void a_pod_that_is_being_resized_keeps_the_larger_room(void **state)
{
    static const struct {
        const char *spec;
        const char *status;
        const char *reason;
        const char *free;
    } steps[] = {{"1", "3", "", "1000"},
                 {"1", "1", "", "3000"},
                 {"2", "1", "Deferred", "2000"},
                 {"9", "1", "Infeasible", "3000"}};
    struct stage *stage = started(state);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        scripted_event(&stage->api, PODS, KUBE_PUT,
                       "{metadata: {namespace: ns, name: p},"
                       " spec: {nodeName: n, containers: [{name: c, resources: {requests: {cpu: %s}}}]},"
                       " status: {conditions: [{type: PodResizePending, reason: '%s'}],"
                       " containerStatuses: [{name: c, resources: {requests: {cpu: %s}}}]}}",
                       steps[i].spec, steps[i].reason, steps[i].status);
        expect(stage, "n.free.cpu", steps[i].free);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(only_a_pools_newest_untainted_devices_count),
        STAGED(a_device_is_taken_once_and_not_by_admin_access),
        STAGED(classes_with_the_same_devices_take_from_each_other),
        STAGED(a_gpu_and_its_partitions_share_their_hardware),
        STAGED(the_managers_selections_are_counted_within_their_class),
        STAGED(a_pool_without_a_node_counts_where_it_can_be_reached),
        STAGED(a_copys_claim_comes_and_goes_with_its_pod),
        STAGED(without_the_right_to_claims_no_device_is_counted),
        STAGED(a_pod_that_is_being_resized_keeps_the_larger_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
