/* Workers that autoscale. */
#include "test/unit/scheduler/world.h"

#define FLAVORS "flavor spot nodeLabels: {pool: spot}; flavor demand nodeLabels: {pool: demand};"
#define QUEUE                                                                                                \
    FLAVORS "queue q workers: [A, B], quota: {spot: {cpu: 999, gpu: 999}, demand: {cpu: 999, gpu: 999}};"
#define POOL(flavor, more) "{flavor: " flavor ", gpu: 8, cpu: 32, maxNodes: 2" more "}"
#define SPOT(more) QUEUE "worker A; worker B pools: [" POOL("spot", more) "];"
#define BOTH QUEUE "worker A; worker B pools: [" POOL("spot", "") ", " POOL("demand", "") "];"
#define REQUIRING(key, op)                                                                                   \
    "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "                      \
    "{nodeSelectorTerms: [{matchExpressions: [{key: " key ", operator: " op "}]}]}}}}"

static const struct script pools[] = {
    {"a worker grows only the flavors that it names",
     QUEUE "worker A; worker B pools: [" POOL("demand", "") "]; job j gpu: 8; expect j@B:demand"},
    {"each to its limit",
     BOTH "job j gpu: 8, pods: 2; job k gpu: 8; job l gpu: 8, pods: 2; expect j@B:spot k@B:demand;"
          "says l cannot grow beyond 2 such nodes; restart; expect -; finish j; expect l@B:spot"},
    {"at its limit, room is left to the pods that wait for a node",
     "worker B elastic: {gpu: 16}; queue q workers: [B], quota: {f: {gpu: 999}};"
     "node B0 worker: B, gpu: 8, used: {gpu: 5}; node B1 worker: B, gpu: 8, used: {gpu: 5};"
     "job j gpu: 6; expect j@B; job k gpu: 2; expect -; worker B elastic: {gpu: 24}; expect k@B"},
    {"small pods share new nodes",
     SPOT("") "job j gpu: 2, pods: 7; job k gpu: 2; job l gpu: 1; expect j@B:spot k@B:spot"},
    {"but not where two do not fit one",
     SPOT("") "job j gpu: 5; job k gpu: 5; job l gpu: 5; expect j@B:spot k@B:spot"},
    {"nodes that have come count toward the limit, and their pods no longer do",
     SPOT("") "job j gpu: 8; expect j@B:spot; node B0 worker: B, gpu: 8, labels: {pool: spot}; bind j;"
              "job k gpu: 8; job l gpu: 8; expect k@B:spot"},
    {"a job may use nodes that are there and new ones",
     SPOT("") "node B0 worker: B, gpu: 8, labels: {pool: spot}; job big gpu: 8, pods: 3; job j gpu: 8, pods: "
              "2; expect j@B:spot"},
    {"a pod must fit one node",
     SPOT("") "job j gpu: 16; job k cpu: 33; expect -; says j can grow has only 8 example.com/gpu"},
    {"a device that no pool names does not grow",
     QUEUE "worker A; worker B pools: [{cpu: 8, maxNodes: 9, labels: {pool: spot}}]; job j gpu: 1; job k "
           "cpu: 1; expect k@B:spot"},
    {"a pod must tolerate its taints",
     SPOT(", taints: [{key: gone, effect: NoSchedule}]") "job j gpu: 1; job k gpu: 1, spec: {tolerations: "
                                                         "[{operator: Exists}]};"
                                                         "expect k@B:spot; says j do not tolerate the taint "
                                                         "gone"},
    {"and select its labels",
     SPOT(", labels: {zone: a}") "job j gpu: 1, spec: {nodeSelector: {zone: b}};"
                                 "job k gpu: 1, spec: {nodeSelector: {zone: a, kubernetes.io/os: linux}}; "
                                 "expect k@B:spot; says j lacks the labels"},
    {"also by affinity", SPOT("") "job j gpu: 1, " REQUIRING("zone", "Exists") "; job k gpu: 1, " REQUIRING(
                             "zone", "DoesNotExist") "; expect k@B:spot"},
    {"a flavor's labels are followed when they change",
     SPOT("") "job j gpu: 1, spec: {nodeSelector: {zone: a}}; expect -; flavor spot nodeLabels: {zone: a}; "
              "expect j@B:spot"},
    {"a total bounds all pools", QUEUE "worker A; worker B elastic: {gpu: 8}, pools: [" POOL(
                                     "spot", "") "]; job j gpu: 8; job k gpu: 8; expect j@B:spot"},
    {"a flavor that could not be had is passed over",
     BOTH "job j gpu: 8, cannotGrow: {B: {spot: has no spot nodes to give}}; expect j@B:demand;"
          "job k gpu: 8, cannotGrow: {B: {spot: has none to give, demand: has none to give}}; expect -; says "
          "k it has none to give"},
    {"but its nodes that are there are used",
     BOTH "node B0 worker: B, gpu: 8, labels: {pool: spot}; job j gpu: 8, cannotGrow: {B: {spot: has none}}; "
          "expect j@B:spot"},
};

#define SPOT_ON_A "worker A nodes: 1, gpu: 8, labels: {pool: spot};"

static const struct script trust[] = {
    {"without pools, a worker is not trusted for another's flavor",
     QUEUE SPOT_ON_A "worker B elastic: {gpu: 99}; job j gpu: 8; job k gpu: 8; expect j@A:spot k@B:demand"},
    {"unless it has such a node too",
     QUEUE SPOT_ON_A "worker B elastic: {gpu: 99}, nodes: 1, gpu: 1, labels: {pool: spot}; job j gpu: 8; job "
                     "k gpu: 8; expect j@A:spot k@B:spot"},
    {"or nobody has", QUEUE "worker A; worker B elastic: {gpu: 99}; job j gpu: 8; expect j@B:spot"},
    {"nodes that exist come before those of an earlier worker",
     QUEUE "worker A pools: [" POOL("spot", "") "]; worker B nodes: 1, gpu: 8, labels: {pool: spot};"
                                                "job j gpu: 8; job k gpu: 8; expect j@B:spot k@A:spot"},
    {"and of an earlier flavor", SPOT("") "node A0 worker: A, gpu: 8, labels: {pool: demand}; job j gpu: 8; "
                                          "job k gpu: 8; expect j@A:demand k@B:spot"},
};

#define DEAR                                                                                                 \
    "worker A nodes: 1, gpu: 8; worker B nodes: 4, gpu: 8, overflowAfter: 1800;"                             \
    "queue q workers: [B, A], quota: {f: {gpu: 999}}; job first gpu: 8; expect first@A;"

static const struct script overflow[] = {
    {"a job waits before it takes a dear worker",
     DEAR "job j gpu: 8; expect -; says j takes only jobs that have waited 30m; why j not this one until "
          "1970-01-01T00:46:42Z;"
          "advance 1799000; expect -; restart; expect -; advance 2000; expect j@B"},
    {"each job by its own wait",
     DEAR "job j gpu: 8; advance 600000; job k gpu: 8; expect -; why k until 1970-01-01T00:56:42Z; advance "
          "1201000; expect j@B; advance 600000; expect k@B"},
    {"also behind a newer one of higher priority",
     DEAR "job j gpu: 8; advance 600000; job k gpu: 8, priority: 1; advance 1201000; expect j@B"},
    {"it takes a cheap one meanwhile", DEAR "job j gpu: 8; expect -; finish first; expect j@A"},
    {"an evicted job waits anew, and keeps nobody else waiting",
     DEAR "job j gpu: 8, at: 1, requeuedAt: 2000000; job k gpu: 8; advance 1801000; expect k@B; advance "
          "1000000; expect j@B"},
    {"but not for the worker that it ran on", DEAR "job j gpu: 8, prefer: B; expect j@B"},
    {"nor for its queue's only worker",
     DEAR "queue alone workers: [B], quota: {f: {gpu: 8}}; job j gpu: 8, queue: alone; expect j@B"},
    {"a group has waited as long as any of its members",
     DEAR "advance 1802000; group g members: 2; job j group: g, gpu: 8, at: 1, requeuedAt: 2800000;"
          "job k group: g, gpu: 8, at: 1; expect j@B+k@B"},
    {"a wait that is lifted ends", DEAR "job j gpu: 8; expect -; worker B; expect j@B"},
};

int main(void)
{
    return RUN_CASES(pools, run_script) + RUN_CASES(trust, run_script) + RUN_CASES(overflow, run_script);
}
