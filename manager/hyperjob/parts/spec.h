/* A HyperJob's spec, defaulted and checked. Nothing in this folder does I/O. */
#pragma once

#include "common/base/jx.h"
#include "common/base/names.h"
#include "manager/hyperjob/parts/plugins.h"
#include "manager/hyperjob/parts/split.h"

#define HYPERJOB_KIND "HyperJob"
#define HYPERJOB_RESOURCE "hyperjobs"

enum {
    HYPERJOB_MAX_PARTS = 256,
    HYPERJOB_MAX_AUTO_PARTS = 20, /* A MultiKueueConfig lists no more workers. */
    HYPERJOB_MAX_TASKS = 18,      /* A Workload has no more pod sets. */
    HYPERJOB_MAX_POD_SETS = 512,  /* Their admissions must fit in one annotation. */
    HYPERJOB_MAX_PODS = 100000,
    HYPERJOB_MAX_ACCELERATORS = 1000000000,
};

enum split_mode {
    SPLIT_NONE,
    SPLIT_STATIC,
    SPLIT_AUTO,
};

struct task {
    const char *name;
    const json_t *source; /* Its entry in templateSpec.tasks. */
    int32_t replicas;
    bool once;
};

struct replicated_job {
    const char *name;
    const json_t *template;
    const json_t *cluster_names; /* NULL for no restriction. */
    int32_t replicas;
    int32_t most_parts; /* `replicas`, except for an automatic split. */
    struct task tasks[HYPERJOB_MAX_TASKS];
    size_t task_count;

    enum split_mode mode;
    const char *accelerator;
    const struct task *stretched; /* NULL with SPLIT_NONE. */
    struct split_shape shape;
};

/* Every pointer in it lives as long as it does. */
struct hyperjob {
    json_t *object; /* A defaulted copy. */
    const char *name;
    struct replicated_job *jobs;
    size_t job_count;
    int32_t min_available; /* 0 if unset. */
    int32_t max_domains;   /* 0 if unset. */
    struct plugins plugins;
};

/* Fills in, in place, the task names, restart policies and accelerator limits that templates may omit. */
void hyperjob_default(json_t *object);
/* NULL, with the field and the fix in err, if the spec cannot be run as written. */
struct hyperjob *hyperjob_read(const json_t *object, struct error *err);
void hyperjob_free(struct hyperjob *hyperjob);

static inline void hyperjob_free_pointee(struct hyperjob **hyperjob)
{
    hyperjob_free(*hyperjob);
}
#define AUTO_HYPERJOB __attribute__((cleanup(hyperjob_free_pointee))) struct hyperjob

/* How long it stays once it has ended: the longest of its templates' times to live. -1 unless each has one.
 */
int64_t hyperjob_ttl_ms(const json_t *object);
const struct replicated_job *hyperjob_find(const struct hyperjob *hyperjob, const char *name);
/* Whether a resource is a device, which a pod must have a limit for, rather than one of Kubernetes' own. */
bool resource_is_accelerator(const char *resource);
/* An optional integer field within bounds. Absence leaves *value alone. */
bool spec_count(const json_t *parent, const char *field, int32_t least, int32_t most, int32_t *value,
                struct error *err);
