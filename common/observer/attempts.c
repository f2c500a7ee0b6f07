#include "common/observer/attempts.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kinds/kind.h"
#include "common/observer/report.h"

enum {
    MAX_PROBLEMS = 8,
    MAX_REASON_BYTES = 64,
    MAX_MESSAGE_BYTES = 512,
};

struct member {
    struct attempt *attempt;
    char *namespace;
    char *set;
    char *node;   /* NULL until it is bound. */
    char *reason; /* These three are NULL unless it has a problem. */
    char *message;
    char *name;
    bool live;
    struct member *prev;
    struct member *next;
};

struct attempt {
    const char *name;
    char *job_uid;
    struct copy *copies;
    struct member *members;
    bool hidden; /* Only Pods name it, which may as well be those of the worker's own jobs. */
};

/* What MultiKueue's object, or a Pod that Kueue started, is reported under. A new string, or NULL. */
static char *inherited_name(const json_t *object)
{
    const char *workload = jx_is(object, "kind", "Workload") ? object_name(object)
                           : jx_is(object, "kind", "Pod")
                               ? object_annotation(object, ANNOTATION_KUEUE_WORKLOAD)
                               : job_prebuilt(object);
    return workload && text_is_dns_subdomain(workload)
               ? xasprintf("%s/%s", object_namespace(object), workload)
               : NULL;
}

static struct attempt *attempt_of(struct attempts *attempts, const char *name, const json_t *object)
{
    if (!name || !*name) {
        return NULL;
    }
    struct attempt *attempt = map_get(&attempts->by_name, name);
    if (!attempt) {
        attempt = NEW(struct attempt);
        attempt->job_uid = xstrdup(text_or(object_label(object, LABEL_JOB_UID), ""));
        attempt->name = map_put(&attempts->by_name, name, attempt);
        attempt->hidden = attempt_is_inherited(name);
    }
    return attempt;
}

static void attempt_changed(struct attempts *attempts, struct attempt *attempt)
{
    if (!attempt->hidden) {
        changes_note(&attempts->changes, attempt->name);
    }
    if (!attempt->copies && !attempt->members) {
        map_remove(&attempts->by_name, attempt->name);
        free(attempt->job_uid);
        free(attempt);
    }
}

/* A kind that only the manager's configuration describes is judged by the usual names of final conditions. */
static bool is_finished(const struct job_kind *kind, const json_t *object)
{
    const json_t *status = jx_get(object, "status");
    if (kind) {
        return job_state(kind, object, status).outcome != JOB_UNFINISHED;
    }
    static const char *const final[] = {"Complete", "Completed", "Succeeded", "Finished", "Failed"};
    for (size_t i = 0; i < COUNT_OF(final); i++) {
        if (condition_true(status, final[i]) || jx_is(status, "phase", final[i])) {
            return true;
        }
    }
    return false;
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
    if (kind ? kind->suspend_path && job_suspended(kind, object) : jx_true(object, "spec.suspend")) {
        jx_set(entry, "suspended", json_true());
    }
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
        jx_set(entry, "status", jx_ref(status));
    }
    return jx_dump(entry);
}

static void drop_copy(void *arg, void *record)
{
    struct attempts *attempts = ((struct copy_kind *)arg)->attempts;
    struct copy *copy = record;
    if (!copy) {
        return;
    }
    if (map_get(&attempts->fenced, copy->uid) == copy) {
        map_remove(&attempts->fenced, copy->uid);
    }
    DL_DELETE(copy->attempt->copies, copy);
    attempt_changed(attempts, copy->attempt);
    free(copy->namespace);
    free(copy->uid);
    free(copy->version);
    free(copy->path);
    free(copy->entry);
    free(copy);
}

static int compare_copies(const struct copy *a, const struct copy *b)
{
    return a->created_ms != b->created_ms ? (a->created_ms < b->created_ms ? -1 : 1) : strcmp(a->uid, b->uid);
}

static void *put_copy(void *arg, void *old_record, const json_t *object, const struct error *unreadable)
{
    const struct copy_kind *of = arg;
    struct copy *old = old_record;
    const char *version = text_or(jx_str(object, "metadata.resourceVersion"), "");
    if (old && text_is(old->uid, object_uid(object)) && text_is(old->version, version)) {
        return old;
    }
    /* Operators hand a copy's labels down to what they make for it, and remove that themselves. */
    bool is_child = object_controller(object) && !jx_is(of->interest, "kind", "Workload");
    AUTO_FREE char *inherited = of->inherited ? inherited_name(object) : NULL;
    const char *name = of->inherited ? inherited : object_label(object, LABEL_ATTEMPT);
    struct attempt *attempt = is_child ? NULL : attempt_of(of->attempts, name, object);
    if (!attempt && unreadable) {
        return old;
    }
    struct copy *copy = NULL;
    if (attempt) {
        const char *api_version = jx_str(of->interest, "apiVersion");
        const struct job_kind *kind = kinds_find(api_version, jx_str(of->interest, "kind"));
        copy = NEW(struct copy);
        *copy = (struct copy){
            .attempt = attempt,
            .namespace = xstrdup(object_namespace(object)),
            .uid = xstrdup(object_uid(object)),
            .version = xstrdup(version),
            .entry = entry_of(of, kind, object, unreadable),
            .created_ms = timestamp_parse(jx_str(object, "metadata.creationTimestamp")),
        };
        attempt->hidden = false;
        DL_INSERT_INORDER(attempt->copies, copy, compare_copies);
        attempt_changed(of->attempts, attempt);
        if (!of->inherited && text_is(object_label(object, LABEL_FENCE), "true") &&
            !object_deleting(object) && !is_finished(kind, object)) {
            copy->path = kube_path(api_version, jx_str(of->interest, "resource"), copy->namespace,
                                   object_name(object));
            map_put(&of->attempts->fenced, copy->uid, copy);
        }
    }
    drop_copy(arg, old);
    return copy;
}

const struct source_hooks copy_hooks = {put_copy, drop_copy};

bool pod_is_live(const json_t *pod)
{
    return !jx_is(pod, "status.phase", "Succeeded") && !jx_is(pod, "status.phase", "Failed");
}

static json_t *container_problem(const json_t *container, bool live)
{
    const json_t *waiting = live ? jx_get(container, "state.waiting") : NULL;
    /* While it backs off, the reason for the crash says more than CrashLoopBackOff. */
    if (jx_is(container, waiting ? "lastState.terminated.reason" : "state.terminated.reason", "OOMKilled")) {
        return json_pack("{ssso}", "reason", "OOMKilled", "message",
                         jx_textf("container %s ran out of memory", text_or(jx_str(container, "name"), "")));
    }
    bool stuck = jx_str(waiting, "reason") && !jx_is(waiting, "reason", "ContainerCreating") &&
                 !jx_is(waiting, "reason", "PodInitializing");
    return stuck ? jx_ref(waiting) : NULL;
}

/* A new {reason, message}: what keeps a live Pod from running, or that a Pod ran out of memory. Else NULL. */
static json_t *problem_of(const json_t *pod, bool live)
{
    const json_t *scheduled = condition_find(jx_get(pod, "status"), "PodScheduled");
    if (live && jx_is(scheduled, "status", "False") && jx_str(scheduled, "reason")) {
        return jx_ref(scheduled);
    }
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(pod, lists[i]), container) {
            json_t *problem = container_problem(container, live);
            if (problem) {
                return problem;
            }
        }
    }
    return NULL;
}

static bool replace_cut(char **owned, const char *text, size_t max_bytes)
{
    AUTO_FREE char *cut = text ? xstrndup(text, strnlen(text, max_bytes)) : NULL;
    if (cut) {
        text_mend_utf8(cut);
    }
    return text_replace(owned, cut);
}

struct member *attempts_put_pod(struct attempts *attempts, struct member *old, const json_t *pod,
                                bool inherited)
{
    AUTO_FREE char *workload = inherited ? inherited_name(pod) : NULL;
    const char *name = inherited ? workload : object_label(pod, LABEL_ATTEMPT);
    if (old && !text_is(old->attempt->name, name)) {
        attempts_drop_pod(attempts, old);
        old = NULL;
    }
    struct member *member = old;
    if (!member) {
        struct attempt *attempt = attempt_of(attempts, name, pod);
        if (!attempt) {
            return NULL;
        }
        attempt->hidden &= !object_label(pod, LABEL_MULTIKUEUE_POD);
        member = NEW(struct member);
        member->attempt = attempt;
        member->namespace = xstrdup(object_namespace(pod));
        DL_APPEND(attempt->members, member);
    }
    bool live = pod_is_live(pod);
    json_auto_t *problem = problem_of(pod, live);
    bool changed = !old || live != member->live;
    changed |= text_replace(&member->node, text_or(jx_str(pod, "spec.nodeName"), NULL));
    changed |= text_replace(
        &member->set, text_or(object_label(pod, inherited ? LABEL_KUEUE_POD_SET : LABEL_POD_SET), "main"));
    changed |= replace_cut(&member->reason, jx_str(problem, "reason"), MAX_REASON_BYTES);
    changed |= replace_cut(&member->message, jx_str(problem, "message"), MAX_MESSAGE_BYTES);
    text_replace(&member->name, problem ? object_name(pod) : NULL);
    member->live = live;
    if (changed) {
        attempt_changed(attempts, member->attempt);
    }
    return member;
}

void attempts_drop_pod(struct attempts *attempts, struct member *member)
{
    if (member) {
        DL_DELETE(member->attempt->members, member);
        attempt_changed(attempts, member->attempt);
        free(member->namespace);
        free(member->set);
        free(member->node);
        free(member->reason);
        free(member->message);
        free(member->name);
        free(member);
    }
}

static void count(json_t *counts, const char *key)
{
    json_object_set_new(counts, key, json_integer(json_integer_value(json_object_get(counts, key)) + 1));
}

static void add_problem(json_t *problems, const struct member *member)
{
    json_t *problem = jx_find(problems, "reason", member->reason);
    if (problem) {
        count(problem, "count");
    } else if (json_array_size(problems) < MAX_PROBLEMS) {
        json_array_append_new(problems,
                              json_pack("{sssssssi}", "reason", member->reason, "message",
                                        text_or(member->message, ""), "pod", member->name, "count", 1));
    }
}

static json_t *summarise_pods(const struct attempt *attempt, const char *namespace)
{
    json_t *bound = json_object();
    json_t *nodes = json_object();
    json_t *problems = json_array();
    int live = 0;
    int unbound = 0;
    for (const struct member *member = attempt->members; member; member = member->next) {
        if (!text_is(member->namespace, namespace)) {
            continue;
        }
        live += member->live;
        unbound += member->live && !member->node;
        if (member->node) {
            count(bound, member->set);
        }
        if (member->node && member->live) {
            if (!json_object_get(nodes, member->set)) {
                json_object_set_new(nodes, member->set, json_object());
            }
            count(json_object_get(nodes, member->set), member->node);
        }
        if (member->reason) {
            add_problem(problems, member);
        }
    }
    return json_pack("{sisososiso}", "live", live, "bound", bound, "nodes", nodes, "unbound", unbound,
                     "problems", problems);
}

static void write_attempt(void *arg, const char *name, struct buffer *report)
{
    const struct attempt *attempt = map_get(&((struct attempts *)arg)->by_name, name);
    if (!attempt || attempt->hidden) {
        buffer_printf(report, "null");
        return;
    }
    /* An attempt lives in one namespace. What borrows its labels elsewhere is no part of it. */
    const char *namespace = attempt->copies ? attempt->copies->namespace : attempt->members->namespace;
    json_auto_t *head = json_pack("{ssssso}", "jobUID", attempt->job_uid, "namespace", namespace, "pods",
                                  summarise_pods(attempt, namespace));
    buffer_printf(report, "{");
    write_members(report, head);
    buffer_printf(report, ",\"objects\":[");
    for (const struct copy *copy = attempt->copies; copy; copy = copy->next) {
        if (text_is(copy->namespace, namespace)) {
            buffer_printf(report, "%s%s", copy == attempt->copies ? "" : ",", copy->entry);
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
