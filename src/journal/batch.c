#include "cachetail/journal/batch.h"

#include "cachetail/base/key_set.h"
#include "cachetail/base/message.h"
#include "cachetail/binlog/folding.h"

/* For what packed_records_address() adds. */
#define ADDRESS_ROOM 256

/* A key's tag is its mapping's quark times TAGS_PER_MAPPING, plus these flags and its folding. Keys
 * with the same tag are packed together. */
enum {
    TAG_HAS_FIELD = 1,
    TAG_DELETED = 2,
    TAGS_PER_FOLDING = 4,
    TAGS_PER_MAPPING = TAGS_PER_FOLDING * FOLDING_LIMIT,
};

struct Batch {
    KeySet keys;
    KeySet sweeps;      /* each packed, without its reason */
    GPtrArray *reasons; /* a GBytes for each: a packed sweep with nothing else */
    size_t sweep_size;
    GHashTable *members; /* from a mapping's quark to its Pb__Members; or NULL */
};

static void free_message(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

Batch *batch_new(void)
{
    Batch *batch = g_new0(Batch, 1);
    batch->reasons = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    return batch;
}

void batch_free(Batch *batch)
{
    if (batch == NULL)
        return;
    key_set_clear(&batch->keys);
    g_ptr_array_unref(batch->reasons);
    key_set_clear(&batch->sweeps);
    g_clear_pointer(&batch->members, g_hash_table_unref);
    g_free(batch);
}

void batch_seal(Batch *batch)
{
    key_set_seal(&batch->keys);
    key_set_seal(&batch->sweeps);
}

void batch_reset(Batch *batch)
{
    key_set_reset(&batch->keys);
    g_ptr_array_set_size(batch->reasons, 0);
    key_set_reset(&batch->sweeps);
    batch->sweep_size = 0;
    g_clear_pointer(&batch->members, g_hash_table_unref);
}

void batch_add_key(Batch *batch, GQuark mapping, Bytes key, Bytes field)
{
    batch_add_spellings(batch, mapping, key, field, 0);
}

void batch_add_spellings(Batch *batch, GQuark mapping, Bytes key, Bytes field, unsigned folding)
{
    g_assert(key.len <= RECORD_KEY_LIMIT && field.len <= RECORD_KEY_LIMIT);
    uint32_t tag = TAGS_PER_MAPPING * mapping + TAGS_PER_FOLDING * (folding % FOLDING_LIMIT) +
                   (field.data != NULL ? TAG_HAS_FIELD : 0);
    key_set_add_member(&batch->keys, &(KeyMember){key, field, tag});
}

static Pb__Members *members_of(const Batch *batch, GQuark mapping)
{
    return batch->members != NULL ? g_hash_table_lookup(batch->members, GUINT_TO_POINTER(mapping))
                                  : NULL;
}

void batch_mark_sets(Batch *batch, GQuark mapping, const Pb__Members *members)
{
    if (members == NULL || members_of(batch, mapping) != NULL)
        return;
    if (batch->members == NULL)
        batch->members = g_hash_table_new_full(NULL, NULL, NULL, free_message);
    g_hash_table_insert(batch->members, GUINT_TO_POINTER(mapping), message_copy(&members->base));
}

BatchEntry batch_key(const Batch *batch, size_t index)
{
    KeyMember member = key_set_member(&batch->keys, index);
    return (BatchEntry){member.tag / TAGS_PER_MAPPING, member.key,
                        member.tag & TAG_HAS_FIELD ? member.field : NO_FIELD};
}

void batch_copy_key(Batch *batch, const Batch *from, size_t index)
{
    KeyMember member = key_set_member(&from->keys, index);
    GQuark mapping = member.tag / TAGS_PER_MAPPING;
    key_set_add_member(&batch->keys, &member);
    batch_mark_sets(batch, mapping, members_of(from, mapping));
}

static Bytes join_sweep(const Batch *batch, size_t index, GString *packed)
{
    bytes_append(g_string_truncate(packed, 0), key_set_at(&batch->sweeps, index));
    bytes_append(packed, bytes_of_block(batch->reasons->pdata[index]));
    return bytes_of_string(packed);
}

Pb__Sweep *batch_unpack_sweep(const Batch *batch, size_t index)
{
    g_autoptr(GString) text = g_string_new(NULL);
    Bytes packed = join_sweep(batch, index, text);
    return pb__sweep__unpack(NULL, packed.len, packed.data);
}

void batch_mark_deleted(Batch *batch, size_t index)
{
    key_set_retag(&batch->keys, index, key_set_member(&batch->keys, index).tag | TAG_DELETED);
}

void batch_add_sweep(Batch *batch, const Pb__Sweep *sweep)
{
    g_autoptr(GString) packed = g_string_new(NULL);
    Pb__Sweep unexplained = *sweep;
    unexplained.reason = (char *)protobuf_c_empty_string;
    message_append(packed, &unexplained.base);
    if (key_set_add(&batch->sweeps, bytes_of_string(packed)) < batch->reasons->len)
        return;

    Pb__Sweep explanation = PB__SWEEP__INIT;
    explanation.reason = sweep->reason;
    GBytes *reason = message_pack(&explanation.base);
    g_ptr_array_add(batch->reasons, reason);
    /* A guess at what it takes once it is unpacked. */
    batch->sweep_size += 2 * (packed->len + g_bytes_get_size(reason)) + 512;
}

void batch_add_record(Batch *batch, const Pb__Record *record)
{
    const char *name = NULL;
    GQuark mapping = 0;
    for (RecordKeys keys = {.record = record}; record_next_key(&keys);) {
        if (keys.mapping != name)
            mapping = g_quark_from_string(name = keys.mapping);
        batch_add_spellings(batch, mapping, keys.key, keys.field,
                            record->keys[keys.group]->folding);
        batch_mark_sets(batch, mapping, record->keys[keys.group]->members);
    }
    for (size_t i = 0; i < record->n_sweeps; i++)
        batch_add_sweep(batch, record->sweeps[i]);
}

bool batch_is_empty(const Batch *batch)
{
    return batch->keys.count == 0 && batch->sweeps.count == 0;
}

size_t batch_count_keys(const Batch *batch)
{
    return batch->keys.count;
}

size_t batch_count_sweeps(const Batch *batch)
{
    return batch->sweeps.count;
}

size_t batch_size(const Batch *batch)
{
    return key_set_text_size(&batch->keys) + 40 * batch->keys.count + batch->sweep_size;
}

/* ---- From a batch to records ---- */

/* Packed messages that are laid end to end read as one message with all their repeated fields, so a
 * record is built as its header and then a piece at a time. */

#define PIECE_KEYS 2048
#define PIECE_BYTES 32768

/* Keys with the same tag and partition, by their numbers. Each has a link to the next. */
typedef struct {
    uint32_t count;
    uint32_t first;
    uint32_t last;
} KeyChain;

typedef struct {
    const Batch *batch;
    const Pb__Record *header;
    size_t limit;
    GString **open; /* for each partition, the record that is being built, or NULL */
    PackedRecords *records;
} Packer;

static void take_record(PackedRecords *records, unsigned partition, GString *record)
{
    size_t size = record->len;
    records->entries = g_renew(JournalEntry, records->entries, records->count + 1);
    records->entries[records->count++] =
        (JournalEntry){partition, .record = bytes_of(g_string_free(record, false), size)};
}

static void add_to_record(Packer *packer, unsigned partition, const ProtobufCMessage *piece)
{
    GString **open = &packer->open[partition];
    size_t size = protobuf_c_message_get_packed_size(piece);
    if (*open != NULL && (*open)->len + size > packer->limit)
        take_record(packer->records, partition, g_steal_pointer(open));
    if (*open == NULL)
        message_append(*open = g_string_new(NULL), &packer->header->base);
    protobuf_c_message_pack(piece, (uint8_t *)bytes_extend(*open, size));
}

static void pack_chain(Packer *packer, const KeySet *set, const KeyChain *chain,
                       const uint32_t *links, unsigned partition, GString *text)
{
    uint32_t key_lengths[PIECE_KEYS], field_lengths[PIECE_KEYS];
    uint32_t number = chain->first, tag = key_set_member(set, number).tag;
    Pb__Keys keys = PB__KEYS__INIT;
    keys.mapping = (char *)g_quark_to_string(tag / TAGS_PER_MAPPING);
    keys.deleted = (tag & TAG_DELETED) != 0;
    keys.folding = tag % TAGS_PER_MAPPING / TAGS_PER_FOLDING;
    keys.members = members_of(packer->batch, tag / TAGS_PER_MAPPING);
    keys.key_lengths = key_lengths;
    keys.field_lengths = field_lengths;
    Pb__Record piece = PB__RECORD__INIT;
    piece.n_keys = 1;
    piece.keys = &(Pb__Keys *){&keys};
    for (size_t left = chain->count, count = 0; left > 0; left--, number = links[number]) {
        KeyMember member = key_set_member(set, number);
        bytes_append(text, member.key);
        bytes_append(text, member.field);
        key_lengths[count] = member.key.len;
        field_lengths[count++] = member.field.len;
        if (left == 1 || count == PIECE_KEYS || text->len >= PIECE_BYTES) {
            keys.n_key_lengths = count;
            keys.n_field_lengths = tag & TAG_HAS_FIELD ? count : 0;
            keys.text = (ProtobufCBinaryData){text->len, (uint8_t *)text->str};
            add_to_record(packer, partition, &piece.base);
            g_string_truncate(text, count = 0);
        }
    }
}

/* Spreads the keys over `partitions` partitions from `base` on. */
static void pack_keys(Packer *packer, const KeySet *set, unsigned base, unsigned partitions)
{
    g_autofree uint32_t *links = g_new0(uint32_t, set->count);
    /* Each tag has a chain for each partition. The list has them in the order of their first keys.
     */
    g_autoptr(GHashTable) by_tag = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t i = 0; i < set->count; i++) {
        KeyMember member = key_set_member(set, i);
        KeyChain *chains = g_hash_table_lookup(by_tag, GUINT_TO_POINTER(member.tag));
        if (chains == NULL) {
            chains = g_new0(KeyChain, partitions);
            g_hash_table_insert(by_tag, GUINT_TO_POINTER(member.tag), chains);
            g_ptr_array_add(list, chains);
        }
        KeyChain *chain = &chains[record_partition_of(member.key, partitions)];
        *(chain->count++ == 0 ? &chain->first : &links[chain->last]) = i;
        chain->last = i;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint tag = 0; tag < list->len; tag++) {
        const KeyChain *chains = list->pdata[tag];
        for (unsigned i = 0; i < partitions; i++)
            if (chains[i].count > 0)
                pack_chain(packer, set, &chains[i], links, base + i, text);
    }
}

static void pack_sweeps(Packer *packer, unsigned partition)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < packer->batch->sweeps.count; i++) {
        Bytes sweep = join_sweep(packer->batch, i, text);
        Pb__PackedSweeps piece = PB__PACKED_SWEEPS__INIT;
        piece.n_sweeps = 1;
        piece.sweeps = &(ProtobufCBinaryData){sweep.len, (uint8_t *)sweep.data};
        add_to_record(packer, partition, &piece.base);
    }
}

/* The sweeps go to the first of the partitions. */
static void cut(const Batch *batch, const Pb__Record *header, size_t limit, unsigned base,
                unsigned partitions, PackedRecords *records)
{
    g_autofree GString **open = g_new0(GString *, base + partitions);
    Packer packer = {batch, header, limit, open, records};
    pack_keys(&packer, &batch->keys, base, partitions);
    pack_sweeps(&packer, base);
    for (unsigned i = base; i < base + partitions; i++) {
        if (open[i] != NULL)
            take_record(records, i, open[i]);
        else if (header->kind != PB__RECORD__KIND__CHANGES || header->redo != NULL)
            packed_records_add(records, i, header);
    }
}

GBytes *batch_pack(const Batch *batch)
{
    g_autoptr(PackedRecords) records = packed_records_new();
    cut(batch, &(Pb__Record)PB__RECORD__INIT, SIZE_MAX, 0, 1, records);
    Bytes packed = records->count > 0 ? records->entries[0].record : bytes_of_text("");
    return g_bytes_new(packed.data, packed.len);
}

PackedRecords *batch_cut(const Batch *batch, const Pb__Record *header, unsigned partitions)
{
    PackedRecords *records = packed_records_new();
    cut(batch, header, JOURNAL_RECORD_LIMIT - ADDRESS_ROOM, 0, partitions, records);
    return records;
}

void batch_cut_for(const Batch *batch, const Pb__Record *header, unsigned partition,
                   PackedRecords *records)
{
    cut(batch, header, JOURNAL_RECORD_LIMIT - ADDRESS_ROOM, partition, 1, records);
}

PackedRecords *packed_records_new(void)
{
    return g_new0(PackedRecords, 1);
}

void packed_records_add(PackedRecords *records, unsigned partition, const Pb__Record *record)
{
    GString *packed = g_string_new(NULL);
    message_append(packed, &record->base);
    take_record(records, partition, packed);
}

/* Messages that follow each other read as one. */
void packed_records_address(PackedRecords *records, const char *target)
{
    Pb__Addressee addressee = PB__ADDRESSEE__INIT;
    addressee.target = (char *)target;
    Pb__Record piece = PB__RECORD__INIT;
    piece.only_for = &addressee;
    for (JournalEntry *entry = records->entries; entry < records->entries + records->count;
         entry++) {
        GString *packed = g_string_new(NULL);
        bytes_append(packed, entry->record);
        message_append(packed, &piece.base);
        g_free((void *)entry->record.data);
        entry->record.len = packed->len;
        entry->record.data = (uint8_t *)g_string_free(packed, FALSE);
    }
}

void packed_records_free(PackedRecords *records)
{
    if (records == NULL)
        return;
    for (size_t i = 0; i < records->count; i++)
        g_free((void *)records->entries[i].record.data);
    g_free(records->entries);
    g_free(records);
}
