/* The kinds whose Workloads other controllers make, in Kueue's two lists of external frameworks. */
#include <string.h>

#include "common/kinds/external.h"
#include "manager/settings/reader.h"

/* From "Kind.version.group" to a new {"apiVersion", "kind"}. NULL, having refused it, if it has another form
 * or is in `seen`. */
static json_t *parse_kind(struct settings_reader *reader, const char *path, const char *text, json_t *seen)
{
    AUTO_FREE char *words = xstrdup(text_or(text, ""));
    char *group = words;
    const char *kind = strsep(&group, ".");
    const char *version = strsep(&group, ".");
    AUTO_FREE char *lower = text_lower(kind);
    if (!text_is_dns_label(lower) || !text_is_dns_label(version) || !text_is_dns_subdomain(group)) {
        refuse_option(reader, path, "must have the form Kind.version.group");
        return NULL;
    }
    if (jx_has(seen, text)) {
        refuse_option(reader, path, "is listed twice");
        return NULL;
    }
    json_array_append_new(seen, jx_text(text));
    return json_pack("{so ss}", "apiVersion", jx_textf("%s/%s", group, version), "kind", kind);
}

static bool is_managed(const struct settings *settings, const json_t *named)
{
    const struct job_kind *kind = kinds_find(jx_str(named, "apiVersion"), jx_str(named, "kind"));
    return kind && settings_manages_kind(settings, kind);
}

static void read_integrations(struct settings_reader *reader, const struct settings *settings)
{
    json_auto_t *names = NULL;
    json_auto_t *seen = json_array();
    take_list(reader, "integrations.externalFrameworks", JSON_STRING, &names);
    JX_EACH (names, name) {
        AUTO_FREE char *path = xasprintf("integrations.externalFrameworks[%zu]", JX_INDEX(name));
        json_auto_t *named = parse_kind(reader, path, json_string_value(name), seen);
        if (named && is_managed(settings, named)) {
            warn_of_option(reader, path,
                           "Davit makes this kind's Workloads itself, so no other controller may");
        } else if (named) {
            kinds_add_external(jx_str(named, "apiVersion"), jx_str(named, "kind"));
        }
    }
}

/* To place a job, Davit must know where its pod templates are, which this list does not say. */
static void read_dispatched(struct settings_reader *reader, const struct settings *settings)
{
    json_auto_t *entries = NULL;
    json_auto_t *seen = json_array();
    take_list(reader, "multiKueue.externalFrameworks", JSON_OBJECT, &entries);
    JX_EACH (entries, entry) {
        AUTO_FREE char *path = xasprintf("multiKueue.externalFrameworks[%zu].name", JX_INDEX(entry));
        json_auto_t *named = parse_kind(reader, path, jx_str(entry, "name"), seen);
        if (named && !is_managed(settings, named)) {
            AUTO_FREE char *what = xasprintf(
                "no %s is sent to a worker until davit.kinds describes that kind", jx_str(named, "kind"));
            warn_of_option(reader, path, what);
        }
    }
}

void read_external_frameworks(struct settings_reader *reader, const struct settings *settings)
{
    read_integrations(reader, settings);
    read_dispatched(reader, settings);
}
