/* What a node sends: replies in the order of the questions, with news of changes among them. */
#include "cachetail/base/log.h"
#include "cachetail/net/resp.h"
#include "cachetail/redis/messages.h"
#include "link.h"

/* Redis sends ["invalidate", keys], with null for the keys after a flush. */
static void take_news(Upstream *upstream, const RespItem *push)
{
    Bytes rest = push->text;
    RespItem kind, keys;
    if (resp_read_reply(&rest, &kind) != RESP_WHOLE ||
        !bytes_equal(kind.text, bytes_of_text("invalidate")))
        return;
    if (resp_read_item(&rest, &keys) != RESP_WHOLE || keys.type != '*')
        local_cache_clear(upstream->serve->cache);
    for (RespItem key; resp_read_item(&rest, &key) == RESP_WHOLE;)
        local_cache_drop(upstream->serve->cache, key.text);
}

static void warn(const Upstream *upstream, const RespItem *error, const char *consequence)
{
    g_autofree char *text = g_strndup((const char *)error->text.data, error->text.len);
    if (redis_classify(text) == REDIS_FAULT_MOVED)
        router_refresh(upstream->serve->router);
    else if (redis_classify(text) != REDIS_FAULT_ASK)
        log_warning("Redis %s: %s; %s", upstream->endpoint->label, text, consequence);
}

static void lose_tracking(Upstream *upstream, const RespItem *error)
{
    if (upstream->tracks && upstream->serve->config->serve.local_megabytes > 0)
        warn(upstream, error, "without client tracking, its keys stay out of the local tier");
    upstream->tracks = false;
}

static void take_greeting(Upstream *upstream, const RespItem *reply)
{
    if (upstream->greeting++ == GREETING_HELLO)
        upstream->tracks = true;
    if (reply->type == '-')
        lose_tracking(upstream, reply);
}

static KeyRequest *pop(Upstream *upstream)
{
    KeyRequest *request = request_queue_pop(&upstream->sent);
    upstream->current_at = request->read_at;
    upstream->step = 0;
    return request;
}

static Answer answer_of(const RespItem *item)
{
    if (item->type == '$' || item->type == '-')
        return (Answer){item->type == '$' ? ANSWER_STRING : ANSWER_ERROR, 0, item->text};
    return (Answer){item->number > 0 ? ANSWER_HASH : ANSWER_ABSENT, item->number / 2, item->text};
}

static bool take_batch_header(Upstream *upstream, const RespItem *header)
{
    size_t size = upstream->sent.first->batch_size;
    if (header->type != '-') {
        upstream->batch_left = size;
        return header->type == '*' && header->number == (int64_t)size;
    }
    warn(upstream, header, "reading from MySQL instead");
    while (size-- > 0)
        fetch_without_redis(upstream->serve, pop(upstream));
    return true;
}

static bool take_batch_item(Upstream *upstream, const RespItem *item)
{
    if (item->type != '$' && item->type != '_')
        return false;
    upstream->batch_left--;
    KeyRequest *request = pop(upstream);
    if (request->read == READ_GUARD) {
        fetch_take_guard(upstream->serve, request, item->text);
    } else {
        request_set_answer(request, answer_of(item));
        fetch_take_value(upstream->serve, request);
    }
    return true;
}

static void take_timed_value(Upstream *upstream, KeyRequest *request, const RespItem *reply)
{
    request_set_answer(request, answer_of(reply));
    if (request->read != READ_TRACKED)
        return;
    if (upstream->tracks && (request->kind == ANSWER_STRING || request->kind == ANSWER_HASH)) {
        local_cache_put(upstream->serve->cache, request_key(request), request_answer(request),
                        request->served);
        upstream->in_cache = true;
        upstream->current_at = request->read_at;
    } else {
        local_cache_drop(upstream->serve->cache, request_key(request));
    }
}

static void take_ttl(Upstream *upstream, const RespItem *reply)
{
    KeyRequest *request = pop(upstream);
    RespItem failure =
        request->kind == ANSWER_ERROR ? (RespItem){'-', 0, request_answer(request).bytes} : *reply;
    /* WRONGTYPE is the truth about the key, and anything else is a fault of the node. */
    if (failure.type == '-' && !g_str_has_prefix((const char *)failure.text.data, "WRONGTYPE ")) {
        warn(upstream, &failure, "reading from MySQL instead");
        fetch_without_redis(upstream->serve, request);
    } else {
        fetch_take_timed(upstream->serve, request, reply->number);
    }
}

static void take_timed(Upstream *upstream, const RespItem *reply)
{
    KeyRequest *request = upstream->sent.first;
    unsigned step = upstream->step++ + (request->read == READ_TRACKED ? 0 : 1);
    if (step == 0 && reply->type == '-')
        lose_tracking(upstream, reply);
    else if (step == 1)
        take_timed_value(upstream, request, reply);
    else if (step == 2)
        take_ttl(upstream, reply);
}

static bool awaits_batch(const Upstream *upstream)
{
    const KeyRequest *request = upstream->sent.first;
    return upstream->greeting == GREETING_DONE && upstream->pinged_at == 0 && request != NULL &&
           (request->read == READ_VALUE || request->read == READ_GUARD);
}

static bool take_reply(Upstream *upstream, const RespItem *reply)
{
    if (reply->type == '>') {
        take_news(upstream, reply);
    } else if (awaits_batch(upstream)) {
        return (upstream->batch_left > 0 ? take_batch_item : take_batch_header)(upstream, reply);
    } else if (upstream->greeting != GREETING_DONE) {
        take_greeting(upstream, reply);
    } else if (upstream->pinged_at != 0) {
        upstream->current_at = upstream->pinged_at;
        upstream->pinged_at = 0;
    } else if (upstream->sent.count > 0) {
        take_timed(upstream, reply);
    } else {
        return false;
    }
    return true;
}

bool upstream_take_replies(Upstream *upstream)
{
    Bytes input = channel_unread(&upstream->channel), rest = input;
    RespStatus status = RESP_WHOLE;
    while (rest.len > 0 && status == RESP_WHOLE) {
        /* An MGET's values are taken as they come, so a long reply is never read twice. */
        RespItem reply;
        status = awaits_batch(upstream) && rest.data[0] != '>' ? resp_read_item(&rest, &reply)
                                                               : resp_read_reply(&rest, &reply);
        if (status == RESP_WHOLE && !take_reply(upstream, &reply))
            return false;
    }
    channel_take(&upstream->channel, input.len - rest.len);
    return status != RESP_BROKEN;
}
