/* Lists a copy's live Pods, page by page, and keeps the little that ungating reads. */
#include <sys/param.h>

#include "common/kinds/additions.h"
#include "common/kinds/gang.h"
#include "manager/dispatch/topology/ungater.h"
#include "manager/workload/ungating.h"

enum {
    PAGE_PODS = 250,
    /* A report that is unchanged does not prove that the Pods are. */
    MAX_AGE_MS = 15000,
    /* Controllers make Pods over many seconds, and each one changes the report. */
    PAUSE_MS = 100,
    PAUSE_PER_POD_MS = 1,
};

void ungater_forget_pods(struct ungater *ungater)
{
    json_decref(ungater->pods.by_set);
    free(ungater->pods.next_page);
    ungater->pods = (struct ungater_pods){0};
}

static uint64_t basis_of(const struct pod_summary *pods)
{
    AUTO_FREE char *text =
        xasprintf("%lld %lld %lld %lld %lld", (long long)pods->live, (long long)pods->unbound,
                  (long long)pods->terminating, (long long)pods->ended, (long long)pods->failures);
    return text_hash(text);
}

/* A Kueue that assigns domains annotates each Pod for that, and Davit took the job's own annotations off. */
static bool is_kueues(const json_t *pod)
{
    bool annotated = object_label(pod, KUEUE_GROUP "/tas") != NULL;
    JX_EACH_KEY (jx_get(pod, "metadata.annotations"), key, value) {
        annotated |= annotation_asks_topology(key);
    }
    return annotated &&
           (object_annotation(pod, ANNOTATION_CONFINED) || object_annotation(pod, ANNOTATION_KUEUE_WORKLOAD));
}

static void take_pod(struct ungater_pods *pods, const json_t *pod, bool under_kueue)
{
    pods->count++;
    if (under_kueue && is_kueues(pod)) {
        pods->left_to_kueue = true;
        return;
    }
    pods->confined |= object_annotation(pod, ANNOTATION_CONFINED) != NULL;
    pods->has_placeholders |= object_annotation(pod, YUNIKORN_TASK_GROUP_NAME) != NULL;
    /* The name of a pod set has no dots. */
    const char *set = text_or(object_label(pod, LABEL_POD_SET), "main");
    json_array_append_new(jx_array(pods->by_set, set), ungating_slim_pod(pod));
}

static bool on_page(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    struct ungater *ungater = tracked && tracked->run ? tracked->run->ungater : NULL;
    if (!ungater || !ungater->pods.by_set) {
        return true;
    }
    json_auto_t *list = kube_reply_object(reply);
    if (!list) {
        ungater_forget_pods(ungater);
        ungater_note_failure(ungater, reply->err && reply->err->code != ERROR_NO_ANSWER ? reply->err : NULL);
        return true;
    }
    const struct worker *worker = roster_find(dispatch->env.roster, tracked->cluster);
    JX_EACH (jx_get(list, "items"), pod) {
        take_pod(&ungater->pods, pod, worker && worker_runs_kueue(worker));
    }
    text_replace(&ungater->pods.next_page, text_or(jx_str(list, "metadata.continue"), NULL));
    ungater_pause(ungater, PAUSE_MS + PAUSE_PER_POD_MS * (int64_t)ungater->pods.count);
    return true;
}

static void ask_for_page(const struct ungater *ungater, const struct reconcile *reconcile)
{
    AUTO_FREE char *all = copy_live_pods_path(reconcile, "");
    AUTO_FREE char *token = text_url_escape(text_or(ungater->pods.next_page, ""));
    AUTO_FREE char *path = xasprintf("%s&limit=%d%s%s", all, PAGE_PODS, *token ? "&continue=" : "", token);
    reconcile_call(reconcile, reconcile->view.worker->api,
                   &(struct kube_request){.method = "GET", .path = path}, on_page);
}

/* A watch serves as a listing once it shows the last patch. It never does if that Pod went before a new list.
 */
static bool take_own_pods(struct ungater *ungater, const struct reconcile *reconcile)
{
    const struct own_cluster *own = reconcile->dispatch->own_cluster;
    int64_t due_ms = ungater->paused_until_ms;
    if (!own_cluster_has_seen(own, ungater->last_written)) {
        due_ms = MAX(due_ms, ungater->last_written_ms + KUBE_TIMEOUT_MS);
    }
    if (reconcile->view.now_ms < due_ms) {
        reconcile_again(reconcile, MIN(due_ms - reconcile->view.now_ms, PAUSE_MS));
        return false;
    }
    ungater_forget_pods(ungater);
    ungater->pods =
        (struct ungater_pods){.by_set = own_cluster_pods(own, reconcile->tracked->key), .used = true};
    ungater_pause(ungater, PAUSE_MS);
    return true;
}

bool ungater_list(struct ungater *ungater, const struct reconcile *reconcile, bool *called)
{
    struct ungater_pods *pods = &ungater->pods;
    int64_t now_ms = reconcile->view.now_ms;
    uint64_t basis = basis_of(&reconcile->view.report->pods);
    *called = false;
    if (ungater_is_sending(ungater)) {
        return false;
    }
    if (!reconcile->tracked->cluster) {
        return take_own_pods(ungater, reconcile);
    }
    /* Each is used once however the report has changed, or Pods that keep coming would keep all waiting. */
    if (pods->used && (pods->basis != basis || now_ms >= pods->began_ms + MAX_AGE_MS)) {
        ungater_forget_pods(ungater);
    }
    if (pods->by_set && !pods->next_page) {
        pods->used = true;
        reconcile_again(reconcile, pods->basis == basis ? MAX_AGE_MS : PAUSE_MS);
        return true;
    }
    if (!pods->by_set && now_ms < ungater->paused_until_ms) {
        reconcile_again(reconcile, ungater->paused_until_ms - now_ms);
        return false;
    }
    if (!pods->by_set) {
        *pods = (struct ungater_pods){.by_set = json_object(), .basis = basis, .began_ms = now_ms};
    }
    ask_for_page(ungater, reconcile);
    *called = true;
    return false;
}
