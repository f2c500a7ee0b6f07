#include "common/base/log.h"
#include "manager/runtime/replica.h"

int main(int argc, char **argv)
{
    __attribute__((cleanup(options_clear))) struct options options = {0};
    int status = options_read(&options, argc, argv);
    if (status >= 0) {
        return status;
    }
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
