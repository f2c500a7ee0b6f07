/* Runs a function for each key that was touched, one write at a time per key. A reconcile reads caches, makes
 * at most one call, and is run again when that call has ended: at once after success, with backoff after a
 * failure. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct reconciler;
typedef void reconcile_fn(void *arg, const char *key);
/* Optional, and called before the next reconcile. Returning true treats a failure as handled, without
 * backoff. */
typedef bool reconcile_reply_fn(void *arg, const char *key, const struct kube_reply *reply);

struct reconciler *reconciler_new(const struct clock *clock, reconcile_fn *reconcile, void *arg);
/* Cancels the calls under way. */
void reconciler_free(struct reconciler *reconciler);

/* Asks for a reconcile soon, even during a backoff. */
void reconciler_touch(struct reconciler *reconciler, const char *key);
/* Asks for a reconcile after a delay, unless one is due earlier. Any reconcile clears it, so each reconcile
 * asks anew. */
void reconciler_touch_after(struct reconciler *reconciler, const char *key, int64_t delay_ms);
/* From within the key's reconcile. */
void reconciler_call(struct reconciler *reconciler, const char *key, struct kube_api *api,
                     const struct kube_request *request, reconcile_reply_fn *on_reply);
/* From a reply function, whose result it gives: backs off as after a failure, whatever the reply was. */
bool reconciler_back_off(struct reconciler *reconciler, const char *key);
