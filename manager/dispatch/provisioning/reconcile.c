/* A Workload's provisioning checks: shows check_answer() their requests, and creates those that are missing.
 */
#include <sys/param.h>

#include "common/base/timestamp.h"
#include "common/kinds/hooks.h"
#include "manager/dispatch/copy/calls.h"
#include "manager/dispatch/provisioning/setbacks.h"
#include "manager/dispatch/provisioning/sites.h"
#include "manager/workload/pod_counts.h"
#include "manager/workload/transitions.h"

enum {
    STARTUP_POLL_MS = 200,
    OWN_CLUSTER_POLL_MS = 5000,
    SIBLING_POLL_MS = 500,
    /* For a manager that was told never to give up on pods without a node. */
    DEFAULT_PATIENCE_MS = 5 * 60 * 1000,
};

/* One check of one Workload. */
struct check_inquiry {
    const struct reconcile *reconcile;
    const char *site;
    struct request_order order;
    const json_t *stored; /* Its entry in status.admissionChecks. */
    json_t *requests;     /* Those that answer it. */
};

static bool has_other_flavors(const struct route *route)
{
    JX_EACH (jx_get(route->cluster_queue, "spec.resourceGroups"), group) {
        if (json_array_size(jx_get(group, "flavors")) > 1) {
            return true;
        }
    }
    return false;
}

static bool is_elastic(const struct worker *worker)
{
    return json_object_get(worker->settings, ANNOTATION_ELASTIC) ||
           json_object_get(worker->settings, ANNOTATION_NODE_POOLS);
}

static bool needs_new_nodes(const struct reconcile *reconcile)
{
    return scheduler_needs_new_nodes(reconcile->dispatch->env.scheduler, reconcile->tracked->key);
}

static struct pod_counts counts_of(const struct reconcile *reconcile, const json_t *pod_set)
{
    return pod_counts_of(reconcile->workload, pod_set, reconcile->owner->reclaimable,
                         &reconcile->view.report->pods);
}

static json_t *size_of(const struct reconcile *reconcile, const json_t *config)
{
    json_t *size = json_object();
    JX_EACH (jx_get(reconcile->workload, "spec.podSets"), pod_set) {
        struct pod_counts counts = counts_of(reconcile, pod_set);
        if (request_covers(config, pod_set) && MIN(counts.asked, counts.granted) > 0) {
            json_object_set_new(size, counts.name, json_integer(MIN(counts.asked, counts.granted)));
        }
    }
    return size;
}

static void add_templates(json_t *by_set, const struct job_kind *kind, const json_t *job,
                          const struct catalog *catalog)
{
    AUTO_ROLES roles = {0};
    if (kind && job_roles(kind, job, catalog_lookup(catalog), &roles, NULL)) {
        ROLES_EACH (&roles, role) {
            json_object_set(by_set, text_or(object_label(role->template, LABEL_POD_SET), role->name),
                            role->template);
        }
    }
}

static json_t *whole_templates(const struct reconcile *reconcile)
{
    const struct catalog *catalog = reconcile->dispatch->env.catalog;
    json_t *by_set = json_object();
    const struct owner *owner = reconcile->tracked->owner;
    add_templates(by_set, reconcile->owner->object ? kinds_find(owner->api_version, owner->kind) : NULL,
                  reconcile->owner->object, catalog);
    if (!json_object_size(by_set) && reconcile->view.worker) {
        /* A HyperJob's part is a job only as a copy. */
        struct error err = {0};
        json_auto_t *plan = launch_plan(reconcile, &err);
        JX_EACH (plan, object) {
            add_templates(by_set, kinds_find(jx_str(object, "apiVersion"), jx_str(object, "kind")), object,
                          catalog);
        }
    }
    return by_set;
}

/* By pod set: the pods that its work can use, less those that `made` have asked for. */
static json_t *lacking(const struct check_inquiry *inquiry, const json_t *made)
{
    json_t *counts = json_object();
    JX_EACH (jx_get(inquiry->order.workload, "spec.podSets"), pod_set) {
        const char *set = workload_set_name(pod_set);
        int64_t asked_for = 0;
        JX_EACH (made, request) {
            json_auto_t *size = request_size(request);
            asked_for = MAX(asked_for, size ? json_integer_value(json_object_get(size, set)) : INT32_MAX);
        }
        int64_t wanted = MIN(json_integer_value(json_object_get(inquiry->order.size, set)),
                             counts_of(inquiry->reconcile, pod_set).needed);
        if (wanted > asked_for) {
            json_object_set_new(counts, set, json_integer(wanted - asked_for));
        }
    }
    return counts;
}

/* One request is made at a time. */
static void ask(const struct check_inquiry *inquiry, const json_t *counts)
{
    const struct reconcile *reconcile = inquiry->reconcile;
    struct provisioning *provisioning = &reconcile->tracked->run->provisioning;
    AUTO_FREE char *id = request_id(&inquiry->order);
    if (provisioning->sends) {
        return;
    }
    provisioning->sends = provisioning->asked = true;
    if (text_replace(&provisioning->request, id) || !json_array_size(provisioning->unsent)) {
        const struct dispatch_env *env = &reconcile->dispatch->env;
        json_auto_t *templates = whole_templates(reconcile);
        json_auto_t *infos = workload_infos(reconcile->workload, env->catalog, false);
        json_decref(provisioning->unsent);
        provisioning->unsent = request_build(
            &inquiry->order, &(struct request_pods){counts, templates, infos, env->settings->origin,
                                                    reconcile->owner->made_claims});
        text_replace(&provisioning->refusal, NULL);
        sites_supersede(reconcile->dispatch->sites, inquiry->site, id, false);
    }
}

static struct check_question question_about(const struct check_inquiry *inquiry, const json_t *request)
{
    const struct reconcile *reconcile = inquiry->reconcile;
    const struct route *route = &reconcile->view.route;
    return (struct check_question){.order = &inquiry->order,
                                   .request = request,
                                   .stored = inquiry->stored,
                                   .has_alternative =
                                       reconcile->tracked->cluster &&
                                       (json_array_size(route->workers) > 1 || has_other_flavors(route))};
}

static int64_t patience_ms(const struct reconcile *reconcile)
{
    int64_t deadline_ms = reconcile->view.settings->start_deadline_ms;
    return deadline_ms > 0 ? deadline_ms : DEFAULT_PATIENCE_MS;
}

/* Whether the start deadline has passed since *since_ms, which is set to now if it is 0. */
static bool is_overdue(const struct reconcile *reconcile, int64_t *since_ms)
{
    *since_ms = *since_ms ? *since_ms : reconcile->view.now_ms;
    int64_t left_ms = *since_ms + patience_ms(reconcile) - reconcile->view.now_ms;
    if (left_ms > 0) {
        reconcile_again(reconcile, left_ms);
    }
    return left_ms <= 0;
}

/* For a check that has yet to learn of its request. A broken webhook or API could keep it so for ever. */
static struct check_answer answer_later(const struct check_inquiry *inquiry)
{
    const struct reconcile *reconcile = inquiry->reconcile;
    struct provisioning *provisioning = &reconcile->tracked->run->provisioning;
    /* An outage has its own eviction, and says nothing about the flavor. */
    provisioning->unanswered = !reconcile->view.unreachable_since_ms;
    if (!provisioning->unanswered || !is_overdue(reconcile, &provisioning->unanswered_since_ms)) {
        return (struct check_answer){.check = inquiry->order.check};
    }
    struct check_question question = question_about(inquiry, NULL);
    question.refusal = text_or(provisioning->fault, "the cluster did not answer within the start deadline");
    return check_answer(&question);
}

static void supersede_others(const struct check_inquiry *inquiry, const json_t *current)
{
    JX_EACH (inquiry->requests, request) {
        sites_supersede(inquiry->reconcile->dispatch->sites, inquiry->site, request_id_of(request),
                        request != current);
    }
}

/* The request that is wanted now. An edit of the job or of the config leaves the others superseded. */
static const json_t *current_request(const struct check_inquiry *inquiry, const char *id)
{
    const json_t *current = NULL;
    JX_EACH (inquiry->requests, request) {
        current = text_is(request_id_of(request), id) ? request : current;
    }
    JX_EACH (inquiry->requests, request) {
        if (!current && request_is_inherited(request, inquiry->order.workload) &&
            jx_same_at(request, inquiry->order.config, "spec.provisioningClassName")) {
            current = request;
        }
    }
    supersede_others(inquiry, current);
    return current;
}

static struct check_answer answer_without_access(const struct check_inquiry *inquiry, enum site_access access)
{
    const struct reconcile *reconcile = inquiry->reconcile;
    const char *check = inquiry->order.check;
    const char *worker = reconcile->tracked->cluster;
    if (!worker) {
        reconcile_again(reconcile, OWN_CLUSTER_POLL_MS);
        return check_says(check, CHECK_PENDING, "%s",
                          access == SITE_FORBIDDEN
                              ? "The manager may not list ProvisioningRequests; see kubectl davit doctor"
                              : "This cluster does not serve ProvisioningRequests (" AUTOSCALING_API ")");
    }
    if (access == SITE_UNSERVED) {
        return check_says(check, CHECK_READY, "Placed on trust: worker %s serves no ProvisioningRequests",
                          worker);
    }
    events_warning(reconcile->dispatch->env.events, reconcile->owner->object, "NotProvisioned",
                   "Placed on trust: Davit may not make ProvisioningRequests on worker %s", worker);
    return check_says(check, CHECK_READY,
                      "Placed on trust: Davit may not make ProvisioningRequests on worker %s", worker);
}

/* A new leader knows neither the worker's room nor who has been promised it. */
static bool room_is_known(const struct reconcile *reconcile)
{
    if (!reconcile->dispatch->running) {
        reconcile_again(reconcile, STARTUP_POLL_MS);
    }
    return reconcile->dispatch->running && reconcile->view.worker && reconcile->view.worker->fresh;
}

static struct check_answer answer_waiting(const struct check_inquiry *inquiry)
{
    const struct reconcile *reconcile = inquiry->reconcile;
    const struct tracked *tracked = reconcile->tracked;
    struct provisioning *provisioning = &tracked->run->provisioning;
    const char *check = inquiry->order.check;
    json_auto_t *counts = lacking(inquiry, NULL);
    if (!inquiry->order.config) {
        return check_says(check, CHECK_PENDING, "AdmissionCheck %s has no " PROVISIONING_CONFIG_KIND, check);
    }
    if (!json_object_size(counts)) {
        supersede_others(inquiry, NULL);
        return check_says(check, CHECK_READY, "None of its pods uses a managed resource");
    }
    int64_t since_ms =
        tracked->cluster ? tracked->run->watched_since_ms : reconcile->view.now_ms - OWN_CLUSTER_POLL_MS;
    enum site_access access = sites_access(reconcile->dispatch->sites, inquiry->site, since_ms, tracked->key);
    /* That wait is for its job, and no fault of the cluster's. */
    if (reconcile->owner->outdated) {
        return (struct check_answer){.check = check};
    }
    if (access == SITE_UNKNOWN || (tracked->cluster && !room_is_known(reconcile))) {
        return answer_later(inquiry);
    }
    /* Once it has asked, the room that appears may be the first of its own nodes. */
    if (tracked->cluster && !provisioning->asked && !json_array_size(inquiry->requests) &&
        (reconcile->view.report->record || !needs_new_nodes(reconcile))) {
        return check_says(check, CHECK_READY, "Worker %s has room for it", tracked->cluster);
    }
    if (access != SITE_SERVED) {
        return answer_without_access(inquiry, access);
    }
    AUTO_FREE char *id = request_id(&inquiry->order);
    struct check_question question = question_about(inquiry, current_request(inquiry, id));
    question.refusal = text_is(provisioning->request, id) ? provisioning->refusal : NULL;
    if (!question.request && !question.refusal) {
        ask(inquiry, counts);
        return answer_later(inquiry);
    }
    json_array_clear(provisioning->unsent);
    question.overdue = question.request && is_overdue(reconcile, &provisioning->seen_ms);
    return check_answer(&question);
}

/* An autoscaler adds no node for a pod that consumes a request, so further pods need a request of their own.
 */
static void ask_for_growth(const struct check_inquiry *inquiry)
{
    const struct reconcile *reconcile = inquiry->reconcile;
    const struct provisioning *provisioning = &reconcile->tracked->run->provisioning;
    json_auto_t *counts = lacking(inquiry, inquiry->requests);
    AUTO_FREE char *id = json_object_size(counts) ? request_id(&inquiry->order) : NULL;
    if (id && !(provisioning->refusal && text_is(provisioning->request, id)) && room_is_known(reconcile) &&
        needs_new_nodes(reconcile)) {
        ask(inquiry, counts);
    }
}

static struct check_answer answer_ready(const struct check_inquiry *inquiry)
{
    const struct reconcile *reconcile = inquiry->reconcile;
    const json_t *status = jx_get(reconcile->workload, "status");
    const json_t *request = jx_find(inquiry->requests, "metadata.name", request_consumed(inquiry->stored));
    if (!request) {
        return (struct check_answer){.check = inquiry->order.check};
    }
    struct check_question question = question_about(inquiry, request);
    question.started = condition_true(status, "Admitted") && !status_provisions(status);
    question.pods_lack_nodes = reconcile->view.report->pods.unbound > 0 && !status_has_started(status);
    struct check_answer answer = check_answer(&question);
    if (answer.verdict == CHECK_READY || answer.verdict == CHECK_PENDING) {
        json_decrefp(&answer.updates);
        answer.verdict = CHECK_UNCHANGED;
    }
    if (answer.verdict == CHECK_UNCHANGED && question.started && reconcile->tracked->cluster &&
        inquiry->order.config) {
        ask_for_growth(inquiry);
    }
    return answer;
}

static struct check_answer answer_check(const struct reconcile *reconcile, const json_t *stored)
{
    const char *check = jx_str(stored, "name");
    const char *site = text_or(reconcile->tracked->cluster, OWN_CLUSTER);
    const json_t *config = provisioning_config_of(reconcile->dispatch->env.catalog, check);
    json_auto_t *size = size_of(reconcile, config);
    json_auto_t *all = sites_requests(reconcile->dispatch->sites, site, reconcile->workload);
    json_auto_t *requests = json_array();
    JX_EACH (all, request) {
        if (request_answers(request, reconcile->workload, check)) {
            json_array_append(requests, request);
        }
    }
    text_replace(&reconcile->tracked->run->provisioning.site, site);
    struct check_inquiry inquiry = {reconcile,
                                    site,
                                    {reconcile->workload, reconcile->owner->object, check, config, size},
                                    stored,
                                    requests};
    const json_t *status = jx_get(reconcile->workload, "status");
    if (jx_is(stored, "state", "Pending") &&
        (status_provisions(status) || !condition_true(status, "Admitted"))) {
        return answer_waiting(&inquiry);
    }
    return jx_is(stored, "state", "Ready") ? answer_ready(&inquiry) : (struct check_answer){.check = check};
}

/* The parts of a HyperJob that were admitted together start together. */
static bool awaits_siblings(const struct reconcile *reconcile)
{
    const struct tracked *tracked = reconcile->tracked;
    const json_t *status = jx_get(reconcile->workload, "status");
    const struct route *route = &reconcile->view.route;
    if (!reconcile->owner->needs_siblings) {
        return false;
    }
    /* A part that needs no request itself cannot tell yet whether the others do. */
    if (!status_provisions(status)) {
        return reconcile->view.decision && queue_provisioning_checks(route->catalog, route->cluster_queue);
    }
    bool awaits = reconcile->owner->siblings_unplaced;
    MAP_EACH (&reconcile->dispatch->by_attempt, at) {
        const struct tracked *other = at.value;
        awaits = awaits || (other != tracked && other->owner == tracked->owner &&
                            text_is(other->owner_key, tracked->owner_key) && other->lacks_nodes);
    }
    if (awaits && !tracked->lacks_nodes) {
        reconcile_again(reconcile, SIBLING_POLL_MS);
    }
    return awaits;
}

void provisioning_observe(struct reconcile *reconcile)
{
    struct run *run = reconcile->tracked->run;
    struct workload_view *view = &reconcile->view;
    const json_t *status = jx_get(reconcile->workload, "status");
    if (!run) {
        return;
    }
    if (!run->provisioning.unanswered) {
        run->provisioning.unanswered_since_ms = 0;
    }
    run->provisioning.sends = run->provisioning.unanswered = false;
    view->copy_impossible |= status_provisions(status) && !view->report->record;
    /* An autoscaler may have taken its request up unseen. */
    if (run->provisioning.unreachable_since_ms) {
        run->provisioning.seen_ms = 0;
    }
    if (!view->worker || view->worker->reachable || !run->provisioning.unreachable_since_ms) {
        run->provisioning.unreachable_since_ms = view->worker && !view->worker->reachable ? view->now_ms : 0;
    }
    view->unreachable_since_ms = run->provisioning.unreachable_since_ms;
    view->awaits_siblings = awaits_siblings(reconcile);
    /* In a queue with workers, nodes are asked for where the job is placed. */
    bool runs_somewhere =
        reconcile->tracked->cluster || (!view->route.dispatch_check && !reconcile->owner->delegated);
    if (!runs_somewhere || !workload_reserved(reconcile->workload) || reconcile->tracked->finished ||
        condition_true(status, "Evicted") || reconcile->owner->presence == OWNER_UNKNOWN ||
        reconcile->owner->presence == OWNER_GONE) {
        return;
    }
    JX_EACH (jx_get(status, "admissionChecks"), stored) {
        if (check_provisions(view->route.catalog, jx_str(stored, "name"))) {
            view->answers = xreallocarray(view->answers, view->answer_count + 1, sizeof(*view->answers));
            view->answers[view->answer_count++] = answer_check(reconcile, stored);
        }
    }
    view->nodes_never_came = view->stall && view->stall->trouble == TROUBLE_UNSCHEDULED && view->worker &&
                             is_elastic(view->worker) && view->report->pods.unbound > 0 &&
                             has_other_flavors(&view->route) && needs_new_nodes(reconcile);
}

bool provisioning_covers(const struct reconcile *reconcile, const json_t *pod_set)
{
    const struct route *route = &reconcile->view.route;
    JX_EACH (route->dispatch_check
                 ? NULL
                 : jx_get(route->cluster_queue, "spec.admissionChecksStrategy.admissionChecks"),
             entry) {
        const char *check = jx_str(entry, "name");
        if (check_provisions(route->catalog, check) &&
            request_covers(provisioning_config_of(route->catalog, check), pod_set)) {
            return true;
        }
    }
    return false;
}

bool provisioning_awaits_nodes(const struct reconcile *reconcile)
{
    JX_EACH (jx_get(reconcile->workload, "status.admissionChecks"), stored) {
        int64_t left_ms = timestamp_parse(jx_str(stored, "lastTransitionTime")) + patience_ms(reconcile) -
                          reconcile->view.wall_ms;
        if (request_consumed(stored) && left_ms > 0) {
            reconcile_again(reconcile, left_ms);
            return true;
        }
    }
    return false;
}

void provisioning_view_clear(struct workload_view *view)
{
    for (size_t i = 0; i < view->answer_count; i++) {
        json_decref(view->answers[i].updates);
    }
    free(view->answers);
}

static bool on_created(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    struct provisioning *provisioning = tracked && tracked->run ? &tracked->run->provisioning : NULL;
    if (!provisioning || !json_array_size(provisioning->unsent)) {
        return true;
    }
    json_auto_t *created = kube_reply_object(reply);
    enum error_code code = reply->err ? reply->err->code : ERROR_NONE;
    if (code == ERROR_FORBIDDEN || code == ERROR_INVALID || code == ERROR_NOT_FOUND) {
        text_replace(&provisioning->refusal, reply->err->message);
        if (code != ERROR_INVALID) {
            sites_doubt(dispatch->sites, provisioning->site);
        }
        return true;
    }
    /* A request of its name may be an earlier one that has yet to go. If it is the one wanted, a list shows
     * that. */
    bool name_taken = code == ERROR_EXISTS && json_array_size(provisioning->unsent) == 1;
    bool failed = !created && (code != ERROR_EXISTS || name_taken);
    text_replace(&provisioning->fault, failed && reply->err ? reply->err->message : NULL);
    if (name_taken) {
        sites_doubt(dispatch->sites, provisioning->site);
    }
    if (failed) {
        return reconciler_back_off(dispatch->reconciler, key);
    }
    json_array_remove(provisioning->unsent, 0);
    provisioning->seen_ms = 0;
    if (created) {
        sites_absorb(dispatch->sites, provisioning->site, created);
    }
    return true;
}

bool provisioning_send(const struct reconcile *reconcile)
{
    struct tracked *tracked = reconcile->tracked;
    const struct worker *worker = reconcile->view.worker;
    if (!tracked->run || !tracked->run->provisioning.sends ||
        (tracked->cluster && !(worker && worker->reachable))) {
        return false;
    }
    const json_t *object = json_array_get(tracked->run->provisioning.unsent, 0);
    AUTO_FREE char *path = site_object_path(object, NULL);
    reconcile_call(reconcile, worker ? worker->api : reconcile->dispatch->env.api,
                   &(struct kube_request){.method = "POST", .path = path, .body = object}, on_created);
    return true;
}

void provisioning_end(struct dispatch *dispatch, struct provisioning *provisioning)
{
    if (provisioning->site) {
        sites_notice(dispatch->sites, provisioning->site);
    }
    json_decref(provisioning->unsent);
    free(provisioning->site);
    free(provisioning->request);
    free(provisioning->refusal);
    free(provisioning->fault);
}

static const char *job_uid(const struct reconcile *reconcile)
{
    return text_or(jx_str(object_controller(reconcile->workload), "uid"), object_uid(reconcile->workload));
}

static void set_back(const struct reconcile *reconcile, const json_t *only, const char *why,
                     struct retry_strategy strategy)
{
    AUTO_PLACEMENT *placement = workload_placement(reconcile->workload);
    if (placement) {
        flavor_setbacks_add(reconcile->dispatch->flavor_setbacks,
                            &(struct flavor_setback){job_uid(reconcile), placement, only, why, strategy},
                            reconcile->view.now_ms);
    }
}

void provisioning_set_back(const struct reconcile *reconcile)
{
    const struct workload_view *view = &reconcile->view;
    const json_t *rules = jx_get(view->route.cluster_queue, "spec.admissionChecksStrategy.admissionChecks");
    for (const struct check_answer *answer = view->answers;
         answer && answer < view->answers + view->answer_count; answer++) {
        if (answer->verdict == CHECK_MOVE) {
            set_back(reconcile, jx_get(jx_find(rules, "name", answer->check), "onFlavors"),
                     "did not provision its nodes",
                     retry_strategy_of(provisioning_config_of(view->route.catalog, answer->check)));
            return;
        }
    }
    set_back(reconcile, NULL, "did not add nodes for its pods in time",
             (struct retry_strategy){.base_ms = MAX(view->settings->pods_ready.backoff_base_ms, 1000),
                                     .max_ms = MAX(view->settings->pods_ready.backoff_max_ms, 1000)});
}

json_t *provisioning_cannot_grow(const struct reconcile *reconcile)
{
    int64_t changes_in_ms = 0;
    json_t *cannot_grow = flavor_setbacks_of(reconcile->dispatch->flavor_setbacks, job_uid(reconcile),
                                             reconcile->view.now_ms, &changes_in_ms);
    if (changes_in_ms) {
        reconcile_again(reconcile, changes_in_ms);
    }
    return cannot_grow;
}

json_t *provisioning_pins(const struct reconcile *reconcile, const struct placement *placement)
{
    bool pinned = false;
    JX_EACH (jx_get(reconcile->workload, "status.admissionChecks"), stored) {
        pinned |=
            request_consumed(stored) && json_object_size(jx_get(stored, "podSetUpdates.0.nodeSelector"));
    }
    json_auto_t *flavors = json_object();
    for (size_t i = 0; pinned && i < placement->set_count; i++) {
        for (size_t n = 0; n < placement->sets[i].usage_count; n++) {
            json_object_set_new(flavors, placement->sets[i].usage[n].flavor,
                                json_string("keeps the job to the nodes of its ProvisioningRequest"));
        }
    }
    return pinned ? json_pack("{sO}", text_or(placement->worker, OWN_CLUSTER), flavors) : NULL;
}
