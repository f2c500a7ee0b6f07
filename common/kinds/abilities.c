/* What a worker's APIs and annotations prove, and what a gang needs of it. */
#include "common/kinds/abilities.h"

#include <stdio.h>
#include <string.h>

#include "common/base/names.h"
#include "common/kinds/hooks.h"

static void add_interest(json_t *apis, const char *api_version, const char *kind, const char *resource,
                         bool watch)
{
    JX_EACH (apis, api) {
        if (jx_is(api, "apiVersion", api_version) && jx_is(api, "resource", resource)) {
            return;
        }
    }
    json_array_append_new(apis, json_pack("{ss ss ss sb}", "apiVersion", api_version, "kind",
                                          text_or(kind, ""), "resource", resource, "watch", watch));
}

json_t *abilities_of_interest(void)
{
    json_t *apis = json_array();
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        add_interest(apis, kind->api_version, kind->name, kind->resource, true);
    }
    add_interest(apis, train_job_kind.api_version, "TrainingRuntime", "trainingruntimes", true);
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        const struct gang_scheduler *scheduler = gang_schedulers_at(i);
        if (scheduler->api_version) {
            add_interest(apis, scheduler->api_version, scheduler->kind, scheduler->resource,
                         scheduler->kind != NULL);
        }
    }
    add_interest(apis, KUEUE_API, "Workload", "workloads", false);
    return apis;
}

/* In an annotation such as "a,b=c": "" for a, "c" for b, else NULL. A new string. */
static char *setting_entry(const json_t *settings, const char *annotation, const char *key)
{
    json_auto_t *entries = jx_split(json_string_value(json_object_get(settings, annotation)));
    JX_EACH (entries, entry) {
        const char *text = json_string_value(entry);
        size_t length = strcspn(text, "=");
        if (length == strlen(key) && text_starts(text, key)) {
            return xstrdup(text + length + (text[length] == '='));
        }
    }
    return NULL;
}

struct gang_choice gang_choice_on(const struct gang_scheduler *scheduler, const json_t *worker_settings)
{
    struct gang_choice choice = {.scheduler = scheduler};
    AUTO_FREE char *own_name = setting_entry(worker_settings, ANNOTATION_GANG_SCHEDULERS, scheduler->name);
    (void)snprintf(choice.scheduler_name, sizeof(choice.scheduler_name), "%s",
                   text_or(own_name, scheduler->scheduler_name));
    return choice;
}

const struct gang_scheduler *gang_of_operator(const struct job_kind *kind, const json_t *worker_settings)
{
    AUTO_FREE char *name = setting_entry(worker_settings, ANNOTATION_OPERATOR_GANGS, kind->name);
    return gang_schedulers_find(name);
}

static char *gang_ability(const struct gang_scheduler *scheduler, const struct job_kind *only_for)
{
    return xasprintf("gang:%s%s%s", scheduler->name, only_for ? "/" : "", only_for ? only_for->name : "");
}

bool gang_offered(const struct gang_scheduler *scheduler, const struct job_kind *kind,
                  const json_t *abilities)
{
    AUTO_FREE char *for_all = gang_ability(scheduler, NULL);
    AUTO_FREE char *for_kind = gang_ability(scheduler, kind);
    return jx_has(abilities, for_all) || jx_has(abilities, for_kind);
}

void needs_add_gang(struct needs *needs, const struct job_kind *kind, const struct gang_wish *wish)
{
    struct need *need = needs_add(needs, "a gang scheduler");
    need->is_gang_scheduler = true;
    AUTO_BUFFER names = {0};
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        const struct gang_scheduler *scheduler = gang_schedulers_at(i);
        if (gang_suits(wish, scheduler)) {
            AUTO_FREE char *for_all = gang_ability(scheduler, NULL);
            AUTO_FREE char *for_kind = gang_ability(scheduler, kind);
            need_allow(need, for_all);
            need_allow(need, for_kind);
            buffer_join(&names, ", ", "%s", scheduler->name);
        }
    }
    free(need->what);
    need->what = wish->scheduler ? xasprintf("the gang scheduler %s", buffer_text(&names))
                                 : xasprintf("a gang scheduler (%s)", buffer_text(&names));
}

static bool is_proven(const struct gang_scheduler *scheduler, const json_t *observed, const json_t *settings)
{
    AUTO_FREE char *ability = gang_ability(scheduler, NULL);
    AUTO_FREE char *stated = setting_entry(settings, ANNOTATION_GANG_SCHEDULERS, scheduler->name);
    if (!scheduler->api_version) {
        return stated || jx_has(observed, ability);
    }
    AUTO_FREE char *api = xasprintf("%s/%s", scheduler->api_version, scheduler->resource);
    /* An annotation cannot stand in for an API in which groups must be created. */
    return jx_has(observed, api) || jx_has(observed, ability) || (stated && !scheduler->kind) ||
           (scheduler->style == GANG_VOLCANO && jx_has(observed, ABILITY_VOLCANO_JOBS));
}

/* An operator that makes groups for one scheduler sends all its pods there, so the worker's other schedulers
 * are offered kind by kind. */
static void offer(json_t *abilities, const struct gang_scheduler *scheduler, const json_t *settings)
{
    json_auto_t *by_kind = json_array();
    bool for_all = true;
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct gang_scheduler *bound = gang_of_operator(kinds_at(i), settings);
        AUTO_FREE char *ability = gang_ability(scheduler, kinds_at(i));
        if (bound && bound != scheduler) {
            for_all = false;
        } else if (!jx_has(by_kind, ability)) {
            json_array_append_new(by_kind, json_string(ability));
        }
    }
    if (for_all) {
        AUTO_FREE char *ability = gang_ability(scheduler, NULL);
        json_array_append_new(abilities, json_string(ability));
    } else {
        json_array_extend(abilities, by_kind);
    }
}

json_t *abilities_derive(const json_t *observed, const json_t *worker_settings)
{
    json_t *abilities = json_array();
    JX_EACH (observed, ability) {
        if (json_is_string(ability) && !text_starts(json_string_value(ability), "gang:")) {
            json_array_append(abilities, ability);
        }
    }
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        if (is_proven(gang_schedulers_at(i), observed, worker_settings)) {
            offer(abilities, gang_schedulers_at(i), worker_settings);
        }
    }
    return abilities;
}
