/* Takes a job of any kind as JSON, and passes it through all that is ever asked about one. */
#include <assert.h>

#include "common/base/object.h"
#include "common/kinds/dependencies.h"
#include "common/kinds/requests.h"
#include "common/kinds/review.h"

/* The input's own "runtime" serves for every runtime. */
static const json_t *find_runtime(void *job, UNUSED const char *kind, UNUSED const char *namespace,
                                  UNUSED const char *name)
{
    return json_object_get(job, "runtime");
}

static void try_copies(const struct job_kind *kind, json_t *job, const json_t *infos,
                       const struct kind_lookup *lookup)
{
    static const char *const schedulers[] = {"gang:volcano", "gang:coscheduling", "gang:yunikorn"};
    for (size_t i = 0; i < COUNT_OF(schedulers); i++) {
        json_auto_t *abilities = json_pack("[s]", schedulers[i]);
        struct copy_options options = {.origin = "o",
                                       .job_uid = "u",
                                       .attempt = "a-0",
                                       .infos = infos,
                                       .abilities = abilities,
                                       .lookup = lookup};
        json_auto_t *objects = copy_build(kind, job, &options, NULL);
        JX_EACH (objects, object) {
            assert(!job_suspended(kind, object));
            json_decref(copy_editable(kind, object));
        }
    }
}

static void try_statuses(const struct job_kind *kind, const json_t *job)
{
    json_auto_t *mirrored = job_status_mirrored(kind, job, json_object_get(job, "copyStatus"), 1000);
    json_auto_t *stopped = job_status_stopped(kind, job, 1000);
    assert(json_is_object(mirrored) && json_is_object(stopped));
    job_ttl_ms(kind, job);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *job = jx_parse((const char *)data, size, NULL);
    const struct job_kind *kind = kinds_find(jx_str(job, "apiVersion"), jx_str(job, "kind"));
    if (!kind) {
        return 0;
    }
    try_statuses(kind, job);
    json_decref(dependencies_recorded(job));

    struct kind_lookup lookup = {.find = find_runtime, .arg = job};
    struct error err = {0};
    json_auto_t *sets = job_pod_sets(kind, job, &lookup, &err);
    assert(sets || err.message[0]);
    if (!sets) {
        return 0;
    }
    json_auto_t *infos = json_object();
    JX_EACH (sets, set) {
        assert(text_is_dns_label(jx_str(set, "name")) && jx_int(set, "count", -1) >= 0);
        json_decref(
            pod_requests_admitted(jx_get(set, "template.spec"), jx_get(job, "limitRanges"), NULL, NULL));
        json_object_set_new(
            infos, jx_str(set, "name"),
            json_pack("{s{ss} s[{ss}]}", "nodeSelector", "pool", "a", "tolerations", "key", "t"));
    }
    AUTO_NEEDS needs = {0};
    job_needs(kind, job, &lookup, &needs, NULL);
    json_decref(job_dependencies(kind, job, &lookup, NULL));
    json_decref(job_reclaimable(kind, job, json_object_get(job, "status"), sets));
    try_copies(kind, job, infos, &lookup);

    json_auto_t *edited = json_deep_copy(job);
    job_review(kind, edited, &(struct job_review){0});
    job_apply_infos(kind, edited, infos, &lookup, NULL);
    free(job_uncarried_edit(kind, job, edited));
    job_restore(kind, edited, sets);
    return 0;
}
