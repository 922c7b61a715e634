/* Opens the Kafka journal. */
#include "kafka.h"

bool kafka_may_create(const KafkaJournal *kafka, GError **error)
{
    g_autofree char *place = g_strdup_printf("Kafka under the name \"%s\"", kafka->name);
    return kafka->base.access == JOURNAL_CREATE || store_fail_absent(error, place);
}

static KafkaJournal *kafka_connect(const Config *config, JournalAccess access, KafkaMetadata *known,
                                   GError **error)
{
    static const char *const suffixes[] = {".invalidations", ".checkpoint", ".dead-letters"};
    KafkaJournal *kafka = g_new(KafkaJournal, 1);
    *kafka = (KafkaJournal){.base = {.store = &kafka_store, .access = access},
                            .name = g_strdup(config->name),
                            .brokers = g_strdup(config->kafka.brokers)};
    kafka->tables[KV_STATE] = table_copy_new(TOPIC_STATE);
    kafka->tables[KV_LETTERS] = table_copy_new(TOPIC_LETTERS);
    for (TopicKind kind = 0; kind < TOPIC_COUNT; kind++)
        kafka->topics[kind].name = g_strconcat(config->name, suffixes[kind], NULL);
    if (kafka_configure(kafka, &config->kafka, error) && kafka_start_producer(kafka, error) &&
        kafka_read_metadata(kafka, known, error) &&
        (access != JOURNAL_CREATE ||
         kafka_create_topics(kafka, known, config->kafka.partitions, false, error)))
        return kafka;
    journal_close(&kafka->base);
    return NULL;
}

static Journal *kafka_open(const Config *config, JournalAccess access, GError **error)
{
    KafkaMetadata known;
    KafkaJournal *kafka = kafka_connect(config, access, &known, error);
    g_autoptr(Journal) journal = (Journal *)kafka;
    if (kafka == NULL || (known.missing > 0 && !kafka_may_create(kafka, error)) ||
        (access == JOURNAL_CREATE && !kafka_check_topics(kafka, &known, error)))
        return NULL;
    journal->partitions = known.partitions[TOPIC_RECORDS];
    for (TopicKind kind = 0; kind < TOPIC_COUNT; kind++) {
        kafka->topics[kind].partitions = kind == TOPIC_RECORDS ? journal->partitions : 1;
        kafka->topics[kind].ends = g_new0(int64_t, kafka->topics[kind].partitions);
    }
    if (!kafka_identify(kafka, error))
        return NULL;
    kafka->is_open = true;
    kafka->watcher = worker_start("journal", kafka_watch, kafka);
    return g_steal_pointer(&journal);
}

static bool kafka_bounds(Journal *journal, unsigned partition, int64_t *first, int64_t *end,
                         GError **error)
{
    KafkaJournal *kafka = (KafkaJournal *)journal;
    return kafka_find_offset(kafka, TOPIC_RECORDS, partition, RD_KAFKA_OFFSET_BEGINNING, first,
                             error) &&
           kafka_find_offset(kafka, TOPIC_RECORDS, partition, RD_KAFKA_OFFSET_END, end, error);
}

static void kafka_close(Journal *journal)
{
    KafkaJournal *kafka = (KafkaJournal *)journal;
    worker_join(kafka->watcher);
    table_copy_free(kafka->tables[KV_STATE]);
    table_copy_free(kafka->tables[KV_LETTERS]);
    for (KafkaTopic *topic = kafka->topics; topic < kafka->topics + TOPIC_COUNT; topic++) {
        g_clear_pointer(&topic->handle, rd_kafka_topic_destroy);
        g_free(topic->name);
        g_free(topic->ends);
    }
    g_clear_pointer(&kafka->producer, rd_kafka_destroy);
    rd_kafka_conf_destroy(kafka->settings);
    g_ptr_array_unref(kafka->secrets);
    g_mutex_clear(&kafka->lock);
    g_cond_clear(&kafka->delivered);
    g_free(kafka->problem);
    g_free(kafka->brokers);
    g_free(kafka->name);
}

static char *kafka_probe(const Config *config, GError **error)
{
    KafkaMetadata known;
    KafkaJournal *kafka = kafka_connect(config, JOURNAL_READ, &known, error);
    g_autoptr(Journal) journal = (Journal *)kafka;
    if (kafka == NULL || !kafka_check_topics(kafka, &known, error) ||
        !kafka_create_topics(kafka, &known, config->kafka.partitions, true, error))
        return NULL;
    return g_strdup_printf("Kafka at %s, %u broker%s; %s", kafka->brokers, known.brokers,
                           known.brokers == 1 ? "" : "s",
                           known.missing > 0 ? "`run` will create the missing topics"
                                             : "the topics are there");
}

const Store kafka_store = {
    .open = kafka_open,
    .probe = kafka_probe,
    .close = kafka_close,
    .append = kafka_append,
    .bounds = kafka_bounds,
    .put = kafka_put,
    .select = kafka_select,
    .cursor_new = kafka_cursor_new,
    .cursor_free = kafka_cursor_free,
    .cursor_seek = kafka_cursor_seek,
    .cursor_drop = kafka_cursor_drop,
    .cursor_next = kafka_cursor_next,
    .claim = kafka_claim,
    .claim_free = kafka_claim_free,
    .claim_holds = kafka_claim_holds,
    .count_claims = kafka_count_claims,
};
