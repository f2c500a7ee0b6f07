#include "common/kinds/trial_job.h"

json_t *trial_job_new(void)
{
    return json_pack("{ss ss s{ss} s{s{s{ss s[{ss ss}]}}}}", "apiVersion", "batch/v1", "kind", "Job",
                     "metadata", "generateName", "davit-trial-", "spec", "template", "spec", "restartPolicy",
                     "Never", "containers", "name", "trial", "image", "trial");
}
