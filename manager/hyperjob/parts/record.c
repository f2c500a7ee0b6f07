#include "manager/hyperjob/parts/record.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/requests.h"

enum {
    RECORD_VERSION = 1,
    PACKED_VERSION = 2,
    TOPOLOGY_VERSION = 3, /* An older Davit would start such parts without their domains. */
    /* What each piece takes besides the names in it. */
    FRAME_BYTES = 1024, /* With a withdrawal's and a backoff's message. */
    PLACEMENT_BYTES = 160,
    ASSIGNMENT_BYTES = 16,
    USAGE_BYTES = 24,
    CHARGE_BYTES = 8,
    TOPOLOGY_BYTES = 180,
    DOMAIN_BYTES = 56,  /* With a node's name as long as the clouds make them. */
    RESULT_BYTES = 450, /* With the longest reason and message, and what stays of the placement. */
};

/* `positions` has each of `charges` by resource and flavor. */
static json_t *pack_assignment(const json_t *assignment, json_t *charges, json_t *positions)
{
    json_t *packed = json_pack("[O? O?]", jx_get(assignment, "name"), jx_get(assignment, "count"));
    JX_EACH_KEY (jx_get(assignment, "flavors"), resource, flavor) {
        AUTO_FREE char *key = xasprintf("%s %s", resource, text_or(json_string_value(flavor), ""));
        if (!json_object_get(positions, key)) {
            json_object_set_new(positions, key, json_integer((json_int_t)json_array_size(charges)));
            json_array_append_new(charges, json_pack("[sO]", resource, flavor));
        }
        json_t *usage = json_object_get(jx_get(assignment, "resourceUsage"), resource);
        json_array_append(packed, json_object_get(positions, key));
        json_array_append(packed, usage ? usage : json_null());
    }
    return packed;
}

char *record_text(const json_t *record)
{
    json_auto_t *stored = jx_clone(record);
    json_auto_t *positions = json_object();
    json_auto_t *charges = json_array();
    bool has_topology = false;
    JX_EACH_KEY (jx_get(record, "placements"), part, placement) {
        const json_t *admission = jx_get(placement, "admission");
        if (!admission) {
            continue;
        }
        json_t *packed = json_pack("[O?]", jx_get(admission, "clusterQueue"));
        json_t *kept = json_object_get(jx_get(stored, "placements"), part);
        JX_EACH (jx_get(admission, "podSetAssignments"), assignment) {
            json_array_append_new(packed, pack_assignment(assignment, charges, positions));
            json_t *topology = jx_get(assignment, "topologyAssignment");
            if (topology) {
                json_object_set(jx_object(kept, "topology"), jx_str(assignment, "name"), topology);
                has_topology = true;
            }
        }
        jx_set(kept, "admission", packed);
        jx_set(stored, "version", json_integer(has_topology ? TOPOLOGY_VERSION : PACKED_VERSION));
        json_object_set(stored, "charges", charges);
    }
    return jx_dump(stored);
}

static json_t *unpack_assignment(const json_t *packed, const json_t *charges)
{
    json_auto_t *assignment = json_pack("{sO sO s{} s{}}", "name", json_array_get(packed, 0), "count",
                                        json_array_get(packed, 1), "flavors", "resourceUsage");
    for (size_t i = 2; assignment && i < json_array_size(packed); i += 2) {
        const json_t *charge = json_array_get(charges, (size_t)json_integer_value(json_array_get(packed, i)));
        const char *resource = jx_str(charge, "0");
        if (json_object_set(jx_get(assignment, "flavors"), resource, json_array_get(charge, 1)) != 0 ||
            json_object_set(jx_get(assignment, "resourceUsage"), resource, json_array_get(packed, i + 1)) !=
                0) {
            return NULL;
        }
    }
    return json_incref(assignment);
}

/* Turns version 2 or 3 into version 1, in place. False if it is damaged. */
static bool unpack(json_t *record)
{
    JX_EACH_KEY (jx_get(record, "placements"), part, placement) {
        json_auto_t *packed = jx_ref(jx_get(placement, "admission"));
        if (!packed) {
            continue;
        }
        json_t *admission = json_pack("{ss s[]}", "clusterQueue", jx_str(packed, "0"), "podSetAssignments");
        jx_set(placement, "admission", admission);
        for (size_t i = 1; admission && i < json_array_size(packed); i++) {
            json_t *assignment = unpack_assignment(json_array_get(packed, i), jx_get(record, "charges"));
            if (json_array_append_new(jx_get(admission, "podSetAssignments"), assignment) != 0) {
                return false;
            }
            jx_set(assignment, "topologyAssignment",
                   jx_ref(json_object_get(jx_get(placement, "topology"), jx_str(assignment, "name"))));
        }
        json_object_del(placement, "topology");
        if (!admission) {
            return false;
        }
    }
    json_object_del(record, "charges");
    jx_set(record, "version", json_integer(RECORD_VERSION));
    return true;
}

json_t *record_read(const json_t *object, struct error *err)
{
    const char *text = object_annotation(object, ANNOTATION_PARTS);
    json_auto_t *record = text ? jx_parse(text, strlen(text), NULL) : NULL;
    int64_t version = jx_int(record, "version", 0);
    bool packed = version == PACKED_VERSION || version == TOPOLOGY_VERSION;
    if (text && version != RECORD_VERSION && !(packed && unpack(record))) {
        error_set(err, ERROR_INVALID,
                  "the annotation " ANNOTATION_PARTS
                  " is damaged or was written by a newer Davit; restore it, "
                  "upgrade, or submit the HyperJob again");
        return NULL;
    }
    if (jx_is(record, "uid", object_uid(object))) {
        return json_incref(record);
    }
    return json_pack("{si ss}", "version", RECORD_VERSION, "uid", object_uid(object));
}

bool record_started(const json_t *record)
{
    return json_object_size(jx_get(record, "placements")) || json_object_size(jx_get(record, "results")) ||
           json_object_size(jx_get(record, "finished"));
}

/* Adds the task's resources to `all`. */
static size_t assignment_bytes(const struct task *task, json_t *all)
{
    json_auto_t *requests = pod_requests(jx_get(task->source, "template.spec"), NULL);
    /* A LimitRange or the queue may add these. */
    json_auto_t *resources = json_pack("{sn sn sn}", "cpu", "memory", "pods");
    json_object_update(resources, requests);
    json_object_update(all, resources);
    return ASSIGNMENT_BYTES + strlen(task->name) + USAGE_BYTES * json_object_size(resources);
}

/* Each pod may get a node of its own. An uncut part's pieces share its stretched task, and repeat the others.
 */
static size_t topology_bytes(const struct part *part, size_t pieces)
{
    size_t bytes = 0;
    for (const struct task *task = part->job->tasks; task < part->job->tasks + part->job->task_count;
         task++) {
        size_t pods = (size_t)part_task_pods(part, task) * (task == part->job->stretched ? 1 : pieces);
        bytes += pods ? pieces * (TOPOLOGY_BYTES + strlen(task->name)) + pods * DOMAIN_BYTES : 0;
    }
    return bytes;
}

size_t record_bytes(const struct layout *layout, struct record_names names)
{
    json_auto_t *resources = json_object();
    size_t bytes = FRAME_BYTES;
    size_t assignments = 0;
    size_t of_job = 0;
    for (const struct part *part = layout->parts; part < layout->parts + layout->count; part++) {
        /* No later part has more tasks than the first. */
        if (part->index == 0) {
            of_job = PLACEMENT_BYTES + names.cluster_queue;
            for (size_t task = 0; task < part->job->task_count; task++) {
                of_job += assignment_bytes(&part->job->tasks[task], resources);
            }
        }
        size_t times = part->uncut ? (size_t)part->job->most_parts : 1;
        size_t admitted = times * of_job + (names.has_topology ? topology_bytes(part, times) : 0);
        bytes += times * (strlen(part->name) + names.worker) +
                 MAX(admitted, times * (RESULT_BYTES + strlen(part->name)));
        assignments += times * part->job->task_count;
    }
    JX_EACH_KEY (resources, resource, ignored) {
        bytes += MIN(assignments, MAX(names.flavors, 1)) * (CHARGE_BYTES + strlen(resource) + names.flavor);
    }
    return bytes;
}
