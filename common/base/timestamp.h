/* Wall-clock times and durations as Kubernetes writes them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returned by value, so `timestamp(ms).text` lives to the end of the statement. */
struct time_text {
    char text[40];
};

/* RFC 3339 in whole seconds. */
struct time_text timestamp(int64_t wall_ms);
/* With exactly six fraction digits, as Leases demand. */
struct time_text timestamp_micro(int64_t wall_ms);
/* Milliseconds since 1970; 0 if NULL or malformed. */
int64_t timestamp_parse(const char *text);

/* Go's form: "1h30m", "1.5s", "250ms", "0". Negative durations are refused. */
bool duration_parse(const char *text, int64_t *ms);
struct time_text duration_format(int64_t ms);

/* The wait before try number `failures` + 1: base_ms doubling up to max_ms, less up to a quarter by `random`.
 */
int64_t backoff_ms(unsigned failures, int64_t base_ms, int64_t max_ms, uint32_t random);
