#include "common/base/metrics.h"

#include "test/unit/check.h"

static const struct metric events = {"events_total", METRIC_COUNTER, "Events.", {"queue", "cluster"}};

static void label_values_stay_text(UNUSED void **state)
{
    metric_add(&events, LABELS("a\",cluster=\"x\n\\\xff", "y"), 1);
    metric_add(&events, LABELS("b", "x"), 1);
    metrics_forget("cluster", "x");
    AUTO_FREE char *text = metrics_render();
    assert_string_equal(text, "# HELP events_total Events.\n# TYPE events_total counter\n"
                              "events_total{queue=\"a\\\",cluster=\\\"x\\n\\\\?\",cluster=\"y\"} 1\n");
}

static void buckets_accumulate(UNUSED void **state)
{
    static const struct metric waits = {"wait_seconds", METRIC_HISTOGRAM, "Waits."};
    metric_observe(&waits, NULL, 0.5);
    metric_observe(&waits, NULL, 100000);
    AUTO_FREE char *text = metrics_render();
    assert_contains(text, "wait_seconds_bucket{le=\"0.25\"} 0\nwait_seconds_bucket{le=\"0.5\"} 1\n");
    assert_contains(text, "{le=\"+Inf\"} 2\nwait_seconds_sum 100000.5\nwait_seconds_count 2\n");
}

static void collect(void *value)
{
    static const struct metric depth = {"depth", METRIC_GAUGE, "Depth."};
    metric_set(&depth, NULL, *(double *)value);
}

static void a_collected_series_goes_with_its_collector(UNUSED void **state)
{
    double value = 549755813888;
    metrics_add_collector(collect, &value);
    AUTO_FREE char *with = metrics_render();
    metrics_remove_collector(&value);
    AUTO_FREE char *without = metrics_render();
    assert_contains(with, "\ndepth 549755813888\n");
    assert_null(strstr(without, "depth"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(label_values_stay_text),
                                       cmocka_unit_test(buckets_accumulate),
                                       cmocka_unit_test(a_collected_series_goes_with_its_collector)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
