#include "manager/webhook/webhooks.h"

#include <string.h>
#include <uv.h>

#include "common/base/containers.h"
#include "common/base/metrics.h"
#include "common/base/span.h"
#include "manager/webhook/conversion/conversion.h"
#include "manager/webhook/conversion/crd_patch.h"
#include "manager/webhook/review.h"

enum {
    MAX_INQUIRIES = 256,
    MAX_LOOKUPS = 8, /* For one job. */
    LOOKUP_TIMEOUT_MS = 2000,
    MAX_ANSWERS = 64,         /* For one job. */
    ADVICE_TIMEOUT_MS = 1000, /* All that a slow worker can cost a submitter. */
    NO_ADVICE_FOR_MS = 10000, /* So that a burst of like jobs asks once. */
    MAX_NO_ADVICE = 1024,
};

struct hook {
    struct webhooks *webhooks;
    enum review_route route;
    char *pattern;
};

/* An answer that waits until the API server has said whether a queue exists, or what the submitter may do. */
struct inquiry {
    struct webhooks *webhooks;
    struct http_exchange *exchange;
    struct review review;
    enum review_route route;
    int lookups;
    json_t *answers; /* To the review's questions so far. */
    struct kube_call *call;
    struct inquiry *prev, *next;
};

struct webhooks {
    struct kube_api *api;
    struct catalog *catalog;
    const struct authority *authority;
    const struct settings *settings;
    struct hook hooks[REVIEW_ROUTES];
    struct inquiry *inquiries;
    size_t inquiry_count;
    json_t *no_advice; /* Paths that gave no warning, with the time until which they are not asked again. */
    bool open;
};

static void answer(struct http_exchange *exchange, struct review *review)
{
    static const struct metric reviews = {
        "davit_admission_reviews_total", METRIC_COUNTER, "Webhook calls answered.", {"allowed"}};
    metric_add(&reviews, LABELS(jx_true(review->answer, "response.allowed") ? "true" : "false"), 1);
    http_reply_json(exchange, 200, review->answer);
    review_clear(review);
}

static void end_inquiry(struct inquiry *inquiry)
{
    kube_cancel(inquiry->call);
    answer(inquiry->exchange, &inquiry->review);
    DL_DELETE(inquiry->webhooks->inquiries, inquiry);
    inquiry->webhooks->inquiry_count--;
    json_decref(inquiry->answers);
    free(inquiry);
}

static void abandon(void *arg)
{
    struct inquiry *inquiry = arg;
    review_deny(&inquiry->review, 503, "the manager is stopping; try again");
    end_inquiry(inquiry);
}

static char *describe_lack(const json_t *check)
{
    const json_t *attributes = jx_get(check, "spec.resourceAttributes");
    struct buffer text = {0};
    buffer_printf(&text, "%s may not %s %s", text_or(jx_str(check, "spec.user"), "the submitter"),
                  text_or(jx_str(attributes, "verb"), "use"), text_or(jx_str(attributes, "resource"), "it"));
    if (text_or(jx_str(attributes, "subresource"), NULL)) {
        buffer_printf(&text, "/%s", jx_str(attributes, "subresource"));
    }
    if (jx_str(attributes, "name")) {
        buffer_printf(&text, " \"%s\"", jx_str(attributes, "name"));
    }
    buffer_printf(&text, ", which this object needs; have that granted, or change the object");
    return buffer_take(&text);
}

static void ask_next(struct inquiry *inquiry);

static void on_access_reply(void *arg, const struct kube_reply *reply)
{
    struct inquiry *inquiry = arg;
    inquiry->call = NULL;
    json_auto_t *verdict = kube_reply_object(reply);
    if (reply->err) {
        AUTO_FREE char *message = xasprintf("cannot check the submitter's rights: %s", reply->err->message);
        review_deny(&inquiry->review, 503, message);
    } else if (!jx_true(verdict, "status.allowed")) {
        AUTO_FREE char *message = describe_lack(json_array_get(inquiry->review.checks, 0));
        review_deny(&inquiry->review, 403, message);
    }
    json_array_remove(inquiry->review.checks, 0);
    ask_next(inquiry);
}

/* Accepted on a guess, the job might lack managedBy for good. */
static void deny_unknown_queue(struct inquiry *inquiry, const char *cause)
{
    if (!inquiry->review.missing_optional) {
        AUTO_FREE char *message = xasprintf("cannot read the job's queue (%s); try again", cause);
        review_deny(&inquiry->review, 503, message);
    }
}

static void decide_again(struct inquiry *inquiry)
{
    const struct webhooks *webhooks = inquiry->webhooks;
    size_t length = 0;
    const char *body = http_body(inquiry->exchange, &length);
    review_clear(&inquiry->review);
    inquiry->review.answers = inquiry->answers;
    review_decide(webhooks->catalog, webhooks->settings, inquiry->route, body, length, &inquiry->review);
}

static void on_question_reply(void *arg, const struct kube_reply *reply)
{
    struct inquiry *inquiry = arg;
    json_t *questions = inquiry->review.questions;
    inquiry->call = NULL;
    const char *key = json_object_iter_key(json_object_iter(questions));
    bool is_right = jx_get(json_object_get(questions, key), "check");
    json_auto_t *found = kube_reply_object(reply);
    bool absent = !is_right && reply->err &&
                  (reply->err->code == ERROR_NOT_FOUND || reply->err->code == ERROR_FORBIDDEN);
    if ((!found && !absent) || json_object_size(inquiry->answers) >= MAX_ANSWERS) {
        AUTO_FREE char *message = xasprintf("cannot check what the job's pods name (%s); try again",
                                            reply->err ? reply->err->message : key);
        review_deny(&inquiry->review, 503, message);
    } else {
        json_t *object = found ? found : json_null();
        json_object_set(inquiry->answers, key,
                        is_right ? json_boolean(jx_true(found, "status.allowed")) : object);
        json_object_del(questions, key);
        if (!json_object_size(questions)) {
            decide_again(inquiry);
        }
    }
    ask_next(inquiry);
}

static int64_t now_ms(void)
{
    return (int64_t)(uv_hrtime() / 1000000);
}

/* The path to ask, or NULL. Advice gives way to what verdicts depend on. */
static const char *advice_due(const struct webhooks *webhooks, const struct review *review)
{
    const char *path = jx_str(review->advice, "0");
    bool due = path && webhooks->inquiry_count < MAX_INQUIRIES / 2 &&
               json_integer_value(json_object_get(webhooks->no_advice, path)) <= now_ms();
    return due ? path : NULL;
}

static void on_advice_reply(void *arg, const struct kube_reply *reply)
{
    struct inquiry *inquiry = arg;
    json_t *no_advice = inquiry->webhooks->no_advice;
    inquiry->call = NULL;
    json_auto_t *view = kube_reply_object(reply);
    if (jx_get(view, "warnings.0")) {
        json_array_extend(jx_array(inquiry->review.answer, "response.warnings"), jx_get(view, "warnings"));
    } else {
        if (json_object_size(no_advice) >= MAX_NO_ADVICE) {
            json_object_clear(no_advice);
        }
        json_object_set_new(no_advice, jx_str(inquiry->review.advice, "0"),
                            json_integer(now_ms() + NO_ADVICE_FOR_MS));
    }
    json_array_remove(inquiry->review.advice, 0);
    ask_next(inquiry);
}

static void on_lookup_reply(void *arg, const struct kube_reply *reply)
{
    struct inquiry *inquiry = arg;
    struct webhooks *webhooks = inquiry->webhooks;
    inquiry->call = NULL;
    json_auto_t *found = kube_reply_object(reply);
    text_replace(&inquiry->review.missing_path, NULL);
    if (reply->err && reply->err->code != ERROR_NOT_FOUND) {
        deny_unknown_queue(inquiry, reply->err->message);
    } else if (found && inquiry->route == REVIEW_SCALE) {
        review_scaled_job(webhooks->catalog, found, &inquiry->review);
    } else if (found) {
        catalog_absorb(webhooks->catalog, inquiry->review.missing_kind, found);
        decide_again(inquiry);
        if (inquiry->review.missing_path && inquiry->lookups >= MAX_LOOKUPS) {
            deny_unknown_queue(inquiry, "the manager's view of it is incomplete");
        }
    }
    ask_next(inquiry);
}

static void ask_next(struct inquiry *inquiry)
{
    /* A job may follow its queue in one file, faster than our watches, and managedBy cannot be set later. */
    if (inquiry->review.missing_path && inquiry->lookups++ < MAX_LOOKUPS) {
        struct kube_request lookup = {"GET", inquiry->review.missing_path, .timeout_ms = LOOKUP_TIMEOUT_MS};
        inquiry->call = kube_call(inquiry->webhooks->api, &lookup, on_lookup_reply, inquiry);
        return;
    }
    struct kube_api *api = inquiry->webhooks->api;
    const json_t *question = json_object_iter_value(json_object_iter(inquiry->review.questions));
    const char *advice = advice_due(inquiry->webhooks, &inquiry->review);
    struct kube_request check = {"POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                                 question ? jx_get(question, "check") : jx_get(inquiry->review.checks, "0")};
    if (check.body) {
        inquiry->call = kube_call(api, &check, question ? on_question_reply : on_access_reply, inquiry);
    } else if (question) {
        struct kube_request read = {"GET", jx_str(question, "path"), .timeout_ms = LOOKUP_TIMEOUT_MS};
        inquiry->call = kube_call(api, &read, on_question_reply, inquiry);
    } else if (advice) {
        /* Urgent only so that it is not retried. */
        struct kube_request read = {"GET", advice, .priority = KUBE_URGENT, .timeout_ms = ADVICE_TIMEOUT_MS};
        inquiry->call = kube_call(api, &read, on_advice_reply, inquiry);
    } else {
        end_inquiry(inquiry);
    }
}

static void start_inquiry(const struct hook *hook, struct http_exchange *exchange, struct review review)
{
    struct webhooks *webhooks = hook->webhooks;
    struct inquiry *inquiry = NEW(struct inquiry);
    *inquiry = (struct inquiry){webhooks, exchange, review, hook->route, .answers = json_object()};
    DL_APPEND(webhooks->inquiries, inquiry);
    if (++webhooks->inquiry_count > MAX_INQUIRIES) {
        inquiry->lookups = MAX_LOOKUPS;
        review_deny(&inquiry->review, 429, "too many submissions are being checked; try again");
    }
    http_listen(exchange, &(struct http_listener){.gone = abandon}, inquiry);
    ask_next(inquiry);
}

/* Anyone may call, and a few megabytes of "{}," would parse into a gigabyte. */
static bool take_body(struct http_exchange *exchange, struct span *body)
{
    body->text = http_body(exchange, &body->length);
    if (span_too_dense(*body)) {
        http_reply_text(exchange, 413, "the body holds too many values\n");
        return false;
    }
    return true;
}

/* A verdict on a made-up review would tell of users' rights, and of queues and jobs. To an API server with an
 * outdated address the refusal is a failed call, so jobs that are not ours still pass. */
static bool knows_password(void *arg, struct http_exchange *exchange, struct error *err)
{
    const struct hook *hook = arg;
    return authority_knows_password(hook->webhooks->authority, strrchr(http_path(exchange), '/') + 1) ||
           error_set(err, ERROR_UNAUTHORIZED, "this is not the webhook's present address; try again");
}

static void serve_admission(void *arg, struct http_exchange *exchange)
{
    static const struct metric duration = {"davit_admission_review_seconds", METRIC_HISTOGRAM,
                                           "Time taken to decide a webhook call."};
    const struct hook *hook = arg;
    struct webhooks *webhooks = hook->webhooks;
    if (!webhooks->open) {
        http_reply_text(exchange, 503, "the manager is not ready; its /readyz says why\n");
        return;
    }
    uint64_t started_ns = uv_hrtime();
    struct span body;
    if (!take_body(exchange, &body)) {
        return;
    }
    struct review review = {0};
    if (!review_decide(webhooks->catalog, webhooks->settings, hook->route, body.text, body.length, &review)) {
        http_reply_text(exchange, 400, "the body is not an AdmissionReview\n");
        return;
    }
    metric_observe(&duration, NULL, (double)(uv_hrtime() - started_ns) / 1e9);
    bool looks_up =
        review.missing_path && !(review.missing_optional && webhooks->inquiry_count >= MAX_INQUIRIES / 2);
    if (json_array_size(review.checks) || json_object_size(review.questions) || looks_up ||
        advice_due(webhooks, &review)) {
        start_inquiry(hook, exchange, review);
    } else {
        answer(exchange, &review);
    }
}

static void serve_conversion(UNUSED void *arg, struct http_exchange *exchange)
{
    struct span body;
    if (!take_body(exchange, &body)) {
        return;
    }
    json_auto_t *review = jx_parse(body.text, body.length, NULL);
    json_auto_t *converted = review ? conversion_review(review) : NULL;
    if (converted) {
        http_reply_json(exchange, 200, converted);
    } else {
        http_reply_text(exchange, 400, "the body is not a ConversionReview\n");
    }
}

struct webhooks *webhooks_new(struct http_server *server, struct kube_api *api, struct catalog *catalog,
                              const struct authority *authority, const struct settings *settings)
{
    struct webhooks *webhooks = NEW(struct webhooks);
    *webhooks = (struct webhooks){.api = api,
                                  .catalog = catalog,
                                  .authority = authority,
                                  .settings = settings,
                                  .no_advice = json_object()};
    for (enum review_route route = 0; route < REVIEW_ROUTES; route++) {
        webhooks->hooks[route] = (struct hook){webhooks, route, xasprintf("%s*", review_path(route))};
        http_server_route(server,
                          &(struct http_route){"POST", webhooks->hooks[route].pattern, serve_admission,
                                               &webhooks->hooks[route], .admit = knows_password});
    }
    http_server_route(server, &(struct http_route){"POST", CONVERSION_PATH, serve_conversion});
    return webhooks;
}

void webhooks_open(struct webhooks *webhooks)
{
    webhooks->open = true;
}

void webhooks_free(struct webhooks *webhooks)
{
    if (!webhooks) {
        return;
    }
    struct inquiry *inquiry = NULL;
    struct inquiry *next = NULL;
    DL_FOREACH_SAFE (webhooks->inquiries, inquiry, next) {
        abandon(inquiry);
    }
    for (enum review_route route = 0; route < REVIEW_ROUTES; route++) {
        free(webhooks->hooks[route].pattern);
    }
    json_decref(webhooks->no_advice);
    free(webhooks);
}
