/* Reading a key-value table: in its compacted topic, the last message with a name is that name's
 * value. */
#include "kafka.h"

#include "cachetail/base/digest.h"

/* A copy that is older may have missed a removal: the broker keeps those for an hour. */
#define STATE_COPY_LIFE (10 * MINUTE)

static KvItem item_of(const rd_kafka_message_t *message)
{
    return (KvItem){bytes_of(message->key, message->key_len),
                    bytes_of(message->payload, message->len)};
}

typedef struct {
    bool (*visit)(const rd_kafka_message_t *message, void *data);
    void *data;
    int64_t visited;
    bool stopped;
} Pass;

static bool count_message(const rd_kafka_message_t *message, void *data)
{
    Pass *pass = data;
    pass->visited++;
    pass->stopped = !pass->visit(message, pass->data);
    return !pass->stopped;
}

/* Reads from *next to `end`. A message that is missing on the way may have been compacted just now,
 * in favour of one past `end`: so after any hole it reads on, to the end as it is by then. */
static bool read_through(KafkaJournal *kafka, TopicKind topic, Reader *reader, int64_t *next,
                         int64_t end, Pass pass, GError **error)
{
    for (;;) {
        int64_t start = *next;
        pass.visited = 0;
        if (!reader_scan(reader, next, end, count_message, &pass, error))
            return false;
        if (pass.stopped || pass.visited >= *next - start)
            return true;
        if (!kafka_find_offset(kafka, topic, 0, RD_KAFKA_OFFSET_END, &end, error))
            return false;
    }
}

/* ---- KV_STATE is small, so a copy is kept and brought up to date ---- */

static void unref_bytes(void *bytes)
{
    g_bytes_unref(bytes);
}

static Bytes bytes_of_shared(GBytes *shared)
{
    size_t size = 0;
    const void *data = g_bytes_get_data(shared, &size);
    return bytes_of(size > 0 ? data : "", size);
}

static bool copy_state(const rd_kafka_message_t *message, void *state)
{
    g_autoptr(GBytes) name = g_bytes_new(message->key, message->key_len);
    if (message->payload == NULL)
        g_hash_table_remove(state, name);
    else
        g_hash_table_replace(state, g_bytes_ref(name), g_bytes_new(message->payload, message->len));
    return true;
}

static bool update_state(KafkaJournal *kafka, int64_t end, GError **error)
{
    if (kafka->state_reader == NULL &&
        (kafka->state_reader = reader_new(kafka, TOPIC_STATE, NULL, error)) == NULL)
        return false;
    if (kafka->state == NULL || clock_now() - kafka->state_read_at > STATE_COPY_LIFE) {
        g_clear_pointer(&kafka->state, g_hash_table_unref);
        kafka->state = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, unref_bytes, unref_bytes);
        kafka->state_next = 0;
    }
    Pass pass = {.visit = copy_state, .data = kafka->state};
    if (!read_through(kafka, TOPIC_STATE, kafka->state_reader, &kafka->state_next, end, pass,
                      error))
        return false;
    kafka->state_read_at = clock_now();
    return true;
}

/* Names and values by turns. The visitor runs without the lock, since it may call us. */
static GPtrArray *select_state(KafkaJournal *kafka, int64_t end, Bytes prefix, GError **error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&kafka->state_lock);
    if (!update_state(kafka, end, error))
        return NULL;
    GPtrArray *selected = g_ptr_array_new_with_free_func(unref_bytes);
    GHashTableIter items;
    g_hash_table_iter_init(&items, kafka->state);
    for (void *name, *value; g_hash_table_iter_next(&items, &name, &value);)
        if (store_has_prefix(bytes_of_shared(name), prefix)) {
            g_ptr_array_add(selected, g_bytes_ref(name));
            g_ptr_array_add(selected, g_bytes_ref(value));
        }
    return selected;
}

static bool each_in_state(KafkaJournal *kafka, int64_t end, Bytes prefix, KvVisitor visit,
                          void *data, GError **error)
{
    g_autoptr(GPtrArray) selected = select_state(kafka, end, prefix, error);
    if (selected == NULL)
        return false;
    for (guint i = 0; i < selected->len; i += 2) {
        KvItem item = {bytes_of_shared(selected->pdata[i]),
                       bytes_of_shared(selected->pdata[i + 1])};
        if (!visit(&item, data))
            break;
    }
    return true;
}

/* ---- KV_LETTERS may be large, so it is read twice: for where each name was last put, and then
 * for the values. Only a digest and an offset are kept of each name. ---- */

typedef struct {
    Bytes prefix;
    DigestMap *unvisited; /* to the low half of the offset, which tells a name's messages apart */
    int64_t indexed;      /* the offset after the last that was */
    bool has_others;      /* a value was seen outside the prefix */
    KvVisitor visit;
    void *data;
} LetterScan;

static bool index_letter(const rd_kafka_message_t *message, void *data)
{
    LetterScan *scan = data;
    Bytes name = item_of(message).name;
    if (!store_has_prefix(name, scan->prefix))
        scan->has_others |= message->payload != NULL;
    else if (message->payload == NULL)
        digest_map_remove(scan->unvisited, digest_of(name, 0));
    else
        digest_map_put(scan->unvisited, digest_of(name, 0), (uint32_t)message->offset);
    return true;
}

/* If the message that was indexed has been compacted since, its successor stands in for it. */
static bool visit_letter(const rd_kafka_message_t *message, void *data)
{
    LetterScan *scan = data;
    KvItem item = item_of(message);
    Digest digest = digest_of(item.name, 0);
    const uint32_t *last = digest_map_find(scan->unvisited, digest);
    if (last == NULL || (message->offset < scan->indexed && (uint32_t)message->offset != *last))
        return true;
    digest_map_remove(scan->unvisited, digest);
    return (item.value.data == NULL || scan->visit(&item, scan->data)) &&
           digest_map_count(scan->unvisited) > 0;
}

static bool each_in_letters(KafkaJournal *kafka, int64_t end, Bytes prefix, KvVisitor visit,
                            void *data, GError **error)
{
    if (end == kafka->letters_empty_at)
        return true;
    g_autoptr(Reader) reader = reader_new(kafka, TOPIC_LETTERS, NULL, error);
    g_autoptr(DigestMap) unvisited = digest_map_new();
    LetterScan scan = {.prefix = prefix, .unvisited = unvisited, .visit = visit, .data = data};
    if (reader == NULL || !read_through(kafka, TOPIC_LETTERS, reader, &scan.indexed, end,
                                        (Pass){.visit = index_letter, .data = &scan}, error))
        return false;
    if (digest_map_count(unvisited) > 0)
        return read_through(kafka, TOPIC_LETTERS, reader, &(int64_t){0}, scan.indexed,
                            (Pass){.visit = visit_letter, .data = &scan}, error);
    if (!scan.has_others)
        kafka->letters_empty_at = scan.indexed;
    return true;
}

bool kafka_each(Journal *journal, KvTable table, Bytes prefix, KvVisitor visit, void *data,
                GError **error)
{
    KafkaJournal *kafka = (KafkaJournal *)journal;
    int64_t end = 0;
    if (!kafka_find_offset(kafka, table == KV_STATE ? TOPIC_STATE : TOPIC_LETTERS, 0,
                           RD_KAFKA_OFFSET_END, &end, error))
        return false;
    return table == KV_STATE ? each_in_state(kafka, end, prefix, visit, data, error)
                             : each_in_letters(kafka, end, prefix, visit, data, error);
}
