#include "cachetail/mysql/dump.h"

#include "cachetail/base/error.h"
#include "handle.h"

#include <sys/mman.h>
#include <unistd.h>

#define LARGE_PACKET (4 << 20)
#define CANNOT_READ_BINLOG 1236 /* the libraries name it differently */

struct Dump {
    Sql *sql;
    EventDecoder *decoder;
    Bytes raw;    /* what that was last fed */
    Bytes packet; /* the last, in the library's buffer */
    bool refused;
#ifndef MARIADB_BASE_VERSION
    MYSQL_RPL stream;
#endif
};

typedef struct {
    uint32_t server_id;
    const char *file;
    uint32_t offset;
    GString *gtids; /* MySQL's, encoded; or NULL */
} DumpRequest;

#ifdef MARIADB_BASE_VERSION

/* This library's own replication calls cannot send MySQL's GTID dump. */
enum {
    COMMAND_DUMP = 18,
    COMMAND_DUMP_GTID = 30,
    THROUGH_GTID = 4,
};

static void append_integer(GString *out, uint64_t value, size_t size)
{
    value = GUINT64_TO_LE(value);
    g_string_append_len(out, (const char *)&value, (gssize)size);
}

static bool send_request(Dump *dump, const DumpRequest *request)
{
    g_autoptr(GString) packet = g_string_new(NULL);
    if (request->gtids != NULL) {
        append_integer(packet, THROUGH_GTID, 2);
        append_integer(packet, request->server_id, 4);
        append_integer(packet, 0, 4); /* the length of a file name */
        append_integer(packet, request->offset, 8);
        append_integer(packet, request->gtids->len, 4);
        bytes_append(packet, bytes_of_string(request->gtids));
    } else {
        append_integer(packet, request->offset, 4);
        append_integer(packet, 0, 2);
        append_integer(packet, request->server_id, 4);
        g_string_append(packet, request->file);
    }
    MYSQL *handle = dump->sql->handle;
    int command = request->gtids != NULL ? COMMAND_DUMP_GTID : COMMAND_DUMP;
    return handle->methods->db_command(handle, command, packet->str, packet->len, 1, NULL) == 0;
}

static bool read_packet(Dump *dump, Bytes *packet)
{
    MYSQL *handle = dump->sql->handle;
    unsigned long len = mysql_net_read_packet(handle);
    *packet = bytes_of(handle->net.read_pos, len);
    return len != packet_error;
}

#else

static bool send_request(Dump *dump, const DumpRequest *request)
{
    dump->stream = (MYSQL_RPL){.file_name = request->file,
                               .file_name_length = strlen(request->file),
                               .start_position = request->offset,
                               .server_id = request->server_id};
    if (request->gtids != NULL) {
        dump->stream.flags = MYSQL_RPL_GTID;
        dump->stream.gtid_set_arg = request->gtids->str;
        dump->stream.gtid_set_encoded_size = request->gtids->len;
    }
    return mysql_binlog_open(dump->sql->handle, &dump->stream) == 0;
}

static bool read_packet(Dump *dump, Bytes *packet)
{
    bool read = mysql_binlog_fetch(dump->sql->handle, &dump->stream) == 0;
    *packet = bytes_of(dump->stream.buffer, dump->stream.size);
    return read;
}

#endif

/* The name may balance over several servers. */
static Sql *connect_again(const MysqlConfig *config, const Server *server, int64_t timeout,
                          GError **error)
{
    for (int tries = 0; tries < SERVER_MOST_TRIES; tries++) {
        g_autoptr(Sql) sql = sql_connect(config, server->endpoint, timeout, error);
        bool is_same = false;
        if (sql == NULL || !server_is_reached_by(server, sql, &is_same, error))
            return NULL;
        if (is_same)
            return g_steal_pointer(&sql);
    }
    error_fail(error, "MySQL %s leads to another server now", sql_label(server->sql));
    return NULL;
}

static bool negotiate(Dump *dump, GError **error)
{
    long long nanoseconds = DUMP_HEARTBEAT * 1000;
    if (!sql_execute(dump->sql, error,
                     "SET @master_binlog_checksum = @@GLOBAL.binlog_checksum, "
                     "@source_binlog_checksum = @@GLOBAL.binlog_checksum, "
                     "@master_heartbeat_period = %lld, @source_heartbeat_period = %lld, "
                     "@mariadb_slave_capability = 4",
                     nanoseconds, nanoseconds))
        return false;
    g_autoptr(SqlResult) row = sql_query(dump->sql, error, "SELECT @master_binlog_checksum");
    if (row != NULL)
        dump->decoder = event_decoder_new(!g_str_equal(sql_text(row, 0, 0), "NONE"));
    return row != NULL;
}

Dump *dump_open(const MysqlConfig *config, const Server *server, const Position *from,
                int64_t timeout, GError **error)
{
    g_autoptr(Dump) dump = g_new0(Dump, 1);
    dump->sql = connect_again(config, server, timeout, error);
    if (dump->sql == NULL || !sql_use(dump->sql, DUMP_DATABASE, error) || !negotiate(dump, error))
        return NULL;

    /* Readers that share an id throw each other off, and real servers have small ones. */
    DumpRequest request = {g_random_int() | UINT32_C(1) << 31, "", FIRST_EVENT_OFFSET, NULL};
    g_autoptr(GString) encoded = g_string_new(NULL);
    if (!from->has_gtids || !server->has_gtids) {
        request.file = from->file;
        request.offset = (uint32_t)from->offset;
    } else if (server->flavor == FLAVOR_MYSQL) {
        gtid_set_encode(from->gtids, encoded);
        request.gtids = encoded;
    } else {
        g_autofree char *state = gtid_set_format(from->gtids);
        if (!sql_execute(dump->sql, error,
                         "SET @slave_connect_state = '%s', @slave_gtid_strict_mode = 1", state))
            return NULL;
    }
    if (send_request(dump, &request))
        return g_steal_pointer(&dump);
    sql_fail(dump->sql, error);
    return NULL;
}

void dump_close(Dump *dump)
{
    if (dump == NULL)
        return;
    g_clear_pointer(&dump->decoder, event_decoder_free);
    sql_close(dump->sql);
    g_free(dump);
}

/* The libraries keep a buffer as large as the largest packet, and a compressed transaction is one.
 * Its pages go back to the system, and read as zeros when they are next used. */
static void give_back(Bytes packet)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t head = page - (uintptr_t)packet.data % page;
    madvise((void *)(packet.data + head), (packet.len - head) / page * page, MADV_DONTNEED);
}

bool dump_next(Dump *dump, Bytes *event, GError **error)
{
    if (G_UNLIKELY(dump->packet.len > LARGE_PACKET))
        give_back(dump->packet);
    dump->packet.len = 0;
    Bytes packet;
    if (G_UNLIKELY(!read_packet(dump, &packet))) {
        /* The same number also says that another reader has taken our id. */
        dump->refused = sql_error_number(dump->sql) == CANNOT_READ_BINLOG &&
                        strstr(mysql_error(dump->sql->handle), "same server") == NULL;
        return sql_fail(dump->sql, error);
    }
    if (G_UNLIKELY(packet.len == 0 || packet.data[0] != 0))
        return error_fail(error, "MySQL %s ended the binlog stream", sql_label(dump->sql));
    dump->packet = packet;
    *event = bytes_of(packet.data + 1, packet.len - 1);
    return true;
}

bool dump_next_event(Dump *dump, Event *event, Bytes *raw, GError **error)
{
    while (dump->raw.data == NULL || !event_decoder_next(dump->decoder, event)) {
        if (!dump_next(dump, &dump->raw, error))
            return false;
        event_decoder_feed(dump->decoder, dump->raw);
    }
    *raw = dump->raw;
    return true;
}

bool dump_was_refused(const Dump *dump)
{
    return dump->refused;
}
