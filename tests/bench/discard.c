/* The limit that MySQL sets: reads its binlog, discards it, and prints the seconds that took. */
#include "cachetail/mysql/dump.h"

#include <stdio.h>

#define TYPE_OFFSET 4
#define XID_EVENT 16
#define COMPRESSED_TRANSACTION 40

static bool commits_transaction(Bytes event)
{
    return event.data[TYPE_OFFSET] == XID_EVENT ||
           event.data[TYPE_OFFSET] == COMPRESSED_TRANSACTION;
}

static bool discard(const Config *config, const char *file, uint64_t commits, GError **error)
{
    g_autoptr(Server) server = server_connect_source(&config->mysql, error);
    if (server == NULL)
        return false;
    g_autoptr(Position) from =
        position_new(server->flavor, server->identity, file, FIRST_EVENT_OFFSET);
    g_autoptr(Dump) dump = dump_open(&config->mysql, server, from, SQL_TIMEOUT, error);
    if (dump == NULL)
        return false;
    int64_t start = clock_now();
    for (Bytes event; commits > 0; commits -= commits_transaction(event))
        if (!dump_next(dump, &event, error))
            return false;
    printf("%f\n", (double)(clock_now() - start) / SECOND);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: discard CONFIG BINLOG_FILE COMMITS\n", stderr);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_load(argv[1], &error);
    if (config != NULL && discard(config, argv[2], g_ascii_strtoull(argv[3], NULL, 10), &error))
        return 0;
    fprintf(stderr, "%s\n", error->message);
    return 1;
}
