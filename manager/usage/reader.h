/* Lists stored days, oldest first, in pages so small that none holds up the loop. */
#pragma once

#include "common/controller/kube_api.h"

struct usage_reader;

struct usage_reader_ops {
    /* Returning false ends the listing early. */
    bool (*shard)(void *arg, const json_t *config_map);
    /* The error is NULL on success. The reader has been freed by then. */
    void (*done)(void *arg, const struct error *err);
};

/* From one day to another, both included. */
struct usage_reader *usage_reader_new(struct kube_api *api, const char *namespace, int64_t first,
                                      int64_t last, const struct usage_reader_ops *ops, void *arg);
/* Before it is done. Accepts NULL. */
void usage_reader_cancel(struct usage_reader *reader);
