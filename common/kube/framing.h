/* Cuts lists and watches into single objects as their bytes arrive, so that memory stays small and an object
 * that jansson refuses spoils no other. It does no I/O. */
#pragma once

#include "common/base/span.h"
#include "common/controller/kube_api.h"

enum {
    FRAME_MAX_BYTES = 16 << 20 /* Well above what etcd stores. */
};

/* Zeroed, with `is_list` set for a list, before each response. */
struct framer {
    bool is_list;
    struct buffer piece; /* The object or line so far. */
    struct nesting nesting;
    bool in_array;
    bool in_item;
    struct buffer envelope; /* The list without its items. */
    json_t *type;           /* The apiVersion and kind that its items may leave out. */
    /* Optional. A change to a version that the reader has becomes a bookmark. */
    bool (*has_version)(void *arg, const char *version);
    void *arg;
};
void framer_clear(struct framer *framer);

enum frame_type {
    FRAME_NONE, /* More bytes are needed. */
    FRAME_PUT,
    FRAME_UNREADABLE,
    FRAME_DELETE,
    FRAME_BOOKMARK,
    FRAME_ERROR, /* The server reported one, or the bytes make no sense. */
};

struct frame {
    enum frame_type type;
    json_t *object; /* A new reference, or NULL. If the object is unreadable, what could be saved of it. */
    struct error err;
};

/* Consumes bytes until it has a frame, or none are left. */
void framer_next(struct framer *framer, const char **data, size_t *length, struct frame *frame);
/* After a list's last byte: its metadata, as a new reference; NULL if it was cut short or is no list. */
json_t *framer_list_metadata(const struct framer *framer, struct error *err);
