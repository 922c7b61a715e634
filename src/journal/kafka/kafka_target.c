/* A named target's own part of the journal's id, and the place where it began to read.
 *
 * Its id is the shared one and a nonce. So when its own tables are lost, or it is removed and added
 * again, its Redis has the watermarks of another journal and is swept, and no other target is. */
#include "kafka.h"

#include "cachetail/base/message.h"
#include "cachetail/journal/origin.h"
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

static void note_record(const JournalEntry *entry, const Pb__Record *record, void *search)
{
    origin_search_take(search, entry->partition, entry->offset, record);
}

static bool find_offsets_after(Journal *journal, const Pb__Position *checkpoint, int64_t *offsets,
                               GError **error)
{
    g_autofree Stretch *kept = g_new(Stretch, journal->partitions);
    g_autoptr(OriginSearch) search =
        origin_search_new(checkpoint, clock_wall(), journal->partitions);
    if (!journal_bounds(journal, 0, journal->partitions, kept, error) ||
        !journal_scan_back(journal, kept, search->is_done, note_record, search, error))
        return false;
    for (unsigned i = 0; i < journal->partitions; i++)
        offsets[i] = origin_search_offset(search, i, kept[i].to);
    return true;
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

/* Of processes that begin together, the one whose mark comes first stores the origin. A second
 * origin would make another journal of it, and cost a sweep. So the others wait, though not for
 * ever: that process may have died, or only the table of state have been lost. */
static bool begin_target(KafkaJournal *kafka, GError **error)
{
    Pb__Origin **origin = &kafka->base.origin;
    bool is_first = false;
    if (!kafka_mark_created(kafka, TOPIC_TARGET_LETTERS, &is_first, error))
        return false;
    int64_t deadline = clock_now() + STORE_PATIENCE;
    while (!is_first && *origin == NULL &&
           kafka_try_again(kafka, RD_KAFKA_RESP_ERR__NOENT, deadline))
        if (!read_origin(kafka, origin, error))
            return false;
    return *origin != NULL ||
           (kafka_renew_target(kafka, true, error) && read_origin(kafka, origin, error));
}

static bool recover_letters(KafkaJournal *kafka, GError **error)
{
    pb__origin__free_unpacked(g_steal_pointer(&kafka->base.origin), NULL);
    return kafka_renew_target(kafka, false, error) &&
           kafka_mark_created(kafka, TOPIC_TARGET_LETTERS, NULL, error) &&
           read_origin(kafka, &kafka->base.origin, error);
}

/* The table of letters gets its mark first, so an origin beside an empty one shows a loss. */
bool kafka_identify_target(KafkaJournal *kafka, GError **error)
{
    Journal *journal = &kafka->base;
    int64_t letters_end = 0;
    if (!read_origin(kafka, &journal->origin, error) ||
        !kafka_find_end(kafka, TOPIC_TARGET_LETTERS, &letters_end, error))
        return false;
    if (journal->origin == NULL || letters_end == 0) {
        if (!kafka_may_create(kafka, error) ||
            !(journal->origin == NULL ? begin_target : recover_letters)(kafka, error))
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
