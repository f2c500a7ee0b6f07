#include "manager/views/reasons.h"

#include <string.h>

enum {
    MAX_HEADLINE_BYTES = 160
};

static json_t *outcome_of(const json_t *entry, const char *state)
{
    const char *reason = jx_str(entry, "reason");
    const char *message = text_is(reason, "Succeeded") ? NULL : jx_str(entry, "message");
    return jx_textf("%s%s%s", text_or(reason, state), message ? ": " : "", text_or(message, ""));
}

static bool repeats(const json_t *entry, const json_t *before)
{
    return jx_int(entry, "attempt", 0) == jx_int(before, "through", jx_int(before, "attempt", -1)) + 1 &&
           jx_same_at(entry, before, "worker") && jx_same_at(entry, before, "outcome") &&
           !jx_get(entry, "started") && !jx_get(before, "started") && !jx_get(entry, "failedPods") &&
           !jx_get(before, "failedPods");
}

json_t *reasons_timeline(json_t *history, const char *state)
{
    json_auto_t *entries = history;
    json_t *timeline = json_array_size(entries) ? json_array() : NULL;
    json_t *before = NULL;
    JX_EACH (entries, entry) {
        jx_set(entry, "outcome", outcome_of(entry, state));
        if (repeats(entry, before)) {
            jx_set(before, "through", jx_ref(jx_get(entry, "attempt")));
            jx_set(before, "ended", jx_ref(jx_get(entry, "ended")));
        } else {
            json_array_append(timeline, entry);
            before = entry;
        }
    }
    return timeline;
}

static json_t *last_of(const json_t *array)
{
    return json_array_get(array, json_array_size(array) - 1);
}

static const json_t *failed_pods_of(const json_t *part)
{
    return jx_get(jx_get(part, "attempts") ? last_of(jx_get(part, "attempts")) : part, "failedPods");
}

static json_t *one_line(const char *text)
{
    size_t length = text ? strcspn(text, "\n") : 0;
    if (!text || (!text[length] && length <= MAX_HEADLINE_BYTES)) {
        return jx_text(text_or(text, NULL));
    }
    size_t cut = length < MAX_HEADLINE_BYTES ? length : MAX_HEADLINE_BYTES;
    while (cut < length && cut > MAX_HEADLINE_BYTES / 2 && text[cut] != ' ') {
        cut--;
    }
    return jx_textf("%.*s ...", (int)cut, text);
}

static json_t *failure_in_words(const json_t *pod)
{
    AUTO_BUFFER text = {0};
    buffer_printf(&text, "%s in pod %s", text_or(jx_str(pod, "reason"), "Error"),
                  text_or(jx_str(pod, "pod"), "?"));
    if (jx_str(pod, "node")) {
        buffer_printf(&text, " on node %s", jx_str(pod, "node"));
    }
    if (jx_get(pod, "exitCode")) {
        buffer_printf(&text, ", exit code %lld", (long long)jx_int(pod, "exitCode", 0));
    }
    return jx_text(text.data);
}

static json_t *check_in_words(const json_t *check)
{
    const char *message = text_or(jx_str(check, "message"), NULL);
    return jx_textf("AdmissionCheck %s is %s%s%s", text_or(jx_str(check, "name"), ""),
                    text_or(jx_str(check, "state"), ""), message ? ": " : "", text_or(message, ""));
}

static json_t *headline_of(const json_t *part)
{
    const json_t *failure = last_of(failed_pods_of(part));
    const char *message = jx_str(part, "message");
    /* The pods that failed did not end a job that ran out of time. */
    if (jx_is(part, "state", "Failed") && failure && !text_starts(message, "DeadlineExceeded")) {
        /* Pods that need each other all fail after the first. */
        bool retried = text_starts(message, "BackoffLimitExceeded");
        return failure_in_words(retried ? failure : json_array_get(failed_pods_of(part), 0));
    }
    if (jx_get(part, "why.checks.0")) {
        return check_in_words(jx_get(part, "why.checks.0"));
    }
    return jx_text(!message && jx_is(part, "state", "Starting") ? "its pods are on their way" : message);
}

/* Steals the reason. */
static void add_reason(json_t *part, json_t *reason)
{
    json_auto_t *owned = reason;
    const char *text = text_or(json_string_value(owned), NULL);
    if (text && !jx_is(part, "headline", text) && !jx_has(jx_get(part, "reasons"), text)) {
        json_array_append(jx_array(part, "reasons"), owned);
    }
}

static void add_failing_nodes(json_t *part, const char *worker, const json_t *holder)
{
    JX_EACH (jx_get(holder, "failingNodes"), sentence) {
        add_reason(part, jx_textf("On worker %s: %s", text_or(worker, ""),
                                  text_or(json_string_value(sentence), "")));
    }
}

void reasons_of_part(json_t *part)
{
    bool by_scheduler = jx_get(part, "headline") != NULL;
    json_auto_t *headline = by_scheduler ? jx_ref(jx_get(part, "headline")) : headline_of(part);
    jx_set(part, "headline", one_line(json_string_value(headline)));
    add_reason(part, jx_ref(jx_get(part, "start.message")));
    /* The scheduler's message is the sum of what follows, and a problem's or an attempt's is listed with the
     * others. */
    bool is_problem = jx_get(part, "problems.0") && !jx_is(part, "state", "Failed") &&
                      text_starts(jx_str(part, "message"), text_or(jx_str(part, "problems.0.reason"), ""));
    const json_t *last = last_of(jx_get(part, "attempts"));
    bool is_outcome = jx_get(last, "failedPods") && jx_same_at(last, part, "message");
    if (!by_scheduler && !is_problem && !is_outcome) {
        add_reason(part, jx_ref(jx_get(part, "message")));
    }
    JX_EACH (jx_get(part, "why.quota"), lack) {
        add_reason(part, jx_ref(lack));
    }
    JX_EACH (jx_get(part, "why.notes"), note) {
        add_reason(part, jx_ref(note));
    }
    JX_EACH (jx_get(part, "why.checks"), check) {
        add_reason(part, check_in_words(check));
    }
    JX_EACH (jx_get(part, "why.workers"), worker) {
        add_failing_nodes(part, jx_str(worker, "name"), worker);
    }
    add_failing_nodes(part, jx_str(part, "worker"), part);
    /* The record may have cut it short, or be younger than it. */
    if (jx_str(part, "lastEviction") &&
        !jx_find(jx_get(part, "attempts"), "message", jx_str(part, "lastEviction"))) {
        add_reason(part, jx_textf("Its last eviction: %s", jx_str(part, "lastEviction")));
    }
}

void reasons_of_job(json_t *view)
{
    const json_t *teller = NULL;
    JX_EACH (jx_get(view, "parts"), part) {
        bool failed =
            jx_is(view, "state", "Failed") && jx_is(part, "state", "Failed") && failed_pods_of(part);
        if (!teller && (failed || jx_same_at(view, part, "message"))) {
            teller = part;
        }
    }
    jx_set(view, "headline", teller ? jx_ref(jx_get(teller, "headline")) : one_line(jx_str(view, "message")));
}
