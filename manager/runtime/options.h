/* The manager's command line, and the configuration file that it names. Flags win over the file. */
#pragma once

#include "manager/settings/settings.h"

/* The `const` strings point into argv. */
struct options {
    const char *kubeconfig; /* NULL inside a cluster. */
    const char *listen;
    char *advertise_url; /* Without a final slash, or NULL. */
    bool leader_elect;
    bool metrics_auth;
    int64_t certificate_lifetime_ms;
    int64_t shutdown_delay_ms;
    struct settings settings;
};

/* Prints the help, the version or what is wrong. Returns -1 to go on, else the exit status. */
int options_read(struct options *options, int argc, char *const *argv);
void options_clear(struct options *options);
