#include "test/unit/check.h"

#include "manager/dispatch/adopt/adopt.h"

#define HELD "admission: {clusterQueue: q}, "
#define CHECK(state, message) "admissionChecks: [{name: mk, state: " state ", message: " message "}], "
#define IS(type) "{type: " type ", status: 'True'}"
#define NOMINATED HELD CHECK("Pending", "''") "nominatedClusterNames: [a, b]"
#define ON_A(message, more)                                                                                  \
    HELD CHECK("Ready", message) "clusterName: a, conditions: [" IS("Admitted") more "]"
#define BY_KUEUE "The workload was admitted on a"
#define EVICTED_AFTER(stats)                                                                                 \
    HELD CHECK("Pending", "''") "schedulingStats: {evictions: [" stats "]}, conditions: [" IS(               \
        "Admitted") ", {type: Evicted, status: 'True', reason: DeactivatedDueToAdmissionCheck}]"
#define COUNTED(cause, count) "{reason: Deactivated, underlyingCause: '" cause "', count: " count "}"
#define EVICTED EVICTED_AFTER(COUNTED("AdmissionCheck", "1"))
#define JOB(more) "{objects: [{apiVersion: batch/v1, kind: Job, origin: multikueue, " more "}]}"
#define FOREIGN "{objects: [{apiVersion: batch/v1, kind: Job, origin: other}]}"
#define WORKLOAD "{objects: [{kind: Workload, origin: multikueue}]}"
#define FAILED_ON_A(state, message, admitted)                                                                \
    HELD CHECK(state,                                                                                        \
               message) "clusterName: a, conditions: [{type: Admitted, status: 'True', message: '" admitted  \
                        "'}]"
#define COMPLETE "status: {conditions: [" IS("Complete") "]}"

static const int64_t timeout_ms = INT64_C(15) * 60000;

static const struct adopt_case {
    const char *name;
    const char *status;
    const char *found;
    enum adopt_action want;
    const char *want_cluster; /* With these two, of the status that is written. */
    const char *want_evictions;
    const char *want_why;
    const char *policy;
    int64_t silent_for_ms; /* Of worker b, which does not show its copies. */
    bool blind;
    bool placed_by_davit;
    bool restored;
    bool local;
    bool external;
    bool want_released;
    bool unknown_kind;
    bool deleted;
    bool want_remembered;
} cases[] = {
    {"a pending Workload adopts nothing", "", "a: " JOB(""), ADOPT_SETTLED},
    {"a running one is adopted before its worker reports", ON_A(BY_KUEUE, ""), "", ADOPT_WRITE_STATUS, "a"},
    {"and only once", ON_A(BY_KUEUE, ", " IS(CONDITION_ADOPTED)), "a: " JOB(""), ADOPT_SETTLED},
    {"a finished one is only cleaned up", ON_A(BY_KUEUE, ", " IS("Finished")), "a: " JOB(""), ADOPT_SETTLED},
    {"Davit's placement is not adopted", ON_A("Placed on a", ""), "a: " WORKLOAD, ADOPT_SETTLED},
    {"unless its copy was handed to MultiKueue", ON_A("Placed on a", ""), "a: " JOB(""), ADOPT_WRITE_STATUS,
     "a"},
    {"an old copy is not taken for a new placement's", ON_A("Placed on a", ""), "a: " JOB(""), ADOPT_SETTLED,
     .placed_by_davit = true},
    {"nor is one on another worker", ON_A("Placed on a", ""), "b: " JOB(""), ADOPT_SETTLED},
    {"another origin stops everything", ON_A(BY_KUEUE, ""), "a: " FOREIGN, ADOPT_WAIT,
     .want_why = "set davit.multiKueueOrigin"},
    {"also in a search", EVICTED, "b: " FOREIGN, ADOPT_WAIT, .want_why = "origin \"other\"",
     .restored = true},
    {"but not a job of Davit's own", ON_A("Placed on a", ""), "b: " FOREIGN, ADOPT_SETTLED},
    {"nominees without a job are dropped", NOMINATED, "a: " WORKLOAD, ADOPT_WRITE_STATUS},
    {"but an outside dispatcher's stand", NOMINATED, "a: " WORKLOAD, ADOPT_SETTLED, .external = true},
    {"the nominee with the job wins", NOMINATED, "a: " WORKLOAD ", b: " JOB(""), ADOPT_WRITE_STATUS, "b"},
    {"not with one that is being deleted", NOMINATED, "b: " JOB("deleting: true"), ADOPT_WRITE_STATUS},
    {"a running copy beats a suspended one", NOMINATED, "a: " JOB("suspended: true") ", b: " JOB(""),
     ADOPT_WRITE_STATUS, "b"},
    {"and a result beats both", NOMINATED, "a: " JOB("") ", b: " JOB(COMPLETE), ADOPT_WRITE_STATUS, "b"},
    {"a silent nominee is waited for", NOMINATED, "a: " WORKLOAD, ADOPT_WAIT, .want_why = "lasts for 15m",
     .policy = "Move", .silent_for_ms = 1},
    {"unless the job is found elsewhere", NOMINATED, "a: " JOB(""), ADOPT_WRITE_STATUS, "a",
     .silent_for_ms = 1},
    {"or the worker is lost", NOMINATED, "", ADOPT_WRITE_STATUS, .policy = "Move",
     .silent_for_ms = 15 * 60000},
    {"and the job asked to move", NOMINATED, "", ADOPT_WAIT, .want_why = "drained by force",
     .silent_for_ms = 15 * 60000},
    {"which Fence cannot vouch for", NOMINATED, "", ADOPT_WAIT, .want_why = "until it returns",
     .policy = "Fence", .silent_for_ms = 15 * 60000},
    {"a worker that cannot list its jobs is named", NOMINATED, "", ADOPT_WAIT,
     .want_why = "does not show its jobs", .blind = true},
    {"an eviction gets its worker back, and is counted later", EVICTED, "b: " JOB(""), ADOPT_WRITE_STATUS,
     "b", "[]"},
    {"pods alone are enough for that", EVICTED, "b: {pods: {live: 1}}", ADOPT_WRITE_STATUS, "b"},
    {"and beat an idle job", EVICTED, "a: " JOB("suspended: true") ", b: {pods: {live: 1}}",
     ADOPT_WRITE_STATUS, "b"},
    {"which does not end the search", EVICTED, "a: " JOB("suspended: true"), ADOPT_WAIT, .silent_for_ms = 1},
    {"only this eviction is uncounted", EVICTED_AFTER(COUNTED("", "1") "," COUNTED("AdmissionCheck", "2")),
     "b: " JOB(""), ADOPT_WRITE_STATUS, "b", "[" COUNTED("", "1") "," COUNTED("AdmissionCheck", "1") "]"},
    {"it holds its quota while a worker is silent", EVICTED, "", ADOPT_WAIT, .silent_for_ms = 1,
     .restored = true},
    {"and until the job is restored", EVICTED, "", ADOPT_WAIT},
    {"then it is released, and counted once", EVICTED, "", ADOPT_WRITE_STATUS, NULL,
     "[" COUNTED("AdmissionCheck", "1") "]", .restored = true, .want_released = true},
    {"a job that runs on the manager has no copy", EVICTED, "", ADOPT_SETTLED, .local = true},
    {"a placement that MultiKueue gave up is adopted, to be stopped", FAILED_ON_A("Retry", "any", "admitted"),
     "", ADOPT_WRITE_STATUS, "a"},
    {"also when rejected", FAILED_ON_A("Rejected", "any", "admitted"), "", ADOPT_WRITE_STATUS, "a"},
    {"also after a way back", FAILED_ON_A("Retry", "Admitting remote lost", ""), "", ADOPT_WRITE_STATUS, "a"},
    {"but not Davit's, whose check a user failed", FAILED_ON_A("Retry", "any", ""), "", ADOPT_SETTLED},
    {"an unknown kind is left running", ON_A(BY_KUEUE, ""), "", ADOPT_WAIT, .want_why = "its kind",
     .unknown_kind = true},
    {"or nominated", NOMINATED, "", ADOPT_WAIT, .want_why = "its kind", .unknown_kind = true},
    {"unless Davit admitted it",
     HELD CHECK("Pending", "''") "conditions: [{type: Admitted, status: 'True', message: ''}]", "",
     ADOPT_SETTLED, .unknown_kind = true},
    {"a deleted job waits for no nominee, but is remembered", NOMINATED, "", ADOPT_SETTLED, .blind = true,
     .deleted = true, .want_remembered = true},
    {"as is one whose worker is silent", ON_A(BY_KUEUE, ", " IS(CONDITION_ADOPTED)), "", ADOPT_SETTLED,
     .deleted = true, .want_remembered = true},
    {"but not Davit's own", ON_A("Placed on a", ""), "", ADOPT_SETTLED, .deleted = true},
};

static void check_case(void **state)
{
    const struct adopt_case *c = *state;
    AUTO_FREE char *text = xasprintf(
        "{workload: {metadata: {ownerReferences: [{controller: true}]}, status: {%s}}, found: {%s}, job: {}}",
        c->status, c->found);
    json_auto_t *given = from_yaml(text);
    object_set_annotation(jx_get(given, "job"), ANNOTATION_ON_WORKER_LOST, c->policy);
    __attribute__((cleanup(settings_clear))) struct settings settings;
    settings_init(&settings);
    settings.external_dispatcher = c->external;
    struct owner_view owner = {.presence = c->unknown_kind ? OWNER_NONE
                                           : c->deleted    ? OWNER_GONE
                                                           : OWNER_PRESENT,
                               .object = c->unknown_kind || c->deleted ? NULL : jx_get(given, "job"),
                               .delegated = !c->local,
                               .stopped = c->restored};
    struct workload_view base = {.workload = jx_get(given, "workload"),
                                 .owner = &owner,
                                 .worker = &(struct worker){.name = "a", .silent_since_ms = 1},
                                 .settings = &settings,
                                 .route.dispatch_check = "mk",
                                 .now_ms = 2 * timeout_ms};
    struct worker unseen = {.name = "b",
                            .fresh = c->blind,
                            .silent_since_ms = c->silent_for_ms ? base.now_ms - c->silent_for_ms : 0};
    __attribute__((cleanup(leftovers_clear))) struct leftovers found = {0};
    JX_EACH_KEY (jx_get(given, "found"), worker, record) {
        leftovers_add(&found, worker, copy_report_read(json_incref(record)));
    }
    struct adopt_view view = {.base = &base,
                              .found = found,
                              .unseen = c->silent_for_ms || c->blind ? &unseen : NULL,
                              .placed_by_davit = c->placed_by_davit};
    struct adopt_step step = adopt_decide(&view);
    json_auto_t *status = step.status;
    assert_int_equal(step.action, c->want);
    assert_contains(step.why, text_or(c->want_why, ""));
    assert_int_equal(adopt_must_remember(&view), c->want_remembered);
    if (c->want_why) {
        view.workers_had_time = true;
        json_t *told = adopt_decide(&view).status;
        assert_string_equal(jx_str(condition_find(told, CONDITION_ADOPTED), "message"), step.why);
        assert_false(condition_true(told, CONDITION_ADOPTED));
        jx_set(given, "workload.status", told);
        assert_int_equal(adopt_decide(&view).action, ADOPT_WAIT);
    }
    if (!status) {
        return;
    }
    assert_string_equal(text_or(jx_str(status, "clusterName"), ""), text_or(c->want_cluster, ""));
    assert_int_equal(condition_true(status, CONDITION_ADOPTED), c->want_cluster != NULL);
    assert_null(jx_get(status, "nominatedClusterNames"));
    assert_true(!c->want_cluster || condition_true(status, "Admitted"));
    assert_int_equal(!jx_get(status, "admission"), c->want_released);
    if (c->want_evictions) {
        assert_json(jx_get(status, "schedulingStats.evictions"), c->want_evictions);
    }
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}
