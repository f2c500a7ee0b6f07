#include "manager/hyperjob/parts/variables.h"

#include <inttypes.h>

void variables_add(json_t *variables, const char *name, json_t *value)
{
    json_array_append_new(variables, json_pack("{ss so}", "name", name, "value", value));
}

void variables_add_number(json_t *variables, const char *name, int64_t number)
{
    variables_add(variables, name, jx_textf("%" PRId64, number));
}

void variables_add_field(json_t *variables, const char *name, const char *field_path)
{
    json_array_append_new(variables, json_pack("{ss s{s{ss}}}", "name", name, "valueFrom", "fieldRef",
                                               "fieldPath", field_path));
}

void variables_give(const json_t *variables, json_t *container)
{
    json_t *env = json_array();
    JX_EACH (variables, variable) {
        if (!jx_find(jx_get(container, "env"), "name", jx_str(variable, "name"))) {
            json_array_append_new(env, jx_clone(variable));
        }
    }
    json_array_extend(env, jx_get(container, "env"));
    jx_set(container, "env", env);
}
