/* A row of the table of resources, from which routing, discovery and OpenAPI follow. */
#pragma once

#include <stdbool.h>

struct view_request;

struct resource {
    const char *api_version;
    const char *name; /* PLURAL or PLURAL/SUBRESOURCE. */
    const char *kind;
    bool namespaced;
    void (*get)(struct view_request *request);
    void (*list)(struct view_request *request);
    const char *about;
    bool is_text; /* It answers with plain text, not with its kind. */
    bool reaches; /* It leads to a Pod's subresource of the same name; see reach_path.h. */
};
