/* Lines on their way to a descriptor whose reader may stall: a pipe, a socket or a terminal. Nothing here
 * waits for the reader, and the descriptor's flags, which other processes may share, stay as they are. */
#pragma once

#include "common/base/text.h"

enum {
    SPOOL_MAX_BYTES = 1 << 20
};

/* Zeroed but for `fd`, it is empty. */
struct spool {
    int fd;
    struct buffer waiting;
};

/* Takes the line, which holds no line break, whole. False if there is no room for it. */
bool spool_add(struct spool *spool, const char *line);
/* Writes what the reader has room for. True if nothing is left. */
bool spool_flush(struct spool *spool);

/* One write that waits for no reader and allocates nothing; returns how much it wrote. It uses SIGALRM. */
size_t spool_write_now(int fd, const char *data, size_t length);
