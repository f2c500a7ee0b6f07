/* cordon, uncordon and drain. */
#include "manager/cli/maintenance.h"

#include <inttypes.h>

#include "manager/cli/print.h"

bool maintenance_set(const struct cli *cli, const char *worker, const char *state, struct error *err)
{
    if (!text_is_dns_subdomain(worker)) {
        return error_set(err, ERROR_INVALID, "\"%s\" cannot be the name of a worker", worker);
    }
    json_auto_t *cluster = object_stub(KUEUE_API, "MultiKueueCluster", NULL, worker);
    if (remote_patch(cli->manager, cluster,
                     json_pack("{s{s{ss?}}}", "metadata", "annotations", ANNOTATION_STATE, state), err)) {
        return true;
    }
    return err->code == ERROR_NOT_FOUND &&
           error_set(err, ERROR_NOT_FOUND, "there is no worker \"%s\"; kubectl davit clusters lists them",
                     worker);
}

struct goal {
    struct remote *manager;
    const char *worker;
    const char *state;
    bool emptied;
};

static enum wait_verdict look(void *arg, struct error *err)
{
    const struct goal *goal = arg;
    json_auto_t *view = remote_view(goal->manager, "workerviews", NULL, goal->worker, err);
    if (!view) {
        return err->code == ERROR_NO_ANSWER || err->code == ERROR_NOT_SENT ? WAIT_MORE : WAIT_FAILED;
    }
    int64_t jobs = jx_int(view, "jobs", 0);
    if (!jx_is(view, "maintenance", goal->state)) {
        error_set(err, ERROR_CONFLICT, "the manager does not show %s as %s", goal->worker, goal->state);
    } else if (goal->emptied && jobs) {
        error_set(err, ERROR_CONFLICT, "%" PRId64 " job%s still on %s%s", jobs, jobs == 1 ? " is" : "s are",
                  goal->worker,
                  jx_is(view, "state", "Unreachable")
                      ? ", which is unreachable; if it is gone for good, drain it with --force"
                      : "");
    } else {
        return WAIT_DONE;
    }
    return WAIT_MORE;
}

bool maintenance_await(const struct cli *cli, const char *worker, const char *state, bool emptied,
                       int64_t timeout_ms, struct error *err)
{
    return remote_wait(cli->manager, timeout_ms, look, &(struct goal){cli->manager, worker, state, emptied},
                       err);
}

static bool set_all(const struct cli *cli, const char *state, const char *done, struct error *err)
{
    JX_EACH (cli->arguments, worker) {
        if (!maintenance_set(cli, json_string_value(worker), state, err)) {
            return false;
        }
        print_line("%s %s", json_string_value(worker), done);
    }
    return true;
}

static bool run_cordon(const struct cli *cli, struct error *err)
{
    return set_all(cli, "Cordoned", "cordoned", err);
}

static bool run_uncordon(const struct cli *cli, struct error *err)
{
    return set_all(cli, NULL, "uncordoned", err);
}

static struct {
    bool wait;
    bool force;
    int64_t timeout_ms;
} draining = {.wait = true};

static bool run_drain(const struct cli *cli, struct error *err)
{
    if (!set_all(cli, draining.force ? "Dead" : "Draining", "draining", err)) {
        return false;
    }
    JX_EACH (draining.wait ? cli->arguments : NULL, worker) {
        if (!maintenance_await(cli, json_string_value(worker), "Draining", true, draining.timeout_ms, err)) {
            return false;
        }
        print_line("%s drained", json_string_value(worker));
    }
    return true;
}

static const struct flag drain_flags[] = {
    {"force", NULL,
     "If it is silent, declare its jobs dead and move them. One that still runs there then runs twice",
     .on = &draining.force},
    {"wait", NULL, "Wait until its jobs have left", .on = &draining.wait},
    {"timeout", "DURATION", "Stop waiting after this long; the drain goes on. Default: never",
     .duration_ms = &draining.timeout_ms},
    {0},
};

const struct command cordon_command = {
    "cordon",
    "WORKER...",
    "Send no new jobs to a worker",
    "Those that are there run on.",
    run_cordon,
    NAMES_WORKER,
    1,
    SIZE_MAX,
};

const struct command uncordon_command = {
    "uncordon", "WORKER...",  "Put a cordoned or drained worker back in service",
    NULL,       run_uncordon, NAMES_WORKER,
    1,          SIZE_MAX,
};

const struct command drain_command = {
    "drain",
    "WORKER...",
    "Stop a worker's jobs and queue them again",
    "They start from the beginning elsewhere. The worker takes no jobs until it is uncordoned.",
    run_drain,
    NAMES_WORKER,
    1,
    SIZE_MAX,
    drain_flags,
};
