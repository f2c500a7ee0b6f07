/* Whether a worker suits a job, whatever its room: pins, needs and its rules of admission. */
#include "manager/scheduler/state.h"

bool match_refusal(struct scheduler *s, const struct shape *shape, const struct worker_model *worker,
                   struct buffer *why)
{
    for (uint32_t set = 0; set < shape->set_count; set++) {
        if (!shape->sets[set].count) {
            continue;
        }
        const char *refusal = admitted_refusal(s, shape, set, worker);
        if (refusal) {
            buffer_printf(why, "would refuse the pods of pod set %s: %s", shape->sets[set].name, refusal);
            return true;
        }
        const struct requests *requests = &admitted_on(s, shape, set, worker)->of_node;
        ARRAY_EACH (*requests, request) {
            if (request->optional && !worker_may_have(worker, request->resource) &&
                workers_may_have(s, request->resource)) {
                buffer_printf(why, "has no node with %s, and another worker may" WITHOUT_ROOM_HINT,
                              request->resource->text);
                return true;
            }
        }
    }
    return false;
}

static enum worker_match judge_worker(struct scheduler *s, const struct shape *shape,
                                      const struct worker_model *worker)
{
    if (worker->own) {
        return !worker->known ? WORKER_UNKNOWN : worker->unavailable ? WORKER_UNAVAILABLE : WORKER_SUITS;
    }
    const json_t *rules = shape->rules->json;
    const json_t *pins = jx_get(rules, "clusters");
    if (pins && !jx_has(pins, worker->name)) {
        return WORKER_UNPINNED;
    }
    if (!worker->known) {
        return WORKER_UNKNOWN;
    }
    if (worker->unavailable) {
        return WORKER_UNAVAILABLE;
    }
    if (json_object_get(jx_get(rules, "avoid"), worker->name)) {
        return WORKER_AVOIDED;
    }
    if (needs_unmet(&shape->needs, worker->abilities)) {
        return WORKER_UNABLE;
    }
    AUTO_BUFFER why = {0};
    if (match_refusal(s, shape, worker, &why)) {
        return WORKER_REFUSING;
    }
    return jx_has(jx_get(rules, "disfavour"), worker->name) ? WORKER_DISFAVOURED : WORKER_SUITS;
}

enum worker_match match_worker(struct scheduler *s, const struct shape *shape,
                               const struct worker_model *worker)
{
    uint64_t question =
        hash_mix('w', shape->rules->id << 8) + shape->admission_id + tenant_question(shape->tenant);
    union memo_answer answer;
    s->work++;
    if (!memo_recall(&s->memo, question, worker->number, worker->generation, &answer)) {
        answer = (union memo_answer){.match = judge_worker(s, shape, worker)};
        memo_keep(&s->memo, question, worker->number, worker->generation, answer);
        s->work += 20;
    }
    return (enum worker_match)answer.match;
}
