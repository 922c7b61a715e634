/* What a node sends: replies in the order of the questions, with news of changes among them. */
#include "cachetail/base/log.h"
#include "cachetail/net/resp.h"
#include "cachetail/redis/messages.h"
#include "link.h"

/* Redis sends ["invalidate", keys], with null for the keys after a flush. */
static void take_news(Link *link, const RespItem *push)
{
    Bytes rest = push->text;
    RespItem kind, keys;
    if (resp_read_reply(&rest, &kind) != RESP_WHOLE ||
        !bytes_equal(kind.text, bytes_of_text("invalidate")))
        return;
    if (resp_read_item(&rest, &keys) != RESP_WHOLE || keys.type != '*')
        tier_clear(link->serve->tier);
    for (RespItem key; resp_read_item(&rest, &key) == RESP_WHOLE;)
        tier_drop(link->serve->tier, key.text);
}

static void warn(const Link *link, const RespItem *error, const char *consequence)
{
    g_autofree char *text = g_strndup((const char *)error->text.data, error->text.len);
    if (redis_classify(text) == REDIS_FAULT_MOVED)
        router_refresh(link->serve->router);
    else if (redis_classify(text) != REDIS_FAULT_ASK)
        log_warning("Redis %s: %s; %s", link->endpoint->label, text, consequence);
}

static void lose_tracking(Link *link, const RespItem *error)
{
    if (link->tracks && link->serve->config->serve.local_megabytes > 0)
        warn(link, error, "without client tracking, its keys stay out of the local tier");
    link->tracks = false;
}

static void take_greeting(Link *link, const RespItem *reply)
{
    if (link->greeting++ == GREETING_HELLO)
        link->tracks = true;
    if (reply->type == '-')
        lose_tracking(link, reply);
}

static Ask *pop(Link *link)
{
    Ask *ask = ask_queue_pop(&link->sent);
    link->current_at = ask->read_at;
    link->step = 0;
    return ask;
}

static Answer answer_of(const RespItem *item)
{
    if (item->type == '$' || item->type == '-')
        return (Answer){item->type == '$' ? ANSWER_STRING : ANSWER_ERROR, 0, item->text};
    return (Answer){item->number > 0 ? ANSWER_HASH : ANSWER_ABSENT, item->number / 2, item->text};
}

static bool take_batch_header(Link *link, const RespItem *header)
{
    size_t size = link->sent.first->batch_size;
    if (header->type != '-') {
        link->batch_left = size;
        return header->type == '*' && header->number == (int64_t)size;
    }
    warn(link, header, "reading from MySQL instead");
    while (size-- > 0)
        lookup_without_redis(link->serve, pop(link));
    return true;
}

static bool take_batch_item(Link *link, const RespItem *item)
{
    if (item->type != '$' && item->type != '_')
        return false;
    link->batch_left--;
    Ask *ask = pop(link);
    if (ask->read == READ_GUARD) {
        lookup_take_guard(link->serve, ask, item->text);
    } else {
        ask_set_answer(ask, answer_of(item));
        lookup_take_value(link->serve, ask);
    }
    return true;
}

static void take_timed_value(Link *link, Ask *ask, const RespItem *reply)
{
    ask_set_answer(ask, answer_of(reply));
    if (ask->read != READ_TRACKED)
        return;
    if (link->tracks && (ask->kind == ANSWER_STRING || ask->kind == ANSWER_HASH)) {
        tier_put(link->serve->tier, ask_key(ask), ask_answer(ask), ask->owner);
        link->in_tier = true;
        link->current_at = ask->read_at;
    } else {
        tier_drop(link->serve->tier, ask_key(ask));
    }
}

static void take_ttl(Link *link, const RespItem *reply)
{
    Ask *ask = pop(link);
    RespItem failure =
        ask->kind == ANSWER_ERROR ? (RespItem){'-', 0, ask_answer(ask).bytes} : *reply;
    /* WRONGTYPE is the truth about the key, and anything else is a fault of the node. */
    if (failure.type == '-' && !g_str_has_prefix((const char *)failure.text.data, "WRONGTYPE ")) {
        warn(link, &failure, "reading from MySQL instead");
        lookup_without_redis(link->serve, ask);
    } else {
        lookup_take_timed(link->serve, ask, reply->number);
    }
}

static void take_timed(Link *link, const RespItem *reply)
{
    Ask *ask = link->sent.first;
    unsigned step = link->step++ + (ask->read == READ_TRACKED ? 0 : 1);
    if (step == 0 && reply->type == '-')
        lose_tracking(link, reply);
    else if (step == 1)
        take_timed_value(link, ask, reply);
    else if (step == 2)
        take_ttl(link, reply);
}

static bool awaits_batch(const Link *link)
{
    const Ask *ask = link->sent.first;
    return link->greeting == GREETING_DONE && link->pinged_at == 0 && ask != NULL &&
           (ask->read == READ_VALUE || ask->read == READ_GUARD);
}

static bool take_reply(Link *link, const RespItem *reply)
{
    if (reply->type == '>') {
        take_news(link, reply);
    } else if (awaits_batch(link)) {
        return (link->batch_left > 0 ? take_batch_item : take_batch_header)(link, reply);
    } else if (link->greeting != GREETING_DONE) {
        take_greeting(link, reply);
    } else if (link->pinged_at != 0) {
        link->current_at = link->pinged_at;
        link->pinged_at = 0;
    } else if (link->sent.count > 0) {
        take_timed(link, reply);
    } else {
        return false;
    }
    return true;
}

bool link_take_replies(Link *link)
{
    Bytes input = channel_unread(&link->channel), rest = input;
    RespStatus status = RESP_WHOLE;
    while (rest.len > 0 && status == RESP_WHOLE) {
        /* An MGET's values are taken as they come, so a long reply is never read twice. */
        RespItem reply;
        status = awaits_batch(link) && rest.data[0] != '>' ? resp_read_item(&rest, &reply)
                                                           : resp_read_reply(&rest, &reply);
        if (status == RESP_WHOLE && !take_reply(link, &reply))
            return false;
    }
    channel_take(&link->channel, input.len - rest.len);
    return status != RESP_BROKEN;
}
