#include "common/kube/framing.h"

#include <string.h>

#include "common/kube/wire.h"

static void read_object(struct span text, enum frame_type type, struct frame *frame)
{
    frame->type = type;
    frame->object = kube_parse(text.text, text.length, &frame->err);
    if (!frame->object) {
        frame->object = span_salvage(text);
        frame->type = type == FRAME_PUT ? FRAME_UNREADABLE : type;
    }
    if (!jx_str(frame->object, type == FRAME_BOOKMARK ? "metadata.resourceVersion" : "metadata.name")) {
        frame->type = FRAME_ERROR;
        error_set(&frame->err, ERROR_INVALID, "the server sent something that is not a Kubernetes object");
    }
}

static bool read_if_known(const struct framer *framer, struct span line, struct frame *frame)
{
    if (!framer->has_version) {
        return false;
    }
    struct span metadata = span_from_member(span_from_member(line, "object"), "metadata");
    json_auto_t *version = span_parse_member(metadata, "resourceVersion");
    if (!json_string_length(version) || !framer->has_version(framer->arg, json_string_value(version))) {
        return false;
    }
    frame->type = FRAME_BOOKMARK;
    frame->object = json_object();
    jx_set(frame->object, "metadata.resourceVersion", json_incref(version));
    return true;
}

static void read_event(const struct framer *framer, struct span line, struct frame *frame)
{
    json_auto_t *type = span_parse_member(line, "type");
    const char *name = json_string_value(type);
    bool stored = text_is(name, "ADDED") || text_is(name, "MODIFIED");
    if (stored && read_if_known(framer, line, frame)) {
        return;
    }
    struct span object = span_member(line, "object");
    if (stored) {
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
            read_event(framer, (struct span){line.data, line.length}, frame);
        }
    }
    return used;
}

static void read_item(struct framer *framer, struct frame *frame)
{
    if (!framer->type) {
        struct span envelope = {framer->envelope.data, framer->envelope.length};
        json_auto_t *list_kind = span_parse_member(envelope, "kind");
        const char *kind = json_string_value(list_kind);
        framer->type = json_pack("{so* so*}", "apiVersion", span_parse_member(envelope, "apiVersion"), "kind",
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
            nesting_step(nesting, byte);
            used++;
        }
    }
    size_t start = used;
    while (framer->in_item && used < input.length) {
        nesting_step(nesting, input.text[used++]);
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
        struct span input = {*data, *length};
        size_t used = framer->is_list ? feed_list(framer, input, frame) : feed_watch(framer, input, frame);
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
