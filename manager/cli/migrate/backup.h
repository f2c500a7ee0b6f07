/* What ties Kueue into an API server: its webhook configurations, its APIServices and the conversion settings
 * of its CRDs. Here is how they are saved, handed to Davit and put back. Pure; JSON results are new.
 *
 * A backup is {"format": 1, "objects": [whole objects], "crds": {name: {conversion, served, annotations}}}.
 */
#pragma once

#include "common/base/jx.h"

#define BACKUP_NAME "davit-migration"

/* Whether it is one of Kueue's webhook configurations or APIServices, under whatever name. */
bool is_kueue_wiring(const json_t *object);
/* Whether it is one of those that a manager of Davit's registers. */
bool is_davit_wiring(const json_t *object);
/* Whether objects that only a conversion webhook can read may be stored. */
bool crd_has_old_objects(const json_t *crd);
/* Whether a manager of Davit's converts for it. */
bool crd_is_handed_over(const json_t *crd);

/* The earlier backup (or NULL), brought up to date with what is still Kueue's among the live objects. */
json_t *backup_update(const json_t *earlier, const json_t *live);
json_t *backup_to_config_map(const json_t *backup, const char *namespace);
json_t *backup_from_config_map(const json_t *config_map, struct error *err);

/* Merge patches, guarded by resourceVersion; NULL if there is nothing to do. */
/* Replaces a CRD's conversion webhook with the manager's, which is at the clientConfig `converter`. Keeps
 * cert-manager off a CRD or an APIService. */
json_t *backup_handover_patch(const json_t *object, const json_t *converter);
json_t *backup_restore_patch(const json_t *backup, const json_t *crd);
/* Takes Davit's conversion webhook off a CRD, with nothing in its place. */
json_t *crd_withdrawal_patch(const json_t *crd);
/* Makes a configuration's webhooks skip this user's requests by this field manager; with a
 * NULL user, undoes that. */
json_t *webhooks_exemption_patch(const json_t *configuration, const char *username,
                                 const char *field_manager);
