#include "test/unit/scheduler/world.h"

#define AMPLE "quota: {f: {cpu: 9999, gpu: 9999, mem: 1Pi}}"
#define QUEUE "queue q workers: [A, B], " AMPLE ";"
#define TWINS "worker A nodes: 1, cpu: 8, gpu: 8; worker B nodes: 1, cpu: 8, gpu: 8;" QUEUE
#define B_DIFFERS(node) "worker A nodes: 1, cpu: 8; worker B; node B0 worker: B, cpu: 8, " node ";" QUEUE
#define A_DIFFERS(node) "worker B nodes: 1, cpu: 8; worker A; node A0 worker: A, cpu: 8, " node ";" QUEUE
#define REQUIRING(terms)                                                                                     \
    "job j cpu: 1, spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "        \
    "{nodeSelectorTerms: " terms "}}}};"
#define TAINTED "taints: [{key: k, value: v, effect: NoSchedule}]"

static const struct script nodes[] = {
    {"fragmented room does not count", "worker A nodes: 8, gpu: 1; worker B nodes: 1, gpu: 8;" QUEUE
                                       "job j gpu: 8; job k gpu: 1, pods: 8; expect j@B k@A"},
    {"all resources must be on the same node",
     "worker A; node A0 worker: A, cpu: 8, gpu: 1; node A1 worker: A, cpu: 1, gpu: 8;" QUEUE
     "job j cpu: 2, gpu: 2; expect -"},
    {"pod sets that fit only when spread",
     "worker A nodes: 2, cpu: 10;" QUEUE "job j sets: [{name: x, cpu: 4, pods: 2}, {name: y, cpu: 3, pods: "
     "4}]; job k cpu: 1; expect j@A; restart; expect -"},
    {"other tenants count", A_DIFFERS("used: {cpu: 5}") "job j cpu: 4; expect j@B"},
    {"pod slots count", A_DIFFERS("slots: 2") "job j cpu: 1, pods: 3; expect j@B"},
    {"an unschedulable node does not",
     A_DIFFERS("schedulable: false") "job j cpu: 8; job k cpu: 8; expect j@B; says k no schedulable node; "
                                     "node A0 worker: A, cpu: 8; expect k@A"},
    {"a selector",
     B_DIFFERS("labels: {zone: z}") "job j cpu: 1, spec: {nodeSelector: {zone: z}}; expect j@B"},
    {"a hostname",
     B_DIFFERS("") "job j cpu: 1, spec: {nodeSelector: {kubernetes.io/hostname: B0}}; expect j@B"},
    {"affinity with Gt", B_DIFFERS("labels: {gen: '5'}") REQUIRING(
                             "[{matchExpressions: [{key: gen, operator: Gt, values: ['4']}]}]") "expect j@B"},
    {"affinity by name",
     B_DIFFERS("")
         REQUIRING("[{matchFields: [{key: metadata.name, operator: In, values: [B0]}]}]") "expect j@B"},
    {"terms are alternatives, and an empty one matches nothing",
     B_DIFFERS("labels: {x: y}")
         REQUIRING("[{}, {matchExpressions: [{key: x, operator: Exists}]}]") "expect j@B"},
    {"a taint",
     A_DIFFERS(TAINTED) "job j cpu: 1; job k cpu: 1, spec: {tolerations: [{key: k, value: v}]}; job l cpu: "
                        "1, spec: {tolerations: [{key: k, value: w}]};"
                        "job m cpu: 1, spec: {tolerations: [{operator: Exists}]}; expect j@B k@A l@B m@A"},
    {"a preference is no taint",
     A_DIFFERS("taints: [{key: k, effect: PreferNoSchedule}]") "job j cpu: 1; expect j@A"},
    {"a flavor's labels pick nodes",
     B_DIFFERS("labels: {pool: p}") "flavor f nodeLabels: {pool: p}; job j cpu: 1; expect j@B"},
    {"a flavor's tolerations open them",
     A_DIFFERS(TAINTED) "flavor f tolerations: [{key: k, operator: Exists}]; job j cpu: 1; expect j@A"},
    {"a flavor that fits no worker gives way",
     B_DIFFERS("labels: {pool: two}") "flavor f1 nodeLabels: {pool: one}; flavor f2 nodeLabels: {pool: two};"
                                      "queue q workers: [A, B], quota: {f1: {cpu: 99}, f2: {cpu: 99}}; job j "
                                      "sets: [{name: x, cpu: 1}, {name: y, cpu: 1}, {name: z, cpu: 1}]; "
                                      "expect j@B:f2:f2:f2"},
    {"sets share one worker", TWINS
     "job j sets: [{name: x, cpu: 5}, {name: y, cpu: 5}]; expect -; says j not for all of them together"},
    {"a small set leaves the large one its node",
     "worker A; node A0 worker: A, cpu: 8; node A1 worker: A, cpu: 2;" QUEUE
     "job j sets: [{name: x, cpu: 2}, {name: y, cpu: 8}]; expect j@A"},
    {"a choosy set gets its node",
     "worker A; node A0 worker: A, cpu: 4, labels: {a: a}; node A1 worker: A, cpu: 4, labels: {b: b};" QUEUE
     "job j sets: [{name: x, cpu: 4}, {name: y, cpu: 3, spec: {nodeSelector: {a: a}}}]; expect j@A"},
    {"a part is admitted by room", TWINS "job j gpu: 1, pods: 20, min: 4; expect j@A*8"},
};

static const struct script promises[] = {
    {"room is not spent twice", TWINS "job j gpu: 8; job k gpu: 8; job l gpu: 8; expect j@A k@B"},
    {"nor after a restart", TWINS "job j gpu: 8; expect j@A; restart; job k gpu: 8; expect k@B"},
    {"nor counted twice once bound", TWINS "job j gpu: 4; expect j@A; bind j; job k gpu: 4; expect k@A"},
    {"nor after a restart once bound",
     TWINS "job j gpu: 4; expect j@A; bind j; restart; job k gpu: 4; expect k@A"},
    {"nor when the job is edited",
     TWINS "job j gpu: 2, pods: 2; expect j@A; bind j; edit j disfavour: [B]; job k gpu: 4; expect k@A"},
    {"it comes back when the job ends unbound",
     TWINS "job j gpu: 8; job k gpu: 8; job l gpu: 8; expect j@A k@B; finish k; expect l@B"},
    {"a promise moves when another pod takes its node",
     "worker A nodes: 2, gpu: 8;" QUEUE
     "job j gpu: 8; job k gpu: 8; job l gpu: 8; expect j@A k@A; bind j nodes: [A1]; expect -"},
    {"or its node goes",
     "worker A nodes: 2, gpu: 8;" QUEUE "job j gpu: 8; expect j@A; drop node A0; job k gpu: 8; expect -"},
    {"a promise without a node takes the first room",
     "worker A nodes: 1, gpu: 8;" QUEUE "job j gpu: 8; expect j@A; node A0 worker: A, gpu: 8, used: {gpu: 8};"
     "job k gpu: 8; expect -; node A0 worker: A, gpu: 8; expect -; finish j; expect k@A"},
    {"a promise that fits no node still counts",
     "worker A nodes: 2, gpu: 4; queue q workers: [A], quota: {f: {gpu: 99}}; job a gpu: 4; expect a@A; "
     "node A0 worker: A, gpu: 4, used: {gpu: 2}; node A1 worker: A, gpu: 4, used: {gpu: 2}; job b gpu: 1; "
     "expect -; says b promised its free room; finish a; expect b@A"},
    {"a queue that places later promises nothing",
     "worker A nodes: 1, gpu: 8; queue q workers: [A], later: true, " AMPLE ";"
     "job j gpu: 8; job k gpu: 8; job l gpu: 9; expect j k; edit k wants: true; expect k@A; edit j wants: "
     "true; expect -; says j no room; finish k; expect j@A"},
    {"a queue without workers needs no room", "queue q " AMPLE "; job j gpu: 100; expect j"},
};

#define UNEVEN(policy)                                                                                       \
    "worker A nodes: 2, gpu: 8; worker B nodes: 1, gpu: 8; worker C nodes: 3, gpu: 8; queue q workers: [A, " \
    "B, C], policy: " policy ", " AMPLE ";"                                                                  \
    "job j gpu: 8; job k gpu: 8; job l gpu: 8;"
#define ELASTIC                                                                                              \
    "worker A nodes: 1, gpu: 8; worker B elastic: {gpu: 16}; worker C elastic: {gpu: 8}; queue q workers: "  \
    "[A, B, C], " AMPLE ";"

static const struct script workers[] = {
    {"Ordered overflows", UNEVEN("Ordered") "expect j@A k@A l@B"},
    {"Pack takes the fullest", UNEVEN("Pack") "expect j@B k@A l@A"},
    {"Spread takes the emptiest", UNEVEN("Spread") "expect j@C k@A l@C"},
    {"a new worker is seen",
     "worker A nodes: 1, gpu: 8; queue q workers: [A], " AMPLE
     "; job j gpu: 8; job k gpu: 8; expect j@A; worker B nodes: 1, gpu: 8; expect -;" QUEUE "expect k@B"},
    {"a pin is kept",
     TWINS "job j gpu: 8, pins: [A]; job k gpu: 8, pins: [A]; expect j@A; says k worker A has no room"},
    {"a pin never widens access", TWINS "worker C nodes: 1, gpu: 8; job j gpu: 1, pins: [C]; expect -; says "
                                        "j worker C is not among the workers of ClusterQueue q"},
    {"an unavailable worker takes nothing",
     TWINS "worker A unavailable: is cordoned; job j gpu: 8; job k gpu: 8; expect j@B; says k worker A is "
           "cordoned; worker A; expect k@A"},
    {"nor does one that was removed", TWINS "job j gpu: 8; expect j@A; drop worker A; finish j; job k gpu: "
                                            "8; job l gpu: 8; expect k@B; says l worker A is not registered"},
    {"needs", TWINS "job j cpu: 1, needs: [{anyOf: [x, y], what: the X API}]; expect -; says j worker B "
                    "lacks the X API; worker B abilities: [y]; expect j@B"},
    {"avoid", TWINS "job j gpu: 8, avoid: {A: refused it}; job k gpu: 8, avoid: {A: refused it}; expect j@B; "
                    "says k worker A refused it; edit k avoid: null; expect k@A"},
    {"a preferred worker is used while it has room",
     TWINS "job j gpu: 8, prefer: B; job k gpu: 8, prefer: B; expect j@B k@A"},
    {"unless it is disfavoured", TWINS "job j gpu: 8, prefer: A, disfavour: [A]; expect j@B"},
    {"a volume confines pods on its own worker only", TWINS
     "job j gpu: 1, mountableOn: {A: [[{matchExpressions: [{key: zone, operator: Exists}]}]]}; expect j@B"},
    {"a job that is too wide is told that it could be split",
     TWINS "job j gpu: 8, pods: 2, maySplit: true; expect -; says j davit.dev/split=indexes"},
    {"disfavour", TWINS "job j gpu: 8, disfavour: [A]; job k gpu: 8, disfavour: [A]; expect j@B k@A"},
    {"unknown nodes are room",
     "worker A nodes: 1, gpu: 1; worker B unknown: true;" QUEUE "job j gpu: 8, pods: 100; expect j@B"},
    {"Spread takes turns on unknown nodes",
     "worker A unknown: true; worker B unknown: true; queue q workers: [A, B], policy: Spread, " AMPLE
     "; job j; job k; job l; expect j@A k@B l@A"},
    {"elastic workers grow one at a time, to their limits", ELASTIC
     "job j gpu: 8; job k gpu: 8, cpu: 4; job l gpu: 8; job m gpu: 8; job n gpu: 8; expect j@A k@B l@B m@C;"
     "says n cannot grow beyond 16 example.com/gpu; finish l; expect n@B"},
    {"a node that arrives is not new room",
     ELASTIC "job j gpu: 8, pods: 2; expect j@B; worker B elastic: {gpu: 16}, nodes: 2, gpu: 8; job k gpu: "
             "8, pins: [B]; expect -; bind j; expect -"},
    {"a device that is not named does not grow",
     "worker A elastic: {cpu: 64};" QUEUE "job j gpu: 1; job k cpu: 8; expect k@A"},
    {"Spread prefers nodes that exist",
     "worker A elastic: {gpu: 64}; worker B nodes: 1, gpu: 8; queue q workers: [A, B], policy: Spread, " AMPLE
     "; job j gpu: 8; job k gpu: 8; expect j@B k@A"},
};

#define STREAM                                                                                               \
    "worker A nodes: 1, gpu: 8; queue q workers: [A], " AMPLE                                                \
    "; job s1 gpu: 4; job s2 gpu: 4; expect s1@A s2@A; bind s1; bind s2; job big gpu: 8; expect -;"

static const struct script starvation[] = {
    {"small jobs pass at first", STREAM "advance 290000; finish s1; job s3 gpu: 4; expect s3@A"},
    {"then room is held", STREAM "advance 300000; expect -; finish s1; job s3 gpu: 4; expect -; says s3 room "
                                 "held; finish s2; expect big@A; finish big; expect s3@A"},
    {"a restart keeps the hold", STREAM "advance 300000; expect -; finish s1; job s3 gpu: 4; expect -; "
                                        "restart; expect -; finish s2; expect big@A"},
    {"also from a queue whose turn comes first",
     STREAM "queue r workers: [A], " AMPLE "; job first gpu: 99, priority: 1; advance 300000; expect -; "
            "finish s1; job s3 queue: r, gpu: 4; expect -; restart; expect -"},
    {"and the time until it", STREAM
     "advance 200000; restart; expect -; advance 100000; expect -; finish s1; job s3 gpu: 4; expect -"},
    {"but not from a higher priority",
     STREAM "advance 300000; expect -; finish s1; job s3 gpu: 4, priority: 1; expect s3@A"},
    {"the hold ends with the job",
     STREAM "advance 300000; expect -; finish s1; job s3 gpu: 4; expect -; finish big; expect s3@A"},
    {"only one node is held",
     "worker A nodes: 2, gpu: 8; queue q workers: [A], " AMPLE
     "; job s1 gpu: 6; job s2 gpu: 4; expect s1@A s2@A; bind s1; bind s2;"
     "job big gpu: 8; expect -; advance 300000; expect -; job s3 gpu: 4; job s4 gpu: 2; expect s4@A"},
    {"and more as time passes", "worker A nodes: 2, gpu: 8; queue q workers: [A], " AMPLE
                                "; job s1 gpu: 6; job s2 gpu: 4; expect s1@A s2@A; bind s1; bind s2;"
                                "job big gpu: 8; expect -; advance 300000; expect -; advance 300000; expect "
                                "-; job s4 gpu: 2; expect -; finish s1; expect big@A s4@A"},
    {"nothing is held where another tenant is in the way",
     "worker A; node A0 worker: A, gpu: 8, used: {gpu: 1}; queue q workers: [A], " AMPLE ";"
     "job s1 gpu: 1; job big gpu: 8; expect s1@A; advance 300000; expect -; job s2 gpu: 4; expect s2@A"},
};

int main(void)
{
    return RUN_CASES(nodes, run_script) + RUN_CASES(promises, run_script) + RUN_CASES(workers, run_script) +
           RUN_CASES(starvation, run_script);
}
