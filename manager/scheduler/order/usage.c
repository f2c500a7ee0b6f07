#include <math.h>
#include <stdio.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "manager/scheduler/state.h"

#define STORED "status.fairSharing.admissionFairSharingStatus"
/* The least that a quantity can say. */
#define NANO 1e-9

/* How far usage moves toward what is held now, in this time. */
static double pull(const struct scheduler *s, int64_t elapsed_ms)
{
    return s->usage.half_life_ms ? 1 - exp2(-(double)elapsed_ms / (double)s->usage.half_life_ms) : 0;
}

static double in_units(const struct tally_entry *entry)
{
    return (double)entry->amount / (resource_scale(entry->resource->text) == QUANTITY_MILLI ? 1000 : 1);
}

static void consume(struct usage *usage, const struct symbol *resource, double amount)
{
    ARRAY_EACH (usage->consumed, each) {
        if (each->resource == resource) {
            each->amount += amount;
            return;
        }
    }
    ARRAY_ADD(usage->consumed, (struct consumption){resource, amount});
}

static void consume_share_of(struct usage *usage, const struct tally *held, double share)
{
    ARRAY_EACH (*held, entry) {
        consume(usage, entry->resource, share * in_units(entry));
    }
}

static double weight_of(const struct scheduler *s, const struct symbol *resource)
{
    const json_t *weight = json_object_get(s->usage.resource_weights, resource->text);
    return weight ? json_number_value(weight) : 1;
}

static void weigh(struct scheduler *s, struct local_queue *local_queue)
{
    struct usage *usage = &local_queue->usage;
    double sum = 0;
    ARRAY_EACH (usage->consumed, each) {
        sum += weight_of(s, each->resource) * each->amount;
    }
    ARRAY_EACH (usage->entering, entry) {
        sum += weight_of(s, entry->resource) * pull(s, s->usage.sampling_ms) * in_units(entry);
    }
    usage->weighted = usage->weight > 0 ? sum / usage->weight : INFINITY;
    lanes_rerank(s, local_queue);
}

static void sample(const struct scheduler *s, struct local_queue *local_queue, int64_t wall_ms)
{
    struct usage *usage = &local_queue->usage;
    wall_ms = GREATER(wall_ms, usage->sampled_ms);
    double share = pull(s, usage->known ? wall_ms - usage->sampled_ms : 0);
    bool idle = !local_queue->ledger.admitted;
    ARRAY_EACH (usage->consumed, each) {
        idle = idle && each->amount == 0;
        each->amount *= s->usage.half_life_ms ? 1 - share : 0;
        each->amount = each->amount < NANO ? 0 : each->amount;
    }
    consume_share_of(usage, &local_queue->ledger.in_use, share);
    usage->sampled_ms = wall_ms;
    /* Or the status of every idle LocalQueue would be written at each sample. */
    usage->updated_ms = idle ? usage->updated_ms : wall_ms;
}

void usage_enter_penalty(struct scheduler *s, struct job *job, int sign)
{
    struct usage *usage = &job->local_queue->usage;
    const struct reservation *reservation = job->reservation;
    if (reservation && !reservation->admitted) {
        assignment_tally(reservation->assignment, &usage->entering, sign);
    } else if (reservation) {
        struct tally held = {0};
        assignment_tally(reservation->assignment, &held, 1);
        sample(s, job->local_queue, s->wall_ms);
        consume_share_of(usage, &held, pull(s, s->usage.sampling_ms));
        tally_clear(&held);
    }
    job->owes_penalty = reservation && !reservation->admitted;
    weigh(s, job->local_queue);
}

void scheduler_sample_usage(struct scheduler *s, int64_t wall_ms)
{
    MAP_EACH (&s->local_queues, at) {
        struct local_queue *local_queue = at.value;
        if (local_queue->usage.known) {
            sample(s, local_queue, wall_ms);
            weigh(s, local_queue);
        }
    }
    /* A hold may no longer bind those who wait for it. */
    ARRAY_EACH (s->holders, holder) {
        if ((*holder)->local_queue->queue->rules.by_usage) {
            wakeups_post_to(s, (*holder)->local_queue->queue, EVENT_ANYTHING);
        }
    }
    announce(s);
}

/* What is unreadable or negative counts as 0. */
static double read_quantity(const json_t *quantity)
{
    int64_t nano = 0;
    int64_t whole = 0;
    if (!quantity_from_json(quantity, QUANTITY_NANO, &nano) || nano < 0) {
        return 0;
    }
    quantity_from_json(quantity, QUANTITY_WHOLE, &whole);
    return nano == INT64_MAX ? (double)whole : (double)nano / 1e9;
}

static json_t *write_quantity(double amount)
{
    char text[40];
    size_t length = (size_t)snprintf(text, sizeof(text), "%.9f", fmin(amount, 9e18));
    while (text[length - 1] == '0') {
        length--;
    }
    return json_stringn(text, length - (text[length - 1] == '.'));
}

static struct local_queue *find(const struct scheduler *s, const json_t *object)
{
    AUTO_FREE char *key =
        local_queue_key(object_namespace(object), object_name(object), jx_str(object, "spec.clusterQueue"));
    return map_get(&s->local_queues, key);
}

void scheduler_set_local_queue(struct scheduler *s, const json_t *local_queue, int64_t wall_ms)
{
    if (!s->usage.sampling_ms) {
        return;
    }
    struct local_queue *kept = local_queue_ref_named(
        s, object_namespace(local_queue), object_name(local_queue), jx_str(local_queue, "spec.clusterQueue"));
    struct usage *usage = &kept->usage;
    const json_t *weight = jx_get(local_queue, "spec.fairSharing.weight");
    usage->weight = weight ? read_quantity(weight) : 1;
    if (usage->known) {
        local_queue_unref(s, kept);
    } else {
        /* As in Kueue, time without a leader neither adds usage nor decays it. */
        const char *updated = jx_str(local_queue, STORED ".lastUpdate");
        JX_EACH_KEY (jx_get(local_queue, STORED ".consumedResources"), resource, quantity) {
            consume(usage, symbol_of(&s->symbols, resource), read_quantity(quantity));
        }
        usage->known = true;
        usage->sampled_ms = wall_ms;
        usage->updated_ms = updated ? timestamp_parse(updated) : wall_ms;
    }
    weigh(s, kept);
    announce(s);
}

static void forget(struct scheduler *s, struct local_queue *local_queue)
{
    if (local_queue && local_queue->usage.known) {
        local_queue->usage.known = false;
        local_queue->usage.consumed.count = 0;
        local_queue->usage.weight = 1;
        weigh(s, local_queue);
        local_queue_unref(s, local_queue);
    }
}

void scheduler_remove_local_queue(struct scheduler *s, const json_t *local_queue)
{
    forget(s, find(s, local_queue));
    announce(s);
}

void usage_forget_all(struct scheduler *s)
{
    MAP_EACH (&s->local_queues, at) {
        forget(s, at.value);
    }
    json_decref((json_t *)s->usage.resource_weights);
}

double scheduler_local_queue_usage(const struct scheduler *s, const json_t *local_queue)
{
    const struct local_queue *kept = find(s, local_queue);
    return kept ? kept->usage.weighted : 0;
}

json_t *usage_status(const struct local_queue *local_queue)
{
    if (!local_queue || !local_queue->usage.known) {
        return NULL;
    }
    json_t *consumed = json_object();
    ARRAY_EACH (local_queue->queue->terms.listed, cell) {
        json_object_set_new(consumed, cell->resource->text, write_quantity(0));
    }
    ARRAY_EACH (local_queue->usage.consumed, each) {
        if (each->amount > 0) {
            json_object_set_new(consumed, each->resource->text, write_quantity(each->amount));
        }
    }
    /* Kueue's CRD requires weightedShare, though Kueue leaves it at 0. */
    return json_pack("{si s{so ss}}", "weightedShare", 0, "admissionFairSharingStatus", "consumedResources",
                     consumed, "lastUpdate", timestamp(local_queue->usage.updated_ms).text);
}
