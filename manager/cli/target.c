/* From what the user typed to a job. */
#include <string.h>

#include "common/kinds/kind.h"
#include "manager/cli/listing.h"
#include "manager/hyperjob/parts/spec.h"

char *job_title(const json_t *view)
{
    AUTO_FREE char *kind = text_lower(text_or(jx_str(view, "job.kind"), "job"));
    return xasprintf("%s/%s", kind, text_or(jx_str(view, "job.name"), ""));
}

static const char *unabbreviated(const char *word)
{
    static const char *const short_names[][2] = {{"hj", HYPERJOB_KIND}, {"aw", "AppWrapper"}};
    for (size_t i = 0; i < COUNT_OF(short_names); i++) {
        if (!strcasecmp(word, short_names[i][0])) {
            return short_names[i][1];
        }
    }
    return word;
}

/* By its name, its plural or its short name, in any case. NULL for a kind that only the manager's
 * configuration knows. */
static const struct job_kind *kind_called(const char *word)
{
    static const struct job_kind hyperjob = {HYPERJOB_API, HYPERJOB_KIND, HYPERJOB_RESOURCE, "-"};
    word = unabbreviated(word);
    for (size_t i = 0; i <= kinds_count(); i++) {
        const struct job_kind *kind = i < kinds_count() ? kinds_at(i) : &hyperjob;
        if (kind->managed_by_path && (!strcasecmp(word, kind->name) || !strcasecmp(word, kind->resource))) {
            return kind;
        }
    }
    return NULL;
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
    const struct job_kind *kind = kind_called(word);
    AUTO_FREE char *lower = text_lower(kind ? kind->name : word);
    return xasprintf("%s.%s", lower, name);
}

static void explain_absence(const struct cli *cli, const char *view_name, struct error *err)
{
    AUTO_FREE char *word = xstrndup(view_name, strcspn(view_name, "."));
    const char *name = view_name + strlen(word) + 1;
    const struct job_kind *kind = kind_called(word);
    json_auto_t *job =
        kind ? remote_get(cli->manager, kind->api_version, kind->resource, cli->namespace, name, NULL) : NULL;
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
        !object_label(job, LABEL_QUEUE)
            ? "it names no queue; submit it with the label " LABEL_QUEUE
            : text_or(jx_str(last, "message"),
                      "it has no Workload; it has ended, or the manager leaves its kind or namespace alone");
    error_set(err, ERROR_NOT_FOUND, "%s/%s is not queued: %s", word, name, reason);
}

json_t *job_fetch(const struct cli *cli, struct error *err)
{
    AUTO_FREE char *name = job_resolve(cli, err);
    json_t *view = name ? remote_view(cli->manager, "jobviews", cli->namespace, name, err) : NULL;
    if (name && !view && err->code == ERROR_NOT_FOUND) {
        explain_absence(cli, name, err);
    }
    return view;
}
