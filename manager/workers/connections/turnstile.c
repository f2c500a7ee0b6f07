#include "manager/workers/connections/turnstile.h"

#include "common/base/containers.h"

struct turnstile_turn {
    struct turnstile *turnstile;
    enum {
        TURN_UNWANTED,
        TURN_WAITING,
        TURN_INSIDE,
        TURN_OVERDUE, /* It may go on, but no longer counts. */
    } state;
    struct timer *limit;
    timer_fn *granted;
    void *arg;
    struct turnstile_turn *prev, *next;
};

static void enter(struct turnstile_turn *turn)
{
    turn->state = TURN_INSIDE;
    turn->turnstile->inside++;
    timer_start(turn->limit, LONGEST_TURN_MS);
}

void turnstile_turn_end(struct turnstile_turn *turn)
{
    struct turnstile *turnstile = turn->turnstile;
    if (turn->state == TURN_WAITING) {
        DL_DELETE(turnstile->waiting, turn);
    } else if (turn->state == TURN_INSIDE) {
        turnstile->inside--;
        timer_stop(turn->limit);
    }
    turn->state = TURN_UNWANTED;
    struct turnstile_turn *next = turnstile->waiting;
    if (next && turnstile->inside < turnstile->width) {
        DL_DELETE(turnstile->waiting, next);
        enter(next);
        next->granted(next->arg);
    }
}

static void on_limit(void *arg)
{
    struct turnstile_turn *turn = arg;
    turnstile_turn_end(turn);
    turn->state = TURN_OVERDUE;
}

bool turnstile_turn_take(struct turnstile_turn *turn)
{
    struct turnstile *turnstile = turn->turnstile;
    if (turn->state == TURN_UNWANTED && turnstile->inside < turnstile->width) {
        enter(turn);
    } else if (turn->state == TURN_UNWANTED) {
        turn->state = TURN_WAITING;
        DL_APPEND(turnstile->waiting, turn);
    }
    return turn->state != TURN_WAITING;
}

struct turnstile_turn *turnstile_turn_new(struct turnstile *turnstile, const struct clock *clock,
                                          timer_fn *granted, void *arg)
{
    struct turnstile_turn *turn = NEW(struct turnstile_turn);
    *turn = (struct turnstile_turn){
        .turnstile = turnstile, .limit = timer_new(clock, on_limit, turn), .granted = granted, .arg = arg};
    return turn;
}

void turnstile_turn_free(struct turnstile_turn *turn)
{
    turnstile_turn_end(turn);
    timer_free(turn->limit);
    free(turn);
}
