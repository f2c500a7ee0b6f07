/* pods: a job's Pods, on all its workers. */
#include <inttypes.h>

#include "manager/cli/job_pods.h"
#include "manager/cli/listing.h"

static struct pod_choice choice;
static int64_t attempt = -1;

static void add_row(const struct cli *cli, struct table *table, const json_t *pod, bool has_parts)
{
    size_t ready = 0;
    int64_t restarts = 0;
    json_auto_t *names = json_array();
    JX_EACH (jx_get(pod, "containers"), container) {
        restarts += jx_int(container, "restarts", 0);
        if (!jx_true(container, "init")) {
            ready += jx_true(container, "ready");
            json_array_append(names, jx_get(container, "name"));
        }
    }
    json_auto_t *dated = json_pack("{s{sO*}}", "metadata", "creationTimestamp", jx_get(pod, "created"));
    table_text(table, jx_str(pod, "name"));
    if (has_parts) {
        table_text(table, jx_str(pod, "part"));
    }
    table_text(table, jx_str(pod, "worker"));
    table_cell(table, "%zu/%zu", ready, json_array_size(names));
    table_state(table, job_pod_status(pod));
    table_cell(table, "%" PRId64, restarts);
    table_age(cli, table, dated);
    if (text_is(cli->output, "wide")) {
        table_text(table, jx_str(pod, "ip"));
        table_text(table, jx_str(pod, "node"));
        table_list(table, names);
    }
    table_end_row(table);
}

static void print_pods(const struct cli *cli, const json_t *pods)
{
    if (text_is(cli->output, "name")) {
        JX_EACH (pods, pod) {
            print_line("%s", text_or(jx_str(pod, "name"), ""));
        }
        return;
    }
    json_auto_t *list = json_pack("{sO}", "items", pods);
    if (listing_print_data(cli, list) || !json_array_size(pods)) {
        return;
    }
    bool has_parts = false;
    JX_EACH (pods, pod) {
        has_parts |= jx_str(pod, "part") && !jx_is(pod, "name", jx_str(pod, "part"));
    }
    AUTO_FREE char *headings =
        xasprintf("NAME,%s,WORKER,READY,STATUS,RESTARTS,AGE,%s", has_parts ? "PART" : "",
                  text_is(cli->output, "wide") ? "IP,NODE,CONTAINERS" : "");
    struct table table = {0};
    table_head(&table, headings);
    JX_EACH (pods, pod) {
        add_row(cli, &table, pod, has_parts);
    }
    table_print(&table);
}

static bool run_pods(const struct cli *cli, struct error *err)
{
    json_auto_t *job = job_fetch(cli, err);
    json_auto_t *listed = job ? job_pods_fetch(cli, job, attempt, err) : NULL;
    if (!listed) {
        return false;
    }
    AUTO_FREE char *title = job_title(job);
    json_auto_t *pods = job_pods_choose(listed, &choice, err);
    if (!pods) {
        return error_wrap(err, "%s", title);
    }
    print_pods(cli, pods);
    print_flush();
    bool whole = true;
    JX_EACH (jx_get(listed, "parts"), part) {
        const char *error = jx_str(part, "error");
        if ((error || jx_str(part, "note")) && (!choice.part || jx_is(part, "name", choice.part))) {
            print_note("%s%s: %s", error ? "error: " : "", text_or(jx_str(part, "name"), title),
                       text_or(error, jx_str(part, "note")));
            whole &= !error;
        }
    }
    *err = (struct error){0};
    return whole;
}

static const struct flag flags[] = {
    PART_FLAG(choice.part),
    ATTEMPT_FLAG(attempt),
    {0},
};

const struct command pods_command = {
    "pods",
    "KIND/NAME",
    "List a job's pods, on all its workers",
    "They come through the manager, so no access to a worker is needed.",
    run_pods,
    TAKES_NAMESPACE | TAKES_OUTPUT | NAMES_JOB,
    1,
    2,
    flags,
};
