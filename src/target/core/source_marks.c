#include "source_marks.h"

/* MariaDB's server ids are often the same on every shard, so there the address counts too. */
void source_marks_learn(const Config *config, const Pb__Position *position, char **source)
{
    if (position == NULL || position->server[0] == '\0')
        return;
    bool is_mariadb = position->flavor == PB__POSITION__FLAVOR__MARIADB;
    g_free(*source);
    *source = g_strjoin("@", position->server,
                        is_mariadb ? config->mysql.hosts.items[0].label : NULL, NULL);
}

/* Each shard may be at such an address, on a machine of its own. */
static bool is_local(const char *host)
{
    return host[0] == '/' || g_str_has_prefix(host, "127.") || g_str_equal(host, "localhost") ||
           g_str_equal(host, "::1");
}

/* A script is the whole server's, so the database is in the name. */
static char *name_mark(const Target *target, const char *source, int node)
{
    g_autofree char *name = g_strdup_printf("source/%u/%s", target->config->redis.db, source);
    return topology_own_key(nodes_topology(target), node, name);
}

/* The server's own id outlasts a change of address, and its address outlasts a failover. */
char **source_marks_list(const Target *target, const char *source, int node)
{
    const Endpoints *hosts = &target->config->mysql.hosts;
    char **keys = g_new0(char *, hosts->count + 2), **next = keys;
    *next++ = name_mark(target, source, node);
    for (size_t i = 0; i < hosts->count; i++)
        if (!is_local(hosts->items[i].host))
            *next++ = name_mark(target, hosts->items[i].label, node);
    return keys;
}
