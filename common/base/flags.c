#include "common/base/flags.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/timestamp.h"

static const struct flag *find_flag(const struct command_line *line, const char *name, char letter)
{
    for (size_t i = 0; i < line->count; i++) {
        if (name ? text_is(line->flags[i].name, name) : letter && line->flags[i].letter == letter) {
            return &line->flags[i];
        }
    }
    return NULL;
}

static bool assign(const struct flag *flag, const char *value, struct error *err)
{
    const char *wanted = NULL;
    if (flag->given) {
        *flag->given = true;
    }
    if (flag->text) {
        *flag->text = value;
    } else if (flag->list) {
        json_auto_t *items = jx_split(value);
        json_array_extend(flag->list, items);
    } else if (flag->on) {
        *flag->on = text_is(value, "true");
        wanted = *flag->on || text_is(value, "false") ? NULL : "true or false";
    } else if (flag->number) {
        wanted = text_to_int(value, flag->number) ? NULL : "a whole number";
    } else {
        wanted = duration_parse(value, flag->duration_ms) ? NULL : "a duration such as 30s or 15m";
    }
    return !wanted || error_set(err, ERROR_INVALID, "--%s takes %s, not \"%s\"", flag->name, wanted, value);
}

/* Reads the flag at argv[*at], and moves past its value if that is a word of its own. */
static bool read_flag(const struct command_line *line, int argc, char *const *argv, int *at,
                      struct error *err)
{
    const char *word = argv[*at];
    bool is_long = word[1] == '-';
    const char *letter = word + 1;
    /* Switches may stand together, before one more letter of any kind. */
    for (const struct flag *flag;
         !is_long && (flag = find_flag(line, NULL, *letter)) && flag->on && find_flag(line, NULL, letter[1]);
         letter++) {
        assign(flag, "true", err);
    }
    const char *rest = is_long ? word + strcspn(word, "=") : letter + 1;
    AUTO_FREE char *spelling = xstrndup(word, (size_t)(rest - word));
    const struct flag *flag = find_flag(line, is_long ? spelling + 2 : NULL, *letter);
    if (!flag) {
        return error_set(err, ERROR_INVALID, "unknown flag %.*s", (int)strcspn(word, "="), word);
    }
    if (*rest) {
        return assign(flag, rest + (*rest == '='), err);
    }
    if (flag->on) {
        return assign(flag, "true", err);
    }
    if (++*at == argc) {
        return error_set(err, ERROR_INVALID, "%s needs a value", spelling);
    }
    return assign(flag, argv[*at], err);
}

enum flags_result flags_parse(const struct command_line *line, int argc, char *const *argv, struct error *err)
{
    bool flags_ended = false;
    for (int at = 1; at < argc; at++) {
        const char *word = argv[at];
        if (flags_ended || word[0] != '-' || !word[1]) {
            if (!line->arguments) {
                error_set(err, ERROR_INVALID, "unexpected argument \"%s\"", word);
                return FLAGS_REFUSED;
            }
            json_array_append_new(line->arguments, jx_text(word));
        } else if (text_is(word, "--")) {
            flags_ended = true;
        } else if (text_is(word, "--help") || text_is(word, "-h")) {
            return FLAGS_HELP;
        } else if (text_is(word, "--version")) {
            return FLAGS_VERSION;
        } else if (!read_flag(line, argc, argv, &at, err)) {
            return FLAGS_REFUSED;
        }
    }
    return FLAGS_PARSED;
}

static void describe_flag(struct buffer *help, const struct flag *flag)
{
    buffer_printf(help, "  ");
    if (flag->letter) {
        buffer_printf(help, "-%c, ", flag->letter);
    }
    buffer_printf(help, "--%s%s%s\n        %s", flag->name, flag->value ? " " : "", text_or(flag->value, ""),
                  flag->help);
    if (flag->text && *flag->text && **flag->text) {
        buffer_printf(help, " (default %s)", *flag->text);
    } else if (flag->on && *flag->on) {
        buffer_printf(help, " (default true)");
    } else if (flag->number && *flag->number > 0) {
        buffer_printf(help, " (default %" PRId64 ")", *flag->number);
    } else if (flag->duration_ms && *flag->duration_ms > 0) {
        buffer_printf(help, " (default %s)", duration_format(*flag->duration_ms).text);
    }
    buffer_printf(help, "\n");
}

char *flags_help(const struct command_line *line)
{
    struct buffer help = {0};
    buffer_printf(&help, "Usage: %s %s\n\n%s\n\nFlags:\n", line->program, text_or(line->usage, "[flags]"),
                  text_or(line->about, ""));
    for (size_t i = 0; i < line->count; i++) {
        describe_flag(&help, &line->flags[i]);
    }
    describe_flag(&help, &(struct flag){.name = "help", .letter = 'h', .help = "Show this help"});
    describe_flag(&help, &(struct flag){.name = "version", .help = "Show the version"});
    return buffer_take(&help);
}

int flags_read(const struct command_line *line, int argc, char *const *argv)
{
    /* Before parsing, which overwrites the defaults. */
    AUTO_FREE char *help = flags_help(line);
    struct error err = {0};
    switch (flags_parse(line, argc, argv, &err)) {
    case FLAGS_PARSED:
        return -1;
    case FLAGS_HELP:
        (void)fputs(help, stdout);
        return 0;
    case FLAGS_VERSION:
        (void)printf("%s %s\n", line->program, DAVIT_VERSION);
        return 0;
    default:
        (void)fprintf(stderr, "%s: %s; see %s --help\n", line->program, err.message, line->program);
        return 2;
    }
}
