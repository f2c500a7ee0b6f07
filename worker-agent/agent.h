/* The agent: waits for its Secret, observes its cluster, and carries the reports to the manager. */
#pragma once

#include "common/kube/client.h"

struct agent;

/* The client is borrowed. */
struct agent *agent_new(struct loop *loop, struct kube_client *client, const char *namespace);
void agent_free(struct agent *agent);
