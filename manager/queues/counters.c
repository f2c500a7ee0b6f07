/* Decides when the queues' counters are looked at. */
#include "manager/queues/record.h"

/* Counters trail a lone job closely, but off its path. After a write they rest, twice as long each time that
 * they have changed again, so neither a burst nor a trickle costs writes for each job. */
enum {
    COUNT_PROMPT_MS = 50,
    COUNT_FIRST_REST_MS = 800,
    COUNT_IDLE_MS = 1000,
    COUNT_SLOWEST_MS = 3200,
};

static void recount(struct followed_kind *followed, const char *key, struct queue_record *record)
{
    record->recount = true;
    reconciler_touch(followed->writing, key);
}

/* Returns whether any counter may have changed. */
static bool recount_queues(struct followed_kind *followed)
{
    bool any = false;
    const char *path = followed->kind == CATALOG_CLUSTER_QUEUE ? "metadata.name" : "spec.clusterQueue";
    MAP_EACH (&followed->records, at) {
        struct queue_record *record = at.value;
        uint64_t revision = scheduler_queue_revision(followed->queues->with.scheduler,
                                                     text_or(jx_str(record->object, path), ""));
        if (revision != record->revision || record->suspect) {
            any |= revision != record->revision;
            record->revision = revision;
            record->suspect = false;
            recount(followed, at.key, record);
        }
    }
    return any;
}

void counters_on_timer(void *arg)
{
    struct queues *queues = arg;
    bool busy = recount_queues(&queues->followed_kinds[CATALOG_CLUSTER_QUEUE]);
    busy |= recount_queues(&queues->followed_kinds[CATALOG_LOCAL_QUEUE]);
    if (busy && queues->with.settings->fair_sharing) {
        struct followed_kind *cohorts = &queues->followed_kinds[CATALOG_COHORT];
        MAP_EACH (&cohorts->records, at) {
            recount(cohorts, at.key, at.value);
        }
    }
    int64_t slower_ms = queues->count_pace_ms ? 2 * queues->count_pace_ms : COUNT_FIRST_REST_MS;
    slower_ms = slower_ms < COUNT_SLOWEST_MS ? slower_ms : COUNT_SLOWEST_MS;
    queues->count_pace_ms = busy ? slower_ms : 0;
    queues->count_hurried = false;
    timer_start(queues->count_timer, busy ? queues->count_pace_ms : COUNT_IDLE_MS);
}

static void await_sample(struct queues *queues)
{
    if (queues->with.settings->usage.sampling_ms) {
        timer_start(queues->sample_timer, queues->with.settings->usage.sampling_ms);
    }
}

void counters_on_sample(void *arg)
{
    struct queues *queues = arg;
    struct followed_kind *local_queues = &queues->followed_kinds[CATALOG_LOCAL_QUEUE];
    scheduler_sample_usage(queues->with.scheduler, clock_wall_ms(queues->with.clock));
    MAP_EACH (&local_queues->records, at) {
        recount(local_queues, at.key, at.value);
    }
    await_sample(queues);
}

void queues_usage_changed(struct queues *queues)
{
    if (queues->workloads_loaded && !queues->count_pace_ms && !queues->count_hurried) {
        queues->count_hurried = true;
        timer_start(queues->count_timer, COUNT_PROMPT_MS);
    }
}

void queues_workloads_loaded(struct queues *queues)
{
    if (queues->workloads_loaded) {
        return;
    }
    queues->workloads_loaded = true;
    await_sample(queues);
    for (size_t i = 0; i < FOLLOWED_KINDS; i++) {
        MAP_EACH (&queues->followed_kinds[i].records, at) {
            recount(&queues->followed_kinds[i], at.key, at.value);
        }
    }
    queues_usage_changed(queues);
}
