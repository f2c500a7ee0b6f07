#include "common/observer/report.h"

#include <string.h>

#include "common/observer/pod_history.h"

enum {
    MAX_TOKEN_BYTES = 64,
    MAX_NAME_BYTES = 512,
    MAX_MESSAGE_BYTES = 2048,
    MAX_LIST_ITEMS = 1024,
};

typedef bool shape_fn(const json_t *value);

static bool is_text(const json_t *value, size_t max_bytes)
{
    return json_is_string(value) && json_string_length(value) <= max_bytes &&
           strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_token(const json_t *value)
{
    return is_text(value, MAX_TOKEN_BYTES);
}

static bool is_name(const json_t *value)
{
    return is_text(value, MAX_NAME_BYTES);
}

static bool is_message(const json_t *value)
{
    return is_text(value, MAX_MESSAGE_BYTES);
}

static bool is_flag(const json_t *value)
{
    return json_is_boolean(value);
}

static bool is_amount(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool is_count(const json_t *value)
{
    return is_amount(value) && json_integer_value(value) <= INT32_MAX;
}

static bool has(const json_t *object, const char *key, shape_fn *is_right)
{
    return is_right(json_object_get(object, key));
}

static bool may_have(const json_t *object, const char *key, shape_fn *is_right)
{
    return !json_object_get(object, key) || has(object, key, is_right);
}

static bool is_list_of(const json_t *list, shape_fn *is_right)
{
    JX_EACH (list, item) {
        if (!is_right(item)) {
            return false;
        }
    }
    return json_is_array(list);
}

static bool is_map_of(const json_t *map, shape_fn *is_right)
{
    JX_EACH_KEY (map, key, value) {
        if (strlen(key) > MAX_NAME_BYTES || !is_right(value)) {
            return false;
        }
    }
    return json_is_object(map);
}

static bool is_amounts(const json_t *value)
{
    return is_map_of(value, is_amount);
}

static bool is_counts(const json_t *value)
{
    return is_map_of(value, is_count);
}

static bool is_counts_by_set(const json_t *value)
{
    return is_map_of(value, is_counts);
}

static bool is_labels(const json_t *value)
{
    return is_map_of(value, is_name);
}

static bool is_taints(const json_t *value)
{
    return is_list_of(value, is_labels);
}

static bool is_names(const json_t *value)
{
    return is_list_of(value, is_name);
}

static bool is_abilities(const json_t *value)
{
    return json_array_size(value) <= MAX_LIST_ITEMS && is_list_of(value, is_name);
}

static bool is_blind(const json_t *value)
{
    return json_object_size(value) <= MAX_LIST_ITEMS && is_map_of(value, is_message);
}

static bool is_tier(const json_t *tier)
{
    return jx_int(tier, "priority", 0) < 0 && has(tier, "free", is_amounts);
}

static bool is_tiers(const json_t *value)
{
    return json_array_size(value) <= REPORT_MAX_TIERS && is_list_of(value, is_tier);
}

static bool is_node(const json_t *node)
{
    return json_is_null(node) ||
           (json_is_object(node) && may_have(node, "labels", is_labels) &&
            may_have(node, "taints", is_taints) && may_have(node, "schedulable", is_flag) &&
            may_have(node, "allocatable", is_amounts) && may_have(node, "free", is_amounts) &&
            may_have(node, "cordoned", is_flag) && may_have(node, "preemptible", is_tiers));
}

static bool is_status(const json_t *value)
{
    return json_is_object(value) && report_can_carry(value);
}

static bool is_copy(const json_t *copy)
{
    return has(copy, "apiVersion", is_name) && has(copy, "kind", is_name) && has(copy, "name", is_name) &&
           has(copy, "uid", is_name) && has(copy, "resourceVersion", is_token) &&
           may_have(copy, "created", is_token) && may_have(copy, "suspended", is_flag) &&
           may_have(copy, "resuming", is_flag) && may_have(copy, "deleting", is_flag) &&
           may_have(copy, "unreadable", is_message) && may_have(copy, "status", is_status) &&
           may_have(copy, "origin", is_token) && may_have(copy, "finalizers", is_names) &&
           may_have(copy, "gone", is_flag) && may_have(copy, "limits", is_name);
}

static bool is_problem(const json_t *problem)
{
    return has(problem, "reason", is_message) && has(problem, "message", is_message) &&
           has(problem, "pod", is_name) && has(problem, "count", is_count) &&
           may_have(problem, "refuses", is_flag) && may_have(problem, "waits", is_flag) &&
           may_have(problem, "kind", is_name) && may_have(problem, "atMs", is_amount);
}

static bool is_problems(const json_t *value)
{
    return is_list_of(value, is_problem);
}

static bool is_exit_code(const json_t *value)
{
    return json_is_integer(value);
}

static bool is_failed_pod(const json_t *pod)
{
    return json_is_object(pod) && may_have(pod, "pod", is_name) && may_have(pod, "node", is_name) &&
           may_have(pod, "container", is_token) && may_have(pod, "exitCode", is_exit_code) &&
           has(pod, "reason", is_token) && may_have(pod, "atMs", is_amount);
}

static bool is_failed_pods(const json_t *value)
{
    return is_list_of(value, is_failed_pod);
}

static bool is_step(const json_t *step)
{
    const json_t *pods = json_array_get(step, 1);
    return is_amount(json_array_get(step, 0)) && json_is_number(pods) && json_number_value(pods) >= 0 &&
           json_number_value(pods) <= INT32_MAX;
}

static bool is_steps(const json_t *steps)
{
    for (size_t i = 1; i < json_array_size(steps); i++) {
        if (jx_int(json_array_get(steps, i), "0", 0) <= jx_int(json_array_get(steps, i - 1), "0", 0)) {
            return false;
        }
    }
    return json_array_size(steps) <= HISTORY_MAX_STEPS && is_list_of(steps, is_step);
}

static bool is_history(const json_t *value)
{
    return is_map_of(value, is_steps);
}

static bool is_pods(const json_t *pods)
{
    return has(pods, "live", is_count) && has(pods, "unbound", is_count) && has(pods, "bound", is_counts) &&
           may_have(pods, "nodes", is_counts_by_set) && has(pods, "problems", is_problems) &&
           may_have(pods, "ready", is_count) && may_have(pods, "blocked", is_count) &&
           may_have(pods, "terminating", is_count) && may_have(pods, "ended", is_count) &&
           may_have(pods, "progress", is_amount) && may_have(pods, "failures", is_amount) &&
           may_have(pods, "sets", is_counts) && may_have(pods, "succeeded", is_count) &&
           may_have(pods, "failed", is_count) && may_have(pods, "meanCreatedMs", is_amount) &&
           may_have(pods, "oldestCreatedMs", is_amount) && may_have(pods, "restarts", is_count) &&
           may_have(pods, "failedPods", is_failed_pods) && may_have(pods, "history", is_history);
}

static bool is_attempt(const json_t *attempt)
{
    return json_is_null(attempt) ||
           (has(attempt, "jobUID", is_token) && has(attempt, "namespace", is_token) &&
            may_have(attempt, "operatorGroup", is_name) &&
            is_list_of(json_object_get(attempt, "objects"), is_copy) && has(attempt, "pods", is_pods));
}

static bool is_nodes(const json_t *value)
{
    return is_map_of(value, is_node);
}

static bool is_rules_of_scope(const json_t *value)
{
    return json_is_null(value) || is_status(value);
}

static bool is_rules(const json_t *value)
{
    return is_map_of(value, is_rules_of_scope);
}

static bool is_claim(const json_t *value)
{
    return json_is_null(value) || json_is_true(value) ||
           (is_status(value) && may_have(value, "jobUID", is_token) && may_have(value, "uid", is_token) &&
            may_have(value, "owner", is_name));
}

static bool is_claims(const json_t *value)
{
    return is_map_of(value, is_claim);
}

static bool is_failing_node(const json_t *node)
{
    return has(node, "jobs", is_count) && has(node, "namespaces", is_count) &&
           may_have(node, "avoidedUntilMs", is_amount);
}

static bool is_failing_nodes(const json_t *value)
{
    return json_object_size(value) <= REPORT_MAX_FAILING_NODES && is_map_of(value, is_failing_node);
}

static bool is_attempts(const json_t *value)
{
    return is_map_of(value, is_attempt);
}

bool report_check(const json_t *report, struct error *err)
{
    static const struct {
        const char *key;
        shape_fn *is_right;
        bool required;
    } fields[] = {
        {"reporter", is_token, true},
        {"number", is_amount, true},
        {"level", is_count},
        {"session", is_token},
        {"interests", is_token},
        {"starting", is_flag},
        {"stale", is_message},
        {"more", is_flag},
        {"abilities", is_abilities},
        {"blind", is_blind},
        {"inherits", is_flag},
        {"nodes", is_nodes},
        {"attempts", is_attempts},
        {"rules", is_rules},
        {"forbidden", is_abilities},
        {"claims", is_claims},
        {"failingNodes", is_failing_nodes},
    };
    if (jx_int(report, "version", 0) != REPORT_VERSION) {
        return error_set(err, ERROR_INVALID,
                         "this manager reads reports of version %d only; run an agent of its release",
                         REPORT_VERSION);
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        bool is_right = fields[i].required ? has(report, fields[i].key, fields[i].is_right)
                                           : may_have(report, fields[i].key, fields[i].is_right);
        if (!is_right) {
            return error_set(err, ERROR_INVALID, "the report's \"%s\" is malformed", fields[i].key);
        }
    }
    return true;
}

static bool nests_within(const json_t *value, int depth)
{
    if (depth < 0) {
        return false;
    }
    JX_EACH (value, item) {
        if (!nests_within(item, depth - 1)) {
            return false;
        }
    }
    JX_EACH_KEY (value, key, member) {
        if (!nests_within(member, depth - 1)) {
            return false;
        }
    }
    return true;
}

bool report_can_carry(const json_t *value)
{
    return nests_within(value, REPORT_MAX_DEPTH);
}
