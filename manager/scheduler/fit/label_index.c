#include "manager/scheduler/state.h"

/* The rows that have one value: listed, or as a set once that is the smaller. */
struct value_rows {
    ARRAY(uint32_t) listed;
    bucket_bits *set;
};

struct numbered_row {
    int64_t number;
    uint32_t position;
};

/* The rows that have one key. */
struct label_rows {
    struct map by_value;
    ARRAY(struct numbered_row) numbers;
    bucket_bits all[];
};

static void value_rows_free(void *pointer)
{
    struct value_rows *rows = pointer;
    free(rows->listed.at);
    free(rows->set);
    free(rows);
}

static void label_rows_free(void *pointer)
{
    struct label_rows *rows = pointer;
    if (rows) {
        map_clear(&rows->by_value, value_rows_free);
        free(rows->numbers.at);
        free(rows);
    }
}

void label_index_clear(struct label_index *index)
{
    map_clear(&index->by_key, label_rows_free);
    label_rows_free(index->names);
    index->names = NULL;
}

static void add_value_rows(const struct worker_model *worker, const struct value_rows *of_value,
                           bucket_bits *rows)
{
    if (!of_value) {
        return;
    }
    for (uint32_t i = 0; of_value->set && i < worker->buckets.count; i++) {
        rows[i] |= of_value->set[i];
    }
    ARRAY_EACH (of_value->listed, position) {
        rows_add(rows, *position);
    }
}

static void note_row(const struct worker_model *worker, struct value_rows *of_value, uint32_t position)
{
    if (!of_value->set && of_value->listed.count >= worker->buckets.count) {
        bucket_bits *set = xcalloc(worker->buckets.count, sizeof(*set));
        add_value_rows(worker, of_value, set);
        free(of_value->listed.at);
        *of_value = (struct value_rows){.set = set};
    }
    if (of_value->set) {
        rows_add(of_value->set, position);
    } else {
        ARRAY_ADD(of_value->listed, position);
    }
}

static struct label_rows *index_key(struct scheduler *s, const struct worker_model *worker, const char *key)
{
    struct label_rows *of_key = xcalloc(1, sizeof(*of_key) + worker->buckets.count * sizeof(bucket_bits));
    bool by_pool = key && !text_is(key, HOSTNAME_LABEL);
    struct value_rows *of_value = NULL;
    const char *value = NULL;
    int64_t number = 0;
    uint32_t place = 0;
    bool is_number = false;
    for (uint32_t i = 0; i < worker->rows.count; i++, s->work++) {
        const struct node *node = worker->rows.at[i];
        const char *before = value;
        if (!by_pool || i == 0 || node->pool != worker->rows.at[i - 1]->pool) {
            value = by_pool ? pool_label(node->pool, key, &place) : key ? node->hostname : node->name;
            s->work += 10;
        }
        if (!value) {
            continue;
        }
        /* Pools share their labels, so neighbours' equal values are one pointer. */
        if (value != before) {
            is_number = text_to_int(value, &number);
            of_value = map_get(&of_key->by_value, value);
        }
        if (!of_value) {
            of_value = NEW(struct value_rows);
            map_put(&of_key->by_value, value, of_value);
            s->work += 20;
        }
        note_row(worker, of_value, i);
        rows_add(of_key->all, i);
        if (is_number) {
            ARRAY_ADD(of_key->numbers, (struct numbered_row){number, i});
        }
    }
    return of_key;
}

/* NULL if no node of the fleet has the key: those that tenants make up take neither time nor memory. */
static const struct label_rows *rows_of_key(struct scheduler *s, struct worker_model *worker, const char *key)
{
    struct label_index *index = &worker->labels;
    if (!key) {
        index->names = index->names ? index->names : index_key(s, worker, NULL);
        return index->names;
    }
    struct label_rows *of_key = map_get(&index->by_key, key);
    if (!of_key && (text_is(key, HOSTNAME_LABEL) || pools_have_key(&s->pools, key))) {
        of_key = index_key(s, worker, key);
        map_put(&index->by_key, key, of_key);
    }
    return of_key;
}

void label_index_add(struct scheduler *s, struct worker_model *worker, const char *key)
{
    (void)rows_of_key(s, worker, key);
}

/* Adds the rows that have what the requirement names, whether it asks for that or against it. */
static void add_named_rows(struct scheduler *s, const struct worker_model *worker,
                           const struct label_rows *of_key, const struct requirement *requirement,
                           bucket_bits *rows)
{
    enum selector_operator op = requirement->op;
    int64_t bound = 0;
    if (op == SELECT_IN || op == SELECT_NOT_IN) {
        for (const char *value = requirement->first; value; value = requirement_next_value(value)) {
            add_value_rows(worker, map_get(&of_key->by_value, value), rows);
            s->work += 5;
        }
    } else if (op == SELECT_EXISTS || op == SELECT_ABSENT) {
        memcpy(rows, of_key->all, worker->buckets.count * sizeof(*rows));
    } else if (op != SELECT_NOTHING && text_to_int(requirement->first, &bound)) {
        ARRAY_EACH (of_key->numbers, row) {
            if (op == SELECT_GREATER ? row->number > bound : row->number < bound) {
                rows_add(rows, row->position);
            }
        }
        s->work += of_key->numbers.count / 4;
    }
}

static void narrow(const struct worker_model *worker, bucket_bits *rows, const bucket_bits *named,
                   bool against)
{
    for (uint32_t i = 0; i < worker->buckets.count; i++) {
        rows[i] &= against ? ~named[i] : named[i];
    }
}

void rows_require(struct scheduler *s, struct worker_model *worker, const struct requirement *requirement,
                  bucket_bits *rows)
{
    const struct label_rows *of_key = rows_of_key(s, worker, requirement->key);
    AUTO_FREE bucket_bits *named = xcalloc(worker->buckets.count, sizeof(*named));
    if (of_key) {
        add_named_rows(s, worker, of_key, requirement, named);
    }
    narrow(worker, rows, named, requirement->op == SELECT_NOT_IN || requirement->op == SELECT_ABSENT);
    s->work += 10 + worker->buckets.count / 8;
}

void rows_require_value(struct scheduler *s, struct worker_model *worker, const char *key, const char *value,
                        bucket_bits *rows)
{
    const struct label_rows *of_key = rows_of_key(s, worker, key);
    AUTO_FREE bucket_bits *named = xcalloc(worker->buckets.count, sizeof(*named));
    add_value_rows(worker, of_key ? map_get(&of_key->by_value, value) : NULL, named);
    narrow(worker, rows, named, false);
    s->work += 10 + worker->buckets.count / 8;
}
