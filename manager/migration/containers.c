#include "manager/migration/containers.h"

#include "common/kinds/hooks.h"
#include "manager/dispatch/workload.h"

static const char *const lists[] = {"spec.initContainers", "spec.containers"};

bool containers_are_partial(const json_t *workload)
{
    /* Its labels do not tell: Davit also rewrites Workloads that Kueue made. */
    return !jx_get(workload, "spec.podSets.0.template.spec.containers.0.image");
}

json_t *containers_from_workload(const json_t *workload, const json_t *kueues)
{
    json_t *whole = jx_clone(workload);
    JX_EACH (jx_get(whole, "spec.podSets"), pod_set) {
        const json_t *theirs = jx_find(jx_get(kueues, "spec.podSets"), "name", workload_set_name(pod_set));
        for (size_t i = 0; theirs && i < COUNT_OF(lists); i++) {
            jx_set(jx_object(pod_set, "template"), lists[i],
                   jx_clone(jx_get(jx_get(theirs, "template"), lists[i])));
        }
    }
    return whole;
}

static const json_t *find_nothing(UNUSED void *arg, UNUSED const char *kind, UNUSED const char *namespace,
                                  UNUSED const char *name)
{
    return NULL;
}

static bool read_roles(const struct job_kind *kind, const json_t *job, struct roles *roles)
{
    struct error ignored = {0};
    return job && job_roles(kind, job, &(struct kind_lookup){find_nothing}, roles, &ignored);
}

static bool same_containers(const json_t *a, const json_t *b)
{
    return jx_same_at(a, b, lists[0]) && jx_same_at(a, b, lists[1]);
}

json_t *containers_from_job(const json_t *workload, const struct job_kind *kind, const json_t *job)
{
    AUTO_ROLES roles = {0};
    if (!read_roles(kind, job, &roles)) {
        return NULL;
    }
    json_auto_t *whole = jx_clone(workload);
    ROLES_EACH (&roles, role) {
        json_t *template = jx_get(jx_find(jx_get(whole, "spec.podSets"), "name", role->name), "template");
        if (!template || !same_containers(role->template, jx_get(job, role->path))) {
            return NULL;
        }
        for (size_t i = 0; i < COUNT_OF(lists); i++) {
            json_t *containers = jx_clone(jx_get(role->template, lists[i]));
            /* The stored resources are those admitted, and are spelled as the schema wants. */
            JX_EACH (containers, container) {
                const json_t *stored = json_array_get(jx_get(template, lists[i]), JX_INDEX(container));
                if (jx_get(stored, "resources")) {
                    jx_merge(jx_object(container, "resources"), jx_get(stored, "resources"));
                }
            }
            jx_set(template, lists[i], containers);
        }
    }
    return json_incref(whole);
}

bool containers_differ(const struct job_kind *kind, const json_t *a, const json_t *b)
{
    AUTO_ROLES first = {0};
    AUTO_ROLES second = {0};
    if (!read_roles(kind, a, &first) || !read_roles(kind, b, &second)) {
        return false;
    }
    bool differ = first.count != second.count;
    for (size_t i = 0; !differ && i < first.count; i++) {
        differ = !same_containers(first.items[i].template, second.items[i].template);
    }
    return differ;
}

bool pod_counts_differ(const struct job_kind *kind, const json_t *job, const json_t *workload)
{
    AUTO_ROLES roles = {0};
    if (!read_roles(kind, job, &roles)) {
        return false;
    }
    const json_t *pod_sets = jx_get(workload, "spec.podSets");
    ROLES_EACH (&roles, role) {
        const json_t *pod_set = jx_find(pod_sets, "name", role->name);
        /* Kueue writes a partial admission's count into the job. */
        int64_t expected =
            jx_get(pod_set, "minCount") ? workload_granted(workload, pod_set) : jx_int(pod_set, "count", 1);
        if (!pod_set || role->count != expected) {
            return true;
        }
    }
    return roles.count != json_array_size(pod_sets);
}
