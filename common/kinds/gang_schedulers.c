/* The table of gang schedulers: the built-in ones, then those that the operator declares. */
#include "common/kinds/abilities.h"
#include "common/kinds/description.h"
#include "common/kinds/gang.h"

/* In the order in which "any" chooses. */
static const struct gang_scheduler built_in[] = {
    {.name = "volcano",
     .style = GANG_VOLCANO,
     .scheduler_name = "volcano",
     .api_version = "scheduling.volcano.sh/v1beta1",
     .resource = "podgroups",
     .kind = "PodGroup",
     .join_annotation = "scheduling.k8s.io/group-name",
     .size_path = "spec.minMember",
     .resources_path = "spec.minResources"},
    {.name = "coscheduling",
     .style = GANG_COSCHEDULING,
     .scheduler_name = "scheduler-plugins-scheduler",
     .api_version = "scheduling.x-k8s.io/v1alpha1",
     .resource = "podgroups",
     .kind = "PodGroup",
     .join_label = "scheduling.x-k8s.io/pod-group",
     .size_path = "spec.minMember",
     .resources_path = "spec.minResources"},
    {.name = "yunikorn", .style = GANG_YUNIKORN, .scheduler_name = "yunikorn"},
};

static struct gang_scheduler **declared;
static size_t declared_count;

size_t gang_schedulers_count(void)
{
    return COUNT_OF(built_in) + declared_count;
}

const struct gang_scheduler *gang_schedulers_at(size_t index)
{
    return index < COUNT_OF(built_in) ? &built_in[index] : declared[index - COUNT_OF(built_in)];
}

const struct gang_scheduler *gang_schedulers_find(const char *name)
{
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        if (text_is(gang_schedulers_at(i)->name, name)) {
            return gang_schedulers_at(i);
        }
    }
    return NULL;
}

bool gang_schedulers_add(const json_t *description, struct error *err)
{
    static const struct description_field fields[] = {
        {"name", JSON_STRING, true},
        {"schedulerName", JSON_STRING},
        {"apiVersion", JSON_STRING, true},
        {"resource", JSON_STRING, true},
        {"kind", JSON_STRING},
        {"podLabel", JSON_STRING},
        {"podAnnotation", JSON_STRING},
        {"podPath", JSON_STRING},
        {"sizePath", JSON_STRING},
        {"resourcesPath", JSON_STRING},
        {0},
    };
    if (!description_check(description, fields, err)) {
        return false;
    }
    const char *name = jx_str(description, "name");
    if (!text_is_dns_label(name) || text_is(name, "any") || gang_schedulers_find(name)) {
        return error_set(err, ERROR_INVALID, "name: \"%s\" is taken, or is not a DNS label", name);
    }
    bool joins = jx_get(description, "podLabel") || jx_get(description, "podAnnotation") ||
                 jx_get(description, "podPath");
    if (jx_get(description, "kind") && !joins) {
        return error_set(
            err, ERROR_INVALID,
            "kind: pods must be able to name their group; set podLabel, podAnnotation or podPath");
    }
    const json_t *kept = description_keep(description);
    struct gang_scheduler *scheduler = NEW(struct gang_scheduler);
    *scheduler = (struct gang_scheduler){.name = jx_str(kept, "name"),
                                         .style = GANG_DECLARED,
                                         .scheduler_name =
                                             text_or(jx_str(kept, "schedulerName"), jx_str(kept, "name")),
                                         .api_version = jx_str(kept, "apiVersion"),
                                         .resource = jx_str(kept, "resource"),
                                         .kind = jx_str(kept, "kind"),
                                         .join_label = jx_str(kept, "podLabel"),
                                         .join_annotation = jx_str(kept, "podAnnotation"),
                                         .join_path = jx_str(kept, "podPath"),
                                         .size_path = text_or(jx_str(kept, "sizePath"), "spec.minMember"),
                                         .resources_path = jx_str(kept, "resourcesPath")};
    declared = xreallocarray(declared, declared_count + 1, sizeof(struct gang_scheduler *));
    declared[declared_count++] = scheduler;
    return true;
}
