#include "common/observer/device_pools.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/device_selector.h"

/* Like nodes have like devices, so each text is kept once. */
struct shared_text {
    UT_hash_handle hh;
    size_t users;
    json_t *json;
    char text[];
};

struct device_claim {
    const char *key;
    struct device_use *uses;
    size_t use_count;
    const char *awaited_on;
    unsigned pods;
    bool allocated;
    bool released; /* Its Pod has ended. */
};

struct pod_claims {
    bool first_is_extended;
    size_t count;
    struct device_claim *claims[];
};

static struct shared_text *shared_of(const char *text)
{
    return CONTAINER_OF(text, struct shared_text, text);
}

static const char *share(struct device_pools *pools, const char *text)
{
    if (!text) {
        return NULL;
    }
    size_t length = strlen(text);
    struct shared_text *shared = NULL;
    HASH_FIND(hh, pools->texts, text, length, shared);
    if (!shared) {
        shared = xcalloc(1, sizeof(*shared) + length + 1);
        memcpy(shared->text, text, length + 1);
        HASH_ADD_KEYPTR(hh, pools->texts, shared->text, length, shared);
    }
    shared->users++;
    return shared->text;
}

static void unshare_text(struct device_pools *pools, const char *text)
{
    struct shared_text *shared = text ? shared_of(text) : NULL;
    if (shared && --shared->users == 0) {
        HASH_DEL(pools->texts, shared);
        json_decref(shared->json);
        free(shared);
    }
}

/* Borrowed for as long as *text is shared. NULL for an empty value. */
static const json_t *share_json(struct device_pools *pools, const json_t *value, const char **text)
{
    if (!json_object_size(value) && !json_array_size(value)) {
        return NULL;
    }
    AUTO_FREE char *dumped = jx_dump(value);
    *text = share(pools, dumped);
    struct shared_text *shared = shared_of(*text);
    shared->json = shared->json ? shared->json : jx_ref(value);
    return shared->json;
}

static struct device_pool *pool_ensure(struct device_pools *pools, const char *driver, const char *name)
{
    AUTO_FREE char *key = xasprintf("%s/%s", text_or(driver, ""), text_or(name, ""));
    struct device_pool *pool = map_get(&pools->pools, key);
    if (!pool) {
        pool = NEW(struct device_pool);
        pool->key = map_put(&pools->pools, key, pool);
    }
    return pool;
}

static void announce(struct device_pools *pools, const struct device_pool *pool, bool stock)
{
    for (const struct device_slice *slice = pool->slices; slice; slice = slice->next) {
        for (size_t i = 0; i < slice->count; i++) {
            if (i == 0 || slice->devices[i].node != slice->devices[i - 1].node) {
                pools->changed(pools->arg, slice->devices[i].node, stock);
            }
        }
    }
}

static void pool_release(struct device_pools *pools, struct device_pool *pool)
{
    if (!pool->slices && !pool->uses) {
        map_remove(&pools->pools, pool->key);
        free(pool);
    }
}

static void note_generation(struct device_pool *pool)
{
    pool->generation = INT64_MIN;
    pool->weighed = false;
    for (const struct device_slice *slice = pool->slices; slice; slice = slice->next) {
        pool->generation = slice->generation > pool->generation ? slice->generation : pool->generation;
    }
}

static void count_at_site(struct device_pools *pools, struct device_pool *pool, const char *node, bool adds)
{
    struct device_site *first = map_get(&pools->sites, text_or(node, ""));
    struct device_site *site = NULL;
    LL_SEARCH_SCALAR(first, site, pool, pool);
    if (!site) {
        site = NEW(struct device_site);
        site->pool = pool;
        LL_PREPEND(first, site);
    }
    site->devices = adds ? site->devices + 1 : site->devices - 1;
    if (!site->devices) {
        LL_DELETE(first, site);
        free(site);
    }
    if (first) {
        map_put(&pools->sites, text_or(node, ""), first);
    } else {
        map_remove(&pools->sites, text_or(node, ""));
    }
}

const struct device_site *device_pools_at(const struct device_pools *pools, const char *node)
{
    return map_get(&pools->sites, node);
}

static json_t *counter_sets(const json_t *list, const char *name_key)
{
    json_t *sets = json_array_size(list) ? json_object() : NULL;
    JX_EACH (list, set) {
        json_t *counters = json_object();
        JX_EACH_KEY (jx_get(set, "counters"), name, counter) {
            int64_t amount = 0;
            quantity_from_json(jx_get(counter, "value"), QUANTITY_MILLI, &amount);
            json_object_set_new(counters, name, json_integer(amount > 0 ? amount : 0));
        }
        json_object_set_new(sets, text_or(jx_str(set, name_key), ""), counters);
    }
    return sets;
}

static json_t *traits_of(const json_t *device)
{
    json_t *traits = json_object();
    JX_EACH (jx_get(device, "taints"), taint) {
        if (jx_is(taint, "effect", "NoSchedule") || jx_is(taint, "effect", "NoExecute")) {
            json_t *timeless = json_copy(taint);
            json_object_del(timeless, "timeAdded");
            json_array_append_new(jx_array(traits, "taints"), timeless);
        }
    }
    jx_set(traits, "consumes", counter_sets(jx_get(device, "consumesCounters"), "counterSet"));
    jx_set(traits, "shareable", jx_true(device, "allowMultipleAllocations") ? json_true() : NULL);
    return traits;
}

static void read_device(struct device_pools *pools, const json_t *spec, const json_t *given,
                        struct device *device)
{
    const json_t *place = jx_true(spec, "perDeviceNodeSelection") ? given : spec;
    json_auto_t *facts = device_facts(text_or(jx_str(spec, "driver"), ""), given);
    json_auto_t *traits = traits_of(given);
    device->name = share(pools, text_or(jx_str(given, "name"), ""));
    device->node = share(pools, text_or(jx_str(place, "nodeName"), NULL));
    device->reach = share_json(pools, jx_get(place, "nodeSelector.nodeSelectorTerms"), &device->reach_text);
    device->traits = share_json(pools, traits, &device->traits_text);
    device->facts = xcalloc(json_array_size(facts), sizeof(*device->facts));
    JX_EACH (facts, fact) {
        device->facts[device->fact_count++] = share(pools, json_string_value(fact));
    }
    pools->classify(pools->arg, device);
}

static void drop_slice(void *arg, void *record)
{
    struct device_pools *pools = arg;
    struct device_slice *slice = record;
    announce(pools, slice->pool, true);
    DL_DELETE(slice->pool->slices, slice);
    for (struct device *device = slice->devices; device < slice->devices + slice->count; device++) {
        count_at_site(pools, slice->pool, device->node, false);
        const char *texts[] = {device->name, device->node, device->reach_text, device->traits_text};
        for (size_t i = 0; i < COUNT_OF(texts); i++) {
            unshare_text(pools, texts[i]);
        }
        for (size_t i = 0; i < device->fact_count; i++) {
            unshare_text(pools, device->facts[i]);
        }
        free(device->facts);
    }
    unshare_text(pools, slice->counters_text);
    note_generation(slice->pool);
    pool_release(pools, slice->pool);
    free(slice);
}

static void *put_slice(void *arg, void *old, const json_t *object, const struct error *unreadable)
{
    struct device_pools *pools = arg;
    if (unreadable) {
        return old;
    }
    if (old) {
        drop_slice(pools, old);
    }
    const json_t *spec = jx_get(object, "spec");
    const json_t *devices = jx_get(spec, "devices");
    struct device_slice *slice =
        xcalloc(1, sizeof(*slice) + json_array_size(devices) * sizeof(struct device));
    slice->pool = pool_ensure(pools, jx_str(spec, "driver"), jx_str(spec, "pool.name"));
    slice->generation = jx_int(spec, "pool.generation", 0);
    json_auto_t *counters = counter_sets(jx_get(spec, "sharedCounters"), "name");
    slice->counters = share_json(pools, counters, &slice->counters_text);
    JX_EACH (devices, given) {
        struct device *device = &slice->devices[slice->count++];
        read_device(pools, spec, given, device);
        count_at_site(pools, slice->pool, device->node, true);
    }
    DL_APPEND(slice->pool->slices, slice);
    note_generation(slice->pool);
    announce(pools, slice->pool, true);
    return slice;
}

const struct source_hooks device_slice_hooks = {put_slice, drop_slice};

static struct device_claim *claim_ensure(struct device_pools *pools, const char *namespace, const char *name)
{
    AUTO_FREE char *key = xasprintf("%s/%s", namespace, name);
    struct device_claim *claim = map_get(&pools->claims, key);
    if (!claim) {
        claim = NEW(struct device_claim);
        claim->key = map_put(&pools->claims, key, claim);
    }
    return claim;
}

/* With NULL, it is awaited no longer. */
static void await_on(struct device_pools *pools, struct device_claim *claim, const char *node)
{
    const char *site = node ? node : claim->awaited_on;
    if (!node == !claim->awaited_on) {
        return;
    }
    size_t *count = map_get(&pools->awaited, site);
    if (!count) {
        count = NEW(size_t);
        map_put(&pools->awaited, site, count);
    }
    *count = node ? *count + 1 : *count - 1;
    if (!*count) {
        free(map_remove(&pools->awaited, site));
    }
    pools->changed(pools->arg, site, false);
    unshare_text(pools, claim->awaited_on);
    claim->awaited_on = share(pools, node);
}

bool device_pools_await(const struct device_pools *pools, const char *node)
{
    return map_get(&pools->awaited, node) != NULL;
}

static void announce_claim(struct device_pools *pools, const struct device_claim *claim)
{
    for (size_t i = 0; i < claim->use_count; i++) {
        if (i == 0 || claim->uses[i].pool != claim->uses[i - 1].pool) {
            announce(pools, claim->uses[i].pool, false);
        }
    }
}

static void clear_uses(struct device_pools *pools, struct device_claim *claim)
{
    announce_claim(pools, claim);
    for (struct device_use *use = claim->uses; claim->use_count; claim->use_count--, use++) {
        DL_DELETE(use->pool->uses, use);
        unshare_text(pools, use->name);
        pool_release(pools, use->pool);
    }
    free(claim->uses);
    claim->uses = NULL;
}

static void claim_release(struct device_pools *pools, struct device_claim *claim)
{
    if (!claim->allocated && !claim->pods) {
        map_remove(&pools->claims, claim->key);
        free(claim);
    }
}

static void drop_claim(void *arg, void *record)
{
    struct device_claim *claim = record;
    clear_uses(arg, claim);
    claim->allocated = false;
    claim_release(arg, claim);
}

static void *put_claim(void *arg, void *old, const json_t *object, const struct error *unreadable)
{
    struct device_pools *pools = arg;
    if (unreadable) {
        return old;
    }
    if (!jx_get(object, "status.allocation")) {
        if (old) {
            drop_claim(pools, old);
        }
        return NULL;
    }
    struct device_claim *claim = claim_ensure(pools, object_namespace(object), object_name(object));
    const json_t *results = jx_get(object, "status.allocation.devices.results");
    clear_uses(pools, claim);
    claim->allocated = true;
    claim->uses = xcalloc(json_array_size(results), sizeof(*claim->uses));
    JX_EACH (results, result) {
        /* Admin access takes a device from nobody. */
        if (!jx_true(result, "adminAccess")) {
            struct device_use *use = &claim->uses[claim->use_count++];
            *use = (struct device_use){claim,
                                       pool_ensure(pools, jx_str(result, "driver"), jx_str(result, "pool")),
                                       share(pools, text_or(jx_str(result, "device"), ""))};
            DL_APPEND(use->pool->uses, use);
        }
    }
    await_on(pools, claim, NULL);
    announce_claim(pools, claim);
    return claim;
}

const struct source_hooks device_claim_hooks = {put_claim, drop_claim};

bool device_is_taken(const struct device_pool *pool, const struct device *device)
{
    for (const struct device_use *use = pool->uses; use; use = use->next) {
        if (use->name == device->name && !use->claim->released) {
            return true;
        }
    }
    return false;
}

struct pod_claims *pod_claims_begin(struct device_pools *pools, const json_t *pod)
{
    json_auto_t *statuses = json_pack("[O*]", jx_get(pod, "status.extendedResourceClaimStatus"));
    json_array_extend(statuses, jx_get(pod, "status.resourceClaimStatuses"));
    if (!json_array_size(statuses)) {
        return NULL;
    }
    struct pod_claims *own =
        xcalloc(1, sizeof(*own) + json_array_size(statuses) * sizeof(struct device_claim *));
    own->first_is_extended = jx_str(pod, "status.extendedResourceClaimStatus.resourceClaimName") != NULL;
    JX_EACH (statuses, status) {
        if (jx_str(status, "resourceClaimName")) {
            struct device_claim *claim =
                claim_ensure(pools, object_namespace(pod), jx_str(status, "resourceClaimName"));
            own->claims[own->count++] = claim;
            claim->pods++;
            claim->released = false;
            announce_claim(pools, claim);
            await_on(pools, claim, claim->allocated ? NULL : jx_str(pod, "spec.nodeName"));
        }
    }
    return own;
}

void pod_claims_end(struct device_pools *pools, struct pod_claims *claims, bool pod_stays)
{
    for (size_t i = 0; claims && i < claims->count; i++) {
        struct device_claim *claim = claims->claims[i];
        claim->released = --claim->pods == 0 && !(pod_stays && i == 0 && claims->first_is_extended);
        await_on(pools, claim, NULL);
        announce_claim(pools, claim);
        claim_release(pools, claim);
    }
    free(claims);
}
