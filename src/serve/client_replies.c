#include "cachetail/net/resp.h"
#include "client.h"

#include <inttypes.h>

void reply_error(Client *client, const char *text)
{
    resp_append_error(client->channel.output, bytes_of_text(text));
}

void reply_map(Client *client, size_t pairs)
{
    resp_append_number(client->channel.output, client->resp3 ? '%' : '*',
                       client->resp3 ? pairs : 2 * pairs);
}

void reply_answer(Client *client, KeyVerb verb, Answer answer)
{
    GString *out = client->channel.output;
    if (answer.kind == ANSWER_ERROR) {
        resp_append_error(out, answer.bytes);
    } else if (verb == VERB_EXISTS) {
        resp_append_number(out, ':', answer.kind != ANSWER_ABSENT);
    } else if (verb != VERB_HGETALL && answer.kind == ANSWER_STRING) {
        resp_append_string(out, answer.bytes);
    } else if (verb == VERB_HGETALL && answer.kind != ANSWER_STRING) {
        reply_map(client, answer.fields);
        bytes_append(out, answer.bytes);
    } else if (verb == VERB_MGET || answer.kind == ANSWER_ABSENT) {
        g_string_append(out, client->resp3 ? "_\r\n" : "$-1\r\n");
    } else {
        reply_error(client, "WRONGTYPE Operation against a key holding the wrong kind of value");
    }
}

void reply_requests(Client *client, const KeyRequest *first, size_t count)
{
    size_t present = 0;
    const KeyRequest *request = first;
    for (size_t i = 0; i < count; i++, request = request->later) {
        /* Inside a list, some clients would hand the error to the application as a value. */
        if (request->kind == ANSWER_ERROR) {
            reply_answer(client, request->verb, request_answer(request));
            return;
        }
        present += request->kind != ANSWER_ABSENT;
    }
    if (first->verb == VERB_EXISTS) {
        resp_append_number(client->channel.output, ':', present);
        return;
    }
    if (first->verb == VERB_MGET)
        resp_append_number(client->channel.output, '*', count);
    for (request = first; count > 0; count--, request = request->later)
        reply_answer(client, request->verb, request_answer(request));
}

void reply_info(Client *client)
{
    Serve *serve = client->serve;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text,
                    "# Server\r\nredis_version:" PROTOCOL_VERSION "\r\nredis_mode:standalone\r\n"
                    "cachetail_version:" CACHETAIL_VERSION "\r\nloading:0\r\nrole:master\r\n"
                    "connected_clients:%u\r\nlocal_keys:%zu\r\nlocal_bytes:%zu\r\n"
                    "stray_keys:%" PRId64 "\r\n\r\n# Mappings\r\n",
                    serve->authenticated.length + serve->anonymous.length,
                    local_cache_count(serve->cache), local_cache_bytes(serve->cache),
                    series_get(served_mappings_strays(serve->mappings)));
    for (size_t i = 0; i < served_mappings_count(serve->mappings); i++) {
        const ServedMapping *served = served_mappings_at(serve->mappings, i);
        int64_t counts[COUNT_KINDS];
        for (size_t kind = 0; kind < COUNT_KINDS; kind++)
            counts[kind] = series_get(served->counts[kind]);
        g_string_append_printf(text,
                               "mapping_%s:hits=%" PRId64 ",local_hits=%" PRId64 ",misses=%" PRId64
                               ",loads=%" PRId64 ",refusals=%" PRId64 "\r\n",
                               served->mapping->name,
                               counts[COUNT_LOCAL_HITS] + counts[COUNT_REDIS_HITS],
                               counts[COUNT_LOCAL_HITS], counts[COUNT_MISSES], counts[COUNT_LOADS],
                               counts[COUNT_REFUSALS]);
    }
    resp_append_string(client->channel.output, bytes_of_string(text));
}
