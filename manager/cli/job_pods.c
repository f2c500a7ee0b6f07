#include "manager/cli/job_pods.h"

#include <inttypes.h>

#include "manager/cli/local_pods.h"

json_t *job_pods_fetch(const struct cli *cli, const json_t *job, int64_t attempt, struct error *err)
{
    AUTO_FREE char *query = attempt ? xasprintf("?attempt=%" PRId64, attempt) : xstrdup("");
    AUTO_FREE char *base = kube_path(READ_API, "jobviews/pods", cli->namespace, object_name(job));
    AUTO_FREE char *path = xasprintf("%s%s", base, query);
    json_t *listed = remote_view_at(cli->manager, path, err);
    if (jx_find(jx_get(listed, "parts"), "place", "Manager")) {
        local_pods_add(cli, jx_get(job, "job"), jx_get(listed, "parts"));
    }
    return listed;
}
