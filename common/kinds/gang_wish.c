/* Which gang scheduler a job asks for, by Davit's annotation or in its framework's own way. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/hooks.h"

static const struct gang_scheduler *known_as(const char *name)
{
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        const struct gang_scheduler *scheduler = gang_schedulers_at(i);
        if (text_is(scheduler->name, name) || text_is(scheduler->scheduler_name, name)) {
            return scheduler;
        }
    }
    /* KubeRay's word for it. */
    return text_is(name, "scheduler-plugins") ? gang_schedulers_find("coscheduling") : NULL;
}

static bool ask_for(struct gang_wish *wish, const char *name, const char *base, const char *key,
                    struct error *err)
{
    const struct gang_scheduler *scheduler = known_as(name);
    if (!scheduler) {
        AUTO_BUFFER names = {0};
        for (size_t i = 0; i < gang_schedulers_count(); i++) {
            buffer_join(&names, ", ", "%s", gang_schedulers_at(i)->name);
        }
        return field_error(err, base, key,
                           "\"%.80s\" is not a gang scheduler that Davit knows; " ANNOTATION_GANG_SCHEDULER
                           " takes any, %s",
                           name, buffer_text(&names));
    }
    if (wish->scheduler && wish->scheduler != scheduler) {
        return field_error(err, base, key,
                           "names the gang scheduler %s, but the job also asks for %s; keep one",
                           scheduler->name, wish->scheduler->name);
    }
    wish->wanted = true;
    wish->scheduler = scheduler;
    return true;
}

static const char *own_scheduler_name(const struct role *role)
{
    const char *name = text_or(jx_str(role->template, "spec.schedulerName"), NULL);
    return text_is(name, "default-scheduler") ? NULL : name;
}

bool gang_suits(const struct gang_wish *wish, const struct gang_scheduler *scheduler)
{
    return !wish->scheduler || wish->scheduler == scheduler;
}

bool gang_wish_read(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                    const struct roles *roles, struct gang_wish *wish, struct error *err)
{
    const char *asked = object_annotation(job, ANNOTATION_GANG_SCHEDULER);
    wish->wanted |= asked != NULL;
    if (asked && !text_is(asked, "any") &&
        !ask_for(wish, asked, "metadata.annotations[" ANNOTATION_GANG_SCHEDULER "]", "", err)) {
        return false;
    }
    if (kind->hooks->gang_wish) {
        kind->hooks->gang_wish(kind, job, lookup, wish);
    }
    if (wish->name && !ask_for(wish, wish->name, wish->name_field, "", err)) {
        return false;
    }
    ROLES_EACH (roles, role) {
        wish->wanted |= known_as(own_scheduler_name(role)) != NULL;
    }
    /* Any other scheduler is the job's own business, unless Davit would have to replace it. */
    ROLES_EACH (roles, role) {
        const char *name = own_scheduler_name(role);
        if (wish->wanted && name && !text_is(wish->own_group, "coscheduling") &&
            !ask_for(wish, name, role->path, "spec.schedulerName", err)) {
            return false;
        }
    }
    wish->queue = text_or(wish->queue, object_label(job, VOLCANO_QUEUE));
    wish->queue = text_or(wish->queue, object_annotation(job, VOLCANO_QUEUE_ANNOTATION));
    return true;
}
