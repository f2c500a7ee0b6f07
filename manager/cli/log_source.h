/* One container's log, over its restarts and over as many requests as it takes.
 *
 * A followed stream also ends without an error when a kubelet restarts. So a run counts as read only after a
 * request that was made when the run was known to be over. */
#pragma once

#include "manager/cli/command.h"
#include "manager/cli/log_cursor.h"

struct log_options {
    bool follow;
    bool previous;
    bool timestamps;
    bool prefix;
    int64_t tail; /* Negative for all. */
    int64_t since_ms;
    int64_t attempt; /* -1 for the present one. */
};

/* What the sources of one command share. */
struct log_session {
    const struct cli *cli;
    const struct log_options *options;
    const char *view;
    /* A stream has ended, and a source may be due. */
    void (*ended)(struct log_session *session);
    size_t open;
    bool job_ended;
    bool failed; /* Lines are missing, and the user has been told. */
};

struct log_source;

/* What its lines start with, as a new string. */
char *log_source_prefix(const char *worker, const char *pod, const char *container);
/* The session is borrowed. The worker is "" for a Pod in the manager cluster. */
struct log_source *log_source_new(struct log_session *session, const char *worker, const char *pod,
                                  const char *container);
/* Takes a source, in the form that map_clear() wants. */
void log_source_free(void *arg);
const char *log_source_worker(const struct log_source *source);

/* Takes in a container of the subresource pods. This may make the source due. */
void log_source_update(struct log_source *source, const json_t *container);
/* No more will be asked for. If lines are missing, the user hears this reason. An open stream goes on. */
void log_source_abandon(struct log_source *source, const char *why);

bool log_source_due(const struct log_source *source);
void log_source_open(struct log_source *source);
/* All that is known to exist has been read, or given up. */
bool log_source_done(const struct log_source *source);
