/* Asks an API server every few seconds whether it answers and accepts our credentials, and who it is. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

/* Two failures in a row are an outage, so a frozen server is found out within 12 s. */
enum {
    PROBE_INTERVAL_MS = 3000,
    PROBE_TIMEOUT_MS = 4000,
};

struct probe;

/* `changed` is called after the first verdict, and whenever it or the identity changes. It may free the
 * probe.
 */
struct probe *probe_new(struct kube_api *api, const struct clock *clock, void (*changed)(void *arg),
                        void *arg);
/* Accepts NULL. */
void probe_free(struct probe *probe);

bool probe_decided(const struct probe *probe);
/* NULL unless there is an outage. */
const struct error *probe_outage(const struct probe *probe);
/* The UID of its kube-system namespace; NULL if that may not be read. */
const char *probe_identity(const struct probe *probe);
