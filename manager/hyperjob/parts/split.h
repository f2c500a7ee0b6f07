/* The arithmetic of cutting a total of accelerators into parts made of whole pods. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All in accelerators. */
struct split_shape {
    int64_t total;
    int64_t per_pod;    /* Of the task that stretches; above 0. */
    int64_t every_part; /* What the other tasks ask in each part. */
    int64_t first_part; /* What once-tasks add to part 0. */
};

/* How many pods the stretched task has over all `parts`; 0 if whole pods, at least one in each part, cannot
 * make the total. */
int64_t split_pods(const struct split_shape *shape, int32_t parts);
/* The most pods that any count of parts in the range gives; 0 if none works. */
int64_t split_most_pods(const struct split_shape *shape, int32_t fewest_parts, int32_t most_parts);
/* One part's pods when the parts' accelerators are as equal as can be. split_pods() must be above 0. */
int32_t split_share(const struct split_shape *shape, int32_t parts, int32_t index);

struct split_totals {
    int64_t below; /* 0 if there is none. */
    int64_t above;
};
/* The workable totals on either side of one that is not. */
struct split_totals split_nearest(const struct split_shape *shape, int32_t fewest_parts, int32_t most_parts);
