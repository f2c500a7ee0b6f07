#include <string.h>

#include "common/base/names.h"
#include "common/base/quantity.h"
#include "common/kinds/gang.h"
#include "manager/catalog/autoscaling.h"
#include "manager/workers/state/entry.h"

static const char *setting(const struct roster_entry *entry, const char *key)
{
    return text_or(json_string_value(json_object_get(entry->settings, key)), NULL);
}

static enum worker_maintenance read_maintenance(const char *state, struct buffer *faults)
{
    if (!state) {
        return WORKER_SERVING;
    }
    if (text_is(state, "Draining") || text_is(state, "Dead")) {
        return WORKER_DRAINING;
    }
    /* Whoever misspelt it meant to keep jobs away, and a cordon harms none that runs. */
    if (!text_is(state, "Cordoned")) {
        buffer_join(faults, "; ",
                    ANNOTATION_STATE
                    " is \"%.64s\", which counts as Cordoned: write Cordoned, Draining or Dead, "
                    "or remove it",
                    state);
    }
    return WORKER_CORDONED;
}

static json_t *read_elastic(const char *list, struct buffer *faults)
{
    struct error err = {0};
    json_auto_t *amounts = amounts_from_pairs(list, &err);
    if (!amounts) {
        buffer_join(faults, "; ", ANNOTATION_ELASTIC " is ignored: %s", err.message);
    }
    return json_object_size(amounts) > 0 ? json_incref(amounts) : NULL;
}

static void read_autoscaling(struct roster_entry *entry, struct buffer *faults)
{
    struct error of_pools = {0};
    struct error of_overflow = {0};
    json_decref(entry->node_pools);
    entry->node_pools = node_pools_read(setting(entry, ANNOTATION_NODE_POOLS), &of_pools);
    if (!entry->node_pools) {
        buffer_join(faults, "; ", "%s, so it is ignored", of_pools.message);
    }
    if (!overflow_after_read(setting(entry, ANNOTATION_OVERFLOW_AFTER), &entry->overflow_after_ms,
                             &of_overflow)) {
        buffer_join(faults, "; ", "%s, so it is ignored", of_overflow.message);
    }
}

static void check_gang_schedulers(const char *list, struct buffer *faults)
{
    json_auto_t *items = jx_split(list);
    JX_EACH (items, item) {
        AUTO_FREE char *name = xstrndup(json_string_value(item), strcspn(json_string_value(item), "="));
        if (!gang_schedulers_find(name)) {
            buffer_join(faults, "; ",
                        ANNOTATION_GANG_SCHEDULERS " names \"%.64s\", which is unknown: fix it, or declare "
                                                   "that scheduler in the manager's configuration",
                        name);
        }
    }
}

static void check_operator_gangs(const char *list, struct buffer *faults)
{
    json_auto_t *items = jx_split(list);
    JX_EACH (items, item) {
        const char *equals = strchr(json_string_value(item), '=');
        if (!equals || !gang_schedulers_find(equals + 1)) {
            buffer_join(faults, "; ",
                        ANNOTATION_OPERATOR_GANGS
                        " has \"%.64s\": write a kind and a known scheduler, such as RayJob=volcano",
                        json_string_value(item));
        }
    }
}

void entry_read_settings(struct roster_entry *entry)
{
    AUTO_BUFFER faults = {0};
    entry->worker.maintenance = read_maintenance(setting(entry, ANNOTATION_STATE), &faults);
    entry->worker.declared_dead = text_is(setting(entry, ANNOTATION_STATE), "Dead");
    json_decref(entry->elastic);
    entry->elastic = read_elastic(setting(entry, ANNOTATION_ELASTIC), &faults);
    read_autoscaling(entry, &faults);
    check_gang_schedulers(setting(entry, ANNOTATION_GANG_SCHEDULERS), &faults);
    check_operator_gangs(setting(entry, ANNOTATION_OPERATOR_GANGS), &faults);
    text_replace(&entry->settings_fault, faults.data);
}

const char *worker_settings_fault(const struct worker *worker)
{
    return entry_of(worker)->settings_fault;
}
