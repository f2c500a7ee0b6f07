#include <malloc.h>

#include "common/base/log.h"
#include "manager/runtime/replica.h"

/* A large job's trees take megabytes for a moment. Giving those back to the kernel after each request, to
 * fault them in again for the next, took as long as the request itself. And fast bins scatter the next tree
 * over the heap, which doubles the time to walk it. */
static void tune_malloc(void)
{
    mallopt(M_MXFAST, 0);
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

int main(int argc, char **argv)
{
    __attribute__((cleanup(options_clear))) struct options options = {0};
    int status = options_read(&options, argc, argv);
    if (status >= 0) {
        return status;
    }
    tune_malloc();
    struct loop *loop = loop_new();
    log_start_spooling(loop_clock(loop));
    struct error err = {0};
    struct replica *replica = replica_new(loop, &options, &err);
    if (replica) {
        log_info("starting", "version", DAVIT_VERSION);
        loop_on_signal(loop, replica_stop, replica);
        loop_measure_lag(loop);
        loop_run(loop);
    } else {
        log_error("cannot start", "error", err.message);
    }
    replica_free(replica);
    log_stop_spooling();
    loop_free(loop);
    return err.code ? 1 : 0;
}
