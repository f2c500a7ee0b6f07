#include "manager/cli/yaml_writer.h"

#include <ctype.h>
#include <string.h>
#include <yaml.h>

/* The emitter quotes what is not well formed, but not what a reader would take for a number, date or flag. */
static bool reads_as_text(const char *text)
{
    AUTO_FREE char *word = xasprintf(" %s ", text);
    return isalpha((unsigned char)*text) && !strcasestr(" y n yes no on off true false null ", word);
}

static int add_text(yaml_document_t *document, const char *text, size_t length)
{
    bool plain = reads_as_text(text) && !memchr(text, '\n', length);
    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)text, (int)length,
                                    plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

static int add_node(yaml_document_t *document, const json_t *value)
{
    if (json_is_string(value)) {
        return add_text(document, json_string_value(value), json_string_length(value));
    }
    if (json_is_array(value)) {
        int sequence = yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
        JX_EACH (value, item) {
            yaml_document_append_sequence_item(document, sequence, add_node(document, item));
        }
        return sequence;
    }
    if (json_is_object(value)) {
        int mapping = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
        JX_EACH_KEY (value, key, member) {
            int name = add_text(document, key, strlen(key));
            yaml_document_append_mapping_pair(document, mapping, name, add_node(document, member));
        }
        return mapping;
    }
    AUTO_FREE char *word = jx_dump(value);
    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)word, -1, YAML_PLAIN_SCALAR_STYLE);
}

static int append(void *buffer, unsigned char *bytes, size_t length)
{
    buffer_add(buffer, (const char *)bytes, length);
    return 1;
}

char *yaml_write(const json_t *value)
{
    struct buffer out = {0};
    yaml_document_t document;
    yaml_emitter_t emitter;
    if (!yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1) || !yaml_emitter_initialize(&emitter)) {
        out_of_memory();
    }
    add_node(&document, value);
    yaml_emitter_set_output(&emitter, append, &out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    if (!yaml_emitter_dump(&emitter, &document)) {
        out_of_memory();
    }
    yaml_emitter_delete(&emitter);
    return buffer_take(&out);
}
