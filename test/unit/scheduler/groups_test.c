#include "test/unit/scheduler/world.h"

#define FLEET_OF(a, b, c, queue)                                                                             \
    "worker A nodes: " #a ", gpu: 8, cpu: 64; worker B nodes: " #b ", gpu: 8, cpu: 64; worker C nodes: " #c  \
    ", gpu: 8, cpu: 64;"                                                                                     \
    "queue q workers: [A, B, C], " queue ";"
#define AMPLE "quota: {f: {gpu: 9999, cpu: 9999}}"
#define FLEET(a, b, c) FLEET_OF(a, b, c, AMPLE)
#define LOWER "preemption: {withinClusterQueue: LowerPriority}, "
#define PAIR(g, fields)                                                                                      \
    "job " g "0 group: " g ", gpu: 8" fields "; job " g "1 group: " g ", gpu: 8" fields ";"

static const struct script groups[] = {
    {"members start together", FLEET(1, 1, 0) "group g members: 2;" PAIR("g", "") "expect g0@A+g1@B"},
    {"or not at all",
     FLEET(1, 0, 0) "group g members: 2;" PAIR(
         "g", "") "expect -; says g0 2 parts must start together; says g1 worker A has no room;"
                  "job j gpu: 8; expect j@A; finish j; worker B nodes: 1, gpu: 8; expect g0@A+g1@B"},
    {"quota is all or nothing too",
     FLEET_OF(1, 1, 1, "quota: {f: {gpu: 16}}") "job j gpu: 1; group g members: 2;" PAIR(
         "g", "") "expect j@A; says g0 needs 8, 7 available; finish j; expect g0@A+g1@B"},
    {"an unknown or incomplete group waits in silence",
     FLEET(3, 0, 0) PAIR("g", "") "expect -; group g members: 3; expect -; waits 0; job g2 group: g, gpu: 8; "
                                  "expect g0@A+g1@A+g2@A"},
    {"a blocked member holds the rest back",
     FLEET(3, 0, 0) "group g members: 2;" PAIR(
         "g", "") "edit g1 blocked: true; expect -; edit g1 blocked: false; expect g0@A+g1@A"},
    {"rivals never hold half each",
     FLEET(1, 1, 1) "group g members: 2; group h members: 2; job g0 group: g, gpu: 8;" PAIR(
         "h", "") "job g1 group: g, gpu: 8;"
                  "expect g0@A+g1@B; finish g0; expect h0@A+h1@C"},
    {"the rest follow the minimum",
     FLEET(1, 1, 0) "group g members: 3, min: 2;" PAIR(
         "g", "") "job g2 group: g, gpu: 8; expect g0@A+g1@B; worker C nodes: 1, gpu: 8; expect g2@C"},
    {"small members make the minimum if a large one would not",
     FLEET(1, 0, 0) "group g members: 3, min: 2; job g0 group: g, gpu: 8; job g1 group: g, gpu: 4; job g2 "
                    "group: g, gpu: 4; expect g1@A+g2@A"},
    {"a member moves while the others run",
     FLEET(1, 1, 1) "group g members: 2;" PAIR(
         "g", "") "expect g0@A+g1@B; worker A unavailable: is lost; requeue g0; expect g0@C"},
    {"a pinned member goes first",
     FLEET(1, 1, 0) "group g members: 2;" PAIR("g", "") "edit g1 pins: [A]; expect g1@A+g0@B"},
    {"one worker is found for all",
     FLEET(1, 2, 0) "group g members: 2, max: 1;" PAIR("g", "") "expect g0@B+g1@B"},
    {"too few workers allowed, until room appears",
     FLEET(1, 1, 1) "group g members: 2, max: 1;" PAIR("g",
                                                       "") "expect -; says g0 maxDomains (1);"
                                                           "node C1 worker: C, gpu: 8; expect g0@C+g1@C"},
    {"workers of finished members count",
     FLEET(2, 2, 0) "group g members: 2, max: 1, used: [B];" PAIR("g", "") "expect g0@B+g1@B"},
    {"it borrows as one",
     FLEET_OF(2, 0, 0, "cohortName: c, quota: {f: {gpu: 8}}") "group g members: 2;" PAIR(
         "g", "") "expect -; queue p cohortName: c, quota: {f: {gpu: 8}}; expect g0@A+g1@A"},
    {"it preempts as one",
     FLEET_OF(1, 1, 1,
              LOWER AMPLE) "job a gpu: 8; job b gpu: 8; expect a@A b@B; bind a; bind b; group g members: "
                           "2;" PAIR("g", ", priority: 1") "expect g0!b; job small gpu: 1; expect -; requeue "
                                                           "b; expect g0@B+g1@C"},
    {"and not for half of itself",
     FLEET_OF(1, 1, 0, LOWER AMPLE) "job a gpu: 8, priority: 5; job b gpu: 8; expect a@A b@B; group g "
                                    "members: 2;" PAIR("g", ", priority: 1") "expect -"},
    {"it preempts for quota",
     FLEET_OF(9, 0, 0, LOWER "quota: {f: {gpu: 16}}") "job a gpu: 4; expect a@A; group g members: 2;" PAIR(
         "g", ", priority: 1") "expect g0!a; requeue a; expect g0@A+g1@A"},
    {"followers do not preempt",
     FLEET_OF(1, 1, 0, LOWER AMPLE) "job a gpu: 8; expect a@A; group g members: 2, min: 1;" PAIR(
         "g", ", priority: 1") "expect g0@B"},
    {"it is preempted as one",
     FLEET_OF(1, 1, 0, LOWER AMPLE) "group g members: 2;" PAIR(
         "g", "") "expect g0@A+g1@B; job j gpu: 8, priority: 1; expect j!g0,g1;"
                  "requeue g1; expect j@B; requeue g0; expect -; finish j; expect g0@A+g1@B"},
    {"room is held for a starving group",
     FLEET(1, 1, 0) "job a gpu: 8; job b gpu: 8; expect a@A b@B; bind a; bind b; group g members: 2;" PAIR(
         "g", "") "expect -;"
                  "advance 300000; expect -; finish a; job c gpu: 8; expect -; finish b; expect g0@A+g1@B"},
    {"members that want workers get them together",
     FLEET_OF(1, 1, 0, "later: true, " AMPLE) "group g members: 2;" PAIR(
         "g", "") "expect g0+g1;"
                  "edit g0 wants: true; expect -; edit g1 wants: true; expect g0@A+g1@B"},
};

#define SPLIT(total, group)                                                                                  \
    "group g members: 1" group "; job j group: g, split: " #total ", stretches: true, gpu: 8, pods: 999;"
#define WITH(set, total)                                                                                     \
    "group g members: 1; job j group: g, split: " #total ", sets: [" set                                     \
    ", {name: w, stretches: true, gpu: 8, pods: 999}];"

static const struct script splits[] = {
    {"256 over two of 128", FLEET(16, 16, 0) SPLIT(256, "") "expect j#0@A*16+j#1@B*16"},
    {"200 over 128, 64 and 32", FLEET(16, 8, 4) SPLIT(200, "") "expect j#0@A*13+j#1@B*8+j#2@C*4"},
    {"one worker if one will do", FLEET(2, 8, 16) SPLIT(64, "") "expect j#0@B*8"},
    {"the fewest workers, evenly", FLEET(2, 8, 8) SPLIT(88, "") "expect j#0@B*6+j#1@C*5"},
    {"too little room",
     FLEET(2, 2, 0) SPLIT(64, "") "expect -; says j 64 example.com/gpu cannot be split; says j worker A has "
                                  "room for 16; worker C nodes: 4, gpu: 8; expect j#0@C*4+j#1@A*2+j#2@B*2"},
    {"too few workers allowed, until room appears",
     FLEET(2, 2, 2) SPLIT(
         48,
         ", max: 2") "expect -; says j maxDomains (2); worker C nodes: 4, gpu: 8; expect j#0@C*4+j#1@A*2"},
    {"too little quota",
     FLEET_OF(4, 4, 0, "quota: {f: {gpu: 64}}") "job u gpu: 8, pins: [C]; worker C nodes: 1, gpu: 8; expect "
                                                "u@C;" SPLIT(64, "") "expect -;"
                                                                     "says j needs 64, 56 available; finish "
                                                                     "u; expect j#0@A*4+j#1@B*4"},
    {"each piece has its worker's flavor, within its quota",
     "flavor x nodeLabels: {t: x}; flavor y nodeLabels: {t: y}; worker A nodes: 8, gpu: 8, labels: {t: x}; "
     "worker B nodes: 6, gpu: 8, labels: {t: y};"
     "queue q workers: [A, B], quota: {x: {gpu: 16}, y: {gpu: 64}};" SPLIT(64,
                                                                           "") "expect j#0@B:y*6+j#1@A:x*2"},
    {"a set in every piece counts each time",
     FLEET(3, 3, 0) WITH("{name: lead, gpu: 8}", 48) "expect j#0@A*2+j#1@B*2"},
    {"a set that exists once counts once",
     FLEET(3, 3, 0) WITH("{name: lead, gpu: 8, once: true}", 48) "expect j#0@A*2+j#1@B*3"},
    {"the first piece goes where that set can",
     FLEET(2, 2, 0) "node B9 worker: B, cpu: 500;" WITH("{name: lead, cpu: 500, once: true}",
                                                        32) "expect j#0@B*2+j#1@A*2"},
    {"only counts of pieces that whole pods allow",
     FLEET(4, 4, 4) WITH("{name: lead, gpu: 4}", 32) "expect j#0@A*2+j#1@B*1"},
    {"pins restrict", FLEET(8, 2, 2) SPLIT(32, "") "edit j pins: [B, C]; expect j#0@B*2+j#1@C*2"},
    {"with a member that does not split",
     FLEET(2, 2, 0) SPLIT(24, "") "group g members: 2; job k group: g, gpu: 8; expect k@A+j#0@B*2+j#1@A*1"},
    {"a minimum above the pieces means all", FLEET(2, 2, 0) SPLIT(32, ", min: 5") "expect j#0@A*2+j#1@B*2"},
    {"it preempts no more than it needs",
     FLEET_OF(2, 2, 0, LOWER AMPLE) "job a gpu: 8; job b gpu: 8; expect a@A b@A; bind a; bind b;" SPLIT(
         24, "") "edit j priority: 1; expect j!b; finish b; expect j#0@B*2+j#1@A*1"},
    {"a queue without workers runs one piece", "queue q " AMPLE ";" SPLIT(64, "") "expect j#0*8"},
};

int main(void)
{
    return RUN_CASES(groups, run_script) + RUN_CASES(splits, run_script);
}
