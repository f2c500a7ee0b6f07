#include "manager/cli/job_pods.h"

#include <inttypes.h>

#include "manager/cli/local_pods.h"

/* A copy may have another name than its original. */
static void narrow_to_member(json_t *listed, const json_t *member)
{
    const char *uid = jx_str(member, "uid");
    json_t *parts = json_array();
    JX_EACH (jx_get(listed, "parts"), part) {
        if (!text_is(jx_str(part, "name"), jx_str(member, "part"))) {
            continue;
        }
        const json_t *pods = jx_get(part, "pods");
        json_t *pod = jx_find(pods, jx_str(part, "worker") ? "originalUID" : "uid", uid);
        if (!pod && json_array_size(pods)) {
            jx_set(part, "note", jx_textf("pod %s has not started", jx_str(member, "name")));
        }
        jx_set(part, "pods", json_pack("[O*]", pod));
        json_array_append(parts, part);
    }
    jx_set(listed, "parts", parts);
}

json_t *job_pods_fetch(const struct cli *cli, const json_t *job, int64_t attempt, struct error *err)
{
    AUTO_FREE char *query = attempt != -1 ? xasprintf("?attempt=%" PRId64, attempt) : xstrdup("");
    AUTO_FREE char *base = kube_path(READ_API, "jobviews/pods", cli->namespace, object_name(job));
    AUTO_FREE char *path = xasprintf("%s%s", base, query);
    json_t *listed = remote_view_at(cli->manager, path, err);
    if (jx_find(jx_get(listed, "parts"), "place", "Manager")) {
        local_pods_add(cli, jx_get(job, "job"), jx_get(listed, "parts"));
    }
    if (listed && jx_get(job, "member")) {
        narrow_to_member(listed, jx_get(job, "member"));
    }
    return listed;
}
