#include "manager/scheduler/fit/domain_room.h"

struct node_path {
    struct node *node;
    const char **values; /* Ends with NULL. */
};

/* At how many levels, from the widest, two paths agree. */
static uint32_t shared_depth(const struct node_path *a, const struct node_path *b)
{
    uint32_t depth = 0;
    while (a->values[depth] &&
           (a->values[depth] == b->values[depth] || text_is(a->values[depth], b->values[depth]))) {
        depth++;
    }
    return depth;
}

static int by_path(const void *left, const void *right)
{
    const struct node_path *a = left;
    const struct node_path *b = right;
    uint32_t depth = shared_depth(a, b);
    return a->values[depth] ? strcmp(a->values[depth], b->values[depth])
                            : COMPARE(a->node->position, b->node->position);
}

static bool read_path(const struct domain_tree *tree, struct node_path *path, uint32_t *places)
{
    for (uint32_t i = 0; i < tree->depth; i++) {
        const char *key = json_string_value(json_array_get(tree->topology.levels, i));
        path->values[i] = text_is(key, HOSTNAME_LABEL)
                              ? path->node->hostname
                              : pool_label(path->node->pool, text_or(key, ""), &places[i]);
        if (!path->values[i]) {
            return false;
        }
    }
    return true;
}

/* A path opens a new domain at each depth below the one that it shares with the path before it. */
static void number_domains(struct domain_tree *tree, const struct node_path *paths, uint32_t count)
{
    uint32_t at_depth[MAX_TOPOLOGY_LEVELS + 1] = {1};
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t depth = i ? shared_depth(&paths[i - 1], &paths[i]) : 0; depth < tree->depth; depth++) {
            at_depth[depth + 1]++;
        }
    }
    for (uint32_t depth = 0; depth <= tree->depth; depth++) {
        tree->starts[depth + 1] = tree->starts[depth] + at_depth[depth];
    }
}

static void link_domains(struct domain_tree *tree, const struct node_path *paths, uint32_t count)
{
    uint32_t next[MAX_TOPOLOGY_LEVELS + 2];
    memcpy(next, tree->starts, sizeof(next));
    next[0] = 1;
    tree->domains[ROOT_DOMAIN] = (struct domain){NO_DOMAIN, 1, 1, 0};
    for (uint32_t i = 0; i < count; i++) {
        uint32_t shared = i ? shared_depth(&paths[i - 1], &paths[i]) : 0;
        for (uint32_t depth = shared + 1; depth <= tree->depth; depth++) {
            uint32_t domain = next[depth]++;
            uint32_t parent = next[depth - 1] - 1;
            uint32_t first = depth == tree->depth ? i : next[depth + 1];
            tree->domains[domain] = (struct domain){parent, first, first, depth};
            tree->domains[parent].end = domain + 1;
            tree->values[domain] = paths[i].values[depth - 1];
        }
        uint32_t leaf = next[tree->depth] - 1;
        tree->domains[leaf].end = i + 1;
        tree->nodes[i] = paths[i].node;
        tree->rows[i] = paths[i].node->position;
        tree->leaf_of[paths[i].node->position] = leaf;
    }
}

static struct domain_tree *tree_new(const struct worker_model *worker, const struct topology *topology)
{
    struct domain_tree *tree = NEW(struct domain_tree);
    tree->topology = (struct topology){jx_ref(topology->levels), topology->id};
    tree->depth = (uint32_t)LESSER(GREATER(json_array_size(topology->levels), 1), MAX_TOPOLOGY_LEVELS);
    tree->leaf_of = xcalloc(worker->rows.count, sizeof(*tree->leaf_of));
    AUTO_FREE const char **values = xcalloc((size_t)worker->rows.count * (tree->depth + 1), sizeof(*values));
    AUTO_FREE struct node_path *paths = xcalloc(worker->rows.count + 1, sizeof(*paths));
    uint32_t places[MAX_TOPOLOGY_LEVELS] = {0};
    uint32_t count = 0;
    for (uint32_t row = 0; row < worker->rows.count; row++) {
        tree->leaf_of[row] = NO_DOMAIN;
        paths[count] = (struct node_path){worker->rows.at[row], values + (size_t)row * (tree->depth + 1)};
        count += read_path(tree, &paths[count], places);
    }
    qsort(paths, count, sizeof(*paths), by_path);
    number_domains(tree, paths, count);
    uint32_t total = tree->starts[tree->depth + 1];
    tree->domains = xcalloc(total, sizeof(*tree->domains));
    tree->values = xcalloc(total, sizeof(*tree->values));
    tree->changed = xcalloc(total, sizeof(*tree->changed));
    tree->nodes = xcalloc(count, sizeof(struct node *));
    tree->rows = xcalloc(count, sizeof(*tree->rows));
    link_domains(tree, paths, count);
    return tree;
}

struct domain_tree *domain_tree_of(struct scheduler *s, struct worker_model *worker,
                                   const struct topology *topology)
{
    struct domain_tree *tree = worker->trees;
    while (tree && tree->topology.id != topology->id) {
        tree = tree->next;
    }
    if (!tree) {
        tree = tree_new(worker, topology);
        LL_PREPEND(worker->trees, tree);
        worker->domains_generation = next_serial(s);
        s->work += 60 * (uint64_t)worker->rows.count;
    }
    return tree;
}

void domain_tree_forget_room(struct domain_tree *tree)
{
    struct domain_room *oldest = tree->rooms;
    HASH_DEL(tree->rooms, oldest);
    tree->room_bytes -= oldest->bytes;
    free(oldest);
}

void domain_trees_forget(struct worker_model *worker)
{
    while (worker->trees) {
        AUTO_FREE struct domain_tree *tree = worker->trees;
        worker->trees = tree->next;
        while (tree->rooms) {
            domain_tree_forget_room(tree);
        }
        json_decref(tree->topology.levels);
        free(tree->domains);
        free(tree->values);
        free(tree->changed);
        free(tree->nodes);
        free(tree->rows);
        free(tree->leaf_of);
    }
}

void domain_trees_note_change(struct scheduler *s, struct worker_model *worker, const struct node *node)
{
    worker->domains_generation = next_serial(s);
    for (struct domain_tree *tree = worker->trees; tree; tree = tree->next) {
        for (uint32_t at = tree->leaf_of[node->position]; at != NO_DOMAIN; at = tree->domains[at].parent) {
            tree->changed[at] = worker->domains_generation;
        }
    }
}

static int by_value(const void *key, const void *value)
{
    return strcmp(key, *(const char *const *)value);
}

uint32_t domain_named(const struct domain_tree *tree, const json_t *values)
{
    uint32_t at = ROOT_DOMAIN;
    for (uint32_t i = 0; i < tree->depth; i++) {
        const struct domain *parent = &tree->domains[at];
        const char *value = json_string_value(json_array_get(values, i));
        const char **found = value ? bsearch(value, tree->values + parent->first, parent->end - parent->first,
                                             sizeof(*tree->values), by_value)
                                   : NULL;
        if (!found) {
            return NO_DOMAIN;
        }
        at = (uint32_t)(found - tree->values);
    }
    return at;
}

uint32_t domain_above(const struct domain_tree *tree, uint32_t domain, uint32_t depth)
{
    while (tree->domains[domain].depth > depth) {
        domain = tree->domains[domain].parent;
    }
    return domain;
}

struct domain_range domains_below(const struct domain_tree *tree, uint32_t domain, uint32_t depth)
{
    struct domain_range range = {domain, domain + 1};
    for (uint32_t at = tree->domains[domain].depth; at < depth && range.first < range.end; at++) {
        range = (struct domain_range){tree->domains[range.first].first, tree->domains[range.end - 1].end};
    }
    return range;
}

json_t *domain_values(const struct domain_tree *tree, uint32_t leaf, const json_t *levels)
{
    json_t *values = json_array();
    uint32_t count = (uint32_t)LESSER(json_array_size(levels), tree->depth);
    for (uint32_t depth = tree->depth - count + 1; depth <= tree->depth; depth++) {
        json_array_append_new(values, jx_text(tree->values[domain_above(tree, leaf, depth)]));
    }
    return values;
}
