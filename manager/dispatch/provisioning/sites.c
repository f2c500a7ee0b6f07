#include "manager/dispatch/provisioning/sites.h"

#include "common/base/log.h"
#include "manager/dispatch/internal.h"
#include "manager/dispatch/provisioning/request.h"

/* A worker's connection may be replaced at any time, and no watch could outlive it. So sites are polled, with
 * one list for all of their jobs. */
enum {
    AWAITED_POLL_MS = 1000,
    HELD_POLL_MS = 5000,
    POLL_MS_PER_REQUEST = 10,
    /* Only a crash or a late create leaves something that is not known. */
    IDLE_POLL_MS = 30000,
    RETRY_MS = 1000,
};

struct request_site {
    enum site_access access;
    bool served;       /* Discovery has shown the API, and the list of requests is next. */
    bool due;          /* Whatever the pace. */
    bool holds_worker; /* A removed worker keeps its connection until its requests have gone. */
    bool delete_failed;
    int64_t looked_ms;
    int64_t templates_ms;
    /* Both by attempt, or for Kueue's by their Workload's UID; then by name. */
    json_t *requests;
    json_t *templates;
    json_t *superseded; /* Ids of requests, as keys. */
    json_t *waiters;    /* Workloads' keys, as keys. */
    json_t *deleting;
};

struct sites {
    struct dispatch *dispatch;
    struct reconciler *reconciler;
    struct map by_name;
};

static struct request_site *site_for(struct sites *sites, const char *name)
{
    struct request_site *site = map_get(&sites->by_name, name);
    if (!site) {
        site = NEW(struct request_site);
        *site = (struct request_site){.due = true,
                                      .requests = json_object(),
                                      .templates = json_object(),
                                      .superseded = json_object(),
                                      .waiters = json_object()};
        map_put(&sites->by_name, name, site);
    }
    return site;
}

static void site_free(void *pointer)
{
    struct request_site *site = pointer;
    json_decref(site->requests);
    json_decref(site->templates);
    json_decref(site->superseded);
    json_decref(site->waiters);
    json_decref(site->deleting);
    free(site);
}

static bool is_template(const json_t *object)
{
    return jx_is(object, "kind", "PodTemplate");
}

char *site_object_path(const json_t *object, const char *name)
{
    return is_template(object) ? kube_path("v1", TEMPLATE_RESOURCE, object_namespace(object), name)
                               : kube_path(AUTOSCALING_API, REQUEST_RESOURCE, object_namespace(object), name);
}

static const char *group_of(const json_t *object)
{
    return text_or(object_label(object, LABEL_ATTEMPT),
                   text_or(jx_str(object_controller(object), "uid"), ""));
}

static void file(json_t *groups, json_t *object)
{
    if (!json_object_get(groups, group_of(object))) {
        json_object_set_new(groups, group_of(object), json_object());
    }
    json_object_set(json_object_get(groups, group_of(object)), object_name(object), object);
}

static void unfile(json_t *groups, const json_t *object)
{
    json_t *group = json_object_get(groups, group_of(object));
    json_object_del(group, object_name(object));
    if (!json_object_size(group)) {
        json_object_del(groups, group_of(object));
    }
}

/* The manager's cluster may be a worker too. What it has for jobs that run without one is their Workloads'.
 */
static bool belongs(const struct sites *sites, const char *name, const json_t *object)
{
    const char *origin = object_label(object, LABEL_ORIGIN);
    const json_t *owner = object_controller(object);
    bool is_ours = text_is(origin, sites->dispatch->env.settings->origin);
    bool of_workload =
        jx_is(owner, "kind", "Workload") && text_starts(jx_str(owner, "apiVersion"), KUEUE_GROUP);
    return text_is(name, OWN_CLUSTER) ? of_workload && (is_ours || !origin) : is_ours && !of_workload;
}

static const struct tracked *tracked_of(const struct sites *sites, const json_t *object)
{
    const json_t *owner = object_controller(object);
    if (!jx_is(owner, "kind", "Workload")) {
        return map_get(&sites->dispatch->by_attempt, group_of(object));
    }
    AUTO_FREE char *key = xasprintf("%s/%s", object_namespace(object), text_or(jx_str(owner, "name"), ""));
    return map_get(&sites->dispatch->tracked, key);
}

static bool is_claimed_here(const struct sites *sites, const json_t *object)
{
    const struct tracked *tracked = tracked_of(sites, object);
    if (!tracked) {
        /* Kueue's goes with its Workload. */
        return !object_label(object, LABEL_ATTEMPT);
    }
    json_auto_t *workload = cache_get(sites->dispatch->workloads, tracked->key);
    return tracked->holds && !tracked->finished &&
           (text_is(group_of(object), workload_attempt(workload).text) ||
            request_is_inherited(object, workload));
}

static bool is_claimed(const struct sites *sites, const char *name, const json_t *object)
{
    if (text_is(name, OWN_CLUSTER)) {
        return is_claimed_here(sites, object);
    }
    const struct tracked *tracked = tracked_of(sites, object);
    if (tracked && !tracked->finished && text_is(tracked->cluster, name)) {
        return true;
    }
    /* After a restore its copy may run, and be reclaimed. An autoscaler may take back the nodes of a request.
     */
    const struct worker *worker = roster_find(sites->dispatch->env.roster, name);
    AUTO_REPORT *report = worker_report(worker, group_of(object));
    return report->pods.live > 0 || !(worker->fresh || worker->removed);
}

static json_t *first_unclaimed(const struct sites *sites, const char *name, const json_t *groups)
{
    const struct request_site *site = map_get(&sites->by_name, name);
    JX_EACH_KEY (groups, key, group) {
        JX_EACH_KEY (group, own_name, object) {
            if (!object_deleting(object) && (json_object_get(site->superseded, request_id_of(object)) ||
                                             !is_claimed(sites, name, object))) {
                return object;
            }
        }
    }
    return NULL;
}

static bool on_deleted(void *arg, const char *name, const struct kube_reply *reply)
{
    struct request_site *site = site_for(arg, name);
    json_auto_t *object = site->deleting;
    site->deleting = NULL;
    site->delete_failed =
        reply->err && reply->err->code != ERROR_NOT_FOUND && reply->err->code != ERROR_CONFLICT;
    if (site->delete_failed) {
        log_warn("could not delete what asked for nodes", "cluster", name, "name", object_name(object),
                 "error", reply->err->message);
    }
    /* The next list brings it back if it is still there, so one refusal holds up no other. */
    unfile(is_template(object) ? site->templates : site->requests, object);
    return true;
}

static bool delete_next(struct sites *sites, const char *name, struct kube_api *api)
{
    struct request_site *site = site_for(sites, name);
    json_t *object = first_unclaimed(sites, name, site->requests);
    object = object ? object : first_unclaimed(sites, name, site->templates);
    if (!object) {
        json_object_clear(site->superseded);
        return false;
    }
    site->deleting = json_incref(object);
    json_auto_t *options = kube_delete_options(object_uid(object));
    AUTO_FREE char *path = site_object_path(object, object_name(object));
    reconciler_call(sites->reconciler, name, api,
                    &(struct kube_request){.method = "DELETE", .path = path, .body = options}, on_deleted);
    return true;
}

static json_t *listed_groups(const struct sites *sites, const char *name, const json_t *list,
                             const char *kind)
{
    json_t *groups = json_object();
    JX_EACH (jx_get(list, "items"), item) {
        if (belongs(sites, name, item)) {
            json_auto_t *object = jx_clone(item);
            jx_set(object, "kind", json_string(kind));
            jx_set(object, "metadata.managedFields", NULL);
            file(groups, object);
        }
    }
    return groups;
}

static void touch_changed(const struct sites *sites, const json_t *groups, const json_t *others)
{
    JX_EACH_KEY (groups, key, group) {
        const struct tracked *tracked = tracked_of(sites, json_object_iter_value(json_object_iter(group)));
        if (tracked && !json_equal(group, json_object_get(others, key))) {
            dispatch_touch(sites->dispatch, tracked->key);
        }
    }
}

/* Takes over `requests`. */
static void conclude(struct sites *sites, const char *name, enum site_access access, json_t *requests)
{
    struct dispatch *dispatch = sites->dispatch;
    struct request_site *site = site_for(sites, name);
    touch_changed(sites, requests, site->requests);
    touch_changed(sites, site->requests, requests);
    json_decref(site->requests);
    site->requests = requests;
    site->access = access;
    site->served = access == SITE_SERVED;
    site->looked_ms = clock_now_ms(dispatch->env.clock);
    if (access != SITE_SERVED) {
        json_object_clear(site->templates);
    }
    JX_EACH_KEY (site->waiters, key, yes) {
        dispatch_touch(dispatch, key);
    }
    json_object_clear(site->waiters);
    queues_set_cannot_provision(dispatch->env.queues, name,
                                access == SITE_FORBIDDEN && !text_is(name, OWN_CLUSTER));
}

static bool on_unlisted(struct sites *sites, const char *name, const struct kube_reply *reply)
{
    enum error_code code = reply->err ? reply->err->code : ERROR_NONE;
    if (code != ERROR_NOT_FOUND && code != ERROR_FORBIDDEN) {
        site_for(sites, name)->due = true;
        return reconciler_back_off(sites->reconciler, name);
    }
    conclude(sites, name, code == ERROR_FORBIDDEN ? SITE_FORBIDDEN : SITE_UNSERVED, json_object());
    return true;
}

static bool on_discovered(void *arg, const char *name, const struct kube_reply *reply)
{
    json_auto_t *answer = kube_reply_object(reply);
    if (!answer) {
        return on_unlisted(arg, name, reply);
    }
    struct request_site *site = site_for(arg, name);
    site->served = jx_find(jx_get(answer, "resources"), "name", REQUEST_RESOURCE) != NULL;
    site->due |= site->served;
    if (!site->served) {
        conclude(arg, name, SITE_UNSERVED, json_object());
    }
    return true;
}

static bool on_requests_listed(void *arg, const char *name, const struct kube_reply *reply)
{
    json_auto_t *list = kube_reply_object(reply);
    if (!list) {
        return on_unlisted(arg, name, reply);
    }
    conclude(arg, name, SITE_SERVED, listed_groups(arg, name, list, "ProvisioningRequest"));
    return true;
}

static bool on_templates_listed(void *arg, const char *name, const struct kube_reply *reply)
{
    struct sites *sites = arg;
    struct request_site *site = site_for(sites, name);
    json_auto_t *list = kube_reply_object(reply);
    site->templates_ms = clock_now_ms(sites->dispatch->env.clock);
    if (list) {
        json_decref(site->templates);
        site->templates = listed_groups(sites, name, list, "PodTemplate");
    }
    return true;
}

static char *list_path(const struct sites *sites, const char *name, const char *api_version,
                       const char *resource)
{
    AUTO_FREE char *path = kube_path(api_version, resource, NULL, NULL);
    AUTO_FREE char *selector = xasprintf(LABEL_ORIGIN "=%s", sites->dispatch->env.settings->origin);
    AUTO_FREE char *escaped = text_url_escape(selector);
    /* What Kueue made has no such label. */
    return text_is(name, OWN_CLUSTER) ? xstrdup(path) : xasprintf("%s?labelSelector=%s", path, escaped);
}

static void look(struct sites *sites, const char *name, struct kube_api *api)
{
    struct request_site *site = site_for(sites, name);
    /* An account without the right is refused whether or not the API is served, but all may read discovery.
     */
    AUTO_FREE char *path = site->served ? list_path(sites, name, AUTOSCALING_API, REQUEST_RESOURCE)
                                        : xstrdup("/apis/" AUTOSCALING_API);
    site->due = false;
    reconciler_call(sites->reconciler, name, api, &(struct kube_request){.method = "GET", .path = path},
                    site->served ? on_requests_listed : on_discovered);
}

/* 0 if there is no reason to look again. */
static int64_t pace_ms(const struct sites *sites, const struct request_site *site)
{
    int64_t count = 0;
    bool awaited = false;
    JX_EACH_KEY (site->requests, key, group) {
        JX_EACH_KEY (group, name, request) {
            awaited |= request_status(request).state < REQUEST_PROVISIONED;
            count++;
        }
    }
    if (count) {
        return (awaited ? AWAITED_POLL_MS : HELD_POLL_MS) + count * POLL_MS_PER_REQUEST;
    }
    bool in_use = json_object_size(site->templates) || site->delete_failed ||
                  catalog_has_provisioning_checks(sites->dispatch->env.catalog);
    return in_use ? IDLE_POLL_MS : 0;
}

static void hold_worker(const struct sites *sites, const char *name, struct request_site *site)
{
    bool holds = json_object_size(site->requests) + json_object_size(site->templates) > 0 &&
                 !site->delete_failed && !text_is(name, OWN_CLUSTER);
    if (holds != site->holds_worker) {
        site->holds_worker = holds;
        roster_hold(sites->dispatch->env.roster, name, holds ? 1 : -1);
    }
}

static void forget(struct sites *sites, const char *name)
{
    struct request_site *site = site_for(sites, name);
    conclude(sites, name, SITE_UNKNOWN, json_object());
    hold_worker(sites, name, site);
    site_free(map_remove(&sites->by_name, name));
}

static void tend(void *arg, const char *name)
{
    struct sites *sites = arg;
    struct dispatch *dispatch = sites->dispatch;
    struct request_site *site = site_for(sites, name);
    const struct worker *worker = roster_find(dispatch->env.roster, name);
    if (!worker && !text_is(name, OWN_CLUSTER)) {
        forget(sites, name);
        return;
    }
    hold_worker(sites, name, site);
    if (worker && !worker->reachable) {
        return;
    }
    struct kube_api *api = worker ? worker->api : dispatch->env.api;
    int64_t now_ms = clock_now_ms(dispatch->env.clock);
    int64_t pace = pace_ms(sites, site);
    bool may_delete = dispatch->running && cache_current(dispatch->workloads);
    if (may_delete && !json_object_size(site->waiters) && delete_next(sites, name, api)) {
        return;
    }
    if (site->due || (pace && now_ms >= site->looked_ms + pace)) {
        look(sites, name, api);
    } else if (site->served && (!site->templates_ms || now_ms >= site->templates_ms + IDLE_POLL_MS)) {
        AUTO_FREE char *path = list_path(sites, name, "v1", TEMPLATE_RESOURCE);
        struct kube_request request = {.method = "GET", .path = path, .accept = ACCEPT_METADATA_LIST};
        reconciler_call(sites->reconciler, name, api, &request, on_templates_listed);
    } else if (!may_delete && site->served) {
        reconciler_touch_after(sites->reconciler, name, RETRY_MS);
    } else if (pace) {
        reconciler_touch_after(sites->reconciler, name, site->looked_ms + pace - now_ms);
    }
}

void sites_notice(struct sites *sites, const char *name)
{
    if (sites->dispatch->synced) {
        reconciler_touch(sites->reconciler, name);
    }
}

void sites_doubt(struct sites *sites, const char *name)
{
    struct request_site *site = site_for(sites, name);
    site->due = true;
    site->access = SITE_UNKNOWN;
    sites_notice(sites, name);
}

enum site_access sites_access(struct sites *sites, const char *name, int64_t since_ms, const char *key)
{
    struct request_site *site = site_for(sites, name);
    if (site->access == SITE_SERVED || (site->access != SITE_UNKNOWN && site->looked_ms >= since_ms)) {
        return site->access;
    }
    if (!json_object_size(site->waiters)) {
        sites_doubt(sites, name);
    }
    json_object_set_new(site->waiters, key, json_true());
    return SITE_UNKNOWN;
}

json_t *sites_requests(const struct sites *sites, const char *name, const json_t *workload)
{
    const struct request_site *site = map_get(&sites->by_name, name);
    struct attempt attempt = workload_attempt(workload);
    const char *const groups[] = {attempt.text, object_uid(workload)};
    json_t *found = json_array();
    for (size_t i = 0; site && i < COUNT_OF(groups); i++) {
        JX_EACH_KEY (json_object_get(site->requests, groups[i]), own_name, request) {
            json_array_append(found, request);
        }
    }
    return found;
}

void sites_absorb(struct sites *sites, const char *name, json_t *object)
{
    struct request_site *site = site_for(sites, name);
    if (is_template(object)) {
        json_object_del(object, "template");
    }
    file(is_template(object) ? site->templates : site->requests, object);
    sites_notice(sites, name);
}

void sites_supersede(struct sites *sites, const char *name, const char *id, bool superseded)
{
    struct request_site *site = site_for(sites, name);
    if (superseded) {
        json_object_set_new(site->superseded, id, json_true());
        sites_notice(sites, name);
    } else {
        json_object_del(site->superseded, id);
    }
}

struct sites *sites_new(struct dispatch *dispatch)
{
    struct sites *sites = NEW(struct sites);
    sites->dispatch = dispatch;
    sites->reconciler = reconciler_new(dispatch->env.clock, tend, sites);
    return sites;
}

void sites_free(struct sites *sites)
{
    reconciler_free(sites->reconciler);
    map_clear(&sites->by_name, site_free);
    free(sites);
}
