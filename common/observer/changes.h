/* The keys of the records that a report has yet to carry, oldest first. A zeroed set is empty. */
#pragma once

#include "common/base/jx.h"
#include "common/base/map.h"

struct changes {
    struct map keys;
};

void changes_note(struct changes *changes, const char *key);
void changes_note_all(struct changes *changes, const struct map *records);
void changes_clear(struct changes *changes);
bool changes_pending(const struct changes *changes);

/* Appends the JSON value that stands for a key. */
typedef void record_writer_fn(void *arg, const char *key, struct buffer *report);
/* Appends `,"field":{...}` with changes until the report is a page long. Returns whether none is left. */
bool changes_write(struct changes *changes, const char *field, record_writer_fn *write, void *arg,
                   struct buffer *report);
/* Appends an object's members without its braces. */
void write_members(struct buffer *report, const json_t *object);
