#include "manager/hyperjob/parts/split.h"

#include <sys/param.h>

static int64_t unstretched(const struct split_shape *shape, int32_t parts)
{
    return shape->first_part + parts * shape->every_part;
}

int64_t split_pods(const struct split_shape *shape, int32_t parts)
{
    int64_t left = shape->total - unstretched(shape, parts);
    return left % shape->per_pod == 0 && left / shape->per_pod >= parts ? left / shape->per_pod : 0;
}

int64_t split_most_pods(const struct split_shape *shape, int32_t fewest_parts, int32_t most_parts)
{
    int64_t pods = 0;
    for (int32_t parts = fewest_parts; !pods && parts <= most_parts; parts++) {
        pods = split_pods(shape, parts);
    }
    return pods;
}

int32_t split_share(const struct split_shape *shape, int32_t parts, int32_t index)
{
    int64_t pods = split_pods(shape, parts);
    /* Once-tasks count as pods that part 0 has already. With a fraction left over it is the largest part of
     * its level, and so the last to get an extra pod. */
    int64_t head_start = shape->first_part / shape->per_pod;
    bool gets_extra = (pods + head_start) % parts > 0 && shape->first_part % shape->per_pod == 0;
    int64_t first = MAX(1, (pods + head_start) / parts + gets_extra - head_start);
    if (index == 0) {
        return (int32_t)first;
    }
    int64_t rest = pods - first;
    return (int32_t)(rest / (parts - 1) + (index - 1 < rest % (parts - 1)));
}

struct split_totals split_nearest(const struct split_shape *shape, int32_t fewest_parts, int32_t most_parts)
{
    struct split_totals nearest = {.above = INT64_MAX};
    for (int32_t parts = fewest_parts; parts <= most_parts; parts++) {
        int64_t least = unstretched(shape, parts) + parts * shape->per_pod;
        if (shape->total < least) {
            nearest.above = MIN(nearest.above, least);
            continue;
        }
        int64_t below = shape->total - (shape->total - least) % shape->per_pod;
        nearest.below = MAX(nearest.below, below);
        nearest.above = MIN(nearest.above, below + shape->per_pod);
    }
    return nearest;
}
