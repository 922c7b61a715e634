/* A named target's own part of the journal's id, and the place where it began to read.
 *
 * Its id is the shared one and a nonce. So when its own tables are lost, or it is removed and added
 * again, its Redis has the watermarks of another journal and is swept, and no other target is. */
#include "kafka.h"

#include "cachetail/base/message.h"
#include "cachetail/journal/scan.h"
#include "checkpoint.pb-c.h"

#define ORIGIN_NAME "journal/origin"

static bool read_origin(KafkaJournal *kafka, Pb__Origin **origin, GError **error)
{
    g_autoptr(GBytes) value = NULL;
    if (!journal_get(&kafka->base, ORIGIN_NAME, &value, error))
        return false;
    Bytes bytes = value != NULL ? bytes_of_block(value) : (Bytes){0};
    *origin = value != NULL ? pb__origin__unpack(NULL, bytes.len, bytes.data) : NULL;
    return true;
}

static char *spell_id(const char *shared_id, const char *nonce)
{
    return g_strconcat(shared_id, ".", nonce, NULL);
}

typedef struct {
    const Pb__Position *checkpoint;
    int64_t *offsets; /* these two are by partition */
    bool *is_found;
} OriginSearch;

static void note_record(const JournalEntry *entry, const Pb__Record *record, void *data)
{
    OriginSearch *search = data;
    if (record->position == NULL)
        return;
    if (record_precedes(record, search->checkpoint))
        search->is_found[entry->partition] = true;
    else
        search->offsets[entry->partition] = MIN(search->offsets[entry->partition], entry->offset);
}

/* The end of each partition, but for the few records that the checkpoint does not cover yet. */
static bool find_offsets_after(Journal *journal, const Pb__Position *checkpoint, int64_t *offsets,
                               GError **error)
{
    g_autofree Stretch *kept = g_new(Stretch, journal->partitions);
    g_autofree bool *is_found = g_new0(bool, journal->partitions);
    if (!journal_bounds(journal, 0, journal->partitions, kept, error))
        return false;
    for (unsigned i = 0; i < journal->partitions; i++)
        offsets[i] = kept[i].to;
    return journal_scan_back(journal, kept, is_found, note_record,
                             &(OriginSearch){checkpoint, offsets, is_found}, error);
}

bool kafka_renew_target(KafkaJournal *kafka, bool is_new, GError **error)
{
    Journal *journal = &kafka->base;
    g_autoptr(GBytes) stored = NULL;
    if (is_new && !journal_get(journal, CHECKPOINT_NAME, &stored, error))
        return false;
    Bytes bytes = stored != NULL ? bytes_of_block(stored) : bytes_of_text("");
    Pb__Checkpoint *checkpoint = pb__checkpoint__unpack(NULL, bytes.len, bytes.data);

    g_autofree char *nonce = g_strdup_printf("%08x", g_random_int());
    g_autofree char *id = spell_id(kafka->shared_id, nonce);
    g_autofree int64_t *ends = g_new(int64_t, journal->partitions);
    Pb__Origin origin = PB__ORIGIN__INIT;
    origin.nonce = nonce;
    if (checkpoint != NULL && checkpoint->position != NULL) {
        origin.journal = id;
        origin.position = checkpoint->position;
        origin.offsets = ends;
        origin.n_offsets = journal->partitions;
    }
    bool is_known =
        origin.position == NULL || find_offsets_after(journal, origin.position, ends, error);
    g_autoptr(GBytes) packed = is_known ? message_pack(&origin.base) : NULL;
    pb__checkpoint__free_unpacked(checkpoint, NULL);
    return is_known &&
           journal_put(journal, KV_STATE,
                       &(KvItem){bytes_of_text(ORIGIN_NAME), bytes_of_block(packed)}, 1, error);
}

/* The table of letters gets its mark first, so an origin beside an empty one shows a loss. Of
 * processes that begin together, the last to write decides, and any other starts again. */
bool kafka_identify_target(KafkaJournal *kafka, GError **error)
{
    Journal *journal = &kafka->base;
    int64_t letters_end = 0;
    if (!read_origin(kafka, &journal->origin, error) ||
        !kafka_find_end(kafka, TOPIC_TARGET_LETTERS, &letters_end, error))
        return false;
    if (journal->origin == NULL || letters_end == 0) {
        bool is_new = journal->origin == NULL;
        pb__origin__free_unpacked(g_steal_pointer(&journal->origin), NULL);
        if (!kafka_may_create(kafka, error) ||
            (!is_new && !kafka_renew_target(kafka, false, error)) ||
            !kafka_mark_created(kafka, TOPIC_TARGET_LETTERS, error) ||
            (is_new && !kafka_renew_target(kafka, true, error)) ||
            !read_origin(kafka, &journal->origin, error))
            return false;
    }
    if (journal->origin == NULL)
        return error_fail(error, "the state of the target \"%s\" has just been lost",
                          journal->target);
    journal->id = spell_id(kafka->shared_id, journal->origin->nonce);
    return true;
}

void kafka_check_target(KafkaJournal *kafka)
{
    Pb__Origin *origin = NULL;
    if (!read_origin(kafka, &origin, NULL))
        return;
    if (origin == NULL || !g_str_equal(origin->nonce, kafka->base.origin->nonce))
        store_mark_lost(&kafka->base, "the target's state in Kafka has been begun anew");
    pb__origin__free_unpacked(origin, NULL);
}
