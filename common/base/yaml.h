/* YAML, and so JSON too, read as kubectl reads it: anchors, merge keys, a byte order mark and CRLF are fine.
 */
#pragma once

#include "common/base/jx.h"

/* The first document that is not empty, or JSON null. Errors give the line and never quote a value. */
json_t *yaml_to_json(const char *text, size_t length, struct error *err);
/* An array of all documents that are not empty. */
json_t *yaml_to_json_all(const char *text, size_t length, struct error *err);
