/* The limit that Redis sets: unlinks PREFIX1 to PREFIXcount and their guards twice, as the two
 * passes do, and prints the seconds that took. The commands are spelled before the clock starts,
 * and on a cluster all the keys of a slot go together. With `once` it makes one pass, as in a
 * backlog. With `plant` it sets the keys instead. */
#include "cachetail/base/clock.h"
#include "cachetail/base/error.h"
#include "cachetail/net/resp.h"
#include "cachetail/redis/connection.h"
#include "cachetail/redis/guard.h"
#include "cachetail/redis/router.h"

#include <poll.h>
#include <stdio.h>

#define KEYS_PER_COMMAND 250

typedef struct {
    Socket *socket;
    GString *commands;
    size_t sent;
    size_t unanswered;
} Target;

/* Keys that may share a command. */
typedef struct {
    Target *target;
    GString *words;
    size_t keys;
} Bundle;

static void end_command(Bundle *bundle, bool plants)
{
    if (bundle->keys == 0)
        return;
    GString *commands = bundle->target->commands;
    resp_append_number(commands, '*', 1 + 2 * bundle->keys);
    resp_append_string(commands, bytes_of_text(plants ? "MSET" : "UNLINK"));
    bytes_append(commands, bytes_of_string(bundle->words));
    g_string_truncate(bundle->words, 0);
    bundle->target->unanswered++;
    bundle->keys = 0;
}

static void spell_pass(const Config *config, const Topology *topology, Target *targets,
                       const char *prefix, size_t count, bool plants)
{
    g_autofree Bundle *bundles = g_new0(Bundle, SLOT_COUNT);
    g_autoptr(GString) key = g_string_new(NULL), second = g_string_new("cached");
    for (size_t i = 0; i < SLOT_COUNT; i++)
        bundles[i].words = g_string_new(NULL);
    for (size_t id = 1; id <= count; id++) {
        g_string_printf(key, "%s%zu", prefix, id);
        if (!plants)
            guard_name(bytes_of_string(key), second);
        unsigned node = topology_route(topology, bytes_of_string(key));
        Bundle *bundle =
            &bundles[config->redis.mode == REDIS_CLUSTER ? slot_of(bytes_of_string(key)) : node];
        bundle->target = &targets[node];
        resp_append_string(bundle->words, bytes_of_string(key));
        resp_append_string(bundle->words, bytes_of_string(second));
        if (++bundle->keys == KEYS_PER_COMMAND)
            end_command(bundle, plants);
    }
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        end_command(&bundles[i], plants);
        g_string_free(bundles[i].words, true);
    }
}

/* Moves what can be moved now, and returns the events to wait for; -1 on a failure. */
static int exchange(Target *target)
{
    const GString *commands = target->commands;
    size_t moved = 0;
    while (target->sent < commands->len &&
           socket_send(target->socket,
                       bytes_of(commands->str + target->sent, commands->len - target->sent),
                       &moved) == SOCKET_MOVED)
        target->sent += moved;
    char replies[SOCKET_ROOM];
    SocketStatus status;
    while ((status = socket_receive(target->socket, replies, sizeof replies, &moved)) ==
           SOCKET_MOVED) {
        if (memchr(replies, '-', moved) != NULL)
            return -1;
        for (size_t i = 0; i < moved; i++)
            target->unanswered -= replies[i] == '\n';
    }
    return status == SOCKET_ENDED ? -1 : POLLIN | (target->sent < commands->len ? POLLOUT : 0);
}

static bool send_all(Target *targets, size_t count, GError **error)
{
    g_autofree struct pollfd *polled = g_new(struct pollfd, count);
    for (;;) {
        size_t unanswered = 0;
        for (size_t i = 0; i < count; i++) {
            int events = exchange(&targets[i]);
            if (events < 0)
                return error_fail(error, "Redis refused a command, or closed the connection");
            polled[i] = (struct pollfd){socket_fd(targets[i].socket), (short)events, 0};
            unanswered += targets[i].unanswered;
        }
        if (unanswered == 0)
            return true;
        poll(polled, count, -1);
    }
}

static bool measure(const Config *config, const char *prefix, size_t keys, int passes, bool plants,
                    GError **error)
{
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(Topology) topology = router_await(router, error);
    if (topology == NULL)
        return false;
    size_t count = topology_count(topology);
    g_autofree Target *targets = g_new(Target, count);
    g_autoptr(RedisConnection) connection = redis_connection_new(&config->redis);
    for (size_t i = 0; i < count; i++) {
        if (!redis_connect(connection, &topology_node(topology, i)->endpoint, error))
            return false;
        targets[i] = (Target){redis_take_socket(connection), g_string_new(NULL), 0, 0};
    }
    for (int pass = 0; pass < passes; pass++)
        spell_pass(config, topology, targets, prefix, keys, plants);
    int64_t start = clock_now();
    if (!send_all(targets, count, error))
        return false;
    printf("%f\n", (double)(clock_now() - start) / SECOND);
    return true;
}

int main(int argc, char **argv)
{
    bool plants = argc == 5 && g_str_equal(argv[4], "plant");
    bool once = plants || (argc == 5 && g_str_equal(argv[4], "once"));
    if (argc != 4 && !once) {
        fputs("usage: unlink CONFIG PREFIX COUNT [once | plant]\n", stderr);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_load(argv[1], &error);
    if (config != NULL &&
        measure(config, argv[2], g_ascii_strtoull(argv[3], NULL, 10), once ? 1 : 2, plants, &error))
        return 0;
    fprintf(stderr, "%s\n", error->message);
    return 1;
}
