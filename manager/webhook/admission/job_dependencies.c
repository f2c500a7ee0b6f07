/* Davit reads a job's dependencies with its own rights, so the submitter's are checked here. What
 * passed is recorded on the job, and nothing else is ever copied, whatever a runtime is changed to later. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/dependencies.h"
#include "common/kinds/serving.h"
#include "manager/views/names.h"
#include "manager/webhook/admission/job.h"

enum {
    BEST_EFFORT_MAX = 16 /* ServiceAccounts, their pull secrets and Services, beside DEPENDENCIES_MAX. */
};

static bool is_listed(const json_t *list, const json_t *dependency)
{
    JX_EACH (list, item) {
        if (jx_is(item, "resource", jx_str(dependency, "resource")) &&
            jx_is(item, "name", jx_str(dependency, "name"))) {
            return true;
        }
    }
    return false;
}

struct dependency_choice {
    struct admission *admission;
    json_t *chosen;
    size_t considered;
};

/* What does not pass is only left out, since the workers may have their own. */
static bool choose_if_readable(struct dependency_choice *choice, const json_t *dependency)
{
    const char *kind = jx_str(dependency, "kind");
    const char *name = jx_str(dependency, "name");
    if (is_listed(choice->chosen, dependency)) {
        return false;
    }
    if (++choice->considered > BEST_EFFORT_MAX) {
        admission_warn(choice->admission,
                       "%s %s is not copied: at most %d ServiceAccounts, their pull secrets and Services are",
                       kind, name, BEST_EFFORT_MAX);
        return false;
    }
    const json_t *allowed = admission_may_get(choice->admission, jx_str(dependency, "resource"), name);
    if (json_is_false(allowed)) {
        admission_warn(choice->admission,
                       "%s %s is not copied, since you may not get it; the worker needs its own", kind, name);
    } else if (allowed) {
        json_array_append_new(choice->chosen, jx_ref(dependency));
    }
    return json_is_true(allowed);
}

/* A new array of dependencies. */
static json_t *pull_secrets_of(struct admission *admission, const char *account)
{
    json_t *secrets = json_array();
    JX_EACH (jx_get(admission_read(admission, "serviceaccounts", account), "imagePullSecrets"), reference) {
        if (text_is_dns_subdomain(jx_str(reference, "name"))) {
            json_array_append_new(secrets,
                                  dependency_new(DEPENDS_ON_SECRET, jx_str(reference, "name"), true));
        }
    }
    return secrets;
}

/* `judged` are those that an earlier writer was checked for, with `approved` as the outcome. They are not
 * checked again, or an administrator's edit would approve what the submitter may not read. */
static void choose_best_effort(struct dependency_choice *choice, const json_t *named, const json_t *judged,
                               const json_t *approved)
{
    json_auto_t *pull_secrets = json_array();
    bool keeps_account = false;
    JX_EACH (named, dependency) {
        enum dependency_kind kind = dependency_kind_of(dependency);
        if (!dependency_is_best_effort(kind) ||
            dependency_is_made_by(dependency, choice->admission->object)) {
            continue;
        }
        if (is_listed(approved, dependency)) {
            json_array_append(choice->chosen, dependency);
            choice->considered++;
            keeps_account |= kind == DEPENDS_ON_ACCOUNT;
        } else if (!is_listed(judged, dependency) && choose_if_readable(choice, dependency) &&
                   kind == DEPENDS_ON_ACCOUNT) {
            json_auto_t *secrets = pull_secrets_of(choice->admission, jx_str(dependency, "name"));
            json_array_extend(pull_secrets, secrets);
        }
    }
    JX_EACH (keeps_account ? approved : NULL, earlier) {
        if (dependency_kind_of(earlier) == DEPENDS_ON_SECRET && jx_true(earlier, "optional") &&
            !is_listed(choice->chosen, earlier) && ++choice->considered <= BEST_EFFORT_MAX) {
            json_array_append(choice->chosen, earlier);
        }
    }
    JX_EACH (pull_secrets, secret) {
        choose_if_readable(choice, secret);
    }
}

/* A new array of what the stored job's pods name, if it asked for copies. A HyperJob's are taken to be the
 * same as now. */
static json_t *judged_before(const struct admission *admission, const json_t *old, const json_t *named)
{
    if (!text_is(object_annotation(old, ANNOTATION_COPY_DEPENDENCIES), "true")) {
        return json_array();
    }
    if (serving_kind_of(old)) {
        return serving_dependencies(old);
    }
    const struct job_kind *kind = kinds_find(jx_str(old, "apiVersion"), jx_str(old, "kind"));
    json_t *before = kind ? job_dependencies(kind, old, catalog_lookup(admission->catalog), NULL) : NULL;
    return before ? before : jx_ref(named);
}

static void warn_of_default_account(struct admission *admission, const json_t *named, const json_t *chosen)
{
    json_auto_t *secrets =
        jx_find(named, "kind", "ServiceAccount") ? NULL : pull_secrets_of(admission, "default");
    JX_EACH (secrets, secret) {
        if (!is_listed(chosen, secret)) {
            admission_warn(admission, "the pull secrets of ServiceAccount default are not copied, since each "
                                      "worker has its own; name them in the pods' imagePullSecrets");
            return;
        }
    }
}

/* Only the leader reaches the workers, so it is asked which of these they all lack. */
static void ask_what_workers_lack(struct admission *admission, const json_t *named, const json_t *copied)
{
    const json_t *job = admission->object;
    json_auto_t *needed = json_array();
    JX_EACH (named, dependency) {
        bool matters =
            !jx_true(dependency, "optional") || dependency_is_best_effort(dependency_kind_of(dependency));
        if (matters && !is_listed(copied, dependency) && !dependency_is_made_by(dependency, job) &&
            json_array_size(needed) < READ_NEEDS_MAX) {
            json_array_append(needed, dependency);
        }
    }
    const char *queue = object_label(job, LABEL_QUEUE);
    if (!json_array_size(needed) || !text_is_dns_subdomain(queue)) {
        return;
    }
    AUTO_FREE char *list = dependencies_format(needed);
    AUTO_FREE char *objects = text_url_escape(list);
    AUTO_FREE char *workers = text_url_escape(text_or(object_annotation(job, ANNOTATION_CLUSTERS), ""));
    AUTO_FREE char *path = kube_path(READ_API, "queueviews/needs", object_namespace(job), queue);
    json_array_append_new(admission->advice, jx_textf("%s?objects=%s&workers=%s", path, objects, workers));
}

bool admit_dependencies(struct admission *admission, const json_t *old, const json_t *named, bool dispatched,
                        struct error *err)
{
    bool asks = text_is(object_annotation(admission->object, ANNOTATION_COPY_DEPENDENCIES), "true");
    json_auto_t *dependencies = json_array();
    JX_EACH (named, dependency) {
        enum dependency_kind kind = dependency_kind_of(dependency);
        if (kind == DEPENDS_ON_TEMPLATE ? dispatched : asks && !dependency_is_best_effort(kind)) {
            json_array_append(dependencies, dependency);
        }
    }
    if (asks && !admission->settings->copy_dependencies &&
        !text_is(object_annotation(old, ANNOTATION_COPY_DEPENDENCIES), "true")) {
        return error_set(
            err, ERROR_INVALID,
            "metadata.annotations[" ANNOTATION_COPY_DEPENDENCIES "]: copying is turned off; remove "
            "the annotation, or ask the operator to start davit-manager with --copy-dependencies");
    }
    if (json_array_size(dependencies) > DEPENDENCIES_MAX) {
        return error_set(
            err, ERROR_INVALID, "%s: the pods name %zu %sResourceClaimTemplates; at most %d can be copied",
            asks ? "metadata.annotations[" ANNOTATION_COPY_DEPENDENCIES "]" : "resourceClaims",
            json_array_size(dependencies), asks ? "ConfigMaps, Secrets and " : "", DEPENDENCIES_MAX);
    }
    json_auto_t *approved = dependencies_recorded(old);
    JX_EACH (dependencies, dependency) {
        if (!is_listed(approved, dependency)) {
            admission_demand(admission, "get", dependency_apis[dependency_kind_of(dependency)].group,
                             jx_str(dependency, "resource"), jx_str(dependency, "name"));
        }
    }
    if (asks && dispatched) {
        json_auto_t *judged = judged_before(admission, old, named);
        choose_best_effort(&(struct dependency_choice){admission, dependencies}, named, judged, approved);
    }
    if (asks && dispatched && !old && admission->advice) {
        warn_of_default_account(admission, named, dependencies);
    }
    if (dispatched && !old) {
        ask_what_workers_lack(admission, named, dependencies);
    }
    dependencies_record(admission->object, dependencies);
    return true;
}
