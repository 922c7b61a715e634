#include "cachetail/mysql/attached.h"

#include "cachetail/mysql/dump.h"

static void attached_free(void *data)
{
    AttachedReplica *replica = data;
    g_free(replica->server_id);
    g_strfreev(replica->hosts);
    g_free(replica);
}

static void add(GPtrArray *list, const char *server_id, unsigned port, char **hosts)
{
    AttachedReplica replica = {g_strdup(server_id), port, g_strdupv(hosts)};
    g_ptr_array_add(list, g_memdup2(&replica, sizeof replica));
}

/* Where the binlog is being read from, over TCP: a host for each connection. */
static GStrv list_readers(Server *source, GError **error)
{
    g_autoptr(SqlResult) rows =
        sql_query(source->sql, error,
                  "SELECT HOST FROM information_schema.PROCESSLIST WHERE COMMAND LIKE "
                  "'Binlog Dump%%' AND NOT DB <=> '" DUMP_DATABASE "' ORDER BY HOST");
    g_autoptr(GStrvBuilder) hosts = g_strv_builder_new();
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++) {
        const char *client = sql_text(rows, i, 0), *colon = strrchr(client, ':');
        g_autofree char *host = colon != NULL ? g_strndup(client, colon - client) : NULL;
        if (host != NULL)
            g_strv_builder_add(hosts, host);
    }
    return rows != NULL ? g_strv_builder_end(hosts) : NULL;
}

GPtrArray *attached_list(Server *source, GError **error)
{
    g_auto(GStrv) readers = list_readers(source, error);
    if (readers == NULL || (*readers == NULL && !server_try_process(source, error)))
        return NULL;
    bool is_recent = source->flavor == FLAVOR_MYSQL && source->version >= 80022;
    g_autoptr(GError) failure = NULL;
    g_autoptr(SqlResult) rows = *readers != NULL ? sql_query(source->sql, &failure, "SHOW %s",
                                                             is_recent ? "REPLICAS" : "SLAVE HOSTS")
                                                 : NULL;
    /* MariaDB shows that only to an administrator. */
    if (failure != NULL && !sql_was_refused(source->sql)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    GPtrArray *list = g_ptr_array_new_with_free_func(attached_free);
    for (char **reader = readers; rows == NULL && *reader != NULL; reader++)
        add(list, "", 0, (char *[]){*reader, NULL});
    for (size_t i = 0; rows != NULL && i < rows->row_count; i++) {
        char *reported[] = {(char *)sql_text(rows, i, 1), NULL};
        add(list, sql_text(rows, i, 0), (unsigned)sql_number(rows, i, 2),
            *reported[0] != '\0' ? reported : readers);
    }
    return list;
}

char *attached_address(const AttachedReplica *replica, unsigned default_port)
{
    const char *host = replica->hosts[0];
    for (char **other = replica->hosts; *other != NULL; other++)
        if (!g_str_equal(*other, host))
            return NULL;
    return endpoint_label(host, replica->port != 0 ? replica->port : default_port);
}
