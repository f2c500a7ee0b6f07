/* What the commands that show views share. */
#pragma once

#include "manager/cli/command.h"
#include "manager/cli/format.h"
#include "manager/cli/print.h"

/* Prints a view or a list as -o json, yaml or name asks. False if a table is wanted instead. */
bool listing_print_data(const struct cli *cli, const json_t *value);

struct listing {
    const char *resource;
    bool namespaced;
    const char *headings;
    const char *wide_headings;
    /* Adds the cells of one item, without the namespace. */
    void (*row)(const struct cli *cli, struct table *table, const json_t *item, bool wide);
    bool (*keep)(const json_t *item); /* Optional. */
    /* Optional: a last column, which a table that is not wide has only if this gives text for some item. */
    const char *rare_heading;
    const char *(*rare_cell)(const json_t *item);
};
/* Shows the item that the first argument names, or all. */
bool listing_run(const struct cli *cli, const struct listing *listing, struct error *err);

void table_age(const struct cli *cli, struct table *table, const json_t *object);
/* Of a worker, or a brief of one: "free/total" of a resource as resources_amount() names it, and its report's
 * age. */
void table_room(struct table *table, const json_t *worker, const char *resource);
void table_report_age(struct table *table, const json_t *worker);

/* "rayjob/train" for a JobView. A new string. */
char *job_title(const json_t *view);
/* The JobView that the arguments mean: KIND/NAME, KIND NAME, or a NAME that only one job has. For a job that
 * exists but has none, the error says what is known of it. For one Pod of a larger job, it is that job's view
 * with a `member`. */
json_t *job_fetch(const struct cli *cli, struct error *err);
/* Fetches that view, and prints it as -o asks or else with `print`. */
bool job_show(const struct cli *cli, void (*print)(const struct cli *cli, const json_t *job),
              struct error *err);
/* A JobView's queue, with its place in line. A new string. */
char *job_describe_queue(const json_t *job);
