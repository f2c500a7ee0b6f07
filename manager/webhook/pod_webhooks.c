/* Which Pods, and which objects of the serving kinds, the API server sends to the webhooks. Those that are
 * sent wait while no manager is up, so no other may be. */
#include "common/kinds/pod.h"
#include "common/kinds/serving.h"
#include "manager/webhook/admission/pod.h"
#include "manager/webhook/webhook_parts.h"

#define HAS(holder, map, key) "('" key "' in " holder ".?metadata.?" map ".orValue({}))"
#define MARKED_POD                                                                                           \
    "(" HAS("object", "labels", KEY_MANAGED) " || " HAS("object", "annotations", ANNOTATION_POD_PARENT) ")"
#define CONTROLLERS "object.metadata.?ownerReferences.orValue([]).filter(r, r.?controller.orValue(false))"
/* Of the template `t`. */
#define TRUSTED_TEMPLATE                                                                                     \
    "(" HAS("t", "annotations", ANNOTATION_DEPENDENCIES) " || " HAS("t", "annotations",                      \
                                                                    ANNOTATION_SUBMITTER) ")"
#define MARKED_TEMPLATE "(" HAS("t", "annotations", ANNOTATION_POD_PARENT) " || " TRUSTED_TEMPLATE ")"

/* As is_anothers() in admission/pod.c. */
static char *is_own_pod(void)
{
    AUTO_BUFFER kinds = {0};
    for (size_t i = 0; i < kinds_count(); i++) {
        if (kinds_at(i) != &pod_kind) {
            buffer_join(&kinds, ", ", "'%s %s'", kinds_at(i)->api_version, kinds_at(i)->name);
        }
    }
    return xasprintf(
        "!" CONTROLLERS ".exists(r, r.apiVersion == 'apps/v1' || r.apiVersion + ' ' + r.kind in [%s] || " HAS(
            "object", "labels", LABEL_KUEUE_POD_SET) " || " HAS("object", "labels", LABEL_ATTEMPT) ")",
        buffer_text(&kinds));
}

/* Whether one of the templates of the object, before or after the request, passes this test of `t`. */
static json_t *any_template(const char *test)
{
    return jx_textf("[object, oldObject].exists(o, o != null && [o.?spec.?template, "
                    "o.?spec.?leaderWorkerTemplate.?workerTemplate]"
                    ".exists(x, x.hasValue() && [x.value()].exists(t, %s)))",
                    test);
}

static json_t *add_creation_webhook(json_t *webhooks, const struct settings *settings,
                                    const struct webhook_target *target, const char *name, json_t *rules,
                                    const char *queue_label)
{
    json_t *webhook = add_webhook(webhooks, settings, target, name, REVIEW_PODS, rules);
    narrow_to_operation(webhook, "CREATE");
    narrow_by_queue_label(webhook, queue_label);
    return webhook;
}

void add_pod_defaulting(json_t *webhooks, const struct settings *settings,
                        const struct webhook_target *target, const json_t *defaulted_namespaces)
{
    if (!target->takes_pods) {
        return;
    }
    json_auto_t *pods = json_array();
    add_rule(pods, "v1", "pods");
    AUTO_FREE char *is_own = is_own_pod();
    add_condition(add_creation_webhook(webhooks, settings, target, "queued-pods", pods, "Exists"),
                  "may-be-taken", jx_textf(MARKED_POD " || %s", is_own));
    add_condition(add_creation_webhook(webhooks, settings, target, "marked-pods", pods, "DoesNotExist"),
                  "marked", json_string(MARKED_POD));

    json_auto_t *serving = json_array();
    for (const struct serving_kind *const *kind = serving_kinds; *kind; kind++) {
        add_rule(serving, (*kind)->api_version, (*kind)->resource);
    }
    json_t *labelled = add_webhook(webhooks, settings, target, "queued-serving", REVIEW_PODS, serving);
    narrow_by_queue_label(labelled, "Exists");
    spare_deleted(labelled);
    json_t *marked = add_webhook(webhooks, settings, target, "marked-serving", REVIEW_PODS, serving);
    narrow_by_queue_label(marked, "DoesNotExist");
    spare_deleted(marked);
    /* A LeaderWorkerSet's StatefulSets are its controller's business. */
    add_condition(
        marked, "marked",
        any_template("!(request.resource.resource == 'statefulsets' && " HAS(
            "t", "labels", LABEL_LWS_NAME) ") && (" MARKED_TEMPLATE
                                           " || oldObject == null && " HAS("t", "labels", LABEL_QUEUE) ")"));

    json_auto_t *replica_sets = json_array();
    add_rule(replica_sets, "apps/v1", "replicasets");
    json_t *copying =
        add_webhook(webhooks, settings, target, "copying-replica-sets", REVIEW_PODS, replica_sets);
    add_condition(copying, "has-trusted-marks", any_template(TRUSTED_TEMPLATE));
    add_condition(copying, "new-template",
                  json_string("oldObject == null || oldObject.spec.template != object.spec.template"));

    json_auto_t *claiming =
        settings->manage_unlabelled_pods ? claiming_namespaces(settings, defaulted_namespaces) : NULL;
    if (claiming) {
        json_t *bare =
            add_creation_webhook(webhooks, settings, target, "default-queue-pods", pods, "DoesNotExist");
        add_condition(bare, "may-be-taken", jx_text(is_own));
        jx_set(bare, "namespaceSelector", json_incref(claiming));
        jx_set(add_creation_webhook(webhooks, settings, target, "default-queue-serving", serving,
                                    "DoesNotExist"),
               "namespaceSelector", json_incref(claiming));
    }
}

static void add_changes(struct buffer *test, const char *map, const char *const *keys)
{
    for (; *keys; keys++) {
        buffer_printf(test, " || object.metadata.?%s[?'%s'] != oldObject.metadata.?%s[?'%s']", map, *keys,
                      map, *keys);
    }
}

void add_pod_validation(json_t *webhooks, const struct settings *settings,
                        const struct webhook_target *target)
{
    if (!target->takes_pods) {
        return;
    }
    json_auto_t *rules = json_array();
    add_rule(rules, "v1", "pods,pods/resize");
    json_t *webhook = add_webhook(webhooks, settings, target, "changed-pods", REVIEW_POD_UPDATE, rules);
    narrow_to_operation(webhook, "UPDATE");
    jx_set(webhook, "objectSelector.matchExpressions",
           json_pack("[{ss ss}]", "key", KEY_MANAGED, "operator", "Exists"));
    AUTO_BUFFER test = {0};
    buffer_printf(&test, "request.?subResource.orValue('') == 'resize' || object.spec.?schedulingGates != "
                         "oldObject.spec.?schedulingGates");
    add_changes(&test, "labels", guarded_pod_labels);
    add_changes(&test, "annotations", guarded_pod_annotations);
    add_condition(webhook, "may-leave-its-quota", jx_text(buffer_text(&test)));
}
