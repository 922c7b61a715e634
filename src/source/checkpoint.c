#include "checkpoint.h"

#include "cachetail/base/error.h"
#include "cachetail/base/log.h"
#include "cachetail/base/message.h"
#include "checkpoint.pb-c.h"

static ProtobufCBinaryData binary(Bytes bytes)
{
    return (ProtobufCBinaryData){bytes.len, (uint8_t *)bytes.data};
}

char *checkpoint_digest(GBytes *catalog)
{
    return g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, catalog);
}

GBytes *checkpoint_pack(const Place *place, bool tentative, GHashTable *prepared,
                        const char *catalog_digest)
{
    Pb__Checkpoint message = PB__CHECKPOINT__INIT;
    message.position = position_to_pb(place->at);
    message.tentative = tentative;
    message.catalog_digest = (char *)catalog_digest;
    if (place->anchor.file != NULL) {
        message.anchor_file = place->anchor.file;
        message.anchor_offset = place->anchor.offset;
        message.anchor_head = binary(bytes_of(place->anchor.head, place->anchor.head_len));
    }
    g_autofree Pb__Prepared *items = g_new(Pb__Prepared, g_hash_table_size(prepared));
    g_autofree Pb__Prepared **pointers = g_new(Pb__Prepared *, g_hash_table_size(prepared));
    message.prepared = pointers;
    GHashTableIter each;
    g_hash_table_iter_init(&each, prepared);
    for (void *xid, *record; g_hash_table_iter_next(&each, &xid, &record); message.n_prepared++) {
        Pb__Prepared *item = pointers[message.n_prepared] = &items[message.n_prepared];
        pb__prepared__init(item);
        item->xid = xid;
        item->record = binary(bytes_of_block(record));
    }
    GBytes *packed = message_pack(&message.base);
    position_pb_free(message.position);
    return packed;
}

void snapshot_free(Snapshot *snapshot)
{
    if (snapshot == NULL)
        return;
    g_bytes_unref(snapshot->checkpoint);
    g_bytes_unref(snapshot->catalog);
    g_bytes_unref(snapshot->shapes);
    g_free(snapshot);
}

/* The tail does without a value that is too large: it then reads the catalog anew when it starts.
 */
static bool put_if_changed(Journal *journal, const char *name, GBytes *value, GBytes *stored,
                           GError **error)
{
    if (stored != NULL && (stored == value || g_bytes_equal(stored, value)))
        return true;
    g_autoptr(GError) failure = NULL;
    KvItem item = {bytes_of_text(name), bytes_of_block(value)};
    if (journal_put(journal, KV_STATE, &item, 1, &failure))
        return true;
    if (!error_is(failure, ERROR_TOO_LARGE)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    log_error("cannot store the %s: %s", name, failure->message);
    return true;
}

bool snapshot_store(const Snapshot *snapshot, const Snapshot *stored, Journal *journal,
                    GError **error)
{
    static const Snapshot nothing;
    stored = stored != NULL ? stored : &nothing;
    KvItem item = {bytes_of_text("checkpoint"), bytes_of_block(snapshot->checkpoint)};
    return put_if_changed(journal, SHAPES_NAME, snapshot->shapes, stored->shapes, error) &&
           put_if_changed(journal, "catalog", snapshot->catalog, stored->catalog, error) &&
           journal_put(journal, KV_STATE, &item, 1, error);
}

static void unpack(const Pb__Checkpoint *message, Position *position, Checkpoint *checkpoint)
{
    place_jump(&checkpoint->place, position);
    if (*message->anchor_file != '\0' && message->anchor_head.len > 0)
        anchor_set(&checkpoint->place.anchor, message->anchor_file, message->anchor_offset,
                   bytes_of(message->anchor_head.data, message->anchor_head.len));
    checkpoint->tentative = message->tentative;
    checkpoint->catalog_digest = g_strdup(message->catalog_digest);
    for (size_t i = 0; i < message->n_prepared; i++) {
        const Pb__Prepared *item = message->prepared[i];
        g_hash_table_insert(checkpoint->prepared, g_strdup(item->xid),
                            g_bytes_new(item->record.data, item->record.len));
    }
}

bool checkpoint_load(Journal *journal, Checkpoint *checkpoint, GError **error)
{
    g_autoptr(GBytes) stored = NULL;
    if (journal != NULL && !journal_get(journal, "checkpoint", &stored, error))
        return false;
    *checkpoint = (Checkpoint){.prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                                 (GDestroyNotify)g_bytes_unref)};
    if (stored == NULL)
        return true;
    Bytes bytes = bytes_of_block(stored);
    Pb__Checkpoint *message = pb__checkpoint__unpack(NULL, bytes.len, bytes.data);
    Position *position = message != NULL && message->position != NULL
                             ? position_from_pb(message->position, NULL)
                             : NULL;
    checkpoint->damaged = position == NULL;
    if (position != NULL)
        unpack(message, position, checkpoint);
    pb__checkpoint__free_unpacked(message, NULL);
    return true;
}

void checkpoint_clear(Checkpoint *checkpoint)
{
    place_clear(&checkpoint->place);
    g_clear_pointer(&checkpoint->prepared, g_hash_table_unref);
    g_clear_pointer(&checkpoint->catalog_digest, g_free);
}

bool checkpoint_load_catalog(Journal *journal, GBytes **catalog, GError **error)
{
    return journal == NULL || journal_get(journal, "catalog", catalog, error);
}
