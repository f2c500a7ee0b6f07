/* why: what a job waits for, or what its pods are stuck on. */
#include <inttypes.h>

#include "manager/cli/listing.h"
#include "manager/cli/timeline.h"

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

static void print_reasons(const json_t *part)
{
    JX_EACH (jx_get(part, "reasons"), reason) {
        print_line("  %s", text_or(json_string_value(reason), ""));
    }
}

static void print_obstacles(const json_t *job, const json_t *part)
{
    AUTO_FREE char *queue = job_describe_queue(job);
    print_blank();
    print_line("Queue %s", queue);
    print_reasons(part);
    if (jx_get(part, "why.workers.0")) {
        print_blank();
        print_workers(jx_get(part, "why.workers"));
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
    const char *message = text_or(jx_str(view, "headline"), jx_str(view, "message"));
    print_line("%s is %s%s%s%s%s", subject, text_or(jx_str(view, "state"), "?"), worker ? " on " : "",
               text_or(worker, ""), message ? ": " : "", text_or(message, ""));
}

static void print_why(const struct cli *cli, const json_t *job)
{
    AUTO_FREE char *title = job_title(job);
    const json_t *explained = NULL;
    if (jx_str(job, "parts.0.name")) {
        print_headline(title, job);
    }
    JX_EACH (jx_get(job, "parts"), part) {
        const char *name = jx_str(part, "name");
        if (jx_get(job, "replicas") && !jx_get(job, "member") && jx_is(part, "state", "Running") &&
            !jx_get(part, "problems.0")) {
            continue;
        }
        AUTO_FREE char *subject = !name ? xstrdup(title)
                                  : !jx_get(job, "indexes")
                                      ? xasprintf("%s %s", jx_get(job, "replicas") ? "Replica" : "Part", name)
                                      : xstrdup(jx_str(part, "worker") ? "A share" : "The rest");
        if (name) {
            print_blank();
        }
        print_headline(subject, part);
        /* Parts mostly wait for the same reasons, which are given once. */
        bool repeats = jx_get(part, "why") && jx_same_at(part, explained, "why") &&
                       jx_same_at(part, explained, "reasons");
        if (jx_get(part, "why") && !repeats) {
            explained = part;
            print_obstacles(job, part);
        } else if (!repeats) {
            print_reasons(part);
        }
        if (jx_get(part, "problems.0")) {
            print_problems(jx_get(part, "problems"));
        }
    }
    if (timeline_is_eventful(job)) {
        timeline_print(cli, job);
    }
}

static bool run_why(const struct cli *cli, struct error *err)
{
    return job_show(cli, print_why, err);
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
