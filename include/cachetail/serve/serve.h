/* The read-through server: speaks the Redis protocol, and answers from its own memory, from Redis
 * or from MySQL. It runs on threads of its own, and outlasts any outage. */
#pragma once

#include "cachetail/base/waker.h"
#include "cachetail/config/config.h"

typedef struct Serve Serve;

/* Whether the configuration says where to listen, and has something to serve. */
bool serve_check(const Config *config, GError **error);

/* Listens before it returns. Wakes `waker` once it is ready. Both must outlive it. */
Serve *serve_start(const Config *config, Waker *waker, GError **error);

/* Whether it answers: it has tried once to learn the mappings' columns. */
bool serve_is_ready(const Serve *serve);

void serve_stop(Serve *serve);
