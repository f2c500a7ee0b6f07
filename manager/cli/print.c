#include "manager/cli/print.h"

#include <string.h>
#include <unistd.h>

enum {
    COLUMN_GAP = 3
};

static char *harmless(const char *format, va_list args) __attribute__((format(printf, 1, 0)));
static char *harmless(const char *format, va_list args)
{
    char *text = xvasprintf(format, args);
    text_repair_utf8(text);
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (*at == 0xc2 && at[1] < 0xa0) { /* U+0080 to U+009F are controls too. */
            at[0] = at[1] = ' ';
        } else if (*at < ' ' || *at == 0x7f) {
            *at = ' ';
        }
    }
    return text;
}

void print_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = harmless(format, args);
    va_end(args);
    (void)puts(text);
}

void print_blank(void)
{
    (void)putchar('\n');
}

void print_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = harmless(format, args);
    va_end(args);
    print_flush();
    (void)fprintf(stderr, "%s\n", text);
}

bool print_flush(void)
{
    return fflush(stdout) == 0 && !ferror(stdout);
}

static bool print_in_colour(void)
{
    return isatty(STDOUT_FILENO) && !text_or(getenv("NO_COLOR"), NULL) && !text_is(getenv("TERM"), "dumb");
}

void table_cell(struct table *table, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = harmless(format, args);
    va_end(args);
    table->row = table->row ? table->row : json_array();
    json_array_append_new(table->row, json_pack("{ss}", "text", text));
}

void table_text(struct table *table, const char *text)
{
    table_cell(table, "%s", text_or(text, "-"));
}

void table_state(struct table *table, const char *state)
{
    static const struct {
        int colour;
        const char *states;
    } meanings[] = {
        {32, " Active Running Succeeded ok "},
        {31, " Failed Unreachable Unregistered Inactive FAIL "},
        {33, " Pending Held Starting Stopping Cordoned Draining Stale Leaving warn "},
    };
    table_text(table, state);
    AUTO_FREE char *word = xasprintf(" %s ", text_or(state, "-"));
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (strstr(meanings[i].states, word)) {
            jx_set(json_array_get(table->row, json_array_size(table->row) - 1), "colour",
                   json_integer(meanings[i].colour));
        }
    }
}

void table_list(struct table *table, const json_t *texts)
{
    AUTO_BUFFER joined = {0};
    JX_EACH (texts, text) {
        buffer_join(&joined, ",", "%s", text_or(json_string_value(text), ""));
    }
    table_text(table, joined.data);
}

void table_end_row(struct table *table)
{
    table->rows = table->rows ? table->rows : json_array();
    json_array_append_new(table->rows, table->row);
    table->row = NULL;
}

void table_head(struct table *table, const char *headings)
{
    json_auto_t *words = jx_split(headings);
    JX_EACH (words, word) {
        table_text(table, json_string_value(word));
    }
    table_end_row(table);
}

static int width_of(const json_t *cell)
{
    int width = 0;
    for (const char *at = jx_str(cell, "text"); *at; at++) {
        width += ((unsigned char)*at & 0xc0) != 0x80;
    }
    return width;
}

char *table_take(struct table *table, bool colour)
{
    size_t columns = 1;
    JX_EACH (table->rows, row) {
        columns = json_array_size(row) > columns ? json_array_size(row) : columns;
    }
    AUTO_FREE int *widths = xcalloc(columns, sizeof(int));
    JX_EACH (table->rows, row) {
        /* A row's last cell may run on. */
        for (size_t i = 0; i + 1 < json_array_size(row); i++) {
            int width = width_of(json_array_get(row, i));
            widths[i] = width > widths[i] ? width : widths[i];
        }
    }
    struct buffer out = {0};
    JX_EACH (table->rows, row) {
        int padding = table->indent;
        JX_EACH (row, cell) {
            int code = colour ? (int)jx_int(cell, "colour", 0) : 0;
            if (code) {
                buffer_printf(&out, "%*s\033[%dm%s\033[0m", padding, "", code, jx_str(cell, "text"));
            } else if (*jx_str(cell, "text")) {
                buffer_printf(&out, "%*s%s", padding, "", jx_str(cell, "text"));
            }
            padding =
                (*jx_str(cell, "text") ? 0 : padding) + widths[JX_INDEX(cell)] - width_of(cell) + COLUMN_GAP;
        }
        buffer_add(&out, "\n", 1);
    }
    json_decref(table->rows);
    table->rows = NULL;
    return buffer_take(&out);
}

void table_print(struct table *table)
{
    AUTO_FREE char *text = table_take(table, print_in_colour());
    (void)fputs(text, stdout);
}
