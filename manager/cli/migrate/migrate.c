/* migrate: the command line, and the check that comes before a takeover from Kueue. */
#include "manager/cli/migrate/migrate.h"

#include "common/base/file.h"
#include "manager/cli/migrate/survey.h"
#include "manager/cli/print.h"

enum {
    MAX_NAMED = 5
};

static struct {
    bool apply;
    bool revert;
    bool dry_run;
    bool force;
    const char *namespace;
    const char *config_file;
    const char *worker_kubeconfigs;
    const char *worker_contexts;
    int64_t timeout_ms;
} options = {.namespace = "kueue-system", .timeout_ms = 300000};

/* *text stays NULL if the cluster does not have it. */
static bool read_config(const struct cli *cli, char **text, struct error *err)
{
    if (options.config_file) {
        size_t length = 0;
        *text = file_read(options.config_file, &length, err);
        return *text || error_wrap(err, "--kueue-config");
    }
    json_auto_t *stored =
        remote_get(cli->manager, "v1", "configmaps", options.namespace, KUEUE_CONFIG_MAP, err);
    *text =
        xstrdup(json_string_value(json_object_get(jx_get(stored, "data"), "controller_manager_config.yaml")));
    return stored || err->code == ERROR_NOT_FOUND;
}

static bool add_secrets(const struct migration *migration, json_t *objects, struct error *err)
{
    json_auto_t *secrets = json_array();
    JX_EACH (objects, cluster) {
        const json_t *source = jx_get(cluster, "spec.clusterSource.kubeConfig");
        if (jx_str(source, "location") && !jx_is(source, "locationType", "Path")) {
            json_t *secret = remote_get(migration->manager, "v1", "secrets", migration->namespace,
                                        jx_str(source, "location"), err);
            if (!secret && err->code != ERROR_NOT_FOUND) {
                return false;
            }
            json_array_append_new(secrets, secret);
        }
    }
    json_array_extend(objects, secrets);
    return true;
}

static json_t *take_stock(const struct migration *migration, struct error *err)
{
    /* While these have no Pods they have no Workloads either. */
    static const char *const serving[][2] = {{"apps/v1", "deployments"},
                                             {"apps/v1", "statefulsets"},
                                             {"leaderworkerset.x-k8s.io/v1", "leaderworkersets"}};
    json_auto_t *crds = kueue_crds(migration->manager, err);
    json_auto_t *objects = crds ? kueue_objects(migration->manager, err) : NULL;
    bool complete = objects && add_secrets(migration, objects, err);
    for (size_t i = 0; complete && i < COUNT_OF(serving); i++) {
        complete = list_into(objects, migration->manager, serving[i][0], serving[i][1], LABEL_QUEUE, err);
    }
    json_array_extend(objects, crds);
    return complete ? json_incref(objects) : NULL;
}

/* Returns how many. */
static size_t print_findings(const json_t *findings, bool blocking)
{
    size_t count = 0;
    JX_EACH_KEY (findings, text, finding) {
        if (jx_true(finding, "blocks") != blocking) {
            continue;
        }
        count++;
        print_line("%s  %s", blocking ? "FAIL" : "note", text);
        const json_t *names = jx_get(finding, "objects");
        for (size_t i = 0; i < json_array_size(names) && i < MAX_NAMED; i++) {
            print_line("        %s", json_string_value(json_array_get(names, i)));
        }
        if (json_array_size(names) > MAX_NAMED) {
            print_line("        and %zu more", json_array_size(names) - MAX_NAMED);
        }
    }
    return count;
}

static bool check(struct migration *migration, struct error *err)
{
    json_auto_t *objects = take_stock(migration, err);
    if (!objects) {
        return false;
    }
    json_auto_t *findings = survey_findings(objects, migration->config);
    size_t failures = print_findings(findings, true);
    print_findings(findings, false);
    if (!failures) {
        print_line("ok    Davit implements all that the queues and unfinished Workloads use");
    }
    enum wait_verdict stopped = look_for_kueue_to_stop(migration, err);
    if (stopped == WAIT_FAILED) {
        return false;
    }
    print_line("%s  %s", stopped == WAIT_DONE ? "ok  " : "note",
               stopped == WAIT_DONE ? "Kueue's manager does not run" : err->message);
    print_flush();
    return !failures || options.force ||
           error_set(err, ERROR_INVALID,
                     "Davit lacks what is marked FAIL: do without it first, or give --apply --force to go on "
                     "regardless");
}

static bool check_flags(struct error *err)
{
    if (options.apply && options.revert) {
        return error_set(err, ERROR_INVALID, "give --apply or --revert, not both");
    }
    if (options.force && !options.apply) {
        return error_set(err, ERROR_INVALID, "--force goes only with --apply");
    }
    return text_is_dns_label(options.namespace) ||
           error_set(err, ERROR_INVALID, "\"%s\" cannot be the name of a namespace", options.namespace);
}

static bool run_migrate(const struct cli *cli, struct error *err)
{
    AUTO_FREE char *config = NULL;
    if (!check_flags(err) || !read_config(cli, &config, err)) {
        return false;
    }
    json_auto_t *kubeconfigs = jx_split(text_or(options.worker_kubeconfigs, ""));
    json_auto_t *contexts = jx_split(text_or(options.worker_contexts, ""));
    struct migration migration = {cli,         cli->manager, options.namespace, config, options.timeout_ms,
                                  kubeconfigs, contexts};
    if (options.revert) {
        return migrate_revert(&migration, options.dry_run, err);
    }
    return check(&migration, err) && (!options.apply || options.dry_run || migrate_apply(&migration, err));
}

static const struct flag flags[] = {
    {"apply", NULL, "Replace Kueue's webhooks, conversion settings and APIServices, and save them",
     .on = &options.apply},
    {"revert", NULL, "Give the running jobs back to MultiKueue, and restore what --apply saved",
     .on = &options.revert},
    {"dry-run", NULL, "Only check. With --revert, for jobs that would restart", .on = &options.dry_run},
    {"force", NULL, "Apply although Davit lacks something that is in use", .on = &options.force},
    {"manager-namespace", "NAME", "Where Kueue is installed, and Davit beside it",
     .text = &options.namespace},
    {"kueue-config", "FILE", "Kueue's configuration. Default: ConfigMap " KUEUE_CONFIG_MAP,
     .text = &options.config_file},
    {"worker-kubeconfigs", "NAME=FILE,…",
     "For --revert: workers as their administrator. Default: their Secrets",
     .text = &options.worker_kubeconfigs},
    {"worker-contexts", "NAME=CONTEXT,…",
     "The same by context, in those files or else in your own kubeconfig", .text = &options.worker_contexts},
    {"timeout", "DURATION", "For each wait, such as for a manager to stop",
     .duration_ms = &options.timeout_ms},
    {0},
};

const struct command migrate_command = {
    "migrate",
    NULL,
    "Take over from MultiKueue, or go back to it, without restarting a job",
    "Without --apply or --revert it only reports what Davit lacks. Both are safe to interrupt and to repeat.",
    run_migrate,
    .flags = flags,
};
