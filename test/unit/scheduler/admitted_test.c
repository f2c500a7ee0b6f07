/* The Pod that is placed is the one that its worker would admit. */
#include "test/unit/scheduler/world.h"

#define QUEUE "queue q workers: [A, B], quota: {f: {cpu: 9999, gpu: 9999}};"
#define TWINS "worker A nodes: 1, cpu: 8; worker B nodes: 1, cpu: 8; rules A; rules B;" QUEUE
#define ONLY(node) "worker A; node A0 worker: A, cpu: 8, " node "; worker B; rules A; rules B;" QUEUE
#define TAINT(key, effect) "taints: [{key: " key ", value: v, effect: " effect "}]"
#define POD(fields) "cpu: 1, spec: {containers: [{resources: {requests: {cpu: 1}}}], " fields "};"
#define BARE_POD "spec: {containers: [{}]};"
#define DEFAULTS(cpu)                                                                                        \
    "limitRanges: {r: {spec: {limits: [{type: Container, defaultRequest: {cpu: " cpu "}}]}}};"
#define BOXED POD("runtimeClassName: box")
#define ANNOTATED(key, value)                                                                                \
    "rules A ns: default, annotations: {scheduler.alpha.kubernetes.io/" key ": '" value "'};"

static const struct script taints[] = {
    {"a device's taint admits those who ask for the device",
     ONLY("gpu: 8, " TAINT(GPU, "NoSchedule")) "job j gpu: 1; job k cpu: 1, gpu: 0; expect j@A;"
                                               "says k do not tolerate the taint " GPU "=v:NoSchedule"},
    {"but not if it evicts",
     ONLY("gpu: 8, " TAINT(GPU, "NoExecute")) "job j gpu: 1; expect -; says j =v:NoExecute"},
    {"a flavor may have it too, where there are workers",
     ONLY("gpu: 8") "flavor f nodeTaints: [{key: " GPU
                    ", effect: NoSchedule}]; queue here quota: {f: {gpu: 9}};"
                    "job j gpu: 1; job k gpu: 1, queue: here; expect j@A; says k has a taint"},
    {"a taint is named beside nodes that are too small",
     ONLY("gpu: 8, " TAINT("mine", "NoSchedule")) "node A1 worker: A, cpu: 8; job j gpu: 1; expect -;"
                                                  "says j is too small; says j mine=v:NoSchedule"},
    {"and beside nodes that are full",
     ONLY(TAINT("mine", "NoSchedule")) "node A1 worker: A, cpu: 8, used: {cpu: 8}; job j cpu: 1; expect -;"
                                       "says j has no room; says j mine=v:NoSchedule"},
    {"another taint is another cause",
     ONLY(TAINT("one", "NoSchedule")) "job j cpu: 1; expect -; node A0 worker: A, cpu: 8, " TAINT(
         "two", "NoSchedule") "; expect -; says j two=v"},
    {"a cordon is a taint that can be tolerated",
     ONLY("schedulable: false, cordoned: true") "job j cpu: 1; job k cpu: 1, spec: {tolerations: [{operator: "
                                                "Exists}]};"
                                                "expect k@A; says j "
                                                "node.kubernetes.io/unschedulable:NoSchedule"},
    {"a node that is not ready takes nobody",
     ONLY("schedulable: false") "job j cpu: 1, spec: {tolerations: [{operator: Exists}]}; expect -"},
};

static const struct script node_names[] = {
    {"a nodeName picks the worker", TWINS "job j cpu: 1, spec: {nodeName: B0}; expect j@B"},
    {"and waits for that node",
     TWINS "job j cpu: 8, pins: [B]; job k cpu: 1, spec: {nodeName: B0}; expect j@B;"
           "says k whose nodeName is B0; finish j; expect k@B"},
    {"it passes what only the scheduler heeds",
     ONLY("schedulable: false, cordoned: true, " TAINT(
         "k", "NoSchedule")) "job j cpu: 1, spec: {nodeName: A0}; expect j@A"},
    {"but not what the kubelet does",
     ONLY(TAINT("k", "NoExecute")) "job j cpu: 1, spec: {nodeName: A0}; expect -"},
    {"no worker grows a node of that name",
     TWINS "worker A elastic: {cpu: 99}; job j cpu: 1, spec: {nodeName: B0}; expect j@B"},
};

static const struct script rules[] = {
    {"a RuntimeClass selects and tolerates",
     TWINS "node B1 worker: B, cpu: 8, labels: {box: b}, " TAINT(
         "box", "NoSchedule") ";"
                              "rules A runtimeClasses: {box: {scheduling: {nodeSelector: {box: b}}}};"
                              "rules B runtimeClasses: {box: {scheduling: {nodeSelector: {box: b}, "
                              "tolerations: [{key: box, operator: Exists}]}}};"
                              "job j " BOXED "expect j@B"},
    {"each worker has its own overhead", TWINS
     "rules A runtimeClasses: {box: {overhead: {podFixed: {cpu: 4}}}}; rules B runtimeClasses: {box: {}};"
     "job j " BOXED "job k " BOXED "expect j@A k@B"},
    {"a worker that lacks the class is passed over",
     TWINS "rules B runtimeClasses: {box: {}}; job full cpu: 8, pins: [B]; job j " BOXED "expect full@B;"
           "says j RuntimeClass \"box\" not found; rules A runtimeClasses: {box: {}}; expect j@A"},
    {"so is one that lacks the PriorityClass",
     TWINS "rules B priorityClasses: {high: {value: 9}}; job j " POD("priorityClassName: high") "expect j@B"},
    {"a class that only the manager has is left to a worker to judge", TWINS "job j " BOXED "expect j@A"},
    {"a class that nobody has is waited for", TWINS "job j classMissing: true, " BOXED "expect -"},
    {"a selector that contradicts the class is refused",
     TWINS "rules A runtimeClasses: {box: {scheduling: {nodeSelector: {a: b}}}}; job j " POD(
         "runtimeClassName: box, nodeSelector: {a: c}") "expect -; says j the RuntimeClass demands b"},
    {"a LimitRange's defaults take room there, in its namespace only",
     TWINS "rules A ns: default, " DEFAULTS("5") "job j " BARE_POD "job k " BARE_POD
                                                 "job l ns: other, " BARE_POD "expect j@A k@B l@A"},
    {"a change of the rules changes what is promised",
     TWINS "job j " BARE_POD "expect j@A; rules A ns: default, " DEFAULTS(
         "8") "job k cpu: 1, pins: [A]; expect -; restart; expect -;"
              "rules A ns: default, " DEFAULTS("7") "expect k@A; finish j k; job l cpu: 8; expect l@A"},
    {"a LimitRange that refuses is named",
     TWINS "rules A ns: default, limitRanges: {r: {spec: {limits: [{type: Pod, max: {cpu: 2}}]}}};"
           "job j pins: [A], " POD("") "expect -; says j demands a cpu limit"},
    {"a namespace's node selector",
     TWINS ANNOTATED("node-selector", "team = x,zone=z") "job j " POD("") "job k pins: [A], " POD(
         "") "expect j@B;"
             "node A1 worker: A, cpu: 1, labels: {team: x, zone: z}; expect k@A"},
    {"a namespace's tolerations",
     ONLY(TAINT("k", "NoSchedule")) ANNOTATED(
         "defaultTolerations", "[{\"key\": \"k\", \"operator\": \"Exists\"}]") "job j " POD("") "expect j@A"},
    {"where rules are unknown the manager's stand in",
     TWINS "rules B runtimeClasses: {box: {}}; drop rules A; job j " BOXED "expect j@A"},
};

#define SMALL_QUOTA(fields)                                                                                  \
    TWINS "queue q workers: [A, B], " fields "quota: {f: {cpu: 5}}; rules A ns: default, " DEFAULTS("2")

static const struct script charges[] = {
    {"what a worker's LimitRange adds is charged",
     SMALL_QUOTA("") "rules B ns: default, " DEFAULTS(
         "2") "job j " BARE_POD "job k " BARE_POD "job l " BARE_POD "expect j@A k@A;"
              "says l needs 2, 1 available; restart; expect -; finish j; expect l@A"},
    {"a worker that adds less takes what is too dear elsewhere",
     SMALL_QUOTA("") "job j " BARE_POD "job k " BARE_POD "job l " BARE_POD "expect j@A k@A l@B"},
    {"a job starts when the rules make it cheaper",
     SMALL_QUOTA("") "job big cpu: 4, pins: [B]; job j pins: [A], " BARE_POD
                     "expect big@B; rules A ns: default, " DEFAULTS("1") "expect j@A"},
    {"the policy still chooses",
     SMALL_QUOTA("policy: Spread, ") "job j " BARE_POD "job k " BARE_POD "expect j@A k@B"},
    {"it preempts for all that it will be charged",
     SMALL_QUOTA("preemption: {withinClusterQueue: LowerPriority}, ") "job low cpu: 4; expect low@A; job j "
                                                                      "priority: 1, pins: [A], " BARE_POD
                                                                      "expect j!low; finish low; expect j@A"},
    {"a resource that the queue does not cover stays free",
     TWINS "queue q workers: [A], quota: {f: {gpu: 1}}; rules A ns: default, " DEFAULTS("2") "job j " BARE_POD
                                                                                             "expect j@A"},
};

#define HELD ONLY("tenants: [{priority: -10, cpu: 4}, {priority: -1, cpu: 4}]")

static const struct script tenants[] = {
    {"Pods of negative priority give way, once", HELD "job j cpu: 8; job k cpu: 1; expect j@A"},
    {"only to a higher priority",
     HELD "job j cpu: 5, spec: {priority: -1}; job k cpu: 4, spec: {priority: -1}; expect k@A; says j 4 cpu"},
    {"not to a pod that never preempts, which starts when they go",
     HELD "job j cpu: 1, spec: {preemptionPolicy: Never}; expect -; node A0 worker: A, cpu: 8; expect j@A"},
    {"nor to one whose class on the worker says so",
     HELD "rules A priorityClasses: {'': {value: 5, preemptionPolicy: Never}}; job j " POD("") "expect -"},
    {"nor to one that names its node", HELD "job j cpu: 1, spec: {nodeName: A0}; expect -"},
    {"nor to a gang", HELD "job j cpu: 1, cannotPreempt: true; expect -"},
    {"nor where a worker's own gang scheduler would take it",
     HELD "worker A abilities: [volcano]; job j cannotPreemptWith: volcano, " POD(
         "") "expect -; worker A; expect j@A"},
    {"a promise moves when they take its node",
     ONLY("") "node A1 worker: A, cpu: 8; job j cpu: 8, spec: {preemptionPolicy: Never}; expect j@A;"
              "node A0 worker: A, cpu: 8, tenants: [{priority: -1, cpu: 8}];"
              "job k cpu: 8, spec: {nodeSelector: {kubernetes.io/hostname: A1}}; expect -"},
};

#define OPTIONAL "cpu: 1, gpu: 1, optional: [" GPU "];"

static const struct script unlisted[] = {
    {"a resource that no node lists names the setting",
     TWINS "job j gpu: 1; expect -; says j davit.resourcesWithoutRoom"},
    {"one that takes no room needs no node",
     TWINS "job j cpu: 1, gpu: 1, withoutRoom: [" GPU "]; expect j@A"},
    {"nor does one that is outside quota", TWINS "job j " OPTIONAL "expect j@A"},
    {"not on an elastic worker either", "worker A elastic: {cpu: 9};" QUEUE "job j " OPTIONAL "expect j@A"},
    {"unless some worker lists it", TWINS "node B1 worker: B, cpu: 8, gpu: 1; job j " OPTIONAL
                                          "job k " OPTIONAL "expect j@B; says k has no node with"},
    {"or can grow it", TWINS "worker B elastic: {gpu: 1}; job j " OPTIONAL "job k " OPTIONAL "expect j@B"},
    {"or has yet to report", "worker A nodes: 1, cpu: 8; worker B unavailable: has not reported yet;" QUEUE
                             "job j " OPTIONAL "expect -; worker B; expect j@A"},
    {"a node that comes to list it is counted",
     TWINS "job j " OPTIONAL "expect j@A; node A0 worker: A, cpu: 8, gpu: 1; job k " OPTIONAL
           "expect -; finish j; expect k@A"},
};

int main(void)
{
    return RUN_CASES(taints, run_script) + RUN_CASES(node_names, run_script) + RUN_CASES(rules, run_script) +
           RUN_CASES(charges, run_script) + RUN_CASES(tenants, run_script) + RUN_CASES(unlisted, run_script);
}
