#include "common/observer/rules.h"

#include "common/base/object.h"
#include "common/kinds/pod_admission.h"
#include "common/observer/report.h"
#include "common/observer/source.h"

enum rule_kind {
    RULE_LIMIT_RANGE,
    RULE_RUNTIME_CLASS,
    RULE_PRIORITY_CLASS,
    RULE_NAMESPACE,
    RULE_KINDS,
};

static const struct {
    const char *api_version;
    const char *resource;
    const char *blind_key;
    const char *kept[3];
} resources[RULE_KINDS] = {
    [RULE_LIMIT_RANGE] = {"v1", "limitranges", BLIND_LIMIT_RANGES, {"spec"}},
    [RULE_RUNTIME_CLASS] = {"node.k8s.io/v1",
                            "runtimeclasses",
                            BLIND_RUNTIME_CLASSES,
                            {"overhead", "scheduling"}},
    [RULE_PRIORITY_CLASS] = {"scheduling.k8s.io/v1",
                             "priorityclasses",
                             BLIND_PRIORITY_CLASSES,
                             {"value", "preemptionPolicy", "globalDefault"}},
    [RULE_NAMESPACE] = {"v1", "namespaces", BLIND_NAMESPACES},
};

struct watched {
    struct rules *rules;
    enum rule_kind kind;
    struct source *source; /* NULL until it is served. */
    bool listed;
    json_t *scopes; /* By the report's key, then by name: what is kept of each object. */
};

struct rules {
    struct kube_api *api;
    const struct clock *clock;
    void (*changed)(void *arg);
    void *arg;
    struct watched watched[RULE_KINDS];
    bool known; /* All but the namespaces have been read, and still may be. */
    json_t *devices;
    struct changes changes;
};

struct rule {
    char *scope;
    char *name;
};

static void drop_rule(void *arg, void *record)
{
    struct watched *watched = arg;
    struct rule *rule = record;
    json_t *scope = json_object_get(watched->scopes, rule->scope);
    json_object_del(scope, rule->name);
    if (!json_object_size(scope)) {
        json_object_del(watched->scopes, rule->scope);
    }
    changes_note(&watched->rules->changes, rule->scope);
    free(rule->scope);
    free(rule->name);
    free(rule);
}

static json_t *trimmed(enum rule_kind kind, const json_t *object)
{
    if (kind == RULE_NAMESPACE) {
        return pod_admission_annotations(jx_get(object, "metadata.annotations"));
    }
    json_t *kept = json_object();
    for (size_t i = 0; i < COUNT_OF(resources[kind].kept) && resources[kind].kept[i]; i++) {
        jx_set(kept, resources[kind].kept[i], jx_ref(jx_get(object, resources[kind].kept[i])));
    }
    return kept;
}

static void *put_rule(void *arg, void *old, const json_t *object, const struct error *unreadable)
{
    struct watched *watched = arg;
    if (unreadable) {
        return old;
    }
    bool is_namespace = watched->kind == RULE_NAMESPACE;
    const char *name = object_name(object);
    const char *scope = is_namespace ? name : text_or(object_namespace(object), RULES_OF_CLUSTER);
    json_auto_t *kept = trimmed(watched->kind, object);
    if (json_equal(kept, json_object_get(json_object_get(watched->scopes, scope), name))) {
        return old;
    }
    if (old) {
        drop_rule(watched, old);
    }
    if (is_namespace && !json_object_size(kept)) {
        return NULL;
    }
    if (!json_object_get(watched->scopes, scope)) {
        json_object_set_new(watched->scopes, scope, json_object());
    }
    json_object_set(json_object_get(watched->scopes, scope), name, kept);
    changes_note(&watched->rules->changes, scope);
    struct rule *rule = NEW(struct rule);
    *rule = (struct rule){xstrdup(scope), xstrdup(name)};
    return rule;
}

static const struct error *refusal_of(const struct watched *watched)
{
    const struct error *fault = watched->source ? source_fault(watched->source) : NULL;
    return fault && fault->code == ERROR_FORBIDDEN ? fault : NULL;
}

static void on_source(void *arg)
{
    struct watched *watched = arg;
    struct rules *rules = watched->rules;
    watched->listed = (watched->listed || source_current(watched->source)) && !refusal_of(watched);
    bool known = true;
    for (enum rule_kind kind = 0; kind < RULE_NAMESPACE; kind++) {
        known &= rules->watched[kind].listed;
    }
    if (known != rules->known) {
        rules->known = known;
        changes_note(&rules->changes, RULES_OF_CLUSTER);
    }
    rules->changed(rules->arg);
}

struct rules *rules_new(struct kube_api *api, const struct clock *clock, void (*changed)(void *arg),
                        void *arg)
{
    struct rules *rules = NEW(struct rules);
    *rules = (struct rules){.api = api, .clock = clock, .changed = changed, .arg = arg};
    for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++) {
        rules->watched[kind] = (struct watched){.rules = rules, .kind = kind, .scopes = json_object()};
    }
    return rules;
}

void rules_free(struct rules *rules)
{
    for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++) {
        source_free(rules->watched[kind].source);
        json_decref(rules->watched[kind].scopes);
    }
    json_decref(rules->devices);
    changes_clear(&rules->changes);
    free(rules);
}

void rules_follow(struct rules *rules, const struct discovery *discovery)
{
    static const struct source_hooks hooks = {put_rule, drop_rule};
    for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++) {
        struct watched *watched = &rules->watched[kind];
        if (!watched->source &&
            discovery_serves(discovery, resources[kind].api_version, resources[kind].resource)) {
            AUTO_FREE char *path =
                kube_path(resources[kind].api_version, resources[kind].resource, NULL, NULL);
            struct kube_watch_spec watch = {.path = path, .metadata_only = kind == RULE_NAMESPACE};
            watched->source = source_new(rules->api, rules->clock,
                                         &(struct source_spec){watch, &hooks, watched, on_source, watched});
        }
    }
}

bool rules_settled(const struct rules *rules)
{
    for (const struct watched *watched = rules->watched; watched < rules->watched + RULE_KINDS; watched++) {
        if (watched->source && !watched->listed && !source_fault(watched->source)) {
            return false;
        }
    }
    return true;
}

void rules_note_blind(const struct rules *rules, json_t *blind)
{
    for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++) {
        const struct error *refusal = refusal_of(&rules->watched[kind]);
        if (refusal) {
            json_object_set_new(blind, resources[kind].blind_key, jx_text(refusal->message));
        }
    }
}

void rules_set_devices(struct rules *rules, json_t *table)
{
    json_decref(rules->devices);
    rules->devices = json_incref(table);
    changes_note(&rules->changes, RULES_OF_CLUSTER);
}

struct changes *rules_changes(struct rules *rules)
{
    return &rules->changes;
}

void rules_start_snapshot(struct rules *rules)
{
    changes_clear(&rules->changes);
    if (rules->known) {
        changes_note(&rules->changes, RULES_OF_CLUSTER);
    }
    for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++) {
        JX_EACH_KEY (rules->watched[kind].scopes, scope, objects) {
            changes_note(&rules->changes, scope);
        }
    }
}

static json_t *objects_in(const struct rules *rules, enum rule_kind kind, const char *scope)
{
    return json_object_get(rules->watched[kind].scopes, scope);
}

static json_t *rules_of_cluster(const struct rules *rules)
{
    json_t *record = json_pack("{s{}s{}sO*}", "runtimeClasses", "priorityClasses", "devices", rules->devices);
    json_t *priority_classes = jx_get(record, "priorityClasses");
    json_object_update(jx_get(record, "runtimeClasses"),
                       objects_in(rules, RULE_RUNTIME_CLASS, RULES_OF_CLUSTER));
    JX_EACH_KEY (objects_in(rules, RULE_PRIORITY_CLASS, RULES_OF_CLUSTER), name, class) {
        json_object_set(priority_classes, name, class);
        if (priority_class_is_better_default(class, json_object_get(priority_classes, ""))) {
            json_object_set(priority_classes, "", class);
        }
    }
    return record;
}

static json_t *rules_of_namespace(const struct rules *rules, const char *name)
{
    const json_t *ranges = objects_in(rules, RULE_LIMIT_RANGE, name);
    json_t *annotations = json_object_get(objects_in(rules, RULE_NAMESPACE, name), name);
    return ranges || annotations ? json_pack("{sO*sO*}", "limitRanges", ranges, "annotations", annotations)
                                 : NULL;
}

static void write_scope(void *arg, const char *scope, struct buffer *report)
{
    const struct rules *rules = arg;
    json_auto_t *record = !text_is(scope, RULES_OF_CLUSTER) ? rules_of_namespace(rules, scope)
                          : rules->known                    ? rules_of_cluster(rules)
                                                            : NULL;
    AUTO_FREE char *text = jx_dump(record);
    buffer_printf(report, "%s", text);
}

bool rules_write(struct rules *rules, struct buffer *report)
{
    return changes_write(&rules->changes, "rules", write_scope, rules, report);
}
