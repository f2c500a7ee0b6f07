/* From what the user typed to a job. */
#include <string.h>

#include "common/kinds/pod.h"
#include "common/kinds/serving.h"
#include "manager/cli/listing.h"
#include "manager/cli/pod_parent.h"
#include "manager/hyperjob/parts/spec.h"
#include "manager/workload/job_reference.h"

char *job_title(const json_t *view)
{
    AUTO_FREE char *kind = text_lower(text_or(jx_str(view, "job.kind"), "job"));
    return xasprintf("%s/%s", kind, text_or(jx_str(view, "job.name"), ""));
}

static const char *unabbreviated(const char *word)
{
    static const char *const short_names[][2] = {
        {"hj", HYPERJOB_KIND},        {"aw", "AppWrapper"},   {"po", "Pod"},
        {"deploy", "Deployment"},     {"sts", "StatefulSet"}, {"lws", "LeaderWorkerSet"},
        {"podgroups", POD_GROUP_KIND}};
    for (size_t i = 0; i < COUNT_OF(short_names); i++) {
        if (!strcasecmp(word, short_names[i][0])) {
            return short_names[i][1];
        }
    }
    return word;
}

struct named_kind {
    const char *api_version;
    const char *name;
    const char
        *resource; /* NULL for a pod group, and for a kind that only the manager's configuration knows. */
};

static bool is_called(const char *word, const char *name, const char *resource)
{
    return !strcasecmp(word, name) || !strcasecmp(word, resource);
}

/* By its name, its plural or its short name, in any case. */
static struct named_kind kind_called(const char *word)
{
    word = unabbreviated(word);
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        if ((kind->managed_by_path || kind == &pod_kind) && is_called(word, kind->name, kind->resource)) {
            return (struct named_kind){kind->api_version, kind->name, kind->resource};
        }
    }
    for (const struct serving_kind *const *kind = serving_kinds; *kind; kind++) {
        if (is_called(word, (*kind)->name, (*kind)->resource)) {
            return (struct named_kind){(*kind)->api_version, (*kind)->name, (*kind)->resource};
        }
    }
    return is_called(word, HYPERJOB_KIND, HYPERJOB_RESOURCE)
               ? (struct named_kind){HYPERJOB_API, HYPERJOB_KIND, HYPERJOB_RESOURCE}
               : (struct named_kind){.name = word};
}

static char *only_job_called(const struct cli *cli, const char *name, struct error *err)
{
    json_auto_t *list = remote_view(cli->manager, "jobviews", cli->namespace, NULL, err);
    const char *found = NULL;
    JX_EACH (jx_get(list, "items"), view) {
        if (jx_is(view, "job.name", name) && found) {
            error_set(err, ERROR_INVALID, "jobs of several kinds are called %s: write KIND/%s", name, name);
            return NULL;
        }
        found = jx_is(view, "job.name", name) ? object_name(view) : found;
    }
    return !list ? NULL : found ? xstrdup(found) : xasprintf("job.%s", name);
}

/* The new name of the JobView that the arguments mean. */
static char *job_resolve(const struct cli *cli, struct error *err)
{
    const char *first = cli_argument(cli, 0);
    const char *slash = strchr(first, '/');
    const char *name = slash ? slash + 1 : text_or(cli_argument(cli, 1), first);
    if (!text_is_dns_subdomain(name) || slash == first || (slash && cli_argument(cli, 1))) {
        error_set(err, ERROR_INVALID, "name one job as KIND/NAME, such as job/train or hyperjob/llm");
        return NULL;
    }
    if (name == first) {
        return only_job_called(cli, name, err);
    }
    AUTO_FREE char *word = xstrndup(first, strcspn(first, "./"));
    AUTO_FREE char *lower = text_lower(kind_called(word).name);
    return xasprintf("%s.%s", lower, name);
}

static void explain_absence(const struct cli *cli, const char *view_name, struct error *err)
{
    AUTO_FREE char *word = xstrndup(view_name, strcspn(view_name, "."));
    const char *name = view_name + strlen(word) + 1;
    struct named_kind kind = kind_called(word);
    json_auto_t *job =
        kind.resource ? remote_get(cli->manager, kind.api_version, kind.resource, cli->namespace, name, NULL)
                      : NULL;
    if (!job) {
        error_set(err, ERROR_NOT_FOUND, "%s/%s not found in namespace %s", word, name, cli->namespace);
        return;
    }
    AUTO_FREE char *events = kube_path("v1", "events", cli->namespace, NULL);
    AUTO_FREE char *path = xasprintf("%s?fieldSelector=involvedObject.uid%%3D%s", events, object_uid(job));
    json_auto_t *list =
        remote_call(cli->manager, &(struct kube_request){.method = "GET", .path = path}, NULL);
    const json_t *last = NULL;
    JX_EACH (jx_get(list, "items"), event) {
        if (timestamp_parse(jx_str(event, "lastTimestamp")) >=
            timestamp_parse(jx_str(last, "lastTimestamp"))) {
            last = event;
        }
    }
    const char *reason =
        !object_label(job, LABEL_QUEUE) ? "it names no queue; submit it with the label " LABEL_QUEUE
        : serving_kind_of(job) && !jx_int(job, "spec.replicas", 1)
            ? "it has no replicas"
            : text_or(jx_str(last, "message"),
                      "it has no Workload; it has ended, or the manager leaves its kind or namespace alone");
    error_set(err, ERROR_NOT_FOUND, "%s/%s is not queued: %s", word, name, reason);
}

/* A Pod that has no view of its own stands for its parent, narrowed to that Pod and its part. */
static json_t *fetch_parent(const struct cli *cli, const char *pod_name)
{
    struct error ignored = {0};
    json_auto_t *pod = remote_get(cli->manager, "v1", "pods", cli->namespace, pod_name, NULL);
    AUTO_FREE char *name = pod_parent_view(pod);
    json_t *view = name ? remote_view(cli->manager, "jobviews", cli->namespace, name, &ignored) : NULL;
    AUTO_FREE char *part_name = pod_part_name(pod);
    json_t *part = part_name ? jx_find(jx_get(view, "parts"), "name", part_name) : NULL;
    if (part) {
        jx_set(view, "parts", json_pack("[O]", part));
    }
    if (view) {
        jx_set(view, "member",
               json_pack("{ss ss ss*}", "name", pod_name, "uid", object_uid(pod), "part", part_name));
    }
    return view;
}

json_t *job_fetch(const struct cli *cli, struct error *err)
{
    AUTO_FREE char *name = job_resolve(cli, err);
    json_t *view = name ? remote_view(cli->manager, "jobviews", cli->namespace, name, err) : NULL;
    if (!view && text_starts(name, "pod.") && err->code == ERROR_NOT_FOUND) {
        view = fetch_parent(cli, name + strlen("pod."));
    }
    if (name && !view && err->code == ERROR_NOT_FOUND) {
        explain_absence(cli, name, err);
    }
    return view;
}
