/* The first byte is the size of the pieces in which the rest arrives. */
#include <assert.h>

#include "common/net/upgrade_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct upgrade_answer answer = {0};
    struct upgrade_reader *reader = upgrade_reader_new(&answer);
    for (size_t at = 1; at < size && !answer.complete && !answer.problem;) {
        size_t piece = size - at <= data[0] ? size - at : data[0] + 1U;
        size_t used = upgrade_reader_feed(reader, (const char *)data + at, piece);
        assert(used <= piece && (used == piece || answer.complete));
        at += used;
    }
    if (!answer.complete && !answer.problem) {
        upgrade_reader_end(reader);
    }
    assert(answer.complete == !answer.problem);
    upgrade_reader_free(reader);
    buffer_free(&answer.head);
    buffer_free(&answer.body);
    return 0;
}
