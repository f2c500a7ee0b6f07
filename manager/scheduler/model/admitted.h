/* The Pod that admission makes of a pod set's template. Each worker has LimitRanges, classes and namespace
 * annotations of its own, so one template may become a different Pod on each. */
#pragma once

#include "manager/scheduler/model/affinity.h"
#include "manager/scheduler/model/values.h"
#include "manager/scheduler/scheduler.h"

struct shape;
struct worker_model;

struct request {
    const struct symbol *resource;
    int64_t amount;
    bool optional; /* It needs no node if no worker has the resource. */
};

/* What one pod takes, by resource name, its one of `pods` included. */
struct requests {
    struct request *at;
    uint32_t count;
    uint32_t capacity;
};

struct admitted_pod {
    /* {"node", "selector", "affinity": its id, "tolerations", "devices", "flavors"}. The devices are the
     * extended resources that it asks for, whose taints its copy tolerates. */
    struct document *filter;
    struct affinity *affinity; /* NULL if it has none. */
    struct requests of_node;   /* Without zeros. */
    int64_t preempts_below;    /* Other tenants' Pods of a lower priority give way to it. */
};

/* What workers with the same rules make of a template. */
struct variant {
    struct admitted_pod *pod; /* NULL if it is the set's usual one. */
    struct requests of_quota; /* Empty unless they make it ask for more than the set is charged. */
    char *refusal;            /* NULL if they admit it. */
    bool lacks_class;         /* That is the cause of the refusal. */
};

/* These lie side by side, since a plan looks one up for every pod set on every worker. */
struct known_variant {
    uint64_t rules_hash;
    struct variant *variant; /* NULL if those rules change nothing. */
};

struct template
{
    char *text; /* As JSON, which is smaller than a tree and rarely needed. Without the affinity. */
    bool manager_has_classes;
    struct quota_converter to_quota;
    char *cannot_preempt_with;
    ARRAY(struct known_variant) variants;
};

/* A namespace, while jobs or workers' rules name it. */
struct tenant {
    const char *name;
    uint64_t id;
    size_t refs;
    size_t ruled_by; /* How many workers have rules for it. */
};

struct tenant *tenant_ref_named(struct scheduler *s, const char *name);
void tenant_unref(struct scheduler *s, struct tenant *tenant);

/* A part of the memo's questions. Namespaces that no worker has rules for share their answers. */
static inline uint64_t tenant_question(const struct tenant *tenant)
{
    return tenant->ruled_by ? tenant->id : 0;
}

struct requests requests_from(struct scheduler *s, const json_t *amounts, bool keep_zeros);
void requests_clear(struct scheduler *s, struct requests *requests);
int64_t requests_of(const struct requests *requests, const struct symbol *resource);

/* Takes over the reference to `affinity`, which admission leaves as it is. */
struct admitted_pod admitted_from(struct scheduler *s, const struct sched_pod_set *given,
                                  struct affinity *affinity);
void admitted_clear(struct scheduler *s, struct admitted_pod *pod);
/* Equal for equal pods. */
uint64_t admitted_hash(const struct admitted_pod *pod);
/* NULL if the set has no template. */
struct template *template_from(const struct sched_pod_set *given);
/* Accepts NULL. */
void template_free(struct scheduler *s, struct template *template);

/* Borrowed from the shape. The usual Pod if the worker's rules are unknown, or if it would refuse its own. */
const struct admitted_pod *admitted_on(struct scheduler *s, const struct shape *shape, uint32_t set,
                                       const struct worker_model *worker);
/* Why the worker would refuse the set's pods, or NULL. */
const char *admitted_refusal(struct scheduler *s, const struct shape *shape, uint32_t set,
                             const struct worker_model *worker);
/* The quota that one pod takes there: the set's own, or more. With no worker, the set's own. */
const struct requests *admitted_quota(struct scheduler *s, const struct shape *shape, uint32_t set,
                                      const struct worker_model *worker);
/* Equal for workers on which the shape takes the same quota; 0 where that is its own. */
uint64_t admitted_price(struct scheduler *s, const struct shape *shape, const struct worker_model *worker);
