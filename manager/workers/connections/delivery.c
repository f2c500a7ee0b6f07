#include "manager/workers/connections/delivery.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/observer/report.h"

enum {
    RETRY_BASE_MS = 500,
    CHECK_WITHOUT_AGENT_MS = 4000,
    CHECK_WITH_AGENT_MS = 60000,
    CHECK_FORBIDDEN_MS = 30000,
};

struct delivery {
    struct delivery_options options;
    struct timer *timer;
    struct kube_call *call;
    bool checked;
    bool check_again;
    bool agent_reports;
    unsigned failures;
    struct pair_memo pair_memo;
    char *other_origin; /* Of a Secret that is not ours. */
    struct fault fault;
};

static void send_request(struct delivery *delivery, const char *method, const char *resource,
                         const char *namespace, const char *name, const json_t *body, kube_reply_fn *done)
{
    AUTO_FREE char *path = kube_path("v1", resource, namespace, name);
    struct kube_request request = {.method = method, .path = path, .body = body};
    delivery->call = kube_call(delivery->options.api, &request, done, delivery);
}

static void end_check(struct delivery *delivery, int64_t next_ms)
{
    delivery->call = NULL;
    delivery->checked = true;
    timer_start(delivery->timer, delivery->check_again ? 0 : next_ms);
    delivery->options.checked(delivery->options.arg);
}

static void succeed(struct delivery *delivery)
{
    delivery->failures = 0;
    fault_clear(&delivery->fault);
    end_check(delivery, delivery->agent_reports ? CHECK_WITH_AGENT_MS : CHECK_WITHOUT_AGENT_MS);
}

static void retry(struct delivery *delivery, int64_t longest_ms)
{
    end_check(delivery, backoff_ms(delivery->failures++, RETRY_BASE_MS, longest_ms,
                                   clock_random(delivery->options.clock)));
}

static void fail(struct delivery *delivery, const struct error *err)
{
    const char *namespace = delivery->options.namespace;
    if (err->code == ERROR_FORBIDDEN) {
        fault_set(&delivery->fault, "SecretForbidden",
                  "the kubeconfig may not write Secret %s/" AGENT_SECRET
                  ": to run an agent, let it get, create and update that Secret (%s)",
                  namespace, err->message);
    } else if (err->code == ERROR_NOT_FOUND) {
        fault_set(
            &delivery->fault, "NamespaceMissing",
            "the worker has no namespace %s: to run an agent, create it, or name the agent's namespace in "
            "the annotation " ANNOTATION_AGENT_NAMESPACE,
            namespace);
    } else if (err->code != ERROR_CONFLICT && err->code != ERROR_EXISTS) {
        fault_set(&delivery->fault, "SecretNotDelivered", "cannot write Secret %s/" AGENT_SECRET ": %s",
                  namespace, err->message);
    }
    retry(delivery, err->code == ERROR_FORBIDDEN ? CHECK_FORBIDDEN_MS : CHECK_WITHOUT_AGENT_MS);
}

static void on_written(void *arg, const struct kube_reply *reply)
{
    struct delivery *delivery = arg;
    if (reply->err) {
        fail(delivery, reply->err);
    } else {
        log_info("delivered the agent's Secret", "cluster", delivery->options.agent.cluster);
        succeed(delivery);
    }
}

static void put_value(json_t *data, const char *key, const char *value)
{
    AUTO_FREE char *encoded = base64_encode(value, strlen(value));
    json_object_set_new(data, key, json_string(encoded));
}

static json_t *wanted_data(struct delivery *delivery, const json_t *stored, struct error *err)
{
    const struct delivery_options *options = &delivery->options;
    AUTO_PKI_PAIR pair = {secret_value(stored, AGENT_KEY_CERT), secret_value(stored, AGENT_KEY_KEY)};
    if (!authority_agent_current(options->authority, &options->agent, &pair, &delivery->pair_memo)) {
        pki_pair_clear(&pair);
        if (!authority_mint_agent(options->authority, &options->agent, &pair, err)) {
            return NULL;
        }
    }
    json_t *data = json_object();
    put_value(data, AGENT_KEY_VERSION, AGENT_SECRET_VERSION);
    put_value(data, AGENT_KEY_URL, options->url);
    put_value(data, AGENT_KEY_ORIGIN, options->origin);
    put_value(data, AGENT_KEY_CLUSTER, options->agent.cluster);
    put_value(data, AGENT_KEY_CA, authority_bundle(options->authority));
    put_value(data, AGENT_KEY_CERT, pair.cert_pem);
    put_value(data, AGENT_KEY_KEY, pair.key_pem);
    return data;
}

/* `stored` is NULL if there is no Secret yet. */
static void bring_up_to_date(struct delivery *delivery, const json_t *stored)
{
    const struct delivery_options *options = &delivery->options;
    struct error err = {0};
    json_auto_t *data = wanted_data(delivery, stored, &err);
    if (!data) {
        fail(delivery, &err);
        return;
    }
    if (json_equal(data, jx_get(stored, "data"))) {
        succeed(delivery);
        return;
    }
    json_auto_t *secret = stored ? jx_clone(stored)
                                 : json_pack("{sssss{ss}}", "apiVersion", "v1", "kind", "Secret", "metadata",
                                             "name", AGENT_SECRET);
    object_set_label(secret, LABEL_ORIGIN, options->origin);
    jx_set(secret, "data", json_incref(data));
    send_request(delivery, stored ? "PUT" : "POST", "secrets", options->namespace,
                 stored ? AGENT_SECRET : NULL, secret, on_written);
}

static void on_namespace(void *arg, const struct kube_reply *reply)
{
    if (reply->status == 404) {
        fail(arg, reply->err);
    } else {
        bring_up_to_date(arg, NULL);
    }
}

static void leave_taken_secret(struct delivery *delivery)
{
    fault_set(&delivery->fault, "SecretTaken",
              "Secret %s/" AGENT_SECRET
              " on the worker is not this manager's (its origin is %s): delete it if "
              "it is left over, or name another namespace in the annotation " ANNOTATION_AGENT_NAMESPACE,
              delivery->options.namespace, text_or(delivery->other_origin, "unknown"));
    retry(delivery, CHECK_WITHOUT_AGENT_MS);
}

static void on_earlier_pods(void *arg, const struct kube_reply *reply)
{
    struct delivery *delivery = arg;
    json_auto_t *list = kube_reply_object(reply);
    if (json_array_size(jx_get(list, "items"))) {
        fault_set(&delivery->fault, REASON_ORIGIN_CHANGED,
                  "it has jobs from an earlier manager at this address. To take them over, set "
                  "multiKueue.origin to %s; to give them up, delete Secret %s/" AGENT_SECRET " on the worker",
                  delivery->other_origin, delivery->options.namespace);
        retry(delivery, CHECK_FORBIDDEN_MS);
    } else if (list || reply->status == 403) {
        leave_taken_secret(delivery);
    } else {
        retry(delivery, CHECK_WITHOUT_AGENT_MS);
    }
}

/* Two managers cannot have one address, so such a Secret is from before this one's cluster was rebuilt. */
static void inspect_taken_secret(struct delivery *delivery, const json_t *stored)
{
    AUTO_FREE char *url = secret_value(stored, AGENT_KEY_URL);
    text_replace(&delivery->other_origin, object_label(stored, LABEL_ORIGIN));
    if (!delivery->other_origin || !text_is(url, delivery->options.url)) {
        leave_taken_secret(delivery);
        return;
    }
    AUTO_FREE char *origin = text_url_escape(delivery->other_origin);
    AUTO_FREE char *path = xasprintf("/api/v1/pods?limit=1&labelSelector=" LABEL_ORIGIN "%%3D%s", origin);
    delivery->call =
        kube_call(delivery->options.api, &(struct kube_request){"GET", path}, on_earlier_pods, delivery);
}

static void on_read(void *arg, const struct kube_reply *reply)
{
    struct delivery *delivery = arg;
    const char *namespace = delivery->options.namespace;
    if (reply->status == 404) {
        /* A read is a cheaper way to learn that the namespace is still missing than a refused write. */
        send_request(delivery, "GET", "namespaces", NULL, namespace, NULL, on_namespace);
        return;
    }
    if (reply->err) {
        fail(delivery, reply->err);
        return;
    }
    json_auto_t *stored = kube_reply_object(reply);
    const char *origin = object_label(stored, LABEL_ORIGIN);
    /* An empty one may be made ahead, so that the kubeconfig needs no right to create Secrets. */
    bool is_placeholder = stored && !origin && json_object_size(jx_get(stored, "data")) == 0;
    if (is_placeholder || text_is(origin, delivery->options.origin)) {
        bring_up_to_date(delivery, stored);
    } else {
        inspect_taken_secret(delivery, stored);
    }
}

static void check(void *arg)
{
    struct delivery *delivery = arg;
    delivery->check_again = false;
    send_request(delivery, "GET", "secrets", delivery->options.namespace, AGENT_SECRET, NULL, on_read);
}

struct delivery *delivery_new(const struct delivery_options *options)
{
    struct delivery *delivery = NEW(struct delivery);
    delivery->options = *options;
    delivery->timer = timer_new(options->clock, check, delivery);
    check(delivery);
    return delivery;
}

void delivery_free(struct delivery *delivery)
{
    if (delivery) {
        kube_cancel(delivery->call);
        timer_free(delivery->timer);
        fault_clear(&delivery->fault);
        free(delivery->pair_memo.digest);
        free(delivery->other_origin);
        free(delivery);
    }
}

void delivery_check(struct delivery *delivery)
{
    if (delivery->call) {
        delivery->check_again = true;
    } else {
        timer_start(delivery->timer, 0);
    }
}

void delivery_set_agent(struct delivery *delivery, bool reporting)
{
    if (delivery->agent_reports && !reporting) {
        delivery_check(delivery);
    }
    delivery->agent_reports = reporting;
}

bool delivery_checked(const struct delivery *delivery)
{
    return delivery->checked;
}

const struct fault *delivery_fault(const struct delivery *delivery)
{
    return &delivery->fault;
}
