/* status: one job, and a HyperJob as a tree of its parts. */
#include <inttypes.h>

#include "manager/cli/listing.h"
#include "manager/cli/timeline.h"

static void add_field(struct table *table, const char *name, const char *value)
{
    if (value && *value) {
        table_cell(table, "%s:", name);
        table_text(table, value);
        table_end_row(table);
    }
}

static void table_pods(struct table *table, const json_t *part)
{
    int64_t unscheduled = jx_int(part, "pods.unscheduled", 0);
    if (!jx_get(part, "pods")) {
        table_text(table, NULL);
    } else if (unscheduled) {
        table_cell(table, "%" PRId64 " live, %" PRId64 " without a node", jx_int(part, "pods.live", 0),
                   unscheduled);
    } else {
        table_cell(table, "%" PRId64 " live", jx_int(part, "pods.live", 0));
    }
}

static void print_tree(const char *title, const json_t *parts)
{
    struct table table = {0};
    table_cell(&table, "%s", title);
    table_head(&table, "STATE,WORKER,PODS,REQUESTS,MESSAGE");
    JX_EACH (parts, part) {
        AUTO_FREE char *requests = format_resources(jx_get(part, "requests"));
        table_cell(&table, "%s %s", JX_INDEX(part) + 1 < json_array_size(parts) ? "├─" : "└─",
                   text_or(jx_str(part, "name"), jx_str(part, "workload")));
        table_state(&table, jx_str(part, "state"));
        table_text(&table, jx_str(part, "worker"));
        table_pods(&table, part);
        table_text(&table, requests);
        table_text(&table, text_or(jx_str(part, "headline"), jx_str(part, "message")));
        table_end_row(&table);
    }
    table_print(&table);
}

static void print_status(const struct cli *cli, const json_t *job)
{
    const json_t *part = jx_get(job, "parts.0");
    bool has_parts = jx_str(part, "name") || jx_get(job, "parts.1");
    AUTO_FREE char *title = job_title(job);
    AUTO_FREE char *queue = job_describe_queue(job);
    AUTO_FREE char *requests = format_resources(jx_get(job, "requests"));
    AUTO_FREE char *priority = xasprintf("%" PRId64, jx_int(job, "priority", 0));
    struct table table = {0};
    add_field(&table, "Job", title);
    add_field(&table, "Namespace", object_namespace(job));
    table_cell(&table, "State:");
    table_state(&table, jx_str(job, "state"));
    table_end_row(&table);
    add_field(&table, "Message", text_or(jx_str(job, "headline"), jx_str(job, "message")));
    if (jx_get(job, "progress") && !jx_get(job, "indexes")) {
        table_cell(&table, "Progress:");
        table_cell(&table, "%" PRId64 " of %" PRId64, jx_int(job, "progress.succeeded", 0),
                   jx_int(job, "progress.total", 0));
        table_end_row(&table);
    }
    if (jx_get(job, "indexes")) {
        table_cell(&table, "Indexes:");
        table_cell(&table, "%" PRId64 " succeeded, %" PRId64 " failed, of %" PRId64,
                   jx_int(job, "indexes.succeeded", 0), jx_int(job, "indexes.failed", 0),
                   jx_int(job, "indexes.total", 0));
        table_end_row(&table);
    }
    if (jx_int(job, "indexes.failedPods", 0)) {
        table_cell(&table, "Failed pods:");
        table_cell(&table, "%" PRId64, jx_int(job, "indexes.failedPods", 0));
        table_end_row(&table);
    }
    add_field(&table, "Submitter", jx_str(job, "submitter"));
    add_field(&table, "Queue", queue);
    add_field(&table, "Priority", priority);
    add_field(&table, "Requests", requests);
    table_cell(&table, "Age:");
    table_age(cli, &table, job);
    table_end_row(&table);
    if (!has_parts) {
        add_field(&table, "Worker", jx_str(part, "worker"));
        if (jx_get(part, "pods")) {
            table_cell(&table, "Pods:");
            table_pods(&table, part);
            table_end_row(&table);
        }
        add_field(&table, "Last eviction", jx_str(part, "lastEviction"));
        add_field(&table, "Workload", jx_str(part, "workload"));
    }
    table_print(&table);
    if (has_parts) {
        print_blank();
        print_tree(title, jx_get(job, "parts"));
    }
    if (!has_parts || timeline_is_eventful(job)) {
        timeline_print(cli, job);
    }
}

static bool run_status(const struct cli *cli, struct error *err)
{
    return job_show(cli, print_status, err);
}

const struct command status_command = {
    "status",
    "KIND/NAME",
    "Show one job, with its parts or replicas as a tree",
    .run = run_status,
    .traits = TAKES_NAMESPACE | TAKES_OUTPUT | NAMES_JOB,
    .min_arguments = 1,
    .max_arguments = 2,
};
