/* The read-through server: speaks the Redis protocol, and answers from its own memory, from Redis
 * or from MySQL. It runs on threads of its own, and outlasts any outage. */
#pragma once

#include "cachetail/base/waker.h"
#include "cachetail/config/config.h"

typedef struct Serve Serve;

/* Before a reload, beside a server with the `running` settings: whether `next` has something to
 * serve, TLS files that load and addresses that are free. A port that `running` holds passes. */
bool serve_try(const Config *running, const Config *next, GError **error);

/* Listens before it returns. Wakes `waker` once it is ready. Both must outlive it. A process
 * has one server at a time. */
Serve *serve_start(const Config *config, Waker *waker, GError **error);

/* Whether it answers: it has tried once to learn the mappings' columns. */
bool serve_is_ready(const Serve *serve);

void serve_stop(Serve *serve);
