/* One run of a kubeconfig's credential plugin. */
#pragma once

#include "common/kube/kubeconfig.h"
#include "common/net/loop.h"

struct exec_run;

/* `status` is the ExecCredential's, with a usable token or certificate; NULL on failure. Both are borrowed.
 */
typedef void exec_done_fn(void *arg, const json_t *status, const struct error *err);

/* `done` fires once, from the loop, unless the run is canceled. */
struct exec_run *exec_run_start(struct loop *loop, const struct kube_config *config, exec_done_fn *done,
                                void *arg);
/* Kills the plugin. Accepts NULL. */
void exec_run_cancel(struct exec_run *run);
