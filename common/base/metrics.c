#include "common/base/metrics.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/map.h"
#include "common/base/text.h"

static const double bounds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                1,     2.5,    5,     10,   30,    120,  600, 3600, 10800};

struct series {
    double value; /* A histogram's sum. */
    bool collected;
    uint64_t counts[]; /* A histogram's: one per bound, and one for the rest. */
};

struct family {
    const struct metric *metric;
    struct map series; /* By their labels as they are written, each followed by a comma. */
};

struct collector {
    void (*collect)(void *arg);
    void *arg;
    struct collector *next;
};

static struct map families;
static struct collector *collectors;
static bool collecting;

static void add_label(struct buffer *out, const char *name, const char *value)
{
    buffer_add(out, name, strlen(name));
    buffer_add(out, "=\"", 2);
    for (const char *at = text_or(value, ""); *at;) {
        size_t plain = strcspn(at, "\\\"\n");
        buffer_add(out, at, plain);
        at += plain;
        if (*at) {
            buffer_printf(out, "\\%c", *at == '\n' ? 'n' : *at);
            at++;
        }
    }
    buffer_add(out, "\",", 2);
    text_repair_utf8(out->data);
}

static struct series *series_of(const struct metric *metric, const char *const *labels)
{
    struct family *family = map_get(&families, metric->name);
    if (!family) {
        family = NEW(struct family);
        family->metric = metric;
        map_put(&families, metric->name, family);
    }
    AUTO_BUFFER key = {0};
    for (size_t i = 0; labels && i < METRIC_MAX_LABELS && metric->labels[i]; i++) {
        add_label(&key, metric->labels[i], labels[i]);
    }
    struct series *series = map_get(&family->series, buffer_text(&key));
    if (!series) {
        size_t counts = metric->type == METRIC_HISTOGRAM ? COUNT_OF(bounds) + 1 : 0;
        series = xcalloc(1, sizeof(*series) + counts * sizeof(series->counts[0]));
        series->collected = collecting;
        map_put(&family->series, buffer_text(&key), series);
    }
    return series;
}

void metric_add(const struct metric *metric, const char *const *labels, double amount)
{
    series_of(metric, labels)->value += amount;
}

void metric_set(const struct metric *metric, const char *const *labels, double value)
{
    series_of(metric, labels)->value = value;
}

void metric_observe(const struct metric *metric, const char *const *labels, double seconds)
{
    struct series *series = series_of(metric, labels);
    size_t bucket = 0;
    while (bucket < COUNT_OF(bounds) && seconds > bounds[bucket]) {
        bucket++;
    }
    series->counts[bucket]++;
    series->value += seconds;
}

/* `wanted` is a comma and then labels. Quotes inside values are escaped, so it can match only whole labels.
 */
static void forget_series(const char *wanted)
{
    MAP_EACH (&families, each) {
        struct family *family = each.value;
        MAP_EACH (&family->series, at) {
            if (text_starts(at.key, wanted + 1) || strstr(at.key, wanted)) {
                free(map_remove(&family->series, at.key));
            }
        }
    }
}

void metrics_forget(const char *label, const char *value)
{
    AUTO_BUFFER wanted = {0};
    buffer_add(&wanted, ",", 1);
    add_label(&wanted, label, value);
    forget_series(wanted.data);
}

void metrics_forget_object(const char *namespace, const char *name)
{
    AUTO_BUFFER wanted = {0};
    buffer_add(&wanted, ",", 1);
    add_label(&wanted, "name", name);
    add_label(&wanted, "namespace", namespace);
    forget_series(wanted.data);
}

void metrics_add_collector(void (*collect)(void *arg), void *arg)
{
    struct collector *collector = NEW(struct collector);
    *collector = (struct collector){collect, arg};
    LL_APPEND(collectors, collector);
}

void metrics_remove_collector(void *arg)
{
    for (struct collector **link = &collectors; *link;) {
        struct collector *collector = *link;
        if (collector->arg == arg) {
            *link = collector->next;
            free(collector);
        } else {
            link = &collector->next;
        }
    }
}

static void render_sample(struct buffer *out, const char *name, const char *suffix, const char *labels,
                          double value)
{
    if (*labels) {
        buffer_printf(out, "%s%s{%.*s} %.15g\n", name, suffix, (int)strlen(labels) - 1, labels, value);
    } else {
        buffer_printf(out, "%s%s %.15g\n", name, suffix, value);
    }
}

static void render_histogram(struct buffer *out, const char *name, const char *labels,
                             const struct series *series)
{
    double total = 0;
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        total += (double)series->counts[i];
        buffer_printf(out, "%s_bucket{%sle=\"%g\"} %.15g\n", name, labels, bounds[i], total);
    }
    size_t beyond_bounds = COUNT_OF(bounds);
    total += (double)series->counts[beyond_bounds];
    buffer_printf(out, "%s_bucket{%sle=\"+Inf\"} %.15g\n", name, labels, total);
    render_sample(out, name, "_sum", labels, series->value);
    render_sample(out, name, "_count", labels, total);
}

char *metrics_render(void)
{
    static const char *const type_names[] = {"counter", "gauge", "histogram"};
    collecting = true;
    for (const struct collector *collector = collectors; collector; collector = collector->next) {
        collector->collect(collector->arg);
    }
    collecting = false;

    struct buffer out = {0};
    MAP_EACH (&families, each) {
        struct family *family = each.value;
        const struct metric *metric = family->metric;
        if (map_size(&family->series)) {
            buffer_printf(&out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                          type_names[metric->type]);
        }
        MAP_EACH (&family->series, at) {
            const struct series *series = at.value;
            if (metric->type == METRIC_HISTOGRAM) {
                render_histogram(&out, metric->name, at.key, series);
            } else {
                render_sample(&out, metric->name, "", at.key, series->value);
            }
            if (series->collected) {
                free(map_remove(&family->series, at.key));
            }
        }
    }
    return buffer_take(&out);
}
