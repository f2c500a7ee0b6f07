#include "manager/cli/log_source.h"

#include <inttypes.h>

#include "common/base/timestamp.h"
#include "manager/cli/print.h"

enum {
    FIRST_RETRY_MS = 250,
    LAST_RETRY_MS = 4000,
    /* For a run that is over, on a worker that lists its pod and yet gives no byte of its log. */
    MAX_FRUITLESS_TRIES = 5,
};

struct log_source {
    struct log_session *session;
    char *worker;
    char *prefix;
    char *path;
    struct log_cursor cursor;
    struct kube_stream *stream;
    int64_t created_ms;
    int64_t opened_ms;
    unsigned fruitless_tries;

    /* Runs are numbered by the restarts before them. */
    int64_t latest_run;
    bool running;
    int64_t run;    /* The one being read; negative before the first update. */
    bool run_shown; /* Some line of it has come. */
    bool has_place; /* That was so when this request was made. */

    /* "The last lines" moves as the log grows, so it is asked once, unfollowed, to find the place. */
    bool finding_tail;
    bool last_request; /* For this run. */
    bool due;
    bool caught_up; /* The last request ended well. */
    bool cut;       /* The user was told of an error, and not yet that the log goes on. */
    bool done;
};

static int64_t now_ms(const struct log_source *source)
{
    return clock_now_ms(loop_clock(source->session->cli->loop));
}

static void show(void *arg, const char *line, size_t length, size_t stamp_length)
{
    struct log_source *source = arg;
    const struct log_options *options = source->session->options;
    source->run_shown = true;
    size_t hidden = options->timestamps ? 0 : stamp_length;
    if (source->finding_tail && options->tail == 0) {
        return;
    }
    if (options->prefix) {
        (void)printf("[%s] ", source->prefix);
    }
    (void)fwrite(line + hidden, 1, length - hidden, stdout);
    print_blank();
}

char *log_source_prefix(const char *worker, const char *pod, const char *container)
{
    return xasprintf("%s%s%s/%s", worker, *worker ? "/" : "", pod, container);
}

static char *path_of(const struct log_session *session, const char *worker, const char *pod,
                     const char *container)
{
    const char *namespace = session->cli->namespace;
    AUTO_FREE char *base = *worker ? kube_path(READ_API, "jobviews/log", namespace, session->view)
                                   : kube_path("v1", "pods/log", namespace, pod);
    AUTO_FREE char *escaped_pod = text_url_escape(pod);
    AUTO_FREE char *escaped_container = text_url_escape(container);
    struct buffer path = {0};
    buffer_printf(&path, "%s?container=%s", base, escaped_container);
    if (*worker) {
        buffer_printf(&path, "&worker=%s&pod=%s", worker, escaped_pod);
    }
    if (*worker && session->options->attempt > 0) {
        buffer_printf(&path, "&attempt=%" PRId64, session->options->attempt);
    }
    return buffer_take(&path);
}

struct log_source *log_source_new(struct log_session *session, const char *worker, const char *pod,
                                  const char *container)
{
    const struct log_options *options = session->options;
    struct log_source *source = NEW(struct log_source);
    *source = (struct log_source){
        .session = session,
        .worker = xstrdup(worker),
        .prefix = log_source_prefix(worker, pod, container),
        .path = path_of(session, worker, pod, container),
        .cursor = {show, source, options->follow || options->timestamps},
        .run = -1,
        .finding_tail = options->follow && options->tail >= 0,
    };
    source->created_ms = now_ms(source);
    return source;
}

void log_source_free(void *arg)
{
    struct log_source *source = arg;
    kube_stream_stop(source->stream);
    log_cursor_clear(&source->cursor);
    free(source->worker);
    free(source->prefix);
    free(source->path);
    free(source);
}

const char *log_source_worker(const struct log_source *source)
{
    return source->worker;
}

static void report_loss(struct log_source *source, const char *why)
{
    source->session->failed = true;
    source->cut = false;
    print_flush();
    print_note("error: %s: %s", source->prefix, why);
}

/* A node keeps the logs of the last two runs. */
static void take_next_run(struct log_source *source)
{
    if (source->done && source->run < source->latest_run) {
        if (source->run + 2 < source->latest_run) {
            report_loss(source, "it restarted several times, and its node keeps the logs of only two runs");
        }
        source->run = source->run + 1 < source->latest_run ? source->latest_run - 1 : source->latest_run;
        source->done = source->caught_up = source->run_shown = false;
        source->fruitless_tries = 0;
        source->due = true;
    }
}

static void end_run(struct log_source *source, const char *why_early)
{
    log_cursor_flush(&source->cursor);
    if (!source->caught_up) {
        report_loss(source, why_early);
    }
    source->done = true;
    source->due = false;
}

void log_source_update(struct log_source *source, const json_t *container)
{
    bool previous = source->session->options->previous;
    source->latest_run = jx_int(container, "restarts", 0) - previous;
    source->running = !json_is_false(jx_get(container, "running")) && !previous;
    if (source->run < 0) {
        source->run = source->latest_run;
        source->due = true;
    }
    take_next_run(source);
    int64_t rest_ms = backoff_ms(source->fruitless_tries, FIRST_RETRY_MS, LAST_RETRY_MS, 0);
    source->due |= !source->stream && !source->done && now_ms(source) >= source->opened_ms + rest_ms;
}

void log_source_abandon(struct log_source *source, const char *why)
{
    if (!source->stream && !source->done) {
        end_run(source, why);
    }
}

static void tell_of_resumption(struct log_source *source, bool at_end)
{
    if (!source->cut || (source->cursor.skipping && !at_end)) {
        return;
    }
    if (source->has_place && (source->cursor.missed || source->cursor.skipping)) {
        report_loss(source, "lines may be missing: its node no longer has the place where the log was cut");
    } else {
        source->cut = false;
        print_note("%s: resumed", source->prefix);
    }
}

/* Writing blocks while our own reader is slow, and that holds back the manager and the worker in turn. */
static void on_data(void *arg, const char *data, size_t length)
{
    struct log_source *source = arg;
    source->fruitless_tries = 0;
    log_cursor_feed(&source->cursor, data, length);
    if (!print_flush()) {
        loop_stop(source->session->cli->loop);
    }
    tell_of_resumption(source, false);
}

static void take_error(struct log_source *source, const struct error *err)
{
    bool gone = err->code == ERROR_NOT_FOUND || err->code == ERROR_INVALID;
    bool hopeless = source->last_request && ++source->fruitless_tries >= MAX_FRUITLESS_TRIES;
    if (!source->session->options->follow || hopeless || (gone && source->last_request)) {
        source->caught_up &= gone;
        end_run(source, err->message);
        return;
    }
    source->fruitless_tries += !source->last_request;
    /* The next look at the pods tells whether it is really gone. */
    if (gone && source->caught_up) {
        return;
    }
    source->caught_up = false;
    if (!source->cut) {
        source->cut = true;
        print_note("%s: %s; trying again", source->prefix, err->message);
    }
}

static void take_end(struct log_source *source)
{
    if (source->last_request || (source->finding_tail && !source->cursor.shown.rank)) {
        log_cursor_flush(&source->cursor);
    }
    if (source->finding_tail) {
        log_cursor_settle(&source->cursor);
    }
    tell_of_resumption(source, true);
    source->caught_up = true;
    source->done = source->last_request;
    source->due = source->finding_tail && !source->done;
    source->finding_tail = false;
}

static void on_ended(void *arg, const struct error *err)
{
    struct log_source *source = arg;
    source->stream = NULL;
    source->session->open--;
    if (err) {
        take_error(source, err);
    } else {
        take_end(source);
    }
    take_next_run(source);
    source->session->ended(source->session);
}

bool log_source_due(const struct log_source *source)
{
    return source->due;
}

void log_source_open(struct log_source *source)
{
    static const struct kube_stream_handler handler = {on_data, on_ended};
    struct log_session *session = source->session;
    const struct log_options *options = session->options;
    int64_t from_ms = log_cursor_rewind(&source->cursor);
    bool earlier_run = options->previous || source->run < source->latest_run;
    source->finding_tail &= !from_ms;
    source->has_place = source->run_shown;
    source->opened_ms = now_ms(source);
    source->last_request =
        !options->follow || earlier_run || !source->running || (session->job_ended && !source->finding_tail);

    AUTO_BUFFER path = {0};
    buffer_printf(&path, "%s%s%s%s", source->path,
                  options->follow && !source->finding_tail ? "&follow=true" : "",
                  earlier_run ? "&previous=true" : "", source->cursor.stamped ? "&timestamps=true" : "");
    if (source->finding_tail || (!options->follow && options->tail >= 0)) {
        buffer_printf(&path, "&tailLines=%" PRId64, options->tail + (source->finding_tail && !options->tail));
    }
    if (from_ms) {
        buffer_printf(&path, "&sinceTime=%s", timestamp(from_ms).text);
    } else if (options->since_ms > 0) {
        int64_t since_ms = options->since_ms + (source->opened_ms - source->created_ms) / 1000 * 1000;
        buffer_printf(&path, "&sinceSeconds=%" PRId64, (since_ms + 999) / 1000);
    }
    source->stream = kube_stream(remote_client(session->cli->manager), path.data, &handler, source);
    source->due = false;
    session->open++;
}

bool log_source_done(const struct log_source *source)
{
    return source->done;
}
