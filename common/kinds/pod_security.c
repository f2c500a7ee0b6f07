#include "common/kinds/pod_security.h"

#include <limits.h>
#include <string.h>

#include "common/base/object.h"
#include "common/kinds/hooks.h"

#define LABEL_ENFORCE "pod-security.kubernetes.io/enforce"

/* A value, and the first minor version that allows it. A list ends with NULL. */
struct allowance {
    const char *text;
    int since;
};

static const struct allowance default_capabilities[] = {
    {"AUDIT_WRITE"},      {"CHOWN"},   {"DAC_OVERRIDE"}, {"FOWNER"},  {"FSETID"}, {"KILL"},       {"MKNOD"},
    {"NET_BIND_SERVICE"}, {"SETFCAP"}, {"SETGID"},       {"SETPCAP"}, {"SETUID"}, {"SYS_CHROOT"}, {NULL}};
static const struct allowance least_capabilities[] = {{"NET_BIND_SERVICE"}, {NULL}};
static const struct allowance selinux_types[] = {
    {""}, {"container_t"}, {"container_init_t"}, {"container_kvm_t"}, {"container_engine_t", 31}, {NULL}};
static const struct allowance confining_profiles[] = {{"RuntimeDefault"}, {"Localhost"}, {NULL}};
static const struct allowance safe_sysctls[] = {{"kernel.shm_rmid_forced"},
                                                {"net.ipv4.ip_local_port_range"},
                                                {"net.ipv4.tcp_syncookies"},
                                                {"net.ipv4.ping_group_range"},
                                                {"net.ipv4.ip_unprivileged_port_start"},
                                                {"net.ipv4.ip_local_reserved_ports", 27},
                                                {"net.ipv4.tcp_keepalive_time", 29},
                                                {"net.ipv4.tcp_fin_timeout", 29},
                                                {"net.ipv4.tcp_keepalive_intvl", 29},
                                                {"net.ipv4.tcp_keepalive_probes", 29},
                                                {"net.ipv4.tcp_rmem", 32},
                                                {"net.ipv4.tcp_wmem", 32},
                                                {NULL}};
/* The last is how a Volcano Job asks for a claim. */
static const struct allowance plain_volumes[] = {{"configMap"},
                                                 {"csi"},
                                                 {"downwardAPI"},
                                                 {"emptyDir"},
                                                 {"ephemeral"},
                                                 {"image"},
                                                 {"persistentVolumeClaim"},
                                                 {"projected"},
                                                 {"secret"},
                                                 {"volumeClaim"},
                                                 {NULL}};

bool pod_security_is_level(const char *text)
{
    return text_is(text, "privileged") || text_is(text, "baseline") || text_is(text, "restricted");
}

struct pod_security pod_security_of(const json_t *namespace, const char *fallback)
{
    const char *version = object_label(namespace, LABEL_ENFORCE "-version");
    int64_t minor = 0;
    bool pinned = text_starts(version, "v1.") && text_to_int(version + strlen("v1."), &minor) && minor >= 0 &&
                  minor < INT_MAX;
    return (struct pod_security){
        object_name(namespace),
        text_or(object_label(namespace, LABEL_ENFORCE), text_or(fallback, "privileged")),
        pinned ? (int)minor : INT_MAX};
}

/* As in Kubernetes, a level that is misspelt counts as the strictest. */
static bool is_restricted(const struct pod_security *policy, int since)
{
    return !text_is(policy->level, "baseline") && policy->minor >= since;
}

/* An absent value is allowed. */
static bool allows(const struct pod_security *policy, const struct allowance *list, const char *text)
{
    for (; text && list->text; list++) {
        if (text_is(list->text, text)) {
            return policy->minor >= list->since;
        }
    }
    return !text;
}

static bool allows_each(const struct pod_security *policy, const struct allowance *list, const json_t *items,
                        const char *path)
{
    bool allowed = true;
    JX_EACH (items, item) {
        allowed &= allows(policy, list, jx_str(item, path));
    }
    return allowed;
}

static bool has_text(const json_t *value, const char *path)
{
    return text_or(jx_str(value, path), NULL) != NULL;
}

struct security_rule {
    bool broken;
    const char *what;
};

static const char *first_broken(const struct security_rule *rules, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (rules[i].broken) {
            return rules[i].what;
        }
    }
    return NULL;
}

static const char *check_context(const struct pod_security *policy, const json_t *context)
{
    const struct security_rule rules[] = {
        {jx_true(context, "privileged"), "privileged containers"},
        {jx_true(context, "windowsOptions.hostProcess"), "hostProcess"},
        {!allows_each(policy, default_capabilities, jx_get(context, "capabilities.add"), ""),
         "those added capabilities"},
        {!allows(policy, confining_profiles, jx_str(context, "appArmorProfile.type")),
         "that appArmorProfile"},
        {policy->minor >= 19 && !allows(policy, confining_profiles, jx_str(context, "seccompProfile.type")),
         "that seccompProfile"},
        {!allows(policy, selinux_types, jx_str(context, "seLinuxOptions.type")) ||
             has_text(context, "seLinuxOptions.user") || has_text(context, "seLinuxOptions.role"),
         "those seLinuxOptions"},
        {has_text(context, "procMount") && !jx_is(context, "procMount", "Default"), "that procMount"},
        {!allows_each(policy, safe_sysctls, jx_get(context, "sysctls"), "name"), "those sysctls"},
        {is_restricted(policy, 0) && json_is_false(jx_get(context, "runAsNonRoot")), "runAsNonRoot: false"},
        {is_restricted(policy, 23) && jx_int(context, "runAsUser", 1) == 0, "runAsUser: 0"},
        {is_restricted(policy, 8) && jx_true(context, "allowPrivilegeEscalation"),
         "allowPrivilegeEscalation"},
        {is_restricted(policy, 22) &&
             !allows_each(policy, least_capabilities, jx_get(context, "capabilities.add"), ""),
         "those added capabilities"},
    };
    return first_broken(rules, COUNT_OF(rules));
}

/* What a restricted pod must say. */
static const char *check_promises(const struct pod_security *policy, const json_t *spec,
                                  const json_t *container)
{
    const json_t *own = jx_get(container, "securityContext");
    const json_t *shared = jx_get(spec, "securityContext");
    bool is_linux = policy->minor < 25 || !jx_is(spec, "os.name", "windows");
    const struct security_rule rules[] = {
        {!jx_true(own, "runAsNonRoot") && !jx_true(shared, "runAsNonRoot"),
         "containers without runAsNonRoot: true"},
        {is_linux && policy->minor >= 8 && !json_is_false(jx_get(own, "allowPrivilegeEscalation")),
         "containers without allowPrivilegeEscalation: false"},
        {is_linux && policy->minor >= 19 && !jx_get(own, "seccompProfile") &&
             !jx_get(shared, "seccompProfile"),
         "containers without a seccompProfile"},
        {is_linux && policy->minor >= 22 && !jx_has(jx_get(own, "capabilities.drop"), "ALL"),
         "containers that do not drop ALL capabilities"},
    };
    return is_restricted(policy, 0) ? first_broken(rules, COUNT_OF(rules)) : NULL;
}

static const char *check_volume(const struct pod_security *policy, const json_t *volume)
{
    JX_EACH_KEY (volume, type, source) {
        if (json_is_object(source) && text_is(type, "hostPath")) {
            return "hostPath volumes";
        }
        if (json_is_object(source) && is_restricted(policy, 0) && !allows(policy, plain_volumes, type)) {
            return "that type of volume";
        }
    }
    return NULL;
}

/* Goes by the names of fields, since each kind has its own places for pod specs and for pieces of them. */
static const char *check_field(const struct pod_security *policy, const json_t *parent, const char *key,
                               const json_t *value)
{
    const char *what = NULL;
    if (text_is(key, "securityContext")) {
        return check_context(policy, value);
    }
    if (json_is_true(value) &&
        (text_is(key, "hostNetwork") || text_is(key, "hostPID") || text_is(key, "hostIPC"))) {
        return key;
    }
    if (text_is(key, "hostPort") && json_integer_value(value)) {
        return key;
    }
    if ((text_is(key, "httpGet") || text_is(key, "tcpSocket")) && policy->minor >= 34 &&
        has_text(value, "host")) {
        return "a host in a probe or a lifecycle handler";
    }
    if (text_starts(key, "container.apparmor.security.beta.kubernetes.io/") && has_text(value, "") &&
        !jx_is(value, "", "runtime/default") && !text_starts(json_string_value(value), "localhost/")) {
        return "that AppArmor annotation";
    }
    JX_EACH (text_is(key, "volumes") ? value : NULL, volume) {
        what = text_or(what, check_volume(policy, volume));
    }
    JX_EACH (text_is(key, "containers") || text_is(key, "initContainers") ? value : NULL, container) {
        /* One without an image only amends a container that is described elsewhere. */
        what = text_or(what, jx_str(container, "image") ? check_promises(policy, parent, container) : NULL);
    }
    return what;
}

static const char *find_violation(const struct pod_security *policy, const json_t *value)
{
    const char *what = NULL;
    JX_EACH (value, item) {
        what = what ? what : find_violation(policy, item);
    }
    JX_EACH_KEY (value, key, member) {
        what = what ? what : check_field(policy, value, key, member);
        what = what ? what : find_violation(policy, member);
    }
    return what;
}

static bool verdict(const struct pod_security *policy, const char *what, struct error *err)
{
    return !what || error_set(err, ERROR_FORBIDDEN,
                              "the Pod Security level \"%s\" of namespace %s on the manager forbids %s",
                              policy->level, policy->namespace, what);
}

bool pod_security_check(const struct pod_security *policy, const json_t *value, struct error *err)
{
    return text_is(policy->level, "privileged") || verdict(policy, find_violation(policy, value), err);
}

bool pod_security_check_job(const struct pod_security *policy, const struct job_kind *kind, const json_t *job,
                            const struct kind_lookup *lookup, struct error *err)
{
    if (text_is(policy->level, "privileged")) {
        return true;
    }
    const char *what = find_violation(policy, jx_get(job, "spec"));
    AUTO_ROLES roles = {0};
    if (!what && kind && job_roles(kind, job, lookup, &roles, NULL)) {
        ROLES_EACH (&roles, role) {
            const json_t *spec = jx_get(role->template, "spec");
            what = text_or(what, find_violation(policy, role->template));
            JX_EACH (jx_get(spec, "containers"), container) {
                what = text_or(what, check_promises(policy, spec, container));
            }
        }
    }
    return verdict(policy, what, err);
}
