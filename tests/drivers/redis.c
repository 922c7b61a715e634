/* Drives src/redis. Usage: redis CONFIG [nodes]
 *
 * Reads lines of "KEY" or "KEY FIELD" in base64, invalidates them, and prints "OUTCOME MESSAGE" for
 * each. With `nodes` it prints "LABEL<tab>ADDRESS<tab>OWN KEY<tab>RUN ID" for each node instead. */
#include "cachetail/redis/invalidate.h"
#include "cachetail/redis/router.h"

#include <stdio.h>

static Bytes decode(char *text)
{
    gsize size = 0;
    if (text[0] != '\0')
        g_base64_decode_inplace(text, &size);
    return bytes_of(text, size);
}

static GArray *parse_items(char *input)
{
    GArray *items = g_array_new(false, false, sizeof(Invalidation));
    for (char *line = strsep(&input, "\n"); input != NULL; line = strsep(&input, "\n")) {
        Invalidation item = {.key = decode(strsep(&line, " ")), .outcome = OUTCOME_DONE};
        if (line != NULL)
            item.field = decode(line);
        g_array_append_val(items, item);
    }
    return items;
}

static void invalidate_on(const Topology *topology, size_t node, RedisConnection *connection,
                          GArray *items, GStringChunk *messages)
{
    g_autoptr(GArray) batch = g_array_new(false, false, sizeof(Invalidation));
    g_autoptr(GPtrArray) origins = g_ptr_array_new();
    for (unsigned i = 0; i < items->len; i++) {
        Invalidation *item = &g_array_index(items, Invalidation, i);
        int route = topology_route(topology, item->key);
        if (route == (int)node || route == TOPOLOGY_EVERY_NODE) {
            g_array_append_vals(batch, item, 1);
            g_ptr_array_add(origins, item);
        }
    }
    g_autoptr(Invalidator) invalidator = invalidator_new(connection);
    invalidate(invalidator, (Invalidation *)batch->data, batch->len);
    for (unsigned i = 0; i < batch->len; i++) {
        const Invalidation *result = &g_array_index(batch, Invalidation, i);
        Invalidation *origin = origins->pdata[i];
        if (result->outcome != OUTCOME_DONE) {
            origin->outcome = result->outcome;
            origin->message = g_string_chunk_insert_const(messages, result->message);
        }
    }
}

static int fail(const GError *error)
{
    fprintf(stderr, "%s\n", error->message);
    return 1;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *input = NULL;
    g_autoptr(Config) config = config_load(argv[1], &error);
    if (config == NULL || !g_file_get_contents("/dev/stdin", &input, NULL, &error))
        return fail(error);
    g_autoptr(Router) router = router_new(&config->redis, NULL);
    g_autoptr(Topology) topology = router_await(router, &error);
    if (topology == NULL)
        return fail(error);

    g_autoptr(GArray) items = parse_items(input);
    g_autoptr(GStringChunk) messages = g_string_chunk_new(256);
    g_autoptr(RedisConnection) connection = redis_connection_new(&config->redis);
    for (size_t i = 0; i < topology_count(topology); i++) {
        const RedisNode *node = topology_node(topology, i);
        if (!redis_connect(connection, &node->endpoint, &error))
            return fail(error);
        invalidate_on(topology, i, connection, items, messages);
        g_autofree char *own = topology_own_key(topology, i, "test");
        if (argc > 2)
            printf("%s\t%s\t%s\t%s\n", node->label, node->endpoint.label, own,
                   redis_identity(connection)->run_id);
    }
    static const char *const outcomes[] = {"done", "retry", "moved", "refused"};
    for (unsigned i = 0; i < items->len; i++) {
        const Invalidation *item = &g_array_index(items, Invalidation, i);
        printf("%s %s\n", outcomes[item->outcome], item->message != NULL ? item->message : "");
    }
    return 0;
}
