/* The list of JobViews. It is written a few jobs at a time and only as fast as it is read, so that a long one
 * neither holds up the loop nor sits in memory. */
#include <string.h>

#include "manager/views/summary.h"
#include "manager/views/views.h"

enum {
    WORKLOADS_PER_TURN = 50
};

struct listed_job {
    const char *job;
    const char *workload;
};

static int by_job(const void *a, const void *b)
{
    const struct listed_job *left = a;
    const struct listed_job *right = b;
    int order = strcmp(left->job, right->job);
    return order ? order : strcmp(left->workload, right->workload);
}

/* The Workloads' keys as one string: a line for each job name, in order, with a space after each key. */
static json_t *plan(const struct view_request *request)
{
    const struct dispatch *dispatch = request->readapi->dispatch;
    const struct map *keys = cache_keys(dispatch_workloads(dispatch));
    AUTO_FREE char *prefix = request->namespace ? xasprintf("%s/", request->namespace) : xstrdup("");
    AUTO_FREE struct listed_job *entries = xcalloc(map_size(keys) + 1, sizeof(struct listed_job));
    size_t count = 0;
    MAP_EACH (keys, at) {
        if (text_starts(at.key, prefix)) {
            entries[count++] = (struct listed_job){dispatch_job_key(dispatch, at.key), at.key};
        }
    }
    qsort(entries, count, sizeof(struct listed_job), by_job);
    AUTO_BUFFER lines = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&lines, "%s %s", entries[i].workload,
                      text_is(entries[i].job, entries[i + 1].job) ? "" : "\n");
    }
    return jx_text(buffer_text(&lines));
}

static void add_job(struct view_request *request, const json_t *workloads, struct buffer *out)
{
    json_auto_t *view = job_view(request, workloads);
    AUTO_FREE char *text = jx_dump(view);
    buffer_printf(out, "%s%s", jx_true(request->state, "begun") ? "," : "", text);
    jx_set(request->state, "begun", json_true());
}

/* Adds the jobs of one line of the plan, and moves past it. Returns how many Workloads it named. */
static size_t add_line(struct view_request *request, const char **line, struct buffer *out)
{
    json_auto_t *keys = json_array();
    while (**line != '\n') {
        size_t length = strcspn(*line, " ");
        json_array_append_new(keys, json_stringn(*line, length));
        *line += length + 1;
    }
    ++*line;
    json_auto_t *workloads = workloads_to_show(request->readapi, keys);
    json_auto_t *jobs = summary_group(workloads);
    JX_EACH_KEY (jobs, name, members) {
        add_job(request, members, out);
    }
    return json_array_size(keys);
}

static void write_more(void *arg)
{
    struct view_request *request = arg;
    const char *lines = jx_str(request->state, "plan");
    const char *line = lines + jx_int(request->state, "offset", 0);
    AUTO_BUFFER out = {0};
    json_t *unqueued = jx_get(request->state, "unqueued");
    size_t count = 0;
    while (*line && count < WORKLOADS_PER_TURN) {
        count += add_line(request, &line, &out);
    }
    for (; json_array_size(unqueued) && count < WORKLOADS_PER_TURN; count++) {
        json_auto_t *one = json_pack("[O]", json_array_get(unqueued, 0));
        if (!request->namespace || jx_is(one, "0.metadata.namespace", request->namespace)) {
            add_job(request, one, &out);
        }
        json_array_remove(unqueued, 0);
    }
    bool done = !*line && !json_array_size(unqueued);
    jx_set(request->state, "offset", json_integer(line - lines));
    buffer_printf(&out, "%s", done ? "]}\n" : "");
    bool has_room = !out.length || http_stream_write(request->exchange, out.data, out.length);
    if (done) {
        request_end_stream(request);
    } else if (has_room) {
        timer_start(request->timer, 0);
    }
}

static void resume(struct view_request *request)
{
    timer_start(request->timer, 0);
}

void serve_jobs(struct view_request *request)
{
    static const char head[] =
        "{\"apiVersion\":\"" READ_API "\",\"kind\":\"JobViewList\",\"metadata\":{},\"items\":[";
    jx_set(request->state, "plan", plan(request));
    jx_set(request->state, "unqueued", dispatch_unqueued(request->readapi->dispatch));
    request->timer = timer_new(request->readapi->env.clock, write_more, request);
    request->resume = resume;
    request_begin_stream(request, "application/json");
    http_stream_write(request->exchange, head, strlen(head));
    resume(request);
}
