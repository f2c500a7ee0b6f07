#include "common/kinds/jobset_resume.h"

#include "common/base/names.h"
#include "common/base/object.h"

#define STAGES "replicatedJobsStatus"

static char *claim_name(const json_t *job, const json_t *template)
{
    return xasprintf("%s-%s", object_name(template), object_name(job));
}

/* Its webhook's default is to delete them. */
static bool goes_with_job(const json_t *policy)
{
    return !jx_is(policy, "retentionPolicy.whenDeleted", "Retain");
}

json_t *jobset_made_claims(const json_t *job)
{
    json_auto_t *claims = json_object();
    JX_EACH (jx_get(job, "spec.volumeClaimPolicies"), policy) {
        JX_EACH (jx_get(policy, "templates"), template) {
            AUTO_FREE char *name = claim_name(job, template);
            json_object_set_new(claims, name, json_boolean(goes_with_job(policy)));
        }
    }
    return json_object_size(claims) ? json_incref(claims) : NULL;
}

/* The status does not say which Jobs of a stage have succeeded, so only whole stages count. */
json_t *jobset_progress(const json_t *job, const json_t *status)
{
    json_auto_t *finished = json_array();
    JX_EACH (jx_get(job, "spec.replicatedJobs"), stage) {
        const char *name = jx_str(stage, "name");
        json_t *seen = jx_find(jx_get(status, STAGES), "name", name);
        int64_t replicas = jx_int(stage, "replicas", 1);
        /* Its webhook wants a pod for the coordinator. */
        if (replicas > 0 && jx_int(seen, "succeeded", 0) == replicas &&
            !jx_is(job, "spec.coordinator.replicatedJob", name)) {
            json_array_append(finished, seen);
        }
    }
    return json_array_size(finished) ? json_pack("{sO}", STAGES, finished) : NULL;
}

void jobset_keep_progress(json_t *status, const json_t *progress)
{
    JX_EACH (jx_get(progress, STAGES), finished) {
        json_t *stored = jx_find(jx_get(status, STAGES), "name", jx_str(finished, "name"));
        if (stored) {
            jx_set(stored, "succeeded", jx_ref(jx_get(finished, "succeeded")));
        } else {
            json_array_append_new(jx_array(status, STAGES), jx_clone(finished));
        }
    }
}

/* A Job without completions succeeds at once. The stage stays, since others name it and count their ranks
 * after it. */
void jobset_skip_progress(json_t *job, const json_t *progress)
{
    JX_EACH (jx_get(progress, STAGES), finished) {
        json_t *spec = jx_get(jx_find(jx_get(job, "spec.replicatedJobs"), "name", jx_str(finished, "name")),
                              "template.spec");
        jx_set(spec, "completions", json_integer(0));
        jx_set(spec, "parallelism", json_integer(0));
        jx_set(spec, "successPolicy", NULL);
        jx_set(spec, "maxFailedIndexes", NULL);
    }
}

static bool is_mounted(const json_t *pod_spec, const char *volume)
{
    static const char *const lists[] = {"containers", "initContainers"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(pod_spec, lists[i]), container) {
            if (jx_find(jx_get(container, "volumeMounts"), "name", volume)) {
                return true;
            }
        }
    }
    return false;
}

json_t *jobset_add_made_mounts(const json_t *job, const json_t *template, json_t *claims)
{
    JX_EACH (jx_get(job, "spec.volumeClaimPolicies"), policy) {
        JX_EACH (jx_get(policy, "templates"), claim) {
            if (is_mounted(jx_get(template, "spec"), object_name(claim))) {
                AUTO_FREE char *name = claim_name(job, claim);
                claims = claims ? claims : json_object();
                json_object_set_new(claims, name, json_true());
            }
        }
    }
    return claims;
}

/* Its webhook refuses a template whose claim exists, so that claim is named as any other would be. */
static void name_claim(json_t *copy, const char *volume, const char *claim)
{
    JX_EACH (jx_get(copy, "spec.replicatedJobs"), stage) {
        json_t *pod_spec = jx_get(stage, "template.spec.template.spec");
        if (is_mounted(pod_spec, volume)) {
            json_array_append_new(
                jx_array(pod_spec, "volumes"),
                json_pack("{ss s{ss}}", "name", volume, "persistentVolumeClaim", "claimName", claim));
        }
    }
}

void jobset_finish_copy(json_t *copy, const struct copy_options *options, UNUSED json_t *objects)
{
    json_auto_t *policies = json_array();
    JX_EACH (jx_get(copy, "spec.volumeClaimPolicies"), policy) {
        json_t *to_make = json_array();
        JX_EACH (jx_get(policy, "templates"), template) {
            AUTO_FREE char *name = claim_name(copy, template);
            if (jx_has(options->kept_claims, name)) {
                name_claim(copy, object_name(template), name);
                continue;
            }
            if (goes_with_job(policy)) {
                object_set_label(template, LABEL_ORIGIN, options->origin);
                object_set_label(template, LABEL_JOB_UID, options->job_uid);
            }
            json_array_append(to_make, template);
        }
        jx_set(policy, "templates", to_make);
        if (json_array_size(to_make)) {
            json_array_append(policies, policy);
        }
    }
    jx_set(copy, "spec.volumeClaimPolicies", json_array_size(policies) ? json_incref(policies) : NULL);
}
