/* What is remembered of one split Job. A reconcile reads only the Workloads and reports that have changed. */
#pragma once

#include "manager/jobs/source.h"
#include "manager/jobs/split/plan.h"

/* What ANNOTATION_STARTED names in place of an attempt. */
#define SPLIT_ATTEMPT "split"

/* How long the copies of a Job whose outcome is settled have to stop, before they are deleted. */
enum {
    SPLIT_WIND_UP_MS = 60000
};

struct slot_entry {
    struct slot slot;
    const char *key; /* Its Workload's. */
    bool stale;
    uint64_t
        agreement;    /* As job_agreement(), when its Workload was last found to describe the Job; else 0. */
    uint64_t version; /* Of its copy and its pods. */
    uint64_t shortened; /* The version that was last asked to shorten its batch. */
    bool refuses_to_shorten;
};

struct split_entry {
    struct map slots;
    /* As the Job had them at `version`. */
    char *version;
    json_t *record; /* NULL, with `fault`, if it is unreadable. */
    struct error fault;
    struct split_tally stored;
    uint64_t said; /* A hash of what its slots were last told of it. */
    int64_t last_number;
    int64_t written_ms;
    bool workload_unwritten; /* The last write of one failed. */
    char *asked;             /* The key of the slot that the call under way is about. */
    char *refusal;           /* Why the API server refused the last write to the Job, or NULL. */
};

struct split_entry *split_entry_ensure(struct job_source *source, const char *key);
void split_entry_free(void *pointer);
/* Takes in the Job's status and record, if they have changed. */
void split_entry_load(struct job_source *source, struct split_entry *entry, const struct job_link *link,
                      const json_t *job);
/* Reads the stale slots again. False if some are left for another turn of the loop. */
bool split_entry_refresh(struct job_source *source, struct split_entry *entry, const struct job_link *link,
                         const json_t *job);
struct slot_entry *split_entry_touch(struct split_entry *entry, const char *workload_key);
/* A new array of its slots, by number. */
struct slot **split_entry_slots(const struct split_entry *entry);

/* A new "namespace/name". */
char *slot_key(const struct job_link *link, int64_t number);
/* The number that such a key ends with, or -1. */
int64_t slot_number(const char *workload_key);
