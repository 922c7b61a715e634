#include "cachetail/journal/batch.h"

#include "cachetail/base/key_set.h"
#include "cachetail/base/message.h"

/* A key's tag is its mapping's quark times TAGS_PER_MAPPING, plus these flags. Keys with the same
 * tag are packed together. */
enum {
    TAG_HAS_FIELD = 1,
    TAG_DELETED = 2,
    TAGS_PER_MAPPING = 4,
};

struct Batch {
    KeySet keys;
    GPtrArray *sweeps;  /* of Pb__Sweep */
    KeySet sweep_texts; /* each of them packed, without its reason */
    size_t sweep_size;
    GString *scratch;
};

static void free_sweep(void *sweep)
{
    pb__sweep__free_unpacked(sweep, NULL);
}

Batch *batch_new(void)
{
    Batch *batch = g_new0(Batch, 1);
    batch->sweeps = g_ptr_array_new_with_free_func(free_sweep);
    batch->scratch = g_string_new(NULL);
    return batch;
}

void batch_free(Batch *batch)
{
    if (batch == NULL)
        return;
    key_set_clear(&batch->keys);
    g_ptr_array_unref(batch->sweeps);
    key_set_clear(&batch->sweep_texts);
    g_string_free(batch->scratch, true);
    g_free(batch);
}

void batch_seal(Batch *batch)
{
    key_set_seal(&batch->keys);
}

void batch_reset(Batch *batch)
{
    key_set_reset(&batch->keys);
    g_ptr_array_set_size(batch->sweeps, 0);
    key_set_reset(&batch->sweep_texts);
    batch->sweep_size = 0;
}

void batch_add_key(Batch *batch, GQuark mapping, Bytes key, Bytes field)
{
    g_assert(key.len <= RECORD_KEY_LIMIT && field.len <= RECORD_KEY_LIMIT);
    uint32_t tag = TAGS_PER_MAPPING * mapping + (field.data != NULL ? TAG_HAS_FIELD : 0);
    key_set_add_member(&batch->keys, &(KeyMember){key, field, tag});
}

BatchEntry batch_key(const Batch *batch, size_t index)
{
    KeyMember member = key_set_member(&batch->keys, index);
    return (BatchEntry){member.tag / TAGS_PER_MAPPING, member.key,
                        member.tag & TAG_HAS_FIELD ? member.field : NO_FIELD};
}

void batch_mark_deleted(Batch *batch, size_t index)
{
    key_set_retag(&batch->keys, index, key_set_member(&batch->keys, index).tag | TAG_DELETED);
}

void batch_add_sweep(Batch *batch, const Pb__Sweep *sweep)
{
    GString *packed = g_string_truncate(batch->scratch, 0);
    Pb__Sweep unexplained = *sweep;
    unexplained.reason = (char *)protobuf_c_empty_string;
    message_append(packed, &unexplained.base);
    if (key_set_add(&batch->sweep_texts, bytes_of_string(packed)) < batch->sweeps->len)
        return;

    message_append(g_string_truncate(packed, 0), &sweep->base);
    Pb__Sweep *copy = pb__sweep__unpack(NULL, packed->len, (uint8_t *)packed->str);
    g_assert(copy != NULL);
    g_ptr_array_add(batch->sweeps, copy);
    batch->sweep_size += 2 * packed->len + 512; /* a guess at what the unpacked parts take */
}

void batch_add_record(Batch *batch, const Pb__Record *record)
{
    const char *name = NULL;
    GQuark mapping = 0;
    for (RecordKeys keys = {.record = record}; record_next_key(&keys);) {
        if (keys.mapping != name)
            mapping = g_quark_from_string(name = keys.mapping);
        batch_add_key(batch, mapping, keys.key, keys.field);
    }
    for (size_t i = 0; i < record->n_sweeps; i++)
        batch_add_sweep(batch, record->sweeps[i]);
}

bool batch_is_empty(const Batch *batch)
{
    return batch->keys.count == 0 && batch->sweeps->len == 0;
}

size_t batch_count_keys(const Batch *batch)
{
    return batch->keys.count;
}

size_t batch_count_sweeps(const Batch *batch)
{
    return batch->sweeps->len;
}

size_t batch_size(const Batch *batch)
{
    return key_set_text_size(&batch->keys) + 40 * batch->keys.count + batch->sweep_size;
}

/* ---- From a batch to records ---- */

/* Packed messages that are laid end to end read as one message with all their repeated fields, so a
 * record is built as its header and then a piece at a time. */

#define PIECE_OVERHEAD 32 /* tags and lengths around a mapping's keys, or around a sweep */
#define KEY_OVERHEAD 6    /* the lengths of a key and its field */
#define RECENT_TAGS 64

typedef struct {
    const Batch *batch;
    const Pb__Record *header;
    size_t limit;
    GString *records;    /* end to end */
    GArray *entries;     /* of JournalEntry, with lengths only: `records` may still move */
    size_t record_start; /* of the one being built */
    unsigned partition;
    bool is_open;
    GString *text; /* of one piece */
    uint32_t *key_lengths;
    uint32_t *field_lengths;
} Packer;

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

/* Packs the leading keys that share a tag and fit one record. Returns how many they were. */
static size_t pack_piece(Packer *packer, const uint32_t *order, size_t count)
{
    const KeySet *set = &packer->batch->keys;
    KeyMember first = key_set_member(set, order[0]);
    Pb__Keys keys = PB__KEYS__INIT;
    keys.mapping = (char *)g_quark_to_string(first.tag / TAGS_PER_MAPPING);
    keys.deleted = (first.tag & TAG_DELETED) != 0;
    keys.key_lengths = packer->key_lengths;
    keys.field_lengths = packer->field_lengths;
    size_t size = PIECE_OVERHEAD + strlen(keys.mapping);
    make_room(packer, size + first.key.len + first.field.len + KEY_OVERHEAD);

    size_t room = room_left(packer), taken = 0;
    g_string_truncate(packer->text, 0);
    for (; taken < count; taken++) {
        KeyMember member = key_set_member(set, order[taken]);
        size += member.key.len + member.field.len + KEY_OVERHEAD;
        if (taken > 0 && (member.tag != first.tag || size > room))
            break;
        bytes_append(packer->text, member.key);
        bytes_append(packer->text, member.field);
        keys.key_lengths[taken] = member.key.len;
        keys.field_lengths[taken] = member.field.len;
    }
    keys.n_key_lengths = taken;
    keys.n_field_lengths = first.tag & TAG_HAS_FIELD ? taken : 0;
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

/* Gives each key the rank of its tag, by when that first came, and returns how many tags there are.
 * The tags themselves would not do: a quark is as high as the count of all names ever interned. */
static size_t rank_tags(const KeySet *keys, uint32_t *ranks)
{
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL); /* from a tag to its rank */
    /* A cache, which spares nearly every key the table. No tag is 0. */
    uint32_t recent_tags[RECENT_TAGS] = {0}, recent_ranks[RECENT_TAGS] = {0};
    for (size_t i = 0; i < keys->count; i++) {
        uint32_t tag = key_set_member(keys, i).tag, place = tag % RECENT_TAGS;
        if (recent_tags[place] != tag) {
            void *key = GUINT_TO_POINTER(tag);
            if (!g_hash_table_contains(known, key))
                g_hash_table_insert(known, key, GUINT_TO_POINTER(g_hash_table_size(known)));
            recent_tags[place] = tag;
            recent_ranks[place] = GPOINTER_TO_UINT(g_hash_table_lookup(known, key));
        }
        ranks[i] = recent_ranks[place];
    }
    return g_hash_table_size(known);
}

/* Spreads the keys over `partitions` partitions from `base` on. The sweeps go to the first. */
static void pack(Packer *packer, unsigned base, unsigned partitions, bool reach_all)
{
    const KeySet *keys = &packer->batch->keys;
    size_t count = keys->count;
    g_autofree uint32_t *order = g_new0(uint32_t, count + 1);
    g_autofree uint32_t *ranks = g_new(uint32_t, count + 1);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    size_t tags = rank_tags(keys, ranks);
    if (tags > 1)
        g_free(sort(order, count, ranks, tags));
    for (size_t i = 0; i < count; i++)
        ranks[i] = record_partition_of(key_set_at(keys, i), partitions);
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

static PackedRecords *cut(const Batch *batch, const Pb__Record *header, size_t limit, unsigned base,
                          unsigned partitions)
{
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(JournalEntry));
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree uint32_t *lengths = g_new(uint32_t, 2 * batch->keys.count + 1);
    Packer packer = {.batch = batch,
                     .header = header,
                     .limit = limit,
                     .records = g_string_new(NULL),
                     .entries = entries,
                     .text = text,
                     .key_lengths = lengths,
                     .field_lengths = lengths + batch->keys.count};
    pack(&packer, base, partitions,
         header->kind != PB__RECORD__KIND__CHANGES || header->redo != NULL);
    PackedRecords *records = packed_records_new();
    records->entries = g_array_steal(entries, &records->count);
    records->blocks = g_slist_prepend(NULL, g_string_free(packer.records, false));
    const char *next = records->blocks->data;
    for (size_t i = 0; i < records->count; i++) {
        records->entries[i].record.data = (const uint8_t *)next;
        next += records->entries[i].record.len;
    }
    return records;
}

GBytes *batch_pack(const Batch *batch)
{
    Pb__Record header = PB__RECORD__INIT;
    g_autoptr(PackedRecords) records = cut(batch, &header, SIZE_MAX, 0, 1);
    return g_bytes_new(records->blocks->data,
                       records->count > 0 ? records->entries[0].record.len : 0);
}

PackedRecords *batch_cut(const Batch *batch, const Pb__Record *header, unsigned partitions)
{
    return cut(batch, header, JOURNAL_RECORD_LIMIT, 0, partitions);
}

PackedRecords *batch_cut_for(const Batch *batch, const Pb__Record *header, unsigned partition)
{
    return cut(batch, header, JOURNAL_RECORD_LIMIT, partition, 1);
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
