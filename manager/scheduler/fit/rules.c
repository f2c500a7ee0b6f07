/* Takes in each worker's rules of admission. */
#include "manager/scheduler/state.h"

/* What a job's pods take may change with the rules, so its promise is withdrawn before and made anew after.
 */
static void weigh_assignments(struct scheduler *s, struct worker_model *worker, const struct tenant *only,
                              int sign)
{
    for (struct assignment *assignment = worker->assignments; assignment; assignment = assignment->next) {
        if (!only || assignment->shape->tenant == only) {
            seating_vacate(s, assignment);
            seating_weigh(s, assignment, sign);
            worker->crowded = true;
        }
    }
}

static void set_classes(struct scheduler *s, struct worker_model *worker, struct document *classes)
{
    weigh_assignments(s, worker, NULL, -1);
    worker->classes = classes;
    weigh_assignments(s, worker, NULL, 1);
    workers_outdate_all(s);
}

static void set_namespace_rules(struct scheduler *s, struct worker_model *worker, const char *name,
                                struct document *rules)
{
    struct tenant *tenant = tenant_ref_named(s, name);
    weigh_assignments(s, worker, tenant, -1);
    if (map_remove(&worker->namespace_rules, tenant->name)) {
        tenant->ruled_by--;
        tenant->refs--;
    }
    if (rules) {
        map_put(&worker->namespace_rules, tenant->name, rules);
        tenant->ruled_by++;
        tenant->refs++;
    }
    weigh_assignments(s, worker, tenant, 1);
    tenant_unref(s, tenant);
    s->fleet_generation = s->room_generation = worker->generation = next_serial(s);
}

void scheduler_set_rules(struct scheduler *s, const char *worker_name, const char *namespace,
                         const json_t *rules)
{
    struct worker_model *worker = worker_ref_named(s, worker_name);
    struct document *old = namespace ? map_get(&worker->namespace_rules, namespace) : worker->classes;
    struct document *new = rules ? document_intern(&s->documents, rules) : NULL;
    if (new != old) {
        if (namespace) {
            set_namespace_rules(s, worker, namespace, new);
        } else {
            set_classes(s, worker, new);
        }
        worker_spoil_layout(s, worker);
    }
    document_unref(&s->documents, old);
    worker_unref(s, worker);
}

void scheduler_clear_rules(struct scheduler *s, const char *worker_name)
{
    struct worker_model *worker = worker_ref_named(s, worker_name);
    scheduler_set_rules(s, worker->name, NULL, NULL);
    MAP_EACH (&worker->namespace_rules, at) {
        scheduler_set_rules(s, worker->name, at.key, NULL);
    }
    worker_unref(s, worker);
}
