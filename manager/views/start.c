/* By when a starving job starts, and what it waits for. */
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "manager/views/summary.h"
#include "manager/views/views.h"

enum {
    MAX_NAMED = 5
};

/* Another tenant's names are its own business. */
static json_t *names_in(const struct readapi *readapi, const json_t *keys, const char *namespace,
                        size_t *others)
{
    json_t *names = json_array();
    AUTO_FREE char *prefix = xasprintf("%s/", namespace);
    JX_EACH (keys, key) {
        bool shown = json_array_size(names) < MAX_NAMED && text_starts(json_string_value(key), prefix);
        json_auto_t *workload =
            shown ? cache_get(dispatch_workloads(readapi->dispatch), json_string_value(key)) : NULL;
        if (!workload) {
            ++*others;
            continue;
        }
        json_auto_t *job = summary_job_of(workload);
        AUTO_FREE char *kind = text_lower(jx_str(job, "kind"));
        json_auto_t *name = jx_textf("%s/%s", kind, jx_str(job, "name"));
        if (!jx_has(names, json_string_value(name))) {
            json_array_append(names, name);
        }
    }
    return names;
}

static json_t *in_words(const json_t *start)
{
    AUTO_BUFFER awaited = {0};
    long long others = jx_int(start, "waitsForOthers", 0);
    JX_EACH (jx_get(start, "waitsFor"), name) {
        buffer_join(&awaited, ", ", "%s", json_string_value(name));
    }
    if (others) {
        buffer_join(&awaited, " and ", "%lld other job%s", others, others == 1 ? "" : "s");
    }
    AUTO_FREE char *waits =
        awaited.length ? xasprintf(" It waits for %s to end.", awaited.data) : xstrdup("");
    return jx_get(start, "by") ? jx_textf("It has a hold, and starts by %s.%s", jx_str(start, "by"), waits)
                               : jx_textf("It has a hold, but its start time is unknown: %s.%s",
                                          jx_str(start, "unknown"), waits);
}

json_t *start_view(const struct readapi *readapi, const json_t *workload)
{
    AUTO_FREE char *key = object_key(workload);
    json_auto_t *forecast = scheduler_start(readapi->env.scheduler, key, clock_wall_ms(readapi->env.clock));
    if (!forecast) {
        return NULL;
    }
    size_t others = 0;
    json_t *names = names_in(readapi, jx_get(forecast, "waitsFor"), object_namespace(workload), &others);
    json_t *start = json_pack("{ss* so sI}", "unknown", jx_str(forecast, "unknown"), "waitsFor", names,
                              "waitsForOthers", (json_int_t)others);
    if (jx_get(forecast, "byMs")) {
        jx_set(start, "by", jx_text(timestamp(jx_int(forecast, "byMs", 0) + 999).text));
    }
    jx_set(start, "message", in_words(start));
    return start;
}
