/* Connects to one Redis node on a thread of its own, since logging in blocks. */
#pragma once

#include "cachetail/base/waker.h"
#include "cachetail/redis/connection.h"

typedef struct Dialer Dialer;

/* Starts at once, and wakes `news` after each attempt. All three must outlive it. */
Dialer *dialer_new(const RedisConfig *config, const Endpoint *endpoint, Waker *news);
void dialer_free(Dialer *dialer);

/* The connection, once there is one. */
Socket *dialer_take(Dialer *dialer);

/* After that one has broken. */
void dialer_redial(Dialer *dialer);

/* Whether the last attempt failed. */
bool dialer_is_failing(const Dialer *dialer);
