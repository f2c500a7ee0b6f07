#include "manager/cli/starter.h"

#include <string.h>

#include "common/base/quantity.h"
#include "manager/cli/print.h"

static json_t *starter_object(const char *kind, const char *namespace, const char *name, json_t *spec)
{
    json_t *object = object_stub(KUEUE_API, kind, namespace, name);
    object_set_label(object, LABEL_MADE_BY, MADE_BY_JOIN);
    jx_set(object, "spec", spec);
    return object;
}

/* False on an error other than absence. */
static bool find(const struct cli *cli, const char *kind, const char *namespace, const char *name,
                 json_t **found, struct error *err)
{
    json_auto_t *stub = object_stub(KUEUE_API, kind, namespace, name);
    *found = remote_refresh(cli->manager, stub, err);
    return *found || err->code == ERROR_NOT_FOUND;
}

/* The quota is all that these workers have; the one called `newcomer` has `room`. */
static json_t *cluster_queue(const struct cli *cli, const char *name, const json_t *workers,
                             const char *newcomer, const json_t *room, struct error *err)
{
    json_auto_t *total = json_pack("{si si}", "cpu", 0, "memory", 0);
    json_auto_t *views = remote_view(cli->manager, "workerviews", NULL, NULL, err);
    if (!views) {
        return NULL;
    }
    JX_EACH (workers, worker) {
        const json_t *view = jx_find(jx_get(views, "items"), "metadata.name", json_string_value(worker));
        json_auto_t *reported = amounts_parse(jx_get(view, "total"), NULL);
        amounts_add(total, jx_is(worker, "", newcomer) ? room : reported, 1);
    }
    json_object_del(total, "pods");
    json_t *covered = json_array();
    json_t *quotas = json_array();
    JX_EACH_KEY (total, resource, amount) {
        if (json_integer_value(amount) > 0 || text_is(resource, "cpu") || text_is(resource, "memory")) {
            json_array_append_new(covered, jx_text(resource));
            json_array_append_new(quotas,
                                  json_pack("{ss ss}", "name", resource, "nominalQuota",
                                            resource_format(resource, json_integer_value(amount)).text));
        }
    }
    return starter_object("ClusterQueue", NULL, name,
                          json_pack("{s{} s[{so s[{ss so}]}] s{s[{ss}]}}", "namespaceSelector",
                                    "resourceGroups", "coveredResources", covered, "flavors", "name", name,
                                    "resources", quotas, "admissionChecksStrategy", "admissionChecks", "name",
                                    name));
}

static json_t *fleet_of(const struct cli *cli, const json_t *queue, struct error *err)
{
    JX_EACH (jx_get(queue, "spec.admissionChecksStrategy.admissionChecks"), rule) {
        json_auto_t *check = remote_get(cli->manager, KUEUE_API, "admissionchecks", NULL,
                                        text_or(jx_str(rule, "name"), "-"), NULL);
        if (jx_is(check, "spec.controllerName", MANAGED_BY)) {
            return remote_get(cli->manager, KUEUE_API, "multikueueconfigs", NULL,
                              text_or(jx_str(check, "spec.parameters.name"), "-"), err);
        }
    }
    error_set(err, ERROR_INVALID,
              "ClusterQueue %s exists, but has no MultiKueue admission check: give --queue another name",
              object_name(queue));
    return NULL;
}

/* The stored MultiKueueConfig with other workers. Its version guards against a join at the same time. */
static json_t *fleet_with(const json_t *fleet, json_t *workers)
{
    json_t *object = object_stub(KUEUE_API, "MultiKueueConfig", NULL, object_name(fleet));
    jx_set(object, "metadata.resourceVersion", jx_ref(jx_get(fleet, "metadata.resourceVersion")));
    object_set_label(object, LABEL_MADE_BY, object_label(fleet, LABEL_MADE_BY));
    jx_set(object, "spec.clusters", workers);
    return object;
}

static bool add_unless_present(const struct cli *cli, json_t *plan, json_t *object, struct error *err)
{
    json_auto_t *wanted = object;
    json_auto_t *stored = NULL;
    bool known = find(cli, jx_str(wanted, "kind"), jx_str(wanted, "metadata.namespace"), object_name(wanted),
                      &stored, err);
    if (known && !stored) {
        json_array_append(plan, wanted);
    }
    return known;
}

json_t *starter_plan(const struct cli *cli, const char *name, const char *worker, const json_t *room,
                     struct error *err)
{
    json_auto_t *queue = NULL;
    json_auto_t *fleet = NULL;
    if (!find(cli, "ClusterQueue", NULL, name, &queue, err)) {
        return NULL;
    }
    bool ours = !queue || made_by_join(queue);
    if (ours ? !find(cli, "MultiKueueConfig", NULL, name, &fleet, err)
             : !(fleet = fleet_of(cli, queue, err))) {
        return NULL;
    }
    json_t *workers =
        jx_get(fleet, "spec.clusters") ? json_copy(jx_get(fleet, "spec.clusters")) : json_array();
    if (!jx_has(workers, worker)) {
        json_array_append_new(workers, jx_text(worker));
    }
    json_auto_t *plan = json_pack("[o]", fleet ? fleet_with(fleet, workers)
                                               : starter_object("MultiKueueConfig", NULL, name,
                                                                json_pack("{so}", "clusters", workers)));
    bool planned =
        !ours ||
        (add_unless_present(cli, plan, starter_object("ResourceFlavor", NULL, name, json_object()), err) &&
         add_unless_present(
             cli, plan,
             starter_object("AdmissionCheck", NULL, name,
                            json_pack("{ss s{ss ss ss}}", "controllerName", MANAGED_BY, "parameters",
                                      "apiGroup", KUEUE_GROUP, "kind", "MultiKueueConfig", "name", name)),
             err) &&
         json_array_append_new(plan, cluster_queue(cli, name, workers, worker, room, err)) == 0);
    planned = planned && add_unless_present(cli, plan,
                                            starter_object("LocalQueue", cli->namespace, name,
                                                           json_pack("{ss}", "clusterQueue", name)),
                                            err);
    return planned ? json_incref(plan) : NULL;
}

bool starter_apply(const struct cli *cli, const json_t *object, struct error *err)
{
    bool is_quota = jx_is(object, "kind", "ClusterQueue");
    bool applied = remote_apply(cli->manager, object, !is_quota, err);
    if (!applied && !(is_quota && err->code == ERROR_CONFLICT)) {
        return false;
    }
    report_object("manager", object, applied ? "applied" : "has been edited, so its quota stays as it is");
    return true;
}

static bool delete_starter(const struct cli *cli, const char *name, struct error *err)
{
    static const char *const resources[] = {"localqueues", "clusterqueues", "admissionchecks",
                                            "multikueueconfigs", "resourceflavors"};
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        json_auto_t *list = remote_get(cli->manager, KUEUE_API, resources[i], NULL, NULL, err);
        if (!list) {
            return false;
        }
        JX_EACH (jx_get(list, "items"), object) {
            if (!made_by_join(object) || !text_is(object_name(object), name)) {
                continue;
            }
            if (!remote_delete(cli->manager, object, err)) {
                return false;
            }
            report_object("manager", object, "deleted");
        }
    }
    return true;
}

static bool shrink(const struct cli *cli, const json_t *fleet, const char *worker, struct error *err)
{
    const char *name = object_name(fleet);
    json_auto_t *others = json_array();
    JX_EACH (jx_get(fleet, "spec.clusters"), each) {
        if (!jx_is(each, "", worker)) {
            json_array_append(others, each);
        }
    }
    if (!json_array_size(others)) {
        if (made_by_join(fleet)) {
            return delete_starter(cli, name, err);
        }
        report_object("manager", fleet,
                      "names only this worker, so its queues admit nothing until you change it");
        return true;
    }
    json_auto_t *smaller = fleet_with(fleet, json_incref(others));
    json_auto_t *queue = NULL;
    if (!starter_apply(cli, smaller, err) || !find(cli, "ClusterQueue", NULL, name, &queue, err)) {
        return false;
    }
    if (!made_by_join(queue)) {
        return true;
    }
    json_auto_t *resized = cluster_queue(cli, name, others, worker, NULL, err);
    return resized && starter_apply(cli, resized, err);
}

bool starter_remove_worker(const struct cli *cli, const char *worker, struct error *err)
{
    json_auto_t *fleets = remote_get(cli->manager, KUEUE_API, "multikueueconfigs", NULL, NULL, err);
    JX_EACH (jx_get(fleets, "items"), fleet) {
        if (jx_has(jx_get(fleet, "spec.clusters"), worker) && !shrink(cli, fleet, worker, err)) {
            return false;
        }
    }
    return fleets != NULL;
}
