/* A blocking connection to one Redis server, for one thread. Every wait ends after
 * config->timeout. A call that fails closes the connection and drops what was queued; what it had
 * sent may or may not have run. */
#pragma once

#include "cachetail/base/bytes.h"
#include "cachetail/config/config.h"
#include "cachetail/mapping/template.h"
#include "cachetail/net/socket.h"
#include "cachetail/redis/messages.h"

#include <hiredis/hiredis.h>

typedef struct RedisConnection RedisConnection;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(redisReply, freeReplyObject)

/* Not yet connected. `config` must outlive it. */
RedisConnection *redis_connection_new(const RedisConfig *config);
void redis_connection_free(RedisConnection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RedisConnection, redis_connection_free)

/* Another, which is interrupted whenever `other` is. `other` must outlive it. */
RedisConnection *redis_connection_beside(const RedisConnection *other);

/* The same, for a look that other work waits for: none of its waits lasts over a second. */
RedisConnection *redis_connection_brief(const RedisConnection *other);

/* From any thread: the call in progress and all later ones fail at once. For a prompt stop. */
void redis_interrupt(RedisConnection *connection);

/* Connects, logs in, selects the database, and refuses a replica. It does nothing if already
 * connected to `endpoint`, so call it before each batch with the node's present endpoint. */
bool redis_connect(RedisConnection *connection, const Endpoint *endpoint, GError **error);
void redis_disconnect(RedisConnection *connection);

/* To ask for the topology: only logs in, to a sentinel or to a cluster's node of any role. */
bool redis_connect_any_role(RedisConnection *connection, const Endpoint *endpoint, GError **error);

/* The last that it tried to connect to. */
const Endpoint *redis_endpoint(const RedisConnection *connection);
bool redis_is_cluster(const RedisConnection *connection);

/* Two words for a command, to see whether it may span slots. Neither key is ever written. */
#define KEYS_OF_TWO_SLOTS OWN_KEY_PREFIX "/{a}/absent " OWN_KEY_PREFIX "/{b}/absent"

/* One endpoint may stand for several shards, and refuse some commands whose keys lie in several
 * slots. The first says whether two keys may go in one command; on a cluster they must also share a
 * slot. Call the second after such a refusal: if it returns true, send those keys again. */
bool redis_may_join(const RedisConnection *connection, Bytes key, Bytes other);
bool redis_keep_keys_apart(RedisConnection *connection);

/* Hands the socket over to an event loop, and leaves the connection closed. No reply may be
 * pending. */
Socket *redis_take_socket(RedisConnection *connection);

/* 0 while closed, and otherwise a number that is new for each time that it connected. */
uint64_t redis_session(const RedisConnection *connection);

typedef struct {
    char run_id[41];         /* "" if the server cannot be told from another */
    const char *why_hidden;  /* then why, for people; and otherwise NULL */
    char replication_id[41]; /* master_replid, or "" */
    bool was_promoted;       /* it has a master_replid2 */
    bool is_sharded;         /* it is one endpoint over several shards, and no cluster's node */
    bool is_active_replica;  /* KeyDB's: one of several servers that take writes */
    bool shows_role;         /* if not, it is taken for a master */
    bool shows_replicas;     /* if not, `replication` names none */
    RedisReplication replication;
} RedisIdentity;

/* As of the last redis_connect() that connected, or redis_identify(). */
const RedisIdentity *redis_identity(const RedisConnection *connection);

/* Whether some of its keys may go back in time while others do not. A service may also show its
 * shards as a cluster's only node, which then has no run_id. `nodes` is the topology's count. */
bool redis_may_hide_shards(const RedisConnection *connection, size_t nodes);

/* "RUN_ID/REPLID", and then "/DB" unless the database is 0. The caller frees it. */
char *redis_describe_identity(const RedisConnection *connection);

/* Reads the identity again, and fails if the server has become a replica. */
bool redis_identify(RedisConnection *connection, GError **error);

/* Makes a new connection to the same endpoint, briefly. If that reaches another server, this one is
 * closed; if it reaches none, this one stays. Both are errors. Where there is no run_id, servers
 * are told apart by their values of `witness`, unless that is NULL. */
bool redis_confirm_name(RedisConnection *connection, const char *witness, GError **error);

/* One command, in hiredis's format (%s, %b, %lld), with nothing else queued. An error reply becomes
 * an error too, and closes the connection only if it is a REDIS_FAULT_NOT_MASTER. */
redisReply *redis_call(RedisConnection *connection, GError **error, const char *format, ...);

/* The word that follows `name` in a reply of names and values, or NULL. Accepts a NULL reply. */
const char *redis_reply_find(const redisReply *reply, const char *name);

/* ---- Pipelines: queue up to about 1,000 commands, then read a reply for each ---- */

void redis_queue(RedisConnection *connection, const char *format, ...);

/* The same without allocating: a command of `count` words, and then each word. */
void redis_queue_command(RedisConnection *connection, size_t count);
void redis_queue_word(RedisConnection *connection, Bytes word);
void redis_queue_number(RedisConnection *connection, uint64_t word);

/* Sends what is queued if that is much, so that Redis works on it while more is being queued. */
bool redis_send_ahead(RedisConnection *connection, GError **error);

/* Sends what is queued, and returns the next reply, which may be an error reply. */
redisReply *redis_read(RedisConnection *connection, GError **error);
