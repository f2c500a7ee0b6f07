#include "common/observer/observer.h"

#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "common/observer/fence.h"
#include "common/observer/report.h"
#include "common/observer/survey.h"
#include "common/observer/warnings.h"

enum {
    RETRY_BASE_MS = 100,
    /* Changes that cannot be delivered for this long are forgotten, in favour of a snapshot later. */
    SESSION_PATIENCE_MS = 30000,
    /* A report costs both ends far more than one more change in it. After a burst of them they are spaced. */
    REPORT_BURST = 20,
    REPORT_SPACING_MS = 100,
};

struct observer {
    struct observer_options options;
    struct kube_api *api;
    const struct clock *clock;
    char *origin;
    struct survey *survey;
    struct source *deleted_namespaces;
    struct warnings *warnings; /* NULL until the survey is current. */
    struct fence *fence;
    struct timer *prompt; /* Something may have changed. */
    struct timer *heartbeat;

    char *reporter;
    char *interests; /* The manager's name for the list that is being watched. */
    char *session;
    int64_t number;   /* Of the last report in this session. */
    bool starting;    /* It has yet to send a snapshot. */
    bool catching_up; /* After a snapshot began or a stale report, until nothing is left to send. */
    json_t *sent_outlook;
    bool sent_stale;

    bool in_flight;
    unsigned failures;
    int64_t heartbeat_ms;
    int64_t sent_ms;
    int64_t allowance_spent_until_ms;
    int64_t answered_ms;
    int64_t delivered_ms; /* When a current report was last answered. */
};

static void prompt_soon(struct observer *observer)
{
    int64_t wait_ms = observer->allowance_spent_until_ms - (int64_t)REPORT_BURST * REPORT_SPACING_MS -
                      clock_now_ms(observer->clock);
    timer_ensure(observer->prompt, wait_ms > 0 && !observer->catching_up ? wait_ms : 0);
}

static void on_change(void *arg)
{
    struct observer *observer = arg;
    if (observer->fence) {
        fence_notice(observer->fence);
    }
    if (!observer->in_flight && observer->failures == 0) {
        prompt_soon(observer);
    }
}

static bool has_changes(struct observer *observer)
{
    devices_update(survey_devices(observer->survey));
    return changes_pending(&survey_room(observer->survey)->changes) ||
           changes_pending(rules_changes(survey_rules(observer->survey))) ||
           changes_pending(claims_changes(survey_claims(observer->survey))) ||
           changes_pending(&survey_attempts(observer->survey)->changes);
}

static json_t *outlook_of(const struct observer *observer)
{
    json_t *outlook = survey_outlook(observer->survey);
    if (warnings_forbidden(observer->warnings)) {
        json_object_set_new(jx_get(outlook, "blind"), BLIND_EVENTS,
                            jx_text(warnings_forbidden(observer->warnings)));
    }
    return outlook;
}

static void start_session(struct observer *observer, const char *session)
{
    text_replace(&observer->session, session);
    observer->number = 0;
    observer->delivered_ms = clock_now_ms(observer->clock);
    json_decref(observer->sent_outlook);
    observer->sent_outlook = NULL;
}

static void write_content(struct observer *observer, struct buffer *report)
{
    devices_update(survey_devices(observer->survey));
    if (observer->number == 1) {
        rules_start_snapshot(survey_rules(observer->survey));
        claims_start_snapshot(survey_claims(observer->survey));
        room_start_snapshot(survey_room(observer->survey));
        attempts_start_snapshot(survey_attempts(observer->survey));
        observer->starting = false;
    }
    observer->catching_up |= observer->number == 1 || observer->sent_stale;
    json_auto_t *outlook = outlook_of(observer);
    if (!json_equal(outlook, observer->sent_outlook)) {
        buffer_printf(report, ",");
        write_members(report, outlook);
        json_decref(observer->sent_outlook);
        observer->sent_outlook = json_incref(outlook);
    }
    /* Nodes go before attempts. If a page ends between the two, a bound Pod counts twice for a moment, never
     * not at all.
     */
    if (rules_write(survey_rules(observer->survey), report) &&
        claims_write(survey_claims(observer->survey), report) &&
        room_write(survey_room(observer->survey), report) &&
        attempts_write(survey_attempts(observer->survey), report)) {
        observer->catching_up = false;
    }
    if (observer->catching_up) {
        buffer_printf(report, ",\"more\":true");
    }
}

static bool is_current(const struct observer *observer, struct error *why)
{
    /* The process was frozen, so its sockets may hold events that it has not read. */
    if (clock_now_ms(observer->clock) - observer->answered_ms > REPORT_SILENCE_MS) {
        return error_set(why, ERROR_NO_ANSWER, "the observer was paused");
    }
    return observer_current(observer, why);
}

static void send_report(void *arg)
{
    struct observer *observer = arg;
    timer_stop(observer->prompt);
    timer_stop(observer->heartbeat);
    observer->sent_ms = clock_now_ms(observer->clock);
    if (observer->sent_ms - observer->delivered_ms > SESSION_PATIENCE_MS ||
        devices_want_snapshot(survey_devices(observer->survey))) {
        start_session(observer, NULL);
    }
    struct error why = {0};
    bool current = is_current(observer, &why);
    if (current) {
        survey_follow_operator_groups(observer->survey);
    }
    if (current && !observer->warnings) {
        observer->warnings = warnings_new(observer->api, survey_attempts(observer->survey), observer->origin,
                                          on_change, observer);
    }
    if (observer->session && (current || observer->number > 0)) {
        observer->number++;
    } else {
        changes_clear(rules_changes(survey_rules(observer->survey)));
        changes_clear(claims_changes(survey_claims(observer->survey)));
        changes_clear(&survey_room(observer->survey)->changes);
        changes_clear(&survey_attempts(observer->survey)->changes);
    }
    json_auto_t *head =
        json_pack("{sisisssIss*ss*so*so*}", "version", REPORT_VERSION, "level", REPORT_LEVEL, "reporter",
                  observer->reporter, "number", (json_int_t)observer->number, "session", observer->session,
                  "interests", observer->interests, "starting", observer->starting ? json_true() : NULL,
                  "stale", current ? NULL : jx_text(why.message));
    AUTO_BUFFER report = {0};
    buffer_printf(&report, "{");
    write_members(&report, head);
    if (current && observer->number > 0) {
        write_content(observer, &report);
    }
    buffer_printf(&report, "}");
    observer->sent_stale = !current;
    observer->in_flight = true;
    observer->options.send(observer->options.arg, report.data, report.length);
}

static bool has_news(struct observer *observer)
{
    if (!observer_current(observer, NULL)) {
        return !observer->sent_stale;
    }
    if (observer->sent_stale || observer->number == 0 || has_changes(observer)) {
        return true;
    }
    json_auto_t *outlook = outlook_of(observer);
    return !json_equal(outlook, observer->sent_outlook);
}

static void on_prompt(void *arg)
{
    struct observer *observer = arg;
    if (observer->session && has_news(observer)) {
        int64_t now_ms = clock_now_ms(observer->clock);
        int64_t *spent_ms = &observer->allowance_spent_until_ms;
        *spent_ms =
            (*spent_ms > now_ms ? *spent_ms : now_ms) + (observer->catching_up ? 0 : REPORT_SPACING_MS);
        send_report(observer);
    }
}

static void take_lease(struct observer *observer, int64_t lease_ms)
{
    if (observer->fence && lease_ms > 0) {
        /* The manager counts from when the report arrived, so this end comes no later than the one it
         * assumes.
         */
        fence_renew(observer->fence, saturating_add(observer->sent_ms, lease_ms));
        int64_t often_enough_ms = lease_ms / 4 > RETRY_BASE_MS ? lease_ms / 4 : RETRY_BASE_MS;
        observer->heartbeat_ms =
            often_enough_ms < REPORT_HEARTBEAT_MS ? often_enough_ms : REPORT_HEARTBEAT_MS;
    }
}

void observer_answer(struct observer *observer, const json_t *reply)
{
    observer->in_flight = false;
    observer->answered_ms = clock_now_ms(observer->clock);
    if (jx_int(reply, "version", 0) != REPORT_VERSION) {
        /* If the report was lost, the manager sees the gap in the next one's number. */
        timer_start(observer->heartbeat, backoff_ms(observer->failures++, RETRY_BASE_MS,
                                                    observer->heartbeat_ms, clock_random(observer->clock)));
        return;
    }
    observer->failures = 0;
    take_lease(observer, jx_int(reply, "leaseMs", 0));
    if (!text_is(jx_str(reply, "session"), observer->session)) {
        start_session(observer, jx_str(reply, "session"));
    } else if (!observer->sent_stale) {
        observer->delivered_ms = observer->answered_ms;
    }
    if (json_is_array(jx_get(reply, "interests.apis"))) {
        text_replace(&observer->interests, jx_str(reply, "interests.name"));
        survey_set_interests(observer->survey, jx_get(reply, "interests.apis"));
        devices_set_selections(survey_devices(observer->survey), jx_get(reply, "interests.devices"));
        /* A manager that does not ask for them would take MultiKueue's jobs for orphans of its own. */
        survey_set_inherits(observer->survey, jx_true(reply, "interests.inherits"));
        attempts_keep_results(survey_attempts(observer->survey), jx_true(reply, "interests.results"));
    }
    JX_EACH (jx_get(reply, "released"), attempt) {
        attempts_release(survey_attempts(observer->survey), json_string_value(attempt));
    }
    timer_start(observer->heartbeat, observer->heartbeat_ms);
    if (observer->session && has_news(observer)) {
        prompt_soon(observer);
    }
}

struct observer *observer_new(struct kube_api *api, const struct clock *clock,
                              const struct observer_options *options)
{
    struct observer *observer = NEW(struct observer);
    *observer = (struct observer){
        .options = *options,
        .api = api,
        .clock = clock,
        .origin = xstrdup(options->origin),
        .survey = survey_new(api, clock, options->origin, on_change, observer),
        .prompt = timer_new(clock, on_prompt, observer),
        .heartbeat = timer_new(clock, send_report, observer),
        .reporter = xasprintf("%08x%08x", clock_random(clock), clock_random(clock)),
        .starting = true,
        .heartbeat_ms = REPORT_HEARTBEAT_MS,
        .answered_ms = clock_now_ms(clock),
    };
    observer->deleted_namespaces =
        source_new(api, clock,
                   &(struct source_spec){{"/api/v1/namespaces", .field_selector = "status.phase=Terminating",
                                          .metadata_only = true},
                                         &deleted_namespace_hooks,
                                         survey_attempts(observer->survey),
                                         on_change,
                                         observer});
    /* Until a manager says otherwise, since an agent may start while none is up. */
    attempts_keep_results(survey_attempts(observer->survey), true);
    if (options->fences) {
        observer->fence = fence_new(api, clock, survey_attempts(observer->survey));
    }
    if (options->interests) {
        survey_set_interests(observer->survey, options->interests);
    }
    timer_start(observer->heartbeat, 0);
    return observer;
}

void observer_free(struct observer *observer)
{
    if (!observer) {
        return;
    }
    fence_free(observer->fence);
    warnings_free(observer->warnings);
    source_free(observer->deleted_namespaces);
    attempts_keep_results(survey_attempts(observer->survey), false);
    survey_free(observer->survey);
    free(observer->origin);
    timer_free(observer->prompt);
    timer_free(observer->heartbeat);
    json_decref(observer->sent_outlook);
    free(observer->reporter);
    free(observer->interests);
    free(observer->session);
    free(observer);
}

void observer_set_outage(struct observer *observer, const struct error *outage)
{
    survey_set_outage(observer->survey, outage);
}

bool observer_current(const struct observer *observer, struct error *why)
{
    if (!survey_current(observer->survey, why)) {
        return false;
    }
    /* Else a copy that failed with its namespace would be believed. A watch that fails holds nothing up. */
    return source_current(observer->deleted_namespaces) || source_fault(observer->deleted_namespaces) ||
           error_set(why, ERROR_NO_ANSWER, "Namespaces are being listed");
}
