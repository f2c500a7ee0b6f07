#include "common/observer/survey.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/controller/discovery.h"
#include "common/kinds/kind.h"
#include "common/kinds/requests.h"
#include "common/observer/failing_nodes.h"
#include "common/observer/operator_groups.h"
#include "common/observer/report.h"

/* A kind whose watch fails for this long, while its API server is up, stops holding up the others. */
enum {
    KIND_PATIENCE_MS = 5000
};
/* Pods end in bursts, and one look at the nodes will do for each. */
enum {
    JUDGEMENT_DELAY_MS = 100
};

static const struct kube_watch_spec yunikorn_signs[] = {
    {.path = "/apis/apps/v1/deployments",
     .field_selector = "metadata.name=yunikorn-scheduler",
     .metadata_only = true},
    {.path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
     .field_selector = "metadata.name=yunikorn-admission-controller-mutations",
     .metadata_only = true},
};

struct kind {
    struct copy_kind of;
    json_t *interest;
    bool served;
    struct source *source; /* NULL unless it is served, and copies can be of it. */
    struct copy_kind of_inherited;
    struct source *inherited; /* MultiKueue's jobs of this kind, or its Workloads. */
};

struct pod {
    struct pod_usage *claim;
    struct pod_claims *device_claims;
    struct member *member;
    struct pod_health health;
};

struct survey {
    struct kube_api *api;
    const struct clock *clock;
    char *origin;
    char *origin_selector;
    void (*changed)(void *arg);
    void *arg;

    struct room room;
    struct rules *rules;
    struct claims *claims;
    struct devices *devices;
    struct attempts attempts;
    struct operator_groups *operator_groups;
    struct discovery *discovery;
    struct source *nodes;
    struct source *pods;
    struct source *kueue_pods; /* Only while `pods` is limited to Davit's. */
    struct source *signs[COUNT_OF(yunikorn_signs)];
    struct map kinds; /* By ability. */
    bool has_interests;
    bool inherits;
    bool has_unserved_sources;
    bool all_pods; /* Other people's Pods matter only for the room they take. */
    struct timer *review;
    struct timer *judgement; /* Of the failing nodes: after a Pod's news, */
    struct timer *acquittal; /* and when one has served its time. */
    struct error outage;
    int64_t reachable_since_ms;
};

static void drop_pod(void *arg, void *record)
{
    struct survey *survey = arg;
    struct pod *pod = record;
    room_release(&survey->room, pod->claim);
    pod_claims_end(devices_pools(survey->devices), pod->device_claims, false);
    attempts_drop_pod(&survey->attempts, pod->member);
    free(pod);
}

static void update_claim(struct survey *survey, struct pod *pod, const json_t *object)
{
    /* Davit's own jobs are preempted by its own rules only. */
    int64_t priority = pod->member ? 0 : jx_int(object, "spec.priority", 0);
    const char *node = text_or(jx_str(object, "spec.nodeName"), NULL);
    json_auto_t *requests = NULL;
    if (node && pod_is_live(object)) {
        requests = pod_requests_held(object);
        requests = requests ? requests : json_object();
    }
    if (!requests || !claim_is(pod->claim, node, requests, priority)) {
        room_release(&survey->room, pod->claim);
        pod->claim = requests ? room_claim(&survey->room, node, requests, priority) : NULL;
    }
    if (!requests) {
        pod_claims_end(devices_pools(survey->devices), pod->device_claims, !object_deleting(object));
        pod->device_claims = NULL;
    } else if (pod->member && !pod->device_claims) {
        pod->device_claims = pod_claims_begin(devices_pools(survey->devices), object);
    }
}

static void judge_nodes(void *arg)
{
    struct survey *survey = arg;
    int64_t wall_ms = clock_wall_ms(survey->clock);
    json_auto_t *before = jx_ref(survey->room.failing.found);
    int64_t next_ms = failing_nodes_judge(&survey->room.failing, room_peers_of, &survey->room, wall_ms);
    json_auto_t *names = json_object();
    json_object_update(names, before);
    json_object_update(names, survey->room.failing.found);
    JX_EACH_KEY (names, name, node) {
        room_avoid(&survey->room, name,
                   jx_get(json_object_get(survey->room.failing.found, name), "avoidedUntilMs") != NULL);
    }
    if (next_ms) {
        timer_start(survey->acquittal, next_ms - wall_ms);
    }
    survey->changed(survey->arg);
}

static void *put_pod(void *arg, void *old, const json_t *object, const struct error *unreadable)
{
    struct survey *survey = arg;
    if (unreadable && old) {
        return old;
    }
    struct pod *pod = old ? old : NEW(struct pod);
    bool ours = text_is(object_label(object, LABEL_ORIGIN), survey->origin);
    pod->member = attempts_put_pod(&survey->attempts, pod->member, object, !ours);
    update_claim(survey, pod, object);
    if (ours &&
        failing_nodes_see(&survey->room.failing, &pod->health, object, clock_wall_ms(survey->clock))) {
        timer_ensure(survey->judgement, JUDGEMENT_DELAY_MS);
    }
    if (!pod->claim && !pod->member) {
        free(pod);
        return NULL;
    }
    return pod;
}

static void *put_sign(void *arg, void *old UNUSED, const json_t *object UNUSED,
                      const struct error *unreadable UNUSED)
{
    return arg;
}

static void drop_sign(void *arg UNUSED, void *record UNUSED)
{
}

static const struct source_hooks pod_hooks = {put_pod, drop_pod};
static const struct source_hooks sign_hooks = {put_sign, drop_sign};

static bool is_forbidden(const struct source *source)
{
    return source_fault(source) && source_fault(source)->code == ERROR_FORBIDDEN;
}

static bool pods_need_restart(const struct survey *survey)
{
    /* Pods that can no longer be followed would count as live for ever. */
    if (is_forbidden(survey->pods) && source_size(survey->pods) > 0) {
        return true;
    }
    return survey->all_pods ? is_forbidden(survey->nodes) : source_current(survey->nodes);
}

/* An API server that has just started may leave a CRD out of discovery, so that alone drops no copy. */
static bool is_withdrawn(const struct kind *kind)
{
    if (kind->served || !kind->source) {
        return false;
    }
    const struct error *fault = source_fault(kind->source);
    return source_size(kind->source) == 0 || (fault && fault->code == ERROR_NOT_FOUND);
}

/* They matter only beside Davit's own. */
void survey_follow_operator_groups(struct survey *survey)
{
    MAP_EACH (&survey->kinds, at) {
        const struct kind *kind = at.value;
        if (jx_is(kind->interest, "kind", "PodGroup")) {
            operator_groups_follow(survey->operator_groups, kind->interest,
                                   kind->source && source_size(kind->source) > 0);
        }
    }
}

static void on_source(void *arg)
{
    struct survey *survey = arg;
    if (pods_need_restart(survey) || survey->has_unserved_sources) {
        timer_ensure(survey->review, 0);
    }
    survey->changed(survey->arg);
}

static struct source *follow(struct survey *survey, struct kube_watch_spec watch,
                             const struct source_hooks *hooks, void *hooks_arg)
{
    return source_new(survey->api, survey->clock,
                      &(struct source_spec){watch, hooks, hooks_arg, on_source, survey});
}

static void follow_pods(struct survey *survey)
{
    source_free(survey->pods);
    survey->all_pods = !is_forbidden(survey->nodes);
    struct kube_watch_spec watch = {"/api/v1/pods", survey->all_pods ? NULL : survey->origin_selector};
    survey->pods = follow(survey, watch, &pod_hooks, survey);
    source_free(survey->kueue_pods);
    survey->kueue_pods = NULL;
}

static void follow_kueue_pods(struct survey *survey)
{
    if (survey->inherits && !survey->all_pods && !survey->kueue_pods) {
        struct kube_watch_spec watch = {"/api/v1/pods", LABEL_KUEUE_POD_SET ",!" LABEL_ORIGIN};
        survey->kueue_pods = follow(survey, watch, &pod_hooks, survey);
    }
}

static void follow_inherited(struct survey *survey, struct kind *kind)
{
    const char *api_version = jx_str(kind->interest, "apiVersion");
    const char *name = jx_str(kind->interest, "kind");
    /* A kind that is unknown here is a job of the manager's configuration. */
    bool is_job = kinds_find(api_version, name) || !kinds_resource_of(api_version, name);
    bool wanted = survey->inherits && (text_is(name, "Workload") ? kind->served : kind->source && is_job);
    if (!wanted) {
        source_free(kind->inherited);
        kind->inherited = NULL;
    } else if (!kind->inherited) {
        AUTO_FREE char *path = kube_path(api_version, jx_str(kind->interest, "resource"), NULL, NULL);
        kind->of_inherited = (struct copy_kind){&survey->attempts, kind->interest, true};
        kind->inherited = follow(survey, (struct kube_watch_spec){path, LABEL_MULTIKUEUE_ORIGIN}, &copy_hooks,
                                 &kind->of_inherited);
    }
}

static void follow_served_kinds(void *arg)
{
    struct survey *survey = arg;
    survey->has_unserved_sources = false;
    follow_kueue_pods(survey);
    rules_follow(survey->rules, survey->discovery);
    claims_follow(survey->claims, survey->discovery);
    devices_follow(survey->devices, survey->discovery);
    MAP_EACH (&survey->kinds, at) {
        struct kind *kind = at.value;
        const char *api_version = jx_str(kind->interest, "apiVersion");
        const char *resource = jx_str(kind->interest, "resource");
        kind->served = discovery_serves(survey->discovery, api_version, resource);
        if (is_withdrawn(kind)) {
            source_free(kind->source);
            kind->source = NULL;
        } else if (!kind->served) {
            survey->has_unserved_sources |= kind->source != NULL;
        } else if (!kind->source && jx_true(kind->interest, "watch")) {
            AUTO_FREE char *path = kube_path(api_version, resource, NULL, NULL);
            /* The Pods of other kinds' copies have no format. */
            AUTO_FREE char *selector =
                xasprintf("%s%s", survey->origin_selector, text_is(resource, "pods") ? "," LABEL_FORMAT : "");
            kind->source = follow(survey, (struct kube_watch_spec){path, selector}, &copy_hooks, &kind->of);
        }
        follow_inherited(survey, kind);
    }
    survey->changed(survey->arg);
}

static void on_review(void *arg)
{
    struct survey *survey = arg;
    if (pods_need_restart(survey)) {
        follow_pods(survey);
    }
    follow_served_kinds(survey);
}

static void kind_free(void *pointer)
{
    struct kind *kind = pointer;
    source_free(kind->source);
    source_free(kind->inherited);
    json_decref(kind->interest);
    free(kind);
}

void survey_set_interests(struct survey *survey, const json_t *interests)
{
    struct map old = survey->kinds;
    survey->kinds = (struct map){0};
    JX_EACH (interests, interest) {
        if (!jx_str(interest, "apiVersion") || !jx_str(interest, "kind") || !jx_str(interest, "resource")) {
            continue;
        }
        AUTO_FREE char *ability =
            xasprintf("%s/%s", jx_str(interest, "apiVersion"), jx_str(interest, "resource"));
        if (map_get(&survey->kinds, ability)) {
            continue;
        }
        struct kind *kind = map_get(&old, ability);
        if (kind && json_equal(kind->interest, interest)) {
            map_remove(&old, ability);
        } else {
            kind = NEW(struct kind);
            kind->interest = json_incref(interest);
            kind->of = (struct copy_kind){&survey->attempts, interest};
        }
        map_put(&survey->kinds, ability, kind);
    }
    map_clear(&old, kind_free);
    survey->has_interests = true;
    follow_served_kinds(survey);
}

void survey_set_inherits(struct survey *survey, bool inherits)
{
    if (survey->inherits != inherits) {
        survey->inherits = inherits;
        follow_served_kinds(survey);
    }
}

struct survey *survey_new(struct kube_api *api, const struct clock *clock, const char *origin,
                          void (*changed)(void *arg), void *arg)
{
    struct survey *survey = NEW(struct survey);
    *survey = (struct survey){
        .api = api,
        .clock = clock,
        .origin = xstrdup(origin),
        .origin_selector = xasprintf(LABEL_ORIGIN "=%s", origin),
        .changed = changed,
        .arg = arg,
        .rules = rules_new(api, clock, changed, arg),
        .discovery = discovery_new(api, clock),
        .review = timer_new(clock, on_review, survey),
        .judgement = timer_new(clock, judge_nodes, survey),
        .acquittal = timer_new(clock, judge_nodes, survey),
    };
    survey->claims = claims_new(api, clock, survey->origin, changed, arg);
    survey->devices = devices_new(api, clock, &survey->room, survey->rules, changed, arg);
    survey->operator_groups = operator_groups_new(api, &survey->attempts, origin, changed, arg);
    discovery_listen(survey->discovery, follow_served_kinds, survey);
    survey->nodes =
        follow(survey, (struct kube_watch_spec){"/api/v1/nodes"}, &room_node_hooks, &survey->room);
    follow_pods(survey);
    for (size_t i = 0; i < COUNT_OF(yunikorn_signs); i++) {
        survey->signs[i] = follow(survey, yunikorn_signs[i], &sign_hooks, survey);
    }
    return survey;
}

void survey_free(struct survey *survey)
{
    operator_groups_free(survey->operator_groups);
    map_clear(&survey->kinds, kind_free);
    for (size_t i = 0; i < COUNT_OF(survey->signs); i++) {
        source_free(survey->signs[i]);
    }
    source_free(survey->kueue_pods);
    source_free(survey->pods);
    devices_free(survey->devices);
    source_free(survey->nodes);
    rules_free(survey->rules);
    claims_free(survey->claims);
    discovery_free(survey->discovery);
    changes_clear(&survey->room.changes);
    changes_clear(&survey->attempts.changes);
    timer_free(survey->review);
    timer_free(survey->judgement);
    timer_free(survey->acquittal);
    failing_nodes_clear(&survey->room.failing);
    free(survey->origin);
    free(survey->origin_selector);
    free(survey);
}

void survey_set_outage(struct survey *survey, const struct error *outage)
{
    if (!outage && survey->outage.code != ERROR_NONE) {
        survey->reachable_since_ms = clock_now_ms(survey->clock);
    }
    survey->outage = outage ? *outage : (struct error){0};
    survey->changed(survey->arg);
}

struct room *survey_room(struct survey *survey)
{
    return &survey->room;
}

struct rules *survey_rules(struct survey *survey)
{
    return survey->rules;
}

struct claims *survey_claims(struct survey *survey)
{
    return survey->claims;
}

struct devices *survey_devices(struct survey *survey)
{
    return survey->devices;
}

struct attempts *survey_attempts(struct survey *survey)
{
    return &survey->attempts;
}

/* Its last known copies stay in the reports: that they cannot be seen does not mean that they are gone. */
static bool is_blind_to(const struct survey *survey, const struct kind *kind)
{
    const struct error *fault = kind->source ? source_fault(kind->source) : NULL;
    if (!fault) {
        return false;
    }
    int64_t long_ago_ms = clock_now_ms(survey->clock) - KIND_PATIENCE_MS;
    return fault->code == ERROR_FORBIDDEN || fault->code == ERROR_NOT_FOUND ||
           (source_failing_since_ms(kind->source) <= long_ago_ms &&
            survey->reachable_since_ms <= long_ago_ms);
}

static bool check_source(const struct source *source, const char *what, struct error *why)
{
    if (source_current(source) || is_forbidden(source)) {
        return true;
    }
    if (source_fault(source)) {
        return error_set(why, ERROR_NO_ANSWER, "the watch of %s fails: %s", what,
                         source_fault(source)->message);
    }
    return error_set(why, ERROR_NO_ANSWER, "%s are being listed", what);
}

bool survey_current(const struct survey *survey, struct error *why)
{
    if (survey->outage.code != ERROR_NONE) {
        return error_set(why, survey->outage.code, "the API server fails: %s", survey->outage.message);
    }
    if (!survey->has_interests || !discovery_synced(survey->discovery)) {
        return error_set(why, ERROR_NO_ANSWER, "the served APIs are being discovered");
    }
    if (!check_source(survey->nodes, "Nodes", why) || !check_source(survey->pods, "Pods", why) ||
        (survey->kueue_pods && !check_source(survey->kueue_pods, "Pods", why))) {
        return false;
    }
    if (!rules_settled(survey->rules)) {
        return error_set(why, ERROR_NO_ANSWER, "LimitRanges, classes and namespaces are being listed");
    }
    if (!claims_settled(survey->claims)) {
        return error_set(why, ERROR_NO_ANSWER, "PersistentVolumeClaims are being listed");
    }
    if (!devices_settled(survey->devices)) {
        return error_set(why, ERROR_NO_ANSWER,
                         "DeviceClasses, ResourceSlices and ResourceClaims are being listed");
    }
    if (pods_need_restart(survey)) {
        return error_set(why, ERROR_NO_ANSWER, "Pods are being listed");
    }
    MAP_EACH (&survey->kinds, at) {
        const struct kind *kind = at.value;
        /* MultiKueue's Workloads are only cleaned up, so nothing waits for them. */
        if (kind->source && !is_blind_to(survey, kind) &&
            (!check_source(kind->source, at.key, why) ||
             (kind->inherited && !check_source(kind->inherited, at.key, why)))) {
            return false;
        }
    }
    return true;
}

static void note_blind(json_t *blind, const char *key, const struct source *source)
{
    json_object_set_new(blind, key, jx_text(source_fault(source)->message));
}

json_t *survey_outlook(const struct survey *survey)
{
    json_t *abilities = json_array();
    json_t *blind = json_object();
    json_auto_t *forbidden = json_array();
    MAP_EACH (&survey->kinds, at) {
        const struct kind *kind = at.value;
        if (is_blind_to(survey, kind)) {
            note_blind(blind, at.key, kind->source);
            if (is_forbidden(kind->source)) {
                json_array_append_new(forbidden, jx_text(at.key));
            }
        } else if (kind->served) {
            json_array_append_new(abilities, jx_text(at.key));
        }
    }
    for (size_t i = 0; i < COUNT_OF(survey->signs); i++) {
        if (source_size(survey->signs[i]) > 0 && !jx_has(abilities, ABILITY_YUNIKORN)) {
            json_array_append_new(abilities, jx_text(ABILITY_YUNIKORN));
        }
    }
    if (is_forbidden(survey->nodes)) {
        note_blind(blind, BLIND_NODES, survey->nodes);
    }
    if (is_forbidden(survey->pods)) {
        note_blind(blind, BLIND_PODS, survey->pods);
    }
    rules_note_blind(survey->rules, blind);
    claims_note_blind(survey->claims, blind);
    devices_note_blind(survey->devices, blind);
    return json_pack(
        "{so* so so sO* so*}", "failingNodes",
        json_object_size(survey->room.failing.found) ? jx_clone(survey->room.failing.found) : NULL,
        "abilities", abilities, "blind", blind, "forbidden", json_array_size(forbidden) ? forbidden : NULL,
        "inherits", survey->inherits ? json_true() : NULL);
}
