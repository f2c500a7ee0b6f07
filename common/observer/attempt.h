/* One attempt, for the files that keep its copies, its Pods and the Events about them. */
#pragma once

#include "common/observer/attempts.h"

enum {
    MAX_PROBLEMS = 8,
    MAX_REASON_BYTES = 64,
    MAX_MESSAGE_BYTES = 512,
};

struct observed_attempt {
    const char *name;
    char *job_uid;
    struct copy *copies;
    struct member *members;
    json_t *warnings;      /* By subject and reason: a report's problem, with "atMs" by the worker's clock. */
    json_t *failed_pods;   /* As failed_pods_note() keeps them. */
    char *operator_group;  /* The API in which its operator has made a PodGroup for it, or NULL. */
    int64_t newest_pod_ms; /* By the worker's clock. */
    int64_t progress;
    int64_t failures;
    bool hidden;   /* Only Pods name it, which may as well be those of the worker's own jobs. */
    bool released; /* The manager needs its result no more. */
};

/* What MultiKueue's object, or a Pod that Kueue started, is reported under. A new string, or NULL. */
char *attempt_inherited_name(const json_t *object);
/* NULL without a name. */
struct observed_attempt *attempt_ensure(struct attempts *attempts, const char *name, const json_t *object);
/* Frees it if nothing of it is left. */
void attempt_changed(struct attempts *attempts, struct observed_attempt *attempt);

/* members.c */
/* A new "pods" of a report. */
json_t *members_summary(const struct observed_attempt *attempt, const char *namespace);
/* The namespace of the first Pod. */
const char *members_namespace(const struct observed_attempt *attempt);
/* Takes the words of an Event about a Pod, if that is one of ours and cannot run. */
void members_warn(struct attempts *attempts, const char *pod_uid, const char *reason, const char *message);
