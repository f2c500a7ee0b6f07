#include "common/kube/framing.h"

#include <string.h>

#include "common/kube/link.h"

struct span {
    const char *text;
    size_t length;
};

static inline void nest(struct nesting *nesting, char byte)
{
    if (nesting->in_string) {
        nesting->in_string = nesting->escaped || byte != '"';
        nesting->escaped = !nesting->escaped && byte == '\\';
    } else if (byte == '"') {
        nesting->in_string = true;
    } else if (byte == '{' || byte == '[') {
        nesting->depth++;
    } else if ((byte == '}' || byte == ']') && nesting->depth) {
        nesting->depth--;
    }
}

/* The text of one member of an object; empty if it has none. */
static struct span member(struct span object, const char *name)
{
    struct nesting nesting = {0};
    size_t name_length = strlen(name);
    size_t string_at = 0;
    size_t value_at = 0;
    for (size_t i = 0; i < object.length; i++) {
        char byte = object.text[i];
        if (nesting.depth == 1 && !nesting.in_string) {
            if (value_at && (byte == ',' || byte == '}')) {
                return (struct span){object.text + value_at, i - value_at};
            }
            if (byte == '"') {
                string_at = i + 1;
            } else if (byte == ':' && i - string_at > name_length &&
                       object.text[string_at + name_length] == '"' &&
                       memcmp(object.text + string_at, name, name_length) == 0) {
                value_at = i + 1;
            }
        }
        nest(&nesting, byte);
    }
    return (struct span){"", 0};
}

static json_t *parse_member(struct span object, const char *name)
{
    struct span value = member(object, name);
    return json_loadb(value.text, value.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static json_t *salvage(struct span object)
{
    static const char *const fields[] = {"name",   "namespace",       "uid",         "resourceVersion",
                                         "labels", "ownerReferences", "annotations", "deletionTimestamp"};
    json_t *stub = json_object();
    jx_set(stub, "apiVersion", parse_member(object, "apiVersion"));
    jx_set(stub, "kind", parse_member(object, "kind"));
    struct span metadata = member(object, "metadata");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        jx_set(jx_object(stub, "metadata"), fields[i], parse_member(metadata, fields[i]));
    }
    return stub;
}

static void read_object(struct span text, enum frame_type type, struct frame *frame)
{
    frame->type = type;
    frame->object = kube_parse(text.text, text.length, &frame->err);
    if (!frame->object) {
        frame->object = salvage(text);
        frame->type = type == FRAME_PUT ? FRAME_UNREADABLE : type;
    }
    if (!jx_str(frame->object, type == FRAME_BOOKMARK ? "metadata.resourceVersion" : "metadata.name")) {
        frame->type = FRAME_ERROR;
        error_set(&frame->err, ERROR_INVALID, "the server sent something that is not a Kubernetes object");
    }
}

static void read_event(struct span line, struct frame *frame)
{
    json_auto_t *type = parse_member(line, "type");
    const char *name = json_string_value(type);
    struct span object = member(line, "object");
    if (text_is(name, "ADDED") || text_is(name, "MODIFIED")) {
        read_object(object, FRAME_PUT, frame);
    } else if (text_is(name, "DELETED")) {
        read_object(object, FRAME_DELETE, frame);
    } else if (text_is(name, "BOOKMARK")) {
        read_object(object, FRAME_BOOKMARK, frame);
    } else if (text_is(name, "ERROR")) {
        frame->type = FRAME_ERROR;
        frame->object = jx_parse(object.text, object.length, NULL);
        status_error(&frame->err, (int)jx_int(frame->object, "code", 500), object.text, object.length);
    } else {
        frame->type = FRAME_ERROR;
        error_set(&frame->err, ERROR_INVALID, "the server sent something that is not a watch event");
    }
}

/* These two return the bytes used. */
static size_t feed_watch(struct framer *framer, struct span input, struct frame *frame)
{
    const char *end = memchr(input.text, '\n', input.length);
    size_t used = end ? (size_t)(end - input.text) + 1 : input.length;
    buffer_add(&framer->piece, input.text, used);
    if (end) {
        AUTO_BUFFER line = framer->piece;
        framer->piece = (struct buffer){0};
        if (strspn(line.data, " \r\n") < line.length) {
            read_event((struct span){line.data, line.length}, frame);
        }
    }
    return used;
}

static void read_item(struct framer *framer, struct frame *frame)
{
    if (!framer->type) {
        struct span envelope = {framer->envelope.data, framer->envelope.length};
        json_auto_t *list_kind = parse_member(envelope, "kind");
        const char *kind = json_string_value(list_kind);
        framer->type = json_pack("{so* so*}", "apiVersion", parse_member(envelope, "apiVersion"), "kind",
                                 text_ends(kind, "List") ? json_stringn(kind, strlen(kind) - 4) : NULL);
    }
    read_object((struct span){framer->piece.data, framer->piece.length}, FRAME_PUT, frame);
    json_object_update_missing(frame->object, framer->type);
    framer->piece.length = 0;
}

/* An item is an object directly inside the list's one array. */
static size_t feed_list(struct framer *framer, struct span input, struct frame *frame)
{
    struct nesting *nesting = &framer->nesting;
    size_t used = 0;
    while (!framer->in_item && used < input.length) {
        char byte = input.text[used];
        if (!nesting->in_string && nesting->depth == 1) {
            framer->in_array = byte == '[';
        }
        bool between_items = framer->in_array && nesting->depth == 2 && !nesting->in_string;
        framer->in_item = between_items && byte == '{';
        if (!framer->in_item) {
            buffer_add(&framer->envelope, &byte, !between_items || !strchr(", \r\n\t", byte));
            nest(nesting, byte);
            used++;
        }
    }
    size_t start = used;
    while (framer->in_item && used < input.length) {
        nest(nesting, input.text[used++]);
        framer->in_item = nesting->depth > 2;
    }
    buffer_add(&framer->piece, input.text + start, used - start);
    if (!framer->in_item && framer->piece.length) {
        read_item(framer, frame);
    }
    return used;
}

void framer_next(struct framer *framer, const char **data, size_t *length, struct frame *frame)
{
    frame->type = FRAME_NONE;
    frame->object = NULL;
    while (*length && frame->type == FRAME_NONE) {
        size_t used =
            (framer->is_list ? feed_list : feed_watch)(framer, (struct span){*data, *length}, frame);
        *data += used;
        *length -= used;
        if (framer->piece.length > FRAME_MAX_BYTES || framer->envelope.length > FRAME_MAX_BYTES) {
            frame->type = FRAME_ERROR;
            error_set(&frame->err, ERROR_INVALID, "the server sent an object larger than 16 MiB");
        }
    }
}

json_t *framer_list_metadata(const struct framer *framer, struct error *err)
{
    json_auto_t *list = jx_parse(buffer_text(&framer->envelope), framer->envelope.length, NULL);
    if (!jx_get(list, "items") || !*text_or(jx_str(list, "metadata.resourceVersion"), "")) {
        error_set(err, ERROR_INVALID, "the server's answer is not a whole Kubernetes list");
        return NULL;
    }
    return jx_ref(jx_get(list, "metadata"));
}

void framer_clear(struct framer *framer)
{
    buffer_free(&framer->piece);
    buffer_free(&framer->envelope);
    json_decref(framer->type);
    *framer = (struct framer){0};
}
