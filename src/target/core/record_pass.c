#include "record_pass.h"

#include "dead_letters.h"

/* What a record takes in memory beyond its own bytes. */
#define RECORD_OVERHEAD 640

static void end_pass(G_GNUC_UNUSED Target *target, Work *work)
{
    RecordPass *pass = (RecordPass *)work;
    if (pass->hold.link.data != NULL)
        partition_release(work->partition, pass->pass, &pass->hold);
    if (pass->is_merged)
        partition_add_merged(work->partition, pass->offset, pass->began_at, pass->doubts);
    g_clear_pointer(&pass->record, record_free);
    g_clear_pointer(&pass->failures, g_array_unref);
}

static void file_letters(Target *target, Work *work)
{
    RecordPass *pass = (RecordPass *)work;
    work->finish = end_pass;
    dead_letters_file(target, pass);
    if (work->unfinished == 0)
        end_pass(target, work);
}

RecordPass *record_pass_new(Partition *partition, Work *parent, Pass pass, int64_t offset,
                            Pb__Record *record, size_t size)
{
    RecordPass *self = g_new(RecordPass, 1);
    size_t key_count = record != NULL ? record_count_keys(record) : 0;
    *self = (RecordPass){.pass = pass,
                         .offset = offset,
                         .record = record,
                         .key_count = key_count,
                         .doubts = partition->doubts,
                         .weight = size + key_count * sizeof(uint32_t) + RECORD_OVERHEAD};
    work_begin(&self->work, partition, parent, file_letters);
    return self;
}

RecordPass *record_pass_of_batch(Work *parent, const RecordPass *origin, const Batch *keys)
{
    g_autoptr(GBytes) packed = batch_pack(keys);
    RecordPass *pass = record_pass_new(
        parent->partition, parent, origin->pass == PASS_FIRST ? PASS_FIRST : PASS_REREAD,
        origin->offset, record_unpack(bytes_of_block(packed), NULL), g_bytes_get_size(packed));
    pass->has_deferred_sets = origin->has_deferred_sets;
    return pass;
}

void record_pass_hold(RecordPass *pass)
{
    pass->hold.offset = pass->offset;
    pass->hold.time = pass->record != NULL ? pass->record->time : 0;
    partition_hold(pass->work.partition, pass->pass, &pass->hold);
}

static void failure_clear(void *data)
{
    Failure *failure = data;
    g_free(failure->letter);
    g_free(failure->keys);
}

/* Each of a record's many sets may fail alike. */
static bool has_range(const RecordPass *pass, const Letter *range)
{
    for (size_t i = 0; pass->failures != NULL && i < pass->failures->len; i++) {
        const Letter *other = g_array_index(pass->failures, Failure, i).letter;
        if (other->kind == LETTER_RANGE && other->from == range->from && other->to == range->to &&
            g_str_equal(other->node, range->node) && g_str_equal(other->mapping, range->mapping))
            return true;
    }
    return false;
}

void record_pass_fail(Target *target, RecordPass *pass, Letter letter, KeyMask *keys)
{
    /* The settle pass is still to come, and meets the same trouble. */
    g_assert(pass->pass != PASS_FIRST);
    Partition *partition = pass->work.partition;
    partition_doubt_merged(partition);
    letter.partition = partition->number;
    /* Records that the settle pass has sent already cannot make up for a reread that fails. */
    letter.offset = pass->pass == PASS_REREAD ? partition->next[PASS_SETTLE] : pass->offset;
    letter.last_failed = target->time.wall;
    if (letter.from == letter.to && letter.kind != LETTER_MALFORMED) {
        letter.from = pass->offset;
        letter.to = pass->offset + 1;
    }
    if (pass->failures == NULL) {
        pass->failures = g_array_new(false, false, sizeof(Failure));
        g_array_set_clear_func(pass->failures, failure_clear);
    }
    Failure failure = {letter_copy(&letter), keys};
    if (letter.kind == LETTER_RANGE && has_range(pass, failure.letter))
        failure_clear(&failure);
    else
        g_array_append_val(pass->failures, failure);
}
