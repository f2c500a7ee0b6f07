/* Which of a worker's nodes suit a pod, whatever their room. Each answer is kept until the layout changes. */
#include "manager/scheduler/state.h"

/* Enough for the largest group to be planned again without working any out anew. */
#define MAX_KEPT_SETS 2048

struct kept_rows {
    UT_hash_handle hh;
    uint64_t question;
    bucket_bits rows[];
};

static void forget_kept(struct worker_model *worker)
{
    struct kept_rows *kept = worker->kept_rows;
    HASH_CLEAR(hh, worker->kept_rows);
    while (kept) {
        AUTO_FREE struct kept_rows *gone = kept;
        kept = gone->hh.next;
    }
}

void suitable_forget(struct worker_model *worker)
{
    forget_kept(worker);
    domain_trees_forget(worker);
    label_index_clear(&worker->labels);
    ARRAY_EACH (worker->tainted, group) {
        free(group->rows);
    }
    free(worker->tainted.at);
    memset(&worker->tainted, 0, sizeof(worker->tainted));
}

static const bucket_bits *recall(const struct worker_model *worker, uint64_t question)
{
    const struct kept_rows *kept = NULL;
    HASH_FIND(hh, worker->kept_rows, &question, sizeof(question), kept);
    return kept ? kept->rows : NULL;
}

static const bucket_bits *keep(struct worker_model *worker, uint64_t question, const bucket_bits *rows)
{
    if (HASH_COUNT(worker->kept_rows) == MAX_KEPT_SETS) {
        forget_kept(worker);
    }
    struct kept_rows *kept = xcalloc(1, sizeof(*kept) + worker->buckets.count * sizeof(*rows));
    kept->question = question;
    memcpy(kept->rows, rows, worker->buckets.count * sizeof(*rows));
    HASH_ADD(hh, worker->kept_rows, question, sizeof(question), kept);
    return kept->rows;
}

static void add_all(const struct worker_model *worker, bucket_bits *rows)
{
    for (uint32_t i = 0; i < worker->buckets.count; i++) {
        rows[i] = (bucket_bits)-1 >> (BUCKET_SIZE - worker->buckets.at[i].count);
    }
}

static uint64_t affinity_question(const struct affinity *affinity)
{
    return hash_mix('a', affinity->id << 8);
}

bool affinity_rows_are_kept(const struct worker_model *worker, const struct affinity *affinity)
{
    return recall(worker, affinity_question(affinity)) != NULL;
}

const bucket_bits *affinity_rows(struct scheduler *s, struct worker_model *worker,
                                 const struct affinity *affinity)
{
    uint64_t question = affinity_question(affinity);
    const bucket_bits *known = recall(worker, question);
    if (known) {
        return known;
    }
    AUTO_FREE bucket_bits *any = xcalloc(worker->buckets.count, sizeof(*any));
    AUTO_FREE bucket_bits *term = xcalloc(worker->buckets.count, sizeof(*term));
    for (const char *code = affinity->code; *code;) {
        /* As in Kubernetes, an empty term matches no node. */
        bool empty = true;
        add_all(worker, term);
        for (struct requirement requirement; affinity_read(&code, &requirement); empty = false) {
            rows_require(s, worker, &requirement, term);
        }
        for (uint32_t i = 0; !empty && i < worker->buckets.count; i++) {
            any[i] |= term[i];
        }
    }
    return keep(worker, question, any);
}

static void require_labels(struct scheduler *s, struct worker_model *worker, const json_t *labels,
                           bucket_bits *rows)
{
    JX_EACH_KEY (labels, key, value) {
        rows_require_value(s, worker, key, json_string_value(value), rows);
    }
}

static void require_volumes(struct scheduler *s, struct worker_model *worker,
                            const struct document *mountable_on, bucket_bits *rows)
{
    JX_EACH (mountable_on ? json_object_get(mountable_on->json, worker->name) : NULL, terms) {
        struct affinity *affinity = affinity_intern(&s->affinities, &s->documents, terms);
        const bucket_bits *allowed = affinity ? affinity_rows(s, worker, affinity) : NULL;
        for (uint32_t i = 0; allowed && i < worker->buckets.count; i++) {
            rows[i] &= allowed[i];
        }
        affinity_unref(&s->affinities, affinity);
    }
}

bucket_bits *selected_rows(struct scheduler *s, const struct assignment *assignment, uint32_t set,
                           const struct admitted_pod *pod, struct worker_model *worker)
{
    bucket_bits *rows = xcalloc(worker->buckets.count, sizeof(*rows));
    if (pod->affinity) {
        memcpy(rows, affinity_rows(s, worker, pod->affinity), worker->buckets.count * sizeof(*rows));
    } else {
        add_all(worker, rows);
    }
    const char *node = jx_str(pod->filter->json, "node");
    if (node) {
        rows_require_value(s, worker, NULL, node, rows);
    }
    require_labels(s, worker, jx_get(pod->filter->json, "selector"), rows);
    require_volumes(s, worker, assignment->shape->sets[set].mountable_on, rows);
    const struct flavor *flavors[MAX_SET_FLAVORS];
    for (size_t i = assignment_flavors(assignment, set, flavors); i-- > 0;) {
        require_labels(s, worker, jx_get(flavors[i]->spec, "nodeLabels"), rows);
    }
    return rows;
}

void suitable_group_by_taints(struct worker_model *worker)
{
    struct map groups = {0};
    const struct document *taints = NULL;
    bucket_bits *rows = NULL;
    for (uint32_t i = 0; i < worker->rows.count; i++) {
        if (i == 0 || worker->rows.at[i]->pool->taints != taints) {
            taints = worker->rows.at[i]->pool->taints;
            rows = map_get(&groups, taints->text);
        }
        if (!rows && json_object_size(taints->json)) {
            rows = xcalloc(worker->buckets.count, sizeof(*rows));
            map_put(&groups, taints->text, rows);
            ARRAY_ADD(worker->tainted, (struct tainted_rows){taints, rows});
        }
        if (rows) {
            rows_add(rows, i);
        }
    }
    map_clear(&groups, NULL);
}

static uint64_t question_of(const struct assignment *assignment, uint32_t set, const struct admitted_pod *pod)
{
    return assignment->sets[set].filter_id + 4099 * pod->filter->hash;
}

const json_t *untolerated_taint(struct scheduler *s, const struct assignment *assignment, uint32_t set,
                                const struct admitted_pod *pod, const struct document *taints)
{
    const json_t *all = jx_get(taints->json, "taints");
    uint64_t question = question_of(assignment, set, pod);
    union memo_answer first;
    if (!memo_recall(&s->memo, question, taints->id, taints->id, &first)) {
        const struct flavor *flavors[MAX_SET_FLAVORS];
        size_t count = assignment_flavors(assignment, set, flavors);
        first = (union memo_answer){.first_taint = match_taints(all, pod, flavors, count)};
        memo_keep(&s->memo, question, taints->id, taints->id, first);
        s->work +=
            10 * json_array_size(all) * (1 + json_array_size(jx_get(pod->filter->json, "tolerations")));
    }
    return json_array_get(all, first.first_taint);
}

const bucket_bits *suitable_rows(struct scheduler *s, const struct assignment *assignment, uint32_t set,
                                 const struct admitted_pod *pod, struct worker_model *worker)
{
    uint64_t question = question_of(assignment, set, pod);
    const bucket_bits *known = recall(worker, question);
    s->work += 3;
    if (known) {
        return known;
    }
    AUTO_FREE bucket_bits *rows = selected_rows(s, assignment, set, pod, worker);
    ARRAY_EACH (worker->tainted, group) {
        uint32_t buckets =
            untolerated_taint(s, assignment, set, pod, group->taints) ? worker->buckets.count : 0;
        for (uint32_t i = 0; i < buckets; i++) {
            rows[i] &= ~group->rows[i];
        }
        s->work += 3 + buckets / 16;
    }
    s->work += 30;
    return keep(worker, question, rows);
}
