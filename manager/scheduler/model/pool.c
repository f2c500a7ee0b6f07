#include "manager/scheduler/model/pool.h"

struct label {
    UT_hash_handle hh;
    uint32_t refs;
    uint32_t value_at;
    char text[]; /* The key and the value, each with its NUL. */
};

static const char *value_of(const struct label *label)
{
    return label->text + label->value_at;
}

static void count_key(struct pools *table, const char *key, int change)
{
    int64_t *count = map_get(&table->keys, key);
    if (!count) {
        count = NEW(int64_t);
        map_put(&table->keys, key, count);
    }
    *count += change;
    if (!*count) {
        free(map_remove(&table->keys, key));
    }
}

bool pools_have_key(const struct pools *table, const char *key)
{
    return map_get(&table->keys, key) != NULL;
}

static struct label *label_intern(struct pools *table, struct buffer *scratch, const char *key,
                                  const char *value)
{
    size_t value_at = strlen(key) + 1;
    scratch->length = 0;
    buffer_add(scratch, key, value_at);
    buffer_add(scratch, value, strlen(value) + 1);
    struct label *label = NULL;
    HASH_FIND(hh, table->labels, scratch->data, scratch->length, label);
    if (!label) {
        label = xcalloc(1, sizeof(*label) + scratch->length);
        label->value_at = (uint32_t)value_at;
        memcpy(label->text, scratch->data, scratch->length);
        HASH_ADD_KEYPTR(hh, table->labels, label->text, scratch->length, label);
        count_key(table, key, 1);
    }
    label->refs++;
    return label;
}

static int by_key(const void *a, const void *b)
{
    return strcmp((*(struct label *const *)a)->text, (*(struct label *const *)b)->text);
}

static void take_labels(struct pools *table, struct pool *pool, const json_t *labels)
{
    AUTO_BUFFER scratch = {0};
    JX_EACH_KEY (labels, key, value) {
        if (json_is_string(value) && !text_is(key, HOSTNAME_LABEL)) {
            pool->labels[pool->count++] = label_intern(table, &scratch, key, json_string_value(value));
        }
    }
    qsort(pool->labels, pool->count, sizeof(struct label *), by_key);
}

static void pool_free(struct pools *table, struct documents *documents, struct pool *pool)
{
    for (uint32_t i = 0; i < pool->count; i++) {
        struct label *label = pool->labels[i];
        if (--label->refs == 0) {
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table holds this label. */
            HASH_DEL(table->labels, label);
            count_key(table, label->text, -1);
            free(label);
        }
    }
    document_unref(documents, pool->taints);
    free(pool);
}

struct pool *pool_intern(struct pools *table, struct documents *documents, const struct pool *base,
                         const json_t *labels, const json_t *taints)
{
    size_t inherited = base && !labels ? base->count : 0;
    struct pool *pool =
        xcalloc(1, sizeof(*pool) + (inherited + json_object_size(labels)) * sizeof(struct label *));
    take_labels(table, pool, labels);
    for (; pool->count < inherited; pool->count++) {
        pool->labels[pool->count] = base->labels[pool->count];
        pool->labels[pool->count]->refs++;
    }
    json_auto_t *wrapped = json_object();
    document_field(wrapped, "taints", base && !taints ? jx_get(base->taints->json, "taints") : taints);
    pool->taints = document_intern(documents, wrapped);

    const char *key = (const char *)pool + offsetof(struct pool, taints);
    size_t length = (size_t)((const char *)(pool->labels + pool->count) - key);
    struct pool *known = NULL;
    HASH_FIND(hh, table->all, key, length, known);
    if (known) {
        pool_free(table, documents, pool);
        pool = known;
    } else {
        pool->id = ++documents->last_id;
        HASH_ADD_KEYPTR(hh, table->all, key, length, pool);
    }
    pool->refs++;
    return pool;
}

void pool_unref(struct pools *table, struct documents *documents, struct pool *pool)
{
    if (pool && --pool->refs == 0) {
        HASH_DEL(table->all, pool);
        pool_free(table, documents, pool);
    }
}

static int key_against(const void *key, const void *label)
{
    return strcmp(key, (*(struct label *const *)label)->text);
}

const char *pool_label(const struct pool *pool, const char *key, uint32_t *place)
{
    if (*place >= pool->count || key_against(key, &pool->labels[*place]) != 0) {
        struct label *const *found =
            bsearch(key, pool->labels, pool->count, sizeof(struct label *), key_against);
        if (!found) {
            return NULL;
        }
        *place = (uint32_t)(found - pool->labels);
    }
    return value_of(pool->labels[*place]);
}

int pool_compare(const struct pool *a, const struct pool *b)
{
    for (uint32_t i = 0; i < a->count && i < b->count; i++) {
        if (a->labels[i] != b->labels[i]) {
            int order = by_key(&a->labels[i], &b->labels[i]);
            return order ? order : strcmp(value_of(a->labels[i]), value_of(b->labels[i]));
        }
    }
    return a->count != b->count ? COMPARE(b->count, a->count) : strcmp(a->taints->text, b->taints->text);
}
