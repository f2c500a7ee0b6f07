/* Text for a terminal. Messages come from other people's jobs and clusters, so control characters in them are
 * replaced. */
#pragma once

#include <stdio.h>

#include "common/base/jx.h"

void print_line(const char *format, ...) PRINTF_LIKE(1);
void print_blank(void);
/* On standard error. */
void print_note(const char *format, ...) PRINTF_LIKE(1);
/* False once standard output has failed, as when its reader has gone. */
bool print_flush(void);

/* Aligned columns. A zeroed table is empty. */
struct table {
    int indent;
    json_t *rows;
    json_t *row;
};
/* A row of comma-separated headings. */
void table_head(struct table *table, const char *headings);
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2);
/* NULL and "" show as "-". */
void table_text(struct table *table, const char *text);
/* A word such as Running or Failed, in the colour of its meaning. */
void table_state(struct table *table, const char *state);
/* An array of strings, joined by commas. */
void table_list(struct table *table, const json_t *texts);
void table_end_row(struct table *table);
/* Both leave the table empty. The first gives a new string. */
char *table_take(struct table *table, bool colour);
void table_print(struct table *table);
