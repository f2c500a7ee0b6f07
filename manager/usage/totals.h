/* Sums days into the rows that a query asks for. Pure. */
#pragma once

#include "manager/usage/day.h"

/* The keys that rows can be grouped by: those of enum usage_key but the resource, and then the day. */
#define USAGE_GROUPINGS "namespace,queue,user,worker,flavor,day"

enum {
    TOTALS_PAGE_ROWS = 5000, /* An answer by day ends with the day that reaches so many. */
    TOTALS_MAX_ROWS = 30000,
};

struct usage_totals {
    char *namespace; /* NULL for all. */
    int64_t first;   /* Days, both included. */
    int64_t last;
    json_t *by;
    struct map groups;
    int64_t next; /* The first day that was left for another query; else 0. */
    struct error fault;
};

/* From a query's parameters, any of which may be NULL. NULL, with the parameter named, if one is bad. */
struct usage_totals *totals_new(const char *namespace, const char *since, const char *until, const char *by,
                                int64_t wall_ms, struct error *err);
/* Accepts NULL. */
void totals_free(struct usage_totals *totals);
/* Give it days in order. False once it takes no more: it has a `next` or a `fault`. */
bool totals_add(struct usage_totals *totals, const struct usage_day *day);
/* The rows, sorted by their keys, as new text: JSON objects with commas between. */
char *totals_render(const struct usage_totals *totals);
