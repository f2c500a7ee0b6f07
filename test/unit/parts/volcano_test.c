#include "test/unit/parts/samples.h"

#include "manager/hyperjob/parts/volcano.h"

#define AFTER(names) "dependsOn: {name: [" names "]}"
#define W2 "{name: w, replicas: 2}"
#define M_AFTER_W "{name: m, replicas: 1, " AFTER("w") "}"

static const struct adaptation {
    const char *name;
    const char *template;
    const char *changes; /* A merge patch. */
} adaptations[] = {
    {"a plain template stays as it is", "{tasks: [" W2 "]}", "{}"},
    {"the gang does without a late task, which must still succeed", "{tasks: [" M_AFTER_W "," W2 "]}",
     "{minAvailable: 2, minSuccess: 3}"},
    {"so it does if minAvailable says all", "{minAvailable: 3, tasks: [" M_AFTER_W "," W2 "]}",
     "{minAvailable: 2, minSuccess: 3}"},
    {"a given minSuccess stays", "{minSuccess: 1, tasks: [" M_AFTER_W "," W2 "]}", "{minAvailable: 2}"},
    {"a minimum that early pods meet stays", "{minAvailable: 2, tasks: [" M_AFTER_W "," W2 "]}", "{}"},
    {"a late task's own minimum is not awaited",
     "{tasks: [" M_AFTER_W ", {name: w, replicas: 4, minAvailable: 1}]}", "{minAvailable: 1}"},
    {"a late task without a minimum holds up nothing",
     "{tasks: [{name: m, replicas: 1, minAvailable: 0, " AFTER("w") "}," W2 "]}", "{}"},
    {"only the first of a chain is in the gang",
     "{tasks: [{name: e, replicas: 4, " AFTER("m") "}," M_AFTER_W "," W2 "]}",
     "{minAvailable: 2, minSuccess: 7}"},
    {"a task that awaits none of another's pods is not late",
     "{tasks: [" M_AFTER_W ", {name: w, replicas: 2, minAvailable: 0}]}", "{}"},
    {"nor is one that may await such a task",
     "{tasks: [{name: m, replicas: 1, dependsOn: {name: [w, z], iteration: any}}, {name: z}," W2 "]}", "{}"},
    {"a late task's partitions are not awaited",
     "{tasks: [{name: m, replicas: 4, partitionPolicy: {partitionSize: 2, minPartitions: 1}, " AFTER(
         "w") "}," W2 "]}",
     "{minAvailable: 2, tasks: [{name: m, replicas: 4, minAvailable: 2, partitionPolicy: {partitionSize: "
     "2}, " AFTER("w") "}," W2 "]}"},
    {"mpi goes with its master, and what it implies stays",
     "{plugins: {mpi: [], ssh: [--x]}, tasks: [" W2 "]}", "{plugins: {mpi: null, svc: []}}"},
    {"ray goes with its head", "{plugins: {ray: [--headContainer=w]}, tasks: [" W2 "]}",
     "{plugins: {ray: null, svc: []}}"},
    {"a plugin whose task is there stays", "{plugins: {mpi: [-master, w], ray: [--head=w]}, tasks: [" W2 "]}",
     "{}"},
    {"so does one that can do without",
     "{plugins: {pytorch: [], tensorflow: [], hcclrank: []}, tasks: [" W2 "]}", "{}"},
};

static void check_adaptation(void **state)
{
    const struct adaptation *c = *state;
    json_auto_t *written = from_yaml(c->template);
    json_auto_t *adapted = jx_clone(written);
    volcano_adapt(adapted);
    json_auto_t *changes = jx_merge_diff(written, adapted);
    assert_json(changes, c->changes);
}

#define PARTITIONS(fields) "{tasks: [{name: w, replicas: 4, " fields "}]}"

static const struct verdict {
    const char *name;
    const char *template;
    const char *error; /* NULL if it is accepted. */
} verdicts[] = {
    {"mpi needs its master", "{plugins: {mpi: [--master=boss]}, tasks: [" W2 "]}", "no task \"boss\""},
    {"ray needs its head", "{plugins: {ray: []}, tasks: [" W2 "]}", "--head=TASK"},
    {"an event has one policy", "{policies: [{event: PodFailed}, {events: [PodEvicted, PodFailed]}]}",
     "are for PodFailed"},
    {"so has an exit code", "{tasks: [{policies: [{exitCode: 3}, {exitCode: 3}]}]}", "are for exitCode 3"},
    {"any event leaves no other", "{policies: [{event: '*'}, {event: PodFailed}]}", "the event *"},
    {"but leaves exit codes", "{policies: [{event: '*'}, {exitCode: 3}]}"},
    {"partitions make up the task", PARTITIONS("partitionPolicy: {totalPartitions: 3, partitionSize: 2}"),
     "must be replicas"},
    {"two minimums must agree",
     PARTITIONS("minAvailable: 3, partitionPolicy: {totalPartitions: 2, partitionSize: 2, minPartitions: 1}"),
     "minPartitions"},
    {"one is enough",
     PARTITIONS("partitionPolicy: {totalPartitions: 2, partitionSize: 2, minPartitions: 1}")},
    {"a tier is named once", "{networkTopology: {highestTierAllowed: 1, highestTierName: a}}", "not both"},
};

static void check_verdict(void **state)
{
    const struct verdict *c = *state;
    json_auto_t *template = from_yaml(c->template);
    struct error err = {0};
    assert_int_equal(volcano_check(template, &err), c->error == NULL);
    assert_contains(err.message, text_or(c->error, ""));
}

int main(void)
{
    return RUN_CASES(adaptations, check_adaptation) + RUN_CASES(verdicts, check_verdict);
}
