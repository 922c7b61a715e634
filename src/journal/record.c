#include "cachetail/journal/record.h"

#include "cachetail/base/error.h"
#include "cachetail/binlog/position.h"

/* As Kafka's default partitioner does it. */
unsigned record_partition_of(Bytes key, unsigned partitions)
{
    return partitions > 1 ? (bytes_murmur2(key, 0x9747b28c) & INT32_MAX) % partitions : 0;
}

static const char *find_fault_in_keys(const Pb__Keys *keys)
{
    if (keys->n_field_lengths != 0 && keys->n_field_lengths != keys->n_key_lengths)
        return "only some of a mapping's keys have fields";
    uint64_t total = 0;
    for (size_t i = 0; i < keys->n_key_lengths; i++) {
        uint32_t field_length = keys->n_field_lengths != 0 ? keys->field_lengths[i] : 0;
        if (keys->key_lengths[i] > RECORD_KEY_LIMIT || field_length > RECORD_KEY_LIMIT)
            return "a key is longer than 64 KB";
        total += keys->key_lengths[i] + field_length;
    }
    return total == keys->text.len ? NULL : "the lengths of its keys do not add up";
}

static const char *find_fault(const Pb__Record *record)
{
    if (protobuf_c_enum_descriptor_get_value(&pb__record__kind__descriptor, record->kind) == NULL)
        return "its kind is unknown to this release";
    if (record->redo != NULL && (record->redo->from < 0 || record->redo->from > record->redo->to))
        return "its range of offsets is out of order";
    for (size_t i = 0; i < record->n_sweeps; i++)
        if (record->sweeps[i]->key == NULL)
            return "a sweep has no shape";
    const char *fault = NULL;
    for (size_t i = 0; i < record->n_keys && fault == NULL; i++)
        fault = find_fault_in_keys(record->keys[i]);
    return fault;
}

Pb__Record *record_unpack(Bytes bytes, GError **error)
{
    Pb__Record *record = pb__record__unpack(NULL, bytes.len, bytes.data);
    const char *fault = record != NULL ? find_fault(record) : "it is no Protocol Buffers message";
    if (fault == NULL)
        return record;
    record_free(record);
    error_fail(error, "malformed record of %zu bytes: %s", bytes.len, fault);
    return NULL;
}

Pb__Record *record_unpack_for(const char *target, Bytes bytes, GError **error)
{
    Pb__Record *record = record_unpack(bytes, error);
    const char *name = target != NULL ? target : "";
    if (record != NULL && record->only_for != NULL &&
        !g_str_equal(record->only_for->target, name)) {
        int64_t time = record->time;
        record_free(record);
        record = g_new(Pb__Record, 1);
        pb__record__init(record);
        record->time = time;
    }
    for (size_t i = 0; record != NULL && i < record->n_keys; i++)
        record->keys[i]->deleted =
            record->keys[i]->deleted && g_str_equal(record->deleted_in, name);
    return record;
}

void record_free(Pb__Record *record)
{
    pb__record__free_unpacked(record, NULL);
}

bool record_is_empty(const Pb__Record *record)
{
    return record->position == NULL && record->n_keys == 0 && record->n_sweeps == 0 &&
           record->redo == NULL;
}

size_t record_count_keys(const Pb__Record *record)
{
    size_t count = 0;
    for (size_t i = 0; i < record->n_keys; i++)
        count += record->keys[i]->n_key_lengths;
    return count;
}

void record_drop_deleted(Pb__Record *record)
{
    size_t kept = 0;
    for (size_t i = 0; i < record->n_keys; i++) {
        if (record->keys[i]->deleted)
            protobuf_c_message_free_unpacked(&record->keys[i]->base, NULL);
        else
            record->keys[kept++] = record->keys[i];
    }
    record->n_keys = kept;
}

static Bytes take(RecordKeys *keys, const Pb__Keys *group, size_t length)
{
    if (length == 0)
        return bytes_of_text(""); /* the text may be NULL, which would read as NO_FIELD */
    keys->next_byte += length;
    return bytes_of(group->text.data + keys->next_byte - length, length);
}

bool record_next_key(RecordKeys *keys)
{
    for (; keys->group < keys->record->n_keys; keys->group++) {
        const Pb__Keys *group = keys->record->keys[keys->group];
        if (keys->next_key < group->n_key_lengths) {
            size_t index = keys->next_key++;
            keys->mapping = group->mapping;
            keys->key = take(keys, group, group->key_lengths[index]);
            keys->field = group->n_field_lengths != 0
                              ? take(keys, group, group->field_lengths[index])
                              : NO_FIELD;
            return true;
        }
        keys->next_key = keys->next_byte = 0;
    }
    return false;
}
