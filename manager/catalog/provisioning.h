/* The AdmissionChecks that ask an autoscaler for nodes, and their ProvisioningRequestConfigs. */
#pragma once

#include "common/base/names.h"
#include "manager/catalog/catalog.h"

#define PROVISIONING_CONTROLLER KUEUE_GROUP "/provisioning-request"
#define PROVISIONING_CONFIG_KIND "ProvisioningRequestConfig"
#define AUTOSCALING_GROUP "autoscaling.x-k8s.io"
#define AUTOSCALING_API AUTOSCALING_GROUP "/v1"
/* Of such a check's Active condition, while some worker does not let Davit make requests. */
#define REASON_LACKS_RIGHTS "WorkersLackRights"

/* Whether the AdmissionCheck of this name is one. */
bool check_provisions(const struct catalog *catalog, const char *name);
/* Its config, borrowed as by catalog_get(); NULL if it names none that exists. */
const json_t *provisioning_config_of(const struct catalog *catalog, const char *check);
/* How many of a ClusterQueue's checks are. */
size_t queue_provisioning_checks(const struct catalog *catalog, const json_t *cluster_queue);
/* The names of the flavors that those apply to, as a new array; NULL if there are none. */
json_t *queue_provisioned_flavors(const struct catalog *catalog, const json_t *cluster_queue);
bool catalog_has_provisioning_checks(const struct catalog *catalog);
