/* Creates a placed Workload's objects on its worker, once. */
#include <string.h>

#include "common/kinds/abilities.h"
#include "common/kinds/pod_security.h"
#include "common/kinds/result.h"
#include "manager/dispatch/holding.h"
#include "manager/dispatch/internal.h"
#include "manager/dispatch/sweep.h"

enum {
    REFUSAL_SETBACK_MS = 2000,
    MAX_CREATE_FAILURES = 5,
    MAX_NAME_WAITS = 10, /* About 15 s of backoff. */
    EARLIER_ATTEMPTS_CHECKED = 8,
    EARLIER_COPY_POLL_MS = 200,
};

char *copy_kind_path(const char *api_version, const char *kind, const char *namespace, const char *name)
{
    const char *resource = text_is(api_version, KUEUE_API)
                               ? "workloads"
                               : kinds_resource_of(text_or(api_version, ""), text_or(kind, ""));
    return resource ? kube_path(api_version, resource, namespace, name) : NULL;
}

char *copy_path(const json_t *object, const char *namespace, const char *name)
{
    return copy_kind_path(jx_str(object, "apiVersion"), jx_str(object, "kind"), namespace, name);
}

char *copy_object_path(const struct copy_object *object, const char *namespace)
{
    return text_or(object->name, NULL)
               ? copy_kind_path(object->api_version, object->kind, namespace, object->name)
               : NULL;
}

bool copy_is_job(const json_t *object)
{
    return kinds_find(text_or(jx_str(object, "apiVersion"), ""), text_or(jx_str(object, "kind"), "")) != NULL;
}

bool worker_runs_kueue(const struct worker *worker)
{
    return !worker->is_manager && jx_has(worker->abilities, ABILITY_KUEUE);
}

static json_t *pods_needed(const struct pass *pass)
{
    json_t *needed = json_object();
    JX_EACH (jx_get(pass->workload, "spec.podSets"), pod_set) {
        struct holding holding =
            holding_of(pass->workload, pod_set, pass->owner->reclaimable, &pass->view.report->pods);
        json_object_set_new(needed, holding.name, json_integer(holding.needed));
    }
    return needed;
}

bool launch_allowed(const struct pass *pass, const json_t *edit, struct error *err)
{
    const struct dispatch_env *env = &pass->dispatch->env;
    const struct owner *owner = pass->tracked->owner;
    const json_t *namespace =
        catalog_get(env->catalog, CATALOG_NAMESPACE, NULL, object_namespace(pass->workload));
    struct pod_security policy = pod_security_of(namespace, env->settings->default_pod_security);
    if (!namespace) {
        return error_set(err, ERROR_NOT_FOUND, "the manager has yet to see its namespace");
    }
    const json_t *pieces = edit ? edit : pass->owner->templates;
    return pieces ? pod_security_check(&policy, pieces, err)
                  : pod_security_check_job(&policy, kinds_find(owner->api_version, owner->kind),
                                           pass->owner->object, catalog_lookup(env->catalog), err);
}

json_t *launch_plan(const struct pass *pass, struct error *err)
{
    const struct dispatch_env *env = &pass->dispatch->env;
    const struct worker *worker = pass->view.worker;
    const json_t *job = pass->owner->object;
    bool runs_kueue = worker_runs_kueue(worker);
    json_auto_t *infos = workload_infos(pass->workload, env->catalog, !runs_kueue);
    /* Beside its original a copy needs another name: one no longer than a kind's limit let the original be.
     */
    AUTO_FREE char *digest = worker->is_manager ? text_digest(object_uid(job), 5) : NULL;
    AUTO_FREE char *suffix = digest ? xasprintf("-%s", digest) : xstrdup("");
    AUTO_FREE char *name = xasprintf("%.*s%s", digest ? 40 : 253, object_name(job), suffix);
    char *cut_at_dot = strstr(name, ".-");
    if (cut_at_dot) {
        *cut_at_dot = '-';
    }
    json_auto_t *needed =
        pass->tracked->run && pass->tracked->run->progress == COPY_CREATED ? pods_needed(pass) : NULL;
    struct copy_options options = {
        .name = name,
        .origin = env->settings->origin,
        /* A reclaimed copy keeps the marks that it was made with. */
        .job_uid = text_or(pass->view.report->job_uid, object_uid(job)),
        .attempt = pass->tracked->attempt,
        .repeated = workload_evictions(pass->workload) > 0,
        .fence = lost_policy(job, pass->view.route.local_queue) == LOST_FENCE,
        .keep_queue_label = runs_kueue,
        .infos = infos,
        .needed = needed,
        .abilities = worker->abilities,
        .worker_settings = worker->settings,
        .lookup = catalog_lookup(env->catalog),
    };
    return pass->tracked->owner->ops->build(pass->tracked->owner, pass->workload, &options, suffix, err);
}

void launch_refuse(struct dispatch *dispatch, struct tracked *tracked, const char *cause)
{
    AUTO_FREE char *why = xasprintf("refused the copy: %s", cause);
    sweep_make_room(dispatch->sweep, tracked, cause);
    tracked_set_back(dispatch, tracked, REFUSAL_SETBACK_MS, why);
    run_find(dispatch, tracked, "CopyRefused", "Worker %s %s", tracked->cluster, why);
}

static void next_object(struct run *run)
{
    run->may_exist |= copy_is_job(json_array_get(run->plan, 0));
    run->create_failures = 0;
    json_array_remove(run->plan, 0);
}

static struct tracked *launching(const struct dispatch *dispatch, const char *key)
{
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    return tracked && tracked->cluster && tracked->run && json_array_size(tracked->run->plan) ? tracked
                                                                                              : NULL;
}

static bool on_created(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = launching(dispatch, key);
    if (!tracked) {
        return true;
    }
    struct run *run = tracked->run;
    switch (reply->err ? reply->err->code : ERROR_NONE) {
    case ERROR_NONE:
        next_object(run);
        return true;
    case ERROR_EXISTS:
        run->name_taken = true;
        return run->create_failures == 0;
    case ERROR_NO_ANSWER:
        /* If it landed, a second create could land later still, after the copy has been deleted. */
        run->may_exist = run->name_taken = true;
        run->in_doubt_until_ms = clock_now_ms(dispatch->env.clock) + KUBE_TIMEOUT_MS;
        /* A broken webhook on the worker answers 500 for ever. */
        if (reply->status == 500 && ++run->create_failures >= MAX_CREATE_FAILURES) {
            launch_refuse(dispatch, tracked, reply->err->message);
        }
        return false;
    case ERROR_NOT_SENT:
    case ERROR_UNAUTHORIZED:
    case ERROR_CONFLICT:
    case ERROR_EXPIRED:
        return false;
    default:
        launch_refuse(dispatch, tracked, reply->err->message);
        return true;
    }
}

static bool on_namesake_read(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = launching(dispatch, key);
    if (!tracked || (reply->err && reply->err->code != ERROR_NOT_FOUND)) {
        return false;
    }
    struct run *run = tracked->run;
    json_auto_t *found = kube_reply_object(reply);
    run->name_taken = false;
    if (reply->err) {
        /* It may have been ours, with pods that are still stopping. */
        run->may_exist = true;
    } else if (copy_is_marked(found, dispatch->env.settings, tracked->attempt)) {
        next_object(run);
    } else if (object_label(found, LABEL_MULTIKUEUE_ORIGIN) &&
               text_is(job_prebuilt(found), strchr(key, '/') + 1) && !run->placed_by_us) {
        /* This job's own copy, from a time under MultiKueue. Going elsewhere would run the job twice. */
        return reconciler_back_off(dispatch->passes, key);
    } else if (text_is(object_label(found, LABEL_ORIGIN), dispatch->env.settings->origin) &&
               ++run->create_failures < MAX_NAME_WAITS) {
        /* An earlier attempt's or an earlier job's, which is on its way out. */
        sweep_expire(dispatch->sweep, object_label(found, LABEL_ATTEMPT));
        return false;
    } else {
        const json_t *wanted = json_array_get(run->plan, 0);
        AUTO_FREE char *cause =
            xasprintf("a %s named %s already exists there and is not this job's; delete it or rename the job",
                      text_or(jx_str(wanted, "kind"), ""), object_name(wanted));
        launch_refuse(dispatch, tracked, cause);
    }
    return true;
}

/* The worker that still shows an earlier attempt, as a lost one does on its return; or NULL. */
static const char *earlier_copy(const struct pass *pass)
{
    int64_t evictions = workload_evictions(pass->workload);
    for (int64_t back = 1; back <= evictions && back <= EARLIER_ATTEMPTS_CHECKED; back++) {
        struct attempt earlier = workload_attempt_at(pass->workload, evictions - back);
        MAP_EACH (roster_workers(pass->dispatch->env.roster), at) {
            const struct worker *worker = at.value;
            AUTO_REPORT *report =
                worker_report(worker->fresh && worker->reachable ? worker : NULL, earlier.text);
            if (report->pods.live > 0 || copy_report_jobs(report)) {
                return worker->name;
            }
        }
    }
    return inherited_elsewhere(pass, false);
}

static bool make_plan(const struct pass *pass)
{
    struct run *run = pass->tracked->run;
    const struct copy_report *report = pass->view.report;
    /* What an earlier leader created, and whether it has been removed since, shows only in a report. */
    if (pass->owner->outdated || (!run->placed_by_us && !pass->view.worker->fresh)) {
        return false;
    }
    if (report->pods.live > 0 && !copy_report_jobs(report)) {
        run_find(pass->dispatch, pass->tracked, "CopyLost", "Its copy was removed from worker %s",
                 pass->tracked->cluster);
        return false;
    }
    /* A restored placement may have been overtaken by one that another worker has yet to report. */
    if (!run->placed_by_us && !pass->dispatch->running && !report->record) {
        pass_again(pass, EARLIER_COPY_POLL_MS);
        return false;
    }
    const char *earlier = earlier_copy(pass);
    if (earlier) {
        events_waiting(pass->dispatch->env.events, pass->owner->object, "Stopping",
                       "Waiting for an earlier copy on worker %s to stop", earlier);
        pass_again(pass, EARLIER_COPY_POLL_MS);
        return false;
    }
    struct error err = {0};
    bool is_new = !copy_report_jobs(report);
    if (is_new && !launch_allowed(pass, NULL, &err)) {
        run_find(pass->dispatch, pass->tracked, "PodSecurity", "It may not run: %s", err.message);
        return false;
    }
    if (is_new && !rehearse(pass)) {
        return false;
    }
    json_auto_t *plan = supplies_ready(pass->dispatch->supplies, pass, &err) ? launch_plan(pass, &err) : NULL;
    if (!plan) {
        if (err.code != ERROR_NONE) {
            launch_refuse(pass->dispatch, pass->tracked, err.message);
        }
        return false;
    }
    run->copies = 0;
    run->plan = json_array();
    JX_EACH (plan, object) {
        bool there = false;
        REPORT_EACH (report, reported) {
            there |= jx_is(object, "kind", reported->kind) && text_is(reported->name, object_name(object));
        }
        const struct job_kind *kind = kinds_find(jx_str(object, "apiVersion"), jx_str(object, "kind"));
        if (kind) {
            result_stamp(kind, object);
            run->copies++;
        }
        if (!there) {
            json_array_append(run->plan, object);
        }
    }
    if (run->placed_by_us) {
        edits_begin(pass, plan);
    }
    return true;
}

void launch_copy(const struct pass *pass)
{
    struct tracked *tracked = pass->tracked;
    struct run *run = tracked->run;
    if (!run->plan && !make_plan(pass)) {
        return;
    }
    const json_t *object = json_array_get(run->plan, 0);
    if (!object) {
        json_decref(run->plan);
        run->plan = NULL;
        run->progress = COPY_CREATED;
        run->confirmed_ms = pass->view.now_ms;
        count_copy_created(pass->workload, pass->view.now_ms - run->watched_since_ms);
        tracked->owner->ops->wake(tracked->owner, tracked->owner_key);
        return;
    }
    AUTO_FREE char *path =
        copy_path(object, object_namespace(pass->workload), run->name_taken ? object_name(object) : NULL);
    if (!path) {
        launch_refuse(pass->dispatch, tracked, "its kind is unknown");
    } else if (pass->view.worker->reachable && run->name_taken) {
        pass_call(pass, pass->view.worker->api, &(struct kube_request){.method = "GET", .path = path},
                  on_namesake_read);
    } else if (pass->view.worker->reachable) {
        /* Or an older worker would drop what it does not know, and run another job than was charged. */
        AUTO_FREE char *strict = xasprintf("%s?fieldValidation=Strict", path);
        pass_call(pass, pass->view.worker->api,
                  &(struct kube_request){.method = "POST", .path = strict, .body = object}, on_created);
    }
}
