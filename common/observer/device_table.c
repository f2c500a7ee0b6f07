#include "common/observer/device_table.h"

#include <string.h>

#include "common/base/object.h"
#include "common/kinds/device_selector.h"
#include "common/kinds/devices.h"

static void selection_clear(struct selection *selection)
{
    free(selection->name);
    json_decref(selection->definition);
    device_selector_free(selection->selector);
    *selection = (struct selection){0};
}

void device_table_clear(struct device_table *table)
{
    for (size_t i = 0; i < MAX_SELECTIONS; i++) {
        selection_clear(&table->selections[i]);
    }
    json_decref(table->uncounted);
    json_decref(table->extended);
    *table = (struct device_table){0};
}

static bool is_tolerated(const json_t *taint, const json_t *tolerations)
{
    JX_EACH (tolerations, toleration) {
        const char *key = text_or(jx_str(toleration, "key"), NULL);
        const char *effect = text_or(jx_str(toleration, "effect"), NULL);
        if ((!key || jx_is(taint, "key", key)) && (!effect || jx_is(taint, "effect", effect)) &&
            (jx_is(toleration, "operator", "Exists") ||
             text_is(text_or(jx_str(toleration, "value"), ""), text_or(jx_str(taint, "value"), "")))) {
            return true;
        }
    }
    return false;
}

static bool selects(const struct selection *selection, const struct device *device)
{
    JX_EACH (json_object_get(device->traits, "taints"), taint) {
        if (!is_tolerated(taint, jx_get(selection->definition, "tolerations"))) {
            return false;
        }
    }
    return selection->name &&
           device_selector_may_match(selection->selector, device->facts, device->fact_count);
}

static void classify(const struct device_table *table, struct device *device, uint64_t bits)
{
    device->selections &= ~bits;
    EACH_BIT (bits, bit) {
        device->selections |= selects(&table->selections[bit], device) ? BIT(bit) : 0;
    }
}

void device_table_classify(const struct device_table *table, struct device *device)
{
    classify(table, device, UINT64_MAX);
}

/* By name: {"expression", "tolerations"?}, the classes first. */
static json_t *definitions_of(const json_t *classes, const json_t *selections)
{
    json_t *definitions = json_object();
    JX_EACH_KEY (classes, name, class) {
        AUTO_FREE char *resource = xasprintf(DEVICE_CLASS_PREFIX "%s", name);
        AUTO_FREE char *expression = device_selectors_join(jx_get(class, "spec.selectors"));
        json_object_set_new(definitions, resource,
                            json_pack("{so}", "expression", jx_text(text_or(expression, "true"))));
    }
    JX_EACH_KEY (selections, name, selection) {
        AUTO_FREE char *class = xstrndup(name, strcspn(name, "["));
        const char *of_class = jx_str(json_object_get(definitions, class), "expression");
        if (of_class && !text_is(name, class)) {
            json_t *both = jx_textf("%s && %s", of_class, text_or(jx_str(selection, "expression"), "true"));
            json_object_set_new(
                definitions, name,
                json_pack("{so sO*}", "expression", both, "tolerations", jx_get(selection, "tolerations")));
        }
    }
    return definitions;
}

static json_t *extended_of(const json_t *classes)
{
    json_auto_t *best = json_object();
    json_t *extended = json_object();
    JX_EACH_KEY (classes, name, class) {
        const char *resource = jx_str(class, "spec.extendedResourceName");
        if (resource && device_class_is_preferred(class, json_object_get(best, resource))) {
            json_object_set(best, resource, class);
            json_object_set_new(extended, resource, jx_textf(DEVICE_CLASS_PREFIX "%s", name));
        }
    }
    return extended;
}

static int slot_named(const struct device_table *table, const char *name)
{
    for (int i = 0; i < MAX_SELECTIONS; i++) {
        if (text_is(table->selections[i].name, name)) {
            return i;
        }
    }
    return -1;
}

void device_table_define(struct device_table *table, struct device_pools *pools, const json_t *classes,
                         const json_t *selections)
{
    json_auto_t *definitions = definitions_of(classes, selections);
    uint64_t changed = 0;
    for (int i = 0; i < MAX_SELECTIONS; i++) {
        struct selection *selection = &table->selections[i];
        if (selection->name &&
            !json_equal(selection->definition, json_object_get(definitions, selection->name))) {
            selection_clear(selection);
            changed |= BIT(i);
        }
    }
    json_decref(table->uncounted);
    json_decref(table->extended);
    table->uncounted = json_array();
    table->extended = extended_of(classes);
    JX_EACH_KEY (definitions, name, definition) {
        int slot = slot_named(table, NULL);
        if (slot_named(table, name) >= 0) {
            continue;
        }
        if (slot < 0) {
            json_array_append_new(table->uncounted, jx_text(name));
            continue;
        }
        table->selections[slot] = (struct selection){xstrdup(name), json_incref(definition),
                                                     device_selector_new(jx_str(definition, "expression"))};
        changed |= BIT(slot);
    }
    MAP_EACH (&pools->pools, at) {
        for (struct device_slice *slice = ((struct device_pool *)at.value)->slices; slice;
             slice = slice->next) {
            for (size_t i = 0; i < slice->count; i++) {
                classify(table, &slice->devices[i], changed);
            }
        }
    }
}

/* What one look at every device tells of the selections. */
struct overlaps {
    uint64_t stocked;     /* They have devices, */
    uint64_t partitioned; /* of which some are partitions, */
    uint64_t pooled;      /* are not one node's own, */
    uint64_t shareable;   /* or can be given to several claims. */
    uint64_t linked[MAX_SELECTIONS];
    int64_t least_share[MAX_SELECTIONS];
};

static void link_all(struct overlaps *overlaps, uint64_t bits)
{
    uint64_t all = bits;
    EACH_BIT (bits, bit) {
        all |= overlaps->linked[bit];
    }
    EACH_BIT (all, bit) {
        overlaps->linked[bit] = all;
    }
}

static void see_pool(struct device_table *table, struct overlaps *overlaps, struct device_pool *pool)
{
    uint64_t partitioned = 0;
    const struct device *last = NULL;
    device_pool_weigh(pool);
    POOL_EACH_DEVICE (pool, device) {
        uint64_t bits = device->selections;
        partitioned |= json_object_get(device->traits, "consumes") ? bits : 0;
        overlaps->shareable |= json_object_get(device->traits, "shareable") ? bits : 0;
        overlaps->pooled |= device->node ? 0 : bits;
        if (last && last->selections == bits && last->share == device->share) {
            continue;
        }
        last = device;
        link_all(overlaps, bits);
        EACH_BIT (bits, bit) {
            bool first = !(overlaps->stocked & BIT(bit));
            table->within[bit] = first ? bits : table->within[bit] & bits;
            if (first || device->share < overlaps->least_share[bit]) {
                overlaps->least_share[bit] = device->share;
            }
        }
        overlaps->stocked |= bits;
    }
    link_all(overlaps, partitioned);
    overlaps->partitioned |= partitioned;
}

static void find_groups(struct device_table *table, const struct overlaps *overlaps)
{
    EACH_BIT (overlaps->stocked, bit) {
        uint64_t group = overlaps->linked[bit];
        uint64_t contain_all = group;
        EACH_BIT (group, member) {
            contain_all &= table->within[member];
        }
        table->groups[bit] = group != BIT(bit) && (!contain_all || group & overlaps->partitioned) ? group : 0;
    }
}

static void set_shares(const struct device_table *table, uint64_t group, int64_t shares, json_t *amounts)
{
    if (group && shares > 0) {
        const char *first = table->selections[__builtin_ctzll(group)].name;
        AUTO_FREE char *name = xasprintf("%s[shares]", first);
        json_object_set_new(amounts, name, json_integer(shares));
    }
}

/* Sets the selection's amount, and those of the extended resources that it serves. */
static void set_devices(const struct device_table *table, uint64_t bit, int64_t count, json_t *amounts)
{
    const char *name = table->selections[bit].name;
    json_object_set_new(amounts, name, json_integer(count));
    JX_EACH_KEY (table->extended, resource, class) {
        if (jx_is(class, "", name)) {
            json_object_set_new(amounts, resource, json_integer(count));
        }
    }
}

static json_t *takes_of(const struct device_table *table, const struct overlaps *overlaps, uint64_t bit)
{
    const char *name = table->selections[bit].name;
    json_t *takes = json_object();
    if (!(overlaps->stocked & BIT(bit))) {
        /* With no device of the class, an elastic worker may still grow some. */
        AUTO_FREE char *class = xstrndup(name, strcspn(name, "["));
        int slot = slot_named(table, class);
        set_devices(table, slot < 0 ? bit : (uint64_t)slot, 1, takes);
        set_devices(table, slot < 0 || overlaps->stocked & BIT(slot) ? bit : (uint64_t)slot, 1, takes);
        return takes;
    }
    EACH_BIT (table->within[bit], outer) {
        set_devices(table, outer, 1, takes);
    }
    set_shares(table, table->groups[bit], overlaps->least_share[bit], takes);
    return takes;
}

/* A node that lists the resource itself has none of the class's amounts, so a pod takes as few of those as
 * will do: whoever asks for the class takes the resource too. */
static json_t *extended_takes(const struct device_table *table, const json_t *takes, const char *resource,
                              int slot)
{
    json_t *own = json_copy(json_object_get(takes, table->selections[slot].name));
    json_object_del(own, table->selections[slot].name);
    EACH_BIT (table->within[slot], outer) {
        if (table->within[outer] & BIT(slot)) {
            json_object_del(own, table->selections[outer].name);
        }
    }
    json_object_set_new(own, resource, json_integer(1));
    return own;
}

static const char *doubt_of(const struct device_table *table, const struct overlaps *overlaps, uint64_t bit)
{
    if (!device_selector_is_exact(table->selections[bit].selector)) {
        return "a selector is beyond what Davit understands";
    }
    if (overlaps->pooled & BIT(bit)) {
        return "several nodes can reach them, and they count as free on each";
    }
    return overlaps->shareable & BIT(bit) ? "claims can share them, and their capacities are not counted"
                                          : NULL;
}

static bool is_gpu_class(const char *name)
{
    return text_starts(name, DEVICE_CLASS_PREFIX "gpu.") && !strchr(name, '[');
}

/* Whether its sum over the nodes would count some device twice, by itself or in a total of all GPUs. */
static bool repeats_others(const struct device_table *table, const struct overlaps *overlaps, uint64_t bit)
{
    const char *name = table->selections[bit].name;
    bool repeats = strchr(name, '[') || (overlaps->pooled | overlaps->shareable) & BIT(bit);
    EACH_BIT (table->within[bit], outer) {
        const char *other = table->selections[outer].name;
        bool same_devices = table->within[outer] & BIT(bit);
        JX_EACH_KEY (table->extended, resource, class) {
            repeats |= jx_is(class, "", other) &&
                       (outer == bit || (is_gpu_class(name) && text_ends(resource, "/gpu")));
        }
        repeats |= is_gpu_class(name) && is_gpu_class(other) && (!same_devices || outer < bit);
    }
    return repeats;
}

json_t *device_table_relate(struct device_table *table, struct device_pools *pools,
                            const json_t *from_plugins)
{
    struct overlaps overlaps = {0};
    memset(table->within, 0, sizeof(table->within));
    memset(table->groups, 0, sizeof(table->groups));
    MAP_EACH (&pools->pools, at) {
        see_pool(table, &overlaps, at.value);
    }
    find_groups(table, &overlaps);

    json_t *report = json_pack("{s{}}", "takes");
    json_t *takes = jx_get(report, "takes");
    json_auto_t *repeated = json_object();
    for (uint64_t bit = 0; bit < MAX_SELECTIONS; bit++) {
        const char *name = table->selections[bit].name;
        if (!name) {
            continue;
        }
        json_object_set_new(takes, name, takes_of(table, &overlaps, bit));
        if (doubt_of(table, &overlaps, bit)) {
            json_object_set_new(jx_object(report, "trusted"), name, jx_text(doubt_of(table, &overlaps, bit)));
        }
        if (repeats_others(table, &overlaps, bit)) {
            json_object_set_new(repeated, name, json_true());
        }
        set_shares(table, table->groups[bit], 1, repeated);
    }
    JX_EACH_KEY (repeated, name, yes) {
        json_array_append_new(jx_array(report, "repeated"), jx_text(name));
    }
    JX_EACH (table->uncounted, item) {
        const char *name = json_string_value(item);
        AUTO_FREE char *class = xstrndup(name, strcspn(name, "["));
        json_t *of_class = json_object_get(takes, class);
        json_object_set_new(takes, name, of_class ? json_incref(of_class) : json_object());
        json_object_set_new(jx_object(report, "trusted"), name,
                            jx_textf("only %d classes and selectors are counted", MAX_SELECTIONS));
    }
    JX_EACH_KEY (table->extended, resource, class) {
        int slot = slot_named(table, json_string_value(class));
        if (slot >= 0 && doubt_of(table, &overlaps, (uint64_t)slot)) {
            json_object_set_new(jx_object(report, "trusted"), resource,
                                jx_text(doubt_of(table, &overlaps, (uint64_t)slot)));
        }
        if (slot >= 0 && !jx_has(from_plugins, resource)) {
            json_object_set_new(takes, resource, extended_takes(table, takes, resource, slot));
        }
    }
    return report;
}

json_t *device_table_amounts(const struct device_table *table, const struct device_counts *counts)
{
    int64_t most[MAX_SELECTIONS] = {0};
    json_t *amounts = json_object();
    for (uint64_t bit = 0; bit < MAX_SELECTIONS; bit++) {
        /* Partitions are counted greedily, which must not leave a selection fewer than one inside it. */
        EACH_BIT (counts->devices[bit] ? table->within[bit] : 0, outer) {
            most[outer] = counts->devices[bit] > most[outer] ? counts->devices[bit] : most[outer];
        }
    }
    for (uint64_t bit = 0; bit < MAX_SELECTIONS; bit++) {
        if (most[bit]) {
            set_devices(table, bit, most[bit], amounts);
        }
        set_shares(table, table->groups[bit], counts->shares[bit], amounts);
    }
    return amounts;
}
