/* An observer on a scripted cluster, with a manager that answers as the test says. */
#pragma once

#include "common/observer/observer.h"
#include "test/unit/check.h"
#include "test/unit/observer/scripted_api.h"

#define MARKS "davit.dev/origin: here, davit.dev/job-uid: job, davit.dev/attempt: try-0"

struct stage {
    struct scripted_api api;
    struct observer *observer;
    json_t *reply;   /* Given to each report at once; with NULL, each send fails. */
    bool holding;    /* Reports stay in flight until the test answers. */
    json_t *reports; /* Sent since the last stage_run() began. */
};

/* For cmocka. The observer is an agent's, and has not run yet. */
int stage_setup(void **state);
int stage_teardown(void **state);
#define STAGED(test) cmocka_unit_test_setup_teardown(test, stage_setup, stage_teardown)

/* Lets time pass, and returns the last report that was sent meanwhile, or NULL. */
const json_t *stage_run(struct stage *stage, int64_t ms);
void put_node(struct stage *stage, const char *name, const char *cpu);
void put_pod(struct stage *stage, const char *name, const char *labels, const char *node, const char *status);
void put_job(struct stage *stage, const char *name, int version, const char *labels, const char *status);
