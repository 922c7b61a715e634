/* Finding, creating and checking the topics. */
#include "kafka.h"

#include "cachetail/base/log.h"

#define MESSAGE_LIMIT 1000000

typedef struct {
    const char *name;
    const char *value;
} TopicSetting;

/* Only closed segments are compacted, and a table is read from its start: so they close early. */
static const TopicSetting settings_of[TOPIC_COUNT][6] = {
    [TOPIC_RECORDS] = {{"cleanup.policy", "delete"}},
    [TOPIC_STATE] = {{"cleanup.policy", "compact"},
                     {"segment.bytes", "4194304"},
                     {"segment.ms", "600000"},
                     {"min.cleanable.dirty.ratio", "0.1"},
                     {"delete.retention.ms", "3600000"}},
    [TOPIC_LETTERS] = {{"cleanup.policy", "compact"},
                       {"segment.bytes", "16777216"},
                       {"segment.ms", "600000"},
                       {"min.cleanable.dirty.ratio", "0.1"},
                       {"delete.retention.ms", "3600000"}},
};

static bool read_metadata(KafkaJournal *kafka, const rd_kafka_metadata_t *metadata,
                          KafkaMetadata *known, GError **error)
{
    *known = (KafkaMetadata){.brokers = metadata->broker_cnt};
    for (TopicKind kind = 0; kind < TOPIC_COUNT; kind++) {
        const char *name = kafka->topics[kind].name;
        rd_kafka_resp_err_t cause = RD_KAFKA_RESP_ERR__PARTIAL;
        for (int i = 0; i < metadata->topic_cnt; i++)
            if (g_str_equal(metadata->topics[i].topic, name)) {
                cause = metadata->topics[i].err;
                known->partitions[kind] = metadata->topics[i].partition_cnt;
            }
        if (cause != 0 && cause != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
            return kafka_fail(kafka, error, "describe", name, cause);
        known->missing += known->partitions[kind] == 0;
    }
    return true;
}

/* This also tells the producer where the partitions are, before its first message has to ask. */
bool kafka_read_metadata(KafkaJournal *kafka, KafkaMetadata *known, GError **error)
{
    int64_t deadline = clock_now() + STORE_PATIENCE;
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t cause;
    while ((cause = rd_kafka_metadata(kafka->producer, false, NULL, &metadata, KAFKA_SLICE_MS)) !=
           0) {
        /* While it opens, a journal whose brokers are all down fails at once. */
        bool is_hopeless =
            !kafka->is_open && kafka->all_brokers_down && cause == RD_KAFKA_RESP_ERR__TRANSPORT;
        if (is_hopeless || !kafka_try_again(kafka, cause, deadline))
            return kafka_fail(kafka, error, "reach", kafka->brokers, cause);
    }
    bool done = read_metadata(kafka, metadata, known, error);
    rd_kafka_metadata_destroy(metadata);
    return done;
}

typedef struct {
    rd_kafka_queue_t *queue;
    rd_kafka_AdminOptions_t *options;
    rd_kafka_event_t *answer;
} AdminRequest;

static AdminRequest request_start(KafkaJournal *kafka, rd_kafka_admin_op_t operation)
{
    AdminRequest request = {.queue = rd_kafka_queue_new(kafka->producer),
                            .options = rd_kafka_AdminOptions_new(kafka->producer, operation)};
    rd_kafka_AdminOptions_set_request_timeout(request.options, STORE_PATIENCE / MILLISECOND, NULL,
                                              0);
    return request;
}

static void request_clear(AdminRequest *request)
{
    rd_kafka_event_destroy(request->answer);
    rd_kafka_AdminOptions_destroy(request->options);
    rd_kafka_queue_destroy(request->queue);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AdminRequest, request_clear)

/* The request has a time-out of its own. */
static rd_kafka_resp_err_t request_await(KafkaJournal *kafka, AdminRequest *request)
{
    while ((request->answer = rd_kafka_queue_poll(request->queue, KAFKA_SLICE_MS)) == NULL)
        if (!store_is_usable(&kafka->base, NULL))
            return RD_KAFKA_RESP_ERR__INTR;
    return rd_kafka_event_error(request->answer);
}

static rd_kafka_NewTopic_t *design_topic(const KafkaJournal *kafka, TopicKind kind,
                                         unsigned partitions, unsigned brokers)
{
    int replicas = (int)CLAMP(brokers, 1, 3);
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(
        kafka->topics[kind].name, kind == TOPIC_RECORDS ? (int)partitions : 1, replicas, NULL, 0);
    g_assert(topic != NULL);
    /* With two brokers, asking for both would stop the journal whenever one restarts. */
    rd_kafka_NewTopic_set_config(topic, "min.insync.replicas", replicas == 3 ? "2" : "1");
    rd_kafka_NewTopic_set_config(topic, "max.message.bytes", "1048588");
    /* Otherwise a clock that is wrong gets messages refused, or expired early. */
    rd_kafka_NewTopic_set_config(topic, "message.timestamp.type", "LogAppendTime");
    for (const TopicSetting *setting = settings_of[kind]; setting->name != NULL; setting++)
        rd_kafka_NewTopic_set_config(topic, setting->name, setting->value);
    return topic;
}

static bool read_creations(const rd_kafka_event_t *answer, bool dry_run, GError **error)
{
    size_t count = 0;
    const rd_kafka_topic_result_t **results = rd_kafka_CreateTopics_result_topics(answer, &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = rd_kafka_topic_result_name(results[i]);
        const char *detail = rd_kafka_topic_result_error_string(results[i]);
        rd_kafka_resp_err_t cause = rd_kafka_topic_result_error(results[i]);
        if (cause == 0 && !dry_run)
            log_info("created the Kafka topic %s", name);
        if (cause != 0 && cause != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
            return error_fail(error,
                              "Kafka: cannot create %s: %s; allow that, or create the topic as "
                              "docs/journal.md says",
                              name, detail != NULL ? detail : rd_kafka_err2str(cause));
    }
    return true;
}

bool kafka_create_topics(KafkaJournal *kafka, KafkaMetadata *known, unsigned partitions,
                         bool dry_run, GError **error)
{
    if (known->missing == 0)
        return true;
    rd_kafka_NewTopic_t *topics[TOPIC_COUNT];
    size_t count = 0;
    for (TopicKind kind = 0; kind < TOPIC_COUNT; kind++)
        if (known->partitions[kind] == 0)
            topics[count++] = design_topic(kafka, kind, partitions, known->brokers);
    g_auto(AdminRequest) request = request_start(kafka, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_validate_only(request.options, dry_run, NULL, 0);
    rd_kafka_CreateTopics(kafka->producer, topics, count, request.options, request.queue);
    rd_kafka_NewTopic_destroy_array(topics, count);
    rd_kafka_resp_err_t cause = request_await(kafka, &request);
    if (cause != 0)
        return kafka_fail(kafka, error, "create", "the topics", cause);
    if (!read_creations(request.answer, dry_run, error))
        return false;

    int64_t deadline = clock_now() + STORE_PATIENCE;
    while (!dry_run && known->missing > 0) { /* until the brokers have heard of them */
        cause = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        if (!kafka_try_again(kafka, cause, deadline))
            return kafka_fail(kafka, error, "find", "the topics that it created", cause);
        if (!kafka_read_metadata(kafka, known, error))
            return false;
    }
    return true;
}

static bool check_settings(const rd_kafka_ConfigResource_t *topic, TopicKind kind, GError **error)
{
    const char *topic_name = rd_kafka_ConfigResource_name(topic);
    const char *policy = settings_of[kind][0].value;
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(topic, &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = rd_kafka_ConfigEntry_name(entries[i]);
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);
        const char *needed = NULL;
        if (value != NULL && g_str_equal(name, "cleanup.policy") && !g_str_equal(value, policy))
            needed = policy;
        if (value != NULL && g_str_equal(name, "max.message.bytes") &&
            g_ascii_strtoll(value, NULL, 10) < MESSAGE_LIMIT)
            needed = G_STRINGIFY(MESSAGE_LIMIT);
        if (needed != NULL)
            return error_config(error,
                                "the Kafka topic %s has %s=%s, and cachetail needs %s; run "
                                "kafka-configs.sh --alter --topic %s --add-config %s=%s",
                                topic_name, name, value, needed, topic_name, name, needed);
    }
    return true;
}

static bool check_topic(KafkaJournal *kafka, TopicKind kind, GError **error)
{
    const char *name = kafka->topics[kind].name;
    int64_t deadline = clock_now() + STORE_PATIENCE;
    rd_kafka_resp_err_t cause;
    do { /* the broker that answers may not have heard of a new topic */
        rd_kafka_ConfigResource_t *topic =
            rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name);
        g_auto(AdminRequest) request = request_start(kafka, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
        rd_kafka_DescribeConfigs(kafka->producer, &topic, 1, request.options, request.queue);
        rd_kafka_ConfigResource_destroy(topic);
        if ((cause = request_await(kafka, &request)) != 0)
            continue;
        size_t count = 0;
        const rd_kafka_ConfigResource_t **found =
            rd_kafka_DescribeConfigs_result_resources(request.answer, &count);
        cause = count == 1 ? rd_kafka_ConfigResource_error(found[0]) : RD_KAFKA_RESP_ERR__PARTIAL;
        if (cause == 0)
            return check_settings(found[0], kind, error);
    } while (kafka_try_again(kafka, cause, deadline));
    return kafka_fail(kafka, error, "read the settings of", name, cause);
}

bool kafka_check_topics(KafkaJournal *kafka, const KafkaMetadata *known, GError **error)
{
    for (TopicKind kind = 0; kind < TOPIC_COUNT; kind++)
        if (known->partitions[kind] > 0 && !check_topic(kafka, kind, error))
            return false;
    return true;
}

/* Not rd_kafka_query_watermark_offsets(), which overstays its time-out before librdkafka 2.3. */
bool kafka_find_offset(KafkaJournal *kafka, TopicKind topic, unsigned partition, int64_t which,
                       int64_t *offset, GError **error)
{
    const char *name = kafka->topics[topic].name;
    int64_t known = kafka_known_end(kafka, topic, partition);
    int64_t deadline = clock_now() + STORE_PATIENCE;
    rd_kafka_resp_err_t cause;
    do {
        g_autoptr(rd_kafka_topic_partition_list_t) list = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_t *asked =
            rd_kafka_topic_partition_list_add(list, name, (int32_t)partition);
        asked->offset = which;
        cause = rd_kafka_offsets_for_times(kafka->producer, list, KAFKA_SLICE_MS);
        if (cause == 0)
            cause =
                asked->err == 0 && asked->offset < 0 ? RD_KAFKA_RESP_ERR__NO_OFFSET : asked->err;
        if (cause == 0) {
            *offset = asked->offset;
            return which != RD_KAFKA_OFFSET_END ||
                   kafka_note_end(kafka, topic, partition, known, *offset, error);
        }
    } while (kafka_try_again(kafka, cause, deadline));
    return kafka_fail(kafka, error, "find the offsets of", name, cause);
}
