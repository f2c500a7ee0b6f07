/* The process's Prometheus metrics. A metric is a static description, listed from its first use:
 *
 *   static const struct metric reports = {"davit_reports_total", METRIC_COUNTER, "Reports.", {"cluster"}};
 *   metric_add(&reports, LABELS(name), 1);
 */
#pragma once

#include <stddef.h>

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM, /* Of seconds, from 1 ms to about 3 hours. */
};

enum {
    METRIC_MAX_LABELS = 6
};

struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
    const char *labels[METRIC_MAX_LABELS];
};

/* One value per label, any text. Pass NULL instead for a metric without labels. */
#define LABELS(...) ((const char *const[METRIC_MAX_LABELS]){__VA_ARGS__})

void metric_add(const struct metric *metric, const char *const *labels, double amount);
void metric_set(const struct metric *metric, const char *const *labels, double value);
void metric_observe(const struct metric *metric, const char *const *labels, double seconds);
/* Drops the series of every metric in which this label has this value, such as a removed cluster's. */
void metrics_forget(const char *label, const char *value);
/* The same for those whose labels "name" and "namespace", in that order, have these values. */
void metrics_forget_object(const char *namespace, const char *name);

/* `collect` runs at each scrape, and sets gauges from current state. What it sets lasts for that scrape. */
void metrics_add_collector(void (*collect)(void *arg), void *arg);
void metrics_remove_collector(void *arg);

/* A new string in the text exposition format. */
char *metrics_render(void);
