#include "manager/dispatch/copy/kept.h"

#include <string.h>

void kept_put(json_t *kept, const char *worker, const char *attempt, const char *namespace,
              int64_t finished_ms)
{
    if (!json_object_get(kept, worker)) {
        json_object_set_new(kept, worker, json_object());
    }
    json_object_set_new(json_object_get(kept, worker), attempt,
                        json_pack("[Is]", (json_int_t)finished_ms, namespace));
}

void kept_remove(json_t *kept, const char *worker, const char *attempt)
{
    json_object_del(json_object_get(kept, worker), attempt);
    if (!kept_count(kept, worker)) {
        json_object_del(kept, worker);
    }
}

size_t kept_count(const json_t *kept, const char *worker)
{
    return json_object_size(json_object_get(kept, worker));
}

char *kept_oldest(const json_t *kept, const char *worker, const char *namespace)
{
    const char *oldest = NULL;
    json_int_t oldest_ms = 0;
    JX_EACH_KEY (json_object_get(kept, worker), attempt, entry) {
        json_int_t finished_ms = json_integer_value(json_array_get(entry, 0));
        bool older =
            !oldest || finished_ms < oldest_ms || (finished_ms == oldest_ms && strcmp(attempt, oldest) < 0);
        if (older && (!namespace || text_is(json_string_value(json_array_get(entry, 1)), namespace))) {
            oldest = attempt;
            oldest_ms = finished_ms;
        }
    }
    return xstrdup(oldest);
}
