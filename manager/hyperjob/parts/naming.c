#include "manager/hyperjob/parts/naming.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/object.h"

enum {
    NAME_LIMIT = 63
};

int64_t naming_most_parts(const json_t *job)
{
    int64_t replicas = MIN(jx_int(job, "replicas", 1), HYPERJOB_MAX_PARTS);
    return replicas > 0 && jx_is(job, "splitPolicy.mode", "auto") ? HYPERJOB_MAX_AUTO_PARTS : replicas;
}

/* Returns whoever has the name already. Otherwise takes it, if `job` is given. */
static const char *claim(json_t *taken, const char *kind, const char *name, const json_t *job)
{
    AUTO_FREE char *key = xasprintf("%s/%s", kind, name);
    const char *holder = json_string_value(json_object_get(taken, key));
    if (!holder && job) {
        json_object_set(taken, key, jx_get(job, "name"));
    }
    return holder;
}

/* Goes through an object's names, taking them or only looking. The first clash is put in err. */
static bool walk_names(const json_t *object, json_t *taken, bool take, struct error *err)
{
    JX_EACH (jx_get(object, "spec.replicatedJobs"), job) {
        const char *job_name = text_or(jx_str(job, "name"), "");
        for (int index = 0; index < naming_most_parts(job); index++) {
            AUTO_FREE char *part = xasprintf("%s-%s-%d", object_name(object), job_name, index);
            AUTO_FREE char *name = xstrdup(part);
            const char *holder = claim(taken, "part", name, take ? job : NULL);
            JX_EACH (jx_get(job, "templateSpec.tasks"), task) {
                if (!holder) {
                    free(name);
                    name = xasprintf("%s-%s", part, text_or(jx_str(task, "name"), ""));
                    holder = claim(taken, "task", name, take ? job : NULL);
                }
            }
            if (holder) {
                return error_set(
                    err, ERROR_INVALID,
                    "spec.replicatedJobs: \"%s\" would make a job named %s, and so would \"%s\" of "
                    "HyperJob %s; rename one of them",
                    holder, name, job_name, object_name(object));
            }
        }
    }
    return true;
}

static bool check_length(const struct hyperjob *hyperjob, const struct replicated_job *job, struct error *err)
{
    for (size_t i = 0; i < job->task_count && job->most_parts > 0; i++) {
        const struct task *task = &job->tasks[i];
        int64_t pods = task->replicas;
        if (task == job->stretched) {
            pods = job->mode == SPLIT_AUTO ? split_most_pods(&job->shape, 1, job->most_parts)
                                           : MAX(split_share(&job->shape, job->replicas, 0),
                                                 split_share(&job->shape, job->replicas, job->replicas > 1));
        }
        /* Volcano checks the name with the task's position in place of the pod's index. */
        AUTO_FREE char *longest = xasprintf("%s-%s-%d-%s-%d", hyperjob->name, job->name, job->most_parts - 1,
                                            task->name, (int)MAX(pods - 1, (int64_t)i));
        if (strlen(longest) > NAME_LIMIT) {
            return error_set(err, ERROR_INVALID,
                             "the pod name %s would be longer than %d characters; shorten the names of the "
                             "HyperJob, its replicatedJob or its task by %zu in all",
                             longest, NAME_LIMIT, strlen(longest) - NAME_LIMIT);
        }
    }
    return true;
}

bool naming_check(const struct hyperjob *hyperjob, struct error *err)
{
    if (!text_is_dns_label(hyperjob->name)) {
        return error_set(
            err, ERROR_INVALID,
            "metadata.name: becomes part of pods' host names, so it must be at most %d lower-case "
            "letters, digits and '-'",
            NAME_LIMIT);
    }
    for (size_t i = 0; i < hyperjob->job_count; i++) {
        if (!check_length(hyperjob, &hyperjob->jobs[i], err)) {
            return false;
        }
    }
    json_auto_t *taken = json_object();
    JX_EACH (jx_get(hyperjob->object, "spec.replicatedJobs"), job) {
        /* Until it is split it goes by a name without an index. */
        if (jx_is(job, "splitPolicy.mode", "auto")) {
            AUTO_FREE char *name = xasprintf("%s-%s", hyperjob->name, jx_str(job, "name"));
            claim(taken, "part", name, job);
        }
    }
    return walk_names(hyperjob->object, taken, true, err);
}

bool naming_check_against(const struct hyperjob *hyperjob, const json_t *other, struct error *err)
{
    const char *name = object_name(other);
    if (text_is(name, hyperjob->name) ||
        (!text_starts(name, hyperjob->name) && !text_starts(hyperjob->name, name))) {
        return true;
    }
    json_auto_t *taken = json_object();
    return walk_names(hyperjob->object, taken, true, err) && walk_names(other, taken, false, err);
}

void naming_trim(json_t *object)
{
    json_t *jobs = json_array();
    JX_EACH (jx_get(object, "spec.replicatedJobs"), job) {
        json_t *tasks = json_array();
        JX_EACH (jx_get(job, "templateSpec.tasks"), task) {
            json_array_append_new(tasks, json_pack("{sO*}", "name", jx_get(task, "name")));
        }
        json_array_append_new(jobs,
                              json_pack("{sO* sI s{so}}", "name", jx_get(job, "name"), "replicas",
                                        (json_int_t)naming_most_parts(job), "templateSpec", "tasks", tasks));
    }
    jx_set(object, "spec", json_pack("{so}", "replicatedJobs", jobs));
    jx_set(object, "status", NULL);
    jx_set(object, "metadata.annotations", NULL);
}
