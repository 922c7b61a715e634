/* One client's question about one key, from its arrival until its turn to be answered. */
#pragma once

#include "cachetail/base/bytes.h"

typedef struct Client Client;
typedef struct ServedMapping ServedMapping;

typedef enum {
    ANSWER_ABSENT,
    ANSWER_STRING,
    ANSWER_HASH,
    ANSWER_ERROR,
} AnswerKind;

typedef struct {
    AnswerKind kind;
    uint32_t fields; /* of a hash, whose bytes are its names and values in the protocol's form */
    Bytes bytes;
} Answer;

typedef enum {
    VERB_GET,
    VERB_MGET,
    VERB_HGETALL,
    VERB_EXISTS,
} KeyVerb;

/* What Redis is asked. */
typedef enum {
    READ_VALUE,   /* a string, in one MGET with others */
    READ_GUARD,   /* the key's guard, likewise */
    READ_TIMED,   /* the value and its TTL */
    READ_TRACKED, /* the same, and to be told when it changes */
    READ_PROOF,   /* as READ_TIMED, for no client: the node's proof of freshness */
} ReadKind;

typedef struct KeyRequest {
    struct KeyRequest *later;  /* the client's next */
    struct KeyRequest *behind; /* the next in the RequestQueue where it waits */
    Client *client;            /* NULL once that has gone */
    ServedMapping *served;
    GString *text; /* the key, and then the answer's bytes, with no NUL after them */
    int64_t began;
    int64_t read_at;       /* no later than when Redis was last asked */
    int64_t trusted_until; /* Redis's answer, by the node's proof of freshness */
    uint32_t key_len;
    uint32_t fields;
    uint32_t command;      /* the number of its client's command */
    uint32_t command_size; /* in the first of a client's command: how many keys that has */
    uint32_t batch_size;   /* in the first of an MGET to Redis, likewise */
    AnswerKind kind;
    KeyVerb verb;
    ReadKind read;
    bool missed;   /* it has been counted, so finding it later is no hit */
    bool deferred; /* until its command is the client's first */
    bool finished;
    bool has_fallback; /* its answer may be stale, and is given only if MySQL cannot be asked */
} KeyRequest;

/* Zeroed, it is empty. */
typedef struct {
    KeyRequest *first;
    KeyRequest *last;
    size_t count;
} RequestQueue;

static inline void request_queue_push(RequestQueue *queue, KeyRequest *request)
{
    request->behind = NULL;
    if (queue->count > 0)
        queue->last->behind = request;
    else
        queue->first = request;
    queue->last = request;
    queue->count++;
}

/* NULL if it is empty. */
static inline KeyRequest *request_queue_pop(RequestQueue *queue)
{
    KeyRequest *request = queue->first;
    if (request != NULL) {
        queue->first = request->behind;
        queue->count--;
    }
    return request;
}

static inline RequestQueue request_queue_take(RequestQueue *queue)
{
    RequestQueue taken = *queue;
    *queue = (RequestQueue){0};
    return taken;
}

/* `spare` holds requests for reuse, so that a steady load allocates nothing. */
KeyRequest *request_new(RequestQueue *spare, Bytes key);
void request_recycle(RequestQueue *spare, KeyRequest *request);
void request_free_all(RequestQueue *queue);

static inline Bytes request_key(const KeyRequest *request)
{
    return bytes_of(request->text->str, request->key_len);
}

static inline Answer request_answer(const KeyRequest *request)
{
    return (Answer){
        request->kind, request->fields,
        bytes_of(request->text->str + request->key_len, request->text->len - request->key_len)};
}

/* Frees the answer's bytes, and keeps its kind. */
void request_drop_bytes(KeyRequest *request);

/* Copies it. */
void request_set_answer(KeyRequest *request, Answer answer);

static inline Answer answer_error(const char *text)
{
    return (Answer){ANSWER_ERROR, 0, bytes_of_text(text)};
}
