#include "manager/cli/timeline.h"

#include <inttypes.h>

#include "manager/cli/listing.h"

static bool is_eventful(const json_t *part)
{
    return (jx_get(part, "attempts.0") && jx_get(part, "evictions")) ||
           jx_get(part, "attempts.0.failedPods") || jx_get(part, "failedPods") ||
           jx_is(part, "state", "Stopping");
}

bool timeline_is_eventful(const json_t *job)
{
    JX_EACH (jx_get(job, "parts"), part) {
        if (is_eventful(part)) {
            return true;
        }
    }
    return false;
}

static void table_attempt(struct table *table, const json_t *part, const json_t *attempt)
{
    const char *name = jx_str(part, "name");
    if (attempt == part) {
        table_text(table, name);
        return;
    }
    AUTO_FREE char *through =
        jx_get(attempt, "through") ? xasprintf("-%" PRId64, jx_int(attempt, "through", 0)) : NULL;
    table_cell(table, "%s%s%" PRId64 "%s", text_or(name, ""), name ? " #" : "", jx_int(attempt, "attempt", 0),
               text_or(through, ""));
}

static void table_ago(struct table *table, const char *time, int64_t now_ms)
{
    AUTO_FREE char *ago =
        time ? xasprintf("%s ago", format_age((now_ms - timestamp_parse(time)) / 1000).text) : NULL;
    table_text(table, ago);
}

static void add_attempt(struct table *table, const json_t *job, const json_t *part, const json_t *attempt,
                        int64_t now_ms)
{
    int64_t placed_ms = timestamp_parse(jx_str(attempt, "placed"));
    int64_t ended_ms = jx_get(attempt, "ended") ? timestamp_parse(jx_str(attempt, "ended")) : now_ms;
    table_attempt(table, part, attempt);
    table_text(table, jx_str(attempt, "worker"));
    table_ago(table, jx_str(attempt, "placed"), now_ms);
    table_text(table, placed_ms ? format_age((ended_ms - placed_ms) / 1000).text : NULL);
    if (jx_get(job, "progress") && !jx_str(part, "name")) {
        bool is_present = jx_int(attempt, "attempt", 0) > jx_int(part, "evictions", 0);
        table_cell(table, "%" PRId64 " of %" PRId64,
                   jx_int(is_present ? jx_get(job, "progress") : attempt, "succeeded", 0),
                   jx_int(job, "progress.total", 0));
    }
    table_text(table, jx_str(attempt, "outcome"));
    table_end_row(table);
}

static void add_failures(struct table *table, const json_t *part, const json_t *attempt, int64_t now_ms)
{
    JX_EACH (jx_get(attempt, "failedPods"), pod) {
        AUTO_FREE char *code =
            jx_get(pod, "exitCode") ? xasprintf("%" PRId64, jx_int(pod, "exitCode", 0)) : NULL;
        table_text(table, jx_str(pod, "pod"));
        table_attempt(table, part, attempt);
        table_text(table, jx_str(pod, "node"));
        table_text(table, jx_str(pod, "container"));
        table_ago(table, jx_str(pod, "at"), now_ms);
        table_text(table, code);
        table_text(table, jx_str(pod, "reason"));
        table_end_row(table);
    }
    if (jx_get(attempt, "failedPodCount")) {
        table_cell(table, "and %" PRId64 " more",
                   jx_int(attempt, "failedPodCount", 0) -
                       (int64_t)json_array_size(jx_get(attempt, "failedPods")));
        table_attempt(table, part, attempt);
        table_end_row(table);
    }
}

static void print_unless_empty(struct table *table)
{
    if (json_array_size(table->rows) > 1) {
        print_blank();
        table_print(table);
    } else {
        free(table_take(table, false));
    }
}

void timeline_print(const struct cli *cli, const json_t *job)
{
    int64_t now_ms = clock_wall_ms(loop_clock(cli->loop));
    struct table attempts = {.indent = 2};
    struct table failures = {.indent = 2};
    table_head(&attempts, jx_get(job, "progress") && !jx_str(job, "parts.0.name")
                              ? "ATTEMPT,WORKER,PLACED,LASTED,PROGRESS,OUTCOME"
                              : "ATTEMPT,WORKER,PLACED,LASTED,OUTCOME");
    table_head(&failures, "FAILED-POD,ATTEMPT,NODE,CONTAINER,WHEN,EXIT-CODE,REASON");
    JX_EACH (jx_get(job, "parts"), part) {
        JX_EACH (!jx_str(part, "name") || is_eventful(part) ? jx_get(part, "attempts") : NULL, attempt) {
            add_attempt(&attempts, job, part, attempt, now_ms);
            add_failures(&failures, part, attempt, now_ms);
        }
        /* A split Job's are by worker. */
        add_failures(&failures, part, part, now_ms);
    }
    print_unless_empty(&attempts);
    print_unless_empty(&failures);
}
