/* What a worker must offer before a job can run there. */
#pragma once

#include "common/base/jx.h"

struct need {
    char *what;    /* For messages, such as "the JobSet API". */
    char **any_of; /* One of these abilities (abilities.h) meets it. */
    size_t count;
    bool is_gang_scheduler;
};

/* A zeroed list is empty. */
struct needs {
    struct need *at;
    size_t count;
};

/* The new need is valid until the next is added. */
struct need *needs_add(struct needs *needs, const char *format, ...) PRINTF_LIKE(2);
void need_allow(struct need *need, const char *ability);
/* Accepts NULL for `more`. */
void needs_extend(struct needs *needs, const struct needs *more);
void needs_drop_first(struct needs *needs);
void needs_clear(struct needs *needs);
#define AUTO_NEEDS __attribute__((cleanup(needs_clear))) struct needs

bool need_is_met(const struct need *need, const json_t *abilities);
/* The first that a worker with these abilities does not meet, or NULL. */
const struct need *needs_unmet(const struct needs *needs, const json_t *abilities);
bool needs_gang_scheduler(const struct needs *needs);
/* Adds text that is equal for equal lists. */
void needs_describe(const struct needs *needs, struct buffer *text);
