#include "test/unit/observer/stage.h"

#include "common/base/log.h"
#include "common/kinds/abilities.h"
#include "common/observer/report.h"

static void on_report(void *arg, const char *text, size_t length)
{
    struct stage *stage = arg;
    struct error err = {0};
    json_t *report = jx_parse(text, length, &err);
    if (!report || !report_check(report, &err)) {
        fail_msg("%s: %s", err.message, text);
    }
    json_array_append_new(stage->reports, report);
    if (!stage->holding) {
        observer_answer(stage->observer, stage->reply);
    }
}

int stage_setup(void **state)
{
    log_set_level("off");
    struct stage *stage = *state = NEW(struct stage);
    scripted_init(&stage->api);
    stage->reply = from_yaml("{version: 1, session: first, leaseMs: 60000}");
    stage->reports = json_array();
    json_auto_t *interests = abilities_of_interest();
    struct observer_options options = {"here", true, interests, on_report, stage};
    stage->observer = observer_new(&stage->api.api, &stage->api.clock.clock, &options);
    return 0;
}

int stage_teardown(void **state)
{
    struct stage *stage = *state;
    observer_free(stage->observer);
    scripted_clear(&stage->api);
    json_decref(stage->reply);
    json_decref(stage->reports);
    free(stage);
    return 0;
}

const json_t *stage_run(struct stage *stage, int64_t ms)
{
    json_array_clear(stage->reports);
    manual_clock_advance(&stage->api.clock, ms);
    return json_array_get(stage->reports, json_array_size(stage->reports) - 1);
}

void put_node(struct stage *stage, const char *name, const char *cpu)
{
    scripted_event(&stage->api, NODES, KUBE_PUT,
                   "{metadata: {name: %s, labels: {zone: a}}, status: {allocatable: {cpu: '%s', pods: '10'},"
                   " conditions: [{type: Ready, status: 'True'}]}}",
                   name, cpu);
}

void put_pod(struct stage *stage, const char *name, const char *labels, const char *node, const char *status)
{
    scripted_event(&stage->api, PODS, KUBE_PUT,
                   "{metadata: {namespace: ns, name: %s, labels: {%s}}, status: {%s},"
                   " spec: {nodeName: '%s', containers: [{resources: {requests: {cpu: '1'}}}]}}",
                   name, labels, status, node);
}

void put_job(struct stage *stage, const char *name, int version, const char *labels, const char *status)
{
    scripted_event(&stage->api, JOBS, KUBE_PUT,
                   "{metadata: {namespace: ns, name: %s, uid: uid-%s, resourceVersion: '%d', labels: {%s},"
                   " creationTimestamp: '2030-01-01T00:00:00Z'}, status: {%s}}",
                   name, name, version, labels, status);
}
