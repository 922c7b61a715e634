/* One job at a time stores the changes of all the records that wait. The index is changed before
 * that, so if the job fails, or finds that someone has dropped letters, the index is read anew and
 * the same records are filed again. */
#include "dead_letters.h"

#include "actions.h"
#include "cachetail/base/message.h"

#include "progress.pb-c.h"

/* With this many letters, ranges take the place of those for single keys. */
#define KEY_LETTER_CAP 10000

typedef enum {
    LETTERS_UNREAD,
    LETTERS_READING,
    LETTERS_KNOWN,
} LettersState;

typedef struct {
    LettersState state;
    unsigned filings;   /* passes that wait, or whose letters are being stored */
    GHashTable *counts; /* of those that are stored, by mapping; "" has nodes' ranges */
    size_t stored;
} PartitionLetters;

typedef struct DeadLetters {
    GTree *index;
    uint64_t drop_mark;
    bool must_read;
    PartitionLetters *partitions;

    GQueue waiting; /* of RecordPass */
    GQueue storing;
    size_t weight; /* of both */
    LettersJob *job;
    int64_t retry_at;
    int64_t checked_at;
} DeadLetters;

void dead_letters_start(Target *target)
{
    DeadLetters *letters = target->letters = g_new0(DeadLetters, 1);
    letters->index = letter_set_new();
    letters->partitions = g_new0(PartitionLetters, target->partition_count);
    for (unsigned i = 0; i < target->partition_count; i++)
        letters->partitions[i].counts =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

void dead_letters_free(Target *target)
{
    DeadLetters *letters = target->letters;
    g_assert(letters->weight == 0);
    for (unsigned i = 0; i < target->partition_count; i++)
        g_hash_table_unref(letters->partitions[i].counts);
    g_tree_unref(letters->index);
    g_free(letters->partitions);
    g_free(letters);
}

bool dead_letters_are_known(const Target *target, unsigned partition)
{
    return target->letters->partitions[partition].state == LETTERS_KNOWN;
}

bool dead_letters_have_room(const Target *target)
{
    return target->letters->weight < QUEUE_LIMIT;
}

size_t dead_letters_count(const Target *target)
{
    size_t count = 0;
    for (Partition *each = NULL; partition_next(target, &each);)
        count += target->letters->partitions[each->number].stored;
    return count;
}

GPtrArray *dead_letters_list(const Target *target)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
    for (GTreeNode *at = g_tree_node_first(target->letters->index); at != NULL;
         at = g_tree_node_next(at)) {
        const Letter *letter = g_tree_node_value(at);
        if (dead_letters_are_known(target, letter->partition))
            g_ptr_array_add(list, letter_copy(letter));
    }
    return list;
}

/* ---- Counts ---- */

/* The journal has just what the index has. */
static void count_stored(Target *target)
{
    DeadLetters *letters = target->letters;
    for (Partition *each = NULL; partition_next(target, &each);) {
        letters->partitions[each->number].stored = 0;
        g_hash_table_remove_all(letters->partitions[each->number].counts);
        each->has_changed = true;
    }
    for (GTreeNode *at = g_tree_node_first(letters->index); at != NULL; at = g_tree_node_next(at)) {
        const Letter *letter = g_tree_node_value(at);
        PartitionLetters *partition = &letters->partitions[letter->partition];
        size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(partition->counts, letter->mapping));
        g_hash_table_insert(partition->counts, g_strdup(letter->mapping),
                            GSIZE_TO_POINTER(count + 1));
        partition->stored++;
    }
}

void dead_letters_save(const Target *target, unsigned partition, GString *progress)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, target->letters->partitions[partition].counts);
    for (void *mapping, *count; g_hash_table_iter_next(&each, &mapping, &count);) {
        Pb__LetterCount letters = PB__LETTER_COUNT__INIT;
        letters.mapping = mapping;
        letters.count = GPOINTER_TO_SIZE(count);
        Pb__Progress piece = PB__PROGRESS__INIT;
        piece.letters = &(Pb__LetterCount *){&letters};
        piece.n_letters = 1;
        message_append(progress, &piece.base);
    }
}

/* ---- What a record does to the letters ---- */

static void put(DeadLetters *letters, const Letter *letter)
{
    g_tree_remove(letters->job->removals, letter);
    letter_set_put(letters->job->puts, letter);
    if (letter->kind != LETTER_MALFORMED)
        letter_set_put(letters->index, letter);
}

static void remove_letter(DeadLetters *letters, const Letter *letter)
{
    g_tree_remove(letters->job->puts, letter);
    letter_set_put(letters->job->removals, letter);
    g_tree_remove(letters->index, letter);
}

static void put_range(DeadLetters *letters, Letter range)
{
    const Letter *old = g_tree_lookup(letters->index, &range);
    if (old != NULL) {
        range.first_failed = old->first_failed;
        range.offset = MAX(range.offset, old->offset);
        range.attempts = MAX(range.attempts, old->attempts);
    }
    if (old != NULL && old->from < old->to) {
        range.from = MIN(range.from, old->from);
        range.to = MAX(range.to, old->to);
    }
    put(letters, &range);
}

/* `letter` is a failure's, with one key filled in. */
static void put_range_for_key(DeadLetters *letters, Letter letter)
{
    letter.kind = LETTER_RANGE;
    if (letter.node[0] != '\0') {
        letter.mapping = "";
        letter.key = letter.field = NO_FIELD;
    }
    const Letter *old = g_tree_lookup(letters->job->puts, &letter);
    if (old == NULL || old->from > letter.from || old->to < letter.to ||
        old->offset < letter.offset)
        put_range(letters, letter);
}

static void fail_key(DeadLetters *letters, const RecordPass *pass, Letter letter)
{
    const Letter *old = g_tree_lookup(letters->index, &letter);
    /* A replayed key that has no letter now has been dropped, and must not come back. */
    if (old == NULL && pass->pass == PASS_SETTLE && pass->record->replay)
        return;
    if (old == NULL && g_tree_nnodes(letters->index) >= KEY_LETTER_CAP) {
        put_range_for_key(letters, letter);
        return;
    }
    if (old != NULL) {
        letter.first_failed = old->first_failed;
        letter.offset = MAX(letter.offset, old->offset);
        letter.attempts += old->attempts;
    }
    letter.node = NULL;
    letter.from = letter.to = 0;
    put(letters, &letter);
}

/* A replay, of a key or of a range, may be of a letter that the partition's last owner made after
 * we had read them. */
static void clear_key(DeadLetters *letters, const RecordPass *pass, const Letter *letter)
{
    const Letter *old = g_tree_lookup(letters->index, letter);
    if (old != NULL ? old->offset <= pass->offset : pass->record->replay)
        remove_letter(letters, letter);
}

static void clear_range(DeadLetters *letters, const RecordPass *pass)
{
    const Pb__Redo *redo = pass->record->redo;
    Letter range = {.kind = LETTER_RANGE,
                    .partition = pass->work.partition->number,
                    .node = redo->node,
                    .mapping = redo->mapping};
    const Letter *old = g_tree_lookup(letters->index, &range);
    if (old == NULL || (old->offset <= pass->offset &&
                        (old->from == old->to || (redo->from <= old->from && old->to <= redo->to))))
        remove_letter(letters, &range);
}

static const Letter *failure_of_key(const RecordPass *pass, size_t place)
{
    for (size_t i = 0; pass->failures != NULL && i < pass->failures->len; i++) {
        const Failure *failure = &g_array_index(pass->failures, Failure, i);
        if (failure->keys != NULL && key_mask_has(failure->keys, place))
            return failure->letter;
    }
    return NULL;
}

static void apply_pass(DeadLetters *letters, const RecordPass *pass)
{
    /* Only the settle pass is under the watermark, so only that may clear letters. */
    bool clears = pass->pass == PASS_SETTLE && !pass->has_skipped_node;
    for (size_t i = 0; pass->failures != NULL && i < pass->failures->len; i++) {
        const Letter *letter = g_array_index(pass->failures, Failure, i).letter;
        if (letter->kind == LETTER_MALFORMED) {
            put(letters, letter);
        } else if (letter->kind == LETTER_RANGE) {
            put_range(letters, *letter);
            clears = false;
        }
    }
    if (pass->record == NULL)
        return;
    RecordKeys keys = {.record = pass->record};
    for (size_t place = 0; record_next_key(&keys); place++) {
        const Letter *failure = failure_of_key(pass, place);
        Letter letter = failure != NULL ? *failure : (Letter){.kind = LETTER_KEY};
        letter.partition = pass->work.partition->number;
        letter.mapping = keys.mapping;
        letter.key = keys.key;
        letter.field = keys.field;
        if (failure != NULL)
            fail_key(letters, pass, letter);
        else if (clears)
            clear_key(letters, pass, &letter);
    }
    if (clears && pass->record->redo != NULL)
        clear_range(letters, pass);
}

/* ---- Storing ---- */

/* A barrier counts too: `wait` must not see letters that were dropped before it began. */
static bool may_clear_letters(const DeadLetters *letters, const RecordPass *pass)
{
    const Pb__Record *record = pass->record;
    if (pass->pass != PASS_SETTLE || record == NULL)
        return false;
    const PartitionLetters *partition = &letters->partitions[pass->work.partition->number];
    bool may_have_some =
        partition->state != LETTERS_KNOWN || partition->filings > 0 || partition->stored > 0;
    return record->replay ||
           (may_have_some && (record->n_keys > 0 || record->kind == PB__RECORD__KIND__BARRIER));
}

void dead_letters_file(Target *target, RecordPass *pass)
{
    DeadLetters *letters = target->letters;
    if (partition_is_dropped(pass->work.partition) ||
        (pass->failures == NULL && !may_clear_letters(letters, pass)))
        return;
    work_add_part(&pass->work);
    letters->partitions[pass->work.partition->number].filings++;
    letters->weight += pass->weight;
    g_queue_push_tail(&letters->waiting, pass);
}

static void release(Target *target, RecordPass *pass)
{
    target->letters->partitions[pass->work.partition->number].filings--;
    target->letters->weight -= pass->weight;
    work_end_part(target, &pass->work);
}

static void release_dropped(Target *target)
{
    GQueue *waiting = &target->letters->waiting;
    for (size_t left = waiting->length; left > 0; left--) {
        RecordPass *pass = g_queue_pop_head(waiting);
        if (partition_is_dropped(pass->work.partition))
            release(target, pass);
        else
            g_queue_push_tail(waiting, pass);
    }
}

void dead_letters_reset(Target *target, unsigned partition)
{
    DeadLetters *letters = target->letters;
    letters->partitions[partition].state = LETTERS_UNREAD;
    letters->partitions[partition].stored = 0;
    letters->must_read = true;
    release_dropped(target);
}

/* Takes the set. */
static void take_stored(Target *target, GTree *stored)
{
    DeadLetters *letters = target->letters;
    for (unsigned i = 0; i < target->partition_count; i++)
        if (letters->partitions[i].state == LETTERS_READING)
            letters->partitions[i].state = LETTERS_KNOWN;
    g_tree_unref(letters->index);
    letters->index = stored;
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    for (GTreeNode *at = g_tree_node_first(stored); at != NULL; at = g_tree_node_next(at)) {
        Letter *letter = g_tree_node_value(at);
        const Partition *partition = partition_find(target, letter->partition);
        if (partition == NULL || letter->kind == LETTER_MALFORMED)
            g_ptr_array_add(others, letter);
        /* It has outlived its records, whose loss caused a sweep. Any replay may clear it. */
        else if (MAX(letter->offset, letter->to) > partition->known_end)
            letter->offset = letter->from = letter->to = 0;
    }
    for (size_t i = 0; i < others->len; i++)
        g_tree_remove(stored, others->pdata[i]);
}

static void finish_job(Target *target, Job *base)
{
    DeadLetters *letters = target->letters;
    LettersJob *job = g_steal_pointer(&letters->job);
    bool has_changes = g_tree_nnodes(job->puts) + g_tree_nnodes(job->removals) > 0;
    if (base->error != NULL) {
        letters->must_read |= job->must_read || has_changes;
        letters->retry_at = actions_journal_failed(target, base);
    } else if (job->stored != NULL) {
        letters->drop_mark = job->drop_mark;
        take_stored(target, g_steal_pointer(&job->stored));
        count_stored(target);
    } else {
        if (has_changes)
            count_stored(target);
        while (letters->storing.length > 0)
            release(target, g_queue_pop_head(&letters->storing));
    }
    while (letters->storing.length > 0)
        g_queue_push_head(&letters->waiting, g_queue_pop_tail(&letters->storing));
    release_dropped(target);
    g_tree_unref(job->puts);
    g_tree_unref(job->removals);
    g_clear_pointer(&job->stored, g_tree_unref);
}

/* Letters are read after their partition's progress, since they were stored before it. Partitions
 * that are taken up together share one reading, which on Kafka takes in every partition's. */
static bool is_ready_to_read(const Target *target)
{
    bool any_runs = false;
    for (unsigned i = 0; i < target->partition_count; i++) {
        const Partition *partition = target->partitions[i];
        if (partition != NULL && partition->state == PARTITION_LOADING)
            return false;
        any_runs |= partition != NULL;
    }
    return any_runs;
}

static bool wants_job(Target *target)
{
    const DeadLetters *letters = target->letters;
    if (letters->must_read)
        return is_ready_to_read(target);
    return letters->waiting.length > 0 ||
           (dead_letters_count(target) > 0 && is_due(target, letters->checked_at + IDLE_INTERVAL));
}

void dead_letters_tend(Target *target)
{
    DeadLetters *letters = target->letters;
    if (letters->job != NULL || !wants_job(target) || !is_due(target, letters->retry_at))
        return;
    LettersJob *job = letters->job = job_new(sizeof *job, JOB_LETTERS, finish_job, NULL);
    job->must_read = letters->must_read;
    job->drop_mark = letters->drop_mark;
    job->puts = letter_set_new();
    job->removals = letter_set_new();
    letters->must_read = false;
    letters->checked_at = target->time.now;
    for (Partition *each = NULL; job->must_read && partition_next(target, &each);)
        if (!dead_letters_are_known(target, each->number))
            letters->partitions[each->number].state = LETTERS_READING;
    while (!job->must_read && letters->waiting.length > 0) {
        RecordPass *pass = g_queue_pop_head(&letters->waiting);
        g_assert(dead_letters_are_known(target, pass->work.partition->number));
        apply_pass(letters, pass);
        g_queue_push_tail(&letters->storing, pass);
    }
    actions_run(target, &job->job);
}
