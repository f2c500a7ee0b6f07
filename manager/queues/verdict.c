#include "manager/queues/verdict.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/catalog/provisioning.h"
#include "manager/queues/quota_check.h"
#include "manager/queues/validity.h"

enum {
    MAX_NAMES_SHOWN = 8,
};

void verdict_clear(struct verdict *verdict)
{
    free(verdict->message);
    *verdict = (struct verdict){0};
}

/* Adds an obstacle. The first gives the reason, and all are in the message. */
PRINTF_LIKE(3) static void object_to(struct verdict *verdict, const char *reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *obstacle = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *earlier = verdict->message;
    verdict->message = earlier ? xasprintf("%s; %s", earlier, obstacle) : xstrdup(obstacle);
    verdict->reason = text_or(verdict->reason, reason);
}

static struct verdict unless_objected(struct verdict verdict, const char *reason, const char *message)
{
    return verdict.reason ? verdict : (struct verdict){true, reason, xstrdup(message)};
}

static struct verdict verdict_of_workers(const struct catalog *catalog, const json_t *names)
{
    AUTO_BUFFER unusable = {0};
    size_t count = 0;
    JX_EACH (names, item) {
        const char *name = json_string_value(item);
        const json_t *cluster = catalog_get(catalog, CATALOG_CLUSTER, NULL, name);
        if (!condition_true(jx_get(cluster, "status"), "Active") && ++count <= MAX_NAMES_SHOWN) {
            buffer_join(&unusable, ", ", "%s %s", name, cluster ? "is inactive" : "does not exist");
        }
    }
    if (count == 0) {
        return (struct verdict){true, "Active", xstrdup("Every worker is connected")};
    }
    if (count > MAX_NAMES_SHOWN) {
        buffer_printf(&unusable, " and %zu more", count - MAX_NAMES_SHOWN);
    }
    bool some = count < json_array_size(names);
    return (struct verdict){some, some ? "SomeActiveClusters" : "NoUsableClusters",
                            xasprintf("MultiKueueCluster %s (see kubectl get multikueueclusters -o wide)",
                                      buffer_text(&unusable))};
}

static struct verdict verdict_of_provisioning(const struct catalog *catalog, const json_t *check)
{
    struct verdict verdict = {0};
    const json_t *reference = jx_get(check, "spec.parameters");
    if (!jx_is(reference, "apiGroup", KUEUE_GROUP) || !jx_is(reference, "kind", PROVISIONING_CONFIG_KIND)) {
        object_to(&verdict, "BadParametersRef",
                  "spec.parameters must have apiGroup " KUEUE_GROUP ", kind " PROVISIONING_CONFIG_KIND
                  " and a name");
    } else if (!catalog_reads(catalog, CATALOG_PROVISIONING)) {
        object_to(&verdict, "BadParametersRef",
                  "the manager cannot read " PROVISIONING_CONFIG_KIND "s; see kubectl davit doctor");
    } else if (!provisioning_config_of(catalog, object_name(check))) {
        object_to(&verdict, "BadParametersRef",
                  PROVISIONING_CONFIG_KIND " %s does not exist; create it, or change spec.parameters.name",
                  text_or(jx_str(reference, "name"), "\"\""));
    }
    return unless_objected(verdict, "Active", "Can ask for nodes");
}

struct verdict verdict_of_check(const struct catalog *catalog, const json_t *check)
{
    if (jx_is(check, "spec.controllerName", PROVISIONING_CONTROLLER)) {
        return verdict_of_provisioning(catalog, check);
    }
    if (!jx_is(check, "spec.controllerName", MANAGED_BY)) {
        bool active = condition_true(jx_get(check, "status"), "Active");
        return (struct verdict){active, "External",
                                xasprintf("its controller, %s, has %smarked it Active",
                                          text_or(jx_str(check, "spec.controllerName"), "unnamed"),
                                          active ? "" : "not ")};
    }
    struct verdict verdict = {0};
    struct error err = {0};
    const json_t *reference = jx_get(check, "spec.parameters");
    const json_t *fleet = catalog_fleet_of(catalog, check);
    if (!jx_is(reference, "apiGroup", KUEUE_GROUP) || !jx_is(reference, "kind", "MultiKueueConfig")) {
        object_to(&verdict, "BadConfig",
                  "spec.parameters must have apiGroup " KUEUE_GROUP ", kind MultiKueueConfig and a name");
    } else if (!fleet) {
        object_to(&verdict, "BadConfig",
                  "MultiKueueConfig %s does not exist; create it, or change spec.parameters.name",
                  text_or(jx_str(reference, "name"), "\"\""));
    } else if (!queue_object_check(fleet, &err)) {
        object_to(&verdict, "BadConfig", "MultiKueueConfig %s is invalid: %s", object_name(fleet),
                  err.message);
    } else {
        return verdict_of_workers(catalog, jx_get(fleet, "spec.clusters"));
    }
    return verdict;
}

static void judge_cohorts(const struct catalog *catalog, const char *name, struct verdict *verdict)
{
    json_auto_t *visited = json_array();
    AUTO_BUFFER path = {0};
    for (const json_t *cohort; (cohort = catalog_get(catalog, CATALOG_COHORT, NULL, name));
         name = jx_str(cohort, "spec.parentName")) {
        struct error err = {0};
        buffer_join(&path, " > ", "%s", name);
        if (jx_has(visited, name)) {
            object_to(verdict, "CohortCycle", "spec.parentName of the Cohorts forms a cycle: %s",
                      buffer_text(&path));
            return;
        }
        if (!queue_object_check(cohort, &err)) {
            object_to(verdict, "InvalidCohort", "Cohort %s is invalid: %s", name, err.message);
            return;
        }
        json_array_append_new(visited, jx_text(name));
    }
}

struct verdict verdict_of_cohort(const struct catalog *catalog, const json_t *cohort)
{
    struct verdict verdict = {0};
    judge_cohorts(catalog, object_name(cohort), &verdict);
    return unless_objected(verdict, "Ready", "Its queues can lend and borrow");
}

static void judge_topology(const struct catalog *catalog, const json_t *flavor, struct verdict *verdict)
{
    const char *name = jx_str(flavor, "spec.topologyName");
    if (!name || !catalog_reads(catalog, CATALOG_TOPOLOGY)) {
        return;
    }
    const json_t *topology = catalog_get(catalog, CATALOG_TOPOLOGY, NULL, name);
    struct error err = {0};
    if (!topology) {
        object_to(verdict, "TopologyNotFound",
                  "Topology %.253s, which ResourceFlavor %s names, does not exist; create it", name,
                  object_name(flavor));
    } else if (!queue_object_check(topology, &err)) {
        object_to(verdict, "InvalidTopology", "Topology %s is invalid: %s", name, err.message);
    }
}

static void judge_flavors(const struct catalog *catalog, const json_t *flavors, struct verdict *verdict)
{
    AUTO_BUFFER missing = {0};
    JX_EACH (flavors, name) {
        const json_t *flavor = catalog_get(catalog, CATALOG_FLAVOR, NULL, json_string_value(name));
        struct error err = {0};
        if (!flavor && missing.length < sizeof err.message) {
            buffer_join(&missing, ", ", "%s", json_string_value(name));
        } else if (flavor && !verdict->reason && !queue_object_check(flavor, &err)) {
            object_to(verdict, "InvalidFlavor", "ResourceFlavor %s is invalid: %s", object_name(flavor),
                      err.message);
        } else if (!verdict->reason) {
            judge_topology(catalog, flavor, verdict);
        }
    }
    if (missing.length) {
        object_to(verdict, "FlavorNotFound", "ResourceFlavor %s does not exist; create it",
                  buffer_text(&missing));
    }
}

static bool applies_to_all(const json_t *entry, const json_t *flavors)
{
    const json_t *chosen = jx_get(entry, "onFlavors");
    JX_EACH (flavors, flavor) {
        if (json_array_size(chosen) && !jx_has(chosen, json_string_value(flavor))) {
            return false;
        }
    }
    return true;
}

static void judge_checks(const struct catalog *catalog, const json_t *queue, const json_t *flavors,
                         struct verdict *verdict)
{
    const char *dispatching = NULL;
    JX_EACH (jx_get(queue, "spec.admissionChecksStrategy.admissionChecks"), entry) {
        const char *name = jx_str(entry, "name");
        const json_t *check = catalog_get(catalog, CATALOG_CHECK, NULL, name);
        if (!check) {
            object_to(verdict, "AdmissionCheckNotFound", "AdmissionCheck %s does not exist; create it", name);
            continue;
        }
        if (jx_is(check, "spec.controllerName", MANAGED_BY)) {
            if (dispatching) {
                object_to(verdict, "MultipleMultiKueueAdmissionChecks",
                          "%s and %s are both MultiKueue checks; keep one", dispatching, name);
            } else if (!applies_to_all(entry, flavors)) {
                object_to(verdict, "MultiKueueAdmissionCheckAppliedPerFlavor",
                          "the MultiKueue check %s must apply to every flavor; remove its onFlavors", name);
            }
            dispatching = name;
        }
        AUTO_VERDICT of_check = verdict_of_check(catalog, check);
        if (!of_check.active) {
            object_to(verdict, "AdmissionCheckInactive", "AdmissionCheck %s is inactive: %s", name,
                      of_check.message);
        }
    }
}

struct verdict verdict_of_cluster_queue(const struct catalog *catalog, const json_t *queue)
{
    struct verdict verdict = {0};
    struct error err = {0};
    if (object_deleting(queue)) {
        object_to(&verdict, "Terminating", "it is being deleted, and goes when no Workload holds its quota");
    }
    if (queue_is_stopped(queue)) {
        object_to(&verdict, "Stopped", "it is stopped; set spec.stopPolicy to None to resume");
    }
    if (!queue_object_check(queue, &err)) {
        object_to(&verdict, "InvalidSpec", "%s", err.message);
        return verdict;
    }
    json_auto_t *flavors = quota_flavors(queue);
    judge_flavors(catalog, flavors, &verdict);
    judge_checks(catalog, queue, flavors, &verdict);
    judge_cohorts(catalog, jx_str(queue, "spec.cohortName"), &verdict);
    return unless_objected(verdict, "Ready", "Can admit new workloads");
}

struct verdict verdict_of_local_queue(const json_t *queue, const struct verdict *feeds)
{
    struct verdict verdict = {0};
    const char *name = text_or(jx_str(queue, "spec.clusterQueue"), "\"\"");
    if (queue_is_stopped(queue)) {
        object_to(&verdict, "Stopped", "it is stopped; set spec.stopPolicy to None to resume");
    } else if (!feeds) {
        object_to(&verdict, "ClusterQueueDoesNotExist", "ClusterQueue %s does not exist; create it", name);
    } else if (!feeds->active) {
        object_to(&verdict, "ClusterQueueIsInactive", "ClusterQueue %s is inactive: %s", name,
                  feeds->message);
    }
    return unless_objected(verdict, "Ready", "Can submit new workloads");
}
