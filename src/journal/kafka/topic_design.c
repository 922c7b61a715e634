#include "topic_design.h"

enum {
    MIN_IN_SYNC,
    MESSAGE_BYTES,
    TIMESTAMP_TYPE,
    SEGMENT_BYTES,
    SEGMENT_MS,
    DIRTY_RATIO,
    TOMBSTONE_MS,
};

static const struct {
    const char *name;
    const char *second_best; /* what hosted services allow; after it comes the cluster's default */
} settings[TOPIC_SETTINGS] = {
    [MIN_IN_SYNC] = {"min.insync.replicas", NULL},
    [MESSAGE_BYTES] = {"max.message.bytes", "1000000"},
    [TIMESTAMP_TYPE] = {"message.timestamp.type", NULL},
    [SEGMENT_BYTES] = {"segment.bytes", "52428800"},
    [SEGMENT_MS] = {"segment.ms", "14400000"},
    [DIRTY_RATIO] = {"min.cleanable.dirty.ratio", NULL},
    [TOMBSTONE_MS] = {"delete.retention.ms", NULL},
};

const char *topic_cleanup_policy(TopicKind kind)
{
    return kind == TOPIC_RECORDS ? "delete" : "compact";
}

unsigned topic_wanted_copies(unsigned brokers)
{
    return CLAMP(brokers, 1, 3);
}

TopicDesign topic_design(const char *name, TopicKind kind, unsigned partitions, unsigned brokers)
{
    TopicDesign design = {.name = name,
                          .kind = kind,
                          .partitions = kind == TOPIC_RECORDS ? (int)partitions : 1,
                          .copies = (int)topic_wanted_copies(brokers)};
    /* With two brokers, asking for both would stop the journal whenever one restarts. */
    design.values[MIN_IN_SYNC] = design.copies == 3 ? "2" : "1";
    design.values[MESSAGE_BYTES] = "1048588";
    /* Otherwise a clock that is wrong gets messages refused, or expired early. */
    design.values[TIMESTAMP_TYPE] = "LogAppendTime";
    if (kind == TOPIC_RECORDS)
        return design;
    /* Only closed segments are compacted, and a table is read from its start: so they close early.
     */
    design.values[SEGMENT_BYTES] = topic_has_letters(kind) ? "16777216" : "4194304";
    design.values[SEGMENT_MS] = "600000";
    design.values[DIRTY_RATIO] = "0.1";
    design.values[TOMBSTONE_MS] = "3600000";
    return design;
}

rd_kafka_NewTopic_t *topic_design_build(const TopicDesign *design)
{
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(design->name, design->partitions, design->copies, NULL, 0);
    g_assert(topic != NULL);
    rd_kafka_NewTopic_set_config(topic, "cleanup.policy", topic_cleanup_policy(design->kind));
    for (size_t i = 0; i < TOPIC_SETTINGS; i++)
        if (design->values[i] != NULL)
            rd_kafka_NewTopic_set_config(topic, settings[i].name, design->values[i]);
    return topic;
}

typedef struct {
    TryDesign *ask;
    void *data;
    bool has_failed; /* an answer said nothing about the design, so nothing more is asked */
} Fitting;

static bool is_refused(Fitting *fitting, const TopicDesign *design)
{
    if (fitting->has_failed)
        return false;
    rd_kafka_resp_err_t answer = fitting->ask(design, fitting->data);
    bool refused = answer == RD_KAFKA_RESP_ERR_POLICY_VIOLATION ||
                   answer == RD_KAFKA_RESP_ERR_INVALID_CONFIG ||
                   answer == RD_KAFKA_RESP_ERR_INVALID_REQUEST ||
                   answer == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR;
    fitting->has_failed = answer != 0 && !refused;
    return refused;
}

/* Services word their refusals in their own ways, so the settings are added one at a time. */
char *topic_design_fit(TopicDesign *design, TryDesign *ask, void *data)
{
    Fitting fitting = {ask, data, false};
    if (!is_refused(&fitting, design))
        return NULL;
    g_autoptr(GString) changes = g_string_new(NULL);
    TopicDesign best = *design, fitted = *design;
    memset(fitted.values, 0, sizeof fitted.values);
    if (is_refused(&fitting, &fitted)) {
        fitted.copies = -1;
        best.values[MIN_IN_SYNC] = NULL; /* it goes with the number of copies */
        g_string_append(changes, "the default number of copies");
        if (is_refused(&fitting, &fitted))
            return NULL;
    }
    for (size_t i = 0; i < TOPIC_SETTINGS; i++) {
        const char **value = &fitted.values[i];
        if ((*value = best.values[i]) == NULL || !is_refused(&fitting, &fitted))
            continue;
        if ((*value = settings[i].second_best) != NULL && is_refused(&fitting, &fitted))
            *value = NULL;
        g_string_append_printf(changes, "%s%s=%s", changes->len > 0 ? ", " : "", settings[i].name,
                               *value != NULL ? *value : "(default)");
    }
    if (fitting.has_failed)
        return NULL;
    *design = fitted;
    return g_string_free(g_steal_pointer(&changes), FALSE);
}
