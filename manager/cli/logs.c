/* logs: finds a job's containers through the manager, and reads the log of each through it. */
#include "common/base/map.h"
#include "common/base/timestamp.h"
#include "manager/cli/job_pods.h"
#include "manager/cli/listing.h"
#include "manager/cli/log_source.h"

enum {
    LOOK_AGAIN_MS = 1000
};

static struct {
    struct log_options each;
    const char *container;
    const char *part;
    const char *pod;
    int64_t max_requests;
    int64_t retry_ms;
} options = {.each = {.prefix = true, .tail = -1, .attempt = -1}, .max_requests = 64, .retry_ms = 300000};

struct log_reader {
    struct log_session session; /* First, so that its callback finds the reader. */
    const json_t *job;
    const char *title;
    struct map sources;
    json_t *notes; /* Those already printed. */
    bool troubled; /* The last look did not tell what is left to read. */
    int64_t troubled_since_ms;
};

static void note_once(struct log_reader *reader, const char *subject, const char *text)
{
    json_auto_t *note = jx_textf("%s: %s", subject, text);
    if (!jx_has(reader->notes, json_string_value(note))) {
        json_array_append(reader->notes, note);
        print_note("%s", json_string_value(note));
    }
}

static void note_waiting_logs(struct log_reader *reader)
{
    AUTO_FREE char *note = xasprintf(options.max_requests < READ_REQUESTS_PER_USER
                                         ? "some logs wait until others end; raise --max-log-requests, up to "
                                           "%d, or choose with --part or --pod"
                                         : "some logs wait until others end, as one user may follow %d at "
                                           "once; choose with --part or --pod",
                                     READ_REQUESTS_PER_USER);
    note_once(reader, reader->title, note);
}

/* Logs that end are read one after another, so that each stays in one piece. */
static void start_more(struct log_reader *reader)
{
    size_t most = options.each.follow ? (size_t)options.max_requests : 1;
    MAP_EACH (&reader->sources, at) {
        if (log_source_due(at.value) && reader->session.open < most) {
            log_source_open(at.value);
        } else if (log_source_due(at.value) && options.each.follow) {
            note_waiting_logs(reader);
        }
    }
}

static void on_stream_ended(struct log_session *session)
{
    start_more((struct log_reader *)session);
    if (!session->open) {
        loop_stop(session->cli->loop);
    }
}

static bool all_read(const struct log_reader *reader)
{
    MAP_EACH (&reader->sources, at) {
        if (!log_source_done(at.value)) {
            return false;
        }
    }
    return true;
}

/* Adds their keys to `listed`. */
static void take_containers(struct log_reader *reader, const char *worker, const json_t *pod, json_t *listed)
{
    const char *pod_name = text_or(jx_str(pod, "name"), "");
    JX_EACH (jx_get(pod, "containers"), container) {
        const char *name = text_or(jx_str(container, "name"), "");
        AUTO_FREE char *prefix = log_source_prefix(worker, pod_name, name);
        AUTO_FREE char *key = xasprintf("%s %s", prefix, text_or(jx_str(pod, "uid"), ""));
        if ((options.container && !text_is(options.container, name)) ||
            (options.each.previous && !jx_int(container, "restarts", 0))) {
            continue;
        }
        if (!jx_true(container, "started")) {
            AUTO_FREE char *why =
                xasprintf("has not started (%s)",
                          text_or(jx_str(container, "waiting"), text_or(jx_str(pod, "phase"), "Pending")));
            note_once(reader, prefix, why);
            continue;
        }
        if (!map_get(&reader->sources, key)) {
            map_put(&reader->sources, key, log_source_new(&reader->session, worker, pod_name, name));
        }
        log_source_update(map_get(&reader->sources, key), container);
        json_object_set_new(listed, key, json_true());
    }
}

/* Returns whether a log of an ended job is still to come from a worker that does not answer. */
static bool take_parts(struct log_reader *reader, const json_t *parts)
{
    json_auto_t *listed = json_object();
    json_auto_t *silent_workers = json_array();
    bool unlisted = false;
    reader->session.job_ended = true;
    JX_EACH (parts, part) {
        const char *name = jx_str(part, "name");
        const char *worker = text_or(jx_str(part, "worker"), "");
        const char *error = jx_str(part, "error");
        const char *note = text_or(error, jx_str(part, "note"));
        if (options.part && !text_is(options.part, name)) {
            continue;
        }
        reader->session.job_ended &= jx_is(part, "state", "Succeeded") || jx_is(part, "state", "Failed") ||
                                     jx_is(part, "state", "Evicted");
        if (note && (error || !options.each.follow || !map_size(&reader->sources))) {
            note_once(reader, text_or(name, reader->title), note);
        }
        if (error) {
            json_array_append_new(silent_workers, jx_text(worker));
            unlisted = true;
        }
        JX_EACH (jx_get(part, "pods"), pod) {
            if (!options.pod || jx_is(pod, "name", options.pod)) {
                take_containers(reader, worker, pod, listed);
            }
        }
    }
    bool awaited = false;
    MAP_EACH (&reader->sources, at) {
        if (jx_has(silent_workers, log_source_worker(at.value))) {
            awaited |= !log_source_done(at.value);
        } else if (!json_object_get(listed, at.key)) {
            log_source_abandon(at.value, "its pod went before the end of the log was read");
        }
    }
    reader->session.failed |= unlisted && (!options.each.follow || (reader->session.job_ended && !awaited));
    return awaited && options.each.follow && reader->session.job_ended;
}

/* Returns false when it is no use looking again. */
static bool bear_trouble(struct log_reader *reader, struct error *err)
{
    int64_t now_ms = clock_now_ms(loop_clock(reader->session.cli->loop));
    if (!reader->troubled) {
        reader->troubled = true;
        reader->troubled_since_ms = now_ms;
        print_note("%s: %s; trying again", reader->title, err->message);
    }
    return now_ms - reader->troubled_since_ms < options.retry_ms ||
           error_wrap(err, "gave up after %s (--retry-for)", duration_format(options.retry_ms).text);
}

static bool look(struct log_reader *reader, struct error *err)
{
    const struct log_session *session = &reader->session;
    json_auto_t *found = job_pods_fetch(session->cli, reader->job, options.each.attempt, err);
    /* A job may be deleted as soon as it has ended. */
    if (found || (session->job_ended && err->code == ERROR_NOT_FOUND)) {
        if (take_parts(reader, jx_get(found, "parts"))) {
            error_set(err, ERROR_NOT_SENT,
                      "it has ended, but a worker with some of its logs does not answer");
            return bear_trouble(reader, err);
        }
        reader->troubled = false;
        return true;
    }
    /* An API server that is starting refuses for a moment what it will allow. */
    bool passing = err->code == ERROR_NOT_SENT || err->code == ERROR_NO_ANSWER ||
                   (reader->troubled && err->code != ERROR_NOT_FOUND);
    return options.each.follow && passing && bear_trouble(reader, err);
}

static bool read_all(struct log_reader *reader, struct error *err)
{
    const struct log_session *session = &reader->session;
    bool found = true;
    for (bool looking = true; print_flush() && (looking || session->open);) {
        found = looking ? look(reader, err) : found;
        looking = looking && found && options.each.follow && !(session->job_ended && all_read(reader));
        start_more(reader);
        if (looking || session->open) {
            remote_pause(session->cli->manager, LOOK_AGAIN_MS);
        }
    }
    MAP_EACH (&reader->sources, at) {
        if (!found) {
            log_source_abandon(at.value, "the end of the log was not read");
        }
    }
    if (found && !map_size(&reader->sources)) {
        bool chosen = options.container || options.part || options.pod || options.each.previous;
        return error_set(err, ERROR_NOT_FOUND, "%s has no logs%s", reader->title,
                         chosen ? " that match" : "");
    }
    return found;
}

static bool run_logs(const struct cli *cli, struct error *err)
{
    if (options.max_requests < 1) {
        return error_set(err, ERROR_INVALID, "--max-log-requests must be at least 1");
    }
    if (options.max_requests > READ_REQUESTS_PER_USER) {
        options.max_requests = READ_REQUESTS_PER_USER; /* The manager would refuse the rest. */
    }
    json_auto_t *job = job_fetch(cli, err);
    if (!job) {
        return false;
    }
    AUTO_FREE char *title = job_title(job);
    json_auto_t *notes = json_array();
    struct log_reader reader = {
        {cli, &options.each, object_name(job), on_stream_ended}, job, title, .notes = notes};
    bool read = read_all(&reader, err);
    map_clear(&reader.sources, log_source_free);
    if (read) {
        *err = (struct error){0};
    }
    return read && !reader.session.failed;
}

static const struct flag flags[] = {
    {"follow", NULL, "Keep reading, from new pods too, until the job ends", 'f', .on = &options.each.follow},
    {"container", "NAME", "Only containers of this name", 'c', .text = &options.container},
    PART_FLAG(options.part),
    ATTEMPT_FLAG(options.each.attempt),
    {"pod", "NAME", "Only this pod", .text = &options.pod},
    {"previous", NULL, "The run before the last restart of each container", 'p',
     .on = &options.each.previous},
    {"tail", "LINES", "Only the last lines of each log", .number = &options.each.tail},
    {"since", "DURATION", "Only lines newer than this", .duration_ms = &options.each.since_ms},
    {"timestamps", NULL, "Start each line with its time", .on = &options.each.timestamps},
    {"prefix", NULL, "Start each line with [worker/pod/container]", .on = &options.each.prefix},
    {"max-log-requests", "COUNT", "How many logs to follow at once", .number = &options.max_requests},
    {"retry-for", "DURATION", "How long -f waits for a manager that does not answer",
     .duration_ms = &options.retry_ms},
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
