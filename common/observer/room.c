#include "common/observer/room.h"

#include "common/base/containers.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/requests.h"
#include "common/observer/report.h"

struct shared_amounts {
    const char *key;
    json_t *requests;
    size_t users;
};

struct pod_usage {
    struct observed_node *node;
    struct shared_amounts *shape;
    int64_t priority;
    struct pod_usage *prev;
    struct pod_usage *next;
};

struct observed_node {
    const char *name;
    char *facts; /* Its members of a report, but for its room and the flags below. NULL while only Pods name
                    the node. */
    struct shared_amounts *allocatable;
    struct pod_usage *claims;
    bool ready;
    bool cordoned;
    bool avoided;
    bool facts_sent;
    bool stock_sent; /* Its allocatable amounts, which devices can change by themselves. */
};

static struct shared_amounts *shape_take(struct room *room, const json_t *amounts)
{
    AUTO_FREE char *key = jx_dump(amounts);
    struct shared_amounts *shape = map_get(&room->shapes, key);
    if (!shape) {
        shape = NEW(struct shared_amounts);
        shape->requests = jx_ref(amounts);
        shape->key = map_put(&room->shapes, key, shape);
    }
    shape->users++;
    return shape;
}

static void shape_release(struct room *room, struct shared_amounts *shape)
{
    if (shape && --shape->users == 0) {
        map_remove(&room->shapes, shape->key);
        json_decref(shape->requests);
        free(shape);
    }
}

static struct observed_node *node_ensure(struct room *room, const char *name)
{
    struct observed_node *node = map_get(&room->nodes, name);
    if (!node) {
        node = NEW(struct observed_node);
        node->name = map_put(&room->nodes, name, node);
    }
    return node;
}

static void node_changed(struct room *room, struct observed_node *node)
{
    if (node->facts) {
        changes_note(&room->changes, node->name);
    } else if (!node->claims) {
        map_remove(&room->nodes, node->name);
        free(node);
    }
}

/* One odd quantity must not hide the node's other resources. */
static json_t *allocatable_of(const json_t *object)
{
    json_t *amounts = json_object();
    JX_EACH_KEY (jx_get(object, "status.allocatable"), resource, quantity) {
        int64_t amount = 0;
        if (text_is_qualified_name(resource) &&
            quantity_from_json(quantity, resource_scale(resource), &amount) && amount > 0) {
            json_object_set_new(amounts, resource, json_integer(amount));
        }
    }
    return amounts;
}

static char *facts_of(const json_t *object)
{
    json_t *taints = json_array();
    JX_EACH (jx_get(object, "spec.taints"), taint) {
        json_array_append_new(taints, json_pack("{ss*ss*ss*}", "key", jx_str(taint, "key"), "value",
                                                jx_str(taint, "value"), "effect", jx_str(taint, "effect")));
    }
    const json_t *labels = jx_get(object, "metadata.labels");
    json_auto_t *facts =
        json_pack("{soso}", "labels", labels ? jx_ref(labels) : json_object(), "taints", taints);
    AUTO_BUFFER members = {0};
    write_members(&members, facts);
    return xstrdup(buffer_text(&members));
}

static void *put_node(void *arg, void *old, const json_t *object, const struct error *unreadable)
{
    if (unreadable) {
        return old;
    }
    struct room *room = arg;
    struct observed_node *node = node_ensure(room, object_name(object));
    json_auto_t *allocatable = allocatable_of(object);
    AUTO_FREE char *facts = facts_of(object);
    bool ready = condition_true(jx_get(object, "status"), "Ready");
    bool cordoned = jx_true(object, "spec.unschedulable");
    bool resized = !node->allocatable || !json_equal(node->allocatable->requests, allocatable);
    room->revision += resized;
    if (text_replace(&node->facts, facts) || resized || ready != node->ready || cordoned != node->cordoned) {
        node->ready = ready;
        node->cordoned = cordoned;
        shape_release(room, node->allocatable);
        node->allocatable = shape_take(room, allocatable);
        node->facts_sent = false;
        node_changed(room, node);
    }
    return node;
}

static void drop_node(void *arg, void *record)
{
    struct room *room = arg;
    struct observed_node *node = record;
    changes_note(&room->changes, node->name);
    text_replace(&node->facts, NULL);
    node->avoided = false;
    failing_nodes_forget(&room->failing, node->name);
    shape_release(room, node->allocatable);
    node->allocatable = NULL;
    room->revision++;
    node_changed(room, node);
}

const struct source_hooks room_node_hooks = {put_node, drop_node};

static bool has_devices_of(const struct observed_node *node, const struct observed_node *other)
{
    JX_EACH_KEY (node->allocatable == other->allocatable ? NULL : other->allocatable->requests, resource,
                 amount) {
        if (resource_is_extended(resource) && !json_object_get(node->allocatable->requests, resource)) {
            return false;
        }
    }
    return true;
}

json_t *room_peers_of(const void *arg, const char *name)
{
    const struct room *room = arg;
    const struct observed_node *node = map_get(&room->nodes, name);
    json_t *peers = json_object();
    MAP_EACH (&room->nodes, at) {
        const struct observed_node *other = at.value;
        if (node && node->facts && other->facts && has_devices_of(node, other) &&
            has_devices_of(other, node)) {
            json_object_set_new(peers, at.key, json_true());
        }
    }
    return peers;
}

void room_avoid(struct room *room, const char *name, bool avoided)
{
    struct observed_node *node = map_get(&room->nodes, name);
    if (node && node->avoided != avoided) {
        node->avoided = avoided;
        node->facts_sent = false;
        node_changed(room, node);
    }
}

void room_touch(struct room *room, const char *name, bool stock)
{
    struct observed_node *node = map_get(&room->nodes, name);
    if (node && node->facts) {
        node->stock_sent &= !stock;
        node_changed(room, node);
    }
}

bool room_lists(const struct room *room, const char *resource)
{
    MAP_EACH (&room->nodes, at) {
        const struct observed_node *node = at.value;
        if (node->facts && json_object_get(node->allocatable->requests, resource)) {
            return true;
        }
    }
    return false;
}

struct pod_usage *room_claim(struct room *room, const char *node, const json_t *requests, int64_t priority)
{
    struct pod_usage *claim = NEW(struct pod_usage);
    claim->node = node_ensure(room, node);
    claim->shape = shape_take(room, requests);
    claim->priority = priority;
    DL_APPEND(claim->node->claims, claim);
    node_changed(room, claim->node);
    return claim;
}

void room_release(struct room *room, struct pod_usage *claim)
{
    if (claim) {
        DL_DELETE(claim->node->claims, claim);
        node_changed(room, claim->node);
        shape_release(room, claim->shape);
        free(claim);
    }
}

bool claim_is(const struct pod_usage *claim, const char *node, const json_t *requests, int64_t priority)
{
    return claim && claim->priority == priority && text_is(claim->node->name, node) &&
           json_equal(claim->shape->requests, requests);
}

/* Where a node lists an extended resource itself, that is what its Pods get, so its own amounts overrule
 * these.
 */
static json_t *devices_of(const struct room *room, const struct observed_node *node, bool less_claims)
{
    const struct room_devices *devices = &room->devices;
    json_t *amounts =
        devices->amounts ? devices->amounts(devices->arg, node->name, node->facts, less_claims) : NULL;
    return amounts ? amounts : json_object();
}

/* With the Pods of up to this priority gone. Their devices stay taken: no scheduler preempts for a claim. */
static json_t *free_room(const struct observed_node *node, json_t *devices, int64_t preempted)
{
    json_t *room = json_copy(devices);
    JX_EACH_KEY (node->allocatable->requests, resource, allocatable) {
        int64_t left = json_integer_value(allocatable);
        bool counts_pods = text_is(resource, "pods");
        for (const struct pod_usage *claim = node->claims; claim && left > 0; claim = claim->next) {
            if (claim->priority > preempted) {
                left -=
                    counts_pods ? 1 : json_integer_value(json_object_get(claim->shape->requests, resource));
            }
        }
        json_object_set_new(room, resource, json_integer(left > 0 ? left : 0));
    }
    return room;
}

/* The lowest negative priority above this one among the node's Pods; 0 if there is none. */
static int64_t next_priority(const struct observed_node *node, int64_t above)
{
    int64_t next = 0;
    for (const struct pod_usage *claim = node->claims; claim; claim = claim->next) {
        next = claim->priority > above && claim->priority < next ? claim->priority : next;
    }
    return next;
}

static json_t *room_of(const struct observed_node *node, json_t *devices)
{
    json_t *room = json_pack("{so}", "free", free_room(node, devices, INT64_MIN));
    int64_t priority = INT64_MIN;
    for (int i = 0; i < REPORT_MAX_TIERS && (priority = next_priority(node, priority)) < 0; i++) {
        json_array_append_new(jx_array(room, "preemptible"),
                              json_pack("{sIso}", "priority", (json_int_t)priority, "free",
                                        free_room(node, devices, priority)));
    }
    return room;
}

static void write_node(void *arg, const char *name, struct buffer *report)
{
    struct room *room = arg;
    struct observed_node *node = map_get(&room->nodes, name);
    if (!node || !node->facts) {
        buffer_printf(report, "null");
        return;
    }
    json_auto_t *devices = devices_of(room, node, true);
    json_auto_t *left = room_of(node, devices);
    if (!node->facts_sent || !node->stock_sent) {
        json_t *allocatable = devices_of(room, node, false);
        json_object_update(allocatable, node->allocatable->requests);
        jx_set(left, "allocatable", allocatable);
    }
    if (!node->facts_sent) {
        bool usable = node->ready && !node->avoided;
        jx_set(left, "schedulable", json_boolean(usable && !node->cordoned));
        jx_set(left, "cordoned", usable && node->cordoned ? json_true() : NULL);
    }
    buffer_printf(report, "{%s%s", node->facts_sent ? "" : node->facts, node->facts_sent ? "" : ",");
    write_members(report, left);
    buffer_printf(report, "}");
    node->facts_sent = node->stock_sent = true;
}

void room_start_snapshot(struct room *room)
{
    changes_clear(&room->changes);
    MAP_EACH (&room->nodes, at) {
        struct observed_node *node = at.value;
        node->facts_sent = false;
        node_changed(room, node);
    }
}

bool room_write(struct room *room, struct buffer *report)
{
    return changes_write(&room->changes, "nodes", write_node, room, report);
}
