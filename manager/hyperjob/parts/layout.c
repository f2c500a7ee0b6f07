#include "manager/hyperjob/parts/layout.h"

#include <sys/param.h>

#include "common/base/object.h"
#include "manager/hyperjob/parts/torch.h"

static bool adds_up(const struct replicated_job *job, const json_t *split)
{
    int64_t pods = 0;
    JX_EACH (split, share) {
        if (json_integer_value(share) < 1 || json_integer_value(share) > HYPERJOB_MAX_PODS) {
            return false;
        }
        pods += json_integer_value(share);
    }
    size_t parts = json_array_size(split);
    return parts > 0 && parts <= (size_t)job->most_parts && pods == split_pods(&job->shape, (int32_t)parts);
}

static char *part_hash(const struct part *part)
{
    json_auto_t *template = part_outline(part);
    AUTO_FREE char *text = json_dumps(template, JSON_COMPACT | JSON_SORT_KEYS);
    return text_digest(text, 10);
}

static void add_part(struct layout *layout, struct part part)
{
    const char *name = layout->hyperjob->name;
    part.name = part.uncut ? xasprintf("%s-%s", name, part.job->name)
                           : xasprintf("%s-%s-%d", name, part.job->name, part.index);
    layout->parts[layout->count++] = part;
}

static void add_parts(struct layout *layout, const struct replicated_job *job, const json_t *split)
{
    if (job->mode != SPLIT_AUTO || job->replicas == 0) {
        for (int32_t index = 0; index < job->replicas; index++) {
            int32_t pods = job->stretched ? split_share(&job->shape, job->replicas, index) : 0;
            add_part(layout, (struct part){.job = job, .index = index, .stretched_pods = pods});
        }
    } else if (adds_up(job, split)) {
        JX_EACH (split, share) {
            add_part(layout, (struct part){.job = job,
                                           .index = (int32_t)JX_INDEX(share),
                                           .stretched_pods = (int32_t)json_integer_value(share)});
        }
    } else {
        int32_t pods = (int32_t)split_most_pods(&job->shape, 1, job->most_parts);
        add_part(layout, (struct part){.job = job, .uncut = true, .stretched_pods = pods});
    }
}

static enum tie tie_of(const struct layout *layout, const struct part *part)
{
    const struct plugins *plugins = &layout->hyperjob->plugins;
    const char *restart = object_annotation(layout->hyperjob->object, ANNOTATION_RESTART);
    if (text_is(restart, "Alone") || !(text_is(restart, "Together") || torch_pods(part, plugins))) {
        return TIE_NONE;
    }
    /* A static rendezvous waits for the most nodes that it is told of. */
    return layout_minimum(layout) < layout->count && !torch_is_static(plugins) ? TIE_ELASTIC : TIE_RIGID;
}

struct layout layout_without_hashes(const struct hyperjob *hyperjob, const json_t *splits)
{
    size_t most = 1;
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        most += (size_t)hyperjob->jobs[i].most_parts;
    }
    struct layout layout = {.hyperjob = hyperjob, .parts = xcalloc(most, sizeof(struct part))};
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        add_parts(&layout, &hyperjob->jobs[i], json_object_get(splits, hyperjob->jobs[i].name));
    }
    for (size_t i = 0; i < layout.count; i++) {
        layout.parts[i].tie = tie_of(&layout, &layout.parts[i]);
    }
    return layout;
}

struct layout layout_make(const struct hyperjob *hyperjob, const json_t *splits)
{
    struct layout layout = layout_without_hashes(hyperjob, splits);
    for (struct part *part = layout.parts; part < layout.parts + layout.count; part++) {
        bool like_last = part->index > 1 && part[-1].stretched_pods == part->stretched_pods;
        part->hash = like_last ? xstrdup(part[-1].hash) : part_hash(part);
    }
    return layout;
}

void layout_clear(struct layout *layout)
{
    for (size_t i = 0; i < layout->count; i++) {
        free(layout->parts[i].name);
        free(layout->parts[i].hash);
    }
    free(layout->parts);
    *layout = (struct layout){0};
}

const struct part *layout_find(const struct layout *layout, const char *name)
{
    for (size_t i = 0; i < layout->count; i++) {
        if (text_is(layout->parts[i].name, name)) {
            return &layout->parts[i];
        }
    }
    return NULL;
}

size_t layout_minimum(const struct layout *layout)
{
    size_t asked = (size_t)layout->hyperjob->min_available;
    /* An automatic split may give fewer parts than its author expected. */
    return asked ? MIN(asked, layout->count) : layout->count;
}
