/* The limit that MySQL sets: reads its binlog, discards it, and prints the seconds that took.
 * Compressed transactions are unpacked, and then discarded. */
#include "cachetail/base/error.h"
#include "cachetail/mysql/dump.h"

#include <stdio.h>
#include <zstd.h>

#define TYPE_OFFSET 4
#define HEADER_SIZE 19
#define CHECKSUM_SIZE 4
#define XID_EVENT 16
#define COMPRESSED_TRANSACTION 40

static bool commits_transaction(Bytes event)
{
    return event.data[TYPE_OFFSET] == XID_EVENT ||
           event.data[TYPE_OFFSET] == COMPRESSED_TRANSACTION;
}

/* The header's fields are skipped by looking for the frame's magic number. */
static bool unpack(ZSTD_DCtx *zstd, Bytes event, GError **error)
{
    static char unpacked[1 << 20];
    uint32_t magic = GUINT32_TO_LE(ZSTD_MAGICNUMBER);
    const uint8_t *end = event.data + event.len - CHECKSUM_SIZE, *body = event.data + HEADER_SIZE;
    const uint8_t *frame = memmem(body, end - body, &magic, sizeof magic);
    if (frame == NULL)
        return error_fail(error, "a compressed transaction has no frame");
    size_t size = ZSTD_decompressDCtx(zstd, unpacked, sizeof unpacked, frame, end - frame);
    return !ZSTD_isError(size) || error_fail(error, "zstd: %s", ZSTD_getErrorName(size));
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ZSTD_DCtx, ZSTD_freeDCtx)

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
    g_autoptr(ZSTD_DCtx) zstd = ZSTD_createDCtx();
    int64_t start = clock_now();
    for (Bytes event; commits > 0; commits -= commits_transaction(event))
        if (!dump_next(dump, &event, error) ||
            (event.data[TYPE_OFFSET] == COMPRESSED_TRANSACTION && !unpack(zstd, event, error)))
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
