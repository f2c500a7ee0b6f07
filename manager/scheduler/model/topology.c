#include "manager/scheduler/model/topology.h"

#include "manager/scheduler/model/pool.h"

static uint64_t hash_of_texts(uint64_t hash, const json_t *texts)
{
    JX_EACH (texts, text) {
        hash = hash_mix(hash, hash_of_text(json_string_value(text)));
    }
    return hash;
}

struct topology topology_of(const json_t *levels)
{
    return (struct topology){(json_t *)levels, hash_of_texts('T', levels)};
}

uint32_t topology_depth_of(const struct topology *topology, const char *level)
{
    JX_EACH (topology->levels, each) {
        if (text_is(json_string_value(each), level)) {
            return (uint32_t)JX_INDEX(each) + 1;
        }
    }
    return 0;
}

bool topology_ends_in_host(const struct topology *topology)
{
    const json_t *lowest = json_array_get(topology->levels, json_array_size(topology->levels) - 1);
    return text_is(json_string_value(lowest), HOSTNAME_LABEL);
}

bool topology_continues(const struct topology *topology, const struct topology_assignment *domains)
{
    struct topology stored = topology_of(domains->levels);
    return stored.id == topology->id || (topology_ends_in_host(topology) && topology_ends_in_host(&stored) &&
                                         json_array_size(stored.levels) == 1);
}

const char *level_noun(const char *level)
{
    const char *slash = strrchr(level, '/');
    return text_is(level, HOSTNAME_LABEL) ? "node" : slash ? slash + 1 : level;
}

static void add_slices(struct topology_request *request, const char *level, int64_t size)
{
    struct slice_layer layer = {text_or(level, ""), (int32_t)LESSER(GREATER(size, 0), INT32_MAX)};
    ARRAY_ADD(request->slices, layer);
}

static void read_fields(struct topology_request *request, const json_t *fields)
{
    JX_EACH (jx_get(fields, "podsetSliceRequiredTopologyConstraints"), layer) {
        add_slices(request, jx_str(layer, "topology"), jx_int(layer, "size", 0));
    }
    const char *slice_level = jx_str(fields, "podSetSliceRequiredTopology");
    if (!request->slices.count && (slice_level || jx_get(fields, "podSetSliceSize"))) {
        add_slices(request, slice_level, jx_int(fields, "podSetSliceSize", 0));
    }
    request->group = text_or(jx_str(fields, "podSetGroupName"), NULL);
    if ((request->level = jx_str(fields, "required"))) {
        request->mode = TOPOLOGY_REQUIRED;
    } else if ((request->level = jx_str(fields, "preferred"))) {
        request->mode = TOPOLOGY_PREFERRED;
    } else if (request->slices.count || jx_true(fields, "unconstrained")) {
        request->mode = TOPOLOGY_UNCONSTRAINED;
    }
}

static uint64_t id_of(const struct topology_request *request)
{
    uint64_t id =
        hash_mix(hash_mix(request->mode, hash_of_text(request->level)), hash_of_text(request->group));
    ARRAY_EACH (request->slices, layer) {
        id = hash_mix(id + hash_of_text(layer->level), (uint64_t)layer->size);
    }
    for (size_t i = 0; i < request->beside.count; i++) {
        const struct assigned_domain *domain = &request->beside.domains[i];
        id = hash_mix(hash_of_texts(id, domain->values), (uint64_t)domain->pods);
    }
    return id;
}

struct topology_request topology_request_from(const struct sched_pod_set *given)
{
    struct topology_request request = {0};
    if (given->runs_in && !given->runs_in->topology.levels) {
        request.mode = TOPOLOGY_EXEMPT;
    } else if (given->runs_in || given->topology_request) {
        request.fields = jx_clone(given->topology_request);
        read_fields(&request, request.fields);
    } else {
        return request;
    }
    if (given->runs_in && given->runs_in->topology.levels) {
        request.beside = topology_assignment_copy(&given->runs_in->topology);
        request.mode = GREATER(request.mode, TOPOLOGY_UNCONSTRAINED);
        request.group = NULL;
    }
    request.id = request.mode || request.group ? id_of(&request) : 0;
    return request;
}

void topology_request_clear(struct topology_request *request)
{
    free(request->slices.at);
    topology_assignment_clear(&request->beside);
    json_decref(request->fields);
}

static bool has_level(const struct topology *topology, const char *level, struct buffer *why)
{
    if (topology_depth_of(topology, level)) {
        return true;
    }
    AUTO_BUFFER levels = {0};
    JX_EACH (topology->levels, each) {
        buffer_join(&levels, ", ", "%s", json_string_value(each));
    }
    buffer_printf(why, "it has no level \"%s\", only %s", level, buffer_text(&levels));
    return false;
}

bool topology_request_suits(const struct topology_request *request, const struct topology *topology,
                            struct buffer *why)
{
    if (request->level && !has_level(topology, request->level, why)) {
        return false;
    }
    const struct slice_layer *outer = NULL;
    ARRAY_EACH (request->slices, layer) {
        if (!has_level(topology, layer->level, why)) {
            return false;
        }
        const char *above = outer ? outer->level : request->level;
        if (topology_depth_of(topology, layer->level) <
            topology_depth_of(topology, above) + (outer != NULL)) {
            buffer_printf(why, "the slices' level %s is not below %s", layer->level, above);
            return false;
        }
        if (!layer->size || (outer && outer->size % layer->size)) {
            buffer_printf(why, "the size of the slices at %s must be above 0%s", layer->level,
                          outer ? " and divide that of the slices around them" : "");
            return false;
        }
        outer = layer;
    }
    return true;
}
