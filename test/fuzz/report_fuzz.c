/* Each line is a report from a worker's agent. "SESSION" stands for the session that was last offered. */
#include <assert.h>
#include <string.h>

#include "common/observer/report.h"
#include "manager/workers/state/feed.h"
#include "test/unit/observer/manual_clock.h"

static void read_record(void *arg, const char *worker, const char *attempt)
{
    const struct worker *found = roster_find(arg, worker);
    AUTO_REPORT *report = worker_report(found, attempt);
    assert(text_is(worker, "liar"));
    assert(!report->record || (report->namespace && jx_int(report->record, "pods.live", -1) >= 0));
    assert(!report->record == !map_get(&found->attempts, attempt));
}

static void send_line(struct roster *roster, const char *line, char **session)
{
    const char *mark = strstr(line, "SESSION");
    AUTO_FREE char *text = mark ? xasprintf("%.*s%s%s", (int)(mark - line), line, text_or(*session, ""),
                                            mark + strlen("SESSION"))
                                : xstrdup(line);
    struct error err = {0};
    json_auto_t *reply = roster_report(roster, "liar", REPORT_BY_AGENT, text, strlen(text), &err);
    assert(reply ? jx_int(reply, "version", 0) == REPORT_VERSION : err.code == ERROR_INVALID);
    if (jx_str(reply, "session")) {
        text_replace(session, jx_str(reply, "session"));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct roster_listener listener = {.attempt_changed = read_record};
    struct manual_clock clock;
    manual_clock_init(&clock);
    struct scheduler *scheduler = scheduler_new(&(struct scheduler_options){0});
    struct roster *roster = roster_new(&clock.clock, scheduler);
    roster_put(roster, "liar", &(struct worker_link){.reachable = true});
    roster_put(roster, "bystander", &(struct worker_link){.reachable = true});
    roster_listen(roster, &listener, roster);

    AUTO_FREE char *session = NULL;
    AUTO_FREE char *lines = xstrndup((const char *)data, size);
    send_line(roster, "{\"version\":1,\"reporter\":\"r\",\"number\":0}", &session);
    for (char *rest = lines; rest;) {
        send_line(roster, strsep(&rest, "\n"), &session);
        manual_clock_advance(&clock, REPORT_HEARTBEAT_MS);
        json_decref(scheduler_worker_room(scheduler, "liar"));
    }

    const struct worker *bystander = roster_find(roster, "bystander");
    assert(!bystander->fresh && map_size(&bystander->attempts) == 0 && worker_node_count(bystander) == 0);
    roster_free(roster);
    scheduler_free(scheduler);
    return 0;
}
