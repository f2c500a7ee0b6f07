/* A group of Pods, described as a job of pod_group_kind. Its templates are real Pods wherever there are any,
 * since those have what the manager cluster's webhooks added, and so will their copies. */
#include <inttypes.h>
#include <string.h>

#include "common/kinds/dependencies.h"
#include "manager/pods/group.h"

static json_t *pod_of(const struct group_view *view, const struct member_view *each)
{
    return view->pod(view->pod_arg, view->group, each->member);
}

static json_t *template_of(const struct group_view *view, const struct member_view *each)
{
    json_auto_t *pod = pod_of(view, each);
    return pod_as_submitted(pod);
}

static const json_t *stored_set(const struct group_view *view, const char *name)
{
    return jx_find(jx_get(view->workload, "spec.podSets"), "name", name);
}

static const json_t *job_set(const struct group_view *view, const char *name)
{
    return jx_find(jx_get(view->job, "spec.podSets"), "name", name);
}

void group_find_misfits(struct group_view *view)
{
    MEMBERS_EACH (view, each) {
        if (each->standing == MEMBER_WAITS && !stored_set(view, each->set)) {
            each->standing = MEMBER_MISFIT;
        }
    }
    JX_EACH (jx_get(view->workload, "spec.podSets"), set) {
        const char *name = workload_set_name(set);
        struct pod_shape shape = pod_shape_of(jx_get(set, "template"));
        /* Kueue counts a serving kind by its template. So must Davit, for pods that are made only later. */
        bool by_template =
            jx_true(job_set(view, name), "late") ||
            (pod_group_parent_kind(view->group) && !object_label(view->workload, LABEL_FORMAT));
        MEMBERS_EACH (view, each) {
            bool fits = by_template ? shape.devices == each->member->shape.devices
                                    : shape.whole == each->member->shape.whole;
            if (each->standing == MEMBER_WAITS && !fits && text_is(each->set, name)) {
                each->standing = MEMBER_MISFIT;
            }
        }
    }
}

static void name_sets(struct group_view *view)
{
    bool has_leader = (view->parent ? jx_get(view->parent, "spec.leaderWorkerTemplate.leaderTemplate")
                                    : stored_set(view, "leader")) != NULL;
    MEMBERS_EACH (view, each) {
        each->set = view->group->form == GROUP_PLAIN ? each->member->role
                    : !has_leader                    ? "main"
                    : each->member->leads            ? "leader"
                                                     : "worker";
    }
}

/* The set's newest Pod that has yet to be ungated, which changes a Pod; else any that is active, or NULL. */
static const struct member_view *model_of(const struct group_view *view, const char *set)
{
    const struct member_view *model = NULL;
    MEMBERS_EACH (view, each) {
        if (each->standing != MEMBER_OUT && text_is(each->set, set) && (each->member->gated || !model)) {
            model = each;
        }
    }
    return model;
}

static json_t *set_new(const char *name, int64_t count, json_t *template)
{
    return json_pack("{ss sI so}", "name", name, "count", (json_int_t)count, "template", template);
}

static json_t *serving_sets(const struct group_view *view, struct error *err)
{
    AUTO_ROLES roles = {0};
    if (!serving_admitted_roles(view->parent, &roles, err)) {
        return NULL;
    }
    json_auto_t *sets = json_array();
    ROLES_EACH (&roles, role) {
        const struct member_view *model = role->late ? NULL : model_of(view, role->name);
        if (!model && role->count && !role->late) {
            error_set(err, ERROR_NOT_FOUND, "Its controller has yet to create its %s Pod",
                      role == roles.items ? "first" : "first worker");
        }
        json_t *set =
            set_new(role->name, role->count, model ? template_of(view, model) : jx_clone(role->template));
        jx_set(set, "indexLabel", jx_text(role->ranks.index_label));
        jx_set(set, "firstIndex", json_integer(role->ranks.first_index));
        jx_set(set, "late", json_boolean(role->late));
        json_array_append_new(sets, set);
    }
    /* A group keeps its size until it is replaced. */
    MEMBERS_EACH (view, each) {
        if (view->group->form == GROUP_LEADER_WORKER && each->standing != MEMBER_OUT && each->member->leads) {
            jx_set(json_array_get(sets, roles.count - 1), "count",
                   json_integer(each->member->group_size - (int64_t)roles.count + 1));
        }
    }
    return json_incref(sets);
}

static bool check_agreement(const struct pod_member *first, const struct pod_member *other, struct error *err)
{
    const char *field = first->group_size != other->group_size ? ANNOTATION_GROUP_SIZE
                        : !text_is(first->queue, other->queue) ? LABEL_QUEUE
                                                               : NULL;
    return !field ||
           error_set(err, ERROR_INVALID, "Pods %s and %s of one group differ in %s; delete the wrong one",
                     first->name, other->name, field);
}

static void add_to_sets(const struct group_view *view, const struct member_view *each, json_t *sets,
                        struct error *err)
{
    json_t *set = jx_find(sets, "name", each->set);
    const struct member_view *model =
        set ? view->members + jx_int(set, "model", 0) : model_of(view, each->set);
    if (each->member->gated && each->member->shape.whole != model->member->shape.whole) {
        error_set(err, ERROR_INVALID,
                  "Pods %s and %s have one " ANNOTATION_ROLE
                  " but ask for different things; delete the wrong one",
                  each->member->name, model->member->name);
    }
    if (!set) {
        size_t at = 0;
        while (at < json_array_size(sets) &&
               strcmp(jx_str(json_array_get(sets, at), "name"), each->set) < 0) {
            at++;
        }
        set = set_new(each->set, 0, template_of(view, model));
        jx_set(set, "indexLabel", jx_text(LABEL_POD_INDEX));
        jx_set(set, "model", json_integer(model - view->members));
        json_array_insert_new(sets, at, set);
    }
    jx_set(set, "count", json_integer(jx_int(set, "count", 0) + 1));
}

static json_t *plain_sets(const struct group_view *view, const json_t *speaker, struct error *err)
{
    json_auto_t *sets = json_array();
    const struct pod_member *first = NULL;
    int64_t found = 0;
    bool fast = text_is(object_annotation(speaker, ANNOTATION_FAST_ADMISSION), "true");
    MEMBERS_EACH (view, each) {
        if (each->standing == MEMBER_OUT || json_array_size(sets) > ROLES_MAX) {
            continue;
        }
        first = first ? first : each->member;
        if (check_agreement(first, each->member, err) && found < (fast ? 1 : first->group_size)) {
            add_to_sets(view, each, sets, err);
            found++;
        }
    }
    if (json_array_size(sets) > ROLES_MAX) {
        error_set(err, ERROR_INVALID, "Its Pods are of more than %d shapes, which no Workload can hold",
                  ROLES_MAX);
    } else if (fast && first) {
        jx_set(json_array_get(sets, 0), "count", json_integer(first->group_size));
    } else if (!err->code && (!first || found < first->group_size)) {
        error_set(err, ERROR_NOT_FOUND,
                  "Pod group %s has %" PRId64 " Pods that can run, of the %" PRId64
                  " that " ANNOTATION_GROUP_SIZE " asks for",
                  view->group->name, found, first ? first->group_size : view->members->member->group_size);
    }
    return json_incref(sets);
}

/* What the Workload asks for, with whole templates where a Pod is like them. `asked` has what the Pods say.
 */
static json_t *kept_sets(const struct group_view *view, const json_t *asked)
{
    json_t *sets = json_array();
    JX_EACH (jx_get(view->workload, "spec.podSets"), stored) {
        const char *name = workload_set_name(stored);
        const json_t *own = jx_find(asked, "name", name);
        const struct member_view *model = model_of(view, name);
        bool is_same = model && model->member->shape.whole == pod_shape_of(jx_get(stored, "template")).whole;
        json_t *set = set_new(name, jx_int(stored, "count", 1),
                              is_same ? template_of(view, model) : jx_clone(jx_get(stored, "template")));
        json_object_update_missing(set, (json_t *)own);
        json_array_append_new(sets, set);
    }
    return sets;
}

/* Whether a LeaderWorkerSet's group, which is about to start again, has changed in what no Pod shows yet. */
static bool has_changed(const struct group_view *view, const json_t *asked)
{
    JX_EACH (asked, set) {
        const json_t *stored = stored_set(view, workload_set_name(set));
        if (jx_int(set, "count", 0) != jx_int(stored, "count", -1) ||
            (jx_true(set, "late") &&
             pod_shape_of(jx_get(set, "template")).whole != pod_shape_of(jx_get(stored, "template")).whole)) {
            return true;
        }
    }
    return false;
}

/* Its controller makes it on the manager cluster, and the Pods of a group find each other by it. */
static void need_service(json_t *job)
{
    const char *name = text_or(jx_str(job, "spec.podSets.0.template.spec.subdomain"), NULL);
    json_auto_t *dependencies = dependencies_recorded(job);
    if (name) {
        json_array_append_new(dependencies, dependency_new(DEPENDS_ON_SERVICE, name, true));
        dependencies_record(job, dependencies);
    }
}

/* Each was checked against whoever submitted that Pod. */
static void gather_dependencies(const struct group_view *view)
{
    json_auto_t *records = json_object();
    json_auto_t *all = json_array();
    MEMBERS_EACH (view, each) {
        const char *record = each->standing == MEMBER_OUT ? NULL : each->member->dependencies;
        if (record && !json_object_get(records, record)) {
            json_auto_t *pod = pod_of(view, each);
            json_auto_t *own = dependencies_recorded(pod);
            json_object_set(records, record, own);
            json_array_extend(all, own);
        }
    }
    dependencies_record(view->job, all);
}

static void check_for_worker(struct group_view *view, const json_t *asked)
{
    int64_t pods = 0;
    JX_EACH (asked, set) {
        pods += jx_int(set, "count", 0);
    }
    if (pods > POD_GROUP_MAX) {
        error_set(&view->obstacle, ERROR_INVALID,
                  "It has %" PRId64 " Pods; at most %d can go to a worker together", pods, POD_GROUP_MAX);
    }
    MEMBERS_EACH (view, each) {
        if (each->standing == MEMBER_WAITS && each->member->has_other_gates && !view->obstacle.code) {
            error_set(&view->obstacle, ERROR_INVALID,
                      "Pod %s waits until its other schedulingGates are removed", each->member->name);
        } else if (each->standing == MEMBER_WAITS && each->member->violation && !view->obstacle.code) {
            error_set(&view->obstacle, ERROR_FORBIDDEN, "Pod %s may not run: %s", each->member->name,
                      each->member->violation);
        }
    }
}

/* A new Workload gets these from the job, which has them from whichever Pods do. */
static void gather_copied_labels(struct group_view *view, json_t *speaker)
{
    const json_t *keys = catalog_settings(view->catalog)->copied_labels;
    for (size_t i = 0; json_array_size(keys) && i < view->count; i++) {
        const struct member_view *each = &view->members[i];
        json_auto_t *pod = each->standing == MEMBER_OUT ? NULL : pod_of(view, each);
        JX_EACH (keys, item) {
            const char *key = json_string_value(item);
            const char *own = object_label(pod, key);
            const char *agreed = object_label(speaker, key);
            if (own && agreed && !text_is(own, agreed)) {
                error_set(&view->obstacle, ERROR_INVALID,
                          "Pod %s differs from others of its group in the label %s, which their Workload is "
                          "to get; "
                          "make them agree",
                          each->member->name, key);
                return;
            }
            if (own && !agreed) {
                object_set_label(speaker, key, own);
            }
        }
    }
}

/* The head of its job. */
static json_t *speaker_of(const struct group_view *view)
{
    const struct member_view *speaker = view->members;
    MEMBERS_EACH (view, each) {
        speaker = speaker->standing == MEMBER_OUT ? each : speaker;
    }
    json_auto_t *object = view->parent ? jx_ref(view->parent) : pod_of(view, speaker);
    return json_pack("{sO sO so}", "apiVersion", jx_get(object, "apiVersion"), "kind", jx_get(object, "kind"),
                     "metadata", jx_clone(jx_get(object, "metadata")));
}

static json_t *asked_sets(struct group_view *view, const json_t *speaker)
{
    if (view->group->form == GROUP_OF_ONE) {
        json_t *set = set_new("main", 1, template_of(view, view->members));
        jx_set(set, "indexLabel", jx_text(LABEL_POD_INDEX));
        return json_pack("[o]", set);
    }
    if (view->group->form == GROUP_PLAIN) {
        return plain_sets(view, speaker, &view->obstacle);
    }
    if (!view->parent) {
        error_set(&view->obstacle, ERROR_NOT_FOUND, "Its %s is gone",
                  pod_group_parent_kind(view->group)->name);
        return NULL;
    }
    return serving_sets(view, &view->obstacle);
}

void group_describe(struct group_view *view)
{
    name_sets(view);
    json_auto_t *speaker = speaker_of(view);
    json_auto_t *sets = asked_sets(view, speaker);
    if (view->group->form == GROUP_PLAIN && !view->workload && !view->obstacle.code) {
        gather_copied_labels(view, speaker);
    }
    bool reserved = workload_reserved(view->workload);
    if (reserved && view->group->form == GROUP_LEADER_WORKER && !view->started &&
        model_of(view, workload_set_name(json_array_get(sets, 0)))) {
        view->outgrown = has_changed(view, sets);
    }
    /* A lone Pod is judged against its Workload as any job is. */
    bool keeps = view->workload && view->group->form != GROUP_OF_ONE && (reserved || view->obstacle.code);
    if (!keeps && view->obstacle.code) {
        return;
    }
    view->job = json_incref(speaker);
    jx_set(view->job, "spec",
           json_pack("{sb so}", "suspend", !view->started, "podSets",
                     keeps ? kept_sets(view, sets) : json_incref(sets)));
    if (view->delegated) {
        jx_set(view->job, "spec.managedBy", json_string(MANAGED_BY));
        check_for_worker(view, sets);
    }
    if (view->group->form == GROUP_LEADER_WORKER) {
        need_service(view->job);
    } else if (view->group->form == GROUP_PLAIN) {
        gather_dependencies(view);
    }
}

const json_t *group_claim_template(const struct group_view *view, const char *claim)
{
    JX_EACH (jx_get(view->parent, "spec.volumeClaimTemplates"), template) {
        AUTO_FREE char *prefix = xasprintf("%s-%s-", object_name(template), view->group->name);
        int64_t ordinal = 0;
        if (text_starts(claim, prefix) && text_to_int(claim + strlen(prefix), &ordinal)) {
            return template;
        }
    }
    return NULL;
}

/* A claim of one Pod's own says nothing of where the rest of its set can run. */
static void keep_shared(json_t *mounts, const struct member_view *each)
{
    json_t *shared = json_object_get(mounts, each->set);
    if (!shared) {
        json_object_set_new(mounts, each->set,
                            each->member->claims ? json_copy(each->member->claims) : json_object());
    }
    json_auto_t *before = json_copy(shared);
    JX_EACH_KEY (before, claim, writable) {
        if (!json_object_get(each->member->claims, claim)) {
            json_object_del(shared, claim);
        }
    }
}

void group_claims(const struct group_view *view, struct owner_view *owner)
{
    json_auto_t *claims = json_object();
    json_auto_t *made = json_object();
    json_auto_t *mounts = json_object();
    MEMBERS_EACH (view, each) {
        if (each->standing == MEMBER_OUT || each->member->outcome != JOB_UNFINISHED) {
            continue;
        }
        keep_shared(mounts, each);
        JX_EACH_KEY (each->member->claims, claim, writable) {
            if (!json_is_true(json_object_get(claims, claim))) {
                json_object_set(claims, claim, writable);
            }
            if (group_claim_template(view, claim)) {
                json_object_set_new(made, claim, json_false());
                json_object_del(json_object_get(mounts, each->set), claim);
            }
        }
    }
    if (json_object_size(claims)) {
        owner->claims = json_incref(claims);
        owner->made_claims = json_object_size(made) ? json_incref(made) : NULL;
        owner->mounts = json_incref(mounts);
    }
}
