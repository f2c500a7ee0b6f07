/* From roles to a Workload's pod sets and needs, and an admission's infos back into the job. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/copy.h"
#include "common/kinds/hooks.h"
#include "common/kinds/pod.h"
#include "common/kinds/topology_request.h"

/* The API server adds these to a batch Job's template. */
static const char *const generated_labels[] = {"controller-uid", "batch.kubernetes.io/controller-uid",
                                               "job-name", "batch.kubernetes.io/job-name"};
/* What infos add to, and so what a pod set must remember. */
static const char *const info_paths[] = {"metadata.labels", "metadata.annotations", "spec.nodeSelector",
                                         "spec.tolerations"};

bool job_roles(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
               struct roles *roles, struct error *err)
{
    const char *obstacle = job_unqueueable(kind, job);
    if (obstacle) {
        return error_set(err, ERROR_INVALID, "%s", obstacle);
    }
    return kind->hooks->roles(kind, job, lookup, roles, err) &&
           (roles->count || field_error(err, "spec", "", "the %s has no pod template", kind->name));
}

void template_drop_generated_labels(json_t *template)
{
    for (size_t i = 0; i < COUNT_OF(generated_labels); i++) {
        object_set_label(template, generated_labels[i], NULL);
    }
}

static bool is_empty(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_object(value) && !json_object_size(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

/* Makes the field of `to` what it is in `from`, where empty counts as absent. */
static void copy_field(json_t *to, const json_t *from, const char *path)
{
    const json_t *value = jx_get(from, path);
    jx_set(to, path, is_empty(value) ? NULL : jx_clone(value));
}

static void spell_amounts(json_t *amounts)
{
    JX_EACH_KEY (amounts, resource, value) {
        if (json_is_real(value)) {
            json_object_set_new(amounts, resource, jx_textf("%.15g", json_real_value(value)));
        }
    }
}

static void spell_resources(const json_t *holder)
{
    spell_amounts(jx_get(holder, "resources.requests"));
    spell_amounts(jx_get(holder, "resources.limits"));
}

/* A Workload's schema refuses a quantity such as 0.5 unless it is text. */
static void template_spell_quantities(json_t *template)
{
    spell_amounts(jx_get(template, "spec.overhead"));
    spell_resources(jx_get(template, "spec"));
    JX_EACH (jx_get(template, "spec.initContainers"), container) {
        spell_resources(container);
    }
    JX_EACH (jx_get(template, "spec.containers"), container) {
        spell_resources(container);
    }
}

static void copy_resources(json_t *to, const json_t *from)
{
    static const char *const paths[] = {"resources.requests", "resources.limits"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (json_object_size(jx_get(from, paths[i]))) {
            copy_field(to, from, paths[i]);
        }
    }
}

json_t *template_slim(const json_t *template)
{
    json_t *slim = json_object();
    for (size_t i = 0; i < COUNT_OF(info_paths); i++) {
        copy_field(slim, template, info_paths[i]);
    }
    template_drop_generated_labels(slim);
    if (is_empty(jx_get(slim, "metadata.labels"))) {
        jx_set(slim, jx_get(slim, "metadata.annotations") ? "metadata.labels" : "metadata", NULL);
    }
    static const char *const kept[] = {"spec.affinity.nodeAffinity",
                                       "spec.overhead",
                                       "spec.nodeName",
                                       "spec.priorityClassName",
                                       "spec.priority",
                                       "spec.preemptionPolicy",
                                       "spec.runtimeClassName",
                                       "spec.terminationGracePeriodSeconds",
                                       "spec.resourceClaims",
                                       "spec.hostUsers",
                                       "spec.hostnameOverride"};
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        copy_field(slim, template, kept[i]);
    }
    copy_resources(jx_object(slim, "spec"), jx_get(template, "spec"));
    static const char *const lists[] = {"spec.initContainers", "spec.containers"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(template, lists[i]), container) {
            const char *name = text_or(jx_str(container, "name"), NULL);
            json_t *small = json_pack("{so}", "name",
                                      name ? jx_text(name) : jx_textf("unnamed-%zu", JX_INDEX(container)));
            copy_field(small, container, "restartPolicy");
            copy_resources(small, container);
            json_array_append_new(jx_array(slim, lists[i]), small);
        }
    }
    template_spell_quantities(slim);
    return slim;
}

json_t *job_pod_sets(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                     struct error *err)
{
    AUTO_ROLES roles = {0};
    if (!job_roles(kind, job, lookup, &roles, err)) {
        return NULL;
    }
    json_t *sets = json_array();
    ROLES_EACH (&roles, role) {
        json_array_append_new(sets, json_pack("{ss sI so* so so*}", "name", role->name, "count",
                                              (json_int_t)role->count, "minCount",
                                              role->min_count ? json_integer(role->min_count) : NULL,
                                              "template", template_slim(role->template), "topologyRequest",
                                              topology_request_of(role->template, &role->ranks)));
    }
    return sets;
}

void needs_add_api(struct needs *needs, const struct job_kind *kind)
{
    AUTO_FREE char *ability = xasprintf("%s/%s", kind->api_version, kind->resource);
    for (size_t i = 0; i < needs->count; i++) {
        if (text_is(needs->at[i].any_of[0], ability)) {
            return;
        }
    }
    need_allow(needs_add(needs, "the %s API (%s)", kind->name, kind->api_version), ability);
}

bool job_needs(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
               struct needs *needs, struct error *err)
{
    AUTO_ROLES roles = {0};
    struct gang_wish wish = {0};
    if (!job_roles(kind, job, lookup, &roles, err) ||
        !gang_wish_read(kind, job, lookup, &roles, &wish, err)) {
        return false;
    }
    needs_add_api(needs, kind);
    if (kind->hooks->more_needs) {
        kind->hooks->more_needs(job, needs);
    }
    if (wish.wanted) {
        needs_add_gang(needs, kind, &wish);
    }
    return true;
}

const char *job_priority_class(const struct job_kind *kind, const json_t *job, const json_t *pod_sets)
{
    const char *name =
        kind->hooks->priority_path ? text_or(jx_str(job, kind->hooks->priority_path), NULL) : NULL;
    JX_EACH (pod_sets, set) {
        name = text_or(name, text_or(jx_str(set, "template.spec.priorityClassName"), NULL));
    }
    return name;
}

bool job_suspended(const struct job_kind *kind, const json_t *job)
{
    return kind->suspend_path ? jx_true(job, kind->suspend_path) : pod_has_gate(job, GATE_ADMISSION);
}

void job_set_suspended(const struct job_kind *kind, json_t *job, bool suspended)
{
    if (kind->suspend_path) {
        jx_set(job, kind->suspend_path, json_boolean(suspended));
    }
}

static void set_count(const struct job_kind *kind, json_t *job, struct role *role, int64_t count)
{
    if (role->count_path && count != role->count) {
        role->count = count;
        role->gang_count = count;
        jx_set(job, role->count_path, json_integer(count / role->count_unit));
        if (kind->hooks->resized) {
            kind->hooks->resized(job, role);
        }
    }
}

static bool array_holds(const json_t *array, const json_t *value)
{
    JX_EACH (array, item) {
        if (json_equal(item, value)) {
            return true;
        }
    }
    return false;
}

static void add_entries(json_t *template, const char *path, const json_t *entries)
{
    JX_EACH_KEY (entries, key, value) {
        json_object_set_new(jx_object(template, path), key, jx_clone(value));
    }
}

void template_set_gate(json_t *template, const char *name, bool gated)
{
    const json_t *stored = jx_get(template, "spec.schedulingGates");
    if (gated == (jx_find(stored, "name", name) != NULL)) {
        return;
    }
    json_auto_t *gates = gated ? json_pack("[{ss}]", "name", name) : json_array();
    JX_EACH (stored, gate) {
        if (!jx_is(gate, "name", name)) {
            json_array_append(gates, gate);
        }
    }
    jx_set(template, "spec.schedulingGates", json_array_size(gates) ? json_incref(gates) : NULL);
}

bool role_apply_info(const struct job_kind *kind, json_t *job, struct role *role, const json_t *info,
                     struct error *err)
{
    const json_t *selector = jx_get(info, "nodeSelector");
    JX_EACH_KEY (selector, key, value) {
        const json_t *own = json_object_get(jx_get(role->template, "spec.nodeSelector"), key);
        if (own && !json_equal(own, value)) {
            return field_error(err, role->path, "spec.nodeSelector",
                               "%s is \"%s\", but the job was admitted with \"%s\"", key,
                               text_or(json_string_value(own), ""), text_or(json_string_value(value), ""));
        }
    }
    json_t *template = jx_get(job, role->path);
    add_entries(template, "spec.nodeSelector", selector);
    add_entries(template, "metadata.labels", jx_get(info, "labels"));
    add_entries(template, "metadata.annotations", jx_get(info, "annotations"));
    JX_EACH (jx_get(info, "tolerations"), toleration) {
        if (!array_holds(jx_get(template, "spec.tolerations"), toleration)) {
            json_array_append_new(jx_array(template, "spec.tolerations"), jx_clone(toleration));
        }
    }
    /* Off too: a job whose Workload was deleted by force has not been restored. */
    template_set_gate(template, GATE_TOPOLOGY,
                      jx_find(jx_get(info, "schedulingGates"), "name", GATE_TOPOLOGY));
    int64_t granted = jx_int(info, "count", role->count);
    set_count(kind, job, role, granted < role->count ? granted : role->count);
    return true;
}

bool job_apply_infos(const struct job_kind *kind, json_t *job, const json_t *infos,
                     const struct kind_lookup *lookup, struct error *err)
{
    AUTO_ROLES roles = {0};
    if (!job_roles(kind, job, lookup, &roles, err)) {
        return false;
    }
    if (kind->hooks->apply_infos) {
        kind->hooks->apply_infos(job, &roles, infos);
        return true;
    }
    if (json_object_size(infos) && kind->hooks->open_templates) {
        kind->hooks->open_templates(job, lookup);
    }
    ROLES_EACH (&roles, role) {
        if (!role_apply_info(kind, job, role, json_object_get(infos, role->name), err)) {
            return false;
        }
    }
    return true;
}

static void restore_template(json_t *template, const json_t *remembered)
{
    json_auto_t *labels = jx_ref(jx_get(template, "metadata.labels"));
    for (size_t i = 0; i < COUNT_OF(info_paths); i++) {
        copy_field(template, remembered, info_paths[i]);
    }
    template_set_gate(template, GATE_TOPOLOGY, false);
    for (size_t i = 0; i < COUNT_OF(generated_labels); i++) {
        object_set_label(template, generated_labels[i],
                         json_string_value(json_object_get(labels, generated_labels[i])));
    }
}

void job_restore(const struct job_kind *kind, json_t *job, const json_t *pod_sets)
{
    if (kind->hooks->restore) {
        kind->hooks->restore(job);
        return;
    }
    AUTO_ROLES roles = {0};
    if (!job_roles(kind, job, NULL, &roles, NULL)) {
        return;
    }
    ROLES_EACH (&roles, role) {
        const json_t *set = jx_find(pod_sets, "name", role->name);
        if (set) {
            restore_template(jx_get(job, role->path), jx_get(set, "template"));
        }
        if (jx_get(set, "minCount")) {
            set_count(kind, job, role, jx_int(set, "count", role->count));
        }
    }
}

void job_set_gated(const struct job_kind *kind, json_t *job, bool gated)
{
    AUTO_ROLES roles = {0};
    if (!kind->hooks->ignores_managed_by || !job_roles(kind, job, NULL, &roles, NULL)) {
        return;
    }
    ROLES_EACH (&roles, role) {
        template_set_gate(jx_get(job, role->path), GATE_RUNS_ON_WORKER, gated);
    }
}
