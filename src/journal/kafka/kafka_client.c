/* librdkafka's settings, its log, and its errors. */
#include "kafka.h"

#include "cachetail/base/log.h"

#include <sys/prctl.h>
#include <syslog.h>

#define TIMER_SLACK_NS 3000000UL
#define PROBLEM_LIFE (40 * SECOND) /* librdkafka repeats a problem that lasts every 30 s */

typedef struct {
    const char *name;
    const char *value; /* NULL: it may not be set at all */
    const char *why;   /* NULL: `properties` may change it */
} KafkaProperty;

static const char ordered[] = "cachetail retries and orders its own messages";
static const char placed[] = "cachetail keeps its own offsets";
static const char grouped[] = "cachetail runs its own consumer groups";
static const char paced[] = "cachetail paces its own reading and writing";
static const char sized[] = "the journal's records need it as it is";
static const char verified[] = "TLS always verifies the broker's certificate and host name";

static const KafkaProperty properties[] = {
    {"client.id", "cachetail", NULL},
    {"socket.nagle.disable", "true", NULL},
    {"socket.keepalive.enable", "true", NULL},
    {"socket.timeout.ms", "6000", NULL},
    {"reconnect.backoff.ms", "50", NULL},
    {"reconnect.backoff.max.ms", "500", NULL},
    {"topic.metadata.refresh.fast.interval.ms", "50", NULL},
    {"topic.metadata.refresh.interval.ms", "30000", NULL},
    {"linger.ms", "0", NULL},
    {"max.in.flight", "5", NULL},
    {"request.timeout.ms", "5000", NULL},
    {"queue.buffering.max.kbytes", "32768", NULL},
    {"fetch.wait.max.ms", "250", NULL},
    {"fetch.error.backoff.ms", "100", NULL},
    {"fetch.max.bytes", "1000000", NULL},
    {"check.crcs", "true", NULL},
    {"session.timeout.ms", "6000", NULL},
    {"heartbeat.interval.ms", "1000", NULL},
    {"max.poll.interval.ms", "60000", NULL},
    {"log.connection.close", "false", NULL},
    {"log.thread.name", "false", NULL},

    {"acks", "all", "a record that only one broker has could be lost"},
    {"enable.idempotence", "false", ordered},
    {"retries", "0", ordered},
    {"message.timeout.ms", "5000", ordered},
    {"delivery.report.only.error", "false", ordered},
    {"transactional.id", NULL, ordered},
    {"enable.auto.commit", "false", placed},
    {"auto.commit.enable", "false", placed},
    {"enable.auto.offset.store", "false", placed},
    {"auto.offset.reset", "error", placed},
    {"enable.partition.eof", "true", placed},
    {"group.id", NULL, grouped},
    {"group.instance.id", NULL, grouped},
    {"group.protocol", NULL, grouped},
    /* With "cooperative-sticky", librdkafka up to 2.2 aborts if it is closed while joining. */
    {"partition.assignment.strategy", "range", grouped},
    {"queued.max.messages.kbytes", G_STRINGIFY(KAFKA_READ_AHEAD_KB), paced},
    {"queued.min.messages", G_STRINGIFY(KAFKA_READ_AHEAD_RECORDS), paced},
    {"queue.buffering.max.messages", "100000", paced},
    {"message.max.bytes", "1000000", sized},
    {"allow.auto.create.topics", "false", "a topic that a broker makes has the wrong settings"},
    {"enable.ssl.certificate.verification", "true", verified},
    {"ssl.endpoint.identification.algorithm", "https", verified},
    {"bootstrap.servers", NULL, "kafka.brokers sets it"},
    {"log.queue", "false", "librdkafka's log goes to cachetail's"},
};

/* librdkafka's other names for some of those. */
static const char *const aliases[][2] = {
    {"request.required.acks", "acks"},
    {"message.send.max.retries", "retries"},
    {"delivery.timeout.ms", "message.timeout.ms"},
    {"metadata.broker.list", "bootstrap.servers"},
};

void kafka_set(rd_kafka_conf_t *settings, const char *name, const char *value)
{
    char problem[256];
    if (value != NULL && rd_kafka_conf_set(settings, name, value, problem, sizeof problem) != 0)
        g_error("librdkafka refuses %s", name);
}

/* Why the property may not have this value, or NULL. */
static const char *find_objection(const char *name, const char *value)
{
    if (g_str_has_prefix(name, "topic."))
        name += strlen("topic.");
    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++)
        if (g_str_equal(name, aliases[i][0]))
            name = aliases[i][1];
    if (g_str_equal(name, "acks") && g_str_equal(value, "-1"))
        return NULL;
    for (const KafkaProperty *known = properties; known < properties + G_N_ELEMENTS(properties);
         known++)
        if (g_str_equal(name, known->name) && g_strcmp0(value, known->value) != 0)
            return known->why;
    return NULL;
}

static void keep_secret(KafkaJournal *kafka, const char *secret)
{
    if (secret != NULL && *secret != '\0')
        g_ptr_array_add(kafka->secrets, g_strdup(secret));
}

static bool setting_contains(const KafkaJournal *kafka, const char *name, const char *text)
{
    char value[256] = "";
    rd_kafka_conf_get(kafka->settings, name, value, &(size_t){sizeof value});
    return strstr(value, text) != NULL;
}

/* Neither the value nor librdkafka's complaint, which quotes it, is ever printed. */
static bool set_property(KafkaJournal *kafka, const char *property, size_t number, GError **error)
{
    size_t length = strspn(property, "abcdefghijklmnopqrstuvwxyz0123456789._");
    const char *value = property + length + strspn(property + length, " ");
    if (length == 0 || *value != '=')
        return error_config(error, "kafka.properties: entry %zu is not \"name=value\"", number);
    value += 1 + strspn(value + 1, " ");
    g_autofree char *name = g_strndup(property, length);
    if (g_regex_match_simple("password|passphrase|secret|key\\.pem|\\.config$", name, 0, 0))
        keep_secret(kafka, value);

    const char *objection = find_objection(name, value);
    if (objection != NULL)
        return error_config(error, "kafka.properties: remove \"%s\": %s", name, objection);
    char unsafe[256];
    rd_kafka_conf_res_t result =
        rd_kafka_conf_set(kafka->settings, name, value, unsafe, sizeof unsafe);
    if (result == RD_KAFKA_CONF_OK)
        return true;
    if (g_str_has_prefix(name, "sasl.oauthbearer.") &&
        !setting_contains(kafka, "builtin.features", "oidc"))
        return error_config(
            error,
            "kafka.properties: this librdkafka %s was built without OIDC, so it "
            "cannot fetch a token for OAUTHBEARER; use one that was built with curl",
            rd_kafka_version_str());
    return error_config(
        error, "kafka.properties: librdkafka %s %s \"%s\"; see its CONFIGURATION.md",
        rd_kafka_version_str(),
        result == RD_KAFKA_CONF_UNKNOWN ? "has no property" : "does not accept the value of", name);
}

static void set_security(KafkaJournal *kafka, const KafkaConfig *config)
{
    const char *protocols[2][2] = {{"plaintext", "ssl"}, {"sasl_plaintext", "sasl_ssl"}};
    rd_kafka_conf_t *settings = kafka->settings;
    kafka_set(settings, "security.protocol", protocols[config->user != NULL][config->tls.enabled]);
    kafka_set(settings, "ssl.ca.location", config->tls.ca_file);
    kafka_set(settings, "ssl.certificate.location", config->tls.cert_file);
    kafka_set(settings, "ssl.key.location", config->tls.key_file);
    kafka_set(settings, "sasl.mechanism", config->user != NULL ? "PLAIN" : NULL);
    kafka_set(settings, "sasl.username", config->user);
    kafka_set(settings, "sasl.password", config->password);
    keep_secret(kafka, config->password);
}

/* The caller frees it. */
static char *redact(const KafkaJournal *kafka, const char *text)
{
    GString *safe = g_string_new(text);
    for (guint i = 0; i < kafka->secrets->len; i++)
        g_string_replace(safe, kafka->secrets->pdata[i], "***", 0);
    return g_string_free(safe, false);
}

/* From any of librdkafka's threads. Until the journal is open, and in commands, a problem is only
 * kept, for the error of the call that it makes fail. */
static void take_log(const rd_kafka_t *client, int level, const char *facility, const char *line)
{
    KafkaJournal *kafka = rd_kafka_opaque(client);
    /* All clients share one set of settings, and each remarks on those meant for the others. */
    if (g_str_equal(facility, "CONFWARN") || g_str_equal(facility, "TERMINATE"))
        return;
    g_autofree char *text = redact(kafka, line);
    if (level == LOG_DEBUG)
        log_info("Kafka: %s: %s", facility, text); /* asked for, with the property `debug` */
    if (level > LOG_WARNING)
        return;
    /* Without its timings a line is the same each time, and so is logged once a minute. */
    char *timings = strstr(text, " (after ");
    if (timings != NULL)
        *timings = '\0';
    bool is_failure = g_str_equal(facility, "FAIL") || g_str_equal(facility, "OIDC");
    if (kafka->is_open && kafka->base.access == JOURNAL_CREATE && !kafka->base.interrupted &&
        !g_str_has_prefix(facility, "REQTMOUT")) /* a FAIL follows, with no figures in it */
        log_warning("Kafka: %s", text);
    if (is_failure) {
        g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&kafka->lock);
        g_free(kafka->problem);
        kafka->problem = g_steal_pointer(&text);
        kafka->problem_at = clock_now();
    }
}

/* Each of these has been logged already. */
static void ignore_error(rd_kafka_t *client G_GNUC_UNUSED, int code G_GNUC_UNUSED,
                         const char *reason G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
}

bool kafka_configure(KafkaJournal *kafka, const KafkaConfig *config, GError **error)
{
    kafka->secrets = g_ptr_array_new_with_free_func(g_free);
    kafka->settings = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(kafka->settings, kafka);
    rd_kafka_conf_set_log_cb(kafka->settings, take_log);
    rd_kafka_conf_set_error_cb(kafka->settings, ignore_error);
    kafka_set(kafka->settings, "bootstrap.servers", config->brokers);
    for (size_t i = 0; i < G_N_ELEMENTS(properties); i++)
        kafka_set(kafka->settings, properties[i].name, properties[i].value);
    set_security(kafka, config);
    for (size_t i = 0; config->properties[i] != NULL; i++)
        if (!set_property(kafka, config->properties[i], i + 1, error))
            return false;
    if ((config->tls.enabled && !setting_contains(kafka, "security.protocol", "ssl")) ||
        (config->user != NULL && !setting_contains(kafka, "security.protocol", "sasl")))
        return error_config(error, "kafka.properties: remove \"security.protocol\": it would turn "
                                   "off what kafka.tls or kafka.user asks for");
    return true;
}

rd_kafka_t *kafka_client_new(KafkaJournal *kafka, rd_kafka_type_t type, rd_kafka_conf_t *settings,
                             GError **error)
{
    char problem[512];
    /* A client's main thread rounds each sleep down to a millisecond and spins through the rest,
     * which is most of what an idle service would cost. It inherits this thread's timer slack, and
     * so oversleeps instead. */
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
    rd_kafka_t *client = rd_kafka_new(type, settings, problem, sizeof problem);
    prctl(PR_SET_TIMERSLACK, 0UL); /* back to this thread's default */
    if (client == NULL) {
        rd_kafka_conf_destroy(settings);
        g_autofree char *safe = redact(kafka, problem);
        /* Settings that have worked once fail for want of something: threads, or a file. */
        g_set_error(error, CACHETAIL_ERROR, kafka->producer == NULL ? ERROR_CONFIG : ERROR_FAILED,
                    "cannot start a Kafka client with the settings under `kafka`: %s", safe);
    }
    return client;
}

static bool is_denial(rd_kafka_resp_err_t cause)
{
    return cause == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
           cause == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED;
}

bool kafka_fail(KafkaJournal *kafka, GError **error, const char *verb, const char *object,
                rd_kafka_resp_err_t cause)
{
    if (!store_is_usable(&kafka->base, error))
        return false;
    g_autoptr(GString) text = g_string_new(rd_kafka_err2str(cause));
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&kafka->lock);
    if (cause < 0 && kafka->problem != NULL && clock_now() - kafka->problem_at < PROBLEM_LIFE)
        g_string_append_printf(text, " (%s)", kafka->problem);
    if (is_denial(cause))
        g_string_append(text, "; grant the ACLs that docs/journal.md lists");
    if (strstr(text->str, "SASL") != NULL && rd_kafka_version() < 0x02060100 &&
        setting_contains(kafka, "sasl.mechanisms", "SCRAM"))
        return error_fail(
            error,
            "Kafka: cannot %s %s: SCRAM with Kafka 4 needs librdkafka 2.6.1, and this "
            "is %s, which is refused whatever the password; upgrade it, or use PLAIN "
            "over TLS. An older broker means what it says: %s",
            verb, object, rd_kafka_version_str(), text->str);
    return error_fail(error, "Kafka: cannot %s %s: %s", verb, object, text->str);
}

bool kafka_try_again(KafkaJournal *kafka, rd_kafka_resp_err_t cause, int64_t deadline)
{
    if (is_denial(cause) || cause == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
        clock_now() >= deadline || !store_is_usable(&kafka->base, NULL))
        return false;
    g_usleep(50 * MILLISECOND);
    return true;
}
