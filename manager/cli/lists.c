/* clusters, queues and jobs. */
#include <inttypes.h>

#include "manager/cli/listing.h"

static void table_number(struct table *table, const json_t *object, const char *path)
{
    if (jx_get(object, path)) {
        table_cell(table, "%" PRId64, jx_int(object, path, 0));
    } else {
        table_text(table, NULL);
    }
}

static void cluster_row(UNUSED const struct cli *cli, struct table *table, const json_t *worker, bool wide)
{
    table_text(table, object_name(worker));
    table_state(table, jx_str(worker, "state"));
    table_room(table, worker, "gpu");
    table_room(table, worker, "cpu");
    table_number(table, worker, "jobs");
    table_report_age(table, worker);
    table_list(table, jx_get(worker, "gangSchedulers"));
    table_list(table, jx_get(worker, "kinds"));
    if (wide) {
        table_room(table, worker, "memory");
        table_number(table, worker, "nodes");
        table_text(table, jx_true(worker, "agent") ? "yes" : "no");
        table_text(table, jx_str(worker, "reason"));
    }
}

static bool run_clusters(const struct cli *cli, struct error *err)
{
    static const struct listing listing = {"workerviews", false,
                                           "NAME,STATE,GPU-FREE,CPU-FREE,JOBS,REPORT,GANGS,KINDS",
                                           "MEMORY-FREE,NODES,AGENT,REASON", cluster_row};
    return listing_run(cli, &listing, err);
}

const struct command clusters_command = {
    "clusters",
    "[NAME]",
    "List the workers, with their state, room and abilities",
    .run = run_clusters,
    .traits = TAKES_OUTPUT | NAMES_WORKER,
    .max_arguments = 1,
};

/* A new ResourceList of one field of its quota, over all flavors. */
static json_t *quota_sum(const json_t *queue, const char *field)
{
    json_auto_t *sum = json_object();
    JX_EACH (jx_get(queue, "quota"), row) {
        json_auto_t *list = json_pack("{sO*}", text_or(jx_str(row, "resource"), ""), jx_get(row, field));
        json_auto_t *amounts = amounts_parse(list, NULL);
        amounts_add(sum, amounts, 1);
    }
    return amounts_format(sum);
}

static void table_quota(struct table *table, const json_t *queue, const char *resource)
{
    json_auto_t *used = quota_sum(queue, "used");
    json_auto_t *nominal = quota_sum(queue, "nominal");
    AUTO_FREE char *share = format_share(used, nominal, resource);
    table_text(table, share);
}

/* NULL unless other LocalQueues use some of its ClusterQueue. Good until the next call. */
static const char *used_here(const json_t *queue)
{
    static char text[256];
    json_auto_t *here = quota_sum(queue, "usedHere");
    json_auto_t *used = quota_sum(queue, "used");
    AUTO_FREE char *words = format_resources(here);
    (void)snprintf(text, sizeof(text), "%s", words);
    return json_equal(here, used) ? NULL : text;
}

static void queue_row(UNUSED const struct cli *cli, struct table *table, const json_t *queue, bool wide)
{
    table_text(table, object_name(queue));
    table_text(table, jx_str(queue, "clusterQueue"));
    table_state(table, jx_str(queue, "state"));
    table_number(table, queue, "pending");
    table_number(table, queue, "admitted");
    table_quota(table, queue, "gpu");
    table_quota(table, queue, "cpu");
    table_list(table, jx_get(queue, "workers"));
    if (wide) {
        table_quota(table, queue, "memory");
        table_text(table, jx_str(queue, "cohort"));
        table_text(table, jx_str(queue, "reason"));
        table_text(table, used_here(queue));
    }
}

static bool run_queues(const struct cli *cli, struct error *err)
{
    static const struct listing listing = {
        "queueviews",
        true,
        "NAME,CLUSTERQUEUE,STATE,PENDING,ADMITTED,GPU-USED,CPU-USED,WORKERS",
        "MEMORY-USED,COHORT,REASON,USED-HERE",
        queue_row,
        .rare_heading = "USED-HERE",
        .rare_cell = used_here};
    return listing_run(cli, &listing, err);
}

const struct command queues_command = {
    "queues",
    "[NAME]",
    "List the LocalQueues, with their use of quota",
    "The jobs counted are the LocalQueue's own; the quota and its use are the whole ClusterQueue's.\n"
    "USED-HERE is the LocalQueue's own use, where others share that quota.",
    run_queues,
    TAKES_NAMESPACE | TAKES_ALL | TAKES_OUTPUT,
    .max_arguments = 1,
};

static struct {
    const char *queue;
    const char *worker;
    const char *state;
} only;

static bool job_is_wanted(const json_t *job)
{
    AUTO_FREE char *state = text_lower(text_or(jx_str(job, "state"), ""));
    AUTO_FREE char *wanted = text_lower(text_or(only.state, state));
    json_auto_t *states = jx_split(wanted);
    return jx_has(states, state) && (!only.queue || jx_is(job, "queue", only.queue)) &&
           (!only.worker || jx_has(jx_get(job, "workers"), only.worker));
}

static void job_row(const struct cli *cli, struct table *table, const json_t *job, bool wide)
{
    AUTO_FREE char *title = job_title(job);
    table_text(table, title);
    table_text(table, jx_str(job, "queue"));
    table_state(table, jx_str(job, "state"));
    table_number(table, job, "position");
    table_list(table, jx_get(job, "workers"));
    table_age(cli, table, job);
    if (wide) {
        AUTO_FREE char *requests = format_resources(jx_get(job, "requests"));
        table_number(table, job, "priority");
        table_text(table, requests);
        AUTO_FREE char *message = jx_get(job, "start")
                                      ? xasprintf("%s %s", text_or(jx_str(job, "start.message"), ""),
                                                  text_or(jx_str(job, "message"), ""))
                                      : NULL;
        table_text(table, text_or(message, jx_str(job, "message")));
    }
}

static const char *starts_by(const json_t *job)
{
    return jx_get(job, "start") ? text_or(jx_str(job, "start.by"), "unknown") : NULL;
}

static bool run_jobs(const struct cli *cli, struct error *err)
{
    static const struct listing listing = {"jobviews",
                                           true,
                                           "NAME,QUEUE,STATE,POSITION,WORKER,AGE",
                                           "PRIORITY,REQUESTS,MESSAGE",
                                           job_row,
                                           job_is_wanted,
                                           "STARTS-BY",
                                           starts_by};
    AUTO_FREE char *wanted = text_lower(text_or(only.state, ""));
    json_auto_t *states = jx_split(wanted);
    json_auto_t *known = jx_split("pending,held,starting,running,stopping,succeeded,failed");
    JX_EACH (states, state) {
        if (!jx_has(known, json_string_value(state))) {
            return error_set(
                err, ERROR_INVALID,
                "--state takes Pending, Held, Starting, Running, Stopping, Succeeded or Failed, not \"%s\"",
                json_string_value(state));
        }
    }
    return listing_run(cli, &listing, err);
}

static const struct flag job_flags[] = {
    {"queue", "NAME", "Only the jobs of this LocalQueue", .text = &only.queue},
    {"worker", "NAME", "Only the jobs on this worker", .text = &only.worker},
    {"state", "A,B", "Only the jobs in these states", .text = &only.state},
    {0},
};

const struct command jobs_command = {
    "jobs",
    NULL,
    "List the jobs of every kind, with their place in the queue and their worker",
    .run = run_jobs,
    .traits = TAKES_NAMESPACE | TAKES_ALL | TAKES_OUTPUT,
    .flags = job_flags,
};
