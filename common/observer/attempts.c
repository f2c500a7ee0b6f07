#include "common/observer/attempts.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kinds/kind.h"
#include "common/kinds/pod.h"
#include "common/observer/attempt.h"
#include "common/observer/report.h"

char *attempt_inherited_name(const json_t *object)
{
    const char *workload =
        jx_is(object, "kind", "Workload") ? object_name(object)
        : jx_is(object, "kind", "Pod")
            ? text_or(object_annotation(object, ANNOTATION_KUEUE_WORKLOAD), job_prebuilt(object))
            : job_prebuilt(object);
    return workload && text_is_dns_subdomain(workload)
               ? xasprintf("%s/%s", object_namespace(object), workload)
               : NULL;
}

struct observed_attempt *attempt_ensure(struct attempts *attempts, const char *name, const json_t *object)
{
    if (!name || !*name) {
        return NULL;
    }
    struct observed_attempt *attempt = map_get(&attempts->by_name, name);
    if (!attempt) {
        attempt = NEW(struct observed_attempt);
        attempt->job_uid = xstrdup(text_or(object_label(object, LABEL_JOB_UID), ""));
        attempt->name = map_put(&attempts->by_name, name, attempt);
        attempt->hidden = attempt_is_inherited(name);
    }
    return attempt;
}

void attempt_changed(struct attempts *attempts, struct observed_attempt *attempt)
{
    if (!attempt->hidden) {
        changes_note(&attempts->changes, attempt->name);
    }
    if (!attempt->copies && !attempt->members) {
        map_remove(&attempts->by_name, attempt->name);
        json_decref(attempt->warnings);
        json_decref(attempt->failed_pods);
        free(attempt->operator_group);
        free(attempt->job_uid);
        free(attempt);
    }
}

/* A kind that only the manager's configuration describes is judged by the usual names of final conditions. */
static struct job_state state_of(const struct job_kind *kind, const json_t *object)
{
    const json_t *status = jx_get(object, "status");
    if (kind) {
        return job_state(kind, object, status);
    }
    static const char *const final[] = {"Complete", "Completed", "Succeeded", "Finished", "Failed"};
    for (size_t i = 0; i < COUNT_OF(final); i++) {
        if (condition_true(status, final[i]) || jx_is(status, "phase", final[i])) {
            return (struct job_state){.outcome = text_is(final[i], "Failed") ? JOB_FAILED : JOB_SUCCEEDED,
                                      .finished_wall_ms = condition_since_ms(status, final[i])};
        }
    }
    return (struct job_state){0};
}

static char *entry_of(const struct copy_kind *of, const struct job_kind *kind, const json_t *object,
                      const struct error *unreadable)
{
    const json_t *interest = of->interest;
    json_auto_t *entry =
        json_pack("{ssssssssssss}", "apiVersion", jx_str(interest, "apiVersion"), "kind",
                  jx_str(interest, "kind"), "name", object_name(object), "uid", object_uid(object),
                  "resourceVersion", text_or(jx_str(object, "metadata.resourceVersion"), ""), "created",
                  text_or(jx_str(object, "metadata.creationTimestamp"), ""));
    if (object_deleting(object)) {
        jx_set(entry, "deleting", json_true());
    }
    if (object_annotation(object, ANNOTATION_RESUMING)) {
        jx_set(entry, "resuming", json_true());
    } else if (kind ? job_suspended(kind, object) : jx_true(object, "spec.suspend")) {
        jx_set(entry, "suspended", json_true());
    }
    const char *limits = object_annotation(object, ANNOTATION_LIMITS);
    jx_set(entry, "limits", limits ? jx_textf("%.100s", limits) : NULL);
    if (of->inherited) {
        jx_set(entry, "origin", jx_text(object_label(object, LABEL_MULTIKUEUE_ORIGIN)));
    }
    const json_t *status = jx_get(object, "status");
    if (jx_is(interest, "kind", "Workload")) {
        jx_set(entry, "finalizers", jx_ref(jx_get(object, "metadata.finalizers")));
    } else if (unreadable) {
        jx_set(entry, "unreadable", jx_text(unreadable->message));
    } else if (!report_can_carry(status)) {
        jx_set(entry, "unreadable", jx_textf("its status nests deeper than %d levels", REPORT_MAX_DEPTH));
    } else if (json_is_object(status)) {
        jx_set(entry, "status", kind == &pod_kind ? pod_status_portable(status) : jx_ref(status));
    }
    return jx_dump(entry);
}

static void count_busy(struct attempts *attempts, const char *namespace, int change)
{
    int *count = map_get(&attempts->busy_namespaces, namespace);
    if (!count) {
        count = NEW(int);
        map_put(&attempts->busy_namespaces, namespace, count);
    }
    *count += change;
    if (*count == 0) {
        free(map_remove(&attempts->busy_namespaces, namespace));
    }
}

static void unindex(struct attempts *attempts, const struct copy *copy)
{
    if (map_get(&attempts->fenced, copy->uid) == copy) {
        map_remove(&attempts->fenced, copy->uid);
    }
    if (map_get(&attempts->unfinished, copy->uid) == copy) {
        map_remove(&attempts->unfinished, copy->uid);
        count_busy(attempts, copy->namespace, -1);
    }
}

static void free_copy(struct attempts *attempts, struct copy *copy)
{
    unindex(attempts, copy);
    DL_DELETE(copy->attempt->copies, copy);
    attempt_changed(attempts, copy->attempt);
    free(copy->namespace);
    free(copy->uid);
    free(copy->version);
    free(copy->path);
    free(copy->entry);
    free(copy);
}

static bool is_owed(const struct attempts *attempts, const struct copy *copy)
{
    return attempts->keeps_results && copy->has_result && !copy->doomed && !copy->attempt->released;
}

static void drop_copy(void *arg, void *record)
{
    struct attempts *attempts = ((struct copy_kind *)arg)->attempts;
    struct copy *copy = record;
    if (copy && is_owed(attempts, copy)) {
        copy->gone = true;
        attempt_changed(attempts, copy->attempt);
    } else if (copy) {
        free_copy(attempts, copy);
    }
}

/* The copy that is reported as gone and has this UID, or any UID with NULL. */
static struct copy *find_gone(const struct observed_attempt *attempt, const char *uid)
{
    struct copy *copy = attempt ? attempt->copies : NULL;
    while (copy && !(copy->gone && (!uid || text_is(copy->uid, uid)))) {
        copy = copy->next;
    }
    return copy;
}

static void forget_gone(struct attempts *attempts, const char *name)
{
    AUTO_FREE char *own_name = xstrdup(name);
    for (struct copy *copy = NULL; (copy = find_gone(map_get(&attempts->by_name, own_name), NULL));) {
        free_copy(attempts, copy);
    }
}

void attempts_release(struct attempts *attempts, const char *name)
{
    struct observed_attempt *attempt = map_get(&attempts->by_name, name);
    if (attempt) {
        attempt->released = true;
        forget_gone(attempts, name);
    }
}

void attempts_keep_results(struct attempts *attempts, bool keeps)
{
    attempts->keeps_results = keeps;
    if (!keeps) {
        MAP_EACH (&attempts->by_name, at) {
            forget_gone(attempts, at.key);
        }
    }
}

struct deleted_namespace {
    int64_t since_ms;
    const char *name;
};

static bool note_doom(const struct attempts *attempts, struct copy *copy)
{
    const struct deleted_namespace *deleted = map_get(&attempts->deleted_namespaces, copy->namespace);
    bool dooms = !copy->doomed && !copy->gone && deleted && copy->ended_ms > deleted->since_ms;
    copy->doomed |= dooms;
    return dooms;
}

static int compare_copies(const struct copy *a, const struct copy *b)
{
    return a->created_ms != b->created_ms ? (a->created_ms < b->created_ms ? -1 : 1) : strcmp(a->uid, b->uid);
}

static struct copy *copy_new(const struct copy_kind *of, struct observed_attempt *attempt,
                             const json_t *object, const struct error *unreadable)
{
    struct attempts *attempts = of->attempts;
    const char *api_version = jx_str(of->interest, "apiVersion");
    const char *kind_name = jx_str(of->interest, "kind");
    const struct job_kind *kind = kinds_find(api_version, kind_name);
    struct job_state state = state_of(kind, object);
    bool finished = state.outcome != JOB_UNFINISHED;
    bool is_job = kind || !kinds_resource_of(api_version, kind_name);
    struct copy *copy = NEW(struct copy);
    *copy = (struct copy){
        .attempt = attempt,
        .namespace = xstrdup(object_namespace(object)),
        .uid = xstrdup(object_uid(object)),
        .version = xstrdup(text_or(jx_str(object, "metadata.resourceVersion"), "")),
        .entry = entry_of(of, kind, object, unreadable),
        .created_ms = timestamp_parse(jx_str(object, "metadata.creationTimestamp")),
        .ended_ms = state.finished_wall_ms ? state.finished_wall_ms : INT64_MAX,
        .has_result = finished && is_job && !of->inherited && !object_deleting(object),
        .deleting = object_deleting(object),
    };
    attempt->hidden = false;
    DL_INSERT_INORDER(attempt->copies, copy, compare_copies);
    note_doom(attempts, copy);
    if (finished || copy->deleting) {
        return copy;
    }
    if (!map_get(&attempts->unfinished, copy->uid)) {
        count_busy(attempts, copy->namespace, 1);
    }
    map_put(&attempts->unfinished, copy->uid, copy);
    if (!of->inherited && text_is(object_label(object, LABEL_FENCE), "true")) {
        copy->path =
            kube_path(api_version, jx_str(of->interest, "resource"), copy->namespace, object_name(object));
        map_put(&attempts->fenced, copy->uid, copy);
    }
    return copy;
}

static void *put_copy(void *arg, void *old_record, const json_t *object, const struct error *unreadable)
{
    const struct copy_kind *of = arg;
    struct copy *old = old_record;
    bool same = old && text_is(old->uid, object_uid(object));
    if (same && jx_is(object, "metadata.resourceVersion", old->version)) {
        return old;
    }
    /* Operators hand a copy's labels down to what they make for it, and remove that themselves. */
    bool is_child = object_controller(object) && !jx_is(of->interest, "kind", "Workload");
    AUTO_FREE char *inherited = of->inherited ? attempt_inherited_name(object) : NULL;
    const char *name = of->inherited ? inherited : object_label(object, LABEL_ATTEMPT);
    struct observed_attempt *attempt = is_child ? NULL : attempt_ensure(of->attempts, name, object);
    if (!attempt && unreadable) {
        return old;
    }
    struct copy *gone = find_gone(attempt, object_uid(object));
    /* A failure that shows beside a deletion is not believed, so the result is reported as it was before. */
    bool hides_result = object_deleting(object) && (gone || (same && is_owed(of->attempts, old)));
    struct copy *copy = attempt && !hides_result ? copy_new(of, attempt, object, unreadable) : NULL;
    if (copy) {
        copy->doomed |= same && old->doomed;
        attempt_changed(of->attempts, attempt);
    }
    if (copy && (gone || same)) {
        free_copy(of->attempts, gone ? gone : old);
    }
    if (!copy || !same) {
        drop_copy(arg, old);
    }
    return copy;
}

const struct source_hooks copy_hooks = {put_copy, drop_copy};

static void *put_namespace(void *arg, void *old, const json_t *object, const struct error *unreadable UNUSED)
{
    struct attempts *attempts = arg;
    if (old || !object_deleting(object)) {
        return old;
    }
    struct deleted_namespace *deleted = NEW(struct deleted_namespace);
    deleted->since_ms = timestamp_parse(jx_str(object, "metadata.deletionTimestamp"));
    deleted->name = map_put(&attempts->deleted_namespaces, object_name(object), deleted);
    MAP_EACH (&attempts->by_name, at) {
        struct observed_attempt *attempt = at.value;
        for (struct copy *copy = attempt->copies; copy; copy = copy->next) {
            if (note_doom(attempts, copy)) {
                attempt_changed(attempts, attempt);
            }
        }
    }
    return deleted;
}

static void drop_namespace(void *arg, void *record)
{
    free(map_remove(&((struct attempts *)arg)->deleted_namespaces,
                    ((struct deleted_namespace *)record)->name));
}

const struct source_hooks deleted_namespace_hooks = {put_namespace, drop_namespace};

/* What has become of a copy since its entry was written. */
static const char *flag_of(const struct copy *copy)
{
    return copy->gone ? "\"gone\":true," : copy->doomed && !copy->deleting ? "\"deleting\":true," : "";
}

static void write_attempt(void *arg, const char *name, struct buffer *report)
{
    const struct observed_attempt *attempt = map_get(&((struct attempts *)arg)->by_name, name);
    if (!attempt || attempt->hidden) {
        buffer_printf(report, "null");
        return;
    }
    /* An attempt lives in one namespace. What borrows its labels elsewhere is no part of it. */
    const char *namespace = attempt->copies ? attempt->copies->namespace : members_namespace(attempt);
    json_auto_t *head =
        json_pack("{ss ss ss* so}", "jobUID", attempt->job_uid, "namespace", namespace, "operatorGroup",
                  attempt->operator_group, "pods", members_summary(attempt, namespace));
    buffer_printf(report, "{");
    write_members(report, head);
    buffer_printf(report, ",\"objects\":[");
    for (const struct copy *copy = attempt->copies; copy; copy = copy->next) {
        if (text_is(copy->namespace, namespace)) {
            buffer_printf(report, "%s{%s%s", copy == attempt->copies ? "" : ",", flag_of(copy),
                          copy->entry + 1);
        }
    }
    buffer_printf(report, "]}");
}

void attempts_start_snapshot(struct attempts *attempts)
{
    changes_clear(&attempts->changes);
    changes_note_all(&attempts->changes, &attempts->by_name);
}

bool attempts_write(struct attempts *attempts, struct buffer *report)
{
    return changes_write(&attempts->changes, "attempts", write_attempt, attempts, report);
}
