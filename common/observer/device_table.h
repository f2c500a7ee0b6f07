/* The classes and selections that are counted, and how they overlap on this cluster.
 *
 * Each is an amount of every node. So that no device is promised twice, a device of one is also taken from
 * each that contains it. Those that overlap in another way, as a GPU does with its partitions, form a group,
 * and take from one more amount: the group's hardware, in shares. */
#pragma once

#include "common/observer/device_count.h"

struct device_selector;

struct selection {
    char *name; /* Of its amount; NULL while the slot is free. */
    json_t *definition;
    struct device_selector *selector;
};

/* A zeroed table is empty. */
struct device_table {
    struct selection selections[MAX_SELECTIONS];
    json_t *uncounted; /* The names of those that got no slot. */
    json_t *extended;  /* From each extended resource to the name of the class that serves it. */
    uint64_t within[MAX_SELECTIONS]; /* Those that contain it, itself included. */
    uint64_t groups[MAX_SELECTIONS]; /* 0 where `within` is enough. */
};

void device_table_clear(struct device_table *table);
/* Takes the DeviceClasses and the manager's selections, each by name, and classifies the devices anew. */
void device_table_define(struct device_table *table, struct device_pools *pools, const json_t *classes,
                         const json_t *selections);
void device_table_classify(const struct device_table *table, struct device *device);
/* Works out the overlaps, and returns a report's new "devices". `from_plugins` holds the extended resources
 * that some node lists itself. */
json_t *device_table_relate(struct device_table *table, struct device_pools *pools,
                            const json_t *from_plugins);
/* A node's new amounts, without zeros. */
json_t *device_table_amounts(const struct device_table *table, const struct device_counts *counts);
