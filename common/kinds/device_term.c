#include "common/kinds/device_term.h"

#include <ctype.h>
#include <string.h>

#include "common/base/text.h"
#include "common/kinds/pattern.h"

enum {
    MAX_DEPTH = 16,
    MAX_TERMS = 128, /* Each is tried on every device of a cluster. */
};

struct parser {
    const char *at;
    int terms;
};

void device_term_free(struct device_term *term)
{
    while (term) {
        struct device_term *next = term->next;
        device_term_free(term->first);
        free(term->key);
        free(term->constant);
        free(term);
        term = next;
    }
}

static struct device_term *term_new(struct parser *p, enum term_kind kind)
{
    struct device_term *term = NEW(struct device_term);
    term->kind = kind;
    p->terms++;
    return term;
}

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool sees(struct parser *p, const char *token)
{
    p->at += strspn(p->at, " \t\r\n");
    while (text_starts(p->at, "//")) {
        p->at += strcspn(p->at, "\n");
        p->at += strspn(p->at, " \t\r\n");
    }
    return text_starts(p->at, token) && !(is_word(*token) && is_word(p->at[strlen(token)]));
}

static bool takes(struct parser *p, const char *token)
{
    bool seen = sees(p, token);
    p->at += seen ? strlen(token) : 0;
    return seen;
}

/* Takes nothing unless it is all there. */
static bool takes_call(struct parser *p, const char *method)
{
    const char *start = p->at;
    if (takes(p, ".") && takes(p, method) && takes(p, "(")) {
        return true;
    }
    p->at = start;
    return false;
}

static bool read_string(struct parser *p, struct buffer *text)
{
    bool raw = sees(p, "r'") || text_starts(p->at, "r'") || text_starts(p->at, "r\"");
    char quote = p->at[raw];
    if (quote != '\'' && quote != '"') {
        return false;
    }
    for (p->at += raw + 1; *p->at != quote; p->at++) {
        bool escaped = !raw && *p->at == '\\';
        p->at += escaped;
        if (!*p->at || (escaped && !strchr("\\'\"", *p->at))) {
            return false;
        }
        buffer_add(text, p->at, 1);
    }
    p->at++;
    return true;
}

/* A new typed text, or NULL. */
static char *read_constant(struct parser *p)
{
    AUTO_BUFFER text = {0};
    bool truth = takes(p, "true");
    if (truth || takes(p, "false")) {
        return xstrdup(truth ? "btrue" : "bfalse");
    }
    size_t sign = *p->at == '-';
    size_t digits = strspn(p->at + sign, "0123456789");
    if (digits) {
        buffer_printf(&text, "i%.*s", (int)(sign + digits), p->at);
        p->at += sign + digits;
        return buffer_take(&text);
    }
    const char *type = takes(p, "quantity") ? "q" : takes(p, "semver") ? "v" : "s";
    buffer_add(&text, type, 1);
    bool read =
        *type == 's' ? read_string(p, &text) : takes(p, "(") && read_string(p, &text) && takes(p, ")");
    return read ? buffer_take(&text) : NULL;
}

/* Either .name or ['name']. */
static bool read_member(struct parser *p, struct buffer *key)
{
    buffer_add(key, "/", 1);
    if (takes(p, "[")) {
        return read_string(p, key) && takes(p, "]");
    }
    if (!takes(p, ".") || !sees(p, "") || !is_word(*p->at)) {
        return false;
    }
    for (; is_word(*p->at); p->at++) {
        buffer_add(key, p->at, 1);
    }
    return true;
}

/* With a name, which stood before "in", only the domain follows. */
static bool read_key(struct parser *p, struct device_term *term, const char *name)
{
    AUTO_BUFFER key = {0};
    if (!takes(p, "device") || !takes(p, ".")) {
        return false;
    }
    if (!name && takes(p, "driver")) {
        term->key = xstrdup("driver=");
        return true;
    }
    const char *map = takes(p, "attributes") ? "attributes" : takes(p, "capacity") ? "capacity" : NULL;
    buffer_printf(&key, "%s", text_or(map, ""));
    if (!map || !read_member(p, &key) || (!name && !read_member(p, &key))) {
        return false;
    }
    term->key = xasprintf("%s%s%s=", key.data, name ? "/" : "", text_or(name, ""));
    return true;
}

static unsigned read_comparison(struct parser *p)
{
    static const struct {
        const char *token;
        unsigned orders;
    } operators[] = {{"==", ORDER_SAME},
                     {"!=", ORDER_LESS | ORDER_MORE},
                     {"<=", ORDER_LESS | ORDER_SAME},
                     {">=", ORDER_MORE | ORDER_SAME},
                     {"<", ORDER_LESS},
                     {">", ORDER_MORE}};
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (takes(p, operators[i].token)) {
            return operators[i].orders;
        }
    }
    return 0;
}

static bool read_argument(struct parser *p, struct device_term *term)
{
    term->constant = read_constant(p);
    return term->constant && takes(p, ")");
}

static bool read_list(struct parser *p, struct device_term *term)
{
    term->kind = TERM_ANY;
    do {
        struct device_term *item = term_new(p, TERM_COMPARES);
        *item = (struct device_term){TERM_COMPARES, NULL,       term->first,     xstrdup(term->key),
                                     term->recase,  ORDER_SAME, read_constant(p)};
        term->first = item;
    } while (term->first->constant && p->terms <= MAX_TERMS && takes(p, ","));
    return term->first->constant && takes(p, "]");
}

/* What follows a key. */
static bool read_test(struct parser *p, struct device_term *term)
{
    static const struct {
        const char *name;
        enum term_kind kind;
        unsigned orders;
    } methods[] = {{"matches", TERM_MATCHES},
                   {"contains", TERM_CONTAINS},
                   {"startsWith", TERM_STARTS},
                   {"endsWith", TERM_ENDS},
                   {"isLessThan", TERM_COMPARES, ORDER_LESS},
                   {"isGreaterThan", TERM_COMPARES, ORDER_MORE}};
    term->recase = takes_call(p, "lowerAscii") ? tolower : takes_call(p, "upperAscii") ? toupper : NULL;
    if (term->recase && !takes(p, ")")) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (takes_call(p, methods[i].name)) {
            term->kind = methods[i].kind;
            term->orders = methods[i].orders;
            return read_argument(p, term) &&
                   (term->kind != TERM_MATCHES || pattern_is_understood(term->constant + 1));
        }
    }
    if (takes_call(p, "compareTo")) {
        term->orders = read_argument(p, term) ? read_comparison(p) : 0;
        return term->orders && takes(p, "0");
    }
    if (takes(p, "in")) {
        return takes(p, "[") && read_list(p, term);
    }
    term->orders = read_comparison(p);
    term->constant = term->orders ? read_constant(p) : xstrdup("btrue");
    term->orders = term->orders ? term->orders : ORDER_SAME;
    return term->constant != NULL;
}

static bool read_leaf(struct parser *p, struct device_term *term)
{
    if (takes(p, "has")) {
        term->kind = TERM_HAS;
        return takes(p, "(") && read_key(p, term, NULL) && takes(p, ")");
    }
    if (sees(p, "device")) {
        return read_key(p, term, NULL) && read_test(p, term);
    }
    term->constant = read_constant(p);
    if (!term->constant) {
        return false;
    }
    if (takes(p, "in")) {
        term->kind = TERM_HAS;
        return read_key(p, term, term->constant + 1);
    }
    unsigned orders = read_comparison(p);
    if (!orders) {
        term->kind = text_is(term->constant, "btrue") ? TERM_ALL : TERM_ANY;
        return *term->constant == 'b';
    }
    term->orders = (orders & ORDER_SAME) | (orders & ORDER_LESS ? ORDER_MORE : 0) |
                   (orders & ORDER_MORE ? ORDER_LESS : 0);
    return read_key(p, term, NULL);
}

static bool at_end_of_level(struct parser *p)
{
    return sees(p, ")") || !*p->at;
}

static bool at_end_of_term(struct parser *p)
{
    return at_end_of_level(p) || sees(p, "&&") || sees(p, "||") || sees(p, "?");
}

static void skip_string(struct parser *p, bool raw)
{
    size_t quotes = text_starts(p->at, "'''") || text_starts(p->at, "\"\"\"") ? 3 : 1;
    const char *opening = p->at;
    for (p->at += quotes; *p->at && strncmp(p->at, opening, quotes) != 0; p->at++) {
        p->at += !raw && *p->at == '\\' && p->at[1];
    }
    p->at += *p->at ? quotes : 0;
}

static struct device_term *skip_until(struct parser *p, bool (*ends)(struct parser *p))
{
    size_t open = 0;
    bool raw = false;
    while ((!ends(p) || open) && *p->at) {
        char c = *p->at;
        if (c == '\'' || c == '"') {
            skip_string(p, raw);
        } else {
            open += strchr("([{", c) != NULL;
            open -= open && strchr(")]}", c);
            p->at++;
        }
        raw = c == 'r' || c == 'R';
    }
    return term_new(p, TERM_UNKNOWN);
}

static struct device_term *parse_level(struct parser *p, int depth);

static struct device_term *parse_term(struct parser *p, int depth)
{
    const char *start = p->at;
    struct device_term *term = term_new(p, TERM_COMPARES);
    bool read = depth < MAX_DEPTH && p->terms <= MAX_TERMS;
    if (read && takes(p, "!")) {
        *term = (struct device_term){TERM_NOT, parse_term(p, depth + 1)};
    } else if (read && takes(p, "(")) {
        free(term);
        term = parse_level(p, depth + 1);
        read = takes(p, ")");
    } else {
        read = read && read_leaf(p, term);
    }
    if (read && at_end_of_term(p)) {
        return term;
    }
    device_term_free(term);
    p->at = start;
    return skip_until(p, at_end_of_term);
}

static struct device_term *parse_chain(struct parser *p, enum term_kind kind, int depth)
{
    struct device_term *chain = NEW(struct device_term);
    chain->kind = kind;
    struct device_term **last = &chain->first;
    do {
        *last = kind == TERM_ANY ? parse_chain(p, TERM_ALL, depth) : parse_term(p, depth);
        last = &(*last)->next;
    } while (p->terms <= MAX_TERMS && takes(p, kind == TERM_ANY ? "||" : "&&"));
    return chain;
}

/* "?" binds less tightly than "||", so it makes all between the brackets unknown. */
static struct device_term *parse_level(struct parser *p, int depth)
{
    struct device_term *term = parse_chain(p, TERM_ANY, depth);
    if (at_end_of_level(p)) {
        return term;
    }
    device_term_free(term);
    return skip_until(p, at_end_of_level);
}

struct device_term *device_term_parse(const char *expression)
{
    struct parser p = {expression};
    struct device_term *term = parse_level(&p, 0);
    if (!*p.at) {
        return term;
    }
    device_term_free(term);
    return term_new(&p, TERM_UNKNOWN);
}
