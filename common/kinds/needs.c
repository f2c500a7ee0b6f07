#include "common/kinds/needs.h"

#include <string.h>

struct need *needs_add(struct needs *needs, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    needs->at = xreallocarray(needs->at, needs->count + 1, sizeof(*needs->at));
    needs->at[needs->count] = (struct need){.what = xvasprintf(format, args)};
    va_end(args);
    return &needs->at[needs->count++];
}

void need_allow(struct need *need, const char *ability)
{
    need->any_of = xreallocarray(need->any_of, need->count + 1, sizeof(char *));
    need->any_of[need->count++] = xstrdup(ability);
}

void needs_extend(struct needs *needs, const struct needs *more)
{
    for (size_t i = 0; more && i < more->count; i++) {
        struct need *need = needs_add(needs, "%s", more->at[i].what);
        need->is_gang_scheduler = more->at[i].is_gang_scheduler;
        for (size_t n = 0; n < more->at[i].count; n++) {
            need_allow(need, more->at[i].any_of[n]);
        }
    }
}

static void need_clear(struct need *need)
{
    for (size_t i = 0; i < need->count; i++) {
        free(need->any_of[i]);
    }
    free(need->any_of);
    free(need->what);
}

void needs_drop_first(struct needs *needs)
{
    need_clear(&needs->at[0]);
    needs->count--;
    memmove(needs->at, needs->at + 1, needs->count * sizeof(*needs->at));
}

void needs_clear(struct needs *needs)
{
    for (size_t i = 0; i < needs->count; i++) {
        need_clear(&needs->at[i]);
    }
    free(needs->at);
    *needs = (struct needs){0};
}

bool need_is_met(const struct need *need, const json_t *abilities)
{
    for (size_t i = 0; i < need->count; i++) {
        if (jx_has(abilities, need->any_of[i])) {
            return true;
        }
    }
    return false;
}

const struct need *needs_unmet(const struct needs *needs, const json_t *abilities)
{
    for (size_t i = 0; i < needs->count; i++) {
        if (!need_is_met(&needs->at[i], abilities)) {
            return &needs->at[i];
        }
    }
    return NULL;
}

bool needs_gang_scheduler(const struct needs *needs)
{
    for (size_t i = 0; i < needs->count; i++) {
        if (needs->at[i].is_gang_scheduler) {
            return true;
        }
    }
    return false;
}

void needs_describe(const struct needs *needs, struct buffer *text)
{
    for (size_t i = 0; i < needs->count; i++) {
        buffer_printf(text, "%s:", needs->at[i].what);
        for (size_t n = 0; n < needs->at[i].count; n++) {
            buffer_printf(text, " %s", needs->at[i].any_of[n]);
        }
        buffer_add(text, "\n", 1);
    }
}
