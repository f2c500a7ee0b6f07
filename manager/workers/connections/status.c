/* A MultiKueueCluster's conditions. What is not known yet stays as it is stored, so a restart rewrites
 * nothing.
 */
#include "common/base/log.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/observer/report.h"
#include "manager/workers/connections/cluster.h"

struct draft {
    const struct cluster *cluster;
    const struct worker *worker;
    json_t *status;
};

static void say(const struct draft *draft, const char *type, bool holds, const char *reason,
                const char *message)
{
    condition_set(draft->status, type, holds, reason, message, clock_wall_ms(draft->cluster->all->clock));
}

static void say_active(const struct draft *draft)
{
    const struct cluster *cluster = draft->cluster;
    const struct fault *fault = cluster_fault(cluster);
    if (fault->reason) {
        say(draft, CONDITION_ACTIVE, false, fault->reason, fault->message);
    } else if (draft->worker->reachable && draft->worker->fresh) {
        say(draft, CONDITION_ACTIVE, true, "Active", "Connected");
    } else if (cluster->unobserved_since_ms &&
               clock_now_ms(cluster->all->clock) >= cluster->unobserved_since_ms + UNOBSERVED_PATIENCE_MS) {
        AUTO_FREE char *message = xasprintf(
            "its API server answers, but its jobs and nodes cannot be followed (%s): check its load, "
            "and any proxy that may hold up watches",
            text_or(worker_staleness(draft->worker), "no report has come"));
        say(draft, CONDITION_ACTIVE, false, "NotObserved", message);
    }
}

static void say_agent(const struct draft *draft)
{
    const struct cluster *cluster = draft->cluster;
    const struct fault *undelivered = cluster->delivery ? delivery_fault(cluster->delivery) : NULL;
    if (draft->worker->agent_outdated) {
        say(draft, CONDITION_AGENT, false, "Outdated",
            "its agent is of an older release, so the manager observes the worker itself: upgrade the agent");
    } else if (draft->worker->has_agent) {
        AUTO_FREE char *doomed =
            undelivered && undelivered->reason
                ? xasprintf("Its certificate cannot be renewed: %s", undelivered->message)
                : NULL;
        say(draft, CONDITION_AGENT, true, doomed ? "RenewalFailing" : "Reporting",
            doomed ? doomed : "Its agent reports");
    } else if (cluster_fault(cluster)->reason) {
        /* Whether it has one is not known while it cannot be reached. */
        condition_remove(draft->status, CONDITION_AGENT);
    } else if (!cluster->observer) {
        return;
    } else if (undelivered && undelivered->reason) {
        say(draft, CONDITION_AGENT, false, undelivered->reason, undelivered->message);
    } else if (!cluster->all->options.advertise_url) {
        say(draft, CONDITION_AGENT, false, "NoAdvertiseURL",
            "agents would not know where to report: give the manager --advertise-url");
    } else if (!cluster_agent_namespace(cluster)) {
        say(draft, CONDITION_AGENT, false, "BadAnnotation", "fix the annotation " ANNOTATION_AGENT_NAMESPACE);
    } else if (cluster->delivery && delivery_checked(cluster->delivery)) {
        AUTO_FREE char *message =
            xasprintf("no agent reports, so the manager observes the worker itself: to have one, run "
                      "davit-agent there with "
                      "--namespace=%s, and let it reach %s",
                      cluster_agent_namespace(cluster), cluster->all->options.advertise_url);
        say(draft, CONDITION_AGENT, false, "NotReporting", message);
    }
}

static const char *cost_of_blindness(const char *what)
{
    if (text_is(what, BLIND_NODES)) {
        return "Nodes cannot be read, so the worker counts as having room";
    }
    if (text_is(what, BLIND_PODS)) {
        return "Pods cannot be read, so other work is not counted, and a deleted copy counts as stopped";
    }
    if (text_is(what, BLIND_EVENTS)) {
        return "Events cannot be read, so a job whose pods are refused waits out the start deadline "
               "unexplained";
    }
    if (text_is(what, BLIND_NAMESPACES)) {
        return "Namespaces cannot be read, so a job may fail when its namespace is deleted there, and "
               "their node selectors are not counted";
    }
    if (text_is(what, BLIND_CLAIMS)) {
        return "PersistentVolumeClaims cannot be read, so a job may be sent here without its claims";
    }
    if (text_is(what, BLIND_DEVICES)) {
        return "DeviceClasses, ResourceSlices or ResourceClaims cannot be read, so claims are placed on "
               "trust, "
               "and extended resources count only where a node lists them";
    }
    if (text_is(what, BLIND_VOLUMES)) {
        return "Volumes cannot be read, so every node is taken to be able to mount them";
    }
    if (text_is(what, BLIND_LIMIT_RANGES) || text_is(what, BLIND_RUNTIME_CLASSES) ||
        text_is(what, BLIND_PRIORITY_CLASSES)) {
        return "Rules for new Pods cannot be read, so the manager's LimitRanges and classes stand in";
    }
    return "A job kind cannot be read, so it is not sent here";
}

static void say_failing_nodes(const struct draft *draft)
{
    AUTO_BUFFER message = {0};
    json_auto_t *sentences = worker_failing_nodes(draft->worker);
    JX_EACH (sentences, sentence) {
        buffer_join(&message, ". ", "%s", json_string_value(sentence));
    }
    if (!message.length) {
        condition_remove(draft->status, CONDITION_NODES);
        return;
    }
    buffer_printf(&message, ". Check it, and cordon it on the worker if it is faulty");
    say(draft, CONDITION_NODES, false, "PodsFailing", message.data);
}

static void say_observations(const struct draft *draft)
{
    AUTO_BUFFER abilities = {0};
    JX_EACH (draft->worker->abilities, ability) {
        buffer_join(&abilities, ",", "%s", json_string_value(ability));
    }
    say(draft, CONDITION_ABILITIES, true, "Observed", buffer_text(&abilities));

    say_failing_nodes(draft);

    AUTO_BUFFER blind = {0};
    json_auto_t *unreadable = jx_clone(draft->worker->blind);
    json_object_update(unreadable, (json_t *)draft->worker->unread);
    JX_EACH_KEY (unreadable, what, why) {
        buffer_join(&blind, "; ", "%s (%s: %.300s)", cost_of_blindness(what), what, json_string_value(why));
    }
    if (blind.length == 0) {
        condition_remove(draft->status, CONDITION_VISIBLE);
        return;
    }
    buffer_printf(&blind, ". See that %s can list and watch them",
                  draft->worker->has_agent && !draft->worker->agent_outdated ? "the agent"
                                                                             : "the kubeconfig's user");
    say(draft, CONDITION_VISIBLE, false, "PartlyUnreadable", blind.data);
}

static void say_settings(const struct draft *draft)
{
    AUTO_BUFFER faults = {0};
    if (worker_settings_fault(draft->worker)) {
        buffer_join(&faults, "; ", "%s", worker_settings_fault(draft->worker));
    }
    if (!cluster_agent_namespace(draft->cluster)) {
        buffer_join(&faults, "; ", ANNOTATION_AGENT_NAMESPACE " must be the name of a namespace");
    }
    if (faults.length > 0) {
        say(draft, CONDITION_SETTINGS, false, "BadAnnotation", faults.data);
    } else {
        condition_remove(draft->status, CONDITION_SETTINGS);
    }
}

static bool on_written(void *arg, const char *name, const struct kube_reply *reply)
{
    struct clusters *all = arg;
    json_auto_t *object = kube_reply_object(reply);
    if (object) {
        catalog_absorb(all->options.catalog, CATALOG_CLUSTER, object);
    } else if (reply->err && reply->err->code != ERROR_CONFLICT && reply->err->code != ERROR_NOT_FOUND) {
        log_warn("cannot write a cluster's status", "cluster", name, "error", reply->err->message);
    }
    return false;
}

static void log_change(const char *name, const json_t *before, const json_t *after)
{
    const json_t *active = condition_find(after, CONDITION_ACTIVE);
    if (active && !jx_is(condition_find(before, CONDITION_ACTIVE), "reason", jx_str(active, "reason"))) {
        bool holds = condition_true(after, CONDITION_ACTIVE);
        log_write(holds ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
                  holds ? "a worker is active" : "a worker is inactive", "cluster", name, "why",
                  holds ? NULL : jx_str(active, "message"), NULL);
    }
}

void cluster_write_status(void *arg, const char *name)
{
    struct clusters *all = arg;
    const struct cluster *cluster = map_get(&all->by_name, name);
    const struct worker *worker = roster_find(all->options.roster, name);
    if (!cluster || !worker || cluster->removed) {
        return;
    }
    const json_t *stored = jx_get(cluster->object, "status");
    json_auto_t *status = stored ? jx_clone(stored) : json_object();
    const struct draft draft = {cluster, worker, status};
    say_active(&draft);
    say_agent(&draft);
    say_settings(&draft);
    if (worker->fresh) {
        say_observations(&draft);
    }
    if (cluster->identity && worker->reachable) {
        say(&draft, CONDITION_IDENTITY, true, worker->is_manager ? "ManagerCluster" : "WorkerCluster",
            cluster->identity);
    } else if (!cluster->identity) {
        condition_remove(status, CONDITION_IDENTITY);
    }
    if (!jx_get(status, "conditions") || json_equal(status, stored)) {
        return;
    }
    log_change(name, stored, status);
    json_auto_t *patch = json_pack("{s{sO}sO}", "metadata", "resourceVersion",
                                   jx_get(cluster->object, "metadata.resourceVersion"), "status", status);
    AUTO_FREE char *path = kube_path(KUEUE_API, "multikueueclusters/status", NULL, name);
    reconciler_call(all->status, name, kube_client_api(all->options.client),
                    &(struct kube_request){.method = "PATCH", .path = path, .body = patch}, on_written);
}
