/* status and why. */
#include <inttypes.h>

#include "manager/cli/listing.h"

static void add_field(struct table *table, const char *name, const char *value)
{
    if (value && *value) {
        table_cell(table, "%s:", name);
        table_text(table, value);
        table_end_row(table);
    }
}

static char *describe_queue(const json_t *job)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s", text_or(jx_str(job, "queue"), "none"));
    if (jx_get(job, "position")) {
        buffer_printf(&text, ", position %" PRId64 " in ClusterQueue %s", jx_int(job, "position", 0),
                      text_or(jx_str(job, "clusterQueue"), ""));
    } else if (jx_str(job, "clusterQueue")) {
        buffer_printf(&text, ", of ClusterQueue %s", jx_str(job, "clusterQueue"));
    }
    return buffer_take(&text);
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
        table_text(&table, jx_str(part, "message"));
        table_end_row(&table);
    }
    table_print(&table);
}

static void print_status(const struct cli *cli, const json_t *job)
{
    const json_t *part = jx_get(job, "parts.0");
    bool has_parts = jx_str(part, "name") || jx_get(job, "parts.1");
    AUTO_FREE char *title = job_title(job);
    AUTO_FREE char *queue = describe_queue(job);
    AUTO_FREE char *requests = format_resources(jx_get(job, "requests"));
    AUTO_FREE char *priority = xasprintf("%" PRId64, jx_int(job, "priority", 0));
    struct table table = {0};
    add_field(&table, "Job", title);
    add_field(&table, "Namespace", object_namespace(job));
    table_cell(&table, "State:");
    table_state(&table, jx_str(job, "state"));
    table_end_row(&table);
    add_field(&table, "Message", jx_str(job, "message"));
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
}

static bool show_job(const struct cli *cli, void (*print)(const struct cli *cli, const json_t *job),
                     struct error *err)
{
    json_auto_t *job = job_fetch(cli, err);
    if (job && !listing_print_data(cli, job)) {
        print(cli, job);
    }
    return job != NULL;
}

static bool run_status(const struct cli *cli, struct error *err)
{
    return show_job(cli, print_status, err);
}

const struct command status_command = {
    "status",
    "KIND/NAME",
    "Show one job; a HyperJob as a tree of its parts",
    .run = run_status,
    .traits = TAKES_NAMESPACE | TAKES_OUTPUT | NAMES_JOB,
    .min_arguments = 1,
    .max_arguments = 2,
};

static void print_workers(const json_t *workers)
{
    struct table table = {.indent = 2};
    table_head(&table, "WORKER,STATE,GPU-FREE,CPU-FREE,MEMORY-FREE,REPORT,OBSTACLE");
    JX_EACH (workers, worker) {
        table_text(&table, jx_str(worker, "name"));
        table_state(&table, jx_str(worker, "state"));
        table_room(&table, worker, "gpu");
        table_room(&table, worker, "cpu");
        table_room(&table, worker, "memory");
        table_report_age(&table, worker);
        table_text(&table, jx_str(worker, "reason"));
        table_end_row(&table);
    }
    table_print(&table);
}

static void print_obstacles(const json_t *job, const json_t *why)
{
    AUTO_FREE char *queue = describe_queue(job);
    print_blank();
    print_line("Queue %s", queue);
    JX_EACH (jx_get(why, "quota"), lack) {
        print_line("  %s", text_or(json_string_value(lack), ""));
    }
    JX_EACH (jx_get(why, "checks"), check) {
        print_line("  AdmissionCheck %s is %s. %s", text_or(jx_str(check, "name"), ""),
                   text_or(jx_str(check, "state"), ""), text_or(jx_str(check, "message"), ""));
    }
    if (jx_get(why, "workers.0")) {
        print_blank();
        print_workers(jx_get(why, "workers"));
    }
}

static void print_problems(const json_t *problems)
{
    struct table table = {.indent = 2};
    table_head(&table, "PROBLEM,PODS,SUCH-AS,MESSAGE");
    JX_EACH (problems, problem) {
        table_text(&table, jx_str(problem, "reason"));
        table_cell(&table, "%" PRId64, jx_int(problem, "count", 1));
        table_text(&table, jx_str(problem, "pod"));
        table_text(&table, jx_str(problem, "message"));
        table_end_row(&table);
    }
    print_blank();
    table_print(&table);
}

static void print_headline(const char *subject, const json_t *view)
{
    const char *worker = jx_str(view, "worker");
    const char *message = jx_str(view, "message");
    print_line("%s is %s%s%s%s%s", subject, text_or(jx_str(view, "state"), "?"), worker ? " on " : "",
               text_or(worker, ""), message ? ": " : "", text_or(message, ""));
}

static void print_why(UNUSED const struct cli *cli, const json_t *job)
{
    AUTO_FREE char *title = job_title(job);
    const json_t *explained = NULL;
    if (jx_str(job, "parts.0.name")) {
        print_headline(title, job);
    }
    JX_EACH (jx_get(job, "parts"), part) {
        const char *name = jx_str(part, "name");
        AUTO_FREE char *subject = name ? xasprintf("Part %s", name) : xstrdup(title);
        if (name) {
            print_blank();
        }
        print_headline(subject, part);
        if (jx_get(part, "evictions")) {
            print_line("Evictions so far: %" PRId64 ". %s", jx_int(part, "evictions", 0),
                       text_or(jx_str(part, "lastEviction"), ""));
        }
        if (jx_get(part, "why") && !json_equal(jx_get(part, "why"), explained)) {
            explained = jx_get(part, "why");
            print_obstacles(job, explained);
        }
        if (jx_get(part, "problems.0")) {
            print_problems(jx_get(part, "problems"));
        }
    }
}

static bool run_why(const struct cli *cli, struct error *err)
{
    return show_job(cli, print_why, err);
}

const struct command why_command = {
    "why",
    "KIND/NAME",
    "Say what a job waits for, or what its pods are stuck on",
    .run = run_why,
    .traits = TAKES_NAMESPACE | TAKES_OUTPUT | NAMES_JOB,
    .min_arguments = 1,
    .max_arguments = 2,
};
