/* The labels and annotations by which users steer a job. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/split.h"
#include "manager/webhook/admission/job.h"

static bool is_positive(const char *value)
{
    int64_t number = 0;
    return text_to_int(value, &number) && number > 0 && number <= INT32_MAX;
}

static bool is_boolean(const char *value)
{
    return text_is(value, "true") || text_is(value, "false");
}

static bool is_lost_policy(const char *value)
{
    return text_is(value, "Move") || text_is(value, "Wait") || text_is(value, "Fence");
}

static bool is_restart_policy(const char *value)
{
    return text_is(value, "Together") || text_is(value, "Alone");
}

static bool is_shared(const char *value)
{
    return text_is(value, "Shared");
}

static bool is_split(const char *value)
{
    return text_is(value, SPLIT_INDEXES);
}

static bool is_list_of(const char *value, bool (*valid)(const char *))
{
    json_auto_t *items = jx_split(value);
    JX_EACH (items, item) {
        if (!valid(json_string_value(item))) {
            return false;
        }
    }
    return json_array_size(items) > 0;
}

static bool is_name_list(const char *value)
{
    return is_list_of(value, text_is_dns_subdomain);
}

static bool is_gate_list(const char *value)
{
    return is_list_of(value, text_is_qualified_name);
}

static const struct mark {
    const char *key;
    bool is_label;
    bool for_workers;                 /* It means nothing to a job that runs on the manager. */
    bool (*valid)(const char *value); /* NULL if it is checked elsewhere. */
    const char *rule;
} marks[] = {
    {LABEL_QUEUE, true, false, text_is_dns_subdomain, "the name of a LocalQueue"},
    {LABEL_PRIORITY_CLASS, true, false, text_is_dns_subdomain, "the name of a WorkloadPriorityClass"},
    {LABEL_MAX_EXEC_TIME, true, false, is_positive, "a whole number of seconds above 0"},
    {KEY_PREBUILT_WORKLOAD, true, false, text_is_dns_subdomain, "the name of a Workload"},
    {KEY_PREBUILT_WORKLOAD, false, false, text_is_dns_subdomain, "the name of a Workload"},
    {ANNOTATION_GATED_BY, false, false, is_gate_list, "names such as example.com/gate, with commas between"},
    {ANNOTATION_CLUSTERS, false, true, is_name_list, "names of MultiKueueClusters, with commas between"},
    {ANNOTATION_ON_WORKER_LOST, false, true, is_lost_policy, "Move, Wait or Fence"},
    {ANNOTATION_VOLUMES, false, true, is_shared, "Shared"},
    {ANNOTATION_SPLIT, false, true, is_split, SPLIT_INDEXES},
    {ANNOTATION_BATCHES},
    {ANNOTATION_COPY_DEPENDENCIES, false, true, is_boolean, "\"true\" or \"false\""},
    {ANNOTATION_GANG_SCHEDULER, false, true},
    {ANNOTATION_ONCE_TASKS},
    {ANNOTATION_RESTART, false, false, is_restart_policy, "Together or Alone"},
    {ANNOTATION_PARTS},
    {ANNOTATION_STARTED},
    {ANNOTATION_MANIFEST},
    {ANNOTATION_SUBMITTER},
    {ANNOTATION_DEPENDENCIES},
};

static const struct mark *find_mark(const char *key, bool is_label)
{
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (marks[i].is_label == is_label && text_is(marks[i].key, key)) {
            return &marks[i];
        }
    }
    return NULL;
}

static void warn_of_names(struct admission *admission, const struct route *route, const char *key,
                          const char *value)
{
    if (text_is(key, LABEL_PRIORITY_CLASS) &&
        !catalog_get(admission->catalog, CATALOG_WORKLOAD_PRIORITY, NULL, value)) {
        admission_warn(admission, "WorkloadPriorityClass \"%s\" does not exist, so the job waits for it",
                       value);
    }
    json_auto_t *pinned = jx_split(text_is(key, ANNOTATION_CLUSTERS) && route->workers ? value : NULL);
    JX_EACH (pinned, name) {
        if (!jx_has(route->workers, json_string_value(name))) {
            admission_warn(admission,
                           ANNOTATION_CLUSTERS ": %s is not a worker of this queue, and is never used",
                           json_string_value(name));
        }
    }
}

static bool check_marks(struct admission *admission, const json_t *old, const struct route *route,
                        bool labels, struct error *err)
{
    const char *path = labels ? "metadata.labels" : "metadata.annotations";
    JX_EACH_KEY (jx_get(admission->object, path), key, entry) {
        if (json_equal(entry, json_object_get(jx_get(old, path), key))) {
            continue;
        }
        const char *value = text_or(json_string_value(entry), "");
        const struct mark *mark = find_mark(key, labels);
        if (mark && mark->valid && !mark->valid(value)) {
            return error_set(err, ERROR_INVALID, "%s[%s]: must be %s, not \"%.80s\"", path, key, mark->rule,
                             value);
        }
        if (mark && mark->for_workers && route->checks_known && !route->dispatch_check) {
            admission_warn(admission, "%s has no effect, because this queue runs its jobs on the manager",
                           key);
        } else if (mark) {
            warn_of_names(admission, route, key, value);
        } else if (find_mark(key, !labels)) {
            admission_warn(admission, "%s has no effect here: it belongs in metadata.%s", key,
                           labels ? "annotations" : "labels");
        } else if (!labels && text_starts(key, "davit.dev/")) {
            admission_warn(admission, "%s has no effect: Davit reads no such annotation on a job", key);
        }
    }
    return true;
}

bool admit_job_marks(struct admission *admission, const json_t *old, const struct route *route,
                     struct error *err)
{
    return check_marks(admission, old, route, true, err) && check_marks(admission, old, route, false, err);
}
