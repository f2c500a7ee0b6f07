/* Sums a range of days: those that the ledger has, and the others from the API server, one day at a time. */
#pragma once

#include "common/controller/kube_api.h"
#include "manager/usage/ledger.h"
#include "manager/usage/totals.h"

struct usage_query;

/* All borrowed until it is done. */
struct usage_query_spec {
    struct kube_api *api;
    const char *namespace; /* The manager's. */
    const struct usage_ledger *ledger;
    struct usage_totals *totals;
    /* The query has been freed by then. A failure is in the totals' fault. */
    void (*done)(void *arg);
    void *arg;
};

struct usage_query *usage_query_new(const struct usage_query_spec *spec);
/* Before it is done. Accepts NULL. */
void usage_query_cancel(struct usage_query *query);
