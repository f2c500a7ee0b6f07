#include "common/base/timestamp.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "common/base/text.h"

static struct time_text format_with(int64_t wall_ms, const char *ending)
{
    struct time_text out = {0};
    struct tm parts = {0};
    time_t seconds = wall_ms / 1000;
    gmtime_r(&seconds, &parts);
    size_t length = strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(out.text + length, sizeof(out.text) - length, "%s", ending);
    return out;
}

struct time_text timestamp(int64_t wall_ms)
{
    return format_with(wall_ms, "Z");
}

struct time_text timestamp_micro(int64_t wall_ms)
{
    char ending[16];
    (void)snprintf(ending, sizeof(ending), ".%03d000Z", (int)(wall_ms % 1000));
    return format_with(wall_ms, ending);
}

int64_t timestamp_parse(const char *text)
{
    struct tm parts = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    if (!rest) {
        return 0;
    }
    int64_t ms = 0;
    if (*rest == '.') {
        for (int64_t weight = 100; isdigit((unsigned char)*++rest); weight /= 10) {
            ms += (*rest - '0') * weight;
        }
    }
    struct tm zone = {0};
    rest = strptime(rest, "%z", &zone);
    return rest && !*rest ? (timegm(&parts) - zone.tm_gmtoff) * 1000 + ms : 0;
}

bool duration_parse(const char *text, int64_t *ms)
{
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ms", 1}, {"us", 1e-3}, {"ns", 1e-6}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}};
    if (!text || !*text) {
        return false;
    }
    double total = 0;
    for (text = text_is(text, "0") ? "" : text; *text;) {
        char *end = NULL;
        double number = strtod(text, &end);
        size_t unit = 0;
        while (unit < COUNT_OF(units) && !text_starts(end, units[unit].name)) {
            unit++;
        }
        if (end == text || end != text + strspn(text, "0123456789.") || unit == COUNT_OF(units)) {
            return false;
        }
        total += number * units[unit].ms;
        text = end + strlen(units[unit].name);
    }
    if (total > 1e15) {
        return false;
    }
    *ms = (int64_t)total;
    return true;
}

struct time_text duration_format(int64_t ms)
{
    struct time_text out = {0};
    AUTO_BUFFER text = {0};
    if (ms >= 3600000) {
        buffer_printf(&text, "%lldh", (long long)(ms / 3600000));
    }
    if (ms / 60000 % 60 > 0) {
        buffer_printf(&text, "%dm", (int)(ms / 60000 % 60));
    }
    if (ms % 60000 || !text.length) {
        buffer_printf(&text, "%gs", (double)(ms % 60000) / 1000);
    }
    (void)snprintf(out.text, sizeof(out.text), "%s", buffer_text(&text));
    return out;
}

int64_t backoff_ms(unsigned failures, int64_t base_ms, int64_t max_ms, uint32_t random)
{
    int64_t wait_ms = base_ms;
    for (unsigned i = 1; i < failures && wait_ms < max_ms; i++) {
        wait_ms *= 2;
    }
    wait_ms = wait_ms < max_ms ? wait_ms : max_ms;
    return wait_ms - random % (wait_ms / 4 + 1);
}
