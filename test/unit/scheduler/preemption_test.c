#include "test/unit/scheduler/world.h"

#define LOWER "preemption: {withinClusterQueue: LowerPriority}"
#define FULL_OF_TEN                                                                                          \
    "queue q " LOWER ", quota: {f: {cpu: 10}};"                                                              \
    "job a cpu: 2, priority: 1; job b cpu: 3, priority: 2; job c cpu: 5, priority: 3; expect c b a;"
#define B_BORROWS(policy)                                                                                    \
    "queue a cohortName: c, quota: {f: {cpu: 5}}, preemption: {" policy                                      \
    "}; queue b cohortName: c, quota: {f: {cpu: 5}};"                                                        \
    "job b1 queue: b, cpu: 4, priority: 5; job b2 queue: b, cpu: 4, priority: 5; expect b1 b2;"
#define RECLAIMS "preemption: {reclaimWithinCohort: Any}"
#define A_HAS_ALL(options, weight)                                                                           \
    "options fair: true" options "; cohort c quota: {f: {cpu: 12}}; queue a cohortName: c, " RECLAIMS        \
    ", quota: {f: {cpu: 0}};"                                                                                \
    "queue b cohortName: c, " RECLAIMS ", fairSharing: {weight: " weight "}, quota: {f: {cpu: 0}};"          \
    "job a1 queue: a, cpu: 3; job a2 queue: a, cpu: 3; job a3 queue: a, cpu: 3; job a4 queue: a, cpu: 3; "   \
    "expect a1 a2 a3 a4;"
#define FOUR_OF_B                                                                                            \
    "job b1 queue: b, cpu: 3; job b2 queue: b, cpu: 3; job b3 queue: b, cpu: 3; job b4 queue: b, cpu: 3;"
#define FIRST_FLAVOR_FULL(fungibility)                                                                       \
    "flavor f1; flavor f2; queue q " LOWER ", flavorFungibility: {" fungibility                              \
    "}, quota: {f1: {cpu: 4}, f2: {cpu: 4}};"                                                                \
    "job low cpu: 4; expect low:f1; job j cpu: 4, priority: 1;"
#define BORROW_OR_PREEMPT(preference)                                                                        \
    "flavor f1; flavor f2; queue peer cohortName: c, quota: {f2: {cpu: 4}}; queue q cohortName: c, " LOWER   \
    ","                                                                                                      \
    "flavorFungibility: {whenCanBorrow: TryNextFlavor, preference: " preference                              \
    "}, quota: {f1: {cpu: 4}, f2: {cpu: 0}};"                                                                \
    "job low cpu: 4; expect low:f1; job j cpu: 4, priority: 1;"

static const struct script for_quota[] = {
    {"one victim that is enough",
     FULL_OF_TEN "job j cpu: 3, priority: 9; expect j!b; reason b InClusterQueue"},
    {"never one that cannot be stopped",
     FULL_OF_TEN "edit b unstoppable: true; job j cpu: 3, priority: 9; expect j!c"},
    {"the two lowest", FULL_OF_TEN "job j cpu: 5, priority: 9; expect j!a,b"},
    {"a needless victim is spared", FULL_OF_TEN "job j cpu: 7, priority: 9; expect j!a,c"},
    {"nobody, if it would not help", FULL_OF_TEN "job j cpu: 7, priority: 3; expect -"},
    {"what is freed is held", FULL_OF_TEN "job j cpu: 5, priority: 9; expect j!a,b; says j preempted jobs; "
                                          "requeue a; expect -; requeue b; expect j"},
    {"slow victims cost no further ones",
     FULL_OF_TEN "job j cpu: 3, priority: 9; expect j!b; advance 60000; expect -; advance 60000; expect -; "
                 "requeue b; expect j"},
    {"nor does a restart", FULL_OF_TEN
     "job j cpu: 5, priority: 9; expect j!a,b; restart; expect -; requeue a; expect -; requeue b; expect j"},
    {"the hold ends with the preemptor",
     FULL_OF_TEN "job j cpu: 5, priority: 9; expect j!a,b; requeue a; expect -; finish j; expect a"},
    {"and at once when it can never have its quota", FULL_OF_TEN
     "job j cpu: 7, priority: 9; expect j!a,c; finish a b; queue q " LOWER ", quota: {f: {cpu: 6}};"
     "job k cpu: 1; advance 1000; expect k"},
    {"a victim that stays is asked for again",
     FULL_OF_TEN "job j cpu: 3, priority: 9; expect j!b; edit b evicted: false; advance 1000; expect -; "
                 "advance 10000; expect j!b"},
    {"a preemptor does not wait for jobs yet to come, so its queue may lose an older job to them",
     "options fair: true; cohort root quota: {f: {cpu: 4}}; cohort lab parentName: root;"
     "queue spare cohortName: root, quota: {f: {cpu: 0}};"
     "queue a cohortName: lab, " RECLAIMS ", quota: {f: {cpu: 0}}; queue b cohortName: lab, " RECLAIMS
     ", quota: {f: {cpu: 0}};"
     "job s1 queue: spare, cpu: 1; job s2 queue: spare, cpu: 1; job s3 queue: spare, cpu: 1; expect s1 s2 s3;"
     "job a1 queue: a, cpu: 1; expect a1; job a2 queue: a, cpu: 1; expect a2!s3; job b1 queue: b, cpu: 1; "
     "expect b1!a1;"
     "requeue s3; requeue a1; expect a2 b1"},
    {"two preemptors have their own victims",
     FULL_OF_TEN "job j cpu: 3, priority: 9; job k cpu: 3, priority: 9; expect j!b k!c; finish b; expect j; "
                 "finish c; expect k"},
    {"one victim may do for two", FULL_OF_TEN
     "job j cpu: 4, priority: 9; job k cpu: 1, priority: 8; expect j!a,b; finish a b; expect j k"},
    {"Never", "queue q quota: {f: {cpu: 1}}; job a cpu: 1; expect a; job j cpu: 1, priority: 9; expect -"},
    {"equal priority is safe",
     "queue q " LOWER ", quota: {f: {cpu: 1}}; job a cpu: 1; expect a; job j cpu: 1, at: 1; expect -"},
    {"unless it is newer and the policy says so",
     "queue q preemption: {withinClusterQueue: LowerOrNewerEqualPriority}, quota: {f: {cpu: 1}};"
     "job a cpu: 1; expect a; job late cpu: 1; expect -; job j cpu: 1, at: 1; expect j!a"},
    {"Any reclaims the latest",
     B_BORROWS("reclaimWithinCohort: Any") "job j queue: a, cpu: 4; expect j!b2; reason b2 "
                                           "InCohortReclamation; requeue b2; expect j"},
    {"LowerPriority does not reclaim from higher",
     B_BORROWS("reclaimWithinCohort: LowerPriority") "job j queue: a, cpu: 4; expect -"},
    {"a borrower does not reclaim",
     B_BORROWS("reclaimWithinCohort: Any") "job j queue: a, cpu: 6, priority: 9; expect -"},
    {"unless it may",
     B_BORROWS(
         "reclaimWithinCohort: Any, borrowWithinCohort: {policy: LowerPriority}") "job j queue: a, cpu: 6, "
                                                                                  "priority: 9; expect j!b2; "
                                                                                  "reason b2 "
                                                                                  "InCohortReclaimWhileBorrow"
                                                                                  "ing"},
    {"up to the threshold",
     B_BORROWS("reclaimWithinCohort: Any, borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: "
               "4}") "job j queue: a, cpu: 6, priority: 9; expect -"},
    {"a queue within its quota is safe",
     B_BORROWS(
         "reclaimWithinCohort: Any, borrowWithinCohort: {policy: LowerPriority}") "job j queue: a, cpu: 7, "
                                                                                  "priority: 9; expect -"},
    {"borrowers go before the queue's own",
     B_BORROWS(
         "reclaimWithinCohort: Any, withinClusterQueue: LowerPriority") "job own queue: a, cpu: 2; expect "
                                                                        "own; job j queue: a, cpu: 2, "
                                                                        "priority: 1; expect j!b2"},
    {"a cohort reclaims its quota for a queue that borrows inside it",
     "cohort x parentName: root, quota: {f: {cpu: 4}}; queue a cohortName: x, " RECLAIMS
     ", quota: {f: {cpu: 0}};"
     "queue b cohortName: root, quota: {f: {cpu: 0}}; job b1 queue: b, cpu: 4; expect b1; job j queue: a, "
     "cpu: 4; expect j!b1; reason b1 InCohortReclamation"},
    {"fair sharing evens out",
     A_HAS_ALL("", "1") FOUR_OF_B "expect b1!a4 b2!a3; reason a4 InCohortFairSharing; requeue a3 a4; expect "
                                  "b1 b2; advance 60000; expect -"},
    {"by weight", A_HAS_ALL("", "3") FOUR_OF_B "expect b1!a4 b2!a3 b3!a2; requeue a2 a3 a4; expect b1 b2 b3"},
    {"the initial share allows more",
     A_HAS_ALL("", "1") "job j queue: b, cpu: 7; expect -; job k queue: b, cpu: 5; expect k!a4,a3"},
    {"than the final share alone",
     A_HAS_ALL(", strategies: [LessThanOrEqualToFinalShare]",
               "1") "finish a1 a2; job big queue: a, cpu: 6; expect big;"
                    "finish a3 a4; job j queue: b, cpu: 7; expect -; edit big cpu: 6; job a5 queue: a, cpu: "
                    "6; expect a5; finish j; job k queue: b, cpu: 6; expect k!a5"},
    {"a single large borrower yields only to the initial share",
     "options fair: true; cohort c quota: {f: {cpu: 12}};"
     "queue a cohortName: c, quota: {f: {cpu: 0}}; queue b cohortName: c, " RECLAIMS
     ", quota: {f: {cpu: 0}}; job a1 queue: a, cpu: 12; expect a1;"
     "options strategies: [LessThanOrEqualToFinalShare]; job j queue: b, cpu: 3; expect -; options "
     "strategies: null; expect j!a1"},
    {"nominal quota is reclaimed whatever the shares",
     "options fair: true;" B_BORROWS(
         "reclaimWithinCohort: Any") "job j queue: a, cpu: 4; expect j!b2; reason b2 InCohortReclamation"},
    {"a free flavor is better than preempting", FIRST_FLAVOR_FULL("") "expect j:f2"},
    {"unless preempting stops the search",
     FIRST_FLAVOR_FULL("whenCanPreempt: MayStopSearch") "expect j!low; edit low blocked: true; advance 5000; "
                                                        "expect -; requeue low; expect j:f1"},
    {"borrowing over preemption", BORROW_OR_PREEMPT("BorrowingOverPreemption") "expect j:f2"},
    {"preemption over borrowing", BORROW_OR_PREEMPT("PreemptionOverBorrowing") "expect j!low"},
    {"reclaiming is better than evicting one's own",
     "flavor f1; flavor f2; queue b cohortName: c, quota: {f2: {cpu: 0}}; queue q cohortName: c, quota: {f1: "
     "{cpu: 4}, f2: {cpu: 4}},"
     "preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}; job own cpu: 4; job b1 "
     "queue: b, cpu: 4; expect own:f1 b1:f2; job j cpu: 4, priority: 1; expect j!b1"},
    {"a part is admitted by preempting",
     FULL_OF_TEN "job j cpu: 1, pods: 9, min: 2, priority: 3; expect j!a,b; finish a b; expect j*5"},
};

#define BOTH_FULL(quota)                                                                                     \
    "worker A nodes: 1, gpu: 8; worker B nodes: 1, gpu: 8; queue q workers: [A, B], " LOWER                  \
    ", quota: {f: {gpu: " quota "}};"                                                                        \
    "job a1 gpu: 4, pins: [A]; job b1 gpu: 4, pins: [B]; job a2 gpu: 4, pins: [A]; job b2 gpu: 4, pins: "    \
    "[B];"                                                                                                   \
    "expect a1@A b1@B a2@A b2@B; bind a1; bind a2; bind b1; bind b2;"
#define TWO_NODES(how)                                                                                       \
    "worker A nodes: 2, gpu: 8; queue q workers: [A], " LOWER ", quota: {f: {gpu: 99}};"                     \
    "job a gpu: 4, priority: 1; job b gpu: 4, priority: 1; job c gpu: 4, priority: 2; job d gpu: 4, "        \
    "priority: 3; expect d@A c@A a@A b@A;" how

static const struct script for_room[] = {
    {"victims are on one worker",
     BOTH_FULL("99") "job j gpu: 8, priority: 1; expect j!a2,a1; finish a1 a2; expect j@A"},
    {"also when quota is short",
     BOTH_FULL("16") "job j gpu: 8, priority: 1; expect j!a2,a1; finish a1 a2; expect j@A"},
    {"with a worker free there are none",
     BOTH_FULL("99") "finish b1 b2; job j gpu: 8, priority: 1; expect j@B"},
    {"the worker with the lowest victims is chosen",
     BOTH_FULL("99") "edit a1 priority: 1; job j gpu: 8, priority: 2; expect j!b2,b1"},
    {"nobody is evicted for a pod that no node could hold",
     BOTH_FULL("16") "job j gpu: 9, priority: 1; expect -; says j too small"},
    {"nor when another tenant is in the way",
     "worker A; node A0 worker: A, gpu: 8, used: {gpu: 2}; queue q workers: [A], " LOWER
     ", quota: {f: {gpu: 8}};"
     "job a gpu: 4; expect a@A; bind a; job j gpu: 8, priority: 1; expect -"},
    {"nor on a worker that the job is not pinned to",
     BOTH_FULL("99") "job j gpu: 4, priority: 1, pins: [B]; expect j!b2"},
    {"room that is too little is added to",
     "worker A nodes: 1, gpu: 8; queue q workers: [A], " LOWER ", quota: {f: {gpu: 99}};"
     "queue other workers: [A], quota: {f: {gpu: 99}}; job a gpu: 4; job o queue: other, gpu: 4; expect a@A "
     "o@A; bind a; bind o;"
     "job j gpu: 8, priority: 1; expect -; finish o; expect j!a"},
    {"freed room is held", BOTH_FULL("99") "job j gpu: 8, priority: 1; expect j!a2,a1; requeue a1; job "
                                           "small gpu: 1; expect -; requeue a2; expect j@A"},
    {"the preemptor takes another worker that comes free",
     BOTH_FULL("99") "job j gpu: 8, priority: 1; expect j!a2,a1; finish b1 b2; expect j@B; requeue a1; "
                     "expect a1@A"},
    {"victims share the node that is needed",
     TWO_NODES("bind a nodes: [A0]; bind b nodes: [A1]; bind c nodes: "
               "[A1]; bind d nodes: [A0];") "job j gpu: 8, priority: "
                                            "9; expect j!b,c; finish "
                                            "b c; expect j@A"},
    {"without bindings their nodes are estimated", TWO_NODES("bind d quietly: true; bind c quietly: "
                                                             "true; bind a quietly: true; bind b "
                                                             "quietly: true;") "job j gpu: 8, priority: "
                                                                               "9; expect j!b,a; finish "
                                                                               "a b; expect j@A"},
    {"pods that are only promised can be victims",
     TWO_NODES("") "job j gpu: 8, priority: 9; expect j!b,a; finish a b; expect j@A"},
    {"quota may come from one worker and room from another",
     BOTH_FULL("16") "worker C nodes: 1, gpu: 8;"
                     "queue q workers: [A, B, C], " LOWER
                     ", quota: {f: {gpu: 16}}; job j gpu: 4, priority: 1, pins: [C]; expect j!b2; finish "
                     "b2; expect j@C"},
    {"room comes from one worker, and the rest of the quota from another",
     BOTH_FULL("16") "node A1 worker: A, gpu: 4;"
                     "job j gpu: 4, pods: 3, priority: 1; expect j!a2,a1,b2; finish a1 a2 b2; expect j@A"},
    {"nobody is evicted if no one worker's victims free enough room",
     BOTH_FULL("16") "job j gpu: 4, pods: 3, priority: 1; expect -"},
    {"an owner gets its quota back from borrowers on several workers",
     "worker A nodes: 2, gpu: 8; worker B nodes: 2, gpu: 8; worker C nodes: 4, gpu: 8;"
     "queue q workers: [A, B, C], cohortName: c, quota: {f: {gpu: 32}}, preemption: {reclaimWithinCohort: "
     "Any};"
     "queue r workers: [A, B], cohortName: c, quota: {f: {gpu: 0}};"
     "job a queue: r, gpu: 8, pods: 2; job b queue: r, gpu: 8, pods: 2; expect a@A b@B; bind a; bind b;"
     "job j gpu: 8, pods: 4; expect j!b,a; finish a b; expect j@C"},
    {"room is taken from a borrower before quota, which would end its borrowing",
     "worker A nodes: 1, gpu: 8; worker B nodes: 1, gpu: 8;"
     "queue q workers: [A], cohortName: c, quota: {f: {gpu: 8}}, preemption: {reclaimWithinCohort: Any};"
     "queue r workers: [A, B], cohortName: c, quota: {f: {gpu: 8}};"
     "job a queue: r, gpu: 8; job b queue: r, gpu: 8; expect a@A b@B; bind a; bind b;"
     "job j gpu: 8; expect j!a; finish a; expect j@A"},
    {"another queue within its quota keeps its room",
     "worker A nodes: 1, gpu: 8; queue b cohortName: c, workers: [A], quota: {f: {gpu: 8}};"
     "queue q cohortName: c, workers: [A], " RECLAIMS
     ", quota: {f: {gpu: 8}}; job b1 queue: b, gpu: 8; expect b1@A; bind b1; job j gpu: 8, priority: 9; "
     "expect -"},
    {"a borrower does not",
     "worker A nodes: 1, gpu: 8; queue b cohortName: c, workers: [A], quota: {f: {gpu: 0}};"
     "queue q cohortName: c, workers: [A], " RECLAIMS
     ", quota: {f: {gpu: 16}}; job b1 queue: b, gpu: 8; expect b1@A; bind b1; job j gpu: 8; expect j!b1"},
    {"a job that only wants a worker preempts for room",
     "worker A nodes: 1, gpu: 8; queue q workers: [A], later: true, " LOWER ", quota: {f: {gpu: 99}};"
     "job a gpu: 8; job j gpu: 8, priority: 1; expect j a; edit a wants: true; expect a@A; bind a; edit "
     "j wants: true; expect j!a; finish a; expect j@A"},
};

#define WAITS_FOR_EQUAL                                                                                      \
    "queue q " LOWER ", quota: {f: {cpu: 4}}; job a cpu: 4, priority: 5; job j cpu: 4, priority: 5; expect " \
    "a;"

static const struct script on_changes[] = {
    {"a running job whose priority falls is preempted", WAITS_FOR_EQUAL "edit a priority: 1; expect j!a"},
    {"so is one that can be stopped at last", WAITS_FOR_EQUAL
     "edit a priority: 1, unstoppable: true; expect -; edit a unstoppable: false; expect j!a"},
    {"and one whose queue comes to borrow",
     "worker A nodes: 1, cpu: 8; worker B nodes: 1, cpu: 1; queue b cohortName: c, workers: [A, B], quota: "
     "{f: {cpu: 8}};"
     "queue q cohortName: c, workers: [A], " RECLAIMS ", quota: {f: {cpu: 99}};"
     "job b1 queue: b, cpu: 8; expect b1@A; job j cpu: 8; expect -; job b2 queue: b, cpu: 1; expect b2@B "
     "j!b1"},
};

#define PROTECTS "queue q " LOWER ", minRunTime: 10m, quota: {f: {cpu: 2}};"
#define TWO_WORKERS                                                                                          \
    "worker A nodes: 1, gpu: 8; worker B nodes: 1, gpu: 8; queue q workers: [A, B], " LOWER                  \
    ", quota: {f: {gpu: 99}};"

static const struct script for_least_loss[] = {
    {"a job is protected until its minimum run time is up",
     PROTECTS "job a cpu: 2; expect a; job j cpu: 1, priority: 1; expect -; says j protected until;"
              "advance 599000; expect -; advance 1000; expect j!a"},
    {"an older job goes in its place", PROTECTS
     "job a cpu: 1; expect a; advance 600000; job b cpu: 1; expect b; job j cpu: 1, priority: 1; expect j!a"},
    {"nobody goes until all that are needed may",
     PROTECTS "job a cpu: 1; expect a; advance 300000; job b cpu: 1; expect b; job j cpu: 2, priority: 1;"
              "expect -; advance 300000; expect -; advance 300000; expect j!b,a"},
    {"a job whose pods have just started loses less than a younger one",
     "queue q " LOWER
     ", quota: {f: {cpu: 2}}; job a cpu: 1; expect a; advance 600000; job b cpu: 1; expect b;"
     "advance 600000; edit a newPods: true; job j cpu: 1, priority: 1; expect j!a"},
    {"two young jobs lose less than one that is old", TWO_WORKERS
     "job a gpu: 8; expect a@A; bind a; advance 3600000; job b gpu: 4; job c gpu: 4; expect b@B c@B;"
     "bind b; bind c; advance 60000; job j gpu: 8, priority: 1; expect j!c,b"},
    {"later jobs cannot keep it waiting",
     PROTECTS "job a cpu: 1; expect a; job j cpu: 2, priority: 1; expect -; job b cpu: 1; expect -; says j "
              "protected until; advance 600000; expect j!a; finish a; expect j"},
    {"it starts if its victim ends first",
     PROTECTS "job a cpu: 2; expect a; job j cpu: 2, priority: 1; expect -; finish a; expect j"},
    {"nor is another queue from its own quota",
     "queue q cohortName: c, " LOWER
     ", minRunTime: 10m, quota: {f: {cpu: 2}}; queue b cohortName: c, quota: {f: {cpu: 2}};"
     "job b1 queue: b, cpu: 1; job a cpu: 2; expect b1 a; job j cpu: 2, priority: 1; expect -; job b2 queue: "
     "b, cpu: 1; expect b2"},
    {"a more urgent job is not kept from what is free", PROTECTS
     "job a cpu: 1; expect a; job j cpu: 2, priority: 1; expect -; job k cpu: 1, priority: 2; expect k"},
};

int main(void)
{
    return RUN_CASES(for_quota, run_script) + RUN_CASES(for_room, run_script) +
           RUN_CASES(on_changes, run_script) + RUN_CASES(for_least_loss, run_script);
}
