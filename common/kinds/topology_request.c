#include "common/kinds/topology_request.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/hooks.h"

#define REQUIRED KUEUE_GROUP "/podset-required-topology"
#define PREFERRED KUEUE_GROUP "/podset-preferred-topology"
#define UNCONSTRAINED KUEUE_GROUP "/podset-unconstrained-topology"
#define GROUP KUEUE_GROUP "/podset-group-name"
#define SLICE_LEVEL KUEUE_GROUP "/podset-slice-required-topology"
#define SLICE_SIZE KUEUE_GROUP "/podset-slice-size"
#define SLICE_LAYERS KUEUE_GROUP "/podset-slice-required-topology-constraints"

#define LAYERS_FIELD "podsetSliceRequiredTopologyConstraints"

enum {
    MAX_LAYERS = 3
};

/* Each turns an annotation's text into a new value, or gives NULL and says why. */
typedef json_t *parse_fn(const char *text, struct error *err);

static json_t *parse_level(const char *text, struct error *err)
{
    if (!text_is_qualified_name(text)) {
        error_set(err, ERROR_INVALID, "\"%.80s\" is not the key of a node label", text_or(text, ""));
        return NULL;
    }
    return jx_text(text);
}

/* The spellings are those of Go's ParseBool. */
static json_t *parse_flag(const char *text, struct error *err)
{
    json_auto_t *yes = jx_split("true,True,TRUE,t,T,1");
    json_auto_t *no = jx_split("false,False,FALSE,f,F,0");
    if (!jx_has(yes, text) && !jx_has(no, text)) {
        error_set(err, ERROR_INVALID, "must be \"true\" or \"false\"");
        return NULL;
    }
    return json_boolean(jx_has(yes, text));
}

static json_t *parse_group(const char *text, struct error *err)
{
    if (text[strspn(text, "0123456789")] == '\0') {
        error_set(err, ERROR_INVALID, "must be a name, and not a number");
        return NULL;
    }
    return jx_text(text);
}

static json_t *parse_at_least(const char *text, int64_t least, struct error *err)
{
    int64_t number = 0;
    if (!text_to_int(text, &number) || number < least || number > INT32_MAX) {
        error_set(err, ERROR_INVALID, "must be a whole number of at least %" PRId64, least);
        return NULL;
    }
    return json_integer(number);
}

static json_t *parse_size(const char *text, struct error *err)
{
    return parse_at_least(text, 1, err);
}

static bool add_layer(json_t *layers, const json_t *layer, struct error *err)
{
    const char *level = jx_str(layer, "topology");
    json_auto_t *name = parse_level(level, err);
    if (!name) {
        return error_wrap(err, "topology");
    }
    if (jx_find(layers, "topology", level)) {
        return error_set(err, ERROR_INVALID, "topology: %s is repeated", level);
    }
    json_int_t size = json_integer_value(jx_get(layer, "size"));
    if (size < 1 || size > INT32_MAX) {
        return error_set(err, ERROR_INVALID, "size: must be a whole number of at least 1");
    }
    int64_t outer = jx_int(json_array_get(layers, json_array_size(layers) - 1), "size", size);
    if (outer % size) {
        return error_set(err, ERROR_INVALID, "size: must divide the size before it, %" PRId64, outer);
    }
    json_array_append_new(layers, json_pack("{sO sI}", "topology", name, "size", size));
    return true;
}

static json_t *parse_layers(const char *text, struct error *err)
{
    json_auto_t *written = jx_parse(text, strlen(text), NULL);
    if (!json_array_size(written) || json_array_size(written) > MAX_LAYERS) {
        error_set(err, ERROR_INVALID, "must be a JSON list of 1 to %d {\"topology\": LEVEL, \"size\": PODS}",
                  MAX_LAYERS);
        return NULL;
    }
    json_auto_t *layers = json_array();
    JX_EACH (written, layer) {
        if (!add_layer(layers, layer, err)) {
            error_wrap(err, "entry %zu", JX_INDEX(layer));
            return NULL;
        }
    }
    return json_incref(layers);
}

static const struct topology_annotation {
    const char *key;
    const char *field;
    parse_fn *parse;
} annotations[] = {
    {REQUIRED, "required", parse_level},
    {PREFERRED, "preferred", parse_level},
    {UNCONSTRAINED, "unconstrained", parse_flag},
    {GROUP, "podSetGroupName", parse_group},
    {SLICE_LEVEL, "podSetSliceRequiredTopology", parse_level},
    {SLICE_SIZE, "podSetSliceSize", parse_size},
    {SLICE_LAYERS, LAYERS_FIELD, parse_layers},
};

bool role_annotation_error(const struct role *role, const char *annotation, struct error *err,
                           const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *key = xasprintf("metadata.annotations[%s]", annotation);
    return field_error(err, text_or(role->path, ""), key, "%s", message);
}

static bool check_combination(const struct role *role, struct error *err)
{
    static const char *const exclusive[][2] = {
        {PREFERRED, REQUIRED},       {UNCONSTRAINED, REQUIRED},  {UNCONSTRAINED, PREFERRED},
        {GROUP, SLICE_LEVEL},        {GROUP, SLICE_SIZE},        {GROUP, SLICE_LAYERS},
        {SLICE_LAYERS, SLICE_LEVEL}, {SLICE_LAYERS, SLICE_SIZE},
    };
    const json_t *template = role->template;
    for (size_t i = 0; i < COUNT_OF(exclusive); i++) {
        if (object_annotation(template, exclusive[i][0]) && object_annotation(template, exclusive[i][1])) {
            return role_annotation_error(role, exclusive[i][0], err, "cannot be set together with %s",
                                         exclusive[i][1]);
        }
    }
    if (!object_annotation(template, SLICE_LEVEL) != !object_annotation(template, SLICE_SIZE)) {
        return role_annotation_error(role, SLICE_SIZE, err,
                                     "must be set if, and only if, " SLICE_LEVEL " is");
    }
    return !object_annotation(template, GROUP) || object_annotation(template, REQUIRED) ||
           object_annotation(template, PREFERRED) ||
           role_annotation_error(role, GROUP, err, "needs " REQUIRED " or " PREFERRED);
}

/* Empty if the role asks for nothing; NULL if it is invalid. */
static json_t *read_request(const struct role *role, struct error *err)
{
    json_auto_t *request = json_object();
    for (const struct topology_annotation *at = annotations; at < annotations + COUNT_OF(annotations); at++) {
        const json_t *written = json_object_get(jx_get(role->template, "metadata.annotations"), at->key);
        struct error cause = {.message = "must be a string"};
        json_t *value = json_is_string(written) ? at->parse(json_string_value(written), &cause) : NULL;
        if (written && !value) {
            role_annotation_error(role, at->key, err, "%s", cause.message);
            return NULL;
        }
        jx_set(request, at->field, value);
    }
    return check_combination(role, err) ? json_incref(request) : NULL;
}

static void add_rank_labels(json_t *to, const struct pod_ranks *ranks)
{
    jx_set(to, "podIndexLabel", jx_text(ranks->index_label));
    if (ranks->sub_group_label) {
        jx_set(to, "subGroupIndexLabel", jx_text(ranks->sub_group_label));
        jx_set(to, "subGroupCount", json_integer(ranks->sub_group_count));
    }
}

json_t *topology_request_of(const json_t *template, const struct pod_ranks *ranks)
{
    json_t *request = topology_annotation_in(template)
                          ? read_request(&(struct role){.template = (json_t *)template}, NULL)
                          : NULL;
    if (request && ranks) {
        add_rank_labels(request, ranks);
    }
    return request;
}

bool topology_requests_agree(const json_t *a, const json_t *b)
{
    for (size_t i = 0; (a || b) && i < COUNT_OF(annotations); i++) {
        if (!jx_same_at(a, b, annotations[i].field)) {
            return false;
        }
    }
    return true;
}

bool topology_request_asks(const json_t *request)
{
    return !topology_requests_agree(request, NULL);
}

bool topology_request_binds(const json_t *request)
{
    return jx_get(request, "required") || jx_get(request, "podSetSliceRequiredTopology") ||
           jx_get(request, LAYERS_FIELD);
}

json_t *topology_request_levels(const json_t *request)
{
    json_t *levels = json_array();
    for (const struct topology_annotation *at = annotations; at < annotations + COUNT_OF(annotations); at++) {
        if (at->parse == parse_level && jx_str(request, at->field)) {
            json_array_append_new(
                levels, json_pack("{sO ss}", "level", jx_get(request, at->field), "annotation", at->key));
        }
    }
    JX_EACH (jx_get(request, LAYERS_FIELD), layer) {
        json_array_append_new(
            levels, json_pack("{sO* ss}", "level", jx_get(layer, "topology"), "annotation", SLICE_LAYERS));
    }
    return levels;
}

const char *topology_annotation_in(const json_t *holder)
{
    const json_t *written = jx_get(holder, "metadata.annotations");
    for (size_t i = 0; written && i < COUNT_OF(annotations); i++) {
        if (json_object_get(written, annotations[i].key)) {
            return annotations[i].key;
        }
    }
    return NULL;
}

static bool check_role(const struct role *role, struct error *err)
{
    json_auto_t *request = read_request(role, err);
    if (!request) {
        return false;
    }
    /* A role that is scaled to nothing for now has no slices to fill. */
    if (role->count &&
        jx_int(request, "podSetSliceSize", jx_int(request, LAYERS_FIELD ".0.size", 0)) > role->count) {
        return role_annotation_error(
            role, jx_get(request, LAYERS_FIELD) ? SLICE_LAYERS : SLICE_SIZE, err,
            "a slice cannot have more than the %" PRId64 " pods that are placed together", role->count);
    }
    const char *offset = object_annotation(role->template, ANNOTATION_POD_INDEX_OFFSET);
    struct error cause = {0};
    json_auto_t *first = offset ? parse_at_least(offset, 0, &cause) : NULL;
    return !offset || first ||
           role_annotation_error(role, ANNOTATION_POD_INDEX_OFFSET, err, "%s", cause.message);
}

/* A group is a leader and its workers. */
static bool check_group(const struct roles *roles, const struct role *role, struct error *err)
{
    const char *group = object_annotation(role->template, GROUP);
    const struct role *partner = NULL;
    size_t members = 0;
    ROLES_EACH (roles, other) {
        if (text_is(object_annotation(other->template, GROUP), group)) {
            members++;
            partner = other == role ? partner : other;
        }
    }
    if (members != 2 || !partner) {
        return role_annotation_error(role, GROUP, err, "a group must have 2 pod templates, not %zu", members);
    }
    if (role->count != 1 && partner->count != 1) {
        return role_annotation_error(role, GROUP, err, "%s or %s must have exactly 1 pod, to lead the group",
                                     role->name, partner->name);
    }
    const char *key = object_annotation(role->template, REQUIRED) ? REQUIRED : PREFERRED;
    return text_is(object_annotation(role->template, key), object_annotation(partner->template, key)) ||
           role_annotation_error(role, key, err, "must be the same for %s, which is in the same group",
                                 partner->name);
}

bool roles_check_topology(const struct roles *roles, struct error *err)
{
    ROLES_EACH (roles, role) {
        if (!check_role(role, err)) {
            return false;
        }
    }
    ROLES_EACH (roles, role) {
        if (object_annotation(role->template, GROUP) && !check_group(roles, role, err)) {
            return false;
        }
    }
    return true;
}

json_t *role_rank_labels(const struct role *role)
{
    json_t *labels = json_object();
    add_rank_labels(labels, &role->ranks);
    const char *written = object_annotation(role->template, ANNOTATION_POD_INDEX_OFFSET);
    json_auto_t *given = written ? parse_at_least(written, 0, NULL) : NULL;
    int64_t offset = jx_int(given, "", role->ranks.first_index);
    jx_set(labels, "podIndexOffset", offset ? json_integer(offset) : NULL);
    return labels;
}

json_t *job_rank_labels(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup)
{
    AUTO_ROLES roles = {0};
    if (!job_roles(kind, job, lookup, &roles, NULL)) {
        return NULL;
    }
    json_t *by_set = json_object();
    ROLES_EACH (&roles, role) {
        json_object_set_new(by_set, role->name, role_rank_labels(role));
    }
    return by_set;
}
