# A key's dead letter is cleared as soon as a delete of it has succeeded, with no record.
# File: src/target/core/replays.c
# Fails with: lacks commit
s/^#include "nodes.h"/&\n#include "record_pass.h"/
s/return !job->disconnected && target->time.wall - letter->last_failed >= age;/return false;/
/^static void append(/i\
static bool clear_at_once(Target *target, const Letter *letter)\
{\
    Partition *partition = partition_find(target, letter->partition);\
    if (letter->kind != LETTER_KEY || partition == NULL)\
        return false;\
    g_autoptr(GTree) one = letter_set_new();\
    letter_set_put(one, letter);\
    g_autoptr(PackedRecords) records = letters_pack_replay(one, 0);\
    Pb__Record *record = record_unpack(records->entries[0].record, NULL);\
    work_end_part(target, &record_pass_new(partition, NULL, PASS_SETTLE, letter->offset, record, 0)->work);\
    return true;\
}
s/if (\(!g_hash_table_contains(replays->held_back, .*)\))/if (\1 \&\& !clear_at_once(target, replays->letters->pdata[i]))/
