#include "partition.h"

Partition *partition_new(unsigned number)
{
    Partition *partition = g_rc_box_new0(Partition);
    partition->number = number;
    partition->merged = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return partition;
}

Partition *partition_ref(Partition *partition)
{
    return g_rc_box_acquire(partition);
}

static void partition_clear(void *data)
{
    Partition *partition = data;
    g_free(partition->source);
    g_hash_table_unref(partition->merged);
    g_clear_pointer(&partition->replicated, g_bytes_unref);
    g_clear_pointer(&partition->set_aside, g_bytes_unref);
}

void partition_unref(Partition *partition)
{
    g_rc_box_release_full(partition, partition_clear);
}

Partition *partition_find(const Target *target, unsigned number)
{
    Partition *partition = number < target->partition_count ? target->partitions[number] : NULL;
    return partition != NULL && partition->state == PARTITION_RUNNING ? partition : NULL;
}

bool partition_next(const Target *target, Partition **partition)
{
    unsigned number = *partition != NULL ? (*partition)->number + 1 : 0;
    for (*partition = NULL; *partition == NULL && number < target->partition_count; number++)
        *partition = partition_find(target, number);
    return *partition != NULL;
}

void partition_hold(Partition *partition, Pass pass, UnfinishedRecord *record)
{
    const UnfinishedRecord *last = g_queue_peek_tail(&partition->unfinished[pass]);
    g_assert(last == NULL || last->offset <= record->offset);
    g_assert(record->offset < partition->next[pass]);
    record->link.data = record;
    g_queue_push_tail_link(&partition->unfinished[pass], &record->link);
}

void partition_release(Partition *partition, Pass pass, UnfinishedRecord *record)
{
    g_queue_unlink(&partition->unfinished[pass], &record->link);
    partition->has_changed = true;
}

int64_t partition_done(const Partition *partition, Pass pass)
{
    const GList *oldest = partition->unfinished[pass].head;
    return oldest != NULL ? ((const UnfinishedRecord *)oldest->data)->offset
                          : partition->next[pass];
}

void partition_add_merged(Partition *partition, int64_t offset, int64_t began_at, uint64_t doubts)
{
    if (doubts == partition->doubts && offset >= partition->next[PASS_SETTLE])
        g_hash_table_insert(partition->merged, GSIZE_TO_POINTER(offset),
                            g_memdup2(&began_at, sizeof began_at));
}

int64_t partition_take_merged(Partition *partition, int64_t offset)
{
    g_autofree void *began_at = NULL;
    g_hash_table_steal_extended(partition->merged, GSIZE_TO_POINTER(offset), NULL, &began_at);
    return began_at != NULL ? *(int64_t *)began_at : NEVER;
}

void partition_doubt_merged(Partition *partition)
{
    g_hash_table_remove_all(partition->merged);
    partition->doubts++;
}

void partition_rule_out_first_start(Partition *partition)
{
    if (partition->first_start == FIRST_START_TO_COME)
        partition->first_start = FIRST_START_RULED_OUT;
}
