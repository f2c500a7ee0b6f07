/* Workloads as others than the manager write them. Their CRD checks next to nothing, so all of it is done
 * here. Only what a write changes is checked, so that no stored Workload is beyond fixing. */
#pragma once

#include "manager/webhook/admission/admission.h"

/* Also puts back the stored pod sets, where they may not change and a client has only reworded them. */
void default_workload(json_t *workload, const json_t *old);
bool admit_workload(struct admission *admission, struct error *err);
bool admit_workload_status(struct admission *admission, struct error *err);
