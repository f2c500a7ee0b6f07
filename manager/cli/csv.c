#include "manager/cli/csv.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "common/base/text.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* As "mar-1" and "sept2" do. */
static bool looks_like_date(const char *text)
{
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    size_t length = strspn(text, LETTERS);
    const char *rest = text + length;
    bool is_month = false;
    for (size_t i = 0; i < COUNT_OF(months); i++) {
        is_month |= length >= 3 && !strncasecmp(text, months[i], length);
    }
    return is_month && *rest && !rest[strspn(rest, "0123456789-./, ")];
}

static bool stays_text(const char *text)
{
    return !*text || (strspn(text, LETTERS) && strcasecmp(text, "true") != 0 &&
                      strcasecmp(text, "false") != 0 && !looks_like_date(text));
}

char *csv_text(const char *text)
{
    text = text_or(text, "");
    /* Some spreadsheets split at semicolons. */
    const char *quote = strpbrk(text, ",;\"") ? "\"" : "";
    struct buffer cell = {0};
    buffer_printf(&cell, "%s%s", quote, stays_text(text) ? "" : "'");
    for (; *text; text++) {
        buffer_add(&cell, iscntrl((unsigned char)*text) ? "?" : text, 1);
        buffer_add(&cell, "\"", *text == '"');
    }
    buffer_printf(&cell, "%s", quote);
    return buffer_take(&cell);
}

char *csv_number(double number)
{
    enum {
        MOST_DECIMALS = 40
    };
    for (int decimals = 0;; decimals++) {
        char *text = xasprintf("%.*f", decimals, number);
        if (strtod(text, NULL) == number || decimals == MOST_DECIMALS) {
            return text;
        }
        free(text);
    }
}
