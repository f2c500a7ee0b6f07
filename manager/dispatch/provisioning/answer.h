/* What a provisioning check says of one Workload, from its request. Pure. */
#pragma once

#include "manager/dispatch/provisioning/request.h"

/* The reason of an eviction from a worker that did not get the job's nodes, or took them back. */
#define REASON_NOT_PROVISIONED "ProvisioningFailed"
/* And of one because a node was lost, and none took its place. */
#define REASON_NODE_FAILURES "NodeFailures"

enum check_verdict {
    CHECK_UNCHANGED,
    CHECK_PENDING,
    CHECK_READY,
    CHECK_RETRY,
    CHECK_REJECTED,
    CHECK_MOVE, /* Another flavor or worker is to be tried at once. */
};

struct check_answer {
    const char *check;
    enum check_verdict verdict;
    char message[700];
    json_t *updates; /* A new reference, or NULL. */
    int64_t retry_after_ms;
};

struct check_question {
    const struct request_order *order;
    const json_t *request; /* NULL if it could not be created. */
    const char *refusal;   /* Then, why. */
    const json_t *stored;  /* Its entry in status.admissionChecks. */
    bool
        has_alternative; /* Its queue has workers, and more than one of them or of some resource's flavors. */
    bool started;        /* It has been let start. */
    bool pods_lack_nodes; /* And its pods have never been ready, and some have no node. */
    bool overdue;         /* The request has had the time that an autoscaler needs to take it up. */
};

struct check_answer check_answer(const struct check_question *question);
struct check_answer check_says(const char *check, enum check_verdict verdict, const char *format, ...)
    PRINTF_LIKE(3);

/* A config's retryStrategy, with its defaults. */
struct retry_strategy {
    int64_t limit;
    int64_t base_ms;
    int64_t max_ms;
};
struct retry_strategy retry_strategy_of(const json_t *config);
