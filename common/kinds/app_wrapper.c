/* An AppWrapper holds whole objects. Those of a kind that Davit knows are counted as that kind is. */
#include <string.h>

#include "common/base/object.h"
#include "common/kinds/hooks.h"
#include "common/kinds/pod.h"
#include "common/kinds/serving.h"

#define RANK_NOTE "workload.codeflare.dev.appwrapper/tas-"

enum {
    POD_SETS_MAX = 8
};

static const struct job_kind *wrapped_kind(const json_t *component)
{
    return kinds_find(jx_str(component, "template.apiVersion"), jx_str(component, "template.kind"));
}

/* What the AppWrapper's own webhook, or its author, says of a pod set. */
static struct pod_ranks declared_ranks(const json_t *set)
{
    const json_t *notes = jx_get(set, "annotations");
    struct pod_ranks ranks = {json_string_value(json_object_get(notes, RANK_NOTE "pod-index-label"))};
    if (text_to_int(json_string_value(json_object_get(notes, RANK_NOTE "sub-group-count")),
                    &ranks.sub_group_count) &&
        ranks.sub_group_count > 0 && ranks.sub_group_count <= ROLE_COUNT_MAX) {
        ranks.sub_group_label = json_string_value(json_object_get(notes, RANK_NOTE "sub-group-index-label"));
    }
    return ranks;
}

/* Each function below lists a component's roles, with paths that start at the wrapped object. */
static bool declared_roles(const json_t *component, struct roles *roles, struct error *err)
{
    JX_EACH (jx_get(component, "podSets"), set) {
        AUTO_FREE char *name = xasprintf("%zu", JX_INDEX(set));
        AUTO_FREE char *base = path_join("podSets", name);
        AUTO_FREE char *path = path_from_field(text_or(jx_str(set, "path"), ""));
        int64_t count = 0;
        if (!text_is(path, "template") && !text_starts(path, "template.")) {
            return field_error(err, base, "path", "must start with \"template\"");
        }
        const char *inner = path + strlen("template");
        if (!count_read(component, base, "replicas", 1, &count, err) ||
            !roles_add(roles, name, inner + (*inner == '.'), jx_get(component, path), count, err)) {
            return false;
        }
        roles->items[roles->count - 1].ranks = declared_ranks(set);
    }
    return true;
}

static bool component_roles(const json_t *component, struct roles *roles, struct error *err)
{
    const json_t *object = jx_get(component, "template");
    const struct job_kind *kind = wrapped_kind(component);
    if (kind == &app_wrapper_kind || kind == &train_job_kind) {
        return field_error(err, "kind", "", "a wrapped %s cannot be counted; submit it by itself",
                           kind->name);
    }
    if (kind) {
        return job_roles(kind, object, NULL, roles, err);
    }
    return serving_kind_of(object) ? serving_roles(object, roles, err)
                                   : declared_roles(component, roles, err);
}

static bool list_roles(UNUSED const struct job_kind *kind, const json_t *job,
                       UNUSED const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    JX_EACH (jx_get(job, "spec.components"), component) {
        AUTO_ROLES inner = {0};
        if (!component_roles(component, &inner, err)) {
            return error_wrap(err, "spec.components[%zu]", JX_INDEX(component));
        }
        AUTO_FREE char *base = xasprintf("spec.components.%zu.template", JX_INDEX(component));
        ROLES_EACH (&inner, found) {
            AUTO_FREE char *name = xasprintf("%.60s-%zu", text_or(object_name(job), "set"), roles->count);
            AUTO_FREE char *path = path_join(base, found->path);
            struct role *role = roles_add(roles, name, path, found->template, found->count, err);
            if (!role) {
                return false;
            }
            role->gang_count = found->gang_count;
            role->ranks = found->ranks;
            role->late = found->late;
        }
    }
    return (roles->count && roles->count <= POD_SETS_MAX) ||
           field_error(err, "spec.components", "", "must hold 1 to %d pod templates, not %zu", POD_SETS_MAX,
                       roles->count);
}

static void open_templates(json_t *job, const struct kind_lookup *lookup)
{
    JX_EACH (jx_get(job, "spec.components"), component) {
        const struct job_kind *kind = wrapped_kind(component);
        if (kind && kind->hooks->open_templates) {
            kind->hooks->open_templates(jx_get(component, "template"), lookup);
        }
    }
}

static void restore(json_t *job)
{
    JX_EACH (jx_get(job, "spec.components"), component) {
        json_object_del(component, "podSetInfos");
    }
}

/* Components are immutable; the controller takes one podSetInfos entry for each of their podSets. */
static void apply_infos(json_t *job, const struct roles *roles, const json_t *infos)
{
    restore(job);
    JX_EACH (jx_get(job, "spec.components"), component) {
        JX_EACH (jx_get(component, "podSets"), set) {
            AUTO_FREE char *inner = path_from_field(text_or(jx_str(set, "path"), ""));
            AUTO_FREE char *path = xasprintf("spec.components.%zu.%s", JX_INDEX(component), inner);
            json_t *entry = json_object();
            ROLES_EACH (roles, role) {
                if (text_is(role->path, path)) {
                    jx_merge(entry, json_object_get(infos, role->name));
                }
            }
            json_object_del(entry, "count");
            json_array_append_new(jx_array(component, "podSetInfos"), entry);
        }
    }
}

/* The usual plural; a wrong guess only makes the access check stricter. */
static char *guess_resource(const char *kind)
{
    AUTO_FREE char *lower = text_lower(kind);
    if (text_ends(lower, "y") && !text_ends(lower, "ay")) {
        return xasprintf("%.*sies", (int)strlen(lower) - 1, lower);
    }
    return xasprintf("%s%s", lower, text_ends(lower, "s") ? "es" : "s");
}

/* On the worker the wrapper is created with Davit's rights, which must not become the submitter's. */
static void review(UNUSED const struct job_kind *kind, json_t *job, const struct job_review *review)
{
    JX_EACH (jx_get(job, "spec.components"), component) {
        const struct job_kind *known = wrapped_kind(component);
        const char *api_version = text_or(jx_str(component, "template.apiVersion"), "");
        const char *slash = strchr(api_version, '/');
        AUTO_FREE char *guess = guess_resource(text_or(jx_str(component, "template.kind"), ""));
        json_array_append_new(review->must_access,
                              json_pack("{ss so so ss}", "verb", "create", "group",
                                        jx_textf("%.*s", slash ? (int)(slash - api_version) : 0, api_version),
                                        "resource", jx_text(known ? known->resource : guess), "namespace",
                                        object_namespace(job)));
    }
}

static void more_needs(const json_t *job, struct needs *needs)
{
    JX_EACH (jx_get(job, "spec.components"), component) {
        const struct job_kind *kind = wrapped_kind(component);
        if (kind && kind != &pod_kind) {
            needs_add_api(needs, kind);
        }
    }
}

static void prepare_copy(json_t *copy)
{
    restore(copy);
    JX_EACH (jx_get(copy, "spec.components"), component) {
        const struct job_kind *kind = wrapped_kind(component);
        if (kind && kind->hooks->ttl_path) {
            jx_set(jx_get(component, "template"), kind->hooks->ttl_path, NULL);
        }
    }
}

static void gang_wish(UNUSED const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                      struct gang_wish *wish)
{
    JX_EACH (jx_get(job, "spec.components"), component) {
        const json_t *object = jx_get(component, "template");
        const struct job_kind *inner = wrapped_kind(component);
        if (inner && inner->hooks->gang_wish && !wish->name) {
            inner->hooks->gang_wish(inner, object, lookup, wish);
        }
        for (size_t i = 0; i < gang_schedulers_count(); i++) {
            const struct gang_scheduler *scheduler = gang_schedulers_at(i);
            if (jx_is(object, "apiVersion", scheduler->api_version) &&
                jx_is(object, "kind", scheduler->kind)) {
                wish->own_group = wish->name = scheduler->name;
                wish->name_field = "spec.components";
            }
        }
    }
    wish->min_members = 0; /* One component's minimum says nothing of the whole. */
    wish->min_resources = NULL;
}

static void gang_inputs(json_t *copy, const struct gang_wish *wish, const struct gang_choice *choice)
{
    JX_EACH (jx_get(copy, "spec.components"), component) {
        const struct job_kind *inner = wrapped_kind(component);
        if (inner && inner->hooks->gang_inputs) {
            inner->hooks->gang_inputs(jx_get(component, "template"), wish, choice);
        }
    }
}

static void read_state(UNUSED const struct job_kind *kind, UNUSED const json_t *job, const json_t *status,
                       struct job_state *state)
{
    state->has_pods = condition_true(status, "QuotaReserved");
    state->pods_ready = condition_true(status, "PodsReady");
    const char *phase = jx_str(status, "phase");
    const json_t *last = condition_find(status, "QuotaReserved");
    if (text_is(phase, "Succeeded")) {
        state_finish(state, JOB_SUCCEEDED, jx_str(last, "lastTransitionTime"), phase,
                     jx_str(last, "message"));
    } else if (text_is(phase, "Failed") && !condition_true(status, "ResourcesDeployed")) {
        last = condition_find(status, "Unhealthy");
        state_finish(state, JOB_FAILED, jx_str(last, "lastTransitionTime"),
                     text_or(jx_str(last, "reason"), phase), jx_str(last, "message"));
    }
}

static void stop(UNUSED const struct job_kind *kind, UNUSED const json_t *job, json_t *status,
                 int64_t wall_ms)
{
    jx_set(status, "phase", json_string("Suspended"));
    status_withdraw(status, "QuotaReserved", wall_ms);
    status_withdraw(status, "ResourcesDeployed", wall_ms);
    status_withdraw(status, "PodsReady", wall_ms);
}

static const struct kind_hooks hooks = {
    .own_controller = "workload.codeflare.dev/appwrapper-controller",
    .roles = list_roles,
    .open_templates = open_templates,
    .apply_infos = apply_infos,
    .restore = restore,
    .review = review,
    .more_needs = more_needs,
    .prepare_copy = prepare_copy,
    .gang_wish = gang_wish,
    .gang_inputs = gang_inputs,
    .state = read_state,
    .stop = stop,
};

const struct job_kind app_wrapper_kind = {
    "workload.codeflare.dev/v1beta2", "AppWrapper", "appwrappers", "spec.managedBy", "spec.suspend", &hooks};
