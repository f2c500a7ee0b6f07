#include "test/unit/scheduler/world.h"

#include <stdio.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"

#define MAX_SETS 18

static const char *resource_named(const char *word)
{
    return text_is(word, "gpu") ? GPU : text_is(word, "mem") ? "memory" : word;
}

json_t *world_amounts(const json_t *fields)
{
    static const char *const words[] = {"cpu", "gpu", "mem"};
    json_t *amounts = json_object();
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        int64_t amount = 0;
        if (quantity_from_json(jx_get(fields, words[i]), resource_scale(words[i]), &amount)) {
            json_object_set_new(amounts, resource_named(words[i]), json_integer(amount));
        }
    }
    return amounts;
}

json_t *world_sets(const json_t *job)
{
    return jx_get(job, "sets") ? jx_ref(jx_get(job, "sets")) : json_pack("[O]", job);
}

static const char *set_name(const json_t *set)
{
    return text_or(jx_str(set, "name"), "main");
}

static json_t *resource_group(const json_t *quota)
{
    json_t *group = json_object();
    JX_EACH_KEY (quota, flavor, amounts) {
        json_t *resources = json_array();
        json_t *covered = json_array();
        JX_EACH_KEY (amounts, word, value) {
            json_array_append_new(covered, json_string(resource_named(word)));
            json_array_append_new(
                resources, json_pack("{sssOsO*sO*}", "name", resource_named(word), "nominalQuota",
                                     json_is_array(value) ? jx_get(value, "0") : value, "borrowingLimit",
                                     jx_get(value, "1"), "lendingLimit", jx_get(value, "2")));
        }
        jx_set(group, "coveredResources", covered);
        json_array_append_new(jx_array(group, "flavors"),
                              json_pack("{ssso}", "name", flavor, "resources", resources));
    }
    return group;
}

static json_t *object_with_quota(const json_t *fields)
{
    json_t *object = json_pack("{so}", "spec", json_deep_copy(fields));
    if (jx_get(fields, "quota")) {
        json_array_append_new(jx_array(object, "spec.resourceGroups"),
                              resource_group(jx_get(fields, "quota")));
    }
    JX_EACH (jx_get(fields, "groups"), quota) {
        json_array_append_new(jx_array(object, "spec.resourceGroups"), resource_group(quota));
    }
    return object;
}

static void set_queue(struct world *world, const char *name, const json_t *fields)
{
    json_auto_t *queue = object_with_quota(fields);
    if (!jx_get(fields, "namespaceSelector")) {
        jx_set(queue, "spec.namespaceSelector", json_object());
    }
    struct queue_wiring wiring = {
        .inactive = jx_str(fields, "inactive"),
        .dispatches = jx_get(fields, "workers") != NULL,
        .places_later = jx_true(fields, "later"),
        .provisioned_flavors = jx_get(fields, "provisioned"),
        .workers = jx_get(fields, "workers"),
        .policy = jx_is(fields, "policy", "Pack")      ? PLACEMENT_PACK
                  : jx_is(fields, "policy", "Spread")  ? PLACEMENT_SPREAD
                  : jx_is(fields, "policy", "Ordered") ? PLACEMENT_ORDERED
                                                       : PLACEMENT_AUTO,
    };
    object_set_annotation(queue, ANNOTATION_MIN_RUN_TIME, jx_str(fields, "minRunTime"));
    scheduler_set_queue(world->scheduler, name, queue, &wiring);
}

static void report_node(const struct world *world, const char *name)
{
    const json_t *node = json_object_get(world->nodes, name);
    scheduler_set_node(world->scheduler, jx_str(node, "worker"), name, node);
}

static void add_tenants(json_t *node, const json_t *tenants)
{
    json_t *unused = jx_get(node, "free");
    for (size_t i = json_array_size(tenants); i-- > 0;) {
        const json_t *tenant = json_array_get(tenants, i);
        json_auto_t *taken = world_amounts(tenant);
        json_array_insert_new(
            jx_array(node, "preemptible"), 0,
            json_pack("{sOso}", "priority", jx_get(tenant, "priority"), "free", json_copy(unused)));
        amounts_add(unused, taken, -1);
    }
}

static void set_node(struct world *world, const char *worker, const char *name, const json_t *fields)
{
    json_t *allocatable = world_amounts(fields);
    json_object_set_new(allocatable, "pods", json_integer(jx_int(fields, "slots", 110)));
    json_t *unused = json_deep_copy(allocatable);
    json_auto_t *used = world_amounts(jx_get(fields, "used"));
    amounts_add(unused, used, -1);
    json_t *node =
        json_pack("{sssosos{}s[]sb}", "worker", worker, "allocatable", allocatable, "free", unused, "labels",
                  "taints", "schedulable", !json_is_false(jx_get(fields, "schedulable")));
    json_object_update(jx_get(node, "labels"), jx_get(fields, "labels"));
    json_object_set_new(jx_get(node, "labels"), "kubernetes.io/hostname", json_string(name));
    json_array_extend(jx_get(node, "taints"), jx_get(fields, "taints"));
    jx_set(node, "cordoned", jx_ref(jx_get(fields, "cordoned")));
    add_tenants(node, jx_get(fields, "tenants"));
    json_object_set_new(world->nodes, name, node);
    report_node(world, name);
}

static void set_worker(struct world *world, const char *name, const json_t *fields)
{
    json_auto_t *elastic = world_amounts(jx_get(fields, "elastic"));
    json_auto_t *pools = jx_clone(jx_get(fields, "pools"));
    JX_EACH (pools, pool) {
        jx_set(pool, "allocatable", world_amounts(pool));
    }
    scheduler_set_worker(world->scheduler, name,
                         &(struct sched_worker){jx_str(fields, "unavailable"), jx_true(fields, "unknown"),
                                                jx_get(fields, "abilities"), elastic, pools,
                                                jx_int(fields, "overflowAfter", 0) * 1000});
    for (int64_t i = 0; i < jx_int(fields, "nodes", 0); i++) {
        AUTO_FREE char *node = xasprintf("%s%lld", name, (long long)i);
        if (!json_object_get(world->nodes, node)) {
            set_node(world, name, node, fields);
        }
    }
}

/* A waiting set that may have only these flavors, or that adds to the pods of another job. */
static const struct pod_set_placement *tie(const struct world *world, struct placement **placement,
                                           const json_t *set)
{
    const json_t *grown = json_object_get(world->jobs, text_or(jx_str(set, "grows"), ""));
    if (!jx_get(set, "flavors")) {
        *placement = placement_from_admission(jx_get(grown, "admission"), NULL);
        return placement_set(*placement, set_name(set));
    }
    *placement = placement_new("", NULL);
    struct pod_set_placement *tied = placement_add_set(*placement, set_name(set), 0);
    JX_EACH_KEY (jx_get(set, "flavors"), resource, flavor) {
        placement_add_usage(tied, resource, json_string_value(flavor), 0);
    }
    return tied;
}

static void put(const struct world *world, const char *key)
{
    const json_t *job = json_object_get(world->jobs, key);
    json_auto_t *given = world_sets(job);
    json_auto_t *requests = json_array();
    struct sched_pod_set sets[MAX_SETS];
    AUTO_PLACEMENT *placement = placement_from_admission(jx_get(job, "admission"), jx_str(job, "worker"));
    struct placement *ties[MAX_SETS] = {0};
    JX_EACH (given, set) {
        json_array_append_new(requests, world_amounts(set));
        sets[JX_INDEX(set)] = (struct sched_pod_set){
            .name = set_name(set),
            .count = (int32_t)jx_int(set, "pods", 1),
            .min_count = (int32_t)jx_int(set, "min", 0),
            .reclaimable = (int32_t)jx_int(set, "reclaimable", 0),
            .template_spec = jx_get(set, "spec.containers") ? jx_get(set, "spec") : NULL,
            .pod_spec = jx_get(set, "spec"),
            .optional = jx_get(set, "optional"),
            .without_room = jx_get(set, "withoutRoom"),
            .class_missing = jx_true(set, "classMissing"),
            .cannot_preempt_with = jx_str(set, "cannotPreemptWith"),
            .mountable_on = jx_get(set, "mountableOn"),
            .provisioned = !jx_true(set, "unmanaged"),
            .cannot_preempt = jx_true(set, "cannotPreempt"),
            .requests = json_array_get(requests, JX_INDEX(set)),
            .runs_in = tie(world, &ties[JX_INDEX(set)], set),
            .neighbours = jx_get(set, "neighbours"),
            .topology_request = jx_get(set, "topology"),
            .stretches = jx_true(set, "stretches"),
            .once = jx_true(set, "once"),
        };
    }
    AUTO_NEEDS needs = {0};
    JX_EACH (jx_get(job, "needs"), each) {
        struct need *need = needs_add(&needs, "%s", jx_str(each, "what"));
        JX_EACH (jx_get(each, "anyOf"), ability) {
            need_allow(need, json_string_value(ability));
        }
    }
    scheduler_put(world->scheduler,
                  &(struct sched_job){
                      .key = key,
                      .uid = key,
                      .namespace = text_or(jx_str(job, "ns"), "default"),
                      .local_queue = text_or(jx_str(job, "local"), "local"),
                      .cluster_queue = text_or(jx_str(job, "queue"), "q"),
                      .priority = (int32_t)jx_int(job, "priority", 0),
                      .queued_wall_ms = jx_int(job, "at", 0),
                      .time_limit_ms = jx_int(job, "limit", 0) * 1000,
                      .pod_sets = sets,
                      .pod_set_count = json_array_size(given),
                      .blocked = jx_true(job, "blocked"),
                      .needs = &needs,
                      .clusters = jx_get(job, "pins"),
                      .avoid = jx_get(job, "avoid"),
                      .cannot_grow = jx_get(job, "cannotGrow"),
                      .waiting_since_wall_ms = jx_int(job, "requeuedAt", 0),
                      .disfavour = jx_get(job, "disfavour"),
                      .prefer = jx_str(job, "prefer"),
                      .may_split = jx_true(job, "maySplit"),
                      .at_risk_since_wall_ms = jx_true(job, "newPods") ? world->wall_ms : 0,
                      .group = jx_str(job, "group"),
                      .split_resource = jx_get(job, "split") ? GPU : NULL,
                      .split_total = jx_int(job, "split", 0),
                      .placement = placement,
                      .reserved_wall_ms = jx_int(job, "reserved", 0),
                      .admitted = jx_get(job, "admission") && !jx_get(job, "wants"),
                      .evicted = jx_true(job, "evicted"),
                      .unstoppable = jx_true(job, "unstoppable"),
                      .wants_worker = jx_true(job, "wants"),
                      .wants_domains = jx_is(job, "wants", "domains") || jx_is(job, "wants", "nodes"),
                      .awaits_nodes = jx_is(job, "wants", "nodes"),
                  });
    JX_EACH (given, set) {
        placement_free(ties[JX_INDEX(set)]);
    }
}

static void report_pods(const struct world *world, const char *key)
{
    const json_t *job = json_object_get(world->jobs, key);
    json_auto_t *bound = json_object();
    JX_EACH_KEY (jx_get(job, "bindings"), set, nodes) {
        JX_EACH_KEY (nodes, node, count) {
            json_object_set_new(bound, set, json_integer(jx_int(bound, set, 0) + json_integer_value(count)));
        }
    }
    scheduler_set_bound(world->scheduler, key, bound);
    scheduler_set_bindings(world->scheduler, key, jx_true(job, "quietly") ? NULL : jx_get(job, "bindings"));
}

/* Returns whether the node had that much. */
static bool take_room(const struct world *world, const char *node, const json_t *set, int64_t pods)
{
    /* The manager's own nodes do not report the pods of jobs that have domains. */
    if (jx_is(json_object_get(world->nodes, node), "worker", OWN_CLUSTER)) {
        return true;
    }
    json_t *unused = jx_get(json_object_get(world->nodes, node), "free");
    json_auto_t *amounts = world_amounts(set);
    json_object_set_new(amounts, "pods", json_integer(1));
    JX_EACH_KEY (amounts, resource, amount) {
        if (!unused ||
            json_integer_value(json_object_get(unused, resource)) < json_integer_value(amount) * pods) {
            return false;
        }
    }
    amounts_add(unused, amounts, -pods);
    report_node(world, node);
    return true;
}

static bool is_in_domain_of(const json_t *node, const struct topology_assignment *domains, int64_t rank)
{
    const struct assigned_domain *domain = domains->domains;
    while (domains->count && (rank -= domain->pods) >= 0) {
        domain++;
    }
    bool inside = true;
    JX_EACH (domains->levels, level) {
        inside = inside && json_equal(json_object_get(jx_get(node, "labels"), json_string_value(level)),
                                      json_array_get(domain->values, JX_INDEX(level)));
    }
    return inside;
}

static void bind_pod(const struct world *world, json_t *job, const json_t *set, int64_t rank,
                     const json_t *choice)
{
    AUTO_PLACEMENT *placement = placement_from_admission(jx_get(job, "admission"), NULL);
    JX_EACH_KEY (world->nodes, name, node) {
        if (jx_is(node, "worker", text_or(jx_str(job, "worker"), OWN_CLUSTER)) &&
            (!choice || jx_has(choice, name)) &&
            is_in_domain_of(node, &placement_set(placement, set_name(set))->topology, rank) &&
            take_room(world, name, set, 1)) {
            json_t *nodes = jx_object(jx_object(job, "bindings"), set_name(set));
            jx_set(nodes, name, json_integer(jx_int(nodes, name, 0) + 1));
            return;
        }
    }
}

static void bind_job(const struct world *world, const char *key, const json_t *fields)
{
    json_t *job = json_object_get(world->jobs, key);
    json_auto_t *sets = world_sets(job);
    jx_set(job, "quietly", json_boolean(jx_true(fields, "quietly")));
    JX_EACH (jx_get(job, "admission.podSetAssignments"), assignment) {
        JX_EACH (sets, set) {
            for (int64_t i = 0;
                 jx_is(assignment, "name", set_name(set)) && i < jx_int(assignment, "count", 0); i++) {
                bind_pod(world, job, set, i, jx_get(fields, "nodes"));
            }
        }
    }
    report_pods(world, key);
}

void world_stop_job(const struct world *world, const char *key, bool requeue)
{
    static const char *const gone[] = {"admission", "worker", "evicted", "bindings", "wants"};
    json_t *job = json_object_get(world->jobs, key);
    assert_non_null(job);
    json_auto_t *sets = world_sets(job);
    JX_EACH (sets, set) {
        JX_EACH_KEY (json_object_get(jx_get(job, "bindings"), set_name(set)), node, count) {
            take_room(world, node, set, -json_integer_value(count));
        }
    }
    for (size_t i = 0; i < COUNT_OF(gone); i++) {
        json_object_del(job, gone[i]);
    }
    if (requeue) {
        put(world, key);
    } else {
        scheduler_remove(world->scheduler, key);
        json_object_del(world->jobs, key);
    }
}

static json_t *piece_of(const json_t *whole, const json_t *admission)
{
    json_t *piece = json_deep_copy(whole);
    json_auto_t *sets = world_sets(whole);
    json_object_del(piece, "split");
    jx_set(piece, "sets", json_array());
    JX_EACH (sets, set) {
        const json_t *assignment = jx_find(jx_get(admission, "podSetAssignments"), "name", set_name(set));
        if (assignment) {
            json_t *sized = json_deep_copy(set);
            jx_set(sized, "pods", json_integer(jx_int(assignment, "count", 0)));
            json_array_append_new(jx_get(piece, "sets"), sized);
        }
    }
    return piece;
}

static void trace_admission(struct world *world, const json_t *entry, const json_t *job)
{
    json_auto_t *sets = world_sets(job);
    buffer_printf(&world->trace, "%s%s%s", jx_str(entry, "key"), jx_get(entry, "worker") ? "@" : "",
                  text_or(jx_str(entry, "worker"), ""));
    JX_EACH (jx_get(entry, "admission.podSetAssignments"), assignment) {
        const char *last = "f";
        JX_EACH_KEY (jx_get(assignment, "flavors"), resource, flavor) {
            if (!text_is(json_string_value(flavor), last)) {
                buffer_printf(&world->trace, ":%s", last = json_string_value(flavor));
            }
        }
        const json_t *set = text_or(jx_str(sets, "0.name"), NULL)
                                ? jx_find(sets, "name", jx_str(assignment, "name"))
                                : jx_get(sets, "0");
        if (jx_true(set, "stretches") || jx_int(set, "pods", 1) != jx_int(assignment, "count", 0)) {
            buffer_printf(&world->trace, "*%lld", (long long)jx_int(assignment, "count", 0));
        }
    }
}

static void admit(struct world *world, const json_t *entries)
{
    JX_EACH (entries, entry) {
        const char *key = jx_str(entry, "key");
        if (jx_get(entry, "of")) {
            json_object_set_new(
                world->jobs, key,
                piece_of(json_object_get(world->jobs, jx_str(entry, "of")), jx_get(entry, "admission")));
        }
        json_t *job = json_object_get(world->jobs, key);
        buffer_printf(&world->trace, "%s", JX_INDEX(entry) ? "+" : world->trace.length ? " " : "");
        trace_admission(world, entry, job);
        jx_set(job, "admission", jx_ref(jx_get(entry, "admission")));
        jx_set(job, "worker", jx_ref(jx_get(entry, "worker")));
        jx_set(job, "reserved", json_integer(++world->wall_ms));
        json_object_del(job, "wants");
        put(world, key);
    }
    JX_EACH (entries, entry) {
        json_object_del(world->jobs, text_or(jx_str(entry, "of"), ""));
    }
}

static void preempt(struct world *world, const json_t *decision)
{
    buffer_join(&world->trace, " ", "%s!", jx_str(decision, "key"));
    JX_EACH (jx_get(decision, "victims"), victim) {
        json_t *job = json_object_get(world->jobs, jx_str(victim, "key"));
        buffer_printf(&world->trace, "%s%s", JX_INDEX(victim) ? "," : "", jx_str(victim, "key"));
        assert_false(jx_true(job, "evicted"));
        jx_set(job, "evicted", json_true());
        jx_set(job, "reason", jx_ref(jx_get(victim, "reason")));
        put(world, jx_str(victim, "key"));
    }
}

static json_t *admitted_as_json(struct scheduler *scheduler, const struct admitted_job *job)
{
    json_t *entry = json_pack("{ss so ss*}", "key", job->id.key, "admission",
                              placement_to_admission(job->placement), "worker", job->placement->worker);
    if (job->id.share == JOB_PIECE) {
        jx_set(entry, "of", jx_text(job->id.key));
        jx_set(entry, "key", jx_textf("%s#%d", job->id.key, job->id.piece));
        scheduler_name_piece(scheduler, &job->id, jx_str(entry, "key"));
    }
    return entry;
}

json_t *world_next(struct scheduler *scheduler, int64_t wall_ms)
{
    static const char *const kinds[] = {[DECISION_BUSY] = "busy",
                                        [DECISION_ADMIT] = "admit",
                                        [DECISION_PREEMPT] = "preempt",
                                        [DECISION_WAIT] = "wait"};
    AUTO_DECISION *decision = scheduler_next(scheduler, wall_ms);
    if (!decision) {
        return NULL;
    }
    json_t *json = json_pack("{ss ss* ss* ss*}", "type", kinds[decision->kind], "group", decision->group,
                             "key", decision->subject.key, "message", decision->message);
    for (size_t i = 0; i < decision->job_count; i++) {
        json_array_append_new(jx_array(json, "jobs"), admitted_as_json(scheduler, &decision->jobs[i]));
    }
    for (size_t i = 0; i < decision->victim_count; i++) {
        json_array_append_new(
            jx_array(json, "victims"),
            json_pack("{ss ss}", "key", decision->victims[i].id.key, "reason", decision->victims[i].reason));
    }
    return json;
}

json_t *world_step(struct world *world)
{
    json_t *decision = world_next(world->scheduler, world->wall_ms);
    if (jx_is(decision, "type", "admit")) {
        admit(world, jx_get(decision, "jobs"));
    } else if (jx_is(decision, "type", "preempt")) {
        preempt(world, decision);
    } else if (jx_is(decision, "type", "wait")) {
        world->waits++;
        json_object_set(world->said, jx_str(decision, "key"), jx_get(decision, "message"));
    }
    return decision;
}

static void new_scheduler(struct world *world)
{
    scheduler_free(world->scheduler);
    world->scheduler = scheduler_new(&(struct scheduler_options){jx_true(world->options, "fair"),
                                                                 jx_get(world->options, "strategies"),
                                                                 jx_int(world->options, "starvation", 300000),
                                                                 jx_true(world->options, "undeclared"),
                                                                 {jx_int(world->options, "sampling", 0),
                                                                  jx_int(world->options, "halfLife", 0),
                                                                  jx_get(world->options, "weights")}});
}

/* Everything is told again, in the reverse of the natural order. */
void world_restart(struct world *world)
{
    json_auto_t *setup = json_deep_copy(world->setup);
    new_scheduler(world);
    JX_EACH_KEY (world->jobs, key, job) {
        report_pods(world, key);
        put(world, key);
    }
    JX_EACH_KEY (world->nodes, name, node) {
        report_node(world, name);
    }
    JX_EACH_KEY (setup, subject, line) {
        world_do(world, "%s", json_string_value(line));
    }
}

static bool set_up(struct world *world, const char *verb, const char *name, const json_t *fields)
{
    struct scheduler *scheduler = world->scheduler;
    json_auto_t *object = fields ? object_with_quota(fields) : NULL;
    if (text_is(verb, "flavor")) {
        scheduler_set_flavor(scheduler, name, object);
    } else if (text_is(verb, "topology")) {
        json_auto_t *topology = fields ? json_object() : NULL;
        JX_EACH (jx_get(fields, "levels"), level) {
            json_array_append_new(jx_array(topology, "spec.levels"), json_pack("{sO}", "nodeLabel", level));
        }
        scheduler_set_topology(scheduler, name, topology);
    } else if (text_is(verb, "cohort")) {
        scheduler_set_cohort(scheduler, name, object);
    } else if (text_is(verb, "queue")) {
        fields ? set_queue(world, name, fields) : scheduler_set_queue(scheduler, name, NULL, NULL);
    } else if (text_is(verb, "local")) {
        json_auto_t *local = json_pack("{s{ss ss} s{ss}}", "metadata", "namespace", "default", "name", name,
                                       "spec", "clusterQueue", "q");
        jx_set(local, "spec.fairSharing.weight", jx_ref(jx_get(fields, "weight")));
        jx_set(local, "status.fairSharing.admissionFairSharingStatus.consumedResources",
               jx_ref(jx_get(fields, "consumed")));
        fields ? scheduler_set_local_queue(scheduler, local, world->wall_ms)
               : scheduler_remove_local_queue(scheduler, local);
    } else if (text_is(verb, "ns")) {
        scheduler_set_namespace(scheduler, name, fields);
    } else if (text_is(verb, "worker")) {
        fields ? set_worker(world, name, fields) : scheduler_set_worker(scheduler, name, NULL);
    } else if (text_is(verb, "rules")) {
        scheduler_set_rules(scheduler, name, jx_str(fields, "ns"), fields);
    } else if (text_is(verb, "group")) {
        struct sched_group group = {(size_t)jx_int(fields, "members", 0), (int32_t)jx_int(fields, "min", 0),
                                    (int32_t)jx_int(fields, "max", 0), jx_get(fields, "used")};
        scheduler_set_group(scheduler, name, fields ? &group : NULL);
    } else {
        return false;
    }
    return true;
}

void world_drop(struct world *world, const char *kind, const char *name)
{
    AUTO_FREE char *subject = xasprintf("%s %s", kind, name);
    json_object_del(world->setup, subject);
    if (!set_up(world, kind, name, NULL)) {
        scheduler_set_node(world->scheduler, jx_str(json_object_get(world->nodes, name), "worker"), name,
                           NULL);
        json_object_del(world->nodes, name);
    }
}

void world_apply(struct world *world, const char *line, const char *verb, const char *name, const char *rest)
{
    AUTO_FREE char *text = xasprintf("{%s}", rest);
    json_auto_t *fields = from_yaml(text);
    AUTO_FREE char *subject = xasprintf("%s %s%s", verb, name, text_or(jx_str(fields, "ns"), ""));
    if (set_up(world, verb, name, fields)) {
        json_object_set_new(world->setup, subject, json_string(line));
    } else if (text_is(verb, "options")) {
        json_object_update(world->options, fields);
        world_restart(world);
    } else if (text_is(verb, "sample")) {
        scheduler_sample_usage(world->scheduler, world->wall_ms);
    } else if (text_is(verb, "node")) {
        set_node(world, jx_str(fields, "worker"), name, fields);
    } else if (text_is(verb, "bind")) {
        bind_job(world, name, fields);
    } else {
        assert_true(text_is(verb, "job") || text_is(verb, "edit"));
        if (text_is(verb, "job")) {
            json_object_set_new(world->jobs, name, json_pack("{sI}", "at", (json_int_t)++world->wall_ms));
        }
        jx_merge(json_object_get(world->jobs, name), fields);
        put(world, name);
    }
}

enum domains_verdict world_review(struct world *world, const char *key, struct buffer *why)
{
    AUTO_PLACEMENT *replaced = NULL;
    enum domains_verdict verdict = scheduler_review_domains(world->scheduler, key, &replaced, why);
    if (verdict == DOMAINS_REPLACED) {
        jx_set(json_object_get(world->jobs, key), "admission", placement_to_admission(replaced));
        put(world, key);
    }
    return verdict;
}

void world_start(struct world *world)
{
    *world = (struct world){.wall_ms = 1000000,
                            .options = json_object(),
                            .setup = json_object(),
                            .nodes = json_object(),
                            .jobs = json_object(),
                            .said = json_object()};
    new_scheduler(world);
    world_do(world, "flavor f");
}

void world_end(struct world *world)
{
    scheduler_free(world->scheduler);
    json_decref(world->options);
    json_decref(world->setup);
    json_decref(world->nodes);
    json_decref(world->jobs);
    json_decref(world->said);
    buffer_free(&world->trace);
}
