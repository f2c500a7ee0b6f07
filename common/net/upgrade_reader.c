#include "common/net/upgrade_reader.h"

#include <llhttp.h>

struct upgrade_reader {
    llhttp_t parser;
    struct upgrade_answer *answer;
    size_t bytes;
};

static struct upgrade_answer *answer_of(const llhttp_t *parser)
{
    return ((const struct upgrade_reader *)parser->data)->answer;
}

static int on_text(llhttp_t *parser, const char *data, size_t length)
{
    buffer_add(&answer_of(parser)->head, data, length);
    return 0;
}

static int on_name_read(llhttp_t *parser)
{
    return on_text(parser, ": ", 2);
}

static int on_value_read(llhttp_t *parser)
{
    return on_text(parser, "", 1);
}

static int on_body(llhttp_t *parser, const char *data, size_t length)
{
    buffer_add(&answer_of(parser)->body, data, length);
    return 0;
}

static int on_complete(llhttp_t *parser)
{
    answer_of(parser)->status = parser->status_code;
    answer_of(parser)->complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_header_field = on_text,
    .on_header_field_complete = on_name_read,
    .on_header_value = on_text,
    .on_header_value_complete = on_value_read,
    .on_body = on_body,
    .on_message_complete = on_complete,
};

struct upgrade_reader *upgrade_reader_new(struct upgrade_answer *answer)
{
    struct upgrade_reader *reader = NEW(struct upgrade_reader);
    reader->answer = answer;
    llhttp_init(&reader->parser, HTTP_RESPONSE, &settings);
    reader->parser.data = reader;
    return reader;
}

void upgrade_reader_free(struct upgrade_reader *reader)
{
    free(reader);
}

size_t upgrade_reader_feed(struct upgrade_reader *reader, const char *data, size_t length)
{
    llhttp_errno_t result = llhttp_execute(&reader->parser, data, length);
    if (reader->answer->complete) {
        return (size_t)(llhttp_get_error_pos(&reader->parser) - data);
    }
    reader->bytes += length;
    if (result != HPE_OK) {
        reader->answer->problem = "the answer is not valid HTTP/1.1";
    } else if (reader->bytes > UPGRADE_MAX_ANSWER_BYTES) {
        reader->answer->problem = "the answer is too large";
    }
    return length;
}

void upgrade_reader_end(struct upgrade_reader *reader)
{
    (void)llhttp_finish(&reader->parser);
    if (!reader->answer->complete) {
        reader->answer->problem = "the connection closed before the answer came";
    }
}
