/* What is the same for both stores. */
#include "store.h"

#include "cachetail/base/log.h"
#include "cachetail/journal/publish.h"

#include <zstd.h>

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

bool journal_check_copies(const Config *config, GError **error)
{
    const Store *store = store_for(config);
    return store->check_copies == NULL || store->check_copies(config, error);
}

void journal_close(Journal *journal)
{
    if (journal == NULL)
        return;
    journal_interrupt(journal);
    journal->store->close(journal);
    pb__origin__free_unpacked(journal->origin, NULL);
    g_free(journal->target);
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

const char *journal_target(const Journal *journal)
{
    return journal->target;
}

const Pb__Origin *journal_origin(const Journal *journal)
{
    return journal->origin;
}

unsigned journal_partitions(const Journal *journal)
{
    return journal->partitions;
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
            return error_set(error, ERROR_TOO_LARGE,
                             "a record has %zu bytes, and the journal takes at most %d",
                             entries[i].record.len, JOURNAL_RECORD_LIMIT);
    }
    return store_is_usable(journal, error) &&
           (count == 0 || journal->store->append(journal, entries, count, error));
}

bool batch_publish(const Batch *batch, Journal *journal, Pb__Record header, GError **error)
{
    header.deleted_in = journal->target;
    g_autoptr(PackedRecords) records = batch_cut(batch, &header, journal_partitions(journal));
    return journal_append(journal, records->entries, records->count, error);
}

bool records_publish(PackedRecords *records, Journal *journal, GError **error)
{
    packed_records_address(records, journal->target);
    return journal_append(journal, records->entries, records->count, error);
}

bool journal_bounds(Journal *journal, unsigned partition, unsigned count, Stretch *kept,
                    GError **error)
{
    return has_partition(journal, partition + count - 1, error) &&
           store_is_usable(journal, error) &&
           journal->store->bounds(journal, partition, count, kept, error);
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

/* ---- Key-value tables ---- */

/* Both stores keep a value as it is, or as a Zstandard frame. */

#define COMPRESS_ABOVE 16384
/* With its name and Kafka's framing, under a broker's default limit. */
#define STORED_LIMIT 999000
#define VALUE_LIMIT (256 << 20)

static bool is_frame(Bytes value)
{
    return store_has_prefix(value, bytes_of_text("\x28\xb5\x2f\xfd"));
}

/* A value that merely looks like a frame is compressed too, so that no frame is ambiguous. */
static bool encode(KvItem *item, GPtrArray *buffers, GError **error)
{
    Bytes value = item->value;
    if ((value.len > COMPRESS_ABOVE || is_frame(value)) && value.len <= VALUE_LIMIT) {
        size_t room = ZSTD_compressBound(value.len);
        void *frame = g_malloc(room);
        g_ptr_array_add(buffers, frame);
        size_t size = ZSTD_compress(frame, room, value.data, value.len, 1);
        if (ZSTD_isError(size))
            return error_fail(error, "cannot compress a value: %s", ZSTD_getErrorName(size));
        item->value = bytes_of(frame, size);
    }
    if (item->name.len + item->value.len <= STORED_LIMIT)
        return true;
    g_autofree char *name = bytes_printable(bytes_of(item->name.data, MIN(item->name.len, 100)));
    return error_set(error, ERROR_TOO_LARGE,
                     "\"%s\" needs %zu bytes in the journal, which takes at most %d", name,
                     item->name.len + item->value.len, STORED_LIMIT);
}

bool journal_put(Journal *journal, KvTable table, const KvItem *items, size_t count, GError **error)
{
    g_assert(journal->access != JOURNAL_READ);
    g_autofree KvItem *stored = g_memdup2(items, count * sizeof *items);
    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < count; i++)
        if (!encode(&stored[i], buffers, error))
            return false;
    return store_is_usable(journal, error) &&
           (count == 0 || journal->store->put(journal, table, stored, count, error));
}

KvItem *store_item_new(Bytes name, Bytes value)
{
    KvItem *item = g_atomic_rc_box_alloc(sizeof *item + name.len + value.len);
    uint8_t *text = (uint8_t *)(item + 1);
    if (name.len > 0)
        memcpy(text, name.data, name.len);
    if (value.len > 0)
        memcpy(text + name.len, value.data, value.len);
    *item = (KvItem){bytes_of(text, name.len), bytes_of(text + name.len, value.len)};
    return item;
}

/* A frame that is damaged stays as it is, and its reader finds it malformed. */
static void decode(KvItem **item)
{
    Bytes frame = (*item)->value;
    if (!is_frame(frame))
        return;
    unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.len);
    if (size > VALUE_LIMIT) /* as are its codes for an error, and for a size that is not known */
        return;
    g_autofree void *value = g_malloc(size + 1);
    if (ZSTD_decompress(value, size, frame.data, frame.len) != size)
        return;
    KvItem *decoded = store_item_new((*item)->name, bytes_of(value, size));
    g_atomic_rc_box_release(*item);
    *item = decoded;
}

GPtrArray *journal_select(Journal *journal, KvTable table, Bytes prefix, GError **error)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new_with_free_func(g_atomic_rc_box_release);
    if (!store_is_usable(journal, error) ||
        !journal->store->select(journal, table, prefix, items, error))
        return NULL;
    for (guint i = 0; i < items->len; i++)
        decode((KvItem **)&items->pdata[i]);
    return g_steal_pointer(&items);
}

bool journal_get(Journal *journal, const char *name, GBytes **value, GError **error)
{
    g_autoptr(GPtrArray) items = journal_select(journal, KV_STATE, bytes_of_text(name), error);
    if (items == NULL)
        return false;
    *value = NULL;
    for (guint i = 0; i < items->len; i++) {
        const KvItem *item = items->pdata[i];
        if (item->name.len == strlen(name))
            *value = g_bytes_new(item->value.data, item->value.len);
    }
    return true;
}
