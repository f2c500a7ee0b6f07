/* Seeded histories, judged by arithmetic of their own. */
#include "test/unit/scheduler/seeded.h"

#define QUEUES 4
#define WORKERS 3
#define MAX_NODES 6
#define NODE_GPUS 8
#define STEPS 120

static const char *const flavor_names[] = {"f", "g"};

struct limits {
    int64_t nominal;
    int64_t borrowing; /* -1 for none. */
    int64_t lending;
};

struct history {
    struct world world;
    uint64_t random;
    unsigned seed;
    int names;
    int nodes[WORKERS];
    struct limits limits[QUEUES][COUNT_OF(flavor_names)];
    json_t *groups; /* Name to {"members", "max"}. */
};

static void begin(struct history *h, unsigned seed)
{
    *h = (struct history){.random = seed, .seed = seed, .groups = json_object()};
    world_start(&h->world);
    roll(h, 1);
    for (int w = 0; w < WORKERS; w++) {
        h->nodes[w] = 1 + roll(h, MAX_NODES);
        act(h, "worker %c nodes: %d, gpu: %d", 'A' + w, h->nodes[w], NODE_GPUS);
    }
}

static void finish(struct history *h)
{
    world_end(&h->world);
    json_decref(h->groups);
}

static void add_queue(struct history *h, int q)
{
    AUTO_BUFFER text = {0};
    for (size_t f = 0; f < COUNT_OF(flavor_names); f++) {
        struct limits *limits = &h->limits[q][f];
        limits->nominal = roll(h, 24);
        limits->borrowing = roll(h, 2) ? -1 : roll(h, 24);
        limits->lending = roll(h, 2) ? limits->nominal : roll(h, (int)limits->nominal + 1);
        AUTO_FREE char *borrowing =
            limits->borrowing < 0 ? xstrdup("null") : xasprintf("%lld", (long long)limits->borrowing);
        buffer_join(&text, ", ", "%s: {gpu: [%lld, %s, %lld]}", flavor_names[f], (long long)limits->nominal,
                    borrowing, (long long)limits->lending);
    }
    buffer_printf(&text, "}, cohortName: %s", PICK(h, "root", "x", "y"));
    buffer_printf(&text, ", policy: %s", PICK(h, "Ordered", "Pack", "Spread"));
    buffer_printf(&text, ", queueingStrategy: %s", PICK(h, "BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"));
    buffer_printf(&text, ", flavorFungibility: {%s}",
                  PICK(h, "", "", "whenCanPreempt: MayStopSearch",
                       "whenCanBorrow: TryNextFlavor, preference: PreemptionOverBorrowing"));
    buffer_printf(&text, ", preemption: {withinClusterQueue: %s",
                  PICK(h, "Never", "LowerPriority", "LowerOrNewerEqualPriority"));
    buffer_printf(&text, ", reclaimWithinCohort: %s}",
                  PICK(h, "Never", "Never", "LowerPriority", "Any",
                       "Any, borrowWithinCohort: {policy: LowerPriority}"));
    act(h, "queue q%d workers: [A, B, C], quota: {%s", q, text.data);
}

static void add_queues(struct history *h, int starvation_ms)
{
    act(h, "options starvation: %d, fair: %s; flavor g; cohort x parentName: root; cohort y parentName: root",
        starvation_ms, PICK(h, "true", "false", "false"));
    for (int q = 0; q < QUEUES; q++) {
        add_queue(h, q);
    }
}

static char *random_job(struct history *h)
{
    struct buffer text = {0};
    buffer_printf(&text, "gpu: %d", 1 << roll(h, 4));
    buffer_printf(&text, ", pods: %d", 1 + roll(h, 3));
    buffer_printf(&text, ", limit: %s", PICK(h, "0", "0", "30", "100", "900"));
    buffer_printf(&text, "%s",
                  PICK(h, "", "", "", "", "", ", min: 1", ", pins: [B]", ", disfavour: [A]",
                       ", sets: [{name: x, gpu: 1}, {name: y, gpu: 4, pods: 2}]"));
    return buffer_take(&text);
}

static void submit(struct history *h)
{
    int name = h->names++;
    int queue = roll(h, QUEUES);
    int priority = roll(h, 3);
    int kind = roll(h, 8);
    int members = kind == 0 ? 2 + roll(h, 2) : 1;
    AUTO_FREE char *group = kind <= 1 ? xasprintf("g%d", name) : xstrdup("null");
    if (kind <= 1) {
        int max = roll(h, 3);
        json_object_set_new(h->groups, group, json_integer(max));
        act(h, "group %s members: 1, max: %d", group, max);
    }
    for (int i = 0; i < members; i++) {
        AUTO_FREE char *fields =
            kind == 1 ? xasprintf("split: %d, stretches: true, gpu: 4, pods: 99", 4 + 4 * roll(h, 8))
                      : random_job(h);
        act(h, "job j%d-%d queue: q%d, priority: %d, group: %s, %s", name, i, queue, priority, group, fields);
    }
}

/* Pods by their GPUs, of one job; with `unbound`, only those that have no node. */
static void count_pods(const json_t *job, bool unbound, int64_t pods[NODE_GPUS + 1])
{
    json_auto_t *sets = world_sets(job);
    JX_EACH (jx_get(job, "admission.podSetAssignments"), assignment) {
        const char *name = jx_str(assignment, "name");
        const json_t *set = json_array_size(sets) > 1 ? jx_find(sets, "name", name) : json_array_get(sets, 0);
        int64_t *count = &pods[jx_int(set, "gpu", 0)];
        *count += jx_int(assignment, "count", 0);
        JX_EACH_KEY (json_object_get(jx_get(job, "bindings"), name), node, bound) {
            *count -= unbound ? json_integer_value(bound) : 0;
        }
    }
}

/* Sizes are powers of two, so placing the largest first is exact. */
static bool pods_fit(const struct history *h, const char *worker, int64_t pods[NODE_GPUS + 1])
{
    JX_EACH_KEY (h->world.nodes, name, node) {
        int64_t room = jx_is(node, "worker", worker)
                           ? json_integer_value(json_object_get(jx_get(node, "free"), GPU))
                           : 0;
        for (int size = NODE_GPUS; size > 0; size /= 2) {
            for (; pods[size] > 0 && room >= size; room -= size) {
                pods[size]--;
            }
        }
    }
    return !pods[1] && !pods[2] && !pods[4] && !pods[8];
}

static bool promises_fit(const struct history *h, const char *worker)
{
    int64_t pods[NODE_GPUS + 1] = {0};
    JX_EACH_KEY (h->world.jobs, key, job) {
        if (jx_is(job, "worker", worker)) {
            count_pods(job, true, pods);
        }
    }
    return pods_fit(h, worker, pods);
}

static int64_t usage_of(const struct history *h, int queue, const char *flavor)
{
    int64_t used = 0;
    JX_EACH_KEY (h->world.jobs, key, job) {
        JX_EACH (jx_get(job, "admission.podSetAssignments"), assignment) {
            if (jx_str(job, "queue")[1] == '0' + queue &&
                text_is(json_string_value(json_object_get(jx_get(assignment, "flavors"), GPU)), flavor)) {
                used += strtoll(json_string_value(json_object_get(jx_get(assignment, "resourceUsage"), GPU)),
                                NULL, 10);
            }
        }
    }
    return used;
}

static void check_quota(const struct history *h)
{
    for (size_t f = 0; f < COUNT_OF(flavor_names); f++) {
        int64_t pool = 0;
        for (int q = 0; q < QUEUES; q++) {
            const struct limits *limits = &h->limits[q][f];
            int64_t used = usage_of(h, q, flavor_names[f]);
            int64_t kept = limits->nominal - limits->lending;
            REQUIRE(h, limits->borrowing < 0 || used <= limits->nominal + limits->borrowing);
            pool += limits->lending - (used > kept ? used - kept : 0);
            json_auto_t *status =
                scheduler_queue_status(h->world.scheduler, (char[]){'q', (char)('0' + q), 0});
            const json_t *flavor = jx_find(jx_get(status, "flavorsReservation"), "name", flavor_names[f]);
            REQUIRE(h, strtoll(jx_str(flavor, "resources.0.total"), NULL, 10) == used);
        }
        REQUIRE(h, pool >= 0);
    }
}

/* A group that has just been admitted is whole, but for members on their way out, and within its workers. */
static void check_group(const struct history *h, const char *group)
{
    json_auto_t *workers = json_object();
    JX_EACH_KEY (h->world.jobs, key, job) {
        if (jx_is(job, "group", group)) {
            REQUIRE(h, jx_get(job, "worker") && !jx_true(job, "evicted"));
            json_object_set_new(workers, jx_str(job, "worker"), json_true());
        }
    }
    size_t max = (size_t)json_integer_value(json_object_get(h->groups, group));
    REQUIRE(h, !max || json_object_size(workers) <= max);
}

static void check_admission(const struct history *h, const json_t *decision, const bool fitted[WORKERS])
{
    check_quota(h);
    if (jx_get(decision, "group")) {
        check_group(h, jx_str(decision, "group"));
    }
    JX_EACH (jx_get(decision, "jobs"), entry) {
        const json_t *job = json_object_get(h->world.jobs, jx_str(entry, "key"));
        const char *worker = jx_str(entry, "worker");
        int64_t pods[NODE_GPUS + 1] = {0};
        count_pods(job, false, pods);
        REQUIRE(h, pods_fit(h, worker, pods));
        REQUIRE(h, !fitted[worker[0] - 'A'] || promises_fit(h, worker));
        REQUIRE(h, !jx_get(job, "pins") || jx_has(jx_get(job, "pins"), worker));
    }
}

/* Returns how many admissions and preemptions there were. */
static int drain(struct history *h)
{
    int decisions = 0;
    bool fitted[WORKERS];
    for (int w = 0; w < WORKERS; w++) {
        fitted[w] = promises_fit(h, (char[]){(char)('A' + w), 0});
    }
    json_t *decision = NULL;
    for (int calls = 0; (decision = world_step(&h->world)); calls++) {
        REQUIRE(h, calls < 10000);
        if (jx_is(decision, "type", "admit")) {
            check_admission(h, decision, fitted);
        }
        decisions += jx_is(decision, "type", "admit") || jx_is(decision, "type", "preempt");
        json_decref(decision);
    }
    if (getenv("SEED")) {
        printf("expect %s;\n", text_or(h->world.trace.data, "-"));
    }
    return decisions;
}

static void act_on_a_job(struct history *h)
{
    int chosen = roll(h, (int)json_object_size(h->world.jobs) + 1);
    JX_EACH_KEY (h->world.jobs, listed, job) {
        if (chosen--) {
            continue;
        }
        AUTO_FREE char *key = xstrdup(listed);
        if (!jx_str(job, "group") && !roll(h, 6)) {
            act(h, "edit %s %s", key,
                PICK(h, "priority: -1", "priority: 1", "priority: 3", "at: 9000000", "unstoppable: true",
                     "unstoppable: false"));
        } else if (jx_true(job, "evicted")) {
            act(h, "requeue %s", key);
        } else if (jx_get(job, "worker") && !jx_get(job, "bindings")) {
            act(h, "bind %s quietly: %s", key, PICK(h, "true", "false", "false"));
        } else if (jx_get(job, "worker") || !roll(h, 4)) {
            act(h, "%s %s", PICK(h, "finish", "finish", "requeue"), key);
        }
        return;
    }
}

static void take_step(struct history *h)
{
    int kind = roll(h, 40);
    int worker = 'A' + roll(h, WORKERS);
    if (kind < 10) {
        submit(h);
    } else if (kind < 13) {
        act(h, "advance %s", PICK(h, "1000", "11000", "61000"));
    } else if (kind == 13) {
        act(h, "restart");
    } else if (kind == 14) {
        act(h, "worker %c %s", worker, PICK(h, "", "", "unavailable: is cordoned"));
    } else if (kind == 15) {
        act(h, "node %c-extra%d worker: %c, gpu: 8, used: {gpu: %d}", worker, h->names++, worker,
            roll(h, NODE_GPUS + 1));
    } else {
        act_on_a_job(h);
    }
}

/* With everything gone, all the quota and every node can be had again. */
static void check_nothing_leaked(struct history *h)
{
    while (json_object_size(h->world.jobs)) {
        AUTO_FREE char *key = xstrdup(json_object_iter_key(json_object_iter(h->world.jobs)));
        act(h, "finish %s", key);
    }
    check_quota(h);
    int64_t pool = 0;
    for (int q = 0; q < QUEUES; q++) {
        pool += h->limits[q][0].lending;
    }
    buffer_free(&h->world.trace);
    act(h, "queue all cohortName: root, quota: {f: {gpu: 0}}; job pool queue: all, gpu: %lld; expect pool",
        (long long)pool);
    act(h, "queue room workers: [A, B, C], quota: {f: {gpu: 999}}");
    for (int w = 0; w < WORKERS; w++) {
        act(h,
            "worker %c; job whole queue: room, gpu: 8, pods: %d, pins: [%c]; expect whole@%c; finish whole",
            'A' + w, h->nodes[w], 'A' + w, 'A' + w);
    }
}

static bool any_evicted(const struct history *h)
{
    JX_EACH_KEY (h->world.jobs, key, job) {
        if (jx_true(job, "evicted")) {
            return true;
        }
    }
    return false;
}

static void run_history(unsigned seed)
{
    struct history h;
    begin(&h, seed);
    add_queues(&h, 60000);
    for (int step = 0; step < STEPS; step++) {
        take_step(&h);
        if (roll(&h, 3)) {
            drain(&h);
            buffer_free(&h.world.trace);
            /* Waking every lane finds nothing that events had not. Only a preemptor may then change its plan.
             */
            bool preempting = any_evicted(&h);
            act(&h, "flavor unused nodeLabels: {step: '%d'}", step);
            REQUIRE(&h, drain(&h) == 0 || preempting);
            buffer_free(&h.world.trace);
        }
    }
    check_nothing_leaked(&h);
    finish(&h);
}

static void no_history_exceeds_or_leaks_anything(UNUSED void **state)
{
    for_each_seed(60, run_history);
}

static bool has_unbound_pods(const json_t *job)
{
    int64_t pods[NODE_GPUS + 1] = {0};
    count_pods(job, true, pods);
    return pods[1] || pods[2] || pods[4] || pods[8];
}

/* Lets victims stop and pods be bound, until nothing more happens. Jobs whose pods find no node end. */
static void come_to_rest(struct history *h)
{
    for (bool moved = true; moved;) {
        moved = drain(h) > 0;
        buffer_free(&h->world.trace);
        json_auto_t *jobs = json_copy(h->world.jobs);
        JX_EACH_KEY (jobs, key, job) {
            if (jx_true(job, "evicted") || (jx_get(job, "bindings") && has_unbound_pods(job))) {
                act(h, "finish %s", key);
                moved = true;
            } else if (jx_get(job, "worker") && !jx_get(job, "bindings")) {
                act(h, "bind %s", key);
                if (!jx_get(job, "bindings")) {
                    act(h, "finish %s", key);
                }
                moved = true;
            }
        }
    }
}

static void run_restarts(unsigned seed)
{
    struct history h;
    begin(&h, seed);
    /* Room is held again after a restart, but the nodes nearest to fitting may be others by then. */
    add_queues(&h, 0);
    for (int step = 0; step < STEPS; step++) {
        take_step(&h);
        come_to_rest(&h);
        if (!roll(&h, 6)) {
            /* A preemptor whose victims were too few lets go of what it held. */
            act(&h, "advance 1000");
            come_to_rest(&h);
            act(&h, "advance 11000");
            come_to_rest(&h);
            act(&h, "restart");
            REQUIRE(&h, drain(&h) == 0);
        }
    }
    finish(&h);
}

static void a_restart_at_rest_admits_and_preempts_nothing(UNUSED void **state)
{
    for_each_seed(10, run_restarts);
}

static char *decisions_after(unsigned seed, bool reversed)
{
    struct history h;
    begin(&h, seed);
    add_queues(&h, 60000);
    for (int i = 0; i < 30; i++) {
        submit(&h);
    }
    if (reversed) {
        json_t *jobs = json_object();
        json_auto_t *keys = json_array();
        JX_EACH_KEY (h.world.jobs, key, job) {
            json_array_insert_new(keys, 0, json_string(key));
        }
        JX_EACH (keys, key) {
            json_object_set(jobs, json_string_value(key),
                            json_object_get(h.world.jobs, json_string_value(key)));
        }
        json_decref(h.world.jobs);
        h.world.jobs = jobs;
        act(&h, "restart");
    }
    drain(&h);
    char *trace = buffer_take(&h.world.trace);
    finish(&h);
    return trace;
}

static void compare_orders(unsigned seed)
{
    AUTO_FREE char *forwards = decisions_after(seed, false);
    AUTO_FREE char *backwards = decisions_after(seed, true);
    assert_string_equal(forwards, backwards);
}

static void the_order_of_calls_does_not_matter(UNUSED void **state)
{
    for_each_seed(30, compare_orders);
}

/* By trying every set of workers. Each piece has one pod of `lead` GPUs besides. 0 if none holds the total.
 */
static int fewest_workers(const struct history *h, int total, int size, int lead, int max)
{
    int fewest = 0;
    for (unsigned subset = 1; subset < 1U << WORKERS; subset++) {
        int pieces = __builtin_popcount(subset);
        int pods = (total - pieces * lead) / size;
        int room = 0;
        bool usable = (!max || pieces <= max) && pods >= pieces && pods * size + pieces * lead == total;
        for (int w = 0; w < WORKERS; w++) {
            int most = subset >> w & 1 ? (h->nodes[w] * NODE_GPUS - lead) / size : 0;
            usable &= most > 0 || !(subset >> w & 1);
            room += most;
        }
        fewest = usable && room >= pods && (!fewest || pieces < fewest) ? pieces : fewest;
    }
    return fewest;
}

static void run_split(unsigned seed)
{
    struct history h;
    begin(&h, seed);
    int size = 1 << roll(&h, 4);
    int lead = 1 << roll(&h, 4);
    int total = size * (1 + roll(&h, 100 / size)) + lead * (1 + roll(&h, WORKERS));
    int max = roll(&h, WORKERS);
    act(&h,
        "queue q workers: [A, B, C], quota: {f: {gpu: 999}}; group g members: 1, max: %d;"
        "job j group: g, split: %d, sets: [{name: lead, gpu: %d}, {name: w, gpu: %d, stretches: true, pods: "
        "999}]",
        max, total, lead, size);
    json_auto_t *decision = world_step(&h.world);
    const json_t *pieces = jx_get(decision, "jobs");
    REQUIRE(&h, (int)json_array_size(pieces) == fewest_workers(&h, total, size, lead, max));
    int64_t sum = 0;
    int64_t largest = jx_int(pieces, "0.admission.podSetAssignments.1.count", 0);
    JX_EACH (pieces, piece) {
        int64_t pods = jx_int(piece, "admission.podSetAssignments.1.count", 0);
        const char *worker = jx_str(piece, "worker");
        bool full = (pods + 1) * size + lead > (int64_t)h.nodes[worker[0] - 'A'] * NODE_GPUS;
        sum += pods * size + lead;
        REQUIRE(&h, jx_find(pieces, "worker", worker) == piece);
        REQUIRE(&h, promises_fit(&h, worker));
        REQUIRE(&h, pods <= largest && (full || pods + 1 >= largest));
    }
    REQUIRE(&h, !pieces || sum == total);
    finish(&h);
}

static void pieces_add_up_fit_and_are_few_and_even(UNUSED void **state)
{
    for_each_seed(400, run_split);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_history_exceeds_or_leaks_anything),
        cmocka_unit_test(a_restart_at_rest_admits_and_preempts_nothing),
        cmocka_unit_test(the_order_of_calls_does_not_matter),
        cmocka_unit_test(pieces_add_up_fit_and_are_few_and_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
