/* The Redis protocol, in both versions. No I/O, and reading allocates nothing.
 *
 * `serve` needs this beside hiredis, which cannot read a request, and in Debian 12's version (0.14)
 * cannot read RESP3, in which Redis pushes the keys that have changed. */
#pragma once

#include "cachetail/base/bytes.h"

typedef enum {
    RESP_WHOLE,
    RESP_PARTIAL, /* try again with more bytes */
    RESP_BROKEN,
} RespStatus;

typedef struct {
    /* Set by the caller. */
    Bytes *words;
    size_t most_words;
    size_t most_bytes;
    /* Set by resp_read_request(). */
    size_t count; /* may be 0, which asks for nothing */
    size_t size;
    const char *problem; /* static */
} RespRequest;

/* Reads the request that `input` starts with: a list of strings, or a line of words. One that is
 * past a limit is RESP_BROKEN as soon as that shows. */
RespStatus resp_read_request(Bytes input, RespRequest *request);

typedef struct {
    char type;      /* its first byte; every kind of null is '_' */
    int64_t number; /* an integer, or how many items follow in a list or a map */
    Bytes text;     /* of a string or an error */
} RespItem;

/* Takes one item of a reply off `input`: of a list or a map, only its header. */
RespStatus resp_read_item(Bytes *input, RespItem *item);

/* Takes an item with all that it holds. The text of a list or a map is its items, still encoded. */
RespStatus resp_read_reply(Bytes *input, RespItem *item);

/* Whether the text of an error, which need not end in a NUL, starts with this word. */
bool resp_error_has_code(Bytes text, const char *code);

/* A line such as "*3" or ":1". */
void resp_append_number(GString *out, char type, uint64_t number);
void resp_append_string(GString *out, Bytes text);

/* `text` starts with a code such as ERR, and may hold any bytes. */
void resp_append_error(GString *out, Bytes text);
