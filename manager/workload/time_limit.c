#include "manager/workload/time_limit.h"

#include <sys/param.h>

enum {
    DEFAULT_GRACE_S = 30
};

int64_t workload_time_limit_ms(const json_t *workload, int64_t deadline_s)
{
    int64_t limit_s = deadline_s > 0 ? deadline_s : INT64_MAX;
    int64_t most_s = (int32_t)jx_int(workload, "spec.maximumExecutionTimeSeconds", 0);
    if (most_s > 0) {
        int64_t left_s = most_s - (int32_t)jx_int(workload, "status.accumulatedPastExecutionTimeSeconds", 0);
        limit_s = MIN(limit_s, MAX(left_s, 1));
    }
    int64_t grace_s = 0;
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        int64_t own_s = jx_int(pod_set, "template.spec.terminationGracePeriodSeconds", DEFAULT_GRACE_S);
        grace_s = MAX(grace_s, own_s);
    }
    return limit_s > INT32_MAX || grace_s > INT32_MAX ? 0 : (limit_s + grace_s) * 1000;
}
