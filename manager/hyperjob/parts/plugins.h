/* A HyperJob's plugins, which tell each pod about the other parts through its environment. */
#pragma once

#include "common/base/jx.h"

struct layout;
struct part;

/* Strings are borrowed from the spec. */
struct plugins {
    bool env;
    const char *torch_endpoint; /* NULL without the pytorch plugin. */
    const char *torch_backend;
    const char *torch_processes; /* NULL for one per accelerator. */
    json_t *torch_tasks;         /* NULL for all. */
};

/* Where a part's copy goes. */
struct part_site {
    const char *worker;
    const char *first_worker; /* That of torch_first_part(); NULL if it has none. */
};

bool plugins_read(struct plugins *plugins, const json_t *spec, struct error *err);
void plugins_clear(struct plugins *plugins);
bool plugins_used(const struct plugins *plugins);
/* Adds variables to the containers of a part's template. `index_annotation` is where the pods' controller
 * puts their index in their task. A variable that a container sets itself is left alone. */
void plugins_apply(const struct layout *layout, const struct part *part, const struct part_site *site,
                   const char *index_annotation, json_t *template);
