#include "common/observer/changes.h"

#include <string.h>

#include "common/observer/report.h"

void changes_note(struct changes *changes, const char *key)
{
    map_put(&changes->keys, key, changes);
}

void changes_note_all(struct changes *changes, const struct map *records)
{
    MAP_EACH (records, at) {
        changes_note(changes, at.key);
    }
}

void changes_clear(struct changes *changes)
{
    map_clear(&changes->keys, NULL);
}

bool changes_pending(const struct changes *changes)
{
    return map_size(&changes->keys) > 0;
}

bool changes_write(struct changes *changes, const char *field, record_writer_fn *write, void *arg,
                   struct buffer *report)
{
    if (!changes_pending(changes)) {
        return true;
    }
    buffer_printf(report, ",\"%s\":{", field);
    const char *separator = "";
    MAP_EACH (&changes->keys, at) {
        json_auto_t *key = jx_text(at.key);
        AUTO_FREE char *quoted = jx_dump(key);
        buffer_printf(report, "%s%s:", separator, quoted);
        write(arg, at.key, report);
        map_remove(&changes->keys, at.key);
        separator = ",";
        if (report->length >= REPORT_PAGE_BYTES) {
            break;
        }
    }
    buffer_printf(report, "}");
    return !changes_pending(changes);
}

void write_members(struct buffer *report, const json_t *object)
{
    AUTO_FREE char *text = jx_dump(object);
    buffer_add(report, text + 1, strlen(text) - 2);
}
