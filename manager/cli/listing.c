#include "manager/cli/listing.h"

#include <inttypes.h>

#include "manager/cli/yaml_writer.h"

static void print_name(const json_t *view)
{
    AUTO_FREE char *title = jx_get(view, "job") ? job_title(view) : xstrdup(object_name(view));
    print_line("%s", title);
}

bool listing_print_data(const struct cli *cli, const json_t *value)
{
    if (text_is(cli->output, "json")) {
        json_dumpf(value, stdout, JSON_INDENT(4));
        print_blank();
    } else if (text_is(cli->output, "yaml")) {
        AUTO_FREE char *text = yaml_write(value);
        (void)fputs(text, stdout);
    } else if (!text_is(cli->output, "name")) {
        return false;
    } else if (!jx_get(value, "items")) {
        print_name(value);
    } else {
        JX_EACH (jx_get(value, "items"), item) {
            print_name(item);
        }
    }
    return true;
}

static void print_table(const struct cli *cli, const struct listing *listing, const json_t *items)
{
    bool wide = text_is(cli->output, "wide");
    bool all = listing->namespaced && !cli->namespace;
    bool rare = false;
    JX_EACH (!wide && listing->rare_cell ? items : NULL, item) {
        rare = rare || listing->rare_cell(item);
    }
    AUTO_FREE char *headings = xasprintf("%s,%s,%s", all ? "NAMESPACE" : "", listing->headings,
                                         wide   ? listing->wide_headings
                                         : rare ? listing->rare_heading
                                                : "");
    struct table table = {0};
    table_head(&table, headings);
    JX_EACH (items, item) {
        if (all) {
            table_text(&table, object_namespace(item));
        }
        listing->row(cli, &table, item, wide);
        if (rare) {
            table_text(&table, listing->rare_cell(item));
        }
        table_end_row(&table);
    }
    table_print(&table);
}

bool listing_run(const struct cli *cli, const struct listing *listing, struct error *err)
{
    const char *namespace = listing->namespaced ? cli->namespace : NULL;
    const char *name = cli_argument(cli, 0);
    if (name && listing->namespaced && !namespace) {
        return error_set(err, ERROR_INVALID, "a name needs one namespace: use -n instead of -A");
    }
    json_auto_t *answer = remote_view(cli->manager, listing->resource, namespace, name, err);
    if (!answer) {
        return false;
    }
    json_auto_t *items = name ? json_pack("[O]", answer) : json_array();
    JX_EACH (jx_get(answer, "items"), item) {
        if (!listing->keep || listing->keep(item)) {
            json_array_append(items, item);
        }
    }
    jx_set(answer, "items", name ? NULL : json_incref(items));
    if (listing_print_data(cli, answer)) {
        return true;
    }
    if (json_array_size(items)) {
        print_table(cli, listing, items);
    } else if (namespace) {
        print_note("No resources found in %s namespace.", namespace);
    } else {
        print_note("No resources found");
    }
    return true;
}

void table_age(const struct cli *cli, struct table *table, const json_t *object)
{
    int64_t created_ms = timestamp_parse(jx_str(object, "metadata.creationTimestamp"));
    table_text(table, created_ms ? format_age((clock_wall_ms(loop_clock(cli->loop)) - created_ms) / 1000).text
                                 : NULL);
}

void table_room(struct table *table, const json_t *worker, const char *resource)
{
    if (!jx_get(worker, "total")) {
        table_text(table, NULL);
        return;
    }
    AUTO_FREE char *share = format_share(jx_get(worker, "free"), jx_get(worker, "total"), resource);
    table_text(table, text_or(share, "0/0"));
}

void table_report_age(struct table *table, const json_t *worker)
{
    int64_t seconds = jx_int(worker, "reportAgeSeconds", -1);
    table_cell(table, "%s%s", seconds < 0 ? "never" : format_age(seconds).text, seconds < 0 ? "" : " ago");
}

char *job_describe_queue(const json_t *job)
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

bool job_show(const struct cli *cli, void (*print)(const struct cli *cli, const json_t *job),
              struct error *err)
{
    json_auto_t *job = job_fetch(cli, err);
    if (job && !listing_print_data(cli, job)) {
        print(cli, job);
    }
    return job != NULL;
}
