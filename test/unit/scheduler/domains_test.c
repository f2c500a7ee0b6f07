#include "test/unit/scheduler/world.h"

#define HOST "kubernetes.io/hostname"
#define LEVELS "topology t levels: [block, example.com/rack, " HOST "]; flavor f topologyName: t;"
#define QUOTA "quota: {f: {cpu: 999, gpu: 999}}"
#define NODE_WITH(name, worker, block, rack, fields)                                                         \
    "node " name " worker: " worker ", labels: {block: " block ", example.com/rack: " rack "}, " fields ";"
#define NODE(name, worker, block, rack) NODE_WITH(name, worker, block, rack, "gpu: 8, cpu: 8")
/* Both blocks have a rack r1. */
#define NODES(worker)                                                                                        \
    NODE("a1", worker, "b1", "r1")                                                                           \
    NODE("a2", worker, "b1", "r1")                                                                           \
    NODE("a3", worker, "b1", "r1")                                                                           \
    NODE("b1", worker, "b1", "r2") NODE("b2", worker, "b1", "r2") NODE("c1", worker, "b2", "r1")
#define FLEET_WITH(spec) LEVELS "worker A; worker B; queue q workers: [A, B], " QUOTA spec ";" NODES("A")
#define FLEET FLEET_WITH("")
#define PREEMPTS ", preemption: {withinClusterQueue: LowerPriority}"
#define RACK "topology: {required: example.com/rack}"
#define NEAR "topology: {preferred: example.com/rack}"
#define SLICES(level, size) "podSetSliceRequiredTopology: " level ", podSetSliceSize: " size
#define GROUP "topology: {required: example.com/rack, podSetGroupName: g}"
#define DOWN(name, block, rack) NODE_WITH(name, "A", block, rack, "gpu: 8, cpu: 8, schedulable: false")

static const struct script choices[] = {
    {"the tightest rack is taken", FLEET "job j gpu: 8, pods: 2, " RACK "; job k gpu: 8, " RACK ";"
                                         "expect j@A k@A; domains j b1*1 b2*1; domains k c1*1"},
    {"racks of one name in two blocks are two racks",
     FLEET "job j gpu: 8, pods: 4, " RACK "; expect -;"
           "says j worker A is too small for pod set main in flavor f: the best rack has 24 of 32 GPUs"},
    {"a busy rack is waited for",
     FLEET "job j gpu: 8, pods: 3, " RACK "; job k gpu: 8, pods: 3, " RACK "; expect j@A;"
           "says k worker A has no room for pod set main in flavor f: the best rack has 16 of 24 GPUs;"
           "bind j; expect -; finish j; expect k@A; domains k a1*1 a2*1 a3*1"},
    {"the tightest domain outranks the policy, which breaks ties",
     FLEET NODE_WITH("x1", "B", "b1", "r1", "gpu: 4") "job j gpu: 4, " RACK "; expect j@B;" NODE(
         "x2", "B", "b1", "r2") "job k gpu: 8, " RACK "; expect k@A"},
    {"a preferred rack widens to a block, and then to the worker",
     FLEET "job j gpu: 8, pods: 4, " NEAR "; expect j@A; domains j a1*1 a2*1 a3*1 b1*1;"
           "job k gpu: 8, pods: 2, " NEAR "; expect k@A; domains k b2*1 c1*1"},
    {"one rack elsewhere beats two on the last worker",
     FLEET NODE_WITH("x1", "B", "b1", "r1", "gpu: 64") "job j gpu: 8, pods: 4, prefer: A, " NEAR
                                                       "; expect j@B"},
    {"pods that ask for nothing fill the fullest nodes",
     FLEET "job j gpu: 6, " RACK "; job k gpu: 1, pods: 2; expect j@A k@A; domains j c1*1; domains k c1*2"},
    {"without a hostname level the whole path is stored, and each pod still needs a node",
     FLEET "topology t levels: [block, example.com/rack]; job j gpu: 5, pods: 3, " RACK
           "; job k gpu: 5, pods: 3, " RACK ";"
           "expect j@A; domains j b1/r1*3; says k the best rack has 10 of 15"},
    {"slices stay whole",
     FLEET "job j gpu: 8, pods: 6, topology: {" SLICES(
         "example.com/rack", "2") "}; expect -;"
                                  "says j 4 of 6 pods fit in slices of 2 pods to a rack; edit j pods: 4; "
                                  "expect j@A; domains j a1*1 a2*1 b1*1 b2*1"},
    {"slices may have slices",
     FLEET "job j gpu: 2, pods: 12, topology: {required: block, podsetSliceRequiredTopologyConstraints: "
           "[{topology: example.com/rack, size: 6}, {topology: " HOST
           ", size: 3}]}; expect j@A; domains j a1*3 a2*3 b1*3 b2*3"},
    {"a leader shares its workers' rack",
     FLEET "job j sets: [{name: l, gpu: 8, " GROUP "}, {name: w, gpu: 8, pods: 2, " GROUP "}]; expect j@A;"
           "domains j a1*1 | a2*1 a3*1"},
    {"a leader that requests nothing does too",
     FLEET "job j sets: [{name: l, " GROUP "}, {name: w, gpu: 8, pods: 2, " GROUP "}]; expect j@A;"
           "domains j b1*1 | b1*1 b2*1"},
    {"sets outside a group take a rack each", FLEET "job j sets: [{name: x, gpu: 8, pods: 2, " RACK
                                                    "}, {name: y, gpu: 8, pods: 3, " RACK "}]; expect j@A;"
                                                    "domains j b1*1 b2*1 | a1*1 a2*1 a3*1"},
    {"a job is admitted in part to fit a rack",
     FLEET "job j gpu: 8, pods: 6, min: 2, " RACK "; expect j@A*3"},
    {"the members of a group take a rack each",
     FLEET "group g members: 2; job j group: g, gpu: 8, pods: 2, " RACK
           "; job k group: g, gpu: 8, pods: 3, " RACK ";"
           "expect k@A+j@A; domains j b1*1 b2*1"},
    {"each piece of a split has one rack",
     FLEET NODE("x1", "B", "b1", "r1")
         NODE("x2", "B", "b1", "r2") "group g members: 1;"
                                     "job j group: g, split: 32, gpu: 8, pods: 4, stretches: true, " RACK
                                     "; expect j#0@A*3+j#1@B*1;"
                                     "domains j#0 a1*1 a2*1 a3*1"},
    {"a queue that places later gives domains with the worker",
     FLEET_WITH(", later: true") "job j gpu: 8, " RACK
                                 "; expect j; domains j -; edit j wants: true; expect j@A; domains j c1*1"},
    {"preemption frees one rack and no more",
     FLEET_WITH(
         PREEMPTS) "job l1 gpu: 8; job l2 gpu: 8; job l3 gpu: 8; job l4 gpu: 8; job l5 gpu: 8; job l6 gpu: 8;"
                   "expect l1@A l2@A l3@A l4@A l5@A l6@A; bind l1; bind l2; bind l3; bind l4 quietly: true; "
                   "bind l5; bind l6;"
                   "job j priority: 1, gpu: 8, pods: 2, " RACK
                   "; expect j!l5,l4; finish l4 l5; expect j@A; domains j b1*1 b2*1"},
    {"a rack is held for a job that has waited long",
     FLEET "job l1 gpu: 8; job l2 gpu: 8, pods: 3, " NEAR
           "; expect l1@A l2@A; finish l2; job j gpu: 8, pods: 3, " RACK ";"
           "expect -; advance 300001; expect -; job k gpu: 8, pods: 4; expect -; finish l1; expect j@A"},
};

static const struct script refusals[] = {
    {"an unknown level is named", FLEET "job j gpu: 1, topology: {required: row}; expect -;"
                                        "says j Topology t of flavor f does not suit the topologyRequest of "
                                        "pod set main: it has no level \"row\", only block,"},
    {"slices must be below the required level",
     FLEET "job j gpu: 1, topology: {required: example.com/rack, " SLICES(
         "block", "1") "}; expect -;"
                       "says j the slices' level block is not below example.com/rack"},
    {"a flavor needs a topology for a request",
     FLEET "flavor f; job j gpu: 1, " RACK
           "; expect -; says j flavor f has no topologyName; flavor f topologyName: t; expect j@A"},
    {"a missing Topology is waited for", FLEET
     "drop topology t; job j gpu: 1; expect -; says j flavor f names Topology t, which does not exist;" LEVELS
     "expect j@A"},
    {"beside plain flavors, one with a topology is only for those who ask",
     FLEET "flavor g; queue q workers: [A], quota: {f: {gpu: 99}, g: {gpu: 1}}; job j gpu: 1; job k gpu: 1; "
           "job l gpu: 1, " RACK ";"
           "expect j@A:g l@A; domains j -; says k flavor f is only for pod sets that ask for a topology"},
    {"a group needs a leader", FLEET "job j sets: [{name: x, gpu: 1, pods: 2, " GROUP
                                     "}, {name: y, gpu: 1, pods: 2, " GROUP "}]; expect -;"
                                     "says j podSetGroupName g has no pod set of one pod"},
    {"nodes without the labels are in no domain",
     FLEET "worker B nodes: 9, gpu: 8; job j gpu: 8, pods: 7; expect -; says j no node has all the labels of "
           "its Topology"},
    {"only unconstrained pods are placed on trust",
     FLEET "worker A elastic: {gpu: 999}; worker B unknown: true; job j gpu: 8, pods: 7, " NEAR
           "; job k gpu: 8, pods: 7, pins: [A]; job l gpu: 8, pods: 7, pins: [B];"
           "expect k@A l@B; domains k -; says j nodes that it may grow do not count for a topology request;"
           "says j worker B has nodes that may not be read"},
};

#define RUNNING "job j gpu: 8, pods: 2, " RACK "; expect j@A; domains j b1*1 b2*1;"
#define IN_BIG_RACK                                                                                          \
    "job o gpu: 8, pods: 2, " RACK "; job j gpu: 8, pods: 2, " RACK "; expect o@A j@A; domains j a1*1 a2*1;"

static const struct script running[] = {
    {"pods keep their domains over a restart",
     FLEET RUNNING "restart; job k gpu: 8, pods: 4; expect k@A; domains k a1*1 a2*1 a3*1 c1*1"},
    {"and when the Topology and the flavor change",
     FLEET RUNNING "drop topology t; flavor f; job k gpu: 8, spec: {nodeName: b1}; expect -; review j hold;"
                   "domains j b1*1 b2*1"},
    {"a pod that is bound leaves its seat to no other domain",
     FLEET RUNNING "bind j nodes: [b2]; job k gpu: 8, pods: 5; expect -; review j hold"},
    {"a failed node is replaced in its rack and rank", FLEET IN_BIG_RACK
     "bind j nodes: [a2];" DOWN("a1", "b1",
                                "r1") "review j replaced: node a1 of pod set main is not ready;"
                                      "domains j a3*1 a2*1; job k gpu: 8, pods: 2; expect -; review j hold"},
    {"a replacement's room is promised while the old pod still counts as bound", FLEET IN_BIG_RACK
     "bind j; drop node a1; review j replaced; job k gpu: 8, pods: 2; expect -; restart; expect -"},
    {"a node is replaced if another tenant has filled it",
     FLEET IN_BIG_RACK NODE_WITH("a2", "A", "b1", "r1",
                                 "gpu: 8, used: {gpu: 1}") "review j replaced: node a2 of pod set main "
                                                           "cannot take the pods; domains j a1*1 a3*1"},
    {"a required rack is never left",
     FLEET RUNNING "drop node b1; review j lost: node b1; domains j b1*1 b2*1"},
    {"a preferred rack is left for the nearest", FLEET
     "job j gpu: 8, pods: 2, " NEAR "; expect j@A; drop node b2; review j replaced; domains j b1*1 a1*1"},
    {"a slice is mended in its own rack",
     FLEET "job j gpu: 8, pods: 4, topology: {" SLICES(
         "example.com/rack",
         "2") "}; expect j@A; drop node a2;"
              "review j replaced; domains j a1*1 a3*1 b1*1 b2*1; drop node b2; review j lost"},
    {"a leader is replaced beside its workers",
     FLEET "job j sets: [{name: l, gpu: 8, " GROUP "}, {name: w, gpu: 8, pods: 2, " GROUP
           "}]; expect j@A; drop node a1;"
           "review j lost;" NODE_WITH("a4", "A", "b1", "r1",
                                      "gpu: 16") "review j replaced; domains j a4*1 | a2*1 a3*1"},
    {"a required rack cannot be kept without its Topology",
     FLEET IN_BIG_RACK "drop topology t; drop node a1; review j lost"},
    {"the room of finished pods is not missed", FLEET RUNNING
     "edit j reclaimable: 1;" NODE_WITH("b1", "A", "b1", "r2", "gpu: 8, used: {gpu: 8}") "review j hold"},
    {"growth stays in the required rack",
     FLEET IN_BIG_RACK "job g gpu: 8, pods: 2, grows: j, " RACK "; expect -; says g its rack has 8 of 16;"
                       "edit g pods: 1; expect g@A; domains g a3*1"},
    {"growth completes a slice before it begins another", FLEET
     "job j gpu: 4, pods: 3, topology: {" SLICES(HOST,
                                                 "2") "}; expect j@A; domains j b1*2 b2*1;"
                                                      "job g gpu: 4, pods: 3, grows: j, topology: {" SLICES(
                                                          HOST, "2") "}; expect g@A; domains g b2*1 c1*2"},
};

#define ALONE "neighbours: {onePerNode: true}, "
#define RULE(sort, set, key) "neighbours: {" sort ": [{set: " set ", key: " key "}]}"

static const struct script own_rules[] = {
    {"pods that need a node each get one, also in a replacement and in growth",
     FLEET "job j gpu: 1, pods: 2, " ALONE NEAR "; expect j@A; domains j b1*1 b2*1; bind j; drop node b1;"
           "review j replaced; domains j a1*1 b2*1; job g gpu: 1, grows: j, " ALONE NEAR
           "; expect g@A; domains g a2*1"},
    {"pods that avoid each other's racks get one each",
     FLEET "job j gpu: 1, pods: 2, " RULE(
         "apart", "main", "example.com/rack") ", topology: {required: block};"
                                              "job k gpu: 1, pods: 2, " RULE(
                                                  "apart", "main",
                                                  "example.com/rack") ", " RACK
                                                                      "; expect j@A; domains j a1*1 b1*1;"
                                                                      "says k no domain with room suits its "
                                                                      "pods' own affinity and anti-affinity"},
    {"pods that attract each other share a block",
     FLEET "job j gpu: 8, pods: 2, " RULE("with", "main", "block") "; expect j@A; domains j a1*1 a2*1"},
    {"a set keeps off the nodes of another",
     FLEET "job j sets: [{name: x, gpu: 2, " RULE("apart", "y", HOST) "}, {name: y, gpu: 1, " RULE(
         "apart", "x", HOST) "}];"
                             "expect j@A; domains j a1*1 | a2*1"},
    {"a leader keeps off those of its workers",
     FLEET "job j sets: [{name: l, gpu: 1, " RULE(
         "apart", "w", HOST) ", " GROUP
                             "}, {name: w, gpu: 1, pods: 2, " RULE("apart", "l",
                                                                   HOST) ", " GROUP "}];"
                                                                         "expect j@A; domains j b1*1 | b2*2"},
    {"a set follows a single pod", FLEET "job o gpu: 7; expect o@A; job j sets: [{name: x, gpu: 2, " RULE(
                                       "with", "y", HOST) "}, {name: y, gpu: 1}];"
                                                          "expect j@A; domains j a2*1 | a2*1"},
};

#define OWN LEVELS "worker /; queue q " QUOTA PREEMPTS ";" NODES("/")
#define PROVISIONED OWN "queue q provisioned: [f], " QUOTA PREEMPTS ";"

static const struct script own_cluster[] = {
    {"a job whose nodes are to be provisioned gets its quota first, and its domains once they are there",
     PROVISIONED "job j gpu: 8, pods: 4, " RACK
                 "; expect j; domains j -; restart; expect -; edit j wants: nodes; expect -;"
                 "says j the best rack has 24 of 32;" NODE("a4", "/", "b1",
                                                           "r1") "expect j; domains j a1*1 a2*1 a3*1 a4*1"},
    {"it preempts for room only if no nodes were asked for",
     PROVISIONED "job l gpu: 8, pods: 3, " RACK "; expect l; edit l wants: domains; expect l;"
                 "job j priority: 1, gpu: 8, pods: 3, " RACK "; expect j; edit j wants: nodes; expect -;"
                 "edit j wants: domains; expect j!l; finish l; expect j; domains j a1*1 a2*1 a3*1"},
    {"a job that no nodes would be asked for needs them at once",
     PROVISIONED "job j gpu: 8, pods: 4, unmanaged: true, " RACK "; job k gpu: 8, unmanaged: true, " RACK
                 "; expect k; domains k c1*1"},
    {"its leader may run on the nodes of its workers",
     PROVISIONED "job j sets: [{name: l, cpu: 9, unmanaged: true, " RACK "}, {name: w, gpu: 8, pods: 4, " RACK
                 "}]; expect j; domains j - | -"},
    {"but a set in a flavor without the check needs room first", OWN
     "flavor g topologyName: t; queue q provisioned: [f], groups: [{f: {gpu: 999}}, {g: {cpu: 999}}];"
     "job j sets: [{name: l, cpu: 9, " RACK "}, {name: w, gpu: 8, pods: 4, " RACK "}]; expect -;" NODE_WITH(
         "d1", "/", "b3", "r1", "cpu: 9") "expect j:g; domains j - | -; edit j wants: nodes; expect "
                                          "-;" NODE("a4", "/", "b1", "r1") "expect j:g; domains j d1*1 | "
                                                                           "a1*1 a2*1 a3*1 a4*1"},
    {"a job that may wait for nodes does not use the quota that is held for a starving one",
     OWN "queue q provisioned: [f], quota: {f: {gpu: 16}}; job l gpu: 8; expect l; job j gpu: 8, pods: 2; "
         "expect -;"
         "advance 300001; expect -; job k gpu: 8, limit: 60; expect -; finish l; expect j"},
    {"a flavor without the check needs its nodes at once",
     OWN "queue q provisioned: [g], " QUOTA "; job j gpu: 8, pods: 4, " RACK "; expect -"},
    {"no nodes are bought where they could not be seen", PROVISIONED
     "worker / unavailable: is unread; job j gpu: 8, " RACK "; expect -; worker /; expect j; domains j -"},
    {"domains are not sought on workers that its queue has gained",
     PROVISIONED "job j gpu: 8, " RACK "; expect j; worker A; queue q workers: [A], " QUOTA
                 ";" NODE("x", "A", "b1", "r1") "edit j wants: domains; expect -; says j has workers now"},
    {"a queue without workers uses the manager's nodes",
     OWN "job j gpu: 8, pods: 3, pins: [X], " RACK "; job k gpu: 8, pods: 3, " RACK
         "; expect j; domains j a1*1 a2*1 a3*1;"
         "says k the cluster has no room for pod set main in flavor f: the best rack has 16 of 24; restart; "
         "expect -;"
         "finish j; expect k"},
    {"it preempts for a rack", OWN "job l gpu: 8; expect l; job j priority: 1, gpu: 8, pods: 3, " RACK
                                   "; expect j!l; finish l; expect j"},
    {"bound pods count once, and are not moved off a cordoned node",
     OWN "job l gpu: 8, " RACK "; job m gpu: 8, pods: 5, priority: 2; expect m l; bind l; bind m;"
         "job j priority: 1, gpu: 8, pods: 2; expect -;" NODE_WITH(
             "a1", "/", "b1", "r1",
             "gpu: 8, cpu: 8, schedulable: false, cordoned: true") "review m hold; review l hold"},
    {"sets without a topology need no node", OWN "flavor g; queue q quota: {g: {cpu: 999}, f: {cpu: 999}};"
                                                 "job j sets: [{name: x, cpu: 99}, {name: y, cpu: 8, " RACK
                                                 "}]; job k cpu: 99; expect j:g k:g; domains j - | c1*1;"
                                                 "restart; job l cpu: 8, pods: 5, " NEAR "; expect l"},
    {"pods count on a node that has since filled up",
     OWN "job j gpu: 8, " RACK "; expect j;" NODE_WITH(
         "c1", "/", "b2", "r1", "gpu: 8, used: {gpu: 1}") "job k gpu: 7, spec: {nodeName: c1}; expect -; "
                                                          "review j replaced: node c1; expect k"},
    {"a group of which only some have a topology waits its turn",
     OWN "flavor g; queue q quota: {g: {gpu: 999}, f: {gpu: 999}}; job l gpu: 8, pods: 3, " RACK "; expect l;"
         "group g members: 2; job j group: g, gpu: 1; job k group: g, gpu: 8, pods: 3, " RACK
         "; expect -; advance 300001;"
         "expect -; finish l; expect k+j:g"},
};

int main(void)
{
    return RUN_CASES(choices, run_script) + RUN_CASES(refusals, run_script) + RUN_CASES(running, run_script) +
           RUN_CASES(own_rules, run_script) + RUN_CASES(own_cluster, run_script);
}
