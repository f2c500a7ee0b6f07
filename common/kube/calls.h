/* One client's single requests, from kube_call() to their reply. Private to this library. */
#pragma once

#include "common/kube/client.h"
#include "common/kube/wire.h"

struct calls;

struct calls *calls_new(struct wire *wire, const struct clock *clock);
/* Stops using the wire. Calls that remain fail later, from the loop. */
void calls_close(struct calls *calls);
void calls_guard(struct calls *calls, struct write_guard guard);
struct kube_call *calls_add(struct calls *calls, const struct kube_request *request, kube_reply_fn *done,
                            void *arg);
void calls_fail_waiting(struct calls *calls, const char *why);
size_t calls_backlog(const struct calls *calls);
