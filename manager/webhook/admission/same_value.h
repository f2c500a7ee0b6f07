/* A client with typed structs writes back what it read in other words: it adds empty structs, leaves out
 * empty fields, and spells quantities its own way. */
#pragma once

#include "common/base/jx.h"

/* Quantities compare by amount, and null, "", [] and an object of such are the same as nothing. */
bool same_value_at(const json_t *a, const json_t *b, const char *path);
/* Also takes false and 0 for left out of `sent`. Where the field is a pointer that hides a real edit, so the
 * caller must keep the stored value. */
bool is_retyped(const json_t *stored, const json_t *sent, const char *path);
