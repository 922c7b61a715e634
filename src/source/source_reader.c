/* Carries out the core's ReadActions. */
#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/metrics.h"
#include "cachetail/journal/scan.h"
#include "cachetail/mysql/dump.h"
#include "cachetail/mysql/history.h"
#include "cachetail/schema/schema_fetch.h"
#include "cachetail/source/checkpoint.h"
#include "executors.h"

/* To start by GTID, MariaDB reads a whole file and sends nothing meanwhile. So each dump that stays
 * silent doubles the time that the next one gets, up to this. */
#define MOST_PATIENCE MINUTE
/* How many records of a partition to look back through, for one with a position. */
#define MOST_LOOK_BACK 4096

typedef struct {
    TailTerm *term;
    void (*on_ready)(void *data);
    void *data;
    Server *server;
    Dump *dump;
    EventDecoder *decoder;
    Bytes raw; /* what the decoder was last fed, while it may have more events */
} SourceReader;

/* ---- The journal ---- */

static void keep_position(const JournalEntry *entry, const Pb__Record *record, void *data)
{
    GPtrArray *last = data;
    if (record->position == NULL)
        return;
    position_free(last->pdata[entry->partition]);
    last->pdata[entry->partition] = position_from_pb(record->position, NULL);
}

/* Records that commands appended have no position, so it looks further and further back. */
static GPtrArray *find_published(Journal *journal, GError **error)
{
    unsigned count = journal_partitions(journal);
    g_autoptr(GPtrArray) last = g_ptr_array_new_with_free_func((GDestroyNotify)position_free);
    g_ptr_array_set_size(last, (int)count);
    g_autofree int64_t *firsts = g_new(int64_t, count);
    g_autofree Stretch *stretches = g_new0(Stretch, count);
    for (unsigned i = 0; i < count; i++)
        if (!journal_bounds(journal, i, &firsts[i], &stretches[i].from, error))
            return NULL;
    for (int64_t window = 8; window <= MOST_LOOK_BACK; window *= 8) {
        for (unsigned i = 0; i < count; i++) {
            int64_t end = stretches[i].from;
            stretches[i] =
                (Stretch){last->pdata[i] != NULL ? end : MAX(firsts[i], end - window), end};
        }
        if (!journal_scan(journal, stretches, keep_position, last, error))
            return NULL;
    }
    while (g_ptr_array_remove_fast(last, NULL))
        continue;
    return g_steal_pointer(&last);
}

static bool load_state(Journal *journal, SourceState *stored, GError **error)
{
    g_autoptr(GBytes) checkpoint = NULL;
    g_autoptr(GBytes) catalog = NULL;
    GPtrArray *published = NULL;
    if (journal != NULL && (!journal_get(journal, CHECKPOINT_NAME, &checkpoint, error) ||
                            !journal_get(journal, CATALOG_NAME, &catalog, error)))
        return false;
    if (checkpoint != NULL && (published = find_published(journal, error)) == NULL)
        return false;
    *stored = (SourceState){g_steal_pointer(&checkpoint), g_steal_pointer(&catalog), published};
    return true;
}

/* ---- MySQL ---- */

static bool connect_source(SourceReader *reader, ServerFacts *facts, GError **error)
{
    Server *server = reader->server = server_connect_source(&reader->term->config->mysql, error);
    if (server == NULL)
        return false;
    g_autoptr(GError) fault = NULL;
    Position *end = NULL;
    if (server_check_binlog(server, &fault))
        end = server_end(server, error);
    else if (!error_is_config(fault) || (end = server_end(server, NULL)) == NULL)
        g_propagate_error(error, g_steal_pointer(&fault)); /* it says more than a missing end */
    if (end == NULL)
        return false;
    *facts = (ServerFacts){g_strdup(sql_label(server->sql)), server->folds_names, end,
                           g_steal_pointer(&fault)};
    return true;
}

static void disconnect(SourceReader *reader)
{
    reader->raw = (Bytes){0};
    g_clear_pointer(&reader->decoder, event_decoder_free);
    g_clear_pointer(&reader->dump, dump_close);
    g_clear_pointer(&reader->server, server_close);
}

static bool open_dump(SourceReader *reader, const Position *from, unsigned silences, GError **error)
{
    int64_t patience = SQL_TIMEOUT;
    for (unsigned i = 0; i < silences && patience < MOST_PATIENCE; i++)
        patience = MIN(2 * patience, MOST_PATIENCE);
    reader->dump = dump_open(&reader->term->config->mysql, reader->server, from, patience, error);
    if (reader->dump == NULL)
        return false;
    reader->decoder = event_decoder_new(dump_has_checksums(reader->dump));
    return true;
}

static bool next_event(SourceReader *reader, Event *event, GError **error)
{
    while (reader->raw.data == NULL || !event_decoder_next(reader->decoder, event)) {
        if (!dump_next(reader->dump, &reader->raw, error))
            return false;
        event_decoder_feed(reader->decoder, reader->raw);
    }
    return true;
}

static bool inspect(SourceReader *reader, bool wants_end, Position **end, GError **error)
{
    if (!server_confirm_source(reader->server, &reader->term->config->mysql, error))
        return false;
    *end = wants_end ? server_end(reader->server, error) : NULL;
    return !wants_end || *end != NULL;
}

/* ---- Actions ---- */

static void show_broken(const Config *config, GHashTable *broken)
{
    for (unsigned i = 0; i < config->mappings->len; i++) {
        const Mapping *mapping = config->mappings->pdata[i];
        metric_set(METRIC_MAPPING_BROKEN, mapping->name, NULL,
                   g_hash_table_contains(broken, mapping));
    }
}

/* For the actions that source_read_done() answers. */
static bool carry_out(SourceReader *reader, const ReadAction *action, ReadResult *result,
                      GError **error)
{
    TailTerm *term = reader->term;
    switch (action->kind) {
    case READ_LOAD_STATE:
        return load_state(term->journal, &result->stored, error);
    case READ_CONNECT:
        return connect_source(reader, &result->server, error);
    case READ_FETCH_HISTORY:
        result->history = history_fetch(&term->config->mysql, reader->server, action->position,
                                        action->anchor, error);
        return result->history != NULL;
    case READ_QUERY_SCHEMA:
        return schema_fetch(reader->server, &action->query, &result->schema, error);
    case READ_OPEN_DUMP:
        return open_dump(reader, action->dump.from, action->dump.silences, error);
    case READ_INSPECT:
        return inspect(reader, action->wants_end, &result->end, error);
    case READ_WAIT:
        worker_wait(term->reader, action->until);
        return true;
    case READ_DISCONNECT:
        disconnect(reader);
        metric_add(METRIC_RETRIES, "mysql", NULL, 1);
        return true;
    case READ_SHOW_PROGRESS:
        /* A heartbeat vouches for the time until the next. If none comes, the lag rises by itself.
         */
        metric_set(METRIC_LAG, "tail", NULL,
                   action->progress.is_idle ? clock_wall() + 3 * DUMP_HEARTBEAT
                                            : action->progress.time);
        return true;
    case READ_LOG:
        log_write(action->log.level, "%s", action->log.text);
        return true;
    case READ_SHOW_READY:
        reader->on_ready(reader->data);
        return true;
    case READ_SHOW_BROKEN:
        show_broken(term->config, action->broken);
        return true;
    case READ_NEXT_EVENT:
    case READ_DELETE_EARLY:
    case READ_GIVE_UP:
        break;
    }
    g_assert_not_reached();
}

/* With the lock held. An early delete never waits, so it is started on the spot. */
static void next_action(TailTerm *term, ReadAction *action)
{
    source_next_read(term->source, action);
    while (action->kind == READ_DELETE_EARLY) {
        uint64_t first = 0;
        bool taken = early_deletes_take(term->early, action->early.keys, action->early.count,
                                        action->early.time, &first);
        source_early_taken(term->source, taken, first);
        source_next_read(term->source, action);
    }
}

static bool should_go_on(const TailTerm *term)
{
    return !worker_stopping(term->reader) &&
           (term->claim == NULL || journal_claim_holds(term->claim, 0));
}

/* Carries out the action, and replaces it with the next. False if the term is over. */
static bool step(SourceReader *reader, ReadAction *action)
{
    TailTerm *term = reader->term;
    Event event;
    ReadResult result;
    g_autoptr(GError) error = NULL;
    bool wants_event = action->kind == READ_NEXT_EVENT;
    bool done = wants_event ? next_event(reader, &event, &error)
                            : carry_out(reader, action, &result, &error);
    if (!done && !should_go_on(term)) /* a stop cuts the connections, which is no failure */
        return false;

    g_mutex_lock(&term->lock);
    if (!done)
        source_read_failed(term->source, clock_instant(), error,
                           wants_event && dump_was_refused(reader->dump));
    else if (wants_event)
        source_take_event(term->source, &event, reader->raw);
    else
        source_read_done(term->source, clock_instant(), &result);
    next_action(term, action);
    g_mutex_unlock(&term->lock);

    if (action->wakes_publisher)
        waker_wake(worker_waker(term->publisher));
    return should_go_on(term);
}

bool reader_run(TailTerm *term, void (*on_ready)(void *data), void *data, GError **error)
{
    worker_assert_current(term->reader);
    SourceReader reader = {.term = term, .on_ready = on_ready, .data = data};
    ReadAction action;
    g_mutex_lock(&term->lock);
    next_action(term, &action);
    g_mutex_unlock(&term->lock);
    while (action.kind != READ_GIVE_UP && step(&reader, &action))
        continue;
    disconnect(&reader);
    if (action.kind == READ_GIVE_UP)
        g_propagate_error(error, g_error_copy(action.error));
    return action.kind != READ_GIVE_UP;
}
