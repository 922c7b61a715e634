/* One client's question about one key, from its arrival until its turn to be answered. */
#pragma once

#include "cachetail/base/bytes.h"

typedef struct Client Client;
typedef struct Owner Owner;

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
} Verb;

/* What Redis is asked. */
typedef enum {
    READ_VALUE,   /* a string, in one MGET with others */
    READ_GUARD,   /* the key's guard, likewise */
    READ_TIMED,   /* the value and its TTL */
    READ_TRACKED, /* the same, and to be told when it changes */
} ReadKind;

typedef struct Ask {
    struct Ask *later;  /* the client's next */
    struct Ask *behind; /* the next in the AskQueue where it waits */
    Client *client;     /* NULL once that has gone */
    Owner *owner;
    GString *text; /* the key, and then the answer's bytes */
    int64_t began;
    int64_t read_at; /* no later than when Redis was last asked */
    uint32_t key_len;
    uint32_t fields;
    uint32_t command;      /* the number of its client's command */
    uint32_t command_size; /* in the first of a client's command: how many keys that has */
    uint32_t batch_size;   /* in the first of an MGET to Redis, likewise */
    AnswerKind kind;
    Verb verb;
    ReadKind read;
    bool missed;
    bool put_off; /* until its command is the client's first */
    bool finished;
} Ask;

/* Zeroed, it is empty. */
typedef struct {
    Ask *first;
    Ask *last;
    size_t count;
} AskQueue;

static inline void ask_queue_push(AskQueue *queue, Ask *ask)
{
    ask->behind = NULL;
    *(queue->count++ > 0 ? &queue->last->behind : &queue->first) = ask;
    queue->last = ask;
}

/* NULL if it is empty. */
static inline Ask *ask_queue_pop(AskQueue *queue)
{
    Ask *ask = queue->first;
    if (ask != NULL) {
        queue->first = ask->behind;
        queue->count--;
    }
    return ask;
}

static inline AskQueue ask_queue_take(AskQueue *queue)
{
    AskQueue taken = *queue;
    *queue = (AskQueue){0};
    return taken;
}

/* `spare` holds asks for reuse, so that a steady load allocates nothing. */
Ask *ask_new(AskQueue *spare, Bytes key);
void ask_recycle(AskQueue *spare, Ask *ask);
void ask_free_all(AskQueue *queue);

static inline Bytes ask_key(const Ask *ask)
{
    return bytes_of(ask->text->str, ask->key_len);
}

static inline Answer ask_answer(const Ask *ask)
{
    return (Answer){ask->kind, ask->fields,
                    bytes_of(ask->text->str + ask->key_len, ask->text->len - ask->key_len)};
}

/* Frees the answer's bytes, and keeps its kind. */
void ask_drop_bytes(Ask *ask);

/* Copies it. */
void ask_set_answer(Ask *ask, Answer answer);

static inline Answer answer_error(const char *text)
{
    return (Answer){ANSWER_ERROR, 0, bytes_of_text(text)};
}
