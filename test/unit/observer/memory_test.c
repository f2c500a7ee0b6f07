#include <malloc.h>

#include "test/unit/observer/stage.h"

/* AddressSanitizer has its own heap, which mallinfo2() does not see. */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak)); // NOLINT

static size_t heap_bytes(void)
{
    return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes()
                                                   : mallinfo2().uordblks;
}

static void records_of_a_large_cluster_are_small(void **state)
{
    enum {
        NODE_COUNT = 5000,
        POD_COUNT = 20000,
        LABEL_COUNT = 25
    };
    struct stage *stage = *state;
    stage_run(stage, 0);
    json_auto_t *node =
        from_yaml("status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}");
    for (int i = 0; i < LABEL_COUNT; i++) {
        AUTO_FREE char *key = xasprintf("node.example.com/attribute-%d", i);
        json_object_set_new(jx_object(node, "metadata.labels"), key, json_string("some-value"));
    }
    json_auto_t *pod = from_yaml("{metadata: {namespace: research}, spec: {containers: [{}]}}");

    size_t before = heap_bytes();
    for (int i = 0; i < NODE_COUNT; i++) {
        jx_set(node, "metadata.name", jx_textf("gpu-pool-node-%d", i));
        scripted_deliver(&stage->api, NODES, &(struct kube_event){KUBE_PUT, node});
    }
    for (int i = 0; i < POD_COUNT; i++) {
        jx_set(pod, "metadata.name", jx_textf("training-run-worker-%d", i));
        jx_set(pod, "spec.nodeName", jx_textf("gpu-pool-node-%d", i % NODE_COUNT));
        jx_set(jx_get(pod, "spec.containers.0"), "resources.requests.cpu", jx_textf("%dm", 100 + i % 200));
        scripted_deliver(&stage->api, PODS, &(struct kube_event){KUBE_PUT, pod});
    }
    assert_in_range(heap_bytes() - before, 1 << 20, 16 << 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {STAGED(records_of_a_large_cluster_are_small)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
