/* What is the same for both stores. */
#include "store.h"

#include "cachetail/base/log.h"

static atomic_bool all_interrupted;

static const Store *store_for(const Config *config)
{
    return config->kafka.brokers != NULL ? &kafka_store : &sqlite_store;
}

bool store_is_usable(Journal *journal, GError **error)
{
    if (journal_is_interrupted(journal))
        return error_fail(error, "the journal is being closed");
    return journal->loss == NULL || error_fail(error, "%s", journal->loss);
}

void store_mark_lost(Journal *journal, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *loss = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char *none = NULL;
    if (!atomic_compare_exchange_strong(&journal->loss, &none, loss))
        g_free(loss);
    else if (journal->access == JOURNAL_CREATE)
        log_warning("%s", loss);
}

bool store_fail_absent(GError **error, const char *place)
{
    return error_fail(error, "there is no journal in %s yet; `cachetail run` creates it", place);
}

const char *store_role_name(Role role)
{
    return role == ROLE_TAIL ? "tail" : "apply";
}

Journal *journal_open(const Config *config, JournalAccess access, GError **error)
{
    return store_for(config)->open(config, access, error);
}

char *journal_probe(const Config *config, GError **error)
{
    return store_for(config)->probe(config, error);
}

void journal_close(Journal *journal)
{
    if (journal == NULL)
        return;
    journal_interrupt(journal);
    journal->store->close(journal);
    g_free(journal->id);
    g_free(journal->loss);
    g_free(journal);
}

bool journal_is_interrupted(const Journal *journal)
{
    return journal->interrupted || all_interrupted;
}

void journal_interrupt(Journal *journal)
{
    journal->interrupted = true;
}

void journal_interrupt_all(void)
{
    all_interrupted = true;
}

const char *journal_id(const Journal *journal)
{
    return journal->id;
}

unsigned journal_partitions(const Journal *journal)
{
    return journal->partitions;
}

unsigned journal_partition_of(const Journal *journal, Bytes key)
{
    return record_partition_of(key, journal->partitions);
}

bool journal_is_lost(Journal *journal)
{
    if (journal->store->look_for_loss != NULL)
        journal->store->look_for_loss(journal);
    return journal->loss != NULL;
}

static bool has_partition(const Journal *journal, unsigned partition, GError **error)
{
    return partition < journal->partitions ||
           error_fail(error, "the journal has %u partitions, and none with the number %u",
                      journal->partitions, partition);
}

bool journal_append(Journal *journal, JournalEntry *entries, size_t count, GError **error)
{
    g_assert(journal->access != JOURNAL_READ);
    for (size_t i = 0; i < count; i++) {
        if (!has_partition(journal, entries[i].partition, error))
            return false;
        if (entries[i].record.len > JOURNAL_RECORD_LIMIT)
            return error_too_large(error,
                                   "a record has %zu bytes, and the journal takes at most %d",
                                   entries[i].record.len, JOURNAL_RECORD_LIMIT);
    }
    return store_is_usable(journal, error) &&
           (count == 0 || journal->store->append(journal, entries, count, error));
}

bool journal_bounds(Journal *journal, unsigned partition, int64_t *first, int64_t *end,
                    GError **error)
{
    return has_partition(journal, partition, error) && store_is_usable(journal, error) &&
           journal->store->bounds(journal, partition, first, end, error);
}

void journal_release(Journal *journal, unsigned partition, int64_t offset)
{
    g_assert(partition < journal->partitions);
    if (journal->store->release != NULL)
        journal->store->release(journal, offset);
}

JournalCursor *journal_cursor_new(Journal *journal, Waker *waker, GError **error)
{
    return store_is_usable(journal, error) ? journal->store->cursor_new(journal, waker, error)
                                           : NULL;
}

void journal_cursor_free(JournalCursor *cursor)
{
    if (cursor != NULL)
        cursor->journal->store->cursor_free(cursor);
}

void journal_cursor_seek(JournalCursor *cursor, unsigned partition, int64_t offset)
{
    g_assert(partition < cursor->journal->partitions);
    cursor->journal->store->cursor_seek(cursor, partition, MAX(offset, 0));
}

void journal_cursor_drop(JournalCursor *cursor, unsigned partition)
{
    g_assert(partition < cursor->journal->partitions);
    cursor->journal->store->cursor_drop(cursor, partition);
}

CursorResult journal_cursor_next(JournalCursor *cursor, JournalEntry *entry)
{
    return store_is_usable(cursor->journal, NULL)
               ? cursor->journal->store->cursor_next(cursor, entry)
               : CURSOR_IDLE;
}

JournalClaim *journal_claim(Journal *journal, Role role, Waker *waker, GError **error)
{
    return store_is_usable(journal, error) ? journal->store->claim(journal, role, waker, error)
                                           : NULL;
}

bool journal_count_claims(Journal *journal, Role role, unsigned *count, GError **error)
{
    return store_is_usable(journal, error) &&
           journal->store->count_claims(journal, role, count, error);
}

void journal_claim_free(JournalClaim *claim)
{
    if (claim != NULL)
        claim->journal->store->claim_free(claim);
}

bool journal_claim_holds(JournalClaim *claim, unsigned partition)
{
    return partition < claim->journal->partitions &&
           (claim->held == NULL || claim->held[partition]);
}
