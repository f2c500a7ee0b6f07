#include "common/kinds/neighbours.h"

#include "common/base/object.h"
#include "common/kinds/hooks.h"

#define REQUIRED_TERMS ".requiredDuringSchedulingIgnoredDuringExecution"
#define HOSTNAME "kubernetes.io/hostname"

/* Each term is judged against each set, and the scheduler tries the domains of each rule. */
enum {
    MAX_TERMS = 8
};

/* The labels that operators give their pods, by which a job's terms are likely to name them. */
static const struct {
    const char *api_group;
    const char *kind; /* NULL for all of the group. */
    const char *job_label;
    const char *set_label;
} operator_labels[] = {
    {"jobset.x-k8s.io/", NULL, "jobset.sigs.k8s.io/jobset-name", "jobset.sigs.k8s.io/replicatedjob-name"},
    {"trainer.kubeflow.org/", NULL, "jobset.sigs.k8s.io/jobset-name",
     "jobset.sigs.k8s.io/replicatedjob-name"},
    {"kubeflow.org/", NULL, "training.kubeflow.org/job-name", "training.kubeflow.org/replica-type"},
    {"kubeflow.org/", "MPIJob", "training.kubeflow.org/job-name", "training.kubeflow.org/job-role"},
    {"ray.io/", "RayCluster", "ray.io/cluster", "ray.io/group"},
};

static bool is_in_own_namespace(const json_t *term, const char *namespace)
{
    const json_t *selector = jx_get(term, "namespaceSelector");
    return jx_has(jx_get(term, "namespaces"), namespace) ||
           (json_is_object(selector) ? !json_object_size(selector) : !jx_get(term, "namespaces.0"));
}

static bool keys_agree(const json_t *keys, const json_t *own, const json_t *theirs, bool same)
{
    JX_EACH (keys, key) {
        const json_t *value = json_object_get(own, text_or(json_string_value(key), ""));
        if (!value || json_equal(value, json_object_get(theirs, json_string_value(key))) != same) {
            return false;
        }
    }
    return true;
}

static bool term_selects(const json_t *term, const json_t *own, const json_t *theirs, const char *namespace)
{
    const json_t *selector = jx_get(term, "labelSelector");
    JX_EACH (jx_get(selector, "matchExpressions"), expression) {
        /* An operator may yet add the label. */
        if (!json_object_get(theirs, text_or(jx_str(expression, "key"), ""))) {
            return false;
        }
    }
    return json_is_object(selector) && text_or(jx_str(term, "topologyKey"), NULL) &&
           is_in_own_namespace(term, namespace) && selector_matches(selector, theirs) &&
           keys_agree(jx_get(term, "matchLabelKeys"), own, theirs, true) &&
           keys_agree(jx_get(term, "mismatchLabelKeys"), own, theirs, false);
}

static void add_rule(json_t *all, const char *set, const char *sort, const char *other, const char *key)
{
    if (!json_object_get(all, set)) {
        json_object_set_new(all, set, json_object());
    }
    json_t *own = json_object_get(all, set);
    if (text_is(sort, "apart") && text_is(set, other) && text_is(key, HOSTNAME)) {
        jx_set(own, "onePerNode", json_true());
        return;
    }
    JX_EACH (jx_get(own, sort), rule) {
        if (jx_is(rule, "set", other) && jx_is(rule, "key", key)) {
            return;
        }
    }
    json_array_append_new(jx_array(own, sort), json_pack("{ss ss}", "set", other, "key", key));
}

static void keep_apart(json_t *all, const char *a, const char *b, const char *key)
{
    add_rule(all, a, "apart", b, key);
    add_rule(all, b, "apart", a, key);
}

static void add_terms(json_t *all, const json_t *templates, const char *set, bool against,
                      const char *namespace)
{
    const json_t *template = json_object_get(templates, set);
    JX_EACH (jx_get(template, against ? "spec.affinity.podAntiAffinity" REQUIRED_TERMS
                                      : "spec.affinity.podAffinity" REQUIRED_TERMS),
             term) {
        JX_EACH_KEY (JX_INDEX(term) < MAX_TERMS ? templates : NULL, other, theirs) {
            if (!term_selects(term, jx_get(template, "metadata.labels"), jx_get(theirs, "metadata.labels"),
                              namespace)) {
                continue;
            }
            if (against) {
                keep_apart(all, set, other, jx_str(term, "topologyKey"));
            } else {
                add_rule(all, set, "with", other, jx_str(term, "topologyKey"));
            }
        }
    }
}

static void add_ports(json_t *ports, const json_t *container, bool on_host_network)
{
    JX_EACH (jx_get(container, "ports"), port) {
        int64_t number = jx_int(port, "hostPort", 0);
        number = number || !on_host_network ? number : jx_int(port, "containerPort", 0);
        AUTO_FREE char *name =
            xasprintf("%lld %s", (long long)number, text_or(jx_str(port, "protocol"), "TCP"));
        if (number > 0) {
            json_object_set_new(ports, name, jx_text(text_or(jx_str(port, "hostIP"), "0.0.0.0")));
        }
    }
}

/* A new object from "<number> <protocol>" to the address. */
static json_t *host_ports_of(const json_t *template)
{
    json_t *ports = json_object();
    bool on_host_network = jx_true(template, "spec.hostNetwork");
    JX_EACH (jx_get(template, "spec.containers"), container) {
        add_ports(ports, container, on_host_network);
    }
    JX_EACH (jx_get(template, "spec.initContainers"), container) {
        add_ports(ports, jx_is(container, "restartPolicy", "Always") ? container : NULL, on_host_network);
    }
    return ports;
}

static bool ports_clash(const json_t *a, const json_t *b)
{
    JX_EACH_KEY (a, name, address) {
        const json_t *other = json_object_get(b, name);
        if (other &&
            (json_equal(address, other) || jx_is(address, "", "0.0.0.0") || jx_is(other, "", "0.0.0.0"))) {
            return true;
        }
    }
    return false;
}

json_t *neighbours_of(const json_t *templates, const char *namespace)
{
    json_auto_t *all = json_object();
    json_auto_t *ports = json_object();
    JX_EACH_KEY (templates, set, template) {
        add_terms(all, templates, set, true, namespace);
        add_terms(all, templates, set, false, namespace);
        json_object_set_new(ports, set, host_ports_of(template));
        JX_EACH_KEY (ports, other, theirs) {
            if (ports_clash(json_object_get(ports, set), theirs)) {
                keep_apart(all, set, other, HOSTNAME);
            }
        }
    }
    return json_object_size(all) ? json_incref(all) : NULL;
}

/* Few jobs do, and their roles are dear to work out. */
static bool mentions_neighbours(const json_t *value)
{
    JX_EACH (value, item) {
        if (mentions_neighbours(item)) {
            return true;
        }
    }
    JX_EACH_KEY (value, key, member) {
        if (text_is(key, "podAffinity") || text_is(key, "podAntiAffinity") || text_is(key, "hostPort") ||
            text_is(key, "hostNetwork") || mentions_neighbours(member)) {
            return true;
        }
    }
    return false;
}

/* A new template that shares its spec. */
static json_t *as_labelled(const struct job_kind *kind, const json_t *job, const struct role *role)
{
    json_t *template = json_pack("{sO*}", "spec", jx_get(role->template, "spec"));
    jx_set(template, "metadata.labels", jx_clone(jx_get(role->template, "metadata.labels")));
    for (size_t i = 0; i < COUNT_OF(operator_labels); i++) {
        if (text_starts(kind->api_version, operator_labels[i].api_group) &&
            text_is(text_or(operator_labels[i].kind, kind->name), kind->name)) {
            object_set_label(template, operator_labels[i].job_label, object_name(job));
            object_set_label(template, operator_labels[i].set_label, role->name);
        }
    }
    return template;
}

json_t *job_neighbours(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup)
{
    const json_t *source =
        kind->hooks->template_source ? kind->hooks->template_source(job, lookup, NULL) : NULL;
    AUTO_ROLES roles = {0};
    if ((!mentions_neighbours(jx_get(job, "spec")) && !mentions_neighbours(jx_get(source, "spec"))) ||
        !job_roles(kind, job, lookup, &roles, NULL)) {
        return NULL;
    }
    json_auto_t *templates = json_object();
    ROLES_EACH (&roles, role) {
        json_object_set_new(templates, role->name, as_labelled(kind, job, role));
    }
    return neighbours_of(templates, object_namespace(job));
}
