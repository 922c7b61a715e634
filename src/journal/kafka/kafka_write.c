/* Producing.
 *
 * librdkafka neither retries nor is idempotent here. If any of a partition's messages fails, all of
 * them are sent again, which keeps their order; a duplicate is harmless. So the producer has no
 * state that could turn fatal, and no producer id to wait for as it starts. */
#include "kafka.h"

/* What one call hands to librdkafka at a time. */
#define WINDOW_BYTES (4 << 20)
#define WINDOW_MESSAGES 10000

typedef struct {
    unsigned partition;
    Bytes key;
    Bytes value;
    bool is_due;
    int64_t offset;
    rd_kafka_resp_err_t outcome;
} OutgoingMessage;

/* A delivery report names its message by a number, and not by a pointer: the call that sent the
 * message may have given up and freed it. */
typedef struct {
    OutgoingMessage *messages;
    size_t count;
    size_t first_number;
    size_t awaited;
} PendingWrite;

/* Returns whether it was the last that some call awaits. */
static bool take_report(KafkaJournal *kafka, const rd_kafka_message_t *report)
{
    for (GSList *link = kafka->pending_writes; link != NULL; link = link->next) {
        PendingWrite *pending = link->data;
        size_t index = GPOINTER_TO_SIZE(report->_private) - pending->first_number;
        if (index < pending->count) {
            pending->messages[index].offset = report->offset;
            pending->messages[index].outcome = report->err;
            return --pending->awaited == 0;
        }
    }
    return false;
}

static void take_event(rd_kafka_t *client G_GNUC_UNUSED, rd_kafka_event_t *event, void *data)
{
    KafkaJournal *kafka = data;
    if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR) {
        bool ends_wait = false;
        g_mutex_lock(&kafka->lock);
        for (const rd_kafka_message_t *report; (report = rd_kafka_event_message_next(event));)
            ends_wait |= take_report(kafka, report);
        g_mutex_unlock(&kafka->lock);
        if (ends_wait) /* outside the lock, or the woken thread would sleep again on that */
            g_cond_broadcast(&kafka->delivered);
    } else if (rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
        kafka->all_brokers_down = true;
    }
    rd_kafka_event_destroy(event);
}

bool kafka_start_producer(KafkaJournal *kafka, GError **error)
{
    rd_kafka_conf_t *settings = rd_kafka_conf_dup(kafka->settings);
    rd_kafka_conf_set_error_cb(settings, NULL);
    rd_kafka_conf_set_events(settings, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
    rd_kafka_conf_set_background_event_cb(settings, take_event);
    kafka->producer = kafka_client_new(kafka, RD_KAFKA_PRODUCER, settings, error);
    if (kafka->producer == NULL)
        return false;
    rd_kafka_queue_t *events = rd_kafka_queue_get_main(kafka->producer);
    rd_kafka_queue_t *background = rd_kafka_queue_get_background(kafka->producer);
    rd_kafka_queue_forward(events, background);
    rd_kafka_queue_destroy(events);
    rd_kafka_queue_destroy(background);
    for (KafkaTopic *topic = kafka->topics; topic < kafka->topics + kafka->topic_count; topic++)
        if ((topic->handle = rd_kafka_topic_new(kafka->producer, topic->name, NULL)) == NULL)
            return error_config(error, "Kafka: cannot use the topic %s with these properties: %s",
                                topic->name, rd_kafka_err2str(rd_kafka_last_error()));
    return true;
}

/* Sends the messages that are due, and waits for their outcomes. */
static void deliver(KafkaJournal *kafka, TopicKind topic, OutgoingMessage *messages, size_t count,
                    int64_t deadline)
{
    PendingWrite pending = {.messages = messages, .count = count};
    for (size_t i = 0; i < count; i++)
        if (messages[i].is_due) {
            messages[i].outcome = RD_KAFKA_RESP_ERR__TIMED_OUT;
            pending.awaited++;
        }
    g_mutex_lock(&kafka->lock);
    pending.first_number = kafka->messages_sent;
    kafka->messages_sent += count;
    kafka->pending_writes = g_slist_prepend(kafka->pending_writes, &pending);
    g_mutex_unlock(&kafka->lock);

    size_t refused = 0;
    for (OutgoingMessage *message = messages; message < messages + count; message++)
        if (message->is_due &&
            rd_kafka_produce(kafka->topics[topic].handle, (int32_t)message->partition,
                             RD_KAFKA_MSG_F_COPY, (void *)message->value.data, message->value.len,
                             message->key.data, message->key.len,
                             GSIZE_TO_POINTER(pending.first_number + (message - messages))) != 0) {
            message->outcome = rd_kafka_last_error();
            refused++;
        }

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&kafka->lock);
    pending.awaited -= refused;
    while (pending.awaited > 0 && clock_now() < deadline && store_is_usable(&kafka->base, NULL))
        g_cond_wait_until(&kafka->delivered, &kafka->lock, clock_now() + 100 * MILLISECOND);
    kafka->pending_writes = g_slist_remove(kafka->pending_writes, &pending);
}

/* Marks as due again all messages of a partition in which one failed. Returns a failure, or 0. */
static rd_kafka_resp_err_t review(OutgoingMessage *messages, size_t count, unsigned partitions)
{
    g_autofree bool *failed = g_new0(bool, partitions);
    rd_kafka_resp_err_t cause = 0;
    for (size_t i = 0; i < count; i++)
        if (messages[i].outcome != 0) {
            cause = messages[i].outcome;
            failed[messages[i].partition] = true;
        }
    for (size_t i = 0; i < count; i++)
        messages[i].is_due = failed[messages[i].partition];
    return cause;
}

static bool send_window(KafkaJournal *kafka, TopicKind topic, OutgoingMessage *messages,
                        size_t count, GError **error)
{
    unsigned partitions = kafka->topics[topic].partitions;
    g_autofree int64_t *known = kafka_known_ends(kafka, topic);
    int64_t deadline = clock_now() + STORE_PATIENCE;
    rd_kafka_resp_err_t cause;
    do {
        deliver(kafka, topic, messages, count, deadline);
        cause = review(messages, count, partitions);
    } while (cause != 0 && kafka_try_again(kafka, cause, deadline));
    if (cause != 0)
        return kafka_fail(kafka, error, "write to", kafka->topics[topic].name, cause);
    for (const OutgoingMessage *message = messages; message < messages + count; message++)
        if (!kafka_note_end(kafka, topic, message->partition, known[message->partition] + 1,
                            message->offset + 1, error))
            return false;
    return true;
}

static bool send_all(KafkaJournal *kafka, TopicKind topic, OutgoingMessage *messages, size_t count,
                     GError **error)
{
    for (size_t start = 0, end = 0; start < count; start = end) {
        for (size_t size = 0; end < count && size < WINDOW_BYTES && end - start < WINDOW_MESSAGES;
             end++) {
            messages[end].is_due = true;
            size += messages[end].key.len + messages[end].value.len;
        }
        if (!send_window(kafka, topic, messages + start, end - start, error))
            return false;
    }
    return true;
}

bool kafka_append(Journal *journal, JournalEntry *entries, size_t count, GError **error)
{
    g_autofree OutgoingMessage *messages = g_new(OutgoingMessage, count);
    for (size_t i = 0; i < count; i++)
        messages[i] =
            (OutgoingMessage){.partition = entries[i].partition, .value = entries[i].record};
    if (!send_all((KafkaJournal *)journal, TOPIC_RECORDS, messages, count, error))
        return false;
    for (size_t i = 0; i < count; i++)
        entries[i].offset = messages[i].offset;
    return true;
}

bool kafka_put(Journal *journal, KvTable table, const KvItem *items, size_t count, GError **error)
{
    g_autofree OutgoingMessage *messages = g_new(OutgoingMessage, count);
    for (size_t i = 0; i < count; i++)
        messages[i] = (OutgoingMessage){.key = items[i].name, .value = items[i].value};
    KafkaJournal *kafka = (KafkaJournal *)journal;
    return send_all(kafka, kafka_find_table(kafka, table, items[0].name), messages, count, error);
}

bool kafka_mark_created(KafkaJournal *kafka, TopicKind topic, bool *is_first, GError **error)
{
    OutgoingMessage mark = {.key = bytes_of_text("created")};
    if (!send_all(kafka, topic, &mark, 1, error))
        return false;
    if (is_first != NULL)
        *is_first = mark.offset == 0;
    return true;
}
