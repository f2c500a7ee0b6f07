#include "common/net/upgrade.h"

#include <string.h>

struct upgrade {
    struct upstream *upstream;
    struct upgrade_reader *reader;
    struct upgrade_answer answer;
    struct timer *deadline;
    void (*done)(void *arg, struct upgrade_answer *answer);
    void *arg;
};

char *upgrade_format_request(const char *method, const char *target, const struct curl_slist *lines)
{
    struct buffer head = {0};
    buffer_printf(&head, "%s %s HTTP/1.1\r\nUser-Agent: davit/" DAVIT_VERSION "\r\n", method, target);
    for (const struct curl_slist *line = lines; line; line = line->next) {
        buffer_printf(&head, "%s\r\n", line->data);
    }
    buffer_printf(&head, "%s\r\n", text_is(method, "GET") ? "" : "Content-Length: 0\r\n");
    return buffer_take(&head);
}

static void finish(struct upgrade *upgrade)
{
    timer_stop(upgrade->deadline);
    upstream_pause(upgrade->upstream, true);
    upgrade->done(upgrade->arg, &upgrade->answer);
}

static void on_received(void *arg, const char *data, size_t length)
{
    struct upgrade *upgrade = arg;
    size_t used = upgrade_reader_feed(upgrade->reader, data, length);
    if (upgrade->answer.complete || upgrade->answer.problem) {
        upstream_unread(upgrade->upstream, data + used, length - used);
        finish(upgrade);
    }
}

static void on_closed(void *arg)
{
    struct upgrade *upgrade = arg;
    upgrade_reader_end(upgrade->reader);
    finish(upgrade);
}

static void on_deadline(void *arg)
{
    struct upgrade *upgrade = arg;
    upgrade->answer.problem = "the answer did not come in time";
    finish(upgrade);
}

struct upgrade *upgrade_start(const struct clock *clock, struct upstream *upstream, const char *request,
                              int64_t timeout_ms, void (*done)(void *arg, struct upgrade_answer *answer),
                              void *arg)
{
    static const struct upstream_listener listener = {.received = on_received, .closed = on_closed};
    struct upgrade *upgrade = NEW(struct upgrade);
    *upgrade = (struct upgrade){.upstream = upstream,
                                .reader = upgrade_reader_new(&upgrade->answer),
                                .deadline = timer_new(clock, on_deadline, upgrade),
                                .done = done,
                                .arg = arg};
    if (timeout_ms) {
        timer_start(upgrade->deadline, timeout_ms);
    }
    upstream_listen(upstream, &listener, upgrade);
    upstream_write(upstream, request, strlen(request));
    return upgrade;
}

struct upstream *upgrade_take(struct upgrade *upgrade)
{
    struct upstream *upstream = upgrade->answer.status == 101 ? upgrade->upstream : NULL;
    if (upstream) {
        upgrade->upstream = NULL;
    }
    return upstream;
}

void upgrade_free(struct upgrade *upgrade)
{
    if (upgrade) {
        upstream_free(upgrade->upstream);
        upgrade_reader_free(upgrade->reader);
        buffer_free(&upgrade->answer.head);
        buffer_free(&upgrade->answer.body);
        timer_free(upgrade->deadline);
        free(upgrade);
    }
}
