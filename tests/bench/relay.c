/* The limit that Kafka sets on latency: sends the key of each updated row through one partition,
 * and unlinks it once. It has no checkpoint and no second pass, and knows just one table, whose
 * rows begin with a BIGINT. */
#include "cachetail/base/error.h"
#include "cachetail/mysql/dump.h"
#include "cachetail/redis/connection.h"
#include "cachetail/redis/router.h"

#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>

#define WAIT_MS 10000

typedef struct {
    const Config *config;
    const char *prefix;
    rd_kafka_t *producer;
    rd_kafka_topic_t *topic;
} Publisher;

static void require(bool holds, const char *what, GError **error)
{
    if (holds)
        return;
    fprintf(stderr, "cannot %s: %s\n", what, error != NULL ? (*error)->message : "Kafka refuses");
    exit(1);
}

static rd_kafka_t *client_new(const Config *config, rd_kafka_type_t type)
{
    const char *settings[][2] = {{"bootstrap.servers", config->kafka.brokers},
                                 {"socket.nagle.disable", "true"},
                                 {"linger.ms", "0"},
                                 {"acks", "all"},
                                 {"log_level", "3"}};
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        require(rd_kafka_conf_set(conf, settings[i][0], settings[i][1], NULL, 0) == 0,
                settings[i][0], NULL);
    rd_kafka_t *client = rd_kafka_new(type, conf, NULL, 0);
    require(client != NULL, "start a client", NULL);
    return client;
}

static void produce(const Publisher *publisher, uint64_t id)
{
    char key[256];
    int length = g_snprintf(key, sizeof key, "%s%" PRIu64, publisher->prefix, id);
    require(
        rd_kafka_produce(publisher->topic, 0, RD_KAFKA_MSG_F_COPY, key, length, NULL, 0, NULL) == 0,
        "produce", NULL);
}

static void *publish(void *data)
{
    const Publisher *publisher = data;
    const MysqlConfig *mysql = &publisher->config->mysql;
    GError *error = NULL;
    Server *server = server_connect_source(mysql, &error);
    require(server != NULL, "connect", &error);
    Position *end = server_end(server, &error);
    require(end != NULL, "find the end", &error);
    Dump *dump = dump_open(mysql, server, end, SQL_TIMEOUT, &error);
    require(dump != NULL, "open the dump", &error);
    fputs("following\n", stderr);
    Event event;
    for (Bytes raw; dump_next_event(dump, &event, &raw, &error);) {
        if (event.kind != EVENT_ROWS)
            continue;
        uint64_t id = 0;
        memcpy(&id, event.rows.data.data + (event.rows.column_count + 7) / 8, sizeof id);
        produce(publisher, GUINT64_FROM_LE(id));
    }
    require(false, "read the binlog", &error);
    return NULL;
}

static void consume(const Config *config, const char *name)
{
    GError *error = NULL;
    Topology *topology = router_await(router_new(&config->redis, NULL), &error);
    RedisConnection *redis = redis_connection_new(&config->redis);
    require(topology != NULL && redis_connect(redis, &topology_node(topology, 0)->endpoint, &error),
            "reach Redis", &error);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client_new(config, RD_KAFKA_CONSUMER), name, NULL);
    require(rd_kafka_consume_start(topic, 0, 0) == 0, "consume", NULL);
    for (;;) {
        size_t count = 0;
        for (rd_kafka_message_t *message;
             (message = rd_kafka_consume(topic, 0, count == 0 ? WAIT_MS : 0)) != NULL; count++) {
            require(message->err == 0, "fetch", NULL);
            redis_queue_command(redis, 2);
            redis_queue_word(redis, bytes_of_text("UNLINK"));
            redis_queue_word(redis, bytes_of(message->payload, message->len));
            rd_kafka_message_destroy(message);
        }
        for (; count > 0; count--) {
            g_autoptr(redisReply) reply = redis_read(redis, &error);
            require(reply != NULL, "unlink", &error);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: relay CONFIG TOPIC PREFIX\n", stderr);
        return 2;
    }
    GError *error = NULL;
    const Config *config = config_load(argv[1], &error);
    require(config != NULL, "read the file", &error);
    Publisher publisher = {config, argv[3], client_new(config, RD_KAFKA_PRODUCER), NULL};
    publisher.topic = rd_kafka_topic_new(publisher.producer, argv[2], NULL);
    /* The broker makes the topic for this one, which names no key. */
    produce(&publisher, 0);
    require(rd_kafka_flush(publisher.producer, WAIT_MS) == 0, "make the topic", NULL);
    g_thread_new("publish", publish, &publisher);
    consume(config, argv[2]);
}
