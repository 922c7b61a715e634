/* Consuming, through librdkafka's simple consumer: it needs no group, and so no coordinator, no
 * stored offsets, and no polling to stay alive.
 *
 * Stopping a partition and seeking in it are answered by the client's own main thread, which
 * sends no request for either. So neither waits for a broker, whatever the time-out that is given,
 * and a cursor does not block. */
#include "kafka.h"

#include "cachetail/base/log.h"

#define NOT_READ INT64_MIN
#define IN_GAP RD_KAFKA_OFFSET_BEGINNING

struct TopicReader {
    KafkaJournal *kafka;
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;
    unsigned partitions;
    int64_t *next; /* for each partition: an offset, NOT_READ or IN_GAP */
    rd_kafka_message_t *message;
    bool message_is_unread; /* it has only shown where a gap ends */
    size_t bytes_taken;     /* since the queue was last empty */
    size_t messages_taken;
};

TopicReader *topic_reader_new(KafkaJournal *kafka, TopicKind topic, Waker *waker, GError **error)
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
    *reader = (TopicReader){.kafka = kafka,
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

void topic_reader_free(TopicReader *reader)
{
    if (reader == NULL)
        return;
    rd_kafka_queue_cb_event_enable(reader->queue, NULL, NULL);
    for (unsigned i = 0; i < reader->partitions; i++)
        topic_reader_drop(reader, i);
    g_clear_pointer(&reader->message, rd_kafka_message_destroy);
    rd_kafka_queue_destroy(reader->queue);
    rd_kafka_topic_destroy(reader->topic);
    rd_kafka_destroy(reader->client);
    g_free(reader->next);
    g_free(reader);
}

void topic_reader_drop(TopicReader *reader, unsigned partition)
{
    if (reader->next[partition] == NOT_READ)
        return;
    reader->next[partition] = NOT_READ;
    rd_kafka_consume_stop(reader->topic, (int32_t)partition);
    if (reader->message_is_unread && reader->message->partition == (int32_t)partition)
        reader->message_is_unread = false;
    /* Its messages may have filled the queue. librdkafka discards them without our counting them,
     * so resume_fetching() must assume that they did. */
    reader->messages_taken = KAFKA_READ_AHEAD_RECORDS;
}

void topic_reader_seek(TopicReader *reader, unsigned partition, int64_t offset)
{
    topic_reader_drop(reader, partition);
    reader->next[partition] = offset;
    rd_kafka_consume_start_queue(reader->topic, (int32_t)partition, offset, reader->queue);
}

/* A fetcher that found the queue full sleeps for a second, however soon it is emptied. That would
 * hold a backlog to 2 MB a second. A seek to where we are wakes it. */
static void resume_fetching(TopicReader *reader)
{
    bool queue_was_full = reader->bytes_taken >= KAFKA_READ_AHEAD_KB * 1000 ||
                          reader->messages_taken >= KAFKA_READ_AHEAD_RECORDS;
    for (unsigned i = 0; queue_was_full && i < reader->partitions; i++) {
        if (reader->next[i] < 0)
            continue;
        /* A partition that has stopped at a gap refuses a seek, and must be started again. */
        if (rd_kafka_seek(reader->topic, (int32_t)i, reader->next[i], KAFKA_SLICE_MS) != 0)
            topic_reader_seek(reader, i, reader->next[i]);
    }
    reader->bytes_taken = reader->messages_taken = 0;
}

static rd_kafka_message_t *take(TopicReader *reader, int timeout_ms)
{
    if (reader->message_is_unread) {
        reader->message_is_unread = false;
        return reader->message;
    }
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

FetchResult topic_reader_next(TopicReader *reader, int timeout_ms,
                              const rd_kafka_message_t **message)
{
    while ((*message = take(reader, timeout_ms)) != NULL) {
        unsigned partition = (*message)->partition;
        rd_kafka_resp_err_t cause = (*message)->err;
        if (partition < reader->partitions && reader->next[partition] == NOT_READ)
            continue;
        if (cause == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
            /* The complaint may be about an offset that was sought earlier. */
            int64_t sought = reader->next[partition];
            topic_reader_seek(reader, partition, (*message)->offset == sought ? IN_GAP : sought);
            continue;
        }
        if (cause != 0 && cause != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            return FETCH_ERROR;
        if (reader->next[partition] == IN_GAP) {
            /* This message shows where the gap ends. The next call gives the message itself. */
            reader->message_is_unread = true;
            reader->next[partition] = (*message)->offset;
            return FETCH_GAP;
        }
        bool is_end = cause == RD_KAFKA_RESP_ERR__PARTITION_EOF;
        reader->next[partition] = is_end ? (*message)->offset : (*message)->offset + 1;
        return is_end ? FETCH_END : FETCH_MESSAGE;
    }
    return FETCH_NOTHING;
}

bool topic_reader_scan(TopicReader *reader, int64_t *next, int64_t end,
                       bool (*visit)(const rd_kafka_message_t *message, void *data), void *data,
                       GError **error)
{
    if (*next >= end)
        return true;
    topic_reader_seek(reader, 0, *next);
    rd_kafka_resp_err_t cause = RD_KAFKA_RESP_ERR__TIMED_OUT;
    int64_t deadline = clock_now() + STORE_PATIENCE;
    bool more = true;
    while (more && *next < end && clock_now() < deadline &&
           store_is_usable(&reader->kafka->base, NULL)) {
        const rd_kafka_message_t *message = NULL;
        FetchResult result = topic_reader_next(reader, 100, &message);
        if (result == FETCH_ERROR)
            cause = message->err;
        if (result == FETCH_ERROR || result == FETCH_NOTHING)
            continue;
        *next = reader->next[0];
        more = result != FETCH_MESSAGE || visit(message, data);
        deadline = clock_now() + STORE_PATIENCE;
    }
    topic_reader_drop(reader, 0);
    return !more || *next >= end ||
           kafka_fail(reader->kafka, error, "read", rd_kafka_topic_name(reader->topic), cause);
}

typedef struct {
    JournalCursor base;
    TopicReader *reader;
} KafkaCursor;

static TopicReader *reader_of(JournalCursor *cursor)
{
    return ((KafkaCursor *)cursor)->reader;
}

JournalCursor *kafka_cursor_new(Journal *journal, Waker *waker, GError **error)
{
    KafkaCursor cursor = {{journal},
                          topic_reader_new((KafkaJournal *)journal, TOPIC_RECORDS, waker, error)};
    return cursor.reader != NULL ? g_memdup2(&cursor, sizeof cursor) : NULL;
}

void kafka_cursor_free(JournalCursor *cursor)
{
    topic_reader_free(reader_of(cursor));
    g_free(cursor);
}

void kafka_cursor_seek(JournalCursor *cursor, unsigned partition, int64_t offset)
{
    topic_reader_seek(reader_of(cursor), partition, offset);
}

void kafka_cursor_drop(JournalCursor *cursor, unsigned partition)
{
    topic_reader_drop(reader_of(cursor), partition);
}

CursorResult kafka_cursor_next(JournalCursor *cursor, JournalEntry *entry)
{
    TopicReader *reader = reader_of(cursor);
    const rd_kafka_message_t *message = NULL;
    for (FetchResult result; (result = topic_reader_next(reader, 0, &message)) != FETCH_NOTHING;) {
        if (result == FETCH_ERROR)
            log_warning("Kafka: cannot read %s: %s", rd_kafka_topic_name(reader->topic),
                        rd_kafka_err2str(message->err));
        if (result == FETCH_ERROR || result == FETCH_END)
            continue;
        *entry = (JournalEntry){.partition = message->partition, .offset = message->offset};
        if (result == FETCH_GAP)
            return CURSOR_GAP;
        entry->record = bytes_of(message->payload, message->len);
        return CURSOR_ENTRY;
    }
    return CURSOR_IDLE;
}
