/* Whether a job may give up a silent worker, on which it may still be running. Pure. */
#pragma once

#include "manager/settings/settings.h"
#include "manager/workers/state/roster.h"

enum lost_policy {
    LOST_DEFAULT, /* Wait, unless the lost-worker timeout is set. */
    LOST_MOVE,
    LOST_WAIT,
    LOST_FENCE,
};

/* What the job, or else its LocalQueue, asks for. */
enum lost_policy lost_policy(const json_t *job, const json_t *local_queue);

struct lost_question {
    const struct worker *worker; /* NULL if it is not registered. */
    const json_t *job;
    const json_t *local_queue;
    const struct settings *settings;
    bool can_be_fenced; /* If not, a job that asks for that waits. */
};

struct lost_answer {
    int64_t at_ms;    /* Monotonic: when it may. INT64_MAX if the worker is not silent, or if it never may. */
    bool after_fence; /* It may then start elsewhere only once the fence has stopped its copy. */
};

struct lost_answer lost_worker(const struct lost_question *question);
