/* join: makes a cluster a worker. Every step can be repeated. */
#include <string.h>

#include "common/base/quantity.h"
#include "common/net/url.h"
#include "manager/cli/advice.h"
#include "manager/cli/join_flags.h"
#include "manager/cli/manager_namespace.h"
#include "manager/cli/print.h"
#include "manager/cli/starter.h"
#include "manager/cli/tenancy.h"
#include "manager/cli/yaml_writer.h"

static struct {
    struct worker_access access;
    struct agent_setup setup;
    const char *manager_namespace;
    const char *server;
    const char *pull_secret;
    const char *queue;
    bool agent;
    bool agent_given;
    bool dry_run;
    int64_t timeout_ms;
} options = {.agent = true, .timeout_ms = 120000};

struct join {
    const struct cli *cli;
    const char *name;
    struct remote *worker;
    struct manager_identity tenant;
    char *manager_namespace;
    char *agent_namespace;
    json_t *cluster; /* As it was registered before; NULL at a first join. */
    json_t *flags;   /* As join_flags_recall() gives them. */
    json_t *on_worker;
    json_t *queue_plan;
    json_t *token_secret;
    json_t *secret; /* The one that holds the manager's kubeconfig. */
};

static bool check_options(const char *name, struct error *err)
{
    AUTO_URL url = {0};
    if (!text_is_dns_label(name)) {
        return error_set(err, ERROR_INVALID,
                         "a worker's name must be up to 63 lower-case letters, digits and dashes");
    }
    if (!worker_access_given(&options.access)) {
        return error_set(err, ERROR_INVALID,
                         "say which cluster joins, with --worker-kubeconfig or --worker-context");
    }
    if (text_or(options.server, NULL) &&
        (!url_parse(options.server, &url, NULL) || !text_is(url.scheme, "https"))) {
        return error_set(err, ERROR_INVALID, "--worker-server must be an https URL");
    }
    const char *const names[][2] = {{"queue", options.queue},
                                    {"agent-namespace", options.setup.namespace},
                                    {"manager-namespace", options.manager_namespace}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i][1] && !text_is_dns_label(names[i][1])) {
            return error_set(err, ERROR_INVALID,
                             "--%s must be up to 63 lower-case letters, digits and dashes", names[i][0]);
        }
    }
    return true;
}

static bool find_manager(struct join *join, struct error *err)
{
    const char *given = options.manager_namespace;
    AUTO_FREE char *serving = given ? manager_namespace_serving(join->cli) : NULL;
    if (serving && !text_is(serving, given)) {
        return error_set(err, ERROR_INVALID,
                         "the manager runs in namespace %s, and would not see a Secret in %s: leave "
                         "--manager-namespace out",
                         serving, given);
    }
    join->manager_namespace = given ? xstrdup(given) : manager_namespace_find(join->cli);
    return true;
}

/* One name, one cluster: otherwise the jobs of a worker would seem to vanish. */
static bool check_registrations(struct join *join, struct error *err)
{
    AUTO_FREE char *identity = worker_identity(join->worker, err);
    if (!identity) {
        return false;
    }
    json_auto_t *clusters = remote_get(join->cli->manager, KUEUE_API, "multikueueclusters", NULL, NULL, err);
    if (!clusters) {
        return error_wrap(err, "the manager cluster (is Davit installed there?)");
    }
    const json_t *own = jx_find(jx_get(clusters, "items"), "metadata.name", join->name);
    if (registered_identity(own) && !text_is(registered_identity(own), identity)) {
        return error_set(err, ERROR_EXISTS,
                         "worker %s is another cluster: choose another name, or have that one leave first",
                         join->name);
    }
    JX_EACH (jx_get(clusters, "items"), cluster) {
        if (cluster != own && text_is(registered_identity(cluster), identity)) {
            return error_set(err, ERROR_EXISTS, "this cluster has already joined, as %s",
                             object_name(cluster));
        }
    }
    join->cluster = jx_ref(own);
    join->agent_namespace = xstrdup(text_or(options.setup.namespace, registered_agent_namespace(own)));
    tenant_load(&join->tenant, join->cli);
    return tenant_check(&join->tenant, join->worker, join->agent_namespace, own, err);
}

static json_t *allocatable(struct remote *worker, struct error *err)
{
    json_auto_t *nodes = remote_get(worker, "v1", "nodes", NULL, NULL, err);
    json_t *total = nodes ? json_object() : NULL;
    JX_EACH (jx_get(nodes, "items"), node) {
        json_auto_t *amounts = jx_true(node, "spec.unschedulable")
                                   ? NULL
                                   : amounts_parse(jx_get(node, "status.allocatable"), NULL);
        amounts_add(total, amounts, 1);
    }
    return total;
}

/* Straight after an install, the manager has yet to lead and to register its read API. */
static enum wait_verdict look_for_manager(void *arg, struct error *err)
{
    const struct join *join = arg;
    json_auto_t *views = remote_view(join->cli->manager, "workerviews", NULL, NULL, err);
    if (views) {
        return WAIT_DONE;
    }
    bool refused = err->code == ERROR_FORBIDDEN || err->code == ERROR_UNAUTHORIZED;
    return refused ? WAIT_FAILED : WAIT_MORE;
}

/* The manager's, or for a manager outside its cluster that of deploy/agent. */
static char *default_image(const struct join *join)
{
    json_auto_t *manager = remote_get(join->cli->manager, "apps/v1", "deployments", join->manager_namespace,
                                      MANAGER_SERVER_NAME, NULL);
    json_auto_t *plain = agent_manifests(&(struct agent_setup){DEFAULT_NAMESPACE}, NULL);
    return xstrdup(jx_str(manager ? manager : jx_find(plain, "kind", "Deployment"),
                          "spec.template.spec.containers.0.image"));
}

static json_t *plan_worker(struct join *join, struct error *err)
{
    AUTO_FREE char *image = default_image(join);
    json_auto_t *given = json_pack("{so* so* so* so* so*}", "worker-server", jx_text(options.server), "image",
                                   jx_text(options.setup.image), "image-pull-secret",
                                   jx_text(options.pull_secret), "extras", jx_text(options.setup.extras),
                                   "agent", options.agent_given ? json_boolean(options.agent) : NULL);
    if (!(join->flags = join_flags_recall(join->cluster, given, err))) {
        return NULL;
    }
    const char *pull_secret = jx_str(join->flags, "image-pull-secret");
    json_auto_t *pull_secrets = pull_secret ? json_pack("[{ss}]", "name", pull_secret) : NULL;
    struct agent_setup setup = {join->agent_namespace, text_or(jx_str(join->flags, "image"), image),
                                pull_secrets, jx_str(join->flags, "extras"),
                                json_is_false(jx_get(join->flags, "agent"))};
    json_t *manifests = agent_manifests(&setup, err);
    tenant_mark(&join->tenant, manifests, join->name);
    return manifests;
}

static bool plan(struct join *join, struct error *err)
{
    const struct cli *cli = join->cli;
    join->on_worker = plan_worker(join, err);
    if (!join->on_worker || !options.queue) {
        return join->on_worker != NULL;
    }
    if (!text_is(cli->namespace, join->agent_namespace)) {
        json_array_append_new(join->on_worker, object_stub("v1", "Namespace", NULL, cli->namespace));
    }
    if (!options.dry_run && !remote_wait(cli->manager, options.timeout_ms, look_for_manager, join, err)) {
        return false;
    }
    json_auto_t *room = allocatable(join->worker, err);
    join->queue_plan = room ? starter_plan(cli, options.queue, join->name, room, err) : NULL;
    return join->queue_plan != NULL;
}

/* The route of the administrator's kubeconfig, and the dispatcher's token in place of their credentials. */
static char *manager_kubeconfig(const struct join *join, const char *token)
{
    const struct kube_config *config = kube_client_config(remote_client(join->worker));
    const char *server = jx_str(join->flags, "worker-server");
    AUTO_FREE char *own_ca = server || config->insecure ? secret_value(join->token_secret, "ca.crt") : NULL;
    AUTO_BUFFER authorities = {0};
    buffer_printf(&authorities, "%s", text_or(config->ca_pem, ""));
    if (text_or(own_ca, NULL) && !text_is(own_ca, config->ca_pem)) {
        buffer_join(&authorities, "\n", "%s", own_ca);
    }
    AUTO_FREE char *encoded = authorities.length ? base64_encode(authorities.data, authorities.length) : NULL;
    AUTO_FREE char *proxy = server ? NULL : kube_config_proxy_url(config);
    json_auto_t *document =
        json_pack("{ss ss ss s[{ss s{ss ss}}] s[{ss s{so ss* ss* ss*}}] s[{ss s{so}}]}", "apiVersion", "v1",
                  "kind", "Config", "current-context", join->name, "contexts", "name", join->name, "context",
                  "cluster", join->name, "user", "davit", "clusters", "name", join->name, "cluster", "server",
                  jx_text(text_or(server, config->server)), "certificate-authority-data", encoded,
                  "tls-server-name", server ? NULL : config->server_name, "proxy-url", proxy, "users", "name",
                  "davit", "user", "token", jx_text(token));
    return yaml_write(document);
}

static json_t *registration(const struct join *join, const char *token)
{
    AUTO_FREE char *kubeconfig = manager_kubeconfig(join, token);
    AUTO_FREE char *secret_name = xasprintf(WORKER_SECRET_PREFIX "%s", join->name);
    json_t *secret = object_stub("v1", "Secret", join->manager_namespace, secret_name);
    object_set_label(secret, LABEL_MADE_BY, MADE_BY_JOIN);
    jx_set(secret, "stringData.kubeconfig", jx_text(kubeconfig));
    json_t *cluster = object_stub(KUEUE_API, "MultiKueueCluster", NULL, join->name);
    if (!text_is(join->agent_namespace, DEFAULT_NAMESPACE)) {
        object_set_annotation(cluster, ANNOTATION_AGENT_NAMESPACE, join->agent_namespace);
    }
    join_flags_store(cluster, join->flags);
    jx_set(cluster, "spec.clusterSource.kubeConfig",
           json_pack("{ss ss}", "locationType", "Secret", "location", secret_name));
    return json_pack("[oo]", secret, cluster);
}

static void print_manifests(const char *place, const json_t *objects)
{
    JX_EACH (objects, object) {
        AUTO_FREE char *text = yaml_write(object);
        (void)printf("---\n# On the %s\n%s", place, text);
    }
}

static bool apply_all(struct remote *remote, const char *place, const json_t *objects, struct error *err)
{
    JX_EACH (objects, object) {
        if (!remote_apply(remote, object, true, err)) {
            return error_wrap(err, "on the %s", place);
        }
        report_object(place, object, "applied");
    }
    return true;
}

/* Only for a flag that is given now: an extra that none names may have been applied by hand. */
static bool delete_dropped(const struct join *join, struct error *err)
{
    struct agent_setup widest = {.namespace = join->agent_namespace,
                                 .extras = options.setup.extras ? "all" : NULL,
                                 .without_agent = !options.agent_given};
    json_auto_t *objects = join->cluster ? agent_manifests(&widest, err) : NULL;
    for (size_t i = json_array_size(objects); i-- > 0;) {
        const json_t *object = json_array_get(objects, i);
        bool wanted = false;
        JX_EACH (join->on_worker, applied) {
            wanted |= jx_same_at(object, applied, "kind") && jx_same_at(object, applied, "metadata.name");
        }
        if (!wanted && !worker_delete(join->worker, object, err)) {
            return false;
        }
    }
    return true;
}

static enum wait_verdict look_for_token(void *arg, struct error *err)
{
    struct join *join = arg;
    json_decref(join->token_secret);
    join->token_secret =
        remote_get(join->worker, "v1", "secrets", join->agent_namespace, DISPATCHER_TOKEN_SECRET, err);
    if (!join->token_secret) {
        return WAIT_FAILED;
    }
    error_set(err, ERROR_NOT_FOUND,
              "the worker's token controller has not filled in Secret " DISPATCHER_TOKEN_SECRET);
    return jx_str(join->token_secret, "data.token") ? WAIT_DONE : WAIT_MORE;
}

/* A manager without a read API cannot tell, so it is taken at its word. */
static bool secret_accepted(const struct join *join)
{
    struct remote *manager = join->cli->manager;
    struct error err = {0};
    json_auto_t *secret = remote_refresh(manager, join->secret, NULL);
    json_auto_t *view = remote_get(manager, READ_API, "workerviews", NULL, join->name, &err);
    if (!view) {
        return err.code == ERROR_NOT_FOUND || err.code == ERROR_FORBIDDEN;
    }
    AUTO_FREE char *edition = xasprintf("%s/%s@%s", object_namespace(secret), object_name(secret),
                                        text_or(jx_str(secret, "metadata.resourceVersion"), ""));
    return jx_is(view, "acceptedSecret", edition);
}

static enum wait_verdict look_for_active(void *arg, struct error *err)
{
    const struct join *join = arg;
    json_auto_t *cluster =
        remote_get(join->cli->manager, KUEUE_API, "multikueueclusters", NULL, join->name, err);
    const json_t *active = condition_find(jx_get(cluster, "status"), CONDITION_ACTIVE);
    /* At a repeat, the condition may still speak of the earlier Secret. */
    if (!cluster || (jx_is(active, "status", "True") && (!join->cluster || secret_accepted(join)))) {
        return cluster ? WAIT_DONE : WAIT_FAILED;
    }
    struct kube_config *config = registered_kubeconfig(join->secret, NULL);
    const char *advice = worker_advice(jx_str(active, "reason"), config);
    kube_config_free(config);
    error_set(err, ERROR_NOT_FOUND, "%s is not Active: %s%s%s", join->name,
              text_or(jx_is(active, "status", "False") ? jx_str(active, "message") : NULL,
                      "the manager has not tried it yet"),
              advice ? "; " : "", text_or(advice, ""));
    return WAIT_MORE;
}

static bool carry_out(struct join *join, struct error *err)
{
    const struct cli *cli = join->cli;
    if (!apply_all(join->worker, "worker", join->on_worker, err) || !delete_dropped(join, err) ||
        !remote_wait(cli->manager, options.timeout_ms, look_for_token, join, err)) {
        return false;
    }
    AUTO_FREE char *token = secret_value(join->token_secret, "token");
    json_auto_t *objects = registration(join, text_or(token, ""));
    if (!apply_all(cli->manager, "manager", objects, err) ||
        !(join->secret = remote_refresh(cli->manager, json_array_get(objects, 0), err)) ||
        !remote_wait(cli->manager, options.timeout_ms, look_for_active, join, err)) {
        return false;
    }
    JX_EACH (join->queue_plan, object) {
        if (!starter_apply(cli, object, err)) {
            return false;
        }
    }
    print_line("%s is Active.", join->name);
    if (options.queue) {
        print_line("Jobs in namespace %s reach it with the label " LABEL_QUEUE "=%s.", cli->namespace,
                   options.queue);
    } else {
        print_line("It gets jobs once a queue's MultiKueueConfig lists it; join again with --queue NAME to "
                   "have that done.");
    }
    return true;
}

static bool run_join(const struct cli *cli, struct error *err)
{
    struct join join = {.cli = cli, .name = cli_argument(cli, 0)};
    bool joined = check_options(join.name, err) && (join.worker = worker_open(cli, &options.access, err)) &&
                  find_manager(&join, err) && check_registrations(&join, err) && plan(&join, err) &&
                  (options.dry_run || carry_out(&join, err));
    if (joined && options.dry_run) {
        json_auto_t *objects = registration(&join, "<the token of Secret " DISPATCHER_TOKEN_SECRET ">");
        print_manifests("worker", join.on_worker);
        print_manifests("manager", objects);
        print_manifests("manager", join.queue_plan);
    }
    remote_close(join.worker);
    tenant_clear(&join.tenant);
    free(join.manager_namespace);
    free(join.agent_namespace);
    json_decref(join.cluster);
    json_decref(join.flags);
    json_decref(join.on_worker);
    json_decref(join.queue_plan);
    json_decref(join.token_secret);
    json_decref(join.secret);
    return joined;
}

static const struct flag flags[] = {
    WORKER_ACCESS_FLAGS(options.access),
    {"worker-server", "URL", "Where the manager reaches the worker's API server. Default: where you do",
     .text = &options.server},
    {"queue", "NAME",
     "Add the worker to this ClusterQueue, which is made if it is missing, with a LocalQueue in the "
     "namespace",
     .text = &options.queue},
    {"image", "IMAGE", "The agent's image. Default: the manager's", .text = &options.setup.image},
    {"image-pull-secret", "NAME", "A Secret for that, in the agent's namespace",
     .text = &options.pull_secret},
    {"extras", "A,B", "Further rights on the worker: exec, copy-dependencies", .text = &options.setup.extras},
    {"agent", NULL, "Install the agent. Without one the manager watches the worker itself",
     .on = &options.agent, .given = &options.agent_given},
    {"agent-namespace", "NAME", "Where on the worker to install. Default: as before, or " DEFAULT_NAMESPACE,
     .text = &options.setup.namespace},
    MANAGER_NAMESPACE_FLAG(options.manager_namespace),
    {"dry-run", NULL, "Print the manifests and change nothing", .on = &options.dry_run},
    {"timeout", "DURATION", "How long to wait for the worker to become Active",
     .duration_ms = &options.timeout_ms},
    {0},
};

const struct command join_command = {
    "join",
    "NAME",
    "Make a cluster a worker",
    "It installs the agent and a least-privilege account there, registers that account with the manager, "
    "and\n"
    "waits until the worker is Active. It is safe to repeat, and repeating it upgrades the agent. A repeat\n"
    "keeps the earlier --worker-server, --image, --image-pull-secret, --extras and --agent; an empty\n"
    "value drops one. An extra or an agent that is dropped is deleted from the worker.",
    run_join,
    TAKES_NAMESPACE,
    1,
    1,
    flags,
};
