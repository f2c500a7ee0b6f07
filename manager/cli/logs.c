/* logs: finds a job's containers through the manager, and reads the log of each through it. */
#include <inttypes.h>
#include <string.h>

#include "common/base/map.h"
#include "manager/cli/listing.h"

enum {
    LOOK_AGAIN_MS = 1000,
    MAX_LINE_BYTES = 1 << 20, /* A longer line is broken. */
};

static struct {
    bool follow;
    bool previous;
    bool timestamps;
    bool prefix;
    const char *container;
    const char *part;
    const char *pod;
    int64_t tail;
    int64_t since_ms;
    int64_t max_requests;
} options = {.prefix = true, .tail = -1, .max_requests = 64};

/* One run of one container. */
struct source {
    struct reader *reader;
    char *prefix;
    char *path;
    struct kube_stream *stream;
    struct buffer line;
    bool begun;
};

struct reader {
    const struct cli *cli;
    char *view;
    struct map sources;
    json_t *notes; /* Those already printed. */
    size_t open;
    size_t waiting;
    bool ended; /* The job has. */
    bool failed;
};

static void note_once(struct reader *reader, const char *subject, const char *text)
{
    json_auto_t *note = jx_textf("%s: %s", subject, text);
    if (!jx_has(reader->notes, json_string_value(note))) {
        json_array_append(reader->notes, note);
        print_note("%s", json_string_value(note));
    }
}

static void put_line(struct source *source)
{
    if (options.prefix) {
        (void)printf("[%s] ", source->prefix);
    }
    (void)fwrite(buffer_text(&source->line), 1, source->line.length, stdout);
    print_blank();
    buffer_free(&source->line);
}

/* Writing blocks while our own reader is slow, and that holds back the manager and the worker in turn. */
static void on_data(void *arg, const char *data, size_t length)
{
    struct source *source = arg;
    for (const char *end = data + length; data < end;) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        buffer_add(&source->line, data, (size_t)((newline ? newline : end) - data));
        if (newline || source->line.length >= MAX_LINE_BYTES) {
            put_line(source);
        }
        data = newline ? newline + 1 : end;
    }
    if (!print_flush()) {
        loop_stop(source->reader->cli->loop);
    }
}

static void start_more(struct reader *reader);

static void on_ended(void *arg, const struct error *err)
{
    struct source *source = arg;
    struct reader *reader = source->reader;
    source->stream = NULL;
    reader->open--;
    if (source->line.length) {
        put_line(source);
    }
    if (err) {
        reader->failed = true;
        print_note("error: %s: %s", source->prefix, err->message);
    }
    start_more(reader);
    if (!reader->open) {
        loop_stop(reader->cli->loop);
    }
}

/* Logs that end are read one after another, so that each stays in one piece. */
static void start_more(struct reader *reader)
{
    static const struct kube_stream_handler handler = {on_data, on_ended};
    size_t most = options.follow ? (size_t)options.max_requests : 1;
    MAP_EACH (&reader->sources, at) {
        struct source *source = at.value;
        if (!source->begun && reader->open < most) {
            source->begun = true;
            source->stream = kube_stream(remote_client(reader->cli->manager), source->path, &handler, source);
            reader->open++;
            reader->waiting--;
        }
    }
}

static char *log_path(const struct reader *reader, const char *worker, const char *pod, const char *container)
{
    AUTO_FREE char *base = kube_path(READ_API, "jobviews/log", reader->cli->namespace, reader->view);
    AUTO_FREE char *escaped_pod = text_url_escape(pod);
    AUTO_FREE char *escaped_container = text_url_escape(container);
    struct buffer path = {0};
    buffer_printf(&path, "%s?worker=%s&pod=%s&container=%s%s%s%s", base, worker, escaped_pod,
                  escaped_container, options.follow ? "&follow=true" : "",
                  options.previous ? "&previous=true" : "", options.timestamps ? "&timestamps=true" : "");
    if (options.tail >= 0) {
        buffer_printf(&path, "&tailLines=%" PRId64, options.tail);
    }
    if (options.since_ms > 0) {
        buffer_printf(&path, "&sinceSeconds=%" PRId64, (options.since_ms + 999) / 1000);
    }
    return buffer_take(&path);
}

static void add_containers(struct reader *reader, const char *worker, const json_t *pod)
{
    const char *pod_name = text_or(jx_str(pod, "name"), "");
    JX_EACH (jx_get(pod, "containers"), container) {
        const char *name = text_or(jx_str(container, "name"), "");
        int64_t restarts = jx_int(container, "restarts", 0);
        AUTO_FREE char *prefix = xasprintf("%s/%s/%s", worker, pod_name, name);
        AUTO_FREE char *key = xasprintf("%s %s %" PRId64, prefix, text_or(jx_str(pod, "uid"), ""), restarts);
        if ((options.container && !text_is(options.container, name)) || (options.previous && !restarts) ||
            map_get(&reader->sources, key)) {
            continue;
        }
        if (!jx_true(container, "started")) {
            AUTO_FREE char *why =
                xasprintf("has not started (%s)",
                          text_or(jx_str(container, "waiting"), text_or(jx_str(pod, "phase"), "Pending")));
            note_once(reader, prefix, why);
            continue;
        }
        struct source *source = NEW(struct source);
        *source = (struct source){reader, xstrdup(prefix), log_path(reader, worker, pod_name, name)};
        map_put(&reader->sources, key, source);
        reader->waiting++;
    }
}

static bool find_sources(struct reader *reader, const char *title, struct error *err)
{
    json_auto_t *found =
        remote_view(reader->cli->manager, "jobviews/pods", reader->cli->namespace, reader->view, err);
    if (!found) {
        return false;
    }
    reader->ended = true;
    JX_EACH (jx_get(found, "parts"), part) {
        const char *name = jx_str(part, "name");
        if (options.part && !text_is(options.part, name)) {
            continue;
        }
        bool ended = jx_is(part, "state", "Succeeded") || jx_is(part, "state", "Failed");
        const char *note = text_or(jx_str(part, "error"), jx_str(part, "note"));
        reader->ended &= ended;
        reader->failed |= jx_str(part, "error") && (ended || !options.follow);
        if (note && (jx_str(part, "error") || !options.follow || !map_size(&reader->sources))) {
            note_once(reader, text_or(name, title), note);
        }
        JX_EACH (jx_get(part, "pods"), pod) {
            if (!options.pod || jx_is(pod, "name", options.pod)) {
                add_containers(reader, text_or(jx_str(part, "worker"), ""), pod);
            }
        }
    }
    return true;
}

static bool read_all(struct reader *reader, const char *title, struct error *err)
{
    bool found = true;
    for (bool look = true; print_flush() && (look || reader->open);) {
        found = !look ? found : find_sources(reader, title, err);
        look = look && found && options.follow && !reader->ended;
        start_more(reader);
        if (options.follow && reader->waiting) {
            note_once(
                reader, title,
                "some logs wait until others end; raise --max-log-requests, or choose with --part or --pod");
        }
        if (look || reader->open) {
            remote_pause(reader->cli->manager, LOOK_AGAIN_MS);
        }
    }
    if (found && !map_size(&reader->sources)) {
        bool chosen = options.container || options.part || options.pod || options.previous;
        return error_set(err, ERROR_NOT_FOUND, "%s has no logs%s", title, chosen ? " that match" : "");
    }
    return found;
}

static void source_free(void *arg)
{
    struct source *source = arg;
    kube_stream_stop(source->stream);
    buffer_free(&source->line);
    free(source->prefix);
    free(source->path);
    free(source);
}

static bool run_logs(const struct cli *cli, struct error *err)
{
    if (options.max_requests < 1) {
        return error_set(err, ERROR_INVALID, "--max-log-requests must be at least 1");
    }
    json_auto_t *job = job_fetch(cli, err);
    if (!job) {
        return false;
    }
    AUTO_FREE char *title = job_title(job);
    AUTO_FREE char *view = xstrdup(object_name(job));
    json_auto_t *notes = json_array();
    struct reader reader = {.cli = cli, .view = view, .notes = notes};
    bool read = read_all(&reader, title, err);
    map_clear(&reader.sources, source_free);
    if (read) {
        *err = (struct error){0};
    }
    return read && !reader.failed;
}

static const struct flag flags[] = {
    {"follow", NULL, "Keep reading, from new pods too, until the job ends", 'f', .on = &options.follow},
    {"container", "NAME", "Only containers of this name", 'c', .text = &options.container},
    {"part", "NAME", "Only this part of a HyperJob", .text = &options.part},
    {"pod", "NAME", "Only this pod", .text = &options.pod},
    {"previous", NULL, "The run before the last restart of each container", 'p', .on = &options.previous},
    {"tail", "LINES", "Only the last lines of each log", .number = &options.tail},
    {"since", "DURATION", "Only lines newer than this", .duration_ms = &options.since_ms},
    {"timestamps", NULL, "Start each line with its time", .on = &options.timestamps},
    {"prefix", NULL, "Start each line with [worker/pod/container]", .on = &options.prefix},
    {"max-log-requests", "COUNT", "How many logs to follow at once", .number = &options.max_requests},
    {0},
};

const struct command logs_command = {
    "logs",
    "KIND/NAME",
    "Print the logs of all pods and parts of a job",
    "They come through the manager, so no access to a worker is needed.",
    run_logs,
    TAKES_NAMESPACE | NAMES_JOB,
    1,
    2,
    flags,
};
