/* Who may use the server. A web page can send requests to a server on the user's own machine: the
 * Origin header gives it away, and so does Host if the page has pointed its own name at us. */
#ifndef TOOLS_ANELM_SERVE_ACCESS_H
#define TOOLS_ANELM_SERVE_ACCESS_H

#include "tools/anelm/serve/refusal.h"
#include "tools/cli/cli.h"

struct access_policy {
    const char *host;    /* As --host gave it. */
    const char *api_key; /* Or NULL. */
    struct cli_list allowed_hosts, allowed_origins;
};

/* Each header may be NULL. `address` is the one of ours that the client has reached. */
bool access_check_host(const struct access_policy *policy, const char *host, const char *address,
                       struct refusal *refusal);
bool access_check_origin(const struct access_policy *policy, const char *origin, const char *host,
                         struct refusal *refusal);
bool access_check_key(const struct access_policy *policy, const char *authorization,
                      struct refusal *refusal);

#endif
