/* Packing, turns at quota, and backfill. */
#include "test/unit/scheduler/world.h"

#define AMPLE "queue q workers: [A], quota: {f: {cpu: 9999, gpu: 9999}};"
#define NODES(n) "worker A nodes: " #n ", cpu: 64, gpu: 8;" AMPLE
#define RUNS(job, node, fields) "job " job " " fields "; expect " job "@A; bind " job " nodes: [" node "];"
#define STARVES(fields) "job big " fields "; expect -; advance 300000; expect -;"

static const struct script packing[] = {
    {"a small job fills the fullest node that holds it",
     NODES(4) RUNS("a", "A1", "gpu: 2") RUNS("b", "A2", "gpu: 5")
         RUNS("c", "A3",
              "gpu: 7") "job j gpu: 2; expect j@A; prefers j A2; job k gpu: 2; expect k@A; prefers k A1"},
    {"jobs that are only promised a node fill it too",
     NODES(2) RUNS("a", "A1", "gpu: 4") "job j gpu: 3; job k gpu: 1; job l gpu: 1; expect j@A k@A l@A;"
                                        "prefers j A1; prefers k A1; prefers l A0"},
    {"several pods take the fullest nodes first",
     NODES(3) RUNS("a", "A2", "gpu: 6")
         RUNS("b", "A1", "gpu: 4") "job j gpu: 2, pods: 3; expect j@A; prefers j A2 A1"},
    {"the smaller of two whole nodes is broken first",
     NODES(1) "node A1 worker: A, cpu: 64, gpu: 4; job j gpu: 1; expect j@A; prefers j A1"},
    {"a pod without GPUs leaves the nodes that have some",
     NODES(1) "node A1 worker: A, cpu: 64;" RUNS("a", "A0",
                                                 "gpu: 1, cpu: 32") "job j cpu: 1; expect j@A; prefers j A1"},
    {"a pod that asks for nothing prefers no node", NODES(2) "job j; expect j@A; prefers j"},
    {"the nodes stay chosen when the job is told again with other rules",
     NODES(2)
         RUNS("a", "A1",
              "gpu: 4") "job j gpu: 1, pins: [A]; expect j@A; edit j pins: null; expect -; prefers j A1"},
    {"jobs that end together share a node",
     NODES(3) RUNS("hour", "A0", "gpu: 4, limit: 3600")
         RUNS("week", "A1", "gpu: 4, limit: 604800") "job j gpu: 1, limit: 500000; job k gpu: 1, limit: "
                                                     "3000; expect j@A k@A; prefers j A1; prefers k A0"},
    {"a job without a limit keeps off a node that will be free on time",
     NODES(2) RUNS("hour", "A0", "gpu: 6, limit: 3600")
         RUNS("endless", "A1", "gpu: 2") "job j gpu: 1; expect j@A; prefers j A1"},
    {"a job that may pass a hold takes another node if it can",
     NODES(2) RUNS("a", "A0", "gpu: 6, limit: 3600") RUNS("b", "A1", "gpu: 2, limit: 7200")
         STARVES("gpu: 8") "job j gpu: 1, limit: 7200, priority: 1; expect j@A; prefers j A1"},
};

#define UNEVEN(policy)                                                                                       \
    "worker A nodes: 2, gpu: 8; worker B nodes: 1, gpu: 8; worker C nodes: 3, gpu: 8;"                       \
    "queue q workers: [A, B, C], quota: {f: {gpu: 999}}" policy                                              \
    "; job b gpu: 4, pins: [B]; job c gpu: 8, pins: [C];"                                                    \
    "expect b@B c@C; bind b; bind c;"

static const struct script workers[] = {
    {"the first worker with room is taken while nobody starves", UNEVEN("") "job j gpu: 1; expect j@A"},
    {"and then the one where no whole node is broken",
     UNEVEN("") STARVES("gpu: 8, pods: 3") "job j gpu: 1; expect j@B"},
    {"unless the order is to be kept",
     UNEVEN(", policy: Ordered") STARVES("gpu: 8, pods: 3") "job j gpu: 1; expect j@A"},
    {"a whole node is taken where fewest are left",
     UNEVEN("") "finish b;" STARVES("gpu: 8, pods: 3") "job j gpu: 8; expect j@B"},
};

#define QUOTA_OF_8(workers) "worker A nodes: 4, gpu: 8; queue q " workers "quota: {f: {gpu: 8}};"
#define COHORT(q, r)                                                                                         \
    "worker A nodes: 4, gpu: 8; queue q workers: [A], cohortName: c, quota: {f: {gpu: " #q "}};"             \
    "queue r workers: [A], cohortName: c, quota: {f: {gpu: " #r "}};"
#define TURN "job a gpu: 4; job b gpu: 4; expect a@A b@A; bind a; bind b;" STARVES("gpu: 8")

#define CHECKED(gpus)                                                                                        \
    "worker A nodes: 2, gpu: 8; queue q workers: [A], later: true, quota: {f: {gpu: " #gpus "}};"

static const struct script turns[] = {
    {"a large job gets its turn while quota is short", QUOTA_OF_8("workers: [A], ") TURN
     "finish a; job c gpu: 4; expect -; says c 0 available, with the rest held;"
     "finish b; expect big@A; finish big; expect c@A"},
    {"also after a restart", QUOTA_OF_8("workers: [A], ") TURN
     "finish a; job c gpu: 4; expect -; restart; expect -; finish b; expect big@A"},
    {"also in a queue without workers", QUOTA_OF_8("") "job a gpu: 4; expect a;" STARVES(
                                            "gpu: 8") "job c gpu: 4; expect -; finish a; expect big"},
    {"its quota is free again when it goes",
     QUOTA_OF_8("workers: [A], ") TURN "finish a; job c gpu: 4; expect -; finish big; expect c@A"},
    {"or when its worker does",
     QUOTA_OF_8("workers: [A, B], ") "worker B nodes: 1, gpu: 4;" TURN
                                     "finish a; job c gpu: 4; expect -; worker A unavailable: is cordoned; "
                                     "advance 1000; expect c@B"},
    {"a higher priority passes it",
     QUOTA_OF_8("workers: [A], ") TURN "finish a; job c gpu: 4, priority: 1; expect c@A"},
    {"no quota is held for a job that the queue can never have",
     QUOTA_OF_8("workers: [A], ") STARVES("gpu: 8, pods: 2") "job c gpu: 4; expect c@A"},
    {"nor for one that no worker can ever hold",
     "worker A nodes: 4, gpu: 4; queue q workers: [A], quota: {f: {gpu: 8}}; job a gpu: 4; expect "
     "a@A;" STARVES("gpu: 8") "job c gpu: 4; expect c@A"},
    {"nor for one that would borrow what its owner uses",
     COHORT(8,
            8) "job a queue: r, gpu: 8; expect a@A;" STARVES("gpu: 8, pods: 2") "job c gpu: 4; expect c@A"},
    {"quota that the jobs on the held nodes will free is not held twice",
     "worker A nodes: 2, gpu: 8; queue q workers: [A], quota: {f: {gpu: 16}};" RUNS("a", "A0",
                                                                                    "gpu: 6, limit: 3600")
         RUNS("b", "A1", "gpu: 6") STARVES("gpu: 8") "job c gpu: 2; job d gpu: 2; expect c@A; prefers c A1"},
    {"an owner's hold keeps borrowers from its quota",
     COHORT(16, 0) "job a queue: r, gpu: 8; job b queue: r, gpu: 8; expect a@A b@A; bind a; bind b;"
                   "job c queue: r, gpu: 8;" STARVES(
                       "gpu: 8, pods: 2") "finish a; expect -; finish b; expect big@A"},
    {"a borrower's hold does not block a queue within its quota",
     COHORT(16, 32) RUNS("a", "A0", "queue: r, gpu: 8")
         STARVES("gpu: 8, pods: 4") "job own gpu: 8; job c queue: r, gpu: 8; expect c@A"},
    {"but it does block a later borrower",
     COHORT(16, 4) "cohort c quota: {f: {gpu: 99}};" RUNS("a", "A0", "gpu: 8")
         STARVES("gpu: 8, pods: 4") "job c queue: r, gpu: 8; expect -; finish a; expect big@A"},
    {"which passes once it borrows no more",
     COHORT(16,
            8) "cohort c quota: {f: {gpu: 99}}; worker B nodes: 1, gpu: 8;"
               "queue r workers: [A, B], cohortName: c, quota: {f: {gpu: 8}}; job b queue: r, gpu: 8, pins: "
               "[B]; expect b@B;" RUNS("a", "A0", "gpu: 8") STARVES(
                   "gpu: 8, pods: 4") "job c queue: r, gpu: 8, pins: [A]; expect -; finish b; expect c@A"},
    {"a hold within quota blocks a later job within another's",
     COHORT(32, 32) RUNS("a", "A0", "queue: r, gpu: 8")
         STARVES("gpu: 8, pods: 4") "job c queue: r, gpu: 8; expect -"},
    {"a hold does not keep room from a job whose quota it waits for",
     CHECKED(16) "job j gpu: 8, at: 9; expect j;" STARVES(
         "gpu: 8, pods: 2, at: 1") "edit j wants: true; expect j@A; finish j; expect big"},
    {"a hold gathers whichever nodes come free",
     NODES(3) RUNS("a", "A0", "gpu: 8") RUNS("b", "A1", "gpu: 8") RUNS("c", "A2", "gpu: 8")
         STARVES("gpu: 8, pods: 2") "job d gpu: 8; advance 1000; finish a; expect -; finish b; expect big@A"},
};

#define GAP NODES(2) RUNS("long", "A0", "gpu: 8, limit: 3900") STARVES("gpu: 8, pods: 2")
#define ENDLESS_GAP NODES(2) RUNS("long", "A0", "gpu: 8") STARVES("gpu: 8, pods: 2")

static const struct script backfill[] = {
    {"a job that ends in time fills the gap",
     GAP "starts big 3600 long; job j gpu: 8, limit: 3500; expect j@A; starts big 3600 j long"},
    {"one that would not does not", GAP "job j gpu: 8, limit: 3700; job k gpu: 8; expect -; starts j"},
    {"nor does it stand in a shorter one's way",
     GAP "job j gpu: 8, limit: 9000; job k gpu: 8, limit: 60; expect k@A"},
    {"the gap shrinks as time passes", GAP "advance 3000000; expect -; job j gpu: 8, limit: 700; expect -"},
    {"and grows when a limit is raised",
     GAP "job j gpu: 8, limit: 5000; expect -; edit long limit: 9000; expect j@A"},
    {"and shrinks when a job ends early", GAP "job j gpu: 4, limit: 100; expect j@A; bind j; finish long; "
                                              "job k gpu: 4, limit: 200; expect -; starts big 100 j"},
    {"a restart keeps the start time",
     GAP "restart; expect -; starts big 3600 long; job j gpu: 8, limit: 60; expect j@A"},
    {"a group fills a gap only if all its members end in time",
     GAP "group g members: 2; job g0 group: g, gpu: 4, limit: 60; job g1 group: g, gpu: 4; expect -; edit g1 "
         "limit: 60; expect g0@A+g1@A"},
    {"the nodes that are free first are held",
     NODES(2) RUNS("late", "A0", "gpu: 1, limit: 7500") RUNS("soon", "A1", "gpu: 7, limit: 900")
         STARVES("gpu: 8") "starts big 600 soon; job j gpu: 7; job k gpu: 1; expect j@A"},
    {"on whichever worker they are",
     "worker A nodes: 1, gpu: 8; worker B nodes: 1, gpu: 8; queue q workers: [A, B], quota: {f: {gpu: "
     "99}};" RUNS("late", "A0", "gpu: 1, limit: 7500") "job soon gpu: 8, limit: 900; expect soon@B; bind "
                                                       "soon;" STARVES("gpu: 8") "starts big 600 soon; job j "
                                                                                 "gpu: 7; expect j@A"},
    {"a pod waits only for the jobs that free enough of its node",
     NODES(1) RUNS("endless", "A0", "gpu: 4") RUNS("soon", "A0", "gpu: 4, limit: 900")
         STARVES("gpu: 4") "starts big 600 soon"},
    {"without limits the start is unknown, and only short jobs pass",
     ENDLESS_GAP "starts big unknown long; job j gpu: 4, limit: 3600; job k gpu: 4, limit: 60; expect k@A"},
    {"and a stream of them cannot put it off",
     ENDLESS_GAP "job j gpu: 8, limit: 60; expect j@A; bind j; advance 30000; finish long; job k gpu: 8, "
                 "limit: 60; expect -; finish j; expect big@A"},
    {"a job that must first pass other checks cannot tell when it ends",
     CHECKED(16) "job a gpu: 8, limit: 3900; expect a;" STARVES(
         "gpu: 8, pods: 2") "job j gpu: 8, limit: 60; expect -"},
    {"held quota is filled in the same way",
     QUOTA_OF_8("") "job a gpu: 4, limit: 3900; expect a;" STARVES(
         "gpu: 8") "starts big 3600 a; job j gpu: 4, limit: 5000; job k gpu: 4, limit: 1000; expect k"},
};

#define RULE(set, key) "{set: " set ", key: " key "}"
#define HOST "kubernetes.io/hostname"
#define ZONES                                                                                                \
    "worker A; node A0 worker: A, gpu: 4, labels: {zone: x}; node A1 worker: A, gpu: 4, labels: {zone: y};"  \
    "node A2 worker: A, gpu: 8, labels: {zone: y};" AMPLE

static const struct script neighbours[] = {
    {"pods that need a node each",
     NODES(2) "job j gpu: 1, pods: 3, neighbours: {onePerNode: true}; expect -;"
              "says j too small for pod set main in flavor f: 2 of 3 pods fit; says j own affinity; edit j "
              "pods: 2; expect j@A; prefers j A0 A1"},
    {"pods that need a zone each",
     ZONES "job j gpu: 1, pods: 3, neighbours: {apart: [" RULE(
         "main", "zone") "]}; expect -;"
                         "says j 2 of 3 pods fit; edit j pods: 2; expect j@A; prefers j A0 A1"},
    {"a node in no zone repels nobody",
     NODES(1) "job j gpu: 1, pods: 3, neighbours: {apart: [" RULE("main", "zone") "]}; expect j@A"},
    {"pods that share a zone",
     ZONES "job j gpu: 4, pods: 4, neighbours: {with: [" RULE(
         "main", "zone") "]}; expect -;"
                         "says j 3 of 4 pods fit; edit j pods: 2; expect j@A; prefers j A1 A2"},
    {"a node in no zone attracts nobody",
     NODES(1) "job j gpu: 1, neighbours: {with: [" RULE("main", "zone") "]}; expect -"},
    {"sets that keep apart",
     NODES(1) "job j sets: [{name: x, gpu: 1, neighbours: {apart: [" RULE(
         "y", HOST) "]}},"
                    "{name: y, gpu: 1, neighbours: {apart: [" RULE(
                        "x", HOST) "]}}]; expect -; node A1 worker: A, gpu: 1; expect j@A"},
    {"pods that follow their head find the one node that holds them all",
     ZONES "job j sets: [{name: head, gpu: 2}, {name: main, gpu: 2, pods: 2, neighbours: {with: [" RULE(
         "head", HOST) "]}}];"
                       "expect j@A; prefers j A2"},
};

int main(void)
{
    return RUN_CASES(packing, run_script) + RUN_CASES(workers, run_script) + RUN_CASES(turns, run_script) +
           RUN_CASES(backfill, run_script) + RUN_CASES(neighbours, run_script);
}
