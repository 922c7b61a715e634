#include "batch_private.h"
#include "hash.h"

#define FEWEST_SLOTS 256

/* Rows can be crafted so that their keys collide. Past this many probes a key is taken to be new:
 * a duplicate is harmless, and quadratic time is not. Honest keys come nowhere near. */
#define MOST_PROBES 200

/* The rest of a slot has the top of the key's hash, which spares most probes a cache miss. */
#define INDEX_MASK ((UINT32_C(1) << 26) - 1)

static void free_string(void *string)
{
    g_string_free(string, true);
}

static void free_sweep(void *sweep)
{
    pb__sweep__free_unpacked(sweep, NULL);
}

static guint hash_string(const void *string)
{
    return hash_bytes(bytes_of_string(string));
}

static gboolean equal_strings(const void *a, const void *b)
{
    return bytes_equal(bytes_of_string(a), bytes_of_string(b));
}

Batch *batch_new(void)
{
    Batch *batch = g_new(Batch, 1);
    *batch = (Batch){
        .text = g_string_new(NULL),
        .keys = g_new(BatchKey, FEWEST_SLOTS / 2),
        .key_room = FEWEST_SLOTS / 2,
        .slots = g_new0(uint32_t, FEWEST_SLOTS),
        .slot_count = FEWEST_SLOTS,
        .sweeps = g_ptr_array_new_with_free_func(free_sweep),
        .sweep_set = g_hash_table_new_full(hash_string, equal_strings, free_string, NULL),
        .packed_sweep = g_string_new(NULL),
    };
    return batch;
}

void batch_free(Batch *batch)
{
    if (batch == NULL)
        return;
    free_string(batch->text);
    g_free(batch->keys);
    g_free(batch->slots);
    g_ptr_array_unref(batch->sweeps);
    g_hash_table_unref(batch->sweep_set);
    free_string(batch->packed_sweep);
    g_free(batch);
}

static void clear_slots(Batch *batch, size_t count)
{
    batch->slot_count = count;
    memset(batch->slots, 0, count * sizeof *batch->slots);
}

void batch_seal(Batch *batch)
{
    batch->sealed = batch->key_count;
    clear_slots(batch, FEWEST_SLOTS);
}

void batch_reset(Batch *batch)
{
    g_string_truncate(batch->text, 0);
    batch->key_count = 0;
    batch_seal(batch);
    g_ptr_array_set_size(batch->sweeps, 0);
    g_hash_table_remove_all(batch->sweep_set);
    batch->sweep_size = 0;
}

static bool same_key(const Batch *batch, const BatchKey *a, const BatchKey *b)
{
    const char *text = batch->text->str;
    return a->hash == b->hash && a->group == b->group && a->key_length == b->key_length &&
           a->field_length == b->field_length &&
           memcmp(text + a->start, text + b->start, a->key_length + a->field_length) == 0;
}

/* Enters keys[index] in the set. False if it was there. */
static inline bool enter(Batch *batch, size_t index)
{
    const BatchKey *key = &batch->keys[index];
    uint32_t hash = key->hash + key->group * 0x9e3779b1;
    if (key->field_length > 0)
        hash += 31 * hash_bytes(bytes_of(batch->text->str + key->start + key->key_length,
                                         key->field_length));
    uint32_t tag = hash & ~INDEX_MASK;
    for (unsigned probe = 0; probe < MOST_PROBES; probe++) {
        uint32_t *slot = &batch->slots[(hash + probe) & (batch->slot_count - 1)];
        if (*slot == 0) {
            *slot = tag | (index + 1);
            break;
        }
        if ((*slot & ~INDEX_MASK) == tag &&
            same_key(batch, key, &batch->keys[(*slot & INDEX_MASK) - 1]))
            return false;
    }
    return true;
}

/* The set starts small after every reset, which keeps resets cheap and small batches in cache. */
static void grow(Batch *batch)
{
    if (batch->key_count == batch->key_room) {
        batch->key_room *= 2;
        batch->keys = g_renew(BatchKey, batch->keys, batch->key_room);
        batch->slots = g_renew(uint32_t, batch->slots, 2 * batch->key_room);
    }
    clear_slots(batch, MIN(8 * batch->slot_count, 2 * batch->key_room));
    for (size_t i = batch->sealed; i < batch->key_count; i++)
        enter(batch, i);
}

void batch_add_key(Batch *batch, GQuark mapping, Bytes key, Bytes field)
{
    g_assert(key.len <= RECORD_KEY_LIMIT && field.len <= RECORD_KEY_LIMIT);
    if (batch->key_count == batch->key_room ||
        2 * (batch->key_count - batch->sealed) == batch->slot_count)
        grow(batch);
    size_t start = batch->text->len;
    uint32_t group = GROUPS_PER_MAPPING * mapping + (field.data != NULL ? GROUP_HAS_FIELD : 0);
    batch->keys[batch->key_count] = (BatchKey){hash_bytes(key), group, start, key.len, field.len};
    bytes_append(batch->text, key);
    if (field.data != NULL)
        bytes_append(batch->text, field);
    if (enter(batch, batch->key_count))
        batch->key_count++;
    else
        g_string_truncate(batch->text, start);
}

BatchEntry batch_key(const Batch *batch, size_t index)
{
    const BatchKey *key = &batch->keys[index];
    const char *text = batch->text->str + key->start;
    return (BatchEntry){key->group / GROUPS_PER_MAPPING, bytes_of(text, key->key_length),
                        key->group & GROUP_HAS_FIELD
                            ? bytes_of(text + key->key_length, key->field_length)
                            : NO_FIELD};
}

void batch_mark_deleted(Batch *batch, size_t index)
{
    g_assert(index < batch->sealed);
    batch->keys[index].group |= GROUP_DELETED;
}

void batch_add_sweep(Batch *batch, const Pb__Sweep *sweep)
{
    GString *packed = g_string_truncate(batch->packed_sweep, 0);
    Pb__Sweep unexplained = *sweep;
    unexplained.reason = (char *)protobuf_c_empty_string;
    message_append(packed, &unexplained.base);
    if (g_hash_table_contains(batch->sweep_set, packed))
        return;
    g_hash_table_add(batch->sweep_set, g_string_new_len(packed->str, packed->len));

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
    return batch->key_count == 0 && batch->sweeps->len == 0;
}

size_t batch_count_keys(const Batch *batch)
{
    return batch->key_count;
}

size_t batch_count_sweeps(const Batch *batch)
{
    return batch->sweeps->len;
}

size_t batch_size(const Batch *batch)
{
    return batch->text->len + 40 * batch->key_count + batch->sweep_size;
}
