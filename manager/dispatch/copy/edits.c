/* Carries the allowed edits of an original to its running copy. */
#include "common/kinds/additions.h"
#include "common/kinds/copy.h"
#include "common/kinds/result.h"
#include "common/observer/report.h"
#include "manager/dispatch/internal.h"
#include "manager/workload/pod_counts.h"

/* Pods that were being made as the copy shrank take this long to show in a report. */
enum {
    SHRINK_SETTLE_MS = 2000
};

/* Changes with anything that a copy's editable fields are built from. */
static uint64_t basis_of(const struct reconcile *reconcile)
{
    AUTO_BUFFER basis = {0};
    buffer_printf(&basis, "%lld %lld %d %s",
                  (long long)jx_int(reconcile->owner->object, "metadata.generation", 0),
                  (long long)jx_int(reconcile->workload, "metadata.generation", 0),
                  lost_policy(reconcile->owner->object, reconcile->view.route.local_queue),
                  text_or(object_label(reconcile->owner->object, LABEL_PRIORITY_CLASS), ""));
    JX_EACH (jx_get(reconcile->workload, "spec.podSets"), pod_set) {
        buffer_printf(&basis, " %lld", (long long)workload_granted(reconcile->workload, pod_set));
    }
    buffer_printf(&basis, " %d", reconcile->owner->winding_up);
    if (copy_report_find(reconcile->view.report, NULL, "PodGroup") && reconcile->owner->reclaimable) {
        AUTO_FREE char *done = jx_dump(reconcile->owner->reclaimable);
        buffer_printf(&basis, " %s", done);
    }
    return text_hash(buffer_text(&basis));
}

static json_t *edit_of(const json_t *object, json_t *patch)
{
    return json_pack("{sO sO ss so}", "apiVersion", jx_get(object, "apiVersion"), "kind",
                     jx_get(object, "kind"), "name", object_name(object), "patch", patch);
}

/* Groups come last: one that had grown beyond its job would hold back every further pod. */
static json_t *edits_in(const json_t *plan)
{
    json_t *edits = json_array();
    JX_EACH (plan, object) {
        const struct job_kind *kind = kinds_find(jx_str(object, "apiVersion"), jx_str(object, "kind"));
        if (kind) {
            json_t *patch = copy_editable(kind, object);
            const char *fence = object_label(object, LABEL_FENCE);
            json_object_set_new(jx_object(patch, "metadata.labels"), LABEL_FENCE,
                                fence ? json_string(fence) : json_null());
            json_array_append_new(edits, edit_of(object, patch));
        }
    }
    JX_EACH (plan, object) {
        json_t *patch = gang_group_editable(object);
        if (patch) {
            json_array_append_new(edits, edit_of(object, patch));
        }
    }
    return edits;
}

static uint64_t hash_of(const json_t *edits)
{
    AUTO_FREE char *text = jx_dump(edits);
    return text_hash(text);
}

void edits_begin(const struct reconcile *reconcile, const json_t *plan)
{
    json_auto_t *edits = edits_in(plan);
    reconcile->tracked->run->edits.basis = basis_of(reconcile);
    reconcile->tracked->run->edits.built = hash_of(edits);
}

static struct run *editing(const struct dispatch *dispatch, const char *key)
{
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    return tracked && tracked->run && json_array_size(tracked->run->edits.queue) ? tracked->run : NULL;
}

/* A worker's Kueue adds to the pod templates of a copy that it admits, and an edit must not take that away.
 */
static void keep_templates(json_t *edited, const json_t *copy)
{
    JX_EACH (edited, item) {
        keep_templates(item, json_array_get(copy, JX_INDEX(item)));
    }
    JX_EACH_KEY (edited, key, value) {
        keep_templates(value, json_object_get(copy, key));
    }
    if (jx_get(edited, "template.spec.containers") && jx_get(copy, "template")) {
        jx_set(edited, "template", jx_ref(jx_get(copy, "template")));
    }
}

static void note_counts(const struct dispatch *dispatch, struct run *run, const struct job_kind *kind,
                        const json_t *copy, const json_t *edited)
{
    json_auto_t *before = job_pod_sets(kind, copy, catalog_lookup(dispatch->env.catalog), NULL);
    json_auto_t *after = job_pod_sets(kind, edited, catalog_lookup(dispatch->env.catalog), NULL);
    run->edits.grows_from = json_object();
    JX_EACH (after, pod_set) {
        const char *name = workload_set_name(pod_set);
        int64_t was = jx_int(jx_find(before, "name", name), "count", 0);
        run->edits.shrinks |= jx_int(pod_set, "count", 0) < was;
        if (jx_int(pod_set, "count", 0) > was) {
            json_object_set_new(run->edits.grows_from, name, json_integer(was));
        }
    }
}

static bool on_read(void *arg, const char *key, const struct kube_reply *reply)
{
    struct run *run = editing(arg, key);
    if (!run || (reply->err && reply->err->code != ERROR_NOT_FOUND)) {
        return false;
    }
    json_auto_t *copy = kube_reply_object(reply);
    if (copy_is_marked(copy, ((struct dispatch *)arg)->env.settings, run->attempt.text)) {
        json_auto_t *edited = jx_clone(copy);
        json_auto_t *patch = jx_clone(jx_get(run->edits.queue, "0.patch"));
        jx_merge(edited, patch);
        copy_keep_additions(edited, copy);
        if (object_label(copy, LABEL_QUEUE)) {
            keep_templates(edited, copy);
        }
        const struct job_kind *kind =
            kinds_find(jx_str(run->edits.queue, "0.apiVersion"), jx_str(run->edits.queue, "0.kind"));
        run->edits.continues = kind && copy_edit_step(kind, copy, edited);
        json_decrefp(&run->edits.grows_from);
        run->edits.shrinks = false;
        if (!json_equal(copy, edited)) {
            if (kind) {
                result_stamp(kind, edited);
                note_counts(arg, run, kind, copy, edited);
            }
            run->edits.due = jx_merge_diff(copy, edited);
            /* Neither a namesake nor a copy that has reached its outcome meanwhile is touched. */
            jx_set(run->edits.due, "metadata.resourceVersion",
                   jx_ref(jx_get(copy, "metadata.resourceVersion")));
            jx_set(run->edits.due, "metadata.uid", json_string(object_uid(copy)));
            return true;
        }
    }
    json_array_remove(run->edits.queue, 0);
    return true;
}

static bool on_patched(void *arg, const char *key, const struct kube_reply *reply)
{
    struct run *run = editing(arg, key);
    if (!run) {
        return true;
    }
    json_decref(run->edits.due);
    run->edits.due = NULL;
    if (reply->err && reply->err->code == ERROR_NO_ANSWER) {
        run->edits.in_doubt_until_ms = clock_now_ms(((struct dispatch *)arg)->env.clock) + KUBE_TIMEOUT_MS;
    }
    if (reply->err && reply->err->code != ERROR_INVALID && reply->err->code != ERROR_FORBIDDEN) {
        return false;
    }
    /* A group that may not be changed keeps no job from its size or its quota. */
    if (reply->err && copy_is_job(json_array_get(run->edits.queue, 0))) {
        text_replace(&run->edits.refusal, reply->err->message);
        json_array_clear(run->edits.queue);
    } else if (reply->err || !run->edits.continues) {
        json_array_remove(run->edits.queue, 0);
    }
    return true;
}

static bool has_settled(const struct reconcile *reconcile)
{
    int64_t shrunk_ms = reconcile->tracked->run->edits.shrunk_ms;
    int64_t left_ms = shrunk_ms ? shrunk_ms + SHRINK_SETTLE_MS - reconcile->view.now_ms : 0;
    /* An agent that has just died is believed for some seconds more. */
    if (shrunk_ms && left_ms <= 0 &&
        reconcile->view.worker->reported_ms < shrunk_ms + SHRINK_SETTLE_MS - REPORT_HEARTBEAT_MS) {
        left_ms = REPORT_HEARTBEAT_MS;
    }
    if (left_ms > 0) {
        reconcile_again(reconcile, left_ms);
    }
    return left_ms <= 0;
}

/* The pods that a set has shed hold the quota that its new ones would use. */
static bool may_grow(const struct reconcile *reconcile)
{
    JX_EACH_KEY (reconcile->tracked->run->edits.grows_from, name, count) {
        if (!has_settled(reconcile)) {
            return false;
        }
        const struct pod_summary *pods = &reconcile->view.report->pods;
        struct pod_counts pod_counts = pod_counts_of(
            reconcile->workload, jx_find(jx_get(reconcile->workload, "spec.podSets"), "name", name),
            reconcile->owner->reclaimable, pods);
        /* A work queue that has had a success neither sheds pods nor makes any. */
        bool runs_out = !pod_counts.terminating && pod_counts.needed <= pod_counts.live;
        /* A controller does not count a pod that is stopping, which shows once another has ended. */
        if ((pod_counts.terminating || pod_counts_live(pods, name) > json_integer_value(count)) &&
            !runs_out) {
            events_waiting(reconcile->dispatch->env.events, reconcile->owner->object, "Growing",
                           "Its further pods wait until those that it shed have stopped");
            return false;
        }
    }
    return true;
}

bool edits_carry(const struct reconcile *reconcile)
{
    struct run *run = reconcile->tracked->run;
    if (reconcile->view.now_ms < run->edits.in_doubt_until_ms) {
        reconcile_again(reconcile, run->edits.in_doubt_until_ms - reconcile->view.now_ms);
        return false;
    }
    uint64_t basis = basis_of(reconcile);
    if (basis != run->edits.basis) {
        json_auto_t *plan = launch_plan(reconcile, NULL);
        json_auto_t *edits = edits_in(plan);
        run->edits.basis = basis;
        if (plan && hash_of(edits) != run->edits.built) {
            run->edits.built = hash_of(edits);
            json_decref(run->edits.queue);
            run->edits.queue = json_incref(edits);
            json_decrefp(&run->edits.due);
            text_replace(&run->edits.refusal, NULL);
        }
    }
    const json_t *edit = json_array_get(run->edits.queue, 0);
    AUTO_FREE char *path =
        edit ? copy_path(edit, object_namespace(reconcile->workload), jx_str(edit, "name")) : NULL;
    struct error forbidden = {0};
    if (edit && !run->edits.due) {
        reconcile_call(reconcile, reconcile->view.worker->api,
                       &(struct kube_request){.method = "GET", .path = path}, on_read);
    } else if (edit && !launch_allowed(reconcile, run->edits.due, &forbidden)) {
        events_warning(reconcile->dispatch->env.events, reconcile->owner->object, "EditRefused",
                       "Its copy runs unchanged: %s", forbidden.message);
    } else if (edit && may_grow(reconcile)) {
        AUTO_FREE char *strict = xasprintf("%s?fieldValidation=Strict", path);
        if (json_object_size(run->edits.grows_from) && !reconcile->view.report->pods.live) {
            stall_restart(&run->stall, reconcile->view.wall_ms);
        }
        run->edits.shrunk_ms = run->edits.shrinks ? reconcile->view.now_ms : run->edits.shrunk_ms;
        reconcile_call(reconcile, reconcile->view.worker->api,
                       &(struct kube_request){.method = "PATCH", .path = strict, .body = run->edits.due},
                       on_patched);
    } else if (!edit && run->edits.refusal) {
        events_warning(reconcile->dispatch->env.events, reconcile->owner->object, "EditRefused",
                       "Worker %s refused an edit, so its copy runs unchanged: %s",
                       reconcile->tracked->cluster, run->edits.refusal);
    }
    return !edit && !run->edits.refusal && has_settled(reconcile);
}
