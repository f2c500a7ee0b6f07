#include "manager/scheduler/model/affinity.h"

/* A requirement is its operator, LABEL or FIELD, and its key; then VALUE before each value. Each string
 * ends with a NUL. */
enum {
    LABEL = 'l',
    FIELD = 'f',
    VALUE = '=',
    TERM_END = '|',
};

static char operator_of(const json_t *expression)
{
    static const struct {
        const char *name;
        char op;
    } operators[] = {{"In", SELECT_IN},         {"NotIn", SELECT_NOT_IN},
                     {"Exists", SELECT_EXISTS}, {"DoesNotExist", SELECT_ABSENT},
                     {"Gt", SELECT_GREATER},    {"Lt", SELECT_LESS}};
    const char *name = jx_str(expression, "operator");
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (text_is(name, operators[i].name)) {
            return operators[i].op;
        }
    }
    return SELECT_NOTHING;
}

static void add_string(struct buffer *code, char mark, const char *text)
{
    buffer_add(code, &mark, 1);
    buffer_add(code, text, strlen(text) + 1);
}

static void add_requirements(struct buffer *code, const json_t *expressions, char subject)
{
    JX_EACH (expressions, expression) {
        const char *key = text_or(jx_str(expression, "key"), "");
        char op = operator_of(expression);
        if (subject == FIELD && !text_is(key, "metadata.name")) {
            op = SELECT_NOTHING;
        }
        buffer_add(code, &op, 1);
        add_string(code, subject, subject == FIELD ? "" : key);
        JX_EACH (jx_get(expression, "values"), value) {
            if (json_is_string(value)) {
                add_string(code, VALUE, json_string_value(value));
            }
        }
    }
}

struct affinity *affinity_intern(struct affinity **table, struct documents *ids, const json_t *terms)
{
    AUTO_BUFFER code = {0};
    JX_EACH (terms, term) {
        add_requirements(&code, jx_get(term, "matchExpressions"), LABEL);
        add_requirements(&code, jx_get(term, "matchFields"), FIELD);
        buffer_add(&code, &(char){TERM_END}, 1);
    }
    if (!code.data) {
        return NULL;
    }
    struct affinity *affinity = NULL;
    HASH_FIND(hh, *table, code.data, code.length, affinity);
    if (!affinity) {
        affinity = xcalloc(1, sizeof(*affinity) + code.length + 1);
        affinity->id = ++ids->last_id;
        memcpy(affinity->code, code.data, code.length);
        HASH_ADD_KEYPTR(hh, *table, affinity->code, code.length, affinity);
    }
    return affinity_ref(affinity);
}

struct affinity *affinity_ref(struct affinity *affinity)
{
    if (affinity) {
        affinity->refs++;
    }
    return affinity;
}

void affinity_unref(struct affinity **table, struct affinity *affinity)
{
    if (affinity && --affinity->refs == 0) {
        HASH_DEL(*table, affinity);
        free(affinity);
    }
}

const char *requirement_next_value(const char *value)
{
    const char *mark = value + strlen(value) + 1;
    return *mark == VALUE ? mark + 1 : NULL;
}

bool affinity_read(const char **code, struct requirement *requirement)
{
    const char *at = *code;
    if (*at == TERM_END) {
        *code = at + 1;
        return false;
    }
    const char *last = at + 2;
    *requirement = (struct requirement){(enum selector_operator)at[0], at[1] == LABEL ? last : NULL,
                                        requirement_next_value(last)};
    for (const char *value = requirement->first; value; value = requirement_next_value(value)) {
        last = value;
    }
    *code = last + strlen(last) + 1;
    return true;
}

bool requirement_accepts(const struct requirement *requirement, const char *value)
{
    enum selector_operator op = requirement->op;
    if (op == SELECT_IN || op == SELECT_NOT_IN) {
        const char *listed = requirement->first;
        while (listed && !text_is(listed, value)) {
            listed = requirement_next_value(listed);
        }
        return (listed != NULL) == (op == SELECT_IN);
    }
    int64_t number = 0;
    int64_t bound = 0;
    if (op != SELECT_EXISTS && text_to_int(value, &number) && text_to_int(requirement->first, &bound)) {
        return (op == SELECT_GREATER && number > bound) || (op == SELECT_LESS && number < bound);
    }
    return op == SELECT_EXISTS;
}
