/* Consuming, through librdkafka's simple consumer: it needs no group, and so no coordinator, no
 * stored offsets, and no polling to stay alive.
 *
 * Stopping a partition is answered by the client's own main thread, which sends no request for it.
 * So it waits for no broker, and a cursor does not block. */
#include "kafka.h"

#include "cachetail/base/log.h"

#define NOT_READ INT64_MIN
#define IN_GAP RD_KAFKA_OFFSET_BEGINNING

/* A consumer of one topic. A cursor is such a reader, of the topic of records. */
struct TopicReader {
    JournalCursor base;
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;
    unsigned partitions;
    int64_t *next;               /* for each partition: an offset, NOT_READ or IN_GAP */
    rd_kafka_message_t *message; /* the last that was taken */
    rd_kafka_resp_err_t problem; /* the last that came in place of one */
    size_t bytes_taken;          /* since the queue was last empty */
    size_t messages_taken;
};

/* With a waker, which is woken when messages come, it is for following the topic. Without one, it
 * is for the messages that are already there. */
static TopicReader *topic_reader_new(KafkaJournal *kafka, TopicKind topic, Waker *waker,
                                     GError **error)
{
    rd_kafka_conf_t *settings = rd_kafka_conf_dup(kafka->settings);
    /* A fetch that waits at the end would hold up the first one of the next scan. */
    if (waker == NULL)
        kafka_set(settings, "fetch.wait.max.ms", "1");
    rd_kafka_t *client = kafka_client_new(kafka, RD_KAFKA_CONSUMER, settings, error);
    if (client == NULL)
        return NULL;
    unsigned partitions = kafka->topics[topic].partitions;
    TopicReader *reader = g_new(TopicReader, 1);
    *reader = (TopicReader){.base = {&kafka->base},
                            .client = client,
                            .topic = rd_kafka_topic_new(client, kafka->topics[topic].name, NULL),
                            .queue = rd_kafka_queue_new(client),
                            .partitions = partitions,
                            .next = g_new(int64_t, partitions)};
    g_assert(reader->topic != NULL); /* the producer took the same name and settings */
    for (unsigned i = 0; i < partitions; i++)
        reader->next[i] = NOT_READ;
    if (waker != NULL)
        rd_kafka_queue_cb_event_enable(reader->queue, kafka_wake, waker);
    return reader;
}

void kafka_cursor_free(JournalCursor *cursor)
{
    TopicReader *reader = (TopicReader *)cursor;
    rd_kafka_queue_cb_event_enable(reader->queue, NULL, NULL);
    for (unsigned i = 0; i < reader->partitions; i++)
        kafka_cursor_drop(&reader->base, i);
    g_clear_pointer(&reader->message, rd_kafka_message_destroy);
    rd_kafka_queue_destroy(reader->queue);
    rd_kafka_topic_destroy(reader->topic);
    rd_kafka_destroy(reader->client);
    g_free(reader->next);
    g_free(reader);
}

void kafka_cursor_drop(JournalCursor *cursor, unsigned partition)
{
    TopicReader *reader = (TopicReader *)cursor;
    if (reader->next[partition] == NOT_READ)
        return;
    reader->next[partition] = NOT_READ;
    rd_kafka_consume_stop(reader->topic, (int32_t)partition);
    /* Its messages may have filled the queue. librdkafka discards them without our counting them,
     * so resume_fetching() must assume that they did. */
    reader->messages_taken = KAFKA_READ_AHEAD_RECORDS;
}

void kafka_cursor_seek(JournalCursor *cursor, unsigned partition, int64_t offset)
{
    TopicReader *reader = (TopicReader *)cursor;
    kafka_cursor_drop(&reader->base, partition);
    reader->next[partition] = offset;
    rd_kafka_consume_start_queue(reader->topic, (int32_t)partition, offset, reader->queue);
}

/* By what the last fetches have said. */
static unsigned find_furthest_behind(const TopicReader *reader)
{
    unsigned found = 0;
    int64_t most = 0;
    for (unsigned i = 0; i < reader->partitions; i++) {
        int64_t start = 0, end = 0;
        if (reader->next[i] < 0)
            continue;
        rd_kafka_get_watermark_offsets(reader->client, rd_kafka_topic_name(reader->topic),
                                       (int32_t)i, &start, &end);
        if (end - reader->next[i] > most) {
            most = end - reader->next[i];
            found = i;
        }
    }
    return found;
}

/* A fetcher that found the queue full sleeps for a second, however soon it is emptied. That would
 * hold a backlog to 2 MB a second. Starting its partitions again wakes it. They all stop first, or
 * what was fetched in between would be out of date, and could fill the queue without our count. */
static void resume_fetching(TopicReader *reader)
{
    bool queue_was_full = reader->bytes_taken >= KAFKA_READ_AHEAD_KB * 1000 ||
                          reader->messages_taken >= KAFKA_READ_AHEAD_RECORDS;
    reader->bytes_taken = reader->messages_taken = 0;
    if (!queue_was_full)
        return;
    for (unsigned i = 0; i < reader->partitions; i++)
        if (reader->next[i] != NOT_READ)
            rd_kafka_consume_stop(reader->topic, (int32_t)i);
    for (rd_kafka_message_t *left; (left = rd_kafka_consume_queue(reader->queue, 0)) != NULL;)
        rd_kafka_message_destroy(left);
    /* The first to start is fetched alone, and if it had no more the others would wait. */
    unsigned first = find_furthest_behind(reader);
    for (unsigned step = 0; step < reader->partitions; step++) {
        unsigned i = (first + step) % reader->partitions;
        if (reader->next[i] != NOT_READ)
            rd_kafka_consume_start_queue(reader->topic, (int32_t)i, reader->next[i], reader->queue);
    }
}

static const rd_kafka_message_t *take(TopicReader *reader, int timeout_ms)
{
    g_clear_pointer(&reader->message, rd_kafka_message_destroy);
    reader->message = rd_kafka_consume_queue(reader->queue, 0);
    if (reader->message == NULL) {
        resume_fetching(reader);
        rd_kafka_poll(reader->client, 0); /* or its errors would pile up */
        reader->message = rd_kafka_consume_queue(reader->queue, timeout_ms);
    }
    if (reader->message != NULL) {
        reader->bytes_taken += reader->message->len + reader->message->key_len;
        reader->messages_taken++;
    }
    return reader->message;
}

/* Moves the reader past the message, and says what it is: CURSOR_IDLE for none of the topic's. */
static CursorResult pass(TopicReader *reader, const rd_kafka_message_t *message)
{
    unsigned partition = message->partition;
    bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (partition < reader->partitions && reader->next[partition] == NOT_READ)
        return CURSOR_IDLE;
    if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
        /* The complaint may be about an offset that was sought earlier. */
        int64_t sought = reader->next[partition];
        kafka_cursor_seek(&reader->base, partition, message->offset == sought ? IN_GAP : sought);
    } else if (message->err != 0 && !is_end) {
        reader->problem = message->err;
    } else if (reader->next[partition] == IN_GAP) {
        /* This message shows where the gap ends, and is then fetched again. */
        kafka_cursor_seek(&reader->base, partition, message->offset);
        return CURSOR_GAP;
    } else {
        reader->next[partition] = message->offset + !is_end;
    }
    return message->err == 0 ? CURSOR_ENTRY : CURSOR_IDLE;
}

/* The first partition's next message. NULL once all before `end` are read, or with an error. */
static const rd_kafka_message_t *await_message(TopicReader *reader, int64_t end, GError **error)
{
    reader->problem = RD_KAFKA_RESP_ERR__TIMED_OUT;
    for (int64_t deadline = clock_now() + STORE_PATIENCE; reader->next[0] < end;) {
        if (clock_now() >= deadline || !store_is_usable(reader->base.journal, NULL)) {
            kafka_fail((KafkaJournal *)reader->base.journal, error, "read",
                       rd_kafka_topic_name(reader->topic), reader->problem);
            break;
        }
        const rd_kafka_message_t *message = take(reader, 100);
        if (message != NULL && pass(reader, message) == CURSOR_ENTRY)
            return message;
    }
    return NULL;
}

char *kafka_digest_record(KafkaJournal *kafka, int64_t offset, GError **error)
{
    TopicReader *reader = topic_reader_new(kafka, TOPIC_RECORDS, NULL, error);
    g_autoptr(JournalCursor) cursor = (JournalCursor *)reader;
    if (reader == NULL)
        return NULL;
    kafka_cursor_seek(cursor, 0, offset);
    const rd_kafka_message_t *message = await_message(reader, INT64_MAX, error);
    if (message == NULL)
        return NULL;
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    int64_t time = GINT64_TO_LE(rd_kafka_message_timestamp(message, NULL));
    g_checksum_update(checksum, (const uint8_t *)&time, sizeof time);
    g_checksum_update(checksum, message->payload, (gssize)message->len);
    return g_strdup(g_checksum_get_string(checksum));
}

JournalCursor *kafka_cursor_new(Journal *journal, Waker *waker, GError **error)
{
    return (JournalCursor *)topic_reader_new((KafkaJournal *)journal, TOPIC_RECORDS, waker, error);
}

CursorResult kafka_cursor_next(JournalCursor *cursor, JournalEntry *entry)
{
    TopicReader *reader = (TopicReader *)cursor;
    for (const rd_kafka_message_t *message; (message = take(reader, 0)) != NULL;) {
        reader->problem = 0;
        CursorResult result = pass(reader, message);
        if (reader->problem != 0)
            log_warning("Kafka: cannot read %s: %s", rd_kafka_topic_name(reader->topic),
                        rd_kafka_err2str(reader->problem));
        if (result == CURSOR_IDLE)
            continue;
        *entry = (JournalEntry){message->partition, message->offset,
                                bytes_of(message->payload, message->len)};
        return result;
    }
    return CURSOR_IDLE;
}

/* ---- Key-value tables ---- */

/* In a table's compacted topic, the last message with a name is that name's
 * value. A copy of the table is kept, so that each read fetches only the messages that are new. */

/* A copy that is older may have missed a removal: the broker keeps those for an hour. */
#define COPY_LIFE (10 * MINUTE)

/* Returns how many messages there were. */
static int64_t read_messages(TableCopy *copy, int64_t end, GError **error)
{
    int64_t count = 0;
    kafka_cursor_seek(&copy->reader->base, 0, copy->next);
    for (const rd_kafka_message_t *message;
         (message = await_message(copy->reader, end, error)) != NULL; count++) {
        Bytes name = bytes_of(message->key, message->key_len);
        if (message->payload == NULL)
            g_hash_table_remove(copy->items, &name);
        else
            g_hash_table_add(copy->items,
                             store_item_new(name, bytes_of(message->payload, message->len)));
    }
    copy->next = MAX(copy->reader->next[0], 0);
    kafka_cursor_drop(&copy->reader->base, 0);
    return count;
}

/* An offset with no message may have been compacted just now, in favour of a message past `end`.
 * So after any such hole this reads on, to the end as it is by then. */
static bool update(KafkaJournal *kafka, TableCopy *copy, int64_t end, GError **error)
{
    if (clock_now() - copy->updated_at > COPY_LIFE) {
        g_hash_table_remove_all(copy->items);
        copy->next = 0;
    }
    while (copy->next < end) {
        if (copy->reader == NULL)
            copy->reader = topic_reader_new(kafka, copy->topic, NULL, error);
        if (copy->reader == NULL)
            return false;
        int64_t start = copy->next, count = read_messages(copy, end, error);
        bool had_holes = count < copy->next - start;
        if (copy->next < end || (had_holes && !kafka_find_end(kafka, copy->topic, &end, error)))
            return false;
    }
    copy->updated_at = clock_now();
    /* A reader has threads and connections, and the letters seldom change. */
    if (topic_has_letters(copy->topic))
        journal_cursor_free((JournalCursor *)g_steal_pointer(&copy->reader));
    return true;
}

bool kafka_select(Journal *journal, KvTable table, Bytes prefix, GPtrArray *items, GError **error)
{
    KafkaJournal *kafka = (KafkaJournal *)journal;
    TableCopy *copy = &kafka->tables[kafka_find_table(kafka, table, prefix)];
    int64_t end = 0;
    if (!kafka_find_end(kafka, copy->topic, &end, error))
        return false;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&copy->lock);
    if (!update(kafka, copy, end, error))
        return false;
    GHashTableIter each;
    g_hash_table_iter_init(&each, copy->items);
    for (void *item; g_hash_table_iter_next(&each, &item, NULL);)
        if (store_has_prefix(((const KvItem *)item)->name, prefix))
            g_ptr_array_add(items, g_atomic_rc_box_acquire(item));
    return true;
}
