/* migrate --apply. Kueue's webhooks fail closed, and go only once Davit's are registered: so a job that is
 * submitted meanwhile is refused, never started unqueued. */
#include "manager/cli/membership.h"
#include "manager/cli/migrate/migrate.h"
#include "manager/cli/print.h"
#include "manager/webhook/conversion/crd_patch.h"
#include "manager/webhook/webhook_config.h"

#define SHARED_API_SERVICE "v1beta2." VISIBILITY_GROUP

static bool save(const struct migration *migration, struct error *err)
{
    json_auto_t *earlier = NULL;
    json_auto_t *live = backup_read(migration, &earlier, err) ? wiring_list(migration->manager, err) : NULL;
    if (!live) {
        return false;
    }
    json_auto_t *backup = backup_update(earlier, live);
    if (!json_array_size(jx_get(backup, "objects"))) {
        print_line("note  Kueue's webhook configurations are gone, so the way back needs its manifests");
    }
    return json_equal(backup, earlier) || backup_write(migration, backup, err);
}

static json_t *no_change(UNUSED const void *arg, UNUSED const json_t *object)
{
    return json_object();
}

static json_t *only_v1beta2(UNUSED const void *arg, UNUSED const json_t *crd)
{
    return json_pack("{s{s[s]}}", "status", "storedVersions", "v1beta2");
}

/* An object that is stored as v1beta1 can be read only while a webhook answers, and a manager answers only
 * once it has read the queues. Any write stores the object as v1beta2. */
static bool store_anew(const struct migration *migration, struct error *err)
{
    json_auto_t *crds = kueue_crds(migration->manager, err);
    JX_EACH (crds, crd) {
        if (!crd_has_old_objects(crd)) {
            continue;
        }
        json_auto_t *objects =
            remote_list(migration->manager, KUEUE_API, jx_str(crd, "spec.names.plural"), NULL, err);
        JX_EACH (objects, object) {
            if (!update_object(migration->manager, object, NULL, no_change, NULL, err)) {
                return error_wrap(err, "storing it as v1beta2");
            }
        }
        if (!objects || !update_object(migration->manager, crd, "status", only_v1beta2, NULL, err)) {
            return false;
        }
        report_object("manager", crd, "has all its objects stored as v1beta2");
    }
    return crds != NULL;
}

static json_t *handover(const void *converter, const json_t *object)
{
    return backup_handover_patch(object, converter);
}

static bool hand_over(const struct migration *migration, struct error *err)
{
    json_auto_t *ours = remote_get(migration->manager, WEBHOOK_API, "mutatingwebhookconfigurations", NULL,
                                   WEBHOOK_CONFIGURATION, err);
    json_auto_t *converter = conversion_client_config(jx_get(ours, "webhooks.0.clientConfig"));
    if (ours && !converter) {
        return error_set(err, ERROR_INVALID,
                         "Davit's webhooks have no address or trust bundle; is its manager up?");
    }
    json_auto_t *live = ours ? wiring_list(migration->manager, err) : NULL;
    JX_EACH (live, object) {
        bool davit_keeps = jx_is(object, "kind", "CustomResourceDefinition") ||
                           text_is(object_name(object), SHARED_API_SERVICE);
        if (davit_keeps && !update_object(migration->manager, object, NULL, handover, converter, err)) {
            return false;
        }
    }
    return live != NULL;
}

static enum wait_verdict look_for_webhooks(void *arg, struct error *err)
{
    static const char *const resources[] = {"validatingwebhookconfigurations",
                                            "mutatingwebhookconfigurations"};
    const struct migration *migration = arg;
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        json_auto_t *ours =
            remote_get(migration->manager, WEBHOOK_API, resources[i], NULL, WEBHOOK_CONFIGURATION, err);
        if (!ours && err->code != ERROR_NOT_FOUND) {
            return WAIT_FAILED;
        }
        if (!jx_get(ours, "webhooks.0")) {
            error_set(
                err, ERROR_NOT_FOUND,
                "Davit's manager has not registered its webhooks; start it in namespace %s. Kueue's refuse "
                "jobs until then",
                migration->namespace);
            return WAIT_MORE;
        }
    }
    return WAIT_DONE;
}

/* Not the APIService that the manager overwrites: it may be the manager's by the time of the request. */
static bool remove_kueues(const struct migration *migration, struct error *err)
{
    json_auto_t *live = registrations_list(migration->manager, err);
    JX_EACH (live, object) {
        if (is_kueue_wiring(object) && !text_is(object_name(object), SHARED_API_SERVICE)) {
            if (!remote_delete(migration->manager, object, err)) {
                return false;
            }
            report_object("manager", object, "deleted");
        }
    }
    return live != NULL;
}

bool migrate_apply(struct migration *migration, struct error *err)
{
    struct remote *manager = migration->manager;
    bool kueue_runs = look_for_kueue_to_stop(migration, err) == WAIT_MORE;
    /* Jobs are refused from when Kueue stops until its webhooks are gone, so CRDs, which are slow to read and
     * write, are left out of that stretch. */
    bool applied = save(migration, err) && (!kueue_runs || store_anew(migration, err)) &&
                   remote_wait(manager, migration->timeout_ms, look_for_kueue_to_stop, migration, err) &&
                   remote_wait(manager, migration->timeout_ms, look_for_webhooks, migration, err) &&
                   remove_kueues(migration, err) && hand_over(migration, err) && store_anew(migration, err);
    if (!applied) {
        return error_wrap(err, "not finished, and safe to repeat");
    }
    print_line("Davit has taken over. kubectl davit doctor checks the result.");
    return true;
}
