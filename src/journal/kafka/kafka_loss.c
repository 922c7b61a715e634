/* Notices when part of the Kafka journal is lost.
 *
 * librdkafka before 2.3 cannot tell a topic from a later one of the same name. So the journal's id
 * is "FINGERPRINT-LOSSES": a digest of its very first record, and a count of the times that records
 * or dead letters were found missing. The state table keeps it, for when that record has expired.
 */
#include "kafka.h"

#include "cachetail/journal/publish.h"

#define ID_NAME "journal/id"
#define FINGERPRINT_LENGTH 16
#define CHECK_INTERVAL (3 * SECOND)

static char *spell_id(const char *fingerprint, const char *earlier_id, unsigned new_losses)
{
    const char *dash = earlier_id != NULL ? strchr(earlier_id, '-') : NULL;
    uint64_t losses = dash != NULL ? g_ascii_strtoull(dash + 1, NULL, 10) + new_losses : 0;
    return g_strdup_printf("%.*s-%" G_GUINT64_FORMAT, FINGERPRINT_LENGTH, fingerprint, losses);
}

static bool get_id(KafkaJournal *kafka, char **id, GError **error)
{
    g_autoptr(GBytes) value = NULL;
    if (!journal_get(&kafka->base, ID_NAME, &value, error))
        return false;
    *id = value != NULL ? g_strndup(g_bytes_get_data(value, NULL), g_bytes_get_size(value)) : NULL;
    return true;
}

static bool put_id(KafkaJournal *kafka, const char *id, GError **error)
{
    KvItem item = {bytes_of_text(ID_NAME), bytes_of_text(id)};
    return journal_put(&kafka->base, KV_STATE, &item, 1, error);
}

int64_t kafka_known_end(KafkaJournal *kafka, TopicKind topic, unsigned partition)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&kafka->lock);
    return kafka->topics[topic].ends[partition];
}

bool kafka_note_end(KafkaJournal *kafka, TopicKind topic, unsigned partition, int64_t known,
                    int64_t end, GError **error)
{
    if (end >= known) {
        g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&kafka->lock);
        int64_t *highest = &kafka->topics[topic].ends[partition];
        *highest = MAX(*highest, end);
        return true;
    }
    /* The topic may have grown again before the journal is next opened, so store a new id now. */
    if (topic != TOPIC_STATE && kafka->is_open && kafka->base.access != JOURNAL_READ) {
        g_autofree char *id = spell_id(kafka->base.id, kafka->base.id, 1);
        put_id(kafka, id, NULL);
    }
    store_mark_lost(&kafka->base, "the Kafka topic %s has lost messages, or been created anew",
                    kafka->topics[topic].name);
    return store_is_usable(&kafka->base, error);
}

static bool digest_message(const rd_kafka_message_t *message, void *checksum)
{
    int64_t time = GINT64_TO_LE(rd_kafka_message_timestamp(message, NULL));
    g_checksum_update(checksum, (const uint8_t *)&time, sizeof time);
    g_checksum_update(checksum, message->payload, (gssize)message->len);
    return false;
}

/* Processes that start together may each append a first record; they all read the same one. */
static char *take_fingerprint(KafkaJournal *kafka, const char *stored_id, GError **error)
{
    int64_t first = 0, end = 0;
    if (!journal_bounds(&kafka->base, 0, &first, &end, error))
        return NULL;
    if (first > 0 && stored_id != NULL)
        return g_strdup(stored_id);
    if (first == end) {
        g_autoptr(Batch) nothing = batch_new();
        if (!kafka_may_create(kafka, error) ||
            !batch_publish(nothing, &kafka->base, PB__RECORD__KIND__BARRIER, NULL, clock_wall(),
                           error))
            return NULL;
    }
    g_autoptr(TopicReader) reader = topic_reader_new(kafka, TOPIC_RECORDS, NULL, error);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    if (reader == NULL ||
        !topic_reader_scan(reader, &first, first + 1, digest_message, checksum, error))
        return NULL;
    return g_strdup(g_checksum_get_string(checksum));
}

bool kafka_identify(KafkaJournal *kafka, GError **error)
{
    /* The topic of dead letters is given a message at once, so one with none is new. */
    int64_t letters_end = 0;
    g_autofree char *stored = NULL;
    if (!get_id(kafka, &stored, error) ||
        !kafka_find_offset(kafka, TOPIC_LETTERS, 0, RD_KAFKA_OFFSET_END, &letters_end, error))
        return false;
    g_autofree char *fingerprint = take_fingerprint(kafka, stored, error);
    if (fingerprint == NULL)
        return false;
    char *id = kafka->base.id = spell_id(fingerprint, stored, letters_end == 0);
    if (g_strcmp0(id, stored) == 0)
        return true;
    if (!kafka_may_create(kafka, error))
        return false;
    /* After a loss the new id is stored first, since the mark hides that the topic was empty. A
     * first start stores it last, or a second one would take the empty topic for a loss. */
    if (stored != NULL && !put_id(kafka, id, error))
        return false;
    KvItem mark = {.name = bytes_of_text("created")};
    if (letters_end == 0 && !journal_put(&kafka->base, KV_LETTERS, &mark, 1, error))
        return false;
    return stored != NULL || put_id(kafka, id, error);
}

/* A failure to ask proves nothing, and the calls that it hinders report it. */
static void check_for_loss(KafkaJournal *kafka)
{
    Journal *journal = &kafka->base;
    KafkaMetadata known;
    if (!kafka_read_metadata(kafka, &known, NULL))
        return;
    for (TopicKind kind = 0; kind < TOPIC_COUNT; kind++)
        if (known.partitions[kind] == 0)
            store_mark_lost(journal, "the Kafka topic %s has been deleted",
                            kafka->topics[kind].name);
    if (known.partitions[TOPIC_RECORDS] != journal->partitions)
        store_mark_lost(journal, "the Kafka topic %s now has %u partitions, not %u",
                        kafka->topics[TOPIC_RECORDS].name, known.partitions[TOPIC_RECORDS],
                        journal->partitions);
    g_autofree char *id = NULL;
    int64_t end = 0;
    if (!get_id(kafka, &id, NULL))
        return;
    if (g_strcmp0(id, journal->id) != 0)
        store_mark_lost(journal, "the journal in Kafka has been begun anew");
    else if (kafka_find_offset(kafka, TOPIC_RECORDS, 0, RD_KAFKA_OFFSET_END, &end, NULL))
        kafka_find_offset(kafka, TOPIC_LETTERS, 0, RD_KAFKA_OFFSET_END, &end, NULL);
}

void kafka_watch(Worker *worker, void *data)
{
    KafkaJournal *kafka = data;
    while (worker_sleep(worker, CHECK_INTERVAL) && store_is_usable(&kafka->base, NULL))
        check_for_loss(kafka);
}
