#include "common/kinds/device_selector.h"

#include <ctype.h>
#include <string.h>

#include "common/base/quantity.h"
#include "common/kinds/device_term.h"
#include "common/kinds/pattern.h"

struct device_selector {
    struct device_term *root;
    bool exact;
};

/* CEL's logic: a missing attribute is an error, which only a deciding term beside it overrules. */
enum truth {
    TRUTH_NO,
    TRUTH_YES,
    TRUTH_ERROR,
    TRUTH_UNKNOWN,
};

static enum truth truth_of(bool yes)
{
    return yes ? TRUTH_YES : TRUTH_NO;
}

/* False if either has a pre-release part, whose order is not worked out here. */
static bool order_versions(const char *a, const char *b, int *order)
{
    bool plain = a[strcspn(a, "-+")] != '-' && b[strcspn(b, "-+")] != '-';
    for (int part = 0; part < 3 && !*order; part++) {
        char *a_end = NULL;
        char *b_end = NULL;
        unsigned long long left = strtoull(a, &a_end, 10);
        unsigned long long right = strtoull(b, &b_end, 10);
        *order = (left > right) - (left < right);
        a = a_end + (*a_end == '.');
        b = b_end + (*b_end == '.');
    }
    return *order || plain;
}

static bool order_numbers(const char *a, const char *b, int *order)
{
    static const enum quantity_scale scales[] = {QUANTITY_WHOLE, QUANTITY_NANO};
    for (size_t i = 0; i < COUNT_OF(scales) && !*order; i++) {
        int64_t left = 0;
        int64_t right = 0;
        if (!quantity_parse(a, scales[i], &left) || !quantity_parse(b, scales[i], &right)) {
            return false;
        }
        *order = (left > right) - (left < right);
    }
    return true;
}

/* Both start with their type's letter. */
static enum truth compare(const char *value, unsigned accepted, const char *constant)
{
    int order = 0;
    if (*value != *constant) {
        return accepted == ORDER_SAME                  ? TRUTH_NO
               : accepted == (ORDER_LESS | ORDER_MORE) ? TRUTH_YES
                                                       : TRUTH_ERROR;
    }
    if (*value == 's' || *value == 'b') {
        order = strcmp(value, constant);
    } else if (!(*value == 'v' ? order_versions : order_numbers)(value + 1, constant + 1, &order)) {
        return TRUTH_UNKNOWN;
    }
    return truth_of(accepted & (order < 0 ? ORDER_LESS : order > 0 ? ORDER_MORE : ORDER_SAME));
}

static enum truth test_value(const struct device_term *term, const char *value)
{
    if (*value == '?' || strlen(value) > PATTERN_MAX_TEXT) {
        return TRUTH_UNKNOWN;
    }
    if (*value != 's' && (term->recase || term->kind != TERM_COMPARES)) {
        return TRUTH_ERROR;
    }
    char text[PATTERN_MAX_TEXT + 1] = {*value};
    for (size_t i = 1; *value && value[i]; i++) {
        text[i] = (char)(term->recase ? term->recase((unsigned char)value[i]) : value[i]);
    }
    switch (term->kind) {
    case TERM_MATCHES:
        return truth_of(pattern_matches(term->constant + 1, text + 1));
    case TERM_CONTAINS:
        return truth_of(strstr(text + 1, term->constant + 1) != NULL);
    case TERM_STARTS:
        return truth_of(text_starts(text + 1, term->constant + 1));
    case TERM_ENDS:
        return truth_of(text_ends(text + 1, term->constant + 1));
    default:
        return compare(text, term->orders, term->constant);
    }
}

static enum truth judge(const struct device_term *term, const char *const *facts, size_t count)
{
    if (term->kind == TERM_UNKNOWN) {
        return TRUTH_UNKNOWN;
    }
    if (term->kind == TERM_NOT) {
        enum truth inner = judge(term->first, facts, count);
        return inner > TRUTH_YES ? inner : truth_of(inner == TRUTH_NO);
    }
    if (term->kind == TERM_ALL || term->kind == TERM_ANY) {
        enum truth deciding = truth_of(term->kind == TERM_ANY);
        enum truth result = truth_of(term->kind == TERM_ALL);
        for (const struct device_term *part = term->first; part; part = part->next) {
            enum truth truth = judge(part, facts, count);
            if (truth == deciding) {
                return deciding;
            }
            result = truth > result ? truth : result;
        }
        return result;
    }
    size_t key_length = strlen(term->key);
    for (size_t i = 0; i < count; i++) {
        if (!strncmp(facts[i], term->key, key_length)) {
            return term->kind == TERM_HAS ? TRUTH_YES : test_value(term, facts[i] + key_length);
        }
    }
    return term->kind == TERM_HAS ? TRUTH_NO : TRUTH_ERROR;
}

static bool is_exact(const struct device_term *term)
{
    for (; term; term = term->next) {
        if (term->kind == TERM_UNKNOWN || !is_exact(term->first)) {
            return false;
        }
    }
    return true;
}

struct device_selector *device_selector_new(const char *expression)
{
    struct device_selector *selector = NEW(struct device_selector);
    selector->root = device_term_parse(text_or(expression, "true"));
    selector->exact = is_exact(selector->root);
    return selector;
}

void device_selector_free(struct device_selector *selector)
{
    if (selector) {
        device_term_free(selector->root);
        free(selector);
    }
}

bool device_selector_is_exact(const struct device_selector *selector)
{
    return selector->exact;
}

bool device_selector_may_match(const struct device_selector *selector, const char *const *facts, size_t count)
{
    enum truth truth = judge(selector->root, facts, count);
    return truth == TRUTH_YES || truth == TRUTH_UNKNOWN;
}

static char *typed_value(const json_t *entry)
{
    static const char *const texts[][2] = {{"string", "s"}, {"version", "v"}, {"value", "q"}};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (jx_str(entry, texts[i][0])) {
            return xasprintf("%s%s", texts[i][1], jx_str(entry, texts[i][0]));
        }
    }
    if (jx_get(entry, "int")) {
        return xasprintf("i%lld", (long long)jx_int(entry, "int", 0));
    }
    return xstrdup(!jx_get(entry, "bool") ? "?" : jx_true(entry, "bool") ? "btrue" : "bfalse");
}

json_t *device_facts(const char *driver, const json_t *device)
{
    static const char *const maps[] = {"attributes", "capacity"};
    json_t *facts = json_pack("[o]", jx_textf("driver=s%s", driver));
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        JX_EACH_KEY (jx_get(device, maps[i]), name, entry) {
            AUTO_FREE char *value = typed_value(entry);
            /* A name without a domain is in the driver's. */
            json_array_append_new(facts, strchr(name, '/')
                                             ? jx_textf("%s/%s=%s", maps[i], name, value)
                                             : jx_textf("%s/%s/%s=%s", maps[i], driver, name, value));
        }
    }
    return facts;
}

char *device_selectors_join(const json_t *selectors)
{
    struct buffer all = {0};
    JX_EACH (selectors, selector) {
        /* The line ends, as a comment in it would. A selector of another kind becomes an unknown term. */
        buffer_join(&all, " && ", "(%s\n)", text_or(jx_str(selector, "cel.expression"), "unknown"));
    }
    return buffer_take(&all);
}
