#include "manager/scheduler/fit/stays.h"

struct stay {
    int64_t ends_by_ms; /* 0 once it is over. */
    size_t refs;
};

struct stay *stay_begin(int64_t ends_by_ms)
{
    struct stay *stay = NEW(struct stay);
    *stay = (struct stay){ends_by_ms, 1};
    return stay;
}

static void stay_unref(struct stay *stay)
{
    if (--stay->refs == 0) {
        free(stay);
    }
}

void stay_end(struct stay *stay)
{
    if (stay) {
        stay->ends_by_ms = 0;
        stay_unref(stay);
    }
}

int64_t stays_end_ms(struct node *node)
{
    int64_t latest_ms = 0;
    for (uint32_t i = node->stays.count; i-- > 0;) {
        struct stay *stay = node->stays.at[i];
        latest_ms = GREATER(latest_ms, stay->ends_by_ms);
        if (!stay->ends_by_ms) {
            node->stays.at[i] = node->stays.at[--node->stays.count];
            stay_unref(stay);
        }
    }
    return latest_ms;
}

void stay_add_node(struct stay *stay, struct node *node)
{
    (void)stays_end_ms(node);
    stay->refs++;
    ARRAY_ADD(node->stays, stay);
}

void stays_forget(struct node *node)
{
    ARRAY_EACH (node->stays, stay) {
        stay_unref(*stay);
    }
    free(node->stays.at);
}
