/* Takes options out of a configuration file as they are read, so that what remains is what had no effect. */
#pragma once

#include "manager/settings/settings.h"

struct settings_reader {
    json_t *file;
    bool v1beta1;
    json_t *warnings;
    struct error fault; /* The first one. */
};

void refuse_option(struct settings_reader *reader, const char *path, const char *complaint);
void warn_of_option(struct settings_reader *reader, const char *path, const char *what);
/* A new reference; NULL if the option is absent or null. */
json_t *take_option(struct settings_reader *reader, const char *path);
void take_flag(struct settings_reader *reader, const char *path, bool *flag);
void take_text(struct settings_reader *reader, const char *path, bool (*valid)(const char *),
               const char *complaint, char **text);
/* Returns whether the option is given. */
bool take_duration(struct settings_reader *reader, const char *path, bool may_be_zero, int64_t *ms);
void take_number(struct settings_reader *reader, const char *path, int64_t unit, int64_t *number);
/* Replaces *list if the option is given. The items are strings or objects. */
void take_list(struct settings_reader *reader, const char *path, json_type item_type, json_t **list);
bool has_section(struct settings_reader *reader, const char *path);

/* Each of these reads the options of one subject, in a file of its own. */
void read_usage(struct settings_reader *reader, struct settings *settings);
void read_tls(struct settings_reader *reader, struct settings *settings);
/* After the kinds and frameworks. */
void read_external_frameworks(struct settings_reader *reader, const struct settings *settings);
