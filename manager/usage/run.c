#include "manager/usage/run.h"

#include <math.h>
#include <sys/param.h>

#include "common/base/quantity.h"
#include "common/kinds/pod.h"
#include "common/kinds/resume.h"
#include "common/observer/report.h"
#include "manager/workload/job_reference.h"
#include "manager/workload/pod_counts.h"
#include "manager/workload/submitter.h"
#include "manager/workload/transitions.h"

enum {
    LATE_MS = 1500
}; /* A step that seems younger may only have been cut to its second. */

#define LINES_EACH(run, line)                                                                                \
    for (struct run_line * (line) = (run)->lines; (line) && (line) < (run)->lines + (run)->line_count;       \
         (line)++)
#define KEYS_OF(run, line)                                                                                   \
    ((const char *const[USAGE_KEYS]){(run)->namespace, (run)->queue, (run)->user, (run)->worker,             \
                                     (line)->gauge->flavor, (line)->gauge->resource})

struct usage_run *run_new(const json_t *workload, const struct run_books *books)
{
    const json_t *status = jx_get(workload, "status");
    int64_t admitted_ms = condition_true(status, "Admitted") ? condition_since_ms(status, "Admitted") : 0;
    /* Stored times are cut to whole seconds, so one of its own admissions can look earlier than the leader.
     */
    bool inherited = admitted_ms && admitted_ms <= books->ledger->began_ms;
    struct usage_run *run = NEW(struct usage_run);
    *run = (struct usage_run){.namespace = xstrdup(object_namespace(workload)),
                              .queue = xstrdup(text_or(jx_str(workload, "spec.queueName"), "")),
                              .user = xstrdup(text_or(submitter_of(workload), "")),
                              .worker = xstrdup(text_or(workload_cluster(workload), "")),
                              .attempt = workload_attempt(workload),
                              .evictions = workload_evictions(workload),
                              .counted_ms = inherited ? admitted_ms : books->wall_ms,
                              .read_ms = books->wall_ms,
                              .blind = inherited};
    return run;
}

static void drop_lines(struct usage_run *run, const struct run_books *books)
{
    LINES_EACH(run, line)
    {
        gauge_hold(line->gauge, -line->held, books->wall_ms);
        gauge_release(books->gauges, line->gauge);
        free(line->set);
    }
    free(run->lines);
}

void run_free(struct usage_run *run, const struct run_books *books)
{
    drop_lines(run, books);
    free(run->namespace);
    free(run->queue);
    free(run->user);
    free(run->worker);
    free(run);
}

/* So many pods from one time to another. */
struct stretch {
    int64_t from_ms;
    int64_t to_ms;
    double pods;
};

static void count(struct usage_run *run, struct run_line *line, struct stretch stretch, double share,
                  const struct run_books *books)
{
    int64_t from_ms = MAX(stretch.from_ms, run->counted_ms);
    int64_t to_ms = MIN(stretch.to_ms, books->wall_ms);
    double units = line->pod_units * stretch.pods;
    if (run->admitted && from_ms < to_ms) {
        line->spent += units * (double)(to_ms - from_ms) / 1000;
        ledger_use(books->ledger, KEYS_OF(run, line), from_ms, to_ms, units, MAX(0, MIN(share, 1)));
    }
}

static void move_on(struct usage_run *run, int64_t until_ms, const struct run_books *books)
{
    LINES_EACH(run, line)
    {
        line->reading = gauge_reading(line->gauge, books->wall_ms);
    }
    run->read_ms = books->wall_ms;
    run->counted_ms = MAX(run->counted_ms, until_ms);
}

void run_advance(struct usage_run *run, int64_t until_ms, const struct run_books *books)
{
    if (run->blind || until_ms <= run->counted_ms) {
        return;
    }
    double elapsed_ms = (double)(books->wall_ms - run->read_ms);
    LINES_EACH(run, line)
    {
        double share = elapsed_ms > 0
                           ? (gauge_reading(line->gauge, books->wall_ms) - line->reading) / elapsed_ms
                           : gauge_share(line->gauge);
        count(run, line, (struct stretch){.to_ms = until_ms, .pods = (double)line->pods}, share, books);
    }
    move_on(run, until_ms, books);
}

static void add_line(struct usage_run *run, const struct usage_run *before, struct run_line line)
{
    LINES_EACH(before, old)
    {
        if (text_is(old->set, line.set) && old->gauge == line.gauge) {
            line.pods = old->pods;
            line.spent = old->spent;
            line.kept = old->kept;
            /* A set that is resized to nothing has pods until they have stopped. */
            line.pod_units = line.pod_units > 0 ? line.pod_units : old->pod_units;
        }
    }
    if (!*run->worker) {
        line.pods = line.charged;
    }
    run->lines = xreallocarray(run->lines, run->line_count + 1, sizeof(*run->lines));
    run->lines[run->line_count++] = line;
}

void run_follow(struct usage_run *run, const json_t *workload, const json_t *queue,
                const struct run_books *books)
{
    struct usage_run before = *run;
    run->lines = NULL;
    run->line_count = 0;
    run->admitted = workload_is(workload, "Admitted");
    run->started = status_has_started(jx_get(workload, "status"));
    run->ready_ms = condition_since_ms(jx_get(workload, "status"), "PodsReady");
    run->evicted = workload_is(workload, "Evicted");
    AUTO_PLACEMENT *placement = workload_placement(workload);
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        struct pod_counts counts = pod_counts_of(workload, pod_set, NULL, &(struct pod_summary){0});
        const struct pod_set_placement *set = placement_set(placement, counts.name);
        for (size_t i = 0; set && i < set->usage_count; i++) {
            const struct flavor_usage *usage = &set->usage[i];
            int64_t each = counts.granted > 0 ? MAX(usage->amount, 0) / counts.granted : 0;
            struct run_line line = {
                .set = xstrdup(counts.name),
                .gauge = gauge_acquire(books->gauges, placement->cluster_queue, queue, usage->flavor,
                                       usage->resource, books->wall_ms),
                .pod_units = (double)each / (resource_scale(usage->resource) == QUANTITY_MILLI ? 1000 : 1),
                .held = run->finished_ms ? 0 : saturating_mul(each, counts.charged),
                .charged = counts.charged};
            gauge_hold(line.gauge, line.held, books->wall_ms);
            add_line(run, &before, line);
        }
    }
    drop_lines(&before, books);
    move_on(run, run->counted_ms, books);
}

int64_t status_ended_ms(const json_t *status)
{
    static const char *const fields[] = {"completionTime", "endTime"};
    static const char *const conditions[] = {"Complete", "Completed", "Succeeded", "Failed"};
    int64_t ended_ms = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        ended_ms = MAX(ended_ms, timestamp_parse(jx_str(status, fields[i])));
    }
    for (size_t i = 0; !ended_ms && i < COUNT_OF(conditions); i++) {
        ended_ms = condition_true(status, conditions[i]) ? condition_since_ms(status, conditions[i]) : 0;
    }
    struct containers_end containers = pod_containers_end(status);
    ended_ms = MAX(ended_ms, containers.any_runs ? 0 : containers.latest_ms);
    /* Volcano's. */
    return ended_ms ? ended_ms : timestamp_parse(jx_str(status, "state.lastTransitionTime"));
}

/* Of a copy's jobs together, by the worker's clock. */
struct copy_times {
    int64_t began_ms;
    int64_t ended_ms;
    bool over;
};

static struct copy_times times_of(const struct copy_report *report)
{
    struct copy_times times = {.over = !report->pods.live};
    REPORT_EACH (report, object) {
        if (object->job_kind) {
            int64_t began_ms = timestamp_parse(text_or(jx_str(object->status, "startTime"), object->created));
            bool ended = copy_object_ended(object);
            times.began_ms = times.began_ms ? MIN(times.began_ms, began_ms) : began_ms;
            times.ended_ms = MAX(times.ended_ms, ended ? status_ended_ms(object->status) : 0);
            times.over &= ended;
        }
    }
    return times;
}

static int64_t pods_on_nodes(const struct pod_summary *pods, const char *set)
{
    int64_t total = 0;
    JX_EACH_KEY (json_object_get(pods->nodes, set), node, number) {
        total = saturating_add(total, MAX(json_integer_value(number), 0));
    }
    return total;
}

static void take_pods(struct usage_run *run, const struct copy_report *report)
{
    const struct pod_summary *pods = &report->pods;
    bool by_quota = !run->saw_pods && run->started && !run->evicted && !copy_report_suspended(report) &&
                    !times_of(report).over;
    LINES_EACH(run, line)
    {
        line->pods = by_quota ? line->charged : pods_on_nodes(pods, line->set);
    }
    run->succeeded = pods->succeeded;
    run->mean_created_ms = pods->mean_created_ms;
}

/* Nobody knows what was borrowed while it was blind. */
static void make_up(struct usage_run *run, struct run_line *line, struct stretch stretch,
                    const struct run_books *books)
{
    count(run, line, stretch, gauge_share(line->gauge), books);
}

static void make_up_steps(struct usage_run *run, struct run_line *line, const json_t *steps,
                          const struct run_books *books)
{
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        make_up(run, line,
                (struct stretch){jx_int(step, "0", 0), jx_int(json_array_get(steps, i + 1), "0", INT64_MAX),
                                 json_number_value(json_array_get(step, 1))},
                books);
    }
}

/* The Pods that still exist tell their own times. Those that it had besides are taken to have run as long as
 * the job: some are never shown, and operators delete others at the end. */
static void make_up_from_report(struct usage_run *run, const struct copy_report *report,
                                const struct run_books *books)
{
    const struct pod_summary *pods = &report->pods;
    struct copy_times times = times_of(report);
    int64_t ended_ms = !times.over ? INT64_MAX : times.ended_ms ? times.ended_ms : run->finished_ms;
    if (!times.over) {
        take_pods(run, report);
        times.began_ms = MAX(times.began_ms, run->saw_pods ? 0 : run->ready_ms);
    }
    bool unseen = times.over && (run->started || json_object_size(pods->bound));
    LINES_EACH(run, line)
    {
        unseen &= !line->pods;
    }
    LINES_EACH(run, line)
    {
        const json_t *steps = json_object_get(pods->history, line->set);
        int64_t had = unseen ? line->charged : line->pods;
        int64_t told = steps ? json_integer_value(json_object_get(pods->bound, line->set)) : 0;
        make_up_steps(run, line, steps, books);
        if (had > told) {
            make_up(run, line, (struct stretch){times.began_ms, ended_ms, (double)(had - told)}, books);
        }
    }
}

static int64_t latest_step_ms(const struct pod_summary *pods)
{
    int64_t latest_ms = 0;
    JX_EACH_KEY (pods->history, set, steps) {
        latest_ms = MAX(latest_ms, jx_int(json_array_get(steps, json_array_size(steps) - 1), "0", 0));
    }
    return latest_ms;
}

static void take_report(struct usage_run *run, const struct copy_report *report, int64_t until_ms,
                        const struct run_books *books)
{
    int64_t changed_ms = latest_step_ms(&report->pods);
    run->saw_pods |= report->pods.live || report->pods.ended || json_object_size(report->pods.bound);
    if (run->blind) {
        make_up_from_report(run, report, books);
        move_on(run, books->wall_ms, books);
        run->blind = false;
    } else {
        /* A report can be some seconds late without the worker having seemed silent. */
        bool is_late = changed_ms > run->changed_ms && changed_ms <= until_ms - LATE_MS;
        run_advance(run, is_late ? MAX(changed_ms, until_ms - REPORT_SILENCE_MS) : until_ms, books);
    }
    run->changed_ms = changed_ms;
    take_pods(run, report);
    run_advance(run, until_ms, books);
}

void run_see(struct usage_run *run, const struct run_sight *sight, const struct run_books *books)
{
    struct copy_report shown = sight->report ? *sight->report : (struct copy_report){0};
    bool may_have_pods = run->blind || run->saw_pods;
    bool known = sight->report && (shown.record || !sight->jobs_unreadable || !may_have_pods);
    /* Perhaps only for a moment, since an API server that has just started refuses everyone. Quota stands in
     * for the pods of a job that is ready. Any other waits for their own times. */
    if (known && sight->pods_unreadable) {
        shown.pods = (struct pod_summary){0};
        known = run->started || times_of(&shown).over || !may_have_pods;
        run->saw_pods &= !known;
    }
    if (known) {
        take_report(run, &shown, sight->until_ms, books);
    } else {
        run_advance(run, sight->until_ms, books);
        run->blind = true;
    }
}

void run_see_local(struct usage_run *run, int64_t until_ms, const struct run_books *books)
{
    LINES_EACH(run, line)
    {
        make_up(run, line, (struct stretch){.to_ms = until_ms, .pods = (double)line->pods}, books);
    }
    move_on(run, books->wall_ms, books);
    run->blind = false;
}

static bool keeps_finished_pods(const json_t *workload)
{
    struct job_reference job = workload_job(workload);
    const struct job_kind *kind = kinds_find(job.api_version, job.kind);
    return workload_is_group(workload) || workload_is_slot(workload) || (kind && resume_is_by_status(kind));
}

/* What its live pods have used. */
static double in_progress(const struct usage_run *run, const struct run_line *line, int64_t succeeded)
{
    if (run->mean_created_ms) {
        return line->pod_units * (double)line->pods * (double)MAX(run->counted_ms - run->mean_created_ms, 0) /
               1000;
    }
    /* Their ages are unknown, so each is taken to be half done. */
    double halves = (double)line->pods / 2;
    return line->spent * halves / (halves + (double)succeeded);
}

void run_note_eviction(struct usage_run *run, const json_t *workload, const json_t *job)
{
    int64_t succeeded = *run->worker ? run->succeeded : jx_int(job, "status.succeeded", 0);
    LINES_EACH(run, line)
    {
        if (workload_job(workload).serving) {
            line->kept = INFINITY;
        } else if (succeeded > 0 && keeps_finished_pods(workload)) {
            line->kept = MAX(line->spent - in_progress(run, line, succeeded), 0);
        }
    }
}

void run_lose(const struct usage_run *run, const struct run_books *books)
{
    LINES_EACH(run, line)
    {
        ledger_lose(books->ledger, KEYS_OF(run, line), books->wall_ms, line->spent - line->kept);
    }
}
