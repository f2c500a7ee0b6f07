/* A kubeconfig from a Secret could otherwise run any command, or send any local file to any server. */
#include <string.h>

#include "common/kube/kubeconfig_parts.h"

static const char *const cluster_fields[] = {"server",    "certificate-authority-data", "tls-server-name",
                                             "proxy-url", "disable-compression",        "extensions",
                                             NULL};
static const char *const user_fields[] = {"client-certificate-data",
                                          "client-key-data",
                                          "token",
                                          "username",
                                          "password",
                                          "exec",
                                          "extensions",
                                          NULL};
static const char *const exec_fields[] = {
    "apiVersion", "command", "args", "env", "provideClusterInfo", "installHint", "interactiveMode", NULL};

static const char *fix_for(const char *field)
{
    static const struct {
        const char *field;
        const char *fix;
    } fixes[] = {
        {"insecure-skip-tls-verify", "give certificate-authority-data instead"},
        {"certificate-authority", "embed the file with kubectl config view --flatten"},
        {"client-certificate", "embed the file with kubectl config view --flatten"},
        {"client-key", "embed the file with kubectl config view --flatten"},
        {"tokenFile", "give the token itself"},
        {"auth-provider", "use a token, a client certificate or an exec plugin"},
    };
    for (size_t i = 0; i < COUNT_OF(fixes); i++) {
        if (text_is(field, fixes[i].field)) {
            return fixes[i].fix;
        }
    }
    return "remove it";
}

static bool has_only(const json_t *entry, const char *what, const char *const *allowed, struct error *err)
{
    JX_EACH_KEY (entry, field, value) {
        const char *const *known = allowed;
        while (*known && !text_is(*known, field)) {
            known++;
        }
        if (!*known && kubeconfig_given(value)) {
            /* A slip such as "token:abc: x" puts a credential in the key. */
            return error_set(err, ERROR_FORBIDDEN,
                             "%s field \"%.*s\" is not allowed in a worker's kubeconfig; %s", what,
                             (int)strcspn(field, ": =."), field, fix_for(field));
        }
    }
    return true;
}

static json_t *words_of(const char *rule)
{
    json_t *words = json_array();
    for (rule += strspn(rule, " "); *rule; rule += strspn(rule, " ")) {
        size_t length = strcspn(rule, " ");
        json_array_append_new(words, json_stringn(rule, length));
        rule += length;
    }
    return words;
}

/* The first variable that the plugin sets without the rule's leave, or NULL. */
static const char *forbidden_variable(const json_t *exec, const json_t *rule)
{
    JX_EACH (jx_get(exec, "env"), variable) {
        const char *name = text_or(jx_str(variable, "name"), "");
        AUTO_FREE char *leave = xasprintf("%s=*", name);
        if (!jx_has(rule, leave)) {
            return name;
        }
    }
    return NULL;
}

/* `aws eks update-kubeconfig` puts the region before the subcommand. No other option is passed over: one that
 * takes no value would let the word after it choose another subcommand. */
static size_t leading_arguments(const json_t *exec)
{
    const char *command = jx_str(exec, "command");
    bool is_aws = text_is(command, "aws") || text_ends(command, "/aws");
    return is_aws && jx_is(exec, "args.0", "--region") && text_is_dns_label(jx_str(exec, "args.1")) ? 2 : 0;
}

static bool command_matches(const json_t *exec, const json_t *rule, size_t skipped)
{
    size_t position = 0;
    JX_EACH (rule, word) {
        if (text_ends(json_string_value(word), "=*")) {
            continue;
        }
        if (!json_equal(word, position ? json_array_get(jx_get(exec, "args"), skipped + position - 1)
                                       : jx_get(exec, "command"))) {
            return false;
        }
        position++;
    }
    return position > 0;
}

static bool vet_exec(const json_t *exec, const json_t *exec_plugins, struct error *err)
{
    const char *variable = NULL;
    JX_EACH (exec_plugins, entry) {
        json_auto_t *rule = words_of(text_or(json_string_value(entry), ""));
        if (command_matches(exec, rule, 0) || command_matches(exec, rule, leading_arguments(exec))) {
            variable = forbidden_variable(exec, rule);
            if (!variable) {
                return true;
            }
        }
    }
    const char *command = text_or(jx_str(exec, "command"), "");
    if (variable) {
        return error_set(err, ERROR_FORBIDDEN,
                         "exec plugin \"%s\" may not set %s; remove it, or add %s=* to that plugin's "
                         "--allow-exec-plugin",
                         command, variable, variable);
    }
    return error_set(err, ERROR_FORBIDDEN,
                     "exec plugin \"%s\" is not allowed with these arguments; use a token, or name it in the "
                     "manager's --allow-exec-plugin",
                     command);
}

bool kubeconfig_vet(const json_t *cluster, const json_t *user, const json_t *exec_plugins, struct error *err)
{
    const json_t *exec = jx_get(user, "exec");
    return has_only(cluster, "cluster", cluster_fields, err) && has_only(user, "user", user_fields, err) &&
           has_only(exec, "exec", exec_fields, err) &&
           (!kubeconfig_given(exec) || vet_exec(exec, exec_plugins, err));
}
