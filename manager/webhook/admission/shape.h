/* Checks an object's fields against a table, as a CRD's schema would. */
#pragma once

#include "common/base/jx.h"

enum shape_type {
    SHAPE_TEXT,
    SHAPE_TIME,
    SHAPE_FLAG,
    SHAPE_NUMBER, /* From `min` to INT32_MAX. */
    SHAPE_OBJECT,
    SHAPE_LIST,  /* Of `min` to `max` objects. */
    SHAPE_NAMES, /* A list of at most `max` object names. */
};

/* A table ends with a zeroed row. */
struct field_shape {
    const char *field;
    enum shape_type type;
    bool required;
    int64_t min;
    size_t max;
    const char *choices;              /* For text: "a, b". */
    const struct field_shape *fields; /* Of the object or of each item; NULL for any. */
    const char *unique;               /* The field by which a list's items must differ. */
};

/* Skips fields that `old` has alike. Unknown ones get a warning. `path` is the object's own, for messages. */
bool shape_check(const struct field_shape *shape, const json_t *object, const json_t *old, const char *path,
                 json_t *warnings, struct error *err);
