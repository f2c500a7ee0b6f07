/* Checks the shape of what an operator declares in the configuration file. */
#pragma once

#include "common/base/jx.h"

struct description_field {
    const char *name; /* NULL ends a list of them. */
    json_type type;   /* JSON_TRUE for a boolean. */
    bool required;
};

/* Refuses unknown fields too, since a misspelt one would silently change how jobs are counted. */
bool description_check(const json_t *description, const struct description_field *fields, struct error *err);
/* A private copy, kept for the life of the process, with every "...Path" and "...Paths" in jx's form. */
const json_t *description_keep(const json_t *description);
