#include "manager/scheduler/model/values.h"

uint64_t hash_of_text(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (; text && *text; text++) {
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
    }
    return hash;
}

struct symbol *symbol_ref(struct map *table, const char *text)
{
    struct symbol *symbol = map_get(table, text);
    if (!symbol) {
        symbol = NEW(struct symbol);
        symbol->text = map_put(table, text, symbol);
        symbol->hash = hash_of_text(text);
        /* What is derived from a class of devices comes with that class, and no node pool names it. */
        symbol->extended = strchr(text, '/') && !strchr(text, '[');
    }
    symbol->refs++;
    return symbol;
}

void symbol_unref(struct map *table, const struct symbol *symbol)
{
    if (symbol && --((struct symbol *)symbol)->refs == 0 && !symbol->permanent) {
        free(map_remove(table, symbol->text));
    }
}

struct symbol *symbol_of(struct map *table, const char *text)
{
    struct symbol *symbol = symbol_ref(table, text);
    symbol->permanent = true;
    symbol->refs--;
    return symbol;
}

struct document *document_intern(struct documents *table, const json_t *object)
{
    AUTO_FREE char *dumped =
        json_object_size(object) ? json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    const char *text = text_or(dumped, "{}");
    struct document *document = map_get(&table->by_text, text);
    if (!document) {
        document = NEW(struct document);
        document->json = jx_clone(object);
        document->text = map_put(&table->by_text, text, document);
        document->id = ++table->last_id;
        document->hash = hash_of_text(text);
    }
    document->refs++;
    return document;
}

struct document *document_ref(struct document *document)
{
    if (document) {
        document->refs++;
    }
    return document;
}

void document_unref(struct documents *table, struct document *document)
{
    if (document && --document->refs == 0) {
        map_remove(&table->by_text, document->text);
        json_decref(document->json);
        free(document);
    }
}

void document_field(json_t *object, const char *key, const json_t *value)
{
    if (json_object_size(value) || json_array_size(value)) {
        json_object_set_new(object, key, jx_ref(value));
    }
}

static struct tally_entry *find(const struct tally *tally, const struct symbol *flavor,
                                const struct symbol *resource)
{
    ARRAY_EACH (*tally, entry) {
        if (entry->flavor == flavor && entry->resource == resource) {
            return entry;
        }
    }
    return NULL;
}

void tally_add(struct tally *tally, const struct symbol *flavor, const struct symbol *resource, wide amount)
{
    struct tally_entry *entry = find(tally, flavor, resource);
    if (entry) {
        entry->amount += amount;
        if (!entry->amount) {
            *entry = tally->at[--tally->count];
        }
    } else if (amount) {
        ARRAY_ADD(*tally, (struct tally_entry){flavor, resource, amount});
    }
}

wide tally_get(const struct tally *tally, const struct symbol *flavor, const struct symbol *resource)
{
    const struct tally_entry *entry = find(tally, flavor, resource);
    return entry ? entry->amount : 0;
}

bool tally_equals(const struct tally *a, const struct tally *b)
{
    ARRAY_EACH (*a, entry) {
        if (tally_get(b, entry->flavor, entry->resource) != entry->amount) {
            return false;
        }
    }
    return a->count == b->count;
}

void tally_clear(struct tally *tally)
{
    free(tally->at);
    *tally = (struct tally){0};
}

void memo_reserve(struct memo *memo, size_t size)
{
    if (memo->size >= size) {
        return;
    }
    memo->size = GREATER(memo->size, 1);
    while (memo->size < size) {
        memo->size *= 2;
    }
    free(memo->entries);
    memo->entries = xcalloc(memo->size, sizeof(*memo->entries));
}
