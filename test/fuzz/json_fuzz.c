/* Our ways of reading, writing, copying and packing JSON must give just what jansson gives. */
#include <assert.h>

#include "common/base/packed.h"

static void assert_written_as(const json_t *value, const char *expected)
{
    AUTO_FREE char *text = jx_dump(value);
    assert(text_is(text, expected));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *theirs = json_loadb((const char *)data, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    json_auto_t *ours = jx_parse((const char *)data, size, NULL);
    assert(!ours == !theirs);
    if (!ours) {
        return 0;
    }
    AUTO_FREE char *expected = json_dumps(theirs, JSON_COMPACT | JSON_ENCODE_ANY);
    assert_written_as(ours, expected);
    json_auto_t *clone = jx_clone(ours);
    assert_written_as(clone, expected);
    AUTO_BUFFER bytes = {0};
    packed_write(&bytes, ours);
    json_auto_t *unpacked = packed_read(bytes.data);
    assert_written_as(unpacked, expected);
    return 0;
}
