/* The choices of --backend and --route, which every command that opens a device shares. */
#ifndef TOOLS_CLI_BACKENDS_H
#define TOOLS_CLI_BACKENDS_H

#include <stddef.h>

/* For flags of kind CLI_CHOICE. */
#define CLI_BACKENDS "auto|ane|sim|cpu"
#define CLI_ROUTES "auto|e5rt|in-memory|coreml"

enum cli_backend { CLI_AUTO, CLI_ANE, CLI_SIM, CLI_CPU };

/* These give a choice as anert_device_options takes it. */
static inline const char *cli_backend_name(int choice)
{
    static const char *const names[] = {"auto", "ane", "sim", "cpu"};
    return names[choice];
}

static inline const char *cli_route_name(int choice)
{
    static const char *const names[] = {NULL, "e5rt", "in-memory", "coreml"};
    return names[choice];
}

#endif
