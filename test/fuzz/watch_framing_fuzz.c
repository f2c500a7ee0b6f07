/* A list or a watch must read the same however its bytes are cut up. */
#include <assert.h>

#include "common/kube/framing.h"

static json_t *read_all(bool is_list, const char *data, size_t size, size_t piece)
{
    json_t *seen = json_array();
    struct framer framer = {.is_list = is_list};
    struct frame frame = {0};
    for (const char *end = data + size; data < end && frame.type != FRAME_ERROR;) {
        size_t length = (size_t)(end - data) < piece ? (size_t)(end - data) : piece;
        framer_next(&framer, &data, &length, &frame);
        if (frame.type != FRAME_NONE) {
            assert(frame.type == FRAME_ERROR || frame.type == FRAME_BOOKMARK ||
                   jx_str(frame.object, "metadata.name"));
            json_array_append_new(seen, json_pack("[i o?]", frame.type, frame.object));
        }
    }
    json_array_append_new(seen, framer_list_metadata(&framer, NULL));
    framer_clear(&framer);
    return seen;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (int is_list = 0; is_list <= 1; is_list++) {
        json_auto_t *whole = read_all(is_list, (const char *)data, size, SIZE_MAX);
        json_auto_t *in_pieces = read_all(is_list, (const char *)data, size, 1 + size % 7);
        assert(json_equal(whole, in_pieces));
    }
    return 0;
}
