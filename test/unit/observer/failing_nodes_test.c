#include "test/unit/check.h"

#include "common/base/text.h"
#include "common/observer/failing_nodes.h"

#define FINE "{node: good, phase: Succeeded}, "
#define TWO "{job: a}, {job: b}, "
#define OTHER "{job: c, ns: other}"

/* Each event is a Pod's end, by default a failure on the node "bad". */
static const struct failing_case {
    const char *name;
    const char *events;
    const char *want; /* Whether each node that is found is avoided. */
    size_t nodes;
} cases[] = {
    {"three jobs of two tenants", FINE TWO OTHER, "{bad: true}", 4},
    {"one tenant's jobs only name it", FINE TWO "{job: c}, {job: d}", "{bad: false}", 4},
    {"a small worker cannot spare it", FINE TWO OTHER, "{bad: false}", 3},
    {"two jobs are too few, however often they fail", FINE "{job: a}, {job: a}, " OTHER, "{}", 4},
    {"without a neighbour that does well it is not the node", TWO OTHER, "{}", 4},
    {"a job that fails elsewhere too does not count", FINE TWO "{job: a, node: third}, " OTHER, "{}", 4},
    {"a success clears it", FINE TWO "{phase: Succeeded}, " OTHER, "{}", 4},
    {"also once it is avoided", FINE TWO OTHER ", {phase: Succeeded}", "{}", 4},
    {"a node of another sort is no neighbour", "{node: unlike, phase: Succeeded}, " TWO OTHER, "{}", 4},
    {"so does time", FINE TWO "{job: c, ns: other, afterMs: 600000}", "{}", 4},
    {"running out of memory is the job's own doing", FINE TWO "{job: c, ns: other, reason: OOMKilled}", "{}",
     4},
    {"only a share of the nodes is avoided",
     FINE TWO OTHER ", {job: d, node: worse}, {job: e, node: worse}, {job: f, node: worse, ns: other}",
     "{bad: true, worse: false}", 19},
    {"it is used again after a while", FINE TWO OTHER ", {node: good, phase: Succeeded, afterMs: 1800000}",
     "{}", 4},
};

static json_t *peers_of(const void *arg, UNUSED const char *node)
{
    json_t *peers = from_yaml("{bad: true, good: true, worse: true}");
    while (json_object_size(peers) < ((const struct failing_case *)arg)->nodes) {
        AUTO_FREE char *name = xasprintf("node-%zu", json_object_size(peers));
        json_object_set_new(peers, name, json_true());
    }
    return peers;
}

static void check_case(void **state)
{
    const struct failing_case *c = *state;
    AUTO_FREE char *list = xasprintf("[%s]", c->events);
    json_auto_t *events = from_yaml(list);
    struct failing_nodes nodes = {0};
    int64_t wall_ms = 1;
    JX_EACH (events, event) {
        AUTO_FREE char *text =
            xasprintf("{metadata: {namespace: %s, labels: {davit.dev/job-uid: %s}}, spec: {nodeName: %s},"
                      " status: {phase: %s, containerStatuses: [{state: {terminated: {reason: %s}}}]}}",
                      text_or(jx_str(event, "ns"), "team"), text_or(jx_str(event, "job"), "z"),
                      text_or(jx_str(event, "node"), "bad"), text_or(jx_str(event, "phase"), "Failed"),
                      text_or(jx_str(event, "reason"), "Error"));
        json_auto_t *pod = from_yaml(text);
        wall_ms += jx_int(event, "afterMs", 0);
        failing_nodes_see(&nodes, &(struct pod_health){.seen = true}, pod, wall_ms);
        failing_nodes_judge(&nodes, peers_of, c, wall_ms);
    }
    json_auto_t *avoided = json_object();
    JX_EACH_KEY (nodes.found, name, node) {
        json_object_set_new(avoided, name, json_boolean(jx_get(node, "avoidedUntilMs")));
    }
    failing_nodes_clear(&nodes);
    assert_json(avoided, c->want);
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
