/* usage: resource-hours, as a table, JSON, YAML or CSV. */
#include <string.h>

#include "manager/cli/csv.h"
#include "manager/cli/listing.h"

static const char *since;
static const char *until;
static const char *by;

static const char *const amounts[] = {"hours", "borrowedHours", "lostHours"};

static json_t *fetch_page(const struct cli *cli, const char *first, const char *last, struct error *err)
{
    AUTO_FREE char *collection = kube_path(READ_API, "usageviews", cli->namespace, NULL);
    AUTO_FREE char *from = text_url_escape(text_or(first, ""));
    AUTO_FREE char *to = text_url_escape(text_or(last, ""));
    AUTO_FREE char *keys = text_url_escape(by ? by : "namespace");
    AUTO_FREE char *path = xasprintf("%s?since=%s&until=%s&by=%s", collection, from, to, keys);
    json_t *page = remote_view_at(cli->manager, path, err);
    if (!page && err->code == ERROR_FORBIDDEN && !cli->namespace) {
        error_wrap(err, "-A needs the right in every namespace, so name yours with -n");
    }
    return page;
}

static int compare_rows(const void *a, const void *b)
{
    const json_t *other = *(const json_t *const *)b;
    JX_EACH_KEY (*(const json_t *const *)a, key, value) {
        int order =
            json_is_string(value) ? strcmp(json_string_value(value), text_or(jx_str(other, key), "")) : 0;
        if (order) {
            return order;
        }
    }
    return 0;
}

/* Each page is in order, but only by itself. A row's fields come in the order of the keys. */
static json_t *sorted(const json_t *items)
{
    AUTO_FREE json_t **rows = xcalloc(json_array_size(items) + 1, sizeof(json_t *));
    JX_EACH (items, item) {
        rows[JX_INDEX(item)] = item;
    }
    qsort(rows, json_array_size(items), sizeof(json_t *), compare_rows);
    json_t *ordered = json_array();
    for (size_t i = 0; rows[i]; i++) {
        json_array_append(ordered, rows[i]);
    }
    return ordered;
}

static json_t *fetch(const struct cli *cli, struct error *err)
{
    json_auto_t *list = fetch_page(cli, since, until, err);
    while (jx_str(list, "next")) {
        json_auto_t *page = fetch_page(cli, jx_str(list, "next"), jx_str(list, "until"), err);
        if (!page) {
            return NULL;
        }
        json_array_extend(jx_array(list, "items"), jx_get(page, "items"));
        jx_set(list, "next", jx_ref(jx_get(page, "next")));
    }
    if (list) {
        jx_set(list, "items", sorted(jx_get(list, "items")));
    }
    return json_incref(list);
}

static void print_csv(const json_t *keys, const json_t *items)
{
    AUTO_BUFFER line = {0};
    JX_EACH (keys, key) {
        buffer_join(&line, ",", "%s", json_string_value(key));
    }
    print_line("%s,%s,%s,%s", line.data, amounts[0], amounts[1], amounts[2]);
    JX_EACH (items, item) {
        AUTO_BUFFER row = {0};
        JX_EACH (keys, key) {
            const char *name = json_string_value(key);
            AUTO_FREE char *cell =
                text_is(name, "day") ? xstrdup(jx_str(item, name)) : csv_text(jx_str(item, name));
            buffer_printf(&row, "%s,", text_or(cell, ""));
        }
        for (size_t i = 0; i < COUNT_OF(amounts); i++) {
            AUTO_FREE char *cell = csv_number(json_number_value(jx_get(item, amounts[i])));
            buffer_printf(&row, "%s%s", i ? "," : "", cell);
        }
        print_line("%s", row.data);
    }
}

static void print_table(const json_t *keys, const json_t *items)
{
    struct table table = {0};
    AUTO_BUFFER headings = {0};
    JX_EACH (keys, key) {
        for (const char *letter = json_string_value(key); *letter; letter++) {
            buffer_printf(&headings, "%c", *letter - 'a' + 'A');
        }
        buffer_printf(&headings, ",");
    }
    buffer_printf(&headings, "HOURS,BORROWED,LOST");
    table_head(&table, headings.data);
    JX_EACH (items, item) {
        const char *resource = jx_str(item, "resource");
        bool in_bytes = text_is(resource, "memory") || text_is(resource, "ephemeral-storage") ||
                        text_starts(resource, "hugepages-");
        JX_EACH (keys, key) {
            table_text(&table, jx_str(item, json_string_value(key)));
        }
        for (size_t i = 0; i < COUNT_OF(amounts); i++) {
            double hours = json_number_value(jx_get(item, amounts[i])) / (in_bytes ? 1 << 30 : 1);
            table_cell(&table, "%s%.2f%s", hours > 0 && hours < 0.01 ? "<" : "",
                       hours > 0 && hours < 0.01 ? 0.01 : hours, in_bytes ? "Gi" : "");
        }
        table_end_row(&table);
    }
    table_print(&table);
}

static bool run(const struct cli *cli, struct error *err)
{
    json_auto_t *list = fetch(cli, err);
    if (!list) {
        return false;
    }
    if (jx_str(list, "warning")) {
        print_note("warning: %s", jx_str(list, "warning"));
    }
    json_auto_t *keys = json_array();
    json_array_extend(keys, jx_get(list, "by"));
    json_array_append_new(keys, json_string("resource"));
    if (text_is(cli->output, "csv")) {
        print_csv(keys, jx_get(list, "items"));
    } else if (cli->output) {
        listing_print_data(cli, list);
    } else if (jx_get(list, "items.0")) {
        print_table(keys, jx_get(list, "items"));
    } else {
        print_note("No usage found%s%s from %s to %s.", cli->namespace ? " in namespace " : "",
                   text_or(cli->namespace, ""), text_or(jx_str(list, "since"), ""),
                   text_or(jx_str(list, "until"), ""));
    }
    return true;
}

const struct command usage_command = {
    "usage",
    .summary = "Show the resource-hours that jobs have used",
    .details = "Days are whole and in UTC. BORROWED was beyond the queue's nominal quota, and LOST was "
               "undone by evictions.",
    .run = run,
    .traits = TAKES_NAMESPACE | TAKES_ALL | TAKES_OUTPUT,
    .flags =
        (const struct flag[]){
            {"since", "DAY",
             "The first day: a date, or a time ago such as 7d. Default: 30 days before the last",
             .text = &since},
            {"until", "DAY", "The last day, likewise. Default: today", .text = &until},
            {"by", "KEYS",
             "Any of namespace, queue, user, worker, flavor and day, with commas. Default: namespace",
             .text = &by},
            {0}},
    .formats = "csv,json,yaml",
};
