/* Opens the Kafka journal: finds, creates and checks its topics, and notices when part is lost. */
#include "kafka.h"

#include "cachetail/base/hash.h"
#include "cachetail/base/log.h"
#include "cachetail/journal/publish.h"
#include "topic_design.h"

#define MESSAGE_LIMIT 1000000

typedef struct {
    unsigned brokers;
    unsigned missing;                 /* topics */
    unsigned partitions[TOPIC_COUNT]; /* 0 for one that is missing */
    unsigned copies[TOPIC_COUNT];     /* of the partition that has fewest; 0 if it is not known */
} KafkaMetadata;

static unsigned fewest_copies(const rd_kafka_metadata_topic_t *topic)
{
    int fewest = 0;
    for (int i = 0; i < topic->partition_cnt; i++)
        if (i == 0 || topic->partitions[i].replica_cnt < fewest)
            fewest = topic->partitions[i].replica_cnt;
    return (unsigned)fewest;
}

static bool take_metadata(KafkaJournal *kafka, const rd_kafka_metadata_t *metadata,
                          KafkaMetadata *known, GError **error)
{
    *known = (KafkaMetadata){.brokers = metadata->broker_cnt};
    for (TopicKind kind = 0; kind < kafka->topic_count; kind++) {
        const char *name = kafka->topics[kind].name;
        rd_kafka_resp_err_t cause = RD_KAFKA_RESP_ERR__PARTIAL;
        for (int i = 0; i < metadata->topic_cnt; i++)
            if (g_str_equal(metadata->topics[i].topic, name)) {
                cause = metadata->topics[i].err;
                known->partitions[kind] = metadata->topics[i].partition_cnt;
                known->copies[kind] = fewest_copies(&metadata->topics[i]);
            }
        if (cause != 0 && cause != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
            return kafka_fail(kafka, error, "describe", name, cause);
        known->missing += known->partitions[kind] == 0;
    }
    return true;
}

/* This also tells the producer where the partitions are, before its first message has to ask. */
static bool read_metadata(KafkaJournal *kafka, KafkaMetadata *known, GError **error)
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
    bool done = take_metadata(kafka, metadata, known, error);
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

/* A CreateTopics request. `detail` gets the broker's words, if it has any; the caller frees it. */
static rd_kafka_resp_err_t request_topic(KafkaJournal *kafka, rd_kafka_NewTopic_t *topic,
                                         bool dry_run, char **detail)
{
    g_auto(AdminRequest) request = request_start(kafka, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_validate_only(request.options, dry_run, NULL, 0);
    rd_kafka_CreateTopics(kafka->producer, &topic, 1, request.options, request.queue);
    rd_kafka_NewTopic_destroy(topic);
    rd_kafka_resp_err_t cause = request_await(kafka, &request);
    if (cause != 0)
        return cause;
    size_t count = 0;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(request.answer, &count);
    if (count != 1)
        return RD_KAFKA_RESP_ERR__PARTIAL;
    if (detail != NULL)
        *detail = g_strdup(rd_kafka_topic_result_error_string(results[0]));
    return rd_kafka_topic_result_error(results[0]);
}

static rd_kafka_resp_err_t try_design(const TopicDesign *design, void *kafka)
{
    return request_topic(kafka, topic_design_build(design), true, NULL);
}

static bool create_topic(KafkaJournal *kafka, TopicDesign design, bool dry_run, GError **error)
{
    g_autofree char *detail = NULL;
    g_autofree char *changes = topic_design_fit(&design, try_design, kafka);
    rd_kafka_resp_err_t cause = request_topic(kafka, topic_design_build(&design), dry_run, &detail);
    if (cause == 0 && !dry_run)
        log_info("created the Kafka topic %s%s%s", design.name,
                 changes != NULL ? ", as the cluster allows: " : "",
                 changes != NULL ? changes : "");
    if (cause == 0 || cause == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        return true;
    if (cause < 0)
        return kafka_fail(kafka, error, "create", design.name, cause);
    return error_fail(error,
                      "Kafka: cannot create %s: %s; allow that, or create the topic as "
                      "docs/journal.md says",
                      design.name, detail != NULL ? detail : rd_kafka_err2str(cause));
}

/* Creates the topics that are missing, and updates `known`; or only asks whether it could. */
static bool create_topics(KafkaJournal *kafka, KafkaMetadata *known, unsigned partitions,
                          bool dry_run, GError **error)
{
    for (TopicKind kind = 0; kind < kafka->topic_count; kind++) {
        TopicDesign design =
            topic_design(kafka->topics[kind].name, kind, partitions, known->brokers);
        if (known->partitions[kind] == 0 && !create_topic(kafka, design, dry_run, error))
            return false;
    }
    int64_t deadline = clock_now() + STORE_PATIENCE;
    while (!dry_run && known->missing > 0) { /* until the brokers have heard of them */
        rd_kafka_resp_err_t cause = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        if (!kafka_try_again(kafka, cause, deadline))
            return kafka_fail(kafka, error, "find", "the topics that it created", cause);
        if (!read_metadata(kafka, known, error))
            return false;
    }
    return true;
}

static bool check_settings(const rd_kafka_ConfigResource_t *topic, TopicKind kind, GError **error)
{
    const char *topic_name = rd_kafka_ConfigResource_name(topic);
    const char *policy = topic_cleanup_policy(kind);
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

/* Refuses a topic whose settings would lose what is stored in it. */
static bool check_topics(KafkaJournal *kafka, const KafkaMetadata *known, GError **error)
{
    for (TopicKind kind = 0; kind < kafka->topic_count; kind++)
        if (known->partitions[kind] > 0 && !check_topic(kafka, kind, error))
            return false;
    return true;
}

static bool check_copies(const KafkaJournal *kafka, const KafkaMetadata *known, GError **error)
{
    unsigned wanted = topic_wanted_copies(known->brokers);
    g_autoptr(GString) topics = g_string_new(NULL);
    for (TopicKind kind = 0; kind < kafka->topic_count; kind++)
        if (known->copies[kind] > 0 && known->copies[kind] < wanted)
            g_string_append_printf(topics, "%s%s has %u", topics->len > 0 ? ", " : "",
                                   kafka->topics[kind].name, known->copies[kind]);
    return topics->len == 0 ||
           error_fail(error,
                      "Kafka at %s could hold %u copies of each topic, and %s; a broker that fails "
                      "can then stop the journal or cost a sweep, so add replicas with "
                      "kafka-reassign-partitions.sh",
                      kafka->brokers, wanted, topics->str);
}

/* `which` is RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. Not
 * rd_kafka_query_watermark_offsets(), which overstays its time-out before librdkafka 2.3. */
static rd_kafka_topic_partition_list_t *find_offsets(KafkaJournal *kafka, TopicKind topic,
                                                     unsigned partition, unsigned count,
                                                     int64_t which, GError **error)
{
    const char *name = kafka->topics[topic].name;
    int64_t deadline = clock_now() + STORE_PATIENCE;
    rd_kafka_resp_err_t cause;
    do {
        g_autoptr(rd_kafka_topic_partition_list_t) list =
            rd_kafka_topic_partition_list_new((int)count);
        for (unsigned i = 0; i < count; i++)
            rd_kafka_topic_partition_list_add(list, name, (int32_t)(partition + i))->offset = which;
        cause = rd_kafka_offsets_for_times(kafka->producer, list, KAFKA_SLICE_MS);
        for (unsigned i = 0; i < count && cause == 0; i++) {
            const rd_kafka_topic_partition_t *asked = &list->elems[i];
            cause =
                asked->err == 0 && asked->offset < 0 ? RD_KAFKA_RESP_ERR__NO_OFFSET : asked->err;
        }
        if (cause == 0)
            return g_steal_pointer(&list);
    } while (kafka_try_again(kafka, cause, deadline));
    kafka_fail(kafka, error, "find the offsets of", name, cause);
    return NULL;
}

bool kafka_find_end(KafkaJournal *kafka, TopicKind topic, int64_t *end, GError **error)
{
    g_autofree int64_t *known = kafka_known_ends(kafka, topic);
    g_autoptr(rd_kafka_topic_partition_list_t) ends =
        find_offsets(kafka, topic, 0, 1, RD_KAFKA_OFFSET_END, error);
    if (ends == NULL)
        return false;
    *end = ends->elems[0].offset;
    return kafka_note_end(kafka, topic, 0, known[0], *end, error);
}

/* ---- Loss ---- */

/* librdkafka before 2.3 cannot tell a topic from a later one of the same name. So the journal's id
 * is "FINGERPRINT-LOSSES": a digest of its very first record, and a count of the times that records
 * or dead letters were found missing. The state table keeps it, for when that record has expired.
 */

#define ID_NAME "journal/id"
#define FINGERPRINT_LENGTH 16
#define CHECK_INTERVAL (3 * SECOND)

bool kafka_may_create(const KafkaJournal *kafka, GError **error)
{
    const char *target = kafka->base.target;
    g_autofree char *place =
        g_strdup_printf("Kafka under the name \"%s\"%s%s", kafka->name,
                        target != NULL ? " for the target " : "", target != NULL ? target : "");
    return kafka->base.access == JOURNAL_CREATE || store_fail_absent(error, place);
}

TopicKind kafka_find_table(const KafkaJournal *kafka, KvTable table, Bytes name)
{
    static const char *const shared[] = {CHECKPOINT_NAME, CATALOG_NAME, SHAPES_NAME, ID_NAME};
    bool is_own = kafka->base.target != NULL;
    if (table == KV_LETTERS)
        return is_own ? TOPIC_TARGET_LETTERS : TOPIC_LETTERS;
    for (size_t i = 0; i < G_N_ELEMENTS(shared); i++)
        is_own &= !bytes_equal(name, bytes_of_text(shared[i]));
    return is_own ? TOPIC_TARGET_STATE : TOPIC_STATE;
}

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

int64_t *kafka_known_ends(KafkaJournal *kafka, TopicKind topic)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&kafka->lock);
    return g_memdup2(kafka->topics[topic].ends, kafka->topics[topic].partitions * sizeof(int64_t));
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
    bool may_store = kafka->is_open && kafka->base.access != JOURNAL_READ;
    if (may_store && topic == TOPIC_TARGET_LETTERS) {
        kafka_renew_target(kafka, false, NULL);
    } else if (may_store && (topic == TOPIC_RECORDS || topic == TOPIC_LETTERS)) {
        g_autofree char *id = spell_id(kafka->shared_id, kafka->shared_id, 1);
        put_id(kafka, id, NULL);
    }
    store_mark_lost(&kafka->base, "the Kafka topic %s has lost messages, or been created anew",
                    kafka->topics[topic].name);
    return store_is_usable(&kafka->base, error);
}

/* Processes that start together may each append a first record; they all read the same one. */
static char *take_fingerprint(KafkaJournal *kafka, const char *stored_id, GError **error)
{
    Stretch kept = {0};
    if (!journal_bounds(&kafka->base, 0, 1, &kept, error))
        return NULL;
    if (kept.from > 0 && stored_id != NULL)
        return g_strdup(stored_id);
    if (kept.from == kept.to) {
        g_autoptr(Batch) nothing = batch_new();
        Pb__Record barrier = PB__RECORD__INIT;
        barrier.kind = PB__RECORD__KIND__BARRIER;
        barrier.time = clock_wall();
        if (!kafka_may_create(kafka, error) ||
            !batch_publish(nothing, &kafka->base, barrier, error))
            return NULL;
    }
    return kafka_digest_record(kafka, kept.from, error);
}

/* Sets the shared id, and stores it if it is new. */
static bool identify_shared(KafkaJournal *kafka, GError **error)
{
    /* The topic of dead letters is given a message at once, so one with none is new. */
    int64_t letters_end = 0;
    g_autofree char *stored = NULL;
    if (!get_id(kafka, &stored, error) ||
        !kafka_find_end(kafka, TOPIC_LETTERS, &letters_end, error))
        return false;
    g_autofree char *fingerprint = take_fingerprint(kafka, stored, error);
    if (fingerprint == NULL)
        return false;
    char *id = kafka->shared_id = spell_id(fingerprint, stored, letters_end == 0);
    if (g_strcmp0(id, stored) == 0)
        return true;
    if (!kafka_may_create(kafka, error))
        return false;
    /* After a loss the new id is stored first, since the mark hides that the topic was empty. A
     * first start stores it last, or a second one would take the empty topic for a loss. */
    if (stored != NULL && !put_id(kafka, id, error))
        return false;
    if (letters_end == 0 && !kafka_mark_created(kafka, TOPIC_LETTERS, NULL, error))
        return false;
    return stored != NULL || put_id(kafka, id, error);
}

static bool identify(KafkaJournal *kafka, GError **error)
{
    if (!identify_shared(kafka, error))
        return false;
    if (kafka->base.target != NULL)
        return kafka_identify_target(kafka, error);
    kafka->base.id = g_strdup(kafka->shared_id);
    return true;
}

/* A failure to ask proves nothing, and the calls that it hinders report it. */
static void check_for_loss(KafkaJournal *kafka)
{
    Journal *journal = &kafka->base;
    KafkaMetadata known = {0};
    if (!read_metadata(kafka, &known, NULL))
        return;
    for (TopicKind kind = 0; kind < kafka->topic_count; kind++)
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
    if (g_strcmp0(id, kafka->shared_id) != 0)
        store_mark_lost(journal, "the journal in Kafka has been begun anew");
    else if (kafka_find_end(kafka, TOPIC_RECORDS, &end, NULL))
        kafka_find_end(kafka, kafka_find_table(kafka, KV_LETTERS, bytes_of_text("")), &end, NULL);
    if (journal->target != NULL)
        kafka_check_target(kafka);
}

static void watch_for_loss(Worker *worker, void *data)
{
    KafkaJournal *kafka = data;
    while (worker_sleep(worker, CHECK_INTERVAL) && store_is_usable(&kafka->base, NULL))
        check_for_loss(kafka);
}

/* ---- Opening ---- */

static KafkaJournal *kafka_connect(const Config *config, JournalAccess access, KafkaMetadata *known,
                                   GError **error)
{
    static const char *const suffixes[] = {"invalidations", "checkpoint", "dead-letters",
                                           "progress", "dead-letters"};
    KafkaJournal *kafka = g_new(KafkaJournal, 1);
    *kafka = (KafkaJournal){
        .base = {.store = &kafka_store, .access = access, .target = g_strdup(config->target)},
        .topic_count = config->target != NULL ? TOPIC_COUNT : TOPIC_TARGET_STATE,
        .name = g_strdup(config->name),
        .brokers = g_strdup(config->kafka.brokers)};
    for (TopicKind kind = TOPIC_STATE; kind < kafka->topic_count; kind++)
        kafka->tables[kind] =
            (TableCopy){.topic = kind, .items = bytes_table_new(g_atomic_rc_box_release, NULL)};
    for (TopicKind kind = 0; kind < kafka->topic_count; kind++)
        kafka->topics[kind].name =
            g_strjoin(".", config->name, suffixes[kind],
                      kind >= TOPIC_TARGET_STATE ? config->target : NULL, NULL);
    if (kafka_configure(kafka, &config->kafka, error) && kafka_start_producer(kafka, error) &&
        read_metadata(kafka, known, error) &&
        (access != JOURNAL_CREATE ||
         create_topics(kafka, known, config->kafka.partitions, false, error)))
        return kafka;
    journal_close(&kafka->base);
    return NULL;
}

static Journal *kafka_open(const Config *config, JournalAccess access, GError **error)
{
    KafkaMetadata known = {0};
    KafkaJournal *kafka = kafka_connect(config, access, &known, error);
    g_autoptr(Journal) journal = (Journal *)kafka;
    if (kafka == NULL || (known.missing > 0 && !kafka_may_create(kafka, error)) ||
        (access == JOURNAL_CREATE && !check_topics(kafka, &known, error)))
        return NULL;
    journal->partitions = known.partitions[TOPIC_RECORDS];
    for (TopicKind kind = 0; kind < kafka->topic_count; kind++) {
        kafka->topics[kind].partitions = kind == TOPIC_RECORDS ? journal->partitions : 1;
        kafka->topics[kind].ends = g_new0(int64_t, kafka->topics[kind].partitions);
    }
    if (!identify(kafka, error))
        return NULL;
    g_autoptr(GError) shortage = NULL;
    if (access == JOURNAL_CREATE && !check_copies(kafka, &known, &shortage))
        log_warning("%s", shortage->message);
    kafka->is_open = true;
    kafka->watcher = worker_start("journal", watch_for_loss, kafka);
    return g_steal_pointer(&journal);
}

static bool kafka_bounds(Journal *journal, unsigned partition, unsigned count, Stretch *kept,
                         GError **error)
{
    KafkaJournal *kafka = (KafkaJournal *)journal;
    g_autofree int64_t *known = kafka_known_ends(kafka, TOPIC_RECORDS);
    g_autoptr(rd_kafka_topic_partition_list_t) firsts =
        find_offsets(kafka, TOPIC_RECORDS, partition, count, RD_KAFKA_OFFSET_BEGINNING, error);
    g_autoptr(rd_kafka_topic_partition_list_t) ends =
        firsts != NULL
            ? find_offsets(kafka, TOPIC_RECORDS, partition, count, RD_KAFKA_OFFSET_END, error)
            : NULL;
    for (unsigned i = 0; ends != NULL && i < count; i++) {
        kept[i] = (Stretch){firsts->elems[i].offset, ends->elems[i].offset};
        if (!kafka_note_end(kafka, TOPIC_RECORDS, partition + i, known[partition + i], kept[i].to,
                            error))
            return false;
    }
    return ends != NULL;
}

static void kafka_close(Journal *journal)
{
    KafkaJournal *kafka = (KafkaJournal *)journal;
    worker_join(kafka->watcher);
    for (TopicKind table = TOPIC_STATE; table < kafka->topic_count; table++) {
        journal_cursor_free((JournalCursor *)kafka->tables[table].reader);
        g_hash_table_unref(kafka->tables[table].items);
    }
    for (KafkaTopic *topic = kafka->topics; topic < kafka->topics + kafka->topic_count; topic++) {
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
    g_free(kafka->shared_id);
    g_free(kafka->brokers);
    g_free(kafka->name);
}

static char *kafka_probe(const Config *config, GError **error)
{
    KafkaMetadata known = {0};
    KafkaJournal *kafka = kafka_connect(config, JOURNAL_READ, &known, error);
    g_autoptr(Journal) journal = (Journal *)kafka;
    if (kafka == NULL || !check_topics(kafka, &known, error) ||
        !create_topics(kafka, &known, config->kafka.partitions, true, error))
        return NULL;
    return g_strdup_printf("Kafka at %s, %u broker%s; %s", kafka->brokers, known.brokers,
                           known.brokers == 1 ? "" : "s",
                           known.missing > 0 ? "`run` will create the missing topics"
                                             : "the topics are there");
}

static bool kafka_check_copies(const Config *config, GError **error)
{
    KafkaMetadata known = {0};
    KafkaJournal *kafka = kafka_connect(config, JOURNAL_READ, &known, error);
    g_autoptr(Journal) journal = (Journal *)kafka;
    return kafka != NULL && check_copies(kafka, &known, error);
}

const Store kafka_store = {
    .open = kafka_open,
    .probe = kafka_probe,
    .check_copies = kafka_check_copies,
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
    .count_claims = kafka_count_claims,
};
