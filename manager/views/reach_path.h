/* Below jobviews/NAME/exec/WORKER, and likewise portforward, lies as much of a Kubernetes API as kubectl
 * needs for that verb. So kubectl, given this as its server, does all the rest itself. Pure. */
#pragma once

#include "common/base/jx.h"

enum reach_step {
    REACH_NOTHING,
    REACH_DISCOVERY,
    REACH_POD,
    REACH_STREAM,
};

struct reach_path {
    enum reach_step step;
    char *worker;
    char *pod;
    json_t *discovery;
};

/* `rest` is what follows the verb and its slash, and may be NULL. Only that verb and namespace lead anywhere.
 */
struct reach_path reach_path_read(const char *rest, const char *verb, const char *namespace);
void reach_path_clear(struct reach_path *path);
#define AUTO_REACH_PATH __attribute__((cleanup(reach_path_clear))) struct reach_path
