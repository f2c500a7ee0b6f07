#include "common/kinds/pattern.h"

#include <ctype.h>
#include <string.h>

#include "common/base/text.h"

enum {
    MAX_PATTERN_BYTES = 256,
    MAX_GROUP_DEPTH = 8,
};

/* Bit i says that what has been read of the pattern can end before the text's byte i. */
__extension__ typedef unsigned __int128 positions;

struct matcher {
    const char *at;
    const char *text;
    size_t length;
    bool any_case;
    bool refused;
};

/* The length of the pattern for one character that starts here; 0 if there is none that is understood. */
static size_t item_length(const char *item)
{
    if (*item == '\\') {
        return item[1] == 'd' || item[1] == 'w' || ispunct((unsigned char)item[1]) ? 2 : 0;
    }
    if (*item == '[') {
        size_t inside = strcspn(item + 1, "[]\\");
        return item[1 + inside] == ']' && inside > (item[1] == '^' ? 1U : 0U) ? inside + 2 : 0;
    }
    return (unsigned char)*item < 0x80 && !strchr("*+?{}", *item);
}

static bool item_lists(const char *item, int c)
{
    if (*item == '\\') {
        return item[1] == 'd' ? isdigit(c) : item[1] == 'w' ? isalnum(c) || c == '_' : item[1] == c;
    }
    if (*item != '[') {
        return *item == '.' || *item == c;
    }
    for (const char *at = item + 1 + (item[1] == '^'); *at != ']'; at++) {
        const char *first = at;
        at += at[1] == '-' && at[2] != ']' ? 2 : 0;
        if (c >= *first && c <= *at) {
            return true;
        }
    }
    return false;
}

static positions match_item(struct matcher *m, positions from)
{
    const char *item = m->at;
    size_t length = item_length(item);
    m->refused |= !length;
    m->at += length;
    positions accepted = 0;
    for (size_t i = 0; length && i < m->length; i++) {
        int c = (unsigned char)m->text[i];
        bool listed =
            m->any_case ? item_lists(item, tolower(c)) || item_lists(item, toupper(c)) : item_lists(item, c);
        accepted |= (positions)(listed != text_starts(item, "[^")) << i;
    }
    positions to = (from & accepted) << 1;
    char repeat = *m->at;
    if (!length || !repeat || !strchr("*+?", repeat)) {
        return to;
    }
    m->at++;
    for (size_t i = 0; repeat != '?' && i < m->length; i++) {
        to |= (to & accepted) << 1;
    }
    return repeat == '+' ? to : to | from;
}

static positions match_choice(struct matcher *m, positions from, int depth)
{
    positions earlier = 0;
    positions now = from;
    m->refused |= depth > MAX_GROUP_DEPTH;
    while (!m->refused && *m->at && *m->at != ')') {
        char c = *m->at;
        m->at += strchr("|^$(", c) != NULL;
        if (c == '|') {
            earlier |= now;
            now = from;
        } else if (c == '^' || c == '$') {
            now &= (positions)1 << (c == '$' ? m->length : 0);
        } else if (c == '(') {
            positions after = match_choice(m, now, depth + 1);
            m->refused |= *m->at != ')';
            bool optional = text_starts(m->at, ")?");
            m->at += m->refused ? 0 : 1 + optional;
            now = optional ? now | after : after;
        } else {
            now = match_item(m, now);
        }
    }
    return earlier | now;
}

static bool run(const char *pattern, const char *text, bool *understood)
{
    bool any_case = text_starts(pattern, "(?i)");
    struct matcher m = {pattern + (any_case ? strlen("(?i)") : 0), text, strlen(text), any_case};
    m.refused = m.length > PATTERN_MAX_TEXT || strlen(pattern) > MAX_PATTERN_BYTES;
    positions ends = m.refused ? 0 : match_choice(&m, ~(positions)0 >> (PATTERN_MAX_TEXT - m.length), 0);
    *understood = !m.refused && !*m.at;
    return *understood && ends != 0;
}

bool pattern_is_understood(const char *pattern)
{
    bool understood = false;
    run(pattern, "", &understood);
    return understood;
}

bool pattern_matches(const char *pattern, const char *text)
{
    bool understood = false;
    return run(pattern, text, &understood);
}
