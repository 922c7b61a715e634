/* From a batch to records. Packed messages that are laid end to end read as one message with all
 * their repeated fields, so a record is built as its header and then a piece at a time. */
#include "batch_private.h"
#include "hash.h"

#define PIECE_OVERHEAD 32 /* tags and lengths around a mapping's keys, or around a sweep */
#define KEY_OVERHEAD 6    /* the lengths of a key and its field */

typedef struct {
    const Batch *batch;
    const Pb__Record *header;
    size_t limit;
    GString *records;    /* end to end */
    GArray *entries;     /* of JournalEntry, with lengths only: `records` may still move */
    size_t record_start; /* of the one being built */
    unsigned partition;
    bool is_open;
    GString *text;     /* of one piece */
    uint32_t *lengths; /* of one piece's keys, and from key_count on, of its fields */
} Packer;

static Packer packer_start(const Batch *batch, const Pb__Record *header, size_t limit)
{
    return (Packer){.batch = batch,
                    .header = header,
                    .limit = limit,
                    .records = g_string_new(NULL),
                    .entries = g_array_new(false, false, sizeof(JournalEntry)),
                    .text = g_string_new(NULL),
                    .lengths = g_new(uint32_t, 2 * batch->key_count)};
}

static void packer_clear(Packer *packer)
{
    g_string_free(packer->records, true);
    g_array_unref(packer->entries);
    g_string_free(packer->text, true);
    g_free(packer->lengths);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Packer, packer_clear)

static void close_record(Packer *packer)
{
    JournalEntry entry = {.partition = packer->partition,
                          .record.len = packer->records->len - packer->record_start};
    if (packer->is_open)
        g_array_append_val(packer->entries, entry);
    packer->is_open = false;
}

static size_t room_left(const Packer *packer)
{
    return packer->limit - MIN(packer->records->len - packer->record_start, packer->limit);
}

static void make_room(Packer *packer, size_t size)
{
    if (packer->is_open && room_left(packer) >= size)
        return;
    close_record(packer);
    packer->is_open = true;
    packer->record_start = packer->records->len;
    message_append(packer->records, &packer->header->base);
}

static void pack_sweeps(Packer *packer)
{
    for (guint i = 0; i < packer->batch->sweeps->len; i++) {
        Pb__Sweep *sweep = packer->batch->sweeps->pdata[i];
        Pb__Record piece = PB__RECORD__INIT;
        piece.n_sweeps = 1;
        piece.sweeps = &sweep;
        make_room(packer, pb__sweep__get_packed_size(sweep) + PIECE_OVERHEAD);
        message_append(packer->records, &piece.base);
    }
}

/* Packs the leading keys that share a group and fit one record. Returns how many they were. */
static size_t pack_piece(Packer *packer, const uint32_t *order, size_t count)
{
    const Batch *batch = packer->batch;
    const BatchKey *first = &batch->keys[order[0]];
    Pb__Keys keys = PB__KEYS__INIT;
    keys.mapping = (char *)g_quark_to_string(first->group / GROUPS_PER_MAPPING);
    keys.deleted = (first->group & GROUP_DELETED) != 0;
    keys.key_lengths = packer->lengths;
    keys.field_lengths = packer->lengths + batch->key_count;
    size_t size = PIECE_OVERHEAD + strlen(keys.mapping);
    make_room(packer, size + first->key_length + first->field_length + KEY_OVERHEAD);

    size_t room = room_left(packer), taken = 0;
    g_string_truncate(packer->text, 0);
    for (; taken < count; taken++) {
        const BatchKey *key = &batch->keys[order[taken]];
        size_t length = key->key_length + key->field_length;
        size += length + KEY_OVERHEAD;
        if (taken > 0 && (key->group != first->group || size > room))
            break;
        bytes_append(packer->text, bytes_of(batch->text->str + key->start, length));
        keys.key_lengths[taken] = key->key_length;
        keys.field_lengths[taken] = key->field_length;
    }
    keys.n_key_lengths = taken;
    keys.n_field_lengths = first->group & GROUP_HAS_FIELD ? taken : 0;
    keys.text = (ProtobufCBinaryData){packer->text->len, (uint8_t *)packer->text->str};

    Pb__Record piece = PB__RECORD__INIT;
    piece.n_keys = 1;
    piece.keys = &(Pb__Keys *){&keys};
    message_append(packer->records, &piece.base);
    return taken;
}

/* A stable counting sort of `order` by ranks[order[i]]. Returns where each rank ends. */
static size_t *sort(uint32_t *order, size_t count, const uint32_t *ranks, size_t rank_count)
{
    size_t *ends = g_new0(size_t, rank_count + 1);
    for (size_t i = 0; i < count; i++)
        ends[ranks[i] + 1]++;
    for (size_t rank = 1; rank < rank_count; rank++)
        ends[rank] += ends[rank - 1];
    g_autofree uint32_t *before = g_memdup2(order, count * sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[ends[ranks[before[i]]]++] = before[i];
    return ends;
}

/* Spreads the keys over `partitions` partitions from `base` on. The sweeps go to the first. */
static void pack(Packer *packer, unsigned base, unsigned partitions, bool reach_all)
{
    const Batch *batch = packer->batch;
    size_t count = batch->key_count;
    g_autofree uint32_t *order = g_new(uint32_t, count + 1);
    g_autofree uint32_t *ranks = g_new(uint32_t, count + 1);
    uint32_t last_group = 0;
    for (size_t i = 0; i < count; i++) {
        order[i] = i;
        ranks[i] = batch->keys[i].group;
        last_group = MAX(last_group, ranks[i]);
    }
    g_free(sort(order, count, ranks, last_group + 1));
    for (size_t i = 0; i < count; i++)
        ranks[i] = hash_partition(batch->keys[i].hash, partitions);
    g_autofree size_t *ends = sort(order, count, ranks, partitions);

    size_t done = 0;
    for (unsigned i = 0; i < partitions; i++) {
        packer->partition = base + i;
        if (reach_all)
            make_room(packer, 0);
        while (done < ends[i])
            done += pack_piece(packer, order + done, ends[i] - done);
        if (i == 0)
            pack_sweeps(packer);
        close_record(packer);
    }
}

static PackedRecords *cut(const Batch *batch, const Pb__Record *header, unsigned base,
                          unsigned partitions)
{
    g_auto(Packer) packer = packer_start(batch, header, JOURNAL_RECORD_LIMIT);
    pack(&packer, base, partitions,
         header->kind != PB__RECORD__KIND__CHANGES || header->redo != NULL);
    PackedRecords *records = packed_records_new();
    records->entries = g_array_steal(packer.entries, &records->count);
    records->blocks = g_slist_prepend(NULL, g_string_free(packer.records, false));
    packer.records = g_string_new(NULL);
    const char *next = records->blocks->data;
    for (size_t i = 0; i < records->count; i++) {
        records->entries[i].record.data = (const uint8_t *)next;
        next += records->entries[i].record.len;
    }
    return records;
}

PackedRecords *batch_cut(const Batch *batch, const Pb__Record *header, unsigned partitions)
{
    return cut(batch, header, 0, partitions);
}

PackedRecords *batch_cut_for(const Batch *batch, const Pb__Record *header, unsigned partition)
{
    return cut(batch, header, partition, 1);
}

PackedRecords *packed_records_new(void)
{
    return g_new0(PackedRecords, 1);
}

void packed_records_add(PackedRecords *records, unsigned partition, const Pb__Record *record)
{
    size_t size = pb__record__get_packed_size(record);
    uint8_t *block = g_malloc(size + 1);
    pb__record__pack(record, block);
    records->blocks = g_slist_prepend(records->blocks, block);
    records->entries = g_renew(JournalEntry, records->entries, records->count + 1);
    records->entries[records->count++] =
        (JournalEntry){.partition = partition, .record = bytes_of(block, size)};
}

void packed_records_join(PackedRecords *records, PackedRecords *more)
{
    records->entries = g_renew(JournalEntry, records->entries, records->count + more->count);
    for (size_t i = 0; i < more->count; i++)
        records->entries[records->count++] = more->entries[i];
    records->blocks = g_slist_concat(g_steal_pointer(&more->blocks), records->blocks);
    packed_records_free(more);
}

void packed_records_free(PackedRecords *records)
{
    if (records == NULL)
        return;
    g_free(records->entries);
    g_slist_free_full(records->blocks, g_free);
    g_free(records);
}

unsigned record_partition_of(Bytes key, unsigned partitions)
{
    return hash_partition(hash_bytes(key), partitions);
}

GBytes *batch_pack(const Batch *batch)
{
    Pb__Record header = PB__RECORD__INIT;
    g_auto(Packer) packer = packer_start(batch, &header, SIZE_MAX);
    pack(&packer, 0, 1, false);
    return g_bytes_new(packer.records->str, packer.records->len);
}
