/* Reads the answer to a request that asks for another protocol, with llhttp. It does no I/O. */
#pragma once

#include "common/base/text.h"

enum {
    UPGRADE_MAX_ANSWER_BYTES = 256 << 10
};

struct upgrade_answer {
    int status;
    struct buffer head; /* Its header lines, each ended by NUL. */
    struct buffer body;
    bool complete;
    const char *problem; /* The reader is of no further use. */
};

struct upgrade_reader;

/* The answer starts zeroed, and is borrowed. */
struct upgrade_reader *upgrade_reader_new(struct upgrade_answer *answer);
/* Accepts NULL. */
void upgrade_reader_free(struct upgrade_reader *reader);
/* Returns the bytes used. After an answer of 101 the rest are the new protocol's. */
size_t upgrade_reader_feed(struct upgrade_reader *reader, const char *data, size_t length);
/* The connection has closed. Afterwards the answer is complete or has a problem. */
void upgrade_reader_end(struct upgrade_reader *reader);
