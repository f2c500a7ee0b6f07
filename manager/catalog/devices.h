/* What a pod's claims and extended resources come to, by the manager's ResourceClaimTemplates, DeviceClasses
 * and mappings. common/kinds/devices.h has the words. */
#pragma once

#include "manager/catalog/catalog.h"

struct pod_devices {
    json_t *quota;  /* Amounts, by the mappings' names. */
    json_t *asks;   /* Amounts, by class or selection. */
    json_t *doubts; /* Sentences on what of its room is taken on trust. */
};
void pod_devices_clear(struct pod_devices *devices);
#define AUTO_POD_DEVICES __attribute__((cleanup(pod_devices_clear))) struct pod_devices

/* For one pod's resourceClaims. Fails, saying what to do, if one cannot be counted for quota; what can be
 * counted is still given. A selection that is not among `counted` asks for its class; NULL has them all. */
bool catalog_pod_devices(const struct catalog *catalog, const char *namespace, const json_t *pod_spec,
                         const json_t *counted, struct pod_devices *devices, struct error *err);
/* As settings_quota_requests(), but a resource that a mapped DeviceClass serves counts as that mapping's.
 * The amounts are given even if `err` is set, which says that one cannot be counted. */
json_t *catalog_quota_requests(const struct catalog *catalog, const json_t *requests, struct error *err);
/* A new object with the selections that workers are to count, by name: those of the templates, up to a limit
 * that each namespace has an equal claim to. */
json_t *catalog_device_selections(const struct catalog *catalog);
