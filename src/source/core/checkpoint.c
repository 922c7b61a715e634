#include "cachetail/source/checkpoint.h"

#include "cachetail/base/error.h"
#include "cachetail/base/message.h"
#include "cachetail/mapping/content.h"
#include "cachetail/mapping/mapping.h"
#include "cachetail/schema/schema.h"

static ProtobufCBinaryData binary(Bytes bytes)
{
    return (ProtobufCBinaryData){bytes.len, (uint8_t *)bytes.data};
}

GBytes *checkpoint_pack(const Checkpoint *checkpoint)
{
    const Anchor *anchor = &checkpoint->anchor;
    GHashTable *prepared = checkpoint->prepared;
    Pb__Checkpoint message = PB__CHECKPOINT__INIT;
    message.position = position_to_pb(checkpoint->position);
    message.tentative = checkpoint->tentative;
    message.seeking = checkpoint->seeking;
    message.unlogged = anchor->unlogged;
    message.catalog_digest = checkpoint->catalog_digest;
    if (anchor->file != NULL) {
        message.anchor_file = anchor->file;
        message.anchor_offset = anchor->offset;
        message.anchor_head = binary(bytes_of(anchor->head, anchor->head_len));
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

Checkpoint *checkpoint_unpack(GBytes *stored)
{
    Bytes bytes = stored != NULL ? bytes_of_block(stored) : (Bytes){0};
    Pb__Checkpoint *message = pb__checkpoint__unpack(NULL, bytes.len, bytes.data);
    if (message == NULL || message->position == NULL) {
        pb__checkpoint__free_unpacked(message, NULL);
        return NULL;
    }
    g_autoptr(Checkpoint) checkpoint = g_new(Checkpoint, 1);
    *checkpoint = (Checkpoint){.position = position_from_pb(message->position, NULL),
                               .anchor.unlogged = message->unlogged,
                               .tentative = message->tentative,
                               .seeking = message->seeking,
                               .prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                                 (GDestroyNotify)g_bytes_unref),
                               .catalog_digest = g_strdup(message->catalog_digest)};
    if (*message->anchor_file != '\0' && message->anchor_head.len > 0)
        anchor_set(&checkpoint->anchor, message->anchor_file, message->anchor_offset,
                   bytes_of(message->anchor_head.data, message->anchor_head.len));
    for (size_t i = 0; i < message->n_prepared; i++) {
        const Pb__Prepared *item = message->prepared[i];
        g_hash_table_insert(checkpoint->prepared, g_strdup(item->xid),
                            g_bytes_new(item->record.data, item->record.len));
    }
    pb__checkpoint__free_unpacked(message, NULL);
    return checkpoint->position != NULL ? g_steal_pointer(&checkpoint) : NULL;
}

void checkpoint_free(Checkpoint *checkpoint)
{
    if (checkpoint == NULL)
        return;
    position_free(checkpoint->position);
    anchor_clear(&checkpoint->anchor);
    g_hash_table_unref(checkpoint->prepared);
    g_free(checkpoint->catalog_digest);
    g_free(checkpoint);
}

static bool checkpoint_covers(const Checkpoint *checkpoint, const Position *position)
{
    return checkpoint->seeking ? position_covers(checkpoint->position, position)
                               : position_reached(checkpoint->position, position);
}

Pb__Catalog *catalog_unpack_mappings(GBytes *stored)
{
    if (stored == NULL)
        return NULL;
    Bytes bytes = schema_skip_tables(stored);
    return pb__catalog__unpack(NULL, bytes.len, bytes.data);
}

const Pb__MappingState *catalog_find_mapping(const Pb__Catalog *catalog, const char *name)
{
    for (size_t i = 0; catalog != NULL && i < catalog->n_mappings; i++)
        if (g_str_equal(catalog->mappings[i]->name, name))
            return catalog->mappings[i];
    return NULL;
}

/* An older release stored only the outline, or just the name. */
static bool describes(const Pb__MappingState *state, const Mapping *mapping)
{
    if (*state->fingerprint != '\0')
        return g_str_equal(state->fingerprint, mapping_fingerprint(mapping));
    g_autofree char *outline = mapping_outline(mapping);
    return *state->outline == '\0' || g_str_equal(state->outline, outline);
}

bool catalog_follows(const Pb__Catalog *catalog, const Mapping *mapping, GError **error)
{
    const Pb__MappingState *state = catalog_find_mapping(catalog, mapping->name);
    return (state != NULL && describes(state, mapping)) ||
           error_fail(error,
                      "`cachetail run` has not loaded mapping \"%s\" as %s has it now; reload or "
                      "start the service",
                      mapping->name, mapping->file);
}

bool catalog_is_complete(const Pb__Catalog *catalog, const Mapping *mapping, GError **error)
{
    if (!catalog_follows(catalog, mapping, error))
        return false;
    const char *backlog = catalog_find_mapping(catalog, mapping->name)->backlog;
    return *backlog == '\0' ||
           error_fail(error,
                      "keys of mapping \"%s\" may be stale, since rows changed and %s; they "
                      "are swept once that is fixed (see `cachetail check`)",
                      mapping->name, backlog);
}

bool checkpoint_has_reached(const Checkpoint *checkpoint, const Position *target,
                            const Position *end, GError **error)
{
    if (checkpoint == NULL)
        return error_fail(error, "the tail has no checkpoint yet; is `cachetail run` running?");
    /* A later end serves as well, and is the only one left after a reset or a failover. */
    if (!checkpoint->tentative &&
        (checkpoint_covers(checkpoint, target) || checkpoint_covers(checkpoint, end)))
        return true;
    if (!g_str_equal(checkpoint->position->server, end->server))
        return error_fail(error, "the tail is not on the server that mysql.host leads to; it must "
                                 "be running, and only one candidate may take writes");
    g_autofree char *have = position_format(checkpoint->position), *want = position_format(target);
    return error_fail(error,
                      "the tail is at %s, and the binlog ends at %s; `cachetail status` shows "
                      "whether it is running",
                      have, want);
}

bool checkpoint_goes_on(const Checkpoint *checkpoint, const HistoryFacts *history, GError **error)
{
    if (history->fault != NULL) /* never an ERROR_CONFIG: a switchover may be under way */
        return error_fail(error, "%s", history->fault->message);
    /* A checkpoint from before a reset can look as if it were far ahead. */
    g_autofree char *lost = history_find_loss(history, checkpoint->position, &checkpoint->anchor);
    if (lost != NULL)
        return error_fail(error, "the tail has yet to notice that %s", lost);
    return true;
}

bool checkpoint_is_complete(const Checkpoint *checkpoint, const HistoryFacts *history,
                            GBytes *catalog, const Config *config, const char *mapping,
                            GError **error)
{
    if (!checkpoint_goes_on(checkpoint, history, error))
        return false;
    /* The catalog is stored before its checkpoint, and after the sweeps that end a backlog. */
    Pb__Catalog *stored = catalog_unpack_mappings(catalog);
    const Mapping *wanted = mapping != NULL ? config_find_mapping(config, mapping, NULL) : NULL;
    bool is_complete = true;
    for (unsigned i = 0; is_complete && i < config->mappings->len; i++) {
        const Mapping *each = config->mappings->pdata[i];
        if (wanted == NULL || mappings_share_a_key(wanted, each))
            is_complete = catalog_is_complete(stored, each, error);
    }
    pb__catalog__free_unpacked(stored, NULL);
    return is_complete;
}
