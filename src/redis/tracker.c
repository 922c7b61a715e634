#include "cachetail/redis/tracker.h"

#include "cachetail/base/error.h"
#include "cachetail/net/resp.h"

#define CHANNEL "__redis__:invalidate"
#define MOST_NAMES 8192
#define READ_SIZE 65536

struct Tracker {
    Socket *socket;
    char *label;
    char run_id[41];
    GString *input;
    size_t taken;        /* of `input` */
    int64_t names_left;  /* in the report that is being read */
    unsigned pongs_left; /* that have been asked for */
};

void tracker_free(Tracker *tracker)
{
    if (tracker == NULL)
        return;
    socket_close(tracker->socket);
    g_string_free(tracker->input, true);
    g_free(tracker->label);
    g_free(tracker);
}

bool tracker_is_beside(const Tracker *tracker, const RedisConnection *connection)
{
    return g_str_equal(tracker->run_id, redis_identity(connection)->run_id);
}

/* The item lasts until the next is read. */
static bool read_next(Tracker *tracker, RespStatus (*read)(Bytes *, RespItem *), RespItem *item,
                      GError **error)
{
    for (GString *input = tracker->input;;) {
        Bytes rest = bytes_of(input->str + tracker->taken, input->len - tracker->taken);
        RespStatus status = read(&rest, item);
        tracker->taken = input->len - rest.len;
        if (status != RESP_PARTIAL)
            return status == RESP_WHOLE || error_fail(error, "it does not answer as Redis does");
        g_string_erase(input, 0, (gssize)tracker->taken);
        tracker->taken = 0;
        size_t got = socket_read(tracker->socket, bytes_extend(input, READ_SIZE), READ_SIZE, error);
        g_string_truncate(input, rest.len + got);
        if (got == 0)
            return false;
    }
}

static bool fail_with(const char *command, Bytes reply, GError **error)
{
    g_autofree char *text = bytes_printable(reply);
    return error_fail(error, "%s is refused: %s", command, text);
}

/* `words` are followed by "PREFIX p" for each of `prefixes`, unless that is NULL. */
static bool ask(Tracker *tracker, const char *words, char *const *prefixes, bool *is_refused,
                GError **error)
{
    g_auto(GStrv) each = g_strsplit(words, " ", 0);
    size_t more = prefixes != NULL ? g_strv_length((char **)prefixes) : 0;
    g_autoptr(GString) command = g_string_new(NULL);
    resp_append_number(command, '*', g_strv_length(each) + 2 * more);
    for (char **word = each; *word != NULL; word++)
        resp_append_string(command, bytes_of_text(*word));
    for (size_t i = 0; i < more; i++) {
        g_assert(prefixes[i][0] != '\0');
        resp_append_string(command, bytes_of_text("PREFIX"));
        resp_append_string(command, bytes_of_text(prefixes[i]));
    }
    RespItem reply;
    if (!socket_write(tracker->socket, bytes_of_string(command), error) ||
        !read_next(tracker, resp_read_reply, &reply, error))
        return false;
    *is_refused = reply.type == '-' && redis_refusal_lasts(reply.text);
    return reply.type != '-' || fail_with(words, reply.text, error);
}

static Tracker *connect_beside(const RedisConnection *beside, GError **error)
{
    g_autoptr(RedisConnection) connection = redis_connection_beside(beside);
    if (!redis_connect(connection, redis_endpoint(beside), error))
        return NULL;
    Tracker *tracker = g_new(Tracker, 1);
    *tracker =
        (Tracker){.label = g_strdup(redis_endpoint(beside)->label), .input = g_string_new(NULL)};
    g_strlcpy(tracker->run_id, redis_identity(connection)->run_id, sizeof tracker->run_id);
    tracker->socket = redis_take_socket(connection);
    return tracker;
}

Tracker *tracker_open(const RedisConnection *beside, char *const *prefixes, bool *is_refused,
                      GError **error)
{
    const char *label = redis_endpoint(beside)->label;
    *is_refused = redis_identity(beside)->why_hidden != NULL;
    if (*is_refused) {
        error_fail(error, "Redis %s: %s", label, redis_identity(beside)->why_hidden);
        return NULL;
    }
    g_autoptr(Tracker) tracker = connect_beside(beside, error);
    if (tracker == NULL)
        return NULL;
    if (ask(tracker, "HELLO 3", NULL, is_refused, error) &&
        ask(tracker, "SUBSCRIBE " CHANNEL, NULL, is_refused, error) &&
        ask(tracker, "CLIENT TRACKING ON BCAST", prefixes, is_refused, error))
        return g_steal_pointer(&tracker);
    g_prefix_error(error, "Redis %s: ", label);
    return NULL;
}

bool tracker_try_reads(const RedisConnection *beside, GError **error)
{
    bool is_refused = false;
    g_autoptr(Tracker) tracker = connect_beside(beside, error);
    return tracker != NULL && ask(tracker, "HELLO 3", NULL, &is_refused, error) &&
           ask(tracker, "CLIENT TRACKING ON OPTIN", NULL, &is_refused, error) &&
           ask(tracker, "CLIENT CACHING YES", NULL, &is_refused, error);
}

/* ["invalidate", names], whose names are left to be read, or are null after a flush. */
static bool begin_report(Tracker *tracker, int64_t items, TrackerNews *news, GError **error)
{
    RespItem item;
    if (!read_next(tracker, resp_read_reply, &item, error))
        return false;
    if (items == 2 && bytes_equal(item.text, bytes_of_text("invalidate"))) {
        if (!read_next(tracker, resp_read_item, &item, error))
            return false;
        news->was_flushed |= item.type == '_';
        tracker->names_left = item.number;
        return true;
    }
    while (--items > 0) /* anyone may publish on the channel */
        if (!read_next(tracker, resp_read_reply, &item, error))
            return false;
    return true;
}

static bool read_reports(Tracker *tracker, TrackerNews *news, GStringChunk *texts, GArray *names,
                         GError **error)
{
    if (!socket_write(tracker->socket, bytes_of_text("*1\r\n$4\r\nPING\r\n"), error))
        return false;
    for (tracker->pongs_left++; tracker->pongs_left > 0 && names->len < MOST_NAMES;) {
        RespItem item;
        if (!read_next(tracker, resp_read_item, &item, error))
            return false;
        if (tracker->names_left > 0) {
            tracker->names_left--;
            if (item.text.len > 0)
                item.text = bytes_keep(texts, item.text);
            g_array_append_val(names, item.text);
        } else if (item.type == '+') {
            tracker->pongs_left--;
        } else if (item.type != '>') {
            return fail_with("PING", item.text, error);
        } else if (!begin_report(tracker, item.number, news, error)) {
            return false;
        }
    }
    return true;
}

bool tracker_hear(Tracker *tracker, TrackerNews *news, GError **error)
{
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    g_autoptr(GArray) names = g_array_new(false, false, sizeof(Bytes));
    if (!read_reports(tracker, news, texts, names, error)) {
        g_prefix_error(error, "Redis %s: tracking: ", tracker->label);
        return false;
    }
    news->names = scan_page_new((const Bytes *)names->data, names->len);
    news->is_complete = tracker->pongs_left == 0;
    return true;
}

static uint64_t count_calls(const char *statistics, const char *line)
{
    const char *found = statistics != NULL ? strstr(statistics, line) : NULL;
    return found != NULL ? g_ascii_strtoull(found + strlen(line), NULL, 10) : 0;
}

/* Just after a reset nothing is counted, so it then asks again, which counts the first question. */
bool tracker_count_commands(RedisConnection *connection, CommandCounts *counts, bool *is_refused,
                            GError **error)
{
    const char *label = redis_endpoint(connection)->label;
    for (int tries = 0; tries < 2; tries++) {
        redis_queue(connection, "INFO commandstats");
        g_autoptr(redisReply) reply = redis_read(connection, error);
        if (reply == NULL)
            return false;
        if (reply->type == REDIS_REPLY_ERROR) {
            *is_refused = redis_refusal_lasts(bytes_of(reply->str, reply->len));
            return error_fail(error, "Redis %s: INFO is refused: %s", label, reply->str);
        }
        *counts = (CommandCounts){count_calls(reply->str, "\ncmdstat_swapdb:calls="),
                                  count_calls(reply->str, "\ncmdstat_info:calls=")};
        if (counts->infos > 0)
            return true;
    }
    *is_refused = true;
    return error_fail(error, "Redis %s: INFO does not count commands, so a SWAPDB would not show",
                      label);
}
