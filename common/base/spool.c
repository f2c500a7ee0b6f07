#include "common/base/spool.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    WRITE_PATIENCE_US = 10000
};

bool spool_add(struct spool *spool, const char *line)
{
    size_t length = strlen(line);
    if (spool->waiting.length + length >= SPOOL_MAX_BYTES) {
        return false;
    }
    buffer_add(&spool->waiting, line, length);
    buffer_add(&spool->waiting, "\n", 1);
    return true;
}

static void interrupt(UNUSED int number)
{
}

/* poll() promises only some room, and another writer may take that first, so a timer ends a write that blocks
 * all the same. */
size_t spool_write_now(int fd, const char *data, size_t length)
{
    static const struct itimerval patience = {{0, WRITE_PATIENCE_US}, {0, WRITE_PATIENCE_US}};
    if (poll(&(struct pollfd){fd, POLLOUT}, 1, 0) != 1) {
        return 0;
    }
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    setitimer(ITIMER_REAL, &patience, NULL);
    ssize_t written = write(fd, data, length);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return written > 0 ? (size_t)written : 0;
}

/* As many lines as a pipe takes in one piece, so that other writers' lines come only between them. */
static size_t next_piece(const char *lines, size_t length)
{
    const char *end = memrchr(lines, '\n', length < PIPE_BUF ? length : PIPE_BUF);
    return (size_t)((end ? end : strchr(lines, '\n')) - lines) + 1;
}

bool spool_flush(struct spool *spool)
{
    struct buffer *waiting = &spool->waiting;
    size_t done = 0;
    for (bool room = true; room && done < waiting->length;) {
        size_t piece = next_piece(waiting->data + done, waiting->length - done);
        size_t written = spool_write_now(spool->fd, waiting->data + done, piece);
        done += written;
        room = written == piece;
    }
    if (done == waiting->length) {
        buffer_free(waiting);
    } else if (done) {
        waiting->length -= done;
        memmove(waiting->data, waiting->data + done, waiting->length + 1);
    }
    return !waiting->length;
}
