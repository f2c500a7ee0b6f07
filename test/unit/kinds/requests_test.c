#include "test/unit/check.h"

#include "common/base/quantity.h"
#include "common/kinds/requests.h"

#define MIXED                                                                                                \
    "containers: [{resources: {requests: {cpu: 500m}}}, {resources: {limits: {cpu: 1}}}], "                  \
    "initContainers: [{resources: {requests: {cpu: 3}}}, "                                                   \
    "{restartPolicy: Always, resources: {requests: {cpu: 250m}}}, {resources: {requests: {cpu: 2800m}}}]"
#define RANGE(item) "[{spec: {limits: [" item "]}}]"

static const struct request_case {
    const char *name;
    const char *pod;
    const char *want; /* For four pods, or a part of the error. */
    const char *limit_ranges;
    const char *runtime_class;
} cases[] = {
    {"init containers, sidecars and overhead", "{" MIXED ", overhead: {cpu: 100m}}", "{cpu: 12600m}"},
    {"a pod-level request replaces the containers'",
     "{" MIXED ", overhead: {cpu: 100m}, resources: {requests: {cpu: 4}}}", "{cpu: 16400m}"},
    {"a pod-level limit stands in only where nothing is requested",
     "{containers: [{resources: {requests: {cpu: 1}}}], resources: {limits: {cpu: 4, memory: 1Gi}}}",
     "{cpu: '4', memory: 4Gi}"},
    {"a pod-level limit comes before a LimitRange's default request",
     "{containers: [{}], resources: {limits: {cpu: 4}}}", "{cpu: '16'}",
     RANGE("{type: Container, defaultRequest: {cpu: 1}}")},
    {"a LimitRange fills in what the pod level leaves out",
     "{containers: [{}, {}], resources: {limits: {cpu: 4}}}", "{cpu: '16', memory: 8Gi}",
     RANGE("{type: Container, defaultRequest: {cpu: 1, memory: 1Gi}}")},
    {"huge pages get their pod-level limit",
     "{containers: [{resources: {limits: {hugepages-2Mi: 2Mi, cpu: 1}}}], resources: {limits: "
     "{hugepages-2Mi: 8Mi}}}",
     "{cpu: '4', hugepages-2Mi: 32Mi}"},
    {"overhead comes from the RuntimeClass", "{" MIXED "}", "{cpu: 12600m}", NULL,
     "{overhead: {podFixed: {cpu: 100m}}}"},
    {"a limit comes before a LimitRange's default request", "{containers: [{resources: {limits: {cpu: 2}}}]}",
     "{cpu: '8'}", RANGE("{type: Container, defaultRequest: {cpu: 200m}}")},
    {"the first LimitRange to give a value wins", "{containers: [{}]}", "{cpu: 800m, memory: 4Gi}",
     RANGE("{type: Container, defaultRequest: {cpu: 200m}}, "
           "{type: Container, defaultRequest: {cpu: 1}, default: {memory: 1Gi}}")},
    {"a request above its limit", "{containers: [{resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]}",
     "containers[0]: the cpu request of 2 is above its limit of 1"},
    {"a request above a defaulted limit", "{containers: [{resources: {requests: {cpu: 2}}}]}",
     "above its limit of 1", RANGE("{type: Container, default: {cpu: 1}}")},
    {"below a container minimum", "{containers: [{resources: {requests: {cpu: 10m}}}]}",
     "below the minimum of 100m", RANGE("{type: Container, min: {cpu: 100m}}")},
    {"above a pod maximum", "{" MIXED "}",
     "the pod as a whole: the cpu request of 3050m is above the maximum of 3",
     RANGE("{type: Pod, max: {cpu: 3}}")},
    {"a negative request", "{initContainers: [{resources: {requests: {cpu: -1}}}]}",
     "initContainers[0]: resources.requests: cpu: -1 is negative"},
    {"a request for pods", "{containers: [{resources: {requests: {pods: 1}}}]}",
     "\"pods\" is not a resource"},
};

/* Only the cluster that makes the Pod refuses these. */
static const struct request_case refused[] = {
    {"a pod maximum without a limit", "{containers: [{}]}", "demands a cpu limit",
     RANGE("{type: Pod, max: {cpu: 3}}")},
    {"a pod minimum without a request", "{containers: [{}]}", "demands a cpu request",
     RANGE("{type: Pod, min: {cpu: 1}}")},
    {"containers' limits above a pod maximum",
     "{containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 4}}}]}",
     "limit of 4 is above the maximum of 3", RANGE("{type: Pod, max: {cpu: 3}}")},
    {"too high a ratio", "{containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 3}}}]}",
     "at most 2.5 times", RANGE("{type: Container, maxLimitRequestRatio: {cpu: 2500m}}")},
    {"default requests above the pod's", "{containers: [{}, {}], resources: {requests: {cpu: 1}}}",
     "request of 1 is below its containers' of 2", RANGE("{type: Container, defaultRequest: {cpu: 1}}")},
    {"a default limit above the pod's", "{containers: [{}], resources: {limits: {cpu: 1}}}",
     "above the pod's of 1", RANGE("{type: Container, defaultRequest: {cpu: 1}, default: {cpu: 2}}")},
    {"a device without a limit", "{containers: [{resources: {requests: {a.example/b: 1}}}]}",
     "needs a limit"},
};

static void check_refusal(void **state)
{
    const struct request_case *c = *state;
    json_auto_t *pod = from_yaml(c->pod);
    json_auto_t *ranges = c->limit_ranges ? from_yaml(c->limit_ranges) : NULL;
    struct error err = {0};
    json_auto_t *counted = pod_requests_admitted(pod, ranges, NULL, NULL);
    assert_non_null(counted);
    assert_null(pod_requests_validated(pod, ranges, NULL, &err));
    assert_contains(err.message, c->want);
}

static void check_case(void **state)
{
    const struct request_case *c = *state;
    json_auto_t *pod = from_yaml(c->pod);
    json_auto_t *ranges = c->limit_ranges ? from_yaml(c->limit_ranges) : NULL;
    json_auto_t *class = c->runtime_class ? from_yaml(c->runtime_class) : NULL;
    struct error err = {0};
    json_auto_t *requests = pod_requests_admitted(pod, ranges, class, &err);
    if (c->want[0] != '{') {
        assert_null(requests);
        assert_contains(err.message, c->want);
        return;
    }
    json_auto_t *total = json_object();
    amounts_add(total, requests, 4);
    json_auto_t *printed = amounts_format(total);
    assert_json(printed, c->want);
}

int main(void)
{
    return RUN_CASES(cases, check_case) + RUN_CASES(refused, check_refusal);
}
