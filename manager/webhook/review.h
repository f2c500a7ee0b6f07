/* From an AdmissionReview's text to its answer. It does no I/O. */
#pragma once

#include "manager/catalog/catalog.h"

/* Which webhook was called. */
enum review_route {
    REVIEW_QUEUED_JOB, /* The job names a queue, or has our managedBy. */
    REVIEW_OTHER_JOB,
    REVIEW_DEFAULTS, /* Of the kinds of kueue.x-k8s.io, of CronJobs, and of a manifest that is sent again. */
    REVIEW_VALIDATION, /* Of those kinds and of jobs, once every mutating webhook has had its turn. */
    REVIEW_ADVICE,     /* Any object that is meant for a queue and is in none. It is never refused. */
    REVIEW_SCALE,      /* A job's scale subresource. */
    REVIEW_PODS,       /* A new Pod, or a serving kind, that may be meant for a queue. */
    REVIEW_POD_UPDATE, /* A change to a queued Pod that may take it out of its quota. */
    REVIEW_ROUTES,
};
const char *review_path(enum review_route route);

struct review {
    json_t *answer; /* The AdmissionReview to send back. */
    json_t *checks; /* SubjectAccessReviews that must all be allowed before it is. */
    /* As in struct admission, with a whole SubjectAccessReview as the "check" of each right. While there are
     * any, the answer is void: the caller finds out, and decides again. */
    json_t *questions;
    const json_t *answers; /* Set by the caller before it decides again. */
    json_t *advice;        /* As in struct admission. */
    /* Of a new job: the API path of a queue object that it leads to and that the catalog lacks, or NULL. */
    char *missing_path;
    enum catalog_kind missing_kind;
    bool missing_optional; /* The job may be in no queue, so the answer stands if that cannot be read. */
    /* Of a Scale that grows: missing_path is its job's, which goes to review_scaled_job(). */
    int64_t replicas;
};
void review_clear(struct review *review);

/* False if the text is not an AdmissionReview. */
bool review_decide(const struct catalog *catalog, const struct settings *settings, enum review_route route,
                   const char *text, size_t length, struct review *review);
void review_scaled_job(const struct catalog *catalog, const json_t *job, struct review *review);
void review_deny(struct review *review, int status, const char *message);
