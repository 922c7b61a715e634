#include "cachetail/journal/letter.h"

static Bytes text_of(const char *text)
{
    return bytes_of_text(text != NULL ? text : "");
}

/* With a NUL after it. */
static Bytes copy_to(uint8_t **next, Bytes bytes)
{
    Bytes copy = bytes_of(*next, bytes.len);
    if (bytes.len > 0)
        memcpy(*next, bytes.data, bytes.len);
    (*next)[bytes.len] = '\0';
    *next += bytes.len + 1;
    return copy;
}

Letter *letter_copy(const Letter *letter)
{
    Bytes parts[] = {text_of(letter->error), text_of(letter->mapping), text_of(letter->node),
                     letter->key, letter->field};
    size_t size = sizeof(Letter);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        size += parts[i].len + 1;
    Letter *copy = g_malloc(size);
    *copy = *letter;
    uint8_t *next = (uint8_t *)(copy + 1);
    copy->error = (const char *)copy_to(&next, parts[0]).data;
    copy->mapping = (const char *)copy_to(&next, parts[1]).data;
    copy->node = (const char *)copy_to(&next, parts[2]).data;
    copy->key = copy_to(&next, letter->key);
    if (letter->field.data != NULL)
        copy->field = copy_to(&next, letter->field);
    return copy;
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_bytes(Bytes a, Bytes b)
{
    return a.len != b.len || a.len == 0 ? compare_numbers((int64_t)a.len, (int64_t)b.len)
                                        : memcmp(a.data, b.data, a.len);
}

static int compare_letters(const void *left, const void *right, G_GNUC_UNUSED void *data)
{
    const Letter *a = left;
    const Letter *b = right;
    if (a->partition != b->partition)
        return compare_numbers(a->partition, b->partition);
    if (a->kind != b->kind)
        return compare_numbers(a->kind, b->kind);
    if (a->kind == LETTER_MALFORMED)
        return compare_numbers(a->offset, b->offset);
    if (a->kind == LETTER_RANGE) {
        int order = compare_bytes(text_of(a->node), text_of(b->node));
        return order != 0 ? order : compare_bytes(text_of(a->mapping), text_of(b->mapping));
    }
    int order = compare_bytes(a->key, b->key);
    if (order == 0)
        order = compare_numbers(a->field.data != NULL, b->field.data != NULL);
    return order != 0 ? order : compare_bytes(a->field, b->field);
}

GTree *letter_set_new(void)
{
    return g_tree_new_full(compare_letters, NULL, g_free, NULL);
}

void letter_set_put(GTree *set, const Letter *letter)
{
    Letter *copy = letter_copy(letter);
    g_tree_replace(set, copy, copy);
}

static void cut_replay(PackedRecords *records, Batch *batch, unsigned partition, Pb__Redo *redo,
                       int64_t wall)
{
    Pb__Record header = PB__RECORD__INIT;
    header.time = wall;
    header.replay = true;
    header.redo = redo;
    batch_cut_for(batch, &header, partition, records);
    batch_reset(batch);
}

/* The set's order keeps a partition's keys together, and before its ranges. */
PackedRecords *letters_pack_replay(GTree *letters, int64_t wall)
{
    PackedRecords *records = packed_records_new();
    g_autoptr(Batch) batch = batch_new();
    for (GTreeNode *at = g_tree_node_first(letters); at != NULL; at = g_tree_node_next(at)) {
        const Letter *letter = g_tree_node_value(at);
        if (letter->kind == LETTER_RANGE) {
            Pb__Redo redo = PB__REDO__INIT;
            redo.node = (char *)letter->node;
            redo.mapping = (char *)letter->mapping;
            redo.from = letter->from;
            redo.to = letter->to;
            cut_replay(records, batch, letter->partition, &redo, wall);
        } else if (letter->kind == LETTER_KEY) {
            batch_add_key(batch, g_quark_from_string(letter->mapping), letter->key, letter->field);
            GTreeNode *after = g_tree_node_next(at);
            const Letter *next = after != NULL ? g_tree_node_value(after) : NULL;
            if (next == NULL || next->kind != LETTER_KEY || next->partition != letter->partition ||
                batch_size(batch) >= JOURNAL_RECORD_LIMIT)
                cut_replay(records, batch, letter->partition, NULL, wall);
        }
    }
    return records;
}
