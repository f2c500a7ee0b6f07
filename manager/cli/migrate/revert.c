/* migrate --revert. Davit's webhooks fail closed, and go only once Kueue's are back. */
#include "common/kinds/kind.h"
#include "manager/cli/membership.h"
#include "manager/cli/migrate/marks.h"
#include "manager/cli/migrate/migrate.h"
#include "manager/cli/print.h"
#include "manager/webhook/webhook_config.h"

static json_t *unmarked(UNUSED const void *arg, const json_t *object)
{
    return marks_patch(object);
}

static json_t *still_held(UNUSED const void *arg, const json_t *object)
{
    json_t *patch = marks_hold_patch(object);
    if (patch) {
        print_note(
            "Workload %s/%s is deactivated, since its job was suspended; set its spec.active to resume it.",
            object_namespace(object), object_name(object));
    }
    return patch;
}

static json_t *unmarked_status(UNUSED const void *arg, const json_t *object)
{
    return marks_status_patch(object);
}

static bool remove_marks(struct remote *manager, struct error *err)
{
    json_auto_t *objects = kueue_objects(manager, err);
    bool sound = objects != NULL;
    for (size_t i = 0; sound && i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        sound = !kind->managed_by_path ||
                list_into(objects, manager, kind->api_version, kind->resource, "!" LABEL_ATTEMPT, err);
    }
    JX_EACH (sound ? objects : NULL, object) {
        sound = sound && update_object(manager, object, NULL, still_held, NULL, err) &&
                update_object(manager, object, "status", unmarked_status, NULL, err) &&
                update_object(manager, object, NULL, unmarked, NULL, err);
    }
    return sound;
}

/* No manager runs, so the webhooks would refuse every write. */
static bool hand_back(const struct migration *migration, struct error *err)
{
    struct remote *manager = migration->manager;
    struct error later = {0};
    bool done = exempt_from_webhooks(manager, true, err) && migrate_copies(migration, true, err) &&
                remove_marks(manager, err);
    return exempt_from_webhooks(manager, false, done ? err : &later) && done;
}

static json_t *as_saved(const void *manifest, const json_t *object)
{
    json_auto_t *wanted = jx_clone(object);
    JX_EACH_KEY (manifest, key, value) {
        if (text_is(key, "metadata")) {
            jx_merge(jx_get(wanted, key), value);
        } else {
            json_object_set(wanted, key, value);
        }
    }
    /* Else uninstalling Davit would take it along. */
    jx_set(wanted, "metadata.ownerReferences", NULL);
    return object_guarded_patch(object, wanted);
}

static bool restore_object(struct remote *manager, const json_t *manifest, struct error *err)
{
    json_auto_t *stored = remote_refresh(manager, manifest, err);
    bool restored = stored ? update_object(manager, stored, NULL, as_saved, manifest, err)
                           : err->code == ERROR_NOT_FOUND && remote_create(manager, manifest, err);
    if (restored) {
        report_object("manager", manifest, "restored");
    }
    return restored;
}

static json_t *restored_crd(const void *backup, const json_t *crd)
{
    return backup_restore_patch(backup, crd);
}

static json_t *released(UNUSED const void *arg, const json_t *lease)
{
    json_auto_t *wanted = jx_clone(lease);
    if (jx_is(lease, "spec.holderIdentity", KUEUE_LEASE_HOLDER)) {
        jx_set(wanted, "spec.holderIdentity", json_string(""));
    }
    return object_guarded_patch(lease, wanted);
}

static bool restore(const struct migration *migration, const json_t *backup, struct error *err)
{
    struct remote *manager = migration->manager;
    JX_EACH (jx_get(backup, "objects"), manifest) {
        if (!restore_object(manager, manifest, err)) {
            return false;
        }
    }
    json_auto_t *live = wiring_list(manager, err);
    JX_EACH (live, object) {
        if (!update_object(manager, object, NULL, restored_crd, backup, err) ||
            (is_davit_wiring(object) && !remote_delete(manager, object, err))) {
            return false;
        }
        if (is_davit_wiring(object) || crd_is_handed_over(object)) {
            report_object("manager", object, is_davit_wiring(object) ? "deleted" : "restored");
        }
    }
    json_auto_t *lease =
        remote_get(manager, "coordination.k8s.io/v1", "leases", migration->namespace, KUEUE_LEASE, NULL);
    json_auto_t *saved = object_stub("v1", "ConfigMap", migration->namespace, BACKUP_NAME);
    return live && (!lease || update_object(manager, lease, NULL, released, NULL, err)) &&
           remote_delete(manager, saved, err);
}

static bool has_kueues_job_webhook(const json_t *objects)
{
    JX_EACH (objects, object) {
        if (jx_is(object, "kind", "MutatingWebhookConfiguration") && is_kueue_wiring(object)) {
            return true;
        }
    }
    return false;
}

static bool check_kueue_is_stopped(struct migration *migration, struct error *err)
{
    enum wait_verdict verdict = look_for_kueue_to_stop(migration, err);
    return verdict == WAIT_DONE ||
           (verdict == WAIT_MORE &&
            error_wrap(err, "MultiKueue would restart jobs that are not yet its own"));
}

/* Without --apply, a manager that led has still overwritten an APIService of Kueue's. */
static bool ensure_backup(const struct migration *migration, json_t **backup, struct error *err)
{
    if (*backup) {
        return true;
    }
    json_auto_t *live = wiring_list(migration->manager, err);
    *backup = live ? backup_update(NULL, live) : NULL;
    return *backup && backup_write(migration, *backup, err);
}

bool migrate_revert(struct migration *migration, bool dry_run, struct error *err)
{
    json_auto_t *backup = NULL;
    json_auto_t *live = backup_read(migration, &backup, err) ? wiring_list(migration->manager, err) : NULL;
    if (!live) {
        return false;
    }
    if (!backup && !jx_find(live, "metadata.name", WEBHOOK_CONFIGURATION)) {
        print_line("There is nothing to revert.");
        return true;
    }
    if (!has_kueues_job_webhook(jx_get(backup, "objects")) && !has_kueues_job_webhook(live)) {
        return error_set(err, ERROR_NOT_FOUND,
                         "Kueue's webhooks are neither installed nor saved in ConfigMap %s/" BACKUP_NAME
                         ": check --manager-namespace, or apply Kueue's manifests with no replicas first",
                         migration->namespace);
    }
    if (!migration->config) {
        return error_set(err, ERROR_NOT_FOUND,
                         "Kueue's configuration, which says MultiKueue's origin and job kinds, is not in "
                         "ConfigMap %s/" KUEUE_CONFIG_MAP ": give --kueue-config FILE",
                         migration->namespace);
    }
    if (!migrate_copies(migration, false, err)) {
        return false;
    }
    if (dry_run) {
        print_line("MultiKueue can keep every running job.");
        return true;
    }
    /* Jobs may have been placed while Davit still ran, so they are checked again. */
    bool reverted =
        check_kueue_is_stopped(migration, err) &&
        remote_wait(migration->manager, migration->timeout_ms, look_for_davit_to_stop, migration, err) &&
        migrate_copies(migration, false, err) && ensure_backup(migration, &backup, err) &&
        hand_back(migration, err) && restore(migration, backup, err);
    if (!reverted) {
        return error_wrap(err, "not finished, and safe to repeat");
    }
    print_line("Start Kueue's manager now. Its webhooks refuse jobs until then.");
    return true;
}
