#include "manager/usage/query.h"

#include "manager/usage/reader.h"

struct usage_query {
    struct usage_query_spec with;
    struct usage_reader *reader;
    int64_t next;          /* The first day that has not been summed. */
    struct usage_day *day; /* The stored one whose shards are coming. */
};

void usage_query_cancel(struct usage_query *query)
{
    if (query) {
        usage_reader_cancel(query->reader);
        usage_day_free(query->day);
        free(query);
    }
}

/* Sums the days before this one. The ledger's are ahead of what is stored. */
static bool sum_up_to(struct usage_query *query, int64_t end)
{
    struct usage_totals *totals = query->with.totals;
    bool wanted = !totals->next && !totals->fault.code;
    for (; wanted && query->next < end; query->next++) {
        const struct usage_day *day = ledger_find(query->with.ledger, query->next);
        if (!day && query->day && query->day->number == query->next) {
            day = query->day;
        }
        wanted = !day || totals_add(totals, day);
    }
    return wanted;
}

static bool on_shard(void *arg, const json_t *config_map)
{
    struct usage_query *query = arg;
    int64_t number = usage_day_of(config_map);
    if (number < query->next || number > query->with.totals->last) {
        return true;
    }
    if (!sum_up_to(query, number)) {
        return false;
    }
    if (!query->day || query->day->number != number) {
        usage_day_free(query->day);
        query->day = usage_day_new(number);
    }
    usage_day_absorb(query->day, config_map);
    return true;
}

static void on_done(void *arg, const struct error *err)
{
    struct usage_query *query = arg;
    struct usage_query_spec spec = query->with;
    query->reader = NULL;
    if (err) {
        error_set(&spec.totals->fault, ERROR_NO_ANSWER, "the manager cannot read the stored days: %s",
                  err->message);
    }
    sum_up_to(query, spec.totals->last + 1);
    usage_query_cancel(query);
    spec.done(spec.arg);
}

struct usage_query *usage_query_new(const struct usage_query_spec *spec)
{
    static const struct usage_reader_ops ops = {on_shard, on_done};
    struct usage_query *query = NEW(struct usage_query);
    *query = (struct usage_query){*spec, .next = spec->totals->first};
    query->reader =
        usage_reader_new(spec->api, spec->namespace, spec->totals->first, spec->totals->last, &ops, query);
    return query;
}
