#include "tools/anelm/serve/access.h"

#include <strings.h>

static bool is_listed(struct cli_list list, const char *text)
{
    for (size_t i = 0; i < list.count; i++)
        if (strcasecmp(list.items[i], text) == 0 || strcmp(list.items[i], "*") == 0)
            return true;
    return false;
}

/* The name in "name:port" or "[address]:port"; empty if the header is neither. */
static void host_name(const char *header, char name[256])
{
    bool bracketed = *header == '[';
    size_t length = strcspn(header += bracketed, bracketed ? "]" : ":");
    const char *rest = header + length + (bracketed && header[length]);
    bool is_whole = !*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]);
    snprintf(name, 256, "%.*s", is_whole && length < 256 ? (int)length : 0, header);
}

bool access_check_host(const struct access_policy *policy, const char *host, const char *address,
                       struct refusal *refusal)
{
    const char *own[] = {"localhost", "127.0.0.1", "::1", policy->host, address};
    char name[256];
    host_name(host ? host : "localhost", name);
    for (size_t i = 0; *name && i < IR_COUNT_OF(own); i++)
        if (strcasecmp(own[i], name) == 0)
            return true;
    return is_listed(policy->allowed_hosts, name) ||
           refuse(refusal, 403, "foreign_host",
                  "this server does not answer to the Host '%.200s'; --allow-host adds a name",
                  host);
}

bool access_check_origin(const struct access_policy *policy, const char *origin, const char *host,
                         struct refusal *refusal)
{
    return !origin || is_listed(policy->allowed_origins, origin) ||
           (host && ir_has_prefix(origin, "http://") && strcasecmp(origin + 7, host) == 0) ||
           refuse(refusal, 403, "foreign_origin",
                  "pages from '%.200s' may not use this server; --allow-origin lets them", origin);
}

/* Takes as long wherever the first difference is. */
static bool is_key(const char *given, const char *key)
{
    size_t length = strlen(given), key_length = strlen(key);
    volatile size_t differences = length ^ key_length;
    for (size_t i = 0; i < length; i++)
        differences |= (unsigned char)(given[i] ^ key[i % key_length]);
    return differences == 0;
}

bool access_check_key(const struct access_policy *policy, const char *authorization,
                      struct refusal *refusal)
{
    static const char scheme[] = "Bearer ";
    return !policy->api_key ||
           (authorization && strncasecmp(authorization, scheme, strlen(scheme)) == 0 &&
            is_key(authorization + strlen(scheme), policy->api_key)) ||
           refuse(refusal, 401, "invalid_api_key",
                  "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'");
}
