/* The pytorch plugin: what torchrun needs for the pods of all parts to form one group. A pod is a node to it.
 */
#pragma once

#include "manager/hyperjob/parts/layout.h"

#define TORCH_POD "{pod}"
#define TORCH_WORKER "{worker}"

bool torch_read(struct plugins *plugins, const json_t *arguments, struct error *err);
bool torch_is_static(const struct plugins *plugins);
bool torch_endpoint_has(const struct plugins *plugins, const char *placeholder);
/* How many of the part's pods join. */
int64_t torch_pods(const struct part *part, const struct plugins *plugins);
/* The part with the first pod that joins, which the endpoint's placeholders stand for; or NULL. */
const struct part *torch_first_part(const struct layout *layout);
/* As plugins_apply(). */
void torch_apply(const struct layout *layout, const struct part *part, const struct part_site *site,
                 const char *index_field, json_t *template);
/* A task that may need a static rank which none of its containers can be given; or NULL. */
const struct task *torch_unranked_task(const struct layout *layout);
