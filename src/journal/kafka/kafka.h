/* The Kafka store: a topic of records, and a compacted topic for each key-value table. */
#pragma once

#include "../store.h"

#include "cachetail/base/worker.h"

#include <librdkafka/rdkafka.h>

/* librdkafka's blocking calls cannot be interrupted, so they are made for this long at a time. */
#define KAFKA_SLICE_MS 1000

/* A consumer stops fetching while it holds this much. */
#define KAFKA_READ_AHEAD_KB 2000
#define KAFKA_READ_AHEAD_RECORDS 5000

/* For rd_kafka_queue_cb_event_enable(). */
static inline void kafka_wake(rd_kafka_t *client G_GNUC_UNUSED, void *waker)
{
    waker_wake(waker);
}

typedef enum {
    TOPIC_RECORDS,
    TOPIC_STATE,
    TOPIC_LETTERS,
    TOPIC_TARGET_STATE, /* only a named target has these two */
    TOPIC_TARGET_LETTERS,
    TOPIC_COUNT,
} TopicKind;

typedef struct {
    char *name;
    rd_kafka_topic_t *handle; /* the producer's */
    unsigned partitions;      /* of a table's, only the first is used */
    int64_t *ends;            /* the highest seen of each partition, under the journal's lock */
} KafkaTopic;

typedef struct TopicReader TopicReader;

/* What has been read of a key-value table. */
typedef struct {
    GMutex lock;
    TopicKind topic;
    TopicReader *reader; /* or NULL */
    GHashTable *items;   /* a set of KvItem, by name */
    int64_t next;        /* the offset that the copy has been brought up to */
    int64_t updated_at;
} TableCopy;

typedef struct {
    Journal base;
    char *name;
    char *brokers;
    rd_kafka_conf_t *settings; /* what all clients start from */
    GPtrArray *secrets;
    rd_kafka_t *producer; /* which also asks for metadata and offsets */
    KafkaTopic topics[TOPIC_COUNT];
    TopicKind topic_count;
    TableCopy tables[TOPIC_COUNT]; /* by TopicKind, but for the records */
    char *shared_id;               /* the journal's id, without a target's part */
    Worker *watcher;
    atomic_bool is_open;
    atomic_bool all_brokers_down; /* looked at only until it is open */

    GMutex lock;
    char *problem; /* the last that librdkafka logged */
    int64_t problem_at;
    GCond delivered;
    GSList *pending_writes;
    size_t messages_sent;
} KafkaJournal;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_topic_partition_list_t,
                              rd_kafka_topic_partition_list_destroy)

static inline bool topic_has_letters(TopicKind topic)
{
    return topic == TOPIC_LETTERS || topic == TOPIC_TARGET_LETTERS;
}

/* ---- kafka_target.c: only for a named target ---- */

/* Sets the journal's id and origin, and stores them if they are new. */
bool kafka_identify_target(KafkaJournal *kafka, GError **error);

/* Stores another nonce; and for a target that `is_new`, the journal's present end. */
bool kafka_renew_target(KafkaJournal *kafka, bool is_new, GError **error);

/* Marks the journal as lost if the target's id has changed. */
void kafka_check_target(KafkaJournal *kafka);

/* ---- kafka_client.c ---- */

bool kafka_configure(KafkaJournal *kafka, const KafkaConfig *config, GError **error);

/* For a name and value that are known to be good. */
void kafka_set(rd_kafka_conf_t *settings, const char *name, const char *value);

/* Takes over `settings`, a copy of the journal's. */
rd_kafka_t *kafka_client_new(KafkaJournal *kafka, rd_kafka_type_t type, rd_kafka_conf_t *settings,
                             GError **error);

/* "cannot VERB OBJECT", with the error and what librdkafka last logged. Returns false. */
bool kafka_fail(KafkaJournal *kafka, GError **error, const char *verb, const char *object,
                rd_kafka_resp_err_t cause);

/* After a failure: pauses briefly, and says whether another try is worth it. */
bool kafka_try_again(KafkaJournal *kafka, rd_kafka_resp_err_t cause, int64_t deadline);

/* ---- kafka.c ---- */

/* Fails, as for a journal that is absent, unless the access is JOURNAL_CREATE. */
bool kafka_may_create(const KafkaJournal *kafka, GError **error);

/* The topic that has this name, or the names that start so. */
TopicKind kafka_find_table(const KafkaJournal *kafka, KvTable table, Bytes name);

/* Of the topic's first partition. */
bool kafka_find_end(KafkaJournal *kafka, TopicKind topic, int64_t *end, GError **error);

/* Take `known` before asking the broker for an `end`, since another thread may note a later one
 * meanwhile. An end below `known` shows that messages were lost, and marks the journal so. */
int64_t *kafka_known_ends(KafkaJournal *kafka, TopicKind topic); /* the caller frees them */
bool kafka_note_end(KafkaJournal *kafka, TopicKind topic, unsigned partition, int64_t known,
                    int64_t end, GError **error);

/* ---- kafka_write.c ---- */

bool kafka_start_producer(KafkaJournal *kafka, GError **error);
bool kafka_append(Journal *journal, JournalEntry *entries, size_t count, GError **error);
/* Gives a table of letters a message, so that one with none is known to be new. Unless it is NULL,
 * *is_first says whether that is the topic's very first. */
bool kafka_mark_created(KafkaJournal *kafka, TopicKind topic, bool *is_first, GError **error);
bool kafka_put(Journal *journal, KvTable table, const KvItem *items, size_t count, GError **error);

/* ---- kafka_reader.c ---- */

/* A digest of the record at `offset` in the first partition. The caller frees it. */
char *kafka_digest_record(KafkaJournal *kafka, int64_t offset, GError **error);

JournalCursor *kafka_cursor_new(Journal *journal, Waker *waker, GError **error);
void kafka_cursor_free(JournalCursor *cursor);
void kafka_cursor_seek(JournalCursor *cursor, unsigned partition, int64_t offset);
void kafka_cursor_drop(JournalCursor *cursor, unsigned partition);
CursorResult kafka_cursor_next(JournalCursor *cursor, JournalEntry *entry);
bool kafka_select(Journal *journal, KvTable table, Bytes prefix, GPtrArray *items, GError **error);

/* ---- kafka_claim.c ---- */

JournalClaim *kafka_claim(Journal *journal, Role role, Waker *waker, GError **error);
bool kafka_count_claims(Journal *journal, Role role, unsigned *count, GError **error);
void kafka_claim_free(JournalClaim *base);
