#include "endpoint.h"

#include <string.h>

void endpoint_assign(Endpoint *endpoint, const char *host, unsigned port)
{
    Endpoint fresh = {.host = g_strdup(host), .port = port};
    if (host[0] == '/')
        fresh.label = g_strdup(host);
    else
        fresh.label = g_strdup_printf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
    endpoint_release(endpoint);
    *endpoint = fresh;
}

void endpoint_release(Endpoint *endpoint)
{
    g_clear_pointer(&endpoint->host, g_free);
    g_clear_pointer(&endpoint->label, g_free);
}

bool endpoint_same(const Endpoint *a, const Endpoint *b)
{
    return a->port == b->port && g_strcmp0(a->host, b->host) == 0;
}
