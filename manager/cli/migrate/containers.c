#include "manager/cli/migrate/containers.h"

#include "common/base/quantity.h"
#include "common/kinds/hooks.h"
#include "manager/workload/workload.h"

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

/* In two scales, since the fine one saturates at a few gigabytes. */
static json_t *plain_quantity(const json_t *value)
{
    int64_t whole = 0;
    int64_t nano = 0;
    bool parsed =
        quantity_from_json(value, QUANTITY_WHOLE, &whole) && quantity_from_json(value, QUANTITY_NANO, &nano);
    return parsed ? json_pack("[II]", (json_int_t)whole, (json_int_t)nano) : jx_ref(value);
}

static bool is_zero(const json_t *value)
{
    return json_is_false(value) || (json_is_number(value) && json_number_value(value) == 0) ||
           text_is(json_string_value(value), "") || (json_is_object(value) && !json_object_size(value));
}

/* NULL for what Kueue would leave out. It tells a zero from nothing only where Go has pointers. */
static json_t *plain(const char *field, const json_t *value, bool zero_counts)
{
    zero_counts = zero_counts || text_is(field, "securityContext") || text_is(field, "optional");
    if (text_is(field, "divisor")) {
        int64_t divisor = 0;
        return quantity_from_json(value, QUANTITY_NANO, &divisor) && !divisor ? NULL : plain_quantity(value);
    }
    json_auto_t *result = json_is_object(value)  ? json_object()
                          : json_is_array(value) ? json_array()
                                                 : jx_ref(value);
    JX_EACH (value, item) {
        json_t *kept = plain("", item, zero_counts);
        json_array_append_new(result, kept ? kept : json_null());
    }
    bool amounts = text_is(field, "requests") || text_is(field, "limits");
    JX_EACH_KEY (value, key, member) {
        json_t *kept = amounts ? plain_quantity(member) : plain(key, member, zero_counts);
        if (kept) {
            json_object_set_new(result, key, kept);
        }
    }
    bool absent = json_is_null(result) || (json_is_array(result) && !json_array_size(result)) ||
                  (!zero_counts && is_zero(result));
    return absent ? NULL : json_incref(result);
}

json_t *containers_plain(const json_t *containers)
{
    json_t *result = plain("", containers, false);
    return result ? result : json_array();
}

static bool same_containers(const json_t *a, const json_t *b)
{
    bool same = true;
    for (size_t i = 0; same && i < COUNT_OF(lists); i++) {
        json_auto_t *first = containers_plain(jx_get(a, lists[i]));
        json_auto_t *second = containers_plain(jx_get(b, lists[i]));
        same = json_equal(first, second);
    }
    return same;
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
