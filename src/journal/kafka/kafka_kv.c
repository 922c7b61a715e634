/* Reads a key-value table. In its compacted topic, the last message with a name is that name's
 * value. A copy of the table is kept, so that each read fetches only the messages that are new. */
#include "kafka.h"

#include "cachetail/base/hash.h"

/* A copy that is older may have missed a removal: the broker keeps those for an hour. */
#define COPY_LIFE (10 * MINUTE)

struct TableCopy {
    GMutex lock;
    TopicKind topic;
    TopicReader *reader; /* or NULL */
    GHashTable *items;   /* a set of KvItem, by name */
    int64_t next;        /* the offset that the copy has been brought up to */
    int64_t updated_at;
    int64_t messages; /* that the latest scan found */
};

TableCopy *table_copy_new(TopicKind topic)
{
    TableCopy *copy = g_new(TableCopy, 1);
    *copy = (TableCopy){.topic = topic, .items = bytes_table_new(g_atomic_rc_box_release, NULL)};
    return copy;
}

void table_copy_free(TableCopy *copy)
{
    topic_reader_free(copy->reader);
    g_hash_table_unref(copy->items);
    g_mutex_clear(&copy->lock);
    g_free(copy);
}

static bool take_message(const rd_kafka_message_t *message, void *data)
{
    TableCopy *copy = data;
    Bytes name = bytes_of(message->key, message->key_len);
    if (message->payload == NULL)
        g_hash_table_remove(copy->items, &name);
    else
        g_hash_table_add(copy->items,
                         store_item_new(name, bytes_of(message->payload, message->len)));
    copy->messages++;
    return true;
}

/* An offset with no message may have been compacted just now, in favour of a message past `end`.
 * So after any such hole this reads on, to the end as it is by then. */
static bool read_to_end(KafkaJournal *kafka, TableCopy *copy, int64_t end, GError **error)
{
    while (copy->next < end) {
        if (copy->reader == NULL)
            copy->reader = topic_reader_new(kafka, copy->topic, NULL, error);
        int64_t start = copy->next;
        copy->messages = 0;
        if (copy->reader == NULL ||
            !topic_reader_scan(copy->reader, &copy->next, end, take_message, copy, error))
            return false;
        bool had_holes = copy->messages < copy->next - start;
        if (had_holes &&
            !kafka_find_offset(kafka, copy->topic, 0, RD_KAFKA_OFFSET_END, &end, error))
            return false;
    }
    return true;
}

static bool update(KafkaJournal *kafka, TableCopy *copy, int64_t end, GError **error)
{
    if (clock_now() - copy->updated_at > COPY_LIFE) {
        g_hash_table_remove_all(copy->items);
        copy->next = 0;
    }
    bool done = read_to_end(kafka, copy, end, error);
    if (done)
        copy->updated_at = clock_now();
    /* A reader has threads and connections, and the letters seldom change. */
    if (copy->topic == TOPIC_LETTERS)
        g_clear_pointer(&copy->reader, topic_reader_free);
    return done;
}

bool kafka_select(Journal *journal, KvTable table, Bytes prefix, GPtrArray *items, GError **error)
{
    KafkaJournal *kafka = (KafkaJournal *)journal;
    TableCopy *copy = kafka->tables[table];
    int64_t end = 0;
    if (!kafka_find_offset(kafka, copy->topic, 0, RD_KAFKA_OFFSET_END, &end, error))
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
