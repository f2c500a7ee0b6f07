#include "manager/workers/connections/intake.h"

#include "common/base/containers.h"

struct waiting {
    struct intake *intake;
    char *cluster;
    char *uid;
    struct http_exchange *exchange;
    bool reporting;
    unsigned overtaken;
    struct waiting *prev;
    struct waiting *next;
};

struct intake {
    intake_fn *serve;
    void *arg;
    struct timer *turn;
    struct waiting *line;
};

static void waiting_free(struct waiting *waiting)
{
    DL_DELETE(waiting->intake->line, waiting);
    free(waiting->cluster);
    free(waiting->uid);
    free(waiting);
}

static void turn_away(void *arg)
{
    struct waiting *waiting = arg;
    http_reply_text(waiting->exchange, 503, "the report was not read; send another");
    waiting_free(waiting);
}

static void serve_next(void *arg)
{
    struct intake *intake = arg;
    struct waiting *first = NULL;
    DL_SEARCH_SCALAR(intake->line, first, reporting, true);
    if (!first || intake->line->overtaken++ >= INTAKE_MOST_OVERTAKES) {
        first = intake->line;
    }
    if (first) {
        intake->serve(intake->arg, &(struct agent_identity){first->cluster, first->uid}, first->exchange);
        waiting_free(first);
        timer_start(intake->turn, 0);
    }
}

struct intake *intake_new(const struct clock *clock, intake_fn *serve, void *arg)
{
    struct intake *intake = NEW(struct intake);
    *intake = (struct intake){.serve = serve, .arg = arg, .turn = timer_new(clock, serve_next, intake)};
    return intake;
}

void intake_free(struct intake *intake)
{
    struct waiting *waiting = NULL;
    struct waiting *next = NULL;
    DL_FOREACH_SAFE (intake->line, waiting, next) {
        turn_away(waiting);
    }
    timer_free(intake->turn);
    free(intake);
}

void intake_add(struct intake *intake, const struct agent_identity *agent, bool reporting,
                struct http_exchange *exchange)
{
    static const struct http_listener listener = {.gone = turn_away};
    size_t length = 0;
    http_body(exchange, &length);
    if (length <= INTAKE_SHORT_BYTES) {
        intake->serve(intake->arg, agent, exchange);
        return;
    }
    struct waiting *waiting = NEW(struct waiting);
    *waiting = (struct waiting){intake, xstrdup(agent->cluster), xstrdup(agent->uid), exchange, reporting};
    DL_APPEND(intake->line, waiting);
    http_listen(exchange, &listener, waiting);
    timer_ensure(intake->turn, 0);
}
