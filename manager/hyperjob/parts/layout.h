/* The parts of a HyperJob: what follows from its spec and from the automatic splits stored so far. */
#pragma once

#include "common/kinds/roles.h"
#include "manager/hyperjob/parts/spec.h"

#define LABEL_HYPERJOB "volcano.sh/hyperjob-name"
#define LABEL_REPLICATED_JOB "volcano.sh/replicatedjob-name"
#define LABEL_TEMPLATE_HASH "volcano.sh/vcjob-template-spec-hash"

/* How a part depends on the others of the HyperJob's group: those whose pods work together, as under
 * torchrun. */
enum tie {
    TIE_NONE,    /* It is no member. */
    TIE_ELASTIC, /* The group works while minAvailable parts do. */
    TIE_RIGID,   /* The group needs every member. */
};

struct part {
    char *name;
    const struct replicated_job *job;
    int32_t index; /* Within its replicatedJob. */
    /* It stands for all of a replicatedJob that awaits its automatic split, and is named without an index. */
    bool uncut;
    int32_t stretched_pods;
    enum tie tie;
    char *hash; /* Changes whenever part_template() does. */
};

/* Borrows the HyperJob. */
struct layout {
    const struct hyperjob *hyperjob;
    struct part *parts;
    size_t count;
};

/* splits: {replicatedJob: [pods of the stretched task, part by part]}, or NULL. One that does not add up to
 * the spec's total is left out. */
struct layout layout_make(const struct hyperjob *hyperjob, const json_t *splits);
/* The same with NULL for each hash, which costs more than all the rest. */
struct layout layout_without_hashes(const struct hyperjob *hyperjob, const json_t *splits);
void layout_clear(struct layout *layout);
#define AUTO_LAYOUT __attribute__((cleanup(layout_clear))) struct layout

const struct part *layout_find(const struct layout *layout, const char *name);
/* How many parts must start together, and complete: minAvailable, or all. */
size_t layout_minimum(const struct layout *layout);

/* Puts the names of the HyperJob and the replicatedJob in an object's labels. */
void part_label(const struct layout *layout, const struct part *part, json_t *object);
int32_t part_pods(const struct part *part);
int32_t part_task_pods(const struct part *part, const struct task *task);
/* These return new values. The templateSpec with this part's tasks, counts and minimums. */
json_t *part_template(const struct part *part);
/* The same for reading only: it shares its pod templates with the HyperJob. */
json_t *part_outline(const struct part *part);
/* A Workload's spec.podSets, one per task with pods. */
json_t *part_pod_sets(const struct part *part);
/* Adds the same as roles, with only their names, paths, templates and counts. */
void part_roles(const struct part *part, struct roles *roles);
/* The workers that clusterNames and the clusters annotation both allow; NULL if neither restricts. */
json_t *part_clusters(const struct layout *layout, const struct part *part);
