/* QuotaViews: the cohorts and ClusterQueues, each with its parent and what it borrows. */
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "manager/views/summary.h"
#include "manager/views/views.h"

static json_t *cohort_rows(const json_t *cells)
{
    json_t *rows = json_array();
    JX_EACH (cells, cell) {
        const char *resource = jx_str(cell, "resource");
        json_array_append_new(
            rows, json_pack("{ss ss ss ss}", "flavor", jx_str(cell, "flavor"), "resource", resource,
                            "nominal", resource_format(resource, jx_int(cell, "quota", 0)).text, "used",
                            resource_format(resource, jx_int(cell, "reserved", 0)).text));
    }
    return rows;
}

static void add_branch(void *arg, const struct branch_view *branch)
{
    struct view_request *request = arg;
    const struct dispatch_env *env = &request->readapi->env;
    const char *kind = branch->is_cohort ? "Cohort" : "ClusterQueue";
    const json_t *object = catalog_get(
        env->catalog, branch->is_cohort ? CATALOG_COHORT : CATALOG_CLUSTER_QUEUE, NULL, branch->name);
    AUTO_FREE char *name = summary_view_name(kind, branch->name);
    json_t *view = view_new("QuotaView", object);
    jx_set(view, "metadata.name", jx_text(name));
    jx_set(view, branch->is_cohort ? "cohort" : "clusterQueue", jx_text(branch->name));
    jx_set(view, "parent", jx_text(branch->parent));
    jx_set(view, "admitted", json_integer(branch->admitted));
    json_auto_t *status = branch->is_cohort ? NULL : scheduler_queue_status(env->scheduler, branch->name);
    jx_set(view, "quota", branch->is_cohort ? cohort_rows(branch->cells) : quota_rows(object, status, NULL));
    json_array_append_new(jx_array(request->state, "views"), view);
}

void serve_quotas(struct view_request *request)
{
    scheduler_visit_branches(request->readapi->env.scheduler, add_branch, request);
    views_reply(request, "QuotaView", "quota", json_incref(jx_array(request->state, "views")));
}
