#include "test/unit/scheduler/world.h"

#define THREE_FLAVORS                                                                                        \
    "flavor spot nodeLabels: {pool: spot}, nodeTaints: [{key: spot, effect: NoSchedule}];"                   \
    "flavor std nodeLabels: {pool: std}; flavor any;"                                                        \
    "queue q quota: {spot: {cpu: 9}, std: {cpu: 9}, any: {cpu: 9}};"
#define AFFINITY(terms)                                                                                      \
    "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "                      \
    "{nodeSelectorTerms: " terms "}}}}"
#define LIMITS                                                                                               \
    "queue a cohortName: c, quota: {f: {cpu: [10, null, 4]}}; queue b cohortName: c, quota: {f: {cpu: [6, "  \
    "3]}};"                                                                                                  \
    "queue c cohortName: c, quota: {f: {cpu: 0}};"
/* The queue gets exactly this much, and the next amount is told so. */
#define HAS(queue, amount, more)                                                                             \
    "job big queue: " queue ", cpu: " #more "; expect -; says big " #amount "; finish big;"                  \
    "job j queue: " queue ", cpu: " #amount "; expect j; finish j;"
#define HIERARCHY                                                                                            \
    "cohort root quota: {f: {cpu: 4}}; cohort x parentName: root, quota: {f: {cpu: [0, 1]}};"                \
    "queue c cohortName: root, quota: {f: {cpu: 10}};"                                                       \
    "queue a cohortName: x, quota: {f: {cpu: 2}}; queue b cohortName: x, quota: {f: {cpu: 3}};"
#define TWO_FLAVORS "flavor f1; flavor f2;"
#define IDLE_PEER TWO_FLAVORS "queue peer cohortName: c, quota: {f1: {cpu: 10}};"

static const struct script flavors[] = {
    {"a plain pod avoids the tainted flavor", THREE_FLAVORS "job j cpu: 1; expect j:std"},
    {"a key that a flavor lacks is not held against it",
     THREE_FLAVORS "job j cpu: 1, spec: {nodeSelector: {zone: z1}}; expect j:std"},
    {"selecting without tolerating leaves the bare flavor",
     THREE_FLAVORS "job j cpu: 1, spec: {nodeSelector: {pool: spot}}; expect j:any"},
    {"selecting and tolerating gets the tainted flavor",
     THREE_FLAVORS "job j cpu: 1, spec: {nodeSelector: {pool: spot}, tolerations: [{key: spot, operator: "
                   "Exists}]}; expect j:spot"},
    {"affinity rules a flavor out",
     THREE_FLAVORS "job j cpu: 1, " AFFINITY(
         "[{matchExpressions: [{key: pool, operator: NotIn, values: [std]}]}]") "; expect j:any"},
    {"a term about other keys matches", THREE_FLAVORS
     "job j cpu: 1, " AFFINITY("[{matchExpressions: [{key: pool, operator: In, values: [x]}]},"
                               "{matchExpressions: [{key: zone, operator: Exists}]}]") "; expect j:std"},
    {"a flavor tolerates its own taint",
     "flavor t nodeTaints: [{key: k, value: v, effect: NoExecute}], tolerations: [{key: k, value: v}];"
     "queue q quota: {t: {cpu: 1}}; job j cpu: 1; expect j:t"},
    {"a job can be tied to a flavor", THREE_FLAVORS "job j cpu: 1, flavors: {cpu: any}; expect j:any"},
    {"pod sets take flavors in order",
     TWO_FLAVORS "queue q quota: {f1: {cpu: 4}, f2: {cpu: 3}};"
                 "job j sets: [{name: x, cpu: 4}, {name: y, cpu: 3}]; expect j:f1:f2"},
    {"and do not go back over quota",
     TWO_FLAVORS "queue q quota: {f1: {cpu: 4}, f2: {cpu: 3}};"
                 "job j sets: [{name: x, cpu: 3}, {name: y, cpu: 4}]; expect -; says j insufficient"},
    {"resources of one group share a flavor",
     TWO_FLAVORS "queue q quota: {f1: {cpu: 4, mem: 1}, f2: {cpu: 4, mem: 4}};"
                 "job j cpu: 1, mem: 2; expect j:f2"},
    {"each group has its own flavor", TWO_FLAVORS "queue q groups: [{f1: {cpu: 4}}, {f2: {gpu: 4}}];"
                                                  "job j cpu: 1, gpu: 1; job k cpu: 1; expect j:f1:f2 k:f1"},
    {"pods count when they are covered",
     "queue q quota: {f: {cpu: 9, pods: 3}}; job j cpu: 1, pods: 2; job k pods: 2;"
     "expect j; says k pods in flavor f: needs 2, 1 available"},
    {"an uncovered resource keeps a job waiting",
     "queue q quota: {f: {cpu: 9}}; job j gpu: 1; job k gpu: 0, cpu: 1; expect k;"
     "says j no quota for example.com/gpu"},
    {"a missing flavor is waited for",
     "queue q quota: {late: {cpu: 1}}; job j cpu: 1; expect -; says j flavor late does not exist;"
     "flavor late; expect j:late"},
    {"borrowing stops the search",
     IDLE_PEER "queue q cohortName: c, quota: {f1: {cpu: 2}, f2: {cpu: 4}}; job j cpu: 3; expect j:f1"},
    {"unless the next flavor is to be tried", IDLE_PEER
     "queue q cohortName: c, quota: {f1: {cpu: 2}, f2: {cpu: 4}},"
     "flavorFungibility: {whenCanBorrow: TryNextFlavor}; job j cpu: 3; job k cpu: 3; expect j:f2 k:f1"},
};

static const struct script cohorts[] = {
    {"limits bound what is available", LIMITS HAS("a", 16, 17) HAS("b", 9, 10) HAS("c", 10, 11)},
    {"usage beyond what is kept comes from the pool",
     LIMITS "job used queue: a, cpu: 8; expect used;" HAS("a", 8, 9) HAS("b", 8, 9) HAS("c", 8, 9)},
    {"a cohort's limit binds its queues", HIERARCHY HAS("a", 6, 7) HAS("c", 19, 20)},
    {"a head within its quota goes before an older borrower",
     HIERARCHY "job j queue: a, cpu: 5; job k queue: c, cpu: 1; expect k j"},
    {"a lower borrow level goes first", HIERARCHY "job j queue: a, cpu: 6; job k queue: b, cpu: 4; expect k"},
    {"the same level goes by age", HIERARCHY "job j queue: a, cpu: 5; job k queue: b, cpu: 4; expect j"},
    {"only listed pairs are borrowed", "queue a cohortName: c, quota: {f: {gpu: 4}}; queue q cohortName: c, "
                                       "quota: {f: {cpu: 1}}; job j gpu: 1; expect -"},
    {"quota freed in the cohort wakes a borrower",
     LIMITS "job j queue: b, cpu: 9; expect j; job k queue: c, cpu: 5; expect -; finish j; expect k"},
    {"an inactive queue still lends",
     "queue a cohortName: c, inactive: stopped, quota: {f: {cpu: 4}}; queue q cohortName: c, quota: {f: "
     "{cpu: 0}};"
     "job j cpu: 4; job k queue: a, cpu: 0; expect j; says k ClusterQueue a is inactive: stopped"},
    {"a cycle stops admission until it is broken",
     "cohort x parentName: y; cohort y parentName: x; cohort z parentName: x;"
     "queue q cohortName: z, quota: {f: {cpu: 4}}; job j cpu: 1; expect -; says j cycle; cohort y; expect j"},
    {"a lowered quota evicts nothing", "queue q quota: {f: {cpu: 4}}; job j cpu: 4; expect j; queue q quota: "
                                       "{f: {cpu: 2}}; job k cpu: 1; expect -; finish j; expect k"},
    {"usage of a flavor no longer listed stays in the cohort",
     "flavor g; queue a cohortName: c, quota: {f: {cpu: 0}};"
     "queue q cohortName: c, quota: {f: {cpu: 4}}; job j queue: a, cpu: 3; expect j; queue a cohortName: c, "
     "quota: {g: {cpu: 1}};"
     "restart; job k cpu: 2; expect -; finish j; expect k"},
    {"a negative or unparsable quota grants nothing",
     "queue q quota: {f: {cpu: -4, gpu: lots}}; job j cpu: 1; job k gpu: 1; expect -"},
    {"huge amounts do not overflow",
     "queue a cohortName: c, quota: {f: {mem: 8Ei}}; queue q cohortName: c, quota: {f: {mem: 8Ei}};"
     "job j mem: 7Ei; job k mem: 7Ei; job l mem: 7Ei; expect j k; finish j; expect l"},
};

#define SIX_OF_TEN(strategy)                                                                                 \
    "queue q queueingStrategy: " strategy                                                                    \
    ", quota: {f: {cpu: 10}}; job used cpu: 6; expect used; job w1 cpu: 6; job w2 cpu: 3;"

static const struct script order[] = {
    {"StrictFIFO blocks", SIX_OF_TEN("StrictFIFO") "expect -; says w1 needs 6, 4 available; says w2 "
                                                   "StrictFIFO; finish used; expect w1 w2"},
    {"BestEffortFIFO does not", SIX_OF_TEN("BestEffortFIFO") "expect w2; finish used; expect w1"},
    {"priority passes a blocking head",
     SIX_OF_TEN("StrictFIFO") "expect -; job w3 cpu: 1, priority: 1; expect w3"},
    {"removing a blocking head frees the rest", SIX_OF_TEN("StrictFIFO") "expect -; finish w1; expect w2"},
    {"priority, then age, then UID",
     "queue q quota: {f: {cpu: 9}}; job d cpu: 1, at: 2; job c cpu: 2, at: 2; job b cpu: 1, at: 1;"
     "job a cpu: 1, at: 3, priority: 1; expect a b c d"},
    {"queues take turns", "queue a quota: {f: {cpu: 9}}; queue b quota: {f: {cpu: 9}}; job a1 queue: a; job "
                          "a2 queue: a; job a3 queue: a;"
                          "job b1 queue: b; expect a1 b1 a2 a3"},
    {"a namespace that is not selected blocks nobody",
     "queue q queueingStrategy: StrictFIFO, namespaceSelector: {matchLabels: {team: x}}, quota: {f: {cpu: "
     "9}};"
     "ns in team: x; ns out team: y; job j ns: out, cpu: 1; job k ns: in, cpu: 1; job l ns: new, cpu: 1; "
     "expect k; says j namespaceSelector;"
     "ns new team: x; expect l; ns out team: x; expect j"},
    {"no namespaceSelector selects nothing",
     "queue q namespaceSelector: null, quota: {f: {cpu: 9}}; job j cpu: 1; expect -"},
    {"a blocked job is passed over in silence",
     "queue q queueingStrategy: StrictFIFO, quota: {f: {cpu: 9}}; job j cpu: 1, blocked: true; job k cpu: 1;"
     "expect k; waits 0; edit j blocked: false; expect j"},
    {"a job may come before its queue",
     "job j cpu: 1; expect -; says j ClusterQueue q does not exist; queue q quota: {f: {cpu: 1}}; expect j"},
    {"a blocking head keeps its own quota from borrowers",
     "queue q cohortName: c, queueingStrategy: StrictFIFO, quota: {f: {cpu: 4}}; queue b cohortName: c, "
     "quota: {f: {cpu: 0}};"
     "job b1 queue: b, cpu: 2; expect b1; job j cpu: 4; expect -; job b2 queue: b, cpu: 2; expect -; finish "
     "j; expect b2"},
    {"the largest count that fits is admitted",
     "queue q quota: {f: {cpu: 7}}; job j cpu: 2, pods: 8, min: 2; expect j*3"},
    {"but never less than the minimum", "queue q quota: {f: {cpu: 7}}; job u cpu: 2; job j cpu: 2, pods: 8, "
                                        "min: 3; expect u; finish u; expect j*3"},
    {"reclaimable pods free quota at once",
     "queue q quota: {f: {cpu: 4}}; job j cpu: 1, pods: 4; job k cpu: 1; job l cpu: 2; expect j;"
     "edit j reclaimable: 1; expect k; edit j reclaimable: 3; expect l"},
};

#define RATIO(weight)                                                                                        \
    "options fair: true; cohort c quota: {f: {cpu: 12}}; queue a cohortName: c, quota: {f: {cpu: 0}};"       \
    "queue b cohortName: c, fairSharing: {weight: " weight "}, quota: {f: {cpu: 0}};"

static const struct script shares[] = {
    {"the lower share goes first", RATIO("1") "job a0 queue: a, cpu: 8; expect a0; job a1 queue: a, cpu: 4, "
                                              "priority: 9; job b1 queue: b, cpu: 4; expect b1"},
    {"weight divides the share", RATIO("4") "job b0 queue: b, cpu: 8; expect b0; job a1 queue: a, cpu: 4; "
                                            "job b1 queue: b, cpu: 4; expect b1"},
    {"weight 0 goes last", RATIO("0") "job a0 queue: a, cpu: 8; expect a0; job b1 queue: b, cpu: 4; job a1 "
                                      "queue: a, cpu: 4; expect a1"},
    {"cohorts compete before their queues",
     "options fair: true; cohort root quota: {f: {cpu: 12}}; cohort x parentName: root; queue a cohortName: "
     "x, quota: {f: {cpu: 0}};"
     "queue b cohortName: x, quota: {f: {cpu: 0}}; queue c cohortName: root, quota: {f: {cpu: 0}};"
     "job a0 queue: a, cpu: 6; job c0 queue: c, cpu: 3; expect c0 a0; job b1 queue: b, cpu: 3; job c1 queue: "
     "c, cpu: 3; expect c1"},
};

int main(void)
{
    return RUN_CASES(flavors, run_script) + RUN_CASES(cohorts, run_script) + RUN_CASES(order, run_script) +
           RUN_CASES(shares, run_script);
}
